"""The words in which a payout speaks of those whom it pays."""

from dataclasses import dataclass

QUALITY = "quality"
"""The method of shares that come from `raters analyze`."""


@dataclass(frozen=True, kw_only=True)
class Terms:
    payee: str
    whole: str
    """What the shares are parts of."""
    contribution: str
    without_share: str
    shares_caption: str


def terms_of(method: str) -> Terms:
    if method == QUALITY:
        return Terms(
            payee="rater",
            whole="the work",
            contribution="Weighed by their quality, your ratings are",
            without_share="Raters with no quality above zero",
            shares_caption="Each rater's quality, times the number of their ratings.",
        )
    return Terms(
        payee="seller",
        whole="the gain",
        contribution="Your data gives",
        without_share="Sellers whose data adds no gain",
        shares_caption=f"Each seller's part of the gain on the validation set, by {method}.",
    )
