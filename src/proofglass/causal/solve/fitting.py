"""`causal fit`: a classifier on each set of features, and how each does on the held-out rows."""

import math
from collections.abc import Mapping, Sequence

import numpy as np

from proofglass.causal.inputs.images import Pictures, extract
from proofglass.causal.inputs.sample import Sample, candidate_queries
from proofglass.causal.model import independence
from proofglass.causal.model.classifier import DRAWS, probabilities
from proofglass.causal.model.closed_form import Belief
from proofglass.causal.model.concepts import Floats
from proofglass.causal.model.counts import RowCounts
from proofglass.causal.model.evidence import Columns, Tradeoff
from proofglass.causal.model.graph import Graph, to_text
from proofglass.causal.model.stored import CausalModel, Classifier
from proofglass.causal.model.unidentified import families
from proofglass.causal.solve.criterion import decide, judge, maximal
from proofglass.causal.solve.training import fit_extractor, fit_logistic
from proofglass.core.errors import InputError, suggest
from proofglass.core.progress import track
from proofglass.models.vision import embed_images

_MOST_SETS = 40


def measure(
    model: CausalModel,
    sample: Sample,
    queries: list[list[str]],
    pictures: Pictures | None,
    backbone: str | None,
    seed: int,
) -> Tradeoff:
    """Score every classifier on the held-out rows. With pictures, an extractor reads the concepts from those."""
    held, examples = sample.held, []
    belief = Belief.observed(sample.names, sample.rows[held])
    if pictures is not None:
        pixels, digest = embed_images(pictures, backbone)
        extractor = fit_extractor(pixels[~held], sample.rows[~held], backbone, digest, seed)
        model = model.model_copy(update={"extractor": extractor})
        belief = Belief(sample.names, np.array(extractor.combinations), extract(extractor, pixels[held]))
        examples = sample.examples([pictures[row] for row in np.flatnonzero(held).tolist()])
    graph, candidates = model.graph, candidate_queries(queries, sample.names)
    return Tradeoff(
        verdicts=decide(graph, queries, model.classifiers[0].features),
        model=model,
        holdout=_score(model, sample, belief),
        candidates=candidates,
        supports=[
            [query for query in candidates if judge(graph, query, classifier.features).interpretable]
            for classifier in model.classifiers
        ],
        examples=examples,
    )


def feature_sets(
    graph: Graph,
    names: list[str],
    queries: list[list[str]],
    features: Sequence[str] | None,
    compare: Sequence[Sequence[str]],
    source: str,
) -> list[list[str]]:
    """Return the model's set, every concept, the user's sets, and the maximal sets of other families."""

    def named(given: Sequence[str], option: str) -> tuple[str, ...]:
        nodes = graph.find(given, option)
        for node in (node for node in nodes if node not in names):
            raise InputError(source, option, f'"{node}" is not among its concepts', suggest(node, names))
        return tuple(name for name in names if name in nodes)

    def allowed(family: list[list[str]]) -> tuple[str, ...]:
        return tuple(node for node in maximal(graph, family) if node in names)

    first = allowed(queries) if features is None else named(features, "--features")
    sets = list(dict.fromkeys([first, tuple(names), *(named(given, "--compare") for given in compare)]))
    singles = {allowed([query]): None for query in candidate_queries(queries, names)}
    closure = [tuple(names)]
    for wider in closure:
        narrower = (tuple(name for name in wider if name in single) for single in singles)
        closure += [found for found in dict.fromkeys(narrower) if found not in closure][
            : _MOST_SETS - len(closure)
        ]
    return [list(found) for found in dict.fromkeys([*sets, *closure])]


def train(graph: Graph, training: RowCounts, sets: list[list[str]], kind: str, seed: int) -> CausalModel:
    """Fit a classifier on each set of features. The first is the model."""
    classifiers, count = [], int(training.tallies.sum())
    for k, features in enumerate(track(sets, "Fitting")):
        concepts, rows = training.part(features)
        cells = math.prod(len(concept.levels) if concept.levels else math.inf for concept in concepts)
        if kind == "table" and cells == math.inf:
            raise InputError(
                "--classifier", "", "a table needs discrete concepts", "Use logistic, or bin the numbers"
            )
        if kind == "table" or (kind == "auto" and 20 * cells <= count):
            classifiers.append(Classifier(features=features, table=training.counts(features, by_class=True)))
        else:
            weights = fit_logistic(concepts, rows, training.tallies, 0 if k else DRAWS, seed)
            classifiers.append(Classifier(features=features, weights=weights))
    return CausalModel(
        dagitty=to_text(graph),
        graph=graph,
        target=training.target,
        concepts=training.concepts,
        training_rows=count,
        classifiers=classifiers,
        backing=training.backing(sets[0]) if classifiers[0].weights else None,
        families=families(graph, training, sets[0]),
        independences=independence.run_tests(graph, training),
    )


def _score(model: CausalModel, sample: Sample, belief: Belief) -> Columns:
    scored: Columns = {"row": np.flatnonzero(sample.held)}
    if model.extractor is not None:
        is_true = (sample.rows[sample.held, None] == belief.combinations).all(axis=2)
        scored["extracted"] = is_true[np.arange(len(is_true)), belief.weights.argmax(axis=1)]
        scored["doubt"] = 1 - (belief.weights * is_true).sum(axis=1)
    for k, classifier in enumerate(model.classifiers):

        def predict(setting: Mapping[str, float], own: Classifier = classifier) -> Floats:
            return belief.weights @ probabilities(model, own, belief.values(own.features, setting))

        scored[f"correct {k}"] = predict({}).round(12).argmax(axis=1) == sample.labels[sample.held]
        if sample.truth is not None:
            real = probabilities(model, classifier, sample.truth[:, model.positions(classifier.features)])
            scored[f"error {k}"] = np.abs(predict(sample.setting) - real).sum(axis=1) / 2
    return scored
