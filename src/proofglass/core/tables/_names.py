"""Match names and categories however they were typed."""

import re
import unicodedata
from collections.abc import Sequence

_INVISIBLE = dict.fromkeys(map(ord, "\ufeff\u200b\u200e\u200f\u2060\u00ad"))
# Full NFKC would also turn 10² into 102, so only the full-width forms of ASCII are narrowed.
_NARROW = {wide: wide - 0xFEE0 for wide in range(0xFF01, 0xFF5F)}
_TYPED = _NARROW | str.maketrans("‘’“”‐‑–—−", "''\"\"-----")


def tidy(text: str) -> str:
    """Remove stray spaces and invisible marks, and keep the case."""
    if not text.isascii():
        text = unicodedata.normalize("NFC", text.translate(_INVISIBLE))
    return " ".join(text.split())


def fold(text: str) -> str:
    """Return the key under which spellings that differ in case, spacing or Unicode form are equal."""
    if text.isascii():
        return tidy(text).lower()
    return unicodedata.normalize("NFC", unicodedata.normalize("NFD", tidy(text).translate(_TYPED)).casefold())


def loose(name: str) -> str:
    """Return the key under which spaces, underscores and hyphens are alike too."""
    return re.sub(r"[ _-]+", " ", fold(name)).strip()


def matches(name: str, names: Sequence[str]) -> list[str]:
    """Return the names that fit under the strictest comparison that finds any."""
    if name in names:
        return [name]
    for key in (tidy, fold, loose):
        wanted = key(name)
        if found := [other for other in names if key(other) == wanted]:
            return found
    return []
