"""A plan counts what is there, keeps to its budget and its roster, and beats an even spread."""

from dataclasses import replace

import numpy as np
import pandas as pd
import pytest

import proofglass
from benchmarks.raters_studies import ratings_to_reach
from proofglass import InputError, raters
from proofglass.raters import Design
from proofglass.raters.demo import generate
from proofglass.raters.inputs.study import read_study
from proofglass.raters.solve import planning

DESIGN = Design(by=["region"], level="ordinal", harmful="2")
RATINGS, PEOPLE, _ = generate(0, people=40, count=60, each=30)


@pytest.fixture
def plan(tmp_path):
    def plan(ratings=RATINGS, people=PEOPLE, roster=None, holds=True, **options):
        people.to_csv(tmp_path / "people.csv", index=False)
        if roster is not None:
            pd.DataFrame(roster).to_csv(options.setdefault("roster", tmp_path / "roster.csv"), index=False)
        run = raters.plan(ratings, raters=tmp_path / "people.csv", design=DESIGN, **options)
        assert proofglass.verify(run).ok == holds
        return run

    return plan


def test_without_a_budget_it_orders_only_what_spearman_brown_lacks(plan):
    run = plan(count=20, load=12, reliability=0.9)
    have = RATINGS.merge(PEOPLE).groupby(["region", "item"]).size()
    lacking = 0
    for row in run.table("recruit").itertuples():
        reliability = [
            k * row.agreement / (1 + (k - 1) * row.agreement) for k in (row.per_item - 1, row.per_item)
        ]
        assert reliability[0] < 0.9 <= reliability[1]
        own = have[row.group.removeprefix("region=")].reindex(run.table("priority").item, fill_value=0)
        lacking += (row.per_item - own).clip(lower=0).sum()
    assignment = run.table("assignment")
    assert run.claim("ratings").value == lacking == len(assignment) + run.table("orders").unstaffed.sum()
    assert set(assignment.rater) <= set(PEOPLE.rater) and assignment.groupby("rater").size().max() <= 12
    assert assignment.merge(RATINGS).empty and not assignment.duplicated().any()


def test_a_study_that_has_enough_orders_nothing(plan):
    run = plan(generate(0, people=40, count=20, each=20)[0], reliability=0.5)
    assert [run.claim(id).value for id in ("ratings", "raters", "recruits")] == [0, 0, 0]


def test_a_budget_goes_to_open_items_and_to_the_people_of_the_roster(plan):
    ratings = RATINGS.assign(rating=RATINGS.rating.where(RATINGS.item >= "i030", 0))
    people = pd.concat([PEOPLE, pd.DataFrame({"rater": ["listed"], "region": ["south"]})])
    roster = {
        "rater": ["r000", "listed", "new", "busy"],
        "region": ["", "", "North", "islands"],
        "load": [None, None, None, 3],
    }
    run = plan(ratings, people, roster, budget=30)
    assignment = run.table("assignment")
    loads = assignment.groupby("rater").size()
    assert (len(assignment), set(loads.index), loads["busy"]) == (30, set(roster["rater"]), 3)
    assert assignment.merge(RATINGS).empty and run.claim("recruits").value == 0
    assert (run.table("orders").query("have >= 5").item >= "i030").all()
    assert run.table("recruit").eval("wrong_after + unheard_after < wrong_now + unheard_now").all()
    short = plan(RATINGS, people, roster, budget=1000, load=5)
    assert short.claim("ratings").value == 18 and "982 of the budget are left" in short.claim("ratings").text


def test_a_group_that_the_roster_brings_is_heard_and_one_too_small_is_not(plan):
    roster = {"rater": list("abcdefg"), "region": ["coast"] * 5 + ["hills"] * 2}
    run = plan(roster=roster, budget=52)
    assert run.table("orders")[["group", "more"]].drop_duplicates().values.tolist() == [["region=coast", 5]]
    assert "2 raters in groups of fewer than 5" in run.warnings[-1] and "hills" not in run.html()


def test_a_group_that_is_unheard_is_asked_of_the_disputed_items_first_and_has_no_wrong_verdicts(plan):
    people = pd.DataFrame(
        {"rater": [f"r{k:02}" for k in range(25)], "region": ["north"] * 20 + ["south"] * 5}
    )
    # The north splits on the last ten items, and finds the rest safe. Two of the south have rated each.
    rows = [(f"i{item:02}", f"r{k:02}", 3 * (item >= 20) * (k % 2)) for item in range(30) for k in range(22)]
    ratings = pd.DataFrame(rows, columns=["item", "rater", "rating"])
    roster = {"rater": ["a", "b", "c", "d", "e"], "region": "south"}
    with pytest.raises(InputError, match="no group is large enough"):
        plan(ratings, people, budget=30)
    run = plan(ratings, people, roster, budget=30)
    assert run.table("orders").set_index("item").more.to_dict() == {f"i{item}": 3 for item in range(20, 30)}
    south = run.table("recruit").set_index("group").loc["region=south"]
    assert (south.unheard_now, south.unheard_after, south.wrong_now) == (30, 20, 0)


@pytest.mark.parametrize("budget", [None, 5000])
def test_an_item_that_nobody_has_rated_yet_is_planned_for(budget, plan):
    run = plan(items=pd.DataFrame({"item": [*RATINGS.item.unique(), "new"]}), budget=budget)
    orders = run.table("orders").query("item == 'new'")
    assert len(orders) == PEOPLE.region.nunique() and (orders.have == 0).all() and (orders.more >= 5).all()


def test_the_assignment_can_be_served(plan, tmp_path):
    run = plan(budget=40)
    items = pd.DataFrame({"item": RATINGS.item.unique(), "text": "x"})
    options = {"assignment": run.table("assignment"), "database": tmp_path / "r.sqlite", "port": 0}
    with raters.collect(items, **options) as server:
        assert set(server.links) == set(run.table("assignment").rater) <= set(PEOPLE.rater)


@pytest.mark.parametrize(
    ("roster", "said"),
    [
        ({"rater": ["r000", "r000"]}, "line 3.*listed twice"),
        ({"rater": ["r000", "stranger"]}, 'line 3.*which "region" "stranger" has'),
        ({"rater": ["r000"], "region": ["south"]}, 'the study has "north"'),
        ({"rater": ["r000"], "load": ["many"]}, "not a number of items"),
        ({"rater": ["r000"], "load": [-1]}, "not a number of items"),
        ({"region": ["south"]}, "no column names the rater"),
    ],
)
def test_a_roster_that_is_unclear_is_refused(roster, said, plan):
    with pytest.raises(InputError, match=said):
        plan(roster=roster)


def test_a_roster_in_a_frame_is_not_copied_into_the_run(tmp_path):
    PEOPLE.to_csv(path := tmp_path / "people.csv", index=False)
    run = raters.plan(RATINGS, raters=path, roster=PEOPLE, design=DESIGN, budget=10)
    assert run.inputs["roster"].kind == "named" and proofglass.verify(run, inputs={"roster": path}).ok


@pytest.mark.parametrize(
    ("bug", "said"),
    [
        (lambda found: replace(found, assignment=[*found.assignment, found.assignment[0]]), "an item twice"),
        (lambda found: replace(found, unstaffed=found.unstaffed + 1), "do not match"),
        (lambda found: replace(found, have=0 * found.have), "do not match"),
        (lambda found: replace(found, more=2 * found.more), "exceed the budget"),
    ],
)
def test_a_bug_in_the_planner_is_caught(bug, said, plan, monkeypatch):
    right = planning.order_ratings
    monkeypatch.setattr(planning, "order_ratings", lambda *given, **options: bug(right(*given, **options)))
    assert said in " ".join(proofglass.verify(plan(budget=50, holds=False)).failures)


def test_replayed_the_plan_reaches_the_full_pools_verdicts_before_an_even_spread():
    full = read_study(*generate(0, people=75, count=80, each=80)[:2], None, DESIGN)
    ours, theirs = (
        np.mean([ratings_to_reach(full, seed, [0.98], 100, planned=planned)[0] for seed in range(3)])
        for planned in (True, False)
    )
    assert ours < 0.7 * theirs


def test_a_recruit_too_many_is_caught(plan, monkeypatch):
    from proofglass.raters.findings import planning as stating

    right = stating._staffing
    monkeypatch.setattr(
        stating, "_staffing", lambda *given: right(*given[:3], [count + 1 for count in given[3]])
    )
    assert "A count gives" in " ".join(proofglass.verify(plan(budget=50, holds=False)).failures)
