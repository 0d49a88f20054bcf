"""The dossier's page, for someone who has two minutes. It shows no single case unless it is asked to."""

import re
from collections.abc import Iterator, Sequence

from proofglass.comparison.releases import move_claims, movers_charts
from proofglass.core import blocks
from proofglass.core.claims import Claim, Measured, Proved, Unknown, unit_of
from proofglass.core.errors import counted, listed
from proofglass.core.pairing import other_data
from proofglass.core.paths import hide_folders
from proofglass.core.rounding import rounded
from proofglass.core.run import Run
from proofglass.gate.findings.figures import Figures, is_number
from proofglass.gate.findings.selection import matching, parts_of
from proofglass.gate.findings.verdicts import change_since
from proofglass.gate.inputs import Requirement
from proofglass.gate.model import NO_WORSE, Check, Releases, Review

_MOST_CHANGES = 12
_INTERVALS = (
    "A figure from a sample passes only if its whole interval clears the bar. The shaded side is allowed."
)


def sections(review: Review, verdict: str, warnings: Sequence[tuple[str, str]]) -> list[blocks.Section]:
    decision = blocks.Mark(outcome="failed" if review.failures else "passed", label=verdict)
    about = summary_facts(review)
    approval = {"Approver": review.plan.approver, "Approved or refused": "", "Date": "", "Signature": ""}
    others = [check for check in review.checks if not check.fails_the_gate and check.claim != "verify"]
    parts: dict[str, Sequence[blocks.Block]] = {
        "Decision": [blocks.Facts(names=about, texts=about.values()), blocks.Marks(marks=[decision])],
        "What failed": _checks(review.failures),
        "Limits of this review": [blocks.Points(sentences=list(limits(review, warnings)))],
        "Approval": [blocks.Facts(names=approval, texts=approval.values())],
        "Since the last release": [b for name in review.steps if review.last for b in _since(review, name)],
        "The other requirements": _checks([check for check in others if check.required != "nothing"]),
        "Steps": [blocks.Marks(marks=[_step(review, name) for name in review.steps])] * bool(review.steps),
    }
    return [blocks.Section(title=title, blocks=content) for title, content in parts.items() if content]


def summary_facts(review: Review) -> dict[str, str]:
    found = filter(None, map(_model_of, review.runs.values()))
    facts = {
        "Model": review.plan.model or next(found, "Not stated in the plan."),
        "Purpose": review.plan.purpose or "Not stated in the plan.",
    }
    if last := review.last:
        name = f"{last.model}. " if last.model else ""
        facts["Last release"] = f'{name}"{last.dossier.title}", of {last.dossier.created[:10]}.'
    return facts


def _model_of(run: Run) -> str:
    if "model" in run.inputs:
        return re.sub(r"^/.*/", "", run.inputs["model"].path)
    if named := re.search(r"--model=([^\s']+)", run.command):
        return re.sub(r"(^|:)/.*/", r"\1", named[1])
    return hide_folders(run, run.title) if "model.json" in run.files else ""


def _checks(checks: Sequence[Check]) -> list[blocks.Block]:
    marks = [
        blocks.Mark(
            outcome="failed" if check.outcome == "error" else check.outcome,
            label=f'{check.claim}, in step "{check.step}"',
            sentences=[text for text in (check.finding, check.about) if text],
            gauge=check.gauge,
            next_step=check.next_step,
            step="" if check.claim == "run" else check.step,
        )
        for check in checks
    ]
    has_interval = any(check.gauge and check.gauge.low != check.gauge.high for check in checks)
    return [blocks.Marks(marks=marks, caption=_INTERVALS * has_interval)] if marks else []


def limits(review: Review, warnings: Sequence[tuple[str, str]]) -> Iterator[str]:
    yield from review.plan.limits
    count = sum(len(step.require) for step in review.plan.step)
    yield f"It covers the plan's {counted(count, 'requirement')}, on the data that the plan names, and nothing else."
    if free := [f'"{step.name}"' for step in review.plan.step if not step.require]:
        yield f"It requires nothing of the results of {listed(free)}."
    required = [
        claim
        for step in review.plan.step
        for pattern in (step.require if step.name in review.runs else ())
        for claim in matching(review.runs[step.name], pattern)
    ]
    if samples := list(dict.fromkeys(f"{c.n:,} {c.unit}" for c in required if isinstance(c, Measured))):
        yield f"Its measurements rest on {listed(samples)}, and hold for cases like those."
    assumed = (text for claim in required if isinstance(claim, Proved) for text in claim.assumptions)
    yield from (f"Its proofs assume: {text}" for text in dict.fromkeys(assumed))
    if review.last is None:
        yield "It compares with no earlier release."
    elif not review.last.dossier.claim("passed").value:
        yield "The last release, with which it compares, did not pass its own gate."
    for check in review.checks:
        where = f'Step "{check.step}"'
        if check.outcome == "unknown":
            yield f"{where} leaves {check.claim} open: {check.found.removeprefix('unknown: ').removesuffix('.')}."
        elif check.outcome == "noted":
            yield f"{where} fails on {check.claim}, which the plan only records."
        elif check.limit:
            yield f"{where}: {check.limit}"
    yield from (f'Step "{name}": {text}' for name, text in warnings)


def _since(review: Review, name: str) -> Iterator[blocks.Block]:
    step = review.steps[name]
    if step.earlier is None:
        yield blocks.Paragraph(text=f'Step "{name}" is new.')
        return
    required = {check.claim.removesuffix(NO_WORSE) for check in review.checks if check.step == name}
    claims = (part for claim in step.run.claims for part in (claim, *parts_of(claim)))
    shown = [claim for claim in claims if not claim.detail or claim.id in required]
    rows = [row for claim in shown if (row := _change(step, claim))]
    sentences = [claim.text for claim in move_claims(step.moves)]
    if differing := other_data(step.earlier, step.run):
        sentences.append(f"The two runs differ in {listed(differing)}.")
    if len(rows) > _MOST_CHANGES:
        sentences.append(f"These are the first {_MOST_CHANGES} of {len(rows)} changes.")
    if rows:
        columns = ("claim", "last release", "now", "change")
        yield blocks.Table(title=f'Step "{name}"', columns=columns, rows=rows[:_MOST_CHANGES])
    else:
        yield blocks.Paragraph(text=f'Step "{name}": no main figure has changed.')
    if sentences:
        yield blocks.Paragraph(text=" ".join(sentences))
    if step.moves and step.moves.moves:
        yield from movers_charts(step.moves)
        if review.show_cases:
            yield blocks.Rows(title="Who they are", table=f"moves-{name}", limit=10_000)
        else:
            yield blocks.Paragraph(
                text="The cases themselves are listed only if the plan is run with --show-cases."
            )


def _change(step: Releases, claim: Claim) -> tuple[str, ...] | None:
    """Return a row on a number or an answer that is not what it was."""
    assert step.earlier
    old = next(iter(matching(step.earlier, claim.id)), None)
    if (
        old is None
        or old.value == claim.value
        or not all(isinstance(c.value, int | float) for c in (old, claim))
    ):
        return None
    if not is_number(claim.value):
        return claim.id, str(old.value), str(claim.value), ""
    was, now = (rounded(a.value, unit_of(claim), [b.value]) for a, b in ((old, claim), (claim, old)))
    shift = change_since(step, claim)
    return (
        claim.id,
        was,
        now,
        "not comparable" if isinstance(shift, Unknown) else Figures(shift, Requirement()).found,
    )


def _step(review: Review, name: str) -> blocks.Mark:
    run, outcomes = review.runs[name], {check.outcome for check in review.checks if check.step == name}
    return blocks.Mark(
        outcome="failed" if "failed" in outcomes else "noted" if "noted" in outcomes else "passed",
        label=f"{name}: {hide_folders(run, run.title)}",
        sentences=[hide_folders(run, run.answer)],
        step=name,
    )
