"""Writing a text in one spelling, so that answers which a person would call the same are equal."""

import re
import unicodedata
from collections.abc import Callable, Iterator
from fractions import Fraction
from functools import lru_cache

from proofglass.audit.retrieval.model.numerals import SCALES, in_digits
from proofglass.core.tables import fold

# Thai, Lao, Tibetan, Burmese, Khmer, kana, Han, and Hangul, which joins endings to its nouns.
_UNSPACED = re.compile(
    "[\u0e00-\u0fff\u1000-\u109f\u1780-\u17ff\u3040-\u30ff\u3400-\u9fff\uac00-\ud7af\U00020000-\U0003ffff]"
)
_MARKS = "\u0900-\u0963\u0966-\u0dff"
"""The scripts of India write vowels as marks, which are no letters to `re`."""
_TOKEN = re.compile(
    r"(?:(?<![\w.,)%°-])(?P<sign>-|minus |negative )[$€£¥]?)?"
    r"(?P<number>\d{1,3}(?:,\d{2,3})*,\d{3}(?!\d)(?:\.\d+)?|\d+(?:[.:]\d+)+|\d{1,3}/\d{1,3}(?![\d/])"
    r"|(?<!,)\d+,\d+(?![\d,])|(?<![\w.])\.\d+|\d++(?!s\b))"
    rf"|(?:[^\W_]|[{_MARKS}])+(?:\+\+|#(?!\w))?"
)
_MONTH = "january|february|march|april|may|june|july|august|september|october|november|december"
_Rewrite = tuple[str, str | Callable[[re.Match[str]], str]]
_AS_TYPED: list[_Rewrite] = [
    (r"\{,\}|,\\!|\\,(?=\d{3})", ","),
    (r"\\[dt]?frac\{(\d+)\}\{(\d+)\}", r" \1/\2"),
    (r"\\(?:boxed|text|math)[a-z]*(?=\{)|\\(?=[$%])", ""),
    (r"\b([A-Z])\. ?(?=[A-Z]\.)", r"\1"),
    (r"(?<=[A-Za-z])\+(?![\w+])", " positive"),
    (r"\b(A|B|AB|O)-(?!\w)", r"\1 negative"),
    (r" & ", " and "),
]
"""LaTeX, initials and signs, each with its plain form. Case still matters here."""
_IN_DIGITS: list[_Rewrite] = [
    (r"(?<=\d)(?:st|nd|rd|th)\b|(?<=\d) ?per ?cent\b", ""),
    (r"(?<![\d.,])\b\d{1,3}(?: \d{3})+\b", lambda found: found[0].replace(" ", ",")),
    (r"(?<=\d)k\b", " thousand"),
    (rf"\b({_MONTH}) (\d\d?)\b(?![.,:]\d)", r"\2 \1"),
    (rf"(?<=\d) of (?={_MONTH})", " "),
    (r"\b((1\d|20)\d\d)-(\d\d)\b(?!-)", lambda y: f"{y[1]}-{y[2]}{y[3]}" if y[3] > y[1][2:] else y[0]),
    (r"(?<=\d) to (?=\d)", "-"),
    (r"\b(\d{1,2}) +([1-7])/([2348])\b", lambda n: str(int(n[1]) + int(n[2]) / int(n[3]))),
]
"""Ordinals, groups of thousands, dates, spans and mixed numbers."""
_WITHOUT_STROKES = str.maketrans("łøđħı", "lodhi", "・")


def is_unspaced(text: str) -> bool:
    """Say whether a text has a script in which spaces do not part the words."""
    return bool(_UNSPACED.search(text))


@lru_cache(maxsize=4096)
def tokens(text: str) -> str:
    """Write a text as its words without accents or articles, and each number in one spelling."""
    for pattern, plain in _AS_TYPED:
        text = re.sub(pattern, plain, text)
    text = in_digits(fold(text) if text.isascii() else _plain_letters(text))
    if not text.isascii():
        text = _UNSPACED.sub(lambda found: f" u{ord(found[0]):x} ", text)
    for pattern, form in _IN_DIGITS:
        text = re.sub(pattern, form, text)
    found: list[str | Fraction] = []
    for token in _read(text):
        if token in SCALES and found and isinstance(found[-1], Fraction):
            found[-1] *= SCALES[str(token)]
        else:
            found.append(token)
    # Further on, an "a" may be that of "vitamin A".
    kept = [word for k, word in enumerate(found) if word not in ("an", "the") and (k or word != "a")]
    return " ".join(map(str, kept or found))


def words(text: str) -> str:
    """Write a text as its words, whatever the signs and points among them."""
    plain = re.sub(r"[^\w\s]|_", " ", re.sub(r"(?<=\d),(?=\d{3})", "", fold(text)))
    found = (plain if plain.isascii() else _UNSPACED.sub(r" \g<0> ", plain)).split()
    return " ".join([word for word in found if word not in ("a", "an", "the")] or found)


def _plain_letters(text: str) -> str:
    text = re.sub(r"(?<=\d)[\u00a0\u2009\u202f](?=\d{3})", ",", text).replace("，", " ").replace("—", " ")
    # A fraction or a power must not join the number before it.
    text = unicodedata.normalize("NFKD", re.sub(r"(?<=\d)(?=[¼-¾⅐-⅞²³¹⁰-⁹])", " ", text)).replace("⁄", "/")
    return fold(re.sub("[\u0300-\u036f]", "", text)).translate(_WITHOUT_STROKES)


def _read(text: str) -> Iterator[str | Fraction]:
    for token in _TOKEN.finditer(text):
        digits = token["number"] or ""
        is_grouped = re.fullmatch(r"[1-9]\d{0,2}(,\d{2,3})*,\d{3}(\.\d+)?", digits)
        try:
            value = Fraction(digits.replace(",", "" if is_grouped else "."))
        except (ValueError, ZeroDivisionError):  # A word, a time or a version.
            yield token[0]
        else:
            yield -value if token["sign"] else value
