"""`model.json`: the stored form of a model."""

import itertools
import json
from collections.abc import Mapping, Sequence
from dataclasses import asdict, replace
from os import PathLike
from typing import Annotated, Literal

import numpy as np
from pydantic import BaseModel, BeforeValidator, Field

from proofglass.core.errors import InputError, suggest
from proofglass.core.text import parse_model
from proofglass.gam.inputs.cells import matching_of
from proofglass.gam.model.domains import scored_domain
from proofglass.gam.model.structure import (
    Calibration,
    CurveTerm,
    Domain,
    Feature,
    Floats,
    Ints,
    Matching,
    Model,
    NetworkTerm,
    PathCounts,
    Spread,
    TableTerm,
    Term,
    TreesTerm,
    category_cuts,
)
from proofglass.gam.model.validation import validate

FORMAT = 2
TYPE = "proofglass.gam"
_PLAIN = ("kind", "target", "link", "classes", "decimal", "threshold", "trials")
_OPTIONAL = ("band", "single", "calibration", "spreads")
"""Left out of a model that has none."""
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


class _StoredTree(BaseModel, extra="forbid"):
    nodes: list[int]
    leaves: dict[int, list[int]]
    """By output, for those that the tree adds to."""


class _StoredCounts(BaseModel, extra="forbid"):
    sizes: list[int]
    strays: list[int]
    counts: list[int]


class _StoredTrees(BaseModel, extra="forbid"):
    kind: Literal["trees"]
    features: list[str]
    cuts: list[list[float] | None]
    tests: list[list[int]]
    """Each is a place in `features`, and then its edges."""
    step: float
    trees: list[_StoredTree]
    background: _StoredCounts | None = None


_StoredTerm = _StoredTable | _StoredCurve | _StoredNetwork | _StoredTrees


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
    band: float = 0.0
    single: bool = False
    calibration: Calibration | None = None
    spreads: tuple[Spread | None, ...] | None = None
    intercept: list[float]
    features: list[Annotated[Feature, BeforeValidator(_with_open_ends)]]
    terms: list[Annotated[_StoredTerm, Field(discriminator="kind")]]


def to_json(model: Model) -> str:
    """Return the model as JSON. Every float reads back bit for bit."""
    stored = {
        "type": TYPE,
        "format": FORMAT,
        **{name: getattr(model, name) for name in _PLAIN},
        **{name: value for name in _OPTIONAL if (value := getattr(model, name))},
        "intercept": model.intercept.tolist(),
        "features": [
            {**vars(feature), "domain": _store_domain(feature.domain)} for feature in model.features
        ],
        "terms": [
            {"features": [model.names[i] for i in term.features], **_store_term(model, term)}
            for term in model.terms
        ],
    }
    return json.dumps(stored, allow_nan=False, default=asdict) + "\n"


def is_stored(content: bytes) -> bool:
    """Whether a file starts as `to_json` starts it."""
    return content.startswith(json.dumps({"type": TYPE}).removesuffix("}").encode())


def _store_domain(domain: Domain) -> dict[str, object]:
    return vars(domain) | {key: None for key, end in _OPEN.items() if getattr(domain, key) == end}


def _store_term(model: Model, term: Term) -> dict[str, object]:
    if isinstance(term, TableTerm | TreesTerm):
        axes = zip(term.features, term.cuts, strict=True)
        cuts = [None if model.features[i].categories else cuts.tolist() for i, cuts in axes]
        if isinstance(term, TreesTerm):
            return {"kind": "trees", "cuts": cuts, **_store_trees(term)}
        return {"kind": "table", "cuts": cuts, "scores": _lists(term.scores), "weights": _lists(term.weights)}
    if isinstance(term, CurveTerm):
        fields = ("breaks", "origins", "coefficients", "missing", "mean")
        return {"kind": "curve", **{name: _lists(getattr(term, name)) for name in fields}}
    layers = [[weight.tolist(), bias.tolist()] for weight, bias in term.layers]
    return {"kind": "network", "layers": layers, "mean": _lists(term.mean)}


def _store_trees(term: TreesTerm) -> dict[str, object]:
    edges, place = term.edges.tolist(), {i: k for k, i in enumerate(term.features)}
    spans = zip(term.reads.tolist(), itertools.pairwise(term.starts.tolist()), strict=True)
    parts = zip(
        np.split(term.nodes, term.roots[1:-1]), np.split(term.leaves, term.first_leaves[1:-1]), strict=True
    )
    stored = {
        "tests": [[place[i], *edges[start:stop]] for i, (start, stop) in spans],
        "step": term.step,
        "trees": [
            {
                "nodes": nodes.tolist(),
                "leaves": {k: own.tolist() for k, own in enumerate(leaves.T) if own.any()},
            }
            for nodes, leaves in parts
        ],
    }
    if (kept := term.background) is None:
        return stored
    counts = {
        "sizes": np.diff(kept.starts).tolist(),
        "strays": kept.strays.tolist(),
        "counts": kept.counts.tolist(),
    }
    return stored | {"background": counts}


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
            reads = tuple(index[name] for name in term.features)
            terms.append(_read_term(term, reads, features, len(stored.intercept)))
        except (ValueError, TypeError, OverflowError, LookupError) as error:
            mend = "Restore the file, or export the model again"
            raise InputError(source, place, f"its numbers are malformed ({error})", mend) from None
    own = {name: getattr(stored, name) for name in (*_PLAIN, *_OPTIONAL)}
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
    term: _StoredTerm, reads: tuple[int, ...], features: tuple[Feature, ...], outputs: int
) -> Term:
    if isinstance(term, _StoredTable | _StoredTrees):
        cuts = tuple(
            category_cuts(len(features[i].categories or ())) if cuts is None else _floats(cuts)
            for i, cuts in zip(reads, term.cuts, strict=True)
        )
        if isinstance(term, _StoredTrees):
            return _read_trees(term, reads, cuts, outputs)
        weights = None if term.weights is None else _floats(term.weights)
        return TableTerm(features=reads, cuts=cuts, scores=_floats(term.scores), weights=weights)
    mean = None if term.mean is None else _floats(term.mean)
    if isinstance(term, _StoredCurve):
        arrays = {name: _floats(value) for name, value in term if name not in ("kind", "features", "mean")}
        return CurveTerm(features=(reads[0],), mean=mean, **arrays)
    layers = tuple((_floats(weight), _floats(bias)) for weight, bias in term.layers)
    return NetworkTerm(features=reads, layers=layers, mean=mean)


def _read_trees(
    term: _StoredTrees, features: tuple[int, ...], cuts: tuple[Floats, ...], outputs: int
) -> TreesTerm:
    feature_at, tables, background = dict(enumerate(features)), [], None
    for tree in term.trees:
        unfinished = np.cumsum(np.where(_whole(tree.nodes) < 0, -1, 1))
        if np.flatnonzero(unfinished < 0).tolist() != [len(tree.nodes) - 1]:
            raise ValueError("a tree's nodes do not form one")
        tables.append(np.zeros((tree.nodes.count(-1), outputs), dtype=np.int64))
        for output, values in tree.leaves.items():
            if output < 0 or len(values) != len(tables[-1]):
                raise ValueError("a tree has other leaves than its nodes say")
            tables[-1][:, output] = values
    if (kept := term.background) is not None:
        background = PathCounts(np.cumsum(_whole([0, *kept.sizes])), _whole(kept.strays), _whole(kept.counts))
    return TreesTerm(
        features=features,
        cuts=cuts,
        reads=_whole([feature_at[test[0]] for test in term.tests]),
        edges=_whole([edge for test in term.tests for edge in test[1:]]),
        starts=np.cumsum([0, *(len(test) - 1 for test in term.tests)]),
        nodes=_whole([node for tree in term.trees for node in tree.nodes]),
        leaves=np.concatenate(tables),
        step=term.step,
        background=background,
    )


def _whole(values: Sequence[int]) -> Ints:
    return np.array(values, dtype=np.int64)


def _floats(values: Sequence[object]) -> Floats:
    return np.array(values, dtype=float)
