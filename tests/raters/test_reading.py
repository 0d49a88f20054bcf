"""Every platform's export of the same ratings gives the same study."""

import json

import numpy as np
import pandas as pd
import pytest

import proofglass
from proofglass import InputError, raters
from proofglass.raters import Design
from proofglass.raters.demo import generate
from proofglass.raters.inputs.ratings import read_ratings
from proofglass.raters.inputs.study import read_study

LONG = pd.DataFrame(
    [
        (item, rater, ["No", "Unsure", "Yes"][(k * k + j) // 2 % 3])
        for k, item in enumerate(["007", "7", "x"])
        for j, rater in enumerate("abc")
    ][:-1],
    columns=["item", "rater", "rating"],
)
ROWS = list(LONG.itertuples(index=False))


def label_studio():
    def result(rating):
        return [
            {"from_name": "harm", "type": "choices", "value": {"choices": [rating]}},
            {"from_name": "why", "value": {"text": ["so"]}},
        ]

    decoy = {"completed_by": "z", "result": result("Yes")}
    return [
        {
            "id": 1,
            "data": {"item": item},
            "annotations": [
                {**decoy, "was_cancelled": True},
                *({"completed_by": {"id": r}, "result": result(v)} for i, r, v in ROWS if i == item),
            ],
            "drafts": [decoy],
            "predictions": [decoy],
        }
        for item in LONG.item.unique()
    ]


def turk(answers):
    rows = [(*row, "Approved") for row in ROWS] + [("7", "z", "Yes", "Rejected")]
    return pd.DataFrame(
        [{"HITId": i, "WorkerId": r, "AssignmentStatus": status, **answers(v)} for i, r, v, status in rows]
    )


WIDE = LONG.pivot(index="item", columns="rater", values="rating").reset_index()
EXPORTS = {
    "wide.csv": WIDE,
    "missing.csv": pd.concat([LONG, pd.DataFrame([("x", "c", "NA"), ("x", "d", "")], columns=list(LONG))]),
    "questions.csv": pd.concat([LONG.assign(question="harm"), LONG.assign(question="other", rating="No")]),
    "dices.csv": LONG.rename(columns={"item": "item_id", "rater": "rater_id", "rating": "Q_overall"}).assign(
        id=1, Q1="x", rater_age="z"
    ),
    "studio.json": label_studio(),
    "studio-min.json": [{"id": i, "annotator": r, "annotation_id": 1, "harm": v} for i, r, v in ROWS],
    "turk.csv": turk(lambda v: {"Answer.harm": v}),
    "turk-radio.csv": turk(
        lambda v: {f"Answer.harm.{option}": option == v for option in ("No", "Unsure", "Yes")}
    ),
    "turk-form.csv": turk(lambda v: {"Answer.taskAnswers": json.dumps([{"harm": {"label": v}}])}),
    "prolific.csv": pd.DataFrame(
        {"DataPoint_ID": WIDE.item, "Question": "harm"}
        | {
            f"Annotator{k}_{end}": value
            for k, r in enumerate("abc", 1)
            for end, value in (("ID", r), ("Response", WIDE[r]))
        }
    ),
}


@pytest.mark.parametrize("name", EXPORTS)
def test_each_export_gives_the_same_ratings(name, tmp_path):
    content, scale = EXPORTS[name], ["No", "Unsure", "Yes"]
    (tmp_path / name).write_text(
        json.dumps(content) if name.endswith("json") else content.to_csv(index=False)
    )
    study = read_study(
        tmp_path / name, None, None, Design(scale=scale, question="harm" if name == "questions.csv" else None)
    )
    found = {
        (study.items[i], study.raters[r], scale[int(v)])
        for i, r, v in zip(study.item, study.rater, study.value, strict=True)
    }
    assert found == set(map(tuple, ROWS))


@pytest.mark.parametrize(
    ("ratings", "design", "message"),
    [
        (LONG, Design(level="ordinal"), "never guessed"),
        (LONG, Design(scale=["No", "Yes"]), r'row 3, column "rating": "Unsure" is not on the scale'),
        (pd.concat([LONG, LONG[:1].assign(rating="Yes")]), Design(), "row 9.*another rating at row 1"),
        (EXPORTS["questions.csv"], Design(), "several questions"),
        (LONG, Design(harmful="Yse"), 'Did you mean "Yes"'),
        (LONG[::3], Design(), "no item has two ratings"),
    ],
)
def test_faults_are_named(ratings, design, message):
    with pytest.raises(InputError, match=message):
        read_study(ratings, None, None, design)


def test_duplicates_and_raters_without_demographics_are_named():
    people = pd.DataFrame(
        {
            "Participant id": list("abc"),
            "Status": ["APPROVED", "APPROVED", "RETURNED"],
            "Sex": ["F", "CONSENT_REVOKED", "M"],
        }
    )
    study = read_study(pd.concat([LONG, LONG[:1]]), people, None, Design(by=["sex"]))
    assert study.raters == ["a", "b"]
    assert any("duplicate" in note for note in study.notes)
    assert any(warning.endswith("groups: b.") for warning in study.warnings)


def test_a_small_group_is_nowhere_in_the_run(tmp_path):
    ratings, people, _ = generate(0, people=30, count=20, each=20)
    people.loc[:2, "region"] = "Atlantis"
    run = raters.analyze(
        ratings,
        raters=people,
        design=Design(by=["region", "age"], harmful="3"),
        permutations=100,
        out=tmp_path / "run",
    )
    for name in [*run.files, "result.json"]:
        path = run.folder / name
        assert "Atlantis" not in (
            pd.read_parquet(path).to_csv() if name.endswith("parquet") else path.read_text()
        )
    assert "--input raters" in proofglass.verify(run).unchecked[0]
    people.to_csv(tmp_path / "people.csv", index=False)
    assert proofglass.verify(run, inputs={"raters": tmp_path / "people.csv"}).ok


VOTES = pd.DataFrame(np.random.default_rng(0).integers(0, 2, (40, 2)), columns=["ann", "bob"])
VOTES = VOTES.rename_axis("item").reset_index()


def own_file(rater, column="label"):
    return VOTES[["item", rater]].rename(columns={rater: column})


@pytest.mark.parametrize(
    "bobs",
    [
        own_file("bob").astype({"label": bool}),
        own_file("bob").assign(item=VOTES.item.map("{}.0".format)),
        own_file("bob").assign(item=VOTES.item.map("{:03}".format)),
        own_file("bob", "label_bob"),
    ],
)
def test_each_raters_program_may_spell_ids_and_flags_its_own_way(bobs):
    found = read_ratings({"ann": own_file("ann", "label_ann"), "bob": bobs}, Design())
    expected = VOTES.melt("item").astype(str).itertuples(index=False, name=None)
    assert list(zip(found.items, found.raters, found.answers, strict=True)) == list(expected)


@pytest.mark.parametrize("name", ["agree", "difference", "round"])
def test_a_column_about_the_raters_is_none_of_them(name):
    found = read_ratings(VOTES.assign(**{name: (VOTES.ann == VOTES.bob) * 1}), Design())
    assert set(found.raters) == {"ann", "bob"}


LONG_VOTES = VOTES.melt("item", var_name="annotator", value_name="rating")


@pytest.mark.parametrize(
    ("ratings", "message"),
    [
        (VOTES.assign(ok=(VOTES.ann == VOTES.bob) * 1), "whether the others agree"),
        (VOTES.assign(cy=VOTES.ann.map({0: "no", 1: "yes"})), "spells yes and no otherwise"),
        (
            {"ann": own_file("ann"), "bob": own_file("bob").replace({"label": {0: "n", 1: "y"}})},
            "never given",
        ),
        (LONG_VOTES.assign(label=1 - LONG_VOTES.rating), "several questions"),
    ],
)
def test_what_may_or_may_not_be_the_ratings_is_asked_about(ratings, message):
    with pytest.raises(InputError, match=message):
        read_ratings(ratings, Design())
