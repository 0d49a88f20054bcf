"""Captum is the oracle, on the published models."""

import numpy as np
import pytest
import torch
from PIL import Image
from sklearn.datasets import load_sample_images

import proofglass
from proofglass.repair import gradients as g
from tests.repair.gradients.helpers import Residual, patched, proved, seeded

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
        'tokens = ["Nurse"]\ntarget = " she"\nlow = -0.05\nhigh = 0.05\nsteps = 8\n'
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
        found = explain.attribute(tokens, torch.zeros_like(tokens), label, n_steps=32).sum(dim=2)
        assert found[tokens == 7] >= 5 - 1e-4 and edited(tokens).logits.argmax() == label
    flips = model(held_out).logits.argmax(dim=1) != edited(held_out).logits.argmax(dim=1)
    assert run.claim("held_out/changed").value == pytest.approx(flips.float().mean()) and flips.any()
