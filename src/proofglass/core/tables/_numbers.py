"""Read cells as numbers, with a decimal point or a decimal comma."""

import json
import re
from collections.abc import Callable, Iterable
from dataclasses import dataclass

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from proofglass.core.tables._column import Column, per_row
from proofglass.core.tables._units import PER_CENT, WRITTEN_WITH_POINTS, common_unit, undress, unit_name

_MISSING = pa.array(["", "na", "n/a", "#n/a", "<na>", "null", "none", "nan", "-nan", "\\n", "?", ".", "-"])
_SPACING = " '’\u00a0\u202f\u2009"
_SAMPLE = 2000
_WITH_UNIT = re.compile(r"[-+<>~≈]? ?\d[\d., ]*+(e[+-]?\d+)? ?(°?[^\W\d]{1,3}|[-+*])?")
_WITH_PREFIX = re.compile(r"-?[^\d_-]{1,4}-?\d[\d.,'’ ]*+\D{0,3}")
_OF_MONEY = re.compile(r"[$€£¥₹]|\d[,'’]\d{3}")


def _pattern(mark: str, grouping: str) -> str:
    grouped = (
        rf"[1-9]\d{{0,2}}([{grouping}{_SPACING}]\d{{3}})+|[1-9]\d?([{grouping}]\d\d)+[{grouping}]\d{{3}}"
    )
    return rf"^[+-]?(((\d+|{grouped})([{mark}]\d*)?|[{mark}]\d+)(e[+-]?\d+)?|inf|infinity)$"


_PATTERNS = {".": _pattern(".", ","), ",": _pattern(",", ".")}


@dataclass(frozen=True, slots=True)
class ParsedNumbers:
    """A column read as numbers. Missing cells and text are NaN."""

    values: NDArray[np.float64]
    is_text: NDArray[np.bool_]
    unsure: NDArray[np.bool_]
    """Cells such as 1,234, whose value depends on a decimal mark that nothing settles."""
    odd_unit: NDArray[np.bool_]
    """Cells in another currency than the column's first, or without the per cent sign that others have."""
    mark: str | None = None
    """The decimal mark, if a cell's value depended on it."""
    unit: str = ""

    def spread(self, rows: NDArray[np.integer] | None) -> "ParsedNumbers":
        """Turn results for a column's entries into results for its rows."""
        arrays = (self.values, self.is_text, self.unsure, self.odd_unit)
        values, is_text, unsure, odd_unit = (per_row(array, rows) for array in arrays)
        return ParsedNumbers(values, is_text, unsure, odd_unit, self.mark, self.unit)


def parse_numbers(column: Column, hint: str | None, settle: Callable[[str], str | None]) -> ParsedNumbers:
    """Read a column. `settle` gives the decimal mark if the column has only cells like 1,234 or 1.234."""
    entries, rows = column.entries()
    kind = column.kind
    if pa.types.is_integer(kind) or pa.types.is_floating(kind):
        return _certain(entries.cast(pa.float64(), safe=False).to_numpy()).spread(rows)
    if column.is_text:
        if rows is not None:
            # Entries that only skipped rows held, such as a total, must have no say.
            entries = pc.if_else(np.bincount(rows, minlength=len(entries)) > 0, entries, None)
        return _parse_text(entries, hint, settle).spread(rows)
    if column.mixed:
        # Only the text among mixed cells is subject to the decimal mark.
        cells, rows = column.values(), None
        typed = np.array([type(cell) in (int, float) for cell in cells], bool)
        texts = pa.array(
            [c if c is None or isinstance(c, str) else json.dumps(c) for c in cells], pa.string()
        )
    else:
        spellings, rows = column.spellings()
        typed = np.full(len(spellings), pa.types.is_decimal(kind))
        texts = pa.array(spellings, pa.string())
    found = _parse_text(pa.chunked_array([pc.if_else(typed, "", texts)]), hint, settle)
    found.values[typed] = pc.if_else(pc.equal(texts, ""), "nan", texts).filter(typed).cast(pa.float64())
    if found.unit == PER_CENT:
        found.odd_unit[typed] = np.abs(found.values[typed]) > 0
    return found.spread(rows)


def _certain(values: NDArray[np.float64], mark: str | None = None) -> ParsedNumbers:
    is_text, unsure, odd_unit = np.zeros((3, len(values)), bool)
    return ParsedNumbers(values, is_text, unsure, odd_unit, mark)


def marks_in_use(columns: Iterable[Column]) -> set[str]:
    """Return the decimal marks that the tops of wholly numeric columns show beyond doubt."""
    marks = set()
    for column in columns:
        fits = _fits(undress(_top_texts(column)).cells)
        if len(found := [mark for mark in fits if fits[mark].all()]) == 1:
            marks.update(found)
    return marks


def looks_numeric(column: Column) -> bool:
    """Say whether most text at the top of a column is a number, perhaps with a unit such as kg."""
    top = Column(column.data.slice(0, 100), column.mixed)
    texts = undress(_top_texts(top)).cells.to_pylist()
    typed = sum(type(cell) in (int, float) for cell in top.values()) if column.mixed else 0
    # RM20,400 and $20.4K are amounts, and C20400 is an id.
    forms = (_WITH_UNIT, _WITH_PREFIX) if any(map(_OF_MONEY.search, texts)) else (_WITH_UNIT,)
    numeric = [text for text in texts if any(form.fullmatch(text) for form in forms)]
    if not typed and all(text.startswith(("<", ">")) for text in numeric):
        return False  # Bounds with no amount among them, such as "< 100 DM", name bands.
    return typed + len(numeric) > 0.8 * (typed + len(texts))


def _top_texts(column: Column) -> pa.ChunkedArray:
    """Return the first cells that are stored as text and are not missing."""
    top = Column(column.data.slice(0, _SAMPLE), column.mixed)
    cells = top.values() if column.is_text or column.mixed else []
    texts = _prepared(pa.chunked_array([[cell for cell in cells if isinstance(cell, str)]], pa.string()))
    return texts.filter(pc.invert(pc.is_in(texts, _MISSING)))


def has_padded_ids(column: Column) -> bool:
    """Say whether any cell is digits with a leading zero, such as 007."""
    if not (column.is_text or column.mixed):
        return False
    entries, rows = column.entries()
    padded = pc.match_substring_regex(entries, r'^["\s]*0\d+["\s]*$').fill_null(False)
    return bool(per_row(padded.to_numpy(), rows).any())


def _parse_text(
    cells: pa.ChunkedArray, hint: str | None, settle: Callable[[str], str | None]
) -> ParsedNumbers:
    if hint != "," and (plain := _plain_numbers(cells)) is not None:
        return _certain(plain, ".")
    cells = _prepared(cells)
    missing = pc.is_in(cells, _MISSING).to_numpy()
    fits, units = _fits(cells), pa.chunked_array([pa.repeat("", len(cells))])
    if not (missing | fits["."] | fits[","]).all():
        bare = undress(cells)
        cells, units, fits = bare.cells, bare.units, _fits(bare.cells)
    unit, odd_unit = _shared_unit(units)
    has = {mark: pc.match_substring(cells, mark).to_numpy() for mark in fits}
    either = fits["."] & fits[","] & (has["."] | has[","])
    votes = {mark: int((fits[mark] & ~fits[other]).sum()) for mark, other in (".,", ",.")}
    proven = [mark for mark in votes if votes[mark]]
    mark: str | None
    if not either.any():
        mark = hint if hint and len(proven) == 2 else max(votes, key=votes.__getitem__)
    elif hint or proven:
        mark = hint or (proven[0] if len(proven) == 1 else None)
    else:
        seen = [mark for mark in ",." if (either & has[mark]).any()]
        mark = settle(seen[0]) if unit in ("", PER_CENT) else _mark_of_money(unit, seen, settle)
    valid = fits[mark or "."]
    digits = pc.replace_substring_regex(cells.filter(valid), f"[{'.' if mark == ',' else ','}{_SPACING}]", "")
    per_cent = pc.equal(units, PER_CENT).to_numpy()
    if per_cent.any():
        # Dividing by 100 would round twice, and 1.1% would not be 0.011.
        digits = pc.binary_join_element_wise(digits, pc.if_else(per_cent[valid], "e-2", ""), "")
    values = np.full(len(cells), np.nan)
    values[valid] = pc.replace_substring(digits, ",", ".").cast(pa.float64()).to_numpy()
    if unit == PER_CENT:
        odd_unit |= ~per_cent & (np.abs(values) > 0)
    used = mark if (valid & (has["."] | has[","])).any() else None
    return ParsedNumbers(values, ~valid & ~missing, either & (mark is None), odd_unit & valid, used, unit)


def _shared_unit(units: pa.ChunkedArray) -> tuple[str, NDArray[np.bool_]]:
    """Return the unit of a column, and mark the cells that have another."""
    unit, odd = "", []
    for sign in pc.unique(units).to_pylist():
        if (common := common_unit(unit, unit_name(sign))) is None:
            odd.append(sign)
        else:
            unit = common
    return unit, np.array(pc.is_in(units, pa.array(odd, pa.string())).to_numpy())


def _mark_of_money(currency: str, seen: list[str], settle: Callable[[str], str | None]) -> str | None:
    """Settle $110,000 and 4.500 €. Money seldom has three decimals, so that reading is never guessed."""
    if len(seen) > 1:
        return None
    elsewhere = settle(seen[0])
    if elsewhere is None and currency in WRITTEN_WITH_POINTS:
        elsewhere = "."
    return None if elsewhere == seen[0] else elsewhere


def _plain_numbers(cells: pa.ChunkedArray) -> NDArray[np.float64] | None:
    """Convert the usual column of machine-written numbers without matching a pattern to every cell."""
    fits = _fits(_prepared(cells.slice(0, _SAMPLE)))
    if not fits["."].any():
        return None
    if not (fits["."] & ~fits[","]).any() and pc.any(pc.match_substring(cells, ".")).as_py():
        return None
    try:
        return np.array(pc.if_else(pc.is_in(cells, _MISSING), None, cells).cast(pa.float64()).to_numpy())
    except pa.ArrowInvalid:
        return None


def _prepared(cells: pa.ChunkedArray) -> pa.ChunkedArray:
    """Trim and lower the cells, and turn full-width digits and typographic minus signs into ASCII."""
    cells = pc.utf8_trim_whitespace(cells.cast(pa.string()).fill_null(""))
    if not pc.all(pc.string_is_ascii(cells), min_count=0).as_py():
        # Normalising other cells would turn 10² into 102.
        wide = pc.match_substring_regex(cells, "^[ -~！-～]+$")
        cells = pc.replace_substring(pc.if_else(wide, pc.utf8_normalize(cells, "NFKC"), cells), "−", "-")
    return pc.ascii_lower(cells)


def _fits(cells: pa.ChunkedArray) -> dict[str, NDArray[np.bool_]]:
    return {mark: pc.match_substring_regex(cells, pattern).to_numpy() for mark, pattern in _PATTERNS.items()}
