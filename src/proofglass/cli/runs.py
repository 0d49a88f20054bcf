"""Commands that work on a run of any method."""

import dataclasses
import json
from enum import StrEnum
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Annotated

import typer

from proofglass import registry
from proofglass.cli.common import Exit
from proofglass.core.errors import InputError
from proofglass.core.names import split_pairs

app = typer.Typer()

Folder = Annotated[Path, typer.Argument(metavar="DIR", help="A run folder.")]


class SheetFormat(StrEnum):
    CSV = "csv"
    XLSX = "xlsx"


@app.command()
def verify(
    folder: Annotated[Path, typer.Argument(metavar="DIR", help="A run folder, or a packed file.")],
    inputs: Annotated[
        list[str] | None, typer.Option("--input", metavar="NAME=PATH", help="Where a moved input is now.")
    ] = None,
    device: Annotated[
        str | None, typer.Option(metavar="NAME", help="Where a model runs again: cpu, cuda or mps.")
    ] = None,
    as_json: Annotated[bool, typer.Option("--json", help="Print the findings as JSON.")] = False,
) -> None:
    """Recompute every claim of a run from its evidence."""
    from proofglass.cli.summary import print_verification

    found = registry.verify(folder, inputs=split_pairs("--input", inputs), device=device)
    if as_json:
        print(json.dumps({"format": 1, "ok": found.ok, **dataclasses.asdict(found)}, indent=2))
    else:
        print_verification(found)
    raise typer.Exit(Exit.FAILED if found.failures else Exit.INCOMPLETE if found.unchecked else Exit.DONE)


@app.command()
def report(
    folder: Folder,
    out: Annotated[
        Path | None, typer.Option(metavar="FILE", help="Write the page here, and leave the run as it is.")
    ] = None,
) -> None:
    """Draw a run's report again."""
    from proofglass.core.deliveries import deliver
    from proofglass.core.record import REPORT
    from proofglass.core.run import load, redraw

    if out is None:
        out = redraw(folder).folder / REPORT
    elif out.suffix.lower() in (".html", ".htm"):
        run = load(folder)
        with TemporaryDirectory() as drafts:
            Path(drafts, REPORT).write_bytes(run.html().encode())
            deliver(run.folder, {out: Path(drafts, REPORT)})
    else:
        raise InputError(out, "", "a report is one HTML file", "Give a name that ends in .html")
    print(f"Report: {out}")


@app.command()
def export(
    folder: Folder,
    kind: Annotated[
        SheetFormat | None,
        typer.Option(
            "--format",
            metavar="CHOICE",
            help="csv or xlsx. Default: xlsx if --out ends in .xlsx, otherwise csv.",
        ),
    ] = None,
    out: Annotated[
        Path | None,
        typer.Option(metavar="PATH", help="A folder for CSV, a file for xlsx. Default: export/ in the run."),
    ] = None,
    tables: Annotated[
        list[str] | None, typer.Option("--table", metavar="NAME", help="Only this table. Repeatable.")
    ] = None,
) -> None:
    """Write a run's claims and tables for a spreadsheet."""
    from proofglass.core.claims import claims_table
    from proofglass.core.export import export_tables
    from proofglass.core.run import load

    run = load(folder)
    chosen = {} if tables else {"claims": claims_table(run.claims)}
    chosen |= {name: run.arrow(name) for name in tables or run.table_names}
    if kind is SheetFormat.XLSX or (kind is None and out is not None and out.suffix.lower() == ".xlsx"):
        target = out or run.folder / "export"
        written = export_tables(
            chosen, target if target.suffix else target / "result.xlsx", "xlsx", run.folder
        )
    else:
        written = export_tables(chosen, out or run.folder / "export", "csv", run.folder)
    print("\n".join(map(str, written)))


@app.command()
def schema() -> None:
    """Print the JSON Schema of result.json."""
    from proofglass.core.record import Record

    dialect = {"$schema": "https://json-schema.org/draft/2020-12/schema"}
    print(json.dumps(dialect | Record.model_json_schema(mode="serialization"), indent=2))
