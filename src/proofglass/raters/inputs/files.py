"""Open what the user gave as ratings: tables, zipped downloads, and collections."""

import csv
import io
import os
import tempfile
import zipfile
import zlib
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from pathlib import Path, PurePosixPath

from proofglass.core.errors import InputError
from proofglass.core.names import matches, tidy
from proofglass.core.tables import Table, TableSource, read_table
from proofglass.core.text import MIB, read_text
from proofglass.raters.inputs.crowd import VERDICTS
from proofglass.raters.inputs.forms import MONKEY_IDS
from proofglass.raters.inputs.sheet import table_of
from proofglass.raters.options import RatingsSource

_TABLES = (".csv", ".tsv", ".json", ".jsonl", ".xlsx", ".parquet")
_MOST_UNZIPPED = 1024 * MIB


def path_of(source: TableSource) -> Path | None:
    if isinstance(source, Table):
        return source.path
    return Path(os.path.expanduser(source)) if isinstance(source, str | os.PathLike) else None


def by_owner(given: RatingsSource) -> dict[str, TableSource]:
    """Return each source under the name that its rater gets, if no column gives one."""
    if isinstance(given, Mapping):
        sources, names = list(given.values()), [str(name) for name in given]
    else:
        sources = list(given) if isinstance(given, list | tuple) else [given]
        names = _names([path_of(source) for source in sources])
    if not sources:
        raise InputError("ratings", "", "there are none", "Give a table")
    paths = Counter(path.resolve() for source in sources if (path := path_of(source)))
    for path in (path for path, count in paths.items() if count > 1):
        raise InputError(path, "", "this file is given twice", "Give it once")
    return dict(zip(names, sources, strict=True))


def _names(paths: Sequence[Path | PurePosixPath | None]) -> list[str]:
    """Name files by their stems, or where those are alike by their folders, or else by their order."""
    numbers = [f"rater {position}" for position in range(1, len(paths) + 1)]
    stems = [PurePosixPath(path.name.removesuffix(".gz")).stem if path else "" for path in paths]
    folders = [path.parent.name if path else "" for path in paths]
    return next(names for names in (stems, folders, numbers) if all(names) and len(set(names)) == len(names))


def open_tables(owner: str, source: TableSource) -> Iterator[tuple[str, Table]]:
    """Yield a source's table, or those in a zip file, each with its owner."""
    path = path_of(source)
    if isinstance(source, Table) or path is None:
        yield owner, read_table(source, name="the ratings")
    elif path.suffix.lower() == ".zip":
        yield from _unzipped(path)
    else:
        yield owner, _read_file(path)


def _read_file(path: Path) -> Table:
    try:
        table = read_table(path, omissible=VERDICTS)
    except InputError as error:
        if error.args[1] != "header":
            raise
        if (repaired := _under_sparse_header(path) or _with_repeats_numbered(path)) is None:
            raise
        return repaired
    skipped = any("above the header" in note for note in table.notes)
    return (_under_sparse_header(path) if skipped else None) or table


def _under_sparse_header(path: Path) -> Table | None:
    """SurveyMonkey's first row is mostly empty, and passes for a title unless it is asked for."""
    for name in MONKEY_IDS:
        try:
            return read_table(path, expect=[name])
        except InputError:
            continue
    return None


def _with_repeats_numbered(path: Path) -> Table | None:
    """A form that asks one question under each of its pictures gives all those columns one name."""
    try:
        names, *rows = (
            row for row in csv.reader(io.StringIO(read_text(path)), strict=True) if "".join(row).strip()
        )
    except (InputError, csv.Error, ValueError):
        return None
    if not any(matches(name, names) for name in ("Timestamp", *MONKEY_IDS)) or {len(row) for row in rows} != {
        len(names)
    }:
        return None
    names = list(map(tidy, names))
    counts, seen, columns = Counter(names), Counter[str](), {}
    for position, (name, cells) in enumerate(zip(names, zip(*rows, strict=True), strict=True), 1):
        seen[name] += 1
        numbered = f"{name} {seen[name]}" if counts[name] > 1 else name
        columns[numbered if name else f"column {position}"] = cells
    return replace(table_of(columns, str(path)), path=path) if len(columns) == len(names) else None


def _unzipped(path: Path) -> Iterator[tuple[str, Table]]:
    try:
        with zipfile.ZipFile(path) as archive, tempfile.TemporaryDirectory() as folder:
            members = [
                member
                for member in archive.infolist()
                if member.filename.lower().endswith(_TABLES) and PurePosixPath(member.filename).name[0] != "."
            ]
            if not members or sum(member.file_size for member in members) > _MOST_UNZIPPED:
                problem = f"it holds no table, or more than the limit of {_MOST_UNZIPPED // MIB:,} MiB"
                raise InputError(path, "", problem, "Unpack it, and give the files that hold ratings")
            owners = _names([PurePosixPath(member.filename) for member in members])
            for owner, member in zip(owners, members, strict=True):
                name, copy = f"{path}/{member.filename}", Path(folder, f"table{Path(member.filename).suffix}")
                copy.write_bytes(content := archive.read(member))
                try:
                    if content.strip() not in (b"", b"[]"):  # doccano writes a file for idle members too.
                        yield owner, replace(_read_file(copy), name=name, path=path)
                except InputError as error:
                    raise InputError(name, *error.args[1:]) from None
    except FileNotFoundError:
        raise InputError(path, "", "there is no such file", "Check the name and the folder") from None
    except (zipfile.BadZipFile, zlib.error, RuntimeError, EOFError, OSError) as error:
        raise InputError(path, "", f"it cannot be unpacked ({error})", "Unpack it yourself") from None
