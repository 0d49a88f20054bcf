"""The checker's own search for copies."""

from collections import Counter
from collections.abc import Hashable, Iterator, Sequence

import numpy as np
from scipy import sparse

from proofglass.core.bm25 import terms
from proofglass.market.inputs.examples import Data, in_rounding_units
from proofglass.market.model.scores import BASE, DUPLICATE, SIMILARITY, VALIDATION

Marks = Sequence[frozenset[Hashable]]


def flags(data: Data) -> list[str]:
    """Return each pool example's flag. A copy of the validation set outranks the others."""
    pool = _marks(data, data.parts["pool"].texts)
    found = [
        DUPLICATE if first is not None and first < row else ""
        for row, first in enumerate(_firsts(pool, pool))
    ]
    for role, flag in (("base", BASE), ("validation", VALIDATION)):
        for row in copied(data, "pool", role) if role in data.parts else ():
            found[row] = flag
    return found


def copied(data: Data, role: str, source: str) -> set[int]:
    """Return the rows of one table that copy another's."""
    ours, theirs = data.parts[role], data.parts[source]
    firsts = _firsts(_marks(data, ours.texts), _marks(data, theirs.texts))
    rows = {row for row, first in enumerate(firsts) if first is not None}
    if (role, source) == ("test", "validation") and data.features:
        tests, validation = in_rounding_units(data, role, source)
        rows |= {row for row, point in enumerate(tests) if (abs(validation - point) < 1).all(axis=1).any()}
    if source == "validation" and not data.features:
        # A question of six words or more that is asked once counts whatever its answer.
        questions = _marks(data, theirs.prompts)
        telling = {marks for marks, count in Counter(questions).items() if count == 1 and len(marks) > 6}
        firsts = _firsts(_marks(data, ours.prompts), questions)
        rows |= {row for row, first in enumerate(firsts) if first is not None and questions[first] in telling}
    return rows


def _marks(data: Data, texts: Sequence[str]) -> Marks:
    """A row of a table is one mark. A text has one for each pair of neighbouring words, with its two ends."""
    split = ([] if data.features else terms(text) for text in texts)
    return [
        frozenset(zip(["", *words], [*words, ""], strict=True) if words else [text])
        for text, words in zip(texts, split, strict=True)
    ]


def _firsts(ours: Marks, theirs: Marks) -> Iterator[int | None]:
    """Yield the first of theirs that each of ours is similar to.

    A similar set lacks at most a fifth of our marks, so it holds one among any more than that. The rarest are tried.
    """
    firsts = {marks: row for row, marks in reversed(list(enumerate(theirs)))}
    counts = Counter(mark for marks in firsts for mark in marks)
    place = {mark: k for k, mark in enumerate(counts)}
    pairs = np.array([(place[mark], row) for marks, row in firsts.items() for mark in marks])
    holders = sparse.csr_array((np.ones(len(pairs), bool), tuple(pairs.T)))
    for marks in ours:
        tried = sorted(marks, key=counts.__getitem__)[: int((1 - SIMILARITY) * len(marks)) + 2]
        places = (place[mark] for mark in tried if mark in place)
        rows = {
            row for k in places for row in holders.indices[holders.indptr[k] : holders.indptr[k + 1]].tolist()
        }
        similar = (
            row for row in sorted(rows) if len(marks & theirs[row]) / len(marks | theirs[row]) >= SIMILARITY
        )
        yield next(similar, None)
