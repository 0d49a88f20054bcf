"""Spurious correlation removal: whether ablating a few features frees a probe from a confounding label."""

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

METRICS = ("scr",)


def spurious_effects(code: Code, probe: Floats, spurious: Flags) -> Floats:
    """Return how much each feature moves the probe of the spurious label, either way."""
    return np.abs((code.directions @ probe[:-1]) * mean_difference(code.activations, spurious))


def _both_labels(cells: Ints) -> tuple[Flags, Flags]:
    return cells // 2 == 1, cells % 2 == 1


def fit_spurious(vectors: Vectors, cells: Ints, ablate: int) -> Fitted:
    labels, weights = _both_labels(cells), balance(cells)
    confounded = labels[0] == labels[1]
    biased = fit_probe(vectors.outputs[confounded], labels[0][confounded])
    # The label to rescue is the one that the biased probe neglects. The test texts have no say in that.
    wanted = int(np.argmin([weights @ (predict(biased, vectors.outputs) == label) for label in labels]))
    oracle, rival = (fit_probe(vectors.outputs, labels[which], weights) for which in (wanted, 1 - wanted))
    chosen = {
        f"{name}/ablated": largest(effects, min(ablate, int(np.count_nonzero(effects))))
        for name, code in vectors.codes.items()
        for effects in [spurious_effects(code, rival, labels[1 - wanted])]
    }
    return {"biased": biased, "oracle": oracle, "wanted": np.array([wanted]), **chosen}


def score_spurious(vectors: Vectors, cells: Ints, fitted: Fitted) -> Iterator[Outcome]:
    truth, weights = _both_labels(cells)[int(fitted["wanted"][0])], balance(cells)

    def credit(probe: str, outputs: Floats) -> Floats:
        return weights * (predict(fitted[probe], outputs) == truth)

    biased, oracle = credit("biased", vectors.outputs), credit("oracle", vectors.outputs)
    if not is_clearly_positive(oracle - biased):
        reason = (
            f"an unbiased probe ({oracle.sum():.2f}) is not measurably better than the biased one "
            f"({biased.sum():.2f}), so there is no gap to close"
        )
        yield from gaps(METRICS, vectors.codes, reason, "Use more texts, easier labels or a stronger model")
        return
    for name, code in vectors.codes.items():
        ablated = credit("biased", without(vectors.outputs, code, fitted[f"{name}/ablated"]))
        yield UnitScores("scr", name, ablated - biased, oracle - biased)
