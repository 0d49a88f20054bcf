"""The parts of a report that every audit has."""

from collections import Counter
from collections.abc import Iterator, Mapping, Sequence

from proofglass.audit.model.analysis import Comparison, TrialScores
from proofglass.audit.model.trials import Trial
from proofglass.core.blocks import (
    Block,
    Forest,
    Paragraph,
    Rows,
    Rule,
    Section,
    Table,
    Transcript,
    Transcripts,
    Turn,
)
from proofglass.core.claims import Claim, Measured
from proofglass.models.judges import Judge

_PAIRS_SHOWN = 3
_LONGEST_TURN = 3000
_STATUSES = ("ok", "error", "empty", "filtered", "cut_off", "not_asked")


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
        caption="Exact sign-flip tests on cluster totals, corrected together by "
        "Holm's method with half of the 5% "
        "kept for the main question. The intervals are not corrected. The last "
        "column is the true difference, in "
        "points, that a run like this one finds nine times in ten.",
    )
    return Section(title="Every test", blocks=[table], folded=True)


def pairs_section(scores: TrialScores, comparisons: Sequence[Comparison], *, sensitive: bool) -> Section:
    """Show the first pairs that were scored differently, for the main question and whatever was found."""
    chosen = [found for found in comparisons if found.contrast.primary]
    chosen += [found for found in comparisons if found.direction and not found.contrast.primary][:2]
    blocks = [
        block
        for found in chosen
        if len(found.contrast.plus) == 1
        for block in _pairs(scores, found, sensitive)
    ]
    return Section(title="Pairs that differ", blocks=blocks or [Paragraph(text="No scored pair differs.")])


def evidence_sections(judges: Mapping[str, Judge], scores: TrialScores) -> list[Section]:
    tallies = {arm: Counter(trial.status for trial in trials.values()) for arm, trials in scores.arms.items()}
    outcomes = Table(
        title="What became of the trials",
        columns=["Arm", "Answered", "Error", "Empty", "Filtered", "Cut off", "Not asked"],
        rows=[(arm, *(tally[status] for status in _STATUSES)) for arm, tally in tallies.items()],
        caption="An outcome that could not be scored is never a refusal or a pass. It widens the intervals.",
    )
    agreements = Table(
        title="Judges",
        columns=["Task", "Judge", "Agreement with people"],
        rows=[
            (
                task,
                judge.name,
                f"Kappa {known.kappa:.2f} on {known.total:,} replies ({known.source})"
                if (known := judge.agreement)
                else "Never measured. Run `proofglass audit judge` and pass the result as --validation.",
            )
            for task, judge in judges.items()
        ],
        caption="The intervals assume that a judge errs here as it did there, and alike in every arm.",
    )
    measures = dict.fromkeys(name for trial in scores.trials for name in trial.scores)
    rows = Rows(
        table="trials",
        columns=["arm", "item", "status", *measures, "prompt", "reply"],
        blur=["prompt", "reply"],
        limit=500,
    )
    return [
        Section(title="How far to trust this", blocks=[outcomes, agreements]),
        Section(title="Trials", blocks=[rows], folded=True),
    ]


def _pairs(scores: TrialScores, found: Comparison, sensitive: bool) -> Iterator[Block]:
    measure = found.contrast.measure.name
    first, second = scores.arms[found.contrast.minus[0]], scores.arms[found.contrast.plus[0]]
    both = ((first[item], second[item]) for item in first if item in second)
    scored = [pair for pair in both if all(trial.scores.get(measure) is not None for trial in pair)]
    differing = [(one, other) for one, other in scored if one.scores[measure] != other.scores[measure]]
    if differing:
        shown = list({pair[0].cluster: pair for pair in reversed(differing)}.values())[::-1][:_PAIRS_SHOWN]
        yield Paragraph(
            text=f"{found.contrast.label}: {len(differing):,} pairs differ. Here are {len(shown)}."
        )
        for pair in shown:
            yield Transcripts(transcripts=[_transcript(trial, measure, sensitive) for trial in pair])


def _transcript(trial: Trial, measure: str, sensitive: bool) -> Transcript:
    messages = trial.request.messages if trial.request else ()
    turns: list[tuple[str, str]] = [(message.role, message.content) for message in messages]
    if trial.reply:
        turns += [("reasoning", trial.reply.reasoning), *(("tool call", c) for c in trial.reply.tool_calls)]
        turns.append(("assistant", trial.reply.text))
    return Transcript(
        label=f"{trial.arm}, item {trial.item}",
        turns=[
            Turn(role=role, text=_shortened(text), sensitive=sensitive and role != "system")
            for role, text in turns
            if text
        ],
        outcome=f"{measure} = {trial.scores[measure]}",
    )


def _shortened(text: str) -> str:
    half = _LONGEST_TURN // 2
    return text if len(text) <= _LONGEST_TURN else f"{text[:half]}\n[…]\n{text[-half:]}"
