"""A column inside another library's model, as a function of the one input that it comes from."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from proofglass.gam.inputs.sources.data import Level, SourceInput
from proofglass.gam.model.structure import LARGEST_WEIGHT, Floats, Ints

FAR = 1e30
"""No threshold is looked for beyond this, where single precision would soon overflow."""
Function = Callable[[np.ndarray], np.ndarray]


def above(values: ArrayLike) -> Floats:
    """Return the next doubles up."""
    return np.nextafter(np.asarray(values, float), np.inf)


def rounding_to(least: ArrayLike) -> Floats:
    """Return the least doubles that single precision rounds to `least` or more."""
    with np.errstate(over="ignore", invalid="ignore"):
        single = np.asarray(least, np.float32)
        halfway = (np.nextafter(single, np.float32(-np.inf)).astype(float) + single) / 2
        return np.where(halfway.astype(np.float32) >= single, halfway, above(halfway))


def rounding_above(limit: ArrayLike) -> Floats:
    """Return the least doubles that single precision rounds to more than `limit`."""
    with np.errstate(over="ignore"):
        single = np.asarray(limit, np.float32)
    return rounding_to(
        np.where(single > np.asarray(limit, float), single, np.nextafter(single, np.float32(np.inf)))
    )


@dataclass(frozen=True, eq=False)
class TracedColumn:
    """An input, or `function` of another column. Infinity stands for a value that the source cannot score."""

    input: SourceInput
    parent: "TracedColumn | None" = None
    function: Function = np.asarray
    cuts: ArrayLike = ()
    """The parent's values at which a new piece of the function begins."""
    degree: int | None = 1
    """Of each piece, as a polynomial of the input. None if it is not one."""
    monotone: bool = True
    """On each piece."""
    raw: bool = True
    """Whether values pass unchanged, gaps aside."""
    looked_up: bool = False
    """Whether it is the same for all unseen categories."""
    single: bool = False
    """Whether it is in single precision."""
    sparse: bool = False
    """Whether it is in a sparse matrix, which leaves out zeros."""

    def values(self, cells: np.ndarray, *, smooth: bool = False) -> np.ndarray:
        """Return the column for the input's values. `smooth` leaves out rounding to single precision."""
        found = cells if self.parent is None else self.function(self.parent.values(cells, smooth=smooth))
        if self.single and not smooth:
            return found.astype(np.float32)
        return found.astype(float) if found.dtype == np.float32 else found

    def then(self, function: Function, *, cuts: ArrayLike = (), degree: int | None = 1) -> "TracedColumn":
        """Return a function of this column whose pieces are monotone, and polynomials of this degree."""
        if 0 in (degree, self.degree):
            degree = 0
        elif degree is not None:
            degree = self.degree and self.degree * degree
        return replace(self, parent=self, function=function, cuts=cuts, degree=degree, raw=False)

    def cut(self, cuts: ArrayLike) -> "TracedColumn":
        return replace(self, parent=self, function=np.asarray, cuts=cuts)

    def blank(self, start: ArrayLike, stop: ArrayLike) -> "TracedColumn":
        """Return the column with values from `start` up to `stop` missing."""

        def blanked(values: np.ndarray) -> Floats:
            values = values.astype(float)
            return np.where((values >= start) & (values < stop), np.nan, values)

        return replace(self, parent=self, function=blanked, cuts=np.array([start, stop]), single=False)

    def look_up(self, entries: Mapping[Level | None, float], missing: float, other: float) -> "TracedColumn":
        """Return a number for each of the categories that this column holds."""

        def found(values: np.ndarray) -> Floats:
            return np.array(
                [entries.get(v, missing if pd.isna(v) else other) for v in values.tolist()], float
            )

        return replace(self.then(found, degree=0), looked_up=True, single=False)

    def holds_categories(self, known: Sequence[Level]) -> None:
        """Note that the input is categories, unless this column has already put its numbers into bins."""
        if self.raw:
            self.input.add_levels(known)
        elif self.degree != 0:
            self.input.add_levels(self.input.values)

    def named_codes(self, names: pd.Index, *, unseen: float) -> "TracedColumn":
        """Return the codes of a pandas category whose names a tree library keeps."""
        self.holds_categories(names.tolist())
        self.input.dtype = pd.CategoricalDtype(names)
        return self.look_up({name: code for code, name in enumerate(names.tolist())}, np.nan, unseen)

    def own_codes(self, used: Sequence[int]) -> "TracedColumn":
        """Return a column whose numbers a tree library takes as the codes of categories."""
        if not self.raw:
            self.holds_categories([])
            return self.then(lambda values: np.trunc(values.astype(float)), degree=0)
        numbers = [value for value in self.input.values if isinstance(value, int | float)]
        self.input.add_levels(numbers)
        self.input.add_levels(used, in_domain=False)
        return self.look_up({code: code for code in used}, np.nan, -1)

    def note(self, landmarks: ArrayLike) -> None:
        if self.raw:
            self.input.landmarks += [mark for mark in np.ravel(landmarks).tolist() if abs(mark) < FAR]

    @cached_property
    def breaks(self) -> Floats:
        """The input's values at which a new piece begins, exact to the last bit."""
        if self.parent is None:
            return np.empty(0)
        cuts = np.unique(np.asarray(self.cuts, float))
        cuts = cuts[np.abs(cuts) < LARGEST_WEIGHT]
        return (
            np.union1d(self.parent.breaks, self.parent._crossings(cuts)) if len(cuts) else self.parent.breaks
        )

    def _crossings(self, cuts: Floats) -> Floats:
        """Return where the column passes each cut, by bisecting the doubles of each piece."""
        if self.degree == 0:
            return np.empty(0)
        if self.raw and not self.single:
            return cuts
        starts = np.append(-FAR, self.breaks)
        ends = np.append(np.nextafter(self.breaks, -np.inf), FAR)
        first = self.values(starts).astype(float)[:, None] >= cuts
        piece, cut = np.nonzero(first != (self.values(ends).astype(float)[:, None] >= cuts))
        low, high = _ranks(starts[piece].view(np.int64)), _ranks(ends[piece].view(np.int64))
        while (low + 1 < high).any():
            middle = (low >> 1) + (high >> 1) + (low & high & 1)
            same = (self.values(_ranks(middle).view(float)) >= cuts[cut]) == first[piece, cut]
            low, high = np.where(same, middle, low), np.where(same, high, middle)
        return _ranks(high).view(float)


def _ranks(bits: Ints) -> Ints:
    """Turn the bits of doubles into whole numbers in the same order, and back."""
    return np.where(bits < 0, np.iinfo(np.int64).min - bits, bits)
