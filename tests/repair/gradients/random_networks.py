"""Random small networks from every operation that a proof over a box supports, and a dense sweep to judge them."""

import copy

import numpy as np
import torch
import torch.nn.functional as F
from torch import nn

import proofglass
from proofglass.repair import gradients as g
from tests.repair.gradients.helpers import patched, proved

WIDTH = 4


def _volume(h):
    return h.reshape(-1, 1, 1, 2, 2)


def _added_in_place(h, skip):
    h = h.clone()
    h += skip
    return F.relu(h, inplace=True)


# Each maps a state, an earlier state and a random square matrix to a new state of the same width.
ACTIVATIONS = {
    "relu": lambda h, s, w: h.relu(),
    "relu6": lambda h, s, w: F.relu6(4 * h + 3) / 4,
    "leaky_relu": lambda h, s, w: F.leaky_relu(h, 0.2),
    "falling leaky_relu": lambda h, s, w: F.leaky_relu(h, -0.3),
    "hardtanh": lambda h, s, w: F.hardtanh(h, -0.4, 0.7),
    "clamp": lambda h, s, w: h.clamp(min=0.1),
    "clip": lambda h, s, w: torch.clip(h, None, -0.1),
    "abs": lambda h, s, w: abs(h),
    "tanh": lambda h, s, w: (2 * h).tanh(),
    "sigmoid": lambda h, s, w: torch.sigmoid(3 * h),
    "in place": lambda h, s, w: _added_in_place(h, s),
}
AFFINE = {
    "add": lambda h, s, w: torch.add(h, s, alpha=-0.5) + w[0],
    "sub": lambda h, s, w: h - s / 2,
    "rsub, neg": lambda h, s, w: -(0.3 - h),
    "mul, div": lambda h, s, w: w[0] * h / (1 + w[1].abs()),
    "matmul, t, T": lambda h, s, w: (w @ (h @ w).t()).T,
    "linear": lambda h, s, w: F.linear(h, w, w[0]),
    "cat, getitem": lambda h, s, w: torch.cat([h[:, [-1, 0]], s[:, 1:3]], 1),
    "stack, mean": lambda h, s, w: torch.stack([h, s], 2).mean(2),
    "expand, sum": lambda h, s, w: (h.unsqueeze(1).expand(-1, WIDTH, -1) * w).sum(2),
    "split": lambda h, s, w: torch.cat(h.split([1, 3], 1)[::-1], 1),
    "chunk, unbind": lambda h, s, w: torch.stack([*h.chunk(2, 1)[1].unbind(1), *h.unbind(1)[:2]], 1),
    "transpose": lambda h, s, w: h.unflatten(1, (2, 2)).transpose(1, 2).contiguous().view(-1, WIDTH),
    "permute": lambda h, s, w: h.reshape(-1, 2, 2).permute(0, 2, 1).flatten(1),
    "pad, conv1d": lambda h, s, w: F.conv1d(F.pad(h[:, None], (2, 1), "reflect"), w[:1, None]).squeeze(1),
    "pad, avg_pool1d": lambda h, s, w: F.avg_pool1d(F.pad(h[:, None], (1, 0), value=0.4), 2, 1)[:, 0],
    "conv2d": lambda h, s, w: F.conv2d(_volume(h)[:, 0], w.reshape(4, 1, 2, 2), w[0]).flatten(1),
    "conv3d": lambda h, s, w: F.conv3d(_volume(h), w.reshape(4, 1, 1, 2, 2)).flatten(1),
    "conv_transpose1d": lambda h, s, w: F.conv_transpose1d(h[:, :, None], w[:, None]).flatten(1),
    "conv_transpose2d": lambda h, s, w: F.conv_transpose2d(h[..., None, None], w.view(4, 1, 2, 2)).flatten(1),
    "avg_pool2d": lambda h, s, w: F.avg_pool2d(_volume(h)[:, 0], 2).flatten(1) + s,
    "avg_pool3d": lambda h, s, w: F.avg_pool3d(_volume(h), (1, 2, 2)).flatten(1) - s,
    "adaptive_avg_pool1d": lambda h, s, w: F.adaptive_avg_pool1d(h[:, None, :3], WIDTH).flatten(1),
    "adaptive_avg_pool2d": lambda h, s, w: F.adaptive_avg_pool2d(_volume(h)[:, 0], (1, 4)).flatten(1),
    "adaptive_avg_pool3d": lambda h, s, w: F.adaptive_avg_pool3d(_volume(h), (1, 4, 1)).flatten(1),
    "batch_norm": lambda h, s, w: F.batch_norm(h, w[0], w[1].abs() + 0.5, w[2], w[3]),
    "dropout": lambda h, s, w: F.dropout2d(_volume(F.dropout(h, 0.5, False))[:, 0], 0.5, False).flatten(1),
    "casts": lambda h, s, w: h.type_as(w).to(w.dtype).to("cpu"),
}
OPERATIONS = ACTIVATIONS | AFFINE


class Random(nn.Module):
    def __init__(self, names, inputs):
        super().__init__()
        self.names, self.first, self.last = names, nn.Linear(inputs, WIDTH), nn.Linear(WIDTH, 1)
        self.register_buffer("matrices", 0.7 * torch.randn(len(names), WIDTH, WIDTH))

    def forward(self, x):
        states = [self.first(x)] * 2
        for number, name in enumerate(self.names):
            states.append(OPERATIONS[name](states[-1], states[number // 2], self.matrices[number]))
        return self.last(states[-1])


def network(seed):
    """Return a network and its number of inputs. Consecutive seeds go through every operation."""
    random, inputs = np.random.default_rng(seed), 1 + seed % 2
    names = [list(AFFINE)[seed % len(AFFINE)], list(ACTIVATIONS)[seed % len(ACTIVATIONS)]]
    names += list(random.choice(list(OPERATIONS), random.integers(1, 5)))
    torch.manual_seed(seed)
    return Random([str(name) for name in random.permutation(names)], inputs).eval(), inputs


@torch.no_grad()
def largest_fall(model, inputs):
    """Return the most that the real network's output falls along input 0, between points of a dense grid."""
    steps, lines = (20001, 1) if inputs == 1 else (601, 61)
    axes = [torch.linspace(-2, 2, count, dtype=torch.float64) for count in (steps, lines)[:inputs]]
    found = (
        copy.deepcopy(model).double()(torch.cartesian_prod(*axes).reshape(-1, inputs)).reshape(steps, lines)
    )
    return float((found.cummax(0).values - found).max())


def trial(seed):
    """Return how a repair ended, the largest fall before and after it, and whether the run verifies."""
    model, inputs = network(seed)
    rule = g.Monotone(feature=0, over=g.Box(low=[-2] * inputs, high=[2] * inputs))
    run = g.edit(model, torch.randn(20, inputs), [rule], layer="last")
    falls = largest_fall(model, inputs), largest_fall(patched(model, run), inputs)
    return proved(run), *falls, proofglass.verify(run).ok
