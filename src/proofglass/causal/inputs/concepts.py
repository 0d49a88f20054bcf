"""Finding the concepts among a table's columns, and reading the values that the user sets."""

from collections.abc import Collection, Iterable, Mapping, Sequence

import numpy as np

from proofglass.causal.model.concepts import Concept
from proofglass.causal.model.graph import Graph
from proofglass.core.errors import InputError, shown, suggest
from proofglass.core.tables import Table, is_identifier

MOST_LEVELS = 10
"""A numeric column with more distinct values than this is continuous."""
_MOST_TEXTS = 100


def discover(table: Table, column: str, name: str) -> Concept:
    _, labels = table.categories(column)
    if _holds_numbers(table, column, len(labels)):
        values = np.unique(table.numbers(column) + 0.0).tolist()
        levels = tuple(repr(value).removesuffix(".0") for value in values)
        return Concept(name, levels if len(levels) <= MOST_LEVELS else None, table.unit(column))
    if len(labels) > _MOST_TEXTS:
        problem = f"it has {len(labels):,} different texts"
        raise InputError(
            table.name, f"column {shown(column)}", problem, "Group them, or leave it out with --drop"
        )
    return Concept(name, tuple(labels))


def _holds_numbers(table: Table, column: str, labels: int) -> bool:
    """Whether any text in the column is a slip. A few doses such as "10 mg" and "20 mg" are levels."""
    if table.is_numeric(column):
        return True
    values, is_text = table.numbers_or_text(column)
    numbers = len(np.unique(values[~np.isnan(values)]))
    if table.looks_numeric(column):
        return numbers > 0 or labels > MOST_LEVELS
    return numbers > MOST_LEVELS and bool(is_text.any())


def nodes_of(graph: Graph, table: Table, others: Collection[str]) -> tuple[list[str], list[str]]:
    """Return the nodes that have columns, and the columns that are left out as ids.

    Any other column that the graph lacks is an error: what affects it is not known.
    """
    found: dict[str, str] = {}
    ids = [column for column in table.columns if column not in others and is_identifier(table, column)]
    for column in (column for column in table.columns if column not in others and column not in ids):
        node = graph.match(column)
        if node is None or node in graph.latent:
            problem = f"{graph.source} has no observed node of this name"
            mend = f"{suggest(column, graph.observed).rstrip('.?')}? Otherwise add it to the graph, or use --drop"
            raise InputError(table.name, f"column {shown(column)}", problem, mend)
        if found.setdefault(node, column) != column:
            problem = f"the columns {shown(found[node])} and {shown(column)} both mean the node {shown(node)}"
            raise InputError(table.name, "", problem, "Leave one out with --drop")
    return [node for node in graph.observed if node in found], ids


def refuse_setting_ids(
    graph: Graph, table: Table, ids: Iterable[str], queries: Iterable[Iterable[str]]
) -> None:
    """A model that does not read a column would say that changing it changes nothing."""
    asked = {node for query in queries for node in query}
    for column in (column for column in ids if graph.match(column) in asked):
        problem = "it numbers or names the rows, so no model may read it"
        raise InputError(table.name, f"column {shown(column)}", problem, "Intervene on another node")


def read_setting(
    graph: Graph, concepts: Sequence[Concept], setting: Mapping[str, object]
) -> dict[str, float]:
    """Return the code of each value that is set. A node without a column affects the model only through others."""
    if not setting:
        raise InputError("--set", "", "nothing is set", "Write it as NAME=VALUE")
    known, codes = {concept.name: concept for concept in concepts}, {}
    for name, value in setting.items():
        nodes = graph.find([name], "--set")
        if len(nodes) != 1 or nodes[0] in codes or (nodes[0] not in known and "=" in str(value)):
            problem = f"{shown(f'{name}={value}')} does not set one further node"
            raise InputError("--set", "", problem, "Give each node once, as NAME=VALUE")
        codes[nodes[0]] = known[nodes[0]].code(value) if nodes[0] in known else np.nan
    return codes
