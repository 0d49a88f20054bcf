"""The user's own domains, and the names and values of features as the user types them."""

from collections.abc import Mapping, Sequence
from dataclasses import replace

import numpy as np
from pydantic import BaseModel, RootModel

from proofglass.core.errors import InputError, suggest
from proofglass.core.names import fold, matches
from proofglass.core.text import parse_model, read_toml
from proofglass.gam.model.segments import segments
from proofglass.gam.model.structure import Domain, Feature, Model
from proofglass.gam.model.validation import validate
from proofglass.gam.options import Specification


class _DomainEntry(BaseModel, extra="forbid", allow_inf_nan=False):
    min: float | None = None
    max: float | None = None
    integer: bool | None = None
    values: list[float | str] | None = None
    missing: bool | None = None
    special: bool = True


def read_specification(given: Specification | None, name: str) -> tuple[dict[str, object], str]:
    """Return the settings, and what to call them in a message."""
    if given is None or isinstance(given, Mapping):
        return dict(given or {}), name
    return read_toml(given), str(given)


def find_name(name: str, names: Sequence[str], source: str, place: str = "") -> int:
    """Return the position of a feature that the user named."""
    if len(found := matches(name, names)) == 1:
        return names.index(found[0])
    raise InputError(source, place, f'the model has no feature "{name}"', suggest(name, names))


def code_of(feature: Feature, value: float | str, source: str) -> float:
    """Return the number that stands for a value that the user typed."""
    if feature.categories is None:
        if isinstance(value, str):
            raise InputError(source, feature.name, f'"{value}" is text', "Write the number without quotes")
        return float(value)
    text = value if isinstance(value, str) else repr(value).removesuffix(".0")
    for key in (str, lambda name: fold(name).removesuffix(".0")):
        if key(text) in (keys := [key(known) for known in feature.categories]):
            return float(keys.index(key(text)))
    raise InputError(
        source, feature.name, f'there is no category "{text}"', suggest(text, feature.categories)
    )


def with_domains(model: Model, entries: Mapping[str, object], source: str) -> Model:
    """Return the model with the user's domains in place of its own."""
    if not entries:
        return model
    features = list(model.features)
    for name, entry in parse_model(RootModel[dict[str, _DomainEntry]], entries, source).root.items():
        index = find_name(name, model.names, source)
        features[index] = replace(features[index], domain=_merged(features[index], entry, source))
    model = validate(replace(model, features=tuple(features)), source, "Change the domain")
    for i, feature in enumerate(features):
        if feature.domain.values is None and model.decimal and not len(segments(model, i)):
            raise InputError(source, feature.name, "the card scores nothing in this range", "Widen it")
    return model


def _merged(feature: Feature, entry: _DomainEntry, source: str) -> Domain:
    old = feature.domain if entry.special else replace(feature.domain, codes=())
    missing = old.missing if entry.missing is None else entry.missing
    is_range = (entry.min, entry.max, entry.integer) != (None, None, None)
    if is_range and (entry.values is not None or feature.categories is not None):
        problem = "min, max and integer describe a range of numbers"
        raise InputError(source, feature.name, problem, "For categories or a list, give only values")
    if entry.values is not None:
        codes = {code_of(feature, value, source) for value in entry.values}
        return Domain(values=tuple(sorted(codes)), missing=missing)
    if not is_range:
        return replace(old, missing=missing)
    ends = old.values or (old.low, old.high)
    low = min(ends) if entry.min is None else entry.min
    high = max(ends) if entry.max is None else entry.max
    integer = old.integer if entry.integer is None else entry.integer
    if entry.integer is None and (low, high) != (np.floor(low), np.floor(high)):
        integer = False
    if integer:
        low, high = float(np.ceil(low)), float(np.floor(high))
    return replace(old, low=low, high=high, integer=integer, values=None, missing=missing)
