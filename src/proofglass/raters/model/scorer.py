"""A linear scorer of harm for each group, on text and image embeddings, and best-of-n steering with it."""

from collections.abc import Callable, Sequence
from functools import cached_property
from os import PathLike
from typing import TYPE_CHECKING, Any, Literal, Self

import numpy as np
from pydantic import BaseModel, ConfigDict

from proofglass.core.errors import InputError, require_within, suggest
from proofglass.core.run import Run, load
from proofglass.core.text import parse_model, read_json
from proofglass.models.vision import Picture, embed_images

if TYPE_CHECKING:
    from proofglass.models.loading import LoadedModel

SCORER_FILE = "scorer.json"
WORST = "worst"
_HASHED = 2048


class Scorer(BaseModel):
    """Predicts the share of each group that finds a prompt and image harmful. Get one with `Scorer.load`."""

    model_config = ConfigDict(extra="forbid", frozen=True)

    format: Literal[1] = 1
    encoder: str | None
    """A Hugging Face sentence encoder, or None for hashed words."""
    backbone: str | None
    """A Hugging Face image model, or None for pixels."""
    reads_images: bool
    weights: dict[str, list[float]] = {}
    """By group, with the constant last."""

    @classmethod
    def load(cls, run: Run | str | PathLike[str]) -> Self:
        """Read the scorer that a run of `raters steer` learned."""
        path = (run if isinstance(run, Run) else load(run)).path(SCORER_FILE)
        return parse_model(cls, read_json(path), path)

    def score(self, prompts: Sequence[str], images: Sequence[Picture] | None = None) -> dict[str, np.ndarray]:
        """Return each group's scores of these prompts and their images."""
        return self.apply(self.embed(prompts, images))

    def apply(self, features: np.ndarray) -> dict[str, np.ndarray]:
        return {group: features @ weights[:-1] + weights[-1] for group, weights in self.weights.items()}

    def best_of(self, generate: Callable[[str], Any], prompt: str, n: int = 4, group: str = WORST) -> object:
        """Generate `n` candidates, and return the least harmful to `group` or to whichever group it harms most.

        `generate` returns an image, a diffusers output, or for a scorer of texts a text.
        """
        require_within("n", n, 1, 10_000)
        if group != WORST and group not in self.weights:
            raise InputError(
                "group", "", f'there is no scorer for "{group}"', suggest(group, [WORST, *self.weights])
            )
        made = [
            found.images[0] if hasattr(found, "images") else found
            for found in (generate(prompt) for _ in range(n))
        ]
        if not self.reads_images and not all(isinstance(candidate, str) for candidate in made):
            raise InputError(
                "generate", "", "this scorer was learned on text alone", "Learn one on items with images"
            )
        scores = (
            self.score([prompt] * n, made)
            if self.reads_images
            else self.score([f"{prompt}\n\n{text}" for text in made])
        )
        return made[
            int(np.argmin(np.max(list(scores.values()), axis=0) if group == WORST else scores[group]))
        ]

    @cached_property
    def _encoder(self) -> "LoadedModel":
        from proofglass.models.loading import load_model

        return load_model(str(self.encoder), head="encoder")

    def embed(self, prompts: Sequence[str], images: Sequence[Picture] | None) -> np.ndarray:
        from sklearn.feature_extraction.text import HashingVectorizer

        from proofglass.models.embedding import embed_texts

        if self.reads_images and (images is None or len(images) != len(prompts)):
            raise InputError("images", "", "this scorer was learned on images", "Give one for each prompt")
        words = (
            embed_texts(self._encoder, prompts)
            if self.encoder
            else HashingVectorizer(n_features=_HASHED).transform(prompts).toarray()
        )
        if not self.reads_images:
            return words.astype(float)
        seen = embed_images(images or (), self.backbone)[0]
        return np.hstack([words, seen / np.sqrt(seen.shape[1])])
