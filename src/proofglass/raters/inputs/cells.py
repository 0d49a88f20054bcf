"""From a cell to the answer in it: JSON is unwrapped, and ticked boxes are a set."""

import ast
import json
import re
from collections.abc import Iterable, Sequence

from proofglass.core.tables import fold

MARKERS = frozenset(["na", "n/a", "null", "none", "?", ".", "-"])
"""These mark a gap in one file and are labels in another."""
GAPS = frozenset(["#n/a", "<na>", "nan", "-nan", "\\n"])
"""Only programs write these."""

_JSON = re.compile(
    r"""^[\[{]\s*(["'\[{]|[\]}]$)|^\[[\d\s,.+-]*\]?$|^[\d\s,.+-]*\]$|["']\s*[\]}]+$|^["']\w+["']\s*:"""
    r"""|^\{\w+["']?\s*:"""
)
_TOKEN = re.compile(r"""'(?:[^'\\]|\\.)*+'|"(?:[^"\\]|\\.)*+"|[\w.+-]++|\S""")
_PYTHON = {"None": "null", "nan": "null", "True": "true", "False": "false"}
_WRAPPERS = ("choices", "rating", "number", "label", "labels", "value", "selected")
_BETWEEN_BOXES = re.compile(r"[;|,]| \+ ")
_ENDING = re.compile(r"(?<=.);$|(?<=[^\W\d])\.$")
_DECIMAL_COMMA = re.compile(r"[-+]?\d+,\d+")


class NotARatingError(ValueError):
    """A cell holds damaged JSON, or a structure such as a span or a box."""


def parse(cell: object) -> object:
    """Return the list or object that a cell spells in JSON, or as Python or NumPy print it. Other cells stay."""
    if not isinstance(cell, str) or not _JSON.search(cell := cell.strip()):
        return cell
    try:
        try:
            return json.loads(cell)
        except ValueError:
            return json.loads(_printed_as_json(cell))
    except (ValueError, SyntaxError, RecursionError):
        raise NotARatingError("is damaged JSON") from None


def _printed_as_json(text: str) -> str:
    tokens = _TOKEN.findall(text)
    if tokens[0] == "[" and not {",", "[", "{"} & set(tokens[1:]) and tokens[-1] == "]":
        tokens[1:-1] = [part for token in tokens[1:-1] for part in (",", token)][1:]
    return " ".join(
        json.dumps(ast.literal_eval(token)) if token[0] == "'" else _PYTHON.get(token, token)
        for token in tokens
    )


def spell(cell: str) -> str:
    """Return the answer that a cell holds, or "" for none."""
    value = parse(cell)
    return value if isinstance(value, str) else _spell(value)


def _spell(value: object, depth: int = 0) -> str:
    match value:
        case None:
            return ""
        case float():
            return repr(value).removesuffix(".0")
        case str() | int():
            return str(value).strip()
        case [only] if depth < 3 and not isinstance(only, list):
            return _spell(only, depth + 1)
        case [*parts] if all(isinstance(part, str | int | float) for part in parts):
            return " + ".join(map(_spell, parts))
        case {"taxonomy": [*paths]} if all(isinstance(path, list) for path in paths):
            return ticked(" > ".join(map(str, path)) for path in paths)
        case {"choices": [*parts]} if all(isinstance(part, str | int) for part in parts):
            return ticked(map(str, parts))
        case dict() if value and all(isinstance(box, bool) for box in value.values()):
            return ticked(name for name, box in value.items() if box)
        case dict() if len(value) == 1 and depth < 3 and next(iter(value)) in _WRAPPERS:
            return _spell(next(iter(value.values())), depth + 1)
        case dict() if not value:
            return ""  # Mechanical Turk writes an empty field so.
    raise NotARatingError("is a structure, and not one rating")


def ticked(boxes: Iterable[str]) -> str:
    return " + ".join(sorted(set(boxes)))


def boxes_of(answer: str) -> frozenset[str]:
    """Return the parts of an answer that may list several."""
    if _DECIMAL_COMMA.fullmatch(answer):
        return frozenset([answer])
    return frozenset(map(fold, _BETWEEN_BOXES.split(_ENDING.sub("", answer))))


def same_sets(answers: Sequence[str], known: Sequence[str]) -> dict[str, str]:
    """Return one spelling for all the answers that tick the same boxes. A known name is preferred.

    Where every answer lists the same parts, the question is a ranking, and the order is the answer.
    """
    sets = {answer: boxes_of(answer) for answer in answers}
    if len(set(sets.values())) == 1:
        return {}
    spellings: dict[frozenset[str], str] = {}
    for name in [*known, *sorted(answers)]:
        spellings.setdefault(boxes_of(name), name)
    return {
        answer: spellings[boxes]
        for answer, boxes in sets.items()
        if answer not in known and fold(spellings[boxes]) != fold(answer)
    }
