import numpy as np
import pytest
from scipy import stats

from benchmarks import coverage
from benchmarks.coverage.features import CASES
from proofglass.features.findings.claims import comparison_claims, difference, score_claim
from proofglass.features.model.outcomes import METRICS, Gap, UnitScores
from proofglass.features.options import MEMORIES

ONES = np.ones(200)


def test_the_interval_of_a_ratio_covers_the_truth_95_times_in_100():
    random, covered = np.random.default_rng(0), 0
    for _ in range(600):
        weight = random.gamma(3, size=200)
        low, high = score_claim(
            UnitScores("scr", "a", weight * random.normal(0.4, 0.5, 200), weight)
        ).interval
        covered += low < 0.4 < high
    assert 0.925 < covered / 600 < 0.975


def test_a_difference_without_skew_is_scipy_s_paired_interval():
    first, half = np.random.default_rng(0).normal(size=(2, 200))
    second = 0.1 + np.r_[half[:100], -half[:100]]
    ours = difference(
        UnitScores("loss_recovered", "a", first + second, ONES),
        UnitScores("loss_recovered", "b", first, ONES),
    )
    assert ours.interval == pytest.approx(
        stats.ttest_rel(first + second, first).confidence_interval(), abs=1e-3
    )


def test_absorption_in_three_words_of_100_is_covered():
    assert np.mean(coverage.outcomes(CASES[1], 300)) >= 0.93


def test_the_verdict_counts_no_more_measures_than_it_has():
    coders = [*MEMORIES, "sae"]
    found = [Gap(key, name, "none", "") for key in METRICS for name in coders]
    found += [UnitScores("sparsity", name, ONES * (9 - 8 * (name == "sae")), ONES) for name in coders]
    found += [UnitScores("alive_rate", name, ONES, ONES) for name in coders]
    claim = comparison_claims(found, coders)[0]
    assert (claim.value, claim.interval, claim.n, claim.errors) == (1, (1, 2), 2, 9)


def test_a_score_on_few_passages_has_no_interval():
    claim = score_claim(UnitScores("explained_variance", "a", np.array([0.7, 0.8, 0.9, 0.8]), ONES[:4]))
    assert (claim.status, claim.value, claim.remedy) == (
        "unknown",
        0.8,
        "Use about 2.5 times as many passages.",
    )


def test_a_rate_of_zero_is_not_certain_and_errors_are_not_zeros():
    assert score_claim(UnitScores("ravel_causality", "a", 0 * ONES, ONES)).interval[1] > 0.01
    claim = score_claim(UnitScores("auto_interp", "a", np.array([0.8, np.nan, 0.6]), ONES[:3]))
    assert (claim.value, claim.n, claim.errors) == (pytest.approx(0.7), 2, 1)


def verdict(seed, shifts):
    random, coders = np.random.default_rng(seed), [*MEMORIES, "sae"]
    outcomes = [
        UnitScores(key, name, random.uniform(0.3, 0.7, 200) + shifts.get((name, key), 0), ONES)
        for key in METRICS
        for name in coders
    ]
    return comparison_claims(outcomes, coders)[0]


def test_the_verdict_names_planted_wins_and_losses_and_knows_which_way_is_up():
    shifts = {
        ("sae", "scr"): 0.2,
        ("sae", "absorption"): 0.2,
        ("sae", "sparsity"): -0.2,
        ("ff-topk", "sparsity"): -0.2,
    }
    text = verdict(0, shifts).text
    assert "memories on sparsity and spurious correlation removal" in text
    assert "is as good on sparsity); worse on absorption;" in text


def test_equal_coders_are_seldom_called_better():
    assert sum(verdict(seed, {}).value > 0 for seed in range(30)) <= 2


def test_a_steady_difference_in_the_last_digits_is_no_win():
    base = np.random.default_rng(0).uniform(0.3, 0.7, 200)
    coders = [*MEMORIES, "sae"]
    outcomes = [
        UnitScores(key, name, base + 1e-6 * (name == "sae"), ONES) for key in METRICS for name in coders
    ]
    assert "on nothing; not measurably different" in comparison_claims(outcomes, coders)[0].text
