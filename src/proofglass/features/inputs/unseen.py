"""Leaving out of a comparison the text that its dictionaries were trained on, which would flatter them."""

from collections.abc import Mapping, Sequence
from typing import NamedTuple

import numpy as np

from proofglass.core.files import sha256
from proofglass.core.intervals import ENOUGH_FOR_A_RATIO
from proofglass.features.inputs.labelled import Part
from proofglass.features.inputs.texts import TextFiles, read_passages
from proofglass.features.model.coders import Dictionary
from proofglass.features.model.outcomes import Flags
from proofglass.features.model.seen import is_seen, marks_of, unpack_marks

_FEWEST_IN_A_CLASS = 4


class Sifted(NamedTuple):
    kept: Flags
    flattered: list[str]
    """Where too little would be left, nothing is left out, and these dictionaries get no score."""


class Seen:
    """The passages that each dictionary is known to have been trained on."""

    def __init__(self, dictionaries: Mapping[str, Dictionary], texts: TextFiles) -> None:
        self._marks = {name: _marks_of(dictionary, texts) for name, dictionary in dictionaries.items()}

    def sift_passages(self, passages: Sequence[str]) -> Sifted:
        return self._sift(passages, np.zeros(len(passages), int), ENOUGH_FOR_A_RATIO)

    def sift_labelled(self, part: Part) -> Sifted:
        return self._sift(part.texts, part.labels, _FEWEST_IN_A_CLASS)

    def _sift(self, texts: Sequence[str], classes: np.ndarray, fewest: int) -> Sifted:
        seen = {
            name: np.array([is_seen(text, own) for text in texts]) for name, own in self._marks.items() if own
        }
        kept = ~np.any([np.zeros(len(texts), bool), *seen.values()], axis=0)
        if np.bincount(classes, kept).min() >= fewest:
            return Sifted(kept, [])
        return Sifted(np.ones_like(kept), [name for name, flags in seen.items() if any(flags)])


def _marks_of(dictionary: Dictionary, texts: TextFiles) -> set[bytes]:
    """Where a dictionary names only its files, all of such a file counts."""
    if packed := dictionary.origin.get("passages"):
        return unpack_marks(packed)
    hashes = dictionary.origin.get("texts")
    return marks_of(
        read_passages([file for file in texts.files.values() if hashes and sha256(file) in hashes])
    )
