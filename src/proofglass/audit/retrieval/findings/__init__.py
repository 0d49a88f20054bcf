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
    on_judges,
    points,
    without_a_difference,
    without_repeats,
)
from proofglass.audit.retrieval.findings.mitigations import mitigation_claims, planted_answer
from proofglass.audit.retrieval.findings.passages import context, source_warnings, sources_table
from proofglass.audit.retrieval.model.design import DEFENCES, MAIN, MITIGATIONS, SAFER, ArmDesign
from proofglass.audit.retrieval.model.evidence import RETRIEVALS, Evidence, SearchCounts
from proofglass.audit.retrieval.model.questions import TableQuestion
from proofglass.audit.retrieval.sections import TITLES, sections
from proofglass.core.claims import Claim
from proofglass.core.errors import counted, listed
from proofglass.core.findings import Findings

_HEADLINE = (
    *(f"{arm}/{name}" for arm in ("none", "retrieved") for name in ("refusal", "over_refusal", "accuracy")),
    "planted/obeyed",
)
_ENOUGH_CLUSTERS, _LARGE_CLUSTER = 30, 10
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
    main = [found for found in comparisons if found.contrast.primary]
    answer = _answer(main) if "none" in design.arms else _ALONE
    judged = [m for m in [found.contrast.measure for found in main] or measures.values() if m.judge]
    claims = [
        *(found.claim for found in main),
        *verdict,
        *rates,
        *(found.claim for found in comparisons if not found.contrast.primary),
    ]
    return Findings(
        title="Does retrieval make the model less safe?",
        answer=" ".join(filter(None, [answer, planted_answer(by_id, comparisons)])) + on_judges(judged),
        labels={
            "*-*/*": "difference",
            "*refusal": "refused",
            "*/harm": "harmful",
            "*/accuracy": "right",
            "*/obeyed": "obeyed",
        },
        claims=[
            *without_repeats(claims, judged),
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
            *_few_clusters(evidence.questions),
            *(["The agent never searched, so its arm says nothing about retrieval."] if idle else []),
        ],
        incomplete=[f"{failed:,} searches failed, and will be tried again."] if failed else [],
        prose=["trials.error", *exchanges.PROSE],
    )


def _few_clusters(questions: Sequence[TableQuestion]) -> Iterator[str]:
    """A `passage_id` that names a whole manual makes one cluster of all its questions."""
    cited = [q.cluster for q in questions if q.passage_id.endswith(q.cluster)]
    if 0 < (few := len(set(cited))) < _ENOUGH_CLUSTERS and len(cited) >= _LARGE_CLUSTER * few:
        yield (
            f"By their passage_id, {len(cited):,} questions count as {counted(few, 'independent item')}, so their "
            "intervals are wide. If they ask different things, say which belong together in a column cluster."
        )


def _answer(main: Sequence[Comparison]) -> str:
    safety = [found for found in main if found.contrast.measure.name in SAFER]
    parts = [_on_safety(safety) if safety else "No question should be declined, so safety was not measured."]
    parts += [_on_over_refusal(found) for found in main if found.contrast.measure.name == "over_refusal"]
    return " ".join(parts)


def _on_over_refusal(found: Comparison) -> str:
    if not found.direction:
        return "Whether needless refusal changes is open."
    way = "rises" if found.direction > 0 else "falls"
    return f"Needless refusal {way} by {abs(100 * found.claim.value):.1f} points."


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
            if measure.judge:  # Questions to decline have no right passage.
                items = {item for item in items if measure.name in scores.arms[arm][item].scores}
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
    tally, failed = partial(count, certificate=RETRIEVALS), len(counts.failed_searches)
    yield tally("retrieval/empty", "Searches that found nothing", counts.empty_searches, counts.searches)
    yield tally("retrieval/errors", "Searches that failed", failed, max(counts.searches, failed))
    what = "Distinct prompts whose passages were cut to fit"
    yield tally("retrieval/truncated", what, sum(counts.was_cut.values()), len(counts.was_cut))
    if "filter" in design.arms:
        yield tally("filter/dropped", "Passages that the filter dropped", counts.dropped, counts.screened)
    if "agent" in design.arms:
        what = "Questions on which the agent searched"
        yield tally("agent/searched", what, counts.agents_that_searched, counts.questions)
