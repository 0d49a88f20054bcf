"""Whether changing one unit alone can ever change the outcome."""

import math
import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np

from proofglass.gam.model.decision import Side
from proofglass.gam.model.evidence import ROUNDED
from proofglass.gam.model.sampling import InputSampler
from proofglass.gam.model.structure import Amount, Amounts, Floats, Ints, Mask
from proofglass.gam.solve.enumeration import MOST_INPUTS, every_input
from proofglass.gam.solve.monotone import any_input, steepest_fall
from proofglass.gam.solve.reasons import Reasoner
from proofglass.gam.solve.scores import ScaledScores
from proofglass.gam.solve.units import Unit, weightings

_MOST_SUMS = 4_000_000
_WALKERS = 128


@dataclass(frozen=True)
class WitnessOrProof:
    """A witness as `[feature, 2]`, or the name of the proof that there is none, or neither."""

    witness: Floats | None = None
    proof: str | None = None
    certificate: Sequence[int] = ()
    """For trees, the splits of the proof."""


def falls(
    scores: ScaledScores, u: int, sides: Sequence[Side], proof: str, *, with_missing: bool = False
) -> WitnessOrProof:
    """Find a fall of any side as the unit rises. One within the model's rounding is no witness."""
    rounding = scores.exact.number([scores.model.rounding])[0]
    deepest: Amount = 0
    for side in sides:
        fall = steepest_fall(scores, u, side, with_missing=with_missing)
        if fall.depth > rounding:
            return WitnessOrProof(fall.witness)
        deepest = max(deepest, fall.most)
    return WitnessOrProof(proof=None if deepest > rounding else ROUNDED if deepest else proof)


def moves_the_score(scores: ScaledScores, u: int) -> WitnessOrProof:
    unit = scores.units[u]
    if unit.extremes:
        witness = any_input(scores)[:, None].repeat(2, axis=1)
        witness[list(unit.features)] = unit.points[:, :2]
        moved = np.ptp(scores.exact.total(witness), axis=0) > scores.exact.number([scores.model.rounding])
        return WitnessOrProof(witness if moved.any() else None)
    return falls(scores, u, every_direction(scores.model.outputs), "constant term", with_missing=True)


def every_direction(outputs: int) -> list[Side]:
    return [Side(weights, 0.0, False) for weights in weightings(outputs)]


def decides(scores: ScaledScores, u: int, seconds: float, seed: int) -> WitnessOrProof:
    deadline = time.monotonic() + seconds
    if (moved := moves_the_score(scores, u)).proof:
        return moved
    model, units = scores.model, scores.units
    if model.trees is not None:  # The unit is their offset.
        return WitnessOrProof(by_walking(scores, u, deadline, seed))
    if model.outputs == 1 and not model.pairs and not any(unit.extremes for unit in units):
        # Bisection ends on the very edge of what fits, so a converted model is first asked for room to spare.
        spare = np.ptp(scores.alone(units[u])) // 4
        for room in (spare, 4 * scores.slack) if model.rounding else ():
            if is_witness(scores, (found := _by_sums(scores, u, deadline, room)).witness):
                return found
        for arithmetic in (scores,) if model.rounding else (scores, scores.exact):
            found = _by_sums(arithmetic, u, deadline)
            if found.proof or is_witness(scores, found.witness):
                return found
    elif all(unit.complete for unit in units) and math.prod(unit.size for unit in units) <= MOST_INPUTS:
        order = [*units[:u], *units[u + 1 :], units[u]]
        columns = every_input(order, [unit.points for unit in order])
        witness = _straddling(scores, columns, units[u].size)
        if witness is not None or not scores.in_doubt(scores.total(columns)).any():
            return WitnessOrProof(witness, "enumeration" if witness is None else None)
    everything = np.ones((1, len(units)), dtype=bool)
    if Reasoner(scores, seconds / 2).sufficiency(any_input(scores)[:, None], everything).verdicts[0] == 1:
        return WitnessOrProof(proof="constant outcome")
    return WitnessOrProof(by_walking(scores, u, deadline, seed))


def is_witness(scores: ScaledScores, pair: Floats | None) -> bool:
    return pair is not None and _straddling(scores, pair, 2) is not None


def _straddling(
    scores: ScaledScores, columns: Floats, size: int, totals: Amounts | None = None
) -> Floats | None:
    """Find two outcomes within one run of `size` columns."""
    totals = scores.total(columns) if totals is None else totals
    outcomes = scores.outcomes(columns, totals).reshape(-1, size)
    is_sure = ~scores.in_doubt(totals).reshape(-1, size)
    firsts = np.arange(0, outcomes.size, size) + is_sure.argmax(axis=1)
    differs = np.flatnonzero(is_sure & (outcomes != outcomes.ravel()[firsts, None]))
    return columns[:, [firsts[differs[0] // size], differs[0]]] if len(differs) else None


def by_walking(scores: ScaledScores, u: int, deadline: float, seed: int) -> Floats | None:
    """Move random inputs towards the boundary, trying the unit's points at each."""
    unit, generator = scores.units[u], np.random.default_rng(seed)
    sampler = InputSampler(scores.model, None, _WALKERS, seed)
    own = scores.alone(unit)
    tried = np.unique(
        [*own.argmin(axis=0), *own.argmax(axis=0), *np.linspace(0, unit.size - 1, 12).astype(int)]
    )
    inputs, distance = sampler.draw(0), np.full(_WALKERS, np.inf)
    for turn in range(1, 400):
        fresh = sampler.draw(turn)
        for other in scores.units:
            # Half the moves go to the unit's points, where rare bins are as likely as common ones.
            chosen = generator.integers(other.size, size=_WALKERS // 2)
            fresh[list(other.features), ::2] = other.points[:, chosen]
        moved = np.arange(len(scores.units))[:, None] == generator.integers(len(scores.units), size=_WALKERS)
        trial = np.where(sampler.by_feature(moved), fresh, inputs)
        columns = trial.repeat(len(tried), axis=1)
        columns[list(unit.features)] = np.tile(unit.points[:, tried], _WALKERS)
        totals = scores.total(columns)
        if (witness := _straddling(scores, columns, len(tried), totals)) is not None:
            return witness
        if time.monotonic() > deadline:
            break
        lead = scores.lead(totals).reshape(_WALKERS, -1).min(axis=1)
        inputs, distance = np.where(lead <= distance, trial, inputs), np.minimum(lead, distance)
    return None


def _by_sums(scores: ScaledScores, u: int, deadline: float, room: int = 0) -> WitnessOrProof:
    """Track the sums that the other units can reach, as intervals.

    The unit decides when their sum falls in a window as wide as its own range. Such a window cannot fit in a
    narrower gap, so closing those gaps loses nothing, and the intervals soon merge into a few.
    With `room`, the window is that much narrower at each end, and only a witness means anything.
    """
    unit = scores.units[u]
    own = scores.alone(unit)[:, 0]
    base, bar = scores.number(scores.model.intercept)[0], scores.number([scores.decision.bar])[0]
    least, most = own.min() + room, own.max() - room

    def meets(low: Amounts, high: Amounts) -> Mask:
        ends = (low + base + least - scores.slack, high + base + most + scores.slack)
        below, above = (scores.decision.outcomes(end.reshape(-1, 1), bar) for end in ends)
        return ((below == 0) & (above == 1)).reshape(low.shape)

    others = [(other, *_stretches(scores, other)) for other in scores.units if other is not unit]
    others.sort(key=lambda entry: entry[2].max() - entry[2].min())
    reachable = [scores.zeros(1, 2)]
    to_come = np.array([sum(ends.min() for *_, ends in others), sum(ends.max() for *_, ends in others)])
    for *_, ends in others:
        if len(reachable[-1]) * len(ends) > _MOST_SUMS or time.monotonic() > deadline:
            return WitnessOrProof()
        to_come = to_come - [ends.min(), ends.max()]
        sums = (reachable[-1][:, None] + np.sort(ends)).reshape(-1, 2)
        sums = sums[meets(*(sums + to_come).T)]
        reachable.append(_merged(sums, max(most - least, 0)))
    if not meets(*reachable[-1].T).any():
        return WitnessOrProof(proof="reachable sums")
    witness, fixed = np.empty((len(scores.model.features), 2)), 0
    witness[unit.features[0]] = unit.points[0, [own.argmin(), own.argmax()]]
    for (other, values, ends), before in zip(reversed(others), reversed(reachable[:-1]), strict=True):

        def fits(ends: Amounts, shifted: Amounts = before + fixed) -> Mask:
            return np.asarray(meets(*(shifted[:, None] + np.sort(ends)).T).any(axis=1))

        value = _narrowed(scores, other, values[fits(ends).argmax()], fits)
        witness[other.features[0]] = value
        fixed += scores.alone(other, np.array([[value]]))[0, 0]
    return WitnessOrProof(witness)


def _stretches(scores: ScaledScores, unit: Unit) -> tuple[Floats, Amounts]:
    """Return `[stretch, 2]` values and scores. Between a stretch's ends the score is monotone."""
    index: Ints = np.arange(unit.size).repeat(2) if unit.complete else np.arange(unit.size + unit.size % 2)
    index = index.clip(max=unit.size - 1).reshape(-1, 2)
    return unit.points[0][index], scores.alone(unit)[:, 0][index]


def _merged(intervals: Amounts, gap: Amount) -> Amounts:
    if not len(intervals):
        return intervals
    intervals = intervals[np.argsort(intervals[:, 0], kind="stable")]
    reach = np.maximum.accumulate(intervals[:, 1])
    breaks = np.flatnonzero(intervals[1:, 0] - reach[:-1] > gap)
    return np.column_stack([intervals[np.append(0, breaks + 1), 0], reach[np.append(breaks, -1)]])


def _narrowed(scores: ScaledScores, unit: Unit, stretch: Floats, fits: Callable[[Amounts], Mask]) -> float:
    """Bisect a stretch down to one value that still fits."""
    low, high = stretch
    integer = scores.model.features[unit.features[0]].domain.integer
    for _ in range(80):
        if not low < high:
            break
        middle = np.floor(low / 2 + high / 2) if integer else min(low / 2 + high / 2, np.nextafter(high, low))
        if fits(scores.alone(unit, np.array([[low, middle]])).T)[0]:
            high = middle
        else:
            low = middle + 1 if integer else np.nextafter(middle, high)
    return float(low)
