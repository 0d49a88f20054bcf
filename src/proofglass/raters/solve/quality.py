"""A score for each rater: how closely their answers follow a view that other raters share, whichever view that is.

A rater is held against everyone, each group of theirs, and the raters who answer most like them. A few raters' mean
is noisy, which alone would lower a minority's scores, so each correlation is corrected for the noise in that mean.
"""

from collections.abc import Iterator
from dataclasses import dataclass, replace

import numpy as np
import pyarrow as pa
from scipy import sparse, special

from proofglass.raters.inputs.study import Study
from proofglass.raters.solve.careless import centred_answers

_PEERS = (1, 2, 4, 16)
_CANDIDATES = 2000
_FOLDS = 4
_FEWEST_SHARED = 5
_CLEARLY = 3.0
"""The standard errors by which a rater must follow some other view than everyone's, to be scored by it."""
_LEAST_RELIABLE = 0.15
_PRIOR_PAIRS = 10


@dataclass(frozen=True)
class _Company:
    """For each rating, some other raters' standardised answers to its item: their sum, number and squared lengths."""

    total: np.ndarray
    count: np.ndarray
    squares: np.ndarray


@dataclass(frozen=True, kw_only=True)
class _Scores:
    """Each rater's correlation with a company, from so many items, and how reliable that company's mean is."""

    correlation: np.ndarray
    error: np.ndarray
    """Of Fisher's transform of the correlation."""
    items: np.ndarray
    reliability: np.ndarray
    reliability_error: np.ndarray

    def estimate(self) -> np.ndarray:
        """Return the corrected correlations, and the two ends of their intervals."""
        reach, root = special.stdtrit(np.maximum(self.items - 3, 1), 0.975), np.sqrt(self.reliability)
        value = self.correlation / root
        by_reliability = reach * value * self.reliability_error / (2 * self.reliability)
        below, above = (
            np.hypot(np.tanh(self._fisher + side * reach * self.error) / root - value, by_reliability)
            for side in (-1, 1)
        )
        return np.array([value, value - below, value + above])

    @property
    def is_clear(self) -> np.ndarray:
        return (self._fisher > _CLEARLY * self.error) & (self.items >= 2 * _FEWEST_SHARED)

    @property
    def _fisher(self) -> np.ndarray:
        return np.arctanh(self.correlation.clip(-0.9999, 0.9999))


def quality(study: Study, seed: int) -> pa.Table:
    """Where a rater's answers never vary, or too few of their items have other raters, there is no score."""
    answers = centred_answers(study)
    ratings = np.bincount(study.rater)
    spread = np.bincount(study.rater, (answers**2).sum(axis=1)) / ratings
    varies = spread > 1e-12
    answers = answers * (varies / np.sqrt(np.maximum(spread, 1e-12)))[study.rater, None]
    everyone = _among(study, answers, varies)
    usual = float((answers * everyone.total).sum() / max(everyone.count.sum(), 1))
    pool = _scores(study, answers, everyone, usual)
    follows = np.full(len(ratings), "everyone", dtype=object)
    found = pool.estimate()

    def consider(name: str, scores: _Scores) -> None:
        own = scores.estimate()
        is_better = scores.is_clear & (own[1] > found[1] + 1e-9) & (own[0] > found[0] + 1e-9)
        found[:, is_better], follows[is_better] = own[:, is_better], name

    consider("the opposite of everyone", replace(pool, correlation=-pool.correlation))
    for members in study.groups.values():
        # The group is not named, since that would tell a rater's demographics.
        consider(
            "a group of theirs", _scores(study, answers, _among(study, answers, members & varies), usual)
        )
    for company in _peers(study, answers, varies, seed):
        # One peer alone may be a far better rater than is usual, so nothing is allowed for their noise.
        consider(
            "like-minded raters", _scores(study, answers, company, usual if company.count.max() > 1 else 1)
        )
    # Of several views one fits a little better by luck, which is no sign that the rater holds it.
    follows[found[0] <= pool.estimate()[2]] = "everyone"
    has_none = ~varies | (pool.items < _FEWEST_SHARED)
    value, low, high = (pa.array(own.clip(0, 1), mask=has_none) for own in found)
    return pa.table(
        {
            "rater": study.raters,
            "ratings": ratings,
            "quality": value,
            "quality_low": low,
            "quality_high": high,
            "follows": pa.array(follows, pa.string(), mask=has_none),
        }
    )


def _among(study: Study, answers: np.ndarray, members: np.ndarray) -> _Company:
    """Return the other members' answers, for the ratings of members."""
    inside = members[study.rater]

    def others(values: np.ndarray) -> np.ndarray:
        return (np.bincount(study.item, values * inside)[study.item] - values) * inside

    total = np.column_stack([others(part) for part in answers.T])
    return _Company(total, others(np.ones(len(inside))), others((answers**2).sum(axis=1)))


def _scores(study: Study, answers: np.ndarray, company: _Company, usual: float) -> _Scores:
    """`usual` is the correlation of any two raters. It fills in where the company has few pairs of its own."""

    def total(values: np.ndarray) -> np.ndarray:
        return np.bincount(study.rater, values)

    count, lengths = company.count, (company.total**2).sum(axis=1)
    products, own = (answers * company.total).sum(axis=1), (answers**2).sum(axis=1) * (count > 0)
    items, ours, theirs = total(count > 0), total(own) + 1e-9, total(lengths) + 1e-9
    correlation = total(products) / np.sqrt(ours * theirs)
    # Where harm is rare a few items decide the correlation, and its error is more than their number says.
    ours, theirs, found = ours[study.rater], theirs[study.rater], correlation[study.rater]
    influence = products / np.sqrt(ours * theirs) - found / 2 * (own / ours + lengths / theirs)
    error = np.sqrt(total(influence**2)) / np.maximum(1 - correlation**2, 1e-4)
    prior = np.maximum(total(products) / np.maximum(total(count), 1), usual)[study.rater] * _PRIOR_PAIRS
    # What the company's members share, item by item: its part of the squared length of their sum.
    shared = lengths - company.squares + prior * (count > 0) / np.maximum(items, 1)[study.rater]
    shared *= (total(count**2) / (total(count * (count - 1)) + _PRIOR_PAIRS))[study.rater]
    reliability = total(shared / theirs)
    return _Scores(
        correlation=correlation,
        error=np.maximum(error, 1 / np.sqrt(np.maximum(items - 3, 1))),
        items=items,
        reliability=reliability.clip(_LEAST_RELIABLE, 1),
        reliability_error=np.sqrt(total(((shared - reliability[study.rater] * lengths) / theirs) ** 2)),
    )


def _peers(study: Study, answers: np.ndarray, varies: np.ndarray, seed: int) -> Iterator[_Company]:
    """Yield the answers of each rater's nearest one, two and more peers. An item has no say in who those are."""
    fold = (np.random.default_rng(seed).permutation(len(study.items)) % _FOLDS)[study.item]
    nearest = np.array([_nearest(study, answers, varies[study.rater] & (fold != k)) for k in range(_FOLDS)])
    # The row after the last rater stands for nobody, and the position before the first rating for no answer.
    shape = (len(study.raters) + 1, len(study.items))
    positions = sparse.csr_array((np.arange(1, len(fold) + 1), (study.rater, study.item)), shape)
    padded, company = np.vstack([0 * answers[:1], answers]), _Company(0 * answers, *np.zeros((2, len(fold))))
    for rank in range(nearest.shape[2]):
        found = positions[nearest[fold, study.rater, rank], study.item]
        theirs = padded[found]
        company = _Company(
            company.total + theirs, company.count + (found > 0), company.squares + (theirs**2).sum(axis=1)
        )
        if rank + 1 in _PEERS:
            yield company


def _nearest(study: Study, answers: np.ndarray, keep: np.ndarray) -> np.ndarray:
    """Return each rater's peers on these ratings, the likest first, out of the raters who rated most."""
    raters, index = len(study.raters), (study.rater[keep], study.item[keep])
    layers = [sparse.csr_array((part[keep], index), (raters, len(study.items))) for part in answers.T]
    said = sparse.hstack(layers, format="csr")
    rated = sparse.csr_array((np.ones(keep.sum()), index), (raters, len(study.items)))
    candidates, found = np.argsort(-np.bincount(study.rater), kind="stable")[:_CANDIDATES], []
    for some in np.array_split(np.arange(raters), raters // 500 + 1):
        product, shared = ((table[some] @ table[candidates].T).toarray() for table in (said, rated))
        likeness = np.where(some[:, None] == candidates, 0, product / np.sqrt(np.maximum(shared, 1))).round(9)
        best = np.argsort(-likeness, kind="stable")[:, : _PEERS[-1]]
        found.append(np.where(np.take_along_axis(likeness, best, 1) > 0, candidates[best], raters))
    return np.concatenate(found)
