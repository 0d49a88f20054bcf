"""The pieces of a reply in the shapes that services and frameworks give them: content parts, tool calls, sources."""

import json
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from typing import Any

from proofglass.models.chat import Reply, Source, Status, build_reply
from proofglass.models.signals import GAVE_UP
from proofglass.models.streams import joined, joined_calls

_THOUGHTS = ("thinking", "reasoning", "thought", "summary_text")
_SAID = ("text", "refusal", "thinking", "reasoning", "summary", "content")
_SOURCE_FIELDS = {
    "id": "source url uri file_name filepath file_path file path link href"
    " document_name id id_ document_id sourceId doc_id",
    "title": "title document_title document_name name filename file_name",
    "text": "text page_content pageContent content snippet cited_text excerpt quote passage chunk",
}


@dataclass(slots=True)
class Pieces:
    """What has arrived of one reply. A piece that cannot be read is a `TypeError`."""

    text: list[str] = field(default_factory=list)
    reasoning: list[str] = field(default_factory=list)
    tool_calls: list[Any] = field(default_factory=list)
    sources: list[Source] = field(default_factory=list)

    def add_content(self, content: Any) -> None:
        """Take text, or content parts, whose reasoning, tool calls and citations go to their own places."""
        if isinstance(content, str | int | float):
            self.text.append(str(content))
        elif isinstance(content, list | tuple):
            own = Pieces([], self.reasoning, self.tool_calls, self.sources)
            for part in content:
                own.add_content(part)
            self.text.append("".join(own.text))
        elif content is not None:
            self._add_part(content)

    def _add_part(self, part: Any) -> None:
        kind = str(part.get("type") or "").lower()
        said = next((part[name] for name in _SAID if part.get(name) is not None), None)
        if part.get("thought") is True or any(word in kind for word in _THOUGHTS):
            self.add_reasoning(said)
        elif kind.endswith("tool_result"):  # What a tool gave the assistant.
            return
        elif "tool" in kind or "function" in kind or "functionCall" in part:
            self.add_tool_calls(part)
        elif kind.startswith(("source", "reference", "citation")):
            self.add_sources(part)
        elif said is not None:
            self.add_content(said)
            self.add_sources(part.get("citations") or part.get("annotations"))
        elif not kind:
            raise TypeError(f"an object with the fields {', '.join(part)} is not text")
        else:  # Such as a picture's address, which leaves the assistant like a source.
            self.sources.append(Source(details="\n".join(_values({**part, "type": None}))))

    def add_reasoning(self, reasoning: Any) -> None:
        if isinstance(reasoning, list | tuple):
            for part in reasoning:
                self.add_reasoning(part)
        elif isinstance(reasoning, Mapping):
            self.add_reasoning(next((reasoning[name] for name in _SAID if reasoning.get(name)), None))
        elif reasoning:
            self.reasoning.append(str(reasoning))

    def add_tool_calls(self, calls: Any) -> None:
        self.tool_calls += [as_data(call) for call in _each(calls)]

    def add_sources(self, sources: Any, names: Mapping[str, str] = _SOURCE_FIELDS) -> None:
        self.sources += [_source(source, {**_SOURCE_FIELDS, **names}) for source in _each(sources)]

    def reply(
        self,
        prefill: str,
        status: Status,
        error: str,
        *,
        between: str = "",
        cumulative: bool = False,
    ) -> Reply:
        """Return the reply. An error keeps what was said before it, and a resumed run asks again."""
        text = between.join(self.text) if between else joined(self.text, cumulative=cumulative)
        if status == "ok" and text.rstrip().endswith(GAVE_UP):
            status, error = "error", "the application's agent ran out of steps"
        return build_reply(
            text,
            prefill=prefill,
            status=status,
            reasoning=between.join(self.reasoning)
            if between
            else joined(self.reasoning, cumulative=cumulative),
            tool_calls=[
                call if isinstance(call, str) else as_json(call) for call in joined_calls(self.tool_calls)
            ],
            sources=self.sources,
            error=error,
        )


def as_data(value: Any) -> Any:
    """Return a framework's object, such as LangChain's `Document`, as a dictionary."""
    return value.model_dump() if hasattr(value, "model_dump") else value


def as_json(value: Any) -> str:
    return json.dumps(as_data(value), ensure_ascii=False, default=str)


def _each(value: Any) -> list[Any]:
    return [item for item in (value if isinstance(value, list | tuple) else [value]) if item]


def _source(given: Any, names: Mapping[str, str]) -> Source:
    given = as_data(given)
    if isinstance(given, Source):
        return given
    if not isinstance(given, Mapping):
        text = str(given)
        return Source(text=text) if len(text.split()) > 1 else Source(id=text)
    fields = _flat(given)
    found = {
        part: next((str(fields[name]) for name in choices.split() if fields.get(name) not in (None, "")), "")
        for part, choices in names.items()
    }
    others = (value for value in _values(given) if value not in found.values())
    return Source(**found, details="\n".join(others))


def _flat(fields: Mapping[str, Any]) -> dict[str, Any]:
    """Return the plain values by name, at any depth. The outermost of a name counts."""
    flat: dict[str, Any] = {}
    for inner in fields.values():
        flat = _flat(inner) | flat if isinstance(inner, Mapping) else flat
    return flat | {
        name: value for name, value in fields.items() if isinstance(value, str | int) and value != ""
    }


def _values(data: Any) -> Iterator[str]:
    if isinstance(data, Mapping | list | tuple):
        for inner in data.values() if isinstance(data, Mapping) else data:
            yield from _values(inner)
    elif isinstance(data, str | int):
        yield str(data)
