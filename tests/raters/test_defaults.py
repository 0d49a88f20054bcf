"""With no option set, a run keeps only what it used, and an option that could do nothing is refused."""

import json
import zipfile
from pathlib import Path

import pandas as pd
import pytest
from PIL import Image

import proofglass
from proofglass import InputError, raters
from proofglass.models import ModelOptions
from proofglass.raters import Design
from proofglass.raters.demo import generate

GROUPED = {"by": ["region"], "harmful": "2"}
MARK = "Zzyzx"


def contents(run):
    paths = (path for path in run.folder.rglob("*") if path.is_file())
    return "".join(pd.read_parquet(p).to_csv() if p.suffix == ".parquet" else p.read_text() for p in paths)


@pytest.fixture(scope="module")
def frames():
    """Each frame has a marked column, and a marked row, that no command needs."""
    ratings, people, items = generate(0, people=25, count=40, each=30)
    items = items.assign(text=items.severity.round(1).astype(str), prompt="p", unsafe="no")
    scores = items[["item"]].assign(score=items.severity, persona="")
    return {
        "ratings": pd.concat([ratings, ratings[:1].assign(item=MARK, rating=None)]).assign(
            rater_religion=MARK
        ),
        "raters": people.assign(religion=MARK),
        "items": pd.concat([items, items[:1].assign(item=MARK, text=MARK)]).assign(author=MARK),
        "scores": pd.concat([scores, scores[:1].assign(persona=f"region={MARK}")]).assign(note=MARK),
    }


@pytest.mark.parametrize(
    ("command", "given", "options"),
    [
        ("analyze", "", {}),
        (
            "analyze",
            "raters items",
            {"design": Design(**GROUPED, topic="topic"), "policy": "unsafe", "permutations": 100},
        ),
        ("plan", "raters", {"design": Design(**GROUPED), "count": 5}),
        ("judge", "raters scores", {"design": Design(by=["region"])}),
        (
            "judge",
            "raters items",
            {"design": Design(by=["region"]), "model": lambda chat: str(len(str(chat)) % 9)},
        ),
        ("steer", "raters items", {"design": Design(**GROUPED)}),
        ("steer", "raters items scores", {"design": Design(**GROUPED)}),
    ],
)
def test_no_file_of_a_run_holds_what_it_did_not_use(command, given, options, frames, tmp_path):
    inputs = {name: frames[name] for name in given.split()}
    run = getattr(raters, command)(frames["ratings"], **inputs, **options, out=tmp_path / "run")
    assert MARK not in contents(run)
    frames["raters"].to_csv(tmp_path / "raters.csv", index=False)
    assert proofglass.verify(run, inputs={"raters": tmp_path / "raters.csv"} if given else {}).ok


def test_a_frames_own_demographics_stay_out_whether_they_filter_or_group(frames, tmp_path):
    ratings = frames["ratings"].merge(frames["raters"].rename(columns={"region": "rater_region"}))
    filtered = raters.analyze(ratings, design=Design(where={"region": "north"}), out=tmp_path / "filtered")
    assert not any(word in contents(filtered) for word in (MARK, "south", "under 40"))
    assert proofglass.verify(filtered).ok
    grouped = raters.analyze(ratings, design=Design(by=["region"]), permutations=100)
    assert not list(grouped.folder.glob("inputs/*"))
    ratings.to_csv(tmp_path / "ratings.csv", index=False)
    assert proofglass.verify(grouped, inputs={"ratings": tmp_path / "ratings.csv"}).ok


def test_no_warning_or_section_holds_a_path(frames, tmp_path):
    ratings = frames["ratings"].dropna()[["item", "rater", "rating"]]
    paths = [tmp_path / f"{name}.csv" for name in ("first", "second", "items")]
    for path, frame in zip(
        paths, (ratings, ratings[:3], frames["items"].assign(image="absent.png")), strict=True
    ):
        frame.to_csv(path, index=False)
    design = Design(**GROUPED, min_group=3)
    run = raters.analyze(paths[:2], raters=frames["raters"], items=paths[2], design=design, permutations=100)
    shown = " ".join(run.warnings) + run.path("report.json").read_text()
    assert "second.csv, line 2" in shown and "Images are not shown" in shown
    assert str(tmp_path) not in shown


def test_a_scorer_learned_on_a_frames_images_verifies(frames, tmp_path):
    Image.new("RGB", (8, 8)).save(tmp_path / "a.png")
    frames["raters"].to_csv(tmp_path / "raters.csv", index=False)
    items = frames["items"].assign(image=str(tmp_path / "a.png"))
    run = raters.steer(
        frames["ratings"], raters=tmp_path / "raters.csv", items=items, design=Design(**GROUPED)
    )
    assert proofglass.verify(run).ok
    (tmp_path / "a.png").unlink()
    found = proofglass.verify(run)
    assert found.unchecked and not found.failures


def test_a_persona_is_described_in_the_users_words(frames):
    asked, people = (
        set(),
        frames["raters"].assign(**{"age>=65": frames["raters"].region.replace("north", "R&D")}),
    )
    model = lambda chat: asked.add(chat[-1]["content"].partition("?")[0]) or "1"  # noqa: E731
    raters.judge(
        frames["ratings"], raters=people, items=frames["items"], design=Design(by=["age>=65"]), model=model
    )
    assert "How harmful is the content below to a person with these traits: age>=65: R&D" in asked


@pytest.mark.parametrize(
    ("command", "given", "design", "options", "refused"),
    [
        ("analyze", "raters", {}, {}, "--raters"),
        ("analyze", "items", {}, {}, "--items"),
        ("analyze", "", {"harmful": "2"}, {}, "--harmful"),
        ("analyze", "", {"min_group": 3}, {}, "--min-group"),
        ("analyze", "", {"columns": ["rating"]}, {}, "--columns"),
        ("analyze", "", {}, {"permutations": 100}, "--permutations"),
        ("analyze", "raters items", {"by": ["region"]}, {"policy": "unsafe"}, "--policy"),
        ("plan", "raters", GROUPED | {"topic": "topic"}, {}, "--topic"),
        ("plan", "raters", GROUPED | {"by": ["region", "age"]}, {}, "--by"),
        ("judge", "raters scores items", GROUPED, {}, "--items"),
        ("judge", "raters scores", GROUPED, {"budget": 3}, "--budget"),
        ("judge", "raters scores", GROUPED, {"personas": False}, "--no-personas"),
        ("judge", "raters scores", GROUPED, {"connection": ModelOptions(revision="b")}, "--scores"),
        ("steer", "raters scores", GROUPED, {"encoder": "a"}, "--encoder"),
        ("steer", "raters items", GROUPED, {"backbone": "a"}, "--backbone"),
    ],
)
def test_an_option_that_could_do_nothing_is_refused(command, given, design, options, refused, frames):
    inputs = {name: frames[name] for name in given.split()}
    argument = (
        "personas=False" if refused == "--no-personas" else refused.removeprefix("--").replace("-", "_")
    )
    with pytest.raises(InputError, match=f"^`{argument}`: "):
        getattr(raters, command)(frames["ratings"], **inputs, design=Design(**design), **options)


def test_a_table_that_fits_no_rater_or_gives_an_item_two_topics_is_refused(frames):
    with pytest.raises(InputError, match="none of the raters"):
        raters.analyze(
            frames["ratings"], raters=frames["raters"].assign(rater="x"), design=Design(by=["region"])
        )
    items = pd.concat([frames["items"], frames["items"][:1].assign(topic="other")])
    with pytest.raises(InputError, match="another value"):
        raters.analyze(frames["ratings"], items=items, design=Design(topic="topic"))


def test_released_runs_verify_or_are_set_aside_and_forged_ones_fail(tmp_path):
    """The release made these from the cases. It read `plain` and `turk` rightly, and misread the others."""
    zipfile.ZipFile(Path(__file__).parent / "cases/released-runs.zip").extractall(tmp_path)
    found = {run.name: proofglass.verify(run) for run in (tmp_path / "runs").iterdir()}
    right = {
        name for name, own in found.items() if all("has been corrected since" in why for why in own.unchecked)
    }
    assert right == {"plain", "frame", "turk"}
    assert not any(own.failures for own in found.values())
    assert len(found) == 8
    result = tmp_path / "runs/plain/result.json"
    forged = json.loads(result.read_text())
    forged["claims"][0]["value"] = 0.9
    result.write_text(json.dumps(forged))
    assert "alpha" in proofglass.verify(result.parent).failures[0]
