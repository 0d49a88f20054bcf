"""How a table's cells reach a model: categories, amounts, per cents and ids."""

import json
import multiprocessing.process

import numpy as np
import pandas as pd
import pytest
from interpret.glassbox import ExplainableBoostingClassifier
from sklearn import compose, linear_model, pipeline, preprocessing

import proofglass
from proofglass import InputError, gam
from proofglass.core.tables import read_table

pytestmark = pytest.mark.filterwarnings("ignore")
RNG = np.random.default_rng(0)
FRAME = pd.DataFrame(
    {
        "owner": RNG.choice(["yes", "no"], 200),
        "income": RNG.integers(20, 150, 200) * 1000,
        "rate": RNG.integers(3, 25, 200),
    }
)
Y = ((FRAME.owner == "yes") * 3 + FRAME.income / 30_000 - FRAME.rate / 5 + RNG.normal(size=200) > 1.5).astype(
    int
)


def encoded(frame=FRAME, **options):
    encoder = (preprocessing.OneHotEncoder(**{"handle_unknown": "ignore"} | options), ["owner"])
    columns = compose.make_column_transformer(encoder, remainder=preprocessing.StandardScaler())
    return pipeline.make_pipeline(columns, linear_model.LogisticRegression()).fit(frame, Y)


@pytest.fixture(scope="module")
def ebm():
    return ExplainableBoostingClassifier(outer_bags=1, n_jobs=1, max_rounds=50, interactions=0).fit(FRAME, Y)


@pytest.mark.parametrize("spelling", ["Yes", "yes "])
@pytest.mark.parametrize("kind", ["pipeline", "ebm", "format 1"])
def test_a_near_miss_that_changes_a_decision_stops_until_a_reading_is_chosen(
    kind, spelling, ebm, agrees, tmp_path
):
    source, path = ebm if kind == "ebm" else encoded(), tmp_path / "model.json"
    gam.save_model(gam.import_model(source, FRAME), path)
    if kind == "format 1":
        stored = json.loads(path.read_text())
        stored["features"] = [
            {key: f[key] for key in ("name", "domain", "categories")} for f in stored["features"]
        ]
        path.write_text(
            json.dumps({k: v for k, v in stored.items() if k not in ("threshold", "trials")} | {"format": 1})
        )
    asked = FRAME.assign(owner=FRAME.owner.replace("yes", spelling))
    differs = source.predict(asked) != source.predict(FRAME)
    message = (
        f'"{spelling}" is an unseen category.*the category "yes".*{differs.sum()} of 200.*categories="exact"'
    )
    with pytest.raises(InputError, match=message):
        gam.explain(path, asked)
    agrees(path, asked[~differs], source.predict(asked[~differs]), source.predict_proba(asked[~differs]))
    with proofglass.reading(categories="exact"):
        exact = agrees(path, asked, source.predict(asked), source.predict_proba(asked))
    with proofglass.reading(categories="loose"):
        loose = agrees(path, asked, source.predict(FRAME), source.predict_proba(FRAME))
    assert proofglass.verify(exact).ok
    assert proofglass.verify(loose).ok


def test_a_near_miss_that_the_source_would_refuse_has_one_reading(agrees):
    source = encoded(handle_unknown="error")
    agrees(
        gam.import_model(source, FRAME), FRAME.assign(owner=FRAME.owner.str.upper()), source.predict(FRAME)
    )


def test_na_in_a_file_is_missing_as_pandas_reads_it(agrees, tmp_path):
    frame = FRAME.assign(owner=FRAME.owner.replace("yes", np.nan))
    frame.to_csv(tmp_path / "from_r.csv", na_rep="NA", index=False)
    source = encoded(frame)
    agrees(
        gam.import_model(source, frame),
        tmp_path / "from_r.csv",
        source.predict(frame),
        source.predict_proba(frame),
    )


def test_money_is_a_number_to_an_ebm_and_to_fit(ebm, agrees):
    money = FRAME.assign(income=FRAME.income.map("${:,}".format))
    agrees(ebm, money, ebm.predict(FRAME), ebm.predict_proba(FRAME))
    plain, dressed = (gam.fit(frame.assign(y=Y), target="y", kind="spline") for frame in (FRAME, money))
    pd.testing.assert_frame_equal(plain.table("holdout"), dressed.table("holdout"))
    with pytest.raises(InputError, match=r"it is in GBP, and the model was fitted on \$"):
        gam.explain(dressed, FRAME.assign(income=FRAME.income.map("£{:,}".format)))


def test_per_cents_are_scored_only_by_a_model_fitted_on_fractions(ebm, agrees):
    signed, fractions = FRAME.assign(rate=FRAME.rate.map("{}%".format)), FRAME.assign(rate=FRAME.rate / 100)
    with pytest.raises(InputError, match=r'column "rate": it has per cent signs.*from 3 to 24'):
        gam.explain(ebm, signed, rows=[0])
    source = encoded(fractions)
    agrees(gam.import_model(source, fractions), signed, source.predict(fractions))
    with pytest.raises(InputError, match="fitted on per cents"):
        gam.explain(gam.fit(signed.assign(y=Y), target="y", kind="spline"), FRAME)


def test_an_id_is_no_feature_unless_it_is_kept_and_the_run_does_not_hold_it(cli, tmp_path):
    frame = FRAME.assign(
        id=np.arange(200) * 7 + 1000, name=[f"Marked {k}" for k in range(200)], y=[0] * 100 + [1] * 100
    )
    run = gam.fit(frame, target="y", kind="spline")
    assert gam.load_model(run).names == tuple(FRAME)
    assert run.claim("auroc").value < 0.8
    assert list(pd.read_parquet(run.path("inputs/data.parquet"))) == [*FRAME, "y"]
    assert proofglass.verify(run).ok
    frame.rename(columns={"id": "id, old"}).to_csv(tmp_path / "data.csv", index=False)
    options = ("--target", "y", "--kind", "spline", "--keep", "id, old", "--out", tmp_path / "run")
    assert cli("gam", "fit", tmp_path / "data.csv", *options).status == 0
    assert gam.load_model(tmp_path / "run").names == (*FRAME, "id, old")


@pytest.mark.parametrize(
    ("changes", "options", "message"),
    [
        ({"y": [f"class {k % 30}" for k in range(200)]}, {}, "30 classes are more than 20"),
        (
            {"rate": ["ten", *[1, 2] * 99, 3]},
            {},
            'row 1, column "rate": "ten" is not a number.*`categorical`',
        ),
        ({}, {"bags": 2}, "`bags`"),
        ({}, {"drop": ["rate"], "categorical": ["rate"]}, "is dropped"),
    ],
)
def test_fit_says_what_is_wrong(changes, options, message):
    with pytest.raises(InputError, match=message):
        gam.fit(FRAME.assign(y=Y).assign(**changes), target="y", kind="spline", **options)


def test_fit_starts_no_process_unless_workers_are_allowed(monkeypatch):
    def refuse(*arguments, **options):
        raise AssertionError("a process was started")

    monkeypatch.setattr(multiprocessing.process.BaseProcess, "start", refuse)
    monkeypatch.setattr("os.cpu_count", lambda: 4)
    frame = pd.DataFrame({"a": RNG.integers(0, 2, 26_000), "y": RNG.integers(0, 2, 26_000)})
    assert gam.fit(frame, target="y", bags=2).claim("training_rows").value > 20_000


def test_bands_are_not_taken_for_numbers():
    bands = pd.DataFrame({"savings": ["< 100 DM"] * 8 + ["> 1000 DM", "101 - 500 DM"]})
    assert not read_table(bands).looks_numeric("savings")
    assert read_table(pd.DataFrame({"level": ["<5"] * 9 + ["7"]})).looks_numeric("level")
