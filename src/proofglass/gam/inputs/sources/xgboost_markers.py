"""No file or booster says which number stood for a gap, nor any model that its matrix was sparse.

The trees and the data give signs of both. Where a marker is likely and would change scores, the user is asked.
"""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from numpy.typing import NDArray

from proofglass.core.errors import InputError, shown
from proofglass.gam.inputs.sources.columns import TracedColumn
from proofglass.gam.inputs.sources.data import SourceInput
from proofglass.gam.inputs.sources.trees import Tree
from proofglass.gam.model.structure import Mask

_NINES = [10.0**digits - 1 for digits in range(2, 8)]
_USUAL = np.array([0, *range(-9, 0), *_NINES, *np.negative(_NINES), -99_999_999, -999_999_999], np.float32)


@dataclass(frozen=True)
class _Splits:
    """All splits on one column of numbers."""

    input: SourceInput
    cuts: NDArray[np.float32]
    """In single precision. Smaller values go left."""
    gaps_left: Mask

    @cached_property
    def are_at_values(self) -> bool:
        """Histograms cut at values of the data, and the exact method halfway between them."""
        held = self.input.numbers
        return bool(np.isin(self.cuts[(self.cuts > held[0]) & (self.cuts <= held[-1])], held).all())

    def has_learnt_gaps(self, usually_left: bool) -> bool:
        """Whether training saw gaps that the data does not show."""
        held = self.input.numbers
        sets_gaps_apart = np.where(self.gaps_left, self.cuts <= held[0], self.cuts > held[-1])
        return not self.input.has_gaps and bool((sets_gaps_apart | (self.gaps_left != usually_left)).any())

    def shows_as_number(self, value: float) -> bool:
        """Whether some cut could only have been placed with this value among the numbers."""
        held = self.input.numbers
        at = int(np.searchsorted(held, value))
        neighbours = held[max(at - 1, 0) : at + 2]
        halfway = (neighbours[neighbours != value] + np.float32(value)) / 2
        own = (held[1:2] if at == 0 else [value]) if self.are_at_values else halfway
        return value in held and bool(np.isin(self.cuts, own).any())

    def looks_like_marker(self, value: float) -> bool:
        """Whether the value lies apart from the rest, as -1 does among counts, or 999 among ages."""
        held = self.input.numbers
        if len(held) < 2:
            return False
        if value == held[0]:
            return bool(value < -9 or (value < 0 <= held[1] and held[-1] != -value))
        return bool(value == held[-1] and value > 0 and held[-2] < 0.9 * value)

    def matters(self, value: float) -> bool:
        return value in self.input.numbers and bool(((value < self.cuts) != self.gaps_left).any())


def require_marker(trees: Sequence[Tree], columns: Sequence[TracedColumn], *, only_zero: bool) -> None:
    """Ask about a likely marker. A wrapper knows its own, so that only a sparse matrix's zero is in doubt."""
    splits = _by_column(trees, columns)
    # Without gaps to learn from, histograms send them right and the exact method left.
    is_exact = not all(each.are_at_values for each in splits)
    usually_left = is_exact and any(each.gaps_left.all() for each in splits)
    has_learnt = [each for each in splits if each.has_learnt_gaps(usually_left)]
    held = np.concatenate([[], *(np.intersect1d(_USUAL, each.input.numbers) for each in splits)])
    for marker in sorted({0.0} if only_zero else set(held.tolist()), key=abs, reverse=True):
        is_likely = any(each.looks_like_marker(marker) for each in splits) or (
            bool(has_learnt) and all(marker in each.input.numbers for each in has_learnt)
        )
        if not is_likely or any(each.shows_as_number(marker) for each in splits):
            continue
        for each in splits:
            if each.matters(marker):
                problem = (
                    f"it does not say whether {marker:.9g}, which {shown(each.input.name)} holds, is a number or"
                    f" a missing value{'' if marker else ', as in a sparse matrix'}, and the two score differently"
                )
                mend = f"Pass --missing {marker:.9g}, or --missing nan if it is a number"
                raise InputError("the model", "", problem, mend)


def _by_column(trees: Sequence[Tree], columns: Sequence[TracedColumn]) -> list[_Splits]:
    found = defaultdict(list)
    for tree in trees:
        for node in tree.splits():
            if node not in tree.listed:
                found[int(tree.columns[node])].append((tree.cuts[node], tree.missing_left[node]))
    return [
        _Splits(columns[k].input, np.array(pairs, np.float32)[:, 0], np.array(pairs)[:, 1] > 0)
        for k, pairs in found.items()
        if columns[k].parent is None and not columns[k].sparse and len(columns[k].input.numbers)
    ]
