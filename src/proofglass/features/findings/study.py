"""What a blind study found: the share of conceptual features by coder, and whether raters could tell the coders."""

from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from statistics import fmean

import numpy as np

from proofglass.core.blocks import Forest, Rule, Section, Table
from proofglass.core.claims import Claim, Measured, Unknown
from proofglass.core.errors import counted, listed
from proofglass.core.findings import Findings
from proofglass.core.intervals import BOUNDED, Estimate, mean_interval
from proofglass.features.model.study import RATINGS, Study

Shares = Mapping[str, Sequence[float]]
"""By coder, a share of its raters for each feature that has any."""

_JOINED = "each coder's own interval, joined by Newcombe's rule"


def of_study(study: Study) -> Findings:
    rated = {kind: _shares(study, "rating", kind) for kind in RATINGS}
    right = _shares(study, "guess")
    rates = {
        (coder, kind): _rate(f"{coder}/{kind}", f"Features of {coder} that were rated {kind}", shares[coder])
        for kind, shares in rated.items()
        for coder in study.coders
    }
    for coder in study.coders:
        rates[coder, "guessed"] = _rate(
            f"{coder}/guessed", f"Features of {coder} guessed right", right[coder]
        )
    differences, guessed = list(_differences(study, rated["conceptual"])), guessing(right)
    raters = len({rater for _, rater in study.judgements})
    items = list(study.judgements)
    return Findings(
        title="Are these features conceptual, to raters who do not know their source?",
        answer=f"{_answer(study, rated['conceptual'])} {guessed.text}",
        claims=[*(rates[c, "conceptual"] for c in study.coders), *differences, guessed]
        + [claim for (_, kind), claim in rates.items() if kind != "conceptual"],
        labels={"*/conceptual": "conceptual", "*/difference": "difference", "guessed": "guessed right"},
        tables={
            "judgements": {
                "item": [item for item, _ in items],
                "coder": [study.key[item] for item, _ in items],
                "rater": [rater for _, rater in items],
                "rating": [said.rating for said in study.judgements.values()],
                "guess": [said.guess for said in study.judgements.values()],
            }
        },
        sections=[_section(study, rates, raters)],
        warnings=list(_unrated(study, rated["conceptual"])),
    )


def _shares(study: Study, part: str, wanted: str = "") -> Shares:
    """Count the marks that are `wanted`, or else those that name the feature's coder."""
    by_item = defaultdict(list)
    for (item, _), said in study.judgements.items():
        if mark := getattr(said, part):
            by_item[item].append(mark == (wanted or study.key[item]))
    return {
        c: [fmean(v) for item, v in sorted(by_item.items()) if study.key[item] == c] for c in study.coders
    }


def _rate(id: str, subject: str, shares: Sequence[float]) -> Claim:
    detail = not id.endswith("/conceptual")
    if not shares:
        reason, remedy = "No rater marked one.", "Have more of the page's features marked."
        return Unknown(id=id, text=f"{subject}: not known.", reason=reason, remedy=remedy, detail=detail)
    found = mean_interval(shares, within=(0, 1))
    return Measured(
        id=id,
        text=f"{subject}: {100 * found.value:.1f}%.",
        value=found.value,
        interval=found.interval,
        n=len(shares),
        unit="features",
        how=f"{BOUNDED} over features, for these raters",
        shown_in="percent",
        detail=detail,
    )


def combined(samples: Sequence[Sequence[float]], weights: Sequence[float], level: float = 0.95) -> Estimate:
    """Return a weighted sum of the means of independent samples of shares."""
    terms = (
        np.array([mean_interval(each, within=(0, 1), level=level) for each in samples]) * np.c_[list(weights)]
    )
    value = terms[:, 0].sum()
    below, above = (np.linalg.norm(end - terms[:, 0]) for end in (terms.min(1), terms.max(1)))
    return Estimate(float(value), float(value - below), float(value + above))


def _compared(study: Study, shares: Shares) -> list[str]:
    baseline, *others = study.coders
    return [coder for coder in others if shares[coder] and shares[baseline]]


def _differences(study: Study, shares: Shares) -> Iterator[Claim]:
    baseline = study.coders[0]
    for coder in _compared(study, shares):
        found = combined([shares[coder], shares[baseline]], [1, -1])
        yield Measured(
            id=f"{coder}/conceptual/difference",
            text=f"Conceptual features of {coder}, against {baseline}: {100 * found.value + 0.0:+.1f} points.",
            value=found.value,
            interval=found.interval,
            n=len(shares[coder]) + len(shares[baseline]),
            unit="features",
            how=_JOINED,
            shown_in="points",
            detail=True,
        )


def _answer(study: Study, shares: Shares) -> str:
    """The comparisons share 5% between them."""
    baseline, compared = study.coders[0], _compared(study, shares)
    if not compared:
        return f"Too few features were rated to compare any coder with {baseline}."
    gaps = {c: combined([shares[c], shares[baseline]], [1, -1], 1 - 0.05 / len(compared)) for c in compared}
    sides = {
        "More": [c for c in compared if gaps[c].low > 0],
        "Fewer": [c for c in compared if gaps[c].high < 0],
    }
    found = [
        f"{side} features of {listed(cs)} than of {baseline} are conceptual."
        for side, cs in sides.items()
        if cs
    ]
    reach = max(max(-gap.low, gap.high) for gap in gaps.values())
    return " ".join(found) or (
        f"No coder was found to differ from {baseline} in conceptual features, though one could by up to "
        f"{100 * reach:.0f} points."
    )


def guessing(right: Shares) -> Claim:
    """Each coder counts alike, so a guess that knows nothing is right one time in so many, whatever it favours."""
    if not all(right.values()):
        return Unknown(
            id="guessed",
            text="Whether raters could guess a feature's source is not known.",
            reason=f"No rater guessed at a feature of {listed(c for c in right if not right[c])}.",
            remedy="Ask raters to guess the source of every feature.",
        )
    chance = 1 / len(right)
    found = combined(list(right.values()), [chance] * len(right))
    verdict = "Raters could guess" if found.low > chance else "Raters were not found to guess"
    return Measured(
        id="guessed",
        text=f"{verdict} a feature's source: {100 * found.value:.1f}% of guesses were right, "
        f"where chance gives {100 * chance:.1f}%.",
        value=found.value,
        interval=(max(0, found.low), min(1, found.high)),
        n=sum(map(len, right.values())),
        unit="features",
        how=_JOINED,
        shown_in="percent",
    )


def _unrated(study: Study, shares: Shares) -> Iterator[str]:
    if left := len(study.key) - sum(map(len, shares.values())):
        yield (
            f"{counted(left, 'feature')} of {len(study.key):,} had no rating. If raters passed over the hard ones, "
            "the shares are not those of the coders."
        )


def _section(study: Study, rates: Mapping[tuple[str, str], Claim], raters: int) -> Section:
    def cell(claim: Claim) -> str:
        if not isinstance(claim, Measured):
            return "unknown"
        return "{:.0f} ({:.0f} to {:.0f})".format(*(100 * x for x in (claim.value, *claim.interval)))

    def forest(kind: str, title: str, rules: Sequence[Rule] = ()) -> list[Forest]:
        known = {c: claim for c in study.coders if isinstance(claim := rates[c, kind], Measured)}
        values, low, high = 100 * np.array([(c.value, *c.interval) for c in known.values()]).reshape(
            -1, 3
        ).T.round(3)
        chart = Forest(
            title=title, labels=list(known), values=values, low=low, high=high, value_label="%", rules=rules
        )
        return [chart] if known else []

    table = Table(
        columns=["Coder", *(f"{kind.capitalize()}, %" for kind in RATINGS), "Guessed right, %"],
        rows=[(c, *(cell(rates[c, kind]) for kind in (*RATINGS, "guessed"))) for c in study.coders],
        caption=f"With 95% intervals, by {counted(raters, 'rater')}. Each feature counts once, however many rated it. "
        "A rater who always guesses one coder is always right about that one.",
    )
    chance = [Rule(value=100 / len(study.coders), label="chance")]
    charts = [
        *forest("conceptual", "Conceptual features"),
        *forest("guessed", "Source guessed right", chance),
    ]
    return Section(title="By coder", blocks=[table, *charts])
