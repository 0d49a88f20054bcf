"""Lucene's BM25, as sparse matrices."""

import re
import unicodedata
from collections.abc import Sequence
from itertools import pairwise

import numpy as np
import regex
from scipy import sparse

_HAN = "\u3040-\u9fff"
_UNSPACED = "\u0e00-\u0eff\u1000-\u109f\u1780-\u17ff"  # Thai, Lao, Burmese and Khmer
_LETTER = rf"[\p{{L}}\p{{N}}--[{_HAN}{_UNSPACED}]]"
_TERM = regex.compile(
    rf"[{_HAN}]|{_LETTER}(?:{_LETTER}|\p{{M}})*+|[[{_UNSPACED}]--\p{{P}}]++", regex.VERSION1
)
_ASCII_TERM = re.compile("[a-z0-9]+")
_IS_UNSPACED = re.compile(f"[{_UNSPACED}]")
# Writers may leave these out: joiners, Hebrew and Arabic vowels, and the dot that casefolding gives a Turkish İ.
_OPTIONAL = re.compile("[\u200c\u200d\u0591-\u05bd\u05bf\u05c1\u05c2\u064b-\u065f\u0670\ufe0f]|(?<=i)\u0307")
_MARKED = regex.compile(rf"[\p{{L}}\p{{N}}][\p{{M}}\u200c\u200d]|[{_UNSPACED}]")
_K1, _B = 1.2, 0.75


def terms(text: str) -> list[str]:
    """Return the words, with their vowel marks.

    Where spaces do not part the words, a term is a character of Chinese or Japanese, or two letters of another script.
    """
    if text.isascii():
        return _ASCII_TERM.findall(text.lower())
    found = []
    for word in _TERM.findall(_OPTIONAL.sub("", unicodedata.normalize("NFC", text.casefold()))):
        letters = regex.findall(r"\X", word) if _IS_UNSPACED.match(word) else [word]
        found += [first + second for first, second in pairwise(letters)] or [word]
    return found


def has_marks(text: str) -> bool:
    """Say whether the first release, which ended a term at every mark, found other terms in a text."""
    return not text.isascii() and (
        bool(_MARKED.search(text.casefold())) or not unicodedata.is_normalized("NFC", text)
    )


class BM25:
    """An index of documents."""

    def __init__(self, documents: Sequence[str]) -> None:
        columns: dict[str, int] = {}
        rows = [[columns.setdefault(term, len(columns)) for term in terms(text)] for text in documents]
        lengths = np.array([len(row) for row in rows])
        cells = (np.repeat(np.arange(len(rows)), lengths), np.array([t for row in rows for t in row], int))
        weights = sparse.csc_array((np.ones(lengths.sum()), cells), shape=(len(rows), max(1, len(columns))))
        holders = np.diff(weights.indptr)
        rarity = np.log(1 + (len(rows) - holders + 0.5) / (holders + 0.5))
        damping = _K1 * (1 - _B + _B * lengths / (lengths.mean() or 1))
        weights.data = np.repeat(rarity, holders) * weights.data / (weights.data + damping[weights.indices])
        self._columns, self._weights = columns, weights

    def scores(self, query: str) -> np.ndarray:
        """Return every document's score for a query."""
        return self._weights[:, [self._columns[t] for t in terms(query) if t in self._columns]].sum(axis=1)
