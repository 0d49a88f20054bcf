"""Checking the bounds of a query that is not identified, by their duals in exact arithmetic.

A sign of 1 stands for the lower bound, and -1 for the upper: the least of the negated answer.
"""

import itertools
from dataclasses import dataclass
from fractions import Fraction

import numpy as np

from proofglass.causal.model.evidence import AnswerBounds, Certificate
from proofglass.causal.model.unidentified import OpenQuery, ResponseProgram, World
from proofglass.core.agreement import agree

_SLACK = 1e-6
History = tuple[int, ...]
"""The values that the first few affected nodes have in the other world."""


def holds(problem: OpenQuery, actual: World, bounds: AnswerBounds) -> bool:
    ends = {1: bounds.low, -1: bounds.high}
    if not problem.covers(actual):
        return (bounds.low, bounds.high, bounds.sharp) == (0, 1, False)
    if bounds.certificates:
        program = problem.program(actual)
        proofs = zip(ends.items(), bounds.certificates, strict=True)
        return program is not None and all(
            _is_optimal(program, sign, end, proof) for (sign, end), proof in proofs
        )
    for sign, end in ends.items():
        least, steps = _least(problem, actual, sign)
        if float(least) != sign * end or (bounds.sharp and not _one_model_takes(steps)):
            return False
    return True


def _is_optimal(program: ResponseProgram, sign: int, end: float, proof: Certificate) -> bool:
    """Any dual vector gives a bound, exactly. The stored distribution of types must come close to it."""
    dual, types = np.array(list(map(Fraction, proof.dual))), np.array(proof.types)
    reduced = sign * np.array(program.payoffs) - dual.dot(program.produces.astype(int))
    floor = max(dual.dot(np.array(program.chances)) + reduced.min(), min(sign, 0))
    is_distribution = types.min() > -_SLACK and agree(types.sum(), 1.0, 0, absolute=_SLACK)
    gives_the_data = agree(
        program.produces @ types, np.array(program.chances, dtype=float), 0, absolute=_SLACK
    )
    reaches_the_end = agree(types @ np.array(program.payoffs, dtype=float), end, 0, absolute=_SLACK)
    return floor >= sign * end and is_distribution and gives_the_data and reaches_the_end


@dataclass(frozen=True)
class _Step:
    """How one node's probability is best spread over its values, after one history."""

    context: tuple[object, ...]
    """The node and its parents' values, which are all that a causal model lets the spread depend on."""
    caps: list[Fraction]
    caps_are_tight: bool
    spread: list[Fraction]


def _least(problem: OpenQuery, actual: World, sign: int) -> tuple[Fraction, dict[History, _Step]]:
    """Return the least signed answer, working back from the last affected node, and the step after each history."""
    worths = {history: sign * payoff for history, payoff in problem.payoffs(actual).items()}
    steps = {}
    for depth, node in reversed(list(enumerate(problem.affected))):
        earlier = problem.affected[:depth]
        for history in itertools.product(*(range(problem.levels[name]) for name in earlier)):
            other = {**actual, **problem.setting, **dict(zip(earlier, history, strict=True))}
            caps, tight = problem.caps(node, actual, other)
            following = [worths[*history, value] for value in range(len(caps))]
            worths[history] = _floor(following, caps)
            context = (node, *(other[parent] for parent in problem.parents(node)))
            steps[history] = _Step(context, caps, tight, _cheapest_first(following, caps))
    return worths[()], steps


def _floor(worths: list[Fraction], caps: list[Fraction]) -> Fraction:
    """Return the least mean worth under the caps, by its dual.

    At any price, the mean is at least that price less what the cheaper values can save. The best price is a worth.
    """

    def saving(price: Fraction) -> Fraction:
        return sum(
            (cap * (price - worth) for worth, cap in zip(worths, caps, strict=True) if worth < price),
            Fraction(),
        )

    return max(price - saving(price) for price in worths)


def _cheapest_first(worths: list[Fraction], caps: list[Fraction]) -> list[Fraction]:
    spread, left = [Fraction()] * len(caps), Fraction(1)
    for value in sorted(range(len(caps)), key=worths.__getitem__):
        spread[value] = min(caps[value], left)
        left -= spread[value]
    return spread


def _one_model_takes(steps: dict[History, _Step]) -> bool:
    """Whether all histories that can happen have tight caps, and spread alike in the same context."""
    spreads: dict[tuple[object, ...], list[Fraction]] = {}
    waiting: list[History] = [()]
    while waiting:
        history = waiting.pop()
        if step := steps.get(history):
            if not step.caps_are_tight or spreads.setdefault(step.context, step.spread) != step.spread:
                return False
            waiting += [(*history, value) for value, cap in enumerate(step.caps) if cap]
    return True
