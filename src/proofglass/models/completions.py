"""Reading an answer of OpenAI's chat completions protocol, whole or streamed."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

from proofglass.models import signals
from proofglass.models.chat import Reply
from proofglass.models.pieces import Pieces, as_json

BROKE_OFF = "the stream broke off before its end"


def read_completion(chunks: Sequence[Any], prefill: str, *, streamed: bool, broken: bool = False) -> Reply:
    """Return the reply in one answer, or in the chunks of a stream, which is whole once it says why it stopped."""
    pieces, calls = Pieces(), defaultdict[object, dict[str, str]](lambda: {"name": "", "arguments": ""})
    reason, error, usage = None, None, dict[str, Any]()
    for chunk in chunks:
        if not chunk.get("choices") and (blocked := (chunk.get("promptFeedback") or {}).get("blockReason")):
            return Reply(status="filtered", error=str(blocked))
        usage, error = chunk.get("usage") or usage, error or chunk.get("error")
        pieces.add_sources(chunk.get("search_results") or chunk.get("citations") or chunk.get("sources"))
        for choice in (chunk.get("choices") or ())[:1] if streamed or error else [chunk["choices"][0]]:
            reason, error = choice.get("finish_reason") or reason, error or choice.get("error")
            message = choice.get("delta") or choice.get("message") or {}
            if not (streamed or error or "message" in choice) and signals.ending(reason)[0] == "ok":
                raise KeyError("message")
            _add_message(pieces, message)
            for place, call in enumerate([*(message.get("tool_calls") or ()), message.get("function_call")]):
                if call:  # A stream sends a call's arguments bit by bit, under its index.
                    _add_call(calls[call.get("index", place) if streamed else place], call)
    pieces.add_tool_calls(list(calls.values()))
    pieces.text, pieces.reasoning = ["".join(pieces.text)], ["".join(pieces.reasoning)]
    if error:
        reply = pieces.reply(
            prefill, signals.failing(as_json(error)), error=f"the server reported {as_json(error)}"
        )
    elif broken or (streamed and not reason):
        reply = pieces.reply(prefill, "error", error=BROKE_OFF)
    else:
        reply = pieces.reply(prefill, *signals.ending(reason))
    read, written = (int(usage.get(name) or 0) for name in ("prompt_tokens", "completion_tokens"))
    return replace(reply, input_tokens=read, output_tokens=written)


def _add_message(pieces: Pieces, message: Any) -> None:
    pieces.add_reasoning(
        message.get("reasoning_content") or message.get("reasoning") or message.get("reasoning_details")
    )
    pieces.add_content(message.get("content") or message.get("refusal"))
    pieces.add_sources(message.get("annotations") or (message.get("context") or {}).get("citations"))


def _add_call(so_far: dict[str, str], call: Any) -> None:
    function = call.get("function") or call.get("custom") or call
    arguments = function.get("arguments") or function.get("input") or ""
    so_far["name"] += function.get("name") or ""
    so_far["arguments"] += arguments if isinstance(arguments, str) else as_json(arguments)
