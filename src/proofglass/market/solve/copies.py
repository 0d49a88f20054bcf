"""Finding examples that copy one another or the buyer's own, and who gets the credit for them."""

import math
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Sequence

import numpy as np
from scipy.sparse import coo_array, csgraph
from scipy.spatial import KDTree

from proofglass.market.inputs.examples import Data
from proofglass.market.inputs.likeness import (
    SIMILARITY,
    TELLING,
    Likeness,
    Marks,
    read_likeness,
    rewords,
    same_answer,
)
from proofglass.market.inputs.paraphrases import paraphrases
from proofglass.market.model.resale import resold
from proofglass.market.model.scores import BASE, DUPLICATE, VALIDATION, Copies
from proofglass.market.model.templates import template_pairs
from proofglass.market.model.votes import as_votes

Pairs = list[tuple[int, int]]


def find_copies(data: Data) -> Copies:
    """Flag the pool's copies. Examples that copy one another earn once, shared among those who offer the original."""
    likeness = read_likeness(data)
    copying, asking = _pairs(likeness)
    copying += (paraphrased := paraphrases(data, likeness))
    forms = likeness.forms["pool"].tolist()
    flags, sources, credit = [""] * len(forms), [""] * len(forms), np.zeros(len(forms))
    for role, flag in (("base", BASE), ("validation", VALIDATION)):
        copied = _copied(likeness, role, copying, asking) if role in data.parts else {}
        for row in (row for row, form in enumerate(forms) if form in copied):
            flags[row], sources[row] = flag, f"{role} row {copied[forms[row]]}"
    groups = list(_groups(forms, [row for row, flag in enumerate(flags) if not flag], copying))
    lateness = data.arrival + resold(data, groups)
    for rows in groups:
        ranks = {row: (lateness[row], likeness.lengths[row]) for row in rows}
        rows.sort(key=lambda row: (ranks[row], forms[row]))
        originals: dict[int, int] = {}
        for row in rows:
            if ranks[row] > ranks[rows[0]] or originals.setdefault(data.owner[row], row) != row:
                flags[row], sources[row] = DUPLICATE, data.ids[rows[0]]
        credit[list(originals.values())] = 1 / len(originals)
    suspected = data.owner[np.isin(forms, [form for form, _ in paraphrased])]
    return Copies(flags, sources, as_votes(data, credit), sorted({data.sellers[own] for own in suspected}))


def unseen_tests(data: Data) -> list[int]:
    """Return the test examples that copy nothing which the scores or the training have seen."""
    likeness = read_likeness(data)
    pairs = _pairs(likeness)
    seen = {form for role in data.parts if role != "test" for form in _copied(likeness, role, *pairs)}
    return [row for row, form in enumerate(likeness.forms["test"].tolist()) if form not in seen]


def _pairs(likeness: Likeness) -> tuple[Pairs, Pairs]:
    """Return the pairs of forms that are copies, and those that ask the same telling question."""
    if likeness.points is not None:
        return list(KDTree(likeness.points).query_pairs(1, p=math.inf)), []
    questions, answers = likeness.questions, likeness.answers
    alike = list(reworded(questions))
    alike = sorted(set(alike) - template_pairs(likeness, alike))
    return (
        [(a, b) for a, b in alike if same_answer(answers[a], answers[b])],
        [(a, b) for a, b in alike if min(len(questions[a]), len(questions[b])) >= TELLING],
    )


def reworded(texts: Sequence[Marks]) -> Iterator[tuple[int, int]]:
    """Yield each pair of texts that reword each other, once.

    The longer holds one of the few rarest marks of the shorter, so only those are looked up (prefix filtering).
    """
    counts = Counter(mark for text in texts for mark in text)
    holders: dict[str, list[int]] = defaultdict(list)
    for row in sorted(range(len(texts)), key=lambda row: -len(texts[row])):
        text = texts[row]
        rarest = sorted(text, key=counts.__getitem__)[: len(text) - math.floor(SIMILARITY * len(text)) + 1]
        candidates = {other for mark in rarest for other in holders[mark]}
        yield from ((row, other) for other in candidates if rewords(text, texts[other]))
        for mark in text:
            holders[mark].append(row)


def _copied(likeness: Likeness, role: str, copying: Pairs, asking: Pairs) -> dict[int, int]:
    """Return, by form, the first row of this table that it copies."""
    forms = likeness.forms[role].tolist()
    rows = {form: row for row, form in reversed(list(enumerate(forms)))}
    matches = [*rows.items(), *((form, rows[other]) for form, other in _both_ways(copying) if other in rows)]
    if role == "validation" and asking:
        # A validation question with another answer is still a leak, unless the buyer itself asks it again and again.
        asked = Counter(likeness.questions[form] for form in forms)
        once = {form for form in rows if asked[likeness.questions[form]] == 1}
        matches += [(form, rows[other]) for form, other in _both_ways(asking) if other in once]
    return dict(sorted(matches, reverse=True))


def _both_ways(pairs: Pairs) -> Pairs:
    return [*pairs, *((b, a) for a, b in pairs)]


def _groups(forms: list[int], rows: list[int], copying: Pairs) -> Iterable[list[int]]:
    """Return these rows in groups. A copy of a copy is in the group of the original."""
    present, size = {forms[row] for row in rows}, max(forms) + 1
    links = np.array([pair for pair in copying if present.issuperset(pair)], int).reshape(-1, 2)
    graph = coo_array((np.ones(len(links)), tuple(links.T)), shape=(size, size))
    group = csgraph.connected_components(graph, directed=False)[1]
    groups = defaultdict(list)
    for row in rows:
        groups[group[forms[row]]].append(row)
    return groups.values()
