"""A monotone surrogate for concrete strength, beside penalty fine-tuning and the full linear program.

    python -m benchmarks.gradients_monotone

Strength must not fall with cement or age, nor rise with water, at every training row.
Mixes are held out whole. Data: I-Cheng Yeh, Cement and Concrete Research 28(12), 1998.
"""

import copy

import numpy as np
import pandas as pd
import torch
from scipy import optimize, sparse
from torch import nn

from benchmarks.data import DATA
from benchmarks.timing import timed
from proofglass.models.patch import changed
from proofglass.repair.gradients import Monotone
from proofglass.repair.gradients.model.problem import Problem
from proofglass.repair.gradients.solve.search import Search

AXES, SIGNS = [0, 3, 7], torch.tensor([1.0, -1.0, 1.0])
WIDTH = 64


def slopes(model, x, **options):
    x = x.clone().requires_grad_()
    return torch.autograd.grad(model(x).sum(), x, **options)[0][:, AXES] * SIGNS


def descend(model, x, y, steps, rate, penalty=0.0):
    """Adam, with a hinge penalty that stops as soon as every constraint holds."""
    optimiser = torch.optim.Adam(model.parameters(), rate)
    for _ in range(steps):
        loss = nn.functional.mse_loss(model(x)[:, 0], y)
        if penalty:
            found = slopes(model, x, create_graph=True)
            if found.min() >= 0:
                break
            loss = loss + penalty * (0.01 - found).relu().mean()
        optimiser.zero_grad()
        loss.backward()
        optimiser.step()
    return model


def ours(model, x, layer, norm):
    rules = [
        Monotone(feature=axis, increasing=bool(sign > 0)) for axis, sign in zip(AXES, SIGNS, strict=True)
    ]
    outcome = Search(model, Problem(inputs=x, constraints=rules), str(layer), norm, x).run()
    with changed(model, outcome.changes):
        return copy.deepcopy(model)


def full_program(model, x, layer, limit):
    """The same L1 problem with every row written out, for HiGHS."""
    model = copy.deepcopy(model)
    with torch.no_grad():
        hidden, result = model[:layer](x), model[: layer + 1](x)
        left = (result > 0) * model[4].weight if layer == 2 else torch.ones(len(x), 1)
        tangents = [
            torch.func.jvp(model[:layer], (x,), (torch.eye(8)[a].expand_as(x).clone(),))[1] for a in AXES
        ]
    rows = [
        sparse.csr_array((sign * left[:, :, None] * nn.functional.pad(t, (0, 1))[:, None]).flatten(1).numpy())
        for sign, t in zip(SIGNS, tangents, strict=True)
    ]
    start = [slopes(model, x).T.flatten() - 1e-5]
    if layer == 2:
        sides = sparse.diags_array(result.sign().T.flatten().numpy())
        rows.append(
            sides @ sparse.block_diag([sparse.csr_array(nn.functional.pad(hidden, (0, 1), value=1))] * WIDTH)
        )
        start.append((result.abs() - 1e-5).clamp(min=0).T.flatten())
    matrix = sparse.vstack(rows)
    found = optimize.linprog(
        np.ones(2 * matrix.shape[1]),
        sparse.hstack([-matrix, matrix]),
        torch.cat(start),
        options={"time_limit": limit},
    )
    if found.success:
        change = torch.tensor(np.subtract(*np.split(found.x, 2))).float().reshape(-1, WIDTH + 1)
        model[layer].weight.data += change[:, :-1]
        model[layer].bias.data += change[:, -1]
    else:
        print(f"The full program gave no answer: {found.message}")
    return model


def main(limit=180):
    frame = pd.read_csv(DATA / "gradients/concrete.csv")
    mixes = frame.groupby(list(frame.columns[:7])).ngroup().to_numpy()
    held = torch.tensor(np.random.default_rng(0).random(mixes.max() + 1)[mixes] < 0.2)
    data = torch.tensor(frame.to_numpy()).float()
    scale = data[~held].std(dim=0)
    data = (data - data[~held].mean(dim=0)) / scale
    x, y = data[~held, :8], data[~held, 8]
    torch.manual_seed(0)
    layers = nn.Linear(8, WIDTH), nn.ReLU(), nn.Linear(WIDTH, WIDTH), nn.ReLU(), nn.Linear(WIDTH, 1)
    model = descend(nn.Sequential(*layers), x, y, 400, 0.003).eval()

    def tuned(penalty, steps=2000):
        return descend(copy.deepcopy(model), x, y, steps, 0.003, penalty)

    (
        ours(model, x, 4, "l1"),
        full_program(model, x[:9], 4, limit),
    )  # Load every library before the clock starts.
    methods = {
        "no edit": lambda: model,
        "last layer, least drift": lambda: ours(model, x, 4, "drift"),
        "last layer, L1": lambda: ours(model, x, 4, "l1"),
        "last layer, L1, full program": lambda: full_program(model, x, 4, limit),
        "hidden layer, least drift": lambda: ours(model, x, 2, "drift"),
        "hidden layer, L1": lambda: ours(model, x, 2, "l1"),
        "hidden layer, L1, full program": lambda: full_program(model, x, 2, limit),
        **{f"penalty {weight}": lambda weight=weight: tuned(weight) for weight in (1, 10, 100)},
        "100 penalty steps, then least drift": lambda: ours(tuned(1, 100), x, 4, "drift"),
    }
    for name, method in methods.items():
        seconds, edited = timed(method)
        error = (edited(data[held, :8])[:, 0] - data[held, 8]).square().mean().sqrt() * scale[8]
        size = sum((a - b).abs().sum() for a, b in zip(edited.parameters(), model.parameters(), strict=True))
        broken = int((slopes(edited, x) < 0).sum())
        print(
            f"{name:36} {seconds:7.3f} s  broken {broken:3}/{3 * len(x)}  RMSE {error:5.2f}  L1 {size:.3f}",
            flush=True,
        )


if __name__ == "__main__":
    main()
