"""What GML and GraphML share: nodes that are declared once, some of them groups, and edges between them."""

from collections.abc import Mapping

from proofglass.causal.inputs.formats.builder import Builder
from proofglass.causal.inputs.formats.marks import MarkError, arrow_of
from proofglass.core.errors import shown


class Declared:
    """Every node must be added before the first edge."""

    def __init__(self, builder: Builder) -> None:
        self._builder = builder
        self._groups: set[str] = set()

    def node(self, id: str | None, attributes: Mapping[str, str], *, is_group: bool) -> None:
        if id is None or id in self._builder.nodes or id in self._groups:
            place = f"node {len(self._builder.nodes) + len(self._groups) + 1}"
            problem = "it has no id" if id is None else f"another node has the id {shown(id)}"
            raise self._builder.error(place, problem, "Give each node an id of its own")
        if is_group:
            self._groups.add(id)
            return
        try:
            self._builder.describe(id, attributes)
        except MarkError as error:
            raise self._builder.error(f"node {shown(id)}", *error.args) from None

    def edge(
        self, source: str | None, target: str | None, written: str, attributes: Mapping[str, str]
    ) -> None:
        try:
            self._builder.link(
                self._end(source, "source"), arrow_of(written, attributes), self._end(target, "target")
            )
        except MarkError as error:
            first, second = (
                shown(self._builder.labels.get(end or "", end or "?")) for end in (source, target)
            )
            raise self._builder.error(f"the edge from {first} to {second}", *error.args) from None

    def _end(self, id: str | None, role: str) -> str:
        if id in self._groups:
            raise MarkError(f"its {role} is a group of nodes", "Draw an edge for each node that it means")
        if id is None or id not in self._builder.nodes:
            raise MarkError(f"its {role} is not a node of the graph", "Export the file again")
        return id
