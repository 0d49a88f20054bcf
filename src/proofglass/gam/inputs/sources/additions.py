"""What the user adds to an imported model: an offset, and names for its classes."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from proofglass.core.errors import InputError, shown
from proofglass.core.names import split_names
from proofglass.core.tables import Table
from proofglass.gam.inputs.cells import encode
from proofglass.gam.model.domains import observed
from proofglass.gam.model.links import score_for
from proofglass.gam.model.structure import CurveTerm, Domain, Feature, Model
from proofglass.gam.model.validation import validate
from proofglass.gam.options import ImportOptions


def with_offset(model: Model, table: Table | None, options: ImportOptions, slope: float = 1.0) -> Model:
    """Return the model with one more feature, which is added to its score as it is."""
    if options.offset_column is None:
        return model
    option = "--offset" if options.exposure is None else "--exposure"
    if table is None:
        raise InputError(option, "", "its range comes from the training table", "Pass that as --data")
    column = table.find(options.offset_column)
    if model.outputs > 1 or model.decimal:
        raise InputError(
            option, "", "a scorecard or a model of several classes takes no offset", "Leave it out"
        )
    if column in map(table.find, model.columns):
        raise InputError(option, "", f"{shown(column)} is a feature of the model", "Name another column")
    if options.exposure is not None and model.link != "log":
        problem = f"it multiplies the prediction of a log link, and this model's link is {model.link}"
        raise InputError(option, "", problem, "Use --offset for a column that is added to the score")
    if options.exposure is None:
        feature = Feature(name=column, domain=Domain(), offset="plain", unit=table.unit(column))
        values = table.numbers(column)
    else:
        feature = Feature(name=f"log({column})", domain=Domain(), offset="log")
        values = encode(feature, table)
    line = CurveTerm(
        features=(len(model.features),),
        breaks=np.empty(0),
        origins=np.zeros(1),
        coefficients=np.array([[[0.0], [slope]]]),
        missing=np.array([np.nan]),
        mean=np.array([slope * values.mean()]),
    )
    feature = replace(feature, domain=observed(values, continuous=True))
    return replace(model, features=(*model.features, feature), terms=(*model.terms, line), spreads=None)


def with_classes(model: Model, classes: Sequence[object] | None) -> Model:
    """Return the model with the user's names for its classes. They make a classifier of a model of a share."""
    if classes is None:
        return model
    count = len(model.classes or ()) or 2 * (
        model.link in ("logit", "probit", "cloglog") and model.trials == 1
    )
    if len(classes) != count and all(isinstance(name, str) for name in classes):
        classes = split_names(map(str, classes))
    if len(classes) != count:
        mend = "Give a name for each, in the model's order" if count else "Leave it out"
        raise InputError(
            "--classes", "", f"the model has {count or 'no'} classes, and not {len(classes)}", mend
        )
    if model.decimal and model.classes and model.classes[1] in ("0", "0.0", "False"):
        classes = classes[::-1]  # A card's classes follow its points, and the names follow its library.
    threshold = model.threshold if model.classes else float(score_for(model, 0.5))
    named = replace(model, classes=tuple(map(str, classes)), threshold=threshold)
    return validate(named, "--classes", "Give each its own name")
