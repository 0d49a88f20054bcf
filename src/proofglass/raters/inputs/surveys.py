"""Forms with a row for each respondent and a column for each item."""

import difflib
import re
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace

import numpy as np

from proofglass.core.errors import InputError, refuse_unused, shown, suggest
from proofglass.core.names import fold, loose, matches, tidy
from proofglass.raters.inputs import headers
from proofglass.raters.inputs.columns import Candidate, derived, pooled, scales
from proofglass.raters.inputs.forms import Form, Question
from proofglass.raters.inputs.sheet import File, Sheet, cells_of, numbered, stacked, unclear_question
from proofglass.raters.inputs.wide import unclear_columns
from proofglass.raters.options import names_in

_EMAILS = ("Email Address", "Email", "Username", "RecipientEmail")
_ABOUT_THE_RESPONDENT = re.compile(
    r"^(what|which|please|enter|select|state)\b.*\byour ([\w/]+ ){0,2}"
    r"(age|gender|sex|name|e-?mail|id|race|ethnicity|religion|education|country|region|language|occupation)\b"
    r"|^how old are you|^where do you live|^(do you|i) (consent|agree to (take part|participate))|^consent\b"
    r"|attention check|paying attention|^(total )?(score|points)$|^(points|feedback) - |\[(score|feedback)\]$"
)
_PROLIFIC_ID = re.compile(r"(?i)\bprolific p?id\b")
_NUMBER = re.compile(r"(?:\.(?=\d+$))?\d+")
_PARTS = re.compile(r"(.+?)(?: \[| - |: | [\"“])(.+)")


def read_survey(file: File, form: Form, rater: str | None) -> Sheet:
    refuse_unused(
        "on a survey, whose items are its columns; --columns names those", item_column=file.design.item_column
    )
    raters, naming = _respondents(file, form, rater)
    questions = [
        replace(own, cells=np.where(form.keep, own.cells, ""))
        for own in form.questions
        if own.name != naming and file.is_free(own.name)
    ]
    items = _items(file, questions)
    if not file.design.columns:
        file.note_unread([own.name for own in questions if own not in items], "rated items")
    rows, positions, answers = stacked(items, form.keep)
    return Sheet(
        table=file.table,
        rows=rows,
        columns=np.array([own.column for own in items], dtype=object)[positions],
        items=np.array([own.name for own in items], dtype=object)[positions],
        raters=raters[rows],
        answers=answers,
        row_is="rater",
        about=form.about,
        from_a_form=form.is_export,
    )


def _respondents(file: File, form: Form, rater: str | None) -> tuple[np.ndarray, str | None]:
    """Return who filled in each row, and the column that says so. Addresses are used only where they are needed."""
    table = file.table
    if form.is_export and not file.design.rater_column and rater in (None, *_EMAILS):
        rater = next((own.column for own in form.questions if _PROLIFIC_ID.search(own.text)), None)
    if rater is None and (name := headers.column(table, _EMAILS)):
        emails = cells_of(table, name)[form.keep]
        if all("@" in email for email in emails) and (file.owner or len(set(emails)) < len(emails)):
            rater = name
    if rater is None:
        name = form.response_id or headers.column(table, ["id"])
        ids = cells_of(table, name) if name else numbered(len(table))
        # Each form counts its own responses from 1.
        return (f"{file.owner} " + ids if file.owner and not form.response_id else ids), name
    raters = cells_of(table, rater)
    filled = raters[form.keep & (raters != "")]
    if len(set(filled)) < len(filled) * 2 / 3 and not file.design.layout:
        problem = f"most raters under {shown(rater)} have several rows, but no column names the item"
        raise file.refusal(
            problem, "Name it with --item-column, or pass --layout survey if the columns are items"
        )
    return raters, rater


def _items(file: File, questions: list[Question]) -> list[Question]:
    design = file.design
    if design.columns:
        refuse_unused("beside --columns", question=design.question)
        by_name = {own.name: own for own in questions}
        names = names_in(design.columns, by_name)
        return [by_name[_one(file, name, list(by_name))] for name in dict.fromkeys(names)]
    questions = [own for own in questions if own.answers and not own.is_time and not _is_aside(own)]
    summaries = derived(questions)
    questions = [own for own in questions if own not in summaries]
    if design.question:
        return _asking(file, questions, design.question)
    for stems in (_without_a_number, _without_numbers, _halves):
        if items := _series(file, questions, stems):
            return items
    return _on_one_scale(file, questions)


def _one(file: File, name: str, names: list[str]) -> str:
    if len(found := matches(name, names)) != 1:
        raise file.refusal(f"there is no question {shown(name)}", suggest(name, names))
    return found[0]


def _is_aside(question: Question) -> bool:
    text = question.text
    is_short = len(headers.words(text)) <= 3 and not re.search(r"\d|\?", text)
    named = is_short and (headers.is_bookkeeping(text) or headers.is_attribute(text))
    return named or bool(_ABOUT_THE_RESPONDENT.search(fold(text)))


def _asking(file: File, questions: list[Question], wanted: str) -> list[Question]:
    """Return the columns of a series with this stem, or failing that those whose wording holds these words."""
    key = loose(wanted.replace("#", ""))
    for stems in (_without_a_number, _without_numbers, _halves):
        found = [
            own for own in questions if key in (loose(stem.replace("#", "")) for stem in stems(own.text))
        ]
        if len(found) > 1:
            return found
    # A message shows a long question cut short, and it may be given back so.
    ending = "" if key.endswith("...") else r"(?!\w)"
    within = re.compile(rf"(?<!\w){re.escape(key.removesuffix('...'))}{ending}")
    found = [own for own in questions if within.search(loose(own.text)) or within.search(loose(own.name))]
    if len(found) < 2:
        problem = f"no two columns ask {shown(wanted)}"
        raise file.refusal(problem, "Give words that the items' columns share, or list them with --columns")
    return _items(file.without_question(), found)


def _without_a_number(text: str) -> Iterator[str]:
    """Forms number a repeated question from its second time on, so the first is its own stem."""
    numbers = list(_NUMBER.finditer(text))
    yield from (
        tidy(f"{text[: at.start()]}{'#' * (at.end() < len(text))}{text[at.end() :]}") for at in numbers
    )
    if not numbers or numbers[-1].end() < len(text):
        yield text


def _without_numbers(text: str) -> Iterator[str]:
    yield tidy(re.sub(r"\d+", "#", text))


def _halves(text: str) -> Iterator[str]:
    if match := _PARTS.fullmatch(text):
        yield from (match[1], match[2].removesuffix("]"))


def _series(file: File, questions: list[Question], stems: Callable[[str], Iterator[str]]) -> list[Question]:
    """Return the columns that ask one question of several items, if most columns are in such a series."""
    by_stem: dict[str, list[Question]] = {}
    for own in questions:
        for stem in dict.fromkeys(stems(own.text)):
            by_stem.setdefault(fold(stem), []).append(own)
    # Q1, Q2 and Q3 say nothing of what they ask.
    series = {
        stem: own
        for stem, own in by_stem.items()
        if len(own) > 1 and not re.fullmatch(r"(q|question)?\W*", stem)
    }
    prose = {own for columns in series.values() if pooled(columns).is_prose for own in columns}
    series = {stem: columns for stem, columns in series.items() if not prose.issuperset(columns)}
    members = {own for columns in series.values() for own in columns}
    if len(members) <= len([own for own in questions if own not in prose and not own.is_prose]) / 2:
        return []
    items = max(series.values(), key=len)
    if len(items) < len(members):
        raise unclear_question(file, sorted(series, key=lambda stem: -len(series[stem])))
    if len(grids := {next(_halves(own.text), None) for own in items}) == 1 and None not in grids:
        # A row of the same grid is an item, whatever it is called.
        items = [
            own
            for own in questions
            if next(_halves(own.text), None) in grids and (own in members or not own.is_prose)
        ]
        members = set(items)
    together = next((own for own in scales(questions) if members.intersection(own)), [])
    for own in (own for own in questions if own in together and own not in members):
        if _lies_among(own, items, questions) or difflib.get_close_matches(own.text, [items[0].text], 1, 0.7):
            raise _unclear(file, own, items)
    return items


def _on_one_scale(file: File, questions: list[Question]) -> list[Question]:
    found = scales(questions)
    if not found:
        raise unclear_columns(
            file, "no two columns look like items that were rated on one scale", [], "items"
        )
    if len(found) > 1 and len(found[1]) > min(3, len(found[0]) / 3):
        problem = f"{shown(found[0][0].name)} and {shown(found[1][0].name)} are on different scales"
        raise unclear_columns(file, problem, [], "items")
    items = [own for own in questions if own in found[0]]
    asking = [own for own in items if own.text.endswith("?") and re.search(r"\byour?\b", fold(own.text))]
    if 0 < len(asking) < len(items) / 4:
        raise _unclear(file, asking[0], [own for own in items if own not in asking])
    for own in (own for own in questions if own not in items and not own.is_prose):
        # An item on which all agree may share its one answer with no other.
        is_worded_so = (
            len(headers.words(own.text)) > 3
            or headers.words(own.text)[:1] == headers.words(items[0].text)[:1]
        )
        is_unanimous = len(own.answers) == 1 < own.answers.total() and is_worded_so
        if _lies_among(own, items, questions) or (is_unanimous and items[0].numbers is None):
            raise _unclear(file, own, items)
    return items


def _lies_among(own: Question, items: list[Question], questions: list[Question]) -> bool:
    return questions.index(items[0]) < questions.index(own) < questions.index(items[-1])


def _unclear(file: File, own: Question, items: Sequence[Candidate]) -> InputError:
    return unclear_columns(
        file, f"the column {shown(own.name)} may or may not be a rated item", items, "items"
    )
