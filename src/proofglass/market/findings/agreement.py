"""How well scores agree with retraining, and the mapping from score to utility."""

from dataclasses import dataclass

import numpy as np
from scipy import special, stats

from proofglass.core.intervals import Estimate, percentile_interval

_DRAWS = 2000


def spearman(first: np.ndarray, second: np.ndarray, seed: int) -> Estimate:
    """Return the rank correlation with its bootstrap interval. A constant correlates with nothing."""
    draws = np.random.default_rng(seed).integers(len(first), size=(_DRAWS, len(first)))
    rows = np.r_[[np.arange(len(first))], draws]
    a, b = (stats.rankdata(side[rows], axis=1) - (len(first) + 1) / 2 for side in (first, second))
    scale = np.sqrt(np.square(a).sum(axis=1) * np.square(b).sum(axis=1))
    found = (a * b).sum(axis=1) / np.where(scale > 0, scale, np.inf)
    return Estimate(float(found[0]), *percentile_interval(found[1:]))


@dataclass(frozen=True)
class Conversion:
    """Utility = slope x summed score + per_example x examples, so that no data is worth nothing."""

    slope: Estimate
    per_example: Estimate
    utility: np.ndarray
    margin: np.ndarray
    """Half the width of each seller's 95% prediction interval."""


def fit_mapping(scores: np.ndarray, counts: np.ndarray, subsets: np.ndarray, gains: np.ndarray) -> Conversion:
    """Fit by least squares. Each row of `subsets` lists the sellers whose data gave that gain."""
    sellers = np.c_[scores, counts]
    units = np.where(sellers.any(axis=0), np.abs(sellers).max(axis=0), 1)
    sellers = sellers / units
    design = sellers[subsets].sum(axis=1)
    inverse = np.linalg.pinv(design.T @ design, rcond=1e-12)
    weights = inverse @ design.T @ gains
    freedom = len(gains) - 2
    spread = special.stdtrit(freedom, 0.975) * np.sqrt(np.square(gains - design @ weights).sum() / freedom)
    slope, per_example = (
        Estimate(float(middle), float(middle - half), float(middle + half))
        for middle, half in zip(weights / units, spread * np.sqrt(np.diag(inverse)) / units, strict=True)
    )
    # What the scores leave unexplained in a subset is shared among its sellers.
    variance = ((sellers @ inverse) * sellers).sum(axis=1) + (counts > 0) / subsets.shape[1]
    return Conversion(slope, per_example, sellers @ weights, spread * np.sqrt(variance))
