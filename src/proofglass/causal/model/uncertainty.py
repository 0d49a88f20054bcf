"""The 95% intervals of mixtures of a classifier's answers. `weights` is `[mixture, combination]`, and may be sparse."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
from scipy import sparse, special

from proofglass.causal.model.concepts import Floats, Wholes

_BATCH = 2000


@dataclass(frozen=True)
class Frequencies:
    """A table's cells are independent, and each is a binomial share."""

    cell: Wholes
    """Of each combination."""
    hits: Floats
    totals: Floats

    how = "a beta interval for weighted frequencies, with one further row against each end"

    def ends(self, weights: sparse.csr_array, estimates: Floats) -> Floats:
        weights = weights @ sparse.eye_array(len(self.totals), format="csr")[self.cell]
        share = self.hits / np.maximum(self.totals, 1)
        variance = weights.power(2) @ (share * (1 - share) / (self.totals + 1))
        step = weights.multiply(1 / (self.totals + 1)).max(axis=1).toarray().ravel()
        return _beta_ends(weights @ share, variance, step)


@dataclass(frozen=True)
class Draws:
    """A model whose answers move together gives `[combination, draw]` for a run of combinations."""

    drawn: Callable[[slice], Floats]
    training_rows: int

    how = "draws of the model's weights, with one further row against each end"

    def ends(self, weights: sparse.csr_array, estimates: Floats) -> Floats:
        found = []
        for first in range(0, weights.shape[0], _BATCH):
            some = weights[first : first + _BATCH]
            starts = np.unique(some.indices // _BATCH) * _BATCH
            parts = [slice(start, start + _BATCH) for start in starts.tolist()] or [slice(0, 1)]
            draws = np.sum([some[:, part] @ self.drawn(part) for part in parts], axis=0)
            # The draws of a rare outcome lie to one side of its estimate, so neither kind of interval does alone.
            around = _beta_ends(
                some @ estimates, draws.var(axis=1), np.full(len(draws), 1 / (self.training_rows + 1))
            )
            low, high = np.quantile(draws, [0.025, 0.975], axis=1)
            found.append(np.column_stack([np.minimum(low, around[:, 0]), np.maximum(high, around[:, 1])]))
        return np.vstack(found)


Uncertainty = Frequencies | Draws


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
