"""The ways in which a range of numbers is written. Its ends stay text here, until the decimal mark is known."""

import re
from dataclasses import dataclass
from decimal import Decimal

from proofglass.core.names import fold

_CURRENCY = r"(?:[a-z]{0,2}[$€£¥₹₩₽]|usd|eur|gbp|chf|cad|aud|inr|jpy|cny|sek|nok|dkk|pln|zł|kr\.?|rs\.)"
_DIGITS = (
    r"(?:[1-9]\d{0,2}(?:[,.' ]\d{3})+(?:[.,]\d+)?|[1-9]\d?(?:,\d\d)+,\d{3}(?:\.\d+)?|(?:0|[1-9]\d*)(?:[.,]\d+)?|\.\d+)"
    r"(?:e[+-]?\d{1,3})?"
)
_AMOUNT = rf"(?:[+-]?(?:{_CURRENCY} ?)?|{_CURRENCY} ?-){_DIGITS}k?(?: ?(?:%|{_CURRENCY}))?"
_END = rf"(?:{_AMOUNT}|[+-]?inf)"
_UNIT = re.compile(
    r"(?<=[\d+]) ?(year|yr|month|mth|mo|week|wk|day|hour|time|point|mile|km|kg|cm|dm"
    r"|loan|account|card|payment|default|claim|depend[ae]nt|employee|child|[ei]nquir)(?:s|ren|y|ies)?\b\.?"
    r"(?: old\b| ago\b)?"
)
_MILLIONS = re.compile(r"(?<=[$€£])(\d+(?:\.\d\d?)?) ?(?:mm?|million)\b")
_LABELLED = re.compile(r"(?:\d\d?|[a-z])[:.)] (.+)|[^\W\d][^\d()]*\((.+)\)")
_SHORT = {"yr": "year", "mth": "month", "mo": "month", "wk": "week"}
_OR = "(?:and|or|&) "
_WORDS = [
    (re.compile(pattern), symbol)
    for pattern, symbol in {
        r"(?<=\d)x\b": "",
        r"‒": "-",
        r"≤|=<|⩽": "<=",
        r"≥|=>|⩾": ">=",
        r"∞|\binfinity\b": "inf",
        r"^low(?:est)?(?= ?(?:-|to|<))": "-inf",
        r"\bhigh(?:est)?$": "inf",
        rf" ?(?:\bplus|{_OR}(?:over|above|up(?:wards?)?|more|older|higher|greater|longer)|upwards?)$": "+",
        rf"^(.*?) ?{_OR}(?:under|below|less|fewer|lower|younger|shorter)$": r"<=\1",
        r"\b(?:no more than|not more than|at most|max(?:imum|\.)?|less than or equal to|up to and including) ?": "<=",
        r"\b(?:no less than|not less than|at least|min(?:imum|\.)?|greater than or equal to) ?": ">=",
        r"\b(?:under|below|(?:less|fewer|lower|younger) than) ?": "<",
        r"\b(?:over|above|(?:more|greater|higher|older) than) ?": ">",
        r"^up ?to ?": "<=",
        r"^from ": ">=",
        r"^between (.*) and ": r"\1 to ",
    }.items()
]
_TO = r" ?(?:-|to|up to|through|thru|\.\.\.?|…|~) ?"
_AND = r"(?:,? ?(?:and|but|&) ?|[,;] | )"
_LOW, _HIGH = rf"(?P<low>{_END})", rf"(?P<high>{_END})"
_FORMS = [
    re.compile(form)
    for form in (
        rf"(?:x ?)?(?P<above>>=?) ?{_LOW}",
        rf"(?:x ?)?(?P<below><=?) ?{_HIGH}",
        rf"(?P<low>{_AMOUNT}) ?\+",
        rf"(?:(?P<above>>=?) ?)?{_LOW}{_TO}(?:(?P<below><=?) ?)?{_HIGH}",
        rf"(?:x ?)?(?P<above>>=?) ?{_LOW}{_AND}(?:x ?)?(?P<below><=?) ?{_HIGH}",
        rf"{_LOW} ?(?P<above><=?) ?x(?: ?(?P<below><=?) ?{_HIGH})?",
        rf"{_HIGH} ?(?P<below>>=?) ?x(?: ?(?P<above>>=?) ?{_LOW})?",
    )
]
_BRACKETS = re.compile(r"([\[\](]) ?(.+?) ?([\[\])])")
_SIGN_OF_A_RANGE = re.compile(
    r"(?:[<>]=?|^[\[\](]) ?\W{0,3}(?:\d|inf\b)|\d\W{0,2} ?(?:[<>+]|(?:-|to|\.\.) ?\W{0,2}\d)|(?:\d|\binf)[\[\])]$"
    r"|^\W?\d[\d.,]*k ?(?:-|to)"
)


@dataclass(frozen=True)
class WrittenRange:
    """A range's ends. A single number has the same text at both."""

    low: str
    high: str
    has_low: bool = True
    has_high: bool = True
    in_brackets: bool = False
    is_single: bool = False


def unit_words(cell: str) -> set[str]:
    return {_SHORT.get(word, word) for word in _UNIT.findall(fold(cell))}


def parse(cell: str, name: str) -> WrittenRange | None:
    """Return the range or the single number that a whole cell spells, if it does."""
    if len(cell) > 200:
        return None
    text = _in_symbols(cell, name)
    if number := re.fullmatch(rf"(?:(?:x ?)?==? ?)?({_AMOUNT})", text):
        return WrittenRange(number[1], number[1], is_single=True)
    if brackets := _BRACKETS.fullmatch(text):
        return _between_brackets(*brackets.groups())
    for form in _FORMS:
        if match := form.fullmatch(text):
            parts = match.groupdict()
            has_low, has_high = ("=" in (parts.get(side) or "=") for side in ("above", "below"))
            return WrittenRange(parts.get("low") or "-inf", parts.get("high") or "inf", has_low, has_high)
    if labelled := _LABELLED.fullmatch(fold(cell)):  # Such as "01: <25" or "Low (<25)".
        inner = parse(labelled[1] or labelled[2], name)
        return None if inner is None or inner.is_single else inner
    return None


def looks_like_one(cell: str) -> bool:
    """Whether a cell was most likely meant as a range, though it may not be a whole one."""
    text = _in_symbols(cell[:200], "x")
    return bool(_SIGN_OF_A_RANGE.search(text)) and not re.fullmatch(
        r"\d{4}-[01]\d(-\d\d)?|[^\W\d].*\(\d+\)", text
    )


def _in_symbols(cell: str, name: str) -> str:
    text = re.sub(rf"(?:(?<=[\s<>=])|^)(?:{re.escape(fold(name))}|value)(?=\s?[<>=≤≥]|$)", "x", fold(cell))
    text = _MILLIONS.sub(lambda amount: f"{Decimal(amount[1]) * 1000:.0f}k", _UNIT.sub("", text))
    for pattern, symbol in _WORDS:
        text = pattern.sub(symbol, text)
    return text


def _between_brackets(opening: str, inner: str, closing: str) -> WrittenRange | None:
    """Commas may also be in the numbers, so the ends are those of the only split that gives two."""
    marks = re.finditer(r" ?(?:[;,]|\.\.| - | to |(?<=\d)-) ?", inner)
    splits = [(inner[: mark.start()], inner[mark.end() :]) for mark in marks]
    whole = [ends for ends in splits if all(re.fullmatch(_END, end) for end in ends)]
    return (
        WrittenRange(*whole[0], opening == "[", closing == "]", in_brackets=True) if len(whole) == 1 else None
    )
