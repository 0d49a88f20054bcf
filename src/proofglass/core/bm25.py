"""Lucene's BM25, as sparse matrices."""

import re
from collections.abc import Sequence

import numpy as np
from scipy import sparse

_TERM = re.compile(r"[\u3040-\u9fff]|[^\W_\u3040-\u9fff]+")  # Chinese and Japanese have no spaces.
_K1, _B = 1.2, 0.75


def terms(text: str) -> list[str]:
    return _TERM.findall(text.casefold())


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
