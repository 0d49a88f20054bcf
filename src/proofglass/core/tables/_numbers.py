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

_MISSING = pa.array(["", "na", "n/a", "#n/a", "<na>", "null", "none", "nan", "-nan", "\\n", "?", ".", "-"])
_SPACING = " '’\u00a0\u202f\u2009"
_SAMPLE = 2000
_DECORATED = re.compile(r"[-+($€£¥₹ ]*+\d[\d., ]*+(e[+-]?\d+)?([-)%$€£¥₹]|°?[^\W\d]{1,3})?")


def _pattern(mark: str, grouping: str) -> str:
    grouped = (
        rf"[1-9]\d{{0,2}}([{grouping}{_SPACING}]\d{{3}})+|[1-9]\d?([{grouping}]\d\d)+[{grouping}]\d{{3}}"
    )
    return rf"^[+-]?(((\d+|{grouped})([{mark}]\d*)?|[{mark}]\d+)(e[+-]?\d+)?|inf|infinity)$"


_PATTERNS = {".": _pattern(".", ","), ",": _pattern(",", ".")}


@dataclass(frozen=True, slots=True)
class Numbers:
    """A column read as numbers. Missing cells and text are NaN."""

    values: NDArray[np.float64]
    is_text: NDArray[np.bool_]
    ambiguous_row: int | None = None
    """The first cell, such as 1,234, whose value depends on a decimal mark that nothing settles."""


def parse_numbers(column: Column, hint: str | None, settle: Callable[[str], str | None]) -> Numbers:
    """Read a column. `settle` gives the decimal mark if the column has only cells like 1,234 or 1.234."""
    entries, rows = column.entries()
    kind = column.kind
    if pa.types.is_integer(kind) or pa.types.is_floating(kind):
        values = per_row(entries.cast(pa.float64(), safe=False).to_numpy(), rows)
        return Numbers(values, np.zeros(len(values), bool))
    if column.is_text:
        values, is_text, unsure = _parse_text(entries, hint, settle)
    else:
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
        values, is_text, unsure = _parse_text(pa.chunked_array([pc.if_else(typed, "", texts)]), hint, settle)
        values[typed] = pc.if_else(pc.equal(texts, ""), "nan", texts).filter(typed).cast(pa.float64())
    unsure = per_row(unsure, rows)
    return Numbers(
        per_row(values, rows), per_row(is_text, rows), int(unsure.argmax()) if unsure.any() else None
    )


def marks_in_use(columns: Iterable[Column]) -> set[str]:
    """Return the decimal marks that the tops of wholly numeric columns show beyond doubt."""
    marks = set()
    for column in columns:
        fits = _fits(_top_texts(column))
        if len(found := [mark for mark in fits if fits[mark].all()]) == 1:
            marks.update(found)
    return marks


def looks_numeric(column: Column) -> bool:
    """Say whether most text at the top of a column is a number, perhaps with a unit or in brackets."""
    top = Column(column.data.slice(0, 100), column.mixed)
    texts = _top_texts(top).to_pylist()
    typed = sum(type(cell) in (int, float) for cell in top.values()) if column.mixed else 0
    numeric = typed + sum(1 for text in texts if _DECORATED.fullmatch(text))
    return numeric > 0.8 * (typed + len(texts))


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
) -> tuple[NDArray[np.float64], NDArray[np.bool_], NDArray[np.bool_]]:
    nowhere = np.zeros(len(cells), bool)
    if hint != "," and (plain := _plain_numbers(cells)) is not None:
        return plain, nowhere, nowhere
    cells = _prepared(cells)
    fits = _fits(cells)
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
        mark = settle("," if (either & has[","]).any() else ".")
    valid = fits[mark or "."]
    digits = pc.replace_substring_regex(cells.filter(valid), f"[{'.' if mark == ',' else ','}{_SPACING}]", "")
    values = np.full(len(cells), np.nan)
    values[valid] = pc.replace_substring(digits, ",", ".").cast(pa.float64()).to_numpy()
    return values, ~valid & ~pc.is_in(cells, _MISSING).to_numpy(), nowhere if mark else either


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
    cells = pc.utf8_trim_whitespace(cells.fill_null(""))
    if not pc.all(pc.string_is_ascii(cells), min_count=0).as_py():
        # Normalising other cells would turn 10² into 102.
        wide = pc.match_substring_regex(cells, "^[ -~！-～]+$")
        cells = pc.replace_substring(pc.if_else(wide, pc.utf8_normalize(cells, "NFKC"), cells), "−", "-")
    return pc.ascii_lower(cells)


def _fits(cells: pa.ChunkedArray) -> dict[str, NDArray[np.bool_]]:
    return {mark: pc.match_substring_regex(cells, pattern).to_numpy() for mark, pattern in _PATTERNS.items()}
