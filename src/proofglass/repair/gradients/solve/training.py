"""Training every weight under the constraints, and then making them certain."""

import copy
from collections.abc import Sequence
from dataclasses import replace

from torch import Tensor
from torch.nn import Module

from proofglass.models.patch import Dense, changed
from proofglass.repair.gradients.model.evidence import LastEdit
from proofglass.repair.gradients.model.problem import Problem
from proofglass.repair.gradients.model.readings import Reading, read_all
from proofglass.repair.gradients.solve.fitting import fit
from proofglass.repair.gradients.solve.search import Search


def train_under(
    model: Module, problem: Problem, targets: Tensor, *, steps: int, rate: float, penalty: float, seed: int
) -> LastEdit:
    before, trained = read_all(model, problem), copy.deepcopy(model)
    fit(trained, problem, targets, steps=steps, rate=rate, penalty=penalty, seed=seed)
    outcome = Search(trained, _anchored(problem, before), None, "drift", problem.inputs).run()
    with changed(trained, outcome.changes):
        changes = {
            name: Dense(weight.detach().cpu().double() - model.get_parameter(name).detach().cpu().double())
            for name, weight in trained.named_parameters(remove_duplicate=False)
        }
    with changed(model, changes):
        return LastEdit(changes, before, read_all(model, problem, before), outcome.trees)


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
