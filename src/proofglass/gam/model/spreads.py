"""How applicants are spread over each feature: its precision, its range, and how far a move is among them."""

from decimal import Decimal

import numpy as np

from proofglass.gam.model.structure import UNSEEN, Feature, Floats, Model, Spread, TableTerm

_MOST_KNOTS = 256
_MOST_DECIMALS = 8
_MOST_LISTED = 32
_ROWS_FOR_EACH_LISTED = 10
_VALUES_FOR_A_DIVISOR = 10


def spreads_of(model: Model, columns: Floats) -> tuple[Spread | None, ...]:
    return tuple(map(_spread, model.features, columns))


def amounts(feature: Feature, column: Floats) -> Floats:
    """Return the values that are neither missing, unseen nor special codes."""
    return column[np.isfinite(column) & (column != UNSEEN) & ~np.isin(column, feature.domain.codes)]


def _spread(feature: Feature, column: Floats) -> Spread | None:
    values, counts = np.unique(amounts(feature, column), return_counts=True)
    if not len(values):
        return None
    if feature.categories is not None:
        return Spread(values=tuple(values.tolist()), shares=tuple((counts / counts.sum()).tolist()))
    ranks, kept = (counts.cumsum() - counts / 2) / counts.sum(), np.arange(len(values))
    if len(values) > _MOST_KNOTS:
        # A value that many share is a jump, and keeps its neighbours.
        kept = np.searchsorted(counts.cumsum(), np.linspace(0, counts.sum(), _MOST_KNOTS))
        jumps = np.flatnonzero(counts * _MOST_KNOTS > 2 * counts.sum())
        kept = np.unique(np.concatenate([kept, jumps - 1, jumps + 1]).clip(0, len(values) - 1))
    places = decimals(values)
    if places is None:
        precision = 0.0
    else:
        values = np.round(values, places)
        whole = np.rint(values * 10**places).astype(np.int64)
        divisor = int(np.gcd.reduce(whole)) if len(values) >= _VALUES_FOR_A_DIVISOR else 1
        precision = float(Decimal(divisor).scaleb(-places))
    return Spread(
        values=tuple(values[kept].tolist()),
        shares=tuple(ranks[kept].tolist()),
        precision=precision,
        listed=bool(len(values) <= min(_MOST_LISTED, counts.sum() / _ROWS_FOR_EACH_LISTED)),
    )


def decimals(values: Floats) -> int | None:
    """Return how many decimals write all the numbers, or None if they are not rounded."""
    is_single = np.abs(values).max(initial=0) < 1e30 and (values.astype(np.float32) == values).all()
    for places in range(_MOST_DECIMALS + 1):
        if np.abs(values).max(initial=0) * 10**places > (1e6 if is_single and places else 1e15):
            break
        if np.allclose(np.round(values, places), values, rtol=1e-7 if is_single else 1e-14, atol=1e-300):
            return places
    return None


def from_bins(model: Model, i: int) -> Spread | None:
    """Return the spread that a table's background shows, which is all that an EBM's export keeps."""
    feature, domain = model.features[i], model.features[i].domain
    for term in model.terms_of[i]:
        if not (isinstance(term, TableTerm) and len(term.features) == 1) or term.weights is None:
            continue
        weights = term.weights[1:-1]
        if not weights.any():
            return None
        if feature.categories is not None:
            seen = np.flatnonzero(weights)
            return Spread(values=tuple(seen.astype(float)), shares=tuple(weights[seen] / weights.sum()))
        if domain.values is None and not domain.is_open:
            inside = (term.cuts[0] > domain.low) & (term.cuts[0] < domain.high)
            below = weights.cumsum()[:-1][inside] / weights.sum()
            return Spread(values=(domain.low, *term.cuts[0][inside], domain.high), shares=(0, *below, 1))
    return None


def ranks(spread: Spread, values: Floats) -> Floats:
    """Return where numbers stand among the applicants. Past the ends it rises on, so that no move is free."""
    low, high = spread.values[0], spread.values[-1]
    beyond = (values - np.clip(values, low, high)) / ((high - low) or abs(high) or 1)
    return np.interp(values, spread.values, spread.shares) + beyond
