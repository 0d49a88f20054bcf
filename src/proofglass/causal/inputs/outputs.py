"""Calling the user's model, and reading what it returns by its labels."""

import sys
from collections.abc import Callable
from typing import Any

import numpy as np
import pandas as pd

from proofglass.core.errors import InputError
from proofglass.models.functions import describe_failure
from proofglass.models.vision import open_image

ROUNDING = 1e-3
"""By how much a row's output may differ between batches."""


def chances(name: str, function: Callable[..., Any], given: Any) -> pd.DataFrame:
    """Return `[row, output]`, in the order of the rows."""
    try:
        returned = call(function, given.reset_index(drop=True) if isinstance(given, pd.DataFrame) else given)
        found = np.asarray(returned, dtype=float)
    except InputError:
        raise
    except Exception as error:
        mend = "Check that it is fitted, takes these columns and returns numbers"
        raise InputError(name, "", f"it raised {describe_failure(error)}", mend) from error
    if found.ndim not in (1, 2) or len(found) != len(given) or not found.size:
        problem = f"it gives the shape {found.shape} for {len(given):,} rows"
        raise InputError(name, "", problem, "Return a probability, or a row of them, for each")
    if not ((found >= 0) & (found <= 1)).all():
        problem = f"it gives {found[~((found >= 0) & (found <= 1))][0]:g}, which is no probability"
        raise InputError(name, "", problem, "End it with a sigmoid or a softmax")
    if isinstance(returned, pd.Series | pd.DataFrame):
        if set(returned.index) != set(range(len(given))):
            problem = "the index that it returns is not that of the rows that it was given"
            raise InputError(name, "", problem, "Keep their index, or return an array in their order")
        found = found[returned.index.argsort()]
    return pd.DataFrame(found, columns=returned.columns if isinstance(returned, pd.DataFrame) else None)


def are_unnamed(columns: pd.Index) -> bool:
    return columns.tolist() == list(range(len(columns)))


def depends_on_its_batch(name: str, how: str) -> InputError:
    return InputError(
        name,
        "",
        f"a row's output depends on the rows that come with it, or on chance: {how}",
        "Keep the rows in order, and take means and the levels for get_dummies from training, not from the batch",
    )


def call(function: Callable[..., Any], given: Any) -> Any:
    """A function gets a frame or Pillow images. A module gets a tensor, with images as RGB planes from 0 to 1."""
    torch = sys.modules.get("torch")
    if isinstance(given, list):
        given = list(map(open_image, given))
    if torch is None or not isinstance(function, torch.nn.Module):
        return function(given.copy())
    array = (
        np.stack(given).transpose(0, 3, 1, 2) / 255
        if isinstance(given, list)
        else np.array(given, dtype=float)
    )
    modes = {module: module.training for module in function.modules()}
    try:
        with torch.inference_mode():
            like = next(function.parameters(), torch.zeros(1))
            return function.eval()(torch.from_numpy(array).to(like)).cpu().double().numpy()
    finally:
        for module, mode in modes.items():
            module.training = mode
