"""Checking `gam fit`, `gam import` and `gam plan`."""

from dataclasses import asdict

import numpy as np

from proofglass.core.run import Run
from proofglass.core.tables import read_table
from proofglass.core.verification import Verifier
from proofglass.gam.cases import encode
from proofglass.gam.checker.numbers import numbers_for
from proofglass.gam.checker.space import require_columns
from proofglass.gam.complexity import planned, steps
from proofglass.gam.loading import MODEL_FILE, load_model
from proofglass.gam.quality import held_out, holdout_table, quality, read_target
from proofglass.gam.question import open_subject
from proofglass.gam.sources.files import import_file
from proofglass.gam.storage import to_json


def check_fit(run: Run, verifier: Verifier) -> None:
    """Score the held-out rows again. Training is not repeated, so that they were unseen is taken on trust."""
    settings, model = run.settings, load_model(run)
    table = read_table(verifier.input("data"), expect=[settings["target"]])
    truth, classes = read_target(table, settings["target"], settings["task"])
    verifier.require(classes == model.classes, "The model's classes are not the target's.")
    held = held_out(truth, classes is not None, settings["holdout"], run.seed)
    columns = np.stack([encode(feature, table)[held] for feature in model.features])
    numbers = numbers_for(model, 0, columns)
    scores = numbers.total(columns)
    require_columns(
        verifier, run.arrow("holdout"), holdout_table(model, scores, truth, held), [], numbers.error
    )
    verifier.expect(quality(model, scores, truth, held, run.seed))


def check_import(run: Run, verifier: Verifier) -> None:
    """Import again, which compares with the source's own predictions again."""
    model, claims = import_file(
        verifier.input("model"), read_table(verifier.input("data")) if "data" in run.inputs else None
    )
    verifier.require(
        to_json(model) == to_json(load_model(run)), f"{MODEL_FILE} is not what the source converts to."
    )
    verifier.expect(claims)


def check_plan(run: Run, verifier: Verifier) -> None:
    model = open_subject(verifier.input("model"), run.settings["domain"]).model
    plan = steps(model, run.settings["two_sided"])
    verifier.require(
        run.arrow("plan").to_pylist() == [asdict(step) for step in plan], "The plan is not this model's."
    )
    verifier.expect(planned(model, plan))
