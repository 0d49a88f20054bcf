"""The numbers in a feature's ranges, which share one decimal mark and one unit."""

import re
from collections.abc import Iterable, Mapping
from decimal import Decimal

import pyarrow as pa

from proofglass.core.errors import shown
from proofglass.core.tables import Table, current_hints, read_table, reading
from proofglass.gam.inputs.scorecard.layout import Card, CardLine

_TWO_WAYS = re.compile(r"\D*[1-9]\d{0,2}([.,])(\d{3})\D*")
_ONLY_WITH = {
    ".": re.compile(r"\d\.(\d\d?|\d{4,})(?![\d.,]*\d)|\b0\.\d|\d,\d{3}[,.]\d"),
    ",": re.compile(r"\d,(\d\d?|\d{4,})(?![\d.,]*\d)|\b0,\d|\d\.\d{3}[,.]\d"),
}


def marks_in(texts: Iterable[str]) -> set[str]:
    """Return the decimal marks that these numbers show beyond doubt."""
    return {mark for text in texts for mark, pattern in _ONLY_WITH.items() if pattern.search(text)}


def read_amounts(
    card: Card, written: Mapping[str, CardLine], marks: set[str]
) -> tuple[dict[str, float], str]:
    """Return the value of each number, and their unit. `marks` are those that the whole card shows."""
    values = {text: float(text) for text in written if text.endswith("inf")}
    if not (texts := [text for text in written if text not in values]):
        return values, ""
    bare = [re.sub(r"(?<=\d)k(?!r)", "", text) for text in texts]
    with reading(decimal=_mark(card, {text: written[text] for text in texts}, marks)):
        table: Table = read_table(pa.table({"end": bare}))
    parsed = table._parse(table._column("end"))
    for k, text in enumerate(texts):
        if parsed.is_text[k] or parsed.odd_unit[k] or not abs(parsed.values[k]) < 1e90:
            problem = f"{shown(text)} is not a number in the style and the unit of the other ranges"
            raise card.error(written[text], problem, "Use one decimal mark and one unit throughout")
        values[text] = float(Decimal(repr(float(parsed.values[k]))) * (1 if text == bare[k] else 1000))
    return values, parsed.unit


def _mark(card: Card, written: Mapping[str, CardLine], marks: set[str]) -> str:
    """Settle 20,000 and 1.500 by the feature's other numbers, the card's, or the style of the file."""
    unsure = [match for text in written if (match := _TWO_WAYS.fullmatch(text))]
    own = marks_in(written)
    if hint := current_hints().get("decimal"):
        return hint
    if len(own) == 1 or not unsure:
        return max(own, default=".")
    if len(seen := {match[1] for match in unsure}) == 1:
        sign, other = (".", ",") if seen == {"."} else (",", ".")
        # Nobody types three decimals that are all zero, though a library may print them.
        is_round = all(match[2] == "000" for match in unsure) and not written[unsure[0][0]].cell.startswith(
            ("[", "(")
        )
        is_continental = card.table._doubt_points or marks == {","}
        if marks == {other} or (is_round and (sign == "," or is_continental)):
            return other
        if not is_continental and not (is_round and marks != {"."}):
            return "."
    problem = f"{shown(unsure[0][0])} could have a decimal mark or a thousands separator"
    raise card.error(written[unsure[0][0]], problem, "Pass --read decimal=, or --read decimal=.")
