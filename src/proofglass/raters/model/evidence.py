"""What each command finds out. The mappings are rows of the run's tables."""

from dataclasses import dataclass
from typing import TypedDict

import numpy as np

from proofglass.core.intervals import Estimate

TRAIN, CALIBRATE, TEST = range(3)
FALSE_DISCOVERIES = 0.05
MOST_PER_ITEM = 50
FEWEST_RATINGS = 20
"""A rater with fewer is never flagged as careless."""
MOST_RANKED = 20
"""An ordinal scale with more steps is ranked once over the whole pool, and not again inside each group."""
Row = dict[str, object]


@dataclass(frozen=True, kw_only=True)
class GroupStatistics:
    """One group on one topic, or on all where that is None."""

    group: str
    topic: str | None
    raters: int
    estimates: dict[str, Estimate]
    """irr, xrr, gai and higher. A value is NaN where it is not defined, and so are ends that cannot be found."""
    p: dict[str, float]
    q: dict[str, float]
    """For gai and higher, the p-value and the same after correction for all the tests."""
    missed: float
    missed_by_chance: float
    is_uneven: bool
    """Its raters gave more or fewer ratings than the others, so permuting them is not test enough."""


class MissedItem(TypedDict):
    item: str
    group: str
    topic: str | None
    group_share: float
    overall_share: float
    by_majority: bool
    by_policy: bool | None


class DivisiveItem(TypedDict):
    item: str
    gap: float
    highest: str
    lowest: str


class Pool(TypedDict):
    pool: str
    raters: int
    missed: float
    low: float
    high: float


@dataclass(frozen=True, kw_only=True)
class Analysis:
    alphas: dict[str | None, Estimate]
    """By topic, after that of all ratings."""
    groups: list[GroupStatistics]
    permutations: int
    has_policy: bool
    missed: list[MissedItem]
    heard: int
    """How many items had enough raters from one group for its view to count."""
    pools: list[Pool]
    careless: list[Row]
    divisive: list[DivisiveItem]


@dataclass(frozen=True, kw_only=True)
class Recruitment:
    group: str
    agreement: float
    needed: float
    """Raters for each item, by the Spearman-Brown formula. It may be infinite."""
    interval: tuple[float, float] | None
    per_item: int
    raters: int


@dataclass(frozen=True, kw_only=True)
class Round:
    recruits: list[Recruitment]
    doubts: dict[str, float]
    """Of the least settled items."""
    assignment: list[dict[str, str]]
    pools: list[Pool]


@dataclass(frozen=True, kw_only=True)
class Calibration:
    """One group's threshold, if enough items harm it, and how that does on the held-out items."""

    group: str
    threshold: float | None
    items: int
    missed: np.ndarray
    falsely_flagged: np.ndarray
    unscored: tuple[int, int]
    """The held-out items without a score: the harmful ones, and the safe ones."""


@dataclass(frozen=True, kw_only=True)
class Thresholds:
    miss_rate: float
    calibrations: list[Calibration]
    soft_labels: list[Row]
    preferences: list[Row]


def split(items: int, seed: int, learned: bool) -> np.ndarray:
    """Return each item's part. A guard's scores need no training part."""
    order = np.random.default_rng(seed).permutation(items)
    return np.array([TRAIN, CALIBRATE, TRAIN, TEST] if learned else [CALIBRATE, TEST] * 2)[order % 4]
