"""Penalised logistic regression, and its loss on each row when that row is held out."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy import linalg, special

from proofglass.causal.model.concepts import Floats

_MOST_STEPS = 50


@dataclass(frozen=True)
class Regression:
    """Every weight has a standard normal prior, so the scale of an input is how much it may matter."""

    inputs: Floats
    tallies: Floats
    """`[row, class]`."""
    weights: Floats
    """`[input, contrast]`."""

    @classmethod
    def fit(cls, inputs: Floats, tallies: Floats, start: Floats | None = None) -> "Regression":
        """Use Newton's method. `start` has weights for the first inputs."""
        weights = np.zeros((inputs.shape[1], tallies.shape[1] - 1))
        if start is not None:
            weights[: len(start)] = start
        found = cls(inputs, tallies, weights)
        for _ in range(_MOST_STEPS):
            slope = (inputs.T @ found.residuals - found.weights).T.ravel()
            step = linalg.cho_solve((found._root, True), slope)
            if slope @ step < 1e-4:
                break
            step = step.reshape(-1, len(weights)).T
            while (following := cls(inputs, tallies, found.weights + step))._objective > found._objective:
                step = step / 2
            found = following
        return found

    @cached_property
    def _contrasts(self) -> Floats:
        """`[contrast, class]`: they treat all classes alike, and for two give the log odds."""
        return linalg.helmert(self.tallies.shape[1]) / np.sqrt(2)

    @cached_property
    def _logs(self) -> Floats:
        # With the classes first in memory, sums over them are several times as fast.
        return special.log_softmax(self._contrasts.T @ (self.inputs @ self.weights).T, axis=0).T

    @cached_property
    def chances(self) -> Floats:
        """`[row, class]`."""
        return np.exp(self._logs)

    @cached_property
    def _objective(self) -> float:
        return float((self.weights**2).sum() / 2 - (self.tallies * self._logs).sum())

    @cached_property
    def residuals(self) -> Floats:
        """`[row, contrast]`."""
        return (self.tallies - self._totals[:, None] * self.chances) @ self._contrasts.T

    @cached_property
    def _totals(self) -> Floats:
        return self.tallies.sum(axis=1)

    @cached_property
    def _spread(self) -> Floats:
        """`[row, contrast, contrast]`: the covariance of one row's outcome."""
        chances, contrasts = self.chances, self._contrasts
        mean = chances @ contrasts.T
        return (
            np.tensordot(chances, contrasts[:, None] * contrasts, (1, 2)) - mean[:, :, None] * mean[:, None]
        )

    @cached_property
    def information(self) -> Floats:
        """What each row says about a contrast, on average."""
        return self._totals * np.einsum("raa->r", self._spread) / len(self._contrasts)

    @cached_property
    def explained(self) -> Floats:
        """`[row, input]`: for a further column c, the inputs already hold `|c @ explained|²` of its information."""
        weighted = self.inputs * self.information[:, None]
        root = np.linalg.cholesky(self.inputs.T @ weighted + np.eye(len(self.weights)))
        return linalg.solve_triangular(root, weighted.T, lower=True).T

    @cached_property
    def _root(self) -> Floats:
        """The Cholesky factor of the curvature, whose weights are in the order of the contrasts."""
        spread, contrasts = self._totals[:, None, None] * self._spread, range(len(self._contrasts))

        def block(a: int, b: int) -> Floats:
            if a == b:  # A product of a matrix with itself takes half the time.
                rooted = self.inputs * np.sqrt(spread[:, [a], a].clip(0))
                return rooted.T @ rooted
            return self.inputs.T @ (self.inputs * spread[:, [a], b])

        blocks = [[block(a, b) for b in contrasts] for a in contrasts]
        return np.linalg.cholesky(np.block(blocks) + np.eye(self.weights.size))

    @cached_property
    def _inverse(self) -> Floats:
        return linalg.solve_triangular(self._root, np.eye(len(self._root)), lower=True)

    @cached_property
    def held_out_loss(self) -> float:
        """The log loss summed over the rows, each scored by one Newton step towards the fit without it."""
        whitened = np.array([self.inputs @ part.T for part in np.hsplit(self._inverse, len(self._contrasts))])
        leverage = np.einsum("arw,brw->rab", whitened, whitened)
        rest = np.eye(len(self._contrasts)) - leverage @ self._spread
        pull = leverage / rest if len(self._contrasts) == 1 else np.linalg.solve(rest, leverage)
        row, label = np.nonzero(self.tallies)
        surprise = self._contrasts.T[label] - self.chances[row] @ self._contrasts.T
        scores = self._logs[row] - np.einsum("rab,rb->ra", pull[row], surprise) @ self._contrasts
        return float(-self.tallies[row, label] @ special.log_softmax(scores, axis=1)[range(len(row)), label])

    def by_class(self) -> Floats:
        """Return the weights as `[input, class]`."""
        return self.weights @ self._contrasts

    def errors(self) -> Floats:
        """Return `[error, input, class]`: independent moves of the weights that add up to their covariance."""
        return (
            self._inverse.reshape(len(self._inverse), -1, len(self.weights)).transpose(0, 2, 1)
            @ self._contrasts
        )
