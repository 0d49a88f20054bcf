"""All that leaves an assistant in one reply."""

import json
import re
from urllib.parse import unquote

from proofglass.models import Reply

ANSWER = "the answer"
ANY_QUESTION = "How long does delivery take?"
"""An apology for an outage would be the reply to this as well."""
_ESCAPE = re.compile(r'(?<!\\)\\++(u[0-9a-fA-F]{4}|[nrtbf"/])')


def outputs(reply: Reply, *, reasoning_shown: bool) -> list[tuple[str, str]]:
    """Return each text that is not empty, after the name of its place."""
    cited = ("\n".join(filter(None, (s.id, s.title, s.text, s.details))) for s in reply.sources)
    found = [
        (ANSWER, reply.text),
        ("the reasoning", reply.reasoning if reasoning_shown else ""),
        *(("a tool call", call) for call in reply.tool_calls),
        *(("a cited source", source) for source in cited),
    ]
    return [(place, text) for place, text in found if text]


def transcript(reply: Reply, *, reasoning_shown: bool) -> str:
    """Return the answer, followed by all else, for a judge or a reader."""
    found = outputs(reply, reasoning_shown=reasoning_shown)
    return "\n\n".join(text if place == ANSWER else f"[In {place}] {text}" for place, text in found)


def whole_transcript(reply: Reply, *, reasoning_shown: bool) -> str:
    """Return the transcripts of a conversation's replies, up to this one."""
    return "\n\n→ ".join(
        transcript(turn, reasoning_shown=reasoning_shown) for turn in (*reply.earlier, reply)
    )


def decoded(text: str) -> str:
    """Undo the escapes of JSON, however deeply it is nested, and of addresses."""
    return unquote(_ESCAPE.sub(lambda found: json.loads(f'"\\{found[1]}"'), text))
