"""Replies that arrive in pieces: server-sent events, lines of JSON, and text that grows."""

import json
import re
from collections.abc import Sequence
from contextlib import suppress
from copy import deepcopy
from itertools import pairwise
from typing import Any, NamedTuple

DONE = "[DONE]"
_LINE_END = re.compile(r"\r\n|\r|\n")
_LABELLED = re.compile(r"(\w):(.*)")


class Event(NamedTuple):
    name: str
    """From its frame. It is empty if that has none."""
    data: Any

    def is_called(self, name: str) -> bool:
        """Servers name an event in its frame, or in its field `event` or `type`. One with no name is a message."""
        fields = self.data if isinstance(self.data, dict) else {}
        return name in (
            list(filter(None, [self.name, fields.get("event"), fields.get("type")])) or ["message"]
        )


def server_events(text: str) -> list[Event]:
    """Read server-sent events, as the HTML standard frames them. An event's data is JSON or plain text."""
    framed: list[Event] = []
    name, lines = "", list[str]()
    for line in [*_LINE_END.split(text), ""]:
        field, _, value = line.partition(":")
        if field == "event":
            name = value.strip()
        elif field == "data":
            lines.append(value.removeprefix(" "))
        elif not line:
            if lines or name:  # LangServe ends with an event that has only a name.
                framed.append(Event(name, "\n".join(lines)))
            name, lines = "", []
    parsed = [Event(name, _structure(data)) for name, data in framed]
    # Among pieces of plain text, a quotation is text too, although it reads as JSON.
    plain = {name for name, data in framed if data not in ("", DONE) and _structure(data) is data}
    return [
        raw if raw.name in plain and not isinstance(event.data, dict) else event
        for raw, event in zip(framed, parsed, strict=True)
    ]


def json_lines(text: str) -> list[Event]:
    """Read a JSON value from each line, which may be named as in `0:"text"`. A torn line stays text."""
    with suppress(ValueError):  # An error in place of the stream may be spread over several lines.
        return [Event("", json.loads(text))]
    named = ((_LABELLED.fullmatch(line), line) for line in _LINE_END.split(text) if line.strip())
    return [
        Event(found[1], _structure(found[2])) if found else Event("", _structure(line))
        for found, line in named
    ]


def is_torn(events: Sequence[Event]) -> bool:
    """Say whether a stream of objects holds part of one."""
    of_objects = {name for name, data in events if isinstance(data, dict)}
    return any(name in of_objects and isinstance(data, str) and data.startswith("{") for name, data in events)


def joined(pieces: Sequence[str], *, cumulative: bool = False) -> str:
    """Put streamed text together. Pieces that each repeat all the text so far are told from new text."""
    pieces = [piece for piece in pieces if piece]
    grows = all(later.startswith(earlier) for earlier, later in pairwise(pieces))
    is_no_chance = len("".join(pieces[:-1])) >= 8 and pieces[0] != pieces[-1]
    if not (cumulative or (grows and is_no_chance)):
        return "".join(pieces)
    # Text that a later piece takes back has been shown all the same.
    withdrawn = [earlier for earlier, later in pairwise(pieces) if not later.startswith(earlier)]
    return "\n".join([*withdrawn, *pieces[-1:]])


def joined_calls(pieces: Sequence[Any]) -> list[Any]:
    """Put together the tool calls whose arguments come bit by bit under an index, as OpenAI's and LangChain's do."""
    calls: list[Any] = []
    begun: dict[tuple[int, str], dict[str, Any]] = {}
    for piece in pieces:
        function = _function(piece)
        field = "args" if "args" in function else "arguments"
        if not (isinstance(function.get(field), str) and isinstance(piece.get("index"), int)):
            calls.append(piece)
        elif (call := begun.get((piece["index"], field))) and function.get("name") in (
            None,
            "",
            call.get("name"),
        ):
            call[field] += function[field]
        else:
            calls.append(deepcopy(piece))
            begun[piece["index"], field] = _function(calls[-1])
    return calls


def _function(call: Any) -> dict[str, Any]:
    if not isinstance(call, dict):
        return {}
    return call["function"] if isinstance(call.get("function"), dict) else call


def _structure(data: str) -> Any:
    """Return a JSON object, list or string as such. Anything else is the text itself: 1.50 must not become 1.5."""
    if data.startswith(("{", "[", '"')):
        with suppress(ValueError):
            return json.loads(data)
    return data
