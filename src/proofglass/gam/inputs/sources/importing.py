"""From another library's model and its training data to a model of ours that has been checked against it."""

import warnings
from collections import defaultdict
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace

import numpy as np
import pandas as pd

from proofglass.core.errors import InputError, shown
from proofglass.core.tables import Table, is_identifier, reading
from proofglass.gam.inputs.cases import read_cases
from proofglass.gam.inputs.cells import encode, label_of, read_column, require_unit
from proofglass.gam.inputs.sources.additions import with_classes, with_offset
from proofglass.gam.inputs.sources.additive import Additive, Summand, to_term
from proofglass.gam.inputs.sources.agreement import (
    SourceModel,
    cannot_predict,
    require_agreement,
    without_refused,
)
from proofglass.gam.inputs.sources.columns import TracedColumn
from proofglass.gam.inputs.sources.data import SourceData, SourceInput, read_sample, require_order
from proofglass.gam.inputs.sources.groves import to_trees, with_parts
from proofglass.gam.inputs.sources.libraries import OpenedSource
from proofglass.gam.model.background import remembering
from proofglass.gam.model.domains import observed
from proofglass.gam.model.structure import (
    UNSEEN,
    CurveTerm,
    Domain,
    Feature,
    Floats,
    Model,
    TableTerm,
    Term,
    TreesTerm,
)
from proofglass.gam.model.validation import validate
from proofglass.gam.options import ImportOptions

_MOST_IDLE_CATEGORIES = 1000
_DOUBLE = 1e-11
"""Far above the error of any sum in double precision, as a share of what is added."""


@dataclass(frozen=True)
class Imported:
    model: Model
    table: Table | None = None
    source: SourceModel | None = None
    error: float = 0.0
    """The largest difference found from the source's predictions."""
    warnings: Sequence[str] = ()


@contextmanager
def quietly() -> Iterator[None]:
    """The source is asked about values outside its training range, which it may warn of."""
    with warnings.catch_warnings(action="ignore"), np.errstate(all="ignore"):
        yield


def convert(opened: OpenedSource, data: object, options: ImportOptions, seed: int = 0) -> Imported:
    if data is None:
        problem = "it does not record its features' ranges"
        raise InputError("the model", "", problem, "Pass the training table as --data")
    if opened.constant is not None and isinstance(data, np.ndarray) and data.shape[1:] == (opened.count + 1,):
        data = np.delete(data, opened.constant, axis=1)
    if opened.drops_gaps and isinstance(data, pd.DataFrame):
        data = data.dropna(subset=data.columns.intersection(list(opened.names or data.columns)))
    sample = read_sample(data, opened.names, opened.count, options.features, options.offset_column)
    assert sample.table is not None
    # What the user holds in memory is what the source is given, so nothing may be read into it.
    with quietly(), reading(categories=None if sample.inputs[0].cells is None else "exact"):
        try:
            scores = with_parts(
                opened.read([TracedColumn(each, sparse=sample.matrix is not None) for each in sample.inputs])
            )
        finally:
            # Columns in the wrong order are the true cause of whatever else seems amiss.
            if sample.by_position:
                require_order(sample.inputs)
        model = _assemble(scores, sample, sample.table, opened.library)
        model = validate(with_offset(model, sample.table, options, scores.margin), "the model")
        source = SourceModel(
            library=opened.library,
            predict=opened.predictor(scores),
            sample=sample,
            rounding=scores.rounding,
            takes_offset=opened.takes_offset,
        )
        if options.exposure and opened.library == "pygam":
            source = replace(source, rounding=1e-7)  # It keeps an exposure in single precision.
        cases = read_cases(model, sample.table)
        try:
            source.ask(model, cases.columns[:, :1])
        except (ValueError, TypeError, LookupError) as error:
            raise cannot_predict(opened.library, "the data", error) from None
        model = _with_band(without_refused(model, source, cases.columns[:, 0]), scores, source, cases.columns)
        model = _centred(remembering(model, cases.columns))
        worst = require_agreement(model, source, cases.columns, seed)
    return Imported(with_classes(model, options.classes), sample.table, source, worst, cases.warnings)


def _assemble(scores: Additive, sample: SourceData, table: Table, library: str) -> Model:
    parts: dict[SourceInput, list[Summand]] = defaultdict(list)
    for part in scores.parts:
        parts[part.columns[0].input].append(part)
    inputs = [each for each in sample.inputs if each in parts or _keep_idle(each, table, library)]
    for each in inputs:
        if each.levels is not None and not all(c.looked_up for part in parts[each] for c in part.columns):
            each.add_levels(value for value in each.values if not isinstance(value, str))
    features = [_feature(each, table) for each in inputs]
    outputs = len(scores.intercept)
    terms: list[Term] = [
        to_term(i, each, features[i].domain, parts[each], outputs) for i, each in enumerate(inputs)
    ]
    if scores.groves:
        terms.append(to_trees(scores.groves, {each: i for i, each in enumerate(inputs)}))
    return Model(
        kind=library,
        features=tuple(features),
        terms=tuple(terms),
        intercept=scores.intercept,
        link=scores.link,
        classes=None if scores.classes is None else tuple(map(str, scores.classes)),
        threshold=scores.threshold,
        trials=scores.trials,
        calibration=scores.calibration,
    )


def _with_band(model: Model, scores: Additive, source: SourceModel, columns: Floats) -> Model:
    """Return the model with a bound on what the source's own arithmetic, and our leaves' steps, do to a score."""
    sizes = [float(np.abs(model.intercept).max())]
    for term in model.terms:
        if isinstance(term, TreesTerm):
            sizes.append(term.size)
        else:
            amounts = term.scores if isinstance(term, TableTerm) else term.magnitude(columns)
            sizes.append(float(np.nan_to_num(np.abs(amounts)).max()))
    single = source.rounding > 1e-9
    relative = source.rounding if single else _DOUBLE
    # An offset, which is the last term, is in every running sum.
    error = relative * sum(sizes) if scores.error is None else scores.error
    error += relative * sizes[-1] if model.features[-1].offset else 0
    error += 0 if model.trees is None else len(model.trees.roots) * model.trees.step / 2
    return replace(model, band=2 * error, single=single)


def _keep_idle(source: SourceInput, table: Table, library: str) -> bool:
    """An input that adds nothing stays, so that this can be proved of it. An id goes, and takes no names along."""
    if is_identifier(table, source.name):
        return False
    # Only a pipeline can take text and drop it.
    if source.levels is None and library == "scikit-learn" and not table.is_numeric(source.name):
        if len(source.values) > _MOST_IDLE_CATEGORIES:
            return False
        if not all(isinstance(value, bool) for value in source.values):
            source.add_levels(source.values)
    return True


def _feature(source: SourceInput, table: Table) -> Feature:
    if source.levels is None:
        feature = Feature(name=source.name, domain=Domain(), marker=source.marker)
        values = encode(feature, table)
        if source.landmarks:
            require_unit(feature, table, values, source.landmarks)
        return replace(feature, domain=observed(values), unit=table.unit(source.name))
    levels = source.slots()[1:-1].tolist()
    are_numbers = all(isinstance(level, int | float) for level in levels)
    labels = tuple(map(label_of, levels))
    feature = Feature(
        name=source.name,
        domain=Domain(),
        categories=labels,
        matching="number" if are_numbers else source.matching,
    )
    read = read_column(feature, table)
    if (read.loose == UNSEEN).any() and not (read.loose >= 0).any():
        problem = f"it holds none of the model's categories, such as {', '.join(map(shown, labels[:3]))}"
        raise InputError(table.name, f"column {shown(source.name)}", problem, "Write them as in training")
    allowed = tuple(float(code) for code, level in enumerate(levels) if source.levels[level])
    return replace(feature, domain=Domain(values=allowed, missing=bool(np.isnan(read.exact).any())))


def _centred(model: Model) -> Model:
    """Move each term's mean into the intercept, so that the shapes show how a row differs from the usual."""
    terms: list[Term] = []
    intercept = model.intercept.copy()
    for term in model.terms:
        if isinstance(term, TableTerm):
            # Few digits subtract exactly, so a tie in the source stays a tie.
            mean = np.average(np.nan_to_num(term.scores), axis=0, weights=term.weights)
            mean = mean.astype(np.float32).astype(float)
            term = replace(term, scores=term.scores - mean)
        elif isinstance(term, CurveTerm) and not model.features[term.features[0]].offset:
            mean = np.asarray(term.mean)
            coefficients = term.coefficients - np.eye(term.coefficients.shape[1])[:, :1] * mean
            term = replace(term, coefficients=coefficients, missing=term.missing - mean, mean=0 * mean)
        else:
            mean = 0 * intercept
        terms.append(term)
        intercept += mean
    return replace(model, terms=tuple(terms), intercept=intercept)
