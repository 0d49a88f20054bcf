"""Read one sheet of an xlsx workbook."""

import copy
import io
import re
import warnings
import zipfile
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import lru_cache
from itertools import islice
from typing import Any

import numpy as np

from proofglass.core.errors import InputError, counted, shown, suggest
from proofglass.core.hints import current_hints
from proofglass.core.names import matches
from proofglass.core.tables import _layout as layout
from proofglass.core.tables._column import Column, as_text
from proofglass.core.tables._limits import MAX_OBJECT_CELLS, MAX_WORKBOOK_BYTES, check_shape
from proofglass.core.tables._units import common_unit, unit_name
from proofglass.core.text import MIB

_UNCOMPUTED = re.compile(
    rb'<c r="(\w+)"(?![^<>]*t="str")[^<>]*+><f\b[^<>]*+>[^<]*+</f>(?:<v ?/>|<v></v>)?</c>'
)
_XML_START = re.compile(rb"[\0\s\xef\xbb\xbf\xfe\xff]*+<")
_ESCAPE = re.compile(r"_x(00[01][0-9A-F]|005F|FFF[EF])_")
_CURRENCY = re.compile(r'\[\$([^\]-]+)|"\s*([A-Z]{3})\s*"|(?<!\[)([A-Z]{0,2}[$€£¥₹₩₽])')


@dataclass(frozen=True, slots=True)
class _Money:
    """A number whose currency stands only in the cell's format."""

    value: float
    sign: str

    def __str__(self) -> str:
        return as_text(self.value)


def read_workbook(data: bytes, source: str, expect: Sequence[str]) -> layout.Draft:
    """Read the values that the spreadsheet last showed. No formula is evaluated."""
    import openpyxl

    try:
        with warnings.catch_warnings(), zipfile.ZipFile(io.BytesIO(data)) as archive:
            warnings.simplefilter("ignore")  # They concern styles and extensions, which we do not read.
            _check_archive(archive, source)
            book = openpyxl.load_workbook(io.BytesIO(data), read_only=True, data_only=True, keep_links=False)
            sheet, notes = _choose_sheet(book.worksheets, source, expect)
            if formula := _UNCOMPUTED.search(archive.read(sheet._worksheet_path)):
                place = f"sheet {shown(sheet.title)}, cell {formula[1].decode()}"
                mend = "Open the file in a spreadsheet program and save it again"
                raise InputError(source, place, "the formula has no saved result", mend)
            rows = list(_rows(sheet, source))
    except InputError:
        raise
    except Exception as error:  # A damaged archive makes openpyxl raise errors of almost any type.
        problem = "this is not an xlsx workbook, or it is damaged"
        raise InputError(
            source, "", problem, "Save it again as xlsx or CSV, or unpack it if it is a zip"
        ) from error
    return _draft(rows, f"sheet {shown(sheet.title)}, row", notes, source, expect)


def _check_archive(archive: zipfile.ZipFile, source: str) -> None:
    if sum(member.file_size for member in archive.infolist()) > MAX_WORKBOOK_BYTES:
        problem = f"it unpacks to more than the limit of {MAX_WORKBOOK_BYTES // MIB} MiB"
        raise InputError(source, "", problem, "Save the sheet as CSV")
    for member in archive.infolist():
        if member.compress_type not in (zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED):
            raise zipfile.BadZipFile("a compression method that xlsx does not use")
        # zipfile would unpack all of an understated member before cutting it, so ask for one byte more.
        probe = copy.copy(member)
        probe.file_size += 1
        with archive.open(probe) as stream:
            content = stream.read(probe.file_size)
        if len(content) > member.file_size:
            raise zipfile.BadZipFile("a member is larger than declared")
        if _XML_START.match(content) and b"<!ENTITY" in content.replace(b"\0", b""):
            raise InputError(
                source, "", "it defines XML entities", "Save it again from a spreadsheet program"
            )


def _choose_sheet(sheets: Sequence[Any], source: str, expect: Sequence[str]) -> tuple[Any, list[str]]:
    by_title = {sheet.title: sheet for sheet in sheets}
    if wanted := current_hints().get("sheet"):
        if len(found := matches(wanted, list(by_title))) != 1:
            raise InputError(source, "", f"there is no sheet {shown(wanted)}", suggest(wanted, by_title))
        return by_title[found[0]], []
    tops = {sheet.title: _top(_rows(sheet, source)) for sheet in sheets if sheet.sheet_state == "visible"}
    used = [title for title, top in tops.items() if any(map(layout.filled, top))]
    fitting = [
        title
        for title in used
        if any(layout.count_expected(row, expect) == len(set(expect)) for row in tops[title])
    ]
    # A sheet of notes has a single column.
    wide = [title for title in fitting or used if max(map(layout.filled, tops[title])) > 1]
    choices = wide or fitting or used
    if not choices:
        raise InputError(source, "", "no visible sheet holds data", "Give a header and at least one row")
    if len(choices) > 1:
        problem = f"the table could be on any of the sheets {', '.join(map(shown, choices))}"
        raise InputError(source, "", problem, f"Name one, as in --read sheet={shown(choices[0])}")
    notes = [f"Read the sheet {shown(choices[0])}, the only one that fits."] if len(used) > 1 else []
    return by_title[choices[0]], notes


def _rows(sheet: Any, source: str) -> Iterator[list[Any]]:
    sheet.reset_dimensions()  # Some programs declare a wrong size, which would cut the table short.
    width = 0
    for count, cells in enumerate(sheet.iter_rows(), 1):
        width = max(width, len(cells))
        check_shape(source, count, width, max_cells=MAX_OBJECT_CELLS)
        if count > 2**20:
            raise ValueError("more rows than the format allows")
        yield [_value(cell) for cell in cells]


def _value(cell: Any) -> Any:
    value = cell.value
    if isinstance(value, str):
        return _ESCAPE.sub(lambda match: chr(int(match[1], 16)), value) if value.strip() else None
    if type(value) is int and re.fullmatch("00+", cell.number_format):
        return str(value).zfill(len(cell.number_format))  # The sheet shows 7 as the id 007.
    if type(value) in (int, float) and (sign := _sign_in(cell.number_format)):
        return _Money(value, sign)
    return value


@lru_cache(maxsize=256)
def _sign_in(number_format: str) -> str:
    found = _CURRENCY.search(number_format)
    return "".join(found.groups("")) if found else ""


def _column(cells: list[Any]) -> Column:
    """Spell out currencies where they differ, so that their amounts are never taken for one kind."""
    units = {unit_name(sign) for sign in {cell.sign for cell in cells if isinstance(cell, _Money)}}
    if any(common_unit(first, second) is None for first in units for second in units):
        cells = [f"{cell.sign}{cell.value:.2f}" if isinstance(cell, _Money) else cell for cell in cells]
    return Column.of([cell.value if isinstance(cell, _Money) else cell for cell in cells])


def _top(rows: Iterator[list[Any]]) -> list[list[str]]:
    return [[as_text(value) for value in row] for row in islice(rows, layout.SAMPLE_ROWS)]


def _draft(
    rows: list[list[Any]], unit: str, notes: list[str], source: str, expect: Sequence[str]
) -> layout.Draft:
    hinted = layout.hinted_header()
    at = hinted - 1 if hinted else layout.find_header(_top(iter(rows)), expect)
    if at is None or at >= len(rows) or all(value is None for value in rows[at]):
        place = f"{unit} {hinted or 1}"
        raise InputError(source, place, "there is no header here", "Pass --read header_line=N with its row")
    width = max(map(len, rows[at:]))
    names = [as_text(value) for value in rows[at]] + [""] * (width - len(rows[at]))
    layout.check_header(source, f"{unit} {at + 1}", at + 1, names, expect)
    above = [" ".join(map(as_text, row)) for row in rows[:at] if any(value is not None for value in row)]
    if above:
        notes.append(f"Skipped {counted(len(above), 'row')} above the header.")
    body = rows[at + 1 :]
    columns = [_column([row[n] if n < len(row) else None for row in body]) for n in range(width)]
    lines = np.arange(len(body)) + at + 2
    return layout.trim(layout.Draft(names, columns, lines, unit, notes, doubt_points=True, titles=above))
