"""Tell rows of totals from records. A word alone never costs a row: "total" and "average" are answers too."""

import re
from dataclasses import dataclass

import numpy as np
import pyarrow.compute as pc
from numpy.typing import NDArray

from proofglass.core.errors import InputError, shown
from proofglass.core.hints import current_hints
from proofglass.core.tables._column import Column, per_row
from proofglass.core.tables._layout import Draft
from proofglass.core.tables._numbers import parse_numbers

Mask = NDArray[np.bool_]
Floats = NDArray[np.float64]

_TOTAL = (
    "(?:grand |sub[ -]?|zwischen)?(?:totals?|totale|totaal|totalt|sum|summe|summa|suma|gesamt|gesamtsumme"
    "|gesamtergebnis|razem|итого|всего)|[合总總小][计計]|합계"
)
_SUMS = f"{_TOTAL}|.+ (?:sub)?total|(?:sub)?totals?[ :(].+"
_MEANS = "(?:overall )?(?:average|avg|mean)|mittelwert|durchschnitt|moyenne|promedio"
_OTHERS = r"count|median|min|max|minimum|maximum|std|sd|st\.? ?dev"
_WHOLE = re.compile(
    rf"\W*(?:(?P<plain>{_TOTAL})|all(?: .+)?|overall|combined|everything|Σ)\W*", re.IGNORECASE
)
_LABEL_COLUMNS = 3
# A sheet works on the exact values, and shows rounded ones.
_SUM_ROUNDING, _MEAN_ROUNDING = 0.005, 0.02


@dataclass(frozen=True)
class _Grid:
    """A table's columns, sorted by what its records hold."""

    numbers: list[list[Floats]]
    """Each column of numbers, under each decimal mark that it allows."""
    words: list[Column]

    @classmethod
    def of(cls, draft: Draft, records: Mask) -> "_Grid":
        grid = cls([], [])
        for column in draft.columns:
            readings = (parse_numbers(column, mark, str) for mark in ".,")
            if not (found := [each.values for each in readings if not each.is_text[records].any()]):
                grid.words.append(column)
            elif np.isfinite(found[0][records]).any():
                grid.numbers.append(found)
        return grid

    def texts(self, row: int) -> list[str]:
        return [text for column in self.words if (text := column.cell(row).strip(" -"))]

    def filled(self, row: int) -> list[list[Floats]]:
        return [readings for readings in self.numbers if np.isfinite(readings[0][row])]

    def sums(self, row: int, records: Mask, fewest: int = 2) -> bool:
        """Whether some cell of the row is the sum of these records, of which `fewest` are not zero."""
        return any(
            np.count_nonzero(parts := np.nan_to_num(values[records])) >= fewest
            and values[row] != 0
            and np.isclose(values[row], parts.sum(), rtol=_SUM_ROUNDING, atol=0)
            for readings in self.filled(row)
            for values in readings
        )

    def averages(self, row: int, records: Mask) -> bool:
        """Whether every number of the row is the mean of these records."""
        return bool(self.filled(row)) and all(
            any(np.isclose(v[row], np.nanmean(v[records]), rtol=_MEAN_ROUNDING) for v in readings)
            for readings in self.filled(row)
        )


def drop_totals(draft: Draft, source: str) -> None:
    """Drop the rows that sum up others. Refuse a last row that may or may not."""
    if current_hints().get("totals") == "keep" or len(draft.columns) < 2 or len(draft.columns[0].data) < 2:
        return
    labelled = _labelled(draft, f"{_SUMS}|{_MEANS}")
    with np.errstate(all="ignore"):
        totals = _labelled_totals(draft, labelled, source) if labelled.any() else labelled
        if not totals.any():
            last = np.arange(len(labelled)) == len(labelled) - 1
            totals = last & (_is_bare_total(draft, last) or _is_total_of_all(draft, last, source))
    if totals.any():
        rows = np.flatnonzero(totals).tolist()
        more = f" and {len(rows) - 1} more" if len(rows) > 1 else ""
        draft.notes.append(f"Skipped the totals on {draft.place(rows[0])}{more}.")
        draft.keep_rows(~totals)


def _labelled_totals(draft: Draft, labelled: Mask, source: str) -> Mask:
    nothing, sums = np.zeros_like(labelled), _labelled(draft, _SUMS)
    footer = np.logical_and.accumulate((labelled | _labelled(draft, _OTHERS))[::-1])[::-1]
    footer &= np.logical_or.accumulate(footer & labelled)
    grid = _Grid.of(draft, ~(sums | footer))
    if not grid.numbers:
        return nothing
    if _are_subtotals(grid, sums, footer):
        return sums | footer
    if not footer.any():
        return nothing
    if any(grid.sums(row, ~footer) for row in np.flatnonzero(footer & sums)[-3:].tolist()):
        return footer
    row = int(footer.argmax())
    label, *others = grid.texts(row) or [draft.columns[0].cell(row)]
    is_alone = not any(column.equal_to(label)[~footer].any() for column in grid.words) and footer.sum() < 10
    if not is_alone:
        return nothing
    if not sums[row]:
        if others or not grid.averages(row, ~footer):
            return nothing
        is_sure = len(grid.filled(row)) > 1
    elif not _labelled(draft, _TOTAL)[row] or (others and len(others) + 1 == len(grid.words)):
        return nothing  # Such as "Total Recall", or a company of that name with all its details.
    else:
        is_sure = not others and (len(grid.words) > 1 or not grid.filled(row))
    if not is_sure:
        _require_hint(draft, row, label, source)
    return footer


def _require_hint(draft: Draft, row: int, label: str, source: str) -> None:
    if current_hints().get("totals") != "skip":
        problem = f"the row {shown(label)} may sum up the rows above, or be one of them"
        mend = "Pass --read totals=skip, or --read totals=keep for a record"
        raise InputError(source, draft.place(row), problem, mend)


def _are_subtotals(grid: _Grid, sums: Mask, footer: Mask) -> bool:
    """Whether each labelled row within the table is the sum of all records, or of the group above or below."""
    rows, records = np.flatnonzero(sums), ~(sums | footer)
    inner = ~footer[rows]
    if not inner.any():
        return False
    if rows.tolist() == [0]:
        return grid.sums(0, records)
    for values in (values for readings in grid.numbers for values in readings):
        running = np.cumsum(np.where(records, np.nan_to_num(values), 0))
        groups = np.diff(running[rows], prepend=0, append=running[-1])
        for group in (groups[:-1], groups[1:]):
            close = np.isclose(values[rows], [group, np.full(len(rows), running[-1])], rtol=_SUM_ROUNDING)
            fits = close.any(axis=0) & (values[rows] != 0)
            # One row that fits, or rows that each repeat one record, may do so by chance.
            if fits[inner].all() and fits.sum() > 1 and records.sum() > inner.sum():
                return True
    return False


def _is_bare_total(draft: Draft, last: Mask) -> bool:
    """Whether the last row alone has no first cell, has no text at all, and holds a sum of the rows above."""
    row = len(last) - 1
    if draft.columns[0].cell(row).strip() or draft.columns[0].equal_to("").sum() > 1:
        return False
    grid = _Grid.of(draft, ~last)
    return bool(grid.words) and not grid.texts(row) and grid.sums(row, ~last, fewest=3)


def _is_total_of_all(draft: Draft, last: Mask, source: str) -> bool:
    """Whether the last row holds a sum, and its only text, in any column, is a word such as "Overall"."""
    row = len(last) - 1
    cells = [(column, column.cell(row)) for column in draft.columns if column.is_text or column.mixed]
    words = [
        word
        for column, cell in cells
        if (word := _WHOLE.fullmatch(cell)) and not column.equal_to(cell)[~last].any()
    ]
    if len(words) != 1:
        return False
    grid = _Grid.of(draft, ~last)
    if len(grid.texts(row)) > 1 or not grid.sums(row, ~last):
        return False
    # "All" may also be a bundle on offer, with a price of its own.
    each_adds_up = all(_Grid([numbers], []).sums(row, ~last) for numbers in grid.filled(row))
    if not (words[0]["plain"] or each_adds_up):
        _require_hint(draft, row, words[0][0], source)
    return True


def _labelled(draft: Draft, words: str) -> Mask:
    """Mark the rows whose first cell of text is one of these words, and is not their last cell."""
    found = np.zeros(len(draft.columns[0].data), bool)
    for column in reversed(draft.columns[:-1][:_LABEL_COLUMNS]):
        if column.is_text or column.mixed:
            if found.any():
                found &= ~_matching(column, r"\pL")
            found |= _matching(column, rf'^[\s"*]*(?:{words})[\s"*:.]*$')
    return found


def _matching(column: Column, pattern: str) -> Mask:
    entries, rows = column.entries()
    return per_row(pc.match_substring_regex(entries, f"(?i){pattern}").fill_null(False).to_numpy(), rows)
