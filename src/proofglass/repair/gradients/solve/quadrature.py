"""Choosing the nodes of Integrated Gradients, by halving the panels of the path on which the sum is furthest off.

On a language model the output jumps by tens of logits within a thousandth of the path, where no even rule has nodes.
The output at a panel's two ends says exactly what its sum should be.
"""

from collections.abc import Sequence

import numpy as np
import torch
from torch.nn import Module

from proofglass.core.progress import progress
from proofglass.repair.gradients.model.calling import batches
from proofglass.repair.gradients.model.constraints import Attribution, Floats
from proofglass.repair.gradients.model.paths import COMPLETE, NODES_IN_A_PANEL, EmbeddingPath, rule
from proofglass.repair.gradients.model.problem import Problem
from proofglass.repair.gradients.model.readings import Panels, Reading, explained, targets_of

AIM = COMPLETE / 2
"""For the sum of the panels' errors, so that none hides another. The rest is room for the edit."""
MOST_NODES = 2048
_FINEST = 2.0**-17
"""In a narrower panel, float32 hardly tells the nodes apart, and halving would only chase its rounding."""
_FIRST_EDGES = np.linspace(0, 1, 5)


def choose_panels(model: Module, problem: Problem) -> Panels:
    """Return the edges of each row's panels, for every attribution that names no number of nodes."""
    found = {}
    for number, constraint in enumerate(problem.constraints, 1):
        if isinstance(constraint, Attribution) and constraint.steps is None:
            with explained(problem, number):
                targets = targets_of(model, problem.points(constraint), constraint)
                found[number] = [
                    _refine(
                        EmbeddingPath(model, tokens, constraint), constraint, int(targets[rows]), _FIRST_EDGES
                    )
                    for rows, tokens in batches(model, problem.points(constraint))
                ]
    return found


def finer_panels(model: Module, problem: Problem, readings: Sequence[Reading]) -> Panels | None:
    """Return panels that suit an edited model too. None if its readings need, or can get, no finer ones."""
    found, is_finer = {}, False
    for number, (constraint, reading) in enumerate(zip(problem.constraints, readings, strict=True), 1):
        if isinstance(constraint, Attribution) and constraint.steps is None:
            found[number] = panels = list(reading.panels)
            for row, (_, tokens) in enumerate(batches(model, problem.points(constraint))):
                if reading.incompleteness[row] >= COMPLETE:
                    path = EmbeddingPath(model, tokens, constraint)
                    panels[row] = _refine(path, constraint, int(reading.targets[row]), panels[row])
                    is_finer |= len(panels[row]) > len(reading.panels[row])
    return found if is_finer else None


def _refine(path: EmbeddingPath, constraint: Attribution, target: int, edges: Floats) -> Floats:
    levels: dict[float, float] = {}
    errors: dict[tuple[float, float], float] = {}
    starts, ends = edges[:-1], edges[1:]
    with progress("Choosing nodes") as advance:
        while True:
            unseen = sorted({*starts, *ends} - levels.keys())
            levels |= zip(unseen, path.levels(torch.tensor(unseen), target).tolist(), strict=True)
            nodes, weights = rule(constraint, starts, ends)
            sums = (path.rates(nodes.flatten(), target).sum(dim=1).view_as(weights) * weights).sum(dim=1)
            for start, end, total in zip(starts, ends, sums.tolist(), strict=True):
                errors[start, end] = (
                    abs(total - (levels[end] - levels[start])) if end - start > _FINEST else 0
                )
            advance(nodes.numel())
            worst = sorted(filter(errors.get, errors), key=errors.__getitem__)[-2:]
            has_room = (len(errors) + len(worst)) * NODES_IN_A_PANEL <= MOST_NODES
            if not (has_room and sum(errors.values()) > AIM * abs(levels[1] - levels[0])):
                return np.array(sorted(levels))
            for panel in worst:
                del errors[panel]
            low, high = np.transpose(worst)
            starts, ends = np.concatenate([low, (low + high) / 2]), np.concatenate([(low + high) / 2, high])
