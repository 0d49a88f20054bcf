"""1,000 Grad-CAM constraint sets on ResNet-50, each broken beforehand.

    pip install captum scikit-image
    python -m benchmarks.gradients_photos FOLDER
    python -m benchmarks.gradients_gradcam FOLDER [--split validation]

The trunk is frozen, so the edit runs on its stored feature maps and the real classifier. Captum then checks a
sample on the whole patched model. Times are CPU seconds.
"""

import argparse
import json
from pathlib import Path

import numpy as np
import torch
from captum.attr import LayerGradCam

from benchmarks.gradients_photos import crop, resnet
from benchmarks.timing import timed
from proofglass.core.intervals import exact_interval
from proofglass.models.patch import changed
from proofglass.repair.gradients import CamInside
from proofglass.repair.gradients.model.problem import Problem
from proofglass.repair.gradients.solve.search import Search

CORNERS = torch.ones(4, 7, 7)
for number in range(4):
    CORNERS[number, 5 * (number // 2) :, 5 * (number % 2) :][:2, :2] = 0


def watermark_task(head, maps, limit, count):
    """Forbid one corner, where a watermark would be: the least lit of those that break the limit."""
    classes = head(maps).argmax(dim=1)
    lit = torch.einsum("nc,nchw->nhw", head[2][1].weight[classes], maps).relu()
    corners = ((lit / lit.amax(dim=(1, 2), keepdim=True))[:, None] * (1 - CORNERS)).amax(dim=(2, 3))
    rows = (corners > limit).any(dim=1).nonzero()[:count, 0]
    return rows, CORNERS[torch.where(corners > limit, corners, 2).argmin(dim=1)[rows]], classes[rows]


def main():
    parser = argparse.ArgumentParser()
    parser.add_argument("folder", type=Path)
    parser.add_argument("--split", default="test")
    parser.add_argument("--count", type=int, default=1000)
    parser.add_argument("--limit", type=float, default=0.2)
    parser.add_argument("--norms", nargs="+", default=["drift", "l2"])
    options = parser.parse_args()
    model = resnet().requires_grad_(False)
    head = torch.nn.Sequential(torch.nn.Identity(), model.resnet.pooler, model.classifier).eval()
    maps, held_out = (
        torch.tensor(np.load(options.folder / f"{name}.npy")) for name in ("edit", options.split)
    )
    rows, masks, classes = watermark_task(head, maps, options.limit, options.count)
    problem = Problem(inputs=maps[rows], constraints=[CamInside(layer="0", mask=masks, limit=options.limit)])
    trunk = len(rows) * json.loads((options.folder / "edit.json").read_text())["cpu_seconds_per_image"]
    print(f"{len(rows)} sets, {len(classes.unique())} classes; their features took {trunk:.1f} s")
    sample = torch.stack([crop("edit", int(row)) for row in rows[:8]])
    for norm in options.norms:
        seconds, outcome = timed(lambda norm=norm: Search(head, problem, None, norm, maps).run())
        before = head(held_out).argmax(dim=1)
        with changed(head, outcome.changes):
            flips = int((head(held_out).argmax(dim=1) != before).sum())
            explain = LayerGradCam(lambda x: model(x).logits, model.resnet.encoder.stages[3])
            found = explain.attribute(sample, classes[:8], relu_attributions=True)[:, 0]
        outside = (found * (1 - masks[:8])).amax(dim=(1, 2)) / found.amax(dim=(1, 2))
        low, high = exact_interval(flips, len(held_out))
        print(
            f"{norm}: {seconds:.1f} s ({seconds / trunk:.2f} of the features), "
            f"met {int((outcome.before[0].slack >= 0).sum())} -> {int((outcome.after[0].slack >= 0).sum())}, "
            f"{options.split} predictions changed {flips / len(held_out):.1%} [{low:.1%}, {high:.1%}], "
            f"Captum's largest value outside {outside.max():.6f}"
        )


if __name__ == "__main__":
    main()
