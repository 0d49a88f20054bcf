"""`causal fit`: a classifier on each set of features, and how each does on the held-out rows."""

from collections.abc import Callable, Collection, Mapping, Sequence

import numpy as np

from proofglass.causal.inputs.images import Pictures, embed, forward
from proofglass.causal.inputs.sample import Sample, candidate_queries
from proofglass.causal.model import black_box, independence
from proofglass.causal.model.classifier import probabilities
from proofglass.causal.model.closed_form import Belief
from proofglass.causal.model.concepts import Floats
from proofglass.causal.model.counts import RowCounts, backings
from proofglass.causal.model.evidence import Columns, HeldOut, Tradeoff
from proofglass.causal.model.graph import Graph, to_text
from proofglass.causal.model.stored import CausalModel, Classifier
from proofglass.causal.model.unidentified import families
from proofglass.causal.solve.criterion import decide, judge, maximal
from proofglass.causal.solve.shaping import choose, fit_better_as_categories
from proofglass.causal.solve.training import fit_black_box, fit_extractor
from proofglass.core.errors import InputError, suggest
from proofglass.core.progress import track
from proofglass.models.vision import embed_images

_MOST_SETS = 40


def with_categories(
    read: Callable[[list[str]], Sample], declared: list[str], sample: Sample, features: list[str]
) -> Sample:
    """Read the sample again if whole numbers fit better as categories.

    The model's own features are judged without the others, since a mediator could hide what a code does.
    """
    training = sample.training
    found = fit_better_as_categories(training.only(features))
    if features != sample.names:
        found += [name for name in fit_better_as_categories(training) if name not in features]
    return read([*declared, *found]) if found else sample


def measure(
    model: CausalModel,
    sample: Sample,
    queries: list[list[str]],
    pictures: Pictures | None,
    true_pictures: Pictures | None,
    backbone: str | None,
    seed: int,
) -> Tradeoff:
    """Score every classifier on the held-out rows. With pictures, an extractor reads the concepts from those."""
    held, trained, examples = sample.held, sample.trained, []
    if pictures is None:
        held_out = score(model, sample, Belief.observed(sample.names, sample.rows[held]))
    else:
        pixels, digest = embed_images(pictures, backbone)
        extractor = fit_extractor(pixels[trained], sample.rows[trained], backbone, digest, seed)
        box = fit_black_box(
            pixels[trained], sample.rows[trained], sample.labels[trained], len(model.classes), seed
        )
        model = model.model_copy(update={"extractor": extractor, "black_box": box})
        belief = Belief(
            sample.names, np.array(extractor.combinations), forward(extractor.layers, pixels[held])
        )
        real = None if true_pictures is None else forward(box.layers, embed(extractor, true_pictures))
        held_out = black_box.added(
            score(model, sample, belief), belief, sample.setting, forward(box.layers, pixels[held]), real
        )
        examples = sample.examples([pictures[row] for row in np.flatnonzero(held).tolist()])
    graph, candidates = model.graph, candidate_queries(queries, sample.names)
    return Tradeoff(
        verdicts=decide(graph, queries, model.classifiers[0].features),
        held_out=held_out,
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


def train(
    graph: Graph, training: RowCounts, sets: list[list[str]], asked: Collection[str], kind: str
) -> CausalModel:
    """Fit a classifier on each set of features. The first is the model, which will be `asked` about some."""
    read = training.only(sets[0])
    own, widest = choose(read, kind, asked, with_widest=True)
    return CausalModel(
        dagitty=to_text(graph),
        graph=graph,
        target=training.target,
        concepts=training.concepts,
        training_rows=int(training.tallies.sum()),
        classifiers=[
            own,
            *(choose(training.only(other), kind, asked)[0] for other in track(sets[1:], "Fitting")),
        ],
        widest=widest,
        backings=backings(read.concepts, read.rows, read.tallies.sum(axis=1)) if widest else [],
        families=families(graph, training, sets[0]),
        independences=independence.run_tests(graph, training),
    )


def score(model: CausalModel, sample: Sample, belief: Belief) -> HeldOut:
    scored: Columns = {"row": np.flatnonzero(sample.held)}
    if model.extractor is not None:
        is_true = (sample.rows[sample.held, None] == belief.combinations).all(axis=2)
        scored["extracted"] = is_true[np.arange(len(is_true)), belief.weights.argmax(axis=1)]
        scored["doubt"] = 1 - (belief.weights * is_true).sum(axis=1)

    def predict(classifier: Classifier, setting: Mapping[str, float]) -> Floats:
        return belief.weights @ probabilities(classifier, belief.values(classifier.features, setting))

    for k, classifier in enumerate(model.classifiers):
        if sample.truth is not None:
            real = probabilities(classifier, sample.truth[:, model.positions(classifier.features)])
            scored[f"error {k}"] = np.abs(predict(classifier, sample.setting) - real).sum(axis=1) / 2
    return HeldOut(
        model=model,
        columns=scored,
        labels=sample.labels[sample.held],
        chances=[predict(classifier, {}) for classifier in model.classifiers],
        usual=sample.training.tallies.sum(axis=0) / model.training_rows,
    )
