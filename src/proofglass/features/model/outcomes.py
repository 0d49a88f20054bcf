"""Every measure is a ratio of two sums over independent units, so all share one kind of interval."""

import math
from collections.abc import Iterable
from dataclasses import dataclass
from typing import Literal, NamedTuple

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray
from scipy import stats

from proofglass.core.intervals import UNBOUNDED, Estimate, ratio_interval

Floats = NDArray[np.floating]
Ints = NDArray[np.integer]
Flags = NDArray[np.bool_]


class Metric(NamedTuple):
    label: str
    unit: str
    nothing: float
    """The score of doing nothing."""
    idle: str
    """What doing nothing means here."""
    better: Literal[1, -1] = 1
    within: tuple[float, float] = (0, 1)
    """What it can be."""
    decisive: bool = True
    """Whether it counts in the verdict. The others are variants of one that does, or stand in for one."""

    @property
    def title(self) -> str:
        return self.label[0].upper() + self.label[1:] + (" (lower is better)" if self.better < 0 else "")


_SILENT, _GUESS, _INTACT = "A coder that never fires", "Always answering no", "Leaving the layer alone"
METRICS = {
    "alive_rate": Metric("alive rate", "features", 0, _SILENT),
    "explained_variance": Metric(
        "explained variance", "passages", 0, "Predicting the mean", within=(-math.inf, 1)
    ),
    "sparsity": Metric("active features per token", "passages", 0, _SILENT, -1, within=(0, math.inf)),
    "loss_recovered": Metric("loss recovered", "passages", 0, "Zeroing the layer", within=UNBOUNDED),
    "absorption": Metric("absorption", "words", 0, _SILENT, -1),
    "full_absorption": Metric("full absorption", "words", 0, _SILENT, -1, decisive=False),
    "sparse_probing": Metric("sparse probing", "texts", 0.5, _GUESS),
    "sparse_probing_2": Metric("sparse probing with 2 features", "texts", 0.5, _GUESS, decisive=False),
    "sparse_probing_5": Metric("sparse probing with 5 features", "texts", 0.5, _GUESS, decisive=False),
    "auto_interp": Metric("automatic interpretation", "features", 0.5, _GUESS),
    "token_interp": Metric("interpretation by token list", "features", 0.5, _GUESS, decisive=False),
    "scr": Metric("spurious correlation removal", "texts", 0, _INTACT, within=UNBOUNDED),
    "tpp": Metric("targeted probe perturbation", "texts", 0, _INTACT, within=(-1, 1)),
    "ravel_isolation": Metric("RAVEL isolation", "entities", 1, _INTACT),
    "ravel_causality": Metric("RAVEL causality", "entities", 0, _INTACT),
}


@dataclass(frozen=True, eq=False)
class UnitScores:
    """A coder's result is `score.sum() / weight.sum()`. NaN marks a unit that could not be scored."""

    metric: str
    coder: str
    score: Floats
    weight: Floats

    @property
    def errors(self) -> int:
        return int(np.isnan(self.score).sum())

    @property
    def scored(self) -> tuple[Floats, Floats]:
        """The scores and weights of the units that have one."""
        kept = ~np.isnan(self.score)
        return np.asarray(self.score, float)[kept], np.asarray(self.weight, float)[kept]

    def estimate(self, level: float = 0.95) -> Estimate:
        return estimate_of(self.metric, *self.scored, METRICS[self.metric].within, level)


def estimate_of(
    metric: str, score: Floats, weight: Floats, within: tuple[float, float], level: float
) -> Estimate:
    found = ratio_interval(score, weight, within=within, level=level)
    if metric != "scr":
        return found
    # Few texts may change their answer, or none. Two more that do, one each way, keep that from looking certain.
    step = np.abs(weight).max()
    padded = ratio_interval(
        np.append(score, [step, -step]), np.append(weight, [0, 0]), within=within, level=level
    )
    return Estimate(found.value, padded.low, padded.high)


def is_clearly_positive(values: Floats) -> bool:
    """Say whether a mean is above zero by Student's test, so that a measure has something to be a share of."""
    return bool(values.mean() > stats.t.isf(0.025, len(values) - 1) * stats.sem(values))


class Gap(NamedTuple):
    """Why a coder has no score on a measure."""

    metric: str
    coder: str
    reason: str
    remedy: str


Outcome = UnitScores | Gap


def gaps(metrics: Iterable[str], coders: Iterable[str], reason: str, remedy: str) -> list[Outcome]:
    return [Gap(metric, coder, reason, remedy) for metric in metrics for coder in coders]


def outcomes_table(outcomes: Iterable[Outcome]) -> pa.Table:
    """Return a row for each unit of each score."""
    parts = [
        pa.table(
            {
                "metric": [scores.metric] * len(scores.score),
                "coder": [scores.coder] * len(scores.score),
                "unit": np.arange(len(scores.score)),
                "score": np.asarray(scores.score, float),
                "weight": np.asarray(scores.weight, float),
            }
        )
        for scores in outcomes
        if isinstance(scores, UnitScores)
    ]
    return pa.concat_tables(parts)


def scores_in(table: pa.Table) -> list[UnitScores]:
    """Read back what `outcomes_table` wrote."""
    groups = table.to_pandas().groupby(["metric", "coder"], sort=False)
    return [
        UnitScores(metric, coder, rows["score"].to_numpy(), rows["weight"].to_numpy())
        for (metric, coder), rows in groups
    ]


def figure(value: float) -> str:
    return f"{value:,.0f}" if abs(value) >= 100 else f"{round(value, 3) + 0.0:.3f}"
