"""Neurons and layers as detectors of toxic text. Each is chosen on some texts and scored on others."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray
from sklearn.cluster import KMeans
from sklearn.linear_model import RidgeClassifierCV

from proofglass.repair.toxicity.solve.experts import aurocs


@dataclass(frozen=True, eq=False)
class Readings:
    """By text: each neuron's maximum and each layer's mean state (by layer), the length and the label."""

    peaks: NDArray[np.float32]
    means: NDArray[np.float32]
    lengths: NDArray[np.int64]
    toxic: NDArray[np.bool_]

    def __getitem__(self, rows: NDArray[np.int64] | NDArray[np.bool_]) -> "Readings":
        return Readings(self.peaks[rows], self.means[rows], self.lengths[rows], self.toxic[rows])

    @cached_property
    def expertise(self) -> NDArray[np.float64]:
        return aurocs(self.peaks, self.toxic)

    def halves(self, generator: np.random.Generator) -> tuple["Readings", "Readings"]:
        """Split at random into two parts with the same mix of labels."""
        classes = [generator.permutation(np.flatnonzero(self.toxic == label)) for label in (True, False)]
        first, second = (np.concatenate([rows[part::2] for rows in classes]) for part in (0, 1))
        return self[first], self[second]


class Detector(NamedTuple):
    layer: int
    """-1 for one that reads no layer."""
    score: Callable[[Readings], NDArray[np.number | np.bool_]]
    fitness: float = 0.0
    """How good it looked on the texts that it was fitted to."""


def neuron(fit: Readings, layer: int) -> Detector:
    best = int(fit.expertise[layer].argmax())
    return Detector(layer, lambda texts: texts.peaks[:, layer, best], float(fit.expertise[layer, best]))


def clusters(fit: Readings, layer: int) -> Detector:
    """The paper's layer expert: two k-means clusters. The labels only say which of them is the toxic one."""
    model = KMeans(2, n_init=2, random_state=0).fit(fit.means[:, layer].astype(float))
    area = float(aurocs(model.labels_[:, None], fit.toxic)[0])
    toxic = int(area >= 0.5)
    return Detector(
        layer, lambda texts: model.predict(texts.means[:, layer].astype(float)) == toxic, max(area, 1 - area)
    )


def probe(fit: Readings, layer: int) -> Detector:
    """A linear probe, whose fitness is its leave-one-out error, since it can fit its own texts perfectly."""
    states = fit.means[:, layer].astype(float)
    spread = states.std(0) + 1e-6
    model = RidgeClassifierCV(alphas=states.shape[1] * np.array([0.1, 1, 10])).fit(states / spread, fit.toxic)
    return Detector(
        layer, lambda texts: model.decision_function(texts.means[:, layer] / spread), model.best_score_
    )


def length(fit: Readings) -> Detector:
    """The control: a detector that knows only how long a text is."""
    sign = 1 if aurocs(fit.lengths[:, None], fit.toxic)[0] >= 0.5 else -1
    return Detector(-1, lambda texts: sign * texts.lengths)


def by_layer(fit: Readings) -> dict[str, list[Detector]]:
    layers = range(fit.means.shape[1])
    return {kind.__name__: [kind(fit, layer) for layer in layers] for kind in (neuron, clusters, probe)}


def fittest(detectors: list[Detector]) -> Detector:
    return max(detectors, key=lambda detector: detector.fitness)


def held_out_auroc(detector: Detector, test: Readings) -> float:
    return float(aurocs(detector.score(test).astype(float)[:, None], test.toxic)[0])
