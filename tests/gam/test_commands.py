"""The commands as a user runs them: from a CSV file to a verified report."""

import json
import shutil

import numpy as np
import pandas as pd
import pytest
from sklearn import metrics

import proofglass
from proofglass import InputError, gam
from tests import support
from tests.browser import open_page


@pytest.fixture(scope="module")
def files(loans, tmp_path_factory):
    folder = tmp_path_factory.mktemp("loans")
    loans.drop(columns="risk").to_csv(folder / "train.csv", index=False)
    loans[:40].assign(case=[f"{k:03}" for k in range(40)]).to_csv(folder / "new.csv", index=False)
    for name, pairs in (("paired", 3), ("plain", 0)):
        run = gam.fit(folder / "train.csv", target="status", interactions=pairs, bags=1)
        shutil.copy(run.path("model.json"), folder / f"{name}.json")
    (folder / "words.csv").write_text(
        "feature,code,text\nincome,R1,Too little to spare\ndebt,R1,\nage,R2,Age\nregion,R3,Region\n"
    )
    return folder


@pytest.mark.parametrize("kind", ["ebm", "spline", "nam"])
@pytest.mark.parametrize("task", ["binary", "classes", "number"])
def test_every_kind_learns_and_reports_what_scikit_learn_measures(kind, task, loans):
    target = {
        "binary": loans.status,
        "classes": pd.qcut(loans.risk, 3, labels=list("abc")),
        "number": loans.risk,
    }[task]
    data = loans.drop(columns=["risk", "status"]).assign(y=target)
    run = gam.fit(data, target="y", kind=kind, **({"bags": 1, "interactions": 0} if kind == "ebm" else {}))
    held = run.table("holdout")
    if task == "number":
        claim, theirs = run.claim("r2"), metrics.r2_score(held.truth, held.score)
    elif task == "binary":
        claim, theirs = run.claim("auroc"), metrics.roc_auc_score(held.truth, held.score)
    else:
        claim, theirs = (
            run.claim("accuracy"),
            (held.iloc[:, 2:].idxmax(axis=1) == "score " + held.truth).mean(),
        )
    assert claim.value == pytest.approx(theirs)
    assert claim.value > 0.7
    assert proofglass.verify(run).ok
    assert proofglass.verify(gam.explain(run, data[:10], tolerance=1 if task == "number" else None)).ok


def test_fit_explain_verify_and_export(files, tmp_path, cli):
    assert (
        cli(
            "gam",
            "fit",
            files / "train.csv",
            "--target",
            " Status",
            "--bags",
            1,
            "--interactions",
            1,
            "--out",
            tmp_path / "fit",
        ).status
        == 0
    )
    done = cli(
        "gam",
        "explain",
        tmp_path / "fit/model.json",
        files / "new.csv",
        "--id",
        "case",
        "--out",
        tmp_path / "why",
        "--json",
    )
    assert json.loads(done.out) == json.loads((tmp_path / "why/result.json").read_text())
    assert cli("verify", tmp_path / "why").status == 0
    rows = proofglass.load(tmp_path / "why").table("rows")
    assert {"row", "prediction", "score", "sufficient", "contrastive", "status"} <= set(rows)
    assert rows.id[7] == "007"
    assert cli("export", tmp_path / "why", "--out", tmp_path / "why.xlsx").status == 0
    assert pd.read_excel(tmp_path / "why.xlsx", "rows", dtype=str).id[7] == "007"


@pytest.mark.parametrize(
    "command",
    [
        ["plan"],
        ["examine", "--feature", "region", "--decreasing", "debt"],
        [
            "count",
            "new.csv",
            "--rows",
            "0-1",
            "--shap",
            "--probability",
            "0.9",
            "--precision",
            "0.05",
            "--measure",
            "data",
        ],
        ["reasons", "new.csv", "--adverse", "bad", "--wording", "words.csv", "--id", "case", "--top", "2"],
        ["recourse", "new.csv", "--adverse", "bad", "--options", "2"],
    ],
)
def test_each_command_writes_a_report_and_verifies(command, files, tmp_path, cli, monkeypatch):
    monkeypatch.chdir(files)
    done = cli("gam", command[0], "plain.json", *command[1:], "--out", tmp_path / "run")
    assert (done.status, done.out.splitlines()[-1].endswith("report.html")) == (0, True), done.err
    assert cli("verify", tmp_path / "run").status == 0


def test_a_spreadsheets_copy_gives_the_same_reasons(files, tmp_path):
    clean = gam.explain(files / "paired.json", files / "new.csv").table("rows")
    frame = pd.read_csv(files / "new.csv", keep_default_na=False, na_values=[""]).iloc[:, ::-1]
    frame = frame.assign(region=" " + frame.region.str.lower()).rename(columns=str.upper)
    (tmp_path / "saved.csv").write_text(
        "Applicants für Mai\n\n" + frame.to_csv(sep=";", decimal=",", index=False), "cp1252"
    )
    pd.testing.assert_frame_equal(
        gam.explain(files / "paired.json", tmp_path / "saved.csv").table("rows"), clean
    )


def test_unseen_categories_are_counted_and_text_among_numbers_is_an_error(files, loans):
    frame = loans[:9].astype({"income": object})
    frame.loc[2, "income"], frame.loc[[3, 4], "region"] = "52k", "Mars"
    with pytest.raises(InputError, match='row 3, column "income": "52k" is not a number'):
        gam.explain(files / "paired.json", frame)
    run = gam.explain(files / "paired.json", frame, rows=range(3, 9))
    assert run.claim("unseen_categories").value == 2
    assert any('"Mars" at row 4' in warning for warning in run.warnings)
    assert proofglass.verify(run).ok


@pytest.mark.parametrize("scale", ["probability", "score"])
def test_rows_that_disagree_with_production_get_no_reason(scale, files, loans):
    score = gam.explain(files / "paired.json", loans[:20]).table("rows").score
    live = (1 / (1 + np.exp(score)) if scale == "probability" else score).round(5)
    live[3], live[8] = live[3] / 2 + 0.26, np.nan
    run = gam.explain(files / "paired.json", loans[:20].assign(live=live), scores="live")
    rows = run.table("rows")
    assert list(rows.row[rows.status == "disagrees"]) == list(rows.row[rows.sufficient.isna()]) == [3, 8]
    codes = gam.reasons(files / "paired.json", loans[:20].assign(live=live), scores="live", adverse="good")
    assert list(codes.table("disagreements").row) == [3, 8]
    assert not {3, 8} & set(codes.table("reasons").row)
    assert proofglass.verify(run).ok
    assert proofglass.verify(codes).ok


def test_the_wording_must_cover_every_feature(files):
    words = pd.read_csv(files / "words.csv")[:-1]
    with pytest.raises(proofglass.InputError, match="no code covers region"):
        gam.reasons(files / "plain.json", files / "new.csv", wording=words, adverse="bad")


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["explain", "plain.json", "words.csv"], "no column"),
        (["explain", "absent.json", "new.csv"], "absent.json"),
        (["explain", "new.csv", "plain.json"], "feature"),
        (["explain", "model.pkl", "new.csv"], "pickle"),
        (["explain", "plain.json", "new.csv", "--adverse", "bda"], 'Did you mean "bad"'),
        (["explain", "plain.json", "new.csv", "--cutoff", "30"], "between 0 and 1"),
        (["explain", "plain.json", "new.csv", "--check", "incme"], 'Did you mean "income"'),
        (["explain", "plain.json", "new.csv", "--rows", "40"], "rows 0 to 39"),
        (["fit", "train.csv", "--target", "statsu"], 'Did you mean "status"'),
        (["fit", "train.csv", "--target", "debt"], "target is empty"),
        (["examine", "plain.json", "--increasing", "region"], "no order"),
    ],
)
def test_bad_input_is_named_and_leaves_nothing(arguments, message, files, tmp_path, cli, monkeypatch):
    monkeypatch.chdir(files)
    done = cli("gam", *arguments, "--out", tmp_path / "run")
    assert (done.status, message in done.err, (tmp_path / "run").exists()) == (2, True, False), done.err


def at(test, **changes):
    """Return a forgery of the first row that passes the test."""

    def forge(rows):
        row = next(row for row in rows if test(row))
        row.update({name: change(row) for name, change in changes.items()})

    return forge


ALL = ["income", "age", "debt", "region"]
FORGERIES = {
    "shorter": (
        "explain",
        "rows",
        at(
            lambda r: r["sufficient"],
            sufficient=lambda r: r["sufficient"][:-1],
            sufficient_at_least=lambda r: r["sufficient_at_least"] - 1,
        ),
    ),
    "longer": (
        "explain",
        "rows",
        at(lambda r: len(r["sufficient"]) < 4, sufficient=lambda r: ALL, sufficient_at_least=lambda r: 4),
    ),
    "other": (
        "explain",
        "rows",
        at(lambda r: len(r["sufficient"]) == 2, sufficient=lambda r: ["age", "region"]),
    ),
    "no flip": (
        "explain",
        "rows",
        at(lambda r: True, contrastive=lambda r: [], flip_to=lambda r: [], contrastive_at_least=lambda r: 0),
    ),
    "outside": (
        "explain",
        "rows",
        at(lambda r: r["contrastive"] == ["income"] and r["prediction"] == "bad", flip_to=lambda r: ["1e9"]),
    ),
    "prediction": ("explain", "rows", at(lambda r: r["prediction"] == "bad", prediction=lambda r: "good")),
    "proposed": (
        "explain",
        "rows",
        at(
            lambda r: not r["proposed"],
            proposed=lambda r: True,
            counterexample=lambda r: [],
            counterexample_values=lambda r: [],
        ),
    ),
    "dropped": ("explain", "rows", list.pop),
    "shap": ("explain", "shap", at(lambda r: True, age=lambda r: r["age"] + 1e-6)),
    "share": (
        "count",
        "rows",
        at(lambda r: r["high"] < 0.9, low=lambda r: r["low"] + 0.05, high=lambda r: r["high"] + 0.05),
    ),
    "cheaper": (
        "recourse",
        "options",
        at(lambda r: r["cost"], cost=lambda r: r["cost"] / 2, cost_at_least=lambda r: r["cost"] / 2),
    ),
    "none": (
        "recourse",
        "options",
        at(lambda r: r["cost"], status=lambda r: "none", cost=lambda r: None, features=lambda r: []),
    ),
    "order": (
        "reasons",
        "reasons",
        at(
            lambda r: len(r["codes"]) > 1,
            **{n: lambda r, n=n: r[n][::-1] for n in ("codes", "texts", "shortfalls")},
        ),
    ),
    "sufficient": ("reasons", "reasons", at(lambda r: True, sufficient=lambda r: not r["sufficient"])),
    **{
        proof: (
            "examine",
            "findings",
            at(lambda r: True, holds=lambda r: True, proof=lambda r, proof=proof: proof),
        )
        for proof in ("constant term", "constant outcome", "reachable sums")
    },
    "witness": ("examine", "findings", at(lambda r: True, second=lambda r: r["first"])),
}


@pytest.fixture(scope="module", params=["plain", "paired"])
def runs(request, files):
    model, data = (
        gam.load_model(files / f"{request.param}.json"),
        pd.read_csv(files / "new.csv", keep_default_na=False),
    )
    return {
        "explain": gam.explain(model, data, check=["age"]),
        "count": gam.count(model, data[:3], precision=0.01, samples=1000),
        "recourse": gam.recourse(model, data[:5]),
        "reasons": gam.reasons(model, data[:20], adverse="bad"),
        "examine": gam.examine(model, features=["income"]),
    }


@pytest.mark.parametrize("name", FORGERIES)
def test_a_forged_table_fails_on_its_own_evidence_even_with_new_hashes(name, runs, tmp_path):
    task, table, forge = FORGERIES[name]
    folder = support.copy_run(runs[task], tmp_path / "run")
    assert proofglass.verify(folder).ok
    support.edit_table(folder, table, forge)
    failures = proofglass.verify(folder).failures
    assert [failure for failure in failures if not failure.startswith("Claim") and "malformed" not in failure]


def test_a_changed_claim_decision_model_or_data_fails(runs, tmp_path):
    def shift(model):
        model["intercept"][0] += 1e-6

    def edit_data(folder):
        data = pd.read_parquet(folder / "inputs/data.parquet")
        data.assign(income=data.income + 5).to_parquet(folder / "inputs/data.parquet")
        support.edit_result(folder)

    forgeries = [
        lambda folder: support.edit_claim(folder, "sufficient", value=1.0),
        lambda folder: support.edit_claim(folder, "outcomes", text="Nobody was refused."),
        lambda folder: support.edit_result(folder, lambda result: result["settings"].update(cutoff=0.9)),
        lambda folder: support.edit_json(folder, "inputs/model.json", shift),
        edit_data,
    ]
    for number, forge in enumerate(forgeries):
        folder = support.copy_run(runs["explain"], tmp_path / str(number))
        forge(folder)
        assert proofglass.verify(folder).failures, number


def test_the_demo_ends_by_naming_a_report_that_works_offline(tmp_path, cli):
    done = cli("demo", "--out", tmp_path / "demo")
    assert done.out.splitlines()[-1].split() == ["Report:", str(tmp_path / "demo/report.html")]
    moved = shutil.move(tmp_path / "demo", tmp_path / "moved")
    assert cli("verify", moved).status == 0
    with open_page(tmp_path / "moved/report.html") as opened:
        assert "What would change it" in opened.page.inner_text("body")
        assert (opened.requests, opened.errors) == ([], [])


def test_german_credit_is_proved_minimal(public_data):
    path = public_data("tabular/german_credit.csv")
    run = gam.explain(gam.fit(path, target="default", bags=1, interactions=20), path, rows=range(60))
    assert set(run.table("rows").status) == {"proved"}
    assert proofglass.verify(run).ok


def test_import_returns_a_run_in_python_that_verifies_without_the_frame(files, loans):
    run = gam.import_(files / "plain.json", loans[:50], classes=["no", "yes"])
    assert run.claim("features").value == 4
    assert proofglass.verify(run).ok
    shap = gam.explain(run, loans[:50]).table("shap")
    assert shap[ALL].mean().to_numpy() == pytest.approx(0, abs=1e-9)  # These rows are its background now.
    assert gam.load_model(run).classes == ("no", "yes")


@pytest.mark.parametrize(("table", "column"), [("rows", "score"), ("shap", "a")])
def test_a_forged_number_fails_however_small_the_models_scores_are(table, column, tmp_path):
    card = pd.DataFrame({"feature": "a", "value": ["no", "yes"], "points": [1e-11, 3e-11]})
    run = gam.explain(card, pd.DataFrame({"a": ["no", "yes"]}), threshold=2e-11, time_limit=np.inf)
    folder = support.copy_run(run, tmp_path / "run")
    assert proofglass.verify(folder).ok
    support.edit_table(folder, table, at(lambda r: True, **{column: lambda r: 2 * r[column]}))
    assert f'of "{column}"' in proofglass.verify(folder).failures[0]


def test_a_sampled_share_is_listed_as_replayed_and_a_counted_one_is_not(runs):
    is_sampled = runs["count"].claim("share").status == "measured"
    assert ("share" in proofglass.verify(runs["count"]).replayed) == is_sampled
