"""Whether a margin stays on its side whatever each group chooses, by bounds and by splitting the choices."""

from collections.abc import Callable, Iterator
from dataclasses import replace

import numpy as np

from proofglass.gam.checker.numbers import Arithmetic, Margins, TooClose
from proofglass.gam.model.decision import Side
from proofglass.gam.model.structure import Floats


def always_holds(numbers: Arithmetic, side: Side, margins: Margins, tick: Callable[[], None]) -> bool:
    """Return whether the side holds for every choice, or raise `TooClose`."""
    previous_floor = None
    for _ in range(30 if numbers.error else 6):
        tick()
        start, singles, joint = margins = _balanced(margins)
        numbers = replace(numbers, error=numbers.error * 1.02)  # Each pass rounds a little more.

        # No joint table is negative, so the single tables' minima are a floor under every choice.
        floor = start + sum(table.min() for table in singles)
        if numbers.holds(floor, side):
            return True

        # Those minima are a choice too, and may be a counterexample.
        lowest = [table.argmin() for table in singles]
        attained = floor + sum(table[lowest[g], lowest[h]] for (g, h), table in joint.items())
        if numbers.fails(attained, side):
            return False
        if not numbers.holds(attained, side):
            raise TooClose

        # A choice that by itself lifts the floor onto the side is part of no counterexample.
        lifts = [table - table.min() for table in singles]
        doubtful = [(lift == 0) | np.logical_not(numbers.holds(floor + lift, side)) for lift in lifts]
        margins = margins.only(doubtful)
        entanglement = _entanglement(margins)
        if not entanglement.any():
            return True  # The joint tables are constants now, so the choice tried above was the worst.
        if previous_floor is not None and 10 * (floor - previous_floor) <= numbers.error - floor:
            break  # The floor rises too slowly.
        previous_floor = floor
    halves = _halves(margins, int(entanglement.argmax()))
    return all(always_holds(numbers, side, half, tick) for half in halves)


def _balanced(margins: Margins) -> Margins:
    """Move amounts between tables so that every total stays as it is, and no joint table is negative."""
    singles, joint = list(margins.singles), {}
    for (g, h), table in margins.joint.items():
        both = singles[g][:, None] + table + singles[h]
        singles[g], singles[h] = both.min(axis=1) / 2, both.min(axis=0) / 2
        joint[g, h] = both - singles[g][:, None] - singles[h]
    return Margins(margins.start, singles, joint)


def _entanglement(margins: Margins) -> Floats:
    """Weigh each group by the joint tables in which it still has several choices."""
    weights = np.zeros(len(margins.singles))
    for edge, table in margins.joint.items():
        weights[list(edge)] += np.array(table.shape) // 2 * table.size
    return weights


def _halves(margins: Margins, split: int) -> Iterator[Margins]:
    """Yield the margins with the lower half of one group's choices, and with the rest."""
    table = margins.singles[split]
    lower = np.argsort(np.argsort(table)) < len(table) // 2
    for half in (lower, ~lower):
        yield margins.only([half if g == split else slice(None) for g in range(len(margins.singles))])
