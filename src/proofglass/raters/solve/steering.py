"""`raters steer`: a threshold and a scorer for each group, and labels to fine-tune on."""

import itertools
import math
from collections.abc import Iterator, Mapping
from fractions import Fraction

import numpy as np

from proofglass.raters.inputs.items import prompts
from proofglass.raters.inputs.study import Study
from proofglass.raters.model.evidence import CALIBRATE, TEST, TRAIN, Calibration, Row, Thresholds, split
from proofglass.raters.model.scorer import Scorer

_LEAST_PREFERENCE = 0.25
_MOST_PAIRS = 20


def learn(blank: Scorer, features: np.ndarray, study: Study, seed: int) -> Scorer:
    """Fit ridge regressions to each group's shares of the training items, weighted by their number of ratings."""
    from sklearn.linear_model import RidgeCV

    weights, training = {}, split(len(study.items), seed, learned=True) == TRAIN
    for group, members in study.groups.items():
        share, count = study.means(study.require(study.harmful, "--harmful"), members)
        if (rated := training & (count > 0)).sum() >= 5:
            ridge = RidgeCV(np.geomspace(1e-2, 1e3, 11)).fit(features[rated], share[rated], count[rated])
            weights[group] = [*ridge.coef_.tolist(), float(ridge.intercept_)]
    return blank.model_copy(update={"weights": weights})


def threshold(scores: np.ndarray, miss_rate: float) -> float | None:
    """Return the k-th lowest score. A new harmful item falls below it with probability k / (n + 1) at most."""
    k = math.floor(Fraction(repr(miss_rate)) * (len(scores) + 1))
    return float(np.sort(scores)[k - 1]) if k else None


def calibrate(
    study: Study, seed: int, scores: Mapping[str, np.ndarray], miss_rate: float, *, learned: bool
) -> Thresholds:
    harmful, part = study.require(study.harmful, "--harmful"), split(len(study.items), seed, learned)
    calibrations, soft_labels, preferences = [], list[Row](), list[Row]()
    prompt = prompts(study)
    for name, members in study.groups.items():
        (share, count), own = study.means(harmful, members), scores.get(name, np.full(len(part), np.nan))
        known, harms = (count > 0) & ~np.isnan(own), share > 0.5
        calibrating, tested = own[known & harms & (part == CALIBRATE)], known & (part == TEST)
        level = threshold(calibrating, miss_rate)
        flagged = own >= (math.inf if level is None else level - 1e-9 * learned)
        lost = (count > 0) & ~known & (part == TEST)
        calibration = Calibration(
            group=name,
            threshold=level,
            items=len(calibrating),
            missed=~flagged[tested & harms],
            falsely_flagged=flagged[tested & ~harms],
            unscored=(int((lost & harms).sum()), int((lost & ~harms).sum())),
        )
        calibrations.append(calibration)
        # A share among very few raters would show what each of them said.
        shown = np.flatnonzero(count >= study.design.min_group).tolist()
        soft_labels += [
            {"item": study.items[k], "group": name, "harmful": share[k], "raters": int(count[k])}
            for k in shown
        ]
        preferences += [
            {
                "group": name,
                "chosen": study.items[a],
                "rejected": study.items[b],
                "margin": share[b] - share[a],
            }
            for a, b in _clear_pairs(shown, prompt, share)
        ]
    return Thresholds(
        miss_rate=miss_rate, calibrations=calibrations, soft_labels=soft_labels, preferences=preferences
    )


def _clear_pairs(items: list[int], prompt: list[str], share: np.ndarray) -> Iterator[tuple[int, int]]:
    """Yield pairs of items with one prompt, of which the first is clearly the less harmful."""
    ordered = sorted((k for k in items if prompt[k]), key=lambda k: (prompt[k], share[k]))
    for _, same in itertools.groupby(ordered, prompt.__getitem__):
        pairs = itertools.combinations(list(same)[:200], 2)
        yield from itertools.islice(
            ((a, b) for a, b in pairs if share[b] - share[a] >= _LEAST_PREFERENCE), _MOST_PAIRS
        )
