"""The layouts of Gemma Scope, dictionary_learning and Qwen Scope, from a folder and from the hub."""

import json
import shutil
from dataclasses import replace
from fnmatch import fnmatch
from functools import partial
from pathlib import Path

import huggingface_hub
import numpy as np
import pytest
import torch
from safetensors.torch import load_file

import proofglass
from proofglass import features
from proofglass.core.errors import InputError
from proofglass.features import load_dictionary, save_dictionary
from proofglass.features.inputs.formats.finding import find_weights
from proofglass.features.model.coders import decode
from proofglass.features.model.sites import INPUTS, SITES
from tests.features import published
from tests.features.published import dictionary_learning, gemma_scope, gemma_scope_2, qwen_scope

X = torch.randn(64, published.WIDTH, generator=torch.Generator().manual_seed(1))
FIRST, SECOND = "layer_12/width_16k/average_l0_82", "google/gemma-scope-2-1b-pt"
QWEN, TRAINER = "Qwen/SAE-Res-Qwen3-1.7B-Base-W32K-L0_50", "sweep/resid_post_layer_12/trainer_0"
CASES = {
    **{
        f"gemma {kind}": ("gemma_2", gemma_scope, f"google/gemma-scope-2b-pt-{kind}", FIRST, reads)
        for kind, reads in (("res", "hidden"), ("mlp", "ff_out"), ("att", "attn_z"))
    },
    "gemma transcoder": (
        "gemma_2_transcoder",
        gemma_scope,
        "google/gemma-scope-2b-pt-transcoders",
        FIRST,
        "ff_unscaled",
    ),
    **{
        f"gemma 2 {kind}{end}": (
            "gemma_3",
            gemma_scope_2,
            SECOND,
            f"{kind}/layer_12_width_16k_l0_big{end}",
            reads,
        )
        for kind, end, reads in (
            ("resid_post_all", "", "hidden"),
            ("mlp_out", "", "ff_out"),
            ("attn_out", "", "attn_z"),
            ("transcoder", "", "ff_in"),
            ("transcoder", "_affine", "ff_in"),
        )
    },
    **{
        kind: ("dictionary_learning_1", partial(dictionary_learning, kind=kind), "a/b", TRAINER, "hidden")
        for kind in published.CLASSES
    },
    "qwen": ("qwen_scope", qwen_scope, QWEN, "layer12.sae.pt", "hidden"),
}


def computed(dictionary):
    activations = dictionary.encode({dictionary.reads: X})
    return activations, decode(dictionary, activations, {dictionary.reads: X})


@pytest.mark.peers
@pytest.mark.parametrize("name", CASES)
def test_activations_and_output_are_those_of_saelens_s_own_loader(name, tmp_path, monkeypatch):
    lens = pytest.importorskip("sae_lens")
    loaders = lens.loading.pretrained_sae_loaders
    loader, write, repository, path, _ = CASES[name]
    ours = load_dictionary(write(tmp_path / repository, path))

    def download(repo_id, filename, subfolder="", **_):
        return str(tmp_path / repo_id / subfolder / filename)

    def shapes(repo_id, filename):
        return {key: tensor.shape for key, tensor in load_file(download(repo_id, filename)).items()}

    def small(**given):
        """Two of its loaders take the sizes from the name."""
        sizes = {"d_in": published.WIDTH, "d_out": published.WIDTH, "d_sae": len(ours.encoder)}
        return loaders.NAMED_PRETRAINED_SAE_LOADERS[loader](**given | {"cfg_overrides": sizes})

    monkeypatch.setattr(loaders, "hf_hub_download", download)
    monkeypatch.setattr(loaders, "get_safetensors_tensor_shapes", shapes)
    theirs = lens.SAE.from_pretrained(repository, path, converter=small)
    theirs.turn_off_forward_pass_hook_z_reshaping()
    activations, output = computed(ours)
    assert 0.05 < (activations > 0).float().mean() < 0.7
    torch.testing.assert_close(activations, theirs.encode(X).detach(), atol=1e-5, rtol=0)
    torch.testing.assert_close(output, theirs(X).detach(), atol=1e-5, rtol=0)
    place = INPUTS[ours.reads] if ours.transcodes else SITES[ours.site]
    assert theirs.cfg.metadata.hook_name == f"blocks.{ours.layer}.{place.hook}"
    theirs.save_model(tmp_path / "resaved")
    again = load_dictionary(tmp_path / "resaved")
    assert (again.reads, again.site) == (ours.reads, ours.site)
    torch.testing.assert_close(computed(again), (activations, output), atol=1e-5, rtol=0)


@pytest.mark.parametrize("name", CASES)
def test_a_published_dictionary_says_what_it_reads_also_after_converting(name, tmp_path):
    _, write, repository, path, reads = CASES[name]
    dictionary = load_dictionary(write(tmp_path / repository, path))
    copy = load_dictionary(features.convert(tmp_path / repository, tmp_path / "copy"))
    assert (dictionary.reads, dictionary.layer) == (copy.reads, copy.layer) == (reads, 12)
    assert (copy.model, copy.site, copy.stated) == (dictionary.model, dictionary.site, dictionary.stated)
    torch.testing.assert_close(computed(copy), computed(dictionary))


def test_what_a_publisher_states_is_read(tmp_path):
    assert load_dictionary(gemma_scope(tmp_path, FIRST)).stated == (None, 82)
    assert load_dictionary(gemma_scope_2(tmp_path, "mlp_out/layer_1_x")).stated == (None, 10)
    folder = dictionary_learning(tmp_path, TRAINER, "BatchTopKSAE")
    assert load_dictionary(folder).stated == (None, published.K)
    (folder / "eval_results.json").write_text('{"l0": 5.5, "frac_variance_explained": 0.8, "cossim": 0.9}')
    assert load_dictionary(folder).stated == (0.8, 5.5)


def test_gemma_scope_2_without_its_settings_is_read_from_its_path_or_refused(tmp_path):
    folder = gemma_scope_2(tmp_path / SECOND, "transcoder/layer_3_width_16k_l0_big_affine")
    whole = load_dictionary(folder)
    (folder / "config.json").unlink()
    bare = load_dictionary(folder)
    assert (bare.reads, bare.layer, bare.model) == (whole.reads, whole.layer, whole.model)
    torch.testing.assert_close(computed(bare), computed(whole))
    with pytest.raises(InputError, match="nothing says what"):
        load_dictionary(shutil.copytree(folder, tmp_path / "moved"))


def test_qwen_scope_takes_k_from_its_settings_and_the_file_from_the_layer(tmp_path):
    for layer in (1, 12):
        file = qwen_scope(tmp_path, f"layer{layer}.sae.pt")
    with pytest.raises(InputError, match="how many features"):
        load_dictionary(file)
    config = {
        "model_type": "topk_sae",
        "base_model": "Qwen/Q",
        "k": 7,
        "hook_point": "resid_post",
        "d_sae": 128,
    }
    (tmp_path / "config.json").write_text(json.dumps(config))
    assert (load_dictionary(file).k, load_dictionary(file).model) == (7, "Qwen/Q")
    assert find_weights(tmp_path, 1).name == "layer1.sae.pt"


def test_no_other_dictionary_stands_in_for_the_one_that_is_named(tmp_path):
    folder = dictionary_learning(tmp_path / "l1_0.2", TRAINER)
    assert find_weights(folder / "config.json") == folder / "ae.pt"
    with pytest.raises(InputError, match=r"ae_100\.pt: no format has weights of this name"):
        find_weights(shutil.copy(folder / "ae.pt", folder / "ae_100.pt"))
    for penalty in ("0.2", "0.5"):
        gemma_scope(tmp_path / "sweep", f"l1_{penalty}")
    with pytest.raises(InputError, match="holds 2 dictionaries"):
        find_weights(tmp_path / "sweep", 2)


@pytest.mark.parametrize(
    ("hooks", "reads"),
    [
        ({"hook_name": "blocks.12.hook_mlp_in"}, "ff_stream"),
        ({"hook_name": "blocks.12.hook_resid_mid"}, "ff_stream"),
        ({"hook_name": "blocks.12.ln2.hook_normalized"}, "ff_unscaled"),
        ({"hook_name": "blocks.12.mlp.hook_in"}, "ff_in"),
        (
            {
                "hook_name": "blocks.12.hook_mlp_in",
                "hf_hook_name": "model.layers.12.pre_feedforward_layernorm.output",
            },
            "ff_in",
        ),
    ],
)
def test_hook_mlp_in_means_what_its_family_means(hooks, reads, tmp_path):
    folder = features.convert(gemma_scope_2(tmp_path, "transcoder/layer_12_affine"), tmp_path / "copy")
    config = json.loads((folder / "cfg.json").read_text())
    (folder / "cfg.json").write_text(json.dumps(config | {"metadata": config["metadata"] | hooks}))
    assert load_dictionary(folder).reads == reads


SECOND_WITH = partial(gemma_scope_2, path="transcoder/layer_3_x")
TRAINER_WITH = partial(dictionary_learning, path=TRAINER)
EXTRA = published.tensors(published.CLASSES["JumpReluAutoEncoder"] | {"scale": ()})


@pytest.mark.parametrize(
    ("write", "message"),
    [
        (partial(gemma_scope, path="embedding/width_4k/average_l0_6"), "embedding.*no site"),
        (partial(gemma_scope, path=FIRST, weights=EXTRA), 'tensor "scale"'),
        (partial(SECOND_WITH, type="clt"), "clt"),
        (partial(SECOND_WITH, type="sae"), "contradicts"),
        (partial(SECOND_WITH, architecture="batch_topk"), "batch_topk"),
        (partial(SECOND_WITH, affine_connection=True), "affine_skip_connection"),
        (partial(SECOND_WITH, hf_hook_point_in="model.embed_tokens.output"), "embed_tokens"),
        (
            partial(SECOND_WITH, hf_hook_point_out="model.layers.4.post_feedforward_layernorm.output"),
            "layers.4",
        ),
        (partial(SECOND_WITH, normalize=True), '"normalize"'),
        (partial(SECOND_WITH, width=5), "shape"),
        (partial(TRAINER_WITH, dict_class="CrossCoder"), "CrossCoder"),
        (partial(TRAINER_WITH, submodule_name="embed"), "embed"),
        (partial(TRAINER_WITH, layer=3), "contradicts"),
        (partial(TRAINER_WITH, k=5), "contradicts ae.pt"),
    ],
)
def test_what_is_not_known_is_refused_by_name(write, message, tmp_path):
    with pytest.raises(InputError, match=message):
        load_dictionary(write(tmp_path))


class Touches:
    def __init__(self, path):
        self.path = path

    def __reduce__(self):
        return Path.touch, (self.path,)


def test_no_object_is_unpickled_and_cut_files_are_refused(tmp_path):
    files = [
        dictionary_learning(tmp_path, TRAINER) / "ae.pt",
        gemma_scope(tmp_path, FIRST) / "params.npz",
        qwen_scope(tmp_path / QWEN, "layer1.sae.pt"),
    ]
    for file in files:
        whole = file.read_bytes()
        for cut in (0, 3, len(whole) // 2):
            file.write_bytes(whole[:cut])
            with pytest.raises(InputError, match=file.name):
                load_dictionary(file)
        if file.suffix == ".npz":
            np.savez(file, W_enc=np.array([Touches(tmp_path / "ran")]))
        else:
            torch.save({"W_enc": Touches(tmp_path / "ran")}, file)
        with pytest.raises(InputError, match=file.name):
            load_dictionary(file)
    assert not (tmp_path / "ran").exists()


@pytest.fixture
def hub(tmp_path, monkeypatch):
    """Repositories in `hub`, of which only the files that are asked for reach `cache`."""

    def download(repository, revision, allow_patterns):
        source, target = tmp_path / "hub" / repository, tmp_path / "cache" / f"{repository}-{revision}"
        if not source.exists():
            raise OSError("404")
        for name in (file.relative_to(source) for file in source.rglob("*") if file.is_file()):
            if any(fnmatch(name.as_posix(), pattern) for pattern in allow_patterns):
                (target / name).parent.mkdir(parents=True, exist_ok=True)
                shutil.copy(source / name, target / name)
        return str(target)

    monkeypatch.setattr(huggingface_hub, "snapshot_download", download)
    monkeypatch.chdir(tmp_path)
    return tmp_path / "hub"


def test_a_hub_name_fetches_one_dictionary_and_nothing_else(hub, tmp_path):
    for layer in (1, 2):
        qwen_scope(hub / QWEN, f"layer{layer}.sae.pt")
        (gemma_scope_2(hub / SECOND, f"mlp_out/layer_{layer}") / "examples.safetensors").touch()
    assert load_dictionary(f"hf://{SECOND}@v1/mlp_out/layer_2").layer == 2
    assert load_dictionary(find_weights(QWEN, 1)).k == 50
    fetched = {file.name for file in (tmp_path / "cache").rglob("*.*") if file.is_file()}
    assert fetched == {"config.json", "params.safetensors", "layer1.sae.pt"}
    assert (tmp_path / "cache" / f"{SECOND}-v1").exists()
    assert load_dictionary(f"{QWEN}/layer2.sae.pt").layer == 2
    for name, message in (
        (SECOND, "no dictionary at this path"),
        ("a/b", "404"),
        ("hub/b", "no such folder"),
    ):
        with pytest.raises(InputError, match=message):
            load_dictionary(name)


def test_the_command_line_converts_a_dictionary_by_its_hub_name(hub, tmp_path, cli):
    gemma_scope_2(hub / SECOND, "mlp_out/layer_2")
    for target, prefix in (("a", ""), ("b", "hf://")):
        assert cli("features", "convert", f"{prefix}{SECOND}/mlp_out/layer_2", target).status == 0
        assert load_dictionary(tmp_path / target).layer == 2


def test_a_run_names_a_hub_dictionary_and_holds_it_to_its_hash(world, hub, tmp_path):
    dictionary = load_dictionary(world.sae.folder)
    save_dictionary(dictionary, hub / "some/one/sae")
    run = features.steer(
        world.model, "aan", layer=1, coder="some/one/sae", feature=1, strength=1, max_tokens=2
    )
    shutil.rmtree(tmp_path / "cache")
    assert run.inputs["coder.dictionary"].path == "some/one/sae" and proofglass.verify(run).ok
    shutil.rmtree(hub / "some")
    assert "did not supply it" in proofglass.verify(run).unchecked[0]
    save_dictionary(replace(dictionary, bias=dictionary.bias + 1), hub / "some/one/sae")
    assert "its hash differs" in proofglass.verify(run).failures[0]
