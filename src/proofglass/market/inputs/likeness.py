"""Examples in the form in which they are compared for copies. The solver and the checker each do their own search."""

import math
from collections import defaultdict
from collections.abc import Hashable, Sequence
from dataclasses import dataclass
from itertools import pairwise

import numpy as np
from scipy.spatial import KDTree

from proofglass.core.bm25 import terms
from proofglass.market.inputs.examples import Data

Marks = frozenset[str]
Words = tuple[str, ...]

SIMILARITY = 0.85
"""Of the shorter text's words and word pairs, this share must be in the other."""
TELLING = 11
"""The marks of six words. Shorter questions recur by chance."""
LONGEST_LABEL = 3
"""In words. Longer answers to one question are each a piece of work, and not votes."""
_FEWEST_MARKS = 5
"""Those of three words."""
_MOST_GROWTH = 4
_WIDEST = 0.05
"""A slight change of a number, in standard deviations."""
_PASSAGE = 6
"""The fewest words in a row that can be an instruction."""


@dataclass(frozen=True)
class Likeness:
    """The different examples of all tables, called forms. Texts have `questions` and `answers`, rows `points`."""

    forms: dict[str, np.ndarray]
    """By role, each example's form."""
    lengths: np.ndarray
    """Each pool example's length, in the words of its question or the characters of its row."""
    questions: Sequence[Marks] = ()
    answers: Sequence[Marks] = ()
    texts: Sequence[tuple[str, str]] = ()
    """Each question without its instruction, and its answer."""
    wholes: Sequence[Words] = ()
    """Each question's words, with its instruction."""
    points: np.ndarray | None = None
    """Rows are copies if they are within 1 in every coordinate."""


def rewords(first: Marks, second: Marks) -> bool:
    """Say whether two texts are one, give or take a word and some filler."""
    shorter, longer = sorted((len(first), len(second)))
    comparable = shorter >= _FEWEST_MARKS and longer <= _MOST_GROWTH * shorter
    return first == second or (comparable and len(first & second) >= SIMILARITY * shorter)


def same_answer(first: Marks, second: Marks) -> bool:
    return len(first & second) >= SIMILARITY * min(len(first), len(second))


def read_likeness(data: Data) -> Likeness:
    examples = {role: list(zip(part.prompts, part.answers, strict=True)) for role, part in data.parts.items()}
    distinct = sorted({example for own in examples.values() for example in own})
    place = {example: form for form, example in enumerate(distinct)}
    forms = {role: np.array([place[example] for example in own]) for role, own in examples.items()}
    if data.features:
        lengths = np.array(list(map(len, data.parts["pool"].texts)))
        return Likeness(forms, lengths, points=_points(data, forms))
    words = [tuple(terms(prompt)) for prompt, _ in distinct]
    answers = [_marks(() if data.setup.target else tuple(terms(answer)), answer) for _, answer in distinct]
    buyers = {form for role in forms if role != "pool" for form in forms[role].tolist()}
    own = _without_instructions(words, answers, buyers)
    questions = [
        _marks(left, " ".join(whole) or prompt)
        for left, whole, (prompt, _) in zip(own, words, distinct, strict=True)
    ]
    texts = [(" ".join(left), answer) for left, (_, answer) in zip(own, distinct, strict=True)]
    return Likeness(forms, np.array(list(map(len, words)))[forms["pool"]], questions, answers, texts, words)


def _marks(words: Words, otherwise: str) -> Marks:
    return frozenset([*words, *map(" ".join, pairwise(words))] or [f"={otherwise}"])


def _without_instructions(questions: list[Words], answers: list[Marks], buyers: set[int]) -> list[Words]:
    """Cut out the passages that different questions share, the commonest first, until none is left.

    A passage that always comes with the same answer stays, as that is how one example looks when it is reworded
    many times. The buyer, whose forms are `buyers`, is not suspected of that.
    """
    while True:
        holders: dict[Words, list[int]] = defaultdict(list)
        for form, words in enumerate(questions):
            for passage in set(_passages(words)):
                holders[passage].append(form)
        shared = {
            passage: len({questions[form] for form in forms})
            for passage, forms in holders.items()
            if len(forms) > 1 and is_common_wording(forms, questions, answers, buyers)
        }
        if not shared:
            return questions
        questions = [
            _cut(words, [shared.get(passage, 0) for passage in _passages(words)]) for words in questions
        ]


def _passages(words: Words) -> list[Words]:
    return [words[start : start + _PASSAGE] for start in range(len(words) - _PASSAGE + 1)]


def is_common_wording(
    forms: list[int], questions: Sequence[Hashable], answers: Sequence[Marks], buyers: set[int]
) -> bool:
    """Say whether what these forms share belongs to the task, and not to one example."""
    # With only two questions, it may as well be one question that was reworded and answered otherwise.
    varies = len({questions[form] for form in forms}) > 2 and any(
        not same_answer(answers[forms[0]], answers[form]) for form in forms
    )
    return varies or len({questions[form] for form in forms if form in buyers}) > 1


def _cut(words: Words, counts: list[int]) -> Words:
    """`counts` says how many questions share the passage that starts at each word."""
    least = max(counts, default=0) / 2
    covered = {start + k for start, count in enumerate(counts) if count > least for k in range(_PASSAGE)}
    return tuple(word for at, word in enumerate(words) if at not in covered)


def _points(data: Data, forms: dict[str, np.ndarray]) -> np.ndarray:
    """Scale the columns so that a row with rounded or jittered numbers is within 1 of its original.

    The scale comes from the buyer's own rows, and is fine enough that about one row in 200 has a neighbour by chance.
    """
    every, parts = np.concatenate(list(forms.values())), data.parts.values()
    first = np.unique(every, return_index=True)[1]
    buyers = np.unique(np.r_[forms["validation"], forms["base"]])
    numeric = [name for name in data.features if name in data.columns.numeric]
    numbers = [np.concatenate([part.table.numbers(name) for part in parts]) for name in numeric]
    texts = [
        [cell for part in parts for cell in part.table.texts(name)]
        for name in data.features
        if name not in numeric
    ]
    answers = [answer for part in parts for answer in part.answers]
    if data.setup.regression:
        numbers.append(np.array(answers, dtype=float))
    else:
        texts.append(answers)
    columns = [2.0 * np.unique(column, return_inverse=True)[1][first] for column in texts]
    continuous = []
    for column in (column[first] for column in numbers):
        seen = np.unique(column[buyers])
        if len(seen) > max(len(buyers) / 2, 2):
            continuous.append((column - seen.mean()) / seen.std())
        else:
            # A column of few values can move by nearly half a step, and still be the same.
            step = min(0.4 * np.diff(seen).min(), 0.05 * np.ptp(seen)) if len(seen) > 1 else 0.05
            columns.append((column - seen[0]) / max(step, _WIDEST * column[buyers].std()))
    if continuous:
        own = np.column_stack([*columns, *continuous])[buyers]
        close = np.quantile(
            KDTree(own).query(own, [2], p=math.inf, distance_upper_bound=1)[0].clip(max=1), 0.05
        )
        unit = close * (0.1 * len(buyers) / len(first)) ** (1 / len(continuous))
        columns += [column / np.clip(unit, 1e-6, _WIDEST) for column in continuous]
    return np.column_stack(columns)
