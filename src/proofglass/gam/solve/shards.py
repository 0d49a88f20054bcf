"""What the commands share: the solver's scale, work in resumable shards, and lists as table columns."""

from collections.abc import Callable, Sequence
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from proofglass.core.executor import map_shards
from proofglass.core.files import replacing
from proofglass.gam.model.structure import Floats, Ints, Model

Shard = tuple[Ints, Floats]
"""Some rows' positions in the table, and their columns."""


Cache = Callable[[str], Path]
"""Gives the place for a checkpoint."""


def in_shards(
    cache: Cache, solve: Callable[[Shard], pa.Table], rows: Ints, columns: Floats, size: int, label: str
) -> pa.Table:
    """Solve the rows shard by shard. Shards small enough to be slow are kept, so that a killed run resumes."""
    parts = [slice(start, start + size) for start in range(0, max(len(rows), 1), size)]
    paths = [cache(f"{label}-{size}-{part.start}.parquet") for part in parts]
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


def ragged(words: Sequence[str | None], index: Ints, sizes: Ints) -> pa.Array:
    """Return a list for each row: the words at the first `sizes` of its indices."""
    offsets = np.append(0, np.cumsum(sizes)).astype(np.int32)
    width = int(sizes.max(initial=0))
    taken = index[:, :width][np.arange(width) < sizes[:, None]]
    return pa.ListArray.from_arrays(offsets, pa.array(words, pa.string()).take(taken))
