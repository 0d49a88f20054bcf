"""Finding the concepts among a table's columns, and reading the values that the user sets."""

import re
from collections.abc import Collection, Iterable, Mapping, Sequence

import numpy as np

from proofglass.causal.model.concepts import EMPTY, MOST_CATEGORIES, Concept
from proofglass.causal.model.graph import Graph
from proofglass.core.errors import InputError, shown, suggest
from proofglass.core.names import loose
from proofglass.core.tables import Table, is_identifier

MOST_LEVELS = 10
"""A numeric column with more distinct values than this is continuous."""
_CODE = re.compile(r"[\w./-]*\d[\w./-]*")


def discover(table: Table, column: str, name: str, *, categorical: bool = False) -> Concept:
    """With `categorical`, numbers are levels however many there are."""
    codes, labels = table.categories(column)
    is_empty, unit = codes < 0, ""
    if table.is_numeric(column) if categorical else _holds_numbers(table, column, len(labels)):
        values, unit = table.numbers(column, allow_missing=True) + 0.0, table.unit(column)
        is_empty = np.isnan(values)
        labels = [repr(value).removesuffix(".0") for value in np.unique(values[~is_empty]).tolist()]
        if len(labels) > MOST_LEVELS and not categorical:
            return Concept(name, None, unit)
    if len(labels) > MOST_CATEGORIES:
        problem = f"it has {len(labels):,} different {'values' if categorical else 'texts'}"
        raise InputError(
            table.name, f"column {shown(column)}", problem, "Group them, or leave it out with --drop"
        )
    return Concept(name, (*labels, EMPTY) if is_empty.any() else tuple(labels), unit)


def id_column(table: Table, concepts: Collection[str]) -> str | None:
    """Return the column that the answers carry: one called an id, or one of codes. People's names stay out of runs."""
    others = [column for column in table.columns if loose(column) not in map(loose, concepts)]
    called = (column for column in others if re.search(r"(?i:(\b|_)id\b)|[a-z]I[dD]$", column))
    coded = (
        column
        for column in others
        if is_identifier(table, column) and all(map(_CODE.fullmatch, table.texts(column, allow_missing=True)))
    )
    # A hospital's id is called one too.
    return max(called, key=lambda column: is_identifier(table, column), default=None) or next(coded, None)


def _holds_numbers(table: Table, column: str, labels: int) -> bool:
    """Whether any text in the column is a slip. A few doses such as "10 mg" and "20 mg" are levels."""
    if table.is_numeric(column):
        return True
    values, is_text = table.numbers_or_text(column)
    numbers = len(np.unique(values[~np.isnan(values)]))
    if table.looks_numeric(column):
        return numbers > 0 or labels > MOST_LEVELS
    return numbers > MOST_LEVELS and bool(is_text.any())


def nodes_of(
    graph: Graph, table: Table, others: Collection[str], categorical: Collection[str] = ()
) -> tuple[list[str], list[str]]:
    """Return the nodes that have columns, and the columns that are left out as ids.

    Any other column that the graph lacks is an error: what affects it is not known.
    """
    found: dict[str, str] = {}
    ids = [
        column
        for column in table.columns
        if column not in others and graph.match(column) not in categorical and is_identifier(table, column)
    ]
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
