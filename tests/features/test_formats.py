"""The tests against SAELens and sparsify run where those are installed: pip install -r .ci/peers.txt."""

import json
from dataclasses import replace

import pytest
import torch

from proofglass.core.errors import InputError
from proofglass.features import load_dictionary, save_dictionary
from proofglass.features.model.coders import decode

X = torch.randn(64, 16, generator=torch.Generator().manual_seed(0))


def output(dictionary, x=X):
    signals = {dictionary.reads: x}
    return decode(dictionary, dictionary.encode(signals), signals)


def close(ours, theirs):
    torch.testing.assert_close(ours, theirs.detach(), atol=1e-5, rtol=1e-6)


def scrambled(module):
    torch.manual_seed(0)
    for name, weight in module.named_parameters():
        weight.data = torch.rand_like(weight) if name == "threshold" else 0.5 * torch.randn_like(weight)
    return module


@pytest.mark.parametrize("format", ["saelens", "sparsify"])
def test_a_saved_dictionary_loads_as_it_was(world, tmp_path, cli, format):
    assert cli("features", "convert", world.sae.folder, tmp_path / "copy", "--format", format).status == 0
    before, after = load_dictionary(world.sae.folder), load_dictionary(tmp_path / "copy")
    close(output(after), output(before))
    assert (after.layer, after.origin) == (1, before.origin)
    assert "already exists" in cli("features", "convert", world.sae.folder, tmp_path / "copy").err


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"architecture": "temporal"}, '"architecture".*temporal'),
        ({"normalize_activations": "expected_average_only_in"}, "expected_average_only_in.*fold"),
        ({"metadata": {"hook_name": "blocks.1.attn.hook_q"}}, "hook_q.*residual stream"),
        ({"k": 1000}, "k is 1000"),
        ({"architecture": "gated"}, 'lacks "b_mag"'),
    ],
)
def test_what_is_not_understood_is_refused_by_name(world, tmp_path, change, message):
    save_dictionary(load_dictionary(world.sae.folder), tmp_path)
    (tmp_path / "cfg.json").write_text(json.dumps(json.loads((tmp_path / "cfg.json").read_text()) | change))
    with pytest.raises(InputError, match=message):
        load_dictionary(tmp_path)


def test_a_dictionary_for_centred_vectors_passes_their_mean_through(world, tmp_path):
    save_dictionary(plain := load_dictionary(world.sae.folder), tmp_path)
    config = json.loads((tmp_path / "cfg.json").read_text())
    config["metadata"]["model_from_pretrained_kwargs"] = {"center_writing_weights": True}
    (tmp_path / "cfg.json").write_text(json.dumps(config))
    mean = X.mean(1, keepdim=True)
    close(output(load_dictionary(tmp_path)), output(plain, X - mean) + mean)


def test_cut_files_and_forms_that_a_format_lacks_are_refused(world, tmp_path):
    with pytest.raises(InputError, match="Use sparsify"):
        save_dictionary(load_dictionary(world.transcoder.folder), tmp_path, format="saelens")
    with pytest.raises(InputError, match="Use saelens"):
        save_dictionary(replace(load_dictionary(world.sae.folder), rule="relu"), tmp_path, format="sparsify")
    save_dictionary(load_dictionary(world.sae.folder), tmp_path)
    (weights := tmp_path / "sae_weights.safetensors").write_bytes(weights.read_bytes()[:-9])
    with pytest.raises(InputError, match="damaged"):
        load_dictionary(tmp_path)


@pytest.mark.parametrize(
    ("kind", "options"),
    [
        ("StandardSAE", {}),
        ("StandardSAE", {"apply_b_dec_to_input": False}),
        ("TopKSAE", {"k": 4}),
        ("TopKSAE", {"k": 4, "rescale_acts_by_decoder_norm": True}),
        ("TopKSAE", {"k": 4, "normalize_activations": "layer_norm"}),
        ("StandardSAE", {"normalize_activations": "constant_norm_rescale"}),
        (
            "SkipTranscoder",
            {"d_out": 16, "apply_b_dec_to_input": False, "normalize_activations": "layer_norm"},
        ),
        ("JumpReLUSAE", {}),
        ("GatedSAE", {}),
        *(
            (kind, {"d_out": 16, "apply_b_dec_to_input": False})
            for kind in ("Transcoder", "SkipTranscoder", "JumpReLUTranscoder", "JumpReLUSkipTranscoder")
        ),
    ],
)
@pytest.mark.peers
def test_saelens_and_we_read_each_other_s_files(tmp_path, kind, options):
    lens = pytest.importorskip("sae_lens")
    theirs = scrambled(getattr(lens, kind)(getattr(lens, f"{kind}Config")(d_in=16, d_sae=32, **options)))
    theirs.save_model(tmp_path / "theirs")
    close(output(ours := load_dictionary(tmp_path / "theirs")), theirs(X))
    torch.testing.assert_close(ours.encode({ours.reads: X}), theirs.encode(X).detach(), atol=1e-5, rtol=0)
    save_dictionary(replace(ours, layer=3), tmp_path / "ours")
    close(lens.SAE.load_from_disk(tmp_path / "ours")(X).detach(), theirs(X))


@pytest.mark.parametrize(
    "options",
    [{}, {"activation": "groupmax"}, {"transcode": True}, {"transcode": True, "skip_connection": True}],
)
@pytest.mark.peers
def test_sparsify_and_we_read_each_other_s_files(tmp_path, options):
    sparsify = pytest.importorskip("sparsify")
    theirs = scrambled(sparsify.SparseCoder(16, sparsify.SparseCoderConfig(num_latents=32, k=4, **options)))
    theirs.save_to_disk(tmp_path / "layers.3.mlp")
    close(output(ours := load_dictionary(tmp_path)), theirs(X).sae_out)
    save_dictionary(ours, tmp_path / "ours", format="sparsify")
    close(sparsify.SparseCoder.load_from_disk(tmp_path / "ours")(X).sae_out.detach(), theirs(X).sae_out)
    assert ours.layer == 3
