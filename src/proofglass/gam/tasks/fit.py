"""`gam fit` and `gam import`: the two ways to a `model.json`."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np

from proofglass.core.errors import InputError, require_within, suggest
from proofglass.core.progress import progress
from proofglass.core.run import Out, Run
from proofglass.core.tables import Table, TableSource, read_table
from proofglass.core.work import start
from proofglass.gam.background import with_background
from proofglass.gam.cases import discover, encode
from proofglass.gam.loading import MODEL_FILE
from proofglass.gam.model import MOST_FEATURES, Feature
from proofglass.gam.pictures import model_sections
from proofglass.gam.quality import held_out, holdout_table, quality, read_target
from proofglass.gam.sources.files import import_file
from proofglass.gam.storage import to_json
from proofglass.gam.training.ebm import fit_ebm
from proofglass.gam.training.nam import fit_nam
from proofglass.gam.training.spline import fit_spline
from proofglass.gam.validation import validate

KINDS = ("ebm", "spline", "nam")
_FEWEST_ROWS = 20
_MOST_CATEGORIES = 1000


def fit(
    data: TableSource,
    *,
    target: str,
    kind: str = "ebm",
    interactions: int | None = None,
    task: str | None = None,
    drop: Sequence[str] = (),
    categorical: Sequence[str] = (),
    holdout: float = 0.2,
    bags: int = 4,
    seed: int = 0,
    out: Out = None,
    force: bool = False,
) -> Run:
    """Fit an additive model, and measure it on the share `holdout` of rows that it did not see.

    The run can be passed wherever a model is wanted. `interactions` and `bags` are for an EBM. `task` is
    "classification" or "regression", where the target leaves that open.
    """
    for option, value, choices in (
        ("--kind", kind, KINDS),
        ("--task", task, ("classification", "regression")),
    ):
        if value is not None and value not in choices:
            raise InputError(option, "", f'"{value}" is not known', suggest(value, choices))
    if interactions and kind != "ebm":
        raise InputError("--interactions", "", "only an EBM has pairs", "Use --kind ebm, or leave it out")
    require_within("--interactions", interactions or 0, 0, 10_000)
    require_within("--holdout", holdout, 0.01, 0.5)
    require_within("--bags", bags, 1, 100)
    table = read_table(data, name="the data", expect=[target])
    if len(table) < _FEWEST_ROWS:
        raise InputError(
            table.name, "", f"{len(table)} rows are too few to fit", f"Give {_FEWEST_ROWS} or more"
        )
    truth, classes = read_target(table, target, task)
    features, warnings = _features(table, [target, *drop], categorical)
    columns = np.stack([encode(feature, table) for feature in features])
    held = held_out(truth, classes is not None, holdout, seed)
    settings: dict[str, object] = {
        "target": target,
        "kind": kind,
        "interactions": interactions,
        "task": task,
        "drop": drop,
    }
    settings |= {"categorical": categorical, "holdout": holdout, "bags": bags}
    with start(
        "gam", "fit", inputs={"data": table}, settings=settings, seed=seed, out=out, force=force
    ) as work:
        training = (features, columns[:, ~held], truth[~held], classes)
        with progress("Fitting"):
            if kind == "ebm":
                model = fit_ebm(*training, interactions=interactions, bags=bags, seed=seed)
            else:
                model = with_background(
                    (fit_spline if kind == "spline" else fit_nam)(*training, seed=seed), training[1]
                )
        model = validate(replace(model, target=table.find(target)), table.name, "Rescale the data")
        scores = model.total(np.stack([encode(feature, table)[held] for feature in model.features]))
        return work.finish(
            f'An additive model of "{model.target}"',
            quality(model, scores, truth, held, seed),
            tables={"holdout": holdout_table(model, scores, truth, held)},
            artefacts={MODEL_FILE: to_json(model)},
            sections=model_sections(model),
            warnings=warnings,
        )


def _features(
    table: Table, left_out: Sequence[str], categorical: Sequence[str]
) -> tuple[tuple[Feature, ...], list[str]]:
    names = [name for name in table.columns if name not in set(map(table.find, left_out))]
    if not 1 <= len(names) <= MOST_FEATURES:
        problem = f"it has {len(names)} columns besides the target"
        raise InputError(table.name, "", problem, f"Give from 1 to {MOST_FEATURES} features")
    features, warnings = [], []
    for feature in discover(table, names, set(map(table.find, categorical))):
        distinct = len(feature.categories or ())
        if distinct > 0.9 * len(table) and feature.name not in categorical and len(names) > 1:
            warnings.append(f'"{feature.name}" differs on nearly every row, like an id, and was left out.')
        elif distinct > _MOST_CATEGORIES:
            problem = f"its {distinct:,} categories are more than the limit of {_MOST_CATEGORIES:,}"
            raise InputError(table.name, f'column "{feature.name}"', problem, "Group them, or use --drop")
        else:
            features.append(feature)
    if not features:
        raise InputError(table.name, "", "every column is an id or the target", "Add the features")
    return tuple(features), warnings


def import_(
    source: Path, data: TableSource | None, *, seed: int = 0, out: Out = None, force: bool = False
) -> Run:
    """Convert a model's file into a run that holds it as `model.json`."""
    table = None if data is None else read_table(data, name="the data")
    model, claims = import_file(source, table)
    inputs = {"model": source, "data": table}
    with start("gam", "import", inputs=inputs, settings={}, seed=seed, out=out, force=force) as work:
        artefacts = {MODEL_FILE: to_json(model)}
        return work.finish(
            "An imported additive model", claims, artefacts=artefacts, sections=model_sections(model)
        )
