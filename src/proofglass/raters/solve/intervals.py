"""Intervals for agreement, with the rater as the unit and the items as they are.

Whole raters are left out in turn. A bootstrap would draw some twice, and their perfect agreement with themselves would
inflate alpha. A jackknife sees only the kinds of rater that were drawn, so each interval also reaches what the
statistic would be if the share of raters that such a sample can lack answered at random.
"""

import math
from dataclasses import dataclass

import numpy as np
from scipy import special

from proofglass.core.intervals import Estimate, effective_count, unseen_share
from proofglass.raters.inputs.study import Study
from proofglass.raters.solve.agreement import Panel, Statistics, midranks

_MOST_BLOCKS = 100
_UNEVEN = 0.1
_NEUTRAL = {"gai": 1.0, "higher": 0.5}


@dataclass(frozen=True, kw_only=True)
class Jackknifed:
    estimates: dict[str, Estimate]
    """irr, xrr, gai and higher."""
    p: dict[str, float]
    """Student's test of gai and higher against what a group that is like the others has."""
    is_uneven: bool


def jackknife(study: Study, keep: np.ndarray, members: np.ndarray, seed: int) -> list[Jackknifed]:
    """Estimate the statistics of each column of `[rater, group]`, on the ratings in `keep`."""
    blocks = min(len(study.raters), _MOST_BLOCKS, max(20, 20_000_000 // len(study.item)))
    block = np.random.default_rng(seed).permutation(len(study.raters)) % blocks
    without = [Panel(study, keep & (block != k)[study.rater]).statistics(members) for k in range(blocks)]
    errors = np.sqrt((blocks - 1) * np.var(without, axis=0))
    values, pool = np.array(Panel(study, keep).statistics(members)), _Pool(study, keep)
    return [
        _of_group(Statistics(*values[:, k]), Statistics(*errors[:, k]), pool, inside, blocks)
        for k, inside in enumerate(members.T)
    ]


class _Pool:
    """How much each rater rated, and how they used the scale."""

    def __init__(self, study: Study, keep: np.ndarray) -> None:
        self._level, self._rater = study.level, study.rater[keep]
        self._answers, self._answer = np.unique(study.value[keep], return_inverse=True)
        self.loads = np.bincount(self._rater, minlength=len(study.raters))

    def fidelity(self, members: np.ndarray) -> float:
        """Return how much of these raters' correlation with anyone would be left beside the unseen ones."""
        counts = np.bincount(self._answer, members[self._rater])
        own, unseen = counts / max(counts.sum(), 1), unseen_share(self.loads[members])
        mixed = (1 - unseen) * own + unseen / len(own)
        if self._level == "nominal":
            before, after = (1 - shares @ shares for shares in (own, mixed))
        else:
            scale = midranks(counts + mixed) if self._level == "ordinal" else self._answers
            before, after = (shares @ (scale - shares @ scale) ** 2 for shares in (own, mixed))
        return (1 - unseen) * math.sqrt(before / after if 0 < before < after else 1)


def _of_group(
    value: Statistics, error: Statistics, pool: _Pool, inside: np.ndarray, blocks: int
) -> Jackknifed:
    sides = [pool.loads[inside], pool.loads[~inside]]
    counts = [min(max(effective_count(side), 2), blocks) for side in sides]

    def estimate(name: str, unseen: list[float], least: float, most: float) -> Estimate:
        found, raters = float(getattr(value, name)), counts[0] if name == "irr" else min(counts)
        reach = special.stdtrit(raters - 1, 0.975) * getattr(error, name)
        ends = np.clip([found - reach, found + reach, *unseen], min(least, found), most)
        return Estimate(min(found, most), float(ends.min()), float(ends.max()))

    def test(name: str) -> float:
        distance = abs(getattr(value, name) - _NEUTRAL[name]) / max(getattr(error, name), 1e-9)
        return float(np.nan_to_num(2 * special.stdtr(min(counts) - 1, -distance), nan=1))

    ours, theirs, shift = pool.fidelity(inside), pool.fidelity(~inside), max(map(unseen_share, sides))
    xrr = estimate("xrr", [value.xrr * ours * theirs], -1, 1)
    gai = estimate("gai", [value.gai * ours, value.gai / theirs], -math.inf, math.inf)
    # On most scales, even a rater who is always the strictest often ties with the others.
    higher = estimate("higher", [value.higher + shift * (end - value.higher) for end in (0.25, 0.75)], 0, 1)
    loads = [side.sum() / max(len(side), 1) for side in sides]
    return Jackknifed(
        estimates={
            "irr": estimate("irr", [value.irr * ours**2], -1, 1),
            "xrr": xrr,
            # A ratio has no bounds while its denominator could be zero.
            "gai": gai if xrr.low * xrr.high > 0 else Estimate(gai.value, math.nan, math.nan),
            "higher": higher,
        },
        p={name: test(name) for name in _NEUTRAL},
        is_uneven=bool(0 < min(loads) < (1 - _UNEVEN) * max(loads)),
    )
