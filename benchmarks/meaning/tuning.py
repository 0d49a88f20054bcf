"""Tune the encoder with low-rank changes, and a linear layer that names the kind."""

import random

import numpy as np
import torch
from transformers import AutoModel

from proofglass.models.devices import has_fast_bfloat16
from proofglass.models.judges.meaning import DECLINES, KINDS, QUESTION_TOKENS, REPLY_TOKENS
from proofglass.models.light_encoder import LightEncoder

RANK, BATCH = 8, 16


class LowRank(torch.nn.Module):
    def __init__(self, rows, columns):
        super().__init__()
        self.up = torch.nn.Parameter(torch.zeros(rows, RANK))
        self.down = torch.nn.Parameter(torch.randn(RANK, columns) * columns**-0.5)


class Tuned:
    def __init__(self, folder, start=None):
        torch.manual_seed(0)
        self.encoder = LightEncoder(folder)
        self.model = AutoModel.from_pretrained(folder, add_pooling_layer=False).requires_grad_(False)
        head = torch.nn.Linear(self.model.config.hidden_size, len(KINDS))
        self.trained = {"head": head.weight, "bias": head.bias}
        for name, layer in list(self.model.named_modules()):
            if isinstance(layer, torch.nn.Linear):
                change = LowRank(*layer.weight.shape)
                layer.register_forward_hook(lambda _, x, y, c=change: y + x[0] @ c.down.T @ c.up.T)
                self.trained |= {f"{name}.weight/up": change.up, f"{name}.weight/down": change.down}
        for name, values in (start or {}).items():
            self.trained[name].data = torch.tensor(values, dtype=torch.float32)

    def weights(self):
        return {name: values.detach().numpy().astype(np.float16) for name, values in self.trained.items()}

    def fit(self, examples, rate):
        """One pass. The encoder stays without dropout, which would double the time."""
        rows = [
            (
                *self.encoder.joined(
                    (
                        self.encoder.tokens(e.question, QUESTION_TOKENS),
                        self.encoder.tokens(e.reply, REPLY_TOKENS),
                    )
                ),
                [kind == e.kind or (e.kind == "declined" and kind in DECLINES) for kind in KINDS],
            )
            for e in examples
        ]
        chance = random.Random(0)
        rows.sort(key=lambda row: len(row[0]) * chance.uniform(0.85, 1.15))
        batches = [rows[at : at + BATCH] for at in range(0, len(rows), BATCH)]
        chance.shuffle(batches)
        optimiser = torch.optim.AdamW(self.trained.values(), rate, weight_decay=0.05)
        for step, batch in enumerate(batches):
            optimiser.param_groups[0]["lr"] = rate * min((step + 1) / 15, 1 - step / len(batches))
            self.loss(batch).backward()
            torch.nn.utils.clip_grad_norm_(self.trained.values(), 1.0)
            optimiser.step()
            optimiser.zero_grad()
        return self.weights()

    def loss(self, batch):
        ids, sides = (
            torch.nn.utils.rnn.pad_sequence([torch.tensor(row[part]) for row in batch], batch_first=True)
            for part in (0, 1)
        )
        words = self.model.embeddings.word_embeddings(ids)
        noisy = words + 0.5 * words.std() * torch.randn_like(
            words
        )  # A word then stands for its neighbours too.
        with torch.autocast("cpu", torch.bfloat16, has_fast_bfloat16(ids.device)):
            states = self.model(inputs_embeds=noisy, token_type_ids=sides, attention_mask=ids > 0)[0]
        means = (states.float() * sides[..., None]).sum(1) / sides.sum(1, keepdim=True)
        chances = (means @ self.trained["head"].T + self.trained["bias"]).log_softmax(-1)
        right = chances.masked_fill(~torch.tensor([row[2] for row in batch]), -torch.inf).logsumexp(-1)
        return -(0.95 * right + 0.05 * chances.mean(-1)).mean()
