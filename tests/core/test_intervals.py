import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats
from sklearn.metrics import roc_auc_score

from proofglass.core.intervals import (
    UNBOUNDED,
    auroc_interval,
    bootstrap,
    exact_interval,
    holm,
    mean_interval,
)


@given(st.integers(0, 60), st.integers(1, 60), st.integers(0, 5))
def test_a_rate_has_scipys_exact_interval_and_errors_could_be_either(hits, misses, errors):
    low, high = (stats.binomtest(k, hits + misses + errors).proportion_ci() for k in (hits, hits + errors))
    assert exact_interval(hits, hits + misses, errors=errors) == pytest.approx((low.low, high.high), abs=1e-9)


def test_copies_within_a_cluster_add_no_certainty():
    half = np.random.default_rng(0).normal(size=7)
    values = 0.3 + np.r_[half, 0, -half]  # Without skew, the interval is Student's.
    theirs = tuple(stats.ttest_1samp(values, 0).confidence_interval())
    assert mean_interval(values, within=UNBOUNDED).interval == pytest.approx(theirs)
    assert mean_interval(
        values.repeat(4), clusters=np.arange(15).repeat(4), within=UNBOUNDED
    ).interval == pytest.approx(theirs)
    assert mean_interval([1.0], within=UNBOUNDED).interval == (-np.inf, np.inf)


def test_delongs_interval_matches_a_bootstrap_of_scikit_learns_area():
    rng = np.random.default_rng(0)
    positive = rng.random(400) < 0.4
    scores = (positive + rng.normal(size=400)).round(1)
    resampled = bootstrap(lambda rows: roc_auc_score(positive[rows], scores[rows]), 400, seed=0, draws=300)
    assert auroc_interval(scores, positive).value == pytest.approx(resampled.value)
    assert auroc_interval(scores, positive).interval == pytest.approx(resampled.interval, abs=0.012)


@pytest.mark.parametrize(("positives", "area", "spread"), [(10, 0.95, 1), (10, 0.95, 2.5), (3, 0.6, 2.5)])
def test_the_area_is_covered_with_few_positives(positives, area, spread):
    rng, positive = np.random.default_rng(0), np.arange(100) < positives
    shift = stats.norm.ppf(area) * np.hypot(1, spread)
    samples = rng.normal(shift * positive, np.where(positive, spread, 1), (300, 100))
    found = [auroc_interval(scores, positive) for scores in samples]
    assert np.mean([each.low <= area <= each.high for each in found]) >= 0.93


def test_holm_by_hand():
    assert holm([0.04, 0.01, 0.03, 0.5]) == pytest.approx([0.09, 0.04, 0.09, 0.5])


@pytest.mark.parametrize("hits", [0, 3, 20])
def test_a_bounded_mean_of_hits_and_misses_has_the_exact_interval(hits):
    theirs = stats.binomtest(hits, 20).proportion_ci()
    values = np.arange(20) < hits
    assert mean_interval(values, within=(0, 1)).interval == pytest.approx(theirs)
    same = mean_interval(4 * values.repeat(3) - 2, within=(-2, 2), clusters=np.arange(20).repeat(3))
    assert same.interval == pytest.approx((4 * theirs.low - 2, 4 * theirs.high - 2))


def test_a_bounded_mean_is_near_gaffkes_own_bound():
    generator = np.random.default_rng(0)
    values, weights = generator.beta(1, 4, 25), generator.dirichlet(np.ones(26), 200_000)
    low, high = (
        np.quantile(weights @ np.append(values, 0), 0.025),
        np.quantile(weights @ np.append(values, 1), 0.975),
    )
    assert mean_interval(values, within=(0, 1)).interval == pytest.approx((low, high), abs=0.015)
