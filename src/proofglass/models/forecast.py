"""Say how long a model's work will take, before it starts. Importing this needs PyTorch."""

import sys
import time
from functools import cache
from typing import NamedTuple

import torch

from proofglass.core.progress import duration
from proofglass.models.activations_kernels import fast_products

WORTH_SAYING = 60.0
"""Seconds. Shorter work just starts."""
_NEVER_LONG = 1e11
"""Operations. No device is timed for so few."""
_SHARE_OF_PEAK = 0.5
"""A model's passes reach about this share of the speed of one large product."""
_SIDE = 512


class Load(NamedTuple):
    """Arithmetic to be done, with the place and the number type of its products."""

    operations: float
    device: torch.device
    dtype: torch.dtype

    @property
    def seconds(self) -> float:
        return self.operations / (_SHARE_OF_PEAK * speed(self.device, self.dtype))


def passes(model: torch.nn.Module, tokens: float, *, training: bool = False, mixed: bool = False) -> Load:
    """Return the load of reading so many tokens. With an adapter, the backward pass costs as much again."""
    first = next(model.parameters())
    operations = 2 * sum(weight.numel() for weight in model.parameters()) * tokens * (2 if training else 1)
    return Load(operations, first.device, torch.bfloat16 if mixed else first.dtype)


@cache
def speed(device: torch.device, dtype: torch.dtype) -> float:
    """Return operations a second. They are timed, since a processor without bfloat16 emulates it slowly."""
    side = _SIDE if device.type == "cpu" else 4 * _SIDE
    matrix, times = torch.linspace(-1, 1, side**2).view(side, side).to(device, dtype), []
    with torch.no_grad(), torch.autocast(device.type, enabled=False), fast_products():
        for _ in range(8):
            began = time.perf_counter()
            torch.nn.functional.linear(matrix, matrix)[0, 0].item()
            times.append(time.perf_counter() - began)
    return 2 * side**3 / min(times)


def forecast(label: str, *loads: Load) -> None:
    """Print what long work will cost in one process, and what it would in float32 if that is much less."""
    if sum(load.operations for load in loads) < _NEVER_LONG:
        return
    if (seconds := sum(load.seconds for load in loads)) < WORTH_SAYING:
        return
    _, device, dtype = loads[0]
    line = f"{label}: up to about {duration(seconds)} on {device.type} in {str(dtype).removeprefix('torch.')}"
    if (plain := sum(load._replace(dtype=torch.float32).seconds for load in loads)) < seconds / 1.5:
        line += f". In float32 it would be {duration(plain)}"
    print(f"{line}.", file=sys.stderr, flush=True)
