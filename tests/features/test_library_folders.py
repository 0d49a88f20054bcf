"""Folders that SAELens and sparsify saved, with random weights, and what those libraries computed from them."""

import json
from pathlib import Path

import pytest
import torch
from safetensors.torch import save_file

from proofglass.core.errors import InputError
from proofglass.features import load_dictionary, save_dictionary
from proofglass.features.inputs.brought import bring
from proofglass.features.inputs.session import open_session
from proofglass.features.model.coders import decode
from proofglass.features.model.settings import Settings
from tests.features import tiny

LINES = (Path(__file__).parent / "cases" / "library_folders.jsonl").read_text().splitlines()
CASES = {case["name"]: case for case in map(json.loads, LINES)}
OLD, NEW, SPARSIFY = "SAELens 3.23 topk from the trainer", "SAELens 6 topk", "sparsify 1.3 topk"
TRANSCODER, PLAIN = "SAELens 6 transcoder", "SAELens 6 standard"


def folder_of(case, home, change=None, tensors=None, name="layers.3.mlp"):
    (folder := home / name).mkdir(parents=True)
    config = case["cfg"] | (change or {})
    if "metadata" in (change or {}):
        config["metadata"] = case["cfg"]["metadata"] | change["metadata"]
    (folder / "cfg.json").write_text(json.dumps(config))
    stored = {key: torch.tensor(value) for key, value in (case["tensors"] | (tensors or {})).items()}
    save_file(stored, folder / case["file"])
    return folder


def assert_as_the_library(dictionary, case):
    signals = {dictionary.reads: torch.tensor(case["x"])}
    features = dictionary.encode(signals)
    for ours, theirs in ((features, "features"), (decode(dictionary, features, signals), "output")):
        torch.testing.assert_close(ours, torch.tensor(case[theirs]), atol=2e-4, rtol=1e-5)


@pytest.mark.parametrize("name", CASES)
def test_features_and_output_are_the_library_s_also_after_saving(name, tmp_path):
    dictionary = load_dictionary(folder_of(CASES[name], tmp_path))
    assert_as_the_library(dictionary, CASES[name])
    assert dictionary.layer == 3
    is_sparsify_s = "sparsify" in name or (dictionary.rule, dictionary.reads) == ("topk", "ff_in")
    save_dictionary(dictionary, tmp_path / "copy", format="sparsify" if is_sparsify_s else "saelens")
    assert_as_the_library(load_dictionary(tmp_path / "copy"), CASES[name])


def test_activation_fn_topk_is_not_read_as_relu(tmp_path):
    config = CASES[OLD]["cfg"]
    assert (config["activation_fn"], config["architecture"]) == ("topk", "standard")
    dictionary = load_dictionary(folder_of(CASES[OLD], tmp_path))
    assert (dictionary.rule, dictionary.k) == ("topk", 2)


def test_a_signed_dictionary_keeps_the_largest_magnitudes(tmp_path):
    case = CASES["SAELens 6 abstopk"]
    own = case["tensors"]
    tensors = {"encoder.weight": torch.tensor(own["W_enc"]).T.tolist(), "encoder.bias": own["b_enc"]}
    tensors |= {key: own[key] for key in ("W_dec", "b_dec")}
    folder = folder_of(CASES[SPARSIFY], tmp_path, {"signed": True}, tensors)
    assert_as_the_library(load_dictionary(folder), case)
    folder = folder_of(CASES[OLD], tmp_path, {"activation_fn_kwargs": {"k": 2, "signed": True}}, own, "old")
    assert_as_the_library(load_dictionary(folder), case)


def loading(**arguments):
    return {"metadata": {"model_from_pretrained_kwargs": arguments}}


@pytest.mark.parametrize(
    ("name", "change", "message"),
    [
        (OLD, {"activation_fn": "tanh-relu"}, "activation_fn.*tanh-relu"),
        (OLD, {"activation_fn_str": "relu"}, "contradicts"),
        (OLD, {"activation_fn_kwargs": {}}, '"k".*missing'),
        (OLD, {"activation_fn_kwargs": {"k": 2, "postact_fn": "tanh"}}, "postact_fn"),
        (OLD, {"k": 3}, "contradicts"),
        (OLD, {"architecture": "gated"}, "activation_fn"),
        (OLD, {"normalize_activations": True}, "normalize_activations"),
        (OLD, {"finetuning_scaling_factor": True}, "no such factor"),
        (OLD, {"hook_layer": 4}, "layers 3 and 4"),
        (OLD, {"hook_name": "hook_embed"}, "hook_embed"),
        (OLD, {"hook_head_index": 0}, "hook_head_index"),
        (OLD, {"model_kwargs": {"stop_at_layer": 1}}, "stop_at_layer"),
        (NEW, {"apply_b_dec_to_input": "false"}, "apply_b_dec_to_input"),
        (NEW, {"aply_b_dec_to_input": False}, 'Did you mean "apply_b_dec_to_input"'),
        (NEW, {"input_unit_norm": True}, "input_unit_norm"),
        (NEW, {"reshape_activations": "hook_z"}, "hook_z"),
        (NEW, {"architecture": "matching_pursuit"}, "matching_pursuit"),
        (NEW, {"d_sae": 7}, "W_enc.*shape"),
        (NEW, loading(checkpoint_index=3), "checkpoint_index"),
        (NEW, loading(revision="step1000"), "step1000"),
        (PLAIN, {"rescale_acts_by_decoder_norm": True}, "rescale_acts"),
        (TRANSCODER, {"metadata": {"hook_name_out": "blocks.4.hook_mlp_out"}}, "layers 3 and 4"),
        (TRANSCODER, {"metadata": {"hook_name_out": "blocks.3.hook_resid_post"}}, "hook_name_out"),
        (TRANSCODER, {"metadata": {"hook_name": "blocks.3.ln1.hook_normalized"}}, "hook_normalized"),
        (TRANSCODER, loading(fold_ln=True), "fold_ln"),
        (SPARSIFY, {"activation": "batchtopk"}, "batchtopk"),
        (SPARSIFY, {"activation": "groupmax", "k": 4}, "k is 4"),
        (SPARSIFY, {"normalize_io": True}, "normalize_io"),
        (SPARSIFY, {"skip_connection": True}, 'lacks "W_skip"'),
        ("sparsify 1.3 skip", {"skip_connection": False}, 'tensor "W_skip"'),
        ("sparsify 1.3 skip transcoder", {"transcode": None}, '"transcode".*missing'),
    ],
)
def test_a_setting_that_is_not_applied_is_refused_by_name(name, change, message, tmp_path):
    with pytest.raises(InputError, match=message):
        load_dictionary(folder_of(CASES[name], tmp_path, change))


@pytest.mark.parametrize(
    "tensors", [{"threshold": [1.0] * 6}, {"b_enc": [1.0]}, {"b_dec": [1] * 4}, {"scaling_factor": [2.0] * 6}]
)
def test_a_tensor_that_does_not_belong_is_refused_by_name(tensors, tmp_path):
    with pytest.raises(InputError, match=next(iter(tensors))):
        load_dictionary(folder_of(CASES["SAELens 3.23 topk"], tmp_path, tensors=tensors))


def test_notes_in_the_metadata_and_a_scaling_factor_of_one_change_nothing(tmp_path):
    folder = folder_of(
        CASES[NEW], tmp_path, {"metadata": {"k": 5, "note": "a"}}, {"scaling_factor": [1.0] * 6}
    )
    assert_as_the_library(load_dictionary(folder), CASES[NEW])


def test_sparsify_s_folders_and_its_trainer_s_file_say_what_a_dictionary_is_for(tmp_path):
    (tmp_path / "config.json").write_text('{"hookpoints": [], "model": "EleutherAI/pythia-70m"}')
    dictionary = load_dictionary(folder_of(CASES[SPARSIFY], tmp_path, name="layers.5.mlp/seed1"))
    assert (dictionary.layer, dictionary.model) == (5, "EleutherAI/pythia-70m")
    for name in ("embed_tokens", "model.rotary_emb", "hook_embed", "layers.5.mlp.up_proj/seed1"):
        with pytest.raises(InputError, match="no site that can be compared"):
            load_dictionary(folder_of(CASES[SPARSIFY], tmp_path, name=name))


@pytest.mark.parametrize(
    ("kind", "change", "centres"),
    [
        ("gpt2", {"model_from_pretrained_kwargs": {"center_writing_weights": True}}, True),
        ("llama", {"model_from_pretrained_kwargs": {"center_writing_weights": True}}, False),
        ("gpt2", {"sae_lens_training_version": "3.2.0"}, True),
        ("gpt2", {"sae_lens_training_version": "4.0.0"}, False),
        ("gpt2", {"hook_point": "blocks.1.hook_mlp_out"}, True),
    ],
)
def test_vectors_are_centred_where_transformer_lens_centred_them(world, kind, change, centres, tmp_path):
    save_dictionary(load_dictionary(world.sae.folder), folder := tmp_path / "sae")
    (folder / "proofglass.json").unlink()
    (folder / "cfg.json").write_text(json.dumps(json.loads((folder / "cfg.json").read_text()) | change))
    model, settings = tiny.save(tiny.network(kind), tmp_path / "model"), Settings(layer=1, dtype="float32")
    session = open_session(
        model, settings, bring({"sae": folder}, 1, None), seed=0, device="cpu", trust=False
    )
    encode, x = session.dictionaries["sae"].encode, torch.linspace(-1, 1, 16)
    assert torch.allclose(encode({"ff_out": x}), encode({"ff_out": x + 1}), atol=1e-4) == centres
