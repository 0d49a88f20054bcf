"""Prediction-powered inference: a judge's scores of all items, corrected by the labels of a random few.

The estimate is the labels' mean, plus a weight times how far the judge's mean over all items lies from its mean
over the labelled ones. The weight is the labels' slope on the judge, so a useless judge drops out (PPI++).
"""

from dataclasses import dataclass

import numpy as np
from scipy import special

from proofglass.audit.model.statistics import ALPHA, Codes, Interval
from proofglass.core.intervals import Floats

_DRAWS = 4000


@dataclass(frozen=True, slots=True)
class Scored:
    """Each item's score by the judge, and by its label. That is NaN where the item was not drawn."""

    judged: Floats
    labelled: Floats


def corrected_mean(scored: Scored) -> float:
    return float(_estimate(_terms(scored).sum(0)))


def corrected_interval(
    least: Scored, most: Scored, clusters: Codes, within: Interval
) -> tuple[Interval, float]:
    """Return the interval, and the two-sided p-value for a mean of zero.

    `least` and `most` differ where an outcome is unknown. `within` is what a label can be.
    """
    low, p_above = _lower_end(least, clusters, within[0])
    high, p_below = _lower_end(Scored(-most.judged, -most.labelled), clusters, -within[1])
    return (max(within[0], low), min(within[1], -high)), min(1.0, 2 * p_above, 2 * p_below)


def _lower_end(scored: Scored, clusters: Codes, lowest: float) -> tuple[float, float]:
    """Resample whole clusters, with their labels and the weight, as Gaffke's bound does.

    One further cluster has the lowest labels, and whichever score of the judge does the most harm. So a few labels on
    which the judge happened to be right do not make it certain.
    """
    totals = np.column_stack([np.bincount(clusters, term) for term in _terms(scored).T])
    kinds, counts = np.unique(totals, axis=0, return_counts=True)
    generator = np.random.default_rng(0)
    # In parts, so that many unlike clusters fit in memory.
    drawn = np.concatenate(
        [generator.gamma(counts, size=(_DRAWS // 8, len(kinds))) @ kinds for _ in range(8)]
    )
    further = generator.exponential(size=(_DRAWS, 1))
    size, labels = (float(own @ own / own.sum()) for own in (totals[:, 0], totals[:, 2]))
    ends, chances = [], []
    for judged in {scored.judged.min(), scored.judged.max()}:
        against = _terms(Scored(np.array([judged]), np.array([lowest])))[0] * [size, size, *[labels] * 5]
        draws = _estimate((drawn + further * against).T)
        ends.append(float(np.quantile(draws, ALPHA / 2)))
        # Beyond the reach of the draws, a normal tail stands in.
        tail = special.ndtr(-draws.mean() / max(draws.std(), 1e-12))
        chances.append(float(max((draws <= 1e-12).mean(), tail)))
    return min(ends), max(chances)


def _terms(scored: Scored) -> Floats:
    """Return, for each item, all that the estimate adds up."""
    judged, drawn, label = scored.judged, ~np.isnan(scored.labelled), np.nan_to_num(scored.labelled)
    return np.column_stack(
        [np.ones(len(judged)), judged, drawn, drawn * judged, label, drawn * judged**2, label * judged]
    )


def _estimate(sums: Floats) -> Floats:
    overall, (judged, label, square, product) = sums[1] / sums[0], sums[3:] / sums[2]
    # Where the labelled items all have one score there is no slope, and the judge keeps its full weight.
    weight = ((product - judged * label + 1e-9) / (square - judged**2 + 1e-9)).clip(0, 1)
    return label + weight * (overall - judged)
