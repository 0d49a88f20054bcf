"""Read CSV and its relatives."""

import re
from collections.abc import Sequence

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray
from pyarrow import csv

from proofglass.core.errors import InputError, counted
from proofglass.core.names import loose
from proofglass.core.tables._column import Column, per_row
from proofglass.core.tables._dialect import TextLayout, find_layout, mend_quotes
from proofglass.core.tables._layout import Draft, check_header, filled, trim
from proofglass.core.tables._limits import check_shape
from proofglass.core.text import MIB

_BLOCK = 16 * MIB


def read_delimited(data: bytes, source: str, expect: Sequence[str], omissible: Sequence[str] = ()) -> Draft:
    """Read UTF-8 text with Unix line ends. Every cell stays text."""
    layout = find_layout(data, source, expect)
    if omissible and layout.above:
        # Over short rows, the true header can pass for a title.
        other = find_layout(data, source, omissible)
        if other.header.line < layout.header.line and _ends_with(other.header.cells, omissible):
            layout = other
    header = layout.header
    check_header(source, f"line {header.line}", header.line, header.cells, expect)
    names = _names(layout)
    first_line = data.count(b"\n", 0, header.end) + 1
    line_count = data.count(b"\n", header.end) + (not data.endswith(b"\n"))
    check_shape(source, line_count, len(names))
    notes = [f"Skipped {counted(len(layout.above), 'line')} above the header."] if layout.above else []
    if not layout.body and not data[header.end :].strip():
        return Draft(names, [Column.of([]) for _ in names])
    data, start, quoted = mend_quotes(data, header.end, layout.separator, source)
    if not quoted:
        notes.append("Quotes were read as ordinary characters, since they do not enclose whole cells.")
    if omissible and _ends_with(names, omissible):
        data, start = _fill_short_rows(data[start:], layout.separator, quoted, len(names), len(omissible)), 0

    skipped: list[int] = []
    ragged: list[csv.InvalidRow] = []

    def on_ragged_row(row: csv.InvalidRow) -> str:
        if not ragged and row.text.replace(layout.separator, "").strip():
            ragged.append(row)
        if len(ragged) and row.number > ragged[0].number + 1000:
            return "error"
        skipped.append(row.number - 1)
        return "skip"

    keys = [str(position) for position in range(len(names))]
    options = {
        # One thread, because only then does Arrow number the rows that it rejects.
        "read_options": csv.ReadOptions(column_names=keys, use_threads=False, block_size=_BLOCK),
        "parse_options": csv.ParseOptions(
            delimiter=layout.separator,
            quote_char='"' if quoted else False,
            newlines_in_values=True,
            ignore_empty_lines=False,
            invalid_row_handler=on_ragged_row,
        ),
        "convert_options": csv.ConvertOptions(
            column_types={key: _storage(layout, int(key)) for key in keys}, check_utf8=False
        ),
    }
    try:
        parsed = csv.read_csv(pa.BufferReader(pa.py_buffer(data).slice(start)), **options)
    except pa.ArrowInvalid:
        if not ragged:
            problem = f"a row is longer than the limit of {_BLOCK // MIB} MiB"
            raise InputError(source, "", problem, "Shorten it, or save the table as Parquet") from None
    if ragged:
        raise _ragged_error(source, layout, ragged[0], data, start, first_line)
    columns = [Column(column) for column in parsed.unify_dictionaries().columns]
    lines = first_line + np.delete(np.arange(len(parsed) + len(skipped), dtype=np.int32), skipped)
    if len(parsed) + len(skipped) != line_count:
        breaks = sum(_line_breaks(column) for column in columns)
        lines += np.cumsum(breaks) - breaks
    titles = [" ".join(record.cells) for record in layout.above]
    doubt_points = layout.separator == ";"
    return trim(Draft(names, columns, lines, "line", notes, doubt_points=doubt_points, titles=titles))


def _names(layout: TextLayout) -> list[str]:
    """Fit the header to the rows, where only one of the two ends with a separator."""
    names = layout.header.cells
    row = layout.body[0].cells if layout.body else names
    if filled(row[len(names) :]) or filled(names[len(row) :]):
        return names
    return (names + [""] * len(row))[: len(row)]


def _ends_with(names: Sequence[str], last: Sequence[str]) -> bool:
    return list(map(loose, names[-len(last) :])) == list(map(loose, last))


def _fill_short_rows(body: bytes, separator: str, quoted: bool, width: int, omissible: int) -> bytes:
    """Add empty cells to the rows that lack only some of the last `omissible` ones."""
    sep = separator.encode()
    # Blanking what is quoted leaves only the separators and line ends that count, each in its place.
    bare = body
    if quoted:
        cell = rb'(?<![^%b\n])"(?:[^"]++|"")*+"' % re.escape(sep)
        bare = re.sub(cell, lambda match: match[0] if match[0] == b'""' else b"x" * len(match[0]), body)
    lines = bare.split(b"\n")
    lacking = [width - 1 - line.count(sep) for line in lines]
    has_full_rows, rows, start = 0 in lacking, [], 0
    for line, count in zip(lines, lacking, strict=True):
        # Among full rows, one that is short and yet ends in an empty cell has lost a separator further left.
        shifted = has_full_rows and count < omissible and line.removesuffix(b'""').endswith(sep)
        rows.append(body[start : start + len(line)] + sep * count * (count <= omissible and not shifted))
        start += len(line) + 1
    return b"\n".join(rows)


def _storage(layout: TextLayout, position: int) -> pa.DataType:
    """Choose dictionary encoding where cells repeat. Elsewhere it costs time and saves nothing."""
    cells = [row.cells[position] for row in layout.body if position < len(row.cells)]
    return pa.dictionary(pa.int32(), pa.string()) if len(set(cells)) < 0.7 * len(cells) else pa.string()


def _line_breaks(column: Column) -> NDArray[np.int32]:
    entries, rows = column.entries()
    return per_row(pc.count_substring(entries, "\n").fill_null(0).to_numpy(), rows)


def _ragged_error(
    source: str, layout: TextLayout, row: csv.InvalidRow, data: bytes, start: int, first_line: int
) -> InputError:
    # Arrow counts rows, not lines. The row's own text gives the line, searching from the earliest possible.
    breaks = np.flatnonzero(np.frombuffer(data, np.uint8, offset=start) == ord("\n"))
    earliest = start + int(breaks[row.number - 2]) if row.number > 1 else None
    text = b"\n" + row.text.encode()
    offset = -1 if earliest is None else data.find(text + b"\n", earliest)
    if earliest is not None and offset < 0:
        offset = data.rfind(text)
    line = first_line + data.count(b"\n", start, offset + 1)
    cells, header = counted(row.actual_columns, "cell"), layout.header
    problem = f"it has {cells}, but the header on line {header.line} has {len(header.cells)}"
    if row.expected_columns != len(header.cells):
        problem = f"it has {cells}, but line {layout.body[0].line} has {row.expected_columns}"
    if row.actual_columns > row.expected_columns:
        mend = "Put quotes around a cell that holds the separator"
    else:
        mend = "Add the missing cells, or remove the line if it is a note or was cut short"
    return InputError(
        source, f"line {line}", problem, f"{mend}. If the header is elsewhere, pass --read header_line=N"
    )
