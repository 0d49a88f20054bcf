"""The claim on each constraint: proved, refuted or unknown."""

from collections.abc import Iterator
from functools import partial

import numpy as np

from proofglass.core.claims import Claim, Proved, Unknown
from proofglass.repair.gradients.model.constraints import Attribution, Box, Derivative, Monotone, box_of
from proofglass.repair.gradients.model.evidence import OPEN, SETTLED, Evidence, main_axis
from proofglass.repair.gradients.model.paths import COMPLETE

POINTS, CELLS = "tables/points.parquet", "tables/cells.parquet"
_MOST_SHOWN = 6
_SLIVER = " More time does not help where the rest is a kink, a pole or a bound that is met exactly."
_BETWEEN = "nothing is claimed between or beyond the given inputs"
_REAL = "over a box, the weights are evaluated in real arithmetic, and both sides of a kink count"


def judge(evidence: Evidence, number: int) -> Claim:
    problem, constraint = evidence.problem, evidence.problem.constraints[number - 1]
    before, after = evidence.outcome.before[number - 1], evidence.outcome.after[number - 1]
    box, count, is_check = box_of(constraint), len(after.values), evidence.task == "check"
    broke, breaks = (count - int((reading.slack >= 0).sum()) for reading in (before, after))
    scope = "over the whole box" if box else f"at all {count:,} inputs" if count > 1 else "at its one input"
    statement = f"{scope}, {constraint.words(problem.names)}"
    id, detail = f"constraints/{number}", len(problem.constraints) > _MOST_SHOWN
    unknown = partial(Unknown, id=id, detail=detail, text=f"Not shown: {statement}.")
    weights = "the weights as they are" if is_check else "the patched weights"
    assumptions = [f"checked by autograd on {weights}, in {evidence.dtype}", _REAL if box else _BETWEEN]
    assumptions += [f"the box is {box.words(problem.names)}"] if box else []
    proved = partial(Proved, id=id, detail=detail, assumptions=tuple(assumptions))

    if isinstance(constraint, Attribution) and (gap := float(after.incompleteness.max())) >= COMPLETE:
        reason = f"The attributions miss the change in the output by {gap:.1%} of it, and {COMPLETE:.0%} is allowed."
        remedy = (
            "Leave out `steps`, so that the nodes are chosen."
            if constraint.steps
            else "Try another baseline, or none."
        )
        return unknown(reason=reason, remedy=remedy)
    if number in evidence.witnesses:
        found = f"{_counterexample(evidence, number)} Of {count:,} sampled points, {breaks:,} break it."
        if is_check:
            text = f"Refuted: {statement}. {found}"
            return proved(text=text, value=False, certificate="tables/counterexamples.parquet")
        return unknown(reason=f"The patch leaves a counterexample. {found}", remedy=_remedy(evidence))
    if box is None and after.unknown and (is_check or not breaks):
        reason = f"The model uses {after.unknown}, where autograd's value may be no derivative."
        return unknown(reason=reason, remedy="Write that part with plain layers and activations.")
    if breaks and is_check and box is None:
        worst = problem.rows(constraint)[int((after.slack < 0).int().argmax())]
        text = f"Refuted: {statement}. It fails at {breaks:,} of them, first at input row {worst}."
        return proved(text=text, value=False, certificate=POINTS)
    if breaks:
        reason = f"With {weights}, in {evidence.dtype}, it fails at {breaks:,} of {count:,} points."
        widen = "Widen the bounds, or use a wider number type."
        return unknown(reason=reason, remedy=_remedy(evidence) if box else widen)
    stated = statement[0].upper() + statement[1:]
    if box is None:
        earlier = "" if is_check else f" Before the edit, {broke:,} broke this."
        return proved(text=f"{stated}.{earlier}", value=True, certificate=POINTS)
    axes = evidence.outcome.trees[number]
    if OPEN in axes:
        reason = (
            f"No counterexample was found. The search stopped with {_settled_words(axes)} of the box settled."
        )
        return unknown(reason=reason, remedy=_remedy(evidence) + _SLIVER * (settled_share(axes) > 0.999))
    cells = np.count_nonzero(axes == SETTLED)
    earlier = "" if is_check else f" Before, {broke:,} of {count:,} sampled points broke this."
    text = f"{stated} ({cells:,} {'cell' if cells == 1 else 'cells'}).{earlier}"
    return proved(text=text, value=True, certificate=CELLS)


def settled_share(axes: np.ndarray) -> float:
    """Return the share of a box's volume that its settled cells have."""
    share, size, count, start = 0.0, 1.0, 1, 0
    while count:
        level = axes[start : (start := start + count)]
        share += size * np.count_nonzero(level == SETTLED)
        size, count = size / 2, 2 * int(np.count_nonzero(level >= 0))
    return float(share)


def details(evidence: Evidence, number: int) -> Iterator[Claim]:
    """Yield how much of a box is settled, and how complete attributions are."""
    id, reading = f"constraints/{number}", evidence.outcome.after[number - 1]
    if (axes := evidence.outcome.trees.get(number)) is not None:
        text = f"Constraint {number} is shown to hold on {_settled_words(axes)} of its box, by volume."
        yield Proved(id=f"{id}/settled", text=text, value=settled_share(axes), certificate=CELLS, detail=True)
    if isinstance(evidence.problem.constraints[number - 1], Attribution):
        gap, share = float(reading.raw[:, 0].abs().max()), float(reading.incompleteness.max())
        text = f"The attributions of constraint {number} add up to the change in the output to within"
        yield Proved(
            id=f"{id}/completeness", text=f"{text} {gap:.2f}.", value=gap, certificate=POINTS, detail=True
        )
        yield Proved(
            id=f"{id}/completeness_share",
            text=f"{text} {max(share, COMPLETE):.0%} of it.",
            value=share,
            certificate=POINTS,
            detail=len(evidence.problem.constraints) > _MOST_SHOWN,
        )


def _settled_words(axes: np.ndarray) -> str:
    """Round down, so that a box with an open cell never reads as whole."""
    return "all" if OPEN not in axes else f"{min(int(1000 * settled_share(axes)), 999) / 10:g}%"


def _remedy(evidence: Evidence) -> str:
    if evidence.task == "train":
        return 'Raise --time-limit, train with `against = "bounds"` or more steps, or shrink the box.'
    return "Raise --time-limit, shrink the box, or train the network under the constraint."


def _counterexample(evidence: Evidence, number: int) -> str:
    constraint, names = evidence.problem.constraints[number - 1], evidence.problem.names
    (point, span), (reading, outputs) = evidence.outcome.counterexamples[number], evidence.witnesses[number]
    assert isinstance(constraint, Derivative)
    worst = (reading.values - reading.low).minimum(reading.high - reading.values)[0].argmin()
    place = Box(low=point, high=point).words(names) if len(names) <= 12 else "the point in the table"
    text = f"With {place}, the derivative is {reading.values[0, worst]:.3g}."
    if span and isinstance(constraint, Monotone):
        name = names[main_axis(constraint, names)]
        text += f" As {name} goes from {span[0]:g} to {span[1]:g} there,"
        text += f" the output changes by {outputs[1] - outputs[0]:+.3g}."
    return text
