"""Small networks, and oracles that share nothing with the package."""

import copy
import itertools

import torch
from torch import nn

from proofglass.models.patch import apply_patch
from proofglass.models.patch_file import load_patch


def seeded(make, seed=0):
    torch.manual_seed(seed)
    return make().eval()


def mlp(*sizes, activation=nn.ReLU, seed=0):
    def make():
        pairs = itertools.pairwise(sizes)
        return nn.Sequential(*[part for pair in pairs for part in (nn.Linear(*pair), activation())][:-1])

    return seeded(make, seed)


def two_units():
    """N(x) = v1 relu(x) + v2 relu(2x), with v = (0, 0)."""
    model = nn.Sequential(nn.Linear(1, 2, bias=False), nn.ReLU(), nn.Linear(2, 1, bias=False)).eval()
    model[0].weight.data, model[2].weight.data = torch.tensor([[1.0], [2.0]]), torch.zeros(1, 2)
    return model


def patched(model, run):
    result = copy.deepcopy(model)
    apply_patch(result, load_patch(run.folder))
    return result


def gradient(model, inputs, output=0):
    inputs = inputs.clone().requires_grad_()
    return torch.autograd.grad(model(inputs.clone())[:, output].sum(), inputs)[0]


def proved(run, value=True):
    return run.claim("constraints").status == "proved" and run.claim("constraints").value is value


class Through(nn.Module):
    """A function of the input, and then a layer that changes nothing."""

    def __init__(self, function):
        super().__init__()
        self.function, self.last = function, nn.Linear(1, 1)
        self.last.weight.data.fill_(1)
        self.last.bias.data.zero_()
        self.eval()

    def forward(self, x):
        return self.last(self.function(x))


class Residual(nn.Module):
    """Functional calls, a skip connection, work in place, and a view that names the batch size."""

    def __init__(self, groups=1):
        super().__init__()
        self.first = nn.Conv2d(2, 4, 3, padding=1)
        self.second = nn.Conv2d(4, 4, 3, padding=1, groups=groups)
        self.norm = nn.BatchNorm2d(4)
        self.last = nn.Linear(36, 3)

    def forward(self, x):
        skip = torch.tanh(self.first(x))
        out = self.norm(self.second(skip))
        out += skip
        out = nn.functional.max_pool2d(nn.functional.leaky_relu(out, 0.1, inplace=True), 3, 2, 1)
        return self.last(out.view(out.size(0), -1))
