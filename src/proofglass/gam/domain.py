"""Domains: taken from data, set by the user, and put into words."""

import math
from collections.abc import Mapping
from dataclasses import replace
from os import PathLike
from typing import Any

import numpy as np
from pydantic import BaseModel, ConfigDict, RootModel

from proofglass.core.errors import InputError, suggest
from proofglass.core.tables import fold
from proofglass.core.text import parse_model, read_toml
from proofglass.gam.model import UNSEEN, Domain, Feature, Floats, Model
from proofglass.gam.validation import validate

Specification = Mapping[str, Any] | str | PathLike[str]
"""Settings as a mapping, or the TOML file that holds them."""


class _Entry(BaseModel):
    model_config = ConfigDict(extra="forbid", allow_inf_nan=False)

    min: float | None = None
    max: float | None = None
    integer: bool | None = None
    values: list[float | str] | None = None
    missing: bool | None = None


def read_specification(given: Specification | None, name: str) -> tuple[dict[str, Any], str]:
    """Return the settings, and what to call them in a message."""
    if given is None or isinstance(given, Mapping):
        return dict(given or {}), name
    return read_toml(given), str(given)


def find_name(name: str, names: Any, source: str, place: str = "") -> int:
    """Return the position of a feature that the user named."""
    names = list(names)
    for key in (str, fold):
        if key(name) in (keys := [key(known) for known in names]):
            return keys.index(key(name))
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


def observed(values: Floats, *, listed: bool = False, continuous: bool = False) -> Domain:
    """Return the domain that a column spans."""
    present = values[np.isfinite(values) & (values != UNSEEN)]
    missing = bool(np.isnan(values).any())
    if listed or not len(present):
        return Domain(values=tuple(np.unique(present).tolist()), missing=missing)
    whole = not continuous and bool((present == np.floor(present)).all() and np.abs(present).max() < 2**53)
    return Domain(low=float(present.min()), high=float(present.max()), integer=whole, missing=missing)


def with_domains(model: Model, entries: Mapping[str, Any], source: str) -> Model:
    """Return the model with the user's domains in place of its own."""
    if not entries:
        return model
    features = list(model.features)
    for name, entry in parse_model(RootModel[dict[str, _Entry]], entries, source).root.items():
        index = find_name(name, model.names, source)
        features[index] = replace(features[index], domain=_merged(features[index], entry, source))
    return validate(replace(model, features=tuple(features)), source, "Change the domain")


def _merged(feature: Feature, entry: _Entry, source: str) -> Domain:
    old = feature.domain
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
    if entry.integer is None and (low % 1 or high % 1):
        integer = False
    if integer:
        low, high = float(math.ceil(low)), float(math.floor(high))
    return Domain(low=low, high=high, integer=integer, missing=missing)


def describe(feature: Feature) -> str:
    """Return a feature's domain in words."""
    domain = feature.domain
    if domain.values is not None:
        shown = [str(feature.show(value)) for value in domain.values[:12]]
        text = ", ".join(shown) + (f" and {len(domain.values) - 12} more" if len(domain.values) > 12 else "")
    else:
        kind = "whole numbers" if domain.integer else "any number"
        text = f"{kind} from {feature.show(domain.low)} to {feature.show(domain.high)}"
    return f"{text}, or missing" if domain.missing and text else text or "missing"
