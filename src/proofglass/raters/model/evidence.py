"""What each command finds out. The mappings are rows of the run's tables."""

from dataclasses import dataclass
from typing import TypedDict

import numpy as np
import pyarrow as pa

from proofglass.core.intervals import Estimate

TRAIN, CALIBRATE, TEST = range(3)
FALSE_DISCOVERIES = 0.05
NAMING = 0.025
"""The most that the chance may be of naming any group wrongly as missed."""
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
    q: float
    beyond_noise: bool


class MissedView(TypedDict):
    group: str
    missed: int
    by_chance: float
    chance_low: float
    chance_high: float
    p: float
    """Corrected for all the groups."""
    beyond_noise: bool


@dataclass(frozen=True, kw_only=True)
class Excess:
    """How many items are missed for some group. `by_chance` has the range of the shuffles for its ends."""

    count: int
    by_chance: Estimate
    excess: Estimate
    level: float


@dataclass(frozen=True, kw_only=True)
class Missed:
    majority: Excess
    policy: Excess | None
    views: list[MissedView]
    items: list[MissedItem]
    certain: int
    """How many of the items that are beyond noise also pass Bonferroni's correction over all groups and items."""
    heard: int
    """How many items had enough raters from one group for its view to count."""
    by_topic: dict[tuple[str, str | None], tuple[float, float]]
    """For a group and a topic, the missed items and what chance gives."""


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
    false_alarms: float
    false_alarms_low: float
    false_alarms_high: float


@dataclass(frozen=True, kw_only=True)
class Analysis:
    alphas: dict[str | None, Estimate]
    """By topic, after that of all ratings."""
    groups: list[GroupStatistics]
    permutations: int
    missed: Missed | None
    pools: list[Pool]
    consensus: pa.Table
    group_consensus: pa.Table | None
    quality: pa.Table
    careless: list[Row]
    divisive: list[DivisiveItem]


@dataclass(frozen=True, kw_only=True)
class Need:
    group: str
    agreement: float
    needed: float
    """Raters for each item, by the Spearman-Brown formula. It may be infinite."""
    interval: tuple[float, float] | None
    per_item: int
    """The same, within what a view needs to be shown and what a round can give."""


@dataclass(frozen=True, kw_only=True)
class Orders:
    """The ratings to get. `have`, `more` and `unstaffed` count them by `[group, item]`."""

    items: np.ndarray
    """The items of the round, the least settled first."""
    doubt: np.ndarray
    """For every item, the mean chance that a group's view is not the likelier one, plus a half if it has none."""
    have: np.ndarray
    more: np.ndarray
    unstaffed: np.ndarray
    """The part of `more` that nobody on the roster can give."""
    wrong_now: np.ndarray
    wrong_after: np.ndarray
    """How many of each group's verdicts are expected to be wrong."""
    unheard_now: np.ndarray
    unheard_after: np.ndarray
    """On how many items each group has too few ratings for a verdict."""
    assignment: list[tuple[int, int]]
    """People of the roster, and items."""


@dataclass(frozen=True, kw_only=True)
class Round:
    needs: list[Need]
    orders: Orders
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
