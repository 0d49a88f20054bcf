"""What a validated seller's data is worth in test loss. Prices are made from this."""

import numpy as np

from proofglass.market.inputs.payroll import Shares

_OWN_JUDGES = ("shapley", "whitened")
"""These judge data beside all the rest. Data of one class can harm alone, and still help there."""


def shares_of_the_gain(
    shares: Shares, sellers: list[str], alone: np.ndarray, together: float, *, is_exact: bool
) -> np.ndarray:
    """Return each seller's share of the fall in test loss, and its low and high ends, as three rows.

    `alone` has the same rows for the fall with a seller's data alone. Those falls overlap, so a seller who was paid
    by them would gain by splitting in two. They set only the scale, with the fall from all helpful data `together`.
    `is_exact` says that the model was refitted exactly.
    """
    by_name = {own.seller: [own.share, *(own.interval or [own.share] * 2)] for own in shares.sellers}
    found = np.array([by_name[seller] for seller in sellers]).T
    harms = (found[0] > 0) & (alone[2] < 0) & (shares.method not in _OWN_JUDGES)
    found[:, harms] = 0
    helps, is_clear = found[0] > 0, alone[1] > 0
    overlapping = alone[0, helps].clip(0).sum()
    total = max(min(together, overlapping), alone[1, helps & is_clear].max(initial=0))
    found *= total / (found[0, helps].sum() or np.inf)
    # A short fine-tuning can also gain from wrong answers, so there a clear gain only rules out harm.
    overruled = is_clear & ~helps
    found[:, overruled] = alone[:, overruled] * (
        (total / overlapping if overlapping else 1) if is_exact else 0
    )
    found[:, harms] = alone[:, harms]
    found[2] = np.where(found[0] > 0, found[2], np.fmax(found[2], alone[2]))
    return found
