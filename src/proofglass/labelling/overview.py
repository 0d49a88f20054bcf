"""A collection for its owner: the progress in a terminal, and everything in files."""

import shutil
from dataclasses import dataclass
from pathlib import Path
from tempfile import TemporaryDirectory

import pandas as pd

from proofglass.core.errors import InputError, counted, printable, shown, suggest
from proofglass.core.export import export_tables
from proofglass.core.files import replacing
from proofglass.labelling.records import Records

_MOST_ITEMS = 20


@dataclass(frozen=True, kw_only=True, repr=False)
class Progress:
    """`raters` and `items` count how far each is. `answers` are those that stand."""

    raters: pd.DataFrame
    items: pd.DataFrame
    answers: pd.DataFrame
    rater: str | None = None
    """The one rater that it is about, if any."""

    def __repr__(self) -> str:
        if self.rater is not None:
            return f"{_printed(self.raters)}\n\n{_printed(self.answers.drop(columns='rater'))}"
        rated, skipped, left = (int(self.raters[state].sum()) for state in ("rated", "skipped", "left"))
        summary = f"Over {counted(len(self.raters), 'rater')}, items rated: {rated:,}; skipped: {skipped:,}"
        summary += "." if self.raters.left.isna().all() else f"; left: {left:,}."
        fewest = self.items.sort_values("rated", kind="stable")[:_MOST_ITEMS]
        rest = len(self.items) - len(fewest)
        more = f"\nAnd {counted(rest, 'item')} with as many ratings or more. `raters export` lists all."
        return f"{summary}\n\n{_printed(self.raters)}\n\n{_printed(fewest)}{more if rest else ''}"


def _printed(table: pd.DataFrame) -> str:
    cells = table.astype(object).where(table.notna(), "-")
    return printable(cells.to_string(index=False)) if len(table) else "No answers yet."


def progress_of(records: Records, rater: str | None) -> Progress:
    if rater is not None and rater not in records.raters:
        raise InputError("--rater", "", f"there is no rater {shown(rater)}", suggest(rater, records.raters))
    tables = (records if rater is None else records.of(rater)).tables()
    return Progress(
        rater=rater, **{name: tables[name].to_pandas() for name in ("raters", "items", "answers")}
    )


def export(records: Records, out: Path, table: str | None) -> Path:
    """Write one table as a CSV file, or all as a workbook or a folder of CSV files."""
    if out.exists() and not (out.is_dir() and not any(out.iterdir())):
        raise InputError(out, "", "this exists already", "Move or delete it, or choose another --out")
    suffix, tables = out.suffix.lower(), records.tables()
    if suffix not in (".csv", ".xlsx", ""):
        raise InputError(
            out, "", f"{shown(suffix)} is not a format", "Name a .csv or .xlsx file, or a folder"
        )
    if name := table or ("answers" if suffix == ".csv" else None):
        tables = {name: tables[name]}
    with TemporaryDirectory() as folder:
        scratch = Path(folder)
        if suffix == ".csv":
            (draft,) = export_tables(tables, scratch, "csv", scratch)
            with replacing(out) as temporary:
                shutil.copyfile(draft, temporary)
        else:
            export_tables(tables, out, "xlsx" if suffix else "csv", scratch)
    return out
