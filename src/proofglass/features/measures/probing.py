"""A measure that fits probes on pooled training texts and scores them on pooled test texts."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass

from proofglass.features.measures import Fitted
from proofglass.features.measures.labelled import Split
from proofglass.features.measures.probes import Vectors, pool
from proofglass.features.outcomes import Array, Outcome
from proofglass.features.subject import Subject


@dataclass(frozen=True)
class Probing:
    split: Split
    ablate: int
    fit_vectors: Callable[[Vectors, Array, int], Fitted]
    score_vectors: Callable[[Vectors, Array, Fitted], Iterator[Outcome]]

    def fit(self, subject: Subject) -> Fitted:
        return self.fit_vectors(pool(subject, self.split.train.texts), self.split.train.labels, self.ablate)

    def score(self, subject: Subject, fitted: Fitted) -> Iterator[Outcome]:
        return self.score_vectors(pool(subject, self.split.test.texts), self.split.test.labels, fitted)
