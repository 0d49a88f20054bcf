"""Intervals keep their level and their bounds, finding nothing proves nothing, and a solver's bug is caught."""

import numpy as np
import pandas as pd
import pytest

import proofglass
from benchmarks.coverage import outcomes, raters_views
from benchmarks.coverage import raters as agreement_cases
from proofglass import raters
from proofglass.raters import Design
from proofglass.raters.demo import generate
from proofglass.raters.solve import consensus, missed, steering
from tests import support

CASES = [*agreement_cases.CASES, *raters_views.CASES]
DESIGN = Design(by=["region"], level="ordinal", harmful="3")


@pytest.fixture
def study(tmp_path):
    def write(**sizes):
        ratings, people, items = generate(0, **{"people": 40, "count": 60, "each": 60, **sizes})
        ratings.merge(people).to_csv(tmp_path / "ratings.csv", index=False)
        return tmp_path / "ratings.csv", items.rename(columns={"severity": "score"})

    return write


def failures(run):
    return " ".join(proofglass.verify(run).failures)


@pytest.mark.parametrize("case", {case.what: case for case in CASES}.values(), ids=lambda case: case.what)
def test_the_hardest_conditions_keep_the_level(case):
    share = np.mean(outcomes(case, 80))
    assert share <= 0.075 if case.is_test else share >= 0.93


def test_alpha_stays_at_or_below_one_and_two_raters_give_no_interval():
    table = pd.DataFrame({"item": range(12), **{name: [0, 1, 2] * 4 for name in "abcd"}})
    table.loc[0, "d"] = 1
    claim = raters.analyze(table).claim("alpha")
    assert claim.interval[0] < claim.value < claim.interval[1] == 1
    pair = raters.analyze(table[["item", "a", "d"]]).claim("alpha")
    assert pair.status == "unknown" and 0.8 < pair.value < 1 and "three raters" in pair.remedy


def test_finding_nothing_is_never_proved(study):
    run = raters.analyze(study(effect=0, each=3)[0], design=DESIGN, permutations=200)
    for id in ("differences", "careless", "missed_items"):
        assert (run.claim(id).status, run.claim(id).value) == ("unknown", 0)
    assert proofglass.verify(run).ok


def test_what_tests_and_flags_find_is_measured_and_only_counts_are_proved(study):
    run = raters.analyze(study(effect=3)[0], design=DESIGN, permutations=1000)
    assert run.claim("differences").interval[0] >= 1
    assert run.claim("careless").interval == pytest.approx((0, 40 * (1 - 0.025 ** (1 / 40))))
    proved = {claim.id for claim in run.claims if claim.status == "proved"}
    assert proved == {"missed_items", "raters_found"}
    assert not proved & set(proofglass.verify(run).replayed)


def test_a_missed_item_that_the_solver_drops_is_caught(study, monkeypatch):
    right = missed._missed_items
    monkeypatch.setattr(missed, "_missed_items", lambda *given: right(*given)[1:])
    assert "other missed items" in failures(raters.analyze(study()[0], design=DESIGN, permutations=100))


def test_a_label_that_the_solver_gets_wrong_is_caught(study, monkeypatch):
    right = consensus._median
    monkeypatch.setattr(
        consensus, "_median", lambda own, item, value, size: right(own, item, 4 - value, size)
    )
    assert "other labels" in failures(raters.analyze(study()[0], design=Design(level="ordinal")))


def test_a_threshold_that_is_too_high_is_caught(study, monkeypatch):
    monkeypatch.setattr(steering, "threshold", lambda scores, rate: float(scores.max()))
    ratings, scores = study()
    assert "too high" in failures(raters.steer(ratings, scores=scores, design=DESIGN))


def test_items_without_a_score_widen_the_miss_rate(study):
    ratings, scores = study(count=400, each=200)
    claim = raters.steer(ratings, scores=scores[::2], design=DESIGN).claim("group/region=islands/miss_rate")
    assert claim.interval[1] > claim.errors / (claim.errors + claim.n) > 0.3


def test_removing_a_note_on_what_was_skipped_fails(study, tmp_path):
    run = raters.analyze(study()[0], design=Design(where={"region": "north"}))
    support.edit_result(folder := support.copy_run(run, tmp_path / "copy"), lambda r: r.update(warnings=[]))
    assert "left out by --where" in failures(folder)
