"""The promises of docs/architecture.md, tried on a copy of the source."""

import json
import os
import re
import shutil
import subprocess
import sys
import zipfile
from pathlib import Path

import pytest

from proofglass import registry
from proofglass.cli.reference import reference
from proofglass.cli.reference_python import python_reference

ROOT = Path(__file__).parents[1]
BLOCKS = re.findall(r"```python\n(.*?)```", (ROOT / "docs/architecture.md").read_text(), re.DOTALL)
ROOMS = {"__init__", "api", "options", "model", "inputs", "solve", "findings", "sections", "checker", "demo"}
REMEDY = "python -m proofglass.cli.reference docs makes it"


@pytest.fixture
def source(tmp_path):
    return Path(shutil.copytree(ROOT / "src/proofglass", tmp_path / "src/proofglass"))


def python(source, *words):
    environment = {**os.environ, "PYTHONPATH": str(source.parent), "COLUMNS": "200"}
    return subprocess.run(
        [sys.executable, *words], cwd=source.parents[1], env=environment, capture_output=True, text=True
    )


def test_a_new_method_needs_its_folder_and_one_line(source, tmp_path):
    line, *files = BLOCKS
    listing = source / "registry.py"
    listing.write_text(listing.read_text().replace("METHODS = {\n", f"METHODS = {{\n{line}", 1))
    for block in files:
        path = source / block.partition("\n")[0].removeprefix("# ")
        path.parent.mkdir(exist_ok=True)
        path.write_text(block)

    def run(line):
        return python(source, "-m", "proofglass", *line.split())

    (tmp_path / "people.csv").write_text("name,town\nAda,Leeds\nBo,\nCy,\n")
    assert "--list-first" in run("blanks count --help").stdout
    done = run("blanks count people.csv --column town --out run --json")
    result = json.loads(done.stdout)
    assert (result["claims"][0]["value"], result["settings"]) == (2, {"column": "town", "list_first": 10})
    assert "Of 3 rows, 2 are empty." in (tmp_path / "run/report.html").read_text()
    assert run("verify run").returncode == 0
    listed = python(source, "-c", "from proofglass.cli.reference import reference; print(reference())")
    assert "## blanks count" in listed.stdout

    step = '[[step]]\nname = "s"\ncommand = "blanks count"\narguments = ["people.csv"]\noptions.column = "town"\n'
    for requirement, status in (("empty.max = 2", 0), ("empty.max = 1", 1), ("emty.max = 1", 2)):
        (tmp_path / "plan.toml").write_text(f"{step}require.{requirement}\n")
        assert run("run plan.toml --out dossier").returncode == status

    result["claims"][0]["text"] = "Of 3 rows, none is empty."
    (tmp_path / "forged").mkdir()
    shutil.copytree(tmp_path / "run", tmp_path / "forged", dirs_exist_ok=True)
    (tmp_path / "forged/result.json").write_text(json.dumps(result))
    assert run("verify forged").returncode == 1

    findings = source / "blanks/findings.py"
    findings.write_text(findings.read_text().replace("Of {rows}", "Among {rows}"))
    done = run("verify run")
    assert (done.returncode, "only by its hash" in done.stdout, "Among 3 rows" in done.stdout) == (
        0,
        True,
        True,
    )


REWORDED = """
import pathlib, sys
import proofglass
from proofglass.core import blocks, claims, findings

def rewording(kind, *names):
    original = kind.__init__
    def reworded(self, **given):
        for name in names & given.keys():
            old = given[name]
            given[name] = f"Now: {old}" if isinstance(old, str) else [f"Now: {text}" for text in old]
        original(self, **given)
    kind.__init__ = reworded

for kind in (claims.Proved, claims.Measured, claims.Unknown):
    rewording(kind, "text", "reason", "remedy", "assumptions", "how")
rewording(findings.Findings, "title", "warnings")
for folder in sorted(pathlib.Path("stored").glob("*/run")):
    print(folder.parent.name, *proofglass.verify(folder).failures, sep="\\t")
"""


def test_rewording_every_claim_breaks_no_stored_run(source, tmp_path):
    archives = sorted(ROOT.glob("tests/compatibility/runs/*.zip"), key=lambda path: path.stem)
    for archive in archives:
        zipfile.ZipFile(archive).extractall(tmp_path / "stored" / archive.stem)
    done = python(source, "-c", REWORDED)
    assert done.stdout.splitlines() == [archive.stem for archive in archives], done.stderr


@pytest.mark.parametrize("method", registry.METHODS)
def test_every_method_has_the_same_rooms(method):
    folder = ROOT / "src" / registry.METHODS[method].package.replace(".", "/")
    rooms = {
        path.stem for path in folder.iterdir() if path.suffix == ".py" or (path / "__init__.py").exists()
    }
    assert {"api", "findings", "checker", "demo"} <= rooms <= ROOMS


def test_the_list_of_python_names_is_current():
    pytest.importorskip("torch")
    assert (ROOT / "docs/python.md").read_text() == python_reference(), REMEDY


def test_the_reference_is_current():
    assert (ROOT / "docs/reference.md").read_text() == reference(), REMEDY
