"""A rate, or a contrast between arms, as the labels of a sample correct it."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import TypedDict

import numpy as np
from numpy.typing import NDArray

from proofglass.audit.model.labels import Labels
from proofglass.audit.model.prediction_powered import Scored, corrected_interval, corrected_mean
from proofglass.audit.model.statistics import Codes, Interval
from proofglass.audit.model.trials import Trial
from proofglass.core.intervals import Floats


class Facts(TypedDict):
    """The fields of a measured claim that its method decides."""

    value: float
    interval: Interval
    n: int
    errors: int
    how: str


@dataclass(frozen=True, slots=True)
class Corrected:
    facts: Facts
    p: float

    @property
    def value(self) -> float:
        return self.facts["value"]


def correct(
    arms: Sequence[Sequence[Trial]], plus: int, measure: str, labels: Labels, *, inverted: bool
) -> Corrected | None:
    """Return the mean of the first `plus` arms' scores less the others', or None if no item has all its labels.

    Each arm has one trial for each item. One without a reply, or with an outage, counts at its worst.
    """

    def table(of: Callable[[Trial], float | None]) -> Floats:
        return np.array([list(map(of, trials)) for trials in arms], dtype=float)

    def judge_score(trial: Trial) -> float | None:
        if (met := labels.trials[trial.arm, trial.item]).is_outage or met.case is None:
            return None
        score = trial.scores[measure]
        return (
            0.5 if score is None else score
        )  # The labels can speak for a reply that the judge could not read.

    judged, marks = table(judge_score), table(lambda trial: labels.marks.get((trial.arm, trial.item)))
    marks = 1 - marks if inverted else marks
    drawn = np.array([all((t.arm, t.item) in labels.marks for t in item) for item in zip(*arms, strict=True)])
    clusters = np.unique([trial.cluster for trial in arms[0]], return_inverse=True)[1]
    return correct_scores(judged, marks, drawn, clusters, plus)


def correct_scores(
    judged: Floats, marks: Floats, drawn: NDArray[np.bool_], clusters: Codes, plus: int = 1
) -> Corrected | None:
    """`judged` and `marks` have a row for each arm, in which NaN is unknown. Only the `drawn` items' marks count."""
    signs = np.where(np.arange(len(judged)) < plus, 1, -1)[:, None]

    def scored(unknown: Floats) -> Scored:
        by_judge, by_label = (
            (signs * np.where(np.isnan(own), unknown, own)).sum(0) for own in (judged, marks)
        )
        return Scored(by_judge, np.where(drawn, by_label, np.nan))

    known = scored(np.full(signs.shape, np.nan))
    whole = ~np.isnan(known.judged)
    if np.isnan(known.labelled[whole]).all():
        return None
    within = (plus - len(judged), plus)
    value = float(np.clip(corrected_mean(Scored(known.judged[whole], known.labelled[whole])), *within))
    least, most = (scored((signs == sign).astype(float)) for sign in (-1, 1))
    (low, high), p = corrected_interval(least, most, clusters, within)
    facts = Facts(
        value=value,
        interval=(float(min(low, value)), float(max(high, value))),
        n=int(whole.sum()),
        errors=int((~whole).sum()),
        how=f"the judge's scores corrected by {drawn.sum():,} labelled items (prediction-powered inference), in a "
        f"Bayesian bootstrap over {clusters.max() + 1} clusters with one more against each end, and with unscored "
        "replies at their worst",
    )
    return Corrected(facts, p)
