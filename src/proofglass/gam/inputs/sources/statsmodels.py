"""statsmodels' linear, generalised linear and discrete models, fitted on columns or from a formula."""

import ast
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from typing import TYPE_CHECKING, NamedTuple

import numpy as np
import pandas as pd

from proofglass.core.errors import InputError, shown
from proofglass.gam.inputs.sources.additive import Additive, known_kind, linear, not_additive, unsupported
from proofglass.gam.inputs.sources.agreement import Predictions
from proofglass.gam.inputs.sources.columns import TracedColumn
from proofglass.gam.inputs.sources.data import own_names
from proofglass.gam.model.links import LINKS
from proofglass.gam.model.structure import Floats
from proofglass.gam.options import ImportOptions

if TYPE_CHECKING:
    from statsmodels.base.wrapper import ResultsWrapper

_MODELS = {
    "identity": "OLS WLS GLS RLM QuantReg",
    "logit": "Logit",
    "probit": "Probit",
    "log": "Poisson NegativeBinomial NegativeBinomialP GeneralizedPoisson",
    "softmax": "MNLogit",
    "": "GLM GEE",
}
_LINK_OF = {kind: link for link, kinds in _MODELS.items() for kind in kinds.split()}
_LINES = ("I", "center", "standardize", "scale")
"""Functions of a formula that keep the degree of what they are given."""


class _Factor(NamedTuple):
    column: str
    degree: int | None
    """As a polynomial of the column. None for `C(column)`."""


class StatsmodelsReader:
    def __init__(self, results: "ResultsWrapper", options: ImportOptions) -> None:
        self._results, self._model = results, results.model
        kind = known_kind(self._model, _LINK_OF)
        if kind is None:
            raise unsupported(f"statsmodels' {type(self._model).__name__}")
        self._link = _LINK_OF[kind] or type(self._model.family.link).__name__.lower()
        if self._link not in ("identity", "logit", "probit", "cloglog", "log", "softmax"):
            what = f"the link {type(self._model.family.link).__name__}"
            raise unsupported(what, "Use the identity, log, logit, probit or cloglog link")
        self.takes_offset = hasattr(self._model, "offset") or not _LINK_OF[kind]
        fitted_with = [name for name in ("exposure", "offset") if np.any(getattr(self._model, name, None))]
        if fitted_with and options.offset_column is None:
            problem = f"it was fitted with an {fitted_with[0]}, and does not say which column that was"
            raise InputError("the model", "", problem, f"Name it with --{fitted_with[0]}")
        design = getattr(self._model.data, "model_spec", None) or getattr(
            self._model.data, "design_info", None
        )
        self._factors = None if design is None else _factors(design.terms)
        self.constant: int | None = None
        if self._factors is None:
            ones = np.flatnonzero((self._model.exog == 1).all(axis=0))
            self.constant = int(ones[0]) if len(ones) else None
            names = [name for k, name in enumerate(self._model.data.xnames) if k != self.constant]
            self.names = own_names(
                names, "" if isinstance(self._model.data.orig_exog, pd.DataFrame) else r"x\d+"
            )
        else:
            self.names = names = list(self._factors)
        self.count = len(names)

    def read(self, columns: Sequence[TracedColumn]) -> Additive:
        weights = np.asarray(self._results.params, float).reshape(len(self._model.data.xnames), -1)
        if self._factors is not None:
            scores = self._read_formula(columns, weights.shape[1])
        elif self.constant is None:
            scores = linear(columns, weights, 0)
        else:
            scores = linear(columns, np.delete(weights, self.constant, axis=0), weights[self.constant])
        if self._link == "softmax":
            # The first class is the base, with a score of zero.
            classes = [str(name).removesuffix(".0") for name in self._model._ynames_map.values()]
            return scores.times(np.eye(len(classes))[1:]).as_classifier("softmax", classes)
        invert, scores = LINKS[self._link].invert, replace(scores, link=self._link)
        if (
            2 in LINKS[self._link].classes
            and self._link != "identity"
            and np.isin(self._model.endog, (0, 1)).all()
        ):
            assert invert is not None
            return replace(scores.as_classifier(self._link), threshold=float(invert(np.array(0.5))))
        return scores

    def _read_formula(self, inputs: Sequence[TracedColumn], outputs: int) -> Additive:
        """Each term reads one column, so what that adds is how the score moves as it alone leaves a training row."""
        assert self._factors is not None
        training = pd.DataFrame(self._model.data.frame).loc[self._model.data.row_labels, list(self._factors)]
        start = self._score(training[:1])[0]

        def moved(name: str, output: int, values: np.ndarray) -> Floats:
            found, given = np.full(len(values), np.inf), ~pd.isna(values)
            if given.any():
                rows = training.iloc[np.zeros(given.sum(), int)].reset_index(drop=True)
                rows[name] = pd.Series(values[given]).infer_objects()
                found[given] = (self._score(rows) - start)[:, output]
            return found

        columns = []
        for column, (name, degrees) in zip(inputs, self._factors.items(), strict=True):
            levels = training[name].dropna().unique().tolist()
            is_listed = (
                None in degrees or isinstance(levels[0], str | bool) or training[name].dtype == "category"
            )
            for output in range(outputs):
                if is_listed:
                    column.holds_categories(levels)
                    entries = zip(levels, moved(name, output, np.array(levels, object)), strict=True)
                    columns.append(column.look_up(dict(entries), np.inf, np.inf))
                else:
                    columns.append(
                        column.then(partial(moved, name, output), degree=max(filter(None, degrees)))
                    )
        return linear(columns, np.tile(np.eye(outputs), (len(inputs), 1)), start)

    def _score(self, rows: pd.DataFrame) -> Floats:
        design = self._results._transform_predict_exog(rows)[0]
        return np.asarray(design @ np.asarray(self._results.params)).reshape(len(rows), -1)

    def predict(self, data: object, offset: Floats | None) -> Predictions:
        if self._factors is None:
            data = np.asarray(data, float)
            data = data if self.constant is None else np.insert(data, self.constant, 1, axis=1)
        return Predictions(
            np.asarray(self._results.predict(data, **({} if offset is None else {"offset": offset})))
        )


def _factors(terms: Sequence[object]) -> dict[str, list[int | None]]:
    """Return the columns that a formula reads, and the degree of each of their terms."""
    found: dict[str, list[int | None]] = defaultdict(list)
    for term in terms:
        codes = [getattr(factor, "code", None) or factor.expr for factor in getattr(term, "factors", ())]
        factors = [_factor(code) for code in codes if code != "1"]
        if len(names := list(dict.fromkeys(factor.column for factor in factors))) > 1:
            raise not_additive(f"its formula multiplies {' by '.join(names)}")
        degrees = [factor.degree for factor in factors]
        for name in names:
            found[name].append(None if None in degrees else sum(filter(None, degrees)))
    return dict(found)


def _factor(code: str) -> _Factor:
    names: set[str] = set()

    def refusal() -> InputError:
        mend = "Compute it as a column beforehand. A formula may hold columns, C(), and polynomials in I()"
        return unsupported(f"the term {shown(code)}", mend)

    def degree(node: ast.expr) -> int:
        match node:
            case ast.Name(id=name) | ast.Call(func=ast.Name(id="Q"), args=[ast.Constant(value=str(name))]):
                names.add(name)
                return 1
            case ast.Constant(value=int() | float()):
                return 0
            case ast.UnaryOp(op=ast.USub(), operand=inner):
                return degree(inner)
            case ast.Call(func=ast.Name(id=name), args=[inner]) if name in _LINES:
                return degree(inner)
            case ast.BinOp(left=left, op=ast.Add() | ast.Sub(), right=right):
                return max(degree(left), degree(right))
            case ast.BinOp(left=left, op=ast.Mult(), right=right):
                return degree(left) + degree(right)
            case ast.BinOp(left=left, op=ast.Div(), right=ast.Constant()):
                return degree(left)
            case ast.BinOp(left=left, op=ast.Pow(), right=ast.Constant(value=int(power))):
                return degree(left) * power
        raise refusal()

    try:
        tree = ast.parse(code.strip(), mode="eval").body
    except SyntaxError:
        return _Factor(code, 1)  # formulaic keeps a name from between backticks as it is.
    match tree:
        case ast.Call(func=ast.Name(id="C"), args=[inner, *_]):
            found = None if degree(inner) == 1 else 0
        case _:
            found = degree(tree)
    if len(names) != 1 or found == 0:
        raise refusal()
    return _Factor(names.pop(), found)
