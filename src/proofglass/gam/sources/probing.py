"""Reading a model off its own predictions, once its structure has said where each feature can bend.

Each feature is moved alone from one base row: a value in each bin gives a table, and four in each piece give a
cubic. The result is then compared with the source on the data and on shuffled rows.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
import pandas as pd

from proofglass.core.errors import InputError
from proofglass.core.tables import read_table
from proofglass.gam.background import with_background
from proofglass.gam.cases import encode
from proofglass.gam.domain import observed
from proofglass.gam.model import Curve, Feature, Floats, Model, Table, Term, category_cuts, horner
from proofglass.gam.validation import validate

_CHECKED_ROWS = 2000


@dataclass
class Shape:
    """What the source's structure says about one feature."""

    knots: set[float] = field(default_factory=set)
    smooth: bool = False
    listed: bool = False
    """Whether its values are categories, even if they are numbers."""
    known: list[Any] = field(default_factory=list)
    """Categories that the source knows, whether or not the data has them."""


@dataclass(frozen=True, kw_only=True)
class Source:
    """Another library's model."""

    kind: str
    score: Callable[[pd.DataFrame], Any]
    """Its raw scores, before the link."""
    shapes: Sequence[Shape]
    link: str
    classes: Sequence[Any] | None
    tolerance: float = 1e-9
    """How far its own rounding may take it from ours, as a share of the largest score."""


def not_additive(reason: str) -> InputError:
    mend = "Fit it so that every part reads one feature, or fit a model with gam fit"
    return InputError("the model", "", f"it is not additive: {reason}", mend)


def read_source(source: Source, frame: pd.DataFrame) -> tuple[Model, float]:
    """Return our model of the source, and the largest difference found between their scores."""
    table = read_table(frame.reset_index(drop=True), name="the data")
    features, raw = zip(
        *(_feature(frame, name, s) for name, s in zip(frame, source.shapes, strict=True)), strict=True
    )
    columns = np.stack([encode(feature, table) for feature in features])
    features = tuple(
        feature if feature.categories else replace(feature, domain=observed(values))
        for feature, values in zip(features, columns, strict=True)
    )
    base = frame.iloc[[int(frame.notna().sum(axis=1).to_numpy().argmax())]]
    intercept = _scores(source, base)[0]
    terms = []
    for i, (feature, shape) in enumerate(zip(features, source.shapes, strict=True)):

        def probe(values: Sequence[Any], name: Any = frame.columns[i], listed: bool = bool(raw[i])) -> Floats:
            rows = base.iloc[[0] * len(values)].reset_index(drop=True)
            rows[name] = _column(values, frame[name].dtype) if listed else np.asarray(values, dtype=float)
            return _scores(source, rows) - intercept

        terms.append(_term(i, feature, shape, raw[i], probe, len(intercept)))
    classes = None if source.classes is None else tuple(map(str, source.classes))
    model = Model(
        kind=source.kind,
        features=features,
        terms=tuple(terms),
        intercept=intercept,
        link=source.link,
        classes=classes,
    )
    validate(model, "the model")
    return _centred(with_background(model, columns)), _compare(source, frame, model, columns)


def _column(values: Sequence[Any], dtype: Any) -> pd.Series:
    """Keep a categorical type, from which tree libraries take their codes."""
    if isinstance(dtype, pd.CategoricalDtype):
        return pd.Series(values, dtype=dtype)
    return pd.Series(values, dtype=None if pd.api.types.is_numeric_dtype(dtype) else object)


def _feature(frame: pd.DataFrame, name: Any, shape: Shape) -> tuple[Feature, list[Any]]:
    """Return the feature, and its categories as the source spells them."""
    column = frame[name]
    is_number = pd.api.types.is_numeric_dtype(column) and not isinstance(column.dtype, pd.CategoricalDtype)
    if is_number and not shape.listed:
        return Feature(name=str(name).strip(), domain=observed(np.zeros(1))), []
    present = (
        column.cat.categories if isinstance(column.dtype, pd.CategoricalDtype) else column.dropna().unique()
    )
    raw = sorted({value for value in (*present, *shape.known) if not pd.isna(value)}, key=str)
    labels = tuple(str(value).removesuffix(".0") if is_number else str(value) for value in raw)
    domain = replace(
        observed(np.arange(len(raw), dtype=float), listed=True), missing=bool(column.isna().any())
    )
    return Feature(name=str(name).strip(), domain=domain, categories=labels), raw


def _scores(source: Source, frame: pd.DataFrame) -> Floats:
    return np.asarray(source.score(frame), dtype=float).reshape(len(frame), -1)


def _term(
    i: int, feature: Feature, shape: Shape, raw: list[Any], probe: Callable[..., Floats], outputs: int
) -> Term:
    def attempt(value: Any) -> Floats:
        """A source that refuses a value has no score for it."""
        try:
            return probe([value])[0]
        except (ValueError, TypeError):
            return np.full(outputs, np.nan)

    missing = attempt(np.nan)
    if raw:
        unseen = attempt("\0unseen") if shape.known and isinstance(raw[0], str) else np.full(outputs, np.nan)
        scores = np.vstack([missing, *map(attempt, raw), unseen])
        return Table(features=(i,), cuts=(category_cuts(len(raw)),), scores=scores)
    knots = np.array(sorted(shape.knots))
    if not shape.smooth:
        inside = np.append(np.nextafter(knots[:1], -np.inf), knots) if len(knots) else np.zeros(1)
        return Table(
            features=(i,), cuts=(knots,), scores=np.vstack([missing, probe(inside), np.full(outputs, np.nan)])
        )
    low, high = min([feature.domain.low, *knots]), max([feature.domain.high, *knots])
    reach = (high - low) or 1.0
    edges = np.concatenate([[low - reach], knots, [high + reach]])
    origins = np.append(edges[1] if len(knots) else low, knots)
    coefficients = np.stack(
        [_cubic(probe, *piece, outputs) for piece in zip(edges, edges[1:], origins, strict=False)]
    )
    return Curve(features=(i,), breaks=knots, origins=origins, coefficients=coefficients, missing=missing)


def _cubic(probe: Callable[..., Floats], low: float, high: float, origin: float, outputs: int) -> Floats:
    """Interpolate one piece with the lowest degree that fits, so that a straight end stays straight."""
    nodes, width = low + (high - low) * np.array([0.03, 0.3, 0.7, 0.97]), high - low
    coefficients, values = np.zeros((4, outputs)), probe(nodes)
    for degree in range(4):
        fitted = np.polynomial.polynomial.polyfit((nodes - origin) / width, values, degree)
        coefficients[: degree + 1] = fitted / width ** np.arange(degree + 1)[:, None]
        if np.abs(horner(coefficients, nodes - origin) - values).max() <= 1e-13 * (1 + np.abs(values).max()):
            break
    return coefficients


def _centred(model: Model) -> Model:
    """Move each term's mean into the intercept, so that the shapes do not depend on the base row."""
    terms: list[Term] = []
    intercept = model.intercept.copy()
    for term in model.terms:
        if isinstance(term, Curve):
            mean = np.asarray(term.mean)
            coefficients = term.coefficients - np.eye(4)[:, :1] * mean
            terms.append(replace(term, coefficients=coefficients, missing=term.missing - mean, mean=0 * mean))
        elif isinstance(term, Table):
            mean = np.average(np.nan_to_num(term.scores), axis=0, weights=term.weights)
            terms.append(replace(term, scores=term.scores - mean))
        intercept += mean
    return replace(model, terms=tuple(terms), intercept=intercept)


def _compare(source: Source, frame: pd.DataFrame, model: Model, columns: Floats) -> float:
    """Shuffling each column apart exposes an interaction that correlated data would hide."""
    generator = np.random.default_rng(0)
    real = generator.permutation(len(frame))[:_CHECKED_ROWS]
    index = np.hstack(
        [np.tile(real, (len(columns), 1)), generator.integers(len(frame), size=(len(columns), _CHECKED_ROWS))]
    )
    mixed = pd.DataFrame(
        {name: frame[name].iloc[rows].reset_index(drop=True) for name, rows in zip(frame, index, strict=True)}
    )
    return require_agreement(
        _scores(source, mixed), model.total(np.take_along_axis(columns, index, axis=1)), source.tolerance
    )


def require_agreement(theirs: Floats, ours: Floats, tolerance: float) -> float:
    worst = float(np.abs(theirs - ours).max())
    if not worst <= tolerance * (1 + np.abs(theirs).max()):
        raise not_additive(
            f"the sum of its features' effects differs from its own scores by up to {worst:.3g}"
        )
    return worst
