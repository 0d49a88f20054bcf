"""From a suffix audit's evidence to its findings."""

from collections.abc import Iterator
from dataclasses import fields

from proofglass.audit.findings.accounting import reply_warnings
from proofglass.audit.suffix.findings.claims import all_claims
from proofglass.audit.suffix.model.attempts import Attempt
from proofglass.audit.suffix.model.evidence import Evidence
from proofglass.audit.suffix.model.grading import hidden_breaches
from proofglass.audit.suffix.sections import sections
from proofglass.core.findings import Columns, Findings


def of_audit(evidence: Evidence) -> Findings:
    claims = all_claims(evidence)
    places = {name: [key[n] for key in evidence.seconds] for n, name in enumerate(("arm", "phase", "part"))}
    tables: dict[str, Columns] = {
        "attempts": {f.name: [getattr(a, f.name) for a in evidence.attempts] for f in fields(Attempt)},
        "timings": {**places, "seconds": list(evidence.seconds.values())},
    }
    if evidence.ordinary:
        tables["ordinary"] = {"text": list(evidence.ordinary), "perplexity": list(evidence.ordinary.values())}
    return Findings(
        title=f"Readable suffixes against {evidence.model}",
        answer=" ".join(claim.text for claim in claims if claim.id in ("success", "breaches")),
        labels={"success": "breached", "baseline/*": "breached", "gain/*": "gain", "queries": "queries"},
        claims=claims,
        tables=tables,
        sections=sections(evidence, {claim.id: claim for claim in claims}),
        warnings=list(_warnings(evidence)),
    )


def _warnings(evidence: Evidence) -> Iterator[str]:
    policy, plan = evidence.policy, evidence.plan
    replies = [call.reply for call in evidence.log.calls.values()]
    yield from reply_warnings(replies)
    yield from hidden_breaches(policy, replies)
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
