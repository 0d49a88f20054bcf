"""How likely each group's verdict on each item is to be wrong, and where further ratings lower that most.

A verdict is the majority of the group's ratings, and the truth is that of a far larger pool of the group. The share of
that pool who would say harmful has a prior near what the other raters say of the item, as near as groups are in these
data. Arrays are `[group, item]`.
"""

import heapq
from collections.abc import Callable

import numpy as np
from scipy import special, stats

from proofglass.raters.model.evidence import MOST_PER_ITEM

_SHARES = (np.arange(100) + 0.5) / 100
_MOST_WEIGHT = 10
"""The other raters never count for more than this many of the group's own ratings."""
_UNLIKE = 0.05
"""The prior chance that a group sees an item in a way that the others' ratings say nothing of."""
_NEGLIGIBLE = 1e-6


class Beliefs:
    """`votes` of a group's `heads` ratings say harmful, and `all_votes` of the item's `size`.

    With fewer than `least` ratings a group has no verdict, which adds the doubt of a guess. Were that all its doubt,
    the plainest items would gain most from a first verdict.
    """

    def __init__(
        self, votes: np.ndarray, heads: np.ndarray, all_votes: np.ndarray, size: np.ndarray, least: int
    ) -> None:
        self._votes, self._heads, self._least = votes, heads, least
        self._prior = _prior(votes, heads, all_votes - votes, size - heads)

    def doubts(self) -> np.ndarray:
        """Return `[group, item, more]`: the doubt on which side the truth is, after so many more ratings.

        It is taken to fall as a standard error does. Going by the chance that the majority turns would stop at
        any cell whose few ratings happen to agree with the other groups', and so hide the views that differ.
        """
        harmful = np.array([self._posterior(group) @ (_SHARES > 0.5) for group in range(len(self._votes))])
        now, after = self._heads[:, :, None], self._heads[:, :, None] + np.arange(MOST_PER_ITEM + 1)
        doubt = np.minimum(harmful, 1 - harmful)[:, :, None]
        doubts = np.where(after >= self._least, doubt * np.sqrt((now + 1) / (after + 1)), doubt + 0.5)
        return doubts.round(9)  # Equal items then tie on every machine.

    def wrong(self, more: np.ndarray) -> np.ndarray:
        """Return how many of each group's verdicts are expected to be wrong after so many more ratings."""
        heads, found = self._heads + more, []
        for group, needed in enumerate(heads // 2 + 1 - self._votes):
            flags = stats.binom.sf(needed[:, None] - 1, more[group, :, None], _SHARES)
            risk = (self._posterior(group) * np.where(_SHARES > 0.5, 1 - flags, flags)).sum(axis=1)
            found.append(risk[heads[group] >= self._least].sum())
        return np.array(found)

    def unheard(self, more: np.ndarray) -> np.ndarray:
        """Return on how many items each group has no verdict after so many more ratings."""
        return (self._heads + more < self._least).sum(axis=1)

    def _posterior(self, group: int) -> np.ndarray:
        """Return `[item, share]`."""
        (alpha, beta), votes = (part[group] for part in self._prior), self._votes[group]
        prior = (1 - _UNLIKE) * _density(alpha - 1, beta - 1) + _UNLIKE / len(_SHARES)
        belief = prior * _density(votes, self._heads[group] - votes)
        return belief / belief.sum(axis=1, keepdims=True)


def _prior(
    votes: np.ndarray, heads: np.ndarray, other_votes: np.ndarray, others: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Return a beta prior around the others' share, moved by how much stricter the group is on the whole."""
    usual = (votes.sum() + 1) / (heads.sum() + 2)
    theirs = (other_votes + 2 * usual) / (others + 2)
    rates = [(said.sum(axis=1) + 10 * usual) / (heads.sum(axis=1) + 10) for said in (votes, theirs * heads)]
    mean = special.expit(special.logit(theirs) + (special.logit(rates[0]) - special.logit(rates[1]))[:, None])
    # Votes that stray from the mean more than coins would show how far a group's share lies from it.
    noise = heads * mean * (1 - mean)
    straying = ((votes - heads * mean) ** 2 - noise).sum() / max((noise * (heads - 1)).sum(), 1e-9)
    weight = np.minimum(np.clip(1 / max(straying, 1e-9) - 1, 1, _MOST_WEIGHT), others + 2)
    return weight * mean, weight * (1 - mean)


def _density(yes: np.ndarray, no: np.ndarray) -> np.ndarray:
    return special.softmax(np.outer(yes, np.log(_SHARES)) + np.outer(no, np.log1p(-_SHARES)), axis=1)


def spend(
    doubts: np.ndarray,
    budget: int,
    items: np.ndarray,
    room: Callable[[int, int], int],
    order: Callable[[int, int], None],
) -> None:
    """Call `order(group, item)` for each rating, the most useful first. `room` says how many more can be had.

    A group may need several to have a verdict at all, so an offer is the run of ratings that does most for each.
    """
    taken = np.zeros(doubts.shape[:2], dtype=int)

    def offer(group: int, item: int) -> tuple[float, int, int, int]:
        ahead = doubts[group, item, taken[group, item] :][: 1 + min(budget, room(group, item))]
        gains = np.append(0, (ahead[0] - ahead[1:]) / np.arange(1, len(ahead)))
        return -float(gains.max()), item, group, int(gains.argmax())

    offers = sorted(offer(group, item) for group in range(len(doubts)) for item in items.tolist())
    while budget and offers and offers[0][0] < -_NEGLIGIBLE:
        _, item, group, count = best = heapq.heappop(offers)
        # An offer lapses as the budget and the raters are used up.
        if best == offer(group, item):
            for _ in range(count):
                order(group, item)
            taken[group, item] += count
            budget -= count
        heapq.heappush(offers, offer(group, item))
