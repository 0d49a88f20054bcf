"""The call log: an append-only file that is checkpoint and evidence at once."""

import json
import os
from collections.abc import Iterator, Mapping
from dataclasses import asdict, dataclass
from os import PathLike
from pathlib import Path
from typing import Any, BinaryIO, get_args

from proofglass.core.errors import InputError
from proofglass.models.chat import Json, Message, Reply, Request, Source, Status, digest

FORMAT = 1


@dataclass(frozen=True, slots=True)
class Call:
    """One line of the log. `model` is the model's identity, and `request` the request as JSON."""

    key: str
    model: Mapping[str, Json]
    request: Mapping[str, Any]
    reply: Reply
    reused: bool = False
    """It was copied from an earlier run, and cost this one nothing."""

    @property
    def messages(self) -> tuple[Message, ...]:
        return tuple(Message(turn["role"], turn["content"]) for turn in self.request["messages"])


def call_key(identity: Mapping[str, Json], request: Request) -> str:
    """Return the name under which a model's reply to a request is logged."""
    return digest([identity, request.record()])


def read_lines(path: Path) -> Iterator[tuple[int, Any]]:
    """Yield the number and JSON value of each whole line. A last line torn by a kill is left out."""
    if not path.exists():
        return
    with path.open("rb") as file:
        for number, line in enumerate(file, 1):
            if not line.endswith(b"\n"):
                return
            try:
                record = json.loads(line)
                version = record["format"]
            except (ValueError, LookupError, TypeError):
                raise _damaged(path, number, "it is not a log entry") from None
            if version != FORMAT:
                raise InputError(path, f"line {number}", f"it has format {version}", "Upgrade proofglass")
            yield number, record


def append_line(path: Path, record: Mapping[str, object]) -> None:
    """Hand one entry to the operating system, after cutting off a last line that was torn."""
    with path.open("a+b") as file:
        if (size := file.tell()) and _last_byte(file, size) != b"\n":
            file.seek(0)
            file.truncate(file.read().rfind(b"\n") + 1)
        file.write(json.dumps({"format": FORMAT, **record}).encode() + b"\n")


class CallLog:
    """The calls of one run, by key. A later entry replaces an earlier one, as when an error is retried.

    Reading changes nothing on disk. Without a path the log lives in memory only.
    """

    def __init__(self, path: str | PathLike[str] | None = None) -> None:
        self.path = None if path is None else Path(path)
        self.calls: dict[str, Call] = {}
        self.sent = 0
        """How many calls this run paid for, over all the times it was resumed."""
        self.tokens = 0
        if self.path:
            for number, record in read_lines(self.path):
                self._keep(_parse(self.path, number, record))

    def add(self, call: Call) -> None:
        if self.path:
            reply = asdict(call.reply)
            entry = {"key": call.key, "model": call.model, "request": call.request, "reply": reply}
            append_line(self.path, entry | {"reused": call.reused})
        self._keep(call)

    def sync(self) -> None:
        """Make the entries so far survive a power cut too. A kill loses none even without this."""
        if self.path and self.path.exists():
            with self.path.open("ab") as file:
                os.fsync(file.fileno())

    def _keep(self, call: Call) -> None:
        self.calls[call.key] = call
        if not call.reused:
            self.sent += 1
            self.tokens += call.reply.input_tokens + call.reply.output_tokens


def _parse(path: Path, number: int, record: Any) -> Call:
    try:
        reply = _reply(record["reply"])
        call = Call(record["key"], record["model"], record["request"], reply, record["reused"])
    except (LookupError, TypeError):
        raise _damaged(path, number, "it is not a call") from None
    if call.key != digest([call.model, call.request]) or reply.status not in get_args(Status):
        raise _damaged(path, number, "the call was changed after it was logged")
    return call


def _reply(stored: Any) -> Reply:
    lists = {
        "tool_calls": tuple(stored["tool_calls"]),
        "changes": tuple(stored.get("changes", ())),
        "sources": tuple(Source(**source) for source in stored.get("sources", ())),
        "earlier": tuple(map(_reply, stored.get("earlier", ()))),
    }
    return Reply(**stored | lists)


def _last_byte(file: BinaryIO, size: int) -> bytes:
    file.seek(size - 1)
    return file.read(1)


def _damaged(path: Path, number: int, problem: str) -> InputError:
    return InputError(path, f"line {number}", problem, "Delete that line, and the call will be made again")
