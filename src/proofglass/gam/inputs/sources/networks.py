"""Neural additive models: a ReLU network of one input is a broken line, whose corners are found exactly."""

import copy
from collections.abc import Mapping, Sequence
from dataclasses import replace
from itertools import pairwise
from typing import TYPE_CHECKING, TypeAlias, TypeGuard

import numpy as np
from numpy.typing import ArrayLike

from proofglass.core.errors import InputError
from proofglass.core.tables import Table
from proofglass.gam.model.background import remembering
from proofglass.gam.model.domains import observed
from proofglass.gam.model.structure import CurveTerm, Feature, Floats, Model, NetworkTerm
from proofglass.gam.model.validation import validate

if TYPE_CHECKING:
    import torch

MOST_PIECES = 20_000
_RESHAPES = ("squeeze", "unsqueeze", "flatten", "view", "reshape", "contiguous")
Layers = Sequence[tuple[Floats, Floats]]
TorchNetworks: TypeAlias = Mapping[str | tuple[str, ...], "torch.nn.Module"]


def to_curve(feature: int, layers: Layers) -> CurveTerm | None:
    """Return the network as a curve, or None if it has too many pieces, as a deep one can."""
    breaks, slopes, offsets = np.empty(0), np.ones((1, 1)), np.zeros((1, 1))
    for depth, (weight, bias) in enumerate(layers):
        if depth:
            edges = np.concatenate([[-np.inf], breaks, [np.inf]])
            with np.errstate(all="ignore"):
                zeros = -offsets / slopes
            corners = zeros[(zeros > edges[:-1, None]) & (zeros < edges[1:, None]) & (np.abs(zeros) < 1e50)]
            finer = np.union1d(breaks, corners)
            if len(finer) >= MOST_PIECES:
                return None
            inside = _inside(finer)
            piece, breaks = np.searchsorted(breaks, inside, side="right"), finer
            active = slopes[piece] * inside[:, None] + offsets[piece] > 0
            slopes, offsets = slopes[piece] * active, offsets[piece] * active
        slopes, offsets = slopes @ weight, offsets @ weight + bias
    # The point of each piece nearest zero keeps the constant small where far corners would swamp it.
    origins = np.clip(0.0, np.append(-np.inf, breaks), np.append(breaks, np.inf))
    coefficients = np.stack([slopes * origins[:, None] + offsets, slopes], axis=1)
    missing = np.full(slopes.shape[1], np.nan)
    return CurveTerm(
        features=(feature,), breaks=breaks, origins=origins, coefficients=coefficients, missing=missing
    )


def _inside(breaks: Floats) -> Floats:
    if not len(breaks):
        return np.zeros(1)
    first, last = breaks[0] - 1 - abs(breaks[0]), breaks[-1] + 1 + abs(breaks[-1])
    return np.concatenate([[first], breaks[:-1] / 2 + breaks[1:] / 2, [last]])


def are_networks(source: object) -> TypeGuard[TorchNetworks]:
    return isinstance(source, Mapping) or type(source).__name__ == "ModuleDict"


def from_torch(
    networks: TorchNetworks,
    data: Table,
    intercept: ArrayLike,
    classes: Sequence[object] | None,
) -> Model:
    """Return the sum of networks, each keyed by the name or names of its inputs."""
    import torch

    inputs = [[key] if isinstance(key, str) else list(key) for key in networks]
    names = list(dict.fromkeys(name for group in inputs for name in group))
    columns = np.stack([data.numbers(name) for name in names])
    features = [
        Feature(name=name, domain=observed(values), unit=data.unit(name))
        for name, values in zip(names, columns, strict=True)
    ]
    terms: list[CurveTerm | NetworkTerm] = []
    theirs = np.asarray(intercept, dtype=float)
    for group, module in zip(inputs, networks.values(), strict=True):
        _require_plain_chain(module, group)
        reads, module = tuple(map(names.index, group)), copy.deepcopy(module).cpu().double().eval()
        layers = _layers(module, group)
        curve = to_curve(reads[0], layers) if len(reads) == 1 else None
        terms.append(curve or NetworkTerm(features=reads, layers=tuple(layers)))
        for i in () if curve else reads:
            features[i] = replace(features[i], domain=observed(columns[i], continuous=True))
        with torch.no_grad():
            theirs = theirs + module(torch.from_numpy(columns[list(reads)].T)).numpy().reshape(len(data), -1)
    outputs = theirs.shape[1]
    model = Model(
        kind="nam",
        features=tuple(features),
        terms=tuple(terms),
        intercept=np.broadcast_to(np.asarray(intercept, dtype=float), outputs).copy(),
        link="softmax" if outputs > 1 else "identity" if classes is None else "logit",
        classes=None if classes is None else tuple(map(str, classes)),
    )
    validate(model, "the model", "Pass classes= with one name for each output, or two for a single one")
    worst = np.abs(theirs - model.total(columns)).max()
    if not worst <= 1e-9 * (1 + np.abs(theirs).max()):
        problem = f"its layers, taken in order, differ from what its networks give by up to {worst:.3g}"
        raise InputError("the model", "", problem, "Use a Sequential of Linear and ReLU")
    return remembering(model, columns)


def _require_plain_chain(module: "torch.nn.Module", inputs: list[str]) -> None:
    """Code of the user's own could act between the rows on which the import is compared."""
    import torch
    from torch import nn

    def refusal(problem: str) -> InputError:
        return InputError("the model", ", ".join(inputs), problem, "Use a Sequential of Linear and ReLU")

    everywhere = nn.modules.module._global_forward_hooks or nn.modules.module._global_forward_pre_hooks
    for layer in module.modules():
        if everywhere or layer._forward_hooks or layer._forward_pre_hooks or "forward" in vars(layer):
            raise refusal(f"a hook or a replaced forward may change what {type(layer).__name__} gives")
    if all(type(layer).__module__.startswith("torch.nn.") for layer in module.modules()):
        return
    try:
        traced = torch.fx.symbolic_trace(module)
    except Exception as error:  # Tracing runs the user's code, which can raise anything.
        raise refusal(f"its forward does more than call its layers in order ({error})") from error
    nodes = list(traced.graph.nodes)
    for before, node in pairwise(nodes):
        is_reshape = node.op != "call_module" and getattr(node.target, "__name__", node.target) in _RESHAPES
        if node.all_input_nodes != [before] or not (is_reshape or node.op in ("call_module", "output")):
            raise refusal(f"its forward does more than call its layers in order, in {node.name}")
    called = [module.get_submodule(node.target) for node in nodes if node.op == "call_module"]
    if called != [
        layer for _, layer in module.named_modules(remove_duplicate=False) if not list(layer.children())
    ]:
        raise refusal("its forward calls its layers in another order than it lists them")


def _layers(module: "torch.nn.Module", inputs: list[str]) -> list[tuple[Floats, Floats]]:
    """Return the affine maps between the ReLUs, with neighbouring linear layers multiplied out."""
    layers: list[tuple[Floats, Floats]] = [(np.eye(len(inputs)), np.zeros(len(inputs)))]
    for _, layer in module.named_modules(remove_duplicate=False):
        kind, (weight, bias) = type(layer).__name__, layers[-1]
        if kind == "Linear" and layer.in_features == len(bias):
            matrix = layer.weight.detach().numpy().T
            layers[-1] = (
                weight @ matrix,
                bias @ matrix + (0 if layer.bias is None else layer.bias.detach().numpy()),
            )
        elif kind == "ReLU":
            layers.append((np.eye(len(bias)), np.zeros(len(bias))))
        elif kind not in ("Dropout", "Identity", "Flatten") and not list(layer.children()):
            problem = f"{layer} is not a ReLU, or a linear layer that fits the one before it"
            raise InputError("the model", ", ".join(inputs), problem, "Use a Sequential of Linear and ReLU")
    return layers
