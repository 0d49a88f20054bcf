"""Dictionaries of the residual stream and of attention, and dictionaries that are given the wrong vectors."""

from dataclasses import replace
from functools import partial

import pytest
import torch
from safetensors.torch import save_file

import proofglass
from proofglass import features
from proofglass.core.errors import InputError
from proofglass.features.model.coders import Dictionary, Stated, decode
from proofglass.features.model.layer import LayerView, signals_of, views_of
from proofglass.features.model.sites import SITES, baselines_at
from proofglass.features.solve.steering import holding
from proofglass.models.activations import Site
from proofglass.models.layouts import LAYOUTS
from tests.features import published, tiny

IDS = torch.randint(2, 100, (4, 12), generator=torch.Generator().manual_seed(0))
close = partial(torch.testing.assert_close, atol=2e-4, rtol=1e-4)


@pytest.mark.parametrize("kind", LAYOUTS)
def test_the_sites_of_a_block_add_up_as_the_model_s_own_modules_say(kind):
    network = tiny.network(kind)
    layout, block = network.layout, network.block(1)
    kinds = ["resid_pre", "attn_z", "attn_out", "resid_mid", "ff_stream", "ff_unscaled", "ff_in", "ff_out"]
    at = signals_of(network.read(IDS, [Site(1, each) for each in kinds]))
    before, after = network.model(IDS, output_hidden_states=True).hidden_states[1:3]
    close(at["resid_pre"], before)
    close(at["resid_pre"] + at["attn_out"] + at["ff_out"], after)
    projected = block.get_submodule(layout.projection)(at["attn_z"])
    close(
        at["attn_out"],
        block.get_submodule(layout.attention_norm)(projected) if layout.post_norm else projected,
    )
    close(at["ff_stream"], before if kind == "gpt_neox" else at["resid_mid"])
    assert network.has(Site(1, "resid_mid")) == (kind != "gpt_neox")
    norm = block.get_submodule(layout.pre_norm)
    gain = norm.weight + kind.startswith(("gemma", "qwen3_5"))
    close(at["ff_in"], at["ff_unscaled"] * gain + getattr(norm, "bias", 0))


@pytest.mark.parametrize("kind", ["gpt2", "gemma2"])
@pytest.mark.parametrize("layer", [0, 1])
@pytest.mark.parametrize("site", SITES)
def test_going_on_from_a_change_equals_making_it_in_a_whole_pass(kind, layer, site):
    network, place = tiny.network(kind), Site(layer, SITES[site].kind)
    view = views_of(network, layer, baselines_at(site, layer), {}, top_k=4, seed=0, site=site)[0]
    at = signals_of(network.read(IDS, view.sites))
    own = next(iter(view.coders.values()))
    close(decode(own, own.encode(at), at), at[view.target])
    change = torch.randn(at[view.target].shape, generator=torch.Generator().manual_seed(1))
    # In the middle of a block, the stream changes by as much as attention's output does.
    with network.editing({Site(layer, "attn_out") if site == "resid_mid" else place: lambda x: x + change}):
        expected = network.model(IDS).logits.flatten(0, 1)
    close(view.logits(at[view.resumes_from], IDS > 0, change), expected)
    assert (expected - network.model(IDS).logits.flatten(0, 1)).abs().max() > 0.01


def test_holding_a_normalised_feature_writes_it_at_the_vector_s_own_scale():
    network, site = tiny.network(), Site(1, "hidden")
    axes, zeros = torch.eye(16), torch.zeros(16)
    dictionary = Dictionary(
        encoder=axes, encoder_bias=zeros - 99, directions=axes, bias=zeros, reads="hidden", rule="relu"
    )
    view = LayerView(network, 1, {"a": replace(dictionary, scaling="layer_norm")}, target="hidden")
    before = network.read(IDS, [site])[site]
    with holding(view, "a", 3, 2.0):
        after = network.read(IDS, [site])[site]
    close((after - before)[:, 1:], 2 * before[:, 1:].std(-1, keepdim=True) * axes[3])


@pytest.fixture(scope="module")
def trained(world):
    return {
        site: features.train(world.model, world.train, site=site, **world.options)
        for site in ("resid_post", "attn_z")
    }


@pytest.fixture
def compare(world):
    return partial(features.compare, world.model, world.test, layer=1, examples=100, features=2, tokens=1500)


@pytest.mark.parametrize(("site", "before"), [("resid_post", 1), ("attn_z", 0)])
def test_another_site_is_compared_with_its_coordinates_and_the_memories_before_it(
    world, trained, compare, site, before
):
    run = compare(coders={"sae": trained[site].folder})
    held_out = trained[site].claim("sae/explained_variance").value
    assert run.claim("sae/explained_variance").value == pytest.approx(held_out, abs=0.06)
    assert run.claim("coordinates/explained_variance").value == pytest.approx(1)
    assert run.claim("coordinates-topk/sparsity").value == 10
    alone = features.compare(world.model, world.test, layer=before, examples=100, features=2, tokens=1500)
    assert run.claim("ff-topk/explained_variance").value == alone.claim("ff-topk/explained_variance").value
    assert (
        "own coordinates" in run.claim("sae/verdict").text and "preceding" in run.claim("sae/verdict/ff").text
    )
    assert "beyond the paper" in run.html()
    assert ("overlap/sae/ff" in [claim.id for claim in run.claims]) == (site != "attn_z")
    assert proofglass.verify(run).ok and proofglass.verify(trained[site]).ok


def test_steering_and_browsing_work_at_the_heads(world, trained):
    folder = trained["attn_z"].folder
    run = features.steer(world.model, "aan bel", layer=1, coder=folder, feature=3, strength=500, max_tokens=4)
    assert run.claim("changed").value == 1 and proofglass.verify(run).ok
    run = features.browse(world.model, world.test, layer=1, coders={"sae": folder}, tokens=600, features=4)
    assert run.claim("coordinates/shown").value == 4 and proofglass.verify(run).ok


def test_the_first_block_s_attention_has_no_memories_before_it(compare):
    ids = [claim.id for claim in compare(layer=0, site="attn_out").claims]
    assert ids[0] == "random/verdict" and not any(id.startswith("ff") for id in ids)


def test_sites_that_differ_or_that_a_model_lacks_are_refused(world, trained, compare, tmp_path):
    with pytest.raises(InputError, match="for the site ff_out, not resid_post"):
        compare(coders={"a": trained["resid_post"].folder, "b": world.sae.folder})
    parallel = tiny.save(tiny.network("gpt_neox"), tmp_path)
    with pytest.raises(InputError, match="does not compute the residual stream within"):
        features.compare(parallel, world.test, layer=1, site="resid_mid")


def foreign(run, folder, **changes):
    """Save a trained dictionary as if someone else had published it, with the score that it reached."""
    stated = Stated(next(claim.value for claim in run.claims if claim.id.endswith("explained_variance")))
    dictionary = replace(features.load_dictionary(run.folder), origin={}, stated=stated)
    features.save_dictionary(replace(dictionary, **changes), folder, format="sparsify")
    return {"sae": folder}


def test_the_wrong_layer_site_or_model_is_named_and_nothing_is_scored(world, trained, compare, tmp_path):
    unlabelled = foreign(world.sae, tmp_path / "a", layer=None, site=None)
    assert compare(coders=unlabelled).claim("sae/explained_variance").value > 0.5
    with pytest.raises(
        InputError, match=r"files say 0\.\d+.*wrong layer: on the feed-forward output of layer 1"
    ):
        compare(coders=unlabelled, layer=2, out=tmp_path / "run")
    assert not (tmp_path / "run").exists()
    with pytest.raises(InputError, match="wrong site: on the attention heads of layer 1"):
        compare(coders=foreign(trained["attn_z"], tmp_path / "b", site=None))
    other = tiny.save(tiny.network(seed=1), tmp_path / "other")
    with pytest.raises(InputError, match="probably for another model"):
        features.browse(other, world.test, layer=1, coders=unlabelled)
    forced = compare(coders=unlabelled, layer=2, any_pairing=True)
    assert forced.claim("sae/explained_variance").value < 0.2 and "--any-pairing" in forced.warnings[0]


def test_a_dictionary_that_states_no_score_is_held_to_what_it_explains_elsewhere(trained, compare, tmp_path):
    silent = foreign(trained["resid_post"], tmp_path / "a", layer=None, stated=Stated())
    assert compare(coders=silent).claim("sae/explained_variance").value > 0.5
    with pytest.raises(InputError, match=r"is only 0\.\d+.*wrong layer.*after layer 1"):
        compare(coders=silent, layer=2)


def test_the_wrong_scaling_is_named(world, compare, tmp_path):
    own = features.load_dictionary(world.sae.folder)
    scaled = foreign(world.sae, tmp_path / "a", encoder_bias=8 * own.encoder_bias, bias=8 * own.bias)
    with pytest.raises(InputError, match="wrong scaling: with the vectors multiplied by 8,"):
        compare(coders=scaled)


def test_a_transcoder_that_is_given_another_input_is_told_which_is_its_own(world, tmp_path):
    network = tiny.network(activation_function="relu")
    network.blocks[1].ln_2.weight[::2] *= -1
    keys, (directions, bias) = network.blocks[1].mlp.c_fc, network.values(1)
    exact = Dictionary(
        encoder=keys.weight.T, encoder_bias=keys.bias, directions=directions, bias=bias, rule="relu", layer=1
    )
    features.save_dictionary(replace(exact, reads="ff_stream", stated=Stated(0.99)), tmp_path / "tc")
    with pytest.raises(InputError, match=r"wrong input.*explains 1\.00.*mlp\.hook_in"):
        features.compare(
            tiny.save(network, tmp_path / "model"), world.test, layer=1, coders={"tc": tmp_path / "tc"}
        )


def test_far_more_active_features_than_the_publisher_states_stop_a_comparison(compare, tmp_path):
    both = torch.cat([torch.eye(16), -torch.eye(16)])
    zeros = {"b_enc": torch.zeros(32), "b_dec": torch.zeros(16), "threshold": torch.zeros(32)}
    exact = partial(
        published.gemma_scope,
        tmp_path / "gemma-scope-2b-pt-res",
        weights=zeros | {"W_enc": both.T, "W_dec": both},
    )
    run = compare(coders={"sae": exact("layer_1/width_16k/average_l0_14")})
    assert (
        run.claim("sae/explained_variance").value == pytest.approx(1) and run.settings["site"] == "resid_post"
    )
    with pytest.raises(InputError, match=r"16\.0 features fire at a token, where its files say 3"):
        compare(coders={"sae": exact("layer_1/width_16k/average_l0_3")})


def test_the_densities_that_saelens_saves_state_its_activity(world, tmp_path):
    features.convert(world.sae.folder, tmp_path / "a")
    (tmp_path / "a" / "proofglass.json").unlink()
    for densities, active in (([0.0, -1.0], pytest.approx(1.1)), ([0.0, 0.0], None)):
        save_file({"sparsity": torch.tensor(densities)}, tmp_path / "a" / "sparsity.safetensors")
        assert features.load_dictionary(tmp_path / "a").stated.active == active
