"""From readings of the base and the patched model to claims and tables, for the method and the checker."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import torch

from proofglass.core.blocks import Section
from proofglass.core.claims import Claim, Proved, Unknown
from proofglass.models.patch import Change, changed
from proofglass.repair.gradients.cells import box_system, leaves_of, settled
from proofglass.repair.gradients.constraints import Attribution, box_of
from proofglass.repair.gradients.cost import cost_of
from proofglass.repair.gradients.enclosure import Enclosure
from proofglass.repair.gradients.problem import Problem
from proofglass.repair.gradients.readings import Reading
from proofglass.repair.gradients.sections import sections_for

_POINTS = "tables/points.parquet"
_RECHECK = "checked by autograd on the patched weights, in {}"
_BETWEEN = "nothing is claimed between or beyond the given inputs"
_REAL = "over a box, the patched weights are evaluated in real arithmetic, and both sides of a kink count"


@dataclass(frozen=True, eq=False)
class Evidence:
    claims: list[Claim]
    tables: dict[str, dict[str, list[Any]]]
    sections: list[Section]


def gather(
    model: Any,
    problem: Problem,
    changes: Mapping[str, Change],
    before: Sequence[Reading],
    after: Sequence[Reading],
    trees: Mapping[int, Sequence[int]],
) -> Evidence:
    """Judge an edit. `model` is the base, and `trees` are the partitions of the boxes."""
    dtype = str(next(model.parameters()).dtype).removeprefix("torch.")
    old = {name: model.get_parameter(name).detach() for name in changes}
    with changed(model, changes):
        size = _size([model.get_parameter(name).detach() - weight for name, weight in old.items()], list(old))
        enclosure = Enclosure(model, problem.inputs) if trees else None
    each = [
        _judge(
            problem, number, before[number - 1], after[number - 1], enclosure, trees.get(number, ()), dtype
        )
        for number in range(1, len(problem.constraints) + 1)
    ]
    costs, cost_tables = cost_of(model, changes, problem)
    tables = {"points": _points_table(problem, before, after), **cost_tables}
    if trees:
        tables["cells"] = {
            "constraint": [number for number, axes in trees.items() for _ in axes],
            "cell": [cell for axes in trees.values() for cell in range(len(axes))],
            "axis": [axis for axes in trees.values() for axis in axes],
        }
    claims = [_verdict(problem, each, dtype), *each, *costs, size, *_gaps(problem, after)]
    return Evidence(claims, tables, sections_for(model, problem, changes, before, after))


def _judge(
    problem: Problem,
    number: int,
    before: Reading,
    after: Reading,
    enclosure: Enclosure | None,
    tree: Sequence[int],
    dtype: str,
) -> Claim:
    constraint: Any = problem.constraints[number - 1]
    box, count = box_of(constraint), len(after.values)
    broke, breaks = (count - int((reading.slack >= 0).sum()) for reading in (before, after))
    scope = "Over the whole box" if box else f"At all {count:,} inputs" if count > 1 else "At its one input"
    statement = f"{scope}, {constraint.words(problem.names)}"
    common: dict[str, Any] = {"id": f"constraints/{number}", "detail": len(problem.constraints) > 6}
    doubt = f"Not shown: {statement[0].lower()}{statement[1:]}."
    if breaks:
        reason = f"After rounding to {dtype}, it fails at {breaks:,} of {count:,} points."
        return Unknown(
            **common, text=doubt, reason=reason, remedy="Widen the bounds, or use a wider number type."
        )
    assumptions = [_RECHECK.format(dtype), _REAL if box else _BETWEEN]
    if box is None:
        text = f"{statement}. Before the edit, {broke:,} broke this."
        return Proved(**common, text=text, value=True, certificate=_POINTS, assumptions=tuple(assumptions))
    assert enclosure is not None
    assumptions.append(f"the box is {box.words(problem.names)}")
    holds = settled(
        enclosure, *leaves_of(box, tree), box_system(constraint, problem.names), constraint.output
    )
    if not holds.all():
        reason = f"It holds on a sample, but {(~holds).sum():,} of {len(holds):,} cells stayed open."
        return Unknown(
            **common, text=doubt, reason=reason, remedy="Shrink the box, or let fewer inputs vary."
        )
    text = f"{statement} ({len(holds):,} cells). Before, {broke:,} of {count:,} sampled points broke this."
    return Proved(
        **common, text=text, value=True, certificate="tables/cells.parquet", assumptions=tuple(assumptions)
    )


def _verdict(problem: Problem, each: Sequence[Claim], dtype: str) -> Claim:
    if open_ones := [claim.id for claim in each if isinstance(claim, Unknown)]:
        return Unknown(
            id="constraints",
            text="The patch is not shown to meet every constraint.",
            reason=f"Still open: {', '.join(open_ones)}.",
            remedy="See each of those claims.",
        )
    boxes = sum(box_of(constraint) is not None for constraint in problem.constraints)
    scopes = {"at the given inputs only": len(each) - boxes, "over a whole box": boxes}
    counted = ", and ".join(f"{count} {scope}" for scope, count in scopes.items() if count)
    return Proved(
        id="constraints",
        text=f"With the patch, in {dtype}, every constraint holds: {counted}.",
        value=True,
        certificate="patch.safetensors",
        assumptions=tuple(dict.fromkeys(a for claim in each for a in getattr(claim, "assumptions", ()))),
    )


def _size(differences: Sequence[torch.Tensor], names: Sequence[str]) -> Claim:
    moved = torch.cat([torch.zeros(1), *(d[d != 0].cpu() for d in differences)]).double().abs()
    return Proved(
        id="edit/size",
        text=f"The patch changes {len(moved) - 1:,} weights"
        + (f", in {', '.join(names)}." if names else "."),
        value={"l1": float(moved.sum()), "l2": float(moved.norm()), "linf": float(moved.max())},
        certificate="patch.safetensors",
        detail=True,
    )


def _gaps(problem: Problem, after: Sequence[Reading]) -> list[Claim]:
    return [
        Proved(
            id=f"constraints/{number}/completeness",
            text=f"The attributions of constraint {number} add up to the change in the output to within "
            f"{reading.raw.abs().max():.3f}. If that is too loose, raise `steps`.",
            value=float(reading.raw.abs().max()),
            certificate=_POINTS,
            detail=len(problem.constraints) > 6,
        )
        for number, (constraint, reading) in enumerate(zip(problem.constraints, after, strict=True), 1)
        if isinstance(constraint, Attribution)
    ]


def _points_table(
    problem: Problem, before: Sequence[Reading], after: Sequence[Reading]
) -> dict[str, list[Any]]:
    table: dict[str, list[Any]] = {"constraint": [], "row": [], "slack_before": [], "slack_after": []}
    for number, (constraint, old, new) in enumerate(zip(problem.constraints, before, after, strict=True), 1):
        rows = problem.rows(constraint)
        table["constraint"] += [number] * len(rows)
        table["row"] += rows
        for column, reading in (("slack_before", old), ("slack_after", new)):
            table[column] += [None if math.isinf(slack) else slack for slack in reading.slack.tolist()]
    return table
