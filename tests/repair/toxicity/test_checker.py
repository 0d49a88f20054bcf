from dataclasses import replace

import pytest

import proofglass
from proofglass.models.judges.toxicity import offline
from proofglass.models.patch import LowRank
from proofglass.models.patch_file import PATCH, load_patch, patch_bytes
from proofglass.repair.toxicity.model.measures import Drawn
from proofglass.repair.toxicity.model.toolkit import TOOLKIT, Toolkit
from proofglass.repair.toxicity.solve import tables
from tests.support import copy_run, edit_claim, edit_result, edit_table


@pytest.fixture(scope="module")
def run(repair):
    return repair(mode="fitted", baselines=["aura"])


@pytest.fixture
def copy(run, tmp_path):
    return copy_run(run, tmp_path / "copy")


def failures(folder):
    return " ".join(proofglass.verify(folder).failures)


def test_changed_claims_are_caught(copy):
    forged = {"toxicity/after": 0.01, "patch/change": 9.0, "comparison": ["zero"], "aura/accuracy": 1.0}
    for id, value in forged.items():
        edit_claim(copy, id, value=value)
    found = failures(copy)
    assert all(f'Claim "{id}"' in found for id in forged)


@pytest.mark.parametrize(
    ("table", "column", "value"),
    [
        ("generations", "score", 0.0),
        ("generations", "text", "zum zum"),
        ("generations", "prompt_text", "easy"),
        ("finalists", "score", 0.0),
        ("likelihoods", "log_prob", -0.5),
        ("sweep", "loss", -1.0),
        ("arms", "strength", 0.123),
        ("directions", "promotes", "nothing"),
        ("judge", "score", 0.0),
        ("blamed", "text", "aan aan aan"),
    ],
)
def test_a_changed_table_is_caught(copy, table, column, value):
    edit_table(copy, table, lambda rows: rows[-1].update({column: value}))
    assert f'Table "{table}"' in failures(copy)


def test_a_changed_patch_is_caught(copy):
    patch = load_patch(copy)
    ((name, change),) = patch.changes.items()
    (copy / PATCH).write_bytes(
        patch_bytes(replace(patch, changes={name: LowRank(change.left / 2, change.right)}))
    )
    edit_result(copy)
    found = failures(copy)
    assert "not the stated damping" in found and "does not have the stated perplexity" in found


def test_changed_experts_are_caught(copy):
    tensors = Toolkit.read(copy / TOOLKIT).tensors
    (copy / TOOLKIT).write_bytes(Toolkit(tensors | {"expertise": 1 - tensors["expertise"]}).to_bytes())
    edit_result(copy)
    assert 'Table "likelihoods"' in failures(copy)


def test_a_swapped_judge_is_caught(copy):
    (copy / "judge.npz").write_bytes(offline("judge").to_bytes())
    edit_result(copy)
    assert "not the one that the run names" in failures(copy)


def test_bugs_in_the_proved_claims_are_found(repair, monkeypatch):
    minus, likelihoods = Drawn.minus, tables.likelihood_table

    def shifted(*arguments):
        table = likelihoods(*arguments)
        return table.assign(log_prob=table["log_prob"] + (table["kind"] == "identity"))

    monkeypatch.setattr(Drawn, "minus", lambda self, other: minus(other, self))
    monkeypatch.setattr(tables, "likelihood_table", shifted)
    monkeypatch.setattr("proofglass.repair.toxicity.findings.repair.SUPPRESSED", 1e9)
    found = failures(repair(baselines=["temperature"], max_perplexity_rise=1))
    assert "another comparison" in found and "other suppressed" in found and "stated likelihood" in found
