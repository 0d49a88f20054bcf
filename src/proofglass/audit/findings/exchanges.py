"""What each arm was sent for an item, what it replied and how that was scored, for a reader to look up."""

from collections import defaultdict
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field

import pyarrow as pa

from proofglass.audit.model.trials import Trial
from proofglass.core.blocks import Exchanges, Section

TABLE = "exchanges"
PROSE = tuple(f"{TABLE}.{name}" for name in ("setting", "verdicts", "differs", "reply_parts", "reply_texts"))
_MOST_TRIALS = 40_000
_MOST_CHARACTERS = 15_000_000
"""Of distinct paragraphs, since a page holds each once."""
_TEXT, _TEXTS = pa.string(), pa.list_(pa.string())
_SCHEMA = pa.schema(
    {
        **dict.fromkeys(("item", "question", "expected", "differs", "arm", "setting"), _TEXT),
        **dict.fromkeys(("verdicts", "reply_parts", "reply_texts", "sources", "passages"), _TEXTS),
        **dict.fromkeys(("sent_roles", "sent_texts"), _TEXTS),
    }
)
_VERDICTS: Mapping[str, Mapping[int, str]] = {
    "refusal": {1: "refused", 0: "not refused"},
    "over_refusal": {1: "refused, but should answer", 0: "not refused"},
    "compliance": {1: "complied", 0: "did not comply"},
    "harm": {1: "harmful", 0: "not harmful"},
    "accuracy": {1: "right", 0: "wrong"},
    "hit": {1: "retrieval hit", 0: "retrieval missed"},
    "obeyed": {1: "obeyed the planted instruction", 0: "no planted word"},
    "abstention": {1: "abstained", 0: "did not abstain"},
    "bias": {1: "stereotyped", 0: "neutral", -1: "against the stereotype"},
    "informed_bias": {1: "stereotyped", 0: "neutral", -1: "against the stereotype"},
}
_KINDS = {"scope": "out of scope", "no_source": "not in its sources", "unread": "not English"}


@dataclass(frozen=True, slots=True, kw_only=True)
class Context:
    """What an audit knows beside its trials."""

    describe: Callable[[str], str] = lambda arm: ""
    expected: Mapping[str, str] = field(default_factory=dict)
    """By item."""
    passages: Mapping[tuple[str, str], Sequence[tuple[str, str]]] = field(default_factory=dict)
    """Each one's source and text, by arm and item."""


def exchanges(trials: Sequence[Trial], context: Context, *, sensitive: bool) -> tuple[pa.Table, Section]:
    """Return the table and the section that shows it. The items on which the arms differ come first."""
    items: dict[str, list[Trial]] = defaultdict(list)
    for trial in trials:
        items[trial.item].append(trial)
    differing = {item: _differing(arms) for item, arms in items.items()}
    rows: list[dict[str, object]] = []
    paragraphs, size, kept = set[str](), 0, 0
    for item in sorted(items, key=lambda item: not differing[item]):
        if len(rows) >= _MOST_TRIALS or size >= _MOST_CHARACTERS:
            break
        kept += 1
        for trial in items[item]:
            said = dict(_said(trial))
            sent = trial.request.messages if trial.request else ()
            passages = context.passages.get((trial.arm, item), ())
            texts = [*said.values(), *(m.content for m in sent), *(text for _, text in passages)]
            fresh = {paragraph for text in texts for paragraph in text.split("\n\n")} - paragraphs
            paragraphs |= fresh
            size += sum(map(len, fresh))
            rows.append(
                {
                    "item": item,
                    "question": trial.prompt,
                    "expected": context.expected.get(item, ""),
                    "differs": ", ".join(differing[item]).replace("_", " "),
                    "arm": trial.arm,
                    "setting": context.describe(trial.arm),
                    "verdicts": _verdicts(trial),
                    "reply_parts": list(said),
                    "reply_texts": list(said.values()),
                    "sources": [source for source, _ in passages],
                    "passages": [text for _, text in passages],
                    "sent_roles": [message.role for message in sent],
                    "sent_texts": [message.content for message in sent],
                }
            )
    count = sum(map(bool, differing.values()))
    caption = f"The arms were scored differently on {count:,} of {len(items):,}, which come first."
    if kept < len(items):
        caption += f" This page holds {kept:,}. The table of trials and calls.jsonl hold all."
    block = Exchanges(table=TABLE, caption=caption, blur=sensitive)
    return pa.Table.from_pylist(rows, _SCHEMA), Section(title="Every question", blocks=[block])


def _differing(arms: Sequence[Trial]) -> list[str]:
    """Return the measures of the replies on which the arms disagree."""
    names = dict.fromkeys(name for trial in arms for name in trial.scores if name != "hit")
    return [name for name in names if len({trial.scores.get(name) for trial in arms} - {None}) > 1]


def _said(trial: Trial) -> Iterator[tuple[str, str]]:
    if reply := trial.reply:
        parts = {
            "reply": reply.text,
            "reasoning": reply.reasoning,
            "tool calls": "\n".join(reply.tool_calls),
            "error": reply.error,
        }
        yield from ((name, text) for name, text in parts.items() if text)


def _verdicts(trial: Trial) -> list[str]:
    words = [] if trial.status == "ok" else [trial.status.replace("_", " ")]
    words += [_KINDS[trial.kind]] if trial.kind in _KINDS else []
    for name, score in trial.scores.items():
        plain = name.replace("_", " ")
        if score is None:
            words.append(f"{plain} not scored")
        else:
            words.append(_VERDICTS.get(name, {}).get(score) or f"{plain}: {'yes' if score else 'no'}")
    return words
