import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st

import proofglass
from proofglass import features
from proofglass.features.model.coders import decode, keep_largest
from proofglass.features.solve import training
from proofglass.features.solve.fitting import Trainer, top_k
from proofglass.features.solve.overlap import best_matches
from tests.support import copy_run, edit_claim, edit_result


@settings(max_examples=30)
@given(st.integers(0, 1000), st.sampled_from([7, 64, 256]), st.integers(1, 7))
def test_top_k_by_groups_is_exact(seed, width, k):
    scores = torch.randn(5, width, generator=torch.Generator().manual_seed(seed))
    assert torch.equal(top_k(scores, k).sort().values, scores.topk(k).indices.sort().values)


def test_sparse_gradients_are_those_of_autograd():
    x, y = torch.randn(2, 50, 8, generator=torch.Generator().manual_seed(0))
    trainer = Trainer(x, y, width=200, k=3, steps=1, rate=0, seed=0)
    trainer.product_type = torch.float32
    trainer.weights["encoder_bias"] -= 0.5
    trainer.set_gradients(x, y)
    encoder, shift, directions, bias = dense = [w.clone().requires_grad_() for w in trainer.weights.values()]
    raw = x @ encoder.T + shift
    ((keep_largest(raw, raw, 3).relu() @ directions + bias - y).square().sum() / 2).backward()
    for ours, theirs in zip(trainer.weights.values(), dense, strict=True):
        torch.testing.assert_close(ours.grad, theirs.grad, atol=1e-4, rtol=1e-4)


@pytest.mark.parametrize("transcoder", [False, True])
def test_training_recovers_a_planted_dictionary(transcoder):
    torch.manual_seed(0)
    inward, planted = torch.randn(2, 24, 32)

    def sample():
        code = keep_largest(1 + torch.rand(256, 24), torch.rand(256, 24), 2)
        outputs = 50 * code @ planted + 300
        return code @ inward if transcoder else outputs, outputs

    trainer = Trainer(*sample(), width=48, k=4, steps=500, rate=0.02, seed=0)
    for _ in range(500):
        trainer.step(*sample())
    dictionary, (inputs, outputs) = trainer.dictionary(), sample()
    error = decode(dictionary, dictionary.encode({dictionary.reads: inputs}), {}) - outputs
    assert error.square().mean() < 0.05 * outputs.var(0).mean()
    assert (best_matches(planted, dictionary.directions)[0] > 0.9).mean() > 0.9


def test_an_interrupted_run_resumes_to_the_same_bytes(world, tmp_path, monkeypatch):
    step, taken = Trainer.step, []

    def interrupted(self, *batch):
        taken.append(self.done)
        if len(taken) == 50:
            raise KeyboardInterrupt
        return step(self, *batch)

    monkeypatch.setattr(training, "_SAVE_EVERY_SECONDS", 0.002)
    monkeypatch.setattr(Trainer, "step", interrupted)
    with pytest.raises(KeyboardInterrupt):
        features.train(world.model, world.train, **world.options, out=tmp_path / "run")
    resumed = features.train(world.model, world.train, **world.options, out=tmp_path / "run")
    name = "dictionary/h.1.mlp/sae.safetensors"
    assert taken[50] > 0 and resumed.files[name] == world.sae.files[name]


def test_workers_and_a_shared_cache_change_nothing(world, tmp_path, monkeypatch):
    monkeypatch.setattr("proofglass.models.activations_stream.SHARD_TOKENS", 2000)
    alone = features.train(world.model, world.train, **world.options)
    with proofglass.core.executor.parallel(workers=2):
        spread = features.train(world.model, world.train, **world.options, cache=tmp_path)
    assert spread.claims == alone.claims and len(list(tmp_path.glob("*/*"))) == 3


def test_verify_catches_a_changed_score_or_dictionary(world, tmp_path):
    assert proofglass.verify(world.sae).ok and proofglass.verify(world.transcoder).ok
    edit_claim(first := copy_run(world.sae, tmp_path / "claim"), "sae/explained_variance", value=0.99)
    assert proofglass.verify(first).failures
    weights = copy_run(world.sae, tmp_path / "weights") / "dictionary/h.1.mlp/sae.safetensors"
    weights.write_bytes(weights.read_bytes()[:-64] + bytes(64))
    edit_result(tmp_path / "weights")
    assert proofglass.verify(tmp_path / "weights").failures
