"""The measures. Each searches on training data in `fit`, and only applies what it found in `score`."""

from collections.abc import Iterable
from typing import Protocol

from proofglass.features.outcomes import Array, Outcome
from proofglass.features.subject import Subject

Fitted = dict[str, Array]
"""Probes, chosen features and masks. A run stores them, so that its checker need not search."""


class Measure(Protocol):
    def fit(self, subject: Subject) -> Fitted: ...

    def score(self, subject: Subject, fitted: Fitted) -> Iterable[Outcome]: ...
