"""Sentence embeddings from a Hugging Face encoder."""

from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from proofglass.models.loading import LoadedModel

DEFAULT_ENCODER = "sentence-transformers/all-MiniLM-L6-v2"


def embed_texts(encoder: LoadedModel, texts: Sequence[str], *, batch_size: int = 32) -> NDArray[np.float32]:
    """Return one unit vector per text: the mean of its last hidden states. Long texts are cut to fit.

    Load the encoder with `load_model(name, head="encoder")`.
    """
    import torch

    vectors = np.empty((len(texts), encoder.model.config.hidden_size), dtype=np.float32)
    by_length = np.argsort([len(text) for text in texts], kind="stable")
    for start in range(0, len(texts), batch_size):
        rows = by_length[start : start + batch_size]
        batch = encoder.tokenizer(
            [texts[row] for row in rows],
            padding=True,
            truncation=True,
            max_length=encoder.context_tokens,
            return_tensors="pt",
        ).to(encoder.device)
        with torch.inference_mode():
            states = encoder.model(**batch).last_hidden_state * batch["attention_mask"][..., None]
            vectors[rows] = torch.nn.functional.normalize(states.sum(1).float(), dim=-1).cpu().numpy()
    return vectors
