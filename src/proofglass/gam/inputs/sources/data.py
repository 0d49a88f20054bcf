"""The inputs of another library's model: finding them in the user's data by name, and handing values back."""

import re
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from functools import cached_property

import numpy as np
import pandas as pd
from scipy import sparse

from proofglass.core.errors import InputError, shown
from proofglass.core.names import fold, split_names
from proofglass.core.tables import Table, read_table, reading
from proofglass.gam.inputs.cells import GAP_WORDS
from proofglass.gam.inputs.sources.arrays import ASK_FOR_ORDER, array_frame, is_array, place_names
from proofglass.gam.model.structure import MOST_FEATURES, UNSEEN, Floats, Matching

Level = str | float | bool
"""A category as its library holds it."""
_INDEX = "Unnamed: 0"


@dataclass(eq=False)
class SourceInput:
    """One input of the source. Readers note here what its structure says about it."""

    name: str
    table: Table | None = None
    cells: pd.Series | None = None
    """The user's own column, unless the data is a file."""
    levels: dict[Level, bool] | None = None
    """Its categories, if it has any, and whether each belongs to its domain."""
    dtype: pd.CategoricalDtype | None = None
    """The type that it must have, where the source takes its codes from that."""
    matching: Matching = "exact"
    """How it matches categories that are text."""
    marker: float | None = None
    landmarks: list[float] = field(default_factory=list)
    """Numbers that the source took from its training column, such as thresholds."""

    @cached_property
    def values(self) -> list[Level]:
        """The distinct values in the data, missing ones aside."""
        if self.cells is not None:
            return list(self.cells.dropna().unique().tolist())
        if self.table is None:
            return []
        # A category such as 5% was text to the source.
        if self.table.is_numeric(self.name) and not self.table.unit(self.name):
            numbers = self.table.numbers(self.name, allow_missing=True, allow_infinite=True)
            return list(np.unique(numbers[~np.isnan(numbers)]).tolist())
        texts = set(self.table.texts(self.name, allow_missing=True)) - GAP_WORDS - {""}
        if set(map(fold, texts)) <= {"false", "true"}:
            return sorted({fold(text) == "true" for text in texts})
        return sorted(texts)

    @cached_property
    def _parsed(self) -> Floats:
        return np.empty(0) if self.table is None else self.table.numbers_or_text(self.name)[0]

    @cached_property
    def numbers(self) -> Floats:
        """The distinct numbers in the data, in order and in single precision."""
        return np.unique(self._parsed[np.isfinite(self._parsed)].astype(np.float32))

    @cached_property
    def has_gaps(self) -> bool:
        return bool(np.isnan(self._parsed).any())

    @cached_property
    def gap(self) -> float | None:
        """How the data writes a missing value. scikit-learn tells None from NaN."""
        if self.cells is None or self.cells.dtype != object:
            return np.nan
        return None if next(iter(self.cells[self.cells.isna()]), np.nan) is None else np.nan

    @property
    def is_single(self) -> bool:
        return self.cells is not None and self.cells.dtype == np.float32

    @property
    def own_categories(self) -> pd.Index | None:
        """The categories of the user's column, if it has that type."""
        return None if self.cells is None else getattr(self.cells.dtype, "categories", None)

    def add_levels(self, levels: Iterable[Level], *, in_domain: bool = True) -> None:
        merged = self.levels or {}
        for level in levels:
            merged[level] = in_domain or merged.get(level, False)
        self.levels = dict(sorted(merged.items(), key=lambda entry: str(entry[0])))

    def slots(self) -> np.ndarray:
        """Return a value for each bin of a table: a missing one, each category, and one that is unseen."""
        levels = list(self.levels or ())
        if all(isinstance(level, int | float) for level in levels):
            unseen: Level = int(max(levels, default=0)) + 1
        else:
            unseen = "?" + max(map(str, levels), key=len)
        return np.fromiter([self.gap, *levels, unseen], object)

    def spell(self, values: Floats) -> pd.Series:
        """Return a feature's values as the source takes them."""
        if self.levels is None:
            return pd.Series(values, dtype=np.float32 if self.is_single else float)
        slots = self.slots()
        unseen = values == UNSEEN
        cells = pd.Series(slots[np.where(unseen, -1, np.nan_to_num(values + 1)).astype(int)], dtype=object)
        if self.dtype is not None:
            known = self.dtype.categories
            return cells.astype(
                pd.CategoricalDtype(known.insert(len(known), slots[-1]) if unseen.any() else known)
            )
        return cells if isinstance(slots[-1], str) else cells.infer_objects()

    def own_cells(self) -> pd.Series | None:
        """Return the user's column, unless the source would not take it as it is."""
        if self.cells is None:
            return None
        if self.dtype is not None:
            return None if self.own_categories is None else self.cells
        if self.levels is None:
            return self.cells if pd.api.types.is_numeric_dtype(self.cells) else None
        return self.cells if self.own_categories is None else self.cells.astype(object).infer_objects()


@dataclass(frozen=True)
class SourceData:
    """The data that comes with a model."""

    table: Table | None
    inputs: list[SourceInput]
    """In the source's order."""
    names: Sequence[str] | None
    """What the source calls them."""
    matrix: sparse.csr_matrix | None = None
    """The data itself, if it is sparse."""
    by_position: bool = False
    """Whether only their places in a frame say which columns the source reads."""

    def for_source(self, columns: Sequence[pd.Series]) -> object:
        """Return columns in the kind of container that the source was fitted on."""
        frame = pd.concat([column.reset_index(drop=True) for column in columns], axis=1, ignore_index=True)
        if self.matrix is not None:
            return sparse.csr_matrix(frame.to_numpy(self.matrix.dtype if self.inputs[0].is_single else float))
        if self.names is not None:
            return frame.set_axis(list(self.names), axis=1)
        return frame if any(each.dtype is not None for each in self.inputs) else frame.to_numpy()


def read_sample(
    data: object, names: Sequence[str] | None, count: int, order: Sequence[str] | None, offset: str | None
) -> SourceData:
    """Find a source's `count` inputs in the data: by its own `names`, or else in the `order` that the user gave."""
    if count > MOST_FEATURES:
        problem = f"its {count:,} features are more than the limit of {MOST_FEATURES:,}"
        raise InputError("the model", "", problem, "Fit it on fewer")
    if names is not None and order is not None:
        raise InputError("--features", "", "the model keeps its features' names", "Leave it out")
    frame = None
    if is_array(data):
        frame = array_frame(data, names or split_names(order) or place_names(count))
    elif isinstance(data, pd.DataFrame):
        frame = data.reset_index(drop=all(name in (None, *data.columns) for name in data.index.names))
    elif hasattr(data, "to_pandas"):
        frame = data.to_pandas()
    if frame is None:
        table = read_table(data, name="the data", expect=[name for name in names or () if name != _INDEX])
        if _INDEX in (names or ()) and not table.has(_INDEX):
            problem = f"it was fitted on {shown(_INDEX)}, the row numbers that pandas saves with a table"
            mend = "Fit it again without them, or give that name to the table's first column"
            raise InputError("the model", "", problem, mend)
    else:
        with reading(totals="keep"):
            table = read_table(frame, name="the data")
    wanted = names or (split_names(order, table.columns) if order is not None else _numbered(table, count))
    by_position = wanted is None
    if wanted is None:
        wanted = [name for name in table.columns if offset is None or name != table.find(offset)]
        if frame is None or len(wanted) != count:
            problem = f"it keeps no names for its {count} features, so they cannot be found in {table.name}"
            raise InputError("the model", "", problem, ASK_FOR_ORDER)
    found = [table.find(name) for name in wanted]
    if len(found) != count or len(set(found)) != count:
        problem = f"the model reads {count} features, and {len(set(found))} different columns are named"
        raise InputError(
            "--features" if names is None else table.name, "", problem, "Give each feature one column"
        )
    place = {name: k for k, name in enumerate(table.columns)}
    inputs = [
        SourceInput(name, table, None if frame is None else frame.iloc[:, place[name]]) for name in found
    ]
    return SourceData(
        table, inputs, names, sparse.csr_matrix(data) if sparse.issparse(data) else None, by_position
    )


def _numbered(table: Table, count: int) -> list[str] | None:
    """Return the columns whose names give their places, as libraries name an array's."""
    for prefix in ("x", "f", "Column_", ""):
        names = [f"{prefix}{k}" for k in range(count)]
        if set(names) <= set(table.columns) and f"{prefix}{count}" not in table.columns:
            return names
    return None


def own_names(names: Iterable[object] | None, made_up: str) -> list[str] | None:
    """Return a source's names for its inputs, unless they all fit the pattern of those that it makes up."""
    texts = [] if names is None else list(map(str, names))
    return None if all(re.fullmatch(made_up, text) for text in texts) else texts


def require_order(inputs: Sequence[SourceInput]) -> None:
    """Refuse a frame in which another column than its own shows what the source remembers of an input."""
    for k, each in enumerate(inputs):
        marks = np.unique(np.array(each.landmarks, np.float32))
        if not len(marks) or not len(each.numbers):
            continue
        # Many columns hold the same whole numbers and halves, so only other numbers tell them apart.
        odd = marks[marks * 2 % 1 != 0]
        outside = marks[0] > each.numbers[-1] or marks[-1] < each.numbers[0]
        unheld = len(odd) > 1 and not np.isin(odd, each.numbers).any()
        for other in inputs if outside or unheld else ():
            spans = len(other.numbers) and other.numbers[0] <= marks[0] and marks[-1] <= other.numbers[-1]
            if (outside and spans) or (unheld and np.isin(odd, other.numbers).all()):
                problem = f"it keeps no names, and its input {k + 1} fits {shown(other.name)}, not {shown(each.name)}"
                raise InputError("the model", "", problem, ASK_FOR_ORDER)
