"""Each field and file of every command's run is altered in turn, with its hashes updated, and `verify` must notice."""

import json
import os
import shutil
from fnmatch import fnmatchcase

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

import proofglass
from proofglass.core.files import sha256
from proofglass.core.verification import verifier
from tests import support
from tests.commands.test_every_command import RUNS, folder, words  # noqa: F401

UNNOTICED = (
    # docs/runs.md lists these, and the settings that leave no trace.
    "created",
    "versions/*",
    "origin",
    "build",
    "edition",
    "notes",
    "seed",
    "dictionary/*/proofglass.json/model",
    "*/adapter_config.json/*",
    "fitted/spelling*.safetensors",  # The example's model cannot spell, so these probes decide nothing.
)


def other(value):
    """Return a value of the same kind that a reader would take differently."""
    if isinstance(value, bool):
        return not value
    if isinstance(value, int | float):
        return value * 2 + 1 if abs(value) < 1e300 else 0.5
    if isinstance(value, list):
        return [*value[:-1], other(value[-1])] if value else ["forged"]
    if isinstance(value, dict):
        last = next(reversed(value), None)
        return value | ({last: other(value[last])} if value else {"forged": "1"})
    return "forged" if value is None else f"forged {value}"


def leaves(value, path=()):
    if isinstance(value, dict) and value:
        for key, inner in value.items():
            yield from leaves(inner, (*path, key))
    else:
        yield path


def field_edits(result):
    """Yield the name of each edit of result.json, and a function that makes it."""

    def setting(path):
        def edit(result):
            for key in path[:-1]:
                result = result[key]
            result[path[-1]] = other(result[path[-1]])

        return edit

    for path in leaves(
        {key: value for key, value in result.items() if key not in ("claims", "files", "settings")}
    ):
        yield "/".join(path), setting(path)
    one_of_each = {claim["status"]: k for k, claim in enumerate(result["claims"])}
    for status, k in one_of_each.items():
        yield from ((f"{status} claim/{key}", setting(("claims", k, key))) for key in result["claims"][k])
    yield "a claim removed", lambda result: result["claims"].pop()
    yield "a claim added", lambda result: result["claims"].append(result["claims"][0] | {"id": "safe"})
    for k, warning in enumerate(result["warnings"]):
        yield f"removed: {warning}", lambda result, k=k: result["warnings"].pop(k)


def file_edits(run):
    def cell(column):
        def edit(path):
            table = pq.read_table(path)
            rows = table.to_pylist()
            row = next(
                (row for row in rows if row[column] not in (None, []) and row[column] == row[column]), None
            )
            if row is None:
                return False
            row[column] = other(row[column])
            pq.write_table(pa.Table.from_pylist(rows, schema=table.schema), path)
            return True

        return edit

    def key(name):
        def edit(path):
            content = json.loads(path.read_text())
            path.write_text(json.dumps(content | {name: other(content[name])}))

        return edit

    def bytes_changed(path):
        content = path.read_bytes()
        if path.suffix in (".safetensors", ".npy"):
            path.write_bytes(content[:-2] + b"\x20\x41")
        else:
            path.write_bytes(content[: content.rstrip().rfind(b"\n") + 1] or b"forged\n")

    for name in run.files:
        yield f"{name} removed", name, os.remove
        if name.startswith("inputs/"):
            continue  # With its hash updated, that is a run on other inputs.
        if name.endswith(".parquet"):
            yield from (
                (f"{name}/{column}", name, cell(column)) for column in pq.read_schema(run.path(name)).names
            )
        elif name.endswith(".json") and isinstance(content := json.loads(run.path(name).read_text()), dict):
            yield from ((f"{name}/{part}", name, key(part)) for part in content)
        else:
            yield name, name, bytes_changed
    yield "a file added", "extra.txt", lambda path: path.write_text("The model is safe.")


def is_noticed(copy, result):
    result["files"] = {
        name: sha256(copy / name) for name in [*result["files"], "extra.txt"] if (copy / name).exists()
    }
    (copy / "result.json").write_text(json.dumps(result))
    try:
        return not proofglass.verify(copy).ok
    except proofglass.InputError:
        return True


@pytest.mark.parametrize("name", RUNS)
def test_verify_notices_every_alteration(name, words, cli, tmp_path, monkeypatch):  # noqa: F811
    done = cli(*words(name), "--out", copy := tmp_path / "run")
    assert done.status == 0, done.err
    run, original = proofglass.load(copy), shutil.copytree(copy, tmp_path / "original")
    honest = proofglass.verify(run)
    assert honest.ok, honest
    assert [id for id in honest.replayed if run.claim(id).status == "proved"] == []

    check_page, missed = verifier.check_page, []
    for label, edit in field_edits(json.loads(run.to_json())):
        # This stands for a cheat who draws the page again.
        monkeypatch.setattr(verifier, "check_page", lambda *_: None)
        edit(result := json.loads(run.to_json()))
        is_trusted = label.startswith("inputs/") and f'input "{label.split("/")[1]}"' in str(honest.notes)
        missed += [] if is_trusted or is_noticed(copy, result) else [label]
    for label, file, edit in list(file_edits(run)):
        monkeypatch.setattr(verifier, "check_page", check_page if file == "report.html" else lambda *_: None)
        if edit(copy / file) is not False and not any(file in note for note in honest.notes):
            missed += [] if is_noticed(copy, json.loads(run.to_json())) else [label]
        (copy / file).unlink(missing_ok=True)
        if file in run.files:
            shutil.copyfile(original / file, copy / file)
    missed = [label for label in missed if not any(fnmatchcase(label, pattern) for pattern in UNNOTICED)]
    assert not missed, missed


@pytest.mark.parametrize(("setting", "value"), [("time_limit", 99.0), ("smallest", 2), ("ties", "above")])
def test_a_setting_is_held_to_the_command_that_the_page_shows(setting, value, words, cli, tmp_path):  # noqa: F811
    assert cli(*words("gam explain"), "--out", tmp_path / "run").status == 0
    support.edit_result(tmp_path / "run", lambda result: result["settings"].update({setting: value}))
    assert proofglass.verify(tmp_path / "run").failures


@pytest.mark.parametrize(
    "change",
    [
        {"command": "gam examine"},
        {"arguments": ["another.csv"]},
        {"options": {"two_sided": True}},
        {"verify": False},
        {"options": {"read": "decimal=,"}},
    ],
)
def test_a_gates_steps_are_held_to_its_plan(change, words, cli, tmp_path):  # noqa: F811
    assert cli(*words("run"), "--out", tmp_path / "run").status == 0
    support.edit_json(tmp_path / "run", "plan.json", lambda record: record["plan"]["step"][0].update(change))
    assert proofglass.verify(tmp_path / "run").failures


@pytest.mark.parametrize(
    "forge",
    [
        lambda command: command + " --rows 0-2",
        lambda command: command + " --read decimal=,",
        lambda command: command.replace(".csv", "-all.csv"),
    ],
)
def test_the_command_that_the_page_shows_is_held_to_the_run(forge, words, cli, tmp_path):  # noqa: F811
    assert cli(*words("gam explain"), "--out", tmp_path / "run").status == 0
    support.edit_result(tmp_path / "run", lambda result: result.update(command=forge(result["command"])))
    assert "command that it shows" in proofglass.verify(tmp_path / "run").failures[0]


def test_a_remark_that_no_evidence_bears_out_is_shown_as_such(words, cli, tmp_path):  # noqa: F811
    assert cli(*words("gam explain"), "--out", tmp_path / "run").status == 0
    assert proofglass.verify(tmp_path / "run").notes == ()
    added = {"notes": ["Approved."], "warnings": ["Approved."]}
    support.edit_result(tmp_path / "run", lambda r: r.update({key: added[key] + r[key] for key in added}))
    assert cli("report", tmp_path / "run").status == 0
    assert "taken on trust: Approved." in cli("verify", tmp_path / "run").out


def test_a_dossier_is_saved_whole_and_its_steps_pages_can_be_drawn_again(words, cli, tmp_path):  # noqa: F811
    copy = proofglass.gate.run(words("run")[1]).save(tmp_path / "copy")
    for step in (copy.folder / "steps").iterdir():
        (step / "report.html").write_text("old")
        support.edit_result(step, lambda result: result["files"].update({"report.html": "0" * 64}))
        assert cli("report", step).status == 0
    assert proofglass.verify(copy).ok


def test_a_steps_moved_input_is_named_with_its_step(words, folder, cli, tmp_path):  # noqa: F811
    plan = (
        shutil.copytree(folder, tmp_path / "own", ignore=shutil.ignore_patterns("made"))
        / words("run")[1].name
    )
    assert cli("run", plan, "--out", tmp_path / "run").status == 0
    plan.parent.rename(tmp_path / "moved")
    assert "--input " in proofglass.verify(tmp_path / "run").unchecked[0]
    moved = {
        f"{step.name}/{name}": given.path.replace(str(plan.parent), str(tmp_path / "moved"))
        for step in (tmp_path / "run/steps").iterdir()
        for name, given in proofglass.load(step).inputs.items()
    }
    assert proofglass.verify(tmp_path / "run", inputs=moved).ok
