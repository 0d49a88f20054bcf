"""Several files of ratings, each spelled by its own program, as parts of one study."""

import itertools
import re
from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np

from proofglass.core.errors import InputError, shown, some_shown
from proofglass.core.names import fold
from proofglass.raters.inputs.cells import GAPS, MARKERS
from proofglass.raters.inputs.columns import Candidate
from proofglass.raters.inputs.sheet import Sheet
from proofglass.raters.options import Design

_WHOLE = re.compile(r"0*(\d+)(?:\.0+)?")
_FLAGS = {"false": "0", "true": "1"}


def fit_together(sheets: list[Sheet], design: Design) -> list[Sheet]:
    """Return the sheets with one spelling for each id and flag, or refuse two that are not of one study."""
    if len(sheets) == 1:
        return sheets
    items, raters = _same_ids([own.items for own in sheets]), _same_ids([own.raters for own in sheets])
    flags = _same_flags(sheets, design)
    sheets = [
        replace(
            own,
            items=_respelled(own.items, items),
            raters=_respelled(own.raters, raters),
            answers=_respelled(own.answers, flags),
            texts={items.get(item, item): text for item, text in own.texts.items()},
            plain=own.plain and not (items or raters or flags),
        )
        for own in sheets
    ]
    said = [(own, Candidate("", own.answers)) for own in sheets]
    pairs = itertools.combinations(said, 2) if len(sheets) <= 20 else itertools.pairwise(said)
    for (first, first_answers), (second, second_answers) in pairs:
        _check_together(first, second)
        if not design.scale and _are_apart(first_answers, second_answers):
            problem = (
                f"its answers, such as {some_shown(list(second_answers.answers)[:2])}, are never given in"
            )
            mend = "Spell them alike, or list them all with --scale"
            raise InputError(second.table.name, "", f"{problem} {Path(first.table.name).name}", mend)
    return sheets


def _respelled(cells: np.ndarray, spellings: Mapping[str, str]) -> np.ndarray:
    return np.array([spellings.get(cell, cell) for cell in cells], dtype=object) if spellings else cells


def _same_ids(columns: Sequence[np.ndarray]) -> dict[str, str]:
    """pandas writes 7 as 7.0, and a spreadsheet writes 007 as 7. A file that has both means two things."""
    first: dict[str, str] = {}
    spellings: dict[str, str] = {}
    for cells in columns:
        numbers = {cell: found[1] for cell in set(cells.tolist()) if (found := _WHOLE.fullmatch(cell))}
        if len(set(numbers.values())) < len(numbers):
            return {}
        spellings |= {cell: first[n] for cell, n in numbers.items() if first.setdefault(n, cell) != cell}
    return spellings


def _same_flags(sheets: Sequence[Sheet], design: Design) -> dict[str, str]:
    """Where the only answers are TRUE, FALSE, 1 and 0, spell them as the options do, or else as numbers."""
    given = {cell for own in sheets for cell in set(own.answers.tolist()) if fold(cell) not in MARKERS | GAPS}
    digits = {cell: _FLAGS.get(fold(cell), cell.removesuffix(".0")) for cell in given}
    words = {cell for cell in given if fold(cell) in _FLAGS}
    if not set(digits.values()) <= {"0", "1"} or words in (set(), given):
        return {}
    if re.search("true|false", fold(f"{design.scale} {design.harmful}")):
        return {cell: str(digit == "1") for cell, digit in digits.items()}
    return digits


def _are_apart(first: Candidate, second: Candidate) -> bool:
    """Whether each file gives two or more answers again and again, and never one of the other's."""
    are_varied = all(sum(count > 1 for count in own.answers.values()) > 1 for own in (first, second))
    return are_varied and not first.vocabulary.keys() & second.vocabulary.keys()


def _check_together(first: Sheet, second: Sheet) -> None:
    """Refuse two files that do not ask the same question of items with the same ids."""

    def refusal(problem: str, mend: str) -> InputError:
        return InputError(second.table.name, "", f"{problem} {Path(first.table.name).name}", mend)

    if first.question and second.question and fold(first.question) != fold(second.question):
        problem = f"its question is {shown(second.question)}, but it is {shown(first.question)} in"
        raise refusal(problem, "Analyse them apart, or give the question one name")
    are_unnamed = first.unnamed_columns and second.unnamed_columns
    if are_unnamed and set(first.raters) & set(second.raters) and set(first.items) & set(second.items):
        mend = "If each file is one rater's, choose a column with --question. Otherwise pass --layout wide"
        raise refusal("it has the same items and columns as", mend)
    shared = first.texts.keys() & second.texts.keys()
    mend = "Pass --item-column with the column of texts to go by those, or with that of ids to go by the ids"
    for item in (item for item in sorted(shared) if first.texts[item] != second.texts[item]):
        raise refusal(f"the item {shown(item)} is another text than in", mend)
    common = set(first.texts.values()) & set(second.texts.values())
    # A few short texts may turn up in two batches by chance.
    if len(common) - len(shared) > min(len(first.texts), len(second.texts)) / 10:
        raise refusal("the same texts have other ids than in", mend)
