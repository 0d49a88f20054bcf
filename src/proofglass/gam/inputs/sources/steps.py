"""scikit-learn's transformers: following each column back to the input that it comes from."""

import copy
from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial

import numpy as np
import pandas as pd
from scipy import sparse
from sklearn.base import BaseEstimator

from proofglass.gam.inputs.sources.additive import known_kind, not_additive, unsupported
from proofglass.gam.inputs.sources.columns import TracedColumn, above
from proofglass.gam.inputs.sources.splines import spline_basis
from proofglass.gam.model.structure import Floats, Mask

Columns = Sequence[TracedColumn]
_BY_COLUMN = ("mean_", "center_", "scale_", "min_", "max_abs_", "lambdas_", "quantiles_")
_RISING = {np.log: 0.0, np.log2: 0.0, np.log10: 0.0, np.sqrt: 0.0, np.log1p: -1.0}
"""Functions that rise wherever they are defined, and where that starts."""


def trace(step: BaseEstimator | str | None, columns: Columns) -> Columns:
    """Return the columns that a fitted step makes of these."""
    if step is None or step == "passthrough":
        return columns
    if step == "drop" or not columns:
        return []
    kind = known_kind(step, _STEPS)
    if kind is None:
        raise unsupported(f"the step {type(step).__name__}")
    return _STEPS[kind](step, columns)


def _pipeline(step: BaseEstimator, columns: Columns) -> Columns:
    for _, inner in step.steps:
        columns = trace(inner, columns)
    return columns


def _side_by_side(step: BaseEstimator, parts: Sequence[tuple[str, BaseEstimator, Columns]]) -> Columns:
    joined: list[TracedColumn] = []
    for name, inner, columns in parts:
        weight = (step.transformer_weights or {}).get(name)
        joined += [
            c if weight is None else c.then(partial(np.multiply, weight)) for c in trace(inner, columns)
        ]
    is_sparse = getattr(step, "sparse_output_", any(column.sparse for column in joined))
    return [column if column.sparse == is_sparse else replace(column, sparse=is_sparse) for column in joined]


def _column_transformer(step: BaseEstimator, columns: Columns) -> Columns:
    chosen = step._transformer_to_input_indices
    return _side_by_side(
        step, [(n, inner, [columns[k] for k in chosen[n]]) for n, inner, _ in step.transformers_]
    )


def _union(step: BaseEstimator, columns: Columns) -> Columns:
    return _side_by_side(step, [(name, inner, columns) for name, inner in step.transformer_list])


def _selector(step: BaseEstimator, columns: Columns) -> Columns:
    return [columns[k] for k in step.get_support(indices=True)]


def _function(step: BaseEstimator, columns: Columns) -> Columns:
    if step.func is None:
        return columns
    if step.func not in _RISING or step.kw_args:
        raise unsupported(f"a FunctionTransformer of {getattr(step.func, '__name__', 'that function')}")

    def apply(values: np.ndarray) -> Floats:
        values = _floats(values)
        found = step.func(values)
        return np.where(np.isfinite(found) | np.isnan(values), found, np.inf)

    start = _RISING[step.func]
    return [
        column.then(apply, cuts=[start, float(above(start))], degree=None)
        for column in _same_precision(columns)
    ]


def _floats(values: np.ndarray) -> Floats:
    return values if values.dtype == np.float32 else values.astype(float)


def _is_single(column: TracedColumn) -> bool:
    return column.single or (column.raw and column.input.is_single)


def _same_precision(columns: Columns) -> Columns:
    """A step works in single precision only if all its columns are."""
    single = all(map(_is_single, columns))
    return [
        column if column.single == single else replace(column.cut(()), single=single) for column in columns
    ]


def _alone(step: BaseEstimator, k: int, *, is_sparse: bool = False) -> Callable[[np.ndarray], Floats]:
    """Return what a step that works column by column does to one of them, in its own arithmetic."""
    one = copy.copy(step)
    vars(one).pop("feature_names_in_", None)
    one.n_features_in_ = 1
    for name in _BY_COLUMN:
        if getattr(step, name, None) is not None:
            setattr(one, name, getattr(step, name)[..., [k]])
    after = None
    if getattr(step, "standardize", False):
        one.standardize, after = False, _alone(step._scaler, k)

    def apply(values: np.ndarray) -> Floats:
        found = _floats(values).copy()
        if (finite := np.isfinite(found)).any():
            # A scaler divides an array, but multiplies a sparse matrix by the inverse.
            made = one.transform((sparse.csr_matrix if is_sparse else np.asarray)(found[finite, None]))
            found[finite] = (made.toarray() if is_sparse else np.asarray(made))[:, 0].clip(-1e35, 1e35)
        return after(found) if after else found

    return apply


def _scaler(step: BaseEstimator, columns: Columns) -> Columns:
    scaled = []
    for k, column in enumerate(_same_precision(columns)):
        apply = _alone(step, k, is_sparse=column.sparse)
        for name in ("mean_", "center_", "data_min_", "data_max_"):
            column.note(() if getattr(step, name, None) is None else getattr(step, name)[k])
        cuts: Sequence[float] = ()
        if getattr(step, "clip", False):
            is_range = hasattr(step, "data_min_")
            cuts = (step.data_min_[k], step.data_max_[k]) if is_range else (-step.scale_[k], step.scale_[k])
        scaled.append(column.then(apply, cuts=cuts))
    return scaled


def _reshaper(step: BaseEstimator, columns: Columns) -> Columns:
    if getattr(step, "method", None) == "box-cox":
        raise unsupported("a Box-Cox transform", 'Use method="yeo-johnson"')
    return [column.then(_alone(step, k), degree=None) for k, column in enumerate(_same_precision(columns))]


def _is_marked(marker: object, values: np.ndarray) -> Mask:
    if marker is pd.NA:
        return pd.isna(values)
    if marker is None:
        return np.array([value is None for value in values])
    return values != values if marker != marker else values == marker


def _marker_cuts(marker: str | float, column: TracedColumn) -> list[float]:
    if pd.isna(marker):
        return []
    if isinstance(marker, str):
        column.input.add_levels([marker], in_domain=False)
        return []
    return [float(marker), float(above(marker))]


def _fill(marker: object, filling: object, values: np.ndarray) -> np.ndarray:
    filled = values.astype(object if isinstance(filling, str) else values.dtype)
    filled[_is_marked(marker, values)] = filling
    return filled


def _imputer(step: BaseEstimator, columns: Columns) -> Columns:
    marker, filled = step.missing_values, []
    for column, filling in zip(columns, step.statistics_.tolist(), strict=True):
        if filling == filling or step.keep_empty_features:
            after = column.then(partial(_fill, marker, filling), cuts=_marker_cuts(marker, column))
            filled.append(replace(after, raw=column.raw))
    return [*filled, *(_indicator(step.indicator_, columns) if step.add_indicator else ())]


def _indicator(step: BaseEstimator, columns: Columns) -> Columns:
    marked, chosen = partial(_is_marked, step.missing_values), [columns[k] for k in step.features_]
    flags = (
        column.then(marked, cuts=_marker_cuts(step.missing_values, column), degree=0) for column in chosen
    )
    return [
        replace(flag, looked_up=True, single=_is_single(c)) for flag, c in zip(flags, chosen, strict=True)
    ]


def _encoder(step: BaseEstimator, columns: Columns) -> Columns:
    """An encoder is a table by category, which it gives in full when asked for each."""
    count = len(columns)
    widths = getattr(step, "_n_features_outs", [len(getattr(step, "encodings_", columns)) // count] * count)
    ends, encoded = np.cumsum([0, *widths]), []
    for k, column in enumerate(columns):
        known = step.categories_[k]
        levels = [level for level in known.tolist() if not pd.isna(level)]
        column.holds_categories(levels)
        if column.raw and known[-1] is None:
            column.input.gap = None
        unseen = (
            "?" + max(map(str, known), key=len) if known.dtype.kind in "OUS" else max(levels, default=0) + 1
        )
        asked = (known, np.array([np.nan], object if isinstance(unseen, str) else float), np.array([unseen]))
        rows, missing, other = (_encoded(step, k, values)[:, ends[k] : ends[k + 1]] for values in asked)
        for j in range(widths[k]):
            entries = dict(zip(known.tolist(), rows[:, j].tolist(), strict=True))
            found = column.look_up(entries, missing[0, j], other[0, j])
            encoded.append(replace(found, sparse=getattr(step, "sparse_output", False)))
    return encoded


def _encoded(step: BaseEstimator, k: int, values: np.ndarray) -> Floats:
    """Return an encoder's output for values of one column, and infinity if it refuses them."""
    cells = [values if j == k else known[:1].repeat(len(values)) for j, known in enumerate(step.categories_)]
    frame = pd.DataFrame(
        {j: pd.Series(c, dtype=object if c.dtype.kind in "OU" else None) for j, c in enumerate(cells)}
    )
    try:
        found = step.transform(frame.set_axis(getattr(step, "feature_names_in_", frame.columns), axis=1))
    except (ValueError, TypeError):
        return np.full((1, len(step.get_feature_names_out())), np.inf)
    return found.toarray() if sparse.issparse(found) else np.asarray(found, float)


def _bins(step: BaseEstimator, columns: Columns) -> Columns:
    binned: list[TracedColumn] = []
    for column, edges in zip(columns, step.bin_edges_, strict=True):
        column.note(edges)
        place = partial(edges[1:-1].searchsorted, side="right")
        ordinal = replace(column.then(place, cuts=edges[1:-1], degree=0), sparse=step.encode == "onehot")
        flags = (ordinal.then(partial(np.equal, k)) for k in range(len(edges) - 1))
        binned += [ordinal] if step.encode == "ordinal" else flags
    return binned


def _binning_process(step: BaseEstimator, columns: Columns) -> Columns:
    """optbinning's weights of evidence. It finds a frame's columns by name, and an array's by place."""
    by_name = {column.input.name: column for column in columns}
    if by_name.keys() != set(step.variable_names):
        by_name = dict(zip(step.variable_names, columns, strict=True))
    return [_weight_of_evidence(step, name, by_name[name]) for name in step.get_support(names=True)]


def _weight_of_evidence(step: BaseEstimator, name: str, column: TracedColumn) -> TracedColumn:
    binning = step.get_binned_variable(name)
    if not known_kind(binning, ("OptimalBinning", "ContinuousOptimalBinning", "MulticlassOptimalBinning")):
        raise unsupported(f"a BinningProcess with a {type(binning).__name__}")
    if binning.special_codes is not None and len(binning.special_codes):
        # Only a scorecard keeps them apart from amounts, so that advice never proposes one.
        raise unsupported("a BinningProcess with special codes", "Fit it as optbinning's Scorecard")
    transform = partial(binning.transform, **(step.binning_transform_params or {}).get(name, {}))
    if binning.dtype == "numerical":
        return column.then(lambda values: transform(values.astype(float)), cuts=binning.splits, degree=0)
    levels = [level for members in binning.splits for level in members.tolist()]
    column.holds_categories(levels)
    unseen = "?" + max(map(str, levels), key=len)
    *known, missing, other = transform(np.array([*levels, np.nan, unseen], object)).tolist()
    return column.look_up(dict(zip(levels, known, strict=True)), missing, other)


def _binarizer(step: BaseEstimator, columns: Columns) -> Columns:
    columns = _same_precision(columns)
    limit = np.float32(step.threshold) if columns[0].single else step.threshold
    return [column.then(partial(np.less, limit), cuts=above(limit), degree=0) for column in columns]


def _polynomial(step: BaseEstimator, columns: Columns) -> Columns:
    products = []
    for powers in step.powers_:
        factors = [columns[k] for k in np.flatnonzero(powers).tolist()] or [columns[0]]
        if len(names := sorted({factor.input.name for factor in factors})) > 1:
            raise not_additive(f"PolynomialFeatures multiplies {' by '.join(names)}")
        if len(factors) > 1:
            raise unsupported(f'a product of different columns made from "{names[0]}"')
        power = int(powers.sum())
        raised = partial(lambda values, power: _floats(values) ** power, power=power)
        products.append(factors[0].then(raised, cuts=[0.0] * (power > 1), degree=power))
    return products


def _splines(step: BaseEstimator, columns: Columns) -> Columns:
    if step.extrapolation not in ("constant", "linear", "continue"):
        what = f'a SplineTransformer with extrapolation="{step.extrapolation}"'
        raise unsupported(what, 'Use "constant", "linear" or "continue"')
    bases = []
    for column, spline in zip(columns, step.bsplines_, strict=True):
        column.note(spline.t[[step.degree, -step.degree - 1]])
        basis = spline_basis(column, spline.t, step.degree, step.extrapolation)
        bases += basis if step.include_bias else basis[:-1]
    return [replace(column, sparse=step.sparse_output) for column in bases]


_READERS: dict[str, Callable[[BaseEstimator, Columns], Columns]] = {
    "Pipeline": _pipeline,
    "ColumnTransformer": _column_transformer,
    "FeatureUnion": _union,
    "FrozenEstimator": lambda step, columns: trace(step.estimator, columns),
    "FunctionTransformer": _function,
    "StandardScaler MinMaxScaler RobustScaler MaxAbsScaler": _scaler,
    "PowerTransformer QuantileTransformer": _reshaper,
    "SimpleImputer": _imputer,
    "MissingIndicator": _indicator,
    "OneHotEncoder OrdinalEncoder TargetEncoder": _encoder,
    "KBinsDiscretizer": _bins,
    "BinningProcess": _binning_process,
    "Binarizer": _binarizer,
    "PolynomialFeatures": _polynomial,
    "SplineTransformer": _splines,
    "VarianceThreshold SelectKBest SelectPercentile SelectFpr SelectFdr SelectFwe GenericUnivariateSelect"
    " SelectFromModel SequentialFeatureSelector RFE RFECV": _selector,
}
_STEPS = {kind: reader for kinds, reader in _READERS.items() for kind in kinds.split()}
