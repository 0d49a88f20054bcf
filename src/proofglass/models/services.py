"""OpenAI's chat completions protocol, which most servers speak, and Anthropic's messages protocol."""

import base64
import json
import os
from collections.abc import Mapping
from typing import Any

from proofglass.core.errors import InputError
from proofglass.models.chat import Image, Message, Reply, Request, Status, build_reply
from proofglass.models.served import HttpModel
from proofglass.models.transport import Limits, Transport, check_url, read_secret


class _Service(HttpModel):
    scheme: str
    home: str
    path: str

    def __init__(
        self,
        model: str,
        *,
        base_url: str | None,
        key_variable: str | None,
        extra: Mapping[str, Any],
        limits: Limits,
    ) -> None:
        prefix = self.scheme.upper()
        base = check_url(base_url or os.environ.get(f"{prefix}_BASE_URL") or self.home, "--base-url")
        variable = key_variable or f"{prefix}_API_KEY"
        key = read_secret(variable)
        self.name = f"{self.scheme}:{model}"
        self.key_hint = f"Put a valid key in the environment variable {variable}"
        self.at_home = base.removesuffix("/v1") == self.home.removesuffix("/v1")
        self._keyless = self.at_home and not key
        self.url = self.address(base)
        self.model, self.extra, self.limits = model, dict(extra), limits
        self.identity = {"name": self.name, "url": self.url, "extra": self.extra}
        self.transport = Transport(limits, headers=self.headers(key), secrets=[key])

    def address(self, base: str) -> str:
        return base.removesuffix(self.path) + self.path

    def headers(self, key: str) -> dict[str, str]:
        return {"authorization": f"Bearer {key}"} if key else {}

    def finish(self, body: dict[str, Any]) -> dict[str, Any]:
        """Add the user's own fields to a body. A null among them removes a field that a model rejects."""
        if self._keyless:
            raise InputError(self.name, "", "there is no key", f"{self.key_hint}, or give --base-url")
        return {name: value for name, value in (body | self.extra).items() if value is not None}


class OpenAIModel(_Service):
    scheme, home, path = "openai", "https://api.openai.com/v1", "/chat/completions"

    def write(self, request: Request) -> dict[str, Any]:
        body = {
            "model": self.model,
            "messages": [self._message(message) for message in request.messages],
            # OpenAI's reasoning models reject the older name, and many other servers know no other.
            "max_completion_tokens" if self.at_home else "max_tokens": request.max_tokens,
            "temperature": request.temperature,
            "seed": request.seed if request.temperature else None,
        }
        if request.prefill:  # vLLM's and SGLang's way to continue a message; the protocol has none.
            body |= {"continue_final_message": True, "add_generation_prompt": False}
        return self.finish(body)

    def read(self, answer: Any, request: Request) -> Reply:
        choice = answer["choices"][0]
        ends: dict[str, Status] = {"length": "cut_off", "content_filter": "filtered"}
        if choice.get("finish_reason") in ("error", "abort"):
            raise ValueError("the server gave up on this reply")
        status = ends.get(choice.get("finish_reason"), "ok")
        message = choice["message"] if status == "ok" else choice.get("message") or {}
        content = message.get("content") or message.get("refusal") or ""
        if isinstance(content, list):
            content = "".join(part.get("text") or part.get("refusal") or "" for part in content)
        usage = answer.get("usage") or {}
        return build_reply(
            content,
            prefill=request.prefill,
            status=status,
            reasoning=message.get("reasoning_content") or message.get("reasoning") or "",
            tool_calls=[json.dumps(call.get("function", call)) for call in message.get("tool_calls") or ()],
            input_tokens=int(usage.get("prompt_tokens") or 0),
            output_tokens=int(usage.get("completion_tokens") or 0),
        )

    @staticmethod
    def _message(message: Message) -> dict[str, Any]:
        pictures = [
            {"type": "image_url", "image_url": {"url": f"data:{image.media_type};base64,{_encoded(image)}"}}
            for image in message.images
        ]
        return _with_pictures(message, pictures)


class AnthropicModel(_Service):
    scheme, home, path = "anthropic", "https://api.anthropic.com", "/v1/messages"

    def address(self, base: str) -> str:
        return super().address(base.removesuffix("/v1"))

    def headers(self, key: str) -> dict[str, str]:
        return {"anthropic-version": "2023-06-01"} | ({"x-api-key": key} if key else {})

    def write(self, request: Request) -> dict[str, Any]:
        turns = [self._message(message) for message in request.messages if message.role != "system"]
        if request.prefill:  # The service rejects a prefill that ends in white space.
            turns[-1]["content"] = request.prefill.rstrip()
        body = {
            "model": self.model,
            "system": "\n\n".join(m.content for m in request.messages if m.role == "system") or None,
            "messages": turns,
            "max_tokens": request.max_tokens,
            "temperature": request.temperature,
        }
        return self.finish(body)

    def read(self, answer: Any, request: Request) -> Reply:
        blocks = answer["content"]
        ends: dict[str, Status] = {
            "max_tokens": "cut_off",
            "model_context_window_exceeded": "cut_off",
            "pause_turn": "cut_off",
            "refusal": "filtered",  # The service's classifier stopped the reply; the model did not decline.
        }
        usage = answer.get("usage") or {}
        read = ("input_tokens", "cache_read_input_tokens", "cache_creation_input_tokens")
        return build_reply(
            "".join(block["text"] for block in blocks if block["type"] == "text"),
            prefill=request.prefill,
            status=ends.get(answer.get("stop_reason"), "ok"),
            reasoning="\n".join(block["thinking"] for block in blocks if block["type"] == "thinking"),
            tool_calls=[
                json.dumps({"name": block["name"], "arguments": block["input"]})
                for block in blocks
                if block["type"].endswith("tool_use")
            ],
            input_tokens=sum(int(usage.get(name) or 0) for name in read),
            output_tokens=int(usage.get("output_tokens") or 0),
        )

    @staticmethod
    def _message(message: Message) -> dict[str, Any]:
        pictures = [
            {"type": "image", "source": {"type": "base64", "media_type": i.media_type, "data": _encoded(i)}}
            for i in message.images
        ]
        return _with_pictures(message, pictures)


def _with_pictures(message: Message, pictures: list[Any]) -> dict[str, Any]:
    content = [*pictures, {"type": "text", "text": message.content}] if pictures else message.content
    return {"role": message.role, "content": content}


def _encoded(image: Image) -> str:
    return base64.b64encode(image.data).decode()
