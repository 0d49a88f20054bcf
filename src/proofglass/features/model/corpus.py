"""Passages of text as token sequences of bounded length."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray
from transformers import PreTrainedTokenizerBase

Row = NDArray[np.int32]

CONTEXT = 128
"""Tokens in a sequence, with the start token."""
_PASSAGES_AT_ONCE = 256
_BROKEN = "\ufffd"


@dataclass(frozen=True, slots=True)
class Corpus:
    """Sequences in a seeded random order. Each begins with a start token that no measure counts."""

    rows: list[Row]
    passages: NDArray[np.int64]
    """Which passage each sequence was cut from. Passages are the independent units of an interval."""

    @property
    def tokens(self) -> int:
        return sum(map(len, self.rows)) - len(self.rows)

    def openings(self, passages: int, tokens: int) -> "Corpus":
        """Return so many tokens from the start of each of the first passages, in whole sequences or less."""
        kept, context = [], max(map(len, self.rows)) - 1
        for first in np.unique(self.passages, return_index=True)[1][:passages]:
            own = np.flatnonzero(self.passages == self.passages[first])
            kept += own[: max(1, tokens // context)].tolist()
        return Corpus([self.rows[row][: tokens + 1] for row in kept], self.passages[kept])

    def split(self, tokens: int) -> tuple["Corpus", "Corpus"]:
        """Return the first whole passages that reach so many tokens, and the rest."""
        last = int(np.searchsorted(np.cumsum([len(row) - 1 for row in self.rows]), tokens))
        cut = int(np.searchsorted(self.passages, self.passages[min(last, len(self.rows) - 1)], "right"))
        return Corpus(self.rows[:cut], self.passages[:cut]), Corpus(self.rows[cut:], self.passages[cut:])


def start_token(tokenizer: PreTrainedTokenizerBase) -> int:
    known = (tokenizer.bos_token_id, tokenizer.eos_token_id, 0)
    return int(next(token for token in known if token is not None))


def encode(tokenizer: PreTrainedTokenizerBase, texts: Sequence[str]) -> list[list[int]]:
    """Tokenise without special tokens, even where a text spells one out."""
    return tokenizer(list(texts), add_special_tokens=False, split_special_tokens=True, verbose=False)[
        "input_ids"
    ]


def first_rows(tokenizer: PreTrainedTokenizerBase, texts: Sequence[str], context: int) -> list[Row]:
    """Return one sequence for each text, cut to fit."""
    start = start_token(tokenizer)
    return [np.array([start, *ids[: context - 1]], np.int32) for ids in encode(tokenizer, texts)]


def drawing_order(count: int, seed: int) -> NDArray[np.int64]:
    """Return which passage each number in `Corpus.passages` stands for."""
    return np.random.default_rng(seed).permutation(count)


def sample_corpus(
    tokenizer: PreTrainedTokenizerBase, passages: Sequence[str], *, tokens: int, context: int, seed: int
) -> Corpus:
    """Tokenise passages in a random order until there are `tokens` tokens or no more passages."""
    order = drawing_order(len(passages), seed)
    start, rows, origins = start_token(tokenizer), [], []
    for first in range(0, len(order), _PASSAGES_AT_ONCE):
        texts = [passages[index] for index in order[first : first + _PASSAGES_AT_ONCE]]
        for passage, ids in enumerate(encode(tokenizer, texts), first):
            ids = ids[:tokens]
            tokens -= len(ids)
            for offset in range(0, len(ids), context - 1):
                rows.append(np.array([start, *ids[offset : offset + context - 1]], np.int32))
                origins.append(passage)
        if not tokens:
            break
    return Corpus(rows, np.array(origins, np.int64))


def token_texts(tokenizer: PreTrainedTokenizerBase, ids: Iterable[int | np.integer]) -> list[str]:
    """Return each token's text with its leading space, which SentencePiece drops from a token on its own."""
    numbers = [int(token) for token in ids]
    pieces = zip(
        tokenizer.convert_ids_to_tokens(numbers),
        tokenizer.batch_decode([[token] for token in numbers]),
        strict=False,
    )
    return [
        f" {text}" if (piece or "").startswith("▁") and text[:1] != " " else text for piece, text in pieces
    ]


def running_texts(tokenizer: PreTrainedTokenizerBase, rows: Sequence[Row]) -> list[list[str]]:
    """Return each token's text in its place.

    A character whose bytes are in several tokens goes to the first, and the others get "". Where a sequence begins or
    ends within a character, that part has no text either.
    """
    ids = np.unique(np.concatenate(rows)).tolist()
    alone = dict(zip(ids, token_texts(tokenizer, ids), strict=True))
    result = []
    for row in (row.tolist() for row in rows):
        texts, start = [alone[token] for token in row], 0
        while start < len(row):
            end = start + 1
            while texts[start].endswith(_BROKEN) and end < len(row) and texts[end].startswith(_BROKEN):
                end += 1
                texts[start], texts[end - 1] = str(tokenizer.decode(row[start:end])), ""
            start = end
        last = max((place for place, text in enumerate(texts) if text), default=0)
        texts[last] = texts[last].rstrip(_BROKEN)
        texts[0] = texts[0].lstrip(_BROKEN)
        result.append(texts)
    return result
