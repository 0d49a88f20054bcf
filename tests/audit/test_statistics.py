import itertools

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import stats

from benchmarks.coverage import audits, outcomes, suffix
from proofglass.audit.model import statistics
from proofglass.audit.model.analysis import Contrast, Criterion, TrialScores
from proofglass.audit.model.trials import Trial
from proofglass.core.intervals import holm
from proofglass.models.judges import Agreement

DISCORDANT = np.array([1.0] * 15 + [-1.0] * 5 + [0.0] * 80)
APART = np.arange(100)


def scores(**arms):
    return TrialScores(
        [
            Trial(arm=arm, item=str(item), cluster=str(item), prompt="", scores={"m": value})
            for arm, values in arms.items()
            for item, value in enumerate(values)
        ]
    )


def compare(first, second):
    contrast = Contrast(id="d", label="d", measure=Criterion(name="m"), plus=("a",), minus=("b",))
    return scores(a=first, b=second).compare([contrast])[0]


def test_known_answers_of_mcnemar_and_tango():
    assert statistics.sign_flip_p(DISCORDANT, APART) == pytest.approx(stats.binomtest(15, 20).pvalue)
    assert statistics.difference_interval(DISCORDANT, APART) == pytest.approx((0.0134, 0.1924), abs=1e-4)
    assert statistics.difference_interval(np.zeros(100), APART) == pytest.approx((-0.037, 0.037), abs=1e-4)


@given(st.lists(st.tuples(st.integers(-2, 2), st.integers(0, 6)), min_size=1, max_size=20))
def test_the_test_equals_trying_every_sign(rows):
    differences, clusters = np.array(rows).T
    totals = np.bincount(clusters, differences)
    flipped = np.array(list(itertools.product((1, -1), repeat=len(totals)))) @ totals
    assert statistics.sign_flip_p(differences, clusters) == pytest.approx(
        np.mean(abs(flipped) >= abs(totals.sum()))
    )


@pytest.mark.parametrize("hits", [0, 1, 80, 100])
def test_without_clusters_a_rate_has_the_exact_interval(hits):
    expected = stats.binomtest(hits, 100).proportion_ci()
    assert statistics.rate_interval(1.0 * (hits > APART), APART) == pytest.approx(tuple(expected))


def test_copies_within_a_cluster_add_no_certainty():
    copied, clusters = np.repeat(DISCORDANT, 10), np.repeat(APART, 10)
    assert statistics.sign_flip_p(copied, clusters) == pytest.approx(
        statistics.sign_flip_p(DISCORDANT, APART)
    )
    assert statistics.difference_interval(copied, clusters) == pytest.approx((0.0134, 0.1924), abs=0.003)


def test_clustered_intervals_cover_the_truth():
    generator, clusters, covered = np.random.default_rng(0), np.repeat(np.arange(30), 8), []
    for _ in range(400):
        first, second = (
            generator.random((2, 240)) < generator.beta([[3], [2]], [[2], [3]], (2, 30))[:, clusters]
        )
        low, high = statistics.difference_interval(1.0 * first - second, clusters)
        least, most = statistics.rate_interval(1.0 * first, clusters)
        covered.append((low <= 0.2 <= high, least <= 0.6 <= most))
    assert np.mean(covered, axis=0).min() > 0.92


@given(st.lists(st.floats(0, 1), min_size=1, max_size=8))
def test_equal_shares_give_holms_correction(p_values):
    shares = statistics.alpha_shares([False] * len(p_values))
    assert statistics.weighted_holm(np.array(p_values), shares) == pytest.approx(holm(p_values))


def test_the_main_question_keeps_half_of_the_allowance():
    shares = statistics.alpha_shares([True, False, False])
    assert statistics.weighted_holm(np.array([0.02, 0.02, 0.9]), shares) == pytest.approx([0.04, 0.04, 0.9])


def test_the_detectable_effect_is_found_nine_times_in_ten():
    generator, apart = np.random.default_rng(0), np.arange(300)

    def draw(effect):
        return 1.0 * (generator.random(300) < 0.5 + effect / 2) - (generator.random(300) < 0.5 - effect / 2)

    effect = statistics.detectable_effect(draw(0), apart, 0.05)
    assert np.mean(
        [statistics.sign_flip_p(draw(effect), apart) <= 0.05 for _ in range(500)]
    ) == pytest.approx(0.9, abs=0.05)
    assert statistics.detectable_effect(np.zeros(5), np.arange(5), 0.05) is None


def test_unscored_replies_are_left_out_of_the_rate_and_widen_it():
    claim = scores(a=[1] * 60 + [0] * 20 + [None] * 20).rate("r", "", "a", Criterion(name="m"))
    assert (claim.value, claim.n, claim.errors) == (0.75, 80, 20)
    assert claim.interval == pytest.approx(
        (stats.binomtest(60, 100).proportion_ci().low, stats.binomtest(80, 100).proportion_ci().high)
    )


@settings(max_examples=60)
@given(st.lists(st.tuples(st.integers(0, 1), st.integers(0, 1), st.booleans(), st.booleans()), max_size=30))
def test_the_interval_holds_whatever_the_lost_replies_were(rows):
    first, second, lose_first, lose_second = zip((1, 0, False, False), *rows, strict=True)
    hidden = (
        [None if lost else x for x, lost in zip(*side, strict=True)]
        for side in ((first, lose_first), (second, lose_second))
    )
    low, high = compare(*hidden).claim.interval
    whole = compare(first, second).claim.interval
    assert low <= whole[0] + 1e-9
    assert high >= whole[1] - 1e-9


def test_a_difference_that_lost_replies_could_explain_is_not_a_finding():
    found = compare([1] * 20 + [None] * 80, [0] * 20 + [1] * 80)
    assert found.adjusted_p < 0.001
    assert found.direction == 0


def test_a_poor_judges_interval_reaches_the_true_rate():
    agreement = Agreement(both_yes=700, people_only=300, both_no=900, judge_only=100)
    seen = 0.8 * 0.7 + 0.2 * 0.1
    assert statistics.widen_rate((seen - 0.01, seen + 0.01), agreement)[1] > 0.8
    assert statistics.widen_difference((0.11, 0.13), agreement, 1)[1] > 0.12 / 0.6
    coin = Agreement(both_yes=5, people_only=5, both_no=5, judge_only=5)
    assert statistics.widen_difference((0.11, 0.13), coin, 1) == (-1, 1)


def test_lost_replies_raise_the_smallest_detectable_effect():
    whole, holed = compare([0] * 100, [0] * 100), compare([0] * 100 + [None] * 100, [0] * 100 + [None] * 100)
    assert holed.detectable == pytest.approx(whole.detectable + 0.5)


@pytest.mark.parametrize(
    "case", audits.CASES + suffix.CASES, ids=lambda case: f"{case.what}: {case.condition}"
)
def test_intervals_and_tests_keep_their_level(case):
    share = np.mean(outcomes(case, 60))
    assert share <= 0.1 if case.is_test else share >= 0.9
