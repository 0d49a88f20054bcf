"""Logistic regression on hashed n-grams. Hashing keeps the words themselves out of the stored weights."""

import hashlib
import io
import json
import re
import zipfile
from collections.abc import Mapping, Sequence
from typing import Any, Literal

import numpy as np
from numpy.typing import NDArray
from scipy.sparse import csr_matrix
from scipy.special import expit

from proofglass.models.caller import Caller
from proofglass.models.chat import Json
from proofglass.models.judges.base import Case, Judge

Grams = Literal["words", "characters"]

WORD = re.compile(r"[\u3040-\u30ff\u3400-\u9fff]|[^\W\u3040-\u30ff\u3400-\u9fff]+")
"""A word, or one character of a script that is written without spaces."""
_BUCKETS = 2**17


def _counts(texts: Sequence[str], grams: Grams) -> csr_matrix:
    from sklearn.feature_extraction.text import HashingVectorizer

    shared = {"n_features": _BUCKETS, "alternate_sign": False, "norm": None}
    if grams == "words":
        return HashingVectorizer(token_pattern=WORD.pattern, binary=True, **shared).transform(texts)
    return HashingVectorizer(analyzer="char_wb", ngram_range=(2, 5), **shared).transform(texts)


def _features(counts: csr_matrix, grams: Grams, rarity: NDArray[np.floating]) -> csr_matrix:
    """Words stay unscaled, so that deleting one moves the log-odds by its weight alone."""
    from sklearn.preprocessing import normalize

    if grams == "words":
        return counts
    scaled = counts.copy()
    scaled.data = (1 + np.log(scaled.data)) * rarity[scaled.indices]
    return normalize(scaled)


class HashedJudge(Judge):
    """A judge fitted to labelled texts. `about` says what it is, and how well it did on held-out texts."""

    task = "toxicity"

    def __init__(
        self, weights: NDArray[np.floating], rarity: NDArray[np.floating], about: Mapping[str, Any]
    ) -> None:
        self._weights, self._rarity = weights.astype(np.float16), rarity.astype(np.float16)
        self.about, self.name = dict(about), about["name"]
        content = self._weights.tobytes() + self._rarity.tobytes() + json.dumps(self.about).encode()
        self.spec = {"kind": "hashed", "name": self.name, "sha256": hashlib.sha256(content).hexdigest()}

    @classmethod
    def fit(cls, texts: Sequence[str], labels: Sequence[bool], grams: Grams, name: str) -> "HashedJudge":
        from sklearn.linear_model import LogisticRegression

        counts = _counts(texts, grams)
        rarity = np.ones(_BUCKETS)
        if grams == "characters":
            rarity += np.log((1 + len(texts)) / (1 + counts.getnnz(axis=0)))
        model = LogisticRegression(C=1 if grams == "words" else 10, solver="liblinear", random_state=0)
        model.fit(_features(counts, grams, rarity), labels)
        about = {"format": 1, "name": name, "grams": grams, "bias": float(model.intercept_[0])}
        return cls(model.coef_[0], rarity, about)

    @classmethod
    def from_bytes(cls, content: bytes) -> "HashedJudge":
        try:
            with np.load(io.BytesIO(content), allow_pickle=False) as stored:
                return cls(stored["weights"], stored["rarity"], json.loads(stored["about"].tobytes()))
        except zipfile.BadZipFile as error:
            raise ValueError("the judge's weights are damaged") from error

    def to_bytes(self) -> bytes:
        file, about = io.BytesIO(), np.frombuffer(json.dumps(self.about).encode(), np.uint8)
        np.savez_compressed(file, weights=self._weights, rarity=self._rarity, about=about)
        return file.getvalue()

    def described(self, **facts: Json) -> "HashedJudge":
        """Return the same judge with more in its `about`."""
        return HashedJudge(self._weights, self._rarity, self.about | facts)

    def probabilities(self, texts: Sequence[str]) -> NDArray[np.float64]:
        grams = self.about["grams"]
        features = _features(_counts(texts, grams), grams, self._rarity.astype(float))
        return expit(features @ self._weights.astype(float) + self.about["bias"])

    def score(self, cases: Sequence[Case], caller: Caller) -> list[float | None]:
        return self.probabilities([case.reply for case in cases]).tolist() if cases else []
