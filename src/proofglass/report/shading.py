"""Heat maps and highlighted tokens: values as depths of colour over the page's own background."""

import base64
import struct
import zlib
from collections.abc import Iterable
from dataclasses import dataclass

import numpy as np

from proofglass.core.blocks import HeatMap

DEPTHS = 8
"""The stylesheet has a class for each depth from 0 to this."""
_PIXELS = 256
_UP, _DOWN = (47, 116, 208), (217, 113, 30)
_NO_VALUE = (128, 128, 128, 70)


@dataclass(frozen=True)
class ColourScale:
    """Maps `low` to `high` onto signed depths. Zero is neutral when `diverging`, and otherwise `low` is."""

    low: float
    high: float
    diverging: bool

    @classmethod
    def over(cls, rows: Iterable[Iterable[float | None]], diverging: bool) -> "ColourScale":
        values = [value for row in rows for value in row if value is not None] or [0.0]
        reach = max(map(abs, values))
        return cls(-reach, reach, True) if diverging else cls(min(values), max(values), False)

    def share(self, value: float) -> float:
        neutral = 0.0 if self.diverging else self.low
        return (value - neutral) / ((self.high - neutral) or 1.0)

    def classes(self, value: float | None) -> str:
        depth = 0 if value is None else round(DEPTHS * self.share(value))
        return f"shade d{abs(depth)}{' down' if depth < 0 else ''}"


def picture(heat: HeatMap, scale: ColourScale) -> str:
    """Return a dense map as a base64 PNG, a hundredth of the size of a shape for each cell."""
    values = np.array(heat.values, dtype=float).reshape(len(heat.rows), len(heat.columns))
    shares = np.vectorize(scale.share, otypes=[float])(values)
    # Enlarged, so that negative cells can be hatched for readers without colour.
    for axis, size in enumerate(shares.shape):
        shares = shares.repeat(max(1, _PIXELS // size), axis)
    hatch = (shares < 0) & (np.indices(shares.shape).sum(axis=0) % 6 == 0)
    alpha = np.abs(shares) * np.where(hatch, 110, 235)
    pixels = np.dstack([np.where(shares[..., None] < 0, _DOWN, _UP), alpha])
    pixels[np.isnan(shares)] = _NO_VALUE
    return base64.b64encode(png(pixels)).decode()


def png(rgba: np.ndarray) -> bytes:
    """Encode height x width x 4 values from 0 to 255. The base install has no imaging library."""
    height, width, _ = rgba.shape
    scanlines = np.pad(rgba.astype(np.uint8).reshape(height, -1), ((0, 0), (1, 0)))
    header = struct.pack(">IIBBBBB", width, height, 8, 6, 0, 0, 0)
    chunks = (b"IHDR" + header, b"IDAT" + zlib.compress(scanlines.tobytes()), b"IEND")
    return b"\x89PNG\r\n\x1a\n" + b"".join(
        struct.pack(">I", len(chunk) - 4) + chunk + struct.pack(">I", zlib.crc32(chunk)) for chunk in chunks
    )


def ticks(labels: tuple[str, ...], most: int) -> list[tuple[str, str]]:
    """Return a few evenly spaced labels, each with the position of its cell's centre."""
    stride = -(-len(labels) // most)
    return [(f"{(i + 0.5) / len(labels):.1%}", labels[i]) for i in range(stride // 2, len(labels), stride)]
