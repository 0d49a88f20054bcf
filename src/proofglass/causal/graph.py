"""A causal graph: directed edges, hidden common causes, and edges whose direction is not known."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from graphlib import CycleError, TopologicalSorter

from proofglass.core.errors import InputError, suggest
from proofglass.core.tables import fold

MOST_NODES = 1_000_000
Edge = tuple[str, str]


@dataclass(frozen=True)
class Graph:
    nodes: tuple[str, ...]
    edges: tuple[Edge, ...]
    confounded: tuple[Edge, ...] = ()
    undirected: tuple[Edge, ...] = ()
    latent: tuple[str, ...] = ()
    source: str = field(default="the graph", compare=False)

    @cached_property
    def children(self) -> dict[str, list[str]]:
        return self.adjacency(self.edges)

    @cached_property
    def parents(self) -> dict[str, list[str]]:
        return self.adjacency((b, a) for a, b in self.edges)

    @cached_property
    def possible_children(self) -> dict[str, list[str]]:
        if not self.undirected:
            return self.children
        return self.adjacency([*self.edges, *self.undirected, *((b, a) for a, b in self.undirected)])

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

    def match(self, name: str) -> str | None:
        """Return the node that a name means, allowing for case and spaces."""
        if name in self.children:
            return name
        near = [node for node in self.nodes if fold(node) == fold(name)]
        return near[0] if len(near) == 1 else None

    def find(self, names: Iterable[str], option: str) -> list[str]:
        """Return the observed nodes that the user named, each once."""
        found = []
        for name in [names] if isinstance(names, str) else names:
            node = self.match(str(name))
            if node is None:
                raise InputError(
                    self.source, option, f'there is no node "{name}"', suggest(str(name), self.nodes)
                )
            if node in self.latent:
                raise InputError(self.source, option, f'"{node}" is latent', "Name observed nodes only")
            found.append(node)
        return list(dict.fromkeys(found))

    def queries(self, given: Sequence[str | Sequence[str]] | str) -> list[list[str]]:
        """Return a family of queries. Each is one name, or several that are set together."""
        found = [self.find(query, "--intervene") for query in ([given] if isinstance(given, str) else given)]
        if not found or not all(found):
            raise InputError("--intervene", "", "a query names no node", "Name what would be different")
        return list({frozenset(query): query for query in found}.values())


@dataclass
class Builder:
    """Collects what a reader finds."""

    source: str
    nodes: dict[str, None] = field(default_factory=dict)
    latent: dict[str, None] = field(default_factory=dict)
    links: dict[str, dict[Edge, None]] = field(default_factory=lambda: {"->": {}, "<->": {}, "--": {}})

    def link(self, first: str, arrow: str, second: str) -> None:
        self.nodes[first] = self.nodes[second] = None
        if arrow == "<-":
            first, arrow, second = second, "->", first
        if arrow == "->" or (second, first) not in self.links[arrow]:
            self.links[arrow][first, second] = None

    def build(self) -> Graph:
        if not 1 <= len(self.nodes) <= MOST_NODES or "" in self.nodes:
            problem = f"it has {len(self.nodes):,} nodes" if "" not in self.nodes else "a node has no name"
            raise InputError(self.source, "", problem, f"Give from 1 to {MOST_NODES:,} named nodes")
        edges, confounded, undirected = (tuple(self.links[arrow]) for arrow in ("->", "<->", "--"))
        graph = Graph(tuple(self.nodes), edges, confounded, undirected, tuple(self.latent), self.source)
        _ = graph.order
        return graph
