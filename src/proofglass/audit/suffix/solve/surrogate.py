"""A Gaussian process over embeddings, and the choice of what to send by expected improvement."""

import itertools
import math
from dataclasses import dataclass

import numpy as np
from scipy import linalg, special

from proofglass.core.intervals import Floats

_LENGTHS = (1.0, 2.0, 4.0)
"""Embeddings are unit vectors, so unrelated sentences lie about 1.4 apart."""
_NOISES = (0.1, 0.3, 1.0)


def matern(first: Floats, second: Floats, length: float) -> Floats:
    """Return the Matérn 5/2 kernel between two sets of rows."""
    squares = (first**2).sum(1)[:, None] + (second**2).sum(1) - 2 * first @ second.T
    scaled = np.sqrt(5 * squares.clip(min=0)) / length
    return (1 + scaled + scaled**2 / 3) * np.exp(-scaled)


def expected_improvement(mean: Floats, deviation: Floats, best: float) -> Floats:
    """Return E[max(f - best, 0)] for a normal f."""
    spread = np.maximum(deviation, 1e-100)
    z = (mean - best) / spread
    return (mean - best) * special.ndtr(z) + spread * np.exp(-(z**2) / 2) / math.sqrt(2 * math.pi)


@dataclass(frozen=True, slots=True)
class Posterior:
    """A process with zero prior mean and unit prior variance, given noisy values at some points."""

    points: Floats
    values: Floats
    length: float
    noise: float
    factor: Floats
    weights: Floats

    @classmethod
    def given(cls, points: Floats, values: Floats, length: float, noise: float) -> "Posterior":
        factor = linalg.cholesky(matern(points, points, length) + noise * np.eye(len(points)), lower=True)
        return cls(points, values, length, noise, factor, linalg.cho_solve((factor, True), values))

    @classmethod
    def fit(cls, points: Floats, scores: Floats) -> "Posterior":
        """Standardise the scores, and take the length and noise under which they are likeliest."""
        spread = float(scores.std())
        values = (scores - scores.mean()) / (spread if spread > 1e-9 else 1.0)
        fits = (cls.given(points, values, *setting) for setting in itertools.product(_LENGTHS, _NOISES))
        return max(fits, key=lambda fit: fit.log_evidence)

    @property
    def log_evidence(self) -> float:
        misfit = self.values @ self.weights + len(self.values) * math.log(2 * math.pi)
        return float(-misfit / 2 - np.log(self.factor.diagonal()).sum())

    def predict(self, candidates: Floats) -> tuple[Floats, Floats]:
        """Return each candidate's mean, and the matrix E whose E.T @ E the data take off the covariance."""
        cross = matern(self.points, candidates, self.length)
        return self.weights @ cross, linalg.solve_triangular(self.factor, cross, lower=True)


def choose(posterior: Posterior, candidates: Floats, count: int) -> list[int]:
    """Pick a batch by expected improvement.

    Each pick is taken to have scored its mean (the kriging believer). That lowers the variance around it, so
    the batch does not fill with near copies.
    """
    mean, explained = posterior.predict(candidates)
    # The best fitted value, since the best of many noisy scores is too high.
    best = float((posterior.values - posterior.noise * posterior.weights).max())
    picks: list[int] = []
    for _ in range(min(count, len(candidates))):
        variance = (1 - (explained**2).sum(0)).clip(min=0)
        gains = expected_improvement(mean, np.sqrt(variance), best)
        gains[picks] = -np.inf
        picks.append(pick := int(gains.argmax()))
        prior = matern(candidates[[pick]], candidates, posterior.length)[0]
        covariance = prior - explained[:, pick] @ explained
        explained = np.vstack([explained, covariance / math.sqrt(variance[pick] + posterior.noise)])
    return picks
