"""Where PyTorch works, and what it says of long work."""

import os
import re
import subprocess
import sys
import time
from pathlib import Path

import pytest
import torch

from proofglass.core.errors import ran_out_of_memory
from proofglass.models import forecast


def test_every_method_runs_on_a_device_without_float64():
    command = [sys.executable, "-m", "pytest", "-q", "--tb=short", Path(__file__).with_name("placement.py")]
    done = subprocess.run(
        command, capture_output=True, text=True, env=os.environ | {"CUDA_VISIBLE_DEVICES": ""}
    )
    assert done.returncode == 0, done.stdout[-5000:]


def test_the_operations_of_a_forecast_are_those_that_pytorch_counts():
    from torch.utils.flop_counter import FlopCounterMode

    model = torch.nn.Sequential(torch.nn.Linear(8, 32, bias=False), torch.nn.Linear(32, 4, bias=False))
    with FlopCounterMode(display=False) as counter:
        model(torch.ones(50, 8))
    assert forecast.passes(model, 50).operations == counter.get_total_flops()


def test_a_forecast_allows_for_slow_bfloat16(monkeypatch, capsys):
    linear = torch.nn.functional.linear

    def emulated(inputs, weight):
        time.sleep(0.055 if weight.dtype == torch.bfloat16 else 0.01)
        return linear(inputs[:1], weight[:1])

    monkeypatch.setattr(torch.nn.functional, "linear", emulated)
    monkeypatch.setattr(forecast, "speed", forecast.speed.__wrapped__)
    cpu = torch.device("cpu")
    forecast.forecast("Asking", forecast.Load(2e11, cpu, torch.float32))
    assert not capsys.readouterr().err
    forecast.forecast("Asking", forecast.Load(1e13, cpu, torch.bfloat16))
    said = re.fullmatch(
        r"Asking: .* (\d+) min on cpu in bfloat16. In float32 it would be (\d+) min.\n",
        capsys.readouterr().err,
    )
    assert int(said[1]) > 2 * int(said[2])


def test_pytorchs_lack_of_memory_is_known_as_such():
    with pytest.raises(RuntimeError) as error:
        torch.empty(2**60, dtype=torch.uint8, device="cuda" if torch.cuda.is_available() else "cpu")
    assert ran_out_of_memory(error.value)
