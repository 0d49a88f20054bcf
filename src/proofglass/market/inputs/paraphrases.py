"""Texts that say the same in other words.

Honest sellers repeat one another too, where a task has few things to say. So likeness of meaning counts only for a
seller who has far more of it than is usual in this market.
"""

import re
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from functools import lru_cache

import numpy as np
import regex
from scipy import stats

from proofglass.core.errors import InputError
from proofglass.market.inputs.examples import Data
from proofglass.market.inputs.likeness import LONGEST_LABEL, Likeness
from proofglass.models.light_encoder import LightEncoder, fetch_encoder

ENCODER = "sentence-transformers/all-MiniLM-L6-v2"
_LEAST_LIKENESS = 0.6
_LOOSE = 0.5
"""Once a seller is seen to take from a source, this is enough between two that are each other's nearest."""
_USUAL_SHARE = 0.2
"""Of a usual seller's examples, this share has a neighbour that counts as near."""
_RAREST = 0.05
"""However varied the others are, a seller may have this share of near neighbours."""
_CHANCE = 0.001
_EXCESS = 0.2
"""A large seller differs from the usual by more than chance, with no fault. It must also do so by this share."""
_CROWD, _MARGIN, _PLAIN = 4, 0.2, 0.9
"""A narrow subject brings all its examples near. So a paraphrase must beat the fourth neighbour, or be plainly one."""
_FEWEST_TAKEN = 3
"""Fewer neighbours among another seller's examples are chance."""
_FEWEST_ROWS = 5
_MOST_WORDS = 100
"""Longer texts that share a source mean much the same to an encoder, whatever they ask."""
_OTHER_SCRIPT, _MOST_FOREIGN = regex.compile(r"(?!\p{Latin})\p{L}"), 0.2
_AT_ONCE = 1024


def paraphrases(data: Data, likeness: Likeness) -> list[tuple[int, int]]:
    """Return the pairs of forms that count as paraphrases. The first of each is a suspected seller's."""
    if not data.setup.paraphrases or not likeness.texts:
        return []
    offered = [np.unique(likeness.forms["pool"][data.owner == seller]) for seller in range(len(data.sellers))]
    buyers = np.unique(
        np.concatenate([likeness.forms[r] for r in ("validation", "base") if r in likeness.forms])
    )
    samples = [forms for forms in (*offered, buyers) if len(forms) >= _FEWEST_ROWS]
    if not samples:
        return []
    meanings = _Meanings(likeness.texts, np.union1d(likeness.forms["pool"], buyers), bool(data.setup.target))
    nearest, closeness, crowd = meanings.nearest()
    usual = _usual(np.quantile(closeness[forms], 1 - _USUAL_SHARE) for forms in samples)
    least, pairs = max(_LEAST_LIKENESS, usual), list[tuple[int, int]]()
    bar = np.maximum(least, np.minimum(crowd + _MARGIN, _PLAIN))
    is_near = closeness > bar
    is_loose = (closeness > _LOOSE) & (nearest[nearest] == np.arange(len(nearest)))
    owner = np.full(len(nearest), -1)
    for seller in sorted(range(len(offered)), key=data.sellers.__getitem__):
        owner[np.setdiff1d(offered[seller], buyers)] = seller
    # Taking from the buyer shows more clearly when only its examples count as neighbours.
    for sign in (is_near, is_near & (owner[nearest] < 0)):
        expected = max(_RAREST, _usual(sign[forms].mean() for forms in samples))
        for forms in offered:
            near = forms[sign[forms]]
            is_many = len(near) >= (expected + _EXCESS) * len(forms)
            if is_many and stats.binom.sf(len(near) - 1, len(forms), expected) < _CHANCE:
                sources, counts = np.unique(owner[nearest[near]], return_counts=True)
                is_taken = np.isin(owner[nearest[forms]], sources[counts >= _FEWEST_TAKEN])
                taken = forms[is_taken & (sign | is_loose)[forms]]
                pairs += zip(taken.tolist(), nearest[taken].tolist(), strict=True)
                pairs += meanings.pairs(near, bar)
    return pairs


def _usual(values: Iterable[float]) -> float:
    """Return the value just below the middle, since one who copies raises both its own and its source's."""
    ordered = sorted(values)
    return ordered[max(0, len(ordered) // 2 - 1)]


class _Meanings:
    """Two examples can be alike only if they have the same numbers, and the same label if they have one."""

    def __init__(self, texts: Sequence[tuple[str, str]], forms: np.ndarray, are_labels: bool) -> None:
        groups = defaultdict(list)
        for form in forms.tolist():
            question, answer = texts[form]
            label = answer.casefold() if are_labels or len(answer.split()) <= LONGEST_LABEL else None
            if 0 < len(question.split()) <= _MOST_WORDS:
                groups[label, frozenset(re.findall(r"\d+", question))].append(form)
        self._texts = texts
        self._groups = [(np.array(own), label is None) for (label, _), own in groups.items() if len(own) > 1]
        wanted = {text for own, both in self._groups for form in own for text in texts[form][: 1 + both]}
        self._vectors = _embedded(tuple(sorted(wanted)))

    def nearest(self) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """Return each form's likest other form, their cosine, and its cosine with the last of the crowd."""
        nearest, (closeness, crowd) = np.arange(len(self._texts)), np.zeros((2, len(self._texts)))
        for forms, both in self._groups:
            for rows, cosines in self._cosines(forms, both):
                nearest[rows], closeness[rows] = forms[cosines.argmax(1)], cosines.max(1)
                if len(forms) > _CROWD:
                    crowd[rows] = np.partition(cosines, -_CROWD)[:, -_CROWD]
        return nearest, closeness, crowd

    def pairs(self, among: np.ndarray, bar: np.ndarray) -> Iterator[tuple[int, int]]:
        for group, both in self._groups:
            forms = np.intersect1d(group, among)
            for rows, cosines in self._cosines(forms, both) if len(forms) else ():
                first, second = np.nonzero(cosines > bar[rows, None])
                yield from zip(rows[first].tolist(), forms[second].tolist(), strict=True)

    def _cosines(self, forms: np.ndarray, both: bool) -> Iterator[tuple[np.ndarray, np.ndarray]]:
        """With `both`, two examples are as alike as their questions or their answers, whichever are less so."""
        sides = [
            np.array([self._vectors[self._texts[form][side]] for form in forms]) for side in range(1 + both)
        ]
        for start in range(0, len(forms), _AT_ONCE):
            part = slice(start, start + _AT_ONCE)
            # Rounding lets equal texts tie on any machine.
            cosines = np.min([side[part] @ side.T for side in sides], axis=0).round(4)
            np.fill_diagonal(cosines[:, part], 0)
            yield forms[part], cosines


@lru_cache(maxsize=1)
def _embedded(texts: tuple[str, ...]) -> dict[str, np.ndarray]:
    """A text that the encoder cannot read is like no other. Its unknown words would all look the same."""
    if not texts:
        return {}
    try:
        folder = fetch_encoder(ENCODER)
    except InputError as error:
        mend = "It finds paraphrases. Run once where the hub can be reached, or pass --no-paraphrases"
        raise InputError(ENCODER, "", error.args[2], mend) from None
    vectors = LightEncoder(folder).embed(texts)
    vectors[[not _is_latin(text) for text in texts]] = 0
    return dict(zip(texts, vectors, strict=True))


def _is_latin(text: str) -> bool:
    return len(_OTHER_SCRIPT.findall(text)) <= _MOST_FOREIGN * sum(map(str.isalpha, text))
