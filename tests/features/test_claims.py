from dataclasses import replace

import numpy as np
import pytest
from scipy import stats

from benchmarks import coverage
from benchmarks.coverage.features import CASES
from proofglass.features.findings.claims import by_coder, comparison_claims, difference, matches, score_claim
from proofglass.features.findings.verdict import answer, verdict_section
from proofglass.features.model.outcomes import METRICS, Gap, UnitScores
from proofglass.features.model.settings import Settings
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


def scored(seed, shifts):
    random, coders = np.random.default_rng(seed), [*MEMORIES, "sae"]
    outcomes = [
        UnitScores(key, name, random.uniform(0.3, 0.7, 200) + shifts.get((name, key), 0), ONES)
        for key in METRICS
        for name in coders
    ]
    return outcomes, coders


def verdict(seed, shifts):
    return comparison_claims(*scored(seed, shifts))[0]


def reported(outcomes, coders):
    claims, played = comparison_claims(outcomes, coders), matches(by_coder(outcomes), coders, MEMORIES)
    (table,) = verdict_section(played, claims, Settings(layer=1, dtype="float32")).blocks
    return answer(played, claims, "ff_out"), table


@pytest.mark.parametrize(("wins", "finding"), [(3, "holds here"), (4, "does not hold here")])
def test_the_paper_s_finding_falls_when_the_dictionary_wins_most_measures(wins, finding):
    keys = ["sparse_probing", "auto_interp", "scr", "tpp"][:wins]
    text, _ = reported(*scored(0, {("sae", key): 0.25 for key in [*keys, "loss_recovered"]}))
    assert f"{finding}: sae wins {wins} of 7" in text


def test_a_dictionary_that_wins_half_of_its_few_known_measures_counts_against_the_paper():
    keys = ["sparse_probing", "auto_interp", "scr"]
    outcomes, coders = scored(0, {("sae", key): 0.25 for key in keys})
    outcomes += [
        replace(each, coder="few") if each.metric in (*keys[:2], "tpp") else Gap(each.metric, "few", "no", "")
        for each in outcomes
        if each.coder == "sae"
    ]
    coders.append("few")
    claims, played = comparison_claims(outcomes, coders), matches(by_coder(outcomes), coders, MEMORIES)
    assert "does not hold here: few wins 2 of 3" in answer(played, claims, "ff_out")
    foremost = [claim.id for claim in claims if not claim.detail]
    assert foremost[2:] == ["sae/explained_variance", "few/explained_variance"]


def test_the_paper_s_finding_is_not_tested_by_reconstruction_alone():
    outcomes, coders = scored(0, {})
    kept = ("sparsity", "explained_variance", "alive_rate", "scr")
    outcomes = [
        each if each.metric in kept else Gap(each.metric, each.coder, "none", "") for each in outcomes
    ]
    assert "is not tested" in reported(outcomes, coders)[0]


def test_the_verdict_names_planted_wins_and_losses_and_knows_which_way_is_up():
    shifts = {
        ("sae", "scr"): 0.2,
        ("sae", "absorption"): 0.2,
        ("sae", "sparsity"): -0.2,
        ("ff-topk", "sparsity"): -0.2,
    }
    text, table = reported(*scored(0, shifts))
    assert text.startswith("Against the layer's own memories, sae wins 2 measures, ties 8 and loses 1.")
    assert list(table.columns) == ["Measure", "sae", "ff", "Result"]
    assert {row[0]: row[3] for row in table.rows if row[3] != "tie"} == {
        "Active features per token (lower is better)": "win, but another form of ff is as good",
        "Spurious correlation removal": "win",
        "Absorption (lower is better)": "loss",
    }
    assert [float(cell) for cell in table.rows[1][1:3]] == pytest.approx([0.7, 0.5], abs=0.03)


def test_equal_coders_are_seldom_called_better():
    assert sum(verdict(seed, {}).value > 0 for seed in range(30)) <= 2


def test_a_steady_difference_in_the_last_digits_is_no_win():
    base = np.random.default_rng(0).uniform(0.3, 0.7, 200)
    coders = [*MEMORIES, "sae"]
    outcomes = [
        UnitScores(key, name, base + 1e-6 * (name == "sae"), ONES) for key in METRICS for name in coders
    ]
    assert "wins 0 measures, ties 11 and loses 0" in comparison_claims(outcomes, coders)[0].text
