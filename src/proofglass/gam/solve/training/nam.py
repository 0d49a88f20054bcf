"""Fitting a neural additive model: a small ReLU network for each numeric feature, all trained at once.

The networks are so small that NumPy trains them as fast as PyTorch would, and the base install needs no more.
"""

import itertools
from dataclasses import replace

import numpy as np

from proofglass.gam.inputs.sources.networks import to_curve
from proofglass.gam.inputs.training import TrainingRows
from proofglass.gam.model.structure import Floats, Ints, Model, Term
from proofglass.gam.solve.training.design import FittingLoss, category_slots, category_table, validation_split

_WIDTHS = (1, 32, 16)
_BATCH = 256
_STEPS = 6000
_CHECK_EVERY = 50
_PATIENCE = 12


class FeatureNetworks:
    """`parameters` holds a bias, scores by slot for categories and missing values, then each layer's two."""

    def __init__(self, inputs: Floats, slots: Ints, outputs: int, generator: np.random.Generator) -> None:
        self._present, self._inputs, self._slots = ~np.isnan(inputs), np.nan_to_num(inputs), slots
        self.parameters = [np.zeros(outputs), np.zeros((slots.max() + 1, outputs))]
        for before, after in itertools.pairwise((*_WIDTHS, outputs)):
            weight = generator.normal(size=(len(inputs), before, after)) * (2 / before) ** 0.5
            self.parameters += [weight, np.zeros((len(inputs), 1, after))]
        self.parameters[-2] *= 0.01
        # Each first-layer corner starts on a row's value, so that they are dense where the data is.
        corners = self._inputs[:, generator.integers(inputs.shape[1], size=_WIDTHS[1])]
        self.parameters[3] = -self.parameters[2] * corners[:, None]

    def forward(self, rows: Ints) -> tuple[Floats, list[Floats]]:
        bias, table, *layers = self.parameters
        hidden, seen = self._inputs[:, rows, None], []
        for depth in range(0, len(layers), 2):
            seen.append(np.maximum(hidden, 0) if depth else hidden)
            hidden = seen[-1] @ layers[depth] + layers[depth + 1]
        of_networks = (hidden * self._present[:, rows, None]).sum(axis=0)
        return bias + table[self._slots[:, rows]].sum(axis=0) + of_networks, seen

    def backward(self, rows: Ints, seen: list[Floats], gradient: Floats) -> list[Floats]:
        table = np.zeros_like(self.parameters[1])
        np.add.at(table, self._slots[:, rows], gradient)
        flowing, layers = gradient * self._present[:, rows, None], list[Floats]()
        for hidden, weight in zip(seen[::-1], self.parameters[-2:1:-2], strict=True):
            layers = [hidden.mT @ flowing, flowing.sum(axis=1, keepdims=True), *layers]
            flowing = (flowing @ weight.mT) * (hidden > 0)
        return [gradient.sum(axis=0), table, *layers]


def fit_nam(training: TrainingRows, seed: int) -> Model:
    features, columns, target, _ = training
    objective, generator = FittingLoss(training), np.random.default_rng(seed)
    numeric = [i for i, feature in enumerate(features) if feature.categories is None]
    masked = np.ma.masked_invalid(columns[numeric])
    centres, scales = masked.mean(axis=1).filled(0), masked.std(axis=1).filled(1)
    scales[scales == 0] = 1
    sizes = [len(feature.categories or "_") + 1 for feature in features]
    starts = np.cumsum([0, *sizes])
    is_category = np.array([[bool(feature.categories)] for feature in features])
    slots = category_slots(np.where(is_category | np.isnan(columns), columns, 0))
    slots = np.column_stack([slots + starts[:-1, None], starts[1:] - 1])
    inputs = (columns[numeric] - centres[:, None]) / scales[:, None]
    networks = FeatureNetworks(inputs, slots, objective.outputs, generator)
    bias, table, *layers = _train(networks, objective, *validation_split(len(target), seed), generator)
    terms: list[Term] = []
    for i, scores in enumerate(np.split(table * objective.scale, starts[1:-1])):
        if i not in numeric:
            terms.append(category_table(i, scores))
            continue
        k = numeric.index(i)
        own = [(weight[k], offset[k, 0]) for weight, offset in zip(layers[::2], layers[1::2], strict=True)]
        own[0] = (own[0][0] / scales[k], own[0][1] - own[0][0][0] * centres[k] / scales[k])
        own[-1] = (own[-1][0] * objective.scale, own[-1][1] * objective.scale + scores[1])
        curve = to_curve(i, own)
        assert curve is not None  # Two layers this narrow have a few hundred pieces at most.
        typical = curve.evaluate(columns)[~np.isnan(columns[i])]
        seen_missing = np.isnan(columns[i]).any()
        terms.append(replace(curve, missing=scores[0] if seen_missing else typical.mean(axis=0)))
    return objective.model("nam", terms, bias)


def _train(
    networks: FeatureNetworks,
    objective: FittingLoss,
    train: Ints,
    held: Ints,
    generator: np.random.Generator,
) -> list[Floats]:
    """Run Adam, and return the parameters at which the validation loss was least."""
    first, second = ([np.zeros_like(p) for p in networks.parameters] for _ in range(2))
    best, kept, stale = np.inf, networks.parameters, 0
    for step in range(1, _STEPS + 1):
        rows = generator.choice(train, _BATCH)
        scores, seen = networks.forward(rows)
        gradients = networks.backward(rows, seen, objective(scores, rows)[1])
        rate = 0.005 * (1 - step / (_STEPS + 1)) * (1 - 0.999**step) ** 0.5 / (1 - 0.9**step)
        for parameter, gradient, mean, square in zip(
            networks.parameters, gradients, first, second, strict=True
        ):
            mean += 0.1 * (gradient - mean)
            square += 0.001 * (gradient**2 - square)
            parameter -= rate * mean / (np.sqrt(square) + 1e-8)
        if step % _CHECK_EVERY == 0:
            loss, stale = objective(networks.forward(held[:5000])[0], held[:5000])[0], stale + 1
            if loss < best:
                best, kept, stale = loss, [parameter.copy() for parameter in networks.parameters], 0
            if stale == _PATIENCE:
                break
    return kept
