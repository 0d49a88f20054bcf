"""The rows and columns that Qualtrics, SurveyMonkey, Google Forms and Microsoft Forms put around the answers."""

import re
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace

import numpy as np

from proofglass.core.names import fold, loose, tidy
from proofglass.core.tables import Table
from proofglass.raters.inputs import headers
from proofglass.raters.inputs.cells import ticked
from proofglass.raters.inputs.columns import Candidate
from proofglass.raters.inputs.sheet import File, cells_of, flagged, table_of

MONKEY_IDS = ("Respondent ID", "RespondentID")
_OWN_COLUMNS = re.compile(
    r"id|(start|end|recorded) ?date|(start|completion|last modified) time|timestamp|status|ip ?address|progress"
    r"|duration \(in seconds\)|finished|(response|respondent|collector) ?id|recipient.*|external ?reference"
    r"|location ?(latitude|longitude|accuracy)|distribution ?channel|(user ?)?language|e ?mail( address)?"
    r"|(user|first |last )?name|custom data( \d+)?|quiz feedback"
)
_QUALTRICS_EXTRAS = re.compile(r"q [a-z].*|sc\d+|.* (do( .*)?|(first|last) click|page submit|click count)")
_QUALTRICS_STATUS = dict.fromkeys(
    ["0", "4", "16", "32", "ip address", "normal", "imported", "offline", "ex"], False
) | dict.fromkeys(
    [
        *(
            "1",
            "2",
            "8",
            "9",
            "12",
            "17",
            "40",
            "survey preview",
            "survey test",
            "spam",
            "survey preview spam",
        ),
        *("imported spam", "offline survey preview", "ex spam"),
    ],
    True,
)
_UNANSWERED = "-99"


@dataclass(frozen=True, eq=False)
class Question(Candidate):
    """A column of a form. Its `name` becomes the item's id."""

    text: str
    column: str


@dataclass(frozen=True, kw_only=True)
class Form:
    questions: list[Question]
    keep: np.ndarray
    """The rows that are responses, and count."""
    about: Table
    response_id: str | None = None
    """The column of ids that no other form's responses have."""
    is_export: bool = True


def read_form(file: File) -> Form | None:
    """Return a survey tool's export, or None if the table is not one."""
    table = file.table
    if table.has("ResponseId") and table.has("StartDate"):
        return _qualtrics(file)
    if table.columns[:2] == ["V1", "V2"] and loose(cells_of(table, "V1")[0]) == "responseid":
        return _legacy_qualtrics(file)
    if loose(table.columns[0]) in map(loose, MONKEY_IDS) and not cells_of(table, table.columns[0])[0]:
        return _survey_monkey(file)
    if any("ImportId" in cell for cell in cells_of(table, table.columns[0])[:2]):
        raise file.refusal("this Qualtrics export lacks StartDate or ResponseId", "Export all fields")
    times = [Candidate(name, cells_of(table, name)[:20]).is_time for name in table.columns[:3]]
    names_raters = sum(map(bool, map(headers.slot_of, table.columns))) > len(table.columns) / 3
    asks = sum(map(headers.asks_a_question, table.columns)) > len(table.columns) / 2
    is_google = (times[0] or (asks and table.has("Timestamp"))) and not (
        names_raters or headers.column(table, ["id", "text"])
    )
    is_microsoft = table.has("Completion time") or (times[1:] == [True, True] and _has_addresses(table))
    return replace(plain_form(table), is_export=True) if is_google or is_microsoft else None


def _has_addresses(table: Table) -> bool:
    return any(re.search("@|^anon", fold(cells_of(table, name)[0])) for name in table.columns[3:4])


def plain_form(table: Table) -> Form:
    questions = [Question(name, cells_of(table, name), name, name) for name in _asked(table.columns)]
    return Form(questions=questions, keep=np.ones(len(table), dtype=bool), about=table, is_export=False)


def _asked(names: Iterable[str]) -> list[str]:
    return [name for name in names if not _OWN_COLUMNS.fullmatch(loose(name))]


def _qualtrics(file: File) -> Form:
    """Under the header come the questions' wording and, in CSV, their import ids. Users often delete either."""
    table = file.table
    headers.refuse_misspelt(table.name, "header", table.columns, ["Status"])
    starts = cells_of(table, "StartDate")[:2]
    extra = [row for row, cell in enumerate(starts) if "ImportId" in cell or not re.search(r"\d", cell)]
    imports = next((row for row in extra if "{" in starts[row] or "}" in starts[row]), None)
    wording = next((row for row in extra if row != imports), None)
    keep = ~np.isin(np.arange(len(table)), extra)
    questions = []
    for name in _asked(table.columns):
        cells = cells_of(table, name)
        # Embedded data, such as a participant's id, has its own name for an import id.
        is_embedded = (
            imports is not None and cells[imports] == f'{{"ImportId":"{name}"}}' and "QID" not in name
        )
        if not (is_embedded or _QUALTRICS_EXTRAS.fullmatch(loose(name))):
            text = name if wording is None else tidy(cells[wording]) or name
            questions.append(Question(name, np.where(cells == _UNANSWERED, "", cells), text, name))
    if table.has("Status"):
        keep &= file.without(flagged(table, "Status", _QUALTRICS_STATUS, keep), "previews, tests or spam")
    return Form(questions=questions, keep=keep, about=table, response_id=table.find("ResponseId"))


def _legacy_qualtrics(file: File) -> Form:
    """The fixed columns are V1 to V10, and their names are in the second row."""
    table = file.table
    columns = {name: cells_of(table, name) for name in table.columns}
    renamed = {cells[0] if re.fullmatch(r"V\d+", name) else name: cells for name, cells in columns.items()}
    for unused in ("ResponseSet", "ExternalDataReference", "EmailAddress"):
        renamed.pop(unused, None)
    form = _qualtrics(replace(file, table=table_of(renamed, table.name)))
    return replace(form, response_id="V1")


def _survey_monkey(file: File) -> Form:
    """A second header row names a question's parts, and a question's name stands only over the first of them."""
    table, keep = file.table, np.arange(len(file.table)) > 0
    blocks: list[tuple[str, list[Question]]] = []
    for name in table.columns:
        if not (blocks and re.fullmatch(r"column \d+|Unnamed: \d+", name)):
            blocks.append((name, []))
        cells = cells_of(table, name)
        blocks[-1][1].append(Question(tidy(cells[0]), np.where(keep, cells, ""), "", name))
    for title, parts in blocks:
        if len(parts) > 1 and not parts[0].name:
            raise table.error(0, title, "the two header rows do not line up", "Download the export again")
    asked = _asked(title for title, _ in blocks)
    questions = [own for title, parts in blocks if title in asked for own in _monkey_questions(title, parts)]
    columns = {name: cells_of(table, name) for name in table.columns} | {
        own.name: own.cells for own in questions
    }
    return Form(
        questions=questions, keep=keep, about=table_of(columns, table.name), response_id=table.columns[0]
    )


def _monkey_questions(title: str, parts: list[Question]) -> Iterator[Question]:
    """An expanded export gives each option a column. Those of one question, or one row of a matrix, are joined."""
    rows: dict[str, list[Question]] = {}
    is_expanded = len(parts) > 1 and all(len(own.answers) <= 1 or "other" in fold(own.name) for own in parts)
    is_expanded &= any((own.cells[1:] == "").any() for own in parts)
    for own in parts:
        row = own.name.rpartition(" - ")[0] if is_expanded else own.name
        rows.setdefault("" if row in ("Response", "Open-Ended Response") else row, []).append(own)
    for row, options in rows.items():
        cells = [ticked(filter(None, boxes)) for boxes in zip(*(own.cells for own in options), strict=True)]
        text = f"{title} [{row}]" if row else title
        yield Question(text, np.array(cells, dtype=object), text, options[0].column)
