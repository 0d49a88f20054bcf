"""Re-checking an edit from its patch. `points` and `boxes` test what is proved, with code of their own."""

import numpy as np
import torch
from torch.nn import Module

from proofglass.core.agreement import agree
from proofglass.core.run import Run
from proofglass.core.verification import Refuted, Unavailable, Verifier
from proofglass.models.devices import full_float32
from proofglass.models.loading import weights_sha256
from proofglass.models.patch import Patch, changed
from proofglass.models.patch_file import PATCH, load_patch
from proofglass.models.patch_folder import load_weights
from proofglass.models.reopening import reopening, require_hash
from proofglass.repair.gradients.checker.boxes import cells_of, holds_on
from proofglass.repair.gradients.checker.points import holds_at_points
from proofglass.repair.gradients.checker.replay import settled_again
from proofglass.repair.gradients.findings import of_patch
from proofglass.repair.gradients.findings.cost import unseen_rows
from proofglass.repair.gradients.inputs.arguments import device_for
from proofglass.repair.gradients.inputs.naming import is_misnamed
from proofglass.repair.gradients.inputs.network import load_network, saved_names
from proofglass.repair.gradients.model.constraints import Attribution
from proofglass.repair.gradients.model.evidence import LastEdit, gather
from proofglass.repair.gradients.model.problem import Problem, UnprovableError, boxes_of, load_problem
from proofglass.repair.gradients.model.readings import read_all
from proofglass.repair.gradients.model.stages import read_stages

_TOLERANCE = {"float16": 1e-2, "bfloat16": 5e-2, "float32": 1e-4, "float64": 1e-9}
"""How far another machine's sums may move a reported number. Whether a constraint holds gets no tolerance."""


@full_float32()
def check(run: Run, verifier: Verifier) -> None:
    patch = load_patch(run.path(PATCH))
    problem = load_problem(verifier.input("problem"))
    model = _base(run, verifier, patch)
    model.to(device_for(model))
    if is_misnamed(saved_names(model), problem.features):
        raise Refuted("The run gave the network its inputs in another order than it was saved with.")
    table = run.table("cells") if boxes_of(problem) else {}
    trees = {number: table["axis"][table["constraint"] == number].tolist() for number in boxes_of(problem)}
    try:
        before = read_all(model, problem)
        with changed(model, patch.changes):
            after = read_all(model, problem, before)
            cells = _cells(run, model, problem, trees)
    except UnprovableError as error:
        if verifier.older:
            raise Unavailable(f"An earlier release gave a proof that is now refused. {error}") from None
        raise
    evidence = gather(model, problem, LastEdit(patch.changes, before, after, trees), cells)
    findings = of_patch(evidence, trained=run.task == "train")
    verifier.require(
        set(run.table_names) == set(findings.tables), "The run does not have the tables it should."
    )
    _check_points(run, verifier, model, patch, problem)
    _check_size(run, verifier, model, patch)
    independent = [claim.id for claim in findings.claims if claim.status == "proved"]
    corrected = [f"constraints constraints/{n}" for n, reading in enumerate(after, 1) if reading.unknown]
    if not unseen_rows(problem).all():
        corrected.append("held_out/*")
    verifier.compare(
        findings,
        independent=" ".join(independent),
        corrected=" ".join(corrected),
        tolerance=_TOLERANCE[patch.dtype],
    )


def _cells(run: Run, patched: Module, problem: Problem, trees: dict[int, list[int]]) -> dict[int, np.ndarray]:
    """Return whether each cell of each box is settled. Only a box that is not claimed gets the solver's bounds."""
    if not trees:
        return {}
    network, cells = read_stages(patched, problem), {}
    for number, constraint in boxes_of(problem).items():
        assert constraint.over
        low, high = cells_of(constraint.over, trees[number])
        if run.claim(f"constraints/{number}").status != "proved":
            cells[number] = settled_again(network, low, high, constraint, problem.names)
        elif holds_on(network, low, high, constraint, problem.names):
            cells[number] = np.ones(len(low), bool)
        else:
            raise Refuted(f"Constraint {number} is not settled on every stored cell of its box.")
    return cells


def _check_points(run: Run, verifier: Verifier, base: Module, patch: Patch, problem: Problem) -> None:
    for number, constraint in enumerate(problem.constraints, 1):
        holds, gap = holds_at_points(base, patch.changes, problem, constraint)
        is_claimed = run.claim(f"constraints/{number}").status == "proved"
        verifier.require(holds or not is_claimed, f"The patched model breaks constraint {number}.")
        if isinstance(constraint, Attribution):
            stated, tolerance = run.claim(f"constraints/{number}/completeness").value, _TOLERANCE[patch.dtype]
            is_right = abs(gap - stated) <= tolerance * max(1, stated)
            verifier.require(is_right, f"The attributions of constraint {number} add up to within {gap:.3g}.")


def _check_size(run: Run, verifier: Verifier, base: Module, patch: Patch) -> None:
    old = {name: base.get_parameter(name).detach() for name in patch.changes}
    with changed(base, patch.changes):
        moves = [(base.get_parameter(name).detach() - weight).flatten() for name, weight in old.items()]
    moved = torch.cat([torch.zeros(1), *(move[move != 0].cpu() for move in moves)]).double()
    norms = {name: float(moved.norm(p)) for name, p in (("l1", 1), ("l2", 2), ("linf", np.inf))}
    is_right = agree(norms, run.claim("edit/size").value, _TOLERANCE[patch.dtype])
    verifier.require(is_right, "The patch is not of the stated size.")


def _base(run: Run, verifier: Verifier, patch: Patch) -> Module:
    record = run.inputs["model"]
    if record.kind != "named":
        model: Module = load_network(verifier.input("model"))
    elif not (name := verifier.reference("model")):
        raise Unavailable("The module could not be saved as data, so its gradients cannot be computed again.")
    else:
        with reopening(model=name):
            model = load_weights(name, dtype=patch.dtype, architecture=patch.architecture)
    found = weights_sha256(model)
    if record.kind == "named":
        require_hash("model", found, record.sha256)
    if found != patch.base_sha256:
        raise Refuted("The model is not the one that the patch was made for: its hash differs.")
    if str(next(model.parameters()).dtype) != f"torch.{patch.dtype}":
        raise Refuted("The patch names another number type than the model has.")
    return model
