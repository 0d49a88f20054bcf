"""An 8-32-32-1 surrogate for concrete strength, proved monotone in cement and age over the box of all eight inputs.

    pip install onnxruntime
    python -m benchmarks.gradients_box [--log-age] [--by-mix] [--searches]

Each network is exported to ONNX untrained, and trained as that file. Beside it, the same start is trained freely by the
same recipe. Data: I-Cheng Yeh, Cement and Concrete Research 28(12), 1998. Times are CPU seconds.
"""

import argparse
import copy
import tempfile
from functools import partial
from pathlib import Path

import numpy as np
import onnxruntime
import pandas as pd
import torch
from torch import nn

import proofglass
from benchmarks.data import DATA
from benchmarks.timing import timed
from proofglass.repair import gradients

AXES, POINTS, STEPS = [0, 7], 1_000_000, 2000


class Surrogate(nn.Module):
    """It takes kilograms and days, and gives megapascals."""

    def __init__(self, activation, x, y, log_age):
        super().__init__()
        self.log_age = log_age
        self.register_buffer("mean", self.transformed(x).mean(dim=0))
        self.register_buffer("deviation", self.transformed(x).std(dim=0))
        self.level, self.scale = y.mean().item(), y.std().item()
        self.net = nn.Sequential(
            nn.Linear(8, 32), activation(), nn.Linear(32, 32), activation(), nn.Linear(32, 1)
        )

    def transformed(self, x):
        return torch.cat([x[:, :7], x[:, 7:].log()], dim=1) if self.log_age else x

    def forward(self, x):
        return self.net((self.transformed(x) - self.mean) / self.deviation) * self.scale + self.level


def trained_freely(model, x, y):
    model = copy.deepcopy(model)
    optimiser = torch.optim.Adam(model.parameters(), 0.01)
    schedule = torch.optim.lr_scheduler.CosineAnnealingLR(optimiser, STEPS)
    for _ in range(STEPS):
        rows = torch.randint(len(x), (256,))
        optimiser.zero_grad()
        (nn.functional.mse_loss(model(x[rows])[:, 0], y[rows]) / y.var()).backward()
        optimiser.step()
        schedule.step()
    return model


def in_runtime(path):
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = 1
    session = onnxruntime.InferenceSession(str(path), options)
    return lambda x: torch.tensor(session.run(None, {"inputs": x.numpy()})[0][:, 0])


def violations(path, box):
    """Count negative slopes by autograd at random points, and find the largest fall from them in ONNX Runtime."""
    deployed, network, count, fall = in_runtime(path), gradients.load_network(path), 0, 0.0
    low, high = torch.tensor(box.low).float(), torch.tensor(box.high).float()
    for _ in range(POINTS // 10_000):
        x = low + torch.rand(10_000, 8) * (high - low)
        (slopes,) = torch.autograd.grad(network(watched := x.clone().requires_grad_()).sum(), watched)
        count, start = count + int((slopes[:, AXES] < 0).sum()), deployed(x)
        for axis in AXES:
            further = x.clone()
            further[:, axis] += torch.rand(len(x)) * (high[axis] - x[:, axis])
            fall = max(fall, float((start - deployed(further)).max()))
    return count, fall


def outcome(run):
    claim = run.claim("constraints")
    if claim.status == "proved":
        return "proved" if claim.value else "refuted"
    return "unknown, settled " + " and ".join(
        f"{run.claim(f'constraints/{n}/settled').value:.0%}" for n in (1, 2)
    )


def trial(frame, activation, seed, options, folder):
    names, data = list(frame.columns[:8]), torch.tensor(frame.to_numpy()).float()
    groups = frame.groupby(names[:7]).ngroup().to_numpy() if options.by_mix else np.arange(len(frame))
    held = torch.tensor(np.random.default_rng(seed).random(groups.max() + 1)[groups] < 0.2)
    x, y, box = data[~held, :8], data[~held, 8], gradients.Box.around(data[:, :8])
    rules = [gradients.Monotone(feature=names[axis], over=box) for axis in AXES]
    torch.manual_seed(seed)
    model = Surrogate(activation, x, y, options.log_age).eval()
    free = trained_freely(model, x, y)
    gradients.save_network(model, x, start := folder / "start.onnx", features=names)

    def error(function):
        return float((function(data[held, :8]).detach().flatten() - data[held, 8]).square().mean().sqrt())

    if options.searches:
        given = {"held_out": data[held, :8], "held_out_targets": data[held, 8], "features": names}
        searches = {
            "edit of the free network": partial(gradients.edit, free, x, rules),
            "training against samples": partial(gradients.train, start, x, y, rules, against="samples"),
        }
        for name, search in searches.items():
            seconds, run = timed(partial(search, time_limit=options.time_limit, **given))
            rmse = run.claim("held_out/rmse/after").value
            print(
                f"  {name}: {outcome(run)}, {seconds:.0f} s, RMSE {error(free):.2f} to {rmse:.2f}", flush=True
            )
    refuting, as_it_is = timed(lambda: gradients.check(free, x, rules, features=names))
    seconds, run = timed(lambda: gradients.train(start, x, y, rules))
    file, again = run.path("model.onnx"), gradients.check(run.path("model.onnx"), x, rules)
    assert again.claim("file").value == run.claim("file").value and outcome(again) == outcome(run)
    checking, verifies = timed(lambda: proofglass.verify(run).ok)
    count, fall = violations(file, box)
    return {
        "free RMSE": error(free),
        "RMSE": error(in_runtime(file)),
        "free refuted": outcome(as_it_is) == "refuted",
        "refuting s": refuting,
        "proved": outcome(run) == "proved" and verifies,
        "training s": seconds,
        "verifying s": checking,
        "negative slopes": count,
        "largest fall": fall,
    }


def main():
    parser = argparse.ArgumentParser()
    parser.add_argument("--activations", nargs="+", default=["ReLU", "Tanh", "Softplus", "GELU", "SiLU"])
    parser.add_argument("--seeds", type=int, nargs="+", default=range(5))
    parser.add_argument("--log-age", action="store_true")
    parser.add_argument("--by-mix", action="store_true", help="Hold out whole mixes, in place of rows.")
    parser.add_argument("--searches", action="store_true", help="Also try the ways that need the box halved.")
    parser.add_argument("--time-limit", type=float, default=20)
    options = parser.parse_args()
    frame = pd.read_csv(DATA / "gradients/concrete.csv")
    for name in options.activations:
        with tempfile.TemporaryDirectory() as folder:
            found = pd.DataFrame(
                trial(frame, getattr(nn, name), seed, options, Path(folder)) for seed in options.seeds
            )
        mean, total, most = found.mean(), found.sum(), found.max()
        print(
            f"{name:9} free: RMSE {mean['free RMSE']:.2f}, refuted {total['free refuted']:.0f} of {len(found)} in at "
            f"most {most['refuting s']:.1f} s. Trained: RMSE {mean['RMSE']:.2f} ({mean['RMSE'] / mean['free RMSE']:.3f}"
            f" times), proved {total['proved']:.0f} in at most {most['training s']:.1f} s, verified in "
            f"{most['verifying s']:.1f} s, {total['negative slopes']:.0f} negative slopes, largest fall "
            f"{most['largest fall']:.1e}",
            flush=True,
        )


if __name__ == "__main__":
    main()
