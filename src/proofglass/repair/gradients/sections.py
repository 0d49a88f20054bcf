"""The report: derivative curves, boxes, maps, marks and attributions, before and after."""

import io
from collections.abc import Iterable, Iterator, Mapping, Sequence

import numpy as np
import torch
from PIL import Image as Picture

from proofglass.core import blocks
from proofglass.repair.gradients.model import constraints as kinds
from proofglass.repair.gradients.model.calling import PADDING
from proofglass.repair.gradients.model.elsewhere import PLACES, broken
from proofglass.repair.gradients.model.evidence import LINE_POINTS, Evidence, Line, main_axis
from proofglass.repair.gradients.model.problem import Problem, boxes_of
from proofglass.repair.gradients.model.readings import Reading, marked

_MOST_SHOWN, _MOST_INPUTS = 6, 200
_SIDE = 224


def sections_for(evidence: Evidence) -> list[blocks.Section]:
    problem, before, after = evidence.problem, evidence.outcome.before, evidence.outcome.after
    labels = ("as it is",) if evidence.task == "check" else ("before", "after")
    charts: list[blocks.Chart] = []
    maps: list[blocks.Block] = []
    marks: list[blocks.Block] = []
    passages: list[blocks.Block] = []
    summary = []
    for number, (constraint, old, new) in enumerate(zip(problem.constraints, before, after, strict=True), 1):
        states = dict(zip(labels, (old, new), strict=False))
        if isinstance(constraint, kinds.Derivative):
            points = problem.points(constraint).flatten(1)
            line = evidence.lines.get(number) or Line(main_axis(constraint, problem.names), points, old, new)
            through = "the counterexample" if number in evidence.witnesses else "the middle of the box"
            charts.append(_curve(problem.names, constraint, number, line, labels, through))
        elif isinstance(constraint, kinds.Cam):
            maps.append(_maps(problem, number, states))
        elif isinstance(constraint, kinds.IgnoresMark) and problem.inputs.ndim > 2:
            marks.append(_marks(problem, number, constraint, states))
        elif isinstance(constraint, kinds.Attribution):
            passages += _passages(problem, number, states)
        scope = "whole box" if kinds.box_of(constraint) else "given inputs"
        breaks = (int((reading.slack < 0).sum()) for reading in states.values())
        summary.append((number, constraint.words(problem.names), scope, len(old.values), *breaks))
    columns = ("Number", "Constraint", "Scope", "Points checked", *(f"Broken {label}" for label in labels))
    slack = (
        "Slack is the distance to the nearest bound, negative where broken. A box is listed by its sample."
    )
    found = {
        "Constraints": [blocks.Table(columns=columns, rows=summary), *_elsewhere(evidence, labels)],
        "Derivatives": [blocks.Gallery(charts=charts)] if len(charts) > 1 else charts,
        "Boxes": _boxes(evidence),
        "Grad-CAM": maps[:_MOST_SHOWN],
        "Marks": marks[:_MOST_SHOWN],
        "Integrated Gradients": passages[: 2 * _MOST_SHOWN],
    }
    sections = [blocks.Section(title=title, blocks=content) for title, content in found.items() if content]
    return [
        *sections,
        blocks.Section(title="Points", blocks=[blocks.Rows(table="points", caption=slack)], folded=True),
    ]


def _elsewhere(evidence: Evidence, labels: Sequence[str]) -> list[blocks.Block]:
    rows = [
        (
            number,
            PLACES[place],
            len(slacks.after),
            *(int(broken(each).sum()) for each in slacks[: len(labels)]),
        )
        for (number, place), slacks in evidence.elsewhere.items()
    ]
    columns = ("Number", "Tried on", "Points", *(f"Broken {label}" for label in labels))
    caption = "Nothing is proved here. Points between the rows of a table are drawn evenly from the box that they span."
    return [blocks.Table(title="Elsewhere", caption=caption, columns=columns, rows=rows)] if rows else []


def _boxes(evidence: Evidence) -> list[blocks.Block]:
    problem, columns = evidence.problem, {}
    if problem.has_data:
        data = problem.inputs.flatten(1)
        columns["The inputs"] = _ranges(data.amin(dim=0).tolist(), data.amax(dim=0).tolist())
    for number, constraint in boxes_of(problem).items():
        assert constraint.over
        columns[f"Box {number}"] = _ranges(constraint.over.low.flat, constraint.over.high.flat)
        if found := evidence.outcome.counterexamples.get(number):
            columns[f"Counterexample {number}"] = [f"{value:.9g}" for value in found.point]
    rows = list(zip(problem.names, *columns.values(), strict=True))[:_MOST_INPUTS]
    caption = f"The first {len(rows)} inputs." if len(rows) < len(problem.names) else ""
    return (
        [blocks.Table(caption=caption, columns=("Input", *columns), rows=rows)] if boxes_of(problem) else []
    )


def _ranges(lows: Iterable[float], highs: Iterable[float]) -> list[str]:
    return [
        f"{low:g}" if low == high else f"{low:g} to {high:g}" for low, high in zip(lows, highs, strict=True)
    ]


def _curve(
    names: Sequence[str],
    constraint: kinds.Derivative,
    number: int,
    line: Line,
    labels: Sequence[str],
    through: str,
) -> blocks.Plot:
    axis, points, old, new, box = line.axis, line.points, line.before, line.after, constraint.over
    caption = "The first row of the matrix. " if len(constraint.system(names)[0]) > 1 else ""
    if box:
        caption += f"Along a line through {through}."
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
            for name, each in zip(labels, (old, new), strict=False)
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


def _maps(problem: Problem, number: int, states: Mapping[str, Reading]) -> blocks.Images:
    constraint, old = problem.constraints[number - 1], next(iter(states.values()))
    points, rows, images = problem.points(constraint), problem.rows(constraint), []
    for point in _worst(old):
        grids = {
            f"Row {rows[point]}, class {int(old.targets[point])}": None,
            "Most that is allowed": old.high[point],
            **{label.capitalize(): reading.values[point] for label, reading in states.items()},
        }
        for caption, grid in grids.items():
            picture = _overlay(points[point], None if grid is None else grid.reshape(old.raw.shape[1:]))
            images.append(blocks.Image.from_png(picture, caption=caption))
    caption = "The inputs that were furthest from the constraint. The brighter a cell, the higher the map."
    return blocks.Images(
        title=f"Constraint {number}", caption=caption, images=images, columns=2 + len(states)
    )


def _marks(
    problem: Problem, number: int, constraint: kinds.IgnoresMark, states: Mapping[str, Reading]
) -> blocks.Images:
    points, rows, images = problem.points(constraint), problem.rows(constraint), []
    stamped = marked(points, constraint)
    for point in _worst(next(iter(states.values())))[:2]:
        moves = " and ".join(
            f"{each.values[point].abs().max():.2f} {label}" for label, each in states.items()
        )
        pair = {f"Row {rows[point]}": points[point], f"The mark moves an output by {moves}": stamped[point]}
        images += [blocks.Image.from_png(_overlay(each, None), caption=text) for text, each in pair.items()]
    caption = "The inputs that the mark swayed most. This constraint is on the outputs themselves, and not on a map."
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


def _passages(problem: Problem, number: int, states: Mapping[str, Reading]) -> Iterator[blocks.Tokens]:
    constraint, old = problem.constraints[number - 1], next(iter(states.values()))
    points, rows = problem.points(constraint), problem.rows(constraint)

    def text(token: int) -> str:
        return problem.vocabulary.get(token, f" {token}")

    for point in _worst(old):
        tokens = [text(token) for token in points[point].tolist() if token != PADDING]
        bound = (old.low[point].isfinite() | old.high[point].isfinite()).nonzero()[:, 0]
        moves = (
            f'"{tokens[p].strip()}" has '
            + " and ".join(f"{each.values[point, p]:.2f} {label}" for label, each in states.items())
            for p in bound
        )
        if len(bound):
            yield blocks.Tokens(
                title=f"Constraint {number}, row {rows[point]}, output {int(old.targets[point])}",
                caption=f"{'; '.join(moves)}.",
                passages=[
                    blocks.Passage(
                        label=label.capitalize(), tokens=tokens, weights=each.values[point, : len(tokens)]
                    )
                    for label, each in states.items()
                ],
            )
