"""A causal graph: directed edges, hidden common causes, and edges whose direction is not known."""

import json
from collections import deque
from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from graphlib import CycleError, TopologicalSorter

from proofglass.core.errors import InputError, shown, suggest
from proofglass.core.names import loose, matches, split_names

Edge = tuple[str, str]


@dataclass(frozen=True)
class Graph:
    nodes: tuple[str, ...]
    edges: tuple[Edge, ...]
    confounded: tuple[Edge, ...] = ()
    undirected: tuple[Edge, ...] = ()
    latent: tuple[str, ...] = ()
    possible: tuple[Edge, ...] = ()
    """`a o-> b`: a may cause b, or only share a cause with it, and b does not cause a."""
    source: str = field(default="the graph", compare=False)
    aliases: Mapping[str, str] = field(default_factory=dict, compare=False)
    """The node that each other name means, where a file gives its nodes both ids and labels."""

    @property
    def has_undecided_edges(self) -> bool:
        return bool(self.undirected or self.possible)

    @cached_property
    def children(self) -> dict[str, list[str]]:
        return self.adjacency(self.edges)

    @cached_property
    def parents(self) -> dict[str, list[str]]:
        return self.adjacency((b, a) for a, b in self.edges)

    @cached_property
    def possible_children(self) -> dict[str, list[str]]:
        if not self.has_undecided_edges:
            return self.children
        backwards = ((b, a) for a, b in self.undirected)
        return self.adjacency([*self.edges, *self.possible, *self.undirected, *backwards])

    @cached_property
    def observed(self) -> list[str]:
        latent = set(self.latent)
        return [node for node in self.nodes if node not in latent]

    @cached_property
    def order(self) -> list[str]:
        """The nodes, with causes before their effects."""
        try:
            return list(TopologicalSorter(self.parents).static_order())
        except CycleError as error:
            problem = f"it has a cycle: {' -> '.join(error.args[1][:30])}"
            mend = "Remove one of these edges, or write a hidden common cause as a <-> b"
            raise InputError(self.source, "", problem, mend) from None

    def adjacency(self, edges: Iterable[Edge]) -> dict[str, list[str]]:
        found: dict[str, list[str]] = {node: [] for node in self.nodes}
        for start, end in edges:
            found[start].append(end)
        return found

    def renamed(self, names: Mapping[str, str]) -> "Graph":
        """Return the graph with these nodes under new names, and their old names as aliases."""

        def nodes(old: Iterable[str]) -> tuple[str, ...]:
            return tuple(names.get(node, node) for node in old)

        def links(old: Iterable[Edge]) -> tuple[Edge, ...]:
            return tuple((names.get(a, a), names.get(b, b)) for a, b in old)

        return Graph(
            nodes=nodes(self.nodes),
            edges=links(self.edges),
            confounded=links(self.confounded),
            undirected=links(self.undirected),
            latent=nodes(self.latent),
            possible=links(self.possible),
            source=self.source,
            aliases=names,
        )

    def as_called(self, used: Iterable[str]) -> "Graph":
        """Return the graph under its ids or its labels, whichever the user's names follow."""
        if not self.aliases:
            return self
        names = set(split_names(used, self.known))
        ours, others = (
            (len(names & set(naming)), len(set(map(loose, names)) & set(map(loose, naming))))
            for naming in (self.aliases.values(), self.aliases)
        )
        return self.renamed({node: alias for alias, node in self.aliases.items()}) if others > ours else self

    @cached_property
    def known(self) -> list[str]:
        return [*self.nodes, *self.aliases]

    def match(self, name: str) -> str | None:
        """Return the node that has a name, allowing for case and spaces."""
        near = [name] if name in self.children else matches(name, self.nodes)
        return near[0] if len(near) == 1 else None

    def find(self, names: Iterable[str], option: str) -> list[str]:
        """Return the observed nodes that the user named, each once. A text may list several, with commas."""
        found = []
        for name in split_names([names] if isinstance(names, str) else map(str, names), self.known):
            node = self.match(name) or next(map(self.aliases.get, matches(name, list(self.aliases))), None)
            if node is None:
                raise InputError(
                    self.source, option, f"there is no node {shown(name)}", suggest(name, self.nodes)
                )
            if node in self.latent:
                raise InputError(self.source, option, f"{shown(node)} is latent", "Name observed nodes only")
            found.append(node)
        return list(dict.fromkeys(found))

    def queries(self, given: Sequence[str | Sequence[str]] | str) -> list[list[str]]:
        """Return a family of queries. Each is one name, or several that are set together."""
        found = [self.find(query, "--intervene") for query in ([given] if isinstance(given, str) else given)]
        if not found or not all(found):
            raise InputError("--intervene", "", "a query names no node", "Name what would be different")
        return list({frozenset(query): query for query in found}.values())


def names_in(*given: object) -> list[str]:
    """Return the texts in options that are absent, a text, a list of texts or a list of such lists."""
    found: list[str] = []
    for part in given:
        if isinstance(part, Iterable) and not isinstance(part, str):
            found += names_in(*part)
        elif part is not None:
            found.append(str(part))
    return found


def reached(neighbours: Mapping[str, list[str]], starts: Collection[str]) -> dict[str, str | None]:
    """Return the starts and all that they lead to, nearest first, each with the node that it was reached from."""
    came_from: dict[str, str | None] = dict.fromkeys(starts)
    queue = deque(starts)
    while queue:
        node = queue.popleft()
        for following in neighbours[node]:
            if following not in came_from:
                came_from[following] = node
                queue.append(following)
    return came_from


def to_text(graph: Graph) -> str:
    """Return the graph in dagitty's form."""

    def quoted(name: str) -> str:
        return json.dumps(name, ensure_ascii=False)

    latent = set(graph.latent)
    lines = [quoted(node) + " [latent]" * (node in latent) for node in graph.nodes]
    links = {"->": graph.edges, "<->": graph.confounded, "--": graph.undirected, "@->": graph.possible}
    lines += [f"{quoted(a)} {arrow} {quoted(b)}" for arrow, edges in links.items() for a, b in edges]
    return "\n".join(["dag {", *lines, "}\n"])
