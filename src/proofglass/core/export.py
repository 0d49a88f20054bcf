"""Write tables as CSV or xlsx for people to open in a spreadsheet. Text never becomes a formula."""

import codecs
import json
import math
import re
from collections.abc import Iterator, Mapping
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any, Literal

import pyarrow as pa
import pyarrow.compute as pc
from pyarrow import csv

from proofglass.core.deliveries import deliver
from proofglass.core.errors import InputError, shown

__all__ = ["export_tables"]

_SHEET_ROWS = 2**20 - 1
_SHEET_COLUMNS = 2**14
_CELL_LENGTH = 32_767
_SHEET_NAME_LENGTH = 31
# Leading apostrophes are part of the pattern so that removing one always restores the text.
_FORMULA = r"^'*([\t\r\n]|[\pZ\pC]*[=+\-@＝＋－＠])"
_NEGATIVE = r"^-(\d+\.?\d*|\.\d+)([eE][+-]?\d+)?$"
_NOT_IN_XML = re.compile("[\x00-\x08\x0b-\x1f\ufffe\uffff]|_(?=x[0-9A-Fa-f]{4})")
_NOT_IN_NAMES = re.compile(r"""[\x00-\x1f<>:"/\\|?*\[\]']|^[. ]|^(?=(?i:con|prn|aux|nul|com\d|lpt\d)$)""")


def export_tables(
    tables: Mapping[str, pa.Table], destination: Path, kind: Literal["csv", "xlsx"], run: Path
) -> list[Path]:
    """Write a CSV file per table into a folder, or a sheet per table into a workbook. Return the files.

    `run` is the folder that the tables come from.
    """
    if kind not in ("csv", "xlsx"):
        raise InputError(destination, "", f"{shown(kind)} is not a format", "Use csv or xlsx")
    if not tables:
        raise InputError(destination, "", "there is no table to export", "Choose a run that has tables")
    if destination.exists() and destination.is_dir() != (kind == "csv"):
        needed, found = ("folder", "file") if kind == "csv" else ("file", "folder")
        raise InputError(destination, "", f"this is a {found}", f"Name a {needed} for {kind}")
    with TemporaryDirectory() as scratch:
        if kind == "xlsx":
            drafts = {destination: Path(scratch, "book.xlsx")}
            _write_workbook(tables, drafts[destination], destination)
        else:
            taken: set[str] = set()
            files = [f"{_safe_name(name, 60, taken)}.csv" for name in tables]
            drafts = {destination / file: Path(scratch, file) for file in files}
            for table, draft in zip(tables.values(), drafts.values(), strict=True):
                _write_csv(table, draft)
        deliver(run, drafts)
    return list(drafts)


def _safe_name(name: str, length: int, taken: set[str]) -> str:
    """Return a name for a file or sheet that differs, even ignoring case, from those taken."""
    base = _NOT_IN_NAMES.sub("_", name) or "table"
    candidate, count = base[:length], 1
    while candidate.casefold() in taken:
        count += 1
        candidate = base[: length - len(f" ({count})")] + f" ({count})"
    taken.add(candidate.casefold())
    return candidate


def _flat(column: pa.ChunkedArray) -> pa.ChunkedArray:
    """Return numbers and booleans as they are, and everything else as text. Lists become JSON."""
    kind = column.type
    if pa.types.is_dictionary(kind):
        return _flat(column.cast(kind.value_type))
    if pa.types.is_floating(kind):
        return column.cast(pa.float64())
    if pa.types.is_integer(kind) or pa.types.is_boolean(kind):
        return column
    if kind in (pa.string(), pa.large_string()):
        return column.cast(pa.string())
    return pa.chunked_array([[_spell(value) for value in column.to_pylist()]], pa.string())


def _spell(value: Any) -> str | None:
    if isinstance(value, list | tuple | dict):
        return json.dumps(value, ensure_ascii=False, default=str)
    return None if value is None else str(value)


def _defused(texts: pa.ChunkedArray) -> pa.ChunkedArray:
    """Put an apostrophe before text that a spreadsheet would evaluate."""
    risky = pc.and_not(pc.match_substring_regex(texts, _FORMULA), pc.match_substring_regex(texts, _NEGATIVE))
    return pc.if_else(risky, pc.binary_join_element_wise("'", texts, ""), texts)


def undefused(text: str) -> str:
    """Return the text that a cell of an exported CSV file stands for."""
    is_defused = text.startswith("'") and pc.match_substring_regex(text, _FORMULA).as_py()
    return text[1:] if is_defused else text


def _write_csv(table: pa.Table, path: Path) -> None:
    names = _defused(pa.chunked_array([table.column_names], pa.string()))
    columns = [_defused(flat) if flat.type == pa.string() else flat for flat in map(_flat, table.columns)]
    texts = [names, *(column for column in columns if column.type == pa.string())]
    with path.open("wb") as file:
        # Excel needs the mark to recognise UTF-8. Plain ASCII goes without, as some programs trip on it.
        if not all(pc.all(pc.string_is_ascii(text), min_count=0).as_py() for text in texts):
            file.write(codecs.BOM_UTF8)
        csv.write_csv(pa.table(columns, names=names.to_pylist()), file)


def _write_workbook(tables: Mapping[str, pa.Table], draft: Path, path: Path) -> None:
    import openpyxl

    fitted = {name: _fit_cells(table) for name, table in tables.items()}
    for name, table in fitted.items():
        if table.num_columns > _SHEET_COLUMNS:
            problem = f"it has {table.num_columns:,} columns, and a sheet holds {_SHEET_COLUMNS:,}"
            raise InputError(path, f"table {shown(name)}", problem, "Export it as csv")
    book = openpyxl.Workbook(write_only=True)
    taken = {"history"}  # Excel reserves this name.
    contents = []
    for name, table in fitted.items():
        for start in range(0, max(len(table), 1), _SHEET_ROWS):
            title = _safe_name(name, _SHEET_NAME_LENGTH, taken)
            contents.append({"sheet": title, "table": name, "first row": start + 1})
            _write_sheet(book.create_sheet(title), table.slice(start, _SHEET_ROWS))
    if any(entry["sheet"] != entry["table"] for entry in contents):
        title = _safe_name("contents", _SHEET_NAME_LENGTH, taken)
        _write_sheet(book.create_sheet(title), pa.Table.from_pylist(contents))
    book.save(draft)


def _fit_cells(table: pa.Table) -> pa.Table:
    """Flatten the columns, and continue text that is too long for a cell in further columns."""
    names, columns = [], []
    for name, column in zip(table.column_names, map(_flat, table.columns), strict=True):
        parts = [column]
        # An escaped character takes seven places, so shorter text always fits.
        if column.type == pa.string() and (pc.max(pc.utf8_length(column)).as_py() or 0) > _CELL_LENGTH // 7:
            cells = [list(_pieces(text or "")) for text in column.to_pylist()]
            parts = [
                pa.array([pieces[n] if n < len(pieces) else None for pieces in cells], pa.string())
                for n in range(max(map(len, cells)))
            ]
        names += [f"{name} (part {n + 1})" if n else name for n in range(len(parts))]
        columns += parts
    return pa.table(columns, names=names)


def _pieces(text: str) -> Iterator[str]:
    start = 0
    while start < len(text):
        length = _CELL_LENGTH
        # Excel counts UTF-16 units, and openpyxl cuts a longer cell without a word.
        while len(_escaped(text[start : start + length]).encode("utf-16-le")) > 2 * _CELL_LENGTH:
            length = length * 3 // 4
        yield text[start : start + length]
        start += length


def _escaped(text: str) -> str:
    """Write the characters that XML cannot hold in the form that Excel reads back."""
    return _NOT_IN_XML.sub(lambda match: f"_x{ord(match[0]):04X}_", text)


def _write_sheet(sheet: Any, table: pa.Table) -> None:
    from openpyxl.cell import WriteOnlyCell

    def cell(value: str | float | None) -> Any:
        if value is None or isinstance(value, bool):
            return value
        # Excel has no infinity or NaN, and rounds whole numbers of more than 15 digits.
        is_number = not isinstance(value, str) and abs(value) < (
            math.inf if isinstance(value, float) else 1e15
        )
        # Numbers are spelled here because openpyxl would drop the 17th digit.
        written = WriteOnlyCell(sheet, _escaped(str(value)))
        written.data_type = "n" if is_number else "s"
        if not is_number and str(value).startswith(("=", "+", "-", "@")):
            written.quotePrefix = True  # It then stays text after being edited, too.
        return written

    sheet.freeze_panes = "A2"
    sheet.append([cell(name) for name in table.column_names])
    for batch in table.to_batches(max_chunksize=10_000):
        for row in zip(*(column.to_pylist() for column in batch.columns), strict=True):
            sheet.append([cell(value) for value in row])
