"""Which passages a dictionary was trained on. It keeps eight bytes of some hashes, and no text."""

import base64
import hashlib
import heapq
from collections.abc import Iterable, Iterator

_BYTES = 8
_RUN = 12
"""Each run of so many words has a mark too, so that text is known again when it is cut or joined otherwise."""
_MOST_RUNS = 500_000


def marks_of(passages: Iterable[str]) -> set[bytes]:
    wholes, runs = set[bytes](), set[bytes]()
    for words in map(_words, passages):
        wholes.add(_mark(words))
        runs.update(_runs(words, step=_RUN))
    return wholes.union(heapq.nsmallest(_MOST_RUNS, runs))


def is_seen(passage: str, marks: set[bytes]) -> bool:
    words = _words(passage)
    return _mark(words) in marks or not marks.isdisjoint(_runs(words, step=1))


def pack_marks(passages: Iterable[str]) -> str:
    return base64.b64encode(b"".join(sorted(marks_of(passages)))).decode()


def unpack_marks(packed: str) -> set[bytes]:
    marks = base64.b64decode(packed, validate=True)
    return {marks[start : start + _BYTES] for start in range(0, len(marks), _BYTES)}


def _words(passage: str) -> list[str]:
    """Case and spacing do not make a passage new."""
    return passage.casefold().split()


def _runs(words: list[str], step: int) -> Iterator[bytes]:
    return (_mark(words[start : start + _RUN]) for start in range(0, len(words) - _RUN + 1, step))


def _mark(words: list[str]) -> bytes:
    return hashlib.sha256(" ".join(words).encode(errors="replace")).digest()[:_BYTES]
