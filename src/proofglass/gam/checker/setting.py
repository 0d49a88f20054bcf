"""Checking what the proofs are about: the decision, the domain, the counts of cells, and production's scores."""

import math
from collections.abc import Callable, Iterator, Mapping
from typing import Any

import numpy as np

from proofglass.core.agreement import agree
from proofglass.core.names import fold
from proofglass.core.run import Run
from proofglass.core.verification import Verifier
from proofglass.gam.inputs.domains import code_of, find_name
from proofglass.gam.inputs.loading import load_model
from proofglass.gam.inputs.question import RowQuestion
from proofglass.gam.model.decision import Decision
from proofglass.gam.model.structure import Domain, Feature, Floats, Ints, Mask, Model


def _sigmoid(scores: Floats) -> Floats:
    return np.exp(-np.logaddexp(0, -scores))


def _shares(logs: Floats) -> Floats:
    return np.exp(logs - np.logaddexp.reduce(logs, axis=1, keepdims=True))


_LINKS: dict[str, Callable[[Floats], Floats]] = {
    "identity": np.asarray,
    "probability": np.asarray,
    "log": np.exp,
    "logit": _sigmoid,
    "sigmoids": _sigmoid,
    "probit": lambda scores: np.vectorize(math.erfc, otypes=[float])(-scores / math.sqrt(2)) / 2,
    "cloglog": lambda scores: 1 - np.exp(-np.exp(scores)),
    "square": lambda scores: np.copysign(scores**2, scores),
    "softplus": lambda scores: np.logaddexp(0, scores),
    "softmax": _shares,
    "shared sigmoids": lambda scores: _shares(-np.logaddexp(0, -scores)),
}


def predictions(model: Model, scores: Floats) -> Floats:
    """Return `[row, class]` probabilities, or else the prediction or the scores."""
    with np.errstate(over="ignore"):
        given = model.trials * _LINKS[model.link](scores)
    if (calibration := model.calibration) is not None:
        line = calibration.slope * given + calibration.shift
        given = (
            np.interp(given, calibration.knots, calibration.values) if calibration.knots else _sigmoid(line)
        )
    has_two = model.classes is not None and model.outputs == 1 and (model.link != "identity" or calibration)
    return np.hstack([1 - given, given]) if has_two else given


def check_setting(run: Run, verifier: Verifier, model: Model, decision: Decision | None) -> None:
    is_right = decision is None or _is_as_asked(model, decision, run.settings)
    verifier.require(is_right, "The decision is not the one that the options describe.")
    own = load_model(verifier.input("model")).features
    entries = {
        find_name(name, model.names, "--domain"): entry for name, entry in run.settings["domain"].items()
    }
    for i, feature in enumerate(model.features):
        is_right = _has_domain(feature, own[i].domain, entries.get(i, {}))
        verifier.require(
            is_right, f'The domain of "{feature.name}" is not the model\'s or the one that was set.'
        )


def _is_as_asked(model: Model, decision: Decision, settings: Mapping[str, Any]) -> bool:
    """The solver inverts the link. This puts the bar through it."""
    if settings["tolerance"] is not None:
        return (decision.kind, decision.bar) == ("tolerance", settings["tolerance"])
    adverse = None if decision.adverse is None else decision.labels[decision.adverse]
    named = (adverse, settings["adverse"])
    if len({label and fold(label).removesuffix(".0") for label in named}) > 1:
        return False
    if model.outputs > 1:
        return decision.kind == "largest"
    if decision.kind != "threshold" or decision.ties_above != (settings["ties"] == "above"):
        return False
    at_the_bar = predictions(model, np.array([[decision.bar]]))[0]
    if settings["cutoff"] is not None:
        return agree(at_the_bar[int(decision.adverse != 0)], settings["cutoff"], absolute=1e-15)
    if settings["threshold"] is None:
        return decision.bar == model.threshold
    return agree(decision.bar if model.classes else at_the_bar[0], settings["threshold"], absolute=0)


def _has_domain(feature: Feature, own: Domain, entry: Mapping[str, Any]) -> bool:
    domain = feature.domain
    if domain.missing != entry.get("missing", own.missing):
        return False
    if "values" in entry:
        return set(domain.values or ()) == {code_of(feature, value, "--domain") for value in entry["values"]}
    if (domain.gaps, domain.codes) != (own.gaps, own.codes if entry.get("special", True) else ()):
        return False
    if not entry.keys() & {"min", "max", "integer"}:
        return all(getattr(domain, key) == getattr(own, key) for key in ("low", "high", "integer", "values"))
    ends = own.values or (own.low, own.high)
    low, high = float(entry.get("min", min(ends))), float(entry.get("max", max(ends)))
    integer = entry.get(
        "integer", own.integer and all(math.isinf(end) or end % 1 == 0 for end in (low, high))
    )
    stated = (np.ceil(low), np.floor(high)) if integer else (low, high)
    return (domain.values, domain.integer, (domain.low, domain.high)) == (None, integer, stated)


def check_cells(run: Run, verifier: Verifier, question: RowQuestion) -> None:
    unseen = text = 0
    for feature, values in zip(question.model.features, question.cases.columns, strict=True):
        if feature.categories is not None:
            unseen += int((~np.isnan(values) & ~np.isin(values, np.arange(len(feature.categories)))).sum())
        elif (is_text := question.table.numbers_or_text(feature.column)[1][question.cases.rows]).any():
            cells = question.table.texts(feature.column, allow_missing=True)
            words = (cells[row].strip().casefold() for row in question.cases.rows[is_text])
            text += sum(word not in ("true", "false") for word in words)
    stated = {claim.id: claim.value for claim in run.claims}
    for id, count in (("unseen_categories", unseen), ("text_in_numbers", text)):
        verifier.require(
            stated.get(id) == count, f'Claim "{id}" is not the {count:,} cells that the data has.'
        )


def check_production(
    verifier: Verifier, question: RowQuestion, outcomes: Ints, scores: Floats, flagged: Mask
) -> None:
    """On some scale that matches the most rows, the flagged rows must be those that disagree, rounding aside."""
    decision, tolerance = question.decision, question.score_tolerance
    given = question.table.numbers_or_text(str(question.scores))[0][question.cases.rows]
    readings = []
    for ours, bar, rises in _scales(question, outcomes, scores):
        excess = np.nan_to_num(np.abs(given - ours) / np.maximum(1, np.abs(ours)) - tolerance, nan=np.inf)
        surely, possibly = excess > 1e-13, excess > -1e-13
        # Where a calibrator is level, a probability does not show the side of the threshold.
        is_level = (
            bool(question.model.calibration and question.model.calibration.knots) and bar != decision.bar
        )
        if decision.kind == "threshold" and rises and not is_level:
            # How far production's score lies on the side of the model's outcome.
            inside = (given - bar) * rises * (2 * outcomes - 1) / np.maximum(1, abs(bar))
            surely, possibly = surely | (inside < -1e-9), possibly | (inside < 1e-9)
        fits = not (surely & ~flagged).any() and not (flagged & ~possibly).any()
        readings.append((int((excess <= -1e-13).sum()), int((excess <= 1e-13).sum()), fits))
    most = max(surely_matched for surely_matched, _, _ in readings)
    is_right = any(fits and possibly_matched >= most for _, possibly_matched, fits in readings)
    verifier.require(is_right, "Other rows disagree with their production scores than the run says.")


def _scales(question: RowQuestion, outcomes: Ints, scores: Floats) -> Iterator[tuple[Floats, float, int]]:
    """Yield the rows on a scale, the threshold on it, and whether it rises (1) or falls (-1) with the score."""
    model, bar, each = question.model, question.decision.bar, np.arange(len(scores))
    yield scores[each, outcomes if model.outputs > 1 else 0], bar, 1
    if model.link != "identity" or model.calibration:
        linked, at_the_bar = (
            predictions(model, scores),
            predictions(model, np.full((1, model.outputs), bar))[0],
        )
        for k, column in enumerate(linked.T):
            yield column, at_the_bar[k], 1 if k or model.classes is None else -1
        if model.classes is not None:
            yield linked[each, outcomes], np.nan, 0
