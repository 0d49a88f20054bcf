"""Re-checking an edit from its patch: autograd at the points, and interval bounds on the stored cells."""

import base64
import io
import math
import re
from dataclasses import asdict, replace
from typing import Any

import numpy as np
from PIL import Image

from proofglass.core.run import Run
from proofglass.core.verification import Refuted, Unavailable, Verifier
from proofglass.models.loading import pick_device, weights_sha256
from proofglass.models.patch import Patch, changed
from proofglass.models.patch_file import PATCH, load_patch
from proofglass.models.patch_folder import load_weights
from proofglass.models.reopening import reopening, require_hash
from proofglass.repair.gradients.constraints import box_of
from proofglass.repair.gradients.evidence import gather
from proofglass.repair.gradients.naming import is_misnamed
from proofglass.repair.gradients.network import load_network, saved_names
from proofglass.repair.gradients.problem import load_problem
from proofglass.repair.gradients.readings import read_all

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
    evidence = gather(model, problem, patch.changes, before, after, trees)
    tolerance = _TOLERANCE[patch.dtype]
    stored = {claim.id: claim.text for claim in run.claims}
    for claim in evidence.claims:
        rounded = isinstance(claim.value, float) and _same_words(claim.text, stored.get(claim.id, ""))
        verifier.expect([replace(claim, text=stored[claim.id]) if rounded else claim], tolerance=tolerance)
    verifier.require(
        set(run.table_names) == set(evidence.tables), "The run does not have the tables it should."
    )
    for name, table in evidence.tables.items():
        agrees = _agree(table, run.arrow(name).to_pydict(), tolerance)
        verifier.require(agrees, f"Table {name} is not what the patched model gives.")
    ours, theirs = (
        [asdict(section) for section in sections] for sections in (evidence.sections, run.sections)
    )
    verifier.require(
        _agree(ours, theirs, 10 * tolerance), "The report's figures are not what the model gives."
    )


def _base(run: Run, verifier: Verifier, patch: Patch) -> Any:
    record = run.inputs["model"]
    if record.kind != "named":
        model = load_network(verifier.input("model"))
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


def _agree(ours: Any, theirs: Any, tolerance: float, key: str = "") -> bool:
    if isinstance(ours, dict):
        return ours.keys() == theirs.keys() and all(_agree(ours[k], theirs[k], tolerance, k) for k in ours)
    if isinstance(ours, list | tuple):
        return len(ours) == len(theirs) and all(
            _agree(a, b, tolerance) for a, b in zip(ours, theirs, strict=True)
        )
    if isinstance(ours, float) and isinstance(theirs, float):
        return math.isclose(ours, theirs, rel_tol=tolerance, abs_tol=tolerance)
    if key == "png":
        first, second = (
            np.asarray(Image.open(io.BytesIO(base64.b64decode(png))), float) for png in (ours, theirs)
        )
        return first.shape == second.shape and np.abs(first - second).max() <= 1 + 255 * tolerance
    return _same_words(ours, theirs) if key == "caption" else bool(ours == theirs)


def _same_words(ours: str, theirs: str) -> bool:
    """Sentences quote rounded numbers, whose last digit may fall the other way on another machine."""
    first, second = (re.split(r"(\d+\.\d\d+)", text) for text in (ours, theirs))
    return first[::2] == second[::2] and all(
        abs(float(a) - float(b)) < 1.5 / 10 ** len(a.partition(".")[2])
        for a, b in zip(first[1::2], second[1::2], strict=True)
    )
