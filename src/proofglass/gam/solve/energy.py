"""Whether a sum of single and pairwise tables can fall below a bar: branch and bound on dual bounds.

Moving mass between a pair's table and its two single tables leaves every total as it was. Once no pair table
is negative, the single tables' minima bound the total from below. The moves are those of MPLP (Globerson and
Jaakkola, 2007), in integers, so that they are exact.
"""

import time

import numpy as np

from proofglass.gam.model.structure import Amount, Amounts, Ints
from proofglass.gam.solve.scores import Bar, NearTie

_SWEEPS = 30
Edges = dict[tuple[int, int], Amounts]
_Node = tuple[list[Amounts], Edges, list[Ints]]


class OutOfTime(Exception):
    """The time limit ended a search."""


def find_loss(
    start: Amount, singles: list[Amounts], edges: Edges, bar: Bar, deadline: float
) -> list[int] | None:
    """Return a cell for each table with which the total is lost, or None if every choice keeps it."""
    stack: list[_Node] = [(list(singles), dict(edges), [np.arange(len(table)) for table in singles])]
    while stack:
        singles, edges, cells = stack.pop()
        previous = None
        for sweep in range(_SWEEPS + 1):
            _shift(singles, edges)
            choice = [int(table.argmin()) for table in singles]
            floor = start + sum(table[c] for table, c in zip(singles, choice, strict=True))
            if bar.kept(floor):
                break
            total = floor + sum(table[choice[i], choice[j]] for (i, j), table in edges.items())
            if bar.lost(total):
                return [int(own[c]) for own, c in zip(cells, choice, strict=True)]
            if not bar.kept(total):
                raise NearTie
            keep = [np.flatnonzero(~bar.kept(floor + table - table.min())) for table in singles]
            singles, edges, cells = _restrict((singles, edges, cells), dict(enumerate(keep)))
            if all(len(singles[i]) == 1 for edge in edges for i in edge):
                break
            if time.monotonic() > deadline:
                raise OutOfTime
            slow = previous is not None and 12 * (floor - previous) <= bar.slack + bar.gap - floor
            if slow or sweep == _SWEEPS:
                stack += _branch((singles, edges, cells))
                break
            previous = floor
    return None


def _shift(singles: list[Amounts], edges: Edges) -> None:
    for (i, j), table in edges.items():
        joint = table + singles[i][:, None] + singles[j]
        singles[i], singles[j] = joint.min(axis=1) // 2, joint.min(axis=0) // 2
        edges[i, j] = joint - singles[i][:, None] - singles[j]


def _restrict(node: _Node, keep: dict[int, Ints]) -> _Node:
    singles, edges, cells = list(node[0]), dict(node[1]), list(node[2])
    keep = {i: kept for i, kept in keep.items() if len(kept) < len(singles[i])}
    for i, kept in keep.items():
        singles[i], cells[i] = singles[i][kept], cells[i][kept]
    for (i, j), table in edges.items():
        table = table[keep[i]] if i in keep else table
        edges[i, j] = table[:, keep[j]] if j in keep else table
    return singles, edges, cells


def _branch(node: _Node) -> list[_Node]:
    """Split the table that has the most undecided neighbours. The better half is returned last."""
    singles, edges, _ = node
    weight = np.zeros(len(singles))
    for (i, j), table in edges.items():
        weight[[i, j]] += (np.array(table.shape) > 1) * (1e-3 + (min(table.shape) > 1))
    unit = int(weight.argmax())
    order = np.argsort(singles[unit], kind="stable")
    best = max(1, len(order) // 3)
    return [_restrict(node, {unit: half}) for half in (order[best:], order[:best])]
