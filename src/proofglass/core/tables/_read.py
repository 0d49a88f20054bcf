"""Recognise a table's format, read it and check its names."""

import os
import re
from collections.abc import Sequence
from pathlib import Path

from proofglass.core.errors import InputError, shown
from proofglass.core.hints import current_hints, note_reading
from proofglass.core.names import tidy
from proofglass.core.tables._column import Column
from proofglass.core.tables._delimited import read_delimited
from proofglass.core.tables._frames import read_frame, read_parquet
from proofglass.core.tables._layout import Draft
from proofglass.core.tables._limits import MAX_BYTES
from proofglass.core.tables._records import read_records
from proofglass.core.tables._table import Table
from proofglass.core.tables._totals import drop_totals
from proofglass.core.tables._workbook import read_workbook
from proofglass.core.text import decode, read_bytes
from proofglass.core.types import TableSource

_OTHER_FORMATS = {
    rb"\xd0\xcf\x11\xe0": "an old Excel file or one with a password",
    rb"%PDF-": "a PDF document",
    rb"\x80[\x02-\x05]": "a pickle, which could run code",
    rb"BZh\d1AY|\xfd7zXZ|\x28\xb5\x2f\xfd|7z\xbc\xaf": "compressed with something other than gzip",
    rb"(?i)\s*<(!doctype html|html|\?xml)": "a web page or XML",
    rb"version https://git-lfs": "a Git LFS pointer to a file that was not fetched",
}


def read_table(
    source: TableSource | Table,
    *,
    name: str = "the table",
    expect: Sequence[str] = (),
    omissible: Sequence[str] = (),
) -> Table:
    """Read a file or a frame. Messages call a file by its path and a frame by `name`.

    `expect` lists the columns that the caller needs. They help to find the header, and must exist.
    If a text file's header ends with the columns in `omissible`, its rows may stop short of them.
    """
    if isinstance(source, Table):
        table = source
    elif isinstance(source, str | os.PathLike):
        path = Path(os.path.expanduser(source))
        table = _finish(_read_file(path, expect, omissible), str(path), path)
        note_reading(path, table.notes)
    else:
        table = _finish(read_frame(source, name), name, None)
    for column in expect:
        table.find(column)
    return table


def _read_file(path: Path, expect: Sequence[str], omissible: Sequence[str]) -> Draft:
    """Choose the reader by content, since files are often saved under the wrong extension."""
    source = str(path)
    data = read_bytes(path, limit=MAX_BYTES)
    if data.startswith(b"PAR1") and (data.endswith(b"PAR1") or b"\0" in data):
        return read_parquet(data, source)
    if data.startswith(b"PK\x03\x04"):
        return read_workbook(data, source, expect)
    for signature, kind in _OTHER_FORMATS.items():
        if re.match(signature, data):
            raise InputError(source, "", f"this is {kind}", "Give CSV, xlsx, Parquet or JSON Lines")
    text, encoding = decode(data, source)
    data = text.encode()
    del text  # A large file is not held twice while it is parsed.
    if fence := re.match(rb"\s*+```\w*+(?=\n)", data):
        # Pasted from a web page. The line itself stays, so that line numbers hold.
        data = fence[0].count(b"\n") * b"\n" + data[fence.end() :].rstrip().removesuffix(b"```")
    named_json = path.name.lower().removesuffix(".gz").endswith((".json", ".jsonl", ".ndjson"))
    if re.match(rb"\s*+([\[{]|//)" if named_json else rb'\s*+\[?\s*+\{\s*+"', data):
        draft = read_records(data, source)
    else:
        draft = read_delimited(data, source, expect, omissible)
    if encoding == "cp1252" and "encoding" not in current_hints():
        draft.notes.append("The file is not UTF-8 and was read as cp1252. --read encoding=NAME changes that.")
    return draft


def _finish(draft: Draft, name: str, path: Path | None) -> Table:
    if not draft.columns or not len(draft.columns[0].data):
        raise InputError(name, "", "it has no rows of data", "Give a header and at least one row")
    if not draft.is_snapshot:
        drop_totals(draft, name)
    columns: dict[str, Column] = {}
    for position, (written, column) in enumerate(zip(draft.names, draft.columns, strict=True), 1):
        cleaned = tidy(written)
        if not cleaned:
            cleaned = f"column {position}"
            draft.notes.append(f"Column {position} has no name, and is called {shown(cleaned)}.")
        if cleaned in columns:
            raise InputError(
                name, "header", f"two columns are called {shown(cleaned)}", "Rename or remove one"
            )
        columns[cleaned] = column
    decimal = draft.decimal or current_hints().get("decimal")
    return Table(
        name,
        path,
        tuple(draft.notes),
        columns,
        draft.lines,
        draft.unit,
        decimal,
        draft.doubt_points,
        draft.titles,
    )
