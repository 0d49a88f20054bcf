"""Finding examples that repeat an earlier one, or the buyer's own."""

import math
from collections import Counter, defaultdict
from collections.abc import Hashable, Sequence
from itertools import pairwise

from scipy.spatial import KDTree

from proofglass.core.bm25 import terms
from proofglass.market.inputs.examples import Data, Examples, in_rounding_units
from proofglass.market.model.scores import BASE, DUPLICATE, SIMILARITY, VALIDATION


def find_copies(data: Data) -> tuple[list[str], list[str | None]]:
    """Return each pool example's flag ("" if it counts), and what it copies. The first of a kind counts."""
    pool = data.parts["pool"]
    flags, sources = [""] * len(pool), list[str | None]([None] * len(pool))
    for row, match in enumerate(earlier_matches(_marks(pool, data))):
        if match is not None:
            flags[row], sources[row] = DUPLICATE, data.ids[match]
    for role, flag in (("base", BASE), ("validation", VALIDATION)):
        if role in data.parts:
            for row, match in enumerate(overlap(data, "pool", role)):
                if match is not None:
                    flags[row], sources[row] = flag, f"{role} row {match}"
    return flags, sources


def unseen_tests(data: Data) -> list[int]:
    """Return the test examples that copy nothing which the scores or the training have seen."""
    matches = [overlap(data, "test", role) for role in data.parts if role != "test"]
    unseen = [row for row, found in enumerate(zip(*matches, strict=True)) if set(found) == {None}]
    if not data.features:
        return unseen
    # The same table, saved by another program, has other last digits.
    tests, validation = in_rounding_units(data, "test", "validation")
    distances, _ = KDTree(validation).query(tests, p=math.inf, distance_upper_bound=1)
    return [row for row in unseen if distances[row] >= 1]


def overlap(data: Data, role: str, other: str) -> list[int | None]:
    """Return for each example of `role` the row of `other` that it copies, if any."""
    ours, theirs = data.parts[role], data.parts[other]
    found = earlier_matches(_marks(theirs, data) + _marks(ours, data), among=len(theirs))[len(theirs) :]
    if other == "validation" and not data.features:
        # A validation question with a reworded answer is still a leak. Short questions recur by chance.
        marks = [_word_pairs(prompt) for prompt in (*theirs.prompts, *ours.prompts)]
        asked = Counter(marks[: len(theirs)])
        for row, match in enumerate(earlier_matches(marks, among=len(theirs))[len(theirs) :]):
            if (
                found[row] is None
                and match is not None
                and len(marks[match]) > 6
                and asked[marks[match]] == 1
            ):
                found[row] = match
    return found


def _marks(examples: Examples, data: Data) -> list[frozenset[Hashable]]:
    return [frozenset([text]) if data.features else _word_pairs(text) for text in examples.texts]


def _word_pairs(text: str) -> frozenset[Hashable]:
    words = terms(text)
    return frozenset(pairwise(["", *words, ""])) if words else frozenset([text])


def earlier_matches(marks: Sequence[frozenset[Hashable]], among: int | None = None) -> list[int | None]:
    """Return for each set the first earlier one that is similar, looking at the first `among` only.

    Similar sets must share one of their few rarest members, so only those are indexed (prefix filtering).
    """
    counts = Counter(member for mark in marks for member in mark)
    rarity = {member: place for place, member in enumerate(sorted(counts, key=counts.__getitem__))}
    index: dict[Hashable, list[int]] = defaultdict(list)
    seen = set()
    found = []
    for row, mark in enumerate(marks):
        rarest = sorted(mark, key=rarity.__getitem__)[: len(mark) - math.floor(SIMILARITY * len(mark)) + 1]
        candidates = sorted({other for member in rarest for other in index[member]})
        similar = (o for o in candidates if len(mark & marks[o]) / len(mark | marks[o]) >= SIMILARITY)
        found.append(next(similar, None))
        if (among is None or row < among) and mark not in seen:
            seen.add(mark)
            for member in rarest:
                index[member].append(row)
    return found
