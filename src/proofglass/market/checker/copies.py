"""The checker's own search for copies."""

from collections import Counter, defaultdict
from collections.abc import Sequence

import numpy as np
from sklearn.neighbors import BallTree

from proofglass.market.inputs.examples import Data
from proofglass.market.inputs.likeness import SIMILARITY, TELLING, Marks, read_likeness, rewords, same_answer
from proofglass.market.inputs.paraphrases import paraphrases
from proofglass.market.model.resale import resold
from proofglass.market.model.scores import BASE, DUPLICATE, VALIDATION
from proofglass.market.model.templates import template_pairs
from proofglass.market.model.votes import as_votes


class Search:
    def __init__(self, data: Data) -> None:
        self._data, self._likeness = data, read_likeness(data)
        self._forms = {role: forms.tolist() for role, forms in self._likeness.forms.items()}
        points, answers = self._likeness.points, self._likeness.answers
        self._alike = neighbours(self._likeness.questions)
        pairs = [(form, other) for form, alike in enumerate(self._alike) for other in alike]
        for form, other in template_pairs(self._likeness, pairs):
            self._alike[form].remove(other)
        if points is None:
            self._copies = [
                {other for other in alike if same_answer(answers[form], answers[other])}
                for form, alike in enumerate(self._alike)
            ]
        else:
            self._copies = [
                set(near.tolist()) for near in BallTree(points, metric="chebyshev").query_radius(points, 1)
            ]

    def copied(self, role: str, source: str) -> set[int]:
        """Return the rows of one table that copy another's."""
        taken = {other for form in set(self._forms[source]) for other in self._copies[form]}
        if source == "validation" and (questions := self._likeness.questions):
            # A question of six words or more that is asked once counts whatever its answer.
            asked = Counter(questions[form] for form in self._forms[source])
            for form in self._forms[source]:
                if asked[questions[form]] == 1 and len(questions[form]) >= TELLING:
                    taken |= {other for other in self._alike[form] if len(questions[other]) >= TELLING}
        return {row for row, form in enumerate(self._forms[role]) if form in taken}

    def flags_and_credit(self) -> tuple[list[str], np.ndarray]:
        """Return each pool example's flag and credit. A copy of the validation set outranks the others."""
        data, forms = self._data, self._forms["pool"]
        for one, other in paraphrases(data, self._likeness):
            self._copies[one].add(other)
            self._copies[other].add(one)
        flags, credit = [DUPLICATE] * len(forms), np.zeros(len(forms))
        for role, flag in (("base", BASE), ("validation", VALIDATION)):
            for row in self.copied("pool", role) if role in data.parts else ():
                flags[row] = flag
        waiting = defaultdict(list)
        for row in (row for row, flag in enumerate(flags) if flag == DUPLICATE):
            waiting[forms[row]].append(row)
        groups = []
        while waiting:
            groups.append(rows := waiting.popitem()[1])
            for row in rows:  # The list grows until it holds every copy of a copy.
                rows += [other for form in self._copies[forms[row]] for other in waiting.pop(form, ())]
        lateness = data.arrival + resold(data, groups)
        for rows in groups:
            ranked = sorted((lateness[row], self._likeness.lengths[row], forms[row], row) for row in rows)
            best = {
                data.owner[entry[3]]: entry[3] for entry in reversed(ranked) if entry[:2] == ranked[0][:2]
            }
            for row in best.values():
                flags[row], credit[row] = "", 1 / len(best)
        return flags, as_votes(data, credit)


def neighbours(texts: Sequence[Marks]) -> list[set[int]]:
    """Return for each text those that reword it, and itself.

    A longer one lacks at most a fifth of its marks, so it holds one among any more than that. The rarest are listed.
    """
    counts = Counter(mark for text in texts for mark in text)
    listed = defaultdict(list)
    for row, text in enumerate(texts):
        for mark in sorted(text, key=counts.__getitem__)[: int((1 - SIMILARITY) * len(text)) + 2]:
            listed[mark].append(row)
    found = [set[int]() for _ in texts]
    for row, text in enumerate(texts):
        for other in {other for mark in text for other in listed.get(mark, ())}:
            if rewords(text, texts[other]):
                found[row].add(other)
                found[other].add(row)
    return found
