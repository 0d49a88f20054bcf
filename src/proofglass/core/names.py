"""Match names and categories however they were typed, in a file or in an option."""

import re
import unicodedata
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from typing import TypeVar

from proofglass.core.errors import InputError, shown

Value = TypeVar("Value")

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


def split_names(given: str | Iterable[str] | None, known: Iterable[str] = ()) -> list[str]:
    """Split texts at their commas, except where a comma is part of a known name such as "No, not at all".

    The longest known name wins, so each one can be given alone. Names come back as they were typed.
    """
    with_commas = {loose(name) for name in known if "," in name}
    names = []
    for text in [given] if isinstance(given, str) else given or ():
        pieces = text.split(",")
        while pieces:
            longer = (n for n in range(len(pieces), 1, -1) if loose(",".join(pieces[:n])) in with_commas)
            count = next(longer, 1) if with_commas else 1
            names.append(",".join(pieces[:count]).strip())
            del pieces[:count]
    return [name for name in names if name]


def split_pairs(
    option: str, given: str | Iterable[str] | Mapping[str, Value] | None, known: Iterable[str] = ()
) -> dict[str, Value | str]:
    """Read `NAME=VALUE` texts, in which a known name such as `age>=65`, or a value, may hold "=" or ",".

    A comma starts another pair only before a known name and its "=". A mapping is already split.
    """
    if isinstance(given, Mapping):
        return dict(given)
    keys = set(map(loose, known))

    def name_end(text: str) -> int | None:
        signs = (at for at, char in enumerate(text) if char == "=")
        return max((at for at in signs if loose(text[:at]) in keys), default=None)

    pairs: dict[str, Value | str] = {}
    for text in [given] if isinstance(given, str) else given or ():
        while text:
            sign = name_end(text) or text.find("=")
            if sign < 0 or not (name := text[:sign].strip()):
                raise InputError(option, "", f"{shown(text)} is not a pair", "Write it as NAME=VALUE")
            if name in pairs:
                raise InputError(option, "", f"{shown(name)} is given twice", "Give it one value")
            commas = (at for at in range(sign, len(text)) if text[at] == ",")
            end = next((at for at in commas if name_end(text[at + 1 :])), len(text))
            pairs[name], text = text[sign + 1 : end].strip(), text[end + 1 :]
    return pairs


def named_paths(option: str, unnamed: str, texts: Iterable[str]) -> dict[str, str]:
    """Read `NAME=PATH` texts. A bare path is called `unnamed`, or else by its last part."""
    paths: dict[str, str] = {}
    for text in texts:
        is_named = "=" in text and not Path(text).exists()
        name, path = text.split("=", 1) if is_named else (unnamed or Path(text).resolve().name, text)
        if name in paths:
            raise InputError(option, "", f"two are called {shown(name)}", "Name each, as in NAME=PATH")
        paths[name] = path
    return paths
