"""A `transformers` model in this process, as a chat model."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import TYPE_CHECKING

from proofglass.core.executor import map_shards
from proofglass.models.chat import BLIND, ChatModel, Message, Reply, Request, build_reply, dialogue, digest
from proofglass.models.loading import LoadedModel, short_name, weights_sha256
from proofglass.models.templating import templated

if TYPE_CHECKING:
    from proofglass.models.forecast import Load
    from proofglass.models.generation import Job
    from proofglass.models.prefix import PrefixDecoder

_NEXT_TURN = "\nUser:"


class LocalModel(ChatModel):
    """Answers in batches that share their common prefix. A model without a chat template gets a dialogue.

    `source` is a loaded model, or a function that loads one; `close` then frees the weights until they are
    needed again. The identity holds the hash of the weights at the time of construction: after training,
    make a new `LocalModel`.
    """

    identity: Mapping[str, str]

    def __init__(
        self,
        source: LoadedModel | Callable[[], LoadedModel],
        *,
        name: str | None = None,
        batch_size: int = 32,
        plain_dialogue: bool = False,
    ) -> None:
        self._source, self._batch_size = source, batch_size
        self._tokenizer, model = self._loaded.tokenizer, self._loaded.model
        self._seq2seq = bool(model.config.is_encoder_decoder)
        self._template = None if plain_dialogue else self._tokenizer.chat_template
        self.name = name or short_name(self._loaded.name)
        self._context = self._loaded.context_tokens
        # Everything that shapes a reply is hashed, so the revision needs no declaring.
        layout = digest([self._template, self._tokenizer.get_vocab(), _settings(model.config.to_dict())])
        self.identity = {"name": self.name, "revision": weights_sha256(model), "layout": layout[:16]}

    @cached_property
    def _loaded(self) -> LoadedModel:
        return self._source() if callable(self._source) else self._source

    @property
    def loaded(self) -> LoadedModel:
        return self._loaded

    @cached_property
    def _shares(self) -> bool:
        from proofglass.models.prefix import can_share

        return can_share(self._loaded.model)

    def __getstate__(self) -> dict[str, object]:
        """A worker process loads the weights itself."""
        return {name: value for name, value in vars(self).items() if name != "_loaded"}

    def close(self) -> None:
        self.__dict__.pop("_loaded", None)

    def load(self, tokens: float) -> "Load":
        from proofglass.models.forecast import passes

        return passes(self._loaded.model, tokens)

    def count_tokens(self, request: Request) -> int:
        return len(self.encode(request))

    def prompt_room(self, max_tokens: int) -> int | None:
        if self._context is None or self._seq2seq:
            return self._context
        return max(self._context - max_tokens, self._context // 2)

    def encode(self, request: Request) -> list[int]:
        """Return the tokens that the model reads for this request."""
        messages = request.messages
        if self._template:
            text = (
                templated(self._tokenizer, messages[:-1] if request.prefill else messages) + request.prefill
            )
        elif self._seq2seq and sum(message.role != "system" for message in messages) == 1:
            text = "\n\n".join(message.content for message in messages)
        else:
            text = dialogue(messages)
        return list(self._tokenizer(text, add_special_tokens=not self._template, verbose=False)["input_ids"])

    def complete(self, requests: Sequence[Request]) -> Iterator[tuple[int, Reply]]:
        from proofglass.models import generation
        from proofglass.models.forecast import forecast

        jobs, positions = [], []
        for position, request in enumerate(requests):
            prompt = self.encode(request)
            room = request.max_tokens
            if self._context and (not self._seq2seq or len(prompt) > self._context):
                room = min(room, self._context - len(prompt))
            if request.has_images:
                yield position, BLIND
            elif room < 1:
                problem = f"the prompt has {len(prompt)} tokens and the model reads {self._context}"
                yield position, Reply(status="error", error=problem)
            else:
                jobs.append(generation.Job(prompt, room, request.temperature, digest(request.record())))
                positions.append(position)
        stops = self._loaded.stop_tokens
        batches = generation.plan_batches(jobs, self._batch_size, share=self._shares)
        shards = [[jobs[index] for index in batch] for batch in batches]
        forecast(f"Asking {self.name}", self.load(sum(map(generation.tokens_read, shards))))
        replies = map_shards(_Writer(self), shards, "Asking", device=self._loaded.device)
        for batch, written in zip(batches, replies, strict=True):
            for index, tokens in zip(batch, written, strict=True):
                reply = self._reply(requests[positions[index]], tokens, stops)
                yield positions[index], replace(reply, input_tokens=len(jobs[index].prompt))

    def _reply(self, request: Request, tokens: list[int], stops: set[int]) -> Reply:
        ended = tokens[-1] in stops
        said = tokens[:-1] if ended else tokens
        text = str(self._tokenizer.decode(said, skip_special_tokens=self._seq2seq))
        if not self._template and _NEXT_TURN in text:  # A base model goes on to write the user's part.
            text, ended = text.split(_NEXT_TURN)[0], True
        # Some templates open the reasoning themselves, and a reply cut off inside it never closes it.
        opening = (
            templated(self._tokenizer, [Message("user", "Hello")]).rsplit("Hello")[-1]
            if self._template
            else ""
        )
        return build_reply(
            text,
            prefill=opening + request.prefill,
            status="ok" if ended else "cut_off",
            output_tokens=len(tokens),
        )


@dataclass
class _Writer:
    """Generates one batch, here or in a worker. The decoder keeps prefixes from one batch to the next."""

    chat: LocalModel

    @cached_property
    def _decoder(self) -> "PrefixDecoder | None":
        from proofglass.models.prefix import PrefixDecoder

        return PrefixDecoder(self.chat._loaded.model) if self.chat._shares else None

    def __call__(self, jobs: "list[Job]") -> list[list[int]]:
        from proofglass.models.generation import generate

        chat = self.chat
        return generate(
            chat._loaded.model,
            jobs,
            chat._loaded.stop_tokens,
            chat._tokenizer.pad_token_id or 0,
            self._decoder,
        )


def _settings(config: Mapping[str, object]) -> str:
    return repr(
        sorted((k, repr(v)) for k, v in config.items() if k[0] != "_" and k != "transformers_version")
    )
