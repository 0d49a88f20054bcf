"""The report: derivative curves, maps and attributions, before and after."""

import io
from collections.abc import Iterator, Sequence

import numpy as np
import torch
from PIL import Image as Picture

from proofglass.core import blocks
from proofglass.repair.gradients.model import constraints as kinds
from proofglass.repair.gradients.model.calling import PADDING
from proofglass.repair.gradients.model.evidence import LINE_POINTS, Evidence, Line, main_axis
from proofglass.repair.gradients.model.problem import Problem
from proofglass.repair.gradients.model.readings import Reading

_MOST_SHOWN = 6
_SIDE = 224


def sections_for(evidence: Evidence) -> list[blocks.Section]:
    problem, before, after = evidence.problem, evidence.outcome.before, evidence.outcome.after
    charts: list[blocks.Chart] = []
    maps: list[blocks.Block] = []
    passages: list[blocks.Block] = []
    summary = []
    for number, (constraint, old, new) in enumerate(zip(problem.constraints, before, after, strict=True), 1):
        if isinstance(constraint, kinds.Derivative):
            points = problem.points(constraint).flatten(1)
            line = evidence.lines.get(number) or Line(main_axis(constraint, problem.names), points, old, new)
            charts.append(_curve(problem.names, constraint, number, line))
        elif isinstance(constraint, kinds.Cam):
            maps.append(_maps(problem, number, old, new))
        elif isinstance(constraint, kinds.Attribution):
            passages += _passages(problem, number, old, new)
        scope = "whole box" if kinds.box_of(constraint) else "given inputs"
        broken = (int((reading.slack < 0).sum()) for reading in (old, new))
        summary.append((number, constraint.words(problem.names), scope, len(old.values), *broken))
    columns = ("Number", "Constraint", "Scope", "Points checked", "Broken before", "Broken after")
    slack = (
        "Slack is the distance to the nearest bound, negative where broken. A box is listed by its sample."
    )
    found = {
        "Constraints": [blocks.Table(columns=columns, rows=summary)],
        "Derivatives": [blocks.Gallery(charts=charts)] if len(charts) > 1 else charts,
        "Grad-CAM": maps[:_MOST_SHOWN],
        "Integrated Gradients": passages[: 2 * _MOST_SHOWN],
    }
    sections = [blocks.Section(title=title, blocks=content) for title, content in found.items() if content]
    return [
        *sections,
        blocks.Section(title="Points", blocks=[blocks.Rows(table="points", caption=slack)], folded=True),
    ]


def _curve(names: Sequence[str], constraint: kinds.Derivative, number: int, line: Line) -> blocks.Plot:
    axis, points, old, new, box = line.axis, line.points, line.before, line.after, constraint.over
    caption = "The first row of the matrix. " if len(constraint.system(names)[0]) > 1 else ""
    if box:
        caption += "Along a line through the middle of the box."
    elif len(points) > LINE_POINTS:
        caption += f"{LINE_POINTS} of {len(points):,} inputs."
    shown = np.unique(np.linspace(0, len(points) - 1, LINE_POINTS).round().astype(int))
    ends = {"at least": old.low[:, 0].unique(), "at most": old.high[:, 0].unique()}
    return blocks.Plot(
        title=f"Constraint {number}",
        caption=caption.strip(),
        x_label=names[axis],
        y_label=f"derivative of output {constraint.output}",
        series=[
            blocks.Series(
                name=name, x=points[shown, axis], y=each.values[shown, 0], style="line" if box else "points"
            )
            for name, each in (("before", old), ("after", new))
        ],
        rules=[
            blocks.Rule(value=float(e), label=label)
            for label, e in ends.items()
            if len(e) == 1 and e.isfinite()
        ],
    )


def _worst(reading: Reading) -> list[int]:
    # Rounded, so that another machine puts near-ties in the same order.
    return reading.slack.round(decimals=2).argsort(stable=True)[:_MOST_SHOWN].tolist()


def _maps(problem: Problem, number: int, old: Reading, new: Reading) -> blocks.Images:
    constraint = problem.constraints[number - 1]
    points, rows, images = problem.points(constraint), problem.rows(constraint), []
    for point in _worst(old):
        grids = {
            f"Row {rows[point]}, class {int(old.targets[point])}": None,
            "Most that is allowed": old.high[point],
            "Before": old.values[point],
            "After": new.values[point],
        }
        for caption, grid in grids.items():
            picture = _overlay(points[point], None if grid is None else grid.reshape(old.raw.shape[1:]))
            images.append(blocks.Image.from_png(picture, caption=caption))
    caption = "The inputs that were furthest from the constraint. The brighter a cell, the higher the map."
    return blocks.Images(title=f"Constraint {number}", caption=caption, images=images, columns=4)


def _overlay(point: torch.Tensor, grid: torch.Tensor | None) -> bytes:
    def enlarged(values: torch.Tensor) -> torch.Tensor:
        return torch.nn.functional.interpolate(values[None].double(), (_SIDE, _SIDE))[0].permute(1, 2, 0)

    point = point.reshape(-1, *point.shape[-2:]) if point.ndim > 1 else point[None, None]
    pixels = enlarged(point if len(point) == 3 else point.mean(dim=0).expand(3, -1, -1))
    pixels = (pixels - pixels.min()) / (pixels.max() - pixels.min()).clamp(min=1e-12)
    if grid is not None:
        heat = enlarged(grid[None]).clamp(0, 1) * torch.tensor([1.0, 0.8, 0.1])
        pixels = 0.35 * pixels.mean(dim=2, keepdim=True) + 0.65 * heat
    file = io.BytesIO()
    Picture.fromarray((255 * pixels).round().byte().contiguous().numpy()).save(file, "PNG")
    return file.getvalue()


def _passages(problem: Problem, number: int, old: Reading, new: Reading) -> Iterator[blocks.Tokens]:
    constraint = problem.constraints[number - 1]
    points, rows = problem.points(constraint), problem.rows(constraint)

    def text(token: int) -> str:
        return problem.vocabulary.get(token, f" {token}")

    for point in _worst(old):
        tokens = [text(token) for token in points[point].tolist() if token != PADDING]
        bound = (old.low[point].isfinite() | old.high[point].isfinite()).nonzero()[:, 0]
        moves = (
            f'"{tokens[p].strip()}" from {old.values[point, p]:.2f} to {new.values[point, p]:.2f}'
            for p in bound
        )
        if len(bound):
            yield blocks.Tokens(
                title=f"Constraint {number}, row {rows[point]}, output {int(old.targets[point])}",
                caption=f"The edit moved {', '.join(moves)}.",
                passages=[
                    blocks.Passage(label=label, tokens=tokens, weights=each.values[point, : len(tokens)])
                    for label, each in (("Before", old), ("After", new))
                ],
            )
