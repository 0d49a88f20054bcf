"""The counterfactual of an admissible model: read the concepts, overwrite those that are set, classify, average."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass

import numpy as np
from scipy import sparse

from proofglass.causal.model.concepts import Floats
from proofglass.causal.model.counts import distinct
from proofglass.causal.model.evidence import Bounds, Columns

MOST_DOUBT = 0.05
"""How much of an extractor's belief may fall on combinations without data, before the row has no answer."""
_BATCH = 2000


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
    belief: Belief, estimates: Floats, support: Floats, least: int, draws: Callable[[slice], Floats]
) -> tuple[Columns, tuple[float, float] | None]:
    """Average the combinations' estimates over each row's belief.

    `draws` gives a run of combinations' bootstrap estimates. Returns the columns, and the interval of their mean.
    A combination with too little support could be anything, and widens the interval by its weight.
    """
    thin = support < least
    doubt = belief.weights @ thin.astype(float)
    known = doubt <= MOST_DOUBT
    share = belief.weights.T @ (known / max(known.sum(), 1))
    if sparse.issparse(belief.weights):
        parts, mean = [], 0.0
        for start in range(0, len(estimates), _BATCH):
            part = slice(start, start + _BATCH)
            drawn = draws(part) * ~thin[part, None]
            parts.append(_ends(drawn))
            mean = mean + share[part] @ drawn
        ends = belief.weights @ np.vstack(parts)
    else:
        drawn = draws(slice(None)) * ~thin[:, None]
        ends = np.vstack(
            [_ends(belief.weights[k : k + _BATCH] @ drawn) for k in range(0, len(known), _BATCH)]
        )
        mean = share @ drawn
    columns = {
        "counterfactual": np.where(known, belief.weights @ estimates, np.nan),
        "low": np.where(known, ends[:, 0], 0),
        "high": np.where(known, np.minimum(ends[:, 1] + doubt, 1), 1),
        "support": belief.weights @ support,
        "status": np.array(["unknown", "measured"], dtype=object)[known.astype(int)],
    }
    low, high = _ends(np.reshape(mean, (1, -1)))[0]
    return columns, (low, min(high + share @ thin, 1)) if known.any() else None


def bounded(belief: Belief, bounds: Sequence[Bounds]) -> Columns:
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


def _ends(draws: Floats) -> Floats:
    return np.quantile(draws, [0.025, 0.975], axis=1).T
