"""The counterfactual of an admissible model: read the concepts, overwrite those that are set, classify, average."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray
from scipy import sparse

from proofglass.causal.model.classifier import rows_behind, uncertainty
from proofglass.causal.model.concepts import Floats
from proofglass.causal.model.counts import distinct
from proofglass.causal.model.evidence import AnswerBounds, Columns, Means
from proofglass.causal.model.stored import CausalModel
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

    def changes(self, features: list[str], setting: Mapping[str, float]) -> NDArray[np.bool_]:
        """Return which combinations the setting changes, in these features. The others need no support."""
        read = [name for name in features if name in setting]
        return (self.values(read, {}) != self.values(read, setting)).any(axis=1)


def what_if(
    model: CausalModel,
    belief: Belief,
    setting: Mapping[str, float],
    label: int,
    least: int,
    predict: Callable[[Floats], Floats],
) -> tuple[Columns, Means | None]:
    """Return each row's answer, and the intervals of the means over the rows that have one.

    `predict` gives the model's class probabilities for rows of its features.
    """
    features = model.classifiers[0].features
    changed, actual = belief.values(features, setting), belief.values(features, {})
    then, support = predict(changed)[:, label], rows_behind(model, changed, setting)
    moved = belief.changes(features, setting)
    thin = (support < least) & moved
    columns = answer(belief, then, support, thin, uncertainty(model, changed, label))
    known = ~np.isnan(columns["counterfactual"])
    if not known.any():
        return columns, None
    share = belief.weights.T @ (known / known.sum())
    backed, doubt = share * ~thin, share @ thin
    both, estimates = (
        uncertainty(model, np.vstack([changed, actual]), label),
        np.r_[then, predict(actual)[:, label]],
    )
    ((low, high),) = both.ends(sparse.csr_array(np.r_[backed, 0 * backed][None]), estimates)
    fall, rise = both.change(np.r_[backed * moved, -backed * moved], estimates)
    return columns, Means(
        counterfactual=(low, min(high + doubt, 1)),
        change=(fall - doubt, rise + doubt),
        n=model.training_rows,
        unit="training rows",
        how=both.how,
    )


def answer(
    belief: Belief, estimates: Floats, support: Floats, thin: NDArray[np.bool_], uncertainty: Uncertainty
) -> Columns:
    """Average the combinations' estimates over each row's belief.

    A `thin` combination could be anything, and widens the interval by its weight.
    """

    def ends_of(weights: "Floats | sparse.csr_array") -> Floats:
        return uncertainty.ends(sparse.csr_array(sparse.csr_array(weights).multiply(~thin)), estimates)

    if sparse.issparse(belief.weights):  # Rows with one combination share its interval.
        ends = belief.weights @ ends_of(sparse.eye_array(len(estimates), format="csr"))
    else:
        ends = ends_of(belief.weights)
    doubt = belief.weights @ thin.astype(float)
    low, high = ends[:, 0], np.minimum(ends[:, 1] + doubt, 1)
    return answered(belief.weights @ estimates, low, high, belief.weights @ support, doubt <= MOST_DOUBT)


def answered(values: Floats, low: Floats, high: Floats, support: Floats, known: NDArray[np.bool_]) -> Columns:
    return {
        "counterfactual": np.where(known, values, np.nan),
        "low": np.where(known, low, 0),
        "high": np.where(known, high, 1),
        "support": support,
        "status": np.array(["unknown", "measured"], dtype=object)[known.astype(int)],
    }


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
