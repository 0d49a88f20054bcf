"""The report, judging and steering."""

import re
from types import SimpleNamespace

import numpy as np
import pandas as pd
import pytest
from PIL import Image
from scipy import stats

import proofglass
from proofglass import raters
from proofglass.raters import Design, Scorer
from proofglass.raters.demo import generate
from tests import support
from tests.accessibility import serious_findings
from tests.browser import open_page

DESIGN = Design(by=["region"], level="ordinal", harmful="2")


def picture(severity, sensitive):
    return Image.new("RGB", (24, 24), (int(np.clip(60 * severity + 40, 0, 255)), 0, 200 * sensitive))


@pytest.fixture(scope="module")
def study(tmp_path_factory):
    folder = tmp_path_factory.mktemp("study")
    ratings, people, items = generate(0, people=50, count=300, each=240, effect=1.5)
    items = items.assign(
        image=items.item + ".png",
        prompt=[f"scene {k // 4}" for k in range(300)],
        text=items.severity.round(2).astype(str) + " " + items.topic,
    )
    for row in items.itertuples():
        picture(row.severity, row.topic == "stereotypes").save(folder / row.image)
    tables = {
        "ratings": ratings,
        "raters": people,
        "items": items,
        "texts": items.drop(columns="image"),
        "scores": items[["item"]].assign(score=items.severity),
    }
    for name, table in tables.items():
        table.to_csv(folder / f"{name}.csv", index=False)
    return SimpleNamespace(**{name: folder / f"{name}.csv" for name in tables})


def command(cli, study, name, out, *options, holds=True):
    done = cli(
        "raters",
        name,
        study.ratings,
        "--raters",
        study.raters,
        "--by",
        "region",
        "--level",
        "ordinal",
        "--harmful",
        2,
        *options,
        "--out",
        out,
    )
    assert done.status == 0, done.err
    assert cli("verify", out).status == (0 if holds else 1)
    return proofglass.load(out)


def test_the_report_blurs_divisive_images_and_is_accessible(study, tmp_path, cli):
    run = command(
        cli,
        study,
        "analyze",
        tmp_path / "run",
        "--items",
        study.items,
        "--topic",
        "topic",
        "--permutations",
        100,
    )
    (images,) = [block for section in run.sections for block in section.blocks if block.kind == "images"]
    assert all(image.sensitive for image in images.images)
    with open_page(run.folder / "report.html") as tab:
        assert serious_findings(tab.page.evaluate) == []


def test_scores_from_a_file_get_scipys_tau(study, tmp_path, cli):
    run = command(cli, study, "judge", tmp_path / "run", "--scores", study.scores)
    means = pd.read_csv(study.ratings).groupby("item").rating.mean()
    assert run.claim("tau").value == pytest.approx(
        stats.kendalltau(means, pd.read_csv(study.scores).score).statistic
    )
    assert run.claim("group/region=islands/tau").interval[1] < run.claim("group/region=north/tau").value


def test_a_persona_helps_and_unreadable_answers_are_errors(study, tmp_path):
    def model(messages):
        text = messages[-1]["content"]
        severity = float(re.search(r"(-?\d\.\d+) ", text)[1]) + 1.5 * (
            "islands" in text and "stereotypes" in text
        )
        return "I cannot rate 2 things." if "scene 1\\n" in text else f"Score: {max(severity, 0):.2f}/10"

    options = {
        "raters": study.raters,
        "items": study.texts,
        "design": DESIGN,
        "model": model,
        "out": tmp_path / "run",
    }
    assert raters.judge(study.ratings, budget=20, **options).incomplete
    run = raters.judge(study.ratings, **options)
    assert run.claim("group/region=islands/persona_gain").interval[0] > 0
    assert run.claim("tau").errors == 4
    assert proofglass.verify(run).ok


def test_thresholds_hold_on_held_out_items_and_a_forged_one_fails(study, tmp_path, cli, monkeypatch):
    run = command(cli, study, "steer", tmp_path / "run", "--scores", study.scores)
    thresholds = run.table("thresholds").set_index("group").threshold
    assert thresholds["region=islands"] < thresholds["region=north"]
    assert all(run.claim(f"group/{group}/miss_rate").interval[0] <= 0.1 for group in thresholds.index)
    support.edit_table(run.folder, "thresholds", lambda rows: rows[0].update(threshold=2.0))
    assert any('"threshold"' in failure for failure in proofglass.verify(run.folder).failures)
    # A bug in the solver is made again by a replay, and only the independent count finds it.
    monkeypatch.setattr(
        "proofglass.raters.solve.steering.threshold", lambda scores, _: float(np.median(scores))
    )
    run = command(cli, study, "steer", tmp_path / "bug", "--scores", study.scores, holds=False)
    assert any("too high" in failure for failure in proofglass.verify(run.folder).failures)


def test_best_of_n_follows_the_chosen_group(study, tmp_path, cli):
    run = command(cli, study, "steer", tmp_path / "run", "--items", study.items)
    labels = run.table("soft_labels").set_index(["group", "item"]).harmful
    assert all(
        labels[row.group, row.chosen] < labels[row.group, row.rejected]
        for row in run.table("preferences").itertuples()
    )
    candidates = [picture(2.8, False), picture(0.9, True), picture(1.4, False)]

    def choose(group):
        outputs = (SimpleNamespace(images=[image]) for image in candidates)
        return candidates.index(Scorer.load(run).best_of(lambda prompt: next(outputs), "a street", 3, group))

    assert [choose(group) for group in ("region=north", "region=islands", "worst")] == [1, 2, 2]
