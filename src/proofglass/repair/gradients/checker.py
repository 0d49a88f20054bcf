"""Re-checking an edit from its patch: autograd at the points, and interval bounds on the stored cells."""

from torch.nn import Module

from proofglass.core.run import Run
from proofglass.core.verification import Refuted, Unavailable, Verifier
from proofglass.models.loading import pick_device, weights_sha256
from proofglass.models.patch import Patch, changed
from proofglass.models.patch_file import PATCH, load_patch
from proofglass.models.patch_folder import load_weights
from proofglass.models.reopening import reopening, require_hash
from proofglass.repair.gradients.findings import of_patch
from proofglass.repair.gradients.inputs.naming import is_misnamed
from proofglass.repair.gradients.inputs.network import load_network, saved_names
from proofglass.repair.gradients.model.constraints import box_of
from proofglass.repair.gradients.model.evidence import Outcome, gather
from proofglass.repair.gradients.model.problem import load_problem
from proofglass.repair.gradients.model.readings import read_all

_TOLERANCE = {"float16": 1e-2, "bfloat16": 5e-2, "float32": 1e-4, "float64": 1e-9}
"""How far another machine's sums may move a reported number. Whether a constraint holds gets no tolerance."""


def check(run: Run, verifier: Verifier) -> None:
    patch = load_patch(run.path(PATCH))
    problem = load_problem(verifier.input("problem"))
    model = _base(run, verifier, patch).to(pick_device())
    if is_misnamed(saved_names(model), problem.features):
        raise Refuted("The run gave the network its inputs in another order than it was saved with.")
    before = read_all(model, problem)
    with changed(model, patch.changes):
        after = read_all(model, problem, before)
    trees = {}
    for number, constraint in enumerate(problem.constraints, 1):
        if box_of(constraint):
            cells = run.table("cells")
            trees[number] = cells["axis"][cells["constraint"] == number].tolist()
    findings = of_patch(
        gather(model, problem, Outcome(patch.changes, before, after, trees)), trained=run.task == "train"
    )
    verifier.require(
        set(run.table_names) == set(findings.tables), "The run does not have the tables it should."
    )
    # The solver's bounds on a box's cells are the checker's too.
    at_points = [f"constraints/{n}" for n in range(1, len(problem.constraints) + 1) if n not in trees]
    independent = " ".join(
        [*at_points, "" if trees else "constraints", "constraints/*/completeness edit/size"]
    )
    verifier.compare(findings, independent=independent, tolerance=_TOLERANCE[patch.dtype])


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
