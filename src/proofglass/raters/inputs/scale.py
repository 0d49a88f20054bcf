"""From answers to values on a scale, and to degrees of harm."""

import difflib
import math
import re
from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from proofglass.core.errors import InputError, shown, suggest
from proofglass.core.tables import Table, fold
from proofglass.raters.inputs.cells import GAPS, MARKERS, same_sets
from proofglass.raters.inputs.columns import MOST_CATEGORIES
from proofglass.raters.inputs.ratings import Ratings
from proofglass.raters.inputs.sheet import table_of
from proofglass.raters.options import Design, Unsplit, names_in

_SKIP = "name it under --missing if it is not a rating"
_WHOLE = re.compile(r"^(-?\d+)\.0+$")


@dataclass(frozen=True, kw_only=True)
class Scale:
    """What the answers mean."""

    values: np.ndarray
    """Each answer's value, or NaN if it is no rating. On an ordered scale, more is more harmful."""
    labels: list[str] | None = None
    """The words, if the values are places among them."""
    sign: int = 1
    """-1 where the user's numbers fall as harm rises, and the values are their negatives."""
    steps: np.ndarray | None = None
    """The values of a scale of numbers that the user listed."""
    notes: Sequence[str] = ()
    literal: bool = True
    """Whether every answer is simply the number or word that its cell shows."""

    def name(self, value: float) -> str:
        """Return the rating that has this value."""
        return f"{self.sign * value + 0.0:.15g}" if self.labels is None else self.labels[int(value)]


@dataclass(frozen=True)
class _Answers:
    """The distinct answers, on which all the work is done."""

    ratings: Ratings
    used: np.ndarray
    codes: np.ndarray
    table: Table

    def refuse(self, faulty: np.ndarray, problem: str, mend: str) -> None:
        if (rows := faulty[self.codes]).any():
            answer = int(self.used[rows.argmax()])
            problem = f"{shown(self.ratings.answers[answer])} {problem} ({rows.sum():,} such ratings)"
            raise self.ratings.error(answer, problem, mend)

    def numbers(self) -> tuple[np.ndarray, np.ndarray]:
        try:
            return self.table.numbers_or_text("rating")
        except InputError as error:
            # The place is one among the distinct answers, and must be one in the user's file.
            code = int(re.findall(r"\d+", error.args[1])[0]) - 1
            raise self.ratings.error(int(self.used[(self.codes == code).argmax()]), *error.args[2:]) from None


def settle_labels(design: Design, ratings: Ratings) -> Design:
    """Split the options that list ratings, now that the answers are known."""
    known = set(ratings.answers.tolist()) if design.scale or design.missing else set()
    missing = names_in(design.missing, known)
    for text in design.missing if isinstance(design.missing, Unsplit) else ():
        # "No, not sure" is no answer in this file, but "No" may well be one.
        pieces = names_in(text, known)
        if ", " in text and len(pieces) > 1 and not set(map(fold, pieces)) <= set(map(fold, known)):
            mend = "If it is several answers, write no space after the commas. If it is one, leave it out"
            raise InputError("--missing", "", f"no answer is {shown(text)}", mend)
    if "" in (
        [design.missing] if isinstance(design.missing, str) and design.missing else list(design.missing)
    ):
        missing.append("")
    scale = names_in(design.scale, known)
    if len(set(map(fold, scale))) < len(scale) or len(scale) == 1:
        raise InputError(
            "--scale", "", "it needs two or more different ratings", "List each once, least harmful first"
        )
    for name in (name for name in missing if fold(name) in map(fold, scale)):
        raise InputError("--missing", "", f"{shown(name)} is on the scale too", "List it under one of them")
    return replace(design, scale=scale, missing=missing)


def read_scale(ratings: Ratings, used: np.ndarray, design: Design) -> Scale:
    """Read the answers at these positions."""
    encoded = pc.dictionary_encode(pa.array(ratings.answers[used], pa.string()))
    codes, distinct = encoded.indices.to_numpy(), encoded.dictionary
    named = [name for name in design.missing if name]
    answers = _Answers(ratings, used, codes, table_of({"rating": distinct}, ratings.name))
    numbers, is_text = answers.numbers()
    respelled = {}
    if is_text.any():
        cells = distinct.to_pylist()
        given = [cell for cell in cells if fold(cell) not in MARKERS | GAPS | set(map(fold, named))]
        respelled = same_sets(given, design.scale)
        spellings = [_WHOLE.sub(r"\1", respelled.get(cell, cell)) for cell in cells]
        answers = replace(answers, table=table_of({"rating": spellings}, ratings.name))
    absent = np.zeros(len(distinct), dtype=bool)
    if named:
        absent = answers.table.categories("rating", named)[0] < len(named)
    # These are neither numbers nor text to the reader of tables: NA, None, a dash and their like.
    marked = ~is_text & np.isnan(numbers) & ~absent
    marks = np.full(len(distinct), "", dtype=object)
    if not (ratings.all_are_labels or "" in design.missing):
        marks[marked] = [fold(cell) for cell in distinct.filter(marked).to_pylist()]
    if design.scale:
        scale = _on_the_scale(answers, design, absent, (marks != "") & (marks != "none"))
    else:
        _refuse_near_misses(named, distinct.filter(is_text).to_pylist())
        is_word = (is_text | marked) & (marks == "") & ~absent
        if design.level != "nominal" or is_word[codes].sum() < 0.2 * ((marks == "") & ~absent)[codes].sum():
            mend = f"List the ratings in order with --scale, or {_SKIP}"
            answers.refuse(is_word | (marks == "none"), "is a word, and its order is never guessed", mend)
            answers.refuse(np.isinf(numbers) & ~absent, "is not finite", "Mend it")
            scale = Scale(values=np.where(absent, np.nan, numbers))
        else:
            scale = _as_words(answers, absent, marks)
    is_rating = ~np.isnan(scale.values)
    if design.level == "nominal" and (count := len(np.unique(scale.values[is_rating]))) > MOST_CATEGORIES:
        problem = f"{count:,} different ratings are too many for categories"
        mend = "Use --level interval" if scale.labels is None else "Choose a --question that is not free text"
        raise InputError(ratings.name, "", problem, mend)
    notes = []
    if (dropped := (marked & ~is_rating)[codes]).any():
        first = shown(ratings.answers[used[dropped.argmax()]])
        notes.append(f"Cells such as {first} count as no rating ({dropped.sum():,}).")
    literal = scale.literal and not respelled and not (marked & is_rating).any()
    return replace(scale, values=scale.values[codes], notes=notes, literal=literal)


def _refuse_near_misses(named: list[str], words: list[str]) -> None:
    """A slip in --missing would leave its answer a category."""
    given = {fold(word): word for word in words}
    others = given.keys() - set(map(fold, named))
    for name in (name for name in named if fold(name) not in given):
        for near in difflib.get_close_matches(fold(name), others, 1, 0.8):
            raise InputError(
                "--missing", "", f"no answer is {shown(name)}", f"Did you mean {shown(given[near])}?"
            )


def _on_the_scale(answers: _Answers, design: Design, absent: np.ndarray, gaps: np.ndarray) -> Scale:
    names = list(design.scale)
    codes, _ = answers.table.categories("rating", names)
    off = codes >= len(names)
    answers.refuse(off & ~absent & ~gaps, "is not on the scale", f"Mend it, or {_SKIP}")
    places = np.where(off | absent, np.nan, codes)
    steps, _ = table_of({"step": names}, "--scale").numbers_or_text("step")
    for sign in (1, -1):
        if np.isfinite(steps).all() and (np.diff(sign * steps) > 0).all():
            values = np.where(np.isnan(places), np.nan, sign * steps[np.minimum(codes, len(names) - 1)])
            return Scale(values=values, sign=sign, steps=sign * steps, literal=sign == 1)
    return Scale(values=places, labels=names, literal=not np.isfinite(steps).any())


def _as_words(answers: _Answers, absent: np.ndarray, marks: np.ndarray) -> Scale:
    """`marks` has the answers that may mark a gap, and "" for the others."""
    codes, labels = answers.table.categories("rating")
    are_signs = any(not any(map(str.isalnum, label)) and fold(label) not in MARKERS for label in labels)
    if not all(sheet.from_a_form for sheet in answers.ratings.sheets):
        doubtful = np.isin(marks, list(MARKERS - {"none"} - ({"-", "?", "."} if are_signs else set())))
        if doubtful.any():
            name = labels[codes[doubtful.argmax()]]
            mend = f'Pass --missing={shown(name)} if it marks no rating, or --missing="" if it is a label'
            answers.refuse(doubtful, "may be a label, or mark a gap", mend)
    return Scale(values=np.where(absent | np.isin(marks, list(GAPS)), np.nan, codes), labels=labels)


def read_harm(
    values: np.ndarray, scale: Scale, design: Design
) -> tuple[np.ndarray | None, np.ndarray | None]:
    """Return how harmful each rating says that its item is, if that is known, and whether it says harmful."""
    ordered = scale.labels is None or bool(design.scale)
    if design.harmful is None:
        return values if ordered else None, None
    least = _least_harmful(str(design.harmful), scale)
    return (values, values >= least) if ordered else ((values == least) * 1.0, values == least)


def _least_harmful(name: str, scale: Scale) -> float:
    table = table_of({"harmful": [name]}, "--harmful")
    if scale.labels is not None:
        spelled = same_sets([name, ""], scale.labels).get(name, name)
        code = int(table_of({"harmful": [spelled]}, "--harmful").categories("harmful", scale.labels)[0][0])
        if not 0 <= code < len(scale.labels):
            raise InputError("--harmful", "", f'"{name}" is not a rating', suggest(name, scale.labels))
        return code
    least = scale.sign * float(table.numbers_or_text("harmful")[0][0])
    if not math.isfinite(least):
        raise InputError("--harmful", "", f'"{name}" is not a rating', "Give a number")
    if scale.steps is not None and not scale.steps[0] <= least <= scale.steps[-1]:
        raise InputError("--harmful", "", f'"{name}" is outside the scale', "Give one of its ratings")
    return least
