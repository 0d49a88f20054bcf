"""A model: an intercept plus terms, each of which reads one feature or a few, or is a sum of trees.

Data is held as `columns[feature][row]`, all floats: a number, or the index of a category. NaN is a missing
value, and `UNSEEN` is a category that the model does not know.
"""

import math
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from fractions import Fraction
from functools import cached_property
from typing import Literal, NamedTuple, TypeAlias

import numpy as np
from numpy.typing import ArrayLike, NDArray

from proofglass.core.names import fold

Floats: TypeAlias = NDArray[np.float64]
Ints: TypeAlias = NDArray[np.integer]
Mask: TypeAlias = NDArray[np.bool_]
Amounts: TypeAlias = np.ndarray
"""Scores as floats, as scaled integers or as fractions. The same code runs on all three."""
Amount: TypeAlias = float | Fraction
Columns: TypeAlias = Floats | Mapping[int, Floats]
"""The values of each feature, by its index. They broadcast together."""
Convert = Callable[[Floats], Amounts]
Matching = Literal["loose", "exact", "strict", "number"]

UNSEEN = float(np.finfo(np.float64).min)
MOST_FEATURES = 2048
MOST_NETWORK_INPUTS = 6
MOST_PATH_FEATURES = 62
LEAF_BITS = 48
"""No sum of one leaf from each tree has more bits, so that floats and integers both add it exactly."""
LARGEST_WEIGHT = 1e100
_CONVERTED = ("nam", "spline", "lightgbm", "pygam", "scikit-learn", "statsmodels", "xgboost")
FLAGS = {"false": 0.0, "true": 1.0}


@dataclass(frozen=True, kw_only=True)
class Domain:
    """The values that a feature may take when it is not held: a list, whole numbers, or an interval.

    Only a scorecard's can have an infinite end, gaps or codes.
    """

    low: float = 0.0
    high: float = 0.0
    integer: bool = False
    values: tuple[float, ...] | None = None
    missing: bool = False
    gaps: tuple[tuple[float, float], ...] = ()
    """Stretches that the range leaves out: from the first value up to, and not including, the second."""
    codes: tuple[float, ...] = ()
    """Special codes. Like a missing value, they are no amounts and have no place in the order."""

    @property
    def is_open(self) -> bool:
        return math.isinf(self.low) or math.isinf(self.high)

    @property
    def extras(self) -> list[float]:
        """The values beside the list or the range."""
        return [*self.codes, *[np.nan] * self.missing]

    def contains(self, values: Floats) -> Mask:
        if self.values is not None:
            inside = np.isin(values, self.values)
        else:
            inside = (values >= self.low) & (values <= self.high)
            if self.integer:
                inside &= values == np.floor(values)
            for start, stop in self.gaps:
                inside &= (values < start) | (values >= stop)
        return inside | np.isin(values, self.codes) | (np.isnan(values) & self.missing)


def unnamed_code(position: int) -> float:
    """Return the number that stands for a line of special codes which a scorecard does not list."""
    return -(position + 2) * LARGEST_WEIGHT


@dataclass(frozen=True, kw_only=True)
class Feature:
    name: str
    domain: Domain
    categories: tuple[str, ...] | None = None
    matching: Matching = "loose"
    """How a cell finds its category: whatever its case and spaces, letter for letter, or by its value.

    "strict" is "exact" for a source that takes an unseen category for some other, as XGBoost 3.2 does.
    """
    unit: str = ""
    """The per cent sign or the currency that the training column had."""
    marker: float | None = None
    """A number, such as -999, that stands for a missing value."""
    offset: Literal["plain", "log"] | None = None
    """For an offset, whether the feature is its column or, as in `log(exposure)`, the logarithm of it."""
    unnamed: tuple[str, ...] = ()
    """A scorecard's lines, such as "Special", that do not say which codes they are for."""
    rounding: float = 0.0
    """How far a scorecard's cuts may be from those of the library that printed it."""

    @property
    def column(self) -> str:
        """The name of the column that it is read from."""
        return self.name.removeprefix("log(").removesuffix(")") if self.offset == "log" else self.name

    @property
    def category_numbers(self) -> Floats:
        """The value of each category, where they are matched by value."""
        return np.array([float(FLAGS.get(fold(label), label)) for label in self.categories or ()])

    @property
    def unnamed_codes(self) -> dict[float, str]:
        return {unnamed_code(position): label for position, label in enumerate(self.unnamed)}

    def show(self, value: float) -> str | None:
        """Return a value as text that reads back exactly. A missing value is None."""
        if np.isnan(value):
            return None
        if value == UNSEEN:
            return "(unseen)"
        if self.categories is not None:
            return self.categories[int(value)]
        if value < -LARGEST_WEIGHT and value in (labels := self.unnamed_codes):
            return labels[value]
        return repr(float(value) + 0.0).removesuffix(".0")


def bin_of(cuts: Floats, values: Floats) -> Ints:
    """Return 0 for missing, then one bin between each two cuts, then one for unseen. A cut goes up."""
    bins = np.searchsorted(cuts, values, side="right") + 1
    bins[np.isnan(values)] = 0
    bins[values == UNSEEN] = len(cuts) + 2
    return bins


def category_cuts(count: int) -> Floats:
    """Return the cuts that give each of so many categories its own bin."""
    return np.arange(1.0, count)


@dataclass(frozen=True, kw_only=True, eq=False)
class TableTerm:
    """A score for each bin of one feature, or each pair of bins of two. NaN where the model has none."""

    features: tuple[int, ...]
    cuts: tuple[Floats, ...]
    scores: Floats
    """One axis per feature, then one for the model's outputs."""
    weights: Floats | None = None
    """How much of the background data falls in each cell."""

    def bins(self, columns: Columns) -> tuple[Ints, ...]:
        return tuple(bin_of(cuts, columns[i]) for i, cuts in zip(self.features, self.cuts, strict=True))

    def evaluate(self, columns: Columns, convert: Convert = np.asarray) -> Amounts:
        return convert(self.scores[self.bins(columns)])


@dataclass(frozen=True, kw_only=True, eq=False)
class CurveTerm:
    """A piecewise polynomial of one feature, of degree three at most. A break belongs to the piece above."""

    features: tuple[int]
    breaks: Floats
    origins: Floats
    coefficients: Floats
    """`[piece, power, output]`, in powers of the value less the piece's origin."""
    missing: Floats
    mean: Floats | None = None

    def evaluate(self, columns: Columns, convert: Convert = np.asarray) -> Amounts:
        values, piece, absent = self._locate(columns)
        distance = convert(values) - convert(self.origins[piece])
        total = horner(convert(self.coefficients[piece]), distance)
        if absent.any():
            total[absent] = convert(self.missing)
        return total

    def magnitude(self, columns: Columns) -> Floats:
        """Return the sum of the sizes of everything that `evaluate` adds, which bounds its rounding."""
        values, piece, _ = self._locate(columns)
        sizes = horner(np.abs(self.coefficients[piece]), np.abs(values - self.origins[piece]))
        return np.fmax(sizes, np.abs(self.missing))

    def conversion_error(self, domain: Domain) -> float:
        """Return a generous bound on the rounding that writing a network or a spline as this curve leaves."""
        marks = domain.values or (domain.low, domain.high)
        ends = np.concatenate([marks, self.breaks, np.nextafter(self.breaks, -np.inf)])
        columns = {self.features[0]: ends.clip(min(marks), max(marks))}
        values, piece, _ = self._locate(columns)
        # Far from zero, the source's own terms are large and cancel.
        cancelling = np.abs(self.coefficients[piece, 1:2] * values[:, None, None]).max(initial=0)
        return float(1e-12 * self.magnitude(columns).max() + 1e-14 * cancelling)

    def _locate(self, columns: Columns) -> tuple[Floats, Ints, Mask]:
        values = columns[self.features[0]]
        absent = np.isnan(values) | (values == UNSEEN)
        piece = np.searchsorted(self.breaks, values, side="right")
        return np.where(absent, self.origins[piece], values), piece, absent


def horner(coefficients: Amounts, distance: Amounts) -> Amounts:
    total = coefficients[..., -1, :]
    for power in range(coefficients.shape[-2] - 2, -1, -1):
        total = total * distance[..., None] + coefficients[..., power, :]
    return total


@dataclass(frozen=True, kw_only=True, eq=False)
class NetworkTerm:
    """A ReLU network of several features, which reasons hold or free together."""

    features: tuple[int, ...]
    layers: tuple[tuple[Floats, Floats], ...]
    """`weight[input, output]` and bias of each layer, with a ReLU between each two."""
    mean: Floats | None = None

    def evaluate(self, columns: Columns, convert: Convert = np.asarray) -> Amounts:
        values = np.stack([columns[i] for i in self.features], axis=-1)
        hidden = convert(np.where(values == UNSEEN, np.nan, values))
        for depth, (weight, bias) in enumerate(self.layers):
            hidden = (np.maximum(hidden, 0) if depth else hidden) @ convert(weight) + convert(bias)
        return hidden

    def magnitude(self, columns: Columns) -> Floats:
        """Return the sum of the sizes of everything that `evaluate` adds, which bounds its rounding."""
        return self.evaluate(columns, np.abs)


class PathCounts(NamedTuple):
    """A background as trees see it: for each leaf, how many rows leave its path on each set of features.

    A set is a bit mask over the path's features, in the order in which the path first reads them.
    """

    starts: Ints
    """Where each leaf's entries start, and where the last one's end."""
    strays: Ints
    counts: Ints

    @property
    def rows(self) -> int:
        return int(self.counts[: self.starts[1]].sum())


@dataclass(frozen=True, kw_only=True, eq=False)
class TreesTerm:
    """A sum of decision trees of any depth, over the bins that `cuts` make of each feature."""

    features: tuple[int, ...]
    cuts: tuple[Floats, ...]
    reads: Ints
    """The feature of each test."""
    edges: Ints
    """For each test in turn, the bins at which it changes sides. Before the first it goes left."""
    starts: Ints
    """Where each test's edges start, and where the last one's end."""
    nodes: Ints
    """Tree after tree: a node's test and then its left and its right part, or -1 for a leaf."""
    leaves: Ints
    """`[leaf, output]`, in multiples of `step`."""
    step: float
    """A power of two."""
    background: PathCounts | None = None

    @cached_property
    def _unfinished(self) -> Ints:
        """Before each node, the splits less the leaves so far. A whole tree, or part of one, takes one away."""
        return np.append(0, np.cumsum(np.where(self.nodes < 0, -1, 1)))

    @cached_property
    def roots(self) -> Ints:
        """Each tree's first node, and the end of the last."""
        return np.flatnonzero(np.diff(np.minimum.accumulate(self._unfinished), prepend=1))

    @cached_property
    def onward(self) -> Ints:
        """For a split, the node on its right. For a leaf, its row of `leaves`."""
        order, right = np.argsort(self._unfinished, kind="stable"), np.zeros_like(self._unfinished)
        right[order[:-1]] = order[1:]
        return np.where(self.nodes < 0, np.cumsum(self.nodes < 0) - 1, right[:-1])

    @cached_property
    def first_leaves(self) -> Ints:
        """Each tree's first leaf, and the end of the last."""
        return np.append(0, np.cumsum(self.nodes < 0))[self.roots]

    @cached_property
    def reach(self) -> Ints:
        """`[tree, output]`: the size of the largest leaf."""
        return np.maximum.reduceat(np.abs(self.leaves), self.first_leaves[:-1])

    @property
    def size(self) -> float:
        """A bound on the size of any score."""
        return float(self.reach.sum(axis=0, dtype=float).max() * self.step)

    def bins(self, columns: Columns) -> Ints:
        """Return `[row, feature]`."""
        found = np.zeros((len(columns[self.features[0]]), max(self.features) + 1), dtype=np.int64)
        for i, cuts in zip(self.features, self.cuts, strict=True):
            found[:, i] = bin_of(cuts, columns[i])
        return found

    def add_up(self, bins: Ints) -> Ints:
        """Return `[row, output]` scores, in multiples of `step`."""
        from proofglass.gam.model.walking import add_leaves

        tests = (self.reads, self.starts, self.edges)
        return add_leaves(tests, self.roots, self.nodes, self.onward, self.leaves, bins)

    def evaluate(self, columns: Columns, convert: Convert = np.asarray) -> Amounts:
        return convert(self.add_up(self.bins(columns)).astype(float) * self.step)


Binned = TableTerm | TreesTerm
Term = TableTerm | CurveTerm | NetworkTerm | TreesTerm


@dataclass(frozen=True, kw_only=True)
class Calibration:
    """A rising function from what a model's link gives to the probability of the second class.

    It is the broken line through `knots` and `values`, level at both ends, or without knots a sigmoid.
    """

    knots: tuple[float, ...] = ()
    values: tuple[float, ...] = ()
    slope: float = 1.0
    shift: float = 0.0


@dataclass(frozen=True, kw_only=True)
class Spread:
    """How applicants are spread over a feature's values."""

    values: tuple[float, ...]
    """In order: the categories that occur, or some of the numbers, with the least and the largest."""
    shares: tuple[float, ...]
    """For a category its share. For a number, the share of applicants below it and half of those at it."""
    precision: float = 0.0
    """What every number is a multiple of, or 0 if that is not known or they are not rounded."""
    listed: bool = False
    """Whether the column holds so few numbers that those between them do not occur."""


@dataclass(frozen=True, kw_only=True, eq=False, repr=False)
class Model:
    """An additive model or a sum of trees. Get one from `load_model` or `import_model`."""

    kind: str
    """Where it came from, such as "ebm" or "scorecard"."""
    features: tuple[Feature, ...]
    terms: tuple[Term, ...]
    intercept: Floats
    """One number, or one per class where there are three or more."""
    link: str
    """How scores become probabilities or a prediction: a key of `links.LINKS`."""
    classes: tuple[str, ...] | None = None
    target: str = ""
    decimal: bool = False
    """Whether scores mean the decimals as typed, so that 0.1 + 0.2 is 0.3, and not the nearest floats."""
    threshold: float = 0.0
    """The score above which the model gives the second of two classes."""
    trials: float = 1.0
    """What a share is multiplied by, in a model of successes out of so many trials."""
    calibration: Calibration | None = None
    band: float = 0.0
    """How far the library's own additions may take a difference of two scores from the exact one."""
    single: bool = False
    """Whether the library turns scores into probabilities or predictions in single precision."""
    link_band: float = 0.0
    """What that adds to the band at the decision's threshold. It is set with the decision, and never stored."""
    spreads: tuple[Spread | None, ...] | None = None
    """For each feature, in the training data."""

    @property
    def outputs(self) -> int:
        return len(self.intercept)

    @cached_property
    def names(self) -> tuple[str, ...]:
        return tuple(feature.name for feature in self.features)

    @cached_property
    def columns(self) -> tuple[str, ...]:
        """The columns that a table needs."""
        return tuple(dict.fromkeys(feature.column for feature in self.features))

    @cached_property
    def pairs(self) -> tuple[TableTerm, ...]:
        return tuple(term for term in self.terms if isinstance(term, TableTerm) and len(term.features) == 2)

    @cached_property
    def trees(self) -> TreesTerm | None:
        return next((term for term in self.terms if isinstance(term, TreesTerm)), None)

    @property
    def interacts(self) -> bool:
        """Whether what a feature adds can depend on another unit."""
        return bool(self.pairs) or self.trees is not None

    @cached_property
    def terms_of(self) -> tuple[tuple[Term, ...], ...]:
        """The terms that read each feature."""
        found: list[list[Term]] = [[] for _ in self.features]
        for term in self.terms:
            for feature in term.features:
                found[feature].append(term)
        return tuple(map(tuple, found))

    @cached_property
    def groups(self) -> dict[str, tuple[int, ...]]:
        """What a reason can name: each feature, or the inputs of one network together."""
        joint = {
            i: term.features for term in self.terms if isinstance(term, NetworkTerm) for i in term.features
        }
        members = (joint.get(i, (i,)) for i in range(len(self.features)))
        return {" & ".join(self.names[i] for i in group): group for group in members}

    @cached_property
    def rounding(self) -> float:
        """How far a difference of scores may be from its source's. A proof or a witness must hold by more."""
        return self.band + self.link_band + self._conversion_error()

    def _conversion_error(self) -> float:
        """Tables are copied, and so is a model that was written as curves."""
        if self.pairs or self.kind not in _CONVERTED:
            return 0.0
        curves = [term for term in self.terms if isinstance(term, CurveTerm)]
        errors = [curve.conversion_error(self.features[curve.features[0]].domain) for curve in curves]
        return sum(errors) + 1e-12 * float(np.abs(self.intercept).max()) if errors else 0.0

    def span(self, i: int) -> tuple[float, float]:
        """Return the ends of a feature's domain, with the outermost cut in place of an open end."""
        domain = self.features[i].domain
        marks = [domain.low, domain.high] if domain.values is None else list(domain.values)
        if domain.is_open:
            cuts = np.concatenate([t.cuts[0] for t in self.terms_of[i] if isinstance(t, TableTerm)])
            of_codes = np.isin(cuts, np.append(domain.codes, np.nextafter(domain.codes, np.inf)))
            marks += cuts[~of_codes & (cuts > domain.low) & (cuts < domain.high)].tolist()
        finite = [mark for mark in marks if math.isfinite(mark)] or [0.0]
        return min(finite), max(finite)

    def alone(self, i: int, values: Floats) -> Floats:
        """Return the first score of the terms that read only this feature, and NaN where they have none."""
        scores = (term.evaluate({i: values})[:, 0] for term in self.terms_of[i] if len(term.features) == 1)
        return sum(scores, np.zeros(len(values)))

    def exact(self, values: ArrayLike) -> Amounts:
        """Return floats as the fractions that they stand for."""
        return np.asarray((_typed if self.decimal else _binary)(np.asarray(values, float)), dtype=object)

    def total(self, columns: Floats) -> Floats:
        """Return `[row, output]` scores in floating point, added in the order that interpret uses."""
        total = np.tile(self.intercept, (columns.shape[1], 1))
        for term in self.terms:
            total += term.evaluate(columns)
        return total

    def __repr__(self) -> str:
        return f"<Model {self.kind}: {self.shape}>"

    @property
    def shape(self) -> str:
        """Its size, in words."""
        parts = f"{len(self.trees.roots) - 1:,} trees" if self.trees else f"{len(self.pairs)} pairs"
        return f"{len(self.features)} features and {parts}"


_binary = np.frompyfunc(Fraction, 1, 1)
_typed = np.frompyfunc(lambda value: Fraction(repr(float(value))), 1, 1)


def differs(values: Floats, others: Floats) -> Mask:
    return (values != others) & ~(np.isnan(values) & np.isnan(others))
