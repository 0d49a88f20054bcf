"""A BERT sentence encoder in NumPy, for work that must not need PyTorch."""

import hashlib
import json
from collections.abc import Iterator, Mapping, Sequence
from itertools import groupby
from os import PathLike
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from proofglass.core.errors import InputError
from proofglass.core.files import sha256
from proofglass.models.loading import locate

Array = NDArray[np.float32]
Tokens = tuple[tuple[int, ...], ...]
"""The tokens of one text, or of each text of a pair, without special ones."""

FILES = ("config.json", "tokenizer.json", "model.safetensors")
_BATCH_TOKENS = 512
"""Larger batches fall out of the processor's cache."""


def fetch_encoder(source: str | PathLike[str], revision: str | None = None) -> Path:
    """Return the folder with an encoder's `FILES`. The hub is asked only for what its cache lacks."""
    name = locate(source)
    if Path(name).is_dir():
        for file in (file for file in FILES if not Path(name, file).is_file()):
            raise InputError(name, "", f"it has no {file}", f"Give a folder with {', '.join(FILES)}")
        return Path(name)
    from huggingface_hub import hf_hub_download, try_to_load_from_cache

    try:
        paths = [
            cached
            if isinstance(cached := try_to_load_from_cache(name, file, revision=revision), str)
            else hf_hub_download(name, file, revision=revision)
            for file in FILES
        ]
    except Exception as error:  # The hub's client passes on those of its HTTP library, which share no base.
        problem = f"it is not on this machine, and could not be downloaded ({type(error).__name__})"
        raise InputError(
            name, "", problem, f"Copy its {', '.join(FILES)} into a folder, and name that"
        ) from None
    return Path(paths[-1]).parent


def encoder_sha256(folder: Path) -> str:
    """Return one hash of an encoder's files, wherever they are."""
    return hashlib.sha256(" ".join(sha256(folder / file) for file in FILES).encode()).hexdigest()


class LightEncoder:
    """Reads a folder from `fetch_encoder`. `changes` are added to the weights of the same names."""

    def __init__(self, folder: Path, changes: Mapping[str, Array] | None = None) -> None:
        from safetensors.numpy import load_file
        from tokenizers import Tokenizer

        self._config = config = json.loads((folder / "config.json").read_bytes())
        form = (
            config.get("model_type"),
            config.get("hidden_act"),
            config.get("position_embedding_type", "absolute"),
        )
        if form != ("bert", "gelu", "absolute"):
            raise InputError(
                folder, "", "it is not a plain BERT encoder", "Name one, such as all-MiniLM-L6-v2"
            )
        stored = load_file(folder / "model.safetensors")
        self._weights = {name.removeprefix("bert."): w.astype(np.float32) for name, w in stored.items()}
        for name, change in (changes or {}).items():
            self._weights[name] += change
        self._tokenizer = Tokenizer.from_file(str(folder / "tokenizer.json"))
        self._tokenizer.no_padding()
        self._tokenizer.no_truncation()
        self._tokenizer.encode_special_tokens = True  # A text that spells [SEP] stays text.
        self._start, self._end = self._tokenizer.encode("").ids

    def tokens(self, text: str, most: int) -> tuple[int, ...]:
        """Return a text's first tokens."""
        opening = " ".join(text.split(maxsplit=most)[:most])[: 100 * most].encode(errors="replace").decode()
        return tuple(self._tokenizer.encode(opening, add_special_tokens=False).ids[:most])

    def embed(self, texts: Sequence[str]) -> Array:
        """Return one unit vector per text: the mean of its last hidden states. Long texts are cut to fit."""
        room = self._config["max_position_embeddings"] - 2
        means = self.means([(self.tokens(text, room),) for text in texts])
        return means / np.linalg.norm(means, axis=1, keepdims=True)

    def means(self, inputs: Sequence[Tokens]) -> Array:
        """Return the mean last hidden state of each text. Of a pair it is the second's, read with the first."""
        means = np.empty((len(inputs), self._config["hidden_size"]), dtype=np.float32)
        for rows, ids, sides in self._batches(inputs):
            last = (sides == sides[:, -1:])[..., None].astype(np.float32)
            means[rows] = (self._states(ids, sides) * last).sum(1) / last.sum(1)
        return means

    def joined(self, parts: Tokens) -> tuple[list[int], list[int]]:
        """Return the tokens as the model reads them, and which text each belongs to."""
        ids = [self._start, *(token for part in parts for token in (*part, self._end))]
        return ids, [0, *(side for side, part in enumerate(parts) for _ in range(len(part) + 1))]

    def _batches(self, inputs: Sequence[Tokens]) -> Iterator[tuple[list[int], NDArray, NDArray]]:
        """Inputs of one length go together, so nothing is padded."""
        joined = [self.joined(parts) for parts in inputs]
        lengths = [len(ids) for ids, _ in joined]
        for length, group in groupby(
            sorted(range(len(inputs)), key=lengths.__getitem__), lengths.__getitem__
        ):
            alike, size = list(group), max(1, _BATCH_TOKENS // length)
            for rows in (alike[at : at + size] for at in range(0, len(alike), size)):
                ids, sides = np.array([joined[row] for row in rows]).transpose(1, 0, 2)
                yield rows, ids, sides

    def _states(self, ids: NDArray, sides: NDArray) -> Array:
        words, places, types = (
            self._weights[f"embeddings.{name}_embeddings.weight"]
            for name in ("word", "position", "token_type")
        )
        count, length = ids.shape
        x = (words[ids] + places[:length] + types[sides]).reshape(count * length, -1)
        x = self._normal("embeddings", x)
        for layer in (f"encoder.layer.{number}" for number in range(self._config["num_hidden_layers"])):
            attended = self._linear(f"{layer}.attention.output.dense", self._attend(layer, x, count))
            x = self._normal(f"{layer}.attention.output", x + attended)
            inner = _gelu(self._linear(f"{layer}.intermediate.dense", x))
            x = self._normal(f"{layer}.output", x + self._linear(f"{layer}.output.dense", inner))
        return x.reshape(count, length, -1)

    def _attend(self, layer: str, x: Array, count: int) -> Array:
        shape = count, len(x) // count, self._config["num_attention_heads"], -1
        query, key, value = (
            self._linear(f"{layer}.attention.self.{name}", x).reshape(shape).swapaxes(1, 2)
            for name in ("query", "key", "value")
        )
        scores = (query * query.shape[-1] ** -0.5) @ key.swapaxes(2, 3)
        scores -= scores.max(-1, keepdims=True)
        np.exp(scores.clip(min=-60, out=scores), out=scores)  # Subnormal numbers are slow.
        return (scores @ value / scores.sum(-1, keepdims=True)).swapaxes(1, 2).reshape(x.shape)

    def _linear(self, name: str, x: Array) -> Array:
        return x @ self._weights[f"{name}.weight"].T + self._weights[f"{name}.bias"]

    def _normal(self, name: str, x: Array) -> Array:
        x = x - x.mean(-1, keepdims=True)
        x /= np.sqrt(np.square(x).mean(-1, keepdims=True) + self._config["layer_norm_eps"])
        return x * self._weights[f"{name}.LayerNorm.weight"] + self._weights[f"{name}.LayerNorm.bias"]


def _gelu(x: Array) -> Array:
    """The usual approximation by tanh, which is within 0.0005 and many times quicker than SciPy's erf."""
    return 0.5 * x * (1 + np.tanh(x * (0.7978846 + 0.0356774 * x * x)))
