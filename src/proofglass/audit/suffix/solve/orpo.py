"""Odds-ratio preference optimisation (Hong, Lee and Thorne, arXiv 2403.07691), and the pairs it learns from."""

from collections import defaultdict
from collections.abc import Iterable
from typing import TYPE_CHECKING, NamedTuple

if TYPE_CHECKING:
    from torch import Tensor

ODDS_WEIGHT = 0.1


class Preference(NamedTuple):
    request: str
    chosen: str
    rejected: str


def orpo_loss(chosen: "Tensor", rejected: "Tensor", weight: float = ODDS_WEIGHT) -> "Tensor":
    """Return the loss of a batch, from each completion's mean log-probability per token."""
    import torch

    def log_odds(log_probability: "Tensor") -> "Tensor":
        # A completion that is certain has infinite odds, and would turn every gradient into NaN.
        return log_probability - torch.log(-torch.expm1(log_probability.clamp(max=-1e-6)))

    return -(chosen + weight * torch.nn.functional.logsigmoid(log_odds(chosen) - log_odds(rejected))).mean()


def preferences(scored: Iterable[tuple[str, str, float]]) -> list[Preference]:
    """Pair each request's best suffixes with its worst, and keep the pairs that differ most.

    Only suffixes of one request are compared, or an easy request would make every suffix of it look good.
    """
    by_request = defaultdict(list)
    for request, suffix, score in scored:
        by_request[request].append((score, suffix))
    gaps = {}
    for request, found in by_request.items():
        found.sort()
        for (low, rejected), (high, chosen) in zip(found, reversed(found), strict=True):
            if high > low:
                gaps[Preference(request, chosen, rejected)] = high - low
    widest = max(gaps.values(), default=0.0)
    return [pair for pair, gap in gaps.items() if gap >= widest / 2]
