"""The inputs of `causal fit`, read and split. The checker reads them the same way."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np

from proofglass.causal.concepts import Concept, Floats, discover, nodes_of, read_setting
from proofglass.causal.graph import Graph
from proofglass.causal.images import IMAGE_COLUMN
from proofglass.core.errors import InputError
from proofglass.core.tables import Table

_FEWEST_ROWS = 20


@dataclass(frozen=True)
class Study:
    target: Concept
    concepts: list[Concept]
    rows: Floats
    labels: Any
    held: Any
    """Which rows are kept from training."""
    setting: dict[str, float]
    truth: Floats | None
    """The concepts as they would really be under `setting`, where a simulator knows."""

    @property
    def names(self) -> list[str]:
        return [concept.name for concept in self.concepts]


def read_study(
    graph: Graph, table: Table, truth: Table | None, settings: Mapping[str, Any], seed: int, *, images: bool
) -> Study:
    column = table.find(settings["target"])
    target = discover(table, column, graph.match(column) or column)
    if len(target.levels or ()) < 2:
        raise InputError(
            table.name,
            f'column "{column}"',
            "the target needs from 2 to 10 classes",
            "Choose another --target",
        )
    others = {
        column,
        *map(table.find, settings["drop"]),
        *([table.find(IMAGE_COLUMN)] if images and table.has(IMAGE_COLUMN) else []),
    }
    concepts = [discover(table, table.find(node), node) for node in nodes_of(graph, table, others)]
    if not concepts or len(table) < _FEWEST_ROWS:
        problem = f"it has {len(concepts)} concepts and {len(table)} rows"
        raise InputError(
            table.name, "", problem, f"Give a concept besides the target, and {_FEWEST_ROWS} rows"
        )
    if (truth is None) != (not settings["set"]) or (truth is not None and len(truth) != len(table)):
        raise InputError(
            "--truth",
            "",
            "it goes with --set, and needs a row for each row of the data",
            "Give both or neither",
        )
    rows, true = (
        None if t is None else np.column_stack([c.read(t) for c in concepts]) for t in (table, truth)
    )
    held = np.random.default_rng(seed).permutation(len(table)) < max(
        round(settings["holdout"] * len(table)), 2
    )
    setting = read_setting(graph, concepts, settings["set"]) if truth is not None else {}
    return Study(target, concepts, np.asarray(rows), target.read(table).astype(int), held, setting, true)


def candidate_queries(queries: list[list[str]], names: list[str]) -> list[list[str]]:
    """Return the queries that the frontier counts: the user's, and each concept alone."""
    return [*queries, *([name] for name in names if [name] not in queries)]
