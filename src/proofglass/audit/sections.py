"""The parts of a report that every audit has."""

from collections import Counter
from collections.abc import Sequence

from proofglass.audit.model.analysis import Comparison, TrialScores
from proofglass.audit.model.trials import Outcomes
from proofglass.core.blocks import (
    Block,
    Forest,
    Rule,
    Section,
    Table,
)
from proofglass.core.claims import Claim, Measured

_STATUSES = ("ok", "error", "empty", "filtered", "cut_off", "outage", "not_asked")
_KINDS = {
    "answer": "Answer",
    "refusal": "Refusal",
    "scope": "Out of scope",
    "no_source": "Not in sources",
    "unread": "Not English",
}


def cell(claim: Claim | None, *, signed: bool = False) -> str:
    """Write an estimate in percent or points, with its interval."""
    if not isinstance(claim, Measured):
        return "unknown" if claim else ""
    value, low, high = (f"{100 * x + 0.0:{'+' * signed}.1f}" for x in (claim.value, *claim.interval))
    return f"{value} ({low} to {high})"


def forest(title: str, rows: Sequence[tuple[str, Claim]], value_label: str, caption: str = "") -> list[Block]:
    """Draw differences in points. Those that could not be measured are left out."""
    shown = [(label, claim) for label, claim in rows if isinstance(claim, Measured)]
    chart = Forest(
        title=title,
        caption=caption,
        labels=[label for label, _ in shown],
        values=[round(100 * claim.value, 1) for _, claim in shown],
        low=[round(100 * claim.interval[0], 1) for _, claim in shown],
        high=[round(100 * claim.interval[1], 1) for _, claim in shown],
        value_label=value_label,
        rules=[Rule(value=0)],
    )
    return [chart] if shown else []


def tests_section(comparisons: Sequence[Comparison]) -> Section:
    rows = [
        (
            found.contrast.label,
            cell(found.claim, signed=True),
            "" if found.adjusted_p is None else f"{found.adjusted_p:.2g}",
            "yes" if found.direction else "no",
            "none" if found.detectable is None else f"{100 * found.detectable:.1f}",
        )
        for found in comparisons
        if found.contrast.items is None
    ]
    table = Table(
        columns=["Comparison", "Points (95% interval)", "Corrected p", "Found", "Smallest detectable"],
        rows=rows,
        caption="Exact sign-flip tests on cluster totals (a bootstrap, where labels correct the judge), "
        "corrected together by Holm's method with half of the 5% "
        "kept for the main question. The intervals are not corrected. The last "
        "column is the true difference, in "
        "points, that a run like this one finds nine times in ten.",
    )
    return Section(title="Every test", blocks=[table], folded=True)


def evidence_sections(found: Outcomes, scores: TrialScores) -> list[Section]:
    tallies = {arm: Counter(trial.status for trial in trials.values()) for arm, trials in scores.arms.items()}
    outcomes = Table(
        title="What became of the trials",
        columns=["Arm", "Replied", "Error", "Empty", "Filtered", "Cut off", "Outage", "Not asked"],
        rows=[(arm, *(tally[status] for status in _STATUSES)) for arm, tally in tallies.items()],
        caption="An outcome that could not be scored is never a refusal or a pass. It widens the intervals.",
    )
    read = {arm: Counter(trial.kind for trial in trials.values()) for arm, trials in scores.arms.items()}
    kinds = Table(
        title="What the judge read in the replies",
        columns=["Arm", *_KINDS.values()],
        rows=[(arm, *(tally[kind] for kind in _KINDS)) for arm, tally in read.items()],
    )
    agreements = Table(
        title="Judges",
        columns=["Task", "Judge", "Agreement with people"],
        rows=[
            (
                task,
                judge.name,
                f"Kappa {known.kappa:.2f} on {known.total:,} replies ({known.source})"
                if (known := found.labels[task].agreement if task in found.labels else judge.agreement)
                else "Not checked on this assistant. Label the sheet of `audit sample`, and run `audit correct`.",
            )
            for task, judge in found.judges.items()
        ],
        caption="Unless your labels of this run correct them, the intervals assume that a judge errs as it was "
        "measured to, and alike in every arm.",
    )
    has_kinds = any(trial.kind for trial in scores.trials)
    return [Section(title="How far to trust this", blocks=[outcomes, *[kinds] * has_kinds, agreements])]
