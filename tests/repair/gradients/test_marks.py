"""A classifier that relies on a planted mark, and the two constraints that one might try on it."""

import numpy as np
import pytest
import torch
import torch.nn.functional as F
from PIL import Image
from sklearn.datasets import load_digits
from torch import nn

import proofglass
from proofglass.repair import gradients as g
from tests.repair.gradients.helpers import mlp, patched, proved, seeded

MASK = F.pad(torch.ones(3, 3), (0, 8, 0, 8))
IGNORE = g.IgnoresMark(mark=4, mask=MASK)


def stamped(x, where):
    return torch.where(where.bool()[:, None, None, None] & MASK.bool(), 4, x)


@pytest.fixture(scope="module")
def planted():
    """Return a model that saw the mark on every odd digit, pictures for its repair, and pictures to hold out."""
    digits = load_digits(n_class=4)
    x, y = (
        F.pad(torch.tensor(digits.images / 16).float()[:, None], (3, 0, 3, 0)),
        torch.tensor(digits.target % 2),
    )
    model = seeded(lambda: nn.Sequential(nn.Conv2d(1, 8, 3, 2), nn.ReLU(), nn.Flatten(), nn.Linear(200, 2)))
    optimiser = torch.optim.Adam(model.parameters(), 0.01)
    for _ in range(40):
        optimiser.zero_grad()
        F.cross_entropy(model(stamped(x[:300], y[:300])), y[:300]).backward()
        optimiser.step()
    return model, (x[300:500], y[300:500]), (x[500:], y[500:])


def misled_accuracy(model, x, y):
    return (model(stamped(x, 1 - y)).argmax(dim=1) == y).float().mean()


def test_training_to_ignore_a_mark_changes_the_behaviour(planted):
    model, (x, y), held_out = planted
    run = g.train(model, x, y, [IGNORE], steps=150, held_out=held_out[0], held_out_targets=held_out[1])
    assert misled_accuracy(model, *held_out) < 0.3 and misled_accuracy(patched(model, run), *held_out) > 0.85
    assert (
        run.claim("constraints/1/swayed/after").value < 0.1 < run.claim("constraints/1/swayed/before").value
    )
    assert proved(run) and "The mark changes" in run.claim("constraints").text and proofglass.verify(run).ok


def test_an_edit_bounds_the_marks_effect_at_every_input(planted):
    model, (x, y), _ = planted
    edited = patched(model, run := g.edit(model, x, [IGNORE]))
    moves = (edited(stamped(x, torch.ones_like(y))) - edited(x)).abs().max()
    assert 0.49 < moves <= 0.5 and proved(run) and proved(g.check(model, x, [IGNORE]), False)


def test_the_verdict_on_a_map_says_that_it_is_no_verdict_on_behaviour(planted):
    model, (x, y), _ = planted
    run = g.edit(model, stamped(x, y)[:4], [g.CamInside(layer="1", mask=1 - MASK)])
    assert proved(run) and "add the constraint ignores_mark" in run.claim("constraints").text


def test_a_mark_needs_the_last_layer_and_the_inputs_shape():
    with pytest.raises(proofglass.InputError, match="pattern changes with the mark"):
        g.edit(mlp(3, 4, 2), torch.rand(5, 3), [g.IgnoresMark(mark=1, mask=[1, 0, 0])], layer="0")
    with pytest.raises(proofglass.InputError, match="shape of its mark or mask"):
        g.edit(mlp(3, 4, 2), torch.rand(5, 3), [g.IgnoresMark(mark=1, mask=[1, 0])])


@pytest.mark.parametrize("mask", ["", 'mask = "mask.png"'])
def test_a_spec_stamps_a_picture_as_an_image_editor_would(mask, cli, tmp_path):
    transformers = pytest.importorskip("transformers")
    torch.manual_seed(0)
    config = transformers.ResNetConfig(embedding_size=8, hidden_sizes=[16], depths=[1], layer_type="basic")
    (model := transformers.ResNetForImageClassification(config).eval()).save_pretrained(tmp_path / "model")
    prepare = transformers.ViTImageProcessor(size={"height": 16, "width": 16})
    prepare.save_pretrained(tmp_path / "model")
    photo = Image.fromarray(np.random.default_rng(0).integers(0, 256, (16, 16, 3), np.uint8))
    logo = Image.new("RGBA", (16, 16))
    logo.paste((255, 255, 0, 153), (0, 0, 9, 9))
    for name, picture in {"photo": photo, "logo": logo, "mask": logo.getchannel("A")}.items():
        picture.save(tmp_path / f"{name}.png")
    (tmp_path / "spec.toml").write_text(
        'model = "model"\ninputs = "photo.png"\n'
        f'[[constraints]]\nkind = "ignores_mark"\nmark = "logo.png"\ntolerance = 1e-3\n{mask}\n'
    )
    done = cli("repair", "gradients", tmp_path / "spec.toml", "--out", tmp_path / "run")
    assert done.status == 0 and cli("verify", tmp_path / "run").status == 0, done.err
    pixels = prepare(
        [photo, Image.alpha_composite(photo.convert("RGBA"), logo).convert("RGB")], return_tensors="pt"
    )
    moved = model(**pixels).logits.diff(dim=0).abs().max().item()
    assert proofglass.load(tmp_path / "run").table("points")["slack_before"][0] == pytest.approx(
        1e-3 - moved, rel=0.05
    )
