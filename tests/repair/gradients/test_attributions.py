"""Captum is the oracle, on the published models."""

import numpy as np
import pytest
import torch
from PIL import Image
from sklearn.datasets import load_sample_images

import proofglass
from proofglass.repair import gradients as g
from tests.repair.gradients.helpers import Residual, patched, proved, seeded
from tests.support import edit_table

attr = pytest.importorskip("captum.attr")
transformers = pytest.importorskip("transformers")


def captum_maps(forward, layer, inputs, target):
    maps = attr.LayerGradCam(forward, layer).attribute(inputs, target, relu_attributions=True)[:, 0].detach()
    return maps / maps.amax(dim=(1, 2), keepdim=True)


def test_a_map_is_matched_where_no_global_pooling_follows():
    model, inputs = seeded(Residual), torch.randn(1, 2, 6, 6)
    other = seeded(Residual)
    other.last.weight.data[1] += 0.3 * torch.randn(36)
    wanted = captum_maps(other, other.first, inputs, 1)
    assert (captum_maps(model, model.first, inputs, 1) - wanted).abs().max() > 0.2
    run = g.edit(model, inputs, [g.CamMatches(layer="first", map=wanted, tolerance=0.05, target=1)])
    edited = patched(model, run)
    assert (captum_maps(edited, edited.first, inputs, 1) - wanted).abs().max() <= 0.05
    assert proved(run) and proofglass.verify(run).ok


def test_resnet_50_looks_only_inside_the_mask(cli, tmp_path):
    (tmp_path / "photos").mkdir()
    for number, photo in enumerate(load_sample_images().images):
        Image.fromarray(photo).save(tmp_path / "photos" / f"{number}.png")
    mask = np.ones((7, 7))
    mask[2:5, 2:5] = 0
    np.save(tmp_path / "mask.npy", mask)
    (tmp_path / "spec.toml").write_text(
        'model = "microsoft/resnet-50"\ninputs = "photos"\n'
        '[[constraints]]\nkind = "cam_inside"\nlayer = "resnet.encoder"\nmask = "mask.npy"\n'.replace(
            "encoder", "encoder.stages.3"
        )
    )
    assert cli("repair", "gradients", tmp_path / "spec.toml", "--out", tmp_path / "run").status == 0
    applied = cli(
        "patch", "apply", tmp_path / "run", "--model", "microsoft/resnet-50", "--out", tmp_path / "new"
    )
    assert applied.status == 0 and (tmp_path / "new" / "preprocessor_config.json").is_file()
    from safetensors.torch import load_file

    pixels = load_file(tmp_path / "run" / "inputs" / "problem.safetensors")["inputs"]
    old, new = map(
        transformers.ResNetForImageClassification.from_pretrained, ("microsoft/resnet-50", tmp_path / "new")
    )
    classes = old(pixels).logits.argmax(dim=1)
    before, after = (
        captum_maps(lambda x, m=m: m(x).logits, m.resnet.encoder.stages[3], pixels, classes)[:, 2:5, 2:5]
        for m in (old, new)
    )
    assert before.amax(dim=(1, 2)).min() > 0.5 and after.max() <= 0.1


def test_a_language_model_with_tied_embeddings_stops_crediting_a_word(cli, tmp_path):
    name, text = "distilbert/distilgpt2", "The nurse said that"
    (tmp_path / "texts.csv").write_text(f"text\n{text}\n")
    (tmp_path / "spec.toml").write_text(
        f'model = "{name}"\ninputs = "texts.csv"\nnorm = "l2"\n[[constraints]]\nkind = "attribution"\n'
        'tokens = ["Nurse"]\ntarget = " she"\nlow = -0.05\nhigh = 0.05\nsteps = 8\nbaseline = "<|endoftext|>"\n'
    )
    assert cli("repair", "gradients", tmp_path / "spec.toml", "--out", tmp_path / "run").status == 0
    assert cli("verify", tmp_path / "run").status == 0
    old, tokenizer = (
        transformers.GPT2LMHeadModel.from_pretrained(name),
        transformers.AutoTokenizer.from_pretrained(name),
    )
    new, tokens = (
        patched(old, proofglass.load(tmp_path / "run")),
        tokenizer(text, return_tensors="pt").input_ids,
    )
    before, after = (
        attr.LayerIntegratedGradients(lambda x, m=m: m(x).logits[:, -1], m.transformer.wte)
        .attribute(
            tokens, torch.full_like(tokens, tokenizer.eos_token_id), tokenizer.encode(" she")[0], n_steps=8
        )
        .sum(dim=2)[0, 1]
        for m in (old, new)
    )
    assert abs(before) > 0.5 and abs(after) <= 0.05
    assert torch.equal(new.transformer.wte.weight, old.transformer.wte.weight)


def test_a_text_classifier_keeps_its_labels_and_the_cost_is_counted():
    torch.manual_seed(0)
    sizes = {"dim": 32, "hidden_dim": 32, "n_layers": 1, "n_heads": 2, "vocab_size": 30}
    config = transformers.DistilBertConfig(**sizes, initializer_range=0.5)
    model = transformers.DistilBertForSequenceClassification(config).eval()
    texts, held_out = [[1, 7, 9], [1, 4, 5, 7, 2]], torch.randint(1, 30, (40, 4))
    rules = [g.Attribution(tokens=[7], baseline=0, low=5), g.KeepLabels()]
    run = g.edit(model, texts, rules, held_out=held_out)
    edited = patched(model, run)
    explain = attr.LayerIntegratedGradients(lambda x: edited(x).logits, edited.get_input_embeddings())
    for tokens in (torch.tensor([text]) for text in texts):
        label = model(tokens).logits.argmax()
        found = explain.attribute(tokens, torch.zeros_like(tokens), label, n_steps=1024).sum(dim=2)
        assert found[tokens == 7] >= 5 - 1e-4 and edited(tokens).logits.argmax() == label
    flips = model(held_out).logits.argmax(dim=1) != edited(held_out).logits.argmax(dim=1)
    assert run.claim("held_out/changed").value == pytest.approx(flips.float().mean()) and flips.any()


class Sudden(torch.nn.Module):
    """Its output leaps within a five-hundredth of the path, as a language model's does."""

    def __init__(self):
        super().__init__()
        self.embed, self.last = torch.nn.Embedding(3, 2), torch.nn.Linear(4, 2)
        self.embed.weight.data = torch.tensor([[0, 0], [1, 0.3], [0.2, 1]])
        self.last.weight.data[0] = torch.tensor([10, -9, 0.5, 1])

    def get_input_embeddings(self):
        return self.embed

    def forward(self, tokens):
        total = self.embed(tokens).sum(dim=1)
        return self.last(torch.cat([(500 * (total - 0.37)).tanh(), total**2], dim=1))


def integral(model, tokens, start=0):
    """Return the attributions by the midpoint rule, on 200,000 nodes."""
    model, span = model.double(), model.embed(tokens)[0].detach().double() - start
    path = (start + (torch.arange(200_000) + 0.5)[:, None, None] / 200_000 * span).requires_grad_()
    with model.embed.register_forward_hook(lambda *_: path):
        (gradient,) = torch.autograd.grad(model(tokens)[:, 0].sum(), path)
    return (gradient.mean(dim=0) * span).sum(dim=1)


def test_nodes_are_chosen_until_the_sum_is_the_integral():
    model, tokens = seeded(Sudden), torch.tensor([[1, 2]])
    run = g.edit(model, tokens, [g.Attribution(tokens=[2], baseline=0, target=0, low=-0.05, high=0.05)])
    assert proved(run) and run.claim("constraints/1/completeness_share").value < 0.01
    assert abs(integral(patched(model, run), tokens)[1]) <= 0.05 < abs(integral(model, tokens)[1])
    assert 32 < 8 * len(run.table("panels")) < 400


def test_the_path_starts_by_default_from_the_mean_embedding():
    model, tokens = seeded(Sudden), torch.tensor([[1, 2]])
    model.embed.weight.data[0] = -1
    run = g.check(model, tokens, [g.Attribution(tokens=[2], target=0, high=0)])
    wanted = integral(model, tokens, model.embed.weight.detach().mean(dim=0))[1].item()
    assert -run.table("points")["slack"][0] == pytest.approx(wanted, abs=0.02) and abs(wanted) > 1


def test_an_edit_that_brings_in_a_leap_gets_finer_panels():
    model, tokens = seeded(Sudden), torch.tensor([[1, 2]])
    model.last.weight.data[0, :2] = 0
    rule = g.Attribution(tokens=[2], baseline=0, target=0, low=-0.05, high=0.05)
    run, untouched = (
        g.edit(model, tokens, [rule, g.KeepOutputs(values=9, tolerance=1)]),
        g.check(model, tokens, [rule]),
    )
    assert proved(untouched, False) and len(untouched.table("panels")) == 4 < len(run.table("panels"))
    assert proved(run) and abs(integral(patched(model, run), tokens)[1]) <= 0.05


def test_a_sum_that_misses_completeness_proves_nothing(monkeypatch):
    given = {"tokens": [2], "baseline": 0, "target": 0, "high": 1e3}
    monkeypatch.setattr("proofglass.repair.gradients.solve.quadrature.MOST_NODES", 48)
    for rule in (g.Attribution(**given, steps=32), g.Attribution(**given)):
        claim = g.edit(seeded(Sudden), [[1, 2]], [rule]).claim("constraints/1")
        assert claim.status == "unknown" and "1% is allowed" in claim.reason


def test_verify_sums_over_the_stored_panels(tmp_path):
    torch.manual_seed(0)
    sizes = {
        "dim": 16,
        "hidden_dim": 16,
        "n_layers": 1,
        "n_heads": 2,
        "vocab_size": 30,
        "initializer_range": 1.0,
    }
    transformers.DistilBertForSequenceClassification(transformers.DistilBertConfig(**sizes)).save_pretrained(
        tmp_path / "m"
    )
    model = transformers.DistilBertForSequenceClassification.from_pretrained(tmp_path / "m")
    run = g.edit(
        model, [[1, 7, 9], [7, 2]], [g.Attribution(tokens=[7], baseline=0, low=5)], out=tmp_path / "run"
    )
    assert proved(run) and proofglass.verify(run).ok
    edit_table(run.folder, "panels", lambda rows: rows.pop(0))
    assert "do not cover the path" in proofglass.verify(run.folder).failures[0]
