import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

from proofglass.features.findings.overlap import overlap_claims
from proofglass.features.model.coders import Dictionary, Memories, decode
from proofglass.features.model.corpus import sample_corpus
from proofglass.features.model.layer import LayerView, signals_of, views_of
from proofglass.features.solve.cards import promoted_tokens
from proofglass.features.solve.measures.reconstruction import loss_recovered, reconstruction
from proofglass.features.solve.overlap import best_matches, overlap_table
from proofglass.features.solve.steering import holding
from proofglass.features.solve.survey import LOWEST, REACH, STEPS, Watch, best_contexts, survey
from proofglass.models.activations import Site
from proofglass.models.layouts import LAYOUTS
from tests.features import tiny

IDS = torch.randint(2, 100, (4, 12), generator=torch.Generator().manual_seed(0))
CORPUS = sample_corpus(tiny.tokenizer(), tiny.passages(120), tokens=10**6, context=16, seed=0)


def constant(value):
    zeros = torch.zeros(1, len(value))
    return Dictionary(encoder=zeros, encoder_bias=zeros[:, 0], directions=zeros, bias=value, rule="relu")


def each_row(view):
    rows = (torch.tensor(row)[None].long() for row in CORPUS.rows)
    return [signals_of(view.network.read(row, view.sites), (0, slice(1, None))) for row in rows]


@pytest.mark.parametrize("kind", LAYOUTS)
def test_memories_reconstruct_the_layer_to_rounding_error(kind):
    names = ["ff", "ff-norm", "ff-topk", "random"]
    for view in views_of(tiny.network(kind), 1, names, {}, top_k=48, seed=0):
        signals = signals_of(view.network.read(IDS, view.sites))
        for coder in view.coders.values():
            rebuilt = decode(coder, coder.encode(signals), signals)
            assert (rebuilt - signals["ff_out"]).norm() < 1e-5 * signals["ff_out"].norm()


def test_top_k_goes_by_absolute_value_before_any_scaling():
    lengths = torch.tensor([1.0, 1, 100, 1])
    coder = Memories(directions=torch.eye(4), bias=torch.zeros(4), k=2, lengths=lengths)
    assert coder.encode({"neurons": torch.tensor([3, -5, 1, 0.5])}).tolist() == [3, -5, 0, 0]


@pytest.mark.parametrize("shift", [0, 1000])
def test_the_survey_equals_a_direct_computation(shift):
    network = tiny.network()
    network.blocks[1].mlp.c_proj.bias += shift
    view = LayerView(network, 1, {"top": Memories.of(network, 1, k=5)})
    rows = each_row(view)
    outputs = torch.cat([row["ff_out"] for row in rows]).double()
    coded = torch.cat([view.coders["top"].encode(row) for row in rows])
    error = (decode(view.coders["top"], coded, {}) - outputs).square().sum()
    view.coders["mean"] = constant(outputs.mean(0).float())
    found = {(s.coder, s.metric): s.estimate().value for s in reconstruction(survey(view, CORPUS))}
    expected = 1 - error / (outputs - outputs.mean(0)).square().sum()
    assert found["top", "explained_variance"] == pytest.approx(float(expected), abs=1e-4)
    assert found["mean", "explained_variance"] == pytest.approx(0, abs=1e-4)
    assert found["top", "alive_rate"] == pytest.approx(float((coded > 0).any(0).float().mean()))
    assert (found["top", "sparsity"], found["mean", "alive_rate"]) == pytest.approx((5, 0))


def test_streamed_contexts_and_histograms_equal_a_full_sort():
    network = tiny.network("llama")
    view = LayerView(network, 1, {"ff": Memories.of(network, 1)})
    watch = Watch(features={"ff": np.array([7])}, contexts={"top": 5, "bottom": 5}, histogram=True)
    tally = survey(view, CORPUS, watch).coders["ff"]
    values = [row["neurons"][:, 7].numpy() for row in each_row(view)]
    for kind, sign in (("top", 1), ("bottom", -1)):
        best = sorted(range(len(values)), key=lambda row: -max(sign * values[row]))[:5]
        kept = tally.contexts[kind]
        assert kept.row[:, 0].tolist() == best
        assert kept.window[:, 0, REACH] == pytest.approx(
            [sign * max(sign * values[r]) for r in best], rel=1e-4
        )
    positive = 2 ** (LOWEST + np.arange(1, STEPS) / 2)
    edges = [-np.inf, *-positive[::-1], 0, *positive, np.inf]
    assert tally.histogram[0].tolist() == np.histogram(np.concatenate(values), edges)[0].tolist()


def test_contexts_are_sampled_in_proportion_to_activation():
    activations = torch.tensor([1.0, 3.0, 0.0])[:, None, None].expand(3, 1, 4000)
    drawn = best_contexts(activations, np.arange(3), "sampled", Watch(contexts={"sampled": 1})).row[0]
    assert np.bincount(drawn, minlength=3) / 4000 == pytest.approx([0.25, 0.75, 0], abs=0.02)


def test_loss_recovered_is_one_for_the_layer_itself_and_zero_for_nothing():
    network = tiny.network()
    network.model.transformer.wte.weight *= 4
    torch.manual_seed(0)
    # The model's own samples are text that its layers help to predict.
    start = torch.zeros(60, 1, dtype=torch.long)
    rows = network.model.generate(start, max_new_tokens=12, do_sample=True, top_k=0, eos_token_id=None)
    corpus = type(CORPUS)(list(rows.numpy()), np.arange(60))
    view = LayerView(network, 0, {"ff": Memories.of(network, 0), "zero": constant(torch.zeros(16))})
    assert [s.estimate().value for s in loss_recovered(view, corpus, 60)] == pytest.approx([1, 0], abs=1e-4)
    network.blocks[0].mlp.c_proj.weight.zero_(), network.blocks[0].mlp.c_proj.bias.zero_()
    assert "nothing to recover" in loss_recovered(view, corpus, 60)[0].reason


def test_openings_take_further_sequences_only_of_the_same_passage():
    corpus = sample_corpus(tiny.tokenizer(), tiny.passages(20), tokens=10**6, context=9, seed=0)
    lengths = np.bincount(corpus.passages, [len(row) - 1 for row in corpus.rows])
    for tokens in (4, 16):
        cut = corpus.openings(5, tokens)
        assert (
            np.bincount(cut.passages, [len(row) - 1 for row in cut.rows]).tolist()
            == lengths[:5].clip(max=tokens).tolist()
        )


@given(st.integers(0, 1000))
def test_a_shuffled_rescaled_dictionary_matches_itself(seed):
    generator = torch.Generator().manual_seed(seed)
    directions, order = torch.randn(40, 16, generator=generator), torch.randperm(40, generator=generator)
    cosines, matches = best_matches(
        directions[order] * (0.1 + torch.rand(40, 1, generator=generator)), directions
    )
    assert cosines == pytest.approx(1, abs=1e-5) and matches.tolist() == order.tolist()


def test_a_transcoder_with_a_quarter_of_the_features_recovers_a_quarter():
    own, other = torch.randn(2, 400, 256, generator=torch.Generator().manual_seed(0))
    other[:100] = own[:100]
    transcoder = Dictionary(encoder=other, encoder_bias=0, directions=other, bias=0, reads="ff_in")
    table = overlap_table({"ff": own, "t": other}, 0)
    claims = {claim.id: claim.value for claim in overlap_claims(table, {"t": transcoder})}
    assert (claims["t/recovered"], claims["overlap/ff/t/unaligned"]) == (0.25, 0.75)
    assert 0.8 < claims["overlap/ff/t/chance"] / np.sqrt(2 * np.log(400) / 256) < 1


def test_a_token_s_own_output_vector_promotes_it():
    network = tiny.network("llama", hidden_size=64)
    assert promoted_tokens(network, network.model.lm_head.weight[[5, 9]])[:, 0].tolist() == [5, 9]


def test_holding_a_neuron_equals_overwriting_it():
    network = tiny.network("llama")

    def overwrite(neurons):
        neurons[:, 1:, 7] = 3.0
        return neurons

    with network.editing({Site(1, "neurons"): overwrite}):
        expected = network.model(IDS).logits
    with holding(LayerView(network, 1, {"ff": Memories.of(network, 1)}), "ff", 7, 3.0):
        torch.testing.assert_close(network.model(IDS).logits, expected, atol=1e-4, rtol=1e-4)
    assert not torch.allclose(network.model(IDS).logits, expected, atol=1e-2)
