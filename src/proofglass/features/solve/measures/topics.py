"""Sparse probing and targeted probe perturbation: whether a few features carry one class and no other."""

from collections.abc import Iterator

import numpy as np

from proofglass.features.model.outcomes import (
    Flags,
    Floats,
    Ints,
    Outcome,
    UnitScores,
    gaps,
    is_clearly_positive,
)
from proofglass.features.solve.measures import Fitted
from proofglass.features.solve.measures.probes import (
    Code,
    Vectors,
    balance,
    fit_probe,
    largest,
    mean_difference,
    predict,
    without,
)

SIZES = {"sparse_probing": 1, "sparse_probing_2": 2, "sparse_probing_5": 5}
METRICS = (*SIZES, "tpp")


def class_effects(code: Code, probe: Floats, positive: Flags) -> Floats:
    """Return how much each feature raises a class's probe on that class."""
    return (code.directions @ probe[:-1]) * np.maximum(0, mean_difference(code.activations, positive))


def fit_topics(vectors: Vectors, labels: Ints, ablate: int) -> Fitted:
    classes = [labels == label for label in np.unique(labels)]
    probes = np.array([fit_probe(vectors.outputs, positive) for positive in classes])
    fitted = {"probes": probes}
    for name, code in vectors.codes.items():
        ranked = [
            largest(np.abs(mean_difference(code.activations, each)), max(SIZES.values())) for each in classes
        ]
        fitted[f"{name}/ranked"] = np.array(ranked)
        for size in SIZES.values():
            inputs = (code.activations[:, features[:size]] for features in ranked)
            fitted[f"{name}/probes{size}"] = np.array(list(map(fit_probe, inputs, classes)))
        effects = np.array([class_effects(code, *pair) for pair in zip(probes, classes, strict=True)])
        chosen = np.array([largest(effect, ablate) for effect in effects])
        # A coder with too few features that raise the probe must not fill its quota with others.
        fitted[f"{name}/ablated"] = np.where(np.take_along_axis(effects, chosen, 1) > 0, chosen, -1)
    return fitted


def score_topics(vectors: Vectors, labels: Ints, fitted: Fitted) -> Iterator[Outcome]:
    truth = labels[:, None] == np.unique(labels)
    weights = np.column_stack([balance(positive) for positive in truth.T])
    weight, count = weights.mean(1), truth.shape[1]

    def credit(predicted: Flags) -> Floats:
        """Return each text's part in each class's balanced accuracy."""
        return weights * (predicted == truth)

    clean = credit(predict(fitted["probes"], vectors.outputs))
    accuracy = clean.mean(1).sum()
    beats_chance = is_clearly_positive(clean.mean(1) - accuracy * weight + (accuracy - 0.5) * weight.mean())
    for name, code in vectors.codes.items():
        for metric, size in SIZES.items():
            pairs = zip(fitted[f"{name}/probes{size}"], fitted[f"{name}/ranked"], strict=True)
            predicted = [predict(probe, code.activations[:, features[:size]]) for probe, features in pairs]
            yield UnitScores(metric, name, credit(np.column_stack(predicted)).mean(1), weight)
        if count < 3:
            reason = "two classes share one probe, so every coder would score 0"
            yield from gaps(["tpp"], [name], reason, "Give --topics three classes or more")
            continue
        if not beats_chance:
            reason = f"probes on the whole layer reach only {accuracy:.2f}, so there is nothing to perturb"
            yield from gaps(["tpp"], [name], reason, "Use more texts, easier classes or a stronger model")
            continue
        score = np.zeros(len(labels))
        for target, features in enumerate(fitted[f"{name}/ablated"]):
            ablated = without(vectors.outputs, code, features[features >= 0])
            drop = clean - credit(predict(fitted["probes"], ablated))
            score += drop[:, target] - np.delete(drop, target, 1).mean(1)
        yield UnitScores("tpp", name, score / count, weight)
