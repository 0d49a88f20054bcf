"""The 95% intervals of mixtures of a classifier's answers. `weights` is `[mixture, combination]`, and may be sparse.

`change` is for one difference of two mixtures, whose weights are signed.
"""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
from scipy import sparse, special

from proofglass.causal.model.concepts import Floats, Wholes

_BATCH = 2000
_REACH = special.ndtri(0.975)


@dataclass(frozen=True)
class Frequencies:
    """A table's cells are independent, and each is a binomial share. An empty one could be anything."""

    cell: Wholes
    """Of each combination."""
    hits: Floats
    totals: Floats

    how = "a beta interval for weighted frequencies, with one further row against each end"

    def ends(self, weights: sparse.csr_array, estimates: Floats) -> Floats:
        return self._of_cells(weights @ sparse.eye_array(len(self.totals), format="csr")[self.cell])

    def change(self, weights: Floats, estimates: Floats) -> tuple[float, float]:
        """Cells that gain weight are not those that lose it, so two independent intervals combine (Newcombe, 1998)."""
        net = np.bincount(self.cell, weights, len(self.totals))
        sides, moved = np.array([net.clip(0), (-net).clip(0)]), np.abs(net).sum() / 2
        if moved < 1e-12:
            return 0.0, 0.0
        shares = np.zeros(len(net))
        shares[self.cell] = estimates
        ends = moved * self._of_cells(sparse.csr_array(sides / moved))
        (gain_below, gain_above), (loss_below, loss_above) = np.abs(ends - (sides @ shares)[:, None])
        value = weights @ estimates
        return value - np.hypot(gain_below, loss_above), value + np.hypot(gain_above, loss_below)

    def _of_cells(self, weights: sparse.csr_array) -> Floats:
        share = self.hits / np.maximum(self.totals, 1)
        variance = weights.power(2) @ (share * (1 - share) / (self.totals + 1))
        step = weights.multiply((self.totals > 0) / (self.totals + 1)).max(axis=1).toarray().ravel()
        ends = _beta_ends(weights @ share, variance, step)
        ends[:, 1] = np.minimum(ends[:, 1] + weights @ (self.totals == 0), 1)
        return ends


@dataclass(frozen=True)
class Spread:
    """For a model whose answers move together, `mixed` gives each mixture's value under some fit, and its variance.

    That need not be the fit that gave the estimates, and the interval reaches as far from either.
    """

    mixed: Callable[[sparse.csr_array], tuple[Floats, Floats]]
    training_rows: int

    how = "the variance under the widest shape, around its fit and the model's, with one further row against each end"

    def ends(self, weights: sparse.csr_array, estimates: Floats) -> Floats:
        batches = (
            self.mixed(weights[first : first + _BATCH]) for first in range(0, weights.shape[0], _BATCH)
        )
        fit, variance = map(np.concatenate, zip(*batches, strict=True))
        around = _beta_ends(weights @ estimates, variance, np.full(len(fit), 1 / (self.training_rows + 1)))
        # The estimate of a rare outcome is skewed, and its log odds are not.
        fit = fit.clip(1e-9, 1 - 1e-9)
        low, high = special.expit(
            special.logit(fit) + np.c_[[-_REACH, _REACH]] * np.sqrt(variance) / (fit * (1 - fit))
        )
        return np.column_stack([np.minimum(low, around[:, 0]), np.maximum(high, around[:, 1])])

    def change(self, weights: Floats, estimates: Floats) -> tuple[float, float]:
        (fit,), (variance,) = self.mixed(sparse.csr_array(weights[None]))
        values, reach = (fit, weights @ estimates), _REACH * np.sqrt(variance)
        return max(min(values) - reach, -1), min(max(values) + reach, 1)


Uncertainty = Frequencies | Spread


def _beta_ends(mean: Floats, variance: Floats, step: Floats) -> Floats:
    """Follow Fay and Feuer (1997): each end allows for one more row, of weight `step`, that speaks for it."""

    def low(mean: Floats) -> Floats:
        middle, spread = mean * (1 - step), variance + (step * mean) ** 2
        strength = np.maximum(middle * (1 - middle) / np.maximum(spread, 1e-300) - 1, 1e-9)
        return np.where(
            middle > 1e-12, special.betaincinv(middle * strength, (1 - middle) * strength, 0.025), 0
        )

    mean = mean.clip(0, 1)
    return np.column_stack([np.minimum(low(mean), mean), np.maximum(1 - low(1 - mean), mean)])
