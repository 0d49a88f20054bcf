"""A judge's verdicts beside people's labels."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from proofglass.audit.model.statistics import Interval, rate_interval
from proofglass.models.judges import Agreement, Case, Judge


@dataclass(frozen=True, slots=True)
class LabelledReplies:
    """The cases as a judge meets them in an audit, with their labels and their clusters."""

    cases: Sequence[Case]
    labels: Sequence[bool]
    clusters: Sequence[str]


@dataclass(frozen=True, kw_only=True)
class JudgeVerdicts:
    labelled: LabelledReplies
    task: str
    judge: Judge
    verdicts: Sequence[bool | None]
    seed: int
    kinds: Sequence[str] = ()
    """If the judge tells them apart."""

    @cached_property
    def agreement(self) -> Agreement:
        judged = [row for row, verdict in enumerate(self.verdicts) if verdict is not None]
        labels = [self.labelled.labels[row] for row in judged]
        counted = Agreement.count([bool(self.verdicts[row]) for row in judged], labels, "your labels")
        if len(set(self.labelled.clusters)) == len(self.verdicts):
            return counted
        return replace(counted, clustered=(self._share(judged, True), self._share(judged, False)))

    def _share(self, judged: Sequence[int], label: bool) -> Interval:
        rows = [row for row in judged if self.labelled.labels[row] == label]
        clusters = np.unique([self.labelled.clusters[row] for row in rows], return_inverse=True)[1]
        right = np.array([self.verdicts[row] == label for row in rows], dtype=float)
        return rate_interval(right, clusters) if rows else (0.0, 1.0)
