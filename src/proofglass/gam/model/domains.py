"""Domains: taken from data or from a scorecard, and put into words."""

import numpy as np

from proofglass.gam.model.structure import UNSEEN, Domain, Feature, Floats


def observed(values: Floats, *, listed: bool = False, continuous: bool = False) -> Domain:
    """Return the domain that a column spans."""
    present = values[np.isfinite(values) & (values != UNSEEN)]
    missing = bool(np.isnan(values).any())
    if listed or not len(present):
        return Domain(values=tuple(np.unique(present).tolist()), missing=missing)
    whole = not continuous and bool((present == np.floor(present)).all() and np.abs(present).max() < 2**53)
    return Domain(low=float(present.min()), high=float(present.max()), integer=whole, missing=missing)


def scored_domain(cuts: Floats, scores: Floats, *, integer: bool, codes: tuple[float, ...] = ()) -> Domain:
    """Return every value that a scorecard's table has points for. It is `integer` only if that loses no band."""
    starts, stops = np.append(-np.inf, cuts), np.append(cuts, np.inf)
    scored = ~np.isnan(scores[1:-1, 0]) & ~np.isin(starts, codes)
    starts, stops = starts[scored], stops[scored]
    low, high = starts[0], stops[-1] if stops[-1] == np.inf else np.nextafter(stops[-1], -np.inf)
    integer = integer and bool((np.ceil(starts) < stops).all())
    if integer:
        low, high = np.ceil(low), np.floor(high)
    # A code that stands alone between two bands is no gap.
    gaps = [(float(a), float(b)) for a, b in zip(stops[:-1], starts[1:], strict=True) if a < b]
    gaps = [(a, b) for a, b in gaps if not (a in codes and b == np.nextafter(a, np.inf))]
    missing = not np.isnan(scores[0, 0])
    return Domain(
        low=float(low), high=float(high), integer=integer, missing=missing, gaps=tuple(gaps), codes=codes
    )


def describe(feature: Feature) -> str:
    """Return a feature's domain in words."""
    domain = feature.domain
    if domain.values is not None:
        shown = [str(feature.show(value)) for value in domain.values[:12]]
        text = ", ".join(shown) + (f" and {len(domain.values) - 12} more" if len(domain.values) > 12 else "")
    else:
        kind = "whole numbers" if domain.integer else "any number"
        text = kind + _ends(feature, domain.low, domain.high)
        gaps = [(a, b) for a, b in domain.gaps if b > domain.low and a <= domain.high]
        if gaps := [(a, b) for a, b in gaps if not domain.integer or np.ceil(a) < b]:
            between = (f"between {start:.12g} and {stop:.12g}" for start, stop in np.round(gaps, 12) + 0.0)
            text += f", but not {' or '.join(between)}"
    if domain.codes:
        text += f", or a special code ({', '.join(str(feature.show(code)) for code in domain.codes)})"
    return f"{text}, or missing" if domain.missing and text else text or "missing"


def _ends(feature: Feature, low: float, high: float) -> str:
    if high == np.inf:
        return "" if low == -np.inf else f" from {feature.show(low)} up"
    return f" {'up' if low == -np.inf else f'from {feature.show(low)}'} to {feature.show(high)}"
