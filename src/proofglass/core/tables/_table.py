"""The table that every reader returns."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from proofglass.core.errors import InputError, shown, suggest
from proofglass.core.names import fold, matches
from proofglass.core.tables._categories import AmbiguousLabelError, assign_labels
from proofglass.core.tables._column import Column
from proofglass.core.tables._numbers import (
    ParsedNumbers,
    has_padded_ids,
    looks_numeric,
    marks_in_use,
    parse_numbers,
)

MIXED = {b"proofglass.cells": b"json"}
SNAPSHOT = b"proofglass.snapshot"
DECIMAL = b"proofglass.decimal"
DOUBT_POINTS = b"proofglass.doubt_points"


@dataclass(frozen=True, eq=False, repr=False)
class Table:
    """Named columns whose cells stay as they were written until a caller asks for a type.

    Rows count from 0. Every method takes a column under any name that `find` accepts.
    """

    name: str
    path: Path | None
    _notes: tuple[str, ...]
    _columns: Mapping[str, Column]
    _lines: NDArray[np.integer] | None = None
    _unit: str = "row"
    _decimal: str | None = None
    _doubt_points: bool = False
    """In a file with semicolons, or as text in a workbook, 1.234 may well be more than a thousand."""
    titles: Sequence[str] = ()
    """The lines above the header."""

    @property
    def columns(self) -> list[str]:
        return list(self._columns)

    @cached_property
    def notes(self) -> tuple[str, ...]:
        """What the reader skipped or guessed, and which columns only look numeric, in plain sentences."""
        notes = list(self._notes)
        for name, column in self._columns.items():
            if looks_numeric(column) and (is_text := self._parse(column).is_text).any():
                row = int(is_text.argmax())
                notes.append(
                    f"The column {shown(name)} looks numeric, but {shown(column.cell(row))}"
                    f" ({self.place(row)}) is not a plain number."
                )
        return tuple(notes)

    def __len__(self) -> int:
        return len(next(iter(self._columns.values())).data)

    def __repr__(self) -> str:
        return f"<Table {self.name}: {len(self):,} rows, {len(self._columns):,} columns>"

    def has(self, col: str) -> bool:
        return col in self._columns or bool(matches(col, self.columns))

    def find(self, col: str) -> str:
        """Return a column's actual name: exact, then folded, then with spaces, _ and - alike."""
        if col in self._columns:
            return col
        found = matches(col, self.columns)
        if not found:
            raise InputError(self.name, "", f"there is no column {shown(col)}", suggest(col, self.columns))
        if len(found) > 1:
            problem = f"{shown(col)} could mean the column {' or '.join(map(shown, found))}"
            raise InputError(self.name, "", problem, "Give the exact name, or rename one of them")
        return found[0]

    def is_numeric(self, col: str) -> bool:
        """Say whether the column has numbers and, missing cells aside, nothing else. 007 is an id."""
        column = self._column(col)
        parsed = self._parse(column)
        return not (parsed.is_text.any() or np.isnan(parsed.values).all() or has_padded_ids(column))

    def looks_numeric(self, col: str) -> bool:
        """Say whether most cells are numbers, perhaps with a unit such as kg. Other text there is a slip."""
        column = self._column(col)
        return self.is_numeric(col) or (looks_numeric(column) and not has_padded_ids(column))

    def unit(self, col: str) -> str:
        """Return the sign of a column's numbers: "%", a currency such as "EUR" or "$", or ""."""
        return self._parse(self._column(col)).unit

    def numbers(
        self, col: str, *, allow_missing: bool = False, allow_infinite: bool = False, money: bool = False
    ) -> NDArray[np.float64]:
        """Return the column as floats, with NaN where missing. A true/false column gives 1 and 0.

        In a column of `money`, 4.500 may be thousands whatever the file's separator.
        """
        values, is_text = (replace(self, _doubt_points=True) if money else self).numbers_or_text(col)
        if is_text.any() and np.isnan(values).all():
            spellings, rows = self._column(col).spellings()
            flags = np.array([{"true": 1, "false": 0}.get(fold(text), np.nan) for text in spellings], float)
            values = flags[rows]
            is_text = is_text & np.isnan(values)
        mend = "Write a plain number such as 52000 or 0.25" + (", or leave the cell empty" * allow_missing)
        self._refuse(is_text, col, "is not a number", mend)
        if not allow_missing:
            self._refuse(np.isnan(values), col, "marks a missing value", "Fill it in, or remove the row")
        if not allow_infinite:
            self._refuse(np.isinf(values), col, "is infinite or too large", "Write a finite number")
        return values

    def numbers_or_text(self, col: str) -> tuple[NDArray[np.float64], NDArray[np.bool_]]:
        """Return floats, with NaN for missing cells and for text, and a mask of the cells with text."""
        column = self._column(col)
        parsed = self._parse(column)
        if parsed.unsure.any():
            row = int(parsed.unsure.argmax())
            problem = f"{shown(column.cell(row))} could have a decimal mark or a thousands separator"
            raise self.error(row, col, problem, "Pass --read decimal=, or --read decimal=.")
        if parsed.odd_unit.any():
            row, kinds = int(parsed.odd_unit.argmax()), "units" if parsed.unit == "%" else "currencies"
            problem = (
                f"{kinds} are mixed: {shown(column.cell(row))} here, {shown(parsed.unit)} in other cells"
            )
            raise self.error(row, col, problem, "Write the whole column in one unit")
        # A copy, since typed floats may share memory with the table.
        return np.array(parsed.values), parsed.is_text

    def texts(self, col: str, *, allow_missing: bool = False) -> list[str]:
        """Return the cells verbatim. A blank cell is missing, and gives "" if that is allowed."""
        spellings, rows = self._column(col).spellings()
        cells = np.array([text if text.strip() else "" for text in spellings], object)[rows]
        if not allow_missing:
            self._refuse(cells == "", col, "is blank", "Fill it in, or remove the row")
        return cells.tolist()

    def categories(self, col: str, known: Sequence[str] | None = None) -> tuple[NDArray[np.int64], list[str]]:
        """Return each row's code, -1 if blank, and the labels that the codes point into.

        Spellings that differ in case or spaces merge into the commonest. The labels start with `known`,
        matched exactly, then folded, then as numbers. The others follow, sorted without regard to case.
        """
        spellings, rows = self._column(col).spellings()
        counts = np.bincount(rows, minlength=len(spellings))
        try:
            codes, labels = assign_labels(spellings, counts, [] if known is None else list(known))
        except AmbiguousLabelError as error:
            position, choices = error.args
            problem = f"{shown(spellings[position])} could mean {' or '.join(map(shown, choices))}"
            raise self.error(
                int((rows == position).argmax()), col, problem, "Spell it as one of them"
            ) from None
        return codes[rows], labels

    def values(self, col: str) -> list[Any]:
        """Return the cells as Python values, nested lists and objects included."""
        return self._column(col).values()

    def place(self, row: int, col: str | None = None) -> str:
        """Say where a row or cell is, as the user's editor would."""
        where = f"{self._unit} {row + 1 if self._lines is None else self._lines[row]}"
        return where if col is None else f"{where}, column {shown(self.find(col) if self.has(col) else col)}"

    def error(self, row: int, col: str | None, problem: str, mend: str) -> InputError:
        """Return an error that names this table and the place in it."""
        return InputError(self.name, self.place(row, col), problem, mend)

    def keeping(self, columns: Iterable[str | None], rows: Iterable[int] | None = None) -> "Table":
        """Return the part that a run needs, which is all that it may store. None among the columns is skipped.

        With `rows`, the other rows of a frame are blank, so that every row keeps its number.
        """
        wanted = {self.find(col) for col in columns if col is not None}
        kept = {name: column for name, column in self._columns.items() if name in wanted}
        if self.path is not None:
            return replace(self, _columns=kept)
        kept = {name: self._with_mark(column) for name, column in kept.items()}
        if rows is not None:
            keep = np.zeros(len(self), bool)
            keep[list(rows)] = True
            kept = {name: column.blanked(keep) for name, column in kept.items()}
        return replace(self, _columns=kept)

    def to_arrow(self) -> pa.Table:
        """Return Arrow data that reads back as an equivalent table, also by way of Parquet."""
        fields = [
            pa.field(name, column.data.type, metadata=_field_metadata(column))
            for name, column in self._columns.items()
        ]
        style = {SNAPSHOT: "yes", DECIMAL: self._decimal, DOUBT_POINTS: "yes" if self._doubt_points else None}
        schema = pa.schema(fields, {key: value for key, value in style.items() if value})
        return pa.table([column.data for column in self._columns.values()], schema=schema)

    def _column(self, col: str) -> Column:
        return self._columns[self.find(col)]

    def _with_mark(self, column: Column) -> Column:
        """Return a column that reads the same without the cells that settled its decimal mark."""
        if not (column.is_text or column.mixed):
            return column
        has_mark = pc.any(pc.match_substring_regex(column.entries()[0], r"\d[.,]\d{3}")).as_py()
        return replace(column, mark=self._parse(column).mark) if has_mark else column

    def _parse(self, column: Column) -> ParsedNumbers:
        return parse_numbers(column, column.mark or self._decimal, self._settle)

    @cached_property
    def _marks(self) -> set[str]:
        return marks_in_use(self._columns.values())

    def _settle(self, seen: str) -> str | None:
        """Find the decimal mark for a column of cells like 1.234 or 1,234 from the rest of the table."""
        if self._marks == {"."}:
            return "."
        if self._marks == {","} and (seen == "," or self._doubt_points):
            return ","
        return "." if seen == "." and not self._doubt_points and self._marks != {","} else None

    def _refuse(self, faulty: NDArray[np.bool_], col: str, problem: str, mend: str) -> None:
        if not faulty.any():
            return
        row, others = int(faulty.argmax()), int(faulty.sum()) - 1
        cell = self._column(col).cell(row)
        problem = f"{shown(cell)} {problem}" if cell.strip() else "the cell is empty"
        raise self.error(row, col, problem + (f" ({others:,} more below)" if others else ""), mend)


def _field_metadata(column: Column) -> dict[bytes, bytes] | None:
    metadata = dict(MIXED) if column.mixed else {}
    if column.mark:
        metadata[DECIMAL] = column.mark.encode()
    return metadata or None
