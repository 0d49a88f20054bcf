"""Work out how a text file separates and quotes its cells, and where its header is."""

import re
from collections.abc import Sequence
from dataclasses import dataclass

import pyarrow as pa
import pyarrow.compute as pc

from proofglass.core.errors import InputError
from proofglass.core.hints import current_hints
from proofglass.core.tables._layout import SAMPLE_ROWS, count_expected, filled, find_header, hinted_header
from proofglass.core.tables._limits import MAX_COLUMNS, check_shape

SEPARATORS = {"\t": "tab", ",": "comma", ";": "semicolon", "|": "pipe"}
ONE_COLUMN = "\x1f"
"""A separator that text does not use, under which every line is one cell."""
_QUOTED = rb'"(?:[^"]++|"")*+"'
_SAMPLE_CELLS = 100_000


@dataclass(frozen=True, slots=True)
class TextRecord:
    """The cells of one row, the line on which it starts and the offset at which the next one does."""

    cells: list[str]
    line: int
    end: int


@dataclass(frozen=True, slots=True)
class TextLayout:
    """The top of a file under one choice of separator."""

    separator: str
    above: list[TextRecord]
    header: TextRecord
    body: list[TextRecord]

    @property
    def regularity(self) -> float:
        """The share of rows that are as wide as the header, trailing separators aside."""
        width = len(self.header.cells)
        fitting = [
            len(row.cells) >= filled(self.header.cells) and not filled(row.cells[width:]) for row in self.body
        ]
        return sum(fitting) / len(fitting) if fitting else 0.5


def find_layout(data: bytes, source: str, expect: Sequence[str]) -> TextLayout:
    """Choose the separator under which the file is a regular table."""
    declared = re.match(rb'"?sep=([\t -/:-@|~^])"?[,;\t]*\n', data)
    stated = current_hints().get("separator") or (declared and declared[1].decode())
    start = declared.end() if declared else 0
    plain = _layout(data, start, stated or ONE_COLUMN, source, expect)
    if plain is None:
        if line := hinted_header():
            raise InputError(source, f"line {line}", "there is no header here", "Correct --read header_line")
        raise InputError(source, "", "the file is empty", "Give a header and at least one row")
    if stated:
        return plain
    layouts = [
        layout
        for separator in SEPARATORS
        if separator.encode() in data
        and (layout := _layout(data, start, separator, source, expect))
        and len(layout.header.cells) > 1
        and (not layout.above or layout.regularity > 0.5)
    ]

    def merit(layout: TextLayout) -> tuple[int, float, int, bool]:
        found = count_expected(layout.header.cells, expect)
        return found, layout.regularity, -layout.header.line, layout.separator == "\t"

    layouts.sort(key=merit, reverse=True)
    if not layouts or merit(plain)[0] > merit(layouts[0])[0]:
        return plain
    if len(layouts) > 1 and merit(layouts[0]) == merit(layouts[1]):
        first, second = (SEPARATORS[layout.separator] for layout in layouts[:2])
        problem = f"the cells could be separated by {first}s or by {second}s"
        mend = f"Pass --read separator={first} or --read separator={second}"
        raise InputError(source, f"line {layouts[0].header.line}", problem, mend)
    return layouts[0]


def _layout(data: bytes, start: int, separator: str, source: str, expect: Sequence[str]) -> TextLayout | None:
    line = 2 if start else 1
    if hinted := hinted_header():
        skipped = re.compile(rb"(?:[^\n]*+\n){%d}+" % (hinted - 1)).match(data)
        if not skipped:
            return None
        start, line = skipped.end(), hinted
    else:
        blank = re.compile(rb"\n*+").match(data, start)
        assert blank
        start, line = blank.end(), line + blank.end() - start
    records = sample_records(data, start, line, separator, source)
    rows = [record.cells for record in records]
    at = (0 if rows and filled(rows[0]) else None) if hinted else find_header(rows, expect)
    if at is None:
        return None
    above, body = ([row for row in part if filled(row.cells)] for part in (records[:at], records[at + 1 :]))
    return TextLayout(separator, above, records[at], body)


def sample_records(data: bytes, start: int, line: int, separator: str, source: str) -> list[TextRecord]:
    """Split the first rows into cells, leniently, since titles follow no rules.

    The csv module would do, but it gives no offsets and its limit on cell size is global.
    """
    sep = re.escape(separator).encode()
    cell = re.compile(rb"(?:%b(%b)%b|([^%b\n]*+))(%b|\n|\Z)" % (_pad(sep), _QUOTED, _pad(sep), sep, sep))
    records: list[TextRecord] = []
    cells: list[str] = []
    budget = _SAMPLE_CELLS
    for match in cell.finditer(data, start):
        quoted, bare, ending = match.groups()
        cells.append((quoted[1:-1].replace(b'""', b'"') if quoted else bare).decode())
        if len(cells) > MAX_COLUMNS and not records:
            check_shape(source, 0, len(cells))
        if ending in (b"\n", b"") or len(cells) > MAX_COLUMNS:
            records.append(TextRecord(cells, line, match.end()))
            line += data.count(b"\n", start, match.end())
            start, budget, cells = match.end(), budget - len(cells), []
            if len(records) == SAMPLE_ROWS or budget < 0 or start == len(data):
                break
    return records


def _pad(sep: bytes) -> bytes:
    return b"" if sep.endswith(b" ") else b" *+"


def mend_quotes(data: bytes, start: int, separator: str, source: str) -> tuple[bytes, int, bool]:
    """Return data whose quotes Arrow will read correctly, where its rows start, and whether quotes count.

    Arrow accepts a quote that is never closed, and silently takes the following rows into that cell.
    """
    if data.find(b'"', start) < 0:
        return data, start, True
    sep = b"\\x%02x" % ord(separator)
    bare = (
        rb'[^"%b\n][^%b\n]*' % (sep, sep) if separator == " " else rb' *(?:[^ "%b\n][^%b\n]*)?' % (sep, sep)
    )
    cell = rb'(?:"(?:[^"]|"")*"|%b|)' % bare
    whole = pa.array([memoryview(data)[start:]], pa.large_binary())
    if pc.match_substring_regex(whole, (rb"\A(?:%b[%b\n])*%b\z" % (cell, sep, cell)).decode())[0].as_py():
        return data, start, True
    pad = _pad(separator.encode())
    opening = rb'(?<![^%b\n])%b(?:(%b)%b(?![^%b\n])|")' % (sep, pad, _QUOTED, pad, sep)
    fault = next((match for match in re.compile(opening).finditer(data, start) if not match[1]), None)
    if fault is None:
        return re.sub(opening, rb"\1", data[start:]), 0, True
    if separator == "\t":
        return data, start, False
    line = data.count(b"\n", 0, fault.start()) + 1
    problem = "a cell opens with a quote but does not end with one"
    raise InputError(
        source, f"line {line}", problem, 'Close the quote, and write a quote inside a cell as ""'
    )
