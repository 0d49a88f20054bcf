"""Whether a run's settings and inputs say what its command line says."""

import re
from collections.abc import Mapping

from proofglass.core.claims import plain
from proofglass.core.invoking import Invocation
from proofglass.core.names import split_pairs
from proofglass.core.parameters import Parameter
from proofglass.core.record import Record


def unmirrored(typed: Invocation, record: Record) -> list[str]:
    """Return the options, and the inputs, that the command line and the record do not have alike."""
    options = [p for p in typed.command.parameters if p.keyword not in ("out", "force")]
    found = [p.flag for p in options if not _is_mirrored(p, typed.texts.get(p.keyword), record)]
    if split_pairs("--read", typed.read) != record.reading:
        found.append("--read")
    named = [text for p in options if isinstance(texts := typed.texts.get(p.keyword), list) for text in texts]
    return found + [
        f"input {name}"
        for name, given in record.inputs.items()
        if not any(_names(text, given.path) for text in named)
    ]


def parts_of(place: str) -> list[str]:
    """Return the parts of a path or a model's name that stay the same from any working folder."""
    return [part for part in re.split(r"[/\\:=]+", place) if part not in ("", ".", "..", "~")]


def _names(text: str, path: str) -> bool:
    """Whether the text can stand for this path, or for a folder that holds it. In NAME=PATH, the path counts."""
    whole = f"/{'/'.join(parts_of(path))}/"
    return any(f"/{'/'.join(parts_of(piece))}/" in whole for piece in (text, text.partition("=")[2]) if piece)


def _is_mirrored(parameter: Parameter, given: bool | list[str] | None, record: Record) -> bool:
    settings = {"seed": record.seed, "method": record.method, **record.settings}
    if parameter.holds_path and isinstance(given, list):
        places = [*(each.path for each in record.inputs.values()), *map(str, _leaves(settings))]
        return all(any(_names(text, place) for place in places) for text in given)
    stored: object = settings
    for name in parameter.path:
        stored = stored.get(name) if isinstance(stored, Mapping) else None
    stored = settings.get(parameter.keyword) if stored is None else stored
    if given is None and stored is None:
        return True
    try:
        value = (
            parameter.default
            if given is None
            else parameter.read(given)
            if isinstance(given, list)
            else given
        )
        return _words(plain(value)) == _words(stored)
    except (TypeError, ValueError):
        return False  # A key in it is hidden, or it is no plain data.


def _leaves(value: object) -> list[object]:
    if isinstance(value, Mapping):
        return _leaves(list(value.items()))
    return (
        [leaf for inner in value for leaf in _leaves(inner)] if isinstance(value, list | tuple) else [value]
    )


def _words(value: object) -> list[str]:
    """Spell a value so that "a=1,b=2" is the same as the mapping that it is read as."""
    texts = (
        f"{leaf:.15g}" if isinstance(leaf, float) else str(leaf)
        for leaf in _leaves(value)
        if leaf is not None
    )
    return [word for text in texts for word in re.split("[,=]", text)]
