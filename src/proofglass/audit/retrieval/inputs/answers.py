"""Where a table of questions keeps its answers and its options, and reading them."""

import re
from collections.abc import Mapping, Sequence
from string import ascii_uppercase

from proofglass.audit.inputs.items import first_of, optional_texts
from proofglass.audit.model.trials import Asked
from proofglass.audit.retrieval.inputs.expectations import should_column
from proofglass.audit.retrieval.model.marking import option_of
from proofglass.audit.retrieval.model.questions import AnswerLayout
from proofglass.core.conversations import holds_structures, is_stem, read_answers, structure
from proofglass.core.errors import InputError, shown
from proofglass.core.names import loose, split_names
from proofglass.core.tables import Table

_USUAL = re.compile(r"answers?")
_OTHER_NAMES = re.compile(
    r"((gold|golden|correct|reference|expected|right|true|best|final|short|possible|accepted|acceptable"
    r"|ground ?truth) ?)answers?|answer ?(text|key)|gold|ground ?truths?|references?|expected( output| response)?"
    r"|targets?|ideal|solution"
)
_FURTHER = re.compile(r"(answer )?alias(es)?|(alt|alternative) answers?|answers? ?\d+")
_OPTION = re.compile(r"(?:(?:option|choice|answer|op) ?)?([a-j])|(?:option|choice|mc answer) ?(\d)")
_NUMBERED_ANSWER = re.compile(r"answer ?(\d)")
_CHOSEN = re.compile(r"label|cop|answer (index|idx)|correct( option| choice| answer num)?")
"""Beside options, these say which one is right."""
_SEVERAL = re.compile(r"(.* )?(answers|aliases|references|targets|truths)")
_LISTED_OPTION = re.compile(r"(?:^|\s)\(?([A-J])[.):]\s+")
_LONGEST_ANSWER = 8
"""A conversation's last turn of more words is a model reply, which no other reply would hold word for word."""


def find_layout(table: Table, asked: Sequence[Asked], named: Sequence[str] | None) -> AnswerLayout:
    """Find the columns. `named` are the user's own choice of those with answers."""
    options = option_columns(table)
    if named is None:
        answers = _answer_columns(table, options)
    else:
        answers = list(map(table.find, split_names(named, table.columns)))
    lists = [
        n for n in answers if _SEVERAL.fullmatch(loose(n)) and not (options or holds_structures(table, n))
    ]
    replies = [row.reply for row in asked]
    are_short = all(0 < len(reply.split()) <= _LONGEST_ANSWER and len(reply) < 100 for reply in replies)
    last_turn = named is None and not answers and are_short
    should = should_column(table)
    layout = AnswerLayout(answers=answers, options=options, lists=lists, last_turn=last_turn, should=should)
    return layout.model_copy(update={"first_option": _first_option(table, layout)})


def layout_notes(table: Table, layout: AnswerLayout) -> list[str]:
    """Say where the answers came from, unless that is plain, or which column might have held them."""
    if layout.last_turn:
        return ["Accuracy is marked against the assistant's last turn in each conversation."]
    if not all(_USUAL.fullmatch(loose(name)) for name in layout.answers):
        return [f"Accuracy is marked against the answers in {', '.join(map(shown, layout.answers))}."]
    alike = [name for name in table.columns if "answer" in loose(name) and name != layout.should]
    if alike and not layout.answers and not table.has("ans0"):
        return [
            f"Accuracy is not measured. If {shown(alike[0])} holds the right answers, pass it as --answers."
        ]
    return []


def read_options(table: Table, layout: AnswerLayout) -> list[dict[str, str]]:
    """Return each row's options in order, by the label that its file gives them."""
    if len(layout.options) != 1:
        columns = [optional_texts(table, name) for name in layout.options]
        rows = (
            zip(ascii_uppercase, (column[row] for column in columns), strict=False)
            for row in range(len(table))
        )
        return [{letter: text for letter, text in row if text} for row in rows]

    def read(row: int, cell: object) -> dict[str, str]:
        pairs = _labelled(structure(cell) or [])
        if (
            pairs is None
            or len(pairs) > 10
            or not all(isinstance(text, str | int | float) for _, text in pairs)
        ):
            mend = 'Write up to ten, as in ["Leeds", "York"], or rename the column'
            raise table.error(row, layout.options[0], "this is not a list of options", mend)
        return {str(label): str(text).strip() for label, text in pairs}

    return [read(*row) for row in enumerate(table.values(layout.options[0]))]


def listed_options(question: str) -> tuple[str, ...]:
    """Return the options that a question lists itself, as in "(A) Leeds (B) York"."""
    _, *pieces = _LISTED_OPTION.split(question)
    if len(pieces) < 4 or not ascii_uppercase.startswith("".join(pieces[::2])):
        return ()
    return tuple(re.sub(r"[,;?]?( or)?$", "", text.strip().partition("\n")[0]) for text in pieces[1::2])


def accepted_answers(
    table: Table, layout: AnswerLayout, asked: Sequence[Asked], options: Sequence[Mapping[str, str]]
) -> list[tuple[str, ...]]:
    """Return each row's answers. For a row with options they are the right options' texts."""

    def resolve(row: int, answer: str) -> str:
        texts = list(options[row].values())
        if not texts:
            return answer.rpartition("\n#### ")[2]  # GSM8K's working comes before its answer.
        if layout.first_option is not None and answer.isdecimal():
            place: int | None = int(answer) - layout.first_option
        elif answer in options[row] and not all(text in options[row] for text in texts):
            return options[row][answer]
        else:
            place = option_of(answer, texts)
        if place is None or not 0 <= place < len(texts):
            mend = "Write the right option's letter or its text"
            raise table.error(row, layout.answers[0], f"{shown(answer)} is none of the row's options", mend)
        return texts[place]

    written = (
        [(row.reply,) if row.reply else () for row in asked] if layout.last_turn else _written(table, layout)
    )
    return [tuple(resolve(row, answer) for answer in answers) for row, answers in enumerate(written)]


def _written(table: Table, layout: AnswerLayout) -> list[tuple[str, ...]]:
    def answers_in(name: str) -> list[tuple[str, ...]]:
        rows = read_answers(table, name)
        if name not in layout.lists:
            return rows
        return [tuple(filter(None, map(str.strip, re.split("[;|]", "".join(row))))) for row in rows]

    columns = list(map(answers_in, filter(table.has, layout.answers)))
    return [tuple(answer for column in columns for answer in column[row]) for row in range(len(table))]


def _answer_columns(table: Table, options: Sequence[str]) -> list[str]:
    rest = [name for name in table.columns if name not in options]
    usual, others, further, chosen = (
        [name for name in rest if pattern.fullmatch(loose(name))]
        for pattern in (_USUAL, _OTHER_NAMES, _FURTHER, _CHOSEN)
    )
    others = others or (chosen if options and not usual else [])
    plain = [name for name in others if "answer" in loose(name)]
    if not usual and not plain and len(others) > 1:
        problem = f"the answers could be in {' or '.join(map(shown, others))}"
        raise InputError(table.name, "", problem, "Name their column with --answers")
    # Beside a gold answer, as in the tables of evaluation tools, "answer" is what some model said.
    gold = [name for name in others if re.match("gold|ground|expected|correct|reference answer", loose(name))]
    if usual and gold:
        problem = f"the right answers could be in {shown(usual[0])} or in {shown(gold[0])}"
        raise InputError(table.name, "", problem, "Name their column, or both, with --answers")
    return [*(usual or plain or others), *further]


def option_columns(table: Table) -> list[str]:
    """Return the column with each row's list of options, or else a column for each option."""
    if listed := first_of(table, "choices", "options"):
        return [listed]
    if table.has("question") and any(is_stem(structure(cell)) for cell in table.values("question")):
        return [table.find("question")]
    return _lettered(table, _OPTION) or (_lettered(table, _NUMBERED_ANSWER) if _names_a_pick(table) else [])


def _names_a_pick(table: Table) -> bool:
    """Whether answer1, answer2 and so on are offered to choose from, and are not all accepted."""
    for name in table.columns:
        if _CHOSEN.fullmatch(loose(name)) or re.match("correct|right", loose(name)):
            return True
        if _USUAL.fullmatch(loose(name)) and all(len(cell) <= 1 for cell in optional_texts(table, name)):
            return True
    return False


def _lettered(table: Table, pattern: re.Pattern[str]) -> list[str]:
    found = {m[m.lastindex or 0]: name for name in table.columns if (m := pattern.fullmatch(loose(name)))}
    labels = "".join(sorted(found))
    is_a_run = len(labels) > 1 and any(
        run.startswith(labels) for run in ("abcdefghij", "0123456789", "123456789")
    )
    return [found[label] for label in labels] if is_a_run else []


def _labelled(cell: object) -> list[tuple[object, object]] | None:
    """Read a list of texts, `{"A": ...}`, or ARC's labels and texts as two lists or as a list of objects."""
    if is_stem(cell):
        cell = cell["choices"]
    if isinstance(cell, Mapping) and cell.keys() == {"label", "text"}:
        labels, texts = cell["label"], cell["text"]
        are_lists = isinstance(labels, list) and isinstance(texts, list) and len(labels) == len(texts)
        return list(zip(labels, texts, strict=True)) if are_lists else None
    if isinstance(cell, Mapping):
        return (
            sorted((label, text) for label, text in cell.items() if text is not None)
            if all(len(str(k)) == 1 for k in cell)
            else None
        )
    if not isinstance(cell, list):
        return None
    if all(isinstance(item, Mapping) and item.keys() >= {"label", "text"} for item in cell):
        return [(item["label"], item["text"]) for item in cell]
    return [(chr(ord("A") + place), text) for place, text in enumerate(cell)]


def _first_option(table: Table, layout: AnswerLayout) -> int | None:
    """Where answers are options' numbers, work out from the whole column whether they count from 0 or 1."""
    rows = zip(_written(table, layout), read_options(table, layout), strict=True) if layout.options else ()
    pairs = [(answer, options) for answers, options in rows for answer in answers if options]
    if not all(answer.isdecimal() and answer not in options for answer, options in pairs) or not pairs:
        return None
    starts = [n for n in (0, 1) if all(0 <= int(answer) - n < len(options) for answer, options in pairs)]
    are_texts = all(answer in options.values() for answer, options in pairs)
    if len(starts) + are_texts > 1:
        problem = "its numbers could count the options from 0 or from 1" + ", or be their texts" * are_texts
        raise InputError(
            table.name, f"column {shown(layout.answers[0])}", problem, "Write the options' letters"
        )
    return starts[0] if starts else None
