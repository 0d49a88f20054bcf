"""A saved network: any module's operations as data beside its weights, so that loading it runs no code."""

import operator
from collections.abc import Sequence
from dataclasses import replace
from os import PathLike
from pathlib import Path
from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor
from torch.nn import Module

from proofglass.core.errors import InputError, require_extra
from proofglass.core.files import write_bytes
from proofglass.models.patch_file import pack, unpack
from proofglass.repair.gradients.inputs.loaded import LoadedNetwork
from proofglass.repair.gradients.inputs.naming import (
    as_table,
    checked_names,
    column_names,
    in_model_order,
    numbers_by_name,
)
from proofglass.repair.gradients.model.calling import batches, raw_outputs, under_autograd
from proofglass.repair.gradients.model.operations import AFFINE, PIECEWISE, SMOOTH
from proofglass.repair.gradients.model.problem import as_tensor
from proofglass.repair.gradients.model.tape import (
    Arguments,
    Keywords,
    Recorder,
    Slot,
    TapeStep,
    leaves,
    mapped,
    replay,
)

_FURTHER = """softplus elu selu celu normalize softsign hardswish hardsigmoid log_sigmoid erf log2 log10 expm1 atan
    arctan asinh arcsinh maximum minimum clamp_min clamp_max rdiv rpow""".split()  # noqa: SIM905
_SPECIAL = {
    "log_sigmoid": F.logsigmoid,
    "rdiv": Tensor.__rdiv__,
    "rpow": Tensor.__rpow__,
    "getitem": operator.getitem,
    "T": lambda x: x.T,
    "reshape": Tensor.reshape,
    "permute": Tensor.permute,
}
_FUNCTIONS: dict[str, Any] = {
    name: _SPECIAL.get(name)
    or (getattr(Tensor, name, None) if name in ("float", "double") else None)
    or next(getattr(home, name) for home in (F, torch, Tensor) if hasattr(home, name))
    for name in (*AFFINE, *PIECEWISE, *SMOOTH, *_FURTHER)
}
"""All that a file can call."""
_MEND = "Give an ONNX file, or write one with proofglass.repair.gradients.save_network"


class StoredNetwork(LoadedNetwork):
    """Its weights and layers have the names that they had in the module."""

    suffix = ".safetensors"

    def __init__(self, header: dict[str, Any], tensors: dict[str, Tensor], path: Path | None = None) -> None:
        super().__init__()
        self._header, self._tensors, self._path = header, tensors, path
        made: dict[str, torch.nn.Parameter] = {}
        for name, (stored, trained) in header["weights"].items():
            owner, _, attribute = name.rpartition(".")
            if trained:
                made.setdefault(stored, torch.nn.Parameter(tensors[stored]))
                self._holder(owner).register_parameter(attribute, made[stored])
            else:
                self._holder(owner).register_buffer(attribute, tensors[stored])
        for name in header["layers"]:
            self._holder(name)
        self._steps = [
            TapeStep(name, _FUNCTIONS[name], args, kwargs, tuple(results))
            for name, arguments, results in header["steps"]
            for args, kwargs in [_decode(arguments, tensors)]
        ]
        self.eval()

    def to_bytes(self, **extra: object) -> bytes:
        weights, tensors = _weights_of(self)
        header = {key: value for key, value in self._header.items() if key != "undo"}
        return pack("network", {**header, "weights": weights, **extra}, {**self._tensors, **tensors})

    def _holder(self, path: str) -> Module:
        module: Module = self
        for part in filter(None, path.split(".")):
            if part not in module._modules:
                module.add_module(part, torch.nn.Identity())
            module = module.get_submodule(part)
        return module

    def forward(self, batch: Tensor) -> Tensor:
        held = self.state_dict(keep_vars=True)

        def rule(step: TapeStep, args: Arguments, kwargs: Keywords) -> object:
            result = step.function(*args, **kwargs)
            if isinstance(result, Tensor) and result.device != batch.device:
                result = result.to(batch.device)  # A cast may name the device on which the network was saved.
            # Calling the stand-in for a layer lets hooks see, and replace, what that layer gave.
            for name, slot in self._header["layers"].items():
                if (slot,) == step.results:
                    result = self.get_submodule(name)(result)
            return result

        sources = [batch, *(held[name] for name in self._header["weights"])]
        steps = [
            replace(step, args=_for_batch(step.args, batch), kwargs=_for_batch(step.kwargs, batch))
            for step in self._steps
        ]
        return replay(steps, self._header["output"], sources, rule)


class _PerInput(int):
    """A size that is a multiple of the batch's."""


def _for_batch(arguments: Any, batch: Tensor) -> Any:
    def beside(constant: Tensor) -> Tensor:
        both_floating = constant.is_floating_point() and batch.is_floating_point()
        return constant.to(batch.device, batch.dtype if both_floating else constant.dtype)

    return mapped(mapped(arguments, Tensor, beside), _PerInput, lambda size: size * len(batch))


def save_network(
    model: Module, example: object, path: str | PathLike[str], *, features: Sequence[str] = ()
) -> None:
    """Save a module for `repair gradients`, as one safetensors or ONNX file. `example` is a batch of inputs.

    `features` names the inputs in the module's order, so that they can be found in any table. It defaults
    to the columns of `example`, if that is a frame. Only another saved network is ever replaced.
    """
    if Path(path).exists() and not _is_network(Path(path)):
        raise InputError(path, "", "this already exists, and is not a saved network", "Name a new file")
    saved = saved_names(model)
    names = in_model_order(saved, checked_names(features, "features"), "features")
    if (table := as_table(example, "example")) is not None:
        names = names or checked_names(map(str, column_names(example)), "example")
        example = numbers_by_name(table, saved, names)
    batch = as_tensor(example, "example")
    if names and len(names) != batch[0].numel():
        problem = f"there are {len(names)} names for {batch[0].numel()} inputs"
        raise InputError("features", "", problem, "Give one name for each")
    if is_onnx(path):
        require_evaluation_mode(model)
        require_extra("onnx", "onnx", "onnxscript")
        from proofglass.repair.gradients.inputs.onnx.exporting import exported

        write_bytes(Path(path), exported(model, batch, Path(path)).to_bytes(features=names, saved=True))
    elif isinstance(model, LoadedNetwork) and is_onnx(model.suffix):
        raise InputError(path, "", "an ONNX network stays one", "Name a file that ends in .onnx")
    else:
        write_bytes(Path(path), network_bytes(model, batch, **({"features": names} if names else {})))


def is_onnx(path: str | PathLike[str]) -> bool:
    return str(path).lower().endswith(".onnx")


def _is_network(path: Path) -> bool:
    try:
        return load_network(path).is_ours if is_onnx(path) else bool(unpack("network", path, _MEND))
    except InputError:
        return False


def saved_names(model: Module) -> list[str]:
    """Return the names of a model's inputs, in its order. Only a saved network can have any."""
    return (
        [str(name) for name in model._header.get("features", ())] if isinstance(model, LoadedNetwork) else []
    )


def load_network(path: str | PathLike[str]) -> LoadedNetwork:
    """Load an ONNX file, or what `save_network` or `proofglass patch apply` wrote."""
    if is_onnx(path):
        require_extra("onnx", "onnx")
        from proofglass.repair.gradients.inputs.onnx.network import read_onnx

        return read_onnx(Path(path))
    header, tensors = unpack("network", Path(path), _MEND)
    try:
        return StoredNetwork(header, tensors, Path(path).resolve())
    except (LookupError, TypeError, ValueError, AttributeError, RuntimeError) as error:
        raise InputError(path, "", f"the network is damaged ({error!r})", _MEND) from error


@torch.no_grad()
def network_bytes(model: Module, example: Tensor, **extra: object) -> bytes:
    """Return the file for a module, once it is seen to give exactly the module's outputs on the example."""
    require_evaluation_mode(model)
    if isinstance(model, LoadedNetwork):
        return model.to_bytes(**extra)
    held, (weights, tensors) = model.state_dict(keep_vars=True), _weights_of(model)
    sample = next(batches(model, example))[1][:1]
    # Two batch sizes tell the numbers that follow the batch from those that are fixed.
    (steps, output, layers), (others, *_) = (_record(model, torch.cat([sample] * n), held) for n in (2, 3))
    if unknown := [step.name for step in steps if step.name not in _FUNCTIONS]:
        raise _unsaveable(f'it uses "{unknown[0]}", which a saved network cannot hold')
    try:
        encoded = [
            (a.name, _encode((a.args, a.kwargs), (b.args, b.kwargs), tensors), a.results)
            for a, b in zip(steps, others, strict=True)
        ]
        header = {"weights": weights, "steps": encoded, "output": output, "layers": layers}
        copy = StoredNetwork(header, {name: tensor.detach() for name, tensor in tensors.items()})
        for _, batch in batches(model, example):
            if not torch.equal(copy(batch.clone()), raw_outputs(model, batch)):
                raise ValueError("a recording of it gives other outputs")
    except (LookupError, TypeError, ValueError, RuntimeError) as error:
        raise _unsaveable(f"its operations depend on its input ({error})") from error
    for _, batch in batches(model, example):
        if not torch.equal(under_autograd(copy, batch), under_autograd(model, batch)):
            raise _unsaveable("it computes otherwise when gradients are on")
    return pack("network", header | extra, tensors)


def _weights_of(model: Module) -> tuple[dict[str, tuple[str, bool]], dict[str, Tensor]]:
    """Return under which name each weight is stored and whether it is trained, and the tensors by those names."""
    held = model.state_dict(keep_vars=True)
    first_name = {id(tensor): name for name, tensor in reversed(held.items())}
    weights = {name: (first_name[id(t)], isinstance(t, torch.nn.Parameter)) for name, t in held.items()}
    return weights, {stored: held[stored] for stored, _ in weights.values()}


def require_evaluation_mode(model: Module) -> None:
    if training := [name for name, module in model.named_modules() if module.training]:
        place = f'layer "{training[0]}"' if training[0] else ""
        problem = "it is in training mode, where dropout and batch statistics change its gradients"
        raise InputError("the model", place, problem, "Call model.eval() first")
    for name, module in model.named_modules():
        if isinstance(module, torch.nn.modules.batchnorm._BatchNorm) and module.running_mean is None:
            problem = "it keeps no running statistics, so a row's output depends on the rest of its batch"
            raise InputError(
                "the model", f'layer "{name}"', problem, "Train it with track_running_stats=True"
            )


def _unsaveable(problem: str) -> InputError:
    return InputError("the model", "", problem, "Use plain layers, or a Hugging Face model")


def _record(
    model: Module, batch: Tensor, held: dict[str, Tensor]
) -> tuple[list[TapeStep], int, dict[str, Any]]:
    recorder = Recorder([batch, *held.values()])
    layers: dict[str, int | None] = {}
    hooks = [
        module.register_forward_hook(lambda m, a, out, name=name: layers.update({name: recorder.slot(out)}))
        for name, module in model.named_modules()
        if name
    ]
    try:
        with recorder:
            result = raw_outputs(model, batch)
    finally:
        for hook in hooks:
            hook.remove()
    if (output := recorder.result(result)) is None:
        raise _unsaveable("it branches on its input, overwrites a view or computes outside PyTorch")
    return recorder.steps_to(output), output, layers


def _encode(value: Any, other: Any, tensors: dict[str, Tensor]) -> Any:
    """Return arguments as JSON data. `other` is the same arguments at batch size 3 in place of 2."""
    if isinstance(value, Slot):
        return {"slot": value.number}
    if isinstance(value, Tensor):
        tensors[name := f"constant/{len(tensors)}"] = value
        return {"constant": name}
    if isinstance(value, dict):
        return {"keywords": {key: _encode(item, other[key], tensors) for key, item in value.items()}}
    if isinstance(value, list | tuple):
        items = [_encode(a, b, tensors) for a, b in zip(value, other, strict=True)]
        return items if isinstance(value, list) else {"tuple": items}
    if isinstance(value, slice):
        return {"slice": [value.start, value.stop, value.step]}
    if isinstance(value, torch.dtype):
        if not value.is_floating_point:
            raise TypeError(f"it casts to {value}")
        return {"dtype": str(value).removeprefix("torch.")}
    if value is ... or (isinstance(value, int) and value != other):
        return {"ellipsis": None} if value is ... else {"per_input": value // 2}
    if not all(leaf is None or isinstance(leaf, int | float | str) for leaf in leaves(value)):
        raise TypeError(f"it passes a {type(value).__name__}")
    return value


def _decode(data: Any, tensors: dict[str, Tensor]) -> Any:
    if isinstance(data, list):
        return [_decode(item, tensors) for item in data]
    if not isinstance(data, dict):
        return data
    ((kind, content),) = data.items()
    readers: dict[str, Any] = {
        "slot": Slot,
        "constant": tensors.__getitem__,
        "keywords": lambda items: {key: _decode(item, tensors) for key, item in items.items()},
        "tuple": lambda items: tuple(_decode(items, tensors)),
        "slice": lambda ends: slice(*ends),
        "dtype": {name: getattr(torch, name) for name in ("float16", "bfloat16", "float32", "float64")}.get,
        "ellipsis": lambda _: ...,
        "per_input": _PerInput,
    }
    return readers[kind](content)
