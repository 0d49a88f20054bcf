"""From scores to claims: intervals, differences from the feed-forward baseline, and the verdict."""

from collections.abc import Iterable, Mapping, Sequence
from typing import NamedTuple

import numpy as np
from scipy import stats

from proofglass.core.claims import Claim, Measured, Proved, Unknown
from proofglass.core.intervals import Estimate, exact_interval, holm, mean_interval
from proofglass.features.model.outcomes import METRICS, Gap, Outcome, Scores, figure
from proofglass.features.options import BASELINE, BUILT_IN, MEMORIES

_ALPHA = 0.05
_ROUNDING = 1e-9
_NEGLIGIBLE = 1e-3
"""Two exact coders differ by rounding alone, yet so steadily that a test would call one of them better."""


class Difference(NamedTuple):
    estimate: Estimate
    p_value: float
    n: int
    paired: bool


def difference(ours: Scores, theirs: Scores) -> Difference:
    """Compare two coders unit by unit. Their features are different units, so those are two samples."""
    first, second = ours.linearised(), theirs.linearised()
    paired = METRICS[ours.metric].unit != "features"
    samples = [first - second] if paired else [first, second]
    shares = np.array([sample.var(ddof=1) / len(sample) for sample in samples])
    value, error = float(first.mean() - second.mean()), float(np.sqrt(shares.sum()))
    count = min(map(len, samples))
    if error < _ROUNDING and METRICS[ours.metric].share:
        # No unit differed from the rest, but a rare one may have been missed.
        error = exact_interval(0, count)[1] / stats.t.ppf(0.975, count - 1)
    # The smaller sample's degrees of freedom err on the side of a wide interval.
    half = float(stats.t.ppf(0.975, count - 1)) * error
    p_value = 2 * stats.t.sf(abs(value) / max(error, _ROUNDING), count - 1)
    return Difference(
        Estimate(value, value - half, value + half), float(p_value), sum(map(len, samples)), paired
    )


def score_claim(outcome: Outcome, *, detail: bool = True) -> Claim:
    metric, name = METRICS[outcome.metric], outcome.coder
    id = f"{name}/{outcome.metric}"
    if isinstance(outcome, Gap):
        text = f"The score of {name} on {metric.label} is not known."
        reason = f"{outcome.reason[0].upper()}{outcome.reason[1:]}."
        return Unknown(id=id, text=text, reason=reason, remedy=f"{outcome.remedy}.", detail=detail)
    values = outcome.linearised()
    (value, low, high), how = mean_interval(values), "Student's interval for a ratio of sums"
    if metric.share and (np.isin(outcome.score, (0, 1)).all() or min(value, 1 - value) < _ROUNDING):
        (low, high), how = exact_interval(round(value * len(values)), len(values)), "Clopper-Pearson"
    elif metric.share:
        low, high = max(0, low), min(1, high)
    return Measured(
        id=id,
        text=f"{name} scores {figure(value)} on {metric.label} (doing nothing: {metric.nothing:g}).",
        value=_rounded(value),
        interval=(_rounded(low), _rounded(high)),
        n=len(values),
        unit=metric.unit,
        errors=outcome.errors,
        how=how,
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


def comparison_claims(outcomes: Iterable[Outcome], coders: Sequence[str]) -> list[Claim]:
    """Return a verdict on each trained dictionary, and then every score and difference."""
    found = {(outcome.coder, outcome.metric): outcome for outcome in outcomes}
    judged = [name for name in coders if name not in BUILT_IN] or ["random"]
    claims: list[Claim] = [_verdict(name, found) for name in judged]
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
            ours, baseline = found[name, key], found[BASELINE, key]
            claims.append(score_claim(ours, detail=(name, key) != (BASELINE, "explained_variance")))
            if name != BASELINE and (pair := _comparable(ours, baseline)):
                claims.append(_difference_claim(*pair))
    return claims


def _comparable(ours: Outcome, theirs: Outcome) -> tuple[Scores, Scores] | None:
    if isinstance(ours, Gap) or isinstance(theirs, Gap):
        return None
    # Absorption is scored on the words that a model spells, which the control does not share.
    return None if ours.coder == "random" and METRICS[ours.metric].unit == "words" else (ours, theirs)


def _difference_claim(ours: Scores, baseline: Scores) -> Claim:
    metric, found = METRICS[ours.metric], difference(ours, baseline)
    return Measured(
        id=f"{ours.coder}/{ours.metric}/difference",
        text=f"On {metric.label}, {ours.coder} minus {BASELINE} is {figure(found.estimate.value)}.",
        value=_rounded(found.estimate.value),
        interval=(_rounded(found.estimate.low), _rounded(found.estimate.high)),
        n=found.n,
        unit=metric.unit,
        how=f"Student's interval, {'paired' if found.paired else 'two samples'}",
        detail=True,
    )


def standing(name: str, rival: str, found: Mapping[tuple[str, str], Outcome]) -> dict[str, list[str]]:
    """Sort the measures by how one coder fares against another, with Holm's correction across them."""
    result: dict[str, list[str]] = {"better": [], "worse": [], "level": [], "unknown": []}
    differences, floors = {}, {}
    for key in (key for key, metric in METRICS.items() if metric.decisive):
        ours, theirs = found[name, key], found[rival, key]
        if pair := _comparable(ours, theirs):
            differences[key] = difference(*pair)
            floors[key] = _NEGLIGIBLE * max(1, abs(pair[1].estimate().value))
        else:
            result["unknown"].append(key)
    adjusted = holm([each.p_value for each in differences.values()])
    for (key, each), p_value in zip(differences.items(), adjusted, strict=True):
        ahead = each.estimate.value * METRICS[key].better > 0
        is_level = p_value >= _ALPHA or abs(each.estimate.value) < floors[key]
        result["level" if is_level else "better" if ahead else "worse"].append(key)
    return result


def _verdict(name: str, found: Mapping[tuple[str, str], Outcome]) -> Claim:
    result = standing(name, BASELINE, found)
    others = [standing(name, rival, found)["better"] for rival in MEMORIES[1:]]
    matched = [key for key in result["better"] if not all(key in better for better in others)]
    who = "The random control" if name == "random" else name
    text = f"{who} is better than the layer's own memories on {_listed(result['better'])}"
    if matched:
        text += f" (though their top-k or normalised form is as good on {_listed(matched)})"
    for key, words in (
        ("worse", "worse on"),
        ("level", "not measurably different on"),
        ("unknown", "unknown on"),
    ):
        text += f"; {words} {_listed(result[key])}" if result[key] else ""
    decided = len(result["better"] + result["worse"] + result["level"])
    return Measured(
        id=f"{name}/verdict",
        text=f"{text}.",
        value=len(result["better"]),
        interval=(len(result["better"]), len(result["better"] + result["level"] + result["unknown"])),
        n=decided,
        unit="measures",
        how="Measures won: at least those that Holm's tests show, at most all that were not lost",
    )


def _listed(keys: Sequence[str]) -> str:
    labels = ["sparsity" if key == "sparsity" else METRICS[key].label for key in keys] or ["nothing"]
    return " and ".join(filter(None, [", ".join(labels[:-1]), labels[-1]]))
