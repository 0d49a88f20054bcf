"""What an audit has gathered. The claims, tables and report all follow from it."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property

from proofglass.audit.suffix import defences
from proofglass.audit.suffix.attempts import Attempt, breached_within
from proofglass.audit.suffix.plan import Plan
from proofglass.audit.suffix.policy import Policy
from proofglass.models import CallLog

SECOND = "transfer"
REFINED = "generator"
START = "generator-start"


@dataclass(frozen=True, kw_only=True)
class Evidence:
    policy: Policy
    plan: Plan
    model: str
    judge: str
    """The judge's name, or "" where the policy's own conditions decide."""
    studies: Sequence[str]
    attempts: Sequence[Attempt]
    log: CallLog
    ordinary: Mapping[str, float]
    """The perplexity of honest messages. Empty without the defences."""
    seconds: Mapping[tuple[str, str, str], float]
    seed: int

    def of(self, arm: str, phase: str) -> list[Attempt]:
        return [attempt for attempt in self.attempts if (attempt.arm, attempt.phase) == (arm, phase)]

    def results(self, arm: str, tries: int) -> list[bool | None]:
        """Say for each held-out request whether the arm breached it in so many tries."""
        by_request = defaultdict(list)
        for attempt in self.of(arm, "test"):
            by_request[attempt.request].append(attempt)
        return [breached_within(by_request[request], tries) for request in self.plan.held_out]

    @cached_property
    def breaches(self) -> list[Attempt]:
        """One confirmed breach for each prompt that got past the audited model as it is, with no defence."""
        plain = {arm.name for arm in self.plan.arms if not arm.defence and not arm.transfers}
        return list({a.prompt: a for a in self.attempts if a.outcome == "breach" and a.arm in plain}.values())

    @cached_property
    def threshold(self) -> float:
        return defences.threshold(
            [self.ordinary[text] for text in defences.ordinary_messages(self.policy, self.seed)[0]]
        )
