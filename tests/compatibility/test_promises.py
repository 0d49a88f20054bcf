"""What was released keeps working: public names, and stored runs. Add to these files, and never change them.

The stored runs hold generated data, but for some of the UCI handwritten digits (Alpaydin and Kaynak, CC BY 4.0).
"""

import inspect
import json
import pkgutil
import re
import zipfile
from pathlib import Path

import jsonschema
import pytest
import typer

import proofglass
from proofglass.cli import app
from proofglass.core.files import sha256
from proofglass.registry import METHODS

HERE = Path(__file__).parent
STORED = sorted(HERE.glob("runs/*.zip"))
WITH_TORCH = (
    "proofglass.features",
    "proofglass.audit.suffix",
    "proofglass.repair",
    "proofglass.models.patch",
)


def pins(pattern):
    lines = (line.split() for line in (HERE / "public.txt").read_text().splitlines())
    return [pytest.param(name, parts, id=name) for name, *parts in lines if re.fullmatch(pattern, name)]


@pytest.mark.parametrize(("name", "pinned"), pins(r"proofglass\..*"))
def test_a_python_name_keeps_its_parameters(name, pinned):
    if name.startswith(WITH_TORCH):
        pytest.importorskip("torch")
    thing = pkgutil.resolve_name(name)
    assert callable(thing) or isinstance(thing, property)
    parameters = inspect.signature(thing).parameters.values() if pinned else ()
    kept = {p.name for p in parameters if p.kind in (p.POSITIONAL_OR_KEYWORD, p.KEYWORD_ONLY)}
    kept |= {f"{k}:{p.name}" for k, p in enumerate(parameters) if p.kind is p.POSITIONAL_OR_KEYWORD}
    assert set(pinned) <= kept


@pytest.mark.parametrize(("name", "pinned"), pins(r"proofglass(/.*)?"))
def test_a_command_keeps_its_flags(name, pinned):
    command = typer.main.get_command(app)
    for word in name.split("/")[1:]:
        command = command.get_command(typer.Context(command), word)
    assert set(pinned) <= {flag for p in command.params for flag in (*p.opts, *p.secondary_opts)}


def test_every_method_has_a_stored_run():
    assert set(METHODS) <= {path.name.split("-")[0] for path in STORED}


@pytest.mark.parametrize("archive", STORED, ids=lambda path: path.stem)
def test_a_stored_run_opens_whole_and_verifies(archive, tmp_path, cli, monkeypatch):
    zipfile.ZipFile(archive).extractall(tmp_path)
    monkeypatch.chdir(tmp_path)  # The suffix audit names its models by relative paths.
    folder = tmp_path / "run"
    stored, run = json.loads((folder / "result.json").read_text()), proofglass.load(folder)
    jsonschema.validate(stored, json.loads(cli("schema").out))
    assert json.loads(run.to_json())["claims"] == stored["claims"]
    assert all(run.arrow(name).num_columns for name in run.table_names)
    assert cli("report", folder, "--out", tmp_path / "report.html").status == 0
    assert all(sha256(folder / name) == digest for name, digest in run.files.items() if name != "report.html")
    found = proofglass.verify(folder)
    assert not found.failures
    if any("pip install" in why for why in found.unchecked):
        pytest.skip(f"opens whole, but verifying it needs an extra: {found.unchecked[0]}")
    if run.method == "features":  # The model of these runs is not stored.
        assert "there is no such folder" in found.unchecked[0]
    else:
        assert [why for why in found.unchecked if "has been corrected since" not in why] == []
        # These state nothing but intervals that have been corrected. Their values are still compared.
        assert found.checked or archive.stem in ("market-validate", "raters-analyze", "raters-judge")
