"""From the user's options to the decision that they describe."""

import math
from dataclasses import replace
from decimal import Decimal

import numpy as np

from proofglass.core.errors import InputError, refuse_unused, suggest
from proofglass.core.rounding import exactly
from proofglass.core.tables import fold
from proofglass.gam.model.decision import Decision, Side
from proofglass.gam.model.links import crossing, gives_probabilities, link_error, responses, score_for
from proofglass.gam.model.structure import Model
from proofglass.gam.options import TIES, DecisionOptions


def as_decided(model: Model, rule: DecisionOptions) -> Model:
    """Return the model as these options use it: a card by its points alone, and with the band at its threshold."""
    if model.decimal and model.calibration and (rule.threshold, rule.tolerance) != (None, None):
        return replace(model, classes=None, calibration=None, threshold=0.0, band=0.0)
    decision = decide_if_given(model, rule) if model.band else None
    # A threshold on the score itself is compared before any link.
    if decision is None or (model.classes and rule.threshold is not None) or model.link == "probability":
        return model
    return replace(model, link_band=float(link_error(model, np.array(decision.bar))))


def decide(model: Model, rule: DecisionOptions) -> Decision:
    """Return the decision that the user's options describe."""
    cutoff, threshold, tolerance, adverse, ties = rule
    given = {"--cutoff": cutoff, "--threshold": threshold, "--tolerance": tolerance}
    chosen = {option: value for option, value in given.items() if value is not None}
    if len(chosen) > 1:
        raise InputError(" and ".join(chosen), "", "each defines the decision", "Give one of them")
    for option, value in chosen.items():
        if not abs(value) < 1e100:
            raise InputError(option, "", f"{value} is not a finite number", "Give a number")
        if model.outputs > 1:
            raise InputError(option, "", "with several classes the largest score decides", "Leave it out")
    if tolerance is not None:
        return _within(model, tolerance, adverse)
    labels = model.classes or ("below", "above")
    bad = None if adverse is None else find_outcome(adverse, labels, "--adverse")
    suffix = "" if bad is None else f' "{labels[bad]}" is the adverse outcome.'
    if model.outputs > 1:
        text = "The class with the largest score is chosen, and the first of them on a tie."
        return Decision(kind="largest", labels=labels, adverse=bad, text=text + suffix)
    if cutoff is not None and bad is None and model.decimal and model.classes:
        # Its second class is the one that points make likelier, which is seldom its library's second.
        problem = "a scorecard does not say which class's probability is meant"
        raise InputError("--cutoff", "", problem, f"Name it with --adverse: {' or '.join(sorted(labels))}")
    bar, what, level = _threshold(
        model, cutoff, threshold, labels, ties == "above", 1 if bad is None else bad
    )
    is_rising = cutoff is None or bad != 0
    relation = ("above", "at least") if is_rising else ("below", "at most")
    text = f'The outcome is "{labels[1]}" when {what} is {relation[ties == "above"]} {level}'
    text += f', otherwise "{labels[0]}".'
    return Decision(
        kind="threshold", labels=labels, bar=bar, ties_above=ties == "above", adverse=bad, text=text + suffix
    )


def decide_if_given(model: Model, rule: DecisionOptions) -> Decision | None:
    """Return None for a model that gives a number, unless the user has made a decision of it."""
    gives_a_number = model.outputs == 1 and not gives_probabilities(model)
    if gives_a_number and (rule.cutoff, rule.threshold, rule.tolerance) == (None, None, None):
        return None
    return decide(model, rule)


def rising_sides(model: Model, for_class: object) -> tuple[Side, ...]:
    """Return the weightings of the outputs that all must rise for the score to count as rising."""
    if for_class is not None and model.classes is not None:
        decision = decide(model, DecisionOptions())
        return decision.sides(find_outcome(for_class, decision.labels, "--for-class"))
    if for_class is not None or model.outputs > 1:
        problem = "it says whose score is meant where there are classes"
        raise InputError("--for-class", "", problem, "Name one class of a classifier")
    return (Side((1,), 0.0, strict=False),)


def rising_class(model: Model, for_class: object) -> str | None:
    """Return the class that a rising score speaks for: the one that is named, or else the second of two."""
    if model.classes is None:
        return None
    return model.classes[-1 if for_class is None else find_outcome(for_class, model.classes, "--for-class")]


def _within(model: Model, tolerance: float, adverse: object) -> Decision:
    if tolerance < 0:
        raise InputError("--tolerance", "", f"{tolerance} is negative", "Give zero or more")
    if adverse is not None:
        raise InputError(
            "--adverse", "", "a tolerance has no adverse side", "Use --threshold, or leave it out"
        )
    scale = "" if model.link == "identity" else f", on the {model.link} scale"
    text = f"The prediction stands while the score stays within {float(tolerance)!r} of the row's own{scale}."
    return Decision(kind="tolerance", labels=("within the tolerance",), bar=float(tolerance), text=text)


def _threshold(
    model: Model,
    cutoff: float | None,
    threshold: float | None,
    labels: tuple[str, ...],
    ties_above: bool,
    subject: int,
) -> tuple[float, str, str]:
    """Return the threshold on the score, and the scale and the level in which the user thinks of it."""
    if cutoff is not None:
        if not gives_probabilities(model):
            raise InputError("--cutoff", "", "this model gives no probability", "Use --threshold")
        if not 0 < cutoff < 1:
            raise InputError(
                "--cutoff", "", f"{cutoff} is not a probability", "Give a number between 0 and 1"
            )
        if model.calibration is not None:
            inclusive = ties_above and bool(subject)
            bar = crossing(
                model.link, model.calibration, cutoff, of_second=bool(subject), inclusive=inclusive
            )
            if not math.isfinite(bar):
                low, high = np.sort(responses(model, np.array([[-np.inf], [np.inf]]))[:, subject])
                problem = f"this model's calibrated probabilities lie between {low:.4g} and {high:.4g}"
                raise InputError("--cutoff", "", problem, "Give a number inside that range")
        elif model.link == "logit":
            bar = (math.log(cutoff) - math.log(1 - cutoff)) * (1 if subject else -1) + 0.0
        else:
            bar = float(score_for(model, cutoff if subject else 1 - cutoff))
        return bar, f'the probability of "{labels[subject]}"', exactly(cutoff, "percent")
    if threshold is None:
        if model.classes is None:
            mend = "Give --threshold for a decision at a score, or --tolerance for how far it may move"
            raise InputError("the model", "", "it gives a number, which is not yet a decision", mend)
        if model.link == "logit" and not model.threshold and not model.calibration:
            return model.threshold, f'the probability of "{labels[1]}"', "50%"
        return model.threshold, "the score", f"{model.threshold:.4g} (the model's own threshold)"
    if model.classes is not None or model.link == "identity":
        return float(threshold), "the score", exactly(float(threshold), None)
    if not math.isfinite(bar := float(score_for(model, threshold))):
        low, high = responses(model, np.array([[-np.inf], [np.inf]]))[:, 0]
        problem = f"this model's predictions lie between {low:g} and {high:g}"
        raise InputError("--threshold", "", problem, "Give a number inside that range")
    return bar, "the prediction", exactly(float(threshold), None)


def find_outcome(label: object, labels: tuple[str, ...], option: str) -> int:
    text = str(label)
    for key in (str, fold, lambda name: name.removesuffix(".0")):
        if key(text) in (keys := [key(name) for name in labels]):
            return keys.index(key(text))
    raise InputError(option, "", f'the model has no outcome "{text}"', suggest(text, labels))


def refuse_idle_decision(rule: DecisionOptions, decision: Decision | None, *, is_asked: bool = True) -> None:
    given = {name: value is not None for name, value in rule._asdict().items()} | {"ties": rule.ties != TIES}
    if not is_asked:
        refuse_unused("on whether the score is monotone, where --for-class names the class", **given)
    if decision is None:
        refuse_unused("without --threshold", **given)
    elif decision.kind != "threshold":
        refuse_unused("unless a threshold decides", ties=given["ties"])


def read_target_outcome(decision: Decision, target: object) -> int | None:
    wanted = None if target is None else find_outcome(target, decision.labels, "--target")
    if wanted is not None and (wanted == decision.adverse or decision.kind == "tolerance"):
        raise InputError("--target", "", f'"{target}" is the outcome to leave', "Name another one")
    return wanted


def with_margin(
    model: Model, decision: Decision, rule: DecisionOptions, margin: float, target: int | None, source: str
) -> Decision:
    """Return the decision with aims that lie so far past its cut-off, in the units that the cut-off was given in."""
    if not margin or decision.kind != "threshold":
        return replace(decision, aims=(margin, margin) if margin else None)
    is_linked = (
        gives_probabilities(model)
        if rule.threshold is None
        else not model.classes and model.link != "identity"
    )
    at_the_bar, aims = float(responses(model, np.array([[decision.bar]]))[0, -1]), []
    for outcome, sign in enumerate((-1, 1)):
        level = at_the_bar + sign * margin
        if outcome == decision.adverse or target == 1 - outcome:
            aims.append(decision.bar)  # No change goes this way.
        elif not is_linked:
            aims.append(float(Decimal(repr(decision.bar)) + sign * Decimal(repr(margin))))
        elif model.calibration is not None:
            aims.append(
                crossing(model.link, model.calibration, level, of_second=True, inclusive=bool(outcome))
            )
        else:
            aims.append(float(score_for(model, level)))
        if not math.isfinite(aims[-1]):
            problem = f"this model never gives {level:.4g}, which is that far past the cut-off"
            raise InputError(source, "margin", problem, "Use a smaller margin")
    return replace(decision, aims=(aims[0], aims[1]))
