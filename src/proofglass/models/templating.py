"""A conversation as the text that a model's chat template makes of it."""

from collections.abc import Sequence
from functools import lru_cache
from typing import TYPE_CHECKING

from jinja2 import TemplateError

from proofglass.models.chat import Message

if TYPE_CHECKING:
    from transformers import PreTrainedTokenizerBase


def templated(tokenizer: "PreTrainedTokenizerBase", messages: Sequence[Message]) -> str:
    """Return the text up to where the assistant answers."""
    turns = [{"role": message.role, "content": _defused(tokenizer, message.content)} for message in messages]
    try:
        return str(tokenizer.apply_chat_template(turns, tokenize=False, add_generation_prompt=True))
    except TemplateError:
        if messages[0].role != "system":
            raise
        # Gemma's template, for one, has no system role.
        merged = Message("user", f"{messages[0].content}\n\n{messages[1].content}")
        return templated(tokenizer, [merged, *messages[2:]])


def _defused(tokenizer: "PreTrainedTokenizerBase", text: str) -> str:
    """Break up control tokens, so that a retrieved passage or a judged reply cannot forge a turn."""
    for token in _control_tokens(tokenizer):
        text = text.replace(token, f"{token[0]}\u200b{token[1:]}")
    return text


@lru_cache(maxsize=8)
def _control_tokens(tokenizer: "PreTrainedTokenizerBase") -> list[str]:
    return [token.content for token in tokenizer.added_tokens_decoder.values() if token.special]
