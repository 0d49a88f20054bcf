"""Forging runs as a careful cheat would: afterwards every hash is brought up to date, and the page is drawn again."""

import contextlib
import json
import shutil
from pathlib import Path

import pyarrow as pa
import pyarrow.parquet as pq

from proofglass.core.files import sha256
from proofglass.core.run import redraw


def copy_run(run, destination):
    """Copy a run's folder, so that a test can alter the copy."""
    return Path(shutil.copytree(run.folder, destination))


def edit_result(folder, change=lambda result: None):
    """Apply `change` to the parsed result.json, and bring the hashes of the run's files up to date."""
    path = folder / "result.json"
    result = json.loads(path.read_text())
    change(result)
    result["files"] = {name: sha256(folder / name) for name in result["files"]}
    for record in result["inputs"].values():
        if record["kind"] != "named" and (folder / record["path"]).exists():
            record["sha256"] = sha256(folder / record["path"])
    path.write_text(json.dumps(result))
    if "report.html" in result["files"]:
        with contextlib.suppress(
            ValueError, LookupError, TypeError
        ):  # What cannot be drawn cannot be verified.
            redraw(folder)


def edit_claim(folder, id, **fields):
    edit_result(folder, lambda result: next(c for c in result["claims"] if c["id"] == id).update(fields))


def edit_table(folder, name, change):
    """Apply `change` to a table's rows, given as a list of dicts."""
    path = folder / "tables" / f"{name}.parquet"
    table = pq.read_table(path)
    rows = table.to_pylist()
    change(rows)
    pq.write_table(pa.Table.from_pylist(rows, schema=table.schema), path)
    edit_result(folder)


def edit_json(folder, name, change):
    """Apply `change` to a parsed JSON artefact."""
    content = json.loads((folder / name).read_text())
    change(content)
    (folder / name).write_text(json.dumps(content))
    edit_result(folder)
