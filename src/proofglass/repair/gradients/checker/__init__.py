"""Re-checking a run from its model and its patch. `points` and `boxes` test what is proved, with code of their own."""

from collections.abc import Mapping
from dataclasses import replace

import numpy as np
import torch
from torch.nn import Module

from proofglass.core.agreement import agree
from proofglass.core.errors import require_extra
from proofglass.core.files import sha256
from proofglass.core.run import Run
from proofglass.core.verification import Refuted, Unavailable, Verifier
from proofglass.models.devices import full_float32
from proofglass.models.loading import weights_sha256
from proofglass.models.patch import Change, Patch, changed
from proofglass.models.patch_file import PATCH, load_patch
from proofglass.models.patch_folder import load_weights
from proofglass.models.reopening import reopening, require_hash
from proofglass.repair.gradients.checker import certificates
from proofglass.repair.gradients.checker.points import holds_at_points
from proofglass.repair.gradients.findings import EXPORT, of_evidence
from proofglass.repair.gradients.inputs.arguments import device_for
from proofglass.repair.gradients.inputs.loaded import LoadedNetwork
from proofglass.repair.gradients.inputs.naming import is_misnamed
from proofglass.repair.gradients.inputs.network import is_onnx, load_network, saved_names
from proofglass.repair.gradients.model.constraints import Attribution, box_of
from proofglass.repair.gradients.model.evidence import Outcome, gather
from proofglass.repair.gradients.model.held_out import unseen_rows
from proofglass.repair.gradients.model.paths import COMPLETE
from proofglass.repair.gradients.model.problem import Problem, UnprovableError, load_problem
from proofglass.repair.gradients.model.readings import Panels, read_all

_NEWER_CLAIMS = "settled data_inside completeness_share held_out/* between/*".split()  # noqa: SIM905
_TOLERANCE = {"float16": 1e-2, "bfloat16": 5e-2, "float32": 1e-4, "float64": 1e-9}
"""How far another machine's sums may move a reported number. Whether a constraint holds gets no tolerance."""
_STEEP_PATH = 1e-2
"""Chosen nodes lie where the output leaps, and there a last digit of the input moves an attribution this far."""


@full_float32()
def check(run: Run, verifier: Verifier) -> None:
    patch = None if run.task == "check" else load_patch(run.path(PATCH))
    problem, model = load_problem(verifier.input("problem")), _base(run, verifier, patch)
    changes = patch.changes if patch else {}
    if is_misnamed(saved_names(model), problem.features):
        raise Refuted("The run gave the network its inputs in another order than it was saved with.")
    file, deployed = _deployed(run, verifier, model, changes)
    model.to(device_for(model))
    panels, trees = (
        certificates.stored_panels(run, problem),
        certificates.stored_trees(run, verifier, problem),
    )
    try:
        before = read_all(model, problem, panels=panels)
        with changed(model, changes):
            after = read_all(model, problem, before) if changes else before
            outcome = Outcome(
                changes, before, after, trees, certificates.stored_counterexamples(run, problem)
            )
            certificates.check_boxes(run, verifier, deployed, problem, outcome)
    except UnprovableError as error:
        if verifier.older:
            raise Unavailable(f"An earlier release gave a proof that is now refused. {error}") from None
        raise
    evidence = gather(run.task, model, problem, outcome, file)
    tolerance = max(_TOLERANCE[evidence.dtype], _STEEP_PATH if panels else 0)
    findings = of_evidence(
        replace(evidence, elsewhere=certificates.stored_elsewhere(run, evidence.elsewhere, tolerance))
    )
    tables = set(findings.tables) - ({"elsewhere"} if verifier.older else set())
    verifier.require(set(run.table_names) == tables, "The run does not have the tables it should.")
    certificates.check_spans(verifier, evidence)
    _check_points(run, verifier, model, changes, problem, panels, tolerance)
    if patch:
        _check_size(run, verifier, model, patch)
    _check_data_inside(run, verifier, problem)
    corrected = [f"constraints/*/{ending}" for ending in _NEWER_CLAIMS]
    if "squared_error_after" in evidence.held_out:
        corrected.append("held_out/changed held_out/rmse/output_* held_out.output_*")
    for number, (constraint, reading) in enumerate(zip(problem.constraints, after, strict=True), 1):
        if reading.unknown or (
            isinstance(constraint, Attribution) and reading.incompleteness.max() >= COMPLETE
        ):
            corrected.append(f"constraints constraints/{number}")
        elif box_of(constraint) and run.claim(f"constraints/{number}").status != "proved":
            corrected.append("cells.axis")
    if not unseen_rows(problem).all():
        corrected.append("held_out/*")
    independent = [claim.id for claim in findings.claims if claim.status == "proved"]
    verifier.compare(findings, independent=independent, corrected=" ".join(corrected), tolerance=tolerance)


def _deployed(
    run: Run, verifier: Verifier, base: Module, changes: Mapping[str, Change]
) -> tuple[str, Module]:
    """Return the hash of the ONNX file that the claims are about, if any, and the network that the boxes are about."""
    if not (isinstance(base, LoadedNetwork) and is_onnx(base.suffix)):
        return "", base
    if run.task == "check":
        return sha256(verifier.input("model")), base
    exported = load_network(run.path(EXPORT))
    with changed(base, changes):
        if weights_sha256(exported) != weights_sha256(base) or exported.to_bytes() != base.to_bytes():
            raise Refuted(f"{EXPORT} is not the model with the patch.")
    return sha256(run.path(EXPORT)), exported


def _check_points(
    run: Run,
    verifier: Verifier,
    base: Module,
    changes: Mapping[str, Change],
    problem: Problem,
    panels: Panels,
    tolerance: float,
) -> None:
    for number, constraint in enumerate(problem.constraints, 1):
        holds, (gap, share) = holds_at_points(base, changes, problem, constraint, panels.get(number, ()))
        claim = run.claim(id := f"constraints/{number}")
        if claim.status == "proved" and claim.value:
            verifier.require(
                holds, f"The {'patched ' * (run.task != 'check')}model breaks constraint {number}."
            )
        elif claim.status == "proved" and not box_of(constraint):
            verifier.require(not holds, f"The model does not break constraint {number}.")
        if isinstance(constraint, Attribution):
            is_right = agree(gap, run.claim(f"{id}/completeness").value, tolerance)
            if not verifier.older:
                is_right &= agree(share, run.claim(f"{id}/completeness_share").value, tolerance)
                is_right &= share < COMPLETE or claim.status != "proved"
            verifier.require(is_right, f"The attributions of constraint {number} add up to within {gap:.3g}.")


def _check_data_inside(run: Run, verifier: Verifier, problem: Problem) -> None:
    parts = [problem.inputs] + ([] if problem.held_out is None else [problem.held_out[unseen_rows(problem)]])
    for number, constraint in enumerate(problem.constraints, 1):
        if (box := box_of(constraint)) and problem.has_data and not verifier.older:
            ends = [torch.tensor(end).reshape(parts[0].shape[1:]) for end in (box.low, box.high)]
            same = [
                part == part.clamp(*(end.to(part) for end in ends))
                for part in parts
                if part.shape[1:] == ends[0].shape
            ]
            share = float(torch.cat(same).flatten(1).all(dim=1).double().mean())
            is_right = agree(share, run.claim(f"constraints/{number}/data_inside").value)
            verifier.require(is_right, f"The box of constraint {number} holds {share:.1%} of the data.")


def _check_size(run: Run, verifier: Verifier, base: Module, patch: Patch) -> None:
    old = {name: base.get_parameter(name).detach() for name in patch.changes}
    with changed(base, patch.changes):
        moves = [(base.get_parameter(name).detach() - weight).flatten() for name, weight in old.items()]
    moved = torch.cat([torch.zeros(1), *(move[move != 0].cpu() for move in moves)]).double()
    norms = {name: float(moved.norm(p)) for name, p in (("l1", 1), ("l2", 2), ("linf", np.inf))}
    is_right = agree(norms, run.claim("edit/size").value, _TOLERANCE[patch.dtype])
    verifier.require(is_right, "The patch is not of the stated size.")


def _base(run: Run, verifier: Verifier, patch: Patch | None) -> Module:
    record = run.inputs["model"]
    dtype, architecture = (
        getattr(patch, key) if patch else run.settings[key] for key in ("dtype", "architecture")
    )
    if record.kind != "named" and is_onnx(record.path):
        require_extra("onnx", "onnx")
        from proofglass.repair.gradients.inputs.onnx.network import read_onnx

        weights = verifier.input("weights") if "weights" in run.inputs else None
        model: Module = read_onnx(verifier.input("model"), weights)
    elif record.kind != "named":
        model = load_network(verifier.input("model"))
    elif not (name := verifier.reference("model")):
        raise Unavailable("The module could not be saved as data, so its gradients cannot be computed again.")
    else:
        with reopening(model=name):
            model = load_weights(name, dtype=dtype, architecture=architecture)
    found = weights_sha256(model)
    if record.kind == "named":
        require_hash("model", found, record.sha256)
    if patch and found != patch.base_sha256:
        raise Refuted("The model is not the one that the patch was made for: its hash differs.")
    if str(next(model.parameters()).dtype) != f"torch.{dtype}":
        raise Refuted("The run names another number type than the model has.")
    return model
