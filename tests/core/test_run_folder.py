"""The run folder: nothing is lost, nothing foreign is touched, and an unfinished run resumes."""

import json
import math
import shutil
from pathlib import Path

import pandas as pd
import pytest

import proofglass
from proofglass import InputError, Measured, Proved, Unknown
from proofglass.core import folder as disk
from proofglass.core.findings import Findings
from proofglass.core.run import redraw
from proofglass.core.tables import read_table
from proofglass.core.verification import verify_with
from proofglass.core.work import start
from tests import support


def summed(values, label="", **more):
    total = Proved(
        id="total", text=f"They add up to {values.sum():g}.", value=values.sum(), certificate="the data"
    )
    return Findings(title="A sum", claims=[total], tables={f"rows{label}": {"x": values}}, **more)


def add(data, out, *, force=False, label="", during=lambda work: None, incomplete=()):
    table = read_table(data)
    with start(
        "gam", "add", inputs={"data": table}, settings={"label": label}, seed=0, out=out, force=force
    ) as work:
        during(work)
        return work.store(summed(table.numbers("x"), label, incomplete=incomplete))


def verify(folder, **moved):
    def check(run, verifier):
        verifier.compare(summed(read_table(verifier.input("data")).numbers("x"), run.settings["label"]))

    return verify_with(proofglass.load(folder), check, moved)


def crash(work):
    work.artefact("log.txt").write_text("half")
    raise KeyboardInterrupt


@pytest.fixture
def data(tmp_path):
    (tmp_path / "project").mkdir()
    (tmp_path / "project/data.csv").write_text("x\n1\n2\n")
    return tmp_path / "project/data.csv"


def test_every_kind_of_claim_survives_storage_with_its_infinite_ends(tmp_path):
    claims = (
        Proved(id="a", text="A.", value=["x"], certificate="c", assumptions=["g"]),
        Measured(id="b", text="B.", value=1.0, interval=(-math.inf, 2), n=3, unit="rows"),
        Unknown(id="c", text="C.", reason="R.", remedy="M.", bounds=(0, math.inf)),
    )
    with start("gam", "t", inputs={}, settings={}, seed=0, out=None, force=False) as work:
        run = work.store(Findings(title="T", claims=claims))
    assert proofglass.load(run.save(tmp_path / "copy").folder).claims == claims
    assert json.loads(run.to_json(), parse_constant=pytest.fail)["claims"][1]["interval"] == ["-inf", 2]
    assert "srcdoc" in run._repr_html_()


def test_a_finished_run_is_replaced_only_by_force_and_survives_a_failed_replacement(data, tmp_path):
    out = add(data, tmp_path / "run").folder
    (out / "notes.txt").write_text("mine")
    with pytest.raises(InputError, match="`force=True`"):
        add(data, out)
    with pytest.raises(KeyboardInterrupt):
        add(data, out, force=True, label="2", during=crash)
    assert verify(out).ok
    assert add(data, out, force=True, label="3").table_names == ("rows3",)
    assert [path.name for path in (out / "tables").iterdir()] == ["rows3.parquet"]
    assert (out / "notes.txt").read_text() == "mine"


@pytest.mark.parametrize("fatal", range(4))
def test_a_crash_at_any_move_of_a_replacement_leaves_a_whole_run(fatal, data, tmp_path, monkeypatch):
    out, moves, original = add(data, tmp_path / "run").folder, [], Path.replace

    def replace(path, target):
        if disk.READY in (*path.parts, Path(target).name):
            if len(moves) == fatal:
                raise OSError(28, "No space left on device")
            moves.append(path)
        return original(path, target)

    with monkeypatch.context() as patch:
        patch.setattr(Path, "replace", replace)
        with pytest.raises(OSError, match="No space"):
            add(data, out, force=True, label="2")
    assert verify(redraw(out).folder).ok
    assert proofglass.load(out).table_names == (("rows2",) if fatal else ("rows",))


def test_an_unfinished_run_resumes_unless_something_changed(data, tmp_path):
    out, seen = tmp_path / "run", []
    with pytest.raises(KeyboardInterrupt):
        add(data, out, during=crash)
    with pytest.raises(InputError, match="unfinished"):
        proofglass.load(out)
    with pytest.raises(InputError, match="differs in: setting label"):
        add(data, out, label="other")
    add(
        data, out, during=lambda work: seen.append(work.artefact("log.txt").read_text()), incomplete=["More."]
    )
    assert (seen, verify(out).unchecked) == (["half"], ("The run is incomplete: More.",))
    add(data, out)
    assert verify(out).ok


def test_force_spares_foreign_folders_and_inputs_and_the_lock_excludes(data, tmp_path):
    (data.parent / "result.json").write_text('{"format": 1}')
    with pytest.raises(InputError, match="not a run"):
        add(data, data.parent, force=True)
    out = add(data, tmp_path / "run").folder
    with pytest.raises(InputError, match="holds the input"):
        add(out / "tables/rows.parquet", out, force=True)
    with pytest.raises(InputError, match="another process"):
        add(data, tmp_path / "busy", during=lambda work: add(data, tmp_path / "busy"))
    assert verify(out).ok


def test_inputs_are_found_after_a_move_and_a_changed_one_fails(data, tmp_path):
    add(data, data.parent / "run")
    moved = Path(shutil.move(data.parent, tmp_path / "elsewhere"))
    assert verify(moved / "run").ok
    other = (moved / "data.csv").rename(tmp_path / "other.csv")
    assert ("--input data=PATH" in verify(moved / "run").unchecked[0], verify(moved / "run").failures) == (
        True,
        (),
    )
    assert verify(moved / "run", data=other).ok
    other.write_text("x\n2\n1\n")
    assert "hash differs" in verify(moved / "run", data=other).failures[0]


@pytest.mark.parametrize(
    "forge",
    [
        lambda result: result["claims"][0].update(value=4),
        lambda result: result["claims"][0].update(text="All is well."),
        lambda result: result["claims"].append({**result["claims"][0], "id": "safe"}),
        lambda result: result["claims"].insert(0, {**result["claims"][0], "value": 9}),
        lambda result: result["claims"].clear(),
    ],
)
def test_a_changed_added_or_removed_claim_fails(forge, tmp_path):
    out = add(pd.DataFrame({"x": [1, 2]}), tmp_path / "run").folder
    support.edit_result(out, forge)
    assert verify(out).failures


@pytest.mark.parametrize(
    ("change", "message"), [({"format": 2}, "newer"), ({"files": {"../x": "0"}}, "inside the run")]
)
def test_a_newer_or_unsafe_result_is_refused(change, message, data, tmp_path, cli):
    path = add(data, tmp_path / "run").folder / "result.json"
    path.write_text(json.dumps(json.loads(path.read_text()) | change))
    done = cli("verify", path.parent)
    assert (done.status, message in done.err) == (2, True)


def test_the_report_is_drawn_again_and_an_edited_one_fails(data, tmp_path, cli):
    out = add(data, tmp_path / "run").folder
    (out / "report.html").write_text("All is well.")
    assert "report.html has changed" in verify(out).failures[0]
    assert cli("report", out).status == 0
    assert verify(out).ok


def test_force_starts_anew_and_spares_the_users_files_in_an_unfinished_run(data, tmp_path):
    out, seen = tmp_path / "run", []
    with pytest.raises(KeyboardInterrupt):
        add(data, out, during=crash)
    (out / "tables").mkdir()
    mine = [out / "notes.txt", out / "tables/mine.csv", out / ".hidden"]
    for path in mine:
        path.write_text("mine")
    add(
        data,
        out,
        force=True,
        during=lambda work: seen.append(work.artefact("log.txt").exists()),
        incomplete=["?"],
    )
    with pytest.raises(ZeroDivisionError):
        add(data, out, force=True, label="2", during=lambda work: 1 / 0)
    assert add(data, out, label="3").table_names == ("rows3",)
    assert (seen, [path.read_text() for path in mine]) == ([False], ["mine"] * 3)
    assert sorted(path.name for path in (out / "tables").iterdir()) == ["mine.csv", "rows3.parquet"]


def test_a_file_of_the_users_is_not_replaced_by_one_that_the_run_needs(data, tmp_path):
    out = add(data, tmp_path / "run").folder
    (out / "log.txt").write_text("mine")
    with pytest.raises(InputError, match=r"log\.txt.*did not write"):
        add(data, out, force=True, during=crash)
    assert ((out / "log.txt").read_text(), verify(out).ok) == ("mine", True)


def test_a_forced_run_that_stopped_resumes_without_force(data, tmp_path):
    out, seen = add(data, tmp_path / "run").folder, []
    with pytest.raises(KeyboardInterrupt, match="without the force option"):
        add(data, out, force=True, label="2", during=crash)
    add(data, out, label="2", during=lambda work: seen.append(work.artefact("log.txt").read_text()))
    assert (seen, proofglass.load(out).table_names) == (["half"], ("rows2",))


def test_the_result_is_saved_before_the_report_is_drawn(data, tmp_path, monkeypatch):
    with monkeypatch.context() as patch:
        patch.setattr(proofglass.Run, "html", lambda run: 1 / 0)
        with pytest.raises(ZeroDivisionError, match="The result is saved"):
            add(data, tmp_path / "run")
    found = verify(tmp_path / "run")
    assert (found.checked, found.failures, "has no report.html" in found.unchecked[0]) == (
        ("total",),
        (),
        True,
    )
    assert verify(redraw(tmp_path / "run").folder).ok


def test_an_export_replaces_only_its_own_files_and_goes_with_its_run(data, tmp_path, cli):
    out = add(data, tmp_path / "run").folder
    (tmp_path / "rows.csv").write_text("mine")
    (tmp_path / "page.html").write_text("mine")
    assert (
        cli("export", out, "--out", tmp_path).status
        == cli("report", out, "--out", tmp_path / "page.html").status
        == 2
    )
    assert [(tmp_path / name).read_text() for name in ("rows.csv", "page.html")] == ["mine", "mine"]
    assert not (tmp_path / "claims.csv").exists()
    for place in ([], ["--out", out / "book.xlsx"], ["--out", tmp_path / "sheets"]):
        assert cli("export", out, *place).status == 0
    (out / "export/claims.csv").write_text("edited")
    data.write_text("x\n7\n")
    add(data, out, force=True)
    assert [path.name for path in out.rglob("*") if path.suffix in (".csv", ".xlsx")] == ["claims.csv"]
    assert cli("export", out, "--out", tmp_path / "sheets").status == 0
    assert (tmp_path / "sheets/rows.csv").read_text().split() == ['"x"', "7"]


def test_a_lack_of_memory_is_no_failed_verification(tmp_path, cli, monkeypatch):
    run = proofglass.causal.check([("a", "b")], intervene=["a"], out=tmp_path / "run")

    def check(run, verifier):
        raise InputError("a table", "", "it is damaged", "Restore it") from MemoryError()

    monkeypatch.setattr("proofglass.causal.checker.check", check)
    done = cli("verify", run.folder)
    assert (done.status, "ran out of memory" in done.err) == (4, True)


def test_an_older_runs_corrected_figure_is_listed_and_any_other_still_fails(tmp_path):
    def findings(value, interval, how):
        claim = Measured(id="m", text="M.", value=value, interval=interval, n=9, unit="rows", how=how)
        return Findings(title="T", claims=[claim])

    with start("gam", "t", inputs={}, settings={}, seed=0, out=tmp_path / "run", force=False) as work:
        folder = work.store(findings(1.0, (0, 2), "old")).folder

    def outcome(now, corrected=""):
        found = verify_with(proofglass.load(folder), lambda _, v: v.compare(now, corrected=corrected), {})
        return "failed" if found.failures else "listed" if found.unchecked else "verified"

    assert outcome(findings(1.0, (0, 3), "new"), "m") == "failed"
    support.edit_result(folder, lambda result: result.update(edition=1, build=""))
    assert outcome(findings(1.0, (0, 2), "reworded")) == "verified"
    assert outcome(findings(1.0, (0, 3), "new")) == outcome(findings(1.5, (0, 2), "old"), "m") == "listed"
    assert outcome(findings(1.0, (0, 3), "old")) == outcome(findings(1.5, (0, 3), "new")) == "failed"


def test_a_note_on_reading_cannot_be_removed(data, tmp_path):
    data.write_text("Monthly figures\n\nx,y\n1,2\n2,3\n")
    run = add(data, tmp_path / "run")
    assert run.warnings
    assert verify(run.folder).ok
    support.edit_result(run.folder, lambda result: result.update(warnings=[], notes=[]))
    assert "lacks this warning" in verify(run.folder).failures[0]
