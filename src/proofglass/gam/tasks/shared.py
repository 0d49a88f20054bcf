"""What the commands share: the solver's scale, work in resumable shards, and lists as table columns."""

import json
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from proofglass.core.executor import map_shards
from proofglass.core.files import replacing
from proofglass.core.work import Work
from proofglass.gam.model import Array, Floats, Model
from proofglass.gam.question import Question
from proofglass.gam.solve.reasons import Picks
from proofglass.gam.solve.scores import Scores
from proofglass.gam.solve.units import Unit, build_units

Shard = tuple[Array, Floats]
"""Some rows' positions in the table, and their columns."""

TEXTS = pa.list_(pa.string())


def scores_for(question: Question, columns: Floats | None = None) -> Scores:
    columns = question.cases.columns if columns is None else columns
    return Scores(question.model, question.decision, build_units(question.model), columns)


def components(units: Sequence[Unit]) -> dict[str, str]:
    """Return the artefact with what is known of each network's extremes, if the model has a network."""
    found = [
        {"unit": unit.name, "weights": weights, "point": least.point.tolist(), "gap": least.gap}
        for unit in units
        for weights, least in unit.extremes.items()
    ]
    return {"components.json": json.dumps({"format": 1, "extremes": found})} if found else {}


def in_shards(
    work: Work, solve: Callable[[Shard], pa.Table], rows: Array, columns: Floats, size: int, label: str
) -> pa.Table:
    """Solve the rows shard by shard. Shards small enough to be slow are kept, so that a killed run resumes."""
    parts = [slice(start, start + size) for start in range(0, max(len(rows), 1), size)]
    paths = [work.cache(f"{label}-{size}-{part.start}.parquet") for part in parts]
    tables = {k: pq.read_table(path) for k, path in enumerate(paths) if path.exists()}
    todo = [k for k in range(len(parts)) if k not in tables]
    solved = map_shards(solve, [(rows[parts[k]], columns[:, parts[k]]) for k in todo], label)
    for k, table in zip(todo, solved, strict=True):
        tables[k] = table
        if size < 1000 and len(parts) > 1:
            with replacing(paths[k]) as path:
                pq.write_table(table, path)
    return pa.concat_tables(tables[k] for k in range(len(parts)))


def shard_size(model: Model, easy: bool) -> int:
    return max(1000, 250_000 // (len(model.groups) * model.outputs)) if easy else 50


def ragged(words: Sequence[Any], index: Array, sizes: Array) -> pa.Array:
    """Return a list for each row: the words at the first `sizes` of its indices."""
    offsets = np.append(0, np.cumsum(sizes)).astype(np.int32)
    width = int(sizes.max(initial=0))
    taken = index[:, :width][np.arange(width) < sizes[:, None]]
    return pa.ListArray.from_arrays(offsets, pa.array(words, pa.string()).take(taken))


class Speller:
    """Turns picks into lists of names, and of the values that go with them."""

    def __init__(self, model: Model, units: Sequence[Unit]) -> None:
        self._model, self._units = model, units
        self._starts = np.cumsum([0, *(unit.size for unit in units)])

    def names(self, picks: Picks) -> pa.Array:
        return ragged([unit.name for unit in self._units], picks.order, picks.size)

    def values(self, picks: Picks) -> pa.Array:
        order = picks.order[:, : picks.size.max(initial=0)]
        points = self._starts[order] + np.take_along_axis(picks.points, order, axis=1).clip(0)
        words: list[str | None] = [None] * self._starts[-1]
        for point in np.flatnonzero(np.bincount(points.ravel())):
            u = int(np.searchsorted(self._starts, point, side="right")) - 1
            words[point] = spell(
                self._model, self._units[u].features, self._units[u].points[:, point - self._starts[u]]
            )
        return ragged(words, points, picks.size)


def spell(model: Model, features: Sequence[int], values: Floats) -> str | None:
    texts = [model.features[i].show(value) for i, value in zip(features, values, strict=True)]
    return texts[0] if len(texts) == 1 else " & ".join(map(str, texts))
