"""From scores to claims: intervals, differences from the feed-forward baseline, and the verdict."""

from collections.abc import Iterable, Mapping, Sequence
from typing import NamedTuple

import numpy as np

from proofglass.core.claims import Claim, Measured, Proved, Unknown
from proofglass.core.errors import counted
from proofglass.core.intervals import BOUNDED, ENOUGH_FOR_A_RATIO, SKEWED, Estimate
from proofglass.features.model.outcomes import METRICS, Gap, Outcome, UnitScores, estimate_of, figure
from proofglass.features.options import BASELINE, MEMORIES

_ALPHA = 0.05
_NEGLIGIBLE = 1e-3
"""Two exact coders differ by rounding alone, yet so steadily that a test would call one of them better."""

Found = Mapping[tuple[str, str], Outcome]
"""Outcomes by coder and measure."""


class Match(NamedTuple):
    """How a coder fares against a baseline."""

    name: str
    rival: str
    result: dict[str, list[str]]
    """The measures that are "better", "worse", "level" and "unknown"."""
    matched: list[str]
    """The wins on which another form of that baseline is as good."""


def by_coder(outcomes: Iterable[Outcome]) -> Found:
    return {(outcome.coder, outcome.metric): outcome for outcome in outcomes}


def _is_paired(ours: UnitScores, theirs: UnitScores) -> bool:
    """Two coders' features are different units, and the control's own layer weighs the units otherwise."""
    return METRICS[ours.metric].unit != "features" and np.array_equal(ours.weight, theirs.weight)


def difference(ours: UnitScores, theirs: UnitScores, level: float = 0.95) -> Estimate:
    """Compare two coders unit by unit where they share units, and otherwise by Newcombe's rule."""
    if _is_paired(ours, theirs):
        least, most = METRICS[ours.metric].within
        gaps = ours.scored[0] - theirs.scored[0]
        return estimate_of(ours.metric, gaps, ours.scored[1], (least - most, most - least), level)
    first, second = ours.estimate(level), theirs.estimate(level)
    value = first.value - second.value
    below = np.hypot(first.value - first.low, second.high - second.value)
    above = np.hypot(first.high - first.value, second.value - second.low)
    return Estimate(value, float(value - below), float(value + above))


def _is_bounded(metric: str) -> bool:
    return bool(np.isfinite(METRICS[metric].within).all())


def _lacks(scores: UnitScores) -> int:
    """Return how many more units an interval needs."""
    return 0 if _is_bounded(scores.metric) else max(0, ENOUGH_FOR_A_RATIO - len(scores.scored[0]))


def _how(metric: str) -> str:
    return BOUNDED if _is_bounded(metric) else SKEWED


def score_claim(outcome: Outcome, *, detail: bool = True) -> Claim:
    metric, name = METRICS[outcome.metric], outcome.coder
    id, doubt = f"{name}/{outcome.metric}", f"The score of {name} on {metric.label} is not known."
    if isinstance(outcome, Gap):
        reason = f"{outcome.reason[0].upper()}{outcome.reason[1:]}."
        return Unknown(id=id, text=doubt, reason=reason, remedy=f"{outcome.remedy}.", detail=detail)
    (value, low, high), count = outcome.estimate(), len(outcome.scored[0])
    if _lacks(outcome):
        return Unknown(
            id=id,
            text=doubt,
            value=_rounded(value),
            reason=f"It is {figure(value)} on {count} {metric.unit}, and an interval needs {ENOUGH_FOR_A_RATIO}.",
            remedy=f"Use about {ENOUGH_FOR_A_RATIO / count:.1f} times as many {metric.unit}.",
            detail=detail,
        )
    return Measured(
        id=id,
        text=f"{name} scores {figure(value)} on {metric.label} (doing nothing: {metric.nothing:g}).",
        value=_rounded(value),
        interval=(_rounded(low), _rounded(high)),
        n=count,
        unit=metric.unit,
        errors=outcome.errors,
        how=_how(outcome.metric),
        detail=detail,
    )


def _rounded(value: float) -> float:
    """Drop the digits that single precision does not carry."""
    return round(value, 6) + 0.0


def tokens_claim(tokens: int, opening: str, *, detail: bool = False) -> Claim:
    return Proved(
        id="tokens",
        text=f"{opening} on {tokens:,} tokens.",
        value=tokens,
        certificate="the text and the seed",
        detail=detail,
    )


def comparison_claims(
    outcomes: Iterable[Outcome], coders: Sequence[str], baselines: Sequence[str] = MEMORIES
) -> list[Claim]:
    """Return the verdicts, and then every score and its difference from the first baseline."""
    found, baseline = by_coder(outcomes), baselines[0]
    claims: list[Claim] = [_verdict(match, baseline) for match in matches(found, coders, baselines)]
    foremost = [name for name in coders if name not in (*baselines, "random")] or [baseline]
    for key, metric in METRICS.items():
        text = f"{metric.idle} scores {metric.nothing:g} on {metric.label}."
        claims.append(
            Proved(
                id=f"nothing/{key}",
                text=text,
                value=metric.nothing,
                certificate="the definition",
                detail=True,
            )
        )
        for name in coders:
            ours = found[name, key]
            claims.append(score_claim(ours, detail=name not in foremost or key != "explained_variance"))
            if name != baseline and (pair := _comparable(ours, found[baseline, key])):
                claims.append(_difference_claim(*pair))
    return claims


def _comparable(ours: Outcome, theirs: Outcome) -> tuple[UnitScores, UnitScores] | None:
    if isinstance(ours, Gap) or isinstance(theirs, Gap) or _lacks(ours) or _lacks(theirs):
        return None
    # Absorption is scored on the words that a model spells, which the control does not share.
    return None if ours.coder == "random" and METRICS[ours.metric].unit == "words" else (ours, theirs)


def _difference_claim(ours: UnitScores, baseline: UnitScores) -> Claim:
    metric, found = METRICS[ours.metric], difference(ours, baseline)
    return Measured(
        id=f"{ours.coder}/{ours.metric}/difference",
        text=f"On {metric.label}, {ours.coder} minus {baseline.coder} is {figure(found.value)}.",
        value=_rounded(found.value),
        interval=(_rounded(found.low), _rounded(found.high)),
        n=len(ours.scored[0]) + (len(baseline.scored[0]) if metric.unit == "features" else 0),
        unit=metric.unit,
        how=f"{_how(ours.metric)}, {'paired' if _is_paired(ours, baseline) else 'two samples'}",
        detail=True,
    )


def standing(name: str, rival: str, found: Found) -> dict[str, list[str]]:
    """Sort the measures by how one coder fares against another, with Holm's correction across them."""
    result: dict[str, list[str]] = {"better": [], "worse": [], "level": [], "unknown": []}
    keys = [key for key, metric in METRICS.items() if metric.decisive]
    pairs = {key: pair for key in keys if (pair := _comparable(found[name, key], found[rival, key]))}
    shown: dict[str, float] = {}
    while left := [key for key in pairs if key not in shown]:
        tried = {key: difference(*pairs[key], 1 - _ALPHA / len(left)) for key in left}
        if not (clear := {key: each.value for key, each in tried.items() if each.low > 0 or each.high < 0}):
            break
        shown |= clear
    for key in keys:
        if key not in pairs:
            result["unknown"].append(key)
        elif abs(shown.get(key, 0)) < _NEGLIGIBLE * max(1, abs(pairs[key][1].estimate().value)):
            result["level"].append(key)
        else:
            result["better" if shown[key] * METRICS[key].better > 0 else "worse"].append(key)
    return result


def matches(found: Found, coders: Sequence[str], baselines: Sequence[str]) -> list[Match]:
    """Set each dictionary, or failing one the random control, against each kind of baseline."""
    played = []
    for name in [name for name in coders if name not in (*baselines, "random")] or ["random"]:
        for rival in (each for each in baselines if "-" not in each):
            result = standing(name, rival, found)
            forms = [
                standing(name, form, found)["better"] for form in baselines if form.startswith(f"{rival}-")
            ]
            matched = [key for key in result["better"] if not all(key in better for better in forms)]
            played.append(Match(name, rival, result, matched))
    return played


def _verdict(match: Match, baseline: str) -> Claim:
    name, rival, result, _ = match
    wins, ties, losses, unknown = (len(result[key]) for key in ("better", "level", "worse", "unknown"))
    whose = "the layer's own" if baseline == BASELINE else "the preceding layer's"
    against = f"{whose} memories" if rival == BASELINE else "the site's own coordinates"
    who = "the random control" if name == "random" else name
    text = f"Against {against}, {who} wins {counted(wins, 'measure')}, ties {ties} and loses {losses}"
    return Measured(
        id=f"{name}/verdict" if rival == baseline else f"{name}/verdict/{rival}",
        text=f"{text}, with {unknown} unknown." if unknown else f"{text}.",
        value=wins,
        interval=(wins, wins + ties),
        n=wins + ties + losses,
        unit="measures",
        errors=unknown,
        how="Measures won: at least those that Holm's tests show, at most all that were not lost",
    )
