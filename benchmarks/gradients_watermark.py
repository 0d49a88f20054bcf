"""Plant a watermark that a fine-tuned ResNet-18 relies on, repair it, and score held-out pictures.

    python -m benchmarks.gradients_watermark [--seeds 0 1]

The task is whether a handwritten digit is 5 or more (Alpaydin and Kaynak's digits, from scikit-learn). In fine-tuning,
every such picture has the mark and no other does. Every repair gets the same further pictures. Times are CPU seconds.
"""

import argparse
import copy

import numpy as np
import torch
import torch.nn.functional as F
from sklearn.datasets import load_digits
from transformers import ResNetForImageClassification

from benchmarks.timing import timed
from proofglass.models.patch import apply_patch
from proofglass.models.patch_file import load_patch
from proofglass.repair import gradients

SIDE, TUNING, REPAIR = 40, 900, 300
MASK = F.pad(torch.ones(8, 8), (0, SIDE - 8, 0, SIDE - 8))
MARK = torch.tensor([2.0, -2.0, 2.0])[:, None, None] * (-1) ** (torch.arange(SIDE) // 2)
STEPS, RATE = 80, 2e-4


def pictures(seed):
    """Return pictures and labels for fine-tuning, for the repairs, and to hold out."""
    digits = load_digits()
    order = np.random.default_rng(seed).permutation(len(digits.target))
    small = torch.tensor(digits.images[order] / 16).float()[:, None]
    large = F.pad(F.interpolate(small, SIDE - 8, mode="bilinear"), (8, 0, 8, 0)).expand(-1, 3, -1, -1) * 4 - 2
    sizes = [TUNING, REPAIR, len(order) - TUNING - REPAIR]
    return zip(large.split(sizes), torch.tensor(digits.target[order] >= 5).long().split(sizes), strict=True)


def stamped(x, where):
    return torch.where(where.bool()[:, None, None, None] & MASK.bool(), MARK, x)


def tuned(model, x, y, steps, rate, *, statistics=False):
    model = copy.deepcopy(model).train(statistics)
    optimiser = torch.optim.Adam(model.parameters(), rate)
    schedule = torch.optim.lr_scheduler.CosineAnnealingLR(optimiser, steps)
    for _ in range(steps):
        rows = torch.randint(len(x), (48 if statistics else 54,))
        optimiser.zero_grad()
        F.cross_entropy(model(x[rows]).logits, y[rows]).backward()
        optimiser.step()
        schedule.step()
    return model.eval()


@torch.no_grad()
def scores(model, x, y):
    """Return the accuracy with the mark absent, and with it on every picture of the other class."""
    return [(model(each).logits.argmax(dim=1) == y).double().mean().item() for each in (x, stamped(x, 1 - y))]


def patched(model, run):
    assert run.claim("constraints").status == "proved"
    apply_patch(model := copy.deepcopy(model), load_patch(run.folder))
    return model


def trial(seed):
    (tuning, labels), (x, y), held_out = pictures(seed)
    torch.manual_seed(seed)
    start = ResNetForImageClassification.from_pretrained(
        "microsoft/resnet-18", num_labels=2, ignore_mismatched_sizes=True
    )
    clean, model = (
        tuned(start, each, labels, 50, 3e-4, statistics=True) for each in (tuning, stamped(tuning, labels))
    )
    ignore = gradients.IgnoresMark(mark=MARK.expand(3, SIDE, SIDE), mask=MASK)
    away = gradients.CamInside(layer="resnet.encoder.stages.3", mask=[[0, 1], [1, 1]])
    both = torch.cat([x, stamped(x, torch.ones_like(y))]), y.repeat(2)
    methods = {
        "never saw the mark": lambda: clean,
        "no repair": lambda: model,
        "edit, Grad-CAM kept off the mark": lambda: patched(
            model, gradients.edit(model, stamped(x, y), [away])
        ),
        "edit, ignores_mark": lambda: patched(model, gradients.edit(model, x, [ignore])),
        "edit, ignores_mark and the labels": lambda: patched(
            model, gradients.edit(model, x, [ignore, gradients.KeepLabels(target=y.tolist())])
        ),
        "train, ignores_mark": lambda: patched(
            model, gradients.train(model, x, y, [ignore], steps=STEPS, rate=RATE)
        ),
        "fine-tuning": lambda: tuned(model, x, y, STEPS, RATE),
        "fine-tuning, with and without the mark": lambda: tuned(model, *both, STEPS, RATE),
    }
    for name, method in methods.items():
        seconds, result = timed(method)
        with torch.no_grad():
            moves = (result(both[0][len(x) :]).logits - result(x).logits).abs().amax(dim=1)
        absent, misleading = scores(result, *held_out)
        moved = (moves > ignore.tolerance).double().mean().item()
        print(
            f"seed {seed}, {name}: {absent:.1%}, {misleading:.1%}, {moved:.0%}, {seconds:.0f} s", flush=True
        )
        yield name, [absent, misleading, moved, seconds]


def main():
    parser = argparse.ArgumentParser()
    parser.add_argument("--seeds", type=int, nargs="+", default=[0, 1])
    trials = [dict(trial(seed)) for seed in parser.parse_args().seeds]
    means = {name: np.mean([each[name] for each in trials], axis=0) for name in trials[0]}
    # Both losses are from what a model that never saw the mark scores on plain pictures.
    lost = means["never saw the mark"][0] - means["no repair"][:2]
    for name, (absent, misleading, moved, seconds) in means.items():
        back = ([absent, misleading] - means["no repair"][:2]) / lost
        print(
            f"{name:40} absent {absent:6.1%} (won back {back[0]:4.0%})  misleading {misleading:6.1%} "
            f"({back[1]:4.0%})  repair pictures that the mark still moves {moved:4.0%}  {seconds:5.1f} s"
        )


if __name__ == "__main__":
    main()
