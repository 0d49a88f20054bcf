"""Checking `causal fit`: the stored counts against the data, and every held-out figure."""

from collections import Counter, defaultdict
from collections.abc import Mapping
from typing import Any

import numpy as np
import pyarrow as pa

from proofglass.causal import claims, independence
from proofglass.causal.checker.graphs import check_verdicts, passes
from proofglass.causal.concepts import Floats
from proofglass.causal.formats import read_graph
from proofglass.causal.images import look, read_images
from proofglass.causal.model import MODEL_FILE, Classifier, Model, load_model
from proofglass.causal.study import candidate_queries, read_study
from proofglass.core.claims import Claim
from proofglass.core.intervals import exact_interval
from proofglass.core.run import Run
from proofglass.core.tables import read_table
from proofglass.core.verification import Verifier


def predict(
    model: Model, classifier: Classifier, names: list[str], rows: Floats, setting: Mapping[str, float]
) -> Floats:
    """Return class probabilities for rows of the named concepts, with those that are set overwritten."""
    values = [
        np.full(len(rows), setting[name]) if name in setting else rows[:, names.index(name)]
        for name in classifier.features
    ]
    if classifier.weights:
        weights = iter(np.array(classifier.weights[0]))
        scores = np.tile(next(weights), (len(rows), 1))
        for name, column in zip(classifier.features, values, strict=True):
            levels = model.concepts[model.names.index(name)].levels
            for part in [column == level for level in range(len(levels))] if levels else [column]:
                scores += np.outer(part, next(weights))
        odds = np.exp(scores - scores.max(axis=1, keepdims=True))
    else:
        counts: dict[tuple[float, ...], Floats] = defaultdict(lambda: np.full(model.tallies.shape[1], 0.5))
        for row, tally in zip(
            model.rows[:, model.positions(classifier.features)].tolist(), model.tallies, strict=True
        ):
            counts[tuple(row)] += tally
        odds = np.array([counts[tuple(column[k] for column in values)] for k in range(len(rows))])
    return odds / odds.sum(axis=1, keepdims=True)


def require_table(verifier: Verifier, name: str, table: pa.Table, expected: Mapping[str, Any]) -> None:
    if verifier.require(
        table.column_names == list(expected), f'The table "{name}" has other columns than it should.'
    ):
        for column, values in expected.items():
            if pa.types.is_floating(table[column].type):
                same = len(table) == len(values) and np.allclose(
                    table[column].to_numpy(), values, 0, 1e-7, equal_nan=True
                )
            else:
                same = table[column].to_pylist() == (values.tolist() if hasattr(values, "tolist") else values)
            verifier.require(same, f'The column "{column}" of "{name}" is not what the evidence gives.')


def check_independences(run: Run, verifier: Verifier, model: Model) -> Claim:
    tests = independence.run_tests(model)
    columns = {name: [test[name] for test in tests] for name in independence.SCHEMA.names}
    require_table(verifier, "independences", run.arrow("independences"), columns)
    return claims.independences(tests)[0]


def check(run: Run, verifier: Verifier) -> None:
    settings, graph, model = (
        run.settings,
        read_graph(verifier.input("graph")),
        load_model(run.path(MODEL_FILE)),
    )
    table = read_table(verifier.input("data"), expect=[settings["target"]])
    truth = read_table(verifier.input("truth")) if "truth" in run.inputs else None
    study = read_study(graph, table, truth, settings, run.seed, images="images" in run.inputs)
    held, names, sets = study.held, study.names, [classifier.features for classifier in model.classifiers]
    counted = Counter(zip(map(tuple, study.rows[~held].tolist()), study.labels[~held].tolist(), strict=True))
    stored = {
        (tuple(row), k): n
        for row, tally in zip(model.combinations, model.counts, strict=True)
        for k, n in enumerate(tally)
        if n
    }
    same = (model.graph, model.concepts, model.target, sets[0]) == (
        graph,
        study.concepts,
        study.target,
        settings["features"],
    )
    verifier.require(
        same and counted == stored and counted.total() == model.tallies.sum(),
        "The model does not hold this graph and these training rows.",
    )
    scored: dict[str, Any] = {"row": np.flatnonzero(held)}
    cases, weights = study.rows[held], None
    if model.extractor is not None:
        pictures = read_images(verifier.input("images"), table)
        cases, weights = (
            np.array(model.extractor.combinations),
            look(model.extractor, [pictures[row] for row in scored["row"]]),
        )
        scored["extracted"] = (cases[weights.argmax(axis=1)] == study.rows[held]).all(axis=1)
        scored["doubt"] = np.array(
            [
                1 - w[(cases == row).all(axis=1)].sum()
                for w, row in zip(weights, study.rows[held], strict=True)
            ]
        )
    for k, classifier in enumerate(model.classifiers):
        now, then = (predict(model, classifier, names, cases, setting) for setting in ({}, study.setting))
        now, then = (now, then) if weights is None else (weights @ now, weights @ then)
        scored[f"correct {k}"] = now.round(12).argmax(axis=1) == study.labels[held]
        if study.truth is not None:
            scored[f"error {k}"] = (
                (then - predict(model, classifier, names, study.truth[held], {})).clip(0).sum(axis=1)
            )
    require_table(verifier, "holdout", run.arrow("holdout"), scored)
    queries, hits = (
        graph.queries(settings["intervene"]),
        [int(scored[f"correct {k}"].sum()) for k in range(len(sets))],
    )
    low, high = np.array([exact_interval(count, held.sum()) for count in hits]).T
    supports = [
        [" + ".join(q) for q in candidate_queries(queries, names) if passes(graph, q, features)]
        for features in sets
    ]
    frontier = {
        "features": sets,
        "supports": supports,
        "accuracy": np.array(hits) / held.sum(),
        "low": low,
        "high": high,
    }
    require_table(verifier, "frontier", run.arrow("frontier"), frontier)
    verdicts = check_verdicts(run, verifier, graph, queries, sets[0])
    verifier.expect(
        [
            *claims.interpretable(verdicts),
            *claims.fitted(sets, names, scored),
            check_independences(run, verifier, model),
        ],
        tolerance=1e-6,
    )
