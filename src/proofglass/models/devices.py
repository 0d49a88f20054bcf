"""Where PyTorch works, and in which number type. Importing this loads nothing heavy."""

from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from typing import TYPE_CHECKING

from proofglass.core.errors import InputError, suggest

if TYPE_CHECKING:
    import torch

_DTYPES = ("auto", "float32", "bfloat16", "float16", "float64")
_preferred: ContextVar[str | None] = ContextVar("preferred", default=None)


@contextmanager
def preferring(device: str | None) -> Iterator[None]:
    """In this block, work that names no device goes to this one."""
    token = _preferred.set(device or _preferred.get())
    try:
        yield
    finally:
        _preferred.reset(token)


def best_device() -> str:
    import torch

    return "cuda" if torch.cuda.is_available() else "mps" if torch.backends.mps.is_available() else "cpu"


def pick_device(device: str | None = None, *, float64: bool = False) -> "torch.device":
    """Return the device asked for, once it is known to work, or else the best one present.

    Work that needs `float64` goes to the CPU where that device has none.
    """
    import torch

    device = device or _preferred.get()
    try:
        chosen = torch.empty(1, device=best_device() if device in (None, "auto") else device).device
    except (RuntimeError, AssertionError, ImportError) as error:
        raise InputError("--device", "", f'"{device}" cannot be used here', "Use cpu, cuda or mps") from error
    return torch.device("cpu") if float64 and not has_float64(chosen) else chosen


def pick_dtype(dtype: str, device: "torch.device") -> str:
    """Return the type to load weights in. "auto" means float32 on a CPU, and the stored type elsewhere."""
    if dtype not in _DTYPES:
        raise InputError("--dtype", "", f'"{dtype}" is not a number type', suggest(dtype, _DTYPES))
    return "float32" if dtype == "auto" and device.type == "cpu" else dtype


def has_float64(device: "torch.device") -> bool:
    """Apple's MPS has none, and neither have most other accelerators."""
    return device.type in ("cpu", "cuda")


def has_fast_bfloat16(device: "torch.device") -> bool:
    """Say whether the device multiplies in bfloat16 natively. Emulating it is slower than float32."""
    import torch

    if device.type == "cuda":
        return bool(torch.cuda.is_bf16_supported(including_emulation=False))
    return device.type == "cpu" and getattr(torch.cpu, "_is_avx512_bf16_supported", bool)()


@contextmanager
def full_float32() -> Iterator[None]:
    """In this block, NVIDIA's convolutions keep all the digits of float32. By default they keep three."""
    import torch

    with torch.backends.cudnn.flags(enabled=torch.backends.cudnn.enabled, allow_tf32=False):
        yield


def exact(tensor: "torch.Tensor") -> "torch.Tensor":
    """Return a tensor in float64: where it is if that device has the type, and else on the CPU."""
    return (tensor if has_float64(tensor.device) else tensor.cpu()).detach().double()
