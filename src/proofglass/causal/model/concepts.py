"""Columns of concepts as numbers: the index of a level, or the value of a continuous concept.

An empty cell is the level `EMPTY`, or NaN.
"""

import re
from dataclasses import dataclass, field

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from proofglass.core.errors import InputError, shown, suggest
from proofglass.core.tables import Table, common_unit, read_table

Floats = NDArray[np.float64]
Wholes = NDArray[np.int64]
Chosen = slice | NDArray[np.bool_] | Wholes
"""Some of a table's rows."""
EMPTY = ""
MOST_CATEGORIES = 500
_NUMBER = re.compile(r"-?(0|[1-9]\d*)(\.\d+)?(e[-+]\d+)?")


@dataclass(frozen=True)
class Concept:
    name: str
    levels: tuple[str, ...] | None
    unit: str = field(default="", compare=False)
    """The currency or per cent sign that its numbers had."""

    def read(self, table: Table, rows: Chosen = slice(None)) -> Floats:
        """Return these rows of the column. A level that training did not see gets an index past the known ones."""
        filled = [level for level in self.levels or () if level != EMPTY]
        if self.levels is not None and not (filled and all(map(_NUMBER.fullmatch, filled))):
            codes, labels = table.categories(self.name, self.levels)
            return np.where(codes < 0, [*labels, EMPTY].index(EMPTY), codes)[rows] * 1.0
        values = table.numbers(self.name, allow_missing=True)[rows]
        if common_unit(self.unit, unit := table.unit(self.name)) is None and not np.isnan(values).all():
            problem = f"it is in {shown(unit)}, and the model was fitted on {shown(self.unit)}"
            raise InputError(table.name, f"column {shown(self.name)}", problem, "Convert it")
        if self.levels is None:
            return values
        code = {float(level or "inf"): k for k, level in enumerate(self.levels)}
        kinds, index = np.unique(np.nan_to_num(values, nan=np.inf), return_inverse=True)
        return np.array([code.setdefault(value, len(code)) for value in kinds.tolist()], dtype=float)[index]

    def is_empty(self, column: Floats) -> NDArray[np.bool_]:
        return (
            column == self.levels.index(EMPTY) if self.levels and EMPTY in self.levels else np.isnan(column)
        )

    def code(self, value: object, option: str = "--set") -> float:
        """Return a value that the user set."""
        codes = self.read(read_table(pa.table({self.name: [str(value)]}), name=option))
        if self.levels is not None and (codes[0] >= len(self.levels) or self.is_empty(codes)[0]):
            mend = suggest(str(value), filter(None, self.levels))
            raise InputError(option, self.name, f"there is no level {shown(value)}", mend)
        if self.is_empty(codes)[0]:
            raise InputError(option, self.name, f"{shown(value)} marks a missing value", "Give a number")
        return float(codes[0])
