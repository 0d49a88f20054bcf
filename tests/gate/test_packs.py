"""A dossier as one file, and as a folder that has moved."""

import hashlib
import json
import re
import shutil
import stat
import zipfile

import pytest

import proofglass
from proofglass.core import packs
from tests.commands.test_every_command import readable
from tests.gate.conftest import EXAMPLES, write_card
from tests.gate.test_gate import edit, write_plan
from tests.models.servers import completion, serve


@pytest.fixture
def packed(project, tmp_path):
    write_card(project.folder, poor=-10, renting=-35)
    dossier = proofglass.gate.run(project.plan, against=project.first, out=project.folder / "second")
    return proofglass.gate.pack(dossier, out=tmp_path / "sent.zip")


def members(path):
    with zipfile.ZipFile(path) as archive:
        return {name: archive.read(name) for name in archive.namelist()}


def zipped(path, content):
    with zipfile.ZipFile(path, "w") as archive:
        for name, data in content.items():
            archive.writestr(name, data)
    return path


def with_new_hashes(content, **changes):
    files = {name: hashlib.sha256(data).hexdigest() for name, data in content.items() if name != "pack.json"}
    manifest = json.loads(content["pack.json"]) | {"files": files, **changes}
    return content | {"pack.json": packs.Manifest(**manifest).to_bytes()}


def test_the_examples_packed_dossier_verifies_with_the_originals_deleted(credit, tmp_path, cli, monkeypatch):
    home, data = tmp_path / "home", "src/proofglass/gam/credit_data.csv"
    shutil.copytree(EXAMPLES, home / "examples/credit")
    (home / data).parent.mkdir(parents=True)
    shutil.copyfile(EXAMPLES.parents[1] / data, home / data)
    last = proofglass.gate.pack(credit["release"], out=home / "last.zip")
    assert (
        cli("run", home / "examples/credit/better.toml", "--against", last, "--out", home / "d").status == 0
    )
    assert cli("pack", home / "d", "--out", tmp_path / "empty/sent.zip").status == 0
    shutil.rmtree(home)
    monkeypatch.chdir(tmp_path / "empty")
    done = cli("verify", "sent.zip")
    assert (done.status, "Verified: all 3 claims" in done.out) == (0, True), done.out
    assert [path.name for path in (tmp_path / "empty").iterdir()] == ["sent.zip"]


def test_a_change_to_any_member_fails(packed, tmp_path):
    content = members(packed)
    assert {"earlier/steps/decisions/tables/rows.parquet", "steps/shape/report.html"} <= content.keys()
    forgeries = [content | {name: content[name] + b" "} for name in content]
    forgeries += [{name: content[name] for name in content if name != gone} for gone in content]
    for forged in [*forgeries, content | {"approved.txt": b"Yes."}]:
        assert proofglass.verify(zipped(tmp_path / "forged.zip", forged)).failures
    assert proofglass.verify(zipped(tmp_path / "same.zip", content)).ok


def test_new_hashes_hide_no_change_and_no_input_is_taken_from_this_machine(packed, tmp_path):
    content = members(packed)
    (card,) = (name for name in content if name.endswith("card.csv"))
    for name in (card, "summary.md", "report.html", "earlier/steps/decisions/tables/shap.parquet"):
        forged = with_new_hashes(content | {name: content[name] + b"\n"})
        assert proofglass.verify(zipped(tmp_path / "forged.zip", forged)).failures, name
    forged = with_new_hashes(content, inputs={})
    assert "lacks the input" in proofglass.verify(zipped(tmp_path / "forged.zip", forged)).failures[0]


def test_a_member_that_is_no_plain_file_inside_the_folder_is_refused(packed, tmp_path, cli, monkeypatch):
    monkeypatch.setattr("tempfile.tempdir", str(tmp_path))
    link = zipfile.ZipInfo("link")
    link.external_attr = (stat.S_IFLNK | 0o777) << 16
    for name in ("../stray", str(tmp_path / "stray"), "a/../../stray", "a\\stray", ".ready/stray", link):
        done = cli("verify", zipped(tmp_path / "odd.zip", members(packed) | {name: b"result.json"}))
        assert (done.status in (1, 2), "plain" in done.out + done.err) == (True, True), name
    assert not list(tmp_path.rglob("stray"))
    (tmp_path / "short.zip").write_bytes(packed.read_bytes()[:5000])
    assert cli("verify", tmp_path / "short.zip").status == 2
    monkeypatch.setattr(packs, "MOST_BYTES", packed.stat().st_size)
    done = cli("verify", packed)
    assert (done.status, "passes the limit" in done.err) == (2, True)


def test_without_data_no_applicant_is_sent_and_the_rest_is_checked(packed, project, tmp_path, cli):
    done = cli("pack", project.folder / "second", "--out", tmp_path / "lean.zip", "--without-data")
    assert (done.status, "the steps decisions." in done.out) == (0, True)
    shown = proofglass.gate.run(project.plan, first_release=True, show_cases=True)
    assert cli("pack", shown.folder, "--out", tmp_path / "shown.zip", "--without-data").status == 2
    alone = cli("pack", shown.folder / "steps/decisions", "--out", tmp_path / "alone.zip", "--without-data")
    assert (alone.status, "this is one run" in alone.err) == (2, True)
    shutil.rmtree(project.folder)
    for archive, has_people in ((packed, True), (tmp_path / "lean.zip", False)):
        zipfile.ZipFile(archive).extractall(folder := tmp_path / archive.stem)
        assert any("zq-" in readable(path) for path in folder.rglob("*.*")) == has_people
    found = proofglass.verify(tmp_path / "lean.zip")
    assert (found.failures, found.checked) == ((), ("step/shape",))
    assert any('Step "decisions" was left out' in why for why in found.unchecked)
    assert (cli("verify", tmp_path / "lean.zip").status, cli("verify", tmp_path / "sent").status) == (3, 0)


def test_a_moved_dossier_verifies_and_the_advice_on_its_inputs_works(project, tmp_path, cli):
    moved = project.folder.rename(tmp_path / "moved")
    assert cli("verify", moved / "first").status == 0
    alone = (moved / "first").rename(tmp_path / "alone")
    advice = re.findall(r"--input (\S+)=PATH", " ".join(proofglass.verify(alone).unchecked))
    flags = [f"--input={name}={moved / ('card.csv' if 'model' in name else 'people.csv')}" for name in advice]
    assert (cli("verify", alone).status, cli("verify", alone, *flags).status) == (3, 0)
    assert '"decisions/data"' in cli("verify", alone, "--input", f"data={moved / 'people.csv'}").err
    assert "--input decisions/model=PATH" in cli("pack", alone, "--out", tmp_path / "a.zip").err
    assert cli("pack", alone, "--out", tmp_path / "a.zip", *flags).status == 0
    assert cli("verify", tmp_path / "a.zip").status == 0


def test_a_served_models_dossier_verifies_from_its_log_and_holds_no_key(tmp_path, monkeypatch):
    key = "sk-made-up-0123456789abcdef"
    monkeypatch.setenv("OPENAI_API_KEY", key)
    with serve(lambda _: completion("Water it weekly.")) as server:
        options = {"model": "openai:a", "base_url": server.url, "limit": 4, "judge": "rules"}
        options["extra_body"] = json.dumps({"api_key": key})
        plan = write_plan(tmp_path, "audit compliance", [], options, "errors.max = 0")
        sent = proofglass.gate.pack(proofglass.gate.run(plan), out=tmp_path / "sent.zip")
    assert not any(key.encode() in data for data in members(sent).values())
    assert proofglass.verify(sent).ok


def test_a_models_folder_travels_without_its_code(tmp_path):
    pytest.importorskip("torch")
    from tests.features import tiny

    home = tmp_path / "home"
    tiny.save(tiny.network(), home / "tiny")
    (home / "tiny/setup.py").write_text("")
    (home / "text.txt").write_text("\n".join(tiny.passages(200, seed=0)))
    options = {"model": "tiny", "layer": 1, "text": "text.txt", "width": 8, "k": 2}
    proofglass.gate.run(write_plan(home, "features train", [], options, "tokens = {}"), out=home / "d")
    moved = home.rename(tmp_path / "moved")
    assert proofglass.verify(moved / "d").ok
    sent = proofglass.gate.pack(moved / "d", out=tmp_path / "sent.zip")
    shutil.rmtree(moved)
    assert proofglass.verify(sent).ok
    assert not any(name.endswith(".py") for name in members(sent))


def test_without_data_the_ids_that_a_plan_names_are_not_sent(project, tmp_path):
    edit(project.plan, 'id = "name"', 'id = "name", case = ["zq-ann", "zq-bo"]')
    first = proofglass.gate.run(project.plan, first_release=True)
    second = proofglass.gate.run(project.plan, against=first)
    assert proofglass.verify(second).ok
    lean = proofglass.gate.pack(second, out=tmp_path / "lean.zip", without_data=True)
    zipfile.ZipFile(lean).extractall(tmp_path / "lean")
    assert [path.name for path in (tmp_path / "lean").rglob("*.*") if "zq-" in readable(path)] == []
