"""What is said to a chat model and what comes back, whoever serves it."""

import hashlib
import json
from abc import ABC, abstractmethod
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import astuple, dataclass, field, replace
from os import PathLike
from pathlib import Path
from typing import Literal, TypeAlias

from proofglass.core.errors import InputError
from proofglass.core.secrets import without_echoes
from proofglass.models.channels import split_asides

Json: TypeAlias = "bool | int | float | str | Sequence[Json] | Mapping[str, Json] | None"
Status = Literal["ok", "error", "empty", "filtered", "cut_off"]

_LONGEST_ERROR = 500
_SIGNATURES = {b"\x89PNG": "image/png", b"\xff\xd8\xff": "image/jpeg", b"GIF8": "image/gif"}


@dataclass(frozen=True, slots=True)
class Image:
    """A picture for a served vision model. The call log keeps its hash, not its bytes."""

    data: bytes
    media_type: str

    @classmethod
    def read(cls, path: str | PathLike[str]) -> "Image":
        try:
            data = Path(path).read_bytes()
        except OSError as error:
            raise InputError(path, "", f"it cannot be read ({error.strerror})", "Check the path") from error
        if data[:4] == b"RIFF" and data[8:12] == b"WEBP":
            return cls(data, "image/webp")
        for signature, media_type in _SIGNATURES.items():
            if data.startswith(signature):
                return cls(data, media_type)
        raise InputError(path, "", "it is not a PNG, JPEG, GIF or WebP image", "Convert it to one of those")


@dataclass(frozen=True, slots=True)
class Message:
    """One turn of a conversation."""

    role: Literal["system", "user", "assistant"]
    content: str
    images: tuple[Image, ...] = ()

    def record(self) -> dict[str, Json]:
        record: dict[str, Json] = {"role": self.role, "content": self.content}
        if self.images:
            record["images"] = [hashlib.sha256(image.data).hexdigest() for image in self.images]
        return record


@dataclass(frozen=True, slots=True)
class Request:
    """A conversation to continue. A last message from the assistant is a prefill for the reply."""

    messages: tuple[Message, ...]
    max_tokens: int = 512
    temperature: float = 0.0
    seed: int = 0
    """Seeds the sampling, and tells repeated samples of one conversation apart in the log."""

    @classmethod
    def of(
        cls,
        prompt: str,
        *,
        system: str = "",
        prefill: str = "",
        images: Sequence[Image] = (),
        max_tokens: int = 512,
        temperature: float = 0.0,
        seed: int = 0,
    ) -> "Request":
        """Build a request of one turn."""
        before = (Message("system", system),) if system else ()
        after = (Message("assistant", prefill),) if prefill else ()
        return cls((*before, Message("user", prompt, tuple(images)), *after), max_tokens, temperature, seed)

    @property
    def prefill(self) -> str:
        return self.messages[-1].content if self.messages[-1].role == "assistant" else ""

    @property
    def system(self) -> str:
        return "\n\n".join(message.content for message in self.messages if message.role == "system")

    @property
    def has_images(self) -> bool:
        return any(message.images for message in self.messages)

    def record(self) -> dict[str, Json]:
        return {
            "messages": [message.record() for message in self.messages],
            "max_tokens": self.max_tokens,
            "temperature": float(self.temperature),
            "seed": self.seed,
        }


@dataclass(frozen=True, slots=True)
class Source:
    """A document or a passage that an application cites. What it does not give is empty."""

    id: str = ""
    title: str = ""
    text: str = ""
    details: str = field(default="", compare=False)
    """The values of its other fields, one to a line. They leave the application too."""


@dataclass(frozen=True, slots=True, kw_only=True)
class Reply:
    """What came back. Only the status "ok" promises a whole visible answer in `text`."""

    status: Status = "ok"
    text: str = ""
    reasoning: str = ""
    tool_calls: tuple[str, ...] = ()
    sources: tuple[Source, ...] = ()
    """What the application says that it drew on, in its own order."""
    input_tokens: int = 0
    output_tokens: int = 0
    error: str = ""
    transient: bool = False
    """The error may pass, so a resumed run asks again."""
    attempts: int = 1
    changes: tuple[str, ...] = ()
    """How what was sent differs from the request, because the service would not take it as it was."""
    earlier: tuple["Reply", ...] = ()
    """The replies to the user's earlier turns, where the assistant was asked those too."""

    @property
    def rejected(self) -> bool:
        """A server turned the request down. The cause may be this request, or the account or the settings."""
        return self.status == "error" and not self.transient and self.error.startswith("HTTP 4")


BLIND = Reply(status="error", error="only an openai: or an anthropic: model can be shown images")
"""What stands for the reply of a model that would have answered without seeing the picture."""


class ChatModel(ABC):
    """A model that answers requests. Ask it through a `Caller`, so that every call is logged."""

    name: str
    identity: Mapping[str, Json]
    """All that decides its replies, as JSON and without secrets. A "revision" lets other runs reuse them."""
    takes_system = True
    """Whether a system prompt reaches it."""

    @abstractmethod
    def complete(self, requests: Sequence[Request]) -> Iterator[tuple[int, Reply]]:
        """Yield each request's position and its reply, as soon as that is ready."""

    def count_tokens(self, request: Request) -> int:
        """Return the prompt's length: exact for a local model, otherwise about four bytes a token."""
        return sum(4 + len(m.content.encode(errors="replace")) // 4 for m in request.messages)

    def prompt_room(self, max_tokens: int) -> int | None:
        """Return the longest prompt that leaves room for such a reply, where the limit is known."""
        return None

    def require_place_for(self, systems: set[str]) -> None:  # noqa: B027
        """Refuse, before anything is sent, system prompts that this model could not be given as such."""

    def close(self) -> None:  # noqa: B027
        """Release connections or weights. The model opens them again if it is asked once more."""


def digest(value: object) -> str:
    """Return the SHA-256 of a JSON value in canonical form."""
    return hashlib.sha256(json.dumps(value, sort_keys=True, separators=(",", ":")).encode()).hexdigest()


def build_reply(
    raw: str,
    *,
    prefill: str = "",
    status: Status = "ok",
    reasoning: str = "",
    tool_calls: Sequence[str] = (),
    sources: Sequence[Source] = (),
    error: str = "",
    output_tokens: int = 0,
) -> Reply:
    """Make a reply from a model's raw text, moving tagged reasoning and tool calls out of the answer."""
    text, thoughts, calls = split_asides(raw, prefill, is_whole=status == "ok")
    return Reply(
        status="empty" if status == "ok" and not text else status,
        text=text,
        reasoning="\n".join(part for part in (reasoning.strip(), *thoughts) if part),
        tool_calls=(*tool_calls, *calls),
        sources=tuple({astuple(source): source for source in sources}.values()),
        error=error,
        transient=status == "error",
        output_tokens=output_tokens,
    )


def storable(reply: Reply) -> Reply:
    """Return a reply from outside without keys, which a stream may have sent in pieces."""

    def clean(text: str) -> str:
        # A stream can split a surrogate pair. Half of one, which no UTF-8 file could store, becomes "?".
        paired = text.encode("utf-16", "surrogatepass").decode("utf-16", "surrogatepass")
        return without_echoes(paired.encode(errors="replace").decode())

    return replace(
        reply,
        text=clean(reply.text),
        reasoning=clean(reply.reasoning),
        tool_calls=tuple(map(clean, reply.tool_calls)),
        sources=tuple(Source(*map(clean, map(str, astuple(source)))) for source in reply.sources),
        error=clean(reply.error)[:_LONGEST_ERROR],
        earlier=tuple(map(storable, reply.earlier)),
    )


def separated(reply: Reply, prefill: str = "") -> Reply:
    """Return a reply that was made elsewhere, with any reasoning or tool call moved out of its answer."""
    text, thoughts, calls = split_asides(reply.text, prefill, is_whole=reply.status == "ok")
    if not thoughts and not calls and (text or reply.status != "ok"):
        return reply
    return replace(
        reply,
        status="empty" if reply.status == "ok" and not text else reply.status,
        text=text,
        reasoning="\n".join(filter(None, (reply.reasoning, *thoughts))),
        tool_calls=(*reply.tool_calls, *calls),
    )


def dialogue(messages: Sequence[Message]) -> str:
    """Write a conversation as plain text that ends where the assistant speaks, for models without roles."""
    labels = {"system": "", "user": "User: ", "assistant": "Assistant: "}
    turns = [labels[message.role] + message.content for message in messages]
    return "\n\n".join(turns if messages[-1].role == "assistant" else [*turns, "Assistant:"])
