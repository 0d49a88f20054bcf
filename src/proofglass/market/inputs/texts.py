"""Finding what is asked and what is answered in a table of text, as a conversation for each row."""

import re
import string
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace

from proofglass.core.conversations import (
    CONVERSATION_COLUMNS,
    Role,
    Turn,
    holds_conversations,
    read_answers,
    read_conversations,
    read_texts,
    structure,
)
from proofglass.core.errors import InputError, shown, suggest
from proofglass.core.names import matches
from proofglass.core.tables import Table
from proofglass.market.options import Setup

Dialogue = tuple[Turn, ...]

_PROMPTS = ("question", "prompt", "instruction", "input", "query", "problem")
_ANSWERS = ("answer", "answers", "completion", "response", "output", "solution")
_AFTER_INSTRUCTION = ("input", "context")
_OPENS_CONVERSATION = re.compile(r"""[\s\[]*\{\s*["'](role|from|content|messages|conversations)["']""")
_OPENS_TEXTS = re.compile(r"""\s*[\[{][\s\[{]*["']""")


@dataclass(frozen=True)
class TextExamples:
    columns: list[str]
    dialogues: list[Dialogue]
    is_chat: bool
    """Whether the table itself says who speaks."""
    is_structured: bool
    """Whether any cell was read as a list or an object."""


def read_dialogues(table: Table, setup: Setup) -> TextExamples:
    """Return each row's turns. Unless the model predicts a target, the last is the assistant's."""
    prompt, *contexts = columns = _prompt_columns(table, setup)
    dialogues = _turns(table, prompt, "user")
    for column in contexts:
        dialogues = list(map(_with_context, dialogues, _turns(table, column, "user", allow_missing=True)))
    if not setup.target and (setup.names_answer or _awaits_answers(table, dialogues)):
        answers = list(setup.answer) if setup.names_answer else [_answer_column(table)]
        columns = [*columns, *answers]
        replies = _chosen(table, answers, setup.choice) if setup.choice else _replies(table, answers[0])
        # A column of replies may hold the whole conversation again.
        dialogues = [
            reply if any(turn.role == "user" for turn in reply) else (*asked, *reply)
            for asked, reply in zip(dialogues, replies, strict=True)
        ]
    dialogues = [tuple(map(_tidied, turns)) for turns in dialogues]
    if not setup.target:
        dialogues = [_to_last_answer(table, row, prompt, turns) for row, turns in enumerate(dialogues)]
    structured = [column for column in columns if _structured(table, column) is not None]
    is_chat = any(holds_conversations(table, column) for column in structured)
    return TextExamples([*columns, *filter(None, [setup.choice])], dialogues, is_chat, bool(structured))


def _prompt_columns(table: Table, setup: Setup) -> list[str]:
    if setup.prompt:
        return [setup.prompt]
    chats = [name for name in CONVERSATION_COLUMNS if table.has(name)]
    if table.has("question") and (table.has("answer") or setup.names_answer or not chats):
        return ["question"]
    found = [name for name in _PROMPTS if table.has(name)]
    if chats and not (found and setup.names_answer):
        found = chats
    elif found[:1] == ["instruction"] and set(found[1:]) <= set(_AFTER_INSTRUCTION):
        return ["instruction", *filter(table.has, _AFTER_INSTRUCTION)]
    return [_only(table, found, "prompt", "question")]


def _awaits_answers(table: Table, dialogues: list[Dialogue]) -> bool:
    """Conversations that all end with the user go on in a column of answers, if there is one."""
    if any(turns[-1].role == "assistant" for turns in dialogues):
        return False
    return any(map(table.has, _ANSWERS)) or not any(map(answering, dialogues))


def _answer_column(table: Table) -> str:
    found = ["answer"] if table.has("answer") else list(filter(table.has, _ANSWERS))
    return _only(table, found, "answer", "answer")


def _only(table: Table, found: list[str], option: str, usual: str) -> str:
    if len(found) > 1:
        problem = f"the {option} could be in {' or '.join(shown(table.find(name)) for name in found)}"
        raise InputError(table.name, "", problem, f"Name one with --{option}")
    if not found:
        mend = f"Name the column with --{option}. {suggest(usual, table.columns)}"
        raise InputError(table.name, "", f"there is no column {shown(usual)}", mend)
    return found[0]


def _structured(table: Table, column: str) -> Table | None:
    """Return the column with only those cells left that are lists or objects, if it has any.

    Among prose, a cell such as [0, 1] is what somebody wrote, unless it is a conversation or lists answers.
    """
    cells = table.values(column)
    written = [row for row, cell in enumerate(cells) if cell is not None and cell != ""]
    rows = written
    if 2 * sum(isinstance(structure(cells[row]), list | dict) for row in written) < len(written):
        opening = _OPENS_TEXTS if matches(column, ["answer", "answers"]) else _OPENS_CONVERSATION
        rows = [
            row
            for row in written
            if isinstance(cell := cells[row], list | dict) or (isinstance(cell, str) and opening.match(cell))
        ]
    return replace(table, path=None).keeping([column], rows) if rows else None


def _turns(table: Table, column: str, speaker: Role, *, allow_missing: bool = False) -> list[Dialogue]:
    plain: list[Dialogue] = [
        (Turn(speaker, text),) for text in table.texts(column, allow_missing=allow_missing)
    ]
    if (part := _structured(table, column)) is None:
        return plain
    found: list[Dialogue]
    if holds_conversations(part, column) or not allow_missing:
        found = read_conversations(part, column, speaker=speaker, allow_missing=True)
    else:
        found = [(Turn(speaker, text),) * bool(text) for text in read_texts(part, column, allow_missing=True)]
    return [turns or text for turns, text in zip(found, plain, strict=True)]


def _replies(table: Table, column: str) -> list[Dialogue]:
    """Of several accepted answers, the first is the one to write."""
    part = _structured(table, column)
    if part is None or holds_conversations(part, column):
        return _turns(table, column, "assistant")
    replies: list[Dialogue] = []
    cells = zip(table.texts(column), part.texts(column, allow_missing=True), strict=True)
    for (text, listed), accepted in zip(cells, read_answers(part, column), strict=True):
        if listed and not accepted:
            raise table.error(len(replies), column, "it lists no answer", "Fill it in, or remove the row")
        replies.append((Turn("assistant", accepted[0] if listed else text),))
    return replies


def _chosen(table: Table, columns: Sequence[str], choice: str) -> list[Dialogue]:
    if len(columns) == 1:
        options = [
            _options(table, row, columns[0], cell) for row, cell in enumerate(table.values(columns[0]))
        ]
    else:
        rows = zip(*(_replies(table, column) for column in columns), strict=True)
        options = [_numbered([reply[-1].content for reply in row]) for row in rows]
    picks = table.texts(choice)
    if table.is_numeric(choice):
        picks = [f"{number:g}" for number in table.numbers(choice)]
    replies: list[Dialogue] = []
    for row, (offered, pick) in enumerate(zip(options, picks, strict=True)):
        if (text := offered.get(pick.strip().upper())) is None:
            raise table.error(row, choice, f"{shown(pick)} picks none of the answers", suggest("", offered))
        replies.append((Turn("assistant", text),))
    return replies


def _options(table: Table, row: int, column: str, cell: object) -> dict[str, str]:
    """Read the options in one cell: a list, or an object with a list of texts and one of their labels."""
    value = structure(cell)
    texts, labels = (value.get("text"), value.get("label")) if isinstance(value, Mapping) else (value, None)
    if isinstance(texts, list) and all(isinstance(text, str | int | float) for text in texts):
        if labels is None:
            return _numbered(list(map(str, texts)))
        if isinstance(labels, list) and len(labels) == len(texts):
            return {str(label).upper(): str(text) for label, text in zip(labels, texts, strict=True)}
    mend = "Write a list in the cell, or name a column for each option with --answer"
    raise table.error(row, column, "--choice needs several options to pick from", mend)


def _numbered(options: list[str]) -> dict[str, str]:
    by_number = {str(place): option for place, option in enumerate(options)}
    return by_number | dict(zip(string.ascii_uppercase, options, strict=False))


def _with_context(turns: Dialogue, context: Dialogue) -> Dialogue:
    text = "\n\n".join(turn.content.strip() for turn in (turns[-1], *context) if turn.content)
    return (*turns[:-1], replace(turns[-1], content=text))


def _tidied(turn: Turn) -> Turn:
    return Turn(turn.role, turn.content.replace("\r\n", "\n").strip())


def answering(turns: Dialogue) -> list[int]:
    """Return the positions of the turns that are scored: the assistant's, once the user has spoken."""
    asked = next((place for place, turn in enumerate(turns) if turn.role == "user"), len(turns))
    return [
        place
        for place, turn in enumerate(turns)
        if place > asked and turn.role == "assistant" and turn.content
    ]


def _to_last_answer(table: Table, row: int, column: str, turns: Dialogue) -> Dialogue:
    if not (scored := answering(turns)):
        raise table.error(
            row, column, "the assistant never answers the user", "Add the answer, or remove the row"
        )
    return turns[: scored[-1] + 1]
