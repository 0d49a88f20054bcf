import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
from scipy import stats

import proofglass
from proofglass import Measured
from proofglass.core.findings import Findings
from proofglass.core.inputs import Embedded
from proofglass.core.intervals import UNBOUNDED, mean_interval
from proofglass.core.work import start
from tests import support

RNG = np.random.default_rng(0)
BASE, NOISE = RNG.normal(size=200), RNG.normal(size=200) / 10


def scored(values, *, key="item", data=b"", order=slice(None), task="t"):
    mean = mean_interval(values, within=UNBOUNDED)
    claim = Measured(
        id="mean", text="M.", value=mean.value, interval=mean.interval, n=len(values), unit="items"
    )
    keys = np.arange(len(values)) if key == "row" else np.arange(len(values)).astype(str)
    with start(
        "gam", task, inputs={"data": Embedded(".txt", data)}, settings={}, seed=0, out=None, force=False
    ) as work:
        return work.store(
            Findings(title="T", claims=[claim], tables={"rows": {key: keys[order], "score": values[order]}})
        )


def test_pairing_finds_a_shift_that_the_two_intervals_cannot(tmp_path, cli):
    first, second = scored(BASE), scored(BASE + NOISE + 0.05, order=slice(None, None, -1))
    assert cli("diff", first.folder, second.folder, "--out", tmp_path / "diff").status == 0
    run = proofglass.load(tmp_path / "diff")
    assert run.claim("rows/rows/score").interval == pytest.approx(
        tuple(stats.ttest_1samp(NOISE + 0.05, 0).confidence_interval()), rel=0.01
    )
    assert "more than noise" in run.claim("rows/rows/score").text
    assert "could be noise" in run.claim("claim/mean").text
    assert proofglass.verify(run).ok
    support.edit_claim(run.folder, "significant", value=0)
    assert proofglass.verify(run).failures


def test_noise_is_called_noise_and_equal_runs_are_equal():
    assert proofglass.diff(scored(BASE), scored(BASE + NOISE)).claim("significant").value == 0
    assert proofglass.diff(scored(BASE), scored(BASE)).claim("changes").value == 0


def test_positions_in_different_data_are_not_paired_and_other_commands_are_refused():
    run = proofglass.diff(scored(BASE, key="row"), scored(BASE + 1, key="row", data=b"other"))
    found = {claim.id: claim.status for claim in run.claims if "/" in claim.id}
    assert found == {"not_compared/rows": "unknown", "claim/mean": "measured", "rows/rows": "proved"}
    assert run.claim("setup").value == ["input data"]
    with pytest.raises(proofglass.InputError, match="one command"):
        proofglass.diff(scored(BASE), scored(BASE, task="other"))


def stored(tables=None, files=None):
    with start("raters", "t", inputs={}, settings={}, seed=0, out=None, force=False) as work:
        return work.store(Findings(title="T", claims=[], tables=tables or {}), files)


def changed(first, second):
    run = proofglass.diff(first, second)
    assert proofglass.verify(run).ok
    return {claim.id: claim for claim in run.claims if "/" in claim.id}


@pytest.mark.parametrize(
    ("first", "second", "ids"),
    [
        ({"k": ["a", "b"], "text": ["x", None]}, {"k": ["b", "a"], "text": [None, "y"]}, {"rows/t/text"}),
        ({"k": ["a", "b"], "n": [1, 2]}, {"k": ["a", "c"], "n": [1, 2]}, {"rows/t"}),
        ({"k": ["a"], "j": ["b"]}, {"k": ["c"], "j": ["b"]}, {"rows/t"}),
        ({"k": ["a"], "deep": [[[1.0]]]}, {"k": ["a"], "deep": [[[2.0]]]}, {"rows/t/deep"}),
        ({"k": ["a"], "n": [1]}, {"k": ["a"], "n": [1], "more": [2]}, {"rows/t"}),
        ({"x": [0.5, 0.5]}, {"x": [0.5, 0.7]}, {"rows/t", "not_compared/t"}),
        ({"k": ["a", "b"], "x": [np.nan, 1.0]}, {"k": ["b", "a"], "x": [1.0, np.nan]}, set()),
    ],
)
def test_every_kind_of_change_in_a_table_is_found(first, second, ids):
    assert changed(stored({"t": first}), stored({"t": second})).keys() == ids


def test_tables_and_files_that_one_run_lacks_are_found_and_a_logs_order_is_no_change():
    first = stored({"t": pa.table({"k": ["a"]})}, {"calls.jsonl": "1\n2\n", "patch.bin": "a"})
    second = stored({}, {"calls.jsonl": "2\n1\n", "patch.bin": "b", "more.txt": ""})
    assert changed(first, second).keys() == {"rows/t", "file/patch.bin", "file/more.txt"}


def card(path, points):
    path.write_text(f"feature,value,points\nincome,<0,0\nincome,>=0,{points}\n")
    return path


def test_two_imported_models_differ(tmp_path):
    first, second = (proofglass.gam.import_(card(tmp_path / f"{points}.csv", points)) for points in (10, 11))
    assert "terms" in changed(first, second)["file/model.json"].text


def test_a_payout_that_moved_to_another_seller_is_found():
    values = pd.DataFrame({"buyer": ["x", "x"], "dataset": ["a", "b"], "value": [5, 6]})
    buyers = pd.DataFrame({"buyer": ["x"], "budget": [100]})
    first, second = (
        proofglass.market.price(
            values, buyers=buyers, sellers=pd.DataFrame({"dataset": ["a", "b"], "seller": names})
        )
        for names in (["ann", "bo"], ["ann", "cy"])
    )
    assert (
        "1 rows only in the first run and 1 only in the second" in changed(first, second)["rows/payouts"].text
    )


@pytest.mark.parametrize("classes", [2, 3])
def test_a_rise_in_risk_is_a_rise_whichever_class_is_predicted(classes):
    x = np.linspace(-1, 1, 400)
    labels, noise = np.array(["good", "risky", "odd"]), np.random.default_rng(0).logistic(size=400)
    models = [
        proofglass.gam.fit(
            pd.DataFrame(
                {"x": x, "y": labels[np.where(np.arange(400) % 9 < classes - 2, 2, x + noise > bar)]}
            ),
            target="y",
            kind="spline",
        )
        for bar in (2.5, 1.5)
    ]
    found = changed(*(proofglass.gam.explain(model, pd.DataFrame({"x": x})) for model in models))
    assert "rows/rows/probability" not in found
    if classes == 2:
        assert found["rows/rows/probability of risky"].interval[0] > 0
    else:
        assert found["rows/rows/probability of good"].interval[1] < 0


def test_a_bug_in_the_pairing_is_found(monkeypatch):
    monkeypatch.setattr("proofglass.comparison.solve._columns", lambda *_: iter(()))
    assert proofglass.verify(proofglass.diff(scored(BASE), scored(BASE + 1))).failures


def test_a_few_changes_of_any_size_leave_the_mean_change_unknown():
    moved = BASE + (np.arange(200) < 5) * 4
    claim = proofglass.diff(scored(BASE), scored(moved)).claim("rows/rows/score")
    assert (claim.status, claim.value) == ("unknown", pytest.approx(0.1))
