"""The user's own application as a chat model: an HTTP endpoint described in a file, or a Python function."""

import asyncio
import importlib
import inspect
import re
import runpy
import sys
import threading
from collections.abc import Callable, Iterator, Mapping, Sequence
from concurrent.futures import Future, wait
from dataclasses import replace
from pathlib import Path
from typing import Any

from pydantic import BaseModel, ConfigDict

from proofglass.core.errors import InputError
from proofglass.core.files import sha256
from proofglass.core.text import parse_model, read_toml
from proofglass.models.chat import ChatModel, Reply, Request, Status, build_reply, dialogue, digest
from proofglass.models.served import HttpModel, concurrently
from proofglass.models.transport import Limits, Transport, check_url, read_secret

_SLOT = re.compile(r"\{\{(\w+)\}\}")
_VARIABLE = re.compile(r"\$\{(\w+)\}")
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
        self._spec = spec = parse_model(_Endpoint, read_toml(path), path)
        self._slots = set(_SLOT.findall(repr(spec.body)))
        if self._slots - _SLOTS or not self._slots & {"messages", "prompt"}:
            mend = f"Use {{{{prompt}}}} or {{{{messages}}}}, and no slot but {', '.join(sorted(_SLOTS))}"
            raise InputError(path, "[body]", f"its slots are {sorted(self._slots)}", mend)
        secrets = {name: read_secret(name) for name in _VARIABLE.findall(" ".join(spec.headers.values()))}
        for name, secret in secrets.items():
            if not secret:
                raise InputError(path, "[headers]", f"the variable {name} is not set", "Set it and run again")
        headers = {
            name: _VARIABLE.sub(lambda m: secrets[m[1]], value) for name, value in spec.headers.items()
        }
        self.url, self.limits, self.name = check_url(spec.url, path), limits, f"endpoint:{Path(path).name}"
        # A key written straight into a header is hidden too, and only a hash of the body is kept.
        written = [
            v.split()[-1]
            for n, v in headers.items()
            if v.strip() and re.search("(?i)auth|key|token|cookie|secret", n)
        ]
        self.transport = Transport(limits, headers=headers, secrets=[*secrets.values(), *written])
        self.identity = {
            "name": self.name,
            "url": self.url,
            "layout": digest(repr((spec.body, spec.reply)))[:16],
        }

    def write(self, request: Request) -> Any:
        # With no slot for the system prompt it joins the prompt; dropping it would make all arms alike.
        spoken = [m for m in request.messages if m.role != "system" or "system" not in self._slots]
        simple = all(message.role != "assistant" for message in spoken)
        values = request.record() | {
            "system": "\n\n".join(m.content for m in request.messages if m.role == "system"),
            "prompt": "\n\n".join(m.content for m in spoken) if simple else dialogue(spoken),
        }
        return _fill(self._spec.body, values)

    def read(self, answer: Any, request: Request) -> Reply:
        paths = self._spec.reply
        finish = _optional(answer, paths.finish)
        status: Status = (
            "cut_off" if finish in paths.cut_off else "filtered" if finish in paths.filtered else "ok"
        )
        text = _follow(answer, paths.text) if status == "ok" else _optional(answer, paths.text)
        return build_reply(
            "" if text is None else text,
            prefill=request.prefill,
            status=status,
            reasoning=_optional(answer, paths.reasoning) or "",
            tool_calls=[str(call) for call in _optional(answer, paths.tool_calls) or ()],
        )


class FunctionModel(ChatModel):
    """Calls a plain or async function with a list of `{"role", "content"}`. It returns text or a `Reply`."""

    def __init__(self, function: Callable[..., Any], *, limits: Limits, name: str | None = None) -> None:
        self._function, self._limits = function, limits
        self.name = name or f"python:{getattr(function, '__qualname__', type(function).__name__)}"
        # A resumed run must not mix the replies of a file from before and after an edit.
        file = Path(name.removeprefix("python:").rpartition(":")[0]) if name else None
        self.identity = {"name": self.name} | ({"file": sha256(file)} if file and file.is_file() else {})

    def complete(self, requests: Sequence[Request]) -> Iterator[tuple[int, Reply]]:
        return concurrently(self._send, requests, self._limits.concurrency)

    def _send(self, request: Request) -> Reply:
        try:
            answer = call_within(self._limits.timeout, self._function, request.record()["messages"])
        except Exception as error:
            return Reply(status="error", error=describe_failure(error), transient=True)
        if isinstance(answer, Reply):
            return (
                replace(answer, status="empty")
                if answer.status == "ok" and not answer.text.strip()
                else answer
            )
        if answer is not None and not isinstance(answer, str):
            problem = f"it returned a {type(answer).__name__}"
            raise InputError(self.name, "", problem, "Return a string, or a proofglass.models.Reply")
        return build_reply(answer or "", prefill=request.prefill)


def call_within(seconds: float, function: Callable[..., Any], *arguments: Any) -> Any:
    """Call a user's function, plain or async. One that hangs is left behind, and `TimeoutError` is raised."""
    outcome: Future[Any] = Future()

    def call() -> None:
        try:
            result = function(*arguments)
            outcome.set_result(asyncio.run(result) if inspect.iscoroutine(result) else result)
        except BaseException as error:
            outcome.set_exception(error)

    threading.Thread(target=call, daemon=True).start()
    if not wait([outcome], seconds).done:
        raise TimeoutError(f"no answer in {seconds:g} seconds")
    return outcome.result()


def describe_failure(error: Exception) -> str:
    """Say what a function raised, without anything that looks like a key: SDKs quote them in errors."""
    return (
        f"{type(error).__name__}: "
        + re.sub(r"[\w+/=.-]{20,}|sk-[\w-]+", "[hidden]", ascii(str(error))[1:-1])[:300]
    )


def import_function(reference: str) -> Callable[..., Any]:
    """Find `python:FILE.py:NAME` or `python:MODULE:NAME`. Naming it is the user's consent to run it."""
    where, _, name = reference.removeprefix("python:").rpartition(":")
    if not where:
        raise InputError(reference, "", "it names no function", "Write it like python:app.py:answer")
    if where.endswith(".py") and not Path(where).is_file():
        raise InputError(where, "", "there is no such file", "Check the path")
    folder = str(Path(where).resolve().parent if where.endswith(".py") else Path.cwd())
    if folder not in sys.path:
        sys.path.append(folder)
    try:
        found = runpy.run_path(where) if where.endswith(".py") else vars(importlib.import_module(where))
    except Exception as error:
        problem = f"importing it raised {describe_failure(error)}"
        raise InputError(where, "", problem, "Check that Python can import it from this folder") from error
    if not callable(function := found.get(name)):
        raise InputError(where, "", f'it has no function "{name}"', "Check the name after the last colon")
    return function


def _fill(template: Any, values: Mapping[str, Any]) -> Any:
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
