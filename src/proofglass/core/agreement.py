"""Whether a recomputed value is the stored one, to the digits that every machine agrees on."""

import base64
import dataclasses
import io
import math
import re
from collections.abc import Mapping
from functools import partial

import numpy as np
import pyarrow as pa

from proofglass.core.blocks import Image

TOLERANCE = 1e-9


def agree(
    ours: object,
    theirs: object,
    tolerance: float = TOLERANCE,
    *,
    absolute: float | None = None,
    rounded: bool = False,
) -> bool:
    """Compare numbers, arrays, Arrow columns, and lists, mappings and dataclasses of them.

    The tolerance is relative, and `absolute` too unless that is given. Whole numbers and all else must be equal,
    and NaN agrees only with NaN. With `rounded`, the numbers that a text quotes may differ in their last digit.
    """
    absolute = tolerance if absolute is None else absolute
    close = partial(agree, tolerance=tolerance, absolute=absolute, rounded=rounded)
    if isinstance(ours, str) and isinstance(theirs, str):
        return ours == theirs or (rounded and _differ_by_rounding(ours, theirs))
    if isinstance(ours, pa.ChunkedArray) and isinstance(theirs, pa.ChunkedArray):
        return _columns_agree(ours, theirs, tolerance, absolute)
    if (
        isinstance(ours, np.ndarray)
        and isinstance(theirs, np.ndarray)
        and ours.dtype.kind == theirs.dtype.kind == "f"
    ):
        return ours.shape == theirs.shape and np.allclose(ours, theirs, tolerance, absolute, equal_nan=True)
    ours, theirs = _as_python(ours), _as_python(theirs)
    if isinstance(ours, bool) or isinstance(theirs, bool):
        return ours is theirs
    if isinstance(ours, int) and isinstance(theirs, int):
        return ours == theirs
    if isinstance(ours, int | float) and isinstance(theirs, int | float):
        both_nan = math.isnan(ours) and math.isnan(theirs)
        return both_nan or math.isclose(ours, theirs, rel_tol=tolerance, abs_tol=absolute)
    if isinstance(ours, list | tuple) and isinstance(theirs, list | tuple):
        return len(ours) == len(theirs) and all(close(a, b) for a, b in zip(ours, theirs, strict=True))
    if isinstance(ours, Mapping) and isinstance(theirs, Mapping):
        return ours.keys() == theirs.keys() and all(close(ours[key], theirs[key]) for key in ours)
    if isinstance(ours, Image) and isinstance(theirs, Image):
        return ours == theirs or (
            dataclasses.replace(ours, png=theirs.png) == theirs and _look_alike(ours, theirs, tolerance)
        )
    if dataclasses.is_dataclass(ours) and type(ours) is type(theirs):
        names = (field.name for field in dataclasses.fields(ours))
        return all(close(getattr(ours, name), getattr(theirs, name)) for name in names)
    return bool(ours == theirs)


def _as_python(value: object) -> object:
    if isinstance(value, np.ndarray | np.generic):
        return value.tolist()
    return value.to_pylist() if isinstance(value, pa.ChunkedArray | pa.Array) else value


def _columns_agree(ours: pa.ChunkedArray, theirs: pa.ChunkedArray, tolerance: float, absolute: float) -> bool:
    if ours.equals(theirs):
        return True
    if pa.types.is_floating(ours.type) and pa.types.is_floating(theirs.type):
        return agree(ours.to_numpy(), theirs.to_numpy(), tolerance, absolute=absolute)
    return agree(ours.to_pylist(), theirs.to_pylist(), tolerance, absolute=absolute)


def _differ_by_rounding(ours: str, theirs: str) -> bool:
    first, second = (re.split(r"(\d+\.\d\d+)", text) for text in (ours, theirs))
    return first[::2] == second[::2] and all(
        abs(float(a) - float(b)) < 1.5 / 10 ** len(a.partition(".")[2])
        for a, b in zip(first[1::2], second[1::2], strict=True)
    )


def _look_alike(ours: Image, theirs: Image, tolerance: float) -> bool:
    """Another machine compresses a picture differently, and may round a colour the other way."""
    from PIL import Image as Pillow

    try:
        first, second = (Pillow.open(io.BytesIO(base64.b64decode(image.png))) for image in (ours, theirs))
        if first.size != second.size:
            return False
        return np.allclose(
            np.asarray(first.convert("RGBA")), np.asarray(second.convert("RGBA")), 0, 1 + 255 * tolerance
        )
    except (OSError, Pillow.DecompressionBombError):
        return False
