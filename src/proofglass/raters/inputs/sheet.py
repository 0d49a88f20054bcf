"""The ratings that one file holds, and the steps that every layout takes to get them."""

import json
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Literal, NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from proofglass.core.errors import InputError, shown, some_shown, suggest
from proofglass.core.names import fold, loose, matches, split_pairs
from proofglass.core.tables import Table, read_table, reading
from proofglass.raters.inputs.columns import Candidate
from proofglass.raters.inputs.headers import column, is_bookkeeping
from proofglass.raters.options import Design, names_in


@dataclass(frozen=True, kw_only=True)
class File:
    """A table of ratings, and what the user said of it."""

    table: Table
    design: Design
    owner: str | None = None
    """If it is one of several, the name that its rater gets when no column gives one."""
    reserved: Sequence[str] = ()
    """Columns that other options name."""
    notes: list[str] = field(default_factory=list)

    def is_free(self, name: str) -> bool:
        """Whether no option gives this column another use."""
        names = [*self.table.columns, *(own.removeprefix("rater_") for own in self.table.columns)]
        design = self.design
        used = [*names_in(design.by, names), *split_pairs("--where", design.where, names), design.topic or ""]
        return loose(name) not in map(loose, [*used, *self.reserved])

    def without_question(self) -> "File":
        return replace(self, design=replace(self.design, question=None))

    def refusal(self, problem: str, mend: str) -> InputError:
        return InputError(self.table.name, "", problem, mend)

    def note_unread(self, names: Sequence[str], kind: str) -> None:
        """The names of a frame's other columns stay out of the run, like their cells."""
        if names:
            which = f": {some_shown(names)}" if self.table.path else ""
            self.notes.append(f"Columns that are not {kind} were left out ({len(names):,}){which}.")

    def without(self, unwanted: np.ndarray, what: str) -> np.ndarray:
        """Return the mask of the other rows, and note how many these are."""
        if unwanted.any():
            self.notes.append(f"Rows that are {what} were left out ({unwanted.sum():,}).")
        return ~unwanted


@dataclass(frozen=True, kw_only=True)
class Sheet:
    """The answers to one question. Each array has an entry for each answer."""

    table: Table
    rows: np.ndarray
    columns: np.ndarray
    items: np.ndarray
    raters: np.ndarray
    answers: np.ndarray
    question: str = ""
    row_is: Literal["rating", "item", "rater"] = "rating"
    about: Table
    """The table's rows with the columns that may describe an item or a rater."""
    texts: Mapping[str, str] = field(default_factory=dict)
    """What each item shows, if its id is the file's own and may mean another item in another file."""
    from_a_form: bool = False
    """Whether a platform wrote the cells, so that N/A is an answer that somebody chose."""
    unnamed_columns: bool = False
    """Whether nothing in their names says that the columns are raters."""
    plain: bool = False
    """Whether the columns have the names that the manual gives first, so that nothing had to be recognised."""

    def error(self, answer: int, problem: str, mend: str) -> InputError:
        return self.table.error(int(self.rows[answer]), self.columns[answer], problem, mend)


class Answer(NamedTuple):
    row: int
    column: str | None
    rater: str
    question: str
    value: object


def cells_of(table: Table, *names: str) -> np.ndarray:
    """Return a column's cells without the spaces around them, or those of several columns joined."""
    parts = [_stripped(table, name) for name in names]
    if len(parts) == 1:
        return parts[0]
    return np.array([" | ".join(row) * any(row) for row in zip(*parts, strict=True)], dtype=object)


def _stripped(table: Table, name: str) -> np.ndarray:
    cells = table.keeping([name]).to_arrow() if table.path else None
    if cells is not None and cells.schema[0].type == pa.string() and not cells.schema[0].metadata:
        # Text that seldom repeats is quicker to take as it is than to sort into its spellings.
        return pc.utf8_trim_whitespace(cells[0]).fill_null("").to_numpy()
    return np.fromiter(map(str.strip, table.texts(name, allow_missing=True)), object, len(table))


def numbered(count: int) -> np.ndarray:
    return np.array([str(row) for row in range(1, count + 1)], dtype=object)


def table_of(columns: Mapping[str, Sequence[str] | np.ndarray | pa.Array], name: str) -> Table:
    """Return a table of texts that were read before, so that no row is taken for totals."""
    with reading(totals="keep"):
        return read_table(
            pa.table({key: pa.array(cells, pa.string()) for key, cells in columns.items()}), name=name
        )


def flagged(
    table: Table, name: str, meanings: Mapping[str, bool], rows: np.ndarray | bool = True
) -> np.ndarray:
    """Return what each cell of a column of statuses means. One that is not known is an error in these rows."""
    codes, labels = table.categories(name)
    found = [fold(label).removesuffix(".0") for label in [*labels, ""]]
    unknown = np.array([label not in meanings for label in found])[codes] & rows
    if unknown.any():
        row = int(unknown.argmax())
        label = found[codes[row]]
        raise table.error(
            row, name, f"{shown(label)} is not known here", suggest(label, filter(None, meanings))
        )
    return np.array([meanings.get(label, False) for label in found])[codes]


def refuse_twin(table: Table, name: str) -> None:
    """Refuse a record that misspells a key. Its answer would land in a column of its own, and be lost."""
    twins = (other for other in table.columns if abs(len(other) - len(name)) == 1 and is_slip(name, other))
    for other in twins:
        own, theirs = cells_of(table, name) != "", cells_of(table, other) != ""
        if theirs.any() and not (own & theirs).any():
            raise table.error(
                int(theirs.argmax()), other, f"elsewhere this is {shown(name)}", "Spell them alike"
            )


def is_slip(first: str, second: str) -> bool:
    """Whether one name is the other less a letter."""
    short, long = sorted((first, second), key=len)
    return any(long[:at] + long[at + 1 :] == short and not long[at].isdigit() for at in range(len(long)))


def choose(file: File, questions: Sequence[str]) -> str:
    """Return the question that was asked for, or the only one."""
    wanted = file.design.question
    found = matches(wanted, questions) if wanted else questions
    if len(found) == 1:
        return found[0]
    if wanted:
        raise file.refusal(f"it has no question {shown(wanted)}", suggest(wanted, questions))
    raise unclear_question(file, questions)


def unclear_question(file: File, questions: Sequence[str]) -> InputError:
    if not questions:
        return file.refusal("it has no ratings", "Export the answers too")
    return file.refusal(f"it has several questions: {some_shown(questions)}", "Choose one with --question")


def choose_rated(file: File, questions: Mapping[str, Sequence[str] | np.ndarray]) -> str:
    """Choose among questions with these answers. One for comments counts only if it is asked for."""
    rated = [
        name
        for name, cells in questions.items()
        if not is_bookkeeping(name) and not Candidate(name, np.asarray(cells, dtype=object)).is_prose
    ]
    return choose(file, rated if rated and not file.design.question else list(questions))


def gather(file: File, items: np.ndarray, answers: Iterable[Answer], *, about: Table | None = None) -> Sheet:
    """Return the sheet of a platform's export. `items` has the item of each row."""
    questions: dict[str, list[Answer]] = {}
    spellings: dict[str, str] = {}
    for answer in answers:
        if answer.value not in (None, "", "{}", [], {}):
            questions.setdefault(spellings.setdefault(fold(answer.question), answer.question), []).append(
                answer
            )
    cells = {name: [_as_cell(answer.value) for answer in own] for name, own in questions.items()}
    question = choose_rated(file, cells)
    rows, columns, raters, _, _ = zip(*questions[question], strict=True)
    about = about or file.table
    return Sheet(
        table=file.table,
        rows=np.array(rows),
        columns=np.array(columns, dtype=object),
        items=items[list(rows)],
        raters=np.array(raters, dtype=object),
        answers=np.array(cells[question], dtype=object),
        question=question,
        about=about,
        texts=texts_by_item(file, about, items),
        from_a_form=True,
    )


def _as_cell(value: object) -> str:
    return value.strip() if isinstance(value, str) else json.dumps(value, ensure_ascii=False, default=str)


def texts_by_item(file: File, table: Table, items: np.ndarray) -> dict[str, str]:
    """Return what is needed to tell whether several files give their items the same ids."""
    name = column(table, ["text", "filename", "image"])
    if file.owner is None or name is None or file.design.item_column:
        return {}
    return {item: fold(text) for item, text in zip(items, cells_of(table, name), strict=True) if text}


def stacked(columns: Sequence[Candidate], keep: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Return the row, the position among `columns` and the cell of each answer in a grid."""
    rows = [np.flatnonzero(keep & (own.cells != "")) for own in columns]
    answers = [own.cells[filled] for own, filled in zip(columns, rows, strict=True)]
    return (
        np.concatenate(rows),
        np.repeat(np.arange(len(rows)), list(map(len, rows))),
        np.concatenate(answers),
    )
