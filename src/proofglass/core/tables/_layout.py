"""Find the table within a sheet or text file: its header, and the rows and columns that hold data."""

import re
import statistics
from collections.abc import Sequence
from dataclasses import dataclass, field, replace

import numpy as np
from numpy.typing import NDArray

from proofglass.core.errors import InputError, counted
from proofglass.core.hints import current_hints
from proofglass.core.names import loose, tidy
from proofglass.core.tables._column import Column

SAMPLE_ROWS = 200
_TITLE_ROWS = 50
_YEAR = re.compile(r"(19|20)\d\d")
_NUMBER = re.compile(r"\s*[+-]?[.,]?\d[\d.,]*([eE][+-]?\d+)?\s*")


@dataclass(slots=True)
class Draft:
    """What a format's reader found, before the names are cleaned and checked."""

    names: list[str]
    columns: list[Column]
    lines: NDArray[np.integer] | None = None
    unit: str = "row"
    notes: list[str] = field(default_factory=list)
    decimal: str | None = None
    doubt_points: bool = False
    is_snapshot: bool = False
    """Whether a run stored this table, which then holds nothing but records."""
    titles: list[str] = field(default_factory=list)

    def place(self, row: int) -> str:
        return f"{self.unit} {row + 1 if self.lines is None else self.lines[row]}"

    def keep_rows(self, keep: NDArray[np.bool_]) -> None:
        self.lines = (np.arange(1, len(keep) + 1) if self.lines is None else self.lines)[keep]
        self.columns = [replace(column, data=column.data.filter(keep)) for column in self.columns]


def hinted_header() -> int | None:
    """Return the line on which the user says that the header is."""
    line = current_hints().get("header_line")
    return int(line) if line else None


def filled(row: Sequence[str]) -> int:
    return sum(1 for cell in row if cell.strip())


def count_expected(row: Sequence[str], expect: Sequence[str]) -> int:
    return len(set(map(loose, expect)) & set(map(loose, row))) if expect else 0


def find_header(rows: Sequence[Sequence[str]], expect: Sequence[str]) -> int | None:
    """Return the position of the header among the first rows, or None if all are blank."""
    counts = [filled(row) for row in rows]
    used = [position for position, count in enumerate(counts) if count][:_TITLE_ROWS]
    if not used:
        return None
    usual = statistics.median_high([count for count in counts if count > 1] or [1])

    def is_title(position: int) -> bool:
        row = rows[position]
        if len(row) > 1 and not row[0].strip() and counts[position] == len(row) - 1 >= usual - 1:
            return False  # A header over an unnamed index column.
        set_apart = row[0].startswith("#") or 0 in counts[position + 1 : position + 4]
        return counts[position] <= usual / 2 or (set_apart and counts[position] < usual)

    guess = next((position for position in used if not is_title(position)), used[0])
    # Numbers are data, unless they are years beside a name.
    names = [cell for cell in rows[guess] if not _YEAR.fullmatch(cell)]
    looks_like_data = _share_of_numbers(names) >= 0.5 or _share_of_numbers(rows[guess]) == 1
    if looks_like_data and guess > used[0] and _share_of_numbers(rows[used[0]]) < 0.5:
        guess = max(position for position in used if position < guess)
    # A data cell may spell an expected name, so a later row must also look like the start of a table.
    starts = [
        position
        for position in used
        if position <= guess
        or counts[position] > max(counts[:position])
        or not counts[position - 1]
        or rows[position - 1][0].startswith("#")
    ]
    return max([guess, *starts], key=lambda position: count_expected(rows[position], expect))


def _share_of_numbers(row: Sequence[str]) -> float:
    return sum(1 for cell in row if _NUMBER.fullmatch(cell)) / max(filled(row), 1)


def check_header(source: str, place: str, line: int, row: Sequence[str], expect: Sequence[str]) -> None:
    """Refuse to take a row of data for the column names."""
    numbered = [cell.strip() for cell in row if cell.strip()] == [str(n) for n in range(filled(row))]
    if _share_of_numbers(row) == 1 and not (numbered or hinted_header() or count_expected(row, expect)):
        mend = f"Add a row of column names, or pass --read header_line={line} if these are the names"
        raise InputError(source, place, "the first row holds numbers, not column names", mend)


def trim(draft: Draft) -> Draft:
    """Drop what surrounds the data in a grid: empty rows, repeated headers and unnamed filler columns."""
    unwanted = {"empty": _rows_equal_to(draft, [""] * len(draft.names))}
    if filled(draft.names) > 1:
        unwanted["repeated header"] = _rows_equal_to(draft, draft.names)
    keep = ~np.logical_or.reduce(list(unwanted.values()))
    draft.notes += [
        f"Skipped {counted(rows.sum(), f'{kind} row')}." for kind, rows in unwanted.items() if rows.any()
    ]
    if not keep.all():
        draft.keep_rows(keep)
    kept = [
        (name, column)
        for name, column in zip(draft.names, draft.columns, strict=True)
        if tidy(name) or not column.equal_to("").all()
    ]
    if len(kept) > 1 and not tidy(kept[0][0]) and _numbers_the_rows(kept[0][1]):
        draft.notes.append("Skipped the first column, which has no name and only numbers the rows.")
        del kept[0]
    draft.names, draft.columns = [name for name, _ in kept], [column for _, column in kept]
    return draft


def _rows_equal_to(draft: Draft, cells: Sequence[str]) -> NDArray[np.bool_]:
    found = np.ones(len(draft.columns[0].data), bool)
    for column, cell in zip(draft.columns, cells, strict=True):
        found &= column.equal_to(cell)
        if not found.any():
            break
    return found


def _numbers_the_rows(column: Column) -> bool:
    spellings, rows = column.spellings()
    start = column.cell(0)
    return start in ("0", "1") and all(spellings[at] == str(n) for n, at in enumerate(rows, int(start)))
