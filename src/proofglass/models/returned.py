"""What a user's function returned or yielded, as a reply."""

from collections.abc import Mapping, Sequence
from typing import Any

from proofglass.models import signals
from proofglass.models.chat import Reply
from proofglass.models.completions import read_completion
from proofglass.models.pieces import Pieces, as_data, as_json

TEXT_KEYS = ("text", "answer", "content", "output", "response", "reply", "result", "message")
_OTHERS = {
    Pieces.add_reasoning: ("reasoning", "reasoning_content", "thinking"),
    Pieces.add_tool_calls: ("tool_calls", "tool_call_chunks"),
    Pieces.add_sources: ("sources", "source_documents", "source_nodes", "citations", "context"),
}
_FINISH_KEYS = ("finish_reason", "stop_reason")


def read_returned(values: Sequence[Any], prefill: str, *, streamed: bool, failure: str = "") -> Reply:
    """Read text, dictionaries and frameworks' messages. `failure` is what the function raised after them.

    A value of another kind is a `TypeError`.
    """
    values = [as_data(value) for value in values if value is not None]
    if values and all(isinstance(value, Mapping) and "choices" in value for value in values):
        return read_completion(values, prefill, streamed=streamed, broken=bool(failure))
    pieces, reason, is_known = Pieces(), None, not values or bool(failure)
    for value in values:
        if not isinstance(value, str | Mapping):
            raise TypeError(f"it gave a {type(value).__name__}")
        fields = {"text": value} if isinstance(value, str) else value
        is_known |= _add(pieces, fields)
        reason = next(filter(None, map(fields.get, _FINISH_KEYS)), reason)
        if error := fields.get("error") or (fields.get("status") in ("error", "failed") and fields["status"]):
            failure, is_known = failure or f"the application reported: {as_json(error)}", True
    if not is_known:
        raise TypeError(f"it gave a dictionary with only {', '.join(map(str, values[-1])) or 'nothing'}")
    return (
        pieces.reply(prefill, "error", failure) if failure else pieces.reply(prefill, *signals.ending(reason))
    )


def _add(pieces: Pieces, fields: Mapping[str, Any]) -> bool:
    """Take what a dictionary holds, and say whether that was a reply or a piece of one."""
    said = {key: as_data(fields[key]) for key in TEXT_KEYS if fields.get(key)}
    if len(set(map(repr, said.values()))) > 1 and not fields.get("error"):
        raise TypeError(f"either of {' and '.join(said)} could be its answer")
    content = next(iter(said.values()), None)
    if isinstance(content, Mapping) and "content" in content:  # A whole message, which may have tool calls.
        _add(pieces, content)
    elif str(fields.get("type")) in ("reasoning", "thinking"):
        pieces.add_reasoning(content)
    else:
        pieces.add_content(content)
    for add, keys in _OTHERS.items():
        for key in keys:
            add(pieces, fields.get(key))
    return any(key in fields for key in (*TEXT_KEYS, "tool_calls"))
