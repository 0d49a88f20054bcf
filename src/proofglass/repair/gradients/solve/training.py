"""Training every weight under the constraints, and then making them certain."""

import copy
from collections.abc import Sequence
from dataclasses import replace

import torch
from torch import Tensor
from torch.nn import Module

from proofglass.core.errors import InputError
from proofglass.models.patch import Dense, changed
from proofglass.repair.gradients.model.evidence import Outcome
from proofglass.repair.gradients.model.problem import Problem, boxes_of
from proofglass.repair.gradients.model.readings import Reading, read_all
from proofglass.repair.gradients.model.stages import read_stages
from proofglass.repair.gradients.options import Against, Training
from proofglass.repair.gradients.solve.fitting import fit
from proofglass.repair.gradients.solve.guide import Guide
from proofglass.repair.gradients.solve.proving import Prover
from proofglass.repair.gradients.solve.search import Search, unedited
from proofglass.repair.gradients.solve.signs import Signs, choose_signs

_FEW_INPUTS = 4
"""With no more than these varying, a box can be halved finely enough to prove a network that was trained freely."""


def train_under(
    model: Module, problem: Problem, targets: Tensor, training: Training, time_limit: float, seed: int
) -> Outcome:
    before, trained = read_all(model, problem), copy.deepcopy(model)
    if boxes_of(problem):
        read_stages(model, problem)  # What cannot be proved is refused before any training.
    guided = _guide(trained, problem, training.against)
    fit(trained, problem, targets, before, training, seed, guided)
    anchored, prover = _anchored(problem, before), Prover(problem, time_limit, seed)
    signs = (
        {guided[0].layers[number].weight: ends for number, ends in guided[1].limits.items()} if guided else {}
    )
    outcome = (
        unedited(trained, read_all(trained, anchored), prover)
        or Search(trained, anchored, None, "drift", problem.inputs, prover, signs).run()
    )
    with changed(trained, outcome.changes):
        weights = {name: weight.detach() for name, weight in trained.named_parameters(remove_duplicate=False)}
    changes = {
        name: Dense(weight.cpu().double() - model.get_parameter(name).detach().cpu().double())
        for name, weight in weights.items()
    }
    with changed(model, changes):
        if not all(torch.equal(model.get_parameter(name), weight) for name, weight in weights.items()):
            # The patch rounds some weight otherwise, and a proof is about the very weights.
            outcome = Prover(problem, time_limit, seed).outcome(model, before)
        return replace(outcome, changes=changes, before=before, after=read_all(model, problem, before))


def _guide(model: Module, problem: Problem, against: Against) -> tuple[Guide, Signs] | None:
    varying = [
        int((each.over.low < each.over.high).sum()) for each in boxes_of(problem).values() if each.over
    ]
    if against == "samples" or (against == "auto" and max(varying, default=0) <= _FEW_INPUTS):
        return None
    guide = Guide(model, problem) if varying else None
    if guide and guide.is_usable and (signs := choose_signs(guide)):
        return guide, signs
    if against == "bounds":
        fault = "it needs a box, and linear layers whose signs can make the network monotone"
        raise InputError("against", "", fault, 'Give "samples", or use plain layers and activations')
    return None


def _anchored(problem: Problem, before: Sequence[Reading]) -> Problem:
    """Spell out "what it was", which means the module as given and not as trained."""
    updates = [
        {"values": ((reading.low + reading.high) / 2).numpy()}
        if constraint.kind == "keep_outputs"
        else {"target": tuple(reading.targets.tolist())}
        if len(reading.targets)
        else {}
        for constraint, reading in zip(problem.constraints, before, strict=True)
    ]
    pairs = zip(problem.constraints, updates, strict=True)
    return replace(
        problem, constraints=[constraint.model_copy(update=update) for constraint, update in pairs]
    )
