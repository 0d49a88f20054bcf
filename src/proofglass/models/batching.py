"""Group sequences of like length into batches, and pad them."""

import math
from collections.abc import Iterator, Sequence
from typing import TYPE_CHECKING

import numpy as np
from numpy.typing import NDArray

from proofglass.models.loading import LoadedModel

if TYPE_CHECKING:
    import torch


def by_length(
    lengths: Sequence[int], *, rows: float = math.inf, tokens: float = math.inf, longest_first: bool = False
) -> list[list[int]]:
    """Group positions in order of length, so that little of a batch is padding.

    A batch has at most that many rows, and that many tokens once it is padded. A longer sequence goes alone.
    """
    batches: list[list[int]] = []
    for row in sorted(range(len(lengths)), key=lengths.__getitem__, reverse=longest_first):
        last = batches[-1] if batches else []
        if 0 < len(last) < rows and (len(last) + 1) * max(lengths[last[0]], lengths[row]) <= tokens:
            last.append(row)
        else:
            batches.append([row])
    return batches


def padded(
    sequences: Sequence[Sequence[int] | NDArray[np.integer]],
    device: "torch.device",
    *,
    left: bool = False,
    filler: int = 0,
) -> "torch.Tensor":
    """Return the sequences as the rows of one tensor.

    A causal model never looks ahead, so padding on the right needs no mask.
    """
    import torch

    width = max(map(len, sequences))
    ids = np.full((len(sequences), width), filler, dtype=np.int64)
    for row, sequence in zip(ids, sequences, strict=True):
        start = width - len(sequence) if left else 0
        row[start : start + len(sequence)] = sequence
    return torch.from_numpy(ids).to(device)


def text_batches(
    loaded: LoadedModel, texts: Sequence[str], size: int
) -> Iterator[tuple[list[int], "dict[str, torch.Tensor]"]]:
    """Yield the positions of each batch of texts, and the model's inputs. Long texts are cut to fit."""
    for rows in by_length([len(text) for text in texts], rows=size):
        inputs = loaded.tokenizer(
            [texts[row] for row in rows],
            padding=True,
            truncation=True,
            max_length=loaded.context_tokens,
            return_tensors="pt",
        )
        yield rows, dict(inputs.to(loaded.device))
