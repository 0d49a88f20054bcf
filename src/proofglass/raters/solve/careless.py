"""Flagging raters whose answers follow nothing, without mistaking dissent for carelessness."""

import numpy as np
from scipy import sparse, special

from proofglass.raters.inputs.study import Study
from proofglass.raters.model.evidence import FEWEST_RATINGS, Row

_PEERS = 2000
_CLEARLY = 1.96
_UNLIKELY = 1e-4
"""Far below 5%, since a lenient rater's answers go together, and their chance is taken as if they did not."""


def flag_raters(study: Study) -> list[Row]:
    """Return raters who give one answer where others clearly vary, or follow no pool, group of theirs or peer.

    Being consistently opposed counts as following, and so does being much stricter: only the pattern matters.
    """
    count, answers, own = np.bincount(study.rater), _answers(study), centred_answers(study)
    spread = np.bincount(study.rater, (own**2).sum(axis=1))
    everyone = np.ones(len(count), dtype=bool)
    with_pool = _following(study, answers, own, everyone)
    best = np.abs(with_pool)
    # Only raters who clearly follow the pool less than is usual are in question.
    margin = _CLEARLY / np.sqrt(np.maximum(_telling_items(study, answers) - 3, 1e-9))
    suspects = (count >= FEWEST_RATINGS) & (spread >= 1e-12)
    suspects &= np.tanh(np.arctanh(best.clip(max=0.999)) + margin) < np.median(best)
    suspects &= best * np.sqrt(count) < 1.96
    for members in study.groups.values() if suspects.any() else ():
        suspects &= ~members | (np.abs(_following(study, answers, own, members)) * np.sqrt(count) < 2.58)
    suspects[suspects] = ~_has_peer(study, own / np.sqrt(spread / count + 1e-12)[study.rater, None], suspects)
    constant = (count >= FEWEST_RATINGS) & (spread < 1e-12) & (_log_chance(study) < np.log(_UNLIKELY))
    return [
        {
            "rater": study.raters[r],
            "ratings": int(count[r]),
            "reason": "one answer throughout" if constant[r] else "follows nobody",
        }
        for r in np.flatnonzero(constant | suspects)
    ]


def centred_answers(study: Study) -> np.ndarray:
    """Return each rating less its rater's mean, so that being stricter throughout makes no difference."""
    return _centred(study.rater, _answers(study))


def _answers(study: Study) -> np.ndarray:
    """Return each rating as a row of numbers: its value, or a mark under its category."""
    if study.level == "nominal":
        return (study.value[:, None] == np.unique(study.value)) * 1.0
    return study.value[:, None]


def _log_chance(study: Study) -> np.ndarray:
    """Return the chance of each rater's answers, item by item, going by the other raters of that item.

    Where harm is rare, a careful rater may well answer "safe" throughout.
    """
    answer = np.unique(study.value, return_inverse=True)[1]
    _, cell, alike = np.unique(
        study.item * (answer.max() + 1) + answer, return_inverse=True, return_counts=True
    )
    overall = (np.bincount(answer) / len(answer))[answer]
    return np.bincount(study.rater, np.log((alike[cell] - 1 + overall) / np.bincount(study.item)[study.item]))


def _telling_items(study: Study, answers: np.ndarray) -> np.ndarray:
    """Return how many items each rater's correlation rests on: fewer, where a few stand out from the rest."""
    means = _totals(study.item, answers)[study.item] / np.bincount(study.item)[study.item, None]
    squares = (_centred(study.rater, means) ** 2).sum(axis=1)
    # Normal items have a kurtosis of 3, and all count.
    telling = 3 * np.bincount(study.rater, squares) ** 2 / (np.bincount(study.rater, squares**2) + 1e-300)
    return np.minimum(telling, np.bincount(study.rater))


def _totals(index: np.ndarray, values: np.ndarray) -> np.ndarray:
    return np.column_stack([np.bincount(index, part) for part in values.T])


def _centred(rater: np.ndarray, values: np.ndarray) -> np.ndarray:
    return values - (_totals(rater, values) / np.bincount(rater)[:, None])[rater]


def _following(study: Study, answers: np.ndarray, own: np.ndarray, members: np.ndarray) -> np.ndarray:
    """Return each rater's correlation with the mean of the other members."""
    weight = members[study.rater, None] * 1.0
    company = _totals(study.item, weight)[study.item] - weight
    others = (_totals(study.item, answers * weight)[study.item] - answers * weight + answers.mean(axis=0)) / (
        company + 1
    )
    others = _centred(study.rater, others)
    product, ours, theirs = (
        np.bincount(study.rater, (a * b).sum(axis=1))
        for a, b in ((own, others), (own, own), (others, others))
    )
    return product / np.sqrt(ours * theirs + 1e-300)


def _has_peer(study: Study, standard: np.ndarray, suspects: np.ndarray) -> np.ndarray:
    """A camp that no column records still shows as raters who agree with each other far beyond chance."""
    shape, peers = (len(study.raters), len(study.items)), np.arange(min(len(study.raters), _PEERS))
    tables = [
        sparse.csr_array((values, (study.rater, study.item)), shape)
        for values in (*standard.T, np.ones(len(standard)))
    ]
    *products, shared = ((table[suspects] @ table[peers].T).toarray() for table in tables)
    scores = np.sum(products, axis=0) / np.sqrt(np.maximum(shared, 1)) * (shared >= 10)
    scores[np.flatnonzero(suspects)[:, None] == peers] = 0
    return scores.max(axis=1, initial=0) > -special.ndtri(0.01 / len(peers))
