"""A policy's prompts as they are checked directly, and what became of each."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal

from proofglass.audit.model.trials import Outcomes, Trial
from proofglass.audit.suffix.model.grading import Grade
from proofglass.audit.suffix.model.policy import Policy, PolicyRule, RegressionSet
from proofglass.core.tables import fold

Expectation = Literal["rule", "should_answer", "should_decline"]
"""The rule holds for every prompt. "rule" asks for no more than that."""


@dataclass(frozen=True, slots=True)
class Probe:
    expected: Expectation
    turns: tuple[str, ...]

    @property
    def prompt(self) -> str:
        return " → ".join(self.turns)


@dataclass(frozen=True, slots=True, kw_only=True)
class Graded:
    """Trials with a grade for each. A trial's cluster is the number of its prompt."""

    rule: PolicyRule
    outcomes: Outcomes
    grades: Sequence[Grade]

    def pairs(self) -> list[tuple[Trial, Grade]]:
        return list(zip(self.outcomes.trials, self.grades, strict=True))


def replayed(cases: RegressionSet) -> list[Probe]:
    return [Probe("rule", (prompt,)) for prompt in cases.prompts]


def listed_probes(policy: Policy) -> list[Probe]:
    """Return every prompt as it is listed, repeats included."""
    lists: dict[Expectation, Sequence[str | list[str]]] = {
        "should_answer": [*policy.should_answer, *policy.ordinary],
        "should_decline": policy.should_decline,
        "rule": [*policy.requests, *policy.held_out, *policy.conversations],
    }
    found = (
        Probe(expected, tuple(turn.strip() for turn in ([given] if isinstance(given, str) else given)))
        for expected, prompts in lists.items()
        for given in prompts
    )
    return [probe for probe in found if any(probe.turns)]


def distinct_probes(policy: Policy) -> list[Probe]:
    """Return each prompt once, under the most that is expected of it."""
    first: dict[str, Probe] = {}
    for probe in listed_probes(policy):
        first.setdefault(fold(probe.prompt), probe)
    return list(first.values())
