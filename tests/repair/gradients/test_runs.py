"""The demo, the command line, saved networks, and forgeries that `verify` must catch."""

from pathlib import Path

import numpy as np
import pytest
import torch

import proofglass
from proofglass.models.loading import weights_sha256
from proofglass.models.patch import Dense, Patch
from proofglass.models.patch_file import load_patch, pack, patch_bytes, unpack
from proofglass.repair import gradients as g
from tests.repair.gradients.helpers import Residual, gradient, mlp, patched, seeded
from tests.support import copy_run, edit_claim, edit_json, edit_result, edit_table


@pytest.fixture(scope="module")
def run():
    model, inputs, held_out = mlp(2, 8, 1, seed=3), torch.randn(20, 2), torch.randn(30, 2)
    rules = [g.Bounds(feature=0, low=0.1), g.Monotone(feature=1, over=g.Box(low=[-1, -1], high=[1, 1]))]
    return g.edit(model, inputs, rules, held_out=held_out, held_out_targets=held_out.sum(dim=1))


def test_the_demo_proves_a_box_and_verifies():
    demo = proofglass.demo("gradients")
    assert "2 over a whole box" in demo.claim("constraints").text and proofglass.verify(demo).ok
    assert demo.table("points")["slack_before"].min() < 0


def test_held_out_rows_that_are_inputs_are_left_out_of_the_cost():
    model, inputs, fresh = mlp(2, 8, 1, seed=3), torch.randn(50, 2), torch.randn(40, 2)
    rules = [g.Bounds(feature=0, low=0.1)]
    run = g.edit(model, inputs, rules, held_out=torch.cat([inputs, fresh]).double())
    drift = (patched(model, run)(fresh) - model(fresh)).abs().mean().item()
    assert run.claim("held_out/drift").value == pytest.approx(drift, rel=1e-4)
    assert run.claim("held_out/drift").n == 40 and "50 of the held-out rows" in run.warnings[0]
    few = g.edit(model, inputs, rules, held_out=torch.cat([inputs, fresh[:9]]))
    assert few.claim("held_out/drift").remedy == "Give at least 21 more." and proofglass.verify(few).ok


def weaken_patch(folder):
    patch = load_patch(folder)
    changes = {name: Dense(change.delta * 0.999) for name, change in patch.changes.items()}
    (folder / "patch.safetensors").write_bytes(patch_bytes(Patch(**{**vars(patch), "changes": changes})))
    edit_result(folder)


def one_cell(rows):
    rows[:] = [{**rows[0], "axis": -1}]


@pytest.mark.parametrize(
    "forge",
    [
        weaken_patch,
        lambda folder: edit_claim(folder, "constraints", text="Every constraint holds everywhere."),
        lambda folder: edit_claim(folder, "held_out/rmse/after", value=0.01),
        lambda folder: edit_table(folder, "points", lambda rows: rows[3].update(slack_after=9.0)),
        lambda folder: edit_table(folder, "held_out", lambda rows: rows.pop()),
        lambda folder: edit_table(folder, "cells", lambda rows: rows.pop()),
        lambda folder: edit_table(folder, "cells", one_cell),
        lambda folder: edit_json(folder, "report.json", lambda report: report["sections"].pop(1)),
    ],
)
def test_verify_catches_a_forgery(run, forge, tmp_path):
    folder = copy_run(run, tmp_path / "run")
    assert proofglass.verify(folder).ok
    forge(folder)
    assert proofglass.verify(folder).failures


def test_a_saved_network_is_the_module_at_any_batch_size(tmp_path):
    model, inputs = seeded(Residual), torch.randn(5, 2, 6, 6)
    g.save_network(model, inputs[:1], tmp_path / "net.safetensors")
    loaded = g.load_network(tmp_path / "net.safetensors")
    assert torch.equal(gradient(loaded, inputs), gradient(model, inputs))
    assert weights_sha256(loaded) == weights_sha256(model)


def test_a_saved_network_can_call_only_listed_operations(tmp_path):
    path = tmp_path / "net.safetensors"
    g.save_network(mlp(2, 4, 1), torch.randn(3, 2), path)
    header, tensors = unpack("network", path, "")
    header["steps"][0][0] = "load"
    path.write_bytes(pack("network", header, tensors))
    with pytest.raises(proofglass.InputError, match="damaged"):
        g.load_network(path)


@pytest.fixture
def folder(tmp_path):
    model = mlp(2, 16, 1, seed=3)
    g.save_network(model, torch.randn(3, 2), tmp_path / "net.safetensors", features=["heat", "load"])
    rows = np.random.default_rng(0).normal(size=(30, 3))
    np.savetxt(tmp_path / "data.csv", rows, delimiter=",", header="heat,load,wear", comments="")
    return tmp_path


def repair(cli, folder, rest, model="net.safetensors"):
    head = f'model = "{model}"\ninputs = "data.csv"\nheld_out = "data.csv"\ntarget = "wear"\n'
    (folder / "spec.toml").write_text(head + rest)
    return cli("repair", "gradients", folder / "spec.toml", "--out", folder / "run")


@pytest.mark.parametrize("training", ["", "[train]\nsteps = 20\n"])
def test_repair_apply_and_revert_a_saved_network(cli, folder, training):
    rule = (
        '[[constraints]]\nkind = "bounds"\nfeature = "heat"\nlow = 0.2\nover = {heat = [-1, 1], load = 0.5}\n'
    )
    base, new, back = (folder / f"{name}.safetensors" for name in ("net", "new", "back"))
    original = base.read_bytes()
    assert repair(cli, folder, training + rule).status == 0
    assert cli("verify", folder / "run").status == 0
    assert cli("patch", "apply", folder / "run", "--model", base, "--out", base).status == 2
    assert cli("patch", "apply", folder / "run", "--model", base, "--out", new).status == 0
    line = torch.stack([torch.linspace(-1, 1, 999), torch.full((999,), 0.5)], dim=1)
    assert gradient(g.load_network(new), line)[:, 0].min() >= 0.2
    assert cli("patch", "revert", new, "--out", back).status == 0
    assert weights_sha256(g.load_network(back)) == weights_sha256(g.load_network(base))
    assert base.read_bytes() == original and "2.weight" in cli("patch", "show", folder / "run").out


@pytest.mark.parametrize(
    ("rule", "message"),
    [
        ('kind = "monotonic"', 'Did you mean "monotone"'),
        ('kind = "monotone"\nfeature = "heet"', 'Did you mean "heat"'),
        ('kind = "monotone"\nfeature = "heat"\nincreasin = true', 'Did you mean "increasing"'),
        ('kind = "monotone"\nfeature = "heat"\nover = {heat = [0, 1]}', "leaves out load"),
        ('kind = "monotone"\nfeature = "heat"\nat = [30]', "no input row 30"),
        ('kind = "bounds"\nfeature = "heat"\nlow = 2\nhigh = 1', "low must be below high"),
        ('kind = "bounds"\nfeature = "heat"\nlow = nan', "NaN"),
        ('kind = "invariant"\ndirection = [1, 2, 3]', "needs 2 finite numbers"),
        ('kind = "keep_labels"', "no classes"),
    ],
)
def test_a_bad_spec_is_explained(cli, folder, rule, message):
    done = repair(cli, folder, f"[[constraints]]\n{rule}\n")
    assert done.status == 2 and message in done.err and "spec.toml" in done.err


def test_saved_feature_names_make_the_order_of_columns_irrelevant(cli, folder):
    model = mlp(2, 16, 1, seed=3)
    g.save_network(model, torch.randn(3, 2), folder / "net.safetensors", features=["load", "heat"])
    assert repair(cli, folder, '[[constraints]]\nkind = "bounds"\nfeature = "heat"\nlow = 1\n').status == 0
    rows = torch.tensor(np.loadtxt(folder / "data.csv", delimiter=",", skiprows=1)[:, [1, 0]]).float()
    assert gradient(patched(model, proofglass.load(folder / "run")), rows)[:, 1].min() >= 1


def test_the_example_in_the_manual_runs(capsys):
    manual = (Path(__file__).parents[3] / "docs" / "gradients.md").read_text()
    exec(manual.split("```python")[1].split("```")[0], {})
    assert "1 at the given inputs only, and 1 over a whole box" in capsys.readouterr().out


def test_a_pickle_is_never_loaded(cli, folder):
    torch.save(mlp(2, 4, 1), folder / "net.pt")
    done = repair(cli, folder, '[[constraints]]\nkind = "keep_labels"\n', model="net.pt")
    assert done.status == 2 and "save_network" in done.err
