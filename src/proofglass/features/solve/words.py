"""Which features are strongest on each word of a corpus, for the browser's search."""

from collections.abc import Mapping, Sequence

import numpy as np
import pandas as pd
import regex

from proofglass.features.solve.survey import Leaders

_WORD = regex.compile(r"[\p{Han}\p{Hiragana}\p{Katakana}]|\w+")
_FOR_A_WORD = 8


def word_index(
    pieces: Sequence[Sequence[str]],
    leaders: Sequence[tuple[Sequence[Leaders], Mapping[int, tuple[int, float]]]],
) -> dict[str, list[int]]:
    """Return for each word pairs of a card's place and its activation there, in hundredths of its strongest.

    `leaders` has each coder's batches, and the place and the peak of each of its features that has a card.
    """
    words = [_words_by_token(row) for row in pieces]
    frames = []
    for batches, cards in leaders:
        place, peak = (pd.Series({f: card[part] for f, card in cards.items()}) for part in (0, 1))
        found = pd.concat(_frame(batch, words) for batch in batches)
        found = found[(found.activation > 0) & found.feature.isin(cards) & (found.word != "")]
        best = found.groupby(["word", "feature"], as_index=False).activation.max()
        best["share"] = np.rint(100 * best.activation / best.feature.map(peak)).clip(1, 100).astype(int)
        best["card"] = best.feature.map(place)
        frames.append(
            best.sort_values(["share", "card"], ascending=[False, True]).groupby("word").head(_FOR_A_WORD)
        )
    index: dict[str, list[int]] = {}
    for word, card, share in (
        pd.concat(frames).sort_values(["word", "card"])[["word", "card", "share"]].to_numpy()
    ):
        index.setdefault(word, []).extend((card, share))
    return index


def _frame(batch: Leaders, words: Sequence[Sequence[str]]) -> pd.DataFrame:
    at = np.array([word for row in batch.rows for word in words[row][1:]], dtype=object)
    columns = {"feature": batch.features.ravel(), "activation": batch.activations.ravel()}
    return pd.DataFrame({"word": at.repeat(batch.features.shape[1]), **columns})


def _words_by_token(pieces: Sequence[str]) -> list[str]:
    """Return the word that each token is a part of, in lower case, or "" for none."""
    letters = [""] * sum(map(len, pieces))
    for word in _WORD.finditer("".join(pieces)):
        letters[word.start() : word.end()] = [word[0].lower()] * len(word[0])
    words, start = [""], 0
    for piece in pieces:
        # A token without text of its own holds more bytes of the character before it.
        words.append(next(filter(None, letters[start : start + len(piece)]), "") if piece else words[-1])
        start += len(piece)
    return words[1:]
