"""Reason codes that can go in a letter, and recourse that a person can follow."""

import tomllib

import numpy as np
import pandas as pd
import pytest
from interpret.glassbox import ExplainableBoostingClassifier
from scipy import stats
from sklearn import compose, ensemble, linear_model, pipeline, preprocessing

import proofglass
from proofglass import InputError, gam
from tests import support

pytestmark = pytest.mark.filterwarnings("ignore")
SAVINGS = ["none", "little", "some", "rich"]


def verified(run):
    assert (found := proofglass.verify(run)).ok, found
    return run


@pytest.fixture(scope="module")
def people():
    rng, count = np.random.default_rng(0), 500
    frame = pd.DataFrame(
        {
            "age": rng.integers(18, 70, count),
            "months": rng.integers(4, 60, count),
            "income": rng.lognormal(10, 0.5, count).round(-2),
            "rate": rng.uniform(0, 0.3, count).round(3),
            "term": rng.choice([12, 24, 36, 60], count),
            "foreign": rng.choice(["yes", "no"], count, p=[0.97, 0.03]),
            "savings": rng.choice(SAVINGS, count, p=[0.5, 0.3, 0.15, 0.05]),
        }
    )
    risk = (
        (40 - frame.age) / 15 + frame.months / 20 - frame.income / 20_000 + 8 * frame.rate + frame.term / 40
    )
    risk += 4 * (frame.foreign == "yes") - frame.savings.map(SAVINGS.index) * 0.7 - 6.3
    return frame, (risk + rng.logistic(size=count) / 2 > 0).astype(int)


@pytest.fixture(scope="module")
def sources(people):
    def behind_steps(final):
        encoder = preprocessing.OneHotEncoder(sparse_output=False)
        steps = compose.make_column_transformer(
            (encoder, ["foreign", "savings"]), remainder=preprocessing.StandardScaler()
        )
        return pipeline.make_pipeline(steps, final).fit(*people)

    return {
        "logistic": behind_steps(linear_model.LogisticRegression(C=100)),
        "trees": behind_steps(ensemble.GradientBoostingClassifier(n_estimators=40)),
        "ebm": ExplainableBoostingClassifier(interactions=0, outer_bags=1, max_rounds=60, n_jobs=1).fit(
            *people
        ),
    }


@pytest.fixture(scope="module")
def models(sources, people):
    return {
        name: each if name == "ebm" else gam.import_model(each, people[0]) for name, each in sources.items()
    }


@pytest.mark.parametrize("reference", ["average", "passing"])
def test_codes_are_the_factors_that_fall_furthest_below_the_reference(reference, sources, models, people):
    frame, steps, line = people[0], *sources["logistic"]
    parts = pd.DataFrame(steps.transform(frame) * line.coef_, columns=steps.get_feature_names_out())
    parts = pd.DataFrame({name: parts.filter(like=f"__{name}").sum(axis=1) for name in frame})
    scores = parts.sum(axis=1) + line.intercept_[0]
    compared = (
        parts
        if reference == "average"
        else parts.loc[scores[scores <= 0].nlargest(-(-sum(scores <= 0) // 10)).index]
    )
    rows = verified(gam.reasons(models["logistic"], frame, adverse=1, reference=reference)).table("reasons")
    assert list(rows.row) == list(np.flatnonzero(scores > 0))
    for row in rows.itertuples():
        below = (parts.loc[row.row] - compared.mean()).nlargest(4)
        below = below[below > 1e-9]
        assert (list(row.codes), list(row.shortfalls)) == (list(below.index), pytest.approx(list(below)))
    # Nearly everyone is foreign, so it is no one's main reason, though it is the strongest feature.
    assert not any(codes[0] == "foreign" for codes in rows.codes)


CARD = pd.DataFrame(
    [
        (name, value, points * (value == "yes"))
        for name, points in zip("abcde", (4, 4, 6, 6, 9), strict=True)
        for value in ("no", "yes")
    ],
    columns=["feature", "value", "points"],
)
EVERYONE = pd.DataFrame([dict.fromkeys("abcde", value) for value in ("no", "yes")])


def codes(case, groups, **options):
    words = pd.DataFrame(
        [(name, group, group.lower()) for group in groups for name in group.lower()],
        columns=["feature", "code", "text"],
    )
    case = pd.DataFrame([{name: "yes" if name in case else "no" for name in "abcde"}])
    options = {"background": EVERYONE, "wording": words, "adverse": "below", "threshold": 20} | options
    return verified(gam.reasons(CARD, case, **options))


def test_a_group_ranks_by_its_worst_member_and_ties_go_by_the_wording():
    assert list(codes("e", ["AB", "D", "C", "E"]).table("reasons").codes[0]) == ["D", "C", "AB"]


def test_codes_are_sufficient_once_they_alone_keep_the_case_below_the_threshold():
    for top, listed, sufficient in ((1, ["D"], False), (2, ["D", "C"], True)):
        row = codes("e", ["AB", "D", "C", "E"], top=top).arrow("reasons").to_pylist()[0]
        assert (row["codes"], row["sufficient"]) == (listed, sufficient)


def test_a_group_that_helped_on_the_whole_is_not_listed():
    assert list(codes("e", ["ABE", "C", "D"]).table("reasons").codes[0]) == ["C", "D"]


def test_a_protected_feature_is_found_inside_a_group_only_where_it_harmed():
    assert codes("", ["AB", "C", "D", "E"], protected=["a"]).claim("protected").value == 1
    assert codes("a", ["AC", "B", "D", "E"], protected=["a"]).claim("protected").value == 0
    assert codes("", ["AB", "C", "D", "E"], protected=["a"], top=3).claim("protected").value == 0


def test_a_case_better_than_the_average_gets_no_code_and_is_counted():
    run = codes("abcd", ["ABCDE"], threshold=25)
    assert (run.claim("without_codes").value, len(run.table("reasons").codes[0])) == (1, 0)


def test_declined_cases_alone_are_no_average_applicant():
    assert codes("e", ["AB", "C", "D", "E"], background=None).claim("codes").status == "unknown"
    assert gam.reasons(CARD, EVERYONE, adverse="below", threshold=20).claim("codes").status == "proved"
    with pytest.raises(InputError, match="no row of it passes"):
        codes("e", ["ABCDE"], background=None, reference="passing")


def test_a_gate_fails_on_a_protected_reason_and_the_letters_export(models, people, tmp_path, cli):
    gam.save_model(models["trees"], tmp_path / "model.json")
    people[0][:30].assign(case=[f"{k:03}" for k in range(30)]).to_csv(tmp_path / "cases.csv", index=False)
    (tmp_path / "plan.toml").write_text(
        '[[step]]\nname = "letters"\ncommand = "gam reasons"\narguments = ["model.json", "cases.csv"]\n'
        'options = { adverse = "1", protected = "age", top = 2, id = "case" }\nrequire.protected = { max = 0 }\n'
    )
    assert cli("run", tmp_path / "plan.toml", "--out", tmp_path / "dossier").status == 1
    run = proofglass.load(tmp_path / "dossier/steps/letters")
    assert run.claim("protected").value == sum("age" in codes for codes in run.table("reasons").codes) > 0
    assert cli("export", run.folder, "--out", tmp_path / "out").status == 0
    letters = pd.read_csv(tmp_path / "out/letters.csv", dtype=str)
    assert list(letters) == ["row", "id", "code_1", "text_1", "code_2", "text_2", "protected"]
    assert (
        list(letters.code_1) == [codes[0] for codes in run.table("reasons").codes] and len(letters.id[0]) == 3
    )
    folder = support.copy_run(run, tmp_path / "forged")
    support.edit_table(folder, "reasons", lambda rows: [row.update(protected=[]) for row in rows])
    assert "other protected features" in proofglass.verify(folder).failures[0]


def proposals(run, frame):
    """Return the rows that got a change, as they were and as they would be, and the changes."""
    options = run.table("options").dropna(subset="cost")
    before = frame.iloc[options.row].reset_index(drop=True)
    after = before.astype(object)
    for k, option in enumerate(options.itertuples()):
        after.loc[k, list(option.features)] = list(option.after)
    assert len(options) > 3
    return before, after.astype(before.dtypes), options


KINDS = pytest.mark.parametrize("kind", ["logistic", "trees", "ebm"])


@KINDS
def test_values_have_their_columns_precision_and_lie_within_the_data(kind, sources, models, people):
    frame = people[0]
    run = verified(gam.recourse(models[kind], frame[:40], adverse=1, options=2, protected=["age"]))
    before, after, options = proposals(run, frame)  # A whole number with a fraction would not convert.
    assert not sources[kind].predict(after).any() and (after.age == before.age).all()
    assert all(len(text) <= 6 for texts in options.after for text in texts)
    assert (
        after.rate.equals(after.rate.round(3)) and (after.income % (1 if kind == "ebm" else 100) == 0).all()
    )
    assert all(
        after[name].between(frame[name].min(), frame[name].max()).all()
        for name in ("months", "income", "rate")
    )
    assert kind == "ebm" or set(after.term) <= set(frame.term)


@KINDS
def test_a_move_costs_the_share_of_applicants_that_it_passes(kind, models, people):
    frame, rules = people[0], {"frozen": ["foreign", "savings", "term"]}
    before, after, options = proposals(gam.recourse(models[kind], frame[:40], adverse=1, rules=rules), frame)
    ranks = [
        stats.percentileofscore(frame[name], after[name], "mean")
        - stats.percentileofscore(frame[name], before[name], "mean")
        for name in ("age", "months", "income", "rate")
    ]
    assert list(options.cost) == pytest.approx(np.abs(ranks).sum(axis=0) / 100, abs=0.02)


@KINDS
def test_a_margin_relative_limits_a_cap_and_an_order_all_hold(kind, sources, models, people):
    features = {
        "income": {"max_rise": "25%", "direction": "up"},
        "months": {"max_fall": 12},
        "savings": {"order": SAVINGS, "direction": "up", "max_rise": 1},
    }
    rules = {"protected": ["age", "foreign"], "margin": 0.1, "max_changes": 2, "features": features}
    run = verified(gam.recourse(models[kind], people[0][:50], adverse=1, cutoff=0.45, rules=rules))
    before, after, options = proposals(run, people[0])
    assert sources[kind].predict_proba(after)[:, 1].max() <= 0.35 and options.features.map(len).max() == 2
    assert (after.income / before.income).between(1, 1.25).all() and (
        before.months - after.months
    ).max() <= 12
    assert set(after.savings.map(SAVINGS.index) - before.savings.map(SAVINGS.index)) == {0, 1}
    assert after[["age", "foreign"]].equals(before[["age", "foreign"]]) and not run.warnings


def test_without_rules_it_is_no_advice_and_writes_rules_that_work(models, people, tmp_path):
    run = verified(gam.recourse(models["trees"], people[0][:20], adverse=1, out=tmp_path / "run"))
    page = run.path("report.html").read_text()
    assert "not advice" in run.warnings[0] and "Option 1: change" not in page and "would differ if" in page
    text = run.path("rules.toml").read_text()
    assert tomllib.loads(text)["protected"] == ["age", "foreign"]
    advice = verified(gam.recourse(models["trees"], people[0][:20], adverse=1, rules=run.path("rules.toml")))
    assert "rules.toml" not in advice.files and not {"age", "foreign"} & set(
        advice.table("options").features.explode()
    )
    every_line = text[text.index("protected =") :].replace('# max_fall = "20%"', "").split("[features", 1)
    rules = tomllib.loads(every_line[0] + "[features" + every_line[1].replace("\n# ", "\n"))
    assert len(gam.recourse(models["trees"], people[0][:20], adverse=1, rules=rules).table("options"))


def test_a_cards_open_ends_close_at_the_applicants_that_are_given(tmp_path):
    card = pd.DataFrame({"feature": "income", "value": ["<20", "20-89", "90+"], "points": [0, 3, 9]})
    table, options = pd.DataFrame({"income": range(10, 60)}), {"threshold": 5, "adverse": "below"}
    assert list(gam.recourse(card, table[:1], **options).table("options").after[0]) == ["90"]
    assert (
        verified(gam.recourse(card, table[:1], background=table, **options)).claim("no_recourse").value == 1
    )
    wider = {"features": {"income": {"max": 95}}}
    assert (
        gam.recourse(card, table[:1], background=table, rules=wider, **options).claim("no_recourse").value
        == 0
    )
    run = verified(gam.recourse(card, table, rows=[0], threshold=2, adverse="below"))
    assert run.table("options").cost[0] == pytest.approx(10 / 50)


@pytest.mark.parametrize(
    ("rules", "message"),
    [
        ({"margin": 0.6}, "never gives"),
        ({"max_changes": 0}, "max_changes"),
        ({"protected": ["agee"]}, 'Did you mean "age"'),
        ({"features": {"income": {"max_rise": "a lot"}}}, "is no limit"),
        ({"features": {"income": {"direction": "up", "max_fall": 5}}}, "forbids"),
        ({"features": {"income": {"order": [1, 2]}}}, "their own order"),
        ({"features": {"savings": {"direction": "up"}}}, "without an order"),
        ({"features": {"savings": {"order": ["none", "none"]}}}, "twice"),
        ({"features": {"savings": {"order": ["none", "plenty"]}}}, "no category"),
    ],
)
def test_faulty_rules_are_refused(rules, message, models, people):
    with pytest.raises(InputError, match=message):
        gam.recourse(models["logistic"], people[0][:2], adverse=1, rules=rules)
