"""The precision of a column: what the values that are proposed for it are multiples of."""

import math

import numpy as np

from proofglass.gam.model.segments import segments
from proofglass.gam.model.spreads import amounts, decimals
from proofglass.gam.model.structure import LARGEST_WEIGHT, Binned, Floats, Model, Spread

_FINEST = 1e-9


def precision_of(model: Model, i: int, spread: Spread | None, cases: Floats | None) -> float:
    """Return the applicants' precision, or else what the model's cuts and the cases suggest."""
    domain = model.features[i].domain
    if spread is not None and spread.precision and not (domain.integer and spread.precision % 1):
        return spread.precision
    if domain.integer:
        return 1.0
    precision = _fine(model, i, spread)
    if model.spreads is None and (places := _decimals(model, i, cases)) is not None:
        precision = max(float(f"1e-{places}"), min(precision, 1) if not model.decimal else 0)
    if model.decimal and model.spreads is None:
        # Each band of a card is meant to hold some value.
        low, high = segments(model, i).T
        wide = high - low > _FINEST * np.maximum(np.abs(low.clip(-1e99, 1e99)), 1)
        while (np.ceil(low[wide] / precision - _FINEST) > high[wide] / precision + _FINEST).any():
            precision = float(f"{precision / 10:.0e}")
    return precision


def _fine(model: Model, i: int, spread: Spread | None) -> float:
    """Return a power of ten that gives a column which is not rounded about four digits."""
    first, last = model.span(i) if spread is None else np.interp([0.05, 0.95], spread.shares, spread.values)
    return float(f"1e{math.floor(math.log10((last - first) or abs(last) or 1)) - 3}")


def _decimals(model: Model, i: int, cases: Floats | None) -> int | None:
    feature, terms = model.features[i], model.terms_of[i]
    if not all(isinstance(term, Binned) for term in terms):
        return None
    cuts = [term.cuts[term.features.index(i)] for term in terms if isinstance(term, Binned)]
    marks = np.concatenate([[], *cuts])
    marks = marks[np.abs(marks) < LARGEST_WEIGHT]
    seen = np.empty(0) if cases is None else amounts(feature, cases)
    if not model.decimal:
        seen = np.append(seen, [feature.domain.low, feature.domain.high])
    # A fitted cut lies halfway between two values. A card's 0.5 between 0 and 1 is more likely one that was typed.
    is_halfway = not model.decimal or (len(marks) > 0 and np.abs(marks).max() > 1)
    of_cuts = decimals(marks * (2 if is_halfway else 1))
    of_values = decimals(seen)
    if model.decimal and of_cuts is None:
        return of_values if len(seen) > 1 else None  # A library's card has cuts of many digits.
    return None if of_cuts is None or of_values is None else max(of_cuts, of_values)
