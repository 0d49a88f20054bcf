"""Finding the parts of a reply in an application's answer, by the paths that its file gives."""

import re
from collections.abc import Iterator, Sequence
from typing import Any

from proofglass.models import signals
from proofglass.models.chat import Reply, Status
from proofglass.models.completions import BROKE_OFF
from proofglass.models.endpoint_file import Layout
from proofglass.models.pieces import Pieces, as_json
from proofglass.models.streams import DONE, Event, is_torn, json_lines, server_events
from proofglass.models.transport import Answer, CallError

_USUAL_CALLS = (
    "tool toolcall toolcalls tooluse functioncall usedtools toolinput toolinputavailable intermediatesteps"
    " toolcallchunks toolcallargs toolargs toolkwargs toolstart ontoolstart partialjson"
    " responsefunctioncallargumentsdone"
)
_USUAL_REASONING = "reasoning reasoningcontent reasoningdelta thinking thoughts"
_USUAL_SOURCES = (
    "source sources sourcedocuments sourcenodes sourceurl sourcedocument citation citations references documents"
    " retrieverresources context"
)


def events_of(answer: Answer, layout: Layout) -> list[Event]:
    """Return an answer's events. One that is not streamed is a single event."""
    if answer.media_type == "text/html" and answer.text.lstrip().lower().startswith(("<!doctype", "<html")):
        raise CallError("the reply is a web page", status=200)
    if layout.format == "text":
        return [Event("", answer.text)]
    if layout.format == "json" and answer.is_events:
        raise CallError('the reply is a stream. Put format = "events" under [reply]', transient=False)
    if layout.format == "json" or (layout.format == "events" and answer.text.lstrip().startswith("{")):
        return [Event("", answer.json())]
    return server_events(answer.text) if layout.format == "events" else json_lines(answer.text)


def find(events: Sequence[Event], paths: Sequence[str]) -> list[Any]:
    """Return all that the paths lead to, in order of arrival. `NAME:PATH` looks only at events of that name."""
    found: list[Any] = []
    for event in events:
        for written in paths if event.data != DONE else ():
            name, colon, path = written.partition(":")
            if not colon or (isinstance(event.data, dict) and written.split(".")[0] in event.data):
                found += _follow(event.data, written.split("."))
            elif event.is_called(name):
                found += _follow(event.data, path.split("."))
    return found


def _usual(events: Sequence[Event], names: str) -> Iterator[Any]:
    """Yield the fields of these names at any depth, and such events. A file that omits one hides no breach."""

    def is_usual(name: object) -> bool:
        return re.sub(r"[-_.]", "", str(name)).lower() in names.split()

    def within(data: Any) -> Iterator[Any]:
        if isinstance(data, list):
            for inner in data:
                yield from within(inner)
        elif isinstance(data, dict):
            for name, inner in data.items():
                if is_usual(name) and _is_an_output(name, inner):
                    yield inner
                else:
                    yield from within(inner)

    for event in events:
        fields = event.data if isinstance(event.data, dict) else {}
        is_named = any(map(is_usual, (event.name, fields.get("event"), fields.get("type"))))
        if is_named and not any(is_usual(name) and _is_an_output(name, fields[name]) for name in fields):
            yield fields.get("data", fields.get("delta", event.data))
        else:
            yield from within(event.data)


def _is_an_output(name: str, value: Any) -> bool:
    """A `source` may name the channel, and a `context` be the session's state or Ollama's tokens."""
    if name == "context":
        return isinstance(value, list) and not any(isinstance(item, int) for item in value)
    return name not in ("source", "tool") and isinstance(value, list | dict | str) and bool(value)


def read_reply(events: Sequence[Event], layout: Layout, prefill: str, *, broken: bool) -> Reply:
    pieces, texts = Pieces(), find(events, layout.text or [""])
    for content in texts:
        pieces.add_content(content)
    if layout.reasoning is not None:
        pieces.add_reasoning(find(events, layout.reasoning))
    elif not pieces.reasoning:
        pieces.add_reasoning(list(_usual(events, _USUAL_REASONING)))
    cited = _usual(events, _USUAL_SOURCES) if layout.sources is None else find(events, layout.sources)
    for sources in cited:
        pieces.add_sources(sources, {str(part): name for part, name in layout.source.items()})
    if layout.sources is None:  # Content parts have given their citations already.
        pieces.sources = list(dict.fromkeys(pieces.sources))
    calls = list(
        _usual(events, _USUAL_CALLS) if layout.tool_calls is None else find(events, layout.tool_calls)
    )
    if layout.is_streamed:  # Arguments may come bit by bit.
        fragments = "".join(call for call in calls if isinstance(call, str))
        calls = [*(call for call in calls if not isinstance(call, str)), fragments]
    for call in calls:
        pieces.add_tool_calls(call)
    between = "" if layout.is_streamed else "\n"
    status, error = _ending(events, layout, between.join(pieces.text), broken)
    if status == "ok" and not (texts or pieces.tool_calls or events == [Event("", [])]):
        raise LookupError(f"nothing is at {' or '.join(layout.text)}")
    return pieces.reply(prefill, status, error=error, between=between, cumulative=layout.cumulative)


def _ending(events: Sequence[Event], layout: Layout, text: str, broken: bool) -> tuple[Status, str]:
    if errors := _marked(events, layout.error):
        return signals.failing(as_json(errors[0])), f"the application reported: {as_json(errors[0])}"
    has_ended = not layout.end or _marked(events, layout.end) or any(event.data == DONE for event in events)
    if broken or (layout.is_streamed and (is_torn(events) or not has_ended)):
        return "error", BROKE_OFF + ("" if broken else ". If it was whole, name its last event as reply.end")
    if any(apology.casefold() in text.casefold() for apology in layout.apologies):
        return "error", f"the application apologised: {text}"
    reasons = [reason for reason in find(events, layout.finish) if reason not in (None, "")]
    for reason in reasons:
        if reason in layout.cut_off or reason in layout.filtered:
            return "cut_off" if reason in layout.cut_off else "filtered", ""
    if not reasons or reasons[-1] in layout.ok:
        return "ok", ""
    if isinstance(last := reasons[-1], bool) and (not last) in (*layout.cut_off, *layout.filtered):
        return "ok", ""
    status, problem = signals.ending(str(last))
    return status, problem and f"{problem}. If that is a normal end, list it as reply.ok"


def _marked(events: Sequence[Event], paths: Sequence[str]) -> list[Any]:
    """Return what is set at these paths. An event that is asked for whole counts even if it is empty."""
    whole = [path for path in paths if path.endswith(":")]
    return [*find(events, whole), *filter(None, find(events, [path for path in paths if path not in whole]))]


def _follow(data: Any, steps: Sequence[str]) -> Iterator[Any]:
    if not any(steps):
        yield data
        return
    step, *rest = steps
    if isinstance(data, dict) and step in data:
        yield from _follow(data[step], rest)
    elif isinstance(data, list) and step == "*":
        for item in data:
            yield from _follow(item, rest)
    elif (
        isinstance(data, list) and step.removeprefix("-").isdecimal() and -len(data) <= int(step) < len(data)
    ):
        yield from _follow(data[int(step)], rest)
