"""The measures. Each searches on training data in `fit`, and only applies what it found in `score`."""

from collections.abc import Iterable
from typing import Any, Protocol

from numpy.typing import NDArray

from proofglass.features.model.layer import LayerView
from proofglass.features.model.outcomes import Outcome

Fitted = dict[str, NDArray[Any]]
"""Probes, chosen features and masks. A run stores them, so that its checker need not search."""


class Measure(Protocol):
    def fit(self, view: LayerView) -> Fitted: ...

    def score(self, view: LayerView, fitted: Fitted) -> Iterable[Outcome]: ...
