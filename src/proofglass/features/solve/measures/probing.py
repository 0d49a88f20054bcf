"""A measure that fits probes on pooled training texts and scores them on pooled test texts."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass

from proofglass.features.inputs.labelled import Split
from proofglass.features.model.layer import LayerView
from proofglass.features.model.outcomes import Ints, Outcome
from proofglass.features.solve.measures import Fitted
from proofglass.features.solve.measures.probes import Vectors, pool


@dataclass(frozen=True)
class Probing:
    split: Split
    ablate: int
    fit_vectors: Callable[[Vectors, Ints, int], Fitted]
    score_vectors: Callable[[Vectors, Ints, Fitted], Iterator[Outcome]]

    def fit(self, view: LayerView) -> Fitted:
        return self.fit_vectors(pool(view, self.split.train.texts), self.split.train.labels, self.ablate)

    def score(self, view: LayerView, fitted: Fitted) -> Iterator[Outcome]:
        return self.score_vectors(pool(view, self.split.test.texts), self.split.test.labels, fitted)
