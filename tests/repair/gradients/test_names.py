"""Inputs go by name. The network is heat minus load, so a mix-up shows as a patch that changes nothing."""

import numpy as np
import pandas as pd
import pytest
import torch

import proofglass
from proofglass.repair import gradients as g
from proofglass.repair.gradients.model.problem import load_problem
from tests.repair.gradients.helpers import gradient, patched

ROWS = np.random.default_rng(0).integers(1, 99, (12, 2)) / 100
FRAME = pd.DataFrame({"id": range(12), "load": ROWS[:, 1], "note": "MARKED", "heat": ROWS[:, 0]})
RULE = 'kind = "monotone"\nfeature = "load"'
OTHER_ORDER = 'features = ["load", "heat"]'


def module():
    model = torch.nn.Sequential(torch.nn.Linear(2, 1)).eval()
    model[0].weight.data = torch.tensor([[1.0, -1.0]])
    return model


@pytest.fixture
def spec(tmp_path):
    def run(keys="", rule=RULE, saved=("heat", "load"), frame=FRAME, inputs="data.csv"):
        g.save_network(module(), torch.rand(3, 2), tmp_path / "net.safetensors", features=saved)
        frame.to_csv(tmp_path / "data.csv", index=False)
        np.save(tmp_path / "data.npy", ROWS)
        text = f'model = "net.safetensors"\ninputs = "{inputs}"\n{keys}\n[[constraints]]\n{rule}\n'
        (tmp_path / "spec.toml").write_text(text)
        return g.run_spec(tmp_path / "spec.toml")

    return run


def assert_load_was_mended(run):
    model = module()
    model[0].bias.data = g.load_network(run.path("inputs/model.safetensors")).get_parameter("0.bias").data
    heat, load = gradient(patched(model, run), torch.rand(1, 2))[0].tolist()
    assert load >= 0 and heat > 0.1
    np.testing.assert_allclose(load_problem(run.path("inputs/problem.safetensors")).inputs, ROWS)
    assert proofglass.verify(run).ok and not run.warnings


@pytest.mark.parametrize(
    "options",
    [
        {},
        {"keys": OTHER_ORDER},
        {"keys": OTHER_ORDER, "rule": RULE + "\nover = {load = [0, 1], heat = [0, 2]}"},
        {"keys": 'features = ["LOAD", "Heat"]'},
        {"keys": 'features = ["heat", "load"]', "saved": ()},
        {"keys": 'features = ["heat", "load"]', "saved": ("x0", "x1")},
        {"inputs": "data.npy"},
        {
            "frame": FRAME.assign(
                heat=[f"${x:.2f}" for x in ROWS[:, 0]], load=[f"{x:.0%}" for x in ROWS[:, 1]]
            )
        },
    ],
)
def test_a_spec_finds_the_inputs_by_name(spec, options):
    assert_load_was_mended(spec(**options))


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"saved": ()}, "keeps no names.*`features`"),
        ({"keys": 'features = ["load", "id"]'}, 'the network takes "heat", "load"'),
        ({"keys": 'features = ["heat", "id"]'}, 'puts "id" where the network takes the column "load"'),
        ({"keys": 'features = ["load", "load"]'}, "twice"),
        ({"keys": 'target = "heat"'}, "also an input"),
        ({"keys": OTHER_ORDER, "inputs": "data.npy"}, "data.npy.*by position"),
        ({"keys": OTHER_ORDER, "rule": 'kind = "monotone"\nfeature = 0'}, "constraint 1.*by position"),
        ({"keys": OTHER_ORDER, "rule": 'kind = "invariant"\ndirection = [1, 0]'}, "by position"),
        ({"keys": OTHER_ORDER, "rule": RULE + "\nover = {low = [0, 0], high = [1, 2]}"}, "by position"),
        ({"keys": 'norm = "l1"\nreference = "data.csv"'}, "reference.*no effect"),
        ({"frame": FRAME.assign(heat=["warm", *ROWS[1:, 0]])}, 'line 2, column "heat".*not a number'),
    ],
)
def test_a_spec_whose_inputs_are_in_doubt_is_refused(spec, options, message):
    with pytest.raises(proofglass.InputError, match=message):
        spec(**options)


def test_two_currencies_are_not_one_input(spec, tmp_path):
    FRAME.assign(heat="€5").to_csv(tmp_path / "test.csv", index=False)
    with pytest.raises(proofglass.InputError, match="one unit"):
        spec('held_out = "test.csv"', frame=FRAME.assign(heat="$5"))


def test_frames_are_read_by_name_in_python(tmp_path):
    rule = [g.Monotone(feature="load")]
    run = g.edit(module(), FRAME, rule, features=["heat", "load"], held_out=FRAME[["heat", "load"]] / 2)
    assert_load_was_mended(run)
    assert not any(b"MARKED" in path.read_bytes() for path in run.folder.rglob("*") if path.is_file())
    g.save_network(module(), FRAME[["heat", "load"]], tmp_path / "net.safetensors")
    network = g.load_network(tmp_path / "net.safetensors")
    assert_load_was_mended(g.edit(network, FRAME, rule))
    assert_load_was_mended(g.edit(network, ROWS, rule))
    with pytest.raises(proofglass.InputError, match="keeps no names"):
        g.edit(module(), FRAME[["load", "heat"]], rule)
    with pytest.raises(proofglass.InputError, match="by position"):
        g.edit(network, ROWS, rule, features=["load", "heat"])
    with pytest.raises(proofglass.InputError, match="by position"):
        g.edit(network, FRAME, [g.Monotone(feature=0)])


def test_one_input_beside_an_id_needs_no_order():
    model = torch.nn.Sequential(torch.nn.Linear(1, 1)).eval()
    run = g.edit(model, FRAME[["id", "load"]], [g.Bounds(feature="load", low=2)])
    assert gradient(patched(model, run), torch.rand(1, 1)).item() >= 2


def test_verify_refutes_a_run_that_matched_names_by_position(tmp_path, monkeypatch):
    g.save_network(module(), ROWS, tmp_path / "net.safetensors", features=["heat", "load"])
    monkeypatch.setattr("proofglass.repair.gradients.inputs.network.saved_names", lambda model: [])
    network = g.load_network(tmp_path / "net.safetensors")
    run = g.edit(network, ROWS, [g.Monotone(feature="load")], features=["load", "heat"])
    assert "another order" in proofglass.verify(run).failures[0]


def test_saving_replaces_only_a_saved_network(tmp_path):
    (mine := tmp_path / "model.safetensors").write_text("mine")
    with pytest.raises(proofglass.InputError, match="already exists"):
        g.save_network(module(), ROWS, mine)
    assert mine.read_text() == "mine"
    with pytest.raises(proofglass.InputError, match="1 names for 2 inputs"):
        g.save_network(module(), ROWS, tmp_path / "new.safetensors", features=["heat"])


def test_a_run_is_not_replaced_by_an_edit_of_its_own_model(tmp_path):
    run = g.edit(module(), ROWS, [g.Monotone(feature=1)], out=tmp_path / "run")
    network = g.load_network(run.path("inputs/model.safetensors"))
    with pytest.raises(proofglass.InputError, match="holds the input"):
        g.edit(network, ROWS, [g.Monotone(feature=0)], out=run.folder, force=True)
