"""What the cells of a column say about it, and which columns of a grid are on one scale."""

import math
import re
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from proofglass.core.tables import fold
from proofglass.raters.inputs.cells import GAPS, MARKERS, NotARatingError, boxes_of, spell

MOST_CATEGORIES = 50
_NUMBER = "#"
_TIME = re.compile(r"\d{1,4}[-/.]\d{1,2}[-/.]\d{1,4}(?:[ t,]+\d{1,2}:\d\d.*)?|\d{1,2}:\d\d(?::\d\d)?")
_ROUNDING = 0.051
_MANY_SPLITS = 15
_YES_OR_NO = ({"0", "1"}, {"false", "true"}, {"no", "yes"}, {"n", "y"})


@dataclass(frozen=True, eq=False)
class Candidate:
    """A column that may hold ratings."""

    name: str
    cells: np.ndarray

    @cached_property
    def answers(self) -> Counter[str]:
        """How often each answer is given, apart from those that may mark a gap."""
        found: Counter[str] = Counter()
        for cell, count in Counter(self.cells.tolist()).items():
            try:
                answer = fold(spell(cell))
            except NotARatingError:
                answer = cell
            if answer and answer not in GAPS:
                found[answer] += count
        marked = {answer: found[answer] for answer in MARKERS & found.keys()}
        return found - Counter(marked) if len(marked) < len(found) else found

    @cached_property
    def numbers(self) -> np.ndarray | None:
        """The cells as numbers, with NaN for the others, if most answers are numbers."""
        numeric = sum(count for answer, count in self.answers.items() if not math.isnan(_number(answer)))
        if numeric <= self.answers.total() / 2:
            return None
        values = {cell: _number(cell) for cell in set(self.cells.tolist())}
        found = np.array([values[cell] for cell in self.cells])
        return None if np.isnan(found).all() else found

    @cached_property
    def vocabulary(self) -> Counter[str]:
        """How often each word or ticked box is given. All numbers count as one word."""
        found: Counter[str] = Counter()
        for answer, count in self.answers.items():
            for word in boxes_of(answer) if math.isnan(_number(answer)) else [_NUMBER]:
                found[word] += count
        return found

    @property
    def is_time(self) -> bool:
        return bool(self.answers) and all(map(_TIME.fullmatch, self.answers))

    @property
    def is_prose(self) -> bool:
        """Whether the cells are texts, ids or times, which hardly repeat."""
        if self.numbers is not None:
            return False
        distinct, count = len(self.vocabulary), self.vocabulary.total()
        return self.is_time or distinct > MOST_CATEGORIES or (count >= 6 and distinct > 0.8 * count)


def _number(text: str) -> float:
    try:
        value = float(text.replace(",", ".").removesuffix("%"))
    except ValueError:
        return math.nan
    return value if math.isfinite(value) else math.nan


def pooled(columns: Sequence[Candidate]) -> Candidate:
    return Candidate(columns[0].name, np.concatenate([own.cells for own in columns]))


def scales(columns: Sequence[Candidate]) -> list[list[Candidate]]:
    """Return the sets of two or more columns that share their answers, the largest first."""
    users = Counter(word for own in columns for word in own.vocabulary)
    found: list[tuple[set[str], list[Candidate]]] = []
    for own in columns:
        shared = {word for word in own.vocabulary if users[word] > 1}
        if (
            own.is_time
            or not shared
            or sum(own.vocabulary[word] for word in shared) < own.vocabulary.total() / 2
        ):
            continue
        members = [own]
        for entry in [entry for entry in found if entry[0] & shared]:
            found.remove(entry)
            shared, members = shared | entry[0], entry[1] + members
        found.append((shared, members))
    sets = (_of_one_size(members) for shared, members in found if len(shared) <= 4 * MOST_CATEGORIES)
    order = {own: position for position, own in enumerate(columns)}
    return sorted((sorted(own, key=order.__getitem__) for own in sets if len(own) > 1), key=len, reverse=True)


def _of_one_size(columns: list[Candidate]) -> list[Candidate]:
    """Leave out the columns, such as ages and lengths, whose numbers are far above those of the others."""
    sizes = {own: np.abs(own.numbers) for own in columns if own.numbers is not None}
    if not sizes:
        return columns
    usual = sorted(np.nanmax(own) for own in sizes.values())[(len(sizes) - 1) // 2]
    return [own for own in columns if own not in sizes or np.nanmedian(sizes[own]) <= max(2 * usual, 10)]


def derived(columns: Sequence[Candidate]) -> list[Candidate]:
    """Return the columns that number the rows, or hold a total, mean or extreme of the others."""
    numeric = [own for own in columns if own.numbers is not None]
    if len(numeric) < 3:
        return []
    grid = np.ma.masked_invalid(np.column_stack([own.numbers for own in numeric if own.numbers is not None]))
    found: list[Candidate] = []
    # Summaries stand at the ends of a table. Each is compared with the columns on its inner side, less the
    # first few, which may describe the item.
    count = len(numeric)
    for position in dict.fromkeys([*range(max(count - 8, 2), count), 1, 0]):
        inner = range(position) if position > 1 else range(position + 1, count)
        others = [at for at in inner if numeric[at] not in found]
        name, own = fold(numeric[position].name), grid[:, position]
        if any(_summarises(name, own, grid[:, others[start:]]) for start in range(min(len(others) - 1, 4))):
            found.append(numeric[position])
    # Anywhere else, a total stands out by its size and a mean by its fractions.
    tops, fractions = grid.max(axis=0), (grid % 1).any(axis=0)
    usual = (tops <= 1.5 * np.ma.median(tops)) & (fractions <= np.ma.median(fractions * 1.0))
    for position in np.flatnonzero(~usual) if usual.sum() > 1 else ():
        if numeric[position] not in found and _summarises("", grid[:, position], grid[:, usual]):
            found.append(numeric[position])
    return found


def _summarises(name: str, own: np.ma.MaskedArray, others: np.ma.MaskedArray) -> bool:
    def equals(values: np.ndarray) -> bool:
        return bool(np.ma.count(own - values) > 2 and np.ma.allclose(own, values, rtol=0, atol=_ROUNDING))

    # Max and SD may be people, so their cells must bear the name out.
    if name in ("max", "maximum", "min", "minimum"):
        return equals(others.max(axis=1) if name.startswith("max") else others.min(axis=1))
    if name == "sd":
        return equals(others.std(axis=1)) or equals(others.std(axis=1, ddof=1))
    if name == "n":
        return equals(others.count(axis=1))
    if own.max() > others.max():
        return equals(others.sum(axis=1)) or equals(own.min() + np.arange(len(own)))
    varied = (others.max(axis=1) - others.min(axis=1)).max() > 4 * _ROUNDING
    return bool(varied and (own % 1).any()) and equals(others.mean(axis=1))


def is_majority(own: Candidate, others: Sequence[Candidate]) -> bool:
    """Whether a column sides with most of the others every time, and so often that a rater hardly would."""
    contested = 0
    for cell, *theirs in zip(own.cells, *(other.cells for other in others), strict=True):
        votes = Counter(filter(None, theirs))
        if cell and votes and votes[cell] < max(votes.values()):
            return False
        contested += 0 < min(votes.values(), default=0) < votes[cell]
    return contested >= _MANY_SPLITS


def is_comparison(own: Candidate, others: Sequence[Candidate]) -> bool:
    """Whether a column gives one answer just where the others all agree, as a flag or a difference does."""
    seen: dict[bool, Counter[str]] = {True: Counter(), False: Counter()}
    agreed = set()
    for cell, *theirs in zip(own.cells, *(other.cells for other in others), strict=True):
        if cell and all(theirs):
            seen[len(set(theirs)) == 1][cell] += 1
            agreed |= set(theirs) if len(set(theirs)) == 1 else set()
    is_split = len(seen[True]) == 1 and not seen[True].keys() & seen[False].keys()
    return is_split and len(agreed) > 1 and min(cells.total() for cells in seen.values()) >= 4


def is_yes_or_no(own: Candidate) -> bool:
    return any({answer.removesuffix(".0") for answer in own.answers} <= pair for pair in _YES_OR_NO)


def has_fractions(own: Candidate) -> bool:
    """Whether most numbers are finer than halves."""
    if own.numbers is None:
        return False
    return bool(np.mean(own.numbers[~np.isnan(own.numbers)] % 0.5 != 0) > 0.5)
