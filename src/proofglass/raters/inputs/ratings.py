"""The ratings of all the files that were given, as one."""

import unicodedata
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from proofglass.core.errors import InputError, refuse_unused, shown
from proofglass.core.names import tidy
from proofglass.core.tables import Table, TableSource, read_table
from proofglass.labelling import records, store
from proofglass.raters.inputs.cells import GAPS, NotARatingError, spell
from proofglass.raters.inputs.files import by_owner, open_tables, path_of
from proofglass.raters.inputs.layouts import read_sheet
from proofglass.raters.inputs.merging import fit_together
from proofglass.raters.inputs.sheet import Answer, File, Sheet, cells_of, gather, table_of
from proofglass.raters.options import Design, RatingsSource

EXTRACT_COLUMNS = ("item", "rater", "rating")


@dataclass(frozen=True, kw_only=True)
class Ratings:
    """The answers to one question. Each array has an entry for each answer, in the order of the sheets."""

    sheets: Sequence[Sheet]
    items: np.ndarray
    raters: np.ndarray
    answers: np.ndarray
    sources: dict[str, Path | None]
    """Under each owner, the file from which the ratings can be read again, if there is one."""
    notes: list[str]
    origin: Path | None = None
    """The collection that they were taken from, if any."""
    all_are_labels: bool = False
    """Whether the gaps were taken out before."""

    @property
    def name(self) -> str:
        return self.sheets[0].table.name if len(self.sheets) == 1 else "the ratings"

    def locate(self, answer: int) -> tuple[Sheet, int]:
        """Return an answer's sheet, and its position there."""
        for sheet in self.sheets:
            if answer < len(sheet.rows):
                break
            answer -= len(sheet.rows)
        return sheet, answer

    def error(self, answer: int, problem: str, mend: str) -> InputError:
        sheet, position = self.locate(answer)
        return sheet.error(position, problem, mend)

    def place(self, answer: int) -> str:
        """Say where an answer is, with the name of its file if there are several."""
        _, place, _, _ = self.error(answer, "", "").args
        name = Path(self.locate(answer)[0].table.name).name
        return place if len(self.sheets) == 1 else f"{name}, {place}"

    def about(self, names: Sequence[str]) -> tuple[Table, np.ndarray]:
        """Return a table with those of these columns that the files have, and each answer's row in it."""
        if len(self.sheets) == 1:
            return self.sheets[0].about, self.sheets[0].rows
        tables = [sheet.about for sheet in self.sheets]
        starts = np.cumsum([0, *map(len, tables)])
        columns = {
            name: np.concatenate(
                [cells_of(own, name) if own.has(name) else [""] * len(own) for own in tables]
            )
            for name in names
            if any(own.has(name) for own in tables)
        }
        table = table_of(
            {"file": np.repeat([Path(own.name).name for own in tables], np.diff(starts))} | columns, self.name
        )
        rows = np.concatenate([start + sheet.rows for start, sheet in zip(starts, self.sheets, strict=False)])
        return replace(table, path=tables[0].path), rows

    @property
    def columns(self) -> list[str]:
        return list(dict.fromkeys(name for sheet in self.sheets for name in sheet.about.columns))


def read_ratings(given: RatingsSource, design: Design, reserved: Sequence[str] = ()) -> Ratings:
    """Read every file. `reserved` names columns that hold no ratings, besides those that the design names."""
    sources = by_owner(given)
    opened = [entry for owner, source in sources.items() for entry in _opened(owner, source)]
    if not opened or len({owner for owner, _, _ in opened}) < len(opened):
        raise InputError(
            "ratings", "", "they hold no table, or two of one name", "Unpack them, and give the files"
        )
    sheets, notes = [], []
    for owner, table, was_collected in opened:
        file = File(table=table, design=design, owner=owner if len(opened) > 1 else None, reserved=reserved)
        sheets.append(_read_collection(file) if was_collected else read_sheet(file))
        # What the reader noticed in a frame's other columns must not reach the run.
        told = [note for note in table.notes if not note.startswith(("Column ", "The column "))]
        notes += [f"{Path(table.name).name}: {note}" for note in (*told, *file.notes)]
    sheets = [_spelled(sheet) for sheet in sheets]
    for sheet in sheets:
        _refuse_slips(sheet)
    if not any(len(sheet.rows) for sheet in sheets):
        raise InputError(sheets[0].table.name, "", "it has no ratings", "Export the answers too")
    sheets = fit_together([sheet for sheet in sheets if len(sheet.rows)], design)
    paths = {owner: None if is_collection(source) else path_of(source) for owner, source in sources.items()}
    origin = next(map(path_of, filter(is_collection, sources.values())), None)
    return replace(_joined(sheets, paths, notes), origin=origin)


def read_extract(path: Path, question: str | None = None) -> Ratings:
    """Read the ratings that a run stored, which are only those that it used: all, or those of one question."""
    table = read_table(path, expect=EXTRACT_COLUMNS)
    rows = np.arange(len(table))
    if question is not None:
        rows = rows[cells_of(table, "question") == question.strip()]
    items, raters, answers = (cells_of(table, name)[rows] for name in EXTRACT_COLUMNS)
    sheet = Sheet(
        table=table,
        rows=rows,
        columns=np.full(len(rows), "rating", dtype=object),
        items=items,
        raters=raters,
        answers=answers,
        about=replace(table, path=None),
    )
    return replace(_joined([sheet], {}, []), all_are_labels=True)


def _joined(sheets: list[Sheet], sources: dict[str, Path | None], notes: list[str]) -> Ratings:
    parts = zip(*((sheet.items, sheet.raters, sheet.answers) for sheet in sheets), strict=True)
    items, raters, answers = (np.concatenate(own) if len(own) > 1 else own[0] for own in parts)
    return Ratings(sheets=sheets, items=items, raters=raters, answers=answers, sources=sources, notes=notes)


def is_collection(source: TableSource) -> bool:
    path = path_of(source)
    return path is not None and bool(set(store.SUFFIXES).intersection(path.suffixes))


def _opened(owner: str, source: TableSource) -> Iterator[tuple[str, Table, bool]]:
    if not is_collection(source):
        yield from ((name, table, False) for name, table in open_tables(owner, source))
        return
    path = Path(str(path_of(source)))
    answers = records.read(path).answers
    if not (rows := [(own.item, own.rater, own.question, own.rating) for own in answers if own.rating]):
        raise InputError(path, "", "it has no ratings", "Collect some first")
    columns = dict(zip(("item", "rater", "question", "rating"), zip(*rows, strict=True), strict=True))
    yield owner, table_of(columns, str(path)), True


def _read_collection(file: File) -> Sheet:
    design = file.design
    refuse_unused(
        "on a collection",
        layout=design.layout,
        item_column=design.item_column,
        rater_column=design.rater_column,
        columns=design.columns,
    )
    items, raters, questions, answers = (cells_of(file.table, name) for name in file.table.columns)
    found = (Answer(row, None, raters[row], questions[row], answers[row]) for row in range(len(items)))
    return replace(gather(file, items, found, about=file.table.keeping(["item", "rater"])), plain=True)


def _matching(cells: np.ndarray, pattern: str) -> list[str]:
    """Return the distinct cells that match, in the order of the file."""
    texts = pa.array(cells, pa.large_string())
    return pc.unique(texts.filter(pc.match_substring_regex(texts, pattern))).to_pylist()


def _spelled(sheet: Sheet) -> Sheet:
    """Unwrap the answers that are JSON, and drop those that hold nothing."""
    spellings = {}
    for cell in _matching(sheet.answers, r"""^[\[{"']|[\]}]$"""):
        try:
            spellings[cell] = spell(cell)
        except NotARatingError as error:
            mend = "Export it again, or choose another --question"
            raise sheet.error(int((sheet.answers == cell).argmax()), f"{shown(cell)} {error}", mend) from None
    if all(cell == spelling for cell, spelling in spellings.items()):
        return sheet
    answers = np.array([spellings.get(cell, cell) for cell in sheet.answers], dtype=object)
    keep = answers != ""
    return replace(
        sheet,
        rows=sheet.rows[keep],
        columns=sheet.columns[keep],
        items=sheet.items[keep],
        raters=sheet.raters[keep],
        answers=answers[keep],
        plain=False,
    )


def _refuse_slips(sheet: Sheet) -> None:
    """A cell that lost its opening quote, or an id typed a little otherwise, would count as another."""
    ids = (set(sheet.items.tolist()), set(sheet.raters.tolist()))
    quoted = _matching(sheet.answers, '"$')
    answers = set(sheet.answers.tolist()) if quoted else set()
    for cells, distinct, odd in zip(
        (sheet.items, sheet.raters, sheet.answers), (*ids, answers), (*ids, quoted), strict=True
    ):
        for cell in sorted(odd):
            usual = tidy(unicodedata.normalize("NFKC", cell)).removesuffix('"').removesuffix(".")
            if usual != cell and usual in distinct:
                problem, mend = (
                    f"{shown(cell)} is nearly {shown(usual)}",
                    "Spell them alike, or clearly apart",
                )
            elif cell.lower() in GAPS | {"n/a", "null"}:
                problem, mend = f"{shown(cell)} is no id", "Fill it in, or remove the row"
            else:
                continue
            raise sheet.error(int((cells == cell).argmax()), problem, mend)
