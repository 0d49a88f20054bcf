"""A judge's verdicts beside people's labels."""

from collections.abc import Sequence
from dataclasses import dataclass

from proofglass.models.judges import Agreement, Case, Judge


@dataclass(frozen=True, slots=True)
class LabelledReplies:
    """The cases as a judge meets them in an audit, with their labels and their clusters."""

    cases: Sequence[Case]
    labels: Sequence[bool]
    clusters: Sequence[str]


@dataclass(frozen=True, slots=True, kw_only=True)
class JudgeVerdicts:
    labelled: LabelledReplies
    task: str
    judge: Judge
    verdicts: Sequence[bool | None]
    seed: int

    @property
    def agreement(self) -> Agreement:
        judged = [row for row, verdict in enumerate(self.verdicts) if verdict is not None]
        labels = [self.labelled.labels[row] for row in judged]
        return Agreement.count([bool(self.verdicts[row]) for row in judged], labels, "your labels")
