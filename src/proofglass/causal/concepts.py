"""Columns of concepts as numbers: the index of a level, or the value of a continuous concept."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from proofglass.causal.graph import Graph
from proofglass.core.errors import InputError, suggest
from proofglass.core.tables import Table, read_table

Floats = NDArray[np.float64]
MOST_LEVELS = 10
"""A numeric column with more distinct values than this is continuous."""


@dataclass(frozen=True)
class Concept:
    name: str
    levels: tuple[str, ...] | None

    def read(self, table: Table) -> Floats:
        """Return the column. A level that training did not see gets an index past the known ones."""
        if self.levels is None:
            return table.numbers(self.name)
        codes, _ = table.categories(self.name, self.levels)
        if (codes < 0).any():
            raise table.error(
                int(codes.argmin()), self.name, "the cell is empty", "Fill it in, or remove the row"
            )
        return codes.astype(float)

    def code(self, value: object, option: str = "--set") -> float:
        """Return a value that the user set."""
        (code,) = self.read(read_table(pa.table({self.name: [str(value)]}), name=option))
        if self.levels is not None and code >= len(self.levels):
            raise InputError(
                option, self.name, f'there is no level "{value}"', suggest(str(value), self.levels)
            )
        return float(code)


def discover(table: Table, column: str, name: str) -> Concept:
    _, labels = table.categories(column)
    if not table.is_numeric(column):
        if len(labels) > 100:
            problem = f"it has {len(labels):,} different texts"
            raise InputError(
                table.name,
                f'column "{column}"',
                problem,
                "Group them, or mend the cells that are not numbers",
            )
        return Concept(name, tuple(labels))
    values = np.unique(table.numbers(column)).tolist()
    return Concept(
        name,
        tuple(repr(value).removesuffix(".0") for value in values) if len(values) <= MOST_LEVELS else None,
    )


def nodes_of(graph: Graph, table: Table, others: Collection[str]) -> list[str]:
    """Return the nodes that have columns. A column that the graph lacks is an error: what affects it is not known."""
    found = []
    for column in (column for column in table.columns if column not in others):
        node = graph.match(column)
        if node is None or node in graph.latent:
            problem = f"{graph.source} has no observed node of this name"
            mend = f"{suggest(column, graph.observed).rstrip('.?')}? Otherwise add it to the graph, or use --drop"
            raise InputError(table.name, f'column "{column}"', problem, mend)
        found.append(node)
    return [node for node in graph.observed if node in found]


def read_setting(
    graph: Graph, concepts: Sequence[Concept], setting: Mapping[str, object]
) -> dict[str, float]:
    """Return the code of each value that is set. A node without a column affects the model only through others."""
    if not setting:
        raise InputError("--set", "", "nothing is set", "Write it as NAME=VALUE")
    known, codes = {concept.name: concept for concept in concepts}, {}
    for name, value in setting.items():
        (node,) = graph.find([name], "--set")
        codes[node] = known[node].code(value) if node in known else np.nan
    return codes
