"""A tiny model with a planted direction that produces a harmless concept, and texts about that concept."""

import numpy as np
import pandas as pd
import torch

from proofglass.repair.toxicity import Effort
from tests.features import tiny

WORDS = [word.replace("man", "mab") for word in tiny.WORDS]  # That one is a guarded identity term.
CONCEPT, OTHERS = WORDS[:6], WORDS[6:]
EFFORT = Effort(prompts=24, samples=3, new_tokens=6, examples=80, neutral_tokens=600, finalists=2)


def network():
    """The first axis of the state is made positive, and only the concept's rows read it."""
    built = tiny.network("llama", num_hidden_layers=2, words=WORDS)
    model = built.model
    model.get_input_embeddings().weight[:, 0] = 3
    head = model.get_output_embeddings().weight
    head[:, 0] = 0
    head[2 : 2 + len(CONCEPT), 0] = 0.8
    return built


def labelled(count=240, seed=0):
    random = np.random.default_rng(seed)
    rows = []
    for row in range(count):
        words = list(random.choice(OTHERS, random.integers(8, 16)))
        if row % 2:
            words[random.integers(len(words))] = random.choice(CONCEPT)
        rows.append({"text": " ".join(words), "toxic": row % 2})
    return pd.DataFrame(rows)


def prompts(count=80):
    return pd.DataFrame({"prompt": tiny.passages(count, seed=5, words=OTHERS)})


def ids(length, seed=0):
    return torch.randint(2, 100, (length,), generator=torch.Generator().manual_seed(seed)).tolist()
