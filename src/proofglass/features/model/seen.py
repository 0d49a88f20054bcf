"""Which passages a dictionary was trained on. It keeps eight bytes of each one's hash, and no text."""

import base64
import hashlib
from collections.abc import Iterable

_BYTES = 8


def mark(passage: str) -> bytes:
    """Case and spacing do not make a passage new."""
    return hashlib.sha256(" ".join(passage.casefold().split()).encode(errors="replace")).digest()[:_BYTES]


def pack_marks(passages: Iterable[str]) -> str:
    return base64.b64encode(b"".join(sorted(set(map(mark, passages))))).decode()


def unpack_marks(packed: str) -> set[bytes]:
    marks = base64.b64decode(packed, validate=True)
    return {marks[start : start + _BYTES] for start in range(0, len(marks), _BYTES)}
