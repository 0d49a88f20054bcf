"""Small random models, and every answer about them by brute force in exact arithmetic."""

import bisect
import itertools
import math
from dataclasses import replace
from fractions import Fraction
from functools import cache

import numpy as np
import pandas as pd

from proofglass.gam.inputs.sources.networks import to_curve
from proofglass.gam.model.structure import (
    CurveTerm,
    Domain,
    Feature,
    Model,
    NetworkTerm,
    TableTerm,
    TreesTerm,
    category_cuts,
)
from proofglass.gam.model.validation import validate


def random_model(seed, *, pairs=True, outputs=1, smooth=False, most=5):
    """Weights are whole (exact ties), tenths (near ties) or normal. Domains are small enough to list."""
    rng = np.random.default_rng(seed)

    def draw(*shape):
        whole = rng.integers(-3, 4, shape).astype(float)
        return [whole, whole / 10, rng.normal(size=shape)][seed % 3]

    features, terms, cuts = [], [], []
    for i in range(rng.integers(1, most + 1)):
        size, missing = int(rng.integers(1, 4)), bool(rng.random() < 0.3)
        if rng.random() < 0.4:
            domain = Domain(values=tuple(map(float, range(size))), missing=missing)
            features.append(Feature(name=f"f{i}", domain=domain, categories=tuple("abc"[:size])))
            cuts.append(lambda size=size: category_cuts(size))
        else:
            features.append(
                Feature(name=f"f{i}", domain=Domain(low=0.0, high=size, integer=True, missing=missing))
            )
            cuts.append(lambda: np.sort(rng.choice([0.5, 1.0, 2.0, 2.5], rng.integers(3), replace=False)))
        if smooth and features[i].categories is None and rng.random() < 0.7:
            parts = {"breaks": np.array([1.5]), "origins": np.array([0.0, 1.5]), "missing": draw(outputs)}
            terms.append(CurveTerm(features=(i,), coefficients=draw(2, 4, outputs) / 2, **parts))
        else:
            own = cuts[i]()
            terms.append(TableTerm(features=(i,), cuts=(own,), scores=draw(len(own) + 3, outputs)))
    for pair in itertools.permutations(range(len(features)), 2) if pairs else ():
        if rng.random() < 0.35:
            own = tuple(cuts[i]() for i in pair)
            terms.append(TableTerm(features=pair, cuts=own, scores=draw(*(len(c) + 3 for c in own), outputs)))
    classes = tuple("xyz"[: max(outputs, 2)])
    link = "logit" if outputs == 1 else "softmax"
    model = Model(
        kind="test",
        features=tuple(features),
        terms=tuple(terms),
        intercept=draw(outputs),
        link=link,
        classes=classes,
    )
    return validate(model, "test")


def random_trees(seed, *, outputs=1, most=5):
    """Tests may part a feature's bins in any way. Leaves are small whole numbers, which tie, or have many digits."""
    rng = np.random.default_rng(seed)
    plain = next(
        model
        for model in (
            random_model(k, pairs=False, outputs=outputs, most=most) for k in itertools.count(7 * seed)
        )
        if len(model.features) > 1
    )
    read = plain.terms[: max(2, len(plain.terms) - int(rng.random() < 0.2))]
    reads = rng.integers(len(read), size=rng.integers(2, 12))
    edges = [np.flatnonzero(rng.random(len(read[i].cuts[0]) + 3) < 0.45) for i in reads]

    def grow(depth):
        if not depth or rng.random() < 0.15:
            return [-1]
        return [rng.integers(len(reads)), *grow(depth - 1), *grow(depth - 1)]

    nodes = np.array([node for _ in range(rng.integers(1, 7)) for node in grow(rng.integers(1, 6))])
    size = [2, 2**30][seed % 2]
    trees = TreesTerm(
        features=tuple(range(len(read))),
        cuts=tuple(term.cuts[0] for term in read),
        reads=reads,
        edges=np.concatenate(edges),
        starts=np.cumsum([0, *map(len, edges)]),
        nodes=nodes,
        leaves=rng.integers(-size, size + 1, ((nodes < 0).sum(), outputs)),
        step=1 / size,
    )
    return validate(replace(plain, terms=(trees,), intercept=plain.intercept / 4), "test")


def _walk(term, point):
    """Add up the leaves that a point reaches, reading the nodes in their order."""
    nodes, leaves = iter(term.nodes.tolist()), iter(term.leaves.tolist())

    def read(test):
        if test < 0:
            return next(leaves)
        left, right = read(next(nodes)), read(next(nodes))
        value = point[term.reads[test]]
        bin_ = 0 if value is None else bisect.bisect(term.cuts[term.reads[test]], value) + 1
        return (
            right if bisect.bisect(term.edges[term.starts[test] : term.starts[test + 1]], bin_) % 2 else left
        )

    return [sum(column) * Fraction(term.step) for column in zip(*map(read, nodes), strict=True)]


def random_layers(rng, widths):
    return [(rng.normal(size=shape), rng.normal(size=shape[1])) for shape in itertools.pairwise(widths)]


def network_model(seed):
    """Two features in one network, and one in a network of its own."""
    rng = np.random.default_rng(seed)
    terms = (
        NetworkTerm(features=(0, 1), layers=tuple(random_layers(rng, (2, 6, 4, 1)))),
        to_curve(2, random_layers(rng, (1, 5, 1))),
    )
    features = tuple(Feature(name=name, domain=Domain(low=-1.0, high=1.0)) for name in "abc")
    return Model(kind="nam", features=features, terms=terms, intercept=np.zeros(1), link="identity")


def frame(model, points):
    columns = zip(*points, strict=True)
    return pd.DataFrame(
        {
            f.name: [
                None if v is None else f.categories[int(v)] if f.categories else float(v) for v in column
            ]
            for f, column in zip(model.features, columns, strict=True)
        }
    ).assign(unused=0)


class Oracle:
    """Points are tuples, with None for a missing value."""

    def __init__(self, model, *, threshold=0.0, tolerance=None, ties="below"):
        self.model, self.threshold, self.tolerance, self.ties = model, Fraction(threshold), tolerance, ties
        self.values = [
            [*(d.values or map(float, range(int(d.low), int(d.high) + 1))), *[None] * d.missing]
            for d in (feature.domain for feature in model.features)
        ]
        self.units = range(len(self.values))
        self.score, self.outcome = cache(self._score), cache(self._outcome)
        self.inputs = list(itertools.product(*self.values))

    def sample(self, seed, count):
        return [self.inputs[k] for k in np.random.default_rng(seed).integers(len(self.inputs), size=count)]

    def _score(self, point):
        total = [Fraction(value) for value in self.model.intercept]
        for term in self.model.terms:
            values = [point[i] for i in term.features]
            if isinstance(term, TreesTerm):
                part = _walk(term, point)
            elif isinstance(term, TableTerm):
                cell = tuple(
                    0 if v is None else bisect.bisect(c, v) + 1
                    for v, c in zip(values, term.cuts, strict=True)
                )
                part = map(Fraction, term.scores[cell])
            elif values[0] is None:
                part = map(Fraction, term.missing)
            else:
                piece = bisect.bisect(term.breaks, values[0])
                t = Fraction(values[0]) - Fraction(term.origins[piece])
                part = (
                    sum(Fraction(c) * t**p for p, c in enumerate(own)) for own in term.coefficients[piece].T
                )
            total = [a + b for a, b in zip(total, part, strict=True)]
        return total

    def _outcome(self, point):
        score = self.score(point)
        if len(score) > 1:
            return score.index(max(score))
        return int(score[0] >= self.threshold if self.ties == "above" else score[0] > self.threshold)

    def keeps(self, point, other):
        if self.tolerance is not None:
            return abs(self.score(other)[0] - self.score(point)[0]) <= Fraction(self.tolerance)
        return self.outcome(other) == self.outcome(point)

    def flipping_sets(self, point):
        return {
            frozenset(i for i in self.units if other[i] != point[i])
            for other in self.inputs
            if not self.keeps(point, other)
        }

    def minimal_reasons(self, point):
        """Every sufficient set without a sufficient subset, smallest first."""
        flips, found = self.flipping_sets(point), []
        for size in range(len(self.units) + 1):
            for held in map(set, itertools.combinations(self.units, size)):
                if all(held & flip for flip in flips) and not any(other <= held for other in found):
                    found.append(held)
        return found

    def share(self, point, held):
        others = list(itertools.product(*([point[i]] if i in held else self.values[i] for i in self.units)))
        return Fraction(sum(self.keeps(point, other) for other in others), len(others))

    def shapley(self, worth):
        count, worth = len(self.units), cache(worth)
        return [
            float(
                sum(
                    (worth(frozenset(held) | {i}) - worth(frozenset(held)))
                    / (count * math.comb(count - 1, size))
                    for size in range(count)
                    for held in itertools.combinations(set(self.units) - {i}, size)
                )
            )
            for i in self.units
        ]

    def neighbours(self, i):
        """Every run of inputs that differ in one feature only, in the order of its values."""
        for rest in itertools.product(*([None] if j == i else self.values[j] for j in self.units)):
            yield [(*rest[:i], value, *rest[i + 1 :]) for value in self.values[i]]


def indices(names):
    return {int(name[1:]) for name in names}
