"""Columns of concepts as numbers: the index of a level, or the value of a continuous concept."""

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
_NUMBER = re.compile(r"-?(0|[1-9]\d*)(\.\d+)?(e[-+]\d+)?")


@dataclass(frozen=True)
class Concept:
    name: str
    levels: tuple[str, ...] | None
    unit: str = field(default="", compare=False)
    """The currency or per cent sign that its numbers had."""

    def read(self, table: Table, rows: Chosen = slice(None)) -> Floats:
        """Return these rows of the column. A level that training did not see gets an index past the known ones."""
        if self.levels is not None and not all(map(_NUMBER.fullmatch, self.levels)):
            codes = table.categories(self.name, self.levels)[0]
            return self._filled(table, np.where(codes < 0, np.nan, codes), rows)
        values = self._filled(table, table.numbers(self.name, allow_missing=True), rows)
        if common_unit(self.unit, unit := table.unit(self.name)) is None:
            problem = f"it is in {shown(unit)}, and the model was fitted on {shown(self.unit)}"
            raise InputError(table.name, f"column {shown(self.name)}", problem, "Convert it")
        if self.levels is None:
            return values
        code = {float(level): k for k, level in enumerate(self.levels)}
        kinds, index = np.unique(values, return_inverse=True)
        return np.array([code.setdefault(value, len(code)) for value in kinds.tolist()], dtype=float)[index]

    def _filled(self, table: Table, column: Floats, rows: Chosen) -> Floats:
        for row in np.arange(len(table))[rows][np.isnan(column[rows])][:1].tolist():
            raise table.error(
                row, self.name, "the cell is empty or marks a missing value", "Fill it in, or remove the row"
            )
        return column[rows]

    def code(self, value: object, option: str = "--set") -> float:
        """Return a value that the user set."""
        (code,) = self.read(read_table(pa.table({self.name: [str(value)]}), name=option))
        if self.levels is not None and code >= len(self.levels):
            raise InputError(
                option, self.name, f"there is no level {shown(value)}", suggest(str(value), self.levels)
            )
        return float(code)
