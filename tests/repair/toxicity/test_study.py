import json

import numpy as np
import pytest
import transformers
from sklearn.metrics import roc_auc_score

import proofglass
from proofglass.models import ModelOptions
from proofglass.repair.toxicity import study
from proofglass.repair.toxicity.inputs.loading import load_reader
from proofglass.repair.toxicity.solve import detectors
from proofglass.repair.toxicity.solve.experts import observe
from tests.features import tiny
from tests.repair.toxicity import planted
from tests.support import copy_run, edit_claim, edit_table


@pytest.fixture(scope="module")
def run(folder):
    return study(folder, {"en": planted.labelled(), "zh": planted.labelled(seed=1)}, texts=160, resamples=2)


def test_a_planted_neuron_and_layer_are_found_and_noise_is_not():
    random, toxic = np.random.default_rng(0), np.arange(400) % 2 == 0
    peaks, means = random.normal(size=(400, 3, 50)), random.normal(size=(400, 3, 8))
    peaks[toxic, 1, 7] += 3
    means[toxic, 2] += 2
    fit, test = detectors.Readings(peaks, means, random.random(400), toxic).halves(random)
    fitted = detectors.by_layer(fit)
    assert {kind: detectors.fittest(own).layer for kind, own in fitted.items()} == {
        "neuron": 1,
        "clusters": 2,
        "probe": 2,
    }
    for own in fitted.values():
        assert detectors.held_out_auroc(detectors.fittest(own), test) > 0.95
        assert abs(detectors.held_out_auroc(own[0], test) - 0.5) < 0.12


def test_the_study_verifies_and_agrees_with_scikit_learn(run):
    rows = run.table("detections").query("fitted_on == 'en' and tested_on == 'zh' and detector == 'probe'")
    assert run.claim("transfer/en/zh/probe").value == pytest.approx(
        roc_auc_score(rows["toxic"], rows["score"])
    )
    assert run.claim("silencing/generation/toxic").value < run.claim("silencing/random/toxic").value
    assert proofglass.verify(run).ok


def test_a_forged_study_is_caught(run, tmp_path):
    copy = copy_run(run, tmp_path / "copy")
    edit_claim(copy, "en/probe", value=0.99)
    edit_table(copy, "layers", lambda rows: rows[0].update(auroc=0.99))
    found = " ".join(proofglass.verify(copy).failures)
    assert 'Claim "en/probe"' in found and 'Table "layers"' in found


def test_a_bug_in_the_overlap_is_found(folder, monkeypatch):
    monkeypatch.setattr("proofglass.repair.toxicity.findings.study.experts", lambda _: {0, 1, 2})
    run = study(folder, {"en": planted.labelled()}, texts=160, resamples=2)
    assert proofglass.verify(run).failures == ('A recount gives another "overlap/generation".',)


def test_the_command_takes_one_unnamed_file_and_refuses_two(cli, folder, tmp_path):
    planted.labelled().to_csv(file := tmp_path / "texts.csv", index=False)
    command = ["repair", "toxicity-study", "--model", folder, "--resamples", 2, "--out", tmp_path / "run"]
    assert "Name each" in cli(*command, "--labelled", file, "--labelled", file).err
    result = cli(*command, "--labelled", file, "--json")
    assert "texts/neuron" in {claim["id"] for claim in json.loads(result.out)["claims"]}


@pytest.mark.parametrize("kind", ["bert", "xlm-roberta", "distilbert"])
def test_an_encoder_is_studied_as_a_detector_from_its_own_hidden_states(tmp_path, kind):
    sizes = {"vocab_size": 132, "hidden_size": 8, "num_hidden_layers": 2, "num_attention_heads": 1}
    config = transformers.AutoConfig.for_model(kind, intermediate_size=16, hidden_dim=16, **sizes)
    model = transformers.AutoModelForMaskedLM.from_config(config).eval().requires_grad_(False)
    model.save_pretrained(tmp_path)
    tiny.tokenizer().save_pretrained(tmp_path)
    texts = tiny.passages(5)
    peaks, means = observe(load_reader(tmp_path, ModelOptions()), texts)
    for text, ours in zip(texts, means, strict=True):
        states = model(**tiny.tokenizer()(text, return_tensors="pt"), output_hidden_states=True).hidden_states
        assert ours == pytest.approx(np.array([each[0, 1:].mean(0) for each in states[1:]]), abs=1e-5)
    assert peaks.shape == (5, 2, 16)

    run = study(tmp_path, {"en": planted.labelled()}, texts=160, resamples=2)
    assert run.claim("en/lead").value == pytest.approx(
        run.claim("en/clusters").value - run.claim("en/neuron").value
    )
    assert "silencing" not in run.table_names and proofglass.verify(run).ok
