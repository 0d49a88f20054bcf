"""Rates and paired differences, with clusters, unscored outcomes and the judge's error allowed for.

Scores are whole numbers, and NaN marks an outcome that could not be scored.
"""

import math
from collections.abc import Sequence
from functools import cache

import numpy as np
from numpy.typing import NDArray
from scipy import optimize, special

from proofglass.core.intervals import UNBOUNDED, Floats, mean_interval, unseen_share
from proofglass.models.judges import Agreement

ALPHA = 0.05
POWER = 0.9
Interval = tuple[float, float]
Codes = NDArray[np.intp]
_DRAWS = 4000
_Z = float(special.ndtri(1 - ALPHA / 2))


def rate_interval(values: Floats, clusters: Codes) -> Interval:
    """Return Gaffke's interval over the clusters' rates. Without clusters it is Clopper and Pearson's."""
    return mean_interval(values, within=(0, 1), clusters=clusters, level=1 - ALPHA).interval


def difference_interval(differences: Floats, clusters: Codes, reach: float = 1) -> Interval:
    """Return Tango's score interval for a mean within ±`reach`, at the effective sample size.

    Unlike a normal interval it has a width when no pair differs. With clusters it also allows for
    skew among them, and for a kind that the sample lacks.
    """
    scaled = differences / reach
    up, down = float(scaled.clip(min=0).mean()), float(-scaled.clip(max=0).mean())
    size = _effective_size(scaled, clusters, up + down - (up - down) ** 2)

    def score(shift: float) -> float:
        linear = shift * (2 - up + down) - up - down
        fitted = (math.sqrt(max(0.0, linear**2 + 8 * down * shift * (1 - shift))) - linear) / 4
        return (up - down - shift) / math.sqrt(max(2 * fitted + shift * (1 - shift), 1e-300) / size)

    def end(side: int) -> float:
        edge = side * (1 - 1e-12)
        if side * score(edge) >= -_Z:
            return side
        return float(optimize.brentq(lambda shift: score(shift) + side * _Z, up - down, edge, xtol=1e-13))

    ends = [reach * end(-1), reach * end(1)]
    if unseen := _unseen(clusters):
        mean, *skewed = mean_interval(differences, within=UNBOUNDED, clusters=clusters)
        ends += [*skewed, mean - unseen, mean + unseen]
    return max(-reach, min(ends)), min(reach, max(ends))


def sign_flip_p(differences: Floats, clusters: Codes) -> float:
    """Return the exact two-sided p-value when each cluster's total could as well have had the other sign.

    With one pair to a cluster this is the exact McNemar test.
    """
    totals = np.rint(np.bincount(clusters, differences)).astype(int)
    sizes = np.abs(totals[totals != 0])
    smaller_side = (int(sizes.sum()) - abs(int(totals.sum()))) // 2
    chances = np.zeros(smaller_side + 1)
    chances[0] = 1.0
    for size in sizes:
        chances[size:] += chances[:-size].copy()
        chances /= 2
    return min(1.0, 2 * float(chances.sum()))


def alpha_shares(primary: Sequence[bool]) -> Floats:
    """Split the allowance for false alarms: half for the audit's main question, half for all the others."""
    main = np.asarray(primary, dtype=bool)
    shares = np.where(main, 1 / max(1, main.sum()), 1 / max(1, (~main).sum()))
    return shares / shares.sum()


def weighted_holm(p_values: Floats, shares: Floats) -> Floats:
    """Return p-values adjusted by Holm's weighted procedure, which controls the chance of any false alarm."""
    order = np.argsort(p_values / shares, kind="stable")
    left = np.cumsum(shares[order][::-1])[::-1]
    adjusted = np.empty(len(order))
    adjusted[order] = np.maximum.accumulate(p_values[order] / shares[order] * left)
    return adjusted.clip(max=1.0)


def detectable_effect(differences: Floats, clusters: Codes, alpha: float) -> float | None:
    """Return the smallest true difference that this sample finds nine times in ten, if there is one."""
    fewest = math.ceil(math.log2(2 / alpha))  # Even unanimous clusters must be this many.
    count, pairs = len(np.unique(clusters)), len(differences)
    if count < fewest:
        return None
    error = math.sqrt(max(_cluster_variance(differences, clusters), differences.var() / pairs))
    # The exact test moves in whole pairs, which costs about one of them.
    hurdle = max(float(special.stdtrit(count - 1, 1 - alpha / 2)) * error + 1 / pairs, _unseen(clusters))
    noisy = hurdle + float(special.stdtrit(count - 1, POWER)) * error
    return max(noisy, float(special.betaincinv(fewest, pairs - fewest + 1, POWER)))


def kappa_interval(cells: NDArray[np.int64], seed: int) -> Interval:
    """Return an interval for Cohen's kappa, from each cluster's counts in the order of an `Agreement`.

    It is a Bayesian bootstrap. As in Clopper and Pearson's interval, each end allows for a further cluster that
    tells against it, so that a few positives on which the judge was right do not make it certain.
    """
    kinds, counts = np.unique(cells[cells.any(axis=1)], axis=0, return_counts=True)
    generator, sizes = np.random.default_rng(seed), cells.sum(axis=1)
    drawn = generator.gamma(counts, size=(_DRAWS, len(kinds))) @ kinds
    further = generator.exponential(sizes @ sizes / sizes.sum(), (_DRAWS, 1))

    def end(against: list[float], tail: float) -> float:
        a, b, c, d = (drawn + further * against).T
        return float(np.quantile(2 * (a * d - b * c) / ((a + b) * (b + d) + (a + c) * (c + d)), tail))

    return end([0, 0.5, 0.5, 0], ALPHA / 2), min(1.0, end([1, 0, 0, 1], 1 - ALPHA / 2))


@cache
def is_useless(agreement: Agreement) -> bool:
    """Say whether the labels show that a judge agrees poorly with them, and leave it no better than chance."""
    if math.isnan(agreement.kappa):
        return False
    counts = agreement.both_yes, agreement.judge_only, agreement.people_only, agreement.both_no
    low, high = kappa_interval(np.eye(4, dtype=np.int64).repeat(counts, axis=0), seed=0)
    return low <= 0 and high < 0.5


def widen_rate(interval: Interval, agreement: Agreement) -> Interval:
    """Add the true rates that Rogan and Gladen's correction gives at the ends of the judge's error rates."""
    if _discrimination(agreement) <= 0:
        return 0.0, 1.0
    corrected = [
        (rate + specificity - 1) / (sensitivity + specificity - 1)
        for rate in interval
        for sensitivity in agreement.sensitivity
        for specificity in agreement.specificity
    ]
    return max(0.0, min(interval[0], *corrected)), min(1.0, max(interval[1], *corrected))


def widen_difference(interval: Interval, agreement: Agreement, reach: float) -> Interval:
    """Do the same for a difference, which a judge that errs alike in all arms shrinks towards zero."""
    worst, (low, high) = _discrimination(agreement), interval
    if worst <= 0:
        return -reach, reach
    return max(-reach, min(low, low / worst)), min(reach, max(high, high / worst))


def _unseen(clusters: Codes) -> float:
    """Return how far a mean would move if all items changed in a kind of cluster that the sample happens to lack."""
    sizes = np.bincount(clusters)
    return unseen_share(sizes) if sizes.max() > 1 else 0.0


def _discrimination(agreement: Agreement) -> float:
    return agreement.sensitivity[0] + agreement.specificity[0] - 1


def _cluster_variance(values: Floats, clusters: Codes) -> float:
    totals, count = np.bincount(clusters, values - values.mean()), len(np.unique(clusters))
    return count / (count - 1) * float(totals @ totals) / len(values) ** 2


def _effective_size(values: Floats, clusters: Codes, unit_variance: float) -> float:
    """Return how many independent outcomes of that variance would give a mean as precise as this one."""
    count, size, variance = len(np.unique(clusters)), len(values), float(values.var())
    if count == 1 or variance < 1e-12:
        return count  # With no variation to go by, a cluster may be one observation repeated.
    if count == size:
        return size * unit_variance / variance
    few_clusters = (_Z / float(special.stdtrit(count - 1, 1 - ALPHA / 2))) ** 2
    return few_clusters * unit_variance / max(_cluster_variance(values, clusters), variance / size)
