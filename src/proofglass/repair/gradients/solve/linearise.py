"""Turning each constraint into families of linear inequalities in the change of one layer."""

import math
from collections.abc import Iterator, Sequence
from functools import partial
from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor
from torch.autograd.forward_ad import make_dual

from proofglass.core.errors import InputError
from proofglass.models.devices import exact
from proofglass.repair.gradients.model import constraints as kinds
from proofglass.repair.gradients.model.calling import batches, intercepting, outputs, submodule
from proofglass.repair.gradients.model.paths import AT_ONCE, EmbeddingPath, rule
from proofglass.repair.gradients.model.readings import Reading, marked
from proofglass.repair.gradients.solve.families import Family, Levels, Slopes
from proofglass.repair.gradients.solve.layer import Layer
from proofglass.repair.gradients.solve.tail import Tail

_LEAST_PEAK = 0.1
"""The share of a map's largest magnitude that its peak must keep. Else fading out would meet any band."""


def linearise(
    layer: Layer,
    number: int,
    constraint: kinds.Constraint,
    points: Tensor,
    reading: Reading,
    *,
    places: Sequence[str],
    names: Sequence[str],
    cushion: float,
    pattern: bool,
) -> Iterator[Family]:
    """Yield the families for a constraint at some points, and if asked those that keep the pattern."""
    stamped = marked(points, constraint) if isinstance(constraint, kinds.IgnoresMark) else points
    for rows, batch in batches(layer.model, points):
        part = reading.part(rows)
        slopes = partial(Slopes, number, places[rows], layer)
        if isinstance(constraint, kinds.Cam):
            tail, tangents = _map_tangents(layer, batch, constraint, part)
            yield slopes(left=tail.sensitivity(part.targets), tangents=tangents, **_band_rows(part))
        else:
            tail = Tail(layer, batch)
        if isinstance(constraint, kinds.Derivative):
            directions = torch.tensor(constraint.system(names)[0]).to(batch)
            tangents = torch.stack([_input_tangent(layer, batch, direction) for direction in directions], 1)
            left = tail.sensitivity(torch.full((len(batch),), constraint.output))
            yield slopes(left=left, tangents=tangents, cushion=cushion, **_bound_rows(part, slice(None)))
        elif isinstance(constraint, kinds.Attribution):
            positions = (part.low.isfinite() | part.high.isfinite())[0].nonzero()[:, 0]
            if len(positions):
                each = [_path_tangent(tail, batch, constraint, part.panels[0], int(p)) for p in positions]
                left, bounds = tail.sensitivity(part.targets), _bound_rows(part, positions)
                yield slopes(left=left, tangents=torch.stack(each, 1), cushion=cushion, **bounds)
        elif isinstance(constraint, kinds.IgnoresMark):
            yield _mark_rows(number, places[rows], tail, Tail(layer, stamped[rows].to(batch)), constraint)
        elif isinstance(constraint, kinds.KeepOutputs):
            floor = torch.cat([part.low, -part.high], dim=1)
            yield Levels(number, places[rows], tail, _both_signs, floor, constraint.tolerance)
        elif isinstance(constraint, kinds.KeepLabels):
            targets = part.targets[:, None].to(tail.start.device)
            floor = torch.zeros_like(tail(tail.start)[0]).scatter(1, targets, -math.inf)
            yield Levels(number, places[rows], tail, partial(_leads, targets), floor)
        if pattern and tail.has_pattern:
            yield Levels(None, places[rows], tail, lambda found, margins: margins)


def _both_signs(found: Tensor, margins: Tensor) -> Tensor:
    return torch.cat([found, -found], dim=1)


def _mark_rows(
    number: int, places: Sequence[str], plain: Tail, stamped: Tail, constraint: kinds.IgnoresMark
) -> Levels:
    """With an affine tail, a change moves the mark's effect as it would the outputs at the patches' difference."""
    _require_no_pattern(plain, "with the mark")
    stamped.patches = stamped.patches - plain.patches
    unmarked, tolerance = plain(plain.start)[0], constraint.tolerance
    floor = torch.cat([unmarked, -unmarked], dim=1) - tolerance
    return Levels(number, places, stamped, _both_signs, floor, tolerance)


def _require_no_pattern(tail: Tail, where: str) -> None:
    if tail.has_pattern:
        problem = f"activations follow it, and their pattern changes {where}"
        raise InputError("the model", f'layer "{tail.layer.name}"', problem, "Edit the last linear layer")


def _leads(targets: Tensor, found: Tensor, margins: Tensor) -> Tensor:
    return found.gather(1, targets) - found


def _bound_rows(part: Reading, columns: Any) -> dict[str, Any]:
    values, low, high = (field[:, columns] for field in (part.values, part.low, part.high))
    identity = torch.eye(values.shape[1])
    return {
        "values": values,
        "mix": torch.cat([identity, -identity])[None],
        "floor": torch.cat([low, -high], dim=1),
        "room": (high - low).repeat(1, 2),
    }


def _band_rows(part: Reading) -> dict[str, Any]:
    """Once the cell that is to be the peak is chosen, a band on cell / peak is linear."""
    raw = part.raw.flatten(1)
    peak = torch.where(part.high >= 1, raw, -math.inf).argmax(dim=1)
    at_peak = F.one_hot(peak, raw.shape[1]).double()[:, None]
    identity = torch.eye(raw.shape[1])
    mix = [at_peak, part.high.clamp(max=1)[:, :, None] * at_peak - identity]
    floor = [_LEAST_PEAK * raw.abs().amax(dim=1, keepdim=True), torch.where(at_peak[:, 0] > 0, -math.inf, 0)]
    if (part.low > 0).any():
        mix.append(identity - part.low[:, :, None] * at_peak)
        floor.append(torch.where(part.low > 0, 0, -math.inf))
    else:
        # Without a lower bound, a cell that may be the peak can only help by outgrowing the chosen one.
        floor[1] = torch.where(part.high >= 1, -math.inf, floor[1])
    return {"values": raw, "mix": torch.cat(mix, dim=1), "floor": torch.cat(floor, dim=1)}


def _input_tangent(layer: Layer, batch: Tensor, direction: Tensor) -> Tensor:
    tangent = direction.reshape(batch.shape[1:]).expand_as(batch).contiguous()
    return layer.tangent_during(lambda: outputs(layer.model, make_dual(batch.clone(), tangent)))


def _map_tangents(layer: Layer, batch: Tensor, constraint: kinds.Cam, part: Reading) -> tuple[Tail, Tensor]:
    """A cell of the map is the derivative along that cell's features, spread evenly over all cells."""
    module = submodule(layer.model, constraint.layer)
    seen: list[Tensor] = []
    with intercepting(module, lambda features: seen.append(features.clone())):
        tail = Tail(layer, batch)
    cells = seen[0].flatten(2).mT / seen[0][0, 0].numel()
    if layer.weight.ndim == 2 and cells.shape[2] == layer.weight.shape[1] and tail.patches.shape[1] == 1:
        # After global average pooling, as in a ResNet, the tangents are the cells themselves.
        tangents = layer.patches(cells, bias=0.0)
        if torch.allclose(exact(cells).sum(dim=1), tail.patches[:, 0, 0, : cells.shape[2]], 1e-2, 1e-6):
            return tail, tangents[:, :, None]

    def along(cell: Tensor) -> Tensor:
        spread = cell[:, :, None, None].expand_as(seen[0]).contiguous()
        with intercepting(module, lambda features: make_dual(features, spread)):
            return layer.tangent_during(lambda: outputs(layer.model, batch.clone()))

    tangents = torch.stack([along(cell) for cell in cells.unbind(1)], dim=1)
    if not tangents.any() and part.raw.any():
        problem = f'it does not come after "{constraint.layer}", whose map is constrained'
        raise InputError("the model", f'layer "{layer.name}"', problem, "Edit a later layer")
    return tail, tangents


def _path_tangent(
    tail: Tail, tokens: Tensor, constraint: kinds.Attribution, edges: kinds.Floats, position: int
) -> Tensor:
    """The rule's sum moves inside the layer, because what follows the layer is the same at every node."""
    _require_no_pattern(tail, "along the path of Integrated Gradients")
    path = EmbeddingPath(tail.layer.model, tokens, constraint)
    shares, weights = (part.flatten() for part in rule(constraint, edges[:-1], edges[1:]))

    def along(nodes: Tensor) -> Tensor:
        tangent = torch.zeros_like(nodes)
        tangent[:, position] = path.span[0, position]
        return tail.layer.tangent_during(lambda: path.outputs(make_dual(nodes, tangent)))

    tangents = torch.cat([along(path.at(part)) for part in shares.split(AT_ONCE)])
    return torch.tensordot(weights.to(tangents), tangents, dims=1)[None]
