"""What a constraint is about, read from the real model by reverse-mode autograd in its own number type."""

import math
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field, replace

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor
from torch.nn import Module

from proofglass.core.errors import InputError
from proofglass.core.progress import track
from proofglass.models.devices import exact
from proofglass.repair.gradients.model import constraints as kinds
from proofglass.repair.gradients.model.calling import batches, intercepting, outputs, submodule
from proofglass.repair.gradients.model.kinks import watching
from proofglass.repair.gradients.model.paths import ONE_PANEL, EmbeddingPath, rule
from proofglass.repair.gradients.model.problem import Problem, UnprovableError, first_not_finite, refusal

Panels = Mapping[int, Sequence[kinds.Floats]]
"""By the number of an attribution and then by row, the edges of the parts into which the path is cut."""


@dataclass(frozen=True, eq=False)
class Reading:
    """Values and their bounds, with a row for each point."""

    values: Tensor
    low: Tensor
    high: Tensor
    targets: Tensor = field(default_factory=lambda: torch.empty(0))
    """The class that each row is about."""
    raw: Tensor = field(default_factory=lambda: torch.empty(0))
    """Grad-CAM maps before they are rectified. For attributions, their completeness gap and the change in the output.
    For a mark, the lead that the class predicted without it keeps with it."""
    panels: Sequence[kinds.Floats] = ()
    unknown: str = ""
    """A function on the way whose kinks are not known, so that autograd's value may be no derivative."""

    def part(self, rows: slice) -> "Reading":
        by_row = ("values", "low", "high", "targets", "raw", "panels")
        return replace(self, **{name: getattr(self, name)[rows] for name in by_row})

    @property
    def incompleteness(self) -> Tensor:
        """Each row's completeness gap, as a share of the change in its output."""
        gap, change = self.raw.abs().unbind(dim=1)
        return gap / change.clamp(min=1e-300)

    @property
    def slack(self) -> Tensor:
        """How far inside its bounds each point is. Negative if it breaks them."""
        return torch.minimum(self.values - self.low, self.high - self.values).amin(dim=1)


class _OnKink(Exception):
    pass


def read_all(
    model: Module, problem: Problem, before: Sequence[Reading] = (), *, panels: Panels | None = None
) -> list[Reading]:
    """Read every constraint. For an edited model, `before` tells what the base predicted, and has the panels."""
    readings = []
    for number, constraint in enumerate(track(problem.constraints, "Checking by autograd"), 1):
        old, points = before[number - 1] if before else None, problem.points(constraint)
        edges = old.panels if old else (panels or {}).get(number, ())
        with explained(problem, number):
            reading = read_at(model, points, constraint, problem.names, old, edges)
        if (row := first_not_finite(reading.values)) is not None:
            place, mend = (
                f"at input row {problem.rows(constraint)[row]}",
                "Check that input and the model's weights",
            )
            if kinds.box_of(constraint):
                place = f"in its box, at {kinds.Box(low=points[row], high=points[row]).words(problem.names)}"
                mend = "Keep the box to where the model is defined"
            raise refusal(number, f"the model gives a NaN or an infinity {place}", mend)
        readings.append(reading)
    return readings


@contextmanager
def explained(problem: Problem, number: int) -> Iterator[None]:
    """Turn what goes wrong in reading a constraint into an error that names it."""
    try:
        yield
    except _OnKink as kink:
        row = problem.rows(problem.constraints[number - 1])[kink.args[0]]
        fault = f"input row {row} sits on a kink of {kink.args[1]}: it has no derivative there"
        mend = "Move that input slightly, or leave it out with `at`"
        raise UnprovableError(f"constraint {number}", "", fault, mend) from None
    except InputError:
        raise
    except ValueError as error:
        raise refusal(number, str(error), "Correct the constraint") from error
    except (RuntimeError, IndexError, TypeError) as error:
        fault = f"the model cannot be run on inputs of shape {tuple(problem.inputs.shape[1:])} ({error})"
        raise refusal(number, fault, "Give a batch that the model accepts") from error


def read_at(
    model: Module,
    points: Tensor,
    constraint: kinds.Constraint,
    names: Sequence[str],
    before: Reading | None = None,
    panels: Sequence[kinds.Floats] = (),
    *,
    on_kinks: bool = False,
) -> Reading:
    """With `on_kinks`, autograd's value counts on a kink, where otherwise the point is refused."""
    if isinstance(constraint, kinds.Derivative):
        return read_derivatives(model, points, constraint, names, on_kinks=on_kinks)
    if isinstance(constraint, kinds.IgnoresMark):
        return _read_mark(model, points, constraint)
    if isinstance(constraint, kinds.KeepOutputs):
        found = read_outputs(model, points)
        if before:
            return Reading(found, before.low, before.high)
        anchor = found if constraint.values is None else _per_point(constraint.values, found)
        return Reading(found, anchor - constraint.tolerance, anchor + constraint.tolerance)
    if isinstance(constraint, kinds.Attribution):
        classes = before.targets if before else targets_of(model, points, constraint)
        return _read_attributions(model, points, constraint, classes, panels)
    targets = before.targets if before else _given_targets(constraint, len(points))
    if isinstance(constraint, kinds.KeepLabels):
        return _read_labels(read_outputs(model, points), targets)
    return _read_maps(model, points, constraint, targets)


def _given_targets(constraint: kinds.KeepLabels | kinds.Cam | kinds.Attribution, rows: int) -> Tensor | None:
    return (
        None if constraint.target is None else _spread(np.array(constraint.target), (rows,), "target").long()
    )


@torch.enable_grad()
def read_derivatives(
    model: Module,
    points: Tensor,
    constraint: kinds.Derivative,
    names: Sequence[str],
    *,
    on_kinks: bool = False,
) -> Reading:
    if not points.is_floating_point():
        raise ValueError("whole numbers have no derivative. Give floats, or use an attribution for tokens")
    matrix, low, high = constraint.system(names)
    if matrix.shape[1] != len(names) or not np.isfinite(matrix).all():
        raise ValueError(f"a direction needs {len(names)} finite numbers, one for each input")
    directions, parts, unknown = torch.tensor(matrix), [], ""
    for rows, batch in batches(model, points):
        with watching(model) as watch:
            found = outputs(model, batch.requires_grad_().clone())
        # A proof over a box covers both sides of every kink.
        if constraint.over is None and not on_kinks and (kink := watch.crossed(batch, directions)):
            raise _OnKink(rows.start + kink[0], kink[1])
        unknown = unknown or watch.unknown
        chosen, _ = _chosen(found, torch.full((len(batch),), constraint.output))
        # Autograd can pass a finite gradient through a NaN.
        gradient = exact(torch.autograd.grad(chosen.sum(), batch)[0]).flatten(1) + 0 * exact(chosen)[:, None]
        # An input that no direction moves may have an infinite slope, as under a root at zero.
        parts.append(torch.where(directions.any(dim=0), gradient.cpu(), 0) @ directions.T)
    values = torch.cat(parts)
    shape = values.shape if constraint.over is None else values.shape[1:]
    floor, ceiling = (_spread(end, shape, "bounds").expand(values.shape) for end in (low, high))
    return Reading(values, floor, ceiling, unknown=unknown)


@torch.no_grad()
def read_outputs(model: Module, points: Tensor) -> Tensor:
    return torch.cat([exact(outputs(model, batch)).cpu() for _, batch in batches(model, points)])


def _read_labels(found: Tensor, targets: Tensor | None) -> Reading:
    if found.shape[1] < 2:
        raise ValueError("the model has one output, and so no classes")
    chosen, targets = _chosen(found, targets)
    lead = (chosen - found.scatter(1, targets[:, None], -math.inf).amax(dim=1))[:, None]
    return Reading(lead, torch.full_like(lead, math.ulp(0)), torch.full_like(lead, math.inf), targets)


def marked(points: Tensor, constraint: kinds.IgnoresMark) -> Tensor:
    if not points.is_floating_point():
        raise ValueError("a mark is stamped on floats, such as pictures")
    mark, mask = (_spread(each, points.shape, "mark or mask") for each in (constraint.mark, constraint.mask))
    return (points * (1 - mask) + mark * mask).to(points.dtype)


def _read_mark(model: Module, points: Tensor, constraint: kinds.IgnoresMark) -> Reading:
    plain, stamped = read_outputs(model, points), read_outputs(model, marked(points, constraint))
    limit = torch.full_like(plain, constraint.tolerance)
    if plain.shape[1] < 2:
        return Reading(stamped - plain, -limit, limit)
    return Reading(
        stamped - plain, -limit, limit, raw=_read_labels(stamped, plain.argmax(dim=1)).values[:, 0]
    )


@torch.enable_grad()
def _read_maps(
    model: Module, points: Tensor, constraint: kinds.CamInside | kinds.CamMatches, targets: Tensor | None
) -> Reading:
    layer, maps, classes = submodule(model, constraint.layer), [], []
    seen: list[Tensor] = []

    def cut(features: Tensor) -> Tensor:
        seen.append(features.detach().requires_grad_())
        torch.set_grad_enabled(True)  # Nothing before the feature map needs a graph.
        return seen[-1].clone()

    for rows, batch in batches(model, points):
        with torch.no_grad(), intercepting(layer, cut):
            found = outputs(model, batch)
        if len(seen) != 1 or (features := seen.pop()).ndim != 4:
            raise ValueError(f'"{constraint.layer}" must run once and give channels, height and width')
        chosen, picked = _chosen(found, None if targets is None else targets[rows])
        weights = torch.autograd.grad(chosen.sum(), features)[0].mean(dim=(2, 3), keepdim=True)
        maps.append(exact((weights * features).sum(dim=1)).cpu())
        classes.append(picked)
    raw = torch.cat(maps)
    peak = raw.amax(dim=(1, 2))[:, None]
    # A map with no positive cell shows nothing. It reads -1 everywhere, which no band admits.
    values = torch.where(peak <= 0, -1.0, raw.flatten(1).relu() / peak)
    return Reading(values, *_band(constraint, raw), torch.cat(classes), raw)


def _band(constraint: kinds.CamInside | kinds.CamMatches, raw: Tensor) -> tuple[Tensor, Tensor]:
    """Return bounds on each cell. The scale's own ends, 0 and 1, are moved out, since they cannot break."""
    given = constraint.mask if isinstance(constraint, kinds.CamInside) else constraint.map
    if given.ndim not in (2, 3) or given.min() < 0 or given.max() > 1:
        raise ValueError("a mask or a map is a grid of numbers from 0 to 1, or one grid for each input")
    grids = F.adaptive_avg_pool2d(
        torch.tensor(given).reshape(-1, *given.shape[-2:]), (raw.shape[1], raw.shape[2])
    )
    cells = _spread(grids.numpy(), raw.shape, "masks or maps").flatten(1)
    if isinstance(constraint, kinds.CamInside):
        low, high = (
            torch.zeros_like(cells),
            torch.where(cells >= 0.5, 1, torch.tensor(constraint.limit, dtype=torch.float64)),
        )
    else:
        low, high = cells - constraint.tolerance, cells + constraint.tolerance
    if (high.amax(dim=1) < 1).any():
        raise ValueError(
            f"on the {raw.shape[1]} by {raw.shape[2]} map, it leaves no cell that may be the peak"
        )
    return torch.where(low > 0, low, -0.5), torch.where(high < 1, high, math.inf)


@torch.no_grad()
def targets_of(model: Module, points: Tensor, constraint: kinds.Attribution) -> Tensor:
    """Return the output that each row's attributions are about."""
    if not torch.isin(points, torch.tensor(constraint.tokens)).any():
        raise ValueError("none of its tokens occurs in its inputs")
    given = _given_targets(constraint, len(points))
    return torch.cat(
        [
            _chosen(outputs(model, tokens), None if given is None else given[rows])[1]
            for rows, tokens in batches(model, points)
        ]
    )


def _read_attributions(
    model: Module,
    points: Tensor,
    constraint: kinds.Attribution,
    targets: Tensor,
    panels: Sequence[kinds.Floats],
) -> Reading:
    panels = [ONE_PANEL] * len(points) if constraint.steps else panels
    values, raw = torch.zeros(points.shape, dtype=torch.float64), []
    for row, (_, tokens) in enumerate(track(batches(model, points), "Integrating", len(points))):
        path, target = EmbeddingPath(model, tokens, constraint), int(targets[row])
        nodes, weights = rule(constraint, panels[row][:-1], panels[row][1:])
        values[row, : tokens.numel()] = weights.flatten() @ path.rates(nodes.flatten(), target)
        change = float(path.levels(torch.tensor(ONE_PANEL), target).diff())
        raw.append((float(values[row].sum()) - change, change))
    bound = torch.isin(points, torch.tensor(constraint.tokens))
    low = torch.where(bound, _per_point(constraint.low, values), -math.inf)
    high = torch.where(bound, _per_point(constraint.high, values), math.inf)
    return Reading(values, low, high, targets, torch.tensor(raw, dtype=torch.float64), panels)


def _chosen(found: Tensor, targets: Tensor | None) -> tuple[Tensor, Tensor]:
    targets = found.argmax(dim=1).cpu() if targets is None else targets
    if int(targets.max()) >= found.shape[1]:
        raise ValueError(
            f"there is no output {int(targets.max())}. They count from 0 to {found.shape[1] - 1}"
        )
    return found.gather(1, targets[:, None].to(found.device))[:, 0], targets


def _per_point(given: np.ndarray, like: Tensor) -> Tensor:
    one_each = given.ndim == 1 and len(given) == len(like)
    return _spread(given[:, None] if one_each else given, like.shape, "values")


def _spread(given: np.ndarray, shape: Sequence[int], what: str) -> Tensor:
    try:
        return torch.tensor(given).broadcast_to(tuple(shape))
    except RuntimeError:
        raise ValueError(
            f"the shape of its {what} is {given.shape}, where {tuple(shape)} is needed"
        ) from None
