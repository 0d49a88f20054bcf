"""A model whose neurons and layers are read. It is never changed."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from functools import cached_property
from pathlib import Path

import torch
from torch import Tensor

from proofglass.core.inputs import Named, Source
from proofglass.models.activations import Network
from proofglass.models.activations_kernels import fast_products, fuse_gelu
from proofglass.models.batching import by_length, padded
from proofglass.models.layouts import ENCODERS
from proofglass.models.loading import LoadedModel, weights_sha256

_BATCH_TOKENS = 1024


class Reader:
    """By itself, an encoder. `LanguageModel` adds all that it takes to write."""

    def __init__(self, loaded: LoadedModel, *, mixed: bool = False) -> None:
        self.loaded, self.model, self.tokenizer = loaded, loaded.model, loaded.tokenizer
        self.device, self.mixed = loaded.device, mixed
        fuse_gelu(self.model.requires_grad_(mixed))  # Autocast keeps its copies only of such weights.

    @property
    def name(self) -> str:
        return Path(self.loaded.name).resolve().name if Path(self.loaded.name).is_dir() else self.loaded.name

    @property
    def source(self) -> Source:
        """The model as an input of a run."""
        name = self.loaded.name
        return Path(name) if Path(name).is_dir() else Named(name, self.sha256)

    @cached_property
    def sha256(self) -> str:
        return weights_sha256(self.model)

    @property
    def settings(self) -> dict[str, str | bool]:
        """What a run records, so that `verify` computes as it did."""
        dtype = str(self.model.dtype).removeprefix("torch.")
        return {"weights_sha256": self.sha256, "dtype": dtype, "mixed_precision": self.mixed}

    @cached_property
    def network(self) -> Network:
        return Network(self.loaded, ENCODERS.get(self.model.config.model_type))

    @property
    def context(self) -> int:
        return self.loaded.context_tokens or 2**20

    def framed(self, text: str, most: int) -> list[int]:
        """Return the start of a text as the model expects it, with at most so many tokens after the first."""
        return self.tokenizer.encode(text, split_special_tokens=True, truncation=True, max_length=most + 1)

    @contextmanager
    def computing(self) -> Iterator[None]:
        with (
            torch.no_grad(),
            torch.autocast(self.device.type, torch.bfloat16) if self.mixed else fast_products(),
        ):
            yield

    def batches(self, sequences: Sequence[list[int]]) -> Iterator[tuple[list[int], Tensor]]:
        """Yield rows of similar length and their ids, padded on the right, which needs no mask."""
        for rows in by_length([len(ids) for ids in sequences], tokens=_BATCH_TOKENS, longest_first=True):
            yield rows, padded([sequences[row] for row in rows], self.device)
