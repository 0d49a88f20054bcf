"""The counterfactual of an admissible model: read the concepts, overwrite those that are set, classify, average."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np
from scipy import sparse

from proofglass.causal.model.concepts import Floats
from proofglass.causal.model.counts import distinct
from proofglass.causal.model.evidence import AnswerBounds, Columns
from proofglass.causal.model.uncertainty import Uncertainty

MOST_DOUBT = 0.05
"""How much of an extractor's belief may fall on combinations without data, before the row has no answer."""


@dataclass(frozen=True)
class Belief:
    """For each row, a distribution over combinations of the named concepts."""

    names: list[str]
    combinations: Floats
    weights: "Floats | sparse.csr_array"
    """`[row, combination]`, sparse where the concepts were observed."""

    @classmethod
    def observed(cls, names: list[str], rows: Floats) -> "Belief":
        combinations, index = distinct(rows)
        return cls(names, combinations, sparse.eye_array(len(combinations), format="csr")[index])

    def worlds(self) -> list[dict[str, float]]:
        return [dict(zip(self.names, row, strict=True)) for row in self.combinations.tolist()]

    def values(self, features: list[str], setting: Mapping[str, float]) -> Floats:
        """Return the features of each combination, with those that are set overwritten."""
        values = self.combinations[:, [self.names.index(name) for name in features]]
        for k, name in enumerate(features):
            values[:, k] = setting.get(name, values[:, k])
        return values


def answer(
    belief: Belief, estimates: Floats, support: Floats, least: int, uncertainty: Uncertainty
) -> tuple[Columns, tuple[float, float] | None]:
    """Average the combinations' estimates over each row's belief. Return the columns, and the interval of their mean.

    A combination with too little support could be anything, and widens the interval by its weight.
    """
    thin = support < least
    doubt = belief.weights @ thin.astype(float)
    known = doubt <= MOST_DOUBT
    share = belief.weights.T @ (known / max(known.sum(), 1))

    def ends_of(weights: "Floats | sparse.csr_array") -> Floats:
        return uncertainty.ends(sparse.csr_array(sparse.csr_array(weights).multiply(~thin)), estimates)

    if sparse.issparse(belief.weights):  # Rows with one combination share its interval.
        ends = belief.weights @ ends_of(sparse.eye_array(len(estimates), format="csr"))
    else:
        ends = ends_of(belief.weights)
    columns = {
        "counterfactual": np.where(known, belief.weights @ estimates, np.nan),
        "low": np.where(known, ends[:, 0], 0),
        "high": np.where(known, np.minimum(ends[:, 1] + doubt, 1), 1),
        "support": belief.weights @ support,
        "status": np.array(["unknown", "measured"], dtype=object)[known.astype(int)],
    }
    low, high = ends_of(share[None])[0]
    return columns, (low, min(high + share @ thin, 1)) if known.any() else None


def bounded(belief: Belief, bounds: Sequence[AnswerBounds]) -> Columns:
    """Return the columns for a query that is not identified, from the bounds of each combination."""
    low, high, loose = (
        belief.weights @ np.array([(b.low, b.high, not b.sharp) for b in bounds], dtype=float)
    ).T
    # A mixture of sharp bounds need not be reached by one causal model.
    sharp = (loose == 0) & sparse.issparse(belief.weights)
    status = np.where(sharp, "sharp bounds", "outer bounds")
    return {"counterfactual": np.full(len(low), np.nan), "low": low, "high": high, "status": status}


def unanswered(count: int) -> Columns:
    """Return the columns for rows of which nothing can be said."""
    status = np.full(count, "unknown", dtype=object)
    return {
        "counterfactual": np.full(count, np.nan),
        "low": np.zeros(count),
        "high": np.ones(count),
        "status": status,
    }
