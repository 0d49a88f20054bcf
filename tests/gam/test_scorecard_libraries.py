"""The tables that optbinning and scorecardpy write, against those libraries' own scores."""

import importlib.util
import sys
import types

import numpy as np
import pandas as pd
import pytest

import proofglass
from proofglass import InputError, gam
from tests.gam.test_scorecards import scores

pytestmark = pytest.mark.filterwarnings("ignore")
HOMES = ["rent", "own", "other", "parent's, free", "0 <= ... < 200 DM", "18-25"]


@pytest.fixture(scope="module")
def people():
    rng, n = np.random.default_rng(0), 1200
    frame = pd.DataFrame(
        {
            "age": rng.integers(18, 70, n).astype(float),
            "ratio": rng.random(n),
            "home": rng.choice(HOMES, n),
            "code": rng.choice([1, 2, 3, 10], n),
        }
    )
    risk = (
        0.1
        + 0.4 * frame.ratio
        + 0.2 * frame.home.isin(HOMES[:2])
        + 0.2 * (frame.age < 30)
        + 0.1 * (frame.code == 2)
    )
    frame.loc[:60, "age"], frame.loc[61:120, "age"], frame.loc[121:180, "age"] = -9, -7, np.nan
    return frame, (rng.random(n) < risk).astype(int)


def optbinning_card(people, special=None, show_digits=8, **options):
    optbinning = pytest.importorskip("optbinning")
    from sklearn.linear_model import LogisticRegression

    frame, bad = people
    process = optbinning.BinningProcess(
        list(frame), categorical_variables=["home", "code"], special_codes=special, max_n_bins=3
    )
    scaling = {"pdo": 20, "odds": 50, "scorecard_points": 600}
    fitted = optbinning.Scorecard(process, LogisticRegression(), "pdo_odds", scaling, **options)
    return fitted.fit(
        frame, bad, metric_special="empirical", metric_missing="empirical", show_digits=show_digits
    )


@pytest.mark.parametrize("arrays", ["pandas", "numpy", "categorical", "list"])
def test_optbinnings_tables_score_as_it_does(arrays, people, tmp_path):
    with pd.option_context("future.infer_string", arrays != "numpy"):
        frame = people[0].astype({"home": object} if arrays == "numpy" else {})
        fitted = optbinning_card((frame, people[1]), [-9, -7])
        expected = pytest.approx(fitted.score(frame))
    convert = {"categorical": pd.Categorical, "list": list}.get(arrays, lambda cell: cell)
    with proofglass.reading(special="-9,-7"):
        for style in ("summary", "detailed"):
            table = fitted.table(style).copy()
            table["Bin"] = pd.Series(
                [c if isinstance(c, str) else convert(c) for c in table.Bin], table.index
            )
            assert scores(table, frame) == expected
            for index in (True, False):
                table.to_csv(tmp_path / "card.csv", index=index)
                assert scores(tmp_path / "card.csv", frame) == expected
        run = gam.explain(tmp_path / "card.csv", frame, threshold=490, rows=range(50, 70))
    assert proofglass.verify(run).ok


def test_binning_tables_with_points_lose_their_totals(people, tmp_path):
    fitted, parts = optbinning_card(people), []
    for name, part in fitted.table().groupby("Variable"):
        table = fitted.binning_process_.get_binned_variable(name).binning_table.build(show_digits=8)
        parts.append(table.assign(Variable=name, Points=[*part.Points, None]))
    for index in (True, False):
        pd.concat(parts).to_csv(tmp_path / "card.csv", index=index)
        assert scores(tmp_path / "card.csv", people[0]) == pytest.approx(fitted.score(people[0]))
    with pytest.raises(InputError, match="a table of bins"):
        gam.load_model(table)


@pytest.mark.parametrize("special", [[-9, -7], {"no file": [-9], "too new": -7}])
def test_special_codes_that_the_table_leaves_out_are_asked_for(special, people):
    fitted, frame = optbinning_card(people, special), people[0]
    with pytest.raises(InputError, match="may be a special code"):
        scores(fitted.table(), frame)
    with pytest.raises(InputError, match="training rows had special codes"):
        scores(fitted.table("detailed"), frame)
    assert scores(fitted.table(), frame[121:]) == pytest.approx(fitted.score(frame[121:]))
    named = {"Special": "Special: -9, -7", "no file": "no file: -9", "too new": "too new (-7)"}
    table = fitted.table().map(lambda cell: named.get(cell, cell) if isinstance(cell, str) else cell)
    for source in (table, fitted):
        assert scores(source, frame) == pytest.approx(fitted.score(frame))


def test_rounded_cuts_and_a_hidden_intercept_never_change_a_decision(people):
    fitted, frame = optbinning_card(people, show_digits=2, intercept_based=True), people[0]
    theirs = fitted.score(frame)
    assert scores(fitted, frame) == pytest.approx(theirs)
    with pytest.raises(InputError, match="keeps the intercept out"):
        gam.load_model(fitted.table())
    table = pd.concat([fitted.table(), pd.DataFrame({"Variable": ["base"], "Points": fitted.intercept_})])
    with proofglass.reading(special="none"):
        ours = np.array(scores(table, frame))
        row = int(np.abs(ours - theirs).argmax())
        between = (ours[row] + theirs[row]) / 2
        with pytest.raises(InputError, match="within the rounding of a cut"):
            gam.explain(table, frame, rows=[row], threshold=between)
        with proofglass.reading(cuts="exact"):
            assert (
                gam.explain(table, frame, rows=[row], threshold=between).table("rows").score[0] == ours[row]
            )


@pytest.fixture
def scorecardpy(monkeypatch):
    """It imports pkg_resources only to find its sample data, and predates pandas' type for text."""
    if importlib.util.find_spec("scorecardpy") is None:
        pytest.skip("needs scorecardpy")
    monkeypatch.setitem(sys.modules, "pkg_resources", types.ModuleType("pkg_resources"))
    with pd.option_context("future.infer_string", False):
        yield importlib.import_module("scorecardpy")


def test_scorecardpys_card_scores_as_it_does(scorecardpy, people, tmp_path):
    from sklearn.linear_model import LogisticRegression

    # scorecardpy applies its own lines for special codes only to a column of integers.
    frame = people[0][["age", "ratio", "home"]].fillna({"age": 40}).astype({"home": object, "age": int})
    frame.loc[200:260, "ratio"] = np.nan
    bins = scorecardpy.woebin(
        frame.assign(bad=people[1]),
        "bad",
        breaks_list={"age": [26, 35], "ratio": [0.125, 0.5]},
        special_values={"age": [-9, -7]},
        no_cores=1,
        ignore_datetime_cols=False,
        check_cate_num=False,
    )
    woe = scorecardpy.woebin_ply(frame, bins, no_cores=1)
    card = scorecardpy.scorecard(bins, LogisticRegression().fit(woe, people[1]), woe.columns)
    assert card["home"].bin.str.contains("%,%").any()
    expected = list(scorecardpy.scorecard_ply(frame, card).score)
    assert scores(card, frame) == expected
    for index, ignore in ((True, True), (True, False), (False, False)):
        pd.concat(card, ignore_index=ignore).to_csv(tmp_path / "card.csv", index=index)
        assert scores(tmp_path / "card.csv", frame) == expected


@pytest.mark.parametrize("options", [{}, {"reverse_scorecard": True}, {"rounding": True}])
def test_an_imported_scorecard_decides_by_its_points_or_its_probabilities(options, people, tmp_path):
    fitted, frame = optbinning_card(people, [-9, -7], **options), people[0]
    frame.to_csv(tmp_path / "train.csv", index=False)
    model, cases = gam.import_model(fitted, tmp_path / "train.csv"), frame[40:200:4]
    rows = gam.explain(model, cases, threshold=490, adverse="below").table("rows")
    assert (list(rows.score), list(rows.adverse)) == (
        pytest.approx(fitted.score(cases)),
        list(fitted.score(cases) <= 490),
    )
    if options.get("rounding"):
        assert model.classes is None  # Rounded points no longer give the probabilities.
        return
    assert list(gam.explain(model, cases).table("rows").prediction) == list(map(str, fitted.predict(cases)))
    for command in (gam.explain, gam.reasons, gam.recourse):
        run = command(model, cases, cutoff=0.4, adverse=1)
        assert proofglass.verify(run).ok
        assert run.claim("outcomes").value["1"] == (fitted.predict_proba(cases)[:, 1] > 0.4).sum()


@pytest.mark.parametrize("reverse", [False, True])
def test_a_scorecards_classes_are_named_in_its_librarys_order(reverse, people):
    fitted, frame = optbinning_card(people, [-9, -7], reverse_scorecard=reverse), people[0]
    model, cases = gam.import_model(fitted, frame, classes=["good", "bad"]), frame[200:240]
    assert list(gam.explain(model, cases).table("rows").prediction) == [
        ("good", "bad")[label] for label in fitted.predict(cases)
    ]
    rows = gam.explain(model, cases, cutoff=0.3, adverse="bad").table("rows")
    assert list(rows.adverse) == list(fitted.predict_proba(cases)[:, 1] > 0.3)
    with pytest.raises(InputError, match="bad or good"):
        gam.explain(model, cases, cutoff=0.3)


def test_weights_of_evidence_in_a_pipeline_give_its_probabilities(people, agrees):
    optbinning = pytest.importorskip("optbinning")
    from sklearn.linear_model import LogisticRegression
    from sklearn.pipeline import make_pipeline

    def fitted(**options):
        binning = optbinning.BinningProcess(
            list(frame)[::-1], categorical_variables=["home", "code"], **options
        )
        return make_pipeline(binning, LogisticRegression()).fit(frame, target)

    frame, target = people
    source = fitted(
        binning_transform_params={"age": {"metric_missing": "empirical"}},
        binning_fit_params={"home": {"cat_cutoff": 0.16}},
    )
    cases = pd.concat([frame[100:200:2], frame[:2].assign(home=["boat", np.nan], code=[7, 1])])
    agrees(gam.import_model(source, frame), cases, source.predict(cases), source.predict_proba(cases))
    with pytest.raises(InputError, match=r"special codes.*Scorecard"):
        gam.import_model(fitted(special_codes=[-9]), frame)
