"""Importing a model that comes as tables already: an EBM, a scorecard or a model of ours."""

from collections.abc import Sequence
from dataclasses import replace

from proofglass.core.errors import InputError
from proofglass.core.names import split_names
from proofglass.core.tables import read_table, reading
from proofglass.gam.inputs.cases import read_cases
from proofglass.gam.inputs.sources import ebm
from proofglass.gam.inputs.sources.additions import with_classes, with_offset
from proofglass.gam.inputs.sources.additive import known_kind
from proofglass.gam.inputs.sources.agreement import SourceModel, require_agreement
from proofglass.gam.inputs.sources.arrays import are_made_up, is_array
from proofglass.gam.inputs.sources.data import SourceData, SourceInput, read_sample, require_order
from proofglass.gam.inputs.sources.importing import Imported, quietly
from proofglass.gam.inputs.sources.libraries import estimator_predictor
from proofglass.gam.model.background import remembering
from proofglass.gam.model.spreads import spreads_of
from proofglass.gam.model.structure import Model, TableTerm
from proofglass.gam.model.validation import validate
from proofglass.gam.options import Ebm, ImportOptions

_checked: set[int] = set()
"""Fitted EBMs that have passed the check, which would otherwise double the time of every question put to one."""


def adopt(model: Model, data: object, options: ImportOptions) -> Imported:
    """Return a model that was read from a table or an export, with the data as its background."""
    options.refuse_xgboosts()
    nameless = are_made_up(model.names)
    if not nameless:
        options.refuse("features", because="the model keeps its features' names")
    table = (
        None if data is None else read_table(data, name="the data", expect=() if nameless else model.columns)
    )
    if nameless and table is not None and (options.features or not all(map(table.has, model.names))):
        sample = read_sample(table, None, len(model.names), options.features, options.offset_column)
        model = _renamed(model, [each.name for each in sample.inputs])
    elif options.features is not None:
        model = _renamed(model, split_names(options.features))
    model = with_classes(with_offset(model, table, options), options.classes)
    if table is None:
        return Imported(model)
    cases = read_cases(model, table)
    return Imported(remembering(model, cases.columns), table, warnings=cases.warnings)


def _renamed(model: Model, names: Sequence[str]) -> Model:
    if len(names) != len(model.names):
        problem = f"the model reads {len(model.names)} features, and {len(names)} are named"
        raise InputError("--features", "", problem, "Give each feature one column")
    features = tuple(replace(feature, name=name) for feature, name in zip(model.features, names, strict=True))
    return validate(replace(model, features=features), "--features", "Give each feature one column")


def convert_ebm(estimator: Ebm, data: object, options: ImportOptions) -> Model:
    """Return a fitted EBM, which keeps its own domain and background. Any data serves the check and the spreads."""
    options.refuse_xgboosts()
    known_kind(estimator, None)
    model, names = ebm.from_estimator(estimator), list(vars(estimator)["feature_names_in_"])
    if data is None and options == ImportOptions() and _fingerprint(estimator, model) in _checked:
        return model
    if data is None:
        options.refuse(
            "features", "offset", "exposure", because="it names columns of the data, which is not given"
        )
        sample = SourceData(None, [SourceInput(name) for name in names], names)
    else:
        has_names = is_array(data) or set(names) <= set(map(str, getattr(data, "columns", ())))
        nameless = are_made_up(names) and (options.features is not None or not has_names)
        sample = read_sample(
            data, None if nameless else names, len(names), options.features, options.offset_column
        )
        sample = replace(sample, names=names)
    inputs = dict(zip(names, sample.inputs, strict=True))
    for feature in model.features:
        each = inputs[feature.name]
        if feature.categories is None:
            each.landmarks += [feature.domain.low, feature.domain.high]
        else:
            levels = feature.category_numbers.tolist() if feature.matching == "number" else feature.categories
            each.levels = dict.fromkeys(levels, True)
    if sample.by_position:
        require_order(sample.inputs)
    model = with_offset(_renamed(model, [inputs[name].name for name in model.names]), sample.table, options)
    predict = estimator_predictor(
        estimator, model.link != "identity", model.classes is not None, "init_score"
    )
    source = SourceModel(library="interpret", predict=predict, sample=sample, takes_offset=True)
    with quietly(), reading(categories="exact"):
        columns = None if sample.table is None else read_cases(model, sample.table).columns
        require_agreement(model, source, columns, 0)
    _checked.add(_fingerprint(estimator, model))
    model = model if columns is None else replace(model, spreads=spreads_of(model, columns))
    return with_classes(model, options.classes)


def _fingerprint(estimator: Ebm, model: Model) -> int:
    tables = [term for term in model.terms if isinstance(term, TableTerm)]
    arrays = [model.intercept, *(array for table in tables for array in (table.scores, *table.cuts))]
    return hash((id(estimator), model.features, *(array.tobytes() for array in arrays)))
