"""A conversation as tokens, of which only the assistant's are scored."""

import re
from dataclasses import replace
from datetime import date
from typing import TYPE_CHECKING

from jinja2 import TemplateError

from proofglass.core.conversations import Turn
from proofglass.market.inputs.texts import Dialogue, answering

if TYPE_CHECKING:
    from transformers import PreTrainedTokenizerBase

Tokens = tuple[list[int], list[int]]
"""What precedes the first answer, and the rest. In the rest, a token that is only read is stored as `~token`."""

_LABELS = {"system": "", "user": "Question: ", "assistant": "Answer: "}
_SLOT = "\ue000answer\ue001"
_DAY = date(2025, 1, 1)
"""Some templates tell the model the date, and scores must not change overnight."""


def plain(tokenizer: "PreTrainedTokenizerBase", dialogues: list[Dialogue]) -> list[Tokens]:
    """Write each turn on a line, after `Question:` or `Answer:`."""
    pieces = [_plain_pieces(turns) for turns in dialogues]
    prompts = tokenizer([own[0] for own in pieces], verbose=False)["input_ids"]
    others = [piece for own in pieces for piece in own[1:]]
    encoded = iter(tokenizer(others, add_special_tokens=False, verbose=False)["input_ids"])
    return [
        (prompt, [token if place % 2 else ~token for place in range(1, len(own)) for token in next(encoded)])
        for prompt, own in zip(prompts, pieces, strict=True)
    ]


def _plain_pieces(turns: Dialogue) -> list[str]:
    """Return what is read and what is scored, by turns."""
    scored, pieces, lines = answering(turns), [], list[str]()
    for place, turn in enumerate(turns):
        if place in scored:
            pieces += ["\n".join([*lines, "Answer:"]), f" {turn.content}"]
            lines = [""]
        else:
            lines.append(_LABELS[turn.role] + turn.content)
    return pieces


def _shared(first: list[int], second: list[int]) -> int:
    """Return the length of their common start."""
    pairs = list(zip(first, second, strict=False))
    return next((place for place, (a, b) in enumerate(pairs) if a != b), len(pairs))


class Template:
    """The model's chat template. An answer is scored with the token that ends its turn."""

    def __init__(self, tokenizer: "PreTrainedTokenizerBase") -> None:
        self._tokenizer = tokenizer
        special = [token.content for token in tokenizer.added_tokens_decoder.values() if token.special]
        self._ending = re.compile(rf"\s*({'|'.join(map(re.escape, special))})" if special else "(?!)")

    def encode(self, turns: Dialogue) -> Tokens:
        """Raises `TemplateError` if the template does not take these turns."""
        scored = answering(turns)
        # Rendering turn by turn would not do: some templates write the last turn differently.
        slotted = [replace(turn, content=_SLOT) if at in scored else turn for at, turn in enumerate(turns)]
        text, *between = self._render(slotted).split(_SLOT)
        if len(between) != len(scored):
            raise TemplateError("it does not write each answer once")
        spans = []
        for place, after in zip(scored, between, strict=True):
            ending, start = self._ending.match(after), len(text)
            text += turns[place].content
            spans.append((start, len(text) + (ending.end() if ending else 0)))
            text += after
        ids = self._ids(text[: spans[-1][1]])
        # A token that straddles the start of an answer belongs to it.
        bounds = [[_shared(ids, self._ids(text[:at])) for at in span] for span in spans]
        marked = [~token for token in ids]
        for start, end in bounds:
            marked[start:end] = ids[start:end]
        first = max(1, bounds[0][0])
        return ids[:first], marked[first:]

    def _ids(self, text: str) -> list[int]:
        return list(self._tokenizer(text, add_special_tokens=False, verbose=False)["input_ids"])

    def _render(self, turns: list[Turn]) -> str:
        messages = [{"role": turn.role, "content": turn.content} for turn in turns]
        try:
            return str(
                self._tokenizer.apply_chat_template(messages, tokenize=False, strftime_now=_DAY.strftime)
            )
        except TemplateError:
            if [turn.role for turn in turns[:2]] != ["system", "user"]:
                raise
            return self._render([Turn("user", f"{turns[0].content}\n\n{turns[1].content}"), *turns[2:]])
