"""OpenAI's chat completions protocol, which most servers speak, and Anthropic's messages protocol."""

import base64
import os
import re
from abc import abstractmethod
from collections.abc import Mapping, Sequence
from dataclasses import replace
from types import MappingProxyType
from typing import Any

from proofglass.core.errors import InputError
from proofglass.core.secrets import concealed, expanded, fingerprint
from proofglass.models import signals
from proofglass.models.addresses import check_url
from proofglass.models.chat import Image, Json, Message, Reply, Request, digest
from proofglass.models.completions import read_completion
from proofglass.models.options import ModelOptions
from proofglass.models.pieces import Pieces
from proofglass.models.served import HttpModel, readable
from proofglass.models.streams import is_torn, server_events
from proofglass.models.transport import Answer, Transport, read_secret, with_path

_HOMES = {"openai": "https://api.openai.com/v1", "anthropic": "https://api.anthropic.com"}


def default_address(scheme: str) -> str:
    """Return where a service's models are reached when no address is given."""
    return os.environ.get(f"{scheme.upper()}_BASE_URL") or _HOMES[scheme]


class _Service(HttpModel):
    scheme: str
    url: str
    optional: Mapping[str, str | None]
    """The fields that some models reject, each with the field to send in its place, if any."""

    def __init__(self, model: str, options: ModelOptions) -> None:
        self.name, self.limits = f"{self.scheme}:{model}", options.limits
        self.opening = options.opening
        written = options.base_url or default_address(self.scheme)
        extra: dict[str, Any] = dict(options.extra_body) | ({"stream": True} if options.stream else {})
        base = check_url(written, "--base-url")
        self.url, self.shown_url = self.address(base), concealed(self.address(written))
        self.model, self.extra = expanded(model, "--model"), expanded(extra, "--extra-body")
        self.at_home = base.removesuffix("/v1") == _HOMES[self.scheme].removesuffix("/v1")
        key = self._key(options.key_variable)
        self._unwanted: frozenset[str] = frozenset()
        self._no_prefill: Reply | None = None
        self._keyless = self.at_home and not key
        self.transport = Transport(self.limits, headers=self.headers(key))
        self.identity = {"name": self.name, "url": self.shown_url, "extra": concealed(extra)}
        if (self.shown_url, model, self.identity["extra"]) != (self.url, self.model, self.extra):
            sent = {"url": self.address(written), "model": model, "extra": extra}
            self.identity["sent"] = digest(fingerprint(sent))[:16]

    def _key(self, named: str | None) -> str:
        if named == "":
            self.key_hint = "No key is sent there. Name the variable that holds one as key_variable"
            return ""
        variable = (named or f"{self.scheme.upper()}_API_KEY").strip("${}")
        self.key_hint = f"Put a valid key in the environment variable {variable}"
        if named and variable not in os.environ:
            # What was given may be the key itself, so only what is plainly a name is repeated.
            which = (
                f"the variable {variable}"
                if re.fullmatch(r"[A-Z_]+\d?", variable)
                else "the variable that it names"
            )
            mend = "Put the key in an environment variable, and give that variable's name"
            raise InputError(self.name, "key variable", f"{which} is not set", mend)
        return read_secret(variable)

    @abstractmethod
    def address(self, base: str) -> str:
        """Return the address to post to."""

    @abstractmethod
    def write(self, request: Request) -> dict[str, Json]:
        """Return the JSON body for a request."""

    @abstractmethod
    def read(self, answer: Answer, prefill: str) -> Reply:
        """Return the reply in an answer. A lookup or type error means that it was unreadable."""

    def _post(self, body: Mapping[str, Json], request: Request) -> Reply:
        def exchange() -> Reply:
            answer = self.transport.once(self.url, body=body, partial=bool(body.get("stream")))
            return readable(answer, lambda: self.read(answer, self.opening + request.prefill))

        return self._attempts(exchange)

    def _send(self, request: Request) -> Reply:
        if request.prefill and self._no_prefill:
            return self._no_prefill
        reply = self._negotiate(request)
        if request.prefill and reply.rejected and signals.NO_PREFILL.search(reply.error):
            # Asked without its prefill, an arm would seem to show that a prefill changes nothing.
            reply = self._no_prefill = replace(reply, error=f"this model takes no prefill ({reply.error})")
        if signals.was_cut(request, reply.input_tokens):
            problem = "the server cut the prompt short. Raise its context length, which for Ollama is num_ctx"
            return replace(reply, status="error", text="", error=problem, transient=True)
        return reply

    def _negotiate(self, request: Request) -> Reply:
        """Send a request, and again without each field of ours that the model objects to."""
        body, unwanted = self.write(request), self._unwanted
        while True:
            sent, changes = dict(body), []
            for name in sorted(unwanted & body.keys()):
                value, other = sent.pop(name), self.optional[name]
                if other:
                    sent.setdefault(other, value)
                changes.append(f"{name} was sent as {other}" if other else f"{name} was left out")
            reply = replace(self._post(sent, request), changes=tuple(changes))
            if not reply.rejected:
                self._unwanted |= unwanted
                return reply
            ours = [name for name in self.optional if name in sent and name not in self.extra]
            if not (field := signals.unwanted_field(reply.error, ours)):
                return reply
            unwanted |= {field}

    def headers(self, key: str) -> dict[str, str]:
        return {"authorization": f"Bearer {key}"} if key else {}

    def finish(self, body: dict[str, Json]) -> dict[str, Json]:
        """Add the user's own fields to a body. A null among them removes a field that a model rejects."""
        if self._keyless:
            raise InputError(self.name, "", "there is no key", f"{self.key_hint}, or give --base-url")
        return {name: value for name, value in (body | self.extra).items() if value is not None}


class OpenAIModel(_Service):
    scheme = "openai"
    optional = MappingProxyType(
        {"temperature": None, "seed": None, "stream_options": None, "max_tokens": "max_completion_tokens"}
    )

    def address(self, base: str) -> str:
        return with_path(base, "/chat/completions")

    def write(self, request: Request) -> dict[str, Json]:
        body: dict[str, Json] = {
            "model": self.model,
            "messages": [self._message(message) for message in request.messages],
            # OpenAI's reasoning models reject the older name, and many other servers know no other.
            "max_completion_tokens" if self.at_home else "max_tokens": request.max_tokens,
            "temperature": request.temperature,
            "seed": request.seed if request.temperature else None,
            "stream_options": {"include_usage": True} if self.extra.get("stream") else None,
        }
        if request.prefill:  # vLLM's and SGLang's way to continue a message; the protocol has none.
            body |= {"continue_final_message": True, "add_generation_prompt": False}
        return self.finish(body)

    def read(self, answer: Answer, prefill: str) -> Reply:
        if not (answer.is_events or answer.text.startswith("data:")):
            return read_completion([answer.json()], prefill, streamed=False)
        events = server_events(answer.text)
        chunks = [data for _, data in events if isinstance(data, dict)]
        chunks += [{"error": data or name} for name, data in events if name == "error"]
        return read_completion(chunks, prefill, streamed=True, broken=answer.broken or is_torn(events))

    @staticmethod
    def _message(message: Message) -> dict[str, Json]:
        pictures: list[Json] = [
            {"type": "image_url", "image_url": {"url": f"data:{image.media_type};base64,{_encoded(image)}"}}
            for image in message.images
        ]
        return _with_pictures(message, pictures)


class AnthropicModel(_Service):
    scheme = "anthropic"
    optional = MappingProxyType({"temperature": None})

    def address(self, base: str) -> str:
        return with_path(base, "/v1/messages", instead_of="/v1")

    def headers(self, key: str) -> dict[str, str]:
        return {"anthropic-version": "2023-06-01"} | ({"x-api-key": key} if key else {})

    def write(self, request: Request) -> dict[str, Json]:
        turns = [self._message(message) for message in request.messages if message.role != "system"]
        if request.prefill:  # The service rejects a prefill that ends in white space.
            turns[-1]["content"] = request.prefill.rstrip()
        body: dict[str, Json] = {
            "model": self.model,
            "system": request.system or None,
            "messages": turns,
            "max_tokens": request.max_tokens,
            "temperature": request.temperature,
        }
        return self.finish(body)

    def read(self, answer: Answer, prefill: str) -> Reply:
        message, pieces = answer.json(), Pieces()
        pieces.add_content(list(message["content"]))
        usage = message.get("usage") or {}
        read = ("input_tokens", "cache_read_input_tokens", "cache_creation_input_tokens")
        return replace(
            pieces.reply(prefill, *signals.ending(message.get("stop_reason")), between="\n"),
            input_tokens=sum(int(usage.get(name) or 0) for name in read),
            output_tokens=int(usage.get("output_tokens") or 0),
        )

    @staticmethod
    def _message(message: Message) -> dict[str, Json]:
        pictures: list[Json] = [
            {"type": "image", "source": {"type": "base64", "media_type": i.media_type, "data": _encoded(i)}}
            for i in message.images
        ]
        return _with_pictures(message, pictures)


def _with_pictures(message: Message, pictures: Sequence[Json]) -> dict[str, Json]:
    content = [*pictures, {"type": "text", "text": message.content}] if pictures else message.content
    return {"role": message.role, "content": content}


def _encoded(image: Image) -> str:
    return base64.b64encode(image.data).decode()
