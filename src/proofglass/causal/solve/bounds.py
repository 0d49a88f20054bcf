"""Bounds on a counterfactual that is not identified."""

from fractions import Fraction

import numpy as np
from scipy import optimize

from proofglass.causal.model.evidence import AnswerBounds, Certificate
from proofglass.causal.model.unidentified import OpenQuery, ResponseProgram, World


def bound(problem: OpenQuery, actual: World) -> AnswerBounds:
    if not problem.covers(actual):
        return AnswerBounds()
    if (program := problem.program(actual)) is not None and (found := _by_programme(program)) is not None:
        return found
    (low, tight_low), (high, tight_high) = (_by_couplings(problem, actual, sign) for sign in (-1, 1))
    return AnswerBounds(float(low), float(high), tight_low and tight_high)


def _by_couplings(problem: OpenQuery, actual: World, sign: int) -> tuple[Fraction, bool]:
    """Go back from the last affected node, giving the best values all the probability that they may have.

    That lets a node's coupling depend on more than its parents, so the bound is sharp only if it did not need to.
    """
    payoffs, affected = problem.payoffs(actual), problem.affected
    plans: dict[tuple[object, ...], list[Fraction]] = {}
    sharp = True

    def best(history: tuple[int, ...]) -> Fraction:
        nonlocal sharp
        if len(history) == len(affected):
            return payoffs[history]
        node, other = (
            affected[len(history)],
            {**actual, **problem.setting, **dict(zip(affected, history, strict=False))},
        )
        caps, known = problem.caps(node, actual, other)
        worths = [best((*history, value)) if cap else Fraction(0) for value, cap in enumerate(caps)]
        plan, left = [Fraction(0)] * len(caps), Fraction(1)
        for value in sorted(range(len(caps)), key=lambda value: -sign * worths[value]):
            plan[value] = min(caps[value], left)
            left -= plan[value]
        sharp &= known and plans.setdefault((node, *(other[p] for p in problem.parents(node))), plan) == plan
        return sum((chance * worth for chance, worth in zip(plan, worths, strict=True)), Fraction(0))

    return best(()), sharp


def _by_programme(program: ResponseProgram) -> AnswerBounds | None:
    """Return None if no causal model of the graph gives these frequencies exactly."""
    matrix, chances = (
        np.vstack([program.produces, np.ones(len(program.payoffs))]),
        np.array([*program.chances, 1], dtype=float),
    )
    ends, certificates = [], []
    for sign in (1, -1):
        result = optimize.linprog(sign * np.array(program.payoffs, dtype=float), A_eq=matrix, b_eq=chances)
        if result.status:
            return None
        ends.append(min(max(sign * (result.fun - 1e-8), 0.0), 1.0))
        certificates.append(Certificate(result.x.tolist(), result.eqlin.marginals[:-1].tolist()))
    return AnswerBounds(ends[0], ends[1], True, tuple(certificates))
