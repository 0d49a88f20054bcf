"""What a sample's labels say of the judge, and how far they reach."""

from collections import Counter
from collections.abc import Iterator
from dataclasses import replace

from proofglass.audit.findings.judging import kappa
from proofglass.audit.model.labels import OUTAGE, SKIPPED, Labels
from proofglass.audit.model.verdicts import JudgeVerdicts, LabelledReplies
from proofglass.core import blocks
from proofglass.core.claims import Claim, Proved, Unknown
from proofglass.core.findings import Findings
from proofglass.models.judges import Judge


def with_labels(findings: Findings, labels: Labels, judge: Judge) -> Findings:
    return replace(
        findings,
        claims=[*findings.claims, *_claims(labels, judge)],
        sections=[*findings.sections, _section(labels)],
        warnings=[*findings.warnings, *_warnings(labels)],
    )


def _claims(labels: Labels, judge: Judge) -> Iterator[Claim]:
    task, decided = labels.task, labels.decided
    yield Proved(
        id=f"labels/{task}/count",
        text=f"Replies labelled yes or no for {task}: {len(decided):,} of {labels.drawn:,} drawn.",
        value=len(decided),
        certificate=f"the input labels_{task}",
    )
    replies = LabelledReplies(
        [case for case, _, _ in decided], [label for *_, label in decided], [t.cluster for _, t, _ in decided]
    )
    verdicts = [trial.verdict for _, trial, _ in decided]
    found = kappa(JudgeVerdicts(labelled=replies, task=task, judge=judge, verdicts=verdicts, seed=0))
    if isinstance(found, Unknown):
        reason = "The judge and the labels gave one and the same answer throughout, or the judge gave none."
        found = replace(found, reason=reason, remedy="Label more replies.", detail=True)
    yield replace(found, id=f"labels/{task}/kappa", text=f"The judge of {task}. {found.text}", label="kappa")


def _warnings(labels: Labels) -> Iterator[str]:
    words = Counter(labels.words.values())
    if words[SKIPPED]:
        yield (
            f"Rows that were passed over before the last label: {words[SKIPPED]:,}. They count at their worst, "
            "since they may be the hard ones. Label them to narrow the intervals."
        )
    if words[OUTAGE]:
        yield f"Replies labelled as an outage: {words[OUTAGE]:,}. They count at their worst."


def _section(labels: Labels) -> blocks.Section:
    tally = Counter(
        (key[0], labels.trials[key].verdict, mark) for key, mark in labels.marks.items() if mark is not None
    )
    arms = dict.fromkeys(arm for arm, _ in labels.trials)
    cells = [(True, True), (False, False), (True, False), (False, True)]
    table = blocks.Table(
        columns=["Arm", "Both yes", "Both no", "Judge alone yes", "Label alone yes", "Judge could not tell"],
        rows=[
            (arm, *(tally[arm, *cell] for cell in cells), tally[arm, None, True] + tally[arm, None, False])
            for arm in arms
        ],
        caption="Labelled trials. Each arm is corrected by its own labels, so the judge may err otherwise in each.",
    )
    return blocks.Section(title=f"The judge of {labels.task} against your labels", blocks=[table])
