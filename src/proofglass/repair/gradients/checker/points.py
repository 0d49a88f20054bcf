"""Each constraint at its points, straight from its definition. The run's own readings take no part."""

from collections.abc import Callable, Mapping, Sequence
from itertools import pairwise

import numpy as np
import torch
from torch import Tensor
from torch.nn import Module
from torch.nn.functional import adaptive_avg_pool2d

from proofglass.models.devices import exact
from proofglass.models.patch import Change, changed
from proofglass.repair.gradients.model import constraints as kinds
from proofglass.repair.gradients.model.calling import batches, intercepting, outputs
from proofglass.repair.gradients.model.constraints import Floats
from proofglass.repair.gradients.model.paths import NODES_IN_A_PANEL, baseline_of
from proofglass.repair.gradients.model.problem import Problem

_NO_GAPS = np.zeros(2)


@torch.enable_grad()
def holds_at_points(
    base: Module,
    changes: Mapping[str, Change],
    problem: Problem,
    constraint: kinds.Constraint,
    panels: Sequence[Floats],
) -> tuple[bool, Floats]:
    """Return whether the patched model meets a constraint.

    For attributions, also return the largest completeness gap, and the largest as a share of the output's change.
    """
    points = problem.points(constraint)
    if isinstance(constraint, kinds.Derivative):
        directions, low, high = constraint.system(problem.names)
        with changed(base, changes):
            slopes = _each(base, points, lambda _, x: _gradient(base, x, constraint.output)) @ directions.T
        return _is_between(slopes, low, high), _NO_GAPS
    if isinstance(constraint, kinds.IgnoresMark):
        stamped = torch.tensor(constraint.mask * constraint.mark + (1 - constraint.mask) * points.numpy())
        with changed(base, changes):
            moves = _outputs(base, stamped.to(points.dtype)) - _outputs(base, points)
        return bool((np.abs(moves) <= constraint.tolerance).all()), _NO_GAPS
    if isinstance(constraint, kinds.KeepOutputs):
        old = _outputs(base, points)
        anchor = old if constraint.values is None else _by_row(constraint.values, len(points))
        with changed(base, changes):
            new = _outputs(base, points)
        return _is_between(new, anchor - constraint.tolerance, anchor + constraint.tolerance), _NO_GAPS
    given = _outputs(base, points).argmax(axis=1) if constraint.target is None else constraint.target
    classes = np.broadcast_to(given, len(points))
    with changed(base, changes):
        if isinstance(constraint, kinds.KeepLabels):
            new = _outputs(base, points)
            beaten = (new < new[np.arange(len(new)), classes][:, None]).sum(axis=1)
            return bool((beaten == new.shape[1] - 1).all()), _NO_GAPS
        if isinstance(constraint, kinds.Attribution):
            return _attributions_hold(base, points, constraint, classes, panels)
        maps = _each(base, points, lambda rows, x: _grad_cam(base, x, constraint.layer, classes[rows]))
    return _maps_hold(maps, constraint), _NO_GAPS


def _each(model: Module, points: Tensor, function: Callable[[slice, Tensor], Tensor]) -> Floats:
    return np.concatenate([exact(function(*batch)).cpu().numpy() for batch in batches(model, points)])


@torch.no_grad()
def _outputs(model: Module, points: Tensor) -> Floats:
    return _each(model, points, lambda _, batch: outputs(model, batch))


def _is_between(values: Floats, low: Floats, high: Floats) -> bool:
    return bool(((low <= values) & (values <= high)).all())


def _by_row(given: Floats, rows: int) -> Floats:
    return given[:, None] if given.shape == (rows,) else given


def _gradient(model: Module, batch: Tensor, output: int) -> Tensor:
    total = outputs(model, batch.requires_grad_().clone())[:, output].sum()
    return torch.autograd.grad(total, batch)[0].flatten(1)


def _grad_cam(model: Module, batch: Tensor, layer: str, classes: np.ndarray) -> Tensor:
    seen = []

    def keep(features: Tensor) -> Tensor:
        seen.append(features.detach().requires_grad_())
        return seen[0].clone()

    with intercepting(model.get_submodule(layer), keep):
        total = outputs(model, batch)[range(len(batch)), classes.tolist()].sum()
    return (torch.autograd.grad(total, seen)[0].mean(dim=(2, 3), keepdim=True) * seen[0]).sum(dim=1)


def _maps_hold(raw: Floats, constraint: kinds.CamInside | kinds.CamMatches) -> bool:
    peaks = raw.max(axis=(1, 2), keepdims=True)
    if not (peaks > 0).all():
        return False
    maps = raw.clip(0) / peaks
    given = constraint.mask if isinstance(constraint, kinds.CamInside) else constraint.map
    grids = adaptive_avg_pool2d(torch.tensor(given).reshape(-1, *given.shape[-2:]), maps.shape[1:]).numpy()
    if isinstance(constraint, kinds.CamInside):
        return bool(((grids >= 0.5) | (maps <= constraint.limit)).all())
    return _is_between(maps, grids - constraint.tolerance, grids + constraint.tolerance)


def _attributions_hold(
    model: Module,
    points: Tensor,
    constraint: kinds.Attribution,
    classes: np.ndarray,
    panels: Sequence[Floats],
) -> tuple[bool, Floats]:
    embed = model.get_input_embeddings()  # type: ignore[operator]
    unit_nodes, unit_weights = np.polynomial.legendre.leggauss(constraint.steps or NODES_IN_A_PANEL)
    values, gaps = np.zeros(points.shape), []

    def logit(row: int, tokens: Tensor, embeddings: Tensor) -> Tensor:
        with intercepting(embed, lambda _: embeddings.clone()):
            return outputs(model, tokens.expand(len(embeddings), -1))[:, classes[row]].sum()

    for row, (_, tokens) in enumerate(batches(model, points)):
        start, end = baseline_of(embed, tokens, constraint), embed(tokens).detach()
        edges = np.array([0, 1]) if constraint.steps else panels[row]
        nodes = np.concatenate([a + (b - a) * (unit_nodes + 1) / 2 for a, b in pairwise(edges)])
        weights = np.outer(np.diff(edges), unit_weights).ravel()
        for first in range(0, len(nodes), 32):
            shares = torch.tensor(nodes[first : first + 32]).to(start)[:, None, None]
            path = (start + shares * (end - start)).requires_grad_()
            (gradient,) = torch.autograd.grad(logit(row, tokens, path), path)
            along = (exact(gradient) * exact(end - start)).sum(dim=2).cpu().numpy()
            values[row, : tokens.numel()] += weights[first : first + 32] / 2 @ along
        with torch.no_grad():
            change = float(logit(row, tokens, end) - logit(row, tokens, start))
        gap = abs(values[row].sum() - change)
        gaps.append((gap, gap / max(abs(change), 1e-300)))
    low, high = (_by_row(end, len(points)) for end in (constraint.low, constraint.high))
    inside = (low <= values) & (values <= high)
    return bool(inside[np.isin(points.numpy(), constraint.tokens)].all()), np.max(gaps, axis=0)
