"""The inputs of `causal fit`, read and split."""

from collections.abc import Collection, Mapping
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from proofglass.causal.inputs.concepts import discover, nodes_of, read_setting
from proofglass.causal.inputs.images import Pictures, image_columns
from proofglass.causal.model.concepts import EMPTY, Concept, Floats, Wholes
from proofglass.causal.model.counts import RowCounts
from proofglass.causal.model.graph import Graph
from proofglass.core.errors import InputError, counted, shown, suggest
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
    trained: NDArray[np.bool_]
    """A row whose target is empty is neither held out nor trained on."""
    setting: dict[str, float]
    truth: Floats | None
    """The held rows' concepts as they would really be under `setting`, where a simulator knows."""
    ids: list[str]
    """The columns that were left out because they number or name the rows."""

    @property
    def training(self) -> RowCounts:
        return RowCounts.of(self.target, self.concepts, self.rows[self.trained], self.labels[self.trained])

    @property
    def notes(self) -> list[str]:
        notes = [f"The column {shown(name)} numbers or names the rows, and is left out." for name in self.ids]
        if unused := int((~self.held & ~self.trained).sum()):
            notes.append(
                f"{shown(self.target.name)} is empty in {counted(unused, 'row')}, which the fit leaves out."
            )
        return notes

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
    categorical: Collection[str],
    *,
    target: str,
    holdout: float,
    seed: int,
    drop: Collection[str] = (),
    images: Path | None = None,
    truth: Table | None = None,
    setting: Mapping[str, object] | None = None,
) -> Sample:
    column = table.find(target)
    outcome = discover(table, column, graph.match(column) or column)
    outcome = replace(outcome, levels=tuple(level for level in outcome.levels or () if level != EMPTY))
    if len(outcome.levels or ()) < 2:
        raise InputError(
            table.name,
            f"column {shown(column)}",
            "the target needs from 2 to 10 classes",
            "Choose another --target",
        )
    nodes, ids = nodes_of(graph, table, {column, *drop, *image_columns(images, table)}, categorical)
    for name in (name for name in categorical if name not in nodes):
        raise InputError(
            table.name, "--categorical", f"{shown(name)} is not among its concepts", suggest(name, nodes)
        )
    concepts = [discover(table, table.find(node), node, categorical=node in categorical) for node in nodes]
    labels = outcome.read(table).astype(int)
    labelled = labels < len(outcome.levels or ())
    if not concepts or labelled.sum() < _FEWEST_ROWS:
        problem = f"it has {len(concepts)} concepts and {labelled.sum()} rows with a target"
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
    held = labelled.copy()
    held[labelled] = held_out(int(labelled.sum()), holdout, seed)
    rows = np.column_stack([concept.read(table) for concept in concepts])
    true = None if truth is None else np.column_stack([concept.read(truth, held) for concept in concepts])
    codes = read_setting(graph, concepts, setting) if setting else {}
    return Sample(outcome, concepts, rows, labels, held, labelled & ~held, codes, true, ids)


def held_out(count: int, share: float, seed: int) -> NDArray[np.bool_]:
    return np.random.default_rng(seed).permutation(count) < max(round(share * count), 2)


def candidate_queries(queries: list[list[str]], names: list[str]) -> list[list[str]]:
    """Return the queries that the frontier counts: the user's, and each concept alone."""
    return [*queries, *([name] for name in names if [name] not in queries)]
