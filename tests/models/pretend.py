"""A pretend accelerator. Its tensors compute on the CPU, but like Apple's it has no float64, and like every
accelerator it refuses tensors from elsewhere. PyTorch cannot forget a device, so this needs a process of its own.
"""

import sys
from contextlib import contextmanager
from unittest.mock import patch

import torch
from torch.utils import backend_registration
from torch.utils._python_dispatch import TorchDispatchMode, return_and_correct_aliasing
from torch.utils._pytree import tree_flatten, tree_map

aten = torch.ops.aten
CROSSING = (aten._to_copy.default, aten.copy_.default)
INDEXING = (aten.index.Tensor, aten.index_put.default, aten.index_put_.default, aten._index_put_impl_.default)


class Backend(backend_registration._DummyBackendModule):
    def get_amp_supported_dtype(self):
        return [torch.bfloat16]


backend_registration._setup_privateuseone_for_python_backend("pretend", Backend())
DEVICE = torch.device("pretend:0")


class Held(torch.Tensor):
    """A tensor that says it is on the device."""

    made = 0
    __torch_function__ = torch._C._disabled_torch_function_impl

    def __new__(cls, real):
        if real.dtype == torch.float64:
            raise TypeError("The pretend device has no float64.")
        held = cls._make_wrapper_subclass(
            cls, real.shape, real.stride(), real.storage_offset(), dtype=real.dtype, device=DEVICE
        )
        held.real_values = real
        Held.made += 1
        return held

    def __repr__(self):
        return f"Held({self.real_values})"

    def tolist(self):
        return self.real_values.tolist()

    def __deepcopy__(self, memo):
        twin = self.detach().clone()
        return torch.nn.Parameter(twin, self.requires_grad) if isinstance(self, torch.nn.Parameter) else twin

    @classmethod
    def __torch_dispatch__(cls, operation, types, args=(), kwargs=None):
        return compute(operation, args, kwargs or {})


def compute(operation, args, kwargs):
    if operation is aten._efficientzerotensor.default:
        operation = aten.zeros.default
    tensors = [each for each in tree_flatten((args, kwargs))[0] if isinstance(each, torch.Tensor)]
    is_held = any(isinstance(each, Held) for each in tensors)
    wanted = kwargs.get("device")
    if not is_held and (wanted is None or wanted.type != DEVICE.type):
        return operation(*args, **kwargs)
    if is_held and operation not in CROSSING:
        # Single numbers may come from the CPU, and so may the indices into a tensor on the device.
        checked = [args[0], *args[2:3]] if operation in INDEXING else tensors
        if any(not isinstance(each, Held) and each.ndim for each in checked):
            raise RuntimeError(f"{operation} got tensors on two devices.")
    real_args, real_kwargs = tree_map(lambda each: getattr(each, "real_values", each), (args, kwargs))
    found = operation(*real_args, **real_kwargs | ({"device": "cpu"} if wanted else {}))
    if (wanted and wanted.type == "cpu") or (
        operation is aten.copy_.default and not isinstance(args[0], Held)
    ):
        return found
    found = tree_map(lambda each: Held(each) if isinstance(each, torch.Tensor) else each, found)
    return return_and_correct_aliasing(operation, args, kwargs, found)


class Factories(TorchDispatchMode):
    def __torch_dispatch__(self, operation, types, args=(), kwargs=None):
        return compute(operation, args, kwargs or {})


class Literals(torch.overrides.TorchFunctionMode):
    """These make their tensors below the dispatcher."""

    def __torch_function__(self, function, types, args=(), kwargs=None):
        kwargs = kwargs or {}
        if function is torch.Tensor.new_tensor and isinstance(args[0], Held):
            return args[0].real_values.new_tensor(*args[1:], **kwargs).to(DEVICE)
        if function is torch.Tensor.untyped_storage and is_saving():
            return function(getattr(args[0], "real_values", args[0]))
        if function in (torch.tensor, torch.as_tensor) and kwargs.get("device") is not None:
            return function(*args, **kwargs | {"device": None}).to(kwargs["device"])
        if function in (torch.Tensor.__getitem__, torch.Tensor.__setitem__) and isinstance(args[0], Held):
            parts = args[1] if isinstance(args[1], tuple) else (args[1],)
            index = tuple(
                p if p is None or isinstance(p, int | slice | type(...)) else torch.as_tensor(p)
                for p in parts
            )
            args = (
                args[0],
                index,
                *(torch.as_tensor(value, dtype=args[0].dtype).to(DEVICE) for value in args[2:]),
            )
        return function(*args, **kwargs)


def is_saving():
    return "safetensors" in sys._getframe(2).f_code.co_filename


@contextmanager
def as_the_best_device():
    torch.__future__.set_swap_module_params_on_conversion(True)
    with (
        patch("proofglass.models.devices.best_device", lambda: DEVICE.type),
        patch("torch.inference_mode", torch.no_grad),
        torch.autograd.set_multithreading_enabled(False),
        Factories(),
        Literals(),
    ):
        yield
