"""What a plan and a threshold promise, checked by counting."""

from collections import Counter
from collections.abc import Mapping

import numpy as np

from proofglass.core.verification import Verifier
from proofglass.raters.inputs.study import Study
from proofglass.raters.model.evidence import CALIBRATE, Round, Thresholds, split


def check_assignment(verifier: Verifier, planned: Round, most: int, fewest: int) -> None:
    for need in planned.recruits:
        pairs = [(row["rater"], row["item"]) for row in planned.assignment if row["group"] == need.group]
        loads, depths = Counter(rater for rater, _ in pairs), Counter(item for _, item in pairs)
        is_even = max(loads.values()) <= min(min(loads.values()) + 1, most)
        is_whole = depths == dict.fromkeys(planned.doubts, need.per_item) and need.raters == max(
            len(loads), fewest
        )
        has_no_repeat = len(set(pairs)) == len(pairs)
        verifier.require(
            is_even and is_whole and has_no_repeat, f"The assignment of {need.group} is not balanced."
        )


def check_thresholds(
    verifier: Verifier,
    study: Study,
    steering: Thresholds,
    scores: Mapping[str, np.ndarray],
    seed: int,
    *,
    learned: bool,
) -> None:
    """If k - 1 of n calibration scores are below the threshold, a new one is with a chance of k / (n + 1) at most."""
    calibrating = split(len(study.items), seed, learned) == CALIBRATE
    vote = np.where(study.require(study.harmful, "--harmful"), 1, -1)
    for each in steering.calibrations:
        if each.threshold is not None:
            harms = np.bincount(study.item, study.groups[each.group][study.rater] * vote) > 0
            own = scores[each.group][calibrating & harms]
            below, count = (own < each.threshold).sum(), np.isfinite(own).sum()
            holds = (below + 1) / (count + 1) <= steering.miss_rate + 1e-12
            verifier.require(holds, f"The threshold of {each.group} is too high for the guarantee.")
