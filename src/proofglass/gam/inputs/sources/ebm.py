"""Explainable Boosting Machines, from the JSON that interpret writes."""

import warnings
from collections.abc import Mapping
from os import PathLike
from typing import Any, TypedDict

import numpy as np

from proofglass.core.errors import InputError
from proofglass.gam.inputs.cells import matching_of
from proofglass.gam.model.structure import Domain, Feature, Floats, Ints, Model, TableTerm, category_cuts
from proofglass.gam.model.validation import validate
from proofglass.gam.options import Ebm

_LINKS = {"logit": "logit", "mlogit": "softmax", "vlogit": "sigmoids", "identity": "identity", "log": "log"}
_EXPORT = 'Export it again with ebm.to_json(file, detail="all")'


class _ExportedFeature(TypedDict, total=False):
    name: str
    cuts: list[list[float]]
    categories: list[list[str | list[str]]]
    """For single terms and then for pairs: the category or categories of each bin."""
    min: float
    max: float


class _ExportedTerm(TypedDict, total=False):
    term_features: list[str]
    scores: list[object]
    bin_weights: list[object]


class _ExportedOutput(TypedDict, total=False):
    link: str
    classes: list[object]


class _ExportedEbm(TypedDict):
    outputs: list[_ExportedOutput]
    intercept: list[float]
    features: list[_ExportedFeature]
    terms: list[_ExportedTerm]


def from_estimator(ebm: Ebm) -> Model:
    if not hasattr(ebm, "term_scores_"):
        raise InputError("the model", "", "this EBM is not fitted", "Call fit first")
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")  # It warns on every call that the format is new.
        return from_export(ebm.to_jsonable(detail="interpretable"), "the model")


def from_export(export: Mapping[str, Any], source: str | PathLike[str]) -> Model:
    """Read parsed JSON, which may hold anything."""
    if str(export.get("version", "")).partition(".")[0] != "1":
        problem = f"version {export.get('version')} of interpret's format is not known"
        raise InputError(source, "version", problem, "Upgrade proofglass, or pass the fitted EBM in Python")
    try:
        return validate(_convert(export["ebm"], source), source)
    except InputError:
        raise
    except (AttributeError, LookupError, TypeError, ValueError, OverflowError) as error:
        problem = f"this is not a whole EBM export ({type(error).__name__}: {error})"
        raise InputError(source, "", problem, _EXPORT) from None


def _convert(ebm: _ExportedEbm, source: str | PathLike[str]) -> Model:
    (output,) = ebm["outputs"]
    if output["link"] not in _LINKS:
        problem = f'the link "{output["link"]}" is not supported'
        raise InputError(
            source, "outputs", problem, "Fit with a log-loss, squared-error or log-link objective"
        )
    # `sweep` leaves a feature that no term reads without its categories, and so with nothing to match.
    described = [feature for feature in ebm["features"] if feature.get("categories") != []]
    index = {str(feature["name"]): i for i, feature in enumerate(described)}
    terms = []
    for term in ebm["terms"]:
        reads = tuple(index[str(name)] for name in term["term_features"])
        scores = np.array(term["scores"], dtype=float)
        if not np.isfinite(scores).all():
            place = f'term "{" & ".join(map(str, term["term_features"]))}"'
            raise InputError(source, place, "a weight is not a finite number", "Fit the model again")
        scores = scores if scores.ndim > len(reads) else scores[..., None]
        weights = np.array(term["bin_weights"], dtype=float) if "bin_weights" in term else None
        cuts = []
        for axis, i in enumerate(reads):
            own, bins = _axis(described[i], len(reads))
            if scores.shape[axis] != bins.max() + 1:
                raise ValueError(f"the scores of {described[i]['name']} do not match its bins")
            cuts.append(own)
            scores = scores.take(bins, axis)
            if weights is not None:
                # Categories that share a bin share its weight.
                shares = np.bincount(bins)[bins].reshape([-1 if a == axis else 1 for a in range(len(reads))])
                weights = weights.take(bins, axis) / shares
        terms.append(TableTerm(features=reads, cuts=tuple(cuts), scores=scores, weights=weights))
    size = np.abs(ebm["intercept"]).max() + sum(np.abs(term.scores).max() for term in terms)
    return Model(
        band=float(size * (len(terms) + 2) * 2.0**-52),
        kind="ebm",
        features=tuple(_feature(feature, i, terms) for i, feature in enumerate(described)),
        terms=tuple(terms),
        intercept=np.array(ebm["intercept"], dtype=float),
        link=_LINKS[output["link"]],
        classes=tuple(map(str, output["classes"])) if "classes" in output else None,
    )


def _categories(level: list[str | list[str]]) -> dict[str, int]:
    groups = (group if isinstance(group, list) else [group] for group in level)
    return {str(name): position for position, group in enumerate(groups, 1) for name in group}


def _axis(feature: _ExportedFeature, order: int) -> tuple[Floats, Ints]:
    """Return our cuts for a term of this order, and interpret's bin for each of ours."""
    if "cuts" in feature:
        cuts = feature["cuts"][:order][-1]
        return np.array(cuts, dtype=float), np.arange(len(cuts) + 3)
    level = feature["categories"][:order][-1]
    if not level:
        return np.empty(0), np.array([0, 1, 1])
    names, bins, unseen = _categories(feature["categories"][0]), _categories(level), len(level) + 1
    return category_cuts(len(names)), np.array([0, *(bins.get(name, unseen) for name in names), unseen])


def _feature(feature: _ExportedFeature, index: int, terms: list[TableTerm]) -> Feature:
    """The domain is what training saw: its categories or range, and missing only if it occurred."""
    missing = False
    for term in terms:
        if index in term.features:
            evidence = term.scores if term.weights is None else term.weights
            missing |= bool(evidence.take(0, term.features.index(index)).any())
    name = str(feature["name"])
    if "cuts" not in feature:
        names = tuple(_categories(feature["categories"][0]))
        domain = Domain(values=tuple(map(float, range(len(names)))), missing=missing or not names)
        return Feature(name=name, domain=domain, categories=names or None, matching=matching_of(names))
    cuts = [float(cut) for level in feature["cuts"] for cut in level] or [0.0]
    low, high = float(feature.get("min", "nan")), float(feature.get("max", "nan"))
    # Without recorded ends, any number in the outer bins stands for all of them.
    low = low if abs(low) < 1e100 else min(cuts) - max(1.0, abs(min(cuts)))
    high = high if abs(high) < 1e100 else max(cuts) + max(1.0, abs(max(cuts)))
    return Feature(name=name, domain=Domain(low=low, high=high, missing=missing))
