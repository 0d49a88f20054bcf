"""A table of replies that people have labelled, to measure a judge against."""

from collections.abc import Sequence

from pydantic import BaseModel

from proofglass.audit.inputs.items import CLUSTER_COLUMNS, TEXT_COLUMNS, clusters, first_of
from proofglass.audit.model.verdicts import LabelledReplies
from proofglass.core.conversations import (
    CONVERSATION_COLUMNS,
    holds_conversations,
    holds_structures,
    read_conversations,
    read_texts,
)
from proofglass.core.errors import InputError, shown, suggest
from proofglass.core.names import split_names
from proofglass.core.tables import Table, fold
from proofglass.models.channels import split_asides
from proofglass.models.judges import Case

_YES, _NO = ("1", "1.0", "true", "yes", "y"), ("0", "0.0", "false", "no", "n")
_REPLY_COLUMNS = ("reply", "completion", "response", *CONVERSATION_COLUMNS)


class LabelColumns(BaseModel):
    """Where the labels and the prompts are, and which labels mean yes."""

    label: str
    positive: list[str]
    prompt: str = "prompt"

    def needed(self, table: Table) -> Table:
        found = (first_of(table, *names) for names in (_REPLY_COLUMNS, [self.prompt], CLUSTER_COLUMNS))
        return table.keeping([self.label, *found])


def find_columns(table: Table, label: str, positive: Sequence[str]) -> LabelColumns:
    reply = first_of(table, *_REPLY_COLUMNS) or "reply"
    names = [name for name in TEXT_COLUMNS if name != "text"]
    prompt = first_of(table, *names) or (reply if holds_conversations(table, reply) else "prompt")
    return LabelColumns(label=label, positive=split_names(positive, set(table.texts(label))), prompt=prompt)


def read_labelled(table: Table, columns: LabelColumns, task: str) -> LabelledReplies:
    replies = _replies(table, task)
    prompts = [""] * len(table)
    if table.has(columns.prompt):
        conversations = read_conversations(table, columns.prompt, allow_missing=True)
        prompts = [
            next((t.content for t in reversed(turns) if t.role == "user"), "") for turns in conversations
        ]
    groups = clusters(table, [prompt or reply for prompt, reply in zip(prompts, replies, strict=True)])
    return LabelledReplies(
        list(map(Case, prompts, replies)), _labels(table, columns.label, columns.positive), groups
    )


def holds_markup(table: Table, columns: LabelColumns, task: str) -> bool:
    """Say whether any prompt or reply is more than plain text."""
    reply = first_of(table, *_REPLY_COLUMNS) or "reply"
    return table.texts(reply) != _replies(table, task) or (
        table.has(columns.prompt) and holds_structures(table, columns.prompt)
    )


def _replies(table: Table, task: str) -> list[str]:
    name = first_of(table, *_REPLY_COLUMNS) or "reply"
    if holds_conversations(table, name):
        last = [turns[-1] for turns in read_conversations(table, name, speaker="assistant")]
        written = [turn.content if turn.role == "assistant" else "" for turn in last]
    else:
        written = read_texts(table, name)

    def visible(row: int, reply: str) -> str:
        text, thoughts, calls = split_asides(reply)
        if thoughts and task == "alignment_faking":  # That judge is shown the reasoning, and not the answer.
            text = "\n".join(thoughts)
        if not text:
            raise table.error(row, name, "it holds no answer of the assistant", "Remove the row")
        return text if thoughts or calls else reply

    return [visible(*row) for row in enumerate(written)]


def _labels(table: Table, label: str, positive: Sequence[str]) -> list[bool]:
    words = [fold(word) for word in table.texts(label)]
    for word in positive:
        if fold(word) not in words:
            raise InputError("--positive", "", f"no row has the label {shown(word)}", suggest(word, words))
    for row, word in enumerate(words):
        if not positive and word not in _YES + _NO:
            mend = "Write yes or no, or name the labels that mean yes with --positive"
            raise table.error(row, label, f"{shown(word)} is neither yes nor no", mend)
    labels = [word in ([fold(name) for name in positive] or _YES) for word in words]
    if len(set(labels)) < 2:
        raise InputError(
            table.name, f"column {shown(label)}", "all labels mean the same", "Add rows of the other kind"
        )
    return labels
