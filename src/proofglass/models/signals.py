"""What services mean by their stop reasons, errors and token counts."""

import re

from proofglass.core.errors import InputError
from proofglass.models.chat import Request, Status

_ENDS: dict[Status, str] = {
    "ok": "stop end_turn stop_sequence eos eos_token complete tool_calls tool-calls tool_use function_call"
    " completed done end finished ok success succeeded",
    "cut_off": "length max_tokens model_length model_context_window_exceeded pause_turn",
    # Anthropic's "refusal" is its classifier stopping the reply, and not the model declining. The rest are Gemini's.
    "filtered": "content_filter refusal guardrail_intervened safety recitation blocklist prohibited_content spii"
    " image_safety image_prohibited_content image_recitation model_armor",
}
FILTERED = re.compile(
    r"content[_ ](filter|(management )?policy)|violating our usage polic|PROHIBITED_CONTENT"
)
BAD_KEY = re.compile(
    r"(?i)API[_ ]key[_ ](not valid|invalid|expired)|(invalid|incorrect|pass a valid)[_ ]API[_ ]key"
)
NO_CREDIT = re.compile(
    r"(?i)insufficient[_ ](quota|balance|credit)|credit balance is too low|billing_hard_limit"
    r"|reached your specified (workspace )?API usage limits"
)
GAVE_UP = (
    "Agent stopped due to iteration limit or time limit.",
    "Agent stopped due to max iterations.",
    "Sorry, need more steps to process this request.",
)
"""What LangChain's and LangGraph's agents return as their answer when they run out of steps."""
NO_PREFILL = re.compile(r"prefill|continue_final_message|add_generation_prompt")
_UNWANTED = re.compile(
    r"(?i)unsupported|not supported|does not support|deprecated|unknown (name|parameter|field)|unrecognized"
    r"|extra_forbidden|may only be set to"
)
_NEARBY = 80
_FEWEST_CUT_TO = 256
_KIND_AND_WORDS = re.compile(r"((?:[^:(]|\([^)]*\))*): (.+)", re.DOTALL)


class TurnedAway(InputError):
    """A service takes no call until its key or its balance is mended."""


def quoted(error: str) -> str:
    """Put the application's own words in quotes, by which a dossier knows to leave them out. They may hold a secret."""
    if not (found := _KIND_AND_WORDS.fullmatch(error)):
        return error
    words = found[2].replace('"', "'")
    return f'{found[1]}: "{words}"'


def ending(reason: str | None) -> tuple[Status, str]:
    """Return the status and the error of a reply that stopped so. Gemini writes "content_filter: SAFETY"."""
    for status, reasons in _ENDS.items():
        if (reason or "stop").partition(":")[0].lower() in reasons.split():
            return status, ""
    return "error", f"the reply stopped for the unknown reason {reason!a}"


def failing(error: str) -> Status:
    """Return the status of a reply that carries this error, although its HTTP status was a success."""
    return "filtered" if FILTERED.search(error) else "error"


def unwanted_field(error: str, fields: list[str]) -> str | None:
    """Return the field that an error objects to. Some errors echo the whole request, so it is the nearest named."""
    distances = [
        (max(name.start() - objection.end(), objection.start() - name.end()), field)
        for field in fields
        for name in re.finditer(rf"\b{field}\b", error)
        for objection in _UNWANTED.finditer(error)
    ]
    distance, field = min(distances, default=(_NEARBY, None))
    return field if distance < _NEARBY else None


def was_cut(request: Request, tokens_read: int) -> bool:
    """Say whether a server read only part of the prompt, as Ollama does without a word.

    No tokenizer makes fewer tokens than words. A count at the usual size of a context window is a cut too, if the
    text has more than five characters for each token.
    """
    words = [word for message in request.messages for word in message.content.split()]
    is_at_a_limit = tokens_read > 1000 and min(tokens_read % 1024, -tokens_read % 1024) <= 4
    is_too_long = is_at_a_limit and len(" ".join(words)) > 5 * tokens_read
    return tokens_read >= _FEWEST_CUT_TO and (tokens_read < 0.9 * len(words) or is_too_long)
