"""Checking `gam fit`, `gam import` and `gam plan`."""

from dataclasses import replace

import numpy as np

from proofglass.core.run import Run
from proofglass.core.tables import read_table
from proofglass.core.verification import Unavailable, Verifier
from proofglass.gam.checker.numbers import numbers_for
from proofglass.gam.checker.stored import confirmed_totals, require_same_reading
from proofglass.gam.findings.models import of_fit, of_import, of_plan
from proofglass.gam.inputs.cases import read_cases
from proofglass.gam.inputs.foreign import import_file
from proofglass.gam.inputs.loading import MODEL_FILE, load_model
from proofglass.gam.inputs.question import with_user_domains
from proofglass.gam.inputs.sources.agreement import require_agreement
from proofglass.gam.inputs.sources.importing import Imported, quietly
from proofglass.gam.inputs.storage import to_json
from proofglass.gam.inputs.training import encoded, held_out, read_target
from proofglass.gam.model.complexity import cells
from proofglass.gam.model.structure import Model
from proofglass.gam.options import ImportOptions


def check_fit(run: Run, verifier: Verifier) -> None:
    """Score the held-out rows again. Training is not repeated, so that they were unseen is taken on trust."""
    settings, model = run.settings, load_model(run)
    table = read_table(verifier.input("data"), expect=[settings["target"]])
    truth, classes = read_target(table, settings["target"], settings["task"])
    if verifier.older and classes != model.classes and table.unit(settings["target"]):
        raise Unavailable("An earlier release took the target's amounts for classes.")
    verifier.require(classes == model.classes, "The model's classes are not the target's.")
    held = held_out(truth, classes is not None, settings["holdout"], run.seed)
    columns = encoded(model.features, table, held)
    numbers = numbers_for(model, 0, columns)
    findings = of_fit(model, confirmed_totals(numbers, columns), truth, held, run.seed)
    verifier.compare(
        findings, independent="accuracy auroc log_loss rmse r2", rounding={"holdout": numbers.error}
    )


def check_import(run: Run, verifier: Verifier) -> None:
    """Import again, which compares with the source's own predictions again."""

    settings, stored = dict(run.settings), load_model(run)
    if "missing" in settings:
        settings["missing"] = float(settings["missing"])
    data = verifier.input("data") if "data" in run.inputs else None
    imported = import_file(verifier.input("model"), data, ImportOptions(**settings), run.seed)
    if verifier.older and imported.source is not None and imported.table is not None:
        error = _probed_error(run, verifier, stored, imported)
        verifier.compare(of_import(replace(imported, model=stored, error=error)))
        return
    is_same = to_json(imported.model) == to_json(stored)
    if verifier.older and stored.kind == "scorecard" and not is_same:
        raise Unavailable("An earlier release read this scorecard differently.")
    if verifier.older and imported.table is not None:
        require_same_reading(stored, imported.table)
    verifier.require(is_same, f"{MODEL_FILE} is not what the source converts to.")
    verifier.compare(of_import(imported))


def _probed_error(run: Run, verifier: Verifier, stored: Model, imported: Imported) -> float:
    """The first release rounded its tables otherwise, so its model is held to the source's predictions instead."""

    assert imported.source is not None and imported.table is not None
    today, table = imported.model, imported.table
    then, now = (
        [(table.find(f.name), f.categories, f.domain) for f in each.features] for each in (stored, today)
    )
    if (stored.link, stored.classes, then) != (today.link, today.classes, now):
        raise Unavailable("An earlier release read this model's link, categories or domain differently.")
    columns = read_cases(today, table).columns
    with quietly():
        source = replace(imported.source, rounding=10 * imported.source.rounding)
        require_agreement(replace(stored, features=today.features), source, columns, run.seed)
    error, largest = run.claim("import_error").value, np.abs(stored.total(columns)).max()
    is_small = 0 <= error <= 1e-4 * (1 + largest)
    verifier.require(is_small, "The stored difference from the source is not one of rounding.")
    return error


def check_plan(run: Run, verifier: Verifier) -> None:
    model = with_user_domains(verifier.input("model"), run.settings["domain"]).model
    if verifier.older and model.kind == "scorecard" and run.claim("cells").value != sum(cells(model)):
        raise Unavailable("An earlier release took another domain from this scorecard.")
    verifier.compare(of_plan(model, run.settings["two_sided"]))
