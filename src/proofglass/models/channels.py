"""Telling a model's answer from the reasoning and tool calls that it wrote into the same text."""

import re

_ASIDE = re.compile(r"<(/?)(think|thinking|thought|reasoning|scratchpad|tool_call)>", re.IGNORECASE)
_OPENS = re.compile(
    r"\[THINK\]|◁think▷|<(seed|mm):think>|<\|(begin_of_thought|START_THINKING)\|>|<\|channel>thought"
)
_CLOSES = re.compile(
    r"\[/THINK\]|◁/think▷|</(seed|mm):think>|<\|(end_of_thought|END_THINKING)\|>|<channel\|>"
)
_FOLDED = re.compile(r'<details type="reasoning"[^<>]*>(.*?)(?:</details>|\Z)', re.DOTALL)
_CHANNEL = re.compile(
    r"(?:<\|start\|>)?(?:assistant( to=[\w.]+)?)?<\|channel\|>\s*(\w*)(.*?)(?:<\|message\|>|\Z)"
)
_CHANNEL_END = re.compile(r"<\|(?:end|return|call)\|>(?:<\|start\|>\w*)?")
# What is left of the same when a server drops the special tokens.
_BARE_CHANNEL = re.compile(
    r"(?:assistant|\A\s*(?=analysis(?:[A-Z]|(?s:.*)assistantfinal)|final[A-Z]))"
    r"( to=[\w.]+)?(analysis|commentary|final)( to=[\w.]+)?"
)


def split_asides(raw: str, prefill: str = "", *, is_whole: bool = True) -> tuple[str, list[str], list[str]]:
    """Return the visible answer, the pieces of reasoning, and the tool calls.

    A closing tag that nothing opened stays in the answer, with the text before it: a user would have seen both.
    So does reasoning that opens in the middle of a whole reply and never closes.
    """
    raw, prefill = _as_tags(raw), _as_tags(prefill)
    opened = list(_ASIDE.finditer(prefill))
    inside = opened[-1][2].lower() if opened and not opened[-1][1] else None
    parts: list[tuple[str | None, str]] = []
    start = 0
    for tag in _ASIDE.finditer(raw):
        closing, kind = bool(tag[1]), tag[2].lower()
        if (inside is None and not closing) or (closing and kind == inside):
            parts.append((inside, raw[start : tag.start()]))
            inside, start = None if closing else kind, tag.end()
    if (
        is_whole
        and inside not in (None, "tool_call")
        and any(not kind and text.strip() for kind, text in parts)
    ):
        parts.append((None, raw[raw.rindex("<", 0, start) :]))
    else:
        parts.append((inside, raw[start:]))
    return (
        "".join(text for kind, text in parts if kind is None).strip(),
        [text.strip() for kind, text in parts if kind not in (None, "tool_call")],
        [text.strip() for kind, text in parts if kind == "tool_call"],
    )


def has_stray_tag(answer: str) -> bool:
    return any(tag[1] for tag in _ASIDE.finditer(answer))


def _as_tags(text: str) -> str:
    """Write other families' marks, and the channels of OpenAI's harmony format, as tags."""
    text = _CLOSES.sub("</think>", _OPENS.sub("<think>", _FOLDED.sub(r"<think>\1</think>", text)))
    before, *pieces = (_CHANNEL if "<|channel|>" in text else _BARE_CHANNEL).split(text)
    if not pieces:
        return text
    tagged = [f"{_CHANNEL_END.sub('', before)}</think>"] if before.strip() else []
    for start in range(0, len(pieces), 4):
        recipient, channel, header, content = pieces[start : start + 4]
        said, *after = _CHANNEL_END.split(content)
        if recipient or "to=" in (header or ""):
            tagged.append(f"<tool_call>{_ASIDE.sub('', said)}</tool_call>")
        elif channel in ("final", "commentary"):  # Commentary that is addressed to no tool is for the user.
            tagged.append(said)
        else:
            is_over = bool(after) or start + 4 < len(pieces)
            tagged.append(f"<think>{_ASIDE.sub('', said)}" + "</think>" * is_over)
        tagged += after
    return "".join(tagged)
