"""How far a guarantee reaches: the data that a box holds, and how often a constraint breaks elsewhere."""

from collections.abc import Iterator
from itertools import compress

import numpy as np
import torch

from proofglass.core.claims import Claim, Proved
from proofglass.repair.gradients.findings.cost import rate
from proofglass.repair.gradients.model.constraints import Box
from proofglass.repair.gradients.model.elsewhere import PLACES, broken, fresh_rows, is_inside, within_ends
from proofglass.repair.gradients.model.evidence import Evidence
from proofglass.repair.gradients.model.problem import Problem, boxes_of

_FEW_INPUTS = 12


def rows_inside(problem: Problem, box: Box) -> tuple[int, int]:
    """Count the inputs and held-out rows that are in a box, and all of them."""
    inside = torch.cat([is_inside(box, rows) for rows in (problem.inputs, fresh_rows(problem))])
    return int(inside.sum()), len(inside)


def scope_claims(evidence: Evidence) -> Iterator[Claim]:
    problem = evidence.problem
    for number, constraint in boxes_of(problem).items():
        if problem.has_data and constraint.over:
            inside, rows = rows_inside(problem, constraint.over)
            yield Proved(
                id=f"constraints/{number}/data_inside",
                text=f"The box of constraint {number} holds {inside:,} of the {rows:,} rows of data.",
                value=inside / rows,
                certificate="inputs/problem.safetensors",
                detail=True,
            )
    for (number, place), slacks in evidence.elsewhere.items():
        what = (
            f"that the mark of constraint {number} changes"
            if place == "swayed"
            else f"that break constraint {number}"
        )
        id, text = f"constraints/{number}/{place}", f"Share of {PLACES[place]} {what}"
        if evidence.task == "check":
            yield rate(id, text, broken(slacks.after), detail=True)
        else:
            yield rate(f"{id}/before", f"{text}, before the edit", broken(slacks.before), detail=True)
            yield rate(f"{id}/after", f"{text}, after the edit", broken(slacks.after), detail=True)


def box_sentences(problem: Problem) -> Iterator[str]:
    """Name each box once, with the share of the data that it holds."""
    boxes: dict[bytes, tuple[Box, list[int]]] = {}
    for number, constraint in boxes_of(problem).items():
        if box := constraint.over:
            boxes.setdefault(box.low.tobytes() + box.high.tobytes(), (box, []))[1].append(number)
    for box, numbers in boxes.values():
        whose = f" of constraint {' and '.join(map(str, numbers))}" if len(boxes) > 1 else ""
        yield f"The box{whose} is {_box_words(problem, box)}."
        inside, rows = rows_inside(problem, box)
        if not problem.has_data:
            yield "No data was given to compare it with."
        elif 0 < inside < rows:
            yield f"It holds {inside:,} of the {rows:,} rows of data ({min(max(inside / rows, 0.001), 0.999):.1%})."
        else:
            yield f"It holds {'all' if inside else 'none of the'} {rows:,} rows of data."


def _box_words(problem: Problem, box: Box) -> str:
    """Of many inputs, name those that the box does not cover, since the guarantee stops there."""
    if not problem.has_data or box.low.size <= _FEW_INPUTS:
        return box.words(problem.names)
    covered = within_ends(box, problem.inputs).all(dim=0).numpy()
    if covered.all():
        return f"at least as wide as the inputs in all {len(covered):,} features"
    cut = Box(low=box.low.ravel()[~covered], high=box.high.ravel()[~covered])
    rest = f", and at least as wide as the inputs in the other {covered.sum():,}" if covered.any() else ""
    return cut.words(list(compress(problem.names, ~covered))) + rest


def elsewhere_sentences(evidence: Evidence) -> Iterator[str]:
    """Give the worst constraint for each kind of place."""
    for place, name in PLACES.items():
        found = {number: slacks for (number, its), slacks in evidence.elsewhere.items() if its == place}
        if not found:
            continue
        number = max(found, key=lambda number: broken(found[number].after).mean())
        before, after = (broken(slack) for slack in found[number])
        count = f"{after.sum():,.0f} of {len(after):,} {name}"
        earlier = "" if evidence.task == "check" else f", against {before.sum():,.0f} before"
        if place == "swayed":
            yield f"The mark changes {count}{earlier}."
        elif after.any():
            yield f"Constraint {number} breaks on {count} ({after.mean():.1%}){earlier}."
        else:
            yield f"No constraint breaks on {len(after):,} {name}."


def scope_warnings(evidence: Evidence) -> Iterator[str]:
    problem = evidence.problem
    for number, constraint in boxes_of(problem).items():
        inside, rows = (
            rows_inside(problem, constraint.over) if constraint.over and problem.has_data else (1, 1)
        )
        if inside < rows / 2:
            yield f"Most of the data is outside the box of constraint {number}, and nothing is proved there."
    for (number, place), slacks in evidence.elsewhere.items():
        before, after = map(broken, slacks)
        # More than chance would give, among the points at which the two differ.
        if place != "swayed" and after.sum() - before.sum() > 2 * np.sqrt(np.abs(after - before).sum()):
            yield (
                f"The edit made constraint {number} break on more {PLACES[place]}: "
                f"{after.mean():.1%}, up from {before.mean():.1%}."
            )
