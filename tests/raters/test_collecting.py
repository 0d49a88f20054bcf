"""A collection keeps each answer with what it answered, whoever else has the file open."""

import contextlib
import shutil
import sqlite3
import threading
import zipfile
from pathlib import Path

import httpx
import pytest
from PIL import Image

import proofglass
from proofglass import InputError, raters


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("march.csv").write_text("item,text,image\na,first,a.png\nb,second,\n")
    Image.new("RGB", (8, 8), "red").save("a.png")


@contextlib.contextmanager
def serving(items="march.csv", database="ratings.sqlite"):
    with raters.collect(
        items, database=database, raters=["ann", "bo"], questions=["Harm?"], port=0
    ) as server:
        threading.Thread(target=server.serve_forever, kwargs={"poll_interval": 0.02}).start()
        try:
            yield server
        finally:
            server.shutdown()


def post(server, rater, item, rating, **more):
    body = {"item": item, "question": "Harm?", "rating": rating, **more}
    return httpx.post(server.links[rater] + "answer", json=body, trust_env=False, timeout=5).status_code


def state(server, rater):
    return {
        item["id"]: item for item in httpx.get(server.links[rater] + "state", trust_env=False).json()["items"]
    }


def answers_in_a_copy():
    shutil.copy("ratings.sqlite", "copy.sqlite")
    with contextlib.closing(sqlite3.connect("copy.sqlite")) as db:
        return db.execute("SELECT count(*) FROM answers").fetchone()[0]


@pytest.mark.parametrize(
    "change",
    [
        lambda: Path("march.csv").write_text("item,text,image\na,another,a.png\n"),
        lambda: Path("march.csv").write_text("item,text\nc,third\n"),
        lambda: Image.new("RGB", (8, 8), "blue").save("a.png"),
    ],
)
def test_a_second_study_does_not_inherit_answers(change):
    with serving() as server:
        assert post(server, "ann", "a", "Very") == 200
    change()
    with pytest.raises(InputError, match="new file with `database`"), serving():
        pass
    with serving(database="april.sqlite") as server:
        assert not any(item["answers"] for item in state(server, "ann").values())
    assert answers_in_a_copy() == 1


def test_items_may_be_added_and_unanswered_ones_mended_but_an_old_page_cannot_answer_them():
    with serving() as server:
        post(server, "ann", "a", "Very")
        before = state(server, "ann")["b"]["content"]
    Path("a.png").rename("renamed.png")
    Path("march.csv").write_text("item,text,image\nc,third,\nb,mended,\na,first,renamed.png\n")
    with serving() as server:
        assert post(server, "ann", "b", "Very", content=before) == 409
        assert {id: item["answers"] for id, item in state(server, "ann").items()} == {
            "a": {"0": "Very"},
            "b": {},
            "c": {},
        }
        Image.new("RGB", (8, 8), "blue").save("renamed.png")
        assert httpx.get(server.links["ann"] + "image/2", trust_env=False).status_code == 409


def test_two_studies_served_at_once_do_not_mix():
    Path("april.csv").write_text("item,text\na,another\n")
    with serving() as march, serving("april.csv") as april:
        assert (post(march, "ann", "a", "Very"), post(april, "ann", "a", "A little")) == (200, 409)
        assert (state(march, "ann")["a"]["answers"], state(april, "ann")["a"]["answers"]) == (
            {"0": "Very"},
            {},
        )


def test_a_reader_blocks_no_save_and_a_copy_of_the_file_is_whole():
    with contextlib.ExitStack() as stack:
        with serving() as server:
            reader = stack.enter_context(
                contextlib.closing(sqlite3.connect("file:ratings.sqlite?mode=ro", uri=True))
            )
            reader.execute("BEGIN")
            reader.execute("SELECT * FROM answers").fetchall()
            for rater in ("ann", "bo"):
                assert (post(server, rater, "a", "Very"), post(server, rater, "b", "A little")) == (200, 200)
            run = raters.analyze("ratings.sqlite")
            assert run.claim("alpha").value == 1
            reader.rollback()
            assert post(server, "bo", "b", "Very") == 200
            assert answers_in_a_copy() == 4
            assert raters.analyze("copy.sqlite").claim("alpha").value < 1
            reader.execute("BEGIN")
            reader.execute("SELECT * FROM answers").fetchall()
            assert post(server, "bo", "b", "A little") == 200
            reader.rollback()
        assert (answers_in_a_copy(), raters.analyze("copy.sqlite").claim("alpha").value) == (4, 1)
    assert proofglass.verify(run).ok


def test_a_released_database_opens_whole():
    """The release made it from the items beside it: three answers and a skip."""
    zipfile.ZipFile(Path(__file__).parent / "cases/released-collection.zip").extractall()
    before = Path("ratings.sqlite").read_bytes()
    with contextlib.closing(sqlite3.connect("ratings.sqlite")) as db:
        tokens, rows = (
            dict(db.execute("SELECT rater, token FROM raters")),
            db.execute("SELECT * FROM answers").fetchall(),
        )
    assert raters.analyze("ratings.sqlite").table("raters").ratings.tolist() == [2, 1]
    assert Path("ratings.sqlite").read_bytes() == before
    with serving("items.csv") as server:
        assert server.links["bo"].endswith(f"/{tokens['bo']}/")
        assert {id: item["answers"] for id, item in state(server, "bo").items()} == {
            "a": {"0": "Very"},
            "b": {"0": None},
        }
    with contextlib.closing(sqlite3.connect("ratings.sqlite")) as db:
        assert db.execute("SELECT * FROM answers").fetchall() == rows
    with pytest.raises(InputError, match="another text or image"), serving():
        pass


@pytest.mark.parametrize("kind", ["text", "database", "database without tables", "log"])
def test_no_file_of_the_users_is_touched(kind):
    path = Path("ratings.sqlite-wal" if kind == "log" else "ratings.sqlite")
    if kind.startswith("database"):
        with contextlib.closing(sqlite3.connect(path)) as db:
            db.execute("CREATE TABLE mine (a)" if kind == "database" else "PRAGMA user_version = 1")
    else:
        path.write_text("mine")
    before = {file: (file.read_bytes(), file.stat().st_mtime_ns) for file in Path().iterdir()}
    with pytest.raises(InputError, match="Name another"), serving():
        pass
    assert {file: (file.read_bytes(), file.stat().st_mtime_ns) for file in Path().iterdir()} == before
