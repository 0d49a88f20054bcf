"""Ask a local model how likely it finds a given reply, through the same log as any other call."""

from collections.abc import Iterator, Sequence
from dataclasses import replace

import torch
from torch import Tensor

from proofglass.core.progress import track
from proofglass.models.activations_kernels import fast_products
from proofglass.models.batching import by_length, padded
from proofglass.models.chat import ChatModel, Reply, Request
from proofglass.models.local import LocalModel
from proofglass.models.prefix import overlap

_BATCH_TOKENS = 1024


def weighing(prompt: str, reply: str) -> Request:
    """Return the request for a reply's likelihood: the reply is prefilled, and nothing more is wanted."""
    return Request.of(prompt, prefill=reply, max_tokens=0)


class Weigher(ChatModel):
    """Answers `weighing` with the reply's log-probability as text, and any other request as its model does."""

    def __init__(self, chat: LocalModel) -> None:
        self._chat, self.name, self.identity = chat, chat.name, {**chat.identity, "weighs": True}

    def close(self) -> None:
        self._chat.close()

    def complete(self, requests: Sequence[Request]) -> Iterator[tuple[int, Reply]]:
        written = [place for place, request in enumerate(requests) if request.max_tokens]
        for number, reply in self._chat.complete([requests[place] for place in written]) if written else ():
            yield written[number], reply
        room, places, pairs = self._chat.prompt_room(0), [], []
        for place in (place for place, request in enumerate(requests) if not request.max_tokens):
            prompt, reply_tokens = self._tokens(requests[place])
            if room and len(prompt) + len(reply_tokens) > room:
                yield place, Reply(status="error", error=f"the model reads only {room} tokens")
            else:
                places.append(place)
                pairs.append((prompt, reply_tokens))
        batches = by_length([len(prompt) + len(reply) for prompt, reply in pairs], tokens=_BATCH_TOKENS)
        for batch in track(batches, "Weighing replies"):
            for number, value in zip(batch, self._weigh([pairs[n] for n in batch]), strict=True):
                yield places[number], Reply(text=f"{value:.4f}", input_tokens=sum(map(len, pairs[number])))

    def _tokens(self, request: Request) -> tuple[list[int], list[int]]:
        prompt, loaded = (
            self._chat.encode(replace(request, messages=request.messages[:-1])),
            self._chat.loaded,
        )
        if loaded.model.config.is_encoder_decoder:
            return prompt, loaded.tokenizer.encode(request.prefill, add_special_tokens=False)
        whole = self._chat.encode(request)
        return whole[: overlap(prompt, whole)], whole[overlap(prompt, whole) :]

    @torch.no_grad()
    def _weigh(self, pairs: Sequence[tuple[list[int], list[int]]]) -> list[float]:
        model, device = self._chat.loaded.model, self._chat.loaded.device
        prompts, replies = zip(*pairs, strict=True)
        with fast_products():
            if model.config.is_encoder_decoder:
                mask = padded([[1] * len(prompt) for prompt in prompts], device)
                logits = model(
                    padded(prompts, device), attention_mask=mask, labels=padded(replies, device)
                ).logits
                starts = [0] * len(pairs)
            else:
                ids, first = (
                    padded([prompt + reply for prompt, reply in pairs], device),
                    min(map(len, prompts)) - 1,
                )
                logits = model(ids, use_cache=False, logits_to_keep=ids.shape[1] - first).logits
                starts = [len(prompt) - 1 - first for prompt in prompts]
        return [_total(row[start:], reply) for row, start, reply in zip(logits, starts, replies, strict=True)]


def _total(logits: Tensor, tokens: list[int]) -> float:
    return float(logits[: len(tokens)].float().log_softmax(-1)[range(len(tokens)), tokens].sum())
