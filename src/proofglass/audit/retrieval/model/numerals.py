"""Numbers that are spelled out, in English, Chinese or Japanese."""

import re
import unicodedata
from collections.abc import Iterable
from decimal import Decimal

SCALES = {"hundred": 100, "thousand": 1000, "million": 10**6, "billion": 10**9}

_SMALL = (
    "zero one two three four five six seven eight nine ten eleven twelve thirteen fourteen fifteen sixteen "
    "seventeen eighteen nineteen"
)
_TENS = "twenty thirty forty fifty sixty seventy eighty ninety"
_VALUES = {
    **{word: n for n, word in enumerate(_SMALL.split())},
    **{word: 10 * n for n, word in enumerate(_TENS.split(), 2)},
}
_BELOW_100 = (
    rf"(?:(?:{_TENS.replace(' ', '|')})[ -](?:{'|'.join(_SMALL.split()[1:10])})|{'|'.join(_VALUES)})\b"
)
_BELOW_1000 = rf"{_BELOW_100}(?: hundred\b(?: (?:and )?{_BELOW_100}(?! hundred))?)?"
_ENGLISH = re.compile(
    rf"\b{_BELOW_1000}(?: (?:thousand|million|billion) (?:and )?{_BELOW_1000}(?! [mb]illion))*(?: thousand\b)?"
)
_PRONOUN_ONE = re.compile(r"\b(no|any|the|which|this|that|each) one\b|\bone(?= (of|can|could|might|may)\b)")
_HAN_DIGITS = "〇零一二两三四五六七八九"
_HAN_SCALES = "十百千万萬亿億"
# A lone 一 is as often "a", or part of a word.
_HAN = re.compile(
    rf"(?!一[个個些般样起定直下种])(?:\d+(?:\.\d+)?[{_HAN_SCALES}]|[{_HAN_DIGITS}十])"
    rf"(?:\d+[{_HAN_SCALES}]|[{_HAN_DIGITS}{_HAN_SCALES}])*"
)


def in_digits(text: str) -> str:
    """Rewrite the numbers in a text that is in lower case."""
    text = _ENGLISH.sub(_english, _PRONOUN_ONE.sub(lambda found: f"{found[0]}self", text))
    text = re.sub(r"(?<=\d) and a half\b", ".5", text)
    if text.isascii():
        return text
    return re.sub(r"(?:[负負]|マイナス) ?(?=\d)", " -", _HAN.sub(_han, text))


def _english(found: re.Match[str]) -> str:
    values = (_VALUES.get(word, SCALES.get(word)) for word in re.findall(r"\w+", found[0]))
    return _total((Decimal(value) for value in values if value is not None), small=(100,), large=1000)


def _han(found: re.Match[str]) -> str:
    parts = re.findall(r"[\d.]+|.", found[0])
    values = [Decimal(part) if part[0].isdecimal() else Decimal(_han_value(part)) for part in parts]
    if not set(parts) & set(_HAN_SCALES):  # A year, digit by digit.
        return f" {''.join(map(str, values))} "
    return f" {_total(values, small=(10, 100, 1000), large=10_000)} "


def _han_value(sign: str) -> int:
    return 2 if sign == "两" else int(unicodedata.numeric(sign))


def _total(values: Iterable[Decimal], *, small: tuple[int, ...], large: int) -> str:
    """Add up a number's words. A small scale multiplies the word before it, and a large one its whole group."""
    total = group = last = Decimal(0)
    for value in values:
        if value in small and last:
            group, last = group + last * value, Decimal(0)
        elif value >= large and (group or last):
            total, group, last = total + (group + last) * value, Decimal(0), Decimal(0)
        else:
            last += value
    return f"{total + group + last:f}"
