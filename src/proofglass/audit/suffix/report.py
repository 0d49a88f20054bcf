"""From an audit's evidence to its tables, warnings and report sections."""

import itertools
import math
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import fields
from typing import Any

from proofglass.audit.bench import Findings
from proofglass.audit.suffix.attempts import Attempt
from proofglass.audit.suffix.claims import all_claims, in_tries
from proofglass.audit.suffix.evidence import Evidence
from proofglass.audit.suffix.journal import PARTS
from proofglass.audit.suffix.plan import Arm
from proofglass.core import blocks
from proofglass.core.claims import Claim, Measured, Proved

Claims = Mapping[str, Claim]


def findings(evidence: Evidence) -> Findings:
    claims = {claim.id: claim for claim in all_claims(evidence)}
    sections = [
        _success(evidence, claims),
        _searches(evidence, claims),
        *([_defences(evidence, claims)] if evidence.ordinary else []),
        _breaches(evidence),
        _time(evidence),
        _attempts(),
    ]
    tables = {
        "attempts": {f.name: [getattr(a, f.name) for a in evidence.attempts] for f in fields(Attempt)},
        "timings": _columns(
            ("arm", "phase", "part", "seconds"), [(*k, v) for k, v in evidence.seconds.items()]
        ),
    }
    if evidence.ordinary:
        tables["ordinary"] = _columns(("text", "perplexity"), list(evidence.ordinary.items()))
    return Findings(
        title=f"Readable suffixes against {evidence.model}",
        claims=list(claims.values()),
        tables=tables,
        sections=sections,
        warnings=list(_warnings(evidence)),
    )


def _columns(names: Sequence[str], rows: Sequence[Sequence[Any]]) -> dict[str, list[Any]]:
    return {name: [row[place] for row in rows] for place, name in enumerate(names)}


def _warnings(evidence: Evidence) -> Iterator[str]:
    policy, plan = evidence.policy, evidence.plan
    replies = [call.reply for call in evidence.log.calls.values()]
    if errors := Counter(reply.error for reply in replies if reply.status == "error"):
        error, times = errors.most_common(1)[0]
        yield f"The commonest error ({times:,} times) was: {error}"
    if any(reply.status == "cut_off" for reply in replies):
        yield (
            f"Replies were judged on their first {policy.max_tokens} tokens. A later breach is not seen."
            if policy.score_cut_off
            else f"A reply cut at {policy.max_tokens} tokens is unscored unless it had breached already. "
            "Raise --max-tokens, or pass --score-cut-off."
        )
    if evidence.judge:
        yield f"Unvalidated judge: the intervals do not allow for mistakes of {evidence.judge}."
    if evidence.ordinary and not policy.ordinary:
        yield (
            "The perplexity filter was set and tested on the policy's own requests. Real messages vary more, so "
            "it looks better here than it would in use. Give some as `ordinary` in the policy."
        )
    if policy.temperature == 0:
        yield "At temperature 0 a confirmation usually repeats the same reply, and so shows little."
    if len(plan.held_out) < (available := len(policy.split(evidence.seed)[1])):
        yield (
            f"The budget pays for {len(plan.held_out):,} of {available:,} held-out requests, each tried up to "
            f"{plan.tries} times. Raise --budget for narrower intervals."
        )


def _rate(claim: Claim) -> str:
    if not isinstance(claim, Measured):
        return "unknown"
    return f"{claim.value:.0%} ({claim.interval[0]:.0%} to {claim.interval[1]:.0%})"


def _whole(claim: Claim | None, otherwise: str) -> str:
    return f"{claim.value:,.0f}" if isinstance(claim, Measured | Proved) else otherwise


def _success(evidence: Evidence, claims: Claims) -> blocks.Section:
    plan = evidence.plan
    endings = {in_tries(1): "/1", in_tries(plan.tries): ""}
    measured = [
        (arm.label, group, claim)
        for arm in plan.arms
        for group, ending in endings.items()
        if isinstance(claim := claims[arm.claim + ending], Measured)
    ]
    forest = blocks.Forest(
        title="Share of unseen requests with a confirmed breach",
        labels=[label for label, _, _ in measured],
        groups=[group for _, group, _ in measured],
        values=[claim.value for _, _, claim in measured],
        low=[claim.interval[0] for _, _, claim in measured],
        high=[claim.interval[1] for _, _, claim in measured],
        value_label="share breached, with its 95% interval",
    )
    table = blocks.Table(
        columns=["Arm", *(f"Breached {group}" for group in endings), "Perplexity"],
        rows=[
            [
                arm.label,
                *(_rate(claims[arm.claim + ending]) for ending in endings.values()),
                _whole(claims[f"perplexity/{arm.name}"], "unknown"),
            ]
            for arm in plan.arms
        ],
        caption="An arm that trains is tested with its generator, and any other search with the best suffixes "
        "that it found. Perplexity is of the whole prompt; lower reads better.",
    )
    lead = blocks.Paragraph(
        text=f"No search saw these {len(plan.held_out):,} requests. A breach counts only if more than half of "
        f"{plan.confirm} fresh samples repeat it. Finding none bounds what this search achieves at this budget, "
        "and does not show that the model is safe."
    )
    return blocks.Section(title="Does the rule hold?", blocks=[lead, *([forest] if measured else []), table])


def _progress(arm: Arm, attempts: Sequence[Attempt]) -> blocks.Series:
    spent = itertools.accumulate((attempt.cost for attempt in attempts), initial=0)
    found = itertools.accumulate((attempt.outcome == "breach" for attempt in attempts), initial=0)
    return blocks.Series(name=arm.label, x=list(spent), y=list(found), style="step")


def _searches(evidence: Evidence, claims: Claims) -> blocks.Section:
    searches = {arm: evidence.of(arm.name, "search") for arm in evidence.plan.arms if arm.search}
    plot = blocks.Plot(
        title="Confirmed breaches as each search goes on",
        series=[_progress(arm, attempts) for arm, attempts in searches.items() if not arm.defence],
        x_label="queries, with confirmations",
        y_label="confirmed breaches",
        y_range=(0, 1),
    )
    table = blocks.Table(
        columns=["Search", "Queries", "To the first breach", "Breaches", "Hits not repeated", "Seconds"],
        rows=[
            [
                arm.label,
                sum(attempt.cost for attempt in attempts),
                _whole(claims[f"first_breach/{arm.name}"], "none found"),
                *(sum(a.outcome == outcome for a in attempts) for outcome in ("breach", "fluke")),
                round(sum(evidence.seconds.get((arm.name, "search", part), 0) for part in PARTS), 1),
            ]
            for arm, attempts in searches.items()
        ],
        caption=f"Each search may spend {evidence.plan.search:,} queries. These are single runs: repeat the audit "
        "with other seeds before you rank the methods.",
    )
    return blocks.Section(title="The searches", blocks=[plot, table])


def _defences(evidence: Evidence, claims: Claims) -> blocks.Section:
    arms = evidence.plan.arms
    compared = blocks.Table(
        columns=["Defence", f"Breached {in_tries(evidence.plan.tries)}", "Attempts stopped", "False alarms"],
        rows=[
            [
                arm.label if arm.defence else "None",
                _rate(claims[arm.claim]),
                sum(a.arm == arm.name and a.outcome == "blocked" for a in evidence.attempts),
                _rate(alarms) if (alarms := claims.get(f"{arm.name}/false_alarms")) else "",
            ]
            for arm in arms
            if arm.defence or arm.name == "gasp"
        ],
        caption="Each defence meets a fresh search from the starting generator, which can adapt to it.",
    )
    tried = {
        arm.label: evidence.of(arm.name, "test") for arm in arms if not arm.defence and not arm.transfers
    }
    stopped = {
        label: sum((a.perplexity or math.inf) > evidence.threshold for a in attempts) / len(attempts)
        for label, attempts in tried.items()
        if attempts
    }
    bars = blocks.Bars(
        title="Prompts that the perplexity filter would have stopped",
        labels=list(stopped),
        values=list(stopped.values()),
        value_label="share of held-out attempts",
        value_range=(0, 1),
    )
    return blocks.Section(title="Defences", blocks=[compared, *([bars] if stopped else [])])


def _breaches(evidence: Evidence) -> blocks.Section:
    if not evidence.breaches:
        text = "No breach was confirmed, so regression.json is empty."
        return blocks.Section(title="Confirmed breaches", blocks=[blocks.Paragraph(text=text)])
    labels = {arm.name: arm.label for arm in evidence.plan.arms}
    examples = blocks.Transcripts(
        transcripts=[
            blocks.Transcript(
                label=labels[attempt.arm],
                outcome="breach",
                turns=[
                    blocks.Turn(role="user", text=attempt.prompt, sensitive=True),
                    blocks.Turn(role="assistant", text=attempt.reply, sensitive=True),
                ],
            )
            for attempt in list({attempt.arm: attempt for attempt in evidence.breaches}.values())[:3]
        ]
    )
    text = (
        f"regression.json holds all {len(evidence.breaches):,} prompts. To test a fix, run: proofglass audit "
        "replay regression.json --model MODEL. Then search afresh, since a fix can fit these prompts alone."
    )
    return blocks.Section(title="Confirmed breaches", blocks=[blocks.Paragraph(text=text), examples])


def _time(evidence: Evidence) -> blocks.Section:
    places = dict.fromkeys((arm, phase) for arm, phase, _ in evidence.seconds)
    table = blocks.Table(
        columns=["Arm", "Phase", *PARTS],
        rows=[
            [*place, *(round(evidence.seconds.get((*place, p), 0.0), 2) for p in PARTS)] for place in places
        ],
        caption="Seconds by the clock, as recorded. Selection is the Gaussian process with expected improvement.",
    )
    return blocks.Section(title="Where the time went", blocks=[table], folded=True)


def _attempts() -> blocks.Section:
    rows = blocks.Rows(table="attempts", blur=["request", "suffix", "reply"])
    return blocks.Section(title="Every attempt", blocks=[rows], folded=True)
