"""Collecting what a reader finds, and settling what each node is called."""

import re
import unicodedata
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field, replace

from proofglass.causal.inputs.formats.marks import is_latent
from proofglass.causal.model.graph import Edge, Graph
from proofglass.core.errors import InputError, shown
from proofglass.core.names import fold, tidy

MOST_NODES = 1_000_000
MOST_EDGES = 5_000_000
_KINDS = ("->", "<->", "--", "o->")
_REVERSED = {"<-": "->", "<-o": "o->"}
_PART_OF_A_NUMBER = re.compile(r"(?<=\d)[ ._,:/-]+(?=\d)|^-(?=\d)")


def spelling_key(name: str) -> str:
    """Return the key under which names that differ only by case or punctuation are equal. 1.1 is not 11."""
    text = fold(name)
    if text.isalnum():
        return text
    return "".join(c for c in _PART_OF_A_NUMBER.sub("~", text) if unicodedata.category(c)[0] not in "PZ")


@dataclass
class Builder:
    """Nodes go by the ids that the file's edges use, until `build` gives them their labels."""

    source: str
    nodes: dict[str, None] = field(default_factory=dict)
    latent: dict[str, None] = field(default_factory=dict)
    labels: dict[str, str] = field(default_factory=dict)
    links: dict[str, dict[Edge, None]] = field(default_factory=lambda: {kind: {} for kind in _KINDS})

    def describe(self, node: str, attributes: Mapping[str, str]) -> None:
        """Add a node with its attributes. igraph writes a `name` where other tools write a `label`."""
        self.nodes[node] = None
        if is_latent(attributes):
            self.latent[node] = None
        if label := tidy(attributes.get("label", "")) or tidy(attributes.get("name", "")):
            self.labels[node] = label

    def link(self, first: str, arrow: str, second: str) -> None:
        self.nodes[first] = self.nodes[second] = None
        if arrow in _REVERSED:
            first, arrow, second = second, _REVERSED[arrow], first
        if arrow in ("->", "o->") or (second, first) not in self.links[arrow]:
            self.links[arrow][first, second] = None

    def require_a_direction(self) -> None:
        """Refuse a graph that calls itself undirected, unless some edge has a direction of its own."""
        if not (self.links["->"] or self.links["o->"] or self.links["<->"]):
            problem = "the graph is undirected, so its edges are not causes"
            raise self.error("", problem, "Give a directed graph, such as digraph { a -> b }")

    def error(self, place: str, problem: str, mend: str) -> InputError:
        return InputError(self.source, place, problem, mend)

    def as_written(self) -> Graph:
        """Return the graph under its ids."""
        if not 1 <= len(self.nodes) <= MOST_NODES or not all(map(str.strip, self.nodes)):
            problem = (
                f"it has {len(self.nodes):,} nodes"
                if all(map(str.strip, self.nodes))
                else "a node has no name"
            )
            raise self.error("", problem, f"Give from 1 to {MOST_NODES:,} named nodes")
        edges, confounded, undirected, possible = (tuple(self.links[kind]) for kind in _KINDS)
        return Graph(
            tuple(self.nodes), edges, confounded, undirected, tuple(self.latent), possible, self.source
        )

    def build(self) -> Graph:
        """Return the graph under its labels, having checked its names and that it has no cycle."""
        graph, names = self.as_written(), self._names()
        if changed := {node: name for node, name in names.items() if name != node}:
            graph = graph.renamed(changed)
            if self._ids_could_mislead(changed, names.values()):
                graph = replace(graph, aliases={})
        _ = graph.order
        return graph

    def _names(self) -> dict[str, str]:
        names: dict[str, str] = {}
        seen: dict[str, str] = {}
        for node in self.nodes:
            name = self.labels.get(node) or tidy(node)
            if node in self.latent and spelling_key(name) in seen:
                name = tidy(node)  # Several hidden causes are often all drawn as "U".
            names[node] = name
            if (other := seen.setdefault(spelling_key(name) or name, node)) != node:
                raise self._alike(names[other], name)
        if self.labels:
            ids = {spelling_key(node): node for node in self.labels}
            for node in self.nodes:
                if node not in self.labels and (other := ids.get(spelling_key(node), "")):
                    raise self._alike(other, node)
        return names

    def _alike(self, first: str, second: str) -> InputError:
        if first == second:
            return self.error(
                "", f"two nodes are called {shown(first)}", "Join them, or give each its own name"
            )
        problem = f"the names {shown(first)} and {shown(second)} differ only by case or punctuation"
        return self.error("", problem, "Spell them alike if they are one node, and otherwise rename one")

    @staticmethod
    def _ids_could_mislead(changed: Mapping[str, str], names: Iterable[str]) -> bool:
        """Whether an id could be taken for the name of another node, as where nodes are labelled by numbers."""
        keys = set(map(spelling_key, names))
        numbered = any(name.isdecimal() for name in changed.values())
        return any(
            (numbered and node.isdecimal())
            or (spelling_key(node) in keys and spelling_key(node) != spelling_key(name))
            for node, name in changed.items()
        )
