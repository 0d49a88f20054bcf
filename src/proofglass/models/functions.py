"""The user's own Python function, as a chat model or for any other job."""

import asyncio
import importlib
import inspect
import os
import re
import runpy
import sys
import threading
import time
from collections.abc import AsyncIterable, Callable, Iterator, Mapping, Sequence
from concurrent.futures import Future, wait
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from proofglass.core.errors import InputError
from proofglass.core.secrets import remember, without_secrets
from proofglass.models.channels import has_stray_tag
from proofglass.models.chat import BLIND, ChatModel, Reply, Request, separated, storable
from proofglass.models.code import code_sha256, file_hashes
from proofglass.models.loading import short_name
from proofglass.models.options import ModelOptions
from proofglass.models.returned import TEXT_KEYS, read_returned
from proofglass.models.served import concurrently


@dataclass(frozen=True, slots=True)
class Function:
    call: Callable[..., object]
    name: str
    hashes: Mapping[str, str]
    """Of its code, so that a resumed run never mixes what it gave before and after an edit."""


class FunctionModel(ChatModel):
    """Calls a function with a list of `{"role", "content"}`. It may be async, and a generator."""

    def __init__(self, function: Function, options: ModelOptions) -> None:
        self._call, self._options, self.name = function.call, options, function.name
        self.identity = {"name": self.name, **function.hashes}

    def complete(self, requests: Sequence[Request]) -> Iterator[tuple[int, Reply]]:
        limit = self._options.limits.concurrency
        return concurrently(lambda request: storable(self._send(request)), requests, limit)

    def _send(self, request: Request) -> Reply:
        if request.has_images:
            return BLIND
        values: list[object] = []
        try:
            streamed = call_within(self._options.limits.timeout, self._collect, request, values)
            failure = ""
        except Exception as error:
            streamed, failure = True, describe_failure(error)
        prefill = self._options.opening + request.prefill
        if len(values) == 1 and isinstance(reply := values[0], Reply) and not failure:
            return separated(reply, prefill if has_stray_tag(reply.text) else "")
        try:
            return read_returned(values[:], prefill, streamed=streamed, failure=failure)
        except (TypeError, LookupError, AttributeError, ValueError) as error:
            mend = f"Return or yield a string, or a dictionary with one of {', '.join(TEXT_KEYS)}, or return a Reply"
            raise InputError(self.name, "", without_secrets(str(error)), mend) from None

    def _collect(self, request: Request, values: list[object]) -> bool:
        """Add what the function gives to `values` as it comes, and say whether that was a stream."""
        timeout = self._options.limits.timeout
        deadline = time.monotonic() + timeout

        def keep(value: object) -> None:
            if time.monotonic() > deadline:  # A generator without end must not fill the memory.
                raise TimeoutError(f"no answer in {timeout:g} seconds")
            values.append(value)

        result: Any = self._call(request.record()["messages"])
        if inspect.isawaitable(result) or isinstance(result, AsyncIterable):
            return asyncio.run(_drain_async(result, keep))
        return _drain(result, keep)


def _drain(result: object, keep: Callable[[object], None]) -> bool:
    for value in result if isinstance(result, Iterator) else [result]:
        keep(value)
    return isinstance(result, Iterator)


async def _drain_async(result: Any, keep: Callable[[object], None]) -> bool:
    result = await result if inspect.isawaitable(result) else result
    if not isinstance(result, AsyncIterable):
        return _drain(result, keep)
    async for value in result:
        keep(value)
    return True


def open_function(source: str | Callable[..., object]) -> Function:
    """Take a function, or find `python:FILE.py:NAME` or `python:MODULE:NAME`. Naming it is consent to run it."""
    for variable in ("OPENAI_API_KEY", "ANTHROPIC_API_KEY"):  # It may well use them, and quote them.
        remember(os.environ.get(variable, "").strip())
    if callable(source):
        name = getattr(source, "__qualname__", type(source).__name__)
        return Function(source, f"python:{name}", {"code": code_sha256(source)})
    where, _, name = source.removeprefix("python:").rpartition(":")
    if not where:
        raise InputError(source, "", "it names no function", "Write it like python:app.py:answer")
    if where.endswith(".py") and not Path(where).is_file():
        raise InputError(where, "", "there is no such file", "Check the path")
    folder = Path(where).resolve().parent if where.endswith(".py") else Path.cwd()
    if str(folder) not in sys.path:
        sys.path.append(str(folder))
    try:
        found = runpy.run_path(where) if where.endswith(".py") else vars(importlib.import_module(where))
    except Exception as error:
        problem = f"importing it raised {describe_failure(error)}"
        raise InputError(where, "", problem, "Check that Python can import it from this folder") from None
    if not callable(function := found.get(name)):
        raise InputError(where, "", f'it has no function "{name}"', "Check the name after the last colon")
    file = Path(found.get("__file__") or "")
    root = folder if where.endswith(".py") else file.parents[where.count(".") + (file.stem == "__init__")]
    hashes = file_hashes(file, root) if file.suffix == ".py" else {"code": code_sha256(function)}
    return Function(function, f"python:{short_name(where)}:{name}", hashes)


def call_within(seconds: float, function: Callable[..., object], *arguments: object) -> Any:
    """Call a user's function, plain or async. One that hangs is left behind, and `TimeoutError` is raised."""
    outcome: Future[object] = Future()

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
    text = re.sub(r"[\w+/=.-]{20,}|sk-[\w-]+", "[hidden]", ascii(str(error))[1:-1])
    return f"{type(error).__name__}: {without_secrets(text)[:300]}"
