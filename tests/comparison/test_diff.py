import numpy as np
import pytest
from scipy import stats

import proofglass
from proofglass import Measured
from proofglass.core.findings import Findings
from proofglass.core.inputs import Embedded
from proofglass.core.intervals import mean_interval
from proofglass.core.work import start
from tests import support

RNG = np.random.default_rng(0)
BASE, NOISE = RNG.normal(size=200), RNG.normal(size=200) / 10


def scored(values, *, key="item", data=b"", order=slice(None), task="t"):
    mean = mean_interval(values)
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
        tuple(stats.ttest_1samp(NOISE + 0.05, 0).confidence_interval())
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
    assert [claim.id for claim in run.claims if "/" in claim.id] == ["claim/mean"]
    assert run.claim("setup").value == ["input data"]
    with pytest.raises(proofglass.InputError, match="one command"):
        proofglass.diff(scored(BASE), scored(BASE, task="other"))
