"""Gradient descent with a penalty. It brings a network near its constraints, so the exact edit is small."""

from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor
from torch.nn import Module

from proofglass.core.errors import InputError
from proofglass.core.progress import track
from proofglass.models.devices import exact
from proofglass.repair.gradients.model.calling import outputs
from proofglass.repair.gradients.model.constraints import Derivative
from proofglass.repair.gradients.model.held_out import are_classes
from proofglass.repair.gradients.model.problem import Problem
from proofglass.repair.gradients.model.readings import read_all

_BATCH = 256


@torch.enable_grad()
def fit(
    model: Module, problem: Problem, targets: Tensor, *, steps: int, rate: float, penalty: float, seed: int
) -> None:
    """Train a model in place. It stays in evaluation mode, in which the constraints have to hold."""
    weight, generator = next(model.parameters()), torch.Generator().manual_seed(seed)
    inputs, variance = problem.inputs.to(weight), float(exact(targets).var(correction=0))
    targets = targets.to(weight.device, weight.dtype if targets.is_floating_point() else targets.dtype)
    classes = are_classes(outputs(model, inputs[:1].clone()), targets)
    spread = 1.0 if classes else variance or 1.0
    systems: list[tuple[Any, ...]] = []
    for constraint, reading in zip(problem.constraints, read_all(model, problem), strict=True):
        if isinstance(constraint, Derivative):
            directions = torch.tensor(constraint.system(problem.names)[0]).to(weight)
            # A slope times the data's reach along it is a change of output, in the units of the loss.
            reach = (inputs.flatten(1) @ directions.T).std(dim=0, correction=0) / directions.square().sum(
                dim=1
            )
            parts = (part.to(weight) for part in (problem.points(constraint), reading.low, reading.high))
            systems.append((constraint.output, directions, torch.where(reach > 0, reach, 1), *parts))
    if not (trainable := [each for each in model.parameters() if each.requires_grad]):
        raise InputError("the model", "", "every weight is frozen", "Call model.requires_grad_() first")
    optimiser = torch.optim.Adam(trainable, rate)
    schedule = torch.optim.lr_scheduler.CosineAnnealingLR(optimiser, steps)
    for step in track(range(steps), "Training"):
        rows = torch.randint(len(inputs), (_BATCH,), generator=generator)
        found, wanted = outputs(model, inputs[rows]), targets[rows]
        if classes:
            loss = F.cross_entropy(found, wanted.long().flatten())
        else:
            loss = F.mse_loss(found, wanted.to(found).reshape(found.shape))
        for output, directions, reach, points, low, high in systems:
            rows = torch.randint(len(points), (_BATCH,), generator=generator)
            batch = points[rows].requires_grad_()
            (gradient,) = torch.autograd.grad(
                outputs(model, batch.clone())[:, output].sum(), batch, create_graph=True
            )
            slopes = gradient.flatten(1) @ directions.T
            excess = ((low[rows] - slopes).relu() + (slopes - high[rows]).relu()) * reach
            # The penalty is phased in, since at full weight it holds a new network flat.
            loss = loss + penalty * (step / steps) * excess.square().mean()
        if not loss.isfinite():
            raise InputError(
                "training", f"step {step + 1}", "the loss became a NaN or infinite", "Lower the rate"
            )
        optimiser.zero_grad()
        (loss / spread).backward()
        optimiser.step()
        schedule.step()
