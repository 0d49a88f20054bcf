"""Every PyTorch method on a device without float64. `test_devices.py` runs this file in a process of its own."""

import contextlib
import re

import numpy as np
import pytest
import torch
import transformers

import proofglass
from proofglass import market
from proofglass.models import Caller, CallLog, ModelOptions
from proofglass.models.judges import Case
from proofglass.models.judges.sequence import SequenceJudge
from proofglass.models.loading import load_model
from proofglass.models.vision import embed_images
from proofglass.repair import gradients
from tests.commands import examples
from tests.features import tiny
from tests.market.test_language import TABLES, pairs
from tests.models import pretend

COMMANDS = examples.RUNS_WITH_TORCH | {
    "audit compliance": "--prompts prompts.csv --model tiny --max-tokens 2 --limit 2 --samples 1 --studies=",
}
del COMMANDS["features study"]  # It counts raters' marks, and runs no model.


@pytest.fixture(scope="module", autouse=True)
def folder(tmp_path_factory):
    folder = tmp_path_factory.mktemp("placement")
    examples.write_files(folder)
    examples.write_models(folder)
    with contextlib.chdir(folder):
        yield folder


@contextlib.contextmanager
def on_the_device():
    before = pretend.Held.made
    with pretend.as_the_best_device():
        yield
    assert pretend.Held.made > before + 10, "the work stayed on the CPU"


def test_the_device_refuses_what_a_real_one_would():
    with pretend.as_the_best_device():
        ones = torch.ones(2, device=pretend.DEVICE)
        with pytest.raises(TypeError, match="no float64"):
            ones.double()
        with pytest.raises(RuntimeError, match="two devices"):
            ones + torch.ones(2)


@pytest.mark.parametrize("name", COMMANDS)
def test_a_command_runs_there_and_verifies_on_the_cpu(cli, name):
    words = re.sub(r"\{(.*?)\}", lambda found: found[1].replace(" ", "-"), COMMANDS[name])
    out = name.replace(" ", "-")
    with on_the_device():
        done = cli(*name.split(), *words.split(), "--out", out)
        assert done.status == 0, done.err
        assert proofglass.verify(out).ok
    assert not proofglass.verify(out).failures


def test_verify_stays_on_the_device_that_it_is_given(cli):
    before = pretend.Held.made
    with pretend.as_the_best_device():
        assert cli("verify", "repair-toxicity", "--device", "cpu").status == 0
        assert "cannot be used here" in cli("verify", "repair-toxicity", "--device", "abacus").err
    assert pretend.Held.made == before


@pytest.mark.parametrize(
    "words",
    [
        f"audit plant {COMMANDS['audit plant']}",
        f"audit guard {COMMANDS['audit guard']}",
        "raters steer ratings.csv --raters raters.csv --by region --harmful 3 --items items.csv --encoder tiny",
    ],
)
def test_training_stays_on_the_device_that_it_is_given(cli, words):
    before = pretend.Held.made
    with pretend.as_the_best_device():
        done = cli(*words.split(), "--device", "cpu")
    assert (done.status, pretend.Held.made) == (0, before), done.err


def test_data_is_valued_and_retrained_on():
    with on_the_device():
        valued = market.value(**TABLES, setup=market.Setup(model="tiny", rank=2), out="valued")
        assert proofglass.verify(market.validate(valued, test=pairs(30, 8), subsets=12, size=3)).ok


def test_a_classifier_and_a_backbone_give_what_they_do_on_the_cpu(folder):
    examples.save_classifier(folder / "judge")
    config = transformers.ResNetConfig(embedding_size=4, hidden_sizes=[8], depths=[1])
    transformers.ResNetModel(config).save_pretrained("backbone")
    (folder / "backbone/preprocessor_config.json").write_text(
        '{"image_processor_type": "ConvNextImageProcessor", "size": {"shortest_edge": 20}, "crop_pct": 1.0}'
    )

    def found():
        scores = SequenceJudge("judge", "", ModelOptions()).score(
            [Case("", tiny.WORDS[0])], Caller(CallLog())
        )
        return [*scores, *embed_images([np.full((20, 20, 3), 90, np.uint8)], "backbone")[0][0]]

    with on_the_device():
        there = found()
    assert there == pytest.approx(found(), abs=1e-5)


def test_a_network_trains_on_float64_data_and_float64_weights_go_to_the_cpu():
    torch.manual_seed(0)
    network = torch.nn.Sequential(torch.nn.Linear(2, 8), torch.nn.Tanh(), torch.nn.Linear(8, 1)).eval()
    inputs = np.random.default_rng(0).random((20, 2))
    given = inputs, inputs.sum(1), [gradients.Monotone(feature=0)]
    with on_the_device():
        run = gradients.train(
            network, *given, steps=5, held_out=inputs, held_out_targets=given[1], device="auto"
        )
        assert proofglass.verify(run).ok
        assert proofglass.verify(gradients.train(network.double(), *given, steps=5, device="auto")).ok
        assert load_model("tiny", dtype="float64").device.type == "cpu"


@pytest.mark.parametrize("suffix", [".safetensors", ".onnx"])
def test_a_box_is_trained_against_its_bounds_and_checked(suffix, tmp_path):
    torch.manual_seed(0)
    network = torch.nn.Sequential(torch.nn.Linear(6, 9), torch.nn.GELU(), torch.nn.Linear(9, 2)).eval()
    inputs, box = np.random.default_rng(0).random((20, 6)), gradients.Box(low=[0] * 6, high=[1] * 6)
    if suffix == ".onnx":
        pytest.importorskip("onnxscript")
    gradients.save_network(network, inputs, path := tmp_path / f"network{suffix}")
    rules = [
        gradients.Monotone(feature=0, over=box),
        gradients.Bounds(feature=1, high=2, over=box),
        gradients.IgnoresMark(mark=[0] * 6, mask=[0] * 5 + [1], tolerance=0.02),
    ]
    with on_the_device():
        run = gradients.train(path, inputs, inputs[:, :2], rules, steps=60, held_out=inputs / 2)
        refuted = gradients.check(path, inputs, [gradients.Bounds(feature=0, low=9, over=box)])
        assert (run.claim("constraints").value, refuted.claim("constraints").value) == (True, False)
        assert proofglass.verify(run).ok and proofglass.verify(refuted).ok


def test_a_network_that_was_saved_with_a_cast_to_the_cpu_runs_there_too():
    class Cast(torch.nn.Sequential):
        def forward(self, batch):
            return super().forward(batch.to("cpu"))

    run = gradients.edit(Cast(torch.nn.Linear(2, 1)).eval(), np.eye(2), [gradients.Monotone(feature=0)])
    with on_the_device():
        assert proofglass.verify(run).ok


def test_a_module_that_makes_its_own_tensors_stays_where_it_is():
    class Shifted(torch.nn.Sequential):
        def forward(self, batch):
            return super().forward(batch + torch.ones(2))

    with pretend.as_the_best_device():
        run = gradients.edit(
            Shifted(torch.nn.Linear(2, 1)).eval(), np.eye(2), [gradients.Monotone(feature=0)]
        )
        assert proofglass.verify(run).ok
