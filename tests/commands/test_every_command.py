"""What holds for every command, so that a later one cannot forget: nothing leaks, and nothing is lost."""

import re
import shutil
from pathlib import Path

import pandas as pd
import pyarrow.parquet as pq
import pytest
import typer

import proofglass
from proofglass.cli import app
from proofglass.core import executor
from proofglass.core.files import sha256
from proofglass.core.parameters import Parameter
from tests.commands import examples
from tests.commands.examples import MARK

RUNS = examples.RUNS | examples.RUNS_WITH_TORCH
WRITERS = examples.WRITERS | examples.WRITERS_WITH_TORCH
REFERENCE = re.compile(r"\{([\w -]+)\}")


def commands(group, words=()):
    if not hasattr(group, "commands"):
        return [" ".join(words)]
    return [found for name, inner in group.commands.items() for found in commands(inner, (*words, name))]


def test_every_command_has_an_example():
    assert sorted(commands(typer.main.get_command(app))) == sorted([*RUNS, *WRITERS, *examples.READERS])


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    examples.write_files(folder := tmp_path_factory.mktemp("commands"))
    return folder


@pytest.fixture
def words(folder, cli, monkeypatch):
    """Return a command's example, having made the runs that it names. Its files are given by absolute paths."""
    monkeypatch.chdir(folder)

    def made(name):
        out = folder / "made" / name.replace(" ", "-")
        if not out.exists():
            given = [*words(name), "--out", out] if name in RUNS else words(name, out)
            done = cli(*given)
            assert done.status == 0, done.err
        return out

    def words(name, out=None):
        if name not in examples.RUNS | examples.WRITERS and not (folder / "tiny").exists():
            pytest.importorskip("torch")
            examples.write_models(folder)
        given = []
        for word in re.findall(r"\{.*?\}|\S+", RUNS.get(name) or WRITERS[name][0]):
            if found := REFERENCE.fullmatch(word):
                given.append(made(found[1]))
            else:
                given.append(folder / word if (folder / word).exists() else word.replace("OUT", str(out)))
        return [*name.split(), *given]

    return words


def readable(path):
    """Return a file's text, from within Parquet too."""
    cells = str(pq.read_table(path).to_pydict()) if path.suffix == ".parquet" else ""
    return cells + path.read_bytes().decode("latin-1")


@pytest.mark.parametrize("name", RUNS)
def test_no_file_of_a_run_holds_an_unused_column_of_a_frame(name, words, tmp_path, cli, monkeypatch):
    given = words(name)
    read = Parameter.read

    def with_frames(parameter, texts):
        converts_a_file = (name, parameter.keyword) == ("gam import", "model")
        return read(parameter, texts) if converts_a_file else as_frame(read(parameter, texts))

    # This makes it the Python call, with a frame for each table.
    monkeypatch.setattr(Parameter, "read", with_frames)
    done = cli(*given, "--out", tmp_path)
    assert done.status == 0, done.err
    assert [path.name for path in tmp_path.rglob("*") if path.is_file() and MARK in readable(path)] == []
    assert proofglass.verify(tmp_path).failures == ()


def as_frame(value):
    if isinstance(value, list | tuple):
        return list(map(as_frame, value))
    return pd.read_csv(value) if re.fullmatch(r"[^=]+\.csv", str(value)) else value


@pytest.mark.parametrize("name", RUNS)
def test_the_users_files_outlive_force_and_the_report_shows_no_folder(name, words, folder, tmp_path, cli):
    given, out = words(name), tmp_path / "run"
    done = cli(*given, "--out", out)
    assert done.status == 0, done.err
    assert cli("export", out).status == 0
    places = [out, *(path for path in out.rglob("*") if path.is_dir())]
    mine = [place / "mine.txt" for place in places]
    for path in mine:
        path.write_text("mine")
    done = cli(*given, "--out", out, "--force")
    assert done.status == 0, done.err
    assert [path.read_text() for path in mine] == ["mine"] * len(mine)
    assert [path.name for path in (out / "export").iterdir()] == ["mine.txt"]
    pages = {path.name: readable(path) for path in out.rglob("*.html")}
    assert [name for name, page in pages.items() if str(folder.parent) in page or MARK in page] == []


@pytest.mark.parametrize("name", [name for name in RUNS if REFERENCE.search(RUNS[name])])
def test_a_run_is_not_replaced_by_one_that_reads_it(name, words, tmp_path, cli):
    given = words(name)
    source = next(
        word for word in given if isinstance(word, Path) and word.is_dir() and word.parent.name == "made"
    )
    copy = Path(shutil.copytree(source, tmp_path / "run"))
    done = cli(*(copy if word == source else word for word in given), "--out", copy, "--force")
    assert (done.status, "holds the input" in done.err, sha256(copy)) == (2, True, sha256(source))


@pytest.mark.parametrize("name", WRITERS)
def test_no_command_writes_over_a_file_of_the_users(name, words, tmp_path, cli):
    given = words(name, tmp_path / "out")
    (target,) = (Path(word) for word in map(str, given) if word.startswith(str(tmp_path)))
    mine = target / WRITERS[name][1]
    mine.parent.mkdir(exist_ok=True)
    mine.write_text("mine")
    done = cli(*given)
    assert (done.status, target.name in done.err, mine.read_text()) == (2, True, "mine"), done.err


@pytest.mark.parametrize("name", [name for name in RUNS if name not in ("demo", "run")])
def test_workers_are_used_or_refused(name, words, tmp_path, cli, monkeypatch):
    given, spread = words(name), []
    # The shards are noted, and run in this process.
    monkeypatch.setattr(executor, "track", lambda results, *_: spread.append(name) or results)
    monkeypatch.setattr(executor, "_in_processes", lambda function, shards, _: map(function, shards))
    done = cli(*given, "--out", tmp_path / "two", "--workers", 2)
    if done.status:
        assert (done.status, "--workers: it has no effect" in done.err) == (2, True), done.err
        assert cli(*given, "--out", tmp_path / "one", "--workers", 1).status == 0
    assert bool(spread) == (done.status == 0)


@pytest.mark.parametrize(("name", "hint"), [("gam fit", "sheet=Q2"), ("raters analyze", "categories=loose")])
def test_a_hint_for_another_kind_of_input_is_refused(name, hint, words, tmp_path, cli):
    done = cli(*words(name), "--out", tmp_path / "run", "--read", hint)
    assert (done.status, f"--read {hint.partition('=')[0]}: it has no effect" in done.err) == (2, True)
