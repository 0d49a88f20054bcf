"""The inputs of `causal fit`, read and split."""

from collections.abc import Collection, Mapping
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from proofglass.causal.inputs.concepts import discover, nodes_of, read_setting
from proofglass.causal.inputs.images import Pictures, image_columns
from proofglass.causal.model.concepts import Concept, Floats, Wholes
from proofglass.causal.model.counts import RowCounts
from proofglass.causal.model.graph import Graph
from proofglass.core.errors import InputError, shown
from proofglass.core.tables import Table
from proofglass.models.vision import thumbnail

_FEWEST_ROWS = 20


@dataclass(frozen=True)
class Sample:
    target: Concept
    concepts: list[Concept]
    rows: Floats
    labels: Wholes
    held: NDArray[np.bool_]
    """Which rows are kept from training."""
    setting: dict[str, float]
    truth: Floats | None
    """The held rows' concepts as they would really be under `setting`, where a simulator knows."""
    ids: list[str]
    """The columns that were left out because they number or name the rows."""

    @property
    def training(self) -> RowCounts:
        return RowCounts.of(self.target, self.concepts, self.rows[~self.held], self.labels[~self.held])

    @property
    def names(self) -> list[str]:
        return [concept.name for concept in self.concepts]

    def examples(self, pictures: Pictures) -> list[tuple[bytes, str]]:
        """Return thumbnails of the first held-out images, each with its concepts. `pictures` are the held rows'."""
        found = []
        for picture, row in zip(pictures[:8], self.rows[self.held], strict=False):
            pairs = zip(self.concepts, row, strict=True)
            values = (f"{c.name} = {c.levels[int(value)] if c.levels else value}" for c, value in pairs)
            found.append((thumbnail(picture), ", ".join(values)))
        return found


def read_sample(
    graph: Graph,
    table: Table,
    truth: Table | None,
    *,
    target: str,
    setting: Mapping[str, object],
    holdout: float,
    seed: int,
    drop: Collection[str],
    images: Path | None,
) -> Sample:
    column = table.find(target)
    outcome = discover(table, column, graph.match(column) or column)
    if len(outcome.levels or ()) < 2:
        raise InputError(
            table.name,
            f"column {shown(column)}",
            "the target needs from 2 to 10 classes",
            "Choose another --target",
        )
    nodes, ids = nodes_of(graph, table, {column, *drop, *image_columns(images, table)})
    concepts = [discover(table, table.find(node), node) for node in nodes]
    if not concepts or len(table) < _FEWEST_ROWS:
        problem = f"it has {len(concepts)} concepts and {len(table)} rows"
        raise InputError(
            table.name, "", problem, f"Give a concept besides the target, and {_FEWEST_ROWS} rows"
        )
    if (truth is None) != (not setting) or (truth is not None and len(truth) != len(table)):
        raise InputError(
            "--truth",
            "",
            "it goes with --set, and needs a row for each row of the data",
            "Give both or neither",
        )
    held = np.random.default_rng(seed).permutation(len(table)) < max(round(holdout * len(table)), 2)
    rows, labels = np.column_stack([c.read(table) for c in concepts]), outcome.read(table).astype(int)
    if truth is None:
        return Sample(outcome, concepts, rows, labels, held, {}, None, ids)
    true = np.column_stack([concept.read(truth, held) for concept in concepts])
    return Sample(outcome, concepts, rows, labels, held, read_setting(graph, concepts, setting), true, ids)


def candidate_queries(queries: list[list[str]], names: list[str]) -> list[list[str]]:
    """Return the queries that the frontier counts: the user's, and each concept alone."""
    return [*queries, *([name] for name in names if [name] not in queries)]
