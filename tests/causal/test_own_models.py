"""Asking a user's own model, against that model's own outputs."""

import joblib
import numpy as np
import pandas as pd
import pytest
from scipy import special
from sklearn.compose import make_column_selector, make_column_transformer
from sklearn.ensemble import HistGradientBoostingClassifier
from sklearn.impute import SimpleImputer
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder, StandardScaler

import proofglass
from proofglass import InputError, causal
from proofglass.causal.demo import draw, simulate
from tests import support
from tests.causal.test_answers import BARS, verified

EDGES = [("age", "drug"), ("drug", "pressure"), ("age", "ill"), ("drug", "ill"), ("pressure", "ill")]


@pytest.fixture(scope="module")
def data():
    rng = np.random.default_rng(0)
    age = rng.normal(size=1500)
    drug = rng.random(1500) < special.expit(age / 2)
    pressure = rng.normal(size=1500) - drug
    ill = rng.random(1500) < special.expit(age + 1.5 * pressure)
    return pd.DataFrame(
        {
            "patient_id": [f"P{row}" for row in range(1500)],
            "age": np.where(rng.random(1500) < 0.05, np.nan, (60 + 10 * age).round()),
            "drug": np.where(drug, "Yes", "No"),
            "pressure": pressure.round(3),
            "ill": np.where(ill, "yes", "no"),
        }
    )


def pipeline(numbers):
    scaled = make_pipeline(SimpleImputer(), StandardScaler())
    return make_pipeline(
        make_column_transformer((scaled, numbers), (OneHotEncoder(), ["drug"])), LogisticRegression()
    )


def test_a_pipeline_answers_with_its_own_probabilities(data, tmp_path, cli):
    model = pipeline(["age"]).fit(data[["drug", "age"]], data.ill)
    run = verified(causal.ask(model, data, graph=EDGES, set={"drug": "yes"}, target="ill"))
    rows, theirs = run.table("rows"), model.predict_proba(data.assign(drug="Yes"))[:, 1]
    known = rows.status == "measured"
    assert known.mean() > 0.98
    assert list(rows.counterfactual[known]) == pytest.approx(theirs[known])
    assert list(rows.factual) == pytest.approx(model.predict_proba(data)[:, 1])
    assert list(rows.patient_id) == list(data.patient_id)
    support.edit_table(
        folder := support.copy_run(run, tmp_path / "run"), "rows", lambda rows: rows[0].update(factual=0)
    )
    assert proofglass.verify(folder).failures

    joblib.dump(model, tmp_path / "model.joblib")
    data.to_csv(tmp_path / "data.csv", sep=";", decimal=",", index=False)
    (tmp_path / "graph.txt").write_text("\n".join(map(" -> ".join, EDGES)))
    words = [
        "causal",
        "ask",
        tmp_path / "model.joblib",
        tmp_path / "data.csv",
        "--graph",
        tmp_path / "graph.txt",
    ]
    words += ["--set", "drug=yes", "--out", tmp_path / "asked"]
    refused = cli(*words)
    assert (refused.status, "--trust-model" in refused.err) == (2, True)
    assert cli(*words, "--trust-model").status == cli("verify", tmp_path / "asked").status == 0
    assert proofglass.load(tmp_path / "asked").claim("change").value == pytest.approx(
        run.claim("change").value
    )


def test_a_frames_categories_reach_the_model(data):
    typed = data.astype({"drug": "category"})
    model = HistGradientBoostingClassifier(max_iter=5).fit(typed[["age", "drug"]], typed.ill)
    run = verified(causal.ask(model, typed, graph=EDGES, set={"drug": "No"}, rows=[4], label="no"))
    changed = typed.assign(drug=pd.Categorical(["No"] * len(typed), ["No", "Yes"]))
    theirs = model.predict_proba(changed[["age", "drug"]])[4, 0]
    assert run.claim("counterfactual").interval == pytest.approx((theirs, theirs))


def test_a_function_from_a_file(data, tmp_path, cli):
    (tmp_path / "risk.py").write_text(
        "def risk(rows):\n    return rows.age.fillna(60) / 200 + 0.1 * (rows.drug == 'No')\n"
    )
    data.to_csv(tmp_path / "data.csv", index=False)
    (tmp_path / "graph.txt").write_text("\n".join(map(" -> ".join, EDGES)))
    words = [
        "causal",
        "ask",
        f"python:{tmp_path}/risk.py:risk",
        tmp_path / "data.csv",
        "--graph",
        tmp_path / "graph.txt",
    ]
    words += ["--set", "drug=Yes", "--min-support", "1", "--out", tmp_path / "run"]
    assert "--features" in cli(*words).err
    assert cli(*words, "--features", "age,drug").status == cli("verify", tmp_path / "run").status == 0
    assert proofglass.load(tmp_path / "run").claim("change").value == pytest.approx(
        -0.1 * (data.drug == "No").mean()
    )


def test_features_in_the_way_are_named_and_priced(data):
    model = pipeline(["age", "pressure"]).fit(data[["age", "drug", "pressure"]], data.ill)
    run = verified(causal.ask(model, data, graph=EDGES, set={"drug": "yes"}, target="ill"))
    assert (run.claim("counterfactual").status, run.claim("in_the_way").value) == ("unknown", ["pressure"])
    assert run.claim("auroc_cost").interval[0] > 0.05
    assert verified(causal.ask(run, data, set={"drug": "yes"})).claim("counterfactual").status == "measured"
    assert (
        "--target"
        in verified(causal.ask(model, data, graph=EDGES, set={"drug": "yes"})).claim("accuracy_cost").remedy
    )


@pytest.mark.parametrize(
    ("model", "features", "words"),
    [
        (lambda rows: rows.age.fillna(0), ["age"], "is no probability"),
        (lambda rows: [0.5], ["age"], "for 1,500 rows"),
        (lambda rows: np.full((len(rows), 2), 0.3), ["age"], "do not sum to 1"),
        (lambda rows: rows.weight, ["age"], "it raised AttributeError"),
        (lambda rows: rows, ["patient_id"], "no observed node"),
        (lambda rows: rows, ["ill"], "that is the target"),
        (lambda rows: pd.Series(0.5, rows.index + 1), ["age"], "the index that it returns"),
        (lambda rows: special.expit(rows.age - rows.age.mean()).fillna(0), ["age"], "rows that come with it"),
        (lambda rows: (rows.age.fillna(0) / 200).sort_values().to_numpy(), ["age"], "rows that come with it"),
        (
            lambda rows: (
                pd.get_dummies(rows, drop_first=True).reindex(columns=["drug_Yes"], fill_value=0) / 2
            ),
            ["drug"],
            "rows that come with it",
        ),
        (StandardScaler(), ["age"], "no predict_proba"),
    ],
)
def test_what_is_no_model_of_the_graphs_nodes_is_refused(model, features, words, data):
    with pytest.raises(InputError, match=words):
        causal.ask(model, data, graph=EDGES, set={"drug": "Yes"}, features=features, target="ill")


@pytest.fixture(scope="module")
def numbers(data):
    return data.dropna().assign(drug=1 * (data.drug == "Yes"), sick=1 * (data.ill == "yes"))


def agrees(model, rows, theirs, **options):
    run = causal.ask(model, rows, graph=EDGES, set={"drug": 1}, target="ill", min_support=1, **options)
    ours = run.table("rows").counterfactual
    return np.abs(ours - np.asarray(theirs)).max() < 1e-6


@pytest.mark.parametrize("library", ["lightgbm", "xgboost"])
def test_boosted_trees_get_their_columns_in_their_own_order(library, numbers):
    module = pytest.importorskip(library)
    model = module.LGBMClassifier(verbose=-1) if library == "lightgbm" else module.XGBClassifier()
    model.set_params(n_estimators=5, n_jobs=1).fit(numbers[["drug", "age"]], numbers.sick)
    theirs = model.predict_proba(numbers[["drug", "age"]].assign(drug=1))[:, 1]
    for each in (model, model.booster_ if library == "lightgbm" else model.get_booster()):
        assert agrees(each, numbers, theirs)
        assert agrees(each, numbers, theirs, features=["age", "drug"])
        with pytest.raises(InputError, match="it was fitted on drug and age"):
            agrees(each, numbers, theirs, features=["pressure", "drug"])


def test_the_results_of_statsmodels(numbers):
    models = pytest.importorskip("statsmodels.api")
    formula = models.Logit.from_formula("sick ~ C(drug) + age", numbers).fit(disp=0)
    plain = models.Logit(numbers.sick, models.add_constant(numbers[["drug", "age"]])).fit(disp=0)
    for model in (formula, formula.predict, plain):
        assert agrees(model, numbers, formula.predict(numbers.assign(drug=1)))


def test_columns_that_a_pipeline_drops_are_not_in_the_way(numbers):
    model = pipeline(["age"]).fit(numbers.drop(columns=["ill", "sick"]), numbers.ill)
    assert agrees(model, numbers, model.predict_proba(numbers.assign(drug=1))[:, 1])


def test_what_a_function_returns_is_read_by_its_labels(numbers):
    def risk(rows):
        return special.expit((rows.age - 60) / 10 - rows.drug)

    theirs, features = risk(numbers.assign(drug=1)), ["age", "drug"]
    for function, label in [
        (lambda rows: pd.DataFrame({1: risk(rows), 0: 1 - risk(rows)}), 1),
        (lambda rows: pd.DataFrame({1: risk(rows), 0: 1 - risk(rows)}), None),
        (lambda rows: pd.DataFrame({"yes": risk(rows), "no": 1 - risk(rows)})[::-1], "yes"),
        (lambda rows: risk(rows).sort_values(), None),
        (lambda rows: np.c_[1 - risk(rows), risk(rows)], "yes"),
        (lambda rows: risk(rows).to_numpy(), "yes"),
    ]:
        assert agrees(function, numbers, theirs, features=features, label=label)
    with pytest.raises(InputError, match="does not name its classes"):
        agrees(risk, numbers, theirs, features=features, label="no")


def test_classes_are_not_called_probabilities(data):
    model = pipeline(["age"]).fit(data[["drug", "age"]], data.ill)
    run = verified(causal.ask(model.predict, data, graph=EDGES, set={"drug": "Yes"}, min_support=1))
    assert 'the share of rows that the model classes as "yes"' in run.claim("counterfactual").text
    assert list(run.table("rows").factual) == list(model.predict(data) == "yes")


def test_a_bottleneck_network_on_images(tmp_path):
    torch = pytest.importorskip("torch")
    rows = simulate(300, 0)
    np.save(tmp_path / "images.npy", draw(rows, 0))

    class Encoder(torch.nn.Module):
        """Green ink is the colour, and blue the bar."""

        def forward(self, images):
            return torch.sigmoid(20 * images[:, 1:].amax((2, 3)) - 8)

    head = torch.nn.Sequential(torch.nn.Linear(2, 1), torch.nn.Dropout(0.5), torch.nn.Sigmoid())
    head[0].weight.data, head[0].bias.data = torch.tensor([[1.0, 2.0]]), torch.tensor([-1.0])
    network = causal.Bottleneck(Encoder(), head, ["colour", "bar"])
    given = {"graph": BARS, "images": tmp_path / "images.npy", "target": "label"}
    run = verified(causal.ask(network, rows[["label"]], set={"colour": 1}, **given))
    assert list(run.table("rows").counterfactual) == pytest.approx(special.expit(2 * rows.bar))
    assert head.training
    blocked = verified(causal.ask(network, rows[["label"]], set={"digit": 1}, **given))
    assert blocked.claim("in_the_way").value == ["bar"]
    assert blocked.claim("log_loss_cost").value > 0


def test_a_bottleneck_that_leans_on_soft_scores_is_told_so(data):
    network = causal.Bottleneck(
        lambda rows: special.expit((rows.age.fillna(60) - 60) / 10),
        lambda concepts: concepts.old,
        ["old"],
        ["age"],
    )
    run = verified(causal.ask(network, data, graph=[("old", "ill")], set={"old": "yes"}))
    assert run.claim("counterfactual").value == 1
    assert list(run.table("rows").factual) == list(1.0 * (data.age > 60))
    assert any("soft scores" in warning for warning in run.warnings)


@pytest.mark.parametrize("numbers", [["age", "pressure"], make_column_selector(dtype_include="number")])
def test_the_estimator_gives_a_pipeline_its_columns_less_the_barred_ones(numbers, data):
    concepts = data[["age", "drug", "pressure"]]
    ours = causal.CausalClassifier(EDGES, ["drug"], pipeline(numbers)).fit(concepts, data.ill)
    theirs = pipeline(["age"]).fit(concepts, data.ill)
    assert ours.predict_proba(concepts) == pytest.approx(theirs.predict_proba(concepts))
    found = ours.counterfactual(concepts[:5], {"drug": "Yes"}, draws=5)
    assert list(found.counterfactual) == pytest.approx(
        theirs.predict_proba(concepts[:5].assign(drug="Yes"))[:, 1]
    )
