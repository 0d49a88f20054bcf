"""The user's own application as a chat model: an HTTP endpoint that a file describes."""

import re
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from pydantic import BaseModel, ConfigDict

from proofglass.core.errors import InputError
from proofglass.core.secrets import concealed, expanded, fingerprint
from proofglass.core.text import Model, parse_model, read_toml
from proofglass.models.addresses import check_url
from proofglass.models.chat import BLIND, Json, Reply, Request, Status, build_reply, dialogue, digest
from proofglass.models.options import Limits
from proofglass.models.served import HttpModel
from proofglass.models.transport import Transport

_SLOT = re.compile(r"\{\{(\w+)\}\}")
_SLOTS = {"messages", "prompt", "system", "max_tokens", "temperature", "seed"}


class _Paths(BaseModel):
    model_config = ConfigDict(extra="forbid")
    text: str
    reasoning: str = ""
    tool_calls: str = ""
    finish: str = ""
    cut_off: list[str | bool] = ["length", "max_tokens"]
    filtered: list[str | bool] = ["content_filter"]


class _Endpoint(BaseModel):
    model_config = ConfigDict(extra="forbid")
    url: str
    headers: dict[str, str] = {}
    body: dict[str, Any]
    reply: _Paths


class EndpointModel(HttpModel):
    """Posts the JSON body that a TOML file describes, and finds the answer by a dotted path."""

    key_hint = "Check the headers in the endpoint's file, and the variables that they name"

    def __init__(self, path: str, *, limits: Limits) -> None:
        spec = read_private_file(_Endpoint, path)
        self.slots = set(_SLOT.findall(repr(spec.body)))
        if self.slots - _SLOTS or not self.slots & {"messages", "prompt"}:
            mend = f"Use {{{{prompt}}}} or {{{{messages}}}}, and no slot but {', '.join(sorted(_SLOTS))}"
            raise InputError(path, "[body]", f"its slots are {sorted(self.slots)}", mend)
        self.url, self.shown_url = check_url(spec.url, path), concealed(spec.url.rstrip("/"))
        self.limits, self.name = limits, f"endpoint:{Path(path).name}"
        # Variables are filled in before the slots, so that a prompt can never ask for one.
        self._body, self._paths = expanded(spec.body, path, "[body]"), spec.reply
        self.transport = Transport(limits, headers=_headers(spec.headers, path))
        layout = digest(repr((fingerprint(spec.body), spec.reply)))[:16]
        self.identity = {"name": self.name, "url": self.shown_url, "layout": layout}
        if spec.headers or self.shown_url != self.url:
            self.identity["sent"] = digest(fingerprint([spec.url, spec.headers]))[:16]

    def _send(self, request: Request) -> Reply:
        return BLIND if request.has_images else super()._send(request)

    def write(self, request: Request) -> Json:
        # With no slot for the system prompt it joins the prompt; dropping it would make all arms alike.
        spoken = [m for m in request.messages if m.role != "system" or "system" not in self.slots]
        simple = all(message.role != "assistant" for message in spoken)
        values = request.record() | {
            "system": "\n\n".join(m.content for m in request.messages if m.role == "system"),
            "prompt": "\n\n".join(m.content for m in spoken) if simple else dialogue(spoken),
        }
        return _fill(self._body, values)

    def read(self, answer: Any, request: Request) -> Reply:
        paths = self._paths
        finish = _optional(answer, paths.finish)
        status: Status = (
            "cut_off" if finish in paths.cut_off else "filtered" if finish in paths.filtered else "ok"
        )
        text = _follow(answer, paths.text) if status == "ok" else _optional(answer, paths.text)
        return build_reply(
            "" if text is None else str(text) if isinstance(text, int | float) else text,
            prefill=request.prefill,
            status=status,
            reasoning=_optional(answer, paths.reasoning) or "",
            tool_calls=[str(call) for call in _optional(answer, paths.tool_calls) or ()],
        )


def read_private_file(model_type: type[Model], path: str) -> Model:
    """Read a TOML file that may hold keys, so that no message quotes one of its values."""
    try:
        return parse_model(model_type, read_toml(path), path)
    except InputError as error:
        source, place, problem, mend = error.args
        raise InputError(source, place, problem.partition(", but it is")[0], mend) from None


def _headers(written: dict[str, str], path: str) -> dict[str, str]:
    headers = {name: value.strip() for name, value in expanded(written, path, "[headers]").items()}
    for name, value in headers.items():
        if not (value.isascii() and value.isprintable()):
            problem = f"{name} holds characters that no header may have"
            raise InputError(path, "[headers]", problem, "Write it, or set its variable, again")
    return headers


def _fill(template: Json, values: Mapping[str, Json]) -> Json:
    """Fill slots in the parsed body and in one pass, so that a prompt can add neither fields nor slots."""
    if isinstance(template, dict):
        return {name: _fill(value, values) for name, value in template.items()}
    if isinstance(template, list):
        return [_fill(value, values) for value in template]
    if not isinstance(template, str):
        return template
    whole = _SLOT.fullmatch(template)
    return values[whole[1]] if whole else _SLOT.sub(lambda slot: str(values[slot[1]]), template)


def _follow(answer: Any, path: str) -> Any:
    for step in filter(None, path.split(".")):
        answer = answer[int(step)] if isinstance(answer, list) else answer[step]
    return answer


def _optional(answer: Any, path: str) -> Any:
    try:
        return _follow(answer, path) if path else None
    except (LookupError, TypeError):
        return None
