"""From the evidence of an edit to its claims, tables and sections."""

import math
from collections.abc import Sequence

from proofglass.core.claims import Claim, Proved, Unknown
from proofglass.core.findings import Columns, Findings
from proofglass.repair.gradients.findings.cost import cost_claims, unseen_rows
from proofglass.repair.gradients.model.constraints import Attribution, box_of
from proofglass.repair.gradients.model.evidence import Evidence
from proofglass.repair.gradients.model.problem import Problem
from proofglass.repair.gradients.model.readings import Reading
from proofglass.repair.gradients.sections import sections_for

_POINTS = "tables/points.parquet"
_RECHECK = "checked by autograd on the patched weights, in {}"
_BETWEEN = "nothing is claimed between or beyond the given inputs"
_REAL = "over a box, the patched weights are evaluated in real arithmetic, and both sides of a kink count"


def of_patch(evidence: Evidence, *, trained: bool) -> Findings:
    problem, outcome = evidence.problem, evidence.outcome
    each = [_judge(evidence, number) for number in range(1, len(problem.constraints) + 1)]
    tables: dict[str, Columns] = {"points": _points_table(problem, outcome.before, outcome.after)}
    if evidence.held_out:
        tables["held_out"] = {"row": range(len(evidence.held_out["drift"])), **evidence.held_out}
    if trees := outcome.trees:
        tables["cells"] = {
            "constraint": [number for number, axes in trees.items() for _ in axes],
            "cell": [cell for axes in trees.values() for cell in range(len(axes))],
            "axis": [axis for axes in trees.values() for axis in axes],
        }
    unseen = unseen_rows(problem)
    overlap = f"{(~unseen).sum():,} of the held-out rows are among the inputs, and are left out of the cost."
    layer = min(outcome.changes, default="").rpartition(".")[0]
    return Findings(
        title="Training under hard constraints" if trained else f"An edit of layer {layer}".strip(),
        claims=[
            _verdict(problem, each, evidence.dtype),
            *each,
            *cost_claims(evidence.held_out, unseen, is_edited=len(evidence.moved) > 0),
            _size(evidence),
            *_gaps(problem, outcome.after),
        ],
        tables=tables,
        sections=sections_for(evidence),
        warnings=[] if unseen.all() else [overlap],
    )


def _judge(evidence: Evidence, number: int) -> Claim:
    problem, dtype, constraint = evidence.problem, evidence.dtype, evidence.problem.constraints[number - 1]
    before, after = evidence.outcome.before[number - 1], evidence.outcome.after[number - 1]
    box, count = box_of(constraint), len(after.values)
    broke, breaks = (count - int((reading.slack >= 0).sum()) for reading in (before, after))
    scope = "Over the whole box" if box else f"At all {count:,} inputs" if count > 1 else "At its one input"
    statement = f"{scope}, {constraint.words(problem.names)}"
    id, detail = f"constraints/{number}", len(problem.constraints) > 6
    doubt = f"Not shown: {statement[0].lower()}{statement[1:]}."
    if breaks:
        reason = f"With the patch, in {dtype}, it fails at {breaks:,} of {count:,} points."
        return Unknown(
            id=id,
            detail=detail,
            text=doubt,
            reason=reason,
            remedy="Widen the bounds, or use a wider number type.",
        )
    if box is None and (unknown := after.unknown):
        return Unknown(
            id=id,
            detail=detail,
            text=doubt,
            reason=f"Autograd meets the bounds, but the model uses {unknown}, where that may be no derivative.",
            remedy="Write that part with plain layers and activations.",
        )
    assumptions = [_RECHECK.format(dtype), _REAL if box else _BETWEEN]
    if box is None:
        text = f"{statement}. Before the edit, {broke:,} broke this."
        return Proved(
            id=id, detail=detail, text=text, value=True, certificate=_POINTS, assumptions=tuple(assumptions)
        )
    assumptions.append(f"the box is {box.words(problem.names)}")
    holds = evidence.cells[number]
    if not holds.all():
        reason = f"It holds on a sample, but {(~holds).sum():,} of {len(holds):,} cells stayed open."
        return Unknown(
            id=id,
            detail=detail,
            text=doubt,
            reason=reason,
            remedy="Shrink the box, or let fewer inputs vary.",
        )
    text = f"{statement} ({len(holds):,} cells). Before, {broke:,} of {count:,} sampled points broke this."
    return Proved(
        id=id,
        detail=detail,
        text=text,
        value=True,
        certificate="tables/cells.parquet",
        assumptions=tuple(assumptions),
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


def _size(evidence: Evidence) -> Claim:
    moved, names = evidence.moved, ", ".join(evidence.outcome.changes)
    return Proved(
        id="edit/size",
        text=f"The patch changes {len(moved):,} weights" + (f", in {names}." if names else "."),
        value={
            "l1": float(moved.sum()),
            "l2": float(moved.norm()),
            "linf": float(moved.max()) if len(moved) else 0.0,
        },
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
) -> dict[str, list[float | None]]:
    table: dict[str, list[float | None]] = {
        "constraint": [],
        "row": [],
        "slack_before": [],
        "slack_after": [],
    }
    for number, (constraint, old, new) in enumerate(zip(problem.constraints, before, after, strict=True), 1):
        rows = problem.rows(constraint)
        table["constraint"] += [number] * len(rows)
        table["row"] += rows
        for column, reading in (("slack_before", old), ("slack_after", new)):
            table[column] += [None if math.isinf(slack) else slack for slack in reading.slack.tolist()]
    return table
