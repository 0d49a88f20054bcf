"""Cells that hold several values: scorecardpy's joined bins, and arrays as NumPy, pandas and Python print them."""

import ast
import re

from proofglass.core.errors import shown
from proofglass.gam.inputs.scorecard.layout import JOINER, Card, CardLine

_QUOTED = r"""'(?:[^'\\]|\\.)*'|"(?:[^"\\]|\\.)*\""""
_MEMBER = re.compile(rf"\s*(?:np\.\w+\()?({_QUOTED}|[-+]?\d[\d.]*(?:e[-+]?\d+)?|True|False)\)?(?:\s*,|\s+|$)")
_PANDAS = re.compile(
    r"(?:<\w+>\s*)?\[(?P<members>.*?)\]\s*(?:Length: (?P<length>\d+), dtype: .*|Categories \(\d+, .*)",
    re.DOTALL,
)
_DAMAGED_JOINER = re.compile(r"%.?%|[^\d\s]%,?[^\d\s]|,%|\)%|%\[")
_MEND = "Write it as ['rent', 'own']"


def is_array(cell: str) -> bool:
    """Whether a cell is a list beyond doubt. `[1, 2]` may be a range."""
    numbers = r"\[\s*[-+\d.e]+(\s+[-+\d.e]+)*\s*\]|\[[-\d.]+(, [-\d.]+){2,}\]"
    return bool(
        re.match(r"<\w+>\s*\[|\[\s*(['\"]|np\.|True|False|\])", cell)
        or re.fullmatch(numbers, cell)
        or _PANDAS.fullmatch(cell)
    )


def joined(card: Card, line: CardLine) -> list[str]:
    parts = [part.strip() for part in line.cell.split(JOINER)]
    if any(map(_DAMAGED_JOINER.search, parts)) or (len(parts) > 1 and not all(parts)):
        raise card.error(line, f"{shown(line.cell)} is not a whole list", f"Join its parts with {JOINER}")
    return parts


def members(card: Card, line: CardLine, cell: str) -> list[str]:
    """Return the values of a printed array."""
    printed = _PANDAS.fullmatch(cell)
    body = (printed["members"] if printed else cell[1:-1]).strip()
    if re.search(r"(?:^|[\s,])\.\.\.(?:,|\s)\s*(?:['\"\d]|$)", re.sub(_QUOTED, "''", body)):
        problem = "this array was cut short when it was printed, so some categories are lost"
        raise card.error(line, problem, "Turn the table's arrays into lists before saving it")
    found: list[str] | None = None
    if printed and re.fullmatch("'.*'", body, re.DOTALL):
        found = re.split(r"',\s+'", body[1:-1])  # pandas does not escape a quote within a value.
    elif printed or re.fullmatch(r"\[.*\]", cell, re.DOTALL):
        found = _literals(body)
    if found is None or (printed and int(printed["length"] or len(found)) != len(found)):
        raise card.error(line, f"{shown(cell)} is not a whole list", _MEND)
    return found


def _literals(body: str) -> list[str] | None:
    found, position = [], 0
    while position < len(body):
        if not (match := _MEMBER.match(body, position)):
            return None
        try:
            value = ast.literal_eval(match[1])
        except (SyntaxError, ValueError):
            return None
        found.append(repr(value).removesuffix(".0") if isinstance(value, float) else str(value))
        position = match.end()
    return found
