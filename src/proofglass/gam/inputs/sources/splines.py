"""B-splines of a column, and pyGAM's models, which are made of them."""

from collections.abc import Sequence
from dataclasses import replace
from typing import TYPE_CHECKING

import numpy as np
from scipy.interpolate import BSpline

from proofglass.gam.inputs.sources.additive import Additive, known_kind, linear, not_additive, unsupported
from proofglass.gam.inputs.sources.agreement import Predict, Predictions
from proofglass.gam.inputs.sources.columns import TracedColumn, above
from proofglass.gam.model.structure import Floats

if TYPE_CHECKING:
    import pygam

_LINKS = {"IdentityLink": "identity", "LogitLink": "logit", "LogLink": "log"}


def spline_basis(column: TracedColumn, knots: Floats, degree: int, outside: str) -> list[TracedColumn]:
    """Return a column for each spline. Past the outer knots they are "constant", "linear", "zero", or "continue"."""
    count = len(knots) - degree - 1
    low, high = knots[degree], knots[count]
    pieces = column.cut([*knots[degree:count], high if outside == "zero" or degree else above(high)])

    def basis(k: int) -> TracedColumn:
        spline = BSpline(knots, np.eye(count)[k], degree)

        def evaluate(values: np.ndarray) -> Floats:
            values = values.astype(float)
            inside = values if outside == "continue" else values.clip(low, high)
            found = spline(inside) + (spline(inside, nu=1) * (values - inside) if outside == "linear" else 0)
            return np.where(
                np.isnan(values) | (outside == "zero") & ((values < low) | (values >= high)), 0, found
            )

        return replace(pieces.then(evaluate, degree=degree), monotone=False, single=False)

    return [basis(k) for k in range(count)]


def read_pygam(model: "pygam.GAM", inputs: Sequence[TracedColumn]) -> Additive:
    columns: list[TracedColumn] = []
    weights, intercept = [], 0.0
    for position, term in enumerate(model.terms):
        coefficients = model.coef_[model.terms.get_coef_indices(position)]
        if term.isintercept:
            intercept += coefficients[0]
            continue
        if term.istensor or getattr(term, "by", None) is not None:
            raise not_additive(f"its term {term!r} reads two features")
        column = inputs[term.feature]
        column.note(np.asarray(term.edge_knots_) + np.array([0.5, -0.5]) * (term.dtype == "categorical"))
        kind = known_kind(term, ("LinearTerm", "SplineTerm", "FactorTerm"), ("build_columns",))
        if kind is None:
            raise unsupported(f"a {type(term).__name__}")
        # With dummy coding a factor's first level has no coefficient.
        columns += [column] if kind == "LinearTerm" else _term_basis(term, column)[-len(coefficients) :]
        weights += coefficients.tolist()
    link = _LINKS.get(type(model.link).__name__)
    if link is None:
        raise unsupported(f"the link {type(model.link).__name__}", "Use the identity, log or logit link")
    scores = replace(linear(columns, np.array(weights)[:, None], intercept), link=link)
    if hasattr(model, "predict_proba"):
        return scores.as_classifier(link)
    return replace(scores, trials=float(model.distribution.levels)) if link == "logit" else scores


def _term_basis(term: "pygam.terms.SplineTerm", column: TracedColumn) -> list[TracedColumn]:
    order, (low, high) = term.spline_order, np.sort(term.edge_knots_)
    if term.basis != "ps":
        raise unsupported("a cyclic spline", 'Use basis="ps"')
    if term.dtype == "categorical":
        column.holds_categories(column.input.values)
        if high - low <= 1000:
            # pyGAM keeps only the range of the codes, and scores any code within it.
            every = np.arange(low + 0.5, high).tolist()
            column.input.add_levels(every, in_domain=len(every) == term.n_splines and not order)
    inner = np.linspace(0, 1, term.n_splines - order + 1)
    steps = np.arange(1, order + 1) * inner[1]
    knots = np.concatenate([-steps[::-1], inner, 1 + steps])
    knots[-1] += 1e-9
    scaled = column.then(lambda values: (values.astype(float) - low) / ((high - low) or 1))
    return spline_basis(replace(scaled, single=False), knots, order, "linear" if order else "zero")


def pygam_predictor(model: "pygam.GAM") -> Predict:
    def predict(data: object, offset: Floats | None) -> Predictions:
        if hasattr(model, "predict_proba"):
            return Predictions(model.predict_proba(data), model.predict(data).astype(int))
        return Predictions(
            model.predict(data) if offset is None else model.predict(data, exposure=np.exp(offset))
        )

    return predict
