"""Gradient descent under constraints. It brings a network near them, or inside them, so the exact edit is small."""

from collections.abc import Callable, Sequence

import torch
import torch.nn.functional as F
from torch import Tensor
from torch.nn import Module

from proofglass.core.errors import InputError
from proofglass.core.progress import track
from proofglass.models.devices import exact
from proofglass.repair.gradients.model.calling import outputs
from proofglass.repair.gradients.model.constraints import Derivative, IgnoresMark, box_of
from proofglass.repair.gradients.model.held_out import are_classes
from proofglass.repair.gradients.model.problem import Problem
from proofglass.repair.gradients.model.readings import Reading, marked
from proofglass.repair.gradients.options import Training
from proofglass.repair.gradients.solve.guide import Guide
from proofglass.repair.gradients.solve.signs import Signs, keep

_BATCH, _NUMBERS_IN_A_BATCH = 256, 1 << 17
_MARK_WEIGHT = 0.03
_ROOM = 0.03
"""Training aims this far inside a bound, as a share of it, so that its last steps stay inside."""

Draw = Callable[[int], Tensor]
"""Picks a batch among so many rows."""
Penalty = Callable[[Draw, float], Tensor]
"""A term of the loss, for a strength of the constraints."""


@torch.enable_grad()
def fit(
    model: Module,
    problem: Problem,
    targets: Tensor,
    readings: Sequence[Reading],
    training: Training,
    seed: int,
    guided: tuple[Guide, Signs] | None,
) -> None:
    """Train a model in place. It stays in evaluation mode, in which the constraints have to hold.

    With a guide, only its layers are trained, and boxes are met by signs and bounds in place of a sample.
    """
    weight, generator = next(model.parameters()), torch.Generator().manual_seed(seed)
    inputs, columns = problem.inputs.to(weight), exact(targets).reshape(len(targets), -1)
    targets = targets.to(weight.device, weight.dtype if targets.is_floating_point() else targets.dtype)
    first = outputs(model, inputs[:1].clone())
    classes = are_classes(first, targets)
    spread, scales = (1.0, torch.ones(first.shape[1])) if classes else _spread_of(columns)
    scales = scales.to(weight)
    size = min(_BATCH, max(16, _NUMBERS_IN_A_BATCH // inputs[0].numel()))

    def draw(rows: int) -> Tensor:
        return torch.randint(rows, (size,), generator=generator)

    def error(found: Tensor, rows: Tensor) -> Tensor:
        if classes:
            return F.cross_entropy(found, targets[rows].long().flatten())
        return F.mse_loss(scales * found, scales * targets[rows].to(found).reshape(found.shape))

    penalties = [
        _slope_penalty(model, problem, each, reading, scales[each.output])
        if isinstance(each, Derivative)
        else _mark_penalty(model, problem, each, error)
        for each, reading in zip(problem.constraints, readings, strict=True)
        if isinstance(each, Derivative | IgnoresMark) and not (guided and box_of(each))
    ]
    steering = _Steering(*guided, problem.inputs, spread, scales) if guided else None
    trainable = (
        guided[0].parameters() if guided else [each for each in model.parameters() if each.requires_grad]
    )
    if not trainable:
        raise InputError("the model", "", "every weight is frozen", "Call model.requires_grad_() first")
    optimiser = torch.optim.Adam(trainable, training.rate)
    schedule = torch.optim.lr_scheduler.CosineAnnealingLR(optimiser, training.steps)
    for step in track(range(training.steps), "Training"):
        rows = draw(len(inputs))
        loss = error(outputs(model, inputs[rows]), rows)
        # The penalty is phased in, since at full weight it holds a new network flat.
        strength = training.penalty * step / training.steps
        for penalty in penalties:
            loss = loss + penalty(draw, strength)
        if steering:
            loss = loss + strength * (step / training.steps) ** 2 * steering.penalty()
        if not loss.isfinite():
            raise InputError(
                "training", f"step {step + 1}", "the loss became a NaN or infinite", "Lower the rate"
            )
        optimiser.zero_grad()
        (loss / spread).backward()
        optimiser.step()
        schedule.step()
        if guided:
            keep(*guided)
    if steering:
        steering.finish()


def _spread_of(targets: Tensor) -> tuple[float, Tensor]:
    """Return the outputs' mean variance, and factors that give it to each. A constant one is left alone."""
    variances, means = torch.var_mean(targets, dim=0, correction=0)
    spread = float(variances.mean()) or 1.0
    return spread, torch.where(variances > (1e-6 * means) ** 2, spread / variances, 1).sqrt()


class _Steering:
    """The penalty on bounds that signs alone do not meet, and the last weights at which those held."""

    def __init__(self, guide: Guide, signs: Signs, inputs: Tensor, spread: float, scales: Tensor) -> None:
        self._guide, self._signs, self._spread = guide, signs, spread
        self._floor = guide.tensor(guide.sides.floor)
        self._reach = _reach(inputs.to(self._floor), guide.tensor(guide.sides.direction)) * (self._floor != 0)
        self._reach *= scales[guide.sides.output.tolist()]
        self._is_needed = bool(signs.turns or guide.sides.floor.any())
        self._inside: list[Tensor] = []
        keep(guide, signs, by_mirroring=True)

    def penalty(self) -> Tensor | float:
        if not self._is_needed:
            return 0.0
        bounded = self._guide.bounds()

        def excess(room: float) -> Tensor:
            short = (self._floor + room * self._floor.abs() - bounded.least).relu() * self._reach
            dips = (
                ((turn + room - bounded.arguments[number][0]).relu() * units).mean()
                for number, (turn, units) in self._signs.turns.items()
            )
            return sum(dips, short.sum() / self._spread**0.5)

        if excess(_ROOM / 10) == 0:
            self._inside = [weight.detach().clone() for weight in self._guide.parameters()]
        return excess(_ROOM) * self._spread

    @torch.no_grad()
    def finish(self) -> None:
        self.penalty()
        for weight, kept in zip(self._guide.parameters(), self._inside, strict=False):
            weight.copy_(kept)


def _reach(inputs: Tensor, directions: Tensor) -> Tensor:
    """A slope times the data's reach along it is a change of output, in the units of the loss."""
    reach = (inputs.flatten(1) @ directions.T).std(dim=0, correction=0) / directions.square().sum(dim=1)
    return torch.where(reach > 0, reach, 1)


def _slope_penalty(
    model: Module, problem: Problem, constraint: Derivative, reading: Reading, scale: Tensor
) -> Penalty:
    weight = next(model.parameters())
    directions = torch.tensor(constraint.system(problem.names)[0]).to(weight)
    reach = scale * _reach(problem.inputs.to(weight), directions)
    points, low, high = (part.to(weight) for part in (problem.points(constraint), reading.low, reading.high))

    def penalty(draw: Draw, strength: float) -> Tensor:
        rows = draw(len(points))
        batch = points[rows].requires_grad_()
        total = outputs(model, batch.clone())[:, constraint.output].sum()
        slopes = torch.autograd.grad(total, batch, create_graph=True)[0].flatten(1) @ directions.T
        return (
            strength * (((low[rows] - slopes).relu() + (slopes - high[rows]).relu()) * reach).square().mean()
        )

    return penalty


def _mark_penalty(
    model: Module, problem: Problem, constraint: IgnoresMark, error: Callable[[Tensor, Tensor], Tensor]
) -> Penalty:
    """A marked input has the target of the plain one. That does most of the work, and the penalty the rest."""
    points, numbers = problem.points(constraint), torch.tensor(problem.rows(constraint))
    plain, stamped = (each.to(next(model.parameters())) for each in (points, marked(points, constraint)))

    def penalty(draw: Draw, strength: float) -> Tensor:
        rows = draw(len(points))
        without, found = outputs(model, torch.cat([plain[rows], stamped[rows]])).chunk(2)
        excess = ((found - without).abs() - constraint.tolerance / 2).relu().mean()
        return error(found, numbers[rows]) + _MARK_WEIGHT * strength * excess

    return penalty
