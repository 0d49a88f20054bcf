"""`causal ask`: what the model would have predicted had some concepts been different."""

import json
from collections.abc import Mapping, Sequence
from os import PathLike
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa

from proofglass.causal import claims, independence
from proofglass.causal.bounds import bound
from proofglass.causal.checking import verdict_evidence, witness_file
from proofglass.causal.classifier import probabilities, resampled, support
from proofglass.causal.closed_form import Belief, answer
from proofglass.causal.criterion import judge
from proofglass.causal.model import MODEL_FILE, Model, load_model
from proofglass.causal.pictures import graph_section, witness_sections
from proofglass.causal.query import Query, read_query
from proofglass.causal.unidentified import Problem
from proofglass.core import blocks
from proofglass.core.errors import InputError
from proofglass.core.inputs import Embedded
from proofglass.core.progress import track
from proofglass.core.run import Out, Run
from proofglass.core.tables import TableSource, read_table
from proofglass.core.work import start


def ask(
    model: Run | str | PathLike[str],
    data: TableSource,
    *,
    set: Mapping[str, object],
    label: object = None,
    images: str | PathLike[str] | None = None,
    rows: Sequence[int] | None = None,
    min_support: int = 20,
    seed: int = 0,
    out: Out = None,
    force: bool = False,
) -> Run:
    """Give each row's probability of `label` (default: the last class) had the concepts in `set` had those values.

    A row whose changed combination has fewer than `min_support` training rows is unknown. A query that the model's
    features do not support gets a witness and bounds.
    """
    if min_support < 1:
        raise InputError("--min-support", "", f"{min_support} is too few", "Give 1 or more")
    path = (
        model.path(MODEL_FILE)
        if isinstance(model, Run)
        else Path(model, MODEL_FILE)
        if Path(model).is_dir()
        else Path(model)
    )
    ours = load_model(path)
    features = ours.classifiers[0].features
    table = read_table(data, name="the data", expect=features if images is None else [])
    query = read_query(ours, table, None if images is None else Path(images), set, label, rows)
    settings = {
        "set": {k: str(v) for k, v in set.items()},
        "label": (ours.target.levels or ())[query.label],
        "rows": rows and query.rows,
        "min_support": min_support,
    }
    inputs: dict[str, Any] = {
        "model": Embedded(".json", path.read_bytes()) if isinstance(model, Run) else path,
        "data": table,
        "images": images,
    }
    with start("causal", "ask", inputs=inputs, settings=settings, seed=seed, out=out, force=force) as work:
        verdict, belief = judge(ours.graph, list(query.setting), features), query.belief
        (evidence, witnesses), interval = verdict_evidence([verdict]), None
        artefacts = witness_file(witnesses)
        if verdict.interpretable:
            answers, interval = _identified(ours, query, min_support, seed)
        else:
            answers, artefacts["bounds.json"] = _bounded(Problem(ours, query.setting, query.label), belief)
        factual = (
            belief.weights
            @ probabilities(ours, ours.classifiers[0], belief.values(features, {}))[:, query.label]
        )
        answers, tests = {"row": query.rows, "factual": factual, **answers}, independence.run_tests(ours)
        tested, warnings = claims.independences(tests)
        return work.finish(
            "What the model would have predicted",
            [
                *claims.interpretable([verdict]),
                *claims.answered(answers, interval, settings, int(ours.tallies.sum())),
                tested,
            ],
            tables={
                "rows": {name: pa.array(column, from_pandas=True) for name, column in answers.items()},
                **evidence,
                "independences": pa.Table.from_pylist(tests, independence.SCHEMA),
            },
            artefacts=artefacts,
            sections=[
                graph_section(ours.graph, [verdict.query], features, [verdict], ours.target.name),
                *witness_sections(witnesses),
                _section(answers, str(settings["label"])),
            ],
            warnings=warnings,
        )


def _identified(
    model: Model, query: Query, least: int, seed: int
) -> tuple[dict[str, Any], tuple[float, float] | None]:
    classifier = model.classifiers[0]
    changed, columns = (
        query.belief.values(classifier.features, query.setting),
        model.positions(classifier.features),
    )
    backing = support(
        [model.concepts[k] for k in columns], model.rows[:, columns], model.tallies.sum(axis=1), changed
    )
    estimates = probabilities(model, classifier, changed)[:, query.label]
    return answer(
        query.belief,
        estimates,
        backing,
        least,
        lambda part: resampled(model, changed[part], query.label, seed),
    )


def _bounded(problem: Problem, belief: Belief) -> tuple[dict[str, Any], str]:
    found = [
        bound(problem, dict(zip(belief.names, row.tolist(), strict=True)))
        for row in track(belief.combinations, "Bounding")
    ]
    low, high, loose = (
        belief.weights @ np.array([(b.low, b.high, not b.sharp) for b in found], dtype=float)
    ).T
    # A mixture of sharp bounds need not be reached by one causal model.
    sharp = (loose == 0) & (not isinstance(belief.weights, np.ndarray))
    columns = {
        "counterfactual": np.full(len(low), np.nan),
        "low": low,
        "high": high,
        "status": np.where(sharp, "sharp bounds", "outer bounds"),
    }
    return columns, json.dumps({"format": 1, "combinations": [vars(bounds) for bounds in found]})


def _section(answers: dict[str, Any], label: str) -> blocks.Section:
    first = {name: column[:15] for name, column in answers.items()}
    labels = [f"row {row} (now {now:.2f})" for row, now in zip(first["row"], first["factual"], strict=True)]
    forest = blocks.Forest(
        labels=labels,
        values=first["counterfactual"],
        low=first["low"],
        high=first["high"],
        value_label=f'probability of "{label}"',
        caption="The first rows.",
    )
    return blocks.Section(title="Answers", blocks=[forest, blocks.Rows(table="rows")])
