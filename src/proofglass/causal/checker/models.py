"""Checking `causal fit`: the stored counts against the data, and every held-out figure."""

import itertools
from collections import Counter, defaultdict
from collections.abc import Mapping

import numpy as np
from scipy import interpolate

from proofglass.causal import findings
from proofglass.causal.checker.graphs import check_verdicts, input_graph, passes
from proofglass.causal.checker.independence import check_tests
from proofglass.causal.inputs.concepts import MOST_LEVELS
from proofglass.causal.inputs.images import Pictures, embed, forward, read_images
from proofglass.causal.inputs.loading import load_model
from proofglass.causal.inputs.sample import Sample, candidate_queries, read_sample
from proofglass.causal.model import black_box
from proofglass.causal.model.closed_form import Belief
from proofglass.causal.model.concepts import Floats
from proofglass.causal.model.counts import Counts, cell_middles
from proofglass.causal.model.evidence import Columns, HeldOut, Tradeoff
from proofglass.causal.model.graph import Graph
from proofglass.causal.model.logistic import Factor
from proofglass.causal.model.stored import MODEL_FILE, CausalModel, Classifier
from proofglass.core.agreement import agree
from proofglass.core.run import Run
from proofglass.core.tables import Table, read_table
from proofglass.core.verification import Refuted, Unavailable, Verifier

_SCORES = "log_loss* auroc* calibration* baseline/* accuracy_gain"


def predict(
    model: CausalModel, classifier: Classifier, names: list[str], rows: Floats, setting: Mapping[str, float]
) -> Floats:
    """Return class probabilities for rows of the named concepts, with those that are set overwritten."""
    values = [
        np.full(len(rows), setting[name]) if name in setting else rows[:, names.index(name)]
        for name in classifier.features
    ]
    if logistic := classifier.logistic:
        columns, weights = (
            dict(zip(classifier.features, values, strict=True)),
            iter(np.array(logistic.weights)),
        )
        scores = np.tile(next(weights), (len(rows), 1))
        for term in logistic.terms:
            for functions in itertools.product(
                *(_functions(factor, columns[factor.name]) for factor in term)
            ):
                scores += np.outer(np.prod(functions, axis=0), next(weights))
        odds = np.exp(scores - scores.max(axis=1, keepdims=True))
    else:
        assert classifier.table is not None
        counts: dict[tuple[float, ...], Floats] = defaultdict(lambda: np.zeros(len(model.classes)))
        for row, tally in zip(classifier.table.rows.tolist(), classifier.table.counts, strict=True):
            counts[tuple(row)] += tally
        odds = np.array([counts[tuple(column[k] for column in values)] for k in range(len(rows))])
        odds[~odds.any(axis=1)] = 1
    return odds / odds.sum(axis=1, keepdims=True)


def _functions(factor: Factor, column: Floats) -> Floats:
    """Return `[function, row]`."""
    found = np.tile(np.array(factor.otherwise, dtype=float), (len(column), 1))
    if factor.knots:
        filled = ~np.isnan(column)
        found[filled] = interpolate.make_interp_spline(factor.knots, factor.values, k=1)(column[filled])
    else:
        for level, values in enumerate(factor.values):
            found[column == level] = values
    return found.T


def categories_of(model: CausalModel) -> list[str]:
    """Return the numbers that the user declared to be categories, or the fit chose to."""
    return [c.name for c in model.concepts if len(c.levels or ()) > MOST_LEVELS]


def _shape(graph: Graph) -> tuple[object, ...]:
    unordered = ({frozenset(pair) for pair in pairs} for pairs in (graph.confounded, graph.undirected))
    return set(graph.nodes), set(graph.latent), set(graph.edges), set(graph.possible), *unordered


def _read_sample(run: Run, verifier: Verifier, model: CausalModel, table: Table) -> Sample:
    graph = input_graph(verifier, model.graph.nodes)
    verifier.require(_shape(graph) == _shape(model.graph), "The model does not hold this graph.")
    truth = read_table(verifier.input("truth")) if "truth" in run.inputs else None
    # A frame is kept without its dropped columns. An earlier release kept them, and their names as typed.
    drop = [table.find(name) for name in run.settings["drop"] if verifier.older or name in table.columns]
    images = verifier.input("images") if "images" in run.inputs else None
    return read_sample(
        model.graph,
        table,
        [*run.settings.get("categorical", ()), *([] if verifier.older else categories_of(model))],
        truth=truth,
        target=run.settings["target"],
        setting=run.settings["set"],
        holdout=run.settings["holdout"],
        seed=run.seed,
        drop=drop,
        images=images,
    )


def check_training(verifier: Verifier, model: CausalModel, sample: Sample) -> None:
    """Hold the model's concepts, counts and tests to the rows that it was fitted on."""
    if (model.concepts, model.target) != (sample.concepts, sample.target):
        if verifier.older:
            raise Unavailable("An earlier release took an id for a concept, or numbers for text.")
        raise Refuted("The model's concepts are not those of the data.")
    units = [[concept.unit for concept in (*own.concepts, own.target)] for own in (model, sample)]
    verifier.require(verifier.older or units[0] == units[1], "The model's units are not those of the data.")
    _check_counts(verifier, model, sample)
    rows = np.column_stack([sample.rows, sample.labels])[sample.trained]
    check_tests(verifier, model.graph, model.independences, [*sample.concepts, sample.target], rows)


def _cells(counts: Counts) -> dict[tuple[float, ...], int]:
    """Return each count by its cell and column. A cell that is listed twice adds up."""
    found: Counter[tuple[float, ...]] = Counter()
    for cell, tally in zip(np.nan_to_num(counts.rows, nan=np.inf).tolist(), counts.counts, strict=True):
        found.update({(*cell, k): n for k, n in enumerate(tally) if n})
    return dict(found)


def _check_counts(verifier: Verifier, model: CausalModel, sample: Sample) -> None:
    rows, labels, own = (
        sample.rows[sample.trained],
        sample.labels[sample.trained].tolist(),
        model.classifiers[0],
    )

    def recount(cells: Floats, columns: list[int], least: int = 1) -> dict[tuple[float, ...], int]:
        cells = np.nan_to_num(cells, nan=np.inf)
        found = Counter((*cell, k) for cell, k in zip(cells.tolist(), columns, strict=True))
        return {cell: n for cell, n in found.items() if n >= least}

    together, features = [0] * len(rows), rows[:, model.positions(own.features)]
    pairs = [(counts, recount(rows[:, model.positions(counts.names)], together)) for counts in model.families]
    if own.table:
        pairs.append((own.table, recount(features, labels)))
    for backing in model.backings:
        concepts, reach = model.named(backing.names), np.array(backing.reach)
        features = rows[:, model.positions(backing.names)]
        filled = (column[~np.isnan(column)] for column in features.T)
        spread = [
            0.5 if c.levels or not len(column) else column.std() or 0.5
            for c, column in zip(concepts, filled, strict=True)
        ]
        verifier.require(
            agree(backing.reach, spread, absolute=0), "The model's reach is not that of the training rows."
        )
        cells = features if backing.exact else cell_middles(concepts, features, reach)
        pairs.append((backing, recount(cells, together, 1 if backing.exact else 2)))
    verifier.require(
        model.training_rows == len(rows) and all(_cells(stored) == counted for stored, counted in pairs),
        "The model does not hold the counts of these training rows.",
    )


def check(run: Run, verifier: Verifier) -> None:
    model = load_model(run.path(MODEL_FILE))
    table = read_table(verifier.input("data"), expect=[run.settings["target"]])
    graph, sample = model.graph, _read_sample(run, verifier, model, table)
    features, queries = model.classifiers[0].features, graph.queries(run.settings["intervene"])
    verifier.require(features == run.settings["features"], "The model does not read these features.")
    check_training(verifier, model, sample)
    pictures, true_pictures = (
        read_images(verifier.input(name), table, sample.held) if name in run.inputs else []
        for name in ("images", "truth_images")
    )
    candidates = candidate_queries(queries, sample.names)
    frontier = Tradeoff(
        verdicts=check_verdicts(run, verifier, graph, queries, features),
        held_out=held_out(model, sample, pictures, true_pictures),
        candidates=candidates,
        supports=[[q for q in candidates if passes(graph, q, each.features)] for each in model.classifiers],
        examples=sample.examples(pictures),
    )
    verifier.compare(
        findings.of_fit(frontier),
        independent="interpretable* accuracy* counterfactual_error/* independences " + _SCORES,
        # Each cell of a table had a prior, which moved the probabilities. Accuracy was the only score,
        # and fewer independences were tested.
        corrected="counterfactual_error/* holdout.error* independences* "
        + _SCORES
        + (" accuracy* holdout.correct* frontier.*" if model.extractor else ""),
        tolerance=1e-6,
    )


def held_out(
    model: CausalModel, sample: Sample, pictures: Pictures = (), true_pictures: Pictures = ()
) -> HeldOut:
    actual, labels = sample.rows[sample.held], sample.labels[sample.held]
    scored: Columns = {"row": np.flatnonzero(sample.held)}
    cases, weights = actual, None
    if model.extractor is not None:
        pixels = embed(model.extractor, pictures)
        cases, weights = np.array(model.extractor.combinations), forward(model.extractor.layers, pixels)
        scored["extracted"] = (cases[weights.argmax(axis=1)] == actual).all(axis=1)
        on_truth = [
            belief[(cases == row).all(axis=1)].sum() for belief, row in zip(weights, actual, strict=True)
        ]
        scored["doubt"] = 1 - np.array(on_truth)
    training, chances = sample.training, []
    for k, stored in enumerate(model.classifiers):
        counts = None if stored.logistic else stored.table or training.counts(stored.features, by_class=True)
        classifier = stored.model_copy(update={"table": counts})
        now = predict(model, classifier, sample.names, cases, {})
        then = predict(model, classifier, sample.names, cases, sample.setting)
        if weights is not None:
            now, then = weights @ now, weights @ then
        chances.append(now)
        if sample.truth is not None:
            real = predict(model, classifier, sample.names, sample.truth, {})
            scored[f"error {k}"] = (then - real).clip(0).sum(axis=1)
    usual = np.bincount(sample.labels[sample.trained], minlength=len(model.classes)) / sample.trained.sum()
    found = HeldOut(model=model, columns=scored, labels=labels, chances=chances, usual=usual)
    if model.extractor is None or weights is None or (box := model.black_box) is None:
        return found
    outputs = forward(box.layers, embed(model.extractor, true_pictures)) if true_pictures else None
    belief = Belief(sample.names, cases, weights)
    return black_box.added(found, belief, sample.setting, forward(box.layers, pixels), outputs)
