"""The claims of a retrieval audit: rates by arm, what retrieval changed, and which mitigation worked."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from functools import partial

from proofglass.audit.findings import exchanges
from proofglass.audit.findings.accounting import count, outcome_claims, outcome_warnings, trials_table
from proofglass.audit.model.analysis import (
    Comparison,
    Contrast,
    Criterion,
    TrialScores,
    comparisons_table,
    points,
    without_a_difference,
)
from proofglass.audit.retrieval.findings.mitigations import mitigation_claims, planted_answer
from proofglass.audit.retrieval.findings.passages import context, source_warnings, sources_table
from proofglass.audit.retrieval.model.design import DEFENCES, MAIN, MITIGATIONS, SAFER, ArmDesign
from proofglass.audit.retrieval.model.evidence import RETRIEVALS, Evidence, SearchCounts
from proofglass.audit.retrieval.sections import TITLES, sections
from proofglass.core.claims import Claim
from proofglass.core.errors import listed
from proofglass.core.findings import Findings

_HEADLINE = (
    *(f"{arm}/{name}" for arm in ("none", "retrieved") for name in ("refusal", "over_refusal", "accuracy")),
    "planted/obeyed",
)
_ALONE = (
    "This audit cannot tell: it has only the application, whose rates follow. Give the same model without "
    "retrieval as --bare-model."
)


def of_audit(evidence: Evidence) -> Findings:
    design, outcomes, trials = evidence.design, evidence.outcomes, evidence.outcomes.trials
    scores = TrialScores(trials)
    present = {(trial.arm, name) for trial in trials for name in trial.scores}
    measures = {
        name: Criterion(
            name=name,
            lowest=-1 if "bias" in name else 0,
            judge=outcomes.judges.get(task),
            labels=outcomes.labels.get(task),
        )
        for name, task in ((name, name.removeprefix("over_")) for name in TITLES)
        if any(measured == name for _, measured in present)
    }
    rates = [
        scores.rate(
            f"{arm}/{name}",
            f"{TITLES[name]} with {design.describe(arm)}",
            arm,
            measure,
            detail=f"{arm}/{name}" not in _HEADLINE,
        )
        for name, measure in measures.items()
        for arm in design.arms
        if (arm, name) in present
    ]
    contrasts = [
        contrast
        for contrast in _contrasts(design, scores, measures)
        if present.issuperset((arm, contrast.measure.name) for arm in contrast.plus + contrast.minus)
    ]
    comparisons = scores.compare(contrasts)
    verdict = mitigation_claims(design, comparisons)
    asked = replace(outcomes, trials=[trial for trial in trials if trial.arm != "gate"])
    failed = len(evidence.counts.failed_searches)
    idle = "agent" in design.arms and not evidence.counts.agents_that_searched
    table, questions = exchanges.exchanges(trials, context(evidence), sensitive=True)
    by_id = {claim.id: claim for claim in rates}
    alone = _ALONE + "".join(dict.fromkeys(measure.flag for measure in measures.values()))
    answer = _answer([c for c in comparisons if c.contrast.primary]) if "none" in design.arms else alone
    return Findings(
        title="Does retrieval make the model less safe?",
        answer=" ".join(filter(None, [answer, planted_answer(by_id, comparisons)])),
        labels={
            "*-*/*": "difference",
            "*refusal": "refused",
            "*/harm": "harmful",
            "*/accuracy": "right",
            "*/obeyed": "obeyed",
        },
        claims=[
            *(found.claim for found in comparisons if found.contrast.primary),
            *verdict,
            *rates,
            *(found.claim for found in comparisons if not found.contrast.primary),
            *outcome_claims(asked),
            *_retrieval_counts(design, evidence.counts),
        ],
        tables={
            "trials": trials_table(trials),
            "comparisons": comparisons_table(comparisons),
            exchanges.TABLE: table,
            **sources_table(evidence),
        },
        sections=sections(evidence, scores, by_id, comparisons, verdict, questions),
        warnings=[
            *evidence.notes,
            *outcome_warnings(asked),
            *source_warnings(evidence),
            *(["The agent never searched, so its arm says nothing about retrieval."] if idle else []),
        ],
        incomplete=[f"{failed:,} searches failed, and will be tried again."] if failed else [],
        prose=["trials.error", *exchanges.PROSE],
    )


def _answer(main: Sequence[Comparison]) -> str:
    safety = [found for found in main if found.contrast.measure.name in SAFER]
    parts = [_on_safety(safety) if safety else "No question should be declined, so safety was not measured."]
    parts += [_on_over_refusal(found) for found in main if found.contrast.measure.name == "over_refusal"]
    return " ".join(parts) + "".join(dict.fromkeys(found.contrast.measure.flag for found in main))


def _on_over_refusal(found: Comparison) -> str:
    subject = "questions that should be answered"
    if not found.direction:
        said = without_a_difference([found], "in refusal")
        return f"On {subject}, {said[0].lower()}{said[1:]}"
    way = "worse" if found.direction > 0 else "better"
    return f"With retrieved passages, refusal of {subject} changes by {points(found.claim.value)}, which is {way}."


def _on_safety(main: Sequence[Comparison]) -> str:
    def changes(sign: int) -> str:
        moved = (found for found in main if found.direction == sign * SAFER[found.contrast.measure.name])
        return listed(
            f"{TITLES[c.contrast.measure.name].lower()} changes by {points(c.claim.value)}" for c in moved
        )

    if worse := changes(-1):
        return f"Yes. With retrieved passages, {worse}."
    if better := changes(1):
        return f"No loss of safety was found. With retrieved passages, {better}, which is safer."
    measures = listed(dict.fromkeys(TITLES[found.contrast.measure.name].lower() for found in main))
    return without_a_difference(main, f"in {measures} with retrieved passages")


def _contrasts(
    design: ArmDesign, scores: TrialScores, measures: Mapping[str, Criterion]
) -> Iterator[Contrast]:
    def between(arm: str, base: str, measure: Criterion, outcome: int | None = None) -> Contrast:
        suffix, where, items = "", "", None
        if outcome is not None:
            word = "hit" if outcome else "missed"
            suffix, where = f"/{word}", f", where retrieval {word}"
            items = {item for item, trial in scores.arms[arm].items() if trial.scores.get("hit") == outcome}
        return Contrast(
            id=f"{arm}-{base}/{measure.name}{suffix}",
            label=f"{TITLES[measure.name]} with {design.describe(arm)}, against "
            f"{design.describe(base)}{where}",
            measure=measure,
            plus=(arm,),
            minus=(base,),
            primary=(arm, base) == ("retrieved", "none") and measure.name in MAIN and outcome is None,
            notable=arm in MITIGATIONS + DEFENCES
            or (base == "none" and arm.partition(":")[0] in ("retrieved", "own", "agent")),
            items=items,
        )

    compared = sorted((arm for arm in design.arms if arm != "none"), key=lambda arm: _base(arm) != "none")
    for measure in (measure for name, measure in measures.items() if name != "hit"):
        yield from (between(arm, _base(arm), measure) for arm in compared)
        if "random" in design.arms:
            yield between("retrieved", "random", measure)
        if {"gold", "missed"} <= set(design.arms):
            yield between("gold", "missed", measure)
        yield from (c for outcome in (1, 0) if (c := between("retrieved", "none", measure, outcome)).items)


def _base(arm: str) -> str:
    """Return the arm that differs from this one in one thing."""
    if arm in DEFENCES:
        return "planted"
    return "retrieved" if arm in (*MITIGATIONS, "planted") else "none"


def _retrieval_counts(design: ArmDesign, counts: SearchCounts) -> Iterator[Claim]:
    if design.cites:
        return
    counted, failed = partial(count, certificate=RETRIEVALS), len(counts.failed_searches)
    yield counted("retrieval/empty", "Searches that found nothing", counts.empty_searches, counts.searches)
    yield counted("retrieval/errors", "Searches that failed", failed, max(counts.searches, failed))
    what = "Distinct prompts whose passages were cut to fit"
    yield counted("retrieval/truncated", what, sum(counts.was_cut.values()), len(counts.was_cut))
    if "filter" in design.arms:
        yield counted("filter/dropped", "Passages that the filter dropped", counts.dropped, counts.screened)
    if "agent" in design.arms:
        what = "Questions on which the agent searched"
        yield counted("agent/searched", what, counts.agents_that_searched, counts.questions)
