"""`model.json`: the stored form of an additive model."""

import json
from collections.abc import Mapping, Sequence
from dataclasses import replace
from os import PathLike
from typing import Annotated, Literal

import numpy as np
from pydantic import BaseModel, BeforeValidator, Field

from proofglass.core.errors import InputError, suggest
from proofglass.core.text import parse_model
from proofglass.gam.inputs.cells import matching_of
from proofglass.gam.model.domains import scored_domain
from proofglass.gam.model.structure import (
    CurveTerm,
    Domain,
    Feature,
    Floats,
    Matching,
    Model,
    NetworkTerm,
    TableTerm,
    Term,
    category_cuts,
)
from proofglass.gam.model.validation import validate

FORMAT = 2
TYPE = "proofglass.gam"
_PLAIN = ("kind", "target", "link", "classes", "decimal", "threshold", "trials")
_LIBRARIES = ("ebm", "lightgbm", "pygam", "scikit-learn", "xgboost")
_OPEN = {"low": -np.inf, "high": np.inf}
"""JSON has no infinity, so an open end is null."""


def _with_open_ends(feature: object) -> object:
    if isinstance(feature, dict) and isinstance(domain := feature.get("domain"), dict):
        ends = {key: end for key, end in _OPEN.items() if domain.get(key, 0) is None}
        return feature | {"domain": domain | ends}
    return feature


class _StoredTable(BaseModel, extra="forbid"):
    kind: Literal["table"]
    features: list[str]
    cuts: list[list[float] | None]
    scores: list[object]
    weights: list[object] | None = None


class _StoredCurve(BaseModel, extra="forbid"):
    kind: Literal["curve"]
    features: tuple[str]
    breaks: list[float]
    origins: list[float]
    coefficients: list[object]
    missing: list[float | None]
    mean: list[float] | None = None


class _StoredNetwork(BaseModel, extra="forbid"):
    kind: Literal["network"]
    features: list[str]
    layers: list[tuple[list[object], list[float]]]
    mean: list[float] | None = None


class _StoredModel(BaseModel, extra="forbid"):
    type: Literal["proofglass.gam"]
    format: Literal[1, 2]
    kind: str
    target: str = ""
    link: str
    classes: tuple[str, ...] | None = None
    decimal: bool = False
    threshold: float = 0.0
    trials: float = 1.0
    intercept: list[float]
    features: list[Annotated[Feature, BeforeValidator(_with_open_ends)]]
    terms: list[Annotated[_StoredTable | _StoredCurve | _StoredNetwork, Field(discriminator="kind")]]


def to_json(model: Model) -> str:
    """Return the model as JSON. Every float reads back bit for bit."""
    stored = {
        "type": TYPE,
        "format": FORMAT,
        **{name: getattr(model, name) for name in _PLAIN},
        "intercept": model.intercept.tolist(),
        "features": [
            {**vars(feature), "domain": _store_domain(feature.domain)} for feature in model.features
        ],
        "terms": [
            {"features": [model.names[i] for i in term.features], **_store_term(model, term)}
            for term in model.terms
        ],
    }
    return json.dumps(stored, allow_nan=False) + "\n"


def is_stored(content: bytes) -> bool:
    """Whether a file starts as `to_json` starts it."""
    return content.startswith(json.dumps({"type": TYPE}).removesuffix("}").encode())


def _store_domain(domain: Domain) -> dict[str, object]:
    return vars(domain) | {key: None for key, end in _OPEN.items() if getattr(domain, key) == end}


def _store_term(model: Model, term: Term) -> dict[str, object]:
    if isinstance(term, TableTerm):
        axes = zip(term.features, term.cuts, strict=True)
        cuts = [None if model.features[i].categories else cuts.tolist() for i, cuts in axes]
        return {"kind": "table", "cuts": cuts, "scores": _lists(term.scores), "weights": _lists(term.weights)}
    if isinstance(term, CurveTerm):
        fields = ("breaks", "origins", "coefficients", "missing", "mean")
        return {"kind": "curve", **{name: _lists(getattr(term, name)) for name in fields}}
    layers = [[weight.tolist(), bias.tolist()] for weight, bias in term.layers]
    return {"kind": "network", "layers": layers, "mean": _lists(term.mean)}


def _lists(values: Floats | None) -> object:
    """JSON has no NaN, so a bin without a score is null."""
    return None if values is None else np.ma.masked_where(np.isnan(values), values).tolist()


def from_json(data: Mapping[str, object], source: str | PathLike[str]) -> Model:
    """Return the model that parsed JSON describes."""
    if isinstance(version := data.get("format"), int) and version > FORMAT:
        raise InputError(source, "format", "a newer proofglass wrote this model", "Upgrade proofglass")
    stored = parse_model(_StoredModel, data, source)
    features = tuple(stored.features)
    if stored.format == 1 and stored.kind in _LIBRARIES and not stored.target:
        # Format 1 does not say how categories are matched. A model without a target was imported.
        text: Matching = "strict" if stored.kind == "xgboost" else "exact"
        features = tuple(
            replace(feature, matching=matching_of(feature.categories, text)) for feature in features
        )
    index = {feature.name: i for i, feature in enumerate(features)}
    terms = []
    for position, term in enumerate(stored.terms):
        place = f"terms[{position}]"
        for name in set(term.features) - index.keys():
            raise InputError(source, place, f'there is no feature "{name}"', suggest(name, index))
        try:
            terms.append(_read_term(term, tuple(index[name] for name in term.features), features))
        except (ValueError, TypeError, OverflowError) as error:
            mend = "Restore the file, or export the model again"
            raise InputError(source, place, f"its numbers are malformed ({error})", mend) from None
    own = {name: getattr(stored, name) for name in _PLAIN}
    model = Model(features=features, terms=tuple(terms), intercept=np.array(stored.intercept), **own)
    validate(model, source)
    return _reopened(model) if stored.format == 1 and stored.kind == "scorecard" else model


def _reopened(card: Model) -> Model:
    """Format 1 closed a scorecard's open ends, and could leave whole bands out of its domain."""
    features = list(card.features)
    for i, (feature, terms) in enumerate(zip(card.features, card.terms_of, strict=True)):
        match terms:
            case [TableTerm(cuts=[cuts], scores=scores)] if feature.domain.values is None:
                domain = scored_domain(cuts, scores, integer=feature.domain.integer)
                features[i] = replace(feature, domain=domain)
    return replace(card, features=tuple(features))


def _read_term(
    term: _StoredTable | _StoredCurve | _StoredNetwork, reads: tuple[int, ...], features: tuple[Feature, ...]
) -> Term:
    if isinstance(term, _StoredTable):
        cuts = tuple(
            category_cuts(len(features[i].categories or ())) if cuts is None else _floats(cuts)
            for i, cuts in zip(reads, term.cuts, strict=True)
        )
        weights = None if term.weights is None else _floats(term.weights)
        return TableTerm(features=reads, cuts=cuts, scores=_floats(term.scores), weights=weights)
    mean = None if term.mean is None else _floats(term.mean)
    if isinstance(term, _StoredCurve):
        arrays = {name: _floats(value) for name, value in term if name not in ("kind", "features", "mean")}
        return CurveTerm(features=(reads[0],), mean=mean, **arrays)
    layers = tuple((_floats(weight), _floats(bias)) for weight, bias in term.layers)
    return NetworkTerm(features=reads, layers=layers, mean=mean)


def _floats(values: Sequence[object]) -> Floats:
    return np.array(values, dtype=float)
