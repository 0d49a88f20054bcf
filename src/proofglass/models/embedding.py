"""Sentence embeddings from a Hugging Face encoder."""

from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from proofglass.models.batching import text_batches
from proofglass.models.loading import LoadedModel


def embed_texts(encoder: LoadedModel, texts: Sequence[str], *, batch_size: int = 32) -> NDArray[np.float32]:
    """Return one unit vector per text: the mean of its last hidden states. Long texts are cut to fit.

    Load the encoder with `load_model(name, head="encoder")`.
    """
    import torch

    vectors = np.empty((len(texts), encoder.model.config.hidden_size), dtype=np.float32)
    for rows, batch in text_batches(encoder, texts, batch_size):
        with torch.inference_mode():
            states = encoder.model(**batch).last_hidden_state * batch["attention_mask"][..., None]
            vectors[rows] = torch.nn.functional.normalize(states.sum(1).float(), dim=-1).cpu().numpy()
    return vectors
