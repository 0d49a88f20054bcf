"""What every reader shares: a sum of parts that each read one input, and of trees, and which classes it knows."""

from collections import defaultdict
from collections.abc import Callable, Collection, Iterable, Sequence
from dataclasses import dataclass, replace

import numpy as np
from numpy.typing import ArrayLike, NDArray

from proofglass.core.errors import InputError
from proofglass.gam.inputs.sources.columns import TracedColumn
from proofglass.gam.inputs.sources.data import SourceInput
from proofglass.gam.inputs.sources.trees import Grove, Tree
from proofglass.gam.model.structure import Calibration, CurveTerm, Domain, Floats, TableTerm, category_cuts

SINGLE = 2.0**-24
_NODES = np.array([0.03, 0.3, 0.7, 0.97])


def not_additive(reason: str) -> InputError:
    mend = "Fit it so that every part reads one feature, or fit a model with gam fit"
    return InputError("the model", "", f"it is not additive: {reason}", mend)


def unsupported(what: str, mend: str = "See docs/gam-import.md for what can") -> InputError:
    return InputError("the model", "", f"{what} cannot be imported", mend)


@dataclass(frozen=True)
class Summand:
    """`combine(columns' values) @ weights`, a piecewise polynomial of one input."""

    columns: Sequence[TracedColumn]
    weights: Floats
    degree: int
    combine: Callable[[Floats], Floats] = np.asarray

    def scores(self, cells: np.ndarray) -> Floats:
        """Return `[cell, output]`, with NaN where there is no score."""
        found = [
            column.values(cells, smooth=self.degree > 0 and column.degree != 0) for column in self.columns
        ]
        values = np.column_stack(found).astype(float)
        return np.where(np.isinf(values).any(axis=1)[:, None], np.nan, self.combine(values) @ self.weights)


@dataclass(frozen=True, kw_only=True)
class Additive:
    intercept: Floats
    parts: Sequence[Summand] = ()
    groves: Sequence[Grove] = ()
    link: str = "identity"
    classes: Sequence[object] | None = None
    threshold: float = 0.0
    trials: float = 1.0
    calibration: Calibration | None = None
    margin: float = 1.0
    """What the source's own raw score was multiplied by to give this one."""
    rounding: float = 1e-9
    """How far the source's arithmetic may stray from the exact sum, as a share of what it adds."""
    error: float | None = None
    """The same in units of the score, where a reader knows a tighter bound."""

    def times(self, factor: ArrayLike) -> "Additive":
        """Return the scores multiplied by a number, or by an `[output, new output]` matrix."""
        matrix = np.asarray(factor) if np.ndim(factor) else np.eye(len(self.intercept)) * np.asarray(factor)
        parts = [replace(part, weights=part.weights @ matrix) for part in self.parts]
        groves = [replace(grove, weights=grove.weights @ matrix) for grove in self.groves]
        error = None if self.error is None else self.error * float(np.abs(matrix).sum(axis=0).max())
        return replace(self, intercept=self.intercept @ matrix, parts=parts, groves=groves, error=error)

    def plus(self, constant: ArrayLike) -> "Additive":
        return replace(self, intercept=self.intercept + np.asarray(constant))

    def as_classifier(self, link: str, classes: Sequence[object] | None = None) -> "Additive":
        """Give it classes, numbered unless they are named. Two scores become their difference."""
        classes = list(range(max(len(self.intercept), 2)) if classes is None else classes)
        if len(self.intercept) != 2:
            return replace(self, link=link, classes=classes)
        link = "logit" if link == "softmax" else "identity"
        return replace(self.times([[-1.0], [1.0]]), link=link, classes=classes)


def sum_of_trees(trees: Iterable[Tree], columns: Sequence[TracedColumn], outputs: int) -> Additive:
    return Additive(intercept=np.zeros(outputs), groves=[Grove(list(trees), columns, np.eye(outputs))])


def total(members: Sequence[Additive]) -> Additive:
    errors = [member.error for member in members if member.error is not None]
    return Additive(
        intercept=np.sum([member.intercept for member in members], axis=0),
        parts=[part for member in members for part in member.parts],
        groves=[grove for member in members for grove in member.groves],
        rounding=max(member.rounding for member in members),
        # Their mean is rounded again.
        error=2 * sum(errors) if len(errors) == len(members) else None,
    )


def linear(columns: Sequence[TracedColumn], weights: NDArray[np.floating], intercept: ArrayLike) -> Additive:
    """Return `columns @ weights + intercept`, for weights by `[column, output]`."""
    places = defaultdict(list)
    for k, column in enumerate(columns):
        places[column.input].append(k)
    parts = []
    for source, own in places.items():
        degrees = [columns[k].degree if source.levels is None else 0 for k in own]
        if not all(degree is not None and degree <= 3 for degree in degrees):
            what = f'a curve of "{source.name}" that is not made of polynomials of degree three at most'
            raise unsupported(what, "Transform the column beforehand, or use a SplineTransformer")
        degree = max(filter(None, degrees), default=0)
        parts.append(Summand([columns[k] for k in own], weights[own].astype(float), degree))
    is_single = weights.dtype == np.float32 or any(column.input.is_single for column in columns)
    return Additive(
        intercept=np.zeros(weights.shape[1]) + np.asarray(intercept),
        parts=parts,
        rounding=SINGLE * (len(columns) + 256) if is_single else 1e-9,
    )


def breaks_of(columns: Iterable[TracedColumn]) -> Floats:
    return np.unique(np.concatenate([[], *(column.breaks for column in columns)]))


def to_term(
    i: int, source: SourceInput, domain: Domain, parts: Sequence[Summand], outputs: int
) -> TableTerm | CurveTerm:
    """Return the sum of one input's parts as the term of feature `i`."""

    def scores(cells: np.ndarray) -> Floats:
        return sum((part.scores(cells) for part in parts), np.zeros((len(cells), outputs)))

    if source.levels is not None:
        table = scores(source.slots())
        if not all(column.looked_up for part in parts for column in part.columns):
            table[-1] = np.nan  # Its number counts too, so no one score fits every unseen category.
        return TableTerm(features=(i,), cuts=(category_cuts(len(source.levels)),), scores=table)
    breaks = breaks_of(column for part in parts for column in part.columns)
    degree = max((part.degree for part in parts), default=0)
    if not degree:
        first = np.nextafter(breaks[0], -np.inf) if len(breaks) else 0.0
        table = np.vstack([scores(np.array([np.nan, first, *breaks])), np.full(outputs, np.nan)])
        return TableTerm(features=(i,), cuts=(breaks,), scores=table)
    origins, coefficients = _polynomials(scores, breaks, degree, domain)
    missing = scores(np.array([np.nan]))[0]
    return CurveTerm(
        features=(i,), breaks=breaks, origins=origins, coefficients=coefficients, missing=missing
    )


def _polynomials(
    scores: Callable[[Floats], Floats], breaks: Floats, degree: int, domain: Domain
) -> tuple[Floats, Floats]:
    """Write pieces of a known degree in powers of the distance from their origins."""
    low, high = min([domain.low, *breaks]), max([domain.high, *breaks])
    reach = max(high - low, abs(high) if degree == 1 else 0) or 1.0
    origins = np.append(breaks[0] if len(breaks) else low, breaks)
    widths = np.concatenate([[-reach], np.diff(breaks), [reach]]) if len(breaks) else np.array([reach])
    # A piece as narrow as a missing marker's is a constant.
    widths[(widths > 0) & (widths < np.maximum(1e-12 * np.abs(origins), 1e-30))] = 0
    nodes = origins[:, None] + widths[:, None] * _NODES
    values = scores(nodes.ravel()).reshape(*nodes.shape, -1)
    coefficients = np.zeros((len(origins), degree + 1, values.shape[2]))
    for lower in range(degree, -1, -1):
        # The lowest degree that fits wins, so that a straight end stays straight.
        powers = np.vander(_NODES, lower + 1, increasing=True)
        fitted = np.linalg.pinv(powers) @ values if lower else values[:, :1]
        close = np.abs(powers @ fitted - values).max(axis=(1, 2)) <= 1e-13 * np.abs(values).max(axis=(1, 2))
        chosen = close | (lower == degree)
        coefficients[chosen] = np.pad(fitted, ((0, 0), (0, degree - lower), (0, 0)))[chosen]
    return origins, coefficients / (np.where(widths, widths, 1)[:, None] ** np.arange(degree + 1))[..., None]


LIBRARIES = ("sklearn", "xgboost", "lightgbm", "pygam", "interpret", "statsmodels", "optbinning")
_PREDICTING = ("predict", "predict_proba", "predict_mu", "decision_function", "transform")


def library_of(model: object) -> str | None:
    """Return the library whose class a model has, or extends."""
    packages = [kind.__module__.partition(".")[0] for kind in type(model).__mro__]
    return next((package for package in packages if package in LIBRARIES), None)


def known_kind(
    model: object, known: Collection[str] | None, methods: Collection[str] = _PREDICTING
) -> str | None:
    """Return the name of the library's class that a model has or extends, if it is known or `known` is None."""
    for kind in type(model).__mro__:
        if kind.__module__.partition(".")[0] in LIBRARIES:
            return kind.__name__ if known is None or kind.__name__ in known else None
        for method in sorted(vars(kind).keys() & set(methods)):
            raise unsupported(f"a {type(model).__name__}, which has a {method} of its own,")
    return None
