"""A collection keeps each answer with what it answered, whoever else has the file open."""

import contextlib
import shutil
import socket
import sqlite3
import subprocess
import sys
import zipfile
from pathlib import Path

import httpx
import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
from PIL import Image

import proofglass
from proofglass import InputError, raters
from proofglass.core.export import export_tables
from proofglass.labelling import records
from proofglass.labelling.server import Collection
from tests import support
from tests.labelling.support import post, served, skip, state


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("march.csv").write_text("item,text,image\na,first,a.png\nb,second,\n")
    Image.new("RGB", (8, 8), "red").save("a.png")


def serving(items="march.csv", database="ratings.sqlite", **options):
    options = {"raters": ["ann", "bo"], "questions": ["Harm?"], "port": 0} | options
    return served(raters.collect(items, database=database, **options))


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
        assert post(server, "ann", "b", "Very", content=before) == 410
        assert {id: item["answers"] for id, item in state(server, "ann").items()} == {
            "a": {"0": "Very"},
            "b": {},
            "c": {},
        }
        image = server.links["ann"] + state(server, "ann")["a"]["image"]
        assert httpx.get(image, trust_env=False).status_code == 200
        Image.new("RGB", (8, 8), "blue").save("renamed.png")
        assert httpx.get(image, trust_env=False).status_code == 410


def test_two_studies_served_at_once_do_not_mix():
    Path("april.csv").write_text("item,text\na,another\n")
    with serving() as march, serving("april.csv") as april:
        assert (post(march, "ann", "a", "Very"), post(april, "ann", "a", "A little")) == (200, 410)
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
            assert post(server, "bo", "b", "Very", replaces="A little") == 200
            assert answers_in_a_copy() == 4
            assert raters.analyze("copy.sqlite").claim("alpha").value < 1
            reader.execute("BEGIN")
            reader.execute("SELECT * FROM answers").fetchall()
            assert post(server, "bo", "b", "A little", replaces="Very") == 200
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
    assert raters.progress("ratings.sqlite").raters.iloc[:, :3].values.tolist() == [
        ["ann", 2, 0],
        ["bo", 1, 1],
    ]
    assert len(pd.read_csv(raters.export("ratings.sqlite", out="before.csv"))) == len(rows) == 4
    assert Path("ratings.sqlite").read_bytes() == before
    with serving("items.csv") as server:
        assert server.links["bo"].endswith(f"/{tokens['bo']}/")
        assert {id: item["answers"] for id, item in state(server, "bo").items()} == {
            "a": {"0": "Very"},
            "b": {"0": None},
        }
    with contextlib.closing(sqlite3.connect("ratings.sqlite")) as db:
        assert db.execute("SELECT * FROM answers").fetchall() == rows
        assert db.execute("SELECT rater, item, question, rating, saved FROM history").fetchall() == rows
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


def test_the_server_refuses_strangers_and_answers_off_the_form():
    with serving() as server, httpx.Client(trust_env=False) as client:
        link = server.links["ann"]
        assert link.startswith("http://127.0.0.1:")
        unknown = (
            link[:-2],
            link[:-2] + "/state",
            link + "image/9",
            link + "unknown.html",
            link[: -len("/") - 24],
        )
        assert {client.get(address).status_code for address in unknown} == {404}
        assert [post(server, "ann", "a", "x"), post(server, "ann", "a", "Very", question="x")] == [400, 400]
        assert {client.post(link + "answer", json=body).status_code for body in ([], {}, None)} == {400}
        unknown_item = {"item": "x", "content": "", "question": "Harm?", "rating": "Very"}
        assert client.post(link + "answer", json=unknown_item).status_code == 410
        assert client.post(link + "answer", content=b" " * 200_000).status_code == 413
    assert answers_in_a_copy() == 0
    with pytest.raises(InputError, match="other questions"):
        serving(questions=["Another?"])


def test_a_busy_port_is_named_with_its_option_and_leaves_no_database(cli):
    with socket.create_server(("127.0.0.1", 0)) as taken:
        port = taken.getsockname()[1]
        done = cli("raters", "collect", "march.csv", "--rater", "ann", "--port", port)
    assert (done.status, f"port {port} is in use" in done.err, "--port" in done.err) == (2, True, True)
    assert not Path("ratings.sqlite").exists()


def cut_short(name):
    Image.effect_noise((64, 64), 60).save(name)
    Path(name).write_bytes(Path(name).read_bytes()[:-400])


@pytest.mark.parametrize(
    ("name", "write"),
    [
        *((f"cut.{kind}", cut_short) for kind in ("png", "jpg", "gif", "webp", "bmp")),
        ("scan.tiff", Image.new("RGB", (8, 8)).save),
        ("empty.png", lambda name: Path(name).touch()),
        ("page.png", lambda name: Path(name).write_text("<html>Not found</html>")),
        ("cut.svg", lambda name: Path(name).write_text('<svg xmlns="http://www.w3.org/2000/svg"><rect')),
        (
            "linked.svg",
            lambda name: Path(name).write_text(
                '<svg xmlns="http://www.w3.org/2000/svg"><image href="a.png"/></svg>'
            ),
        ),
    ],
)
def test_an_image_that_a_browser_would_not_show_whole_is_refused_at_the_start(name, write):
    write(name)
    Path("march.csv").write_text(f"item,image\na,a.png\nb,{name}\n")
    with pytest.raises(InputError, match=f'line 3, column "image": {name}: '):
        serving()


def test_a_later_round_may_have_other_raters_and_none_of_the_answered_items():
    with serving() as server:
        post(server, "ann", "a", "Very")
    with serving(raters=[], assignment=pd.DataFrame({"rater": ["cy"], "item": ["b"]})) as server:
        assert post(server, "cy", "b", "Very") == 200
    assert raters.progress("ratings.sqlite").raters.left.tolist() == [1, 2, 0]


@pytest.fixture
def under_way():
    """Ann has changed an answer and finished a, and skipped b. Bo is half way through a."""
    with serving(questions=["Harm?", "=Why?"]) as server:
        post(server, "ann", "a", "Very")
        for _ in range(2):  # A request that is sent again, since its reply was lost, is one answer.
            assert post(server, "ann", "a", "A little", replaces="Very") == 200
        assert post(server, "ann", "a", "Extremely", replaces="Very") == 409
        post(server, "ann", "a", "Somewhat", question="=Why?")
        assert (skip(server, "ann", "a"), skip(server, "ann", "b")) == (200, 200)
        post(server, "bo", "a", "Very")
        yield server


def test_progress_counts_by_rater_and_by_item(under_way, cli):
    found = raters.progress("ratings.sqlite")
    assert list(found.raters.columns[1:6]) == ["rated", "skipped", "left", "answers", "changes"]
    assert found.raters.iloc[:, :6].values.tolist() == [["ann", 1, 1, 0, 2, 1], ["bo", 0, 0, 2, 1, 0]]
    assert found.items.iloc[:, :6].values.tolist() == [["a", 1, 0, 1, 3, 1], ["b", 0, 1, 1, 0, 0]]
    assert "items rated: 1; skipped: 1; left: 2." in cli("raters", "progress", "ratings.sqlite").out
    own = cli("raters", "progress", "ratings.sqlite", "--rater", "ann").out
    assert "Somewhat" in own and "Very" not in own
    assert 'Did you mean "ann"' in cli("raters", "progress", "ratings.sqlite", "--rater", "anne").err


def test_the_export_has_every_answer_ever_given_and_no_link(under_way, cli):
    for out in ("all", "all.xlsx", "answers.csv"):
        assert cli("raters", "export", "ratings.sqlite", "--out", out).status == 0
    assert Path("answers.csv").read_bytes() == Path("all/answers.csv").read_bytes()
    sheets = pd.read_excel("all.xlsx", sheet_name=None)
    assert list(sheets) == ["answers", "answer_history", "raters", "items"]
    assert sheets["answer_history"][["rater", "question", "rating", "stands"]].fillna("").values.tolist() == [
        ["ann", "Harm?", "Very", False],
        ["ann", "Harm?", "A little", True],
        ["ann", "=Why?", "Somewhat", True],
        ["ann", "Harm?", "", True],
        ["ann", "=Why?", "", True],
        ["bo", "Harm?", "Very", True],
    ]
    everything = "".join(path.read_text() for path in Path("all").iterdir())
    assert under_way.links["ann"].split("/")[-2] not in everything and '"=Why?"' not in everything
    assert raters.analyze("answers.csv", question="Harm?").table("raters").ratings.tolist() == [1, 1]


def test_help_imports_neither_the_server_nor_the_compiler():
    check = "assert not {'starlette', 'uvicorn', 'numba'} & {name.partition('.')[0] for name in sys.modules}"
    program = f"import sys\nfrom proofglass.cli import main\ntry: main()\nfinally: {check}"
    done = subprocess.run([sys.executable, "-c", program, "raters", "collect", "--help"], capture_output=True)
    assert (done.returncode, b"--port" in done.stdout) == (0, True), done.stderr


@pytest.fixture
def collected():
    """Ten raters in two towns answer two questions on twelve items, and leave a third open. Return their answers."""
    generator, scale = np.random.default_rng(0), ["None", "Some", "Much"]
    pd.DataFrame({"item": range(12), "text": "x", "topic": list("ab") * 6}).to_csv("items.csv", index=False)
    pd.DataFrame({"rater": list("abcdefghij"), "town": list("xy") * 5}).to_csv("people.csv", index=False)
    answers = pd.DataFrame(
        (rater, str(item), question, scale[int(np.clip(item // step % 3 + generator.normal(0.5, 0.6), 0, 2))])
        for rater in "abcdefghij"
        for item in range(12)
        for question, step in (("To you?", 1), ("To others?", 4))
    )[2:]
    options = {"questions": ["To you?", "To others?", "Why?"], "scale": scale, "port": 0}
    raters.collect("items.csv", raters=list("abcdefghij"), **options).shutdown()
    with contextlib.closing(sqlite3.connect("ratings.sqlite")) as db, db:
        rows = [*answers.values.tolist(), ("a", "0", "To you?", None)]
        db.executemany("INSERT INTO answers (rater, item, question, rating) VALUES (?, ?, ?, ?)", rows)
    return answers.set_axis(["rater", "item", "question", "rating"], axis=1)


def test_one_run_covers_every_question_on_the_databases_own_scale(collected, cli):
    krippendorff = pytest.importorskip("krippendorff")
    options = (
        "--raters people.csv --by town --harmful Some --items items.csv --topic topic --permutations 100"
    )
    done = cli("raters", "analyze", "ratings.sqlite", *options.split(), "--out", "run")
    assert done.status == 0, done.err
    run = proofglass.load("run")
    collected["rating"] = collected.rating.map({"None": 0, "Some": 1, "Much": 2})
    for question, own in collected.groupby("question"):
        table = own.pivot(index="rater", columns="item", values="rating")
        alpha = krippendorff.alpha(table.to_numpy(float), level_of_measurement="ordinal")
        assert run.claim(f"question/{question}/alpha").value == pytest.approx(alpha)
        assert run.claim(f"question/{question}/missed_items/excess").level == 0.975
        labels = run.table("consensus").query("question == @question").set_index("item")
        assert labels.harmful.to_dict() == pytest.approx((table.ge(1).sum() / table.count()).to_dict())
    assert any('"Why?" is left out' in warning for warning in run.warnings)
    Path("ratings.sqlite").unlink()
    assert proofglass.verify(run).ok
    support.edit_claim(run.folder, "question/To others?/alpha", value=0.99)
    assert proofglass.verify(run.folder).failures


def test_options_overrule_the_databases_scale(collected):
    own = collected.query("question == 'To you?' and rating != 'Some'")
    options = {"question": "To you?", "level": "nominal"}
    run = raters.analyze("ratings.sqlite", missing=["Some"], **options)
    assert run.claim("alpha").value == pytest.approx(raters.analyze(own, **options).claim("alpha").value)


@pytest.fixture
def typed(cli, monkeypatch):
    """Start a collection from the command line, and serve nothing."""

    def typed(*options):
        with monkeypatch.context() as patch:
            patch.setattr(Collection, "serve_forever", lambda _: None)
            return cli("raters", "collect", "march.csv", "--port", 0, *options)

    return typed


@pytest.mark.parametrize(
    ("texts", "expected"),
    [
        (["0,1,2", "no,yes"], [["0", "1", "2"], ["no", "yes"]]),
        (["0,1", "No, Yes"], [["0", "1"], ["No", "Yes"]]),
        (["No, not at all", "Yes"], [["No, not at all", "Yes"]] * 2),
        (["Under 1,000", "More"], [["Under 1,000", "More"]] * 2),
        (['"No, never","Yes, often"'], [["No, never", "Yes, often"]] * 2),
        (["No, never", "Yes, often"], "could be one rating"),
        (["0,1", "0,1", "0,1"], "3 scales for 2 questions"),
        (["0,1,2", "yes"], "a scale of 1"),
    ],
)
def test_a_repeated_scale_is_each_questions_or_is_single_ratings(texts, expected, typed):
    done = typed("--rater", "ann", *(f"--scale={text}" for text in texts))
    if isinstance(expected, str):
        assert expected in done.err and not Path("ratings.sqlite").exists()
    else:
        assert records.read(Path("ratings.sqlite")).scales == expected


def test_a_scale_in_one_text_is_split_at_its_commas_in_python_too():
    with serving(scale="no,yes"):
        assert records.read(Path("ratings.sqlite")).scales == [["no", "yes"]]


def test_a_later_round_asks_what_the_database_was_started_with(typed):
    scales = [["0", "1", "2"], ["No", "Yes"]]
    with serving(questions=["Harm?", "Remove?"], scale=scales) as server:
        assert [post(server, "ann", "a", rating) for rating in ("Yes", "2")] == [400, 200]
    pd.DataFrame({"Rater": ["007", "Bö"], "town": "x"}).to_excel("people.xlsx", index=False)
    assert "--roster" in typed("--assignment", "people.xlsx").err
    assert [line.split("\t")[0] for line in typed("--roster", "people.xlsx").out.splitlines()] == [
        "007",
        "Bö",
    ]
    assert records.read(Path("ratings.sqlite")).scales == scales
    assert '"Remove?"' in typed("--rater", "ann", "--question", "Harm?", "--scale", "0,1").err


def test_an_exported_assignment_and_a_table_from_windows_are_served():
    Path("pictures").mkdir()
    Path("a.png").rename("pictures/a.png")
    Path("march.csv").write_text("item,image\n-xY,pictures\\a.png\n")
    tables = {"assignment": pa.table({"rater": ["@ann", "'t Hart"], "item": ["-xY"] * 2})}
    (file,) = export_tables(tables, Path("out"), "csv", Path("run"))
    with serving(raters=[], assignment=file) as server:
        assert list(server.links) == ["@ann", "'t Hart"] and state(server, "@ann")["-xY"]["image"]


def test_questions_are_analysed_each_on_its_own_scale(collected, cli):
    krippendorff = pytest.importorskip("krippendorff")
    scales = {"To you?": ["None", "Some", "Much"], "To others?": ["Keep", "Drop"]}
    collected.loc[collected.question == "To others?", "rating"] = collected.rating.map(
        {"None": "Keep", "Some": "Keep", "Much": "Drop"}
    )
    options = {"questions": list(scales), "scale": list(scales.values()), "database": "two.sqlite", "port": 0}
    raters.collect("items.csv", roster="people.csv", **options).shutdown()
    with contextlib.closing(sqlite3.connect("two.sqlite")) as db, db:
        db.executemany(
            "INSERT INTO answers (rater, item, question, rating) VALUES (?, ?, ?, ?)",
            collected.values.tolist(),
        )
    options = {"raters": "people.csv", "by": ["town"], "permutations": 100}
    for harmful in ("Some", "Some,Drop"):
        run = raters.analyze("two.sqlite", harmful=harmful, **options)
        for question, own in collected.groupby("question"):
            table = own.assign(rating=own.rating.map(scales[question].index)).pivot(
                index="rater", columns="item", values="rating"
            )
            alpha = krippendorff.alpha(table.to_numpy(float), level_of_measurement="ordinal")
            assert run.claim(f"question/{question}/alpha").value == pytest.approx(alpha)
            labels = run.table("consensus").query("question == @question").set_index("item")
            assert labels.harmful.to_dict() == pytest.approx((table.ge(1).sum() / table.count()).to_dict())
    for command in (["analyze"], ["plan", "--question", "to others?"]):
        words = "two.sqlite --raters people.csv --by town --harmful Some,Drop --out run --force"
        assert cli("raters", *command, *words.split()).status == 0 and proofglass.verify("run").ok
    for harmful, said in (("Drop", 'which ratings of "To you'), ("Some,Drp", 'Did you mean "Drop"')):
        with pytest.raises(InputError, match=said):
            raters.analyze("two.sqlite", harmful=harmful, **options)


def test_a_plan_does_not_hand_back_an_item_that_was_skipped(collected):
    run = raters.plan("ratings.sqlite", raters="people.csv", by=["town"], harmful="Much", question="To you?")
    assert run.table("assignment").empty and run.table("orders").query("item == '0'").have.tolist() == [4]
    assert proofglass.verify(run).ok


def test_a_plan_covers_the_collections_items_that_nobody_has_rated(collected):
    pd.DataFrame({"item": range(13), "text": "x"}).to_csv("items.csv", index=False)
    with served(raters.collect("items.csv", roster="people.csv", port=0)) as server:
        skip(server, "a", "12")
    run = raters.plan("ratings.sqlite", raters="people.csv", by=["town"], harmful="Much", question="To you?")
    assert sorted(run.table("assignment").query("item == '12'").rater) == list("bcdefghij")
    assert proofglass.verify(run).ok
