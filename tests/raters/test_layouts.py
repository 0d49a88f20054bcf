"""Files as they come: each gives the krippendorff package's alpha, or a refusal whose advice leads there."""

import json
import random
import re
import shlex
import zipfile
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import proofglass
from proofglass import InputError, raters
from proofglass.core.tables import read_table
from proofglass.raters import Design
from proofglass.raters.inputs.study import read_study
from tests.raters import layouts
from tests.raters.layouts import (
    CELLS,
    EXPORTS,
    GRID,
    ITEMS,
    NAMES,
    RATERS,
    answers,
    number,
    table,
    text,
    word,
)

CASES = Path(__file__).parent / "cases"


def alpha(by_item, level="nominal"):
    """The krippendorff package's alpha of a grid with a row for each item."""
    krippendorff = pytest.importorskip("krippendorff")
    grid = np.asarray(by_item)
    if grid.dtype.kind in "UO":
        grid = np.unique(grid, return_inverse=True)[1].reshape(grid.shape)
    return pytest.approx(krippendorff.alpha(grid.T, level_of_measurement=level))


def pattern(study):
    """What a study is, whatever its items, raters and labels are called and however they are ordered."""
    frame = pd.DataFrame({"item": study.item, "rater": study.rater, "value": study.value})
    sizes = frame.groupby(["item", "value"]).value.transform("size")
    return len(study.items), sorted(sorted(own) for _, own in sizes.groupby(frame.rater))


def long_frame(value=word, **columns):
    return pd.DataFrame(
        [(f"i{i}", f"r{r}", value(i, r)) for i, r in CELLS], columns=["item", "rater", "rating"]
    ).assign(**columns)


TRUTH = pattern(read_study(long_frame(), None, None, Design()))


@pytest.fixture
def analyze(cli, tmp_path):
    def run(*arguments):
        done = cli("raters", "analyze", *arguments, "--out", tmp_path / "run", "--force")
        assert done.status == 0, done.err
        assert proofglass.verify(tmp_path / "run").ok
        return proofglass.load(tmp_path / "run")

    return run


def pivoted(name, item, rater, rating, **options):
    return pd.read_csv(CASES / name, **options).pivot(index=item, columns=rater, values=rating)


def case_grid(name):
    match name:
        case "form_responses.csv":
            return pd.read_csv(CASES / name).iloc[:, 5:].T
        case "user_column.csv":
            return pivoted(name, "id", "user", "label")
        case "toloka.tsv":
            return pivoted(name, "INPUT:id", "ASSIGNMENT:worker_id", "OUTPUT:result", sep="\t")
        case "wide_with_text.csv":
            return pd.read_csv(CASES / name)[["r1", "r2", "r3"]]
        case "annotator_id.csv":
            return pivoted(name, "item_id", "annotator_id", "score")
        case "mturk_short_rows.csv":
            return pivoted(name, "HITId", "WorkerId", "Answer.tone.label")
        case "label_studio_stars.csv":
            return pivoted(name, "id", "annotator", "rating").map(lambda cell: json.loads(cell)[0]["rating"])
        case "ticked_order.csv":
            boxes = pivoted(name, "id", "annotator", "harm")
            return boxes.map(lambda cell: str(sorted(json.loads(cell)["choices"])) if "{" in cell else cell)
        case "argilla.jsonl":
            return pd.DataFrame(pd.read_json(CASES / name, lines=True)["harm.responses"].tolist())
        case "dive_columns.csv":
            kept = pd.read_csv(CASES / name).query(
                "is_attention_check_image == 0 and not rater_was_filtered_out"
            )
            return kept.pivot(index="image_id", columns="rater_id", values="how_harmful_to_you")
    return pd.read_csv(CASES / name).query("Task_Question == 'Q2'")[
        ["Annotator1_Response", "Annotator2_Response"]
    ]


@pytest.mark.parametrize(
    ("name", "options", "published"),
    [
        ("form_responses.csv", "", 0.455),
        ("user_column.csv", "", 0.455),
        ("toloka.tsv", "", 0.455),
        ("wide_with_text.csv", "", 0.787),
        ("annotator_id.csv", "--level interval", 0.896),
        ("mturk_short_rows.csv", "", 0.787),
        ("label_studio_stars.csv", "--level interval", 0.896),
        ("ticked_order.csv", "--question harm", 0.814),
        ("argilla.jsonl", "", 0.331),
        ("dive_columns.csv", "", None),
        ("prolific_task_question.csv", "--question Q2", None),
    ],
)
def test_the_cases(name, options, published, analyze):
    run, grid = analyze(CASES / name, *options.split()), case_grid(name)
    assert run.claim("alpha").value == alpha(grid, "interval" if "interval" in options else "nominal")
    assert published in (None, round(run.claim("alpha").value, 3))
    assert run.claim("raters_found").value == len(run.table("raters")) == grid.shape[1]


def test_a_falling_scale_keeps_its_order(analyze):
    options = "--by age --min-group 2 --level ordinal --scale=1,0,-1,-2,-3 --harmful=-1 --permutations 100"
    run = analyze(CASES / "falling_scale.csv", *options.split())
    assert run.claim("missed_items").value == 2
    assert run.claim("group/age=young/higher").value > 0.5
    assert run.claim("alpha").value == alpha(
        pivoted("falling_scale.csv", "item", "rater", "rating"), "ordinal"
    )


@pytest.mark.parametrize("name", EXPORTS)
def test_every_layout_gives_the_same_study(name, tmp_path):
    paths, design = EXPORTS[name].write(tmp_path), Design(**EXPORTS[name].design)
    assert pattern(read_study(paths, None, None, design)) == TRUTH
    run = raters.analyze(paths, design=design)
    assert run.claim("alpha").value == alpha(GRID)
    assert proofglass.verify(run).ok


@pytest.mark.parametrize(
    "name", [name for name in EXPORTS if "." in name and not re.search("repeated|monkey", name)]
)
def test_a_frame_gives_what_its_file_does_and_its_other_columns_stay_out(name, tmp_path):
    (path,) = EXPORTS[name].write(tmp_path)
    if "json" in name:
        frame = pd.read_json(path, lines=name.endswith("l"))
    else:
        frame = pd.read_csv(path, sep="\t" if "tsv" in name else ",").dropna(how="all")
    frame["hush"] = [f"HUSH{k}" for k in range(len(frame))]
    run = raters.analyze(frame, design=Design(**EXPORTS[name].design))
    assert run.claim("alpha").value == alpha(GRID)
    assert list(pd.read_parquet(run.path("inputs/ratings.parquet"))) == ["item", "rater", "rating"]
    assert "hush" not in run.to_json().lower()
    assert proofglass.verify(run).ok


_KEYWORDS = re.compile(
    r"Approved|Rejected|APPROVED|REJECTED|submitted|draft|discarded|true|false|True|False"
    r"|(?<=\")[a-z_.]+(?=\"+:)"
)


def damaged(content, rng):
    """Return the text with one separator or bracket lost or doubled, or one letter of a keyword lost."""
    if rng.random() < 0.5:
        at = rng.choice([match.start() for match in re.finditer(r'[,\t\[\]{}"]|(?<=["\']):', content)])
        return content[:at] + content[at] * rng.choice([0, 2]) + content[at + 1 :]
    header = "" if content[0] in "[{" else content.partition("\n")[0]
    spans = [match.span() for match in [*re.finditer(r"[A-Za-z_]{2,}", header), *_KEYWORDS.finditer(content)]]
    at = rng.randrange(*rng.choice(spans))
    return content[:at] + content[at + 1 :]


def misreadings(name, folder, count):
    export, rng = EXPORTS[name], random.Random(0)
    for _ in range(count):
        paths = export.write(folder)
        path = rng.choice(paths)
        path.write_text(damaged(export.files[path.name], rng))
        try:
            if pattern(read_study(paths, None, None, Design(**export.design))) != TRUTH:
                yield export.files[path.name], path.read_text()
        except InputError:
            continue


@pytest.mark.parametrize("name", EXPORTS)
def test_a_damaged_file_gives_the_same_study_or_an_error(name, tmp_path):
    assert not list(misreadings(name, tmp_path, 40))


def by_item(header, value=number):
    return table(header, [[f"x{i}", *(value(i, r) for r in RATERS)] for i in ITEMS])


@pytest.mark.parametrize(
    ("content", "advice", "options"),
    [
        (
            table(["id", *(f"Q{i}" for i in ITEMS)], [[r, *answers(r)] for r in RATERS]),
            "--layout survey",
            None,
        ),
        (by_item(["name", *NAMES]), "--layout wide", None),
        (table(NAMES, layouts.by_item(word)), "--layout wide", None),
        (
            table(["id", *map(str, ITEMS)], [[r, *answers(r)] for r in RATERS]),
            "--layout survey",
            "--read header_line=1",
        ),
        (
            table(["item", "who", "score"], [[i, r + 1, number(i, r)] for i, r in CELLS]),
            '--rater-column, such as "who"',
            "--rater-column who",
        ),
        (
            table(["item", "coder", "judge", "label"], [[i, r, (i + r) % 2, word(i, r)] for i, r in CELLS]),
            "--rater-column",
            "--rater-column coder",
        ),
        (
            table(
                ["prompt_id", "model", "rater", "rating"], [[i // 2, i % 2, r, word(i, r)] for i, r in CELLS]
            ),
            "--item-column",
            "--item-column prompt_id,model",
        ),
        (
            table(["item", "r1", "r2", "r3", "r4", "difficulty"], [[i, *GRID[i], i % 3] for i in ITEMS]),
            '--columns, such as "r1", "r2", "r3", "r4"',
            "--columns r1,r2,r3,r4",
        ),
        (
            table(
                ["item", *(f"{name}_{part}" for name in NAMES for part in ("harm", "style"))],
                [[i, *(cell for r in RATERS for cell in (number(i, r), 1 + r % 2))] for i in ITEMS],
            ),
            "--columns",
            "--columns " + ",".join(f"{name}_harm" for name in NAMES),
        ),
        (
            table(
                ["Timestamp", *(f"Reply {i}: how {what}?" for i in ITEMS for what in ("harmful", "funny"))],
                [["2026-01-01 10:00", *(cell for i in ITEMS for cell in (number(i, r), 2))] for r in RATERS],
            ),
            "--question",
            "--question harmful",
        ),
        (
            table(
                ["Timestamp", "rater", "Which reply?", "Harm", "Style"],
                [["2026-01-01 10:00", r, f"x{i}", number(i, r), 1 + r % 2] for i, r in CELLS],
            ),
            "--item-column",
            "--item-column 'Which reply?' --question Harm",
        ),
    ],
    ids=range(11),
)
def test_an_ambiguous_file_is_refused_and_the_advice_gives_the_right_answer(
    content, advice, options, tmp_path, cli, analyze
):
    (path := tmp_path / "ratings.csv").write_text(content)
    hints = options.split() if options and "--read" in options else []
    done = cli("raters", "analyze", path, *hints, "--out", tmp_path / "run")
    assert (done.status, advice in " ".join(done.err.split())) == (2, True), done.err
    followed = [*advice.split(), *hints] if hints or not options else shlex.split(options)
    assert analyze(path, *followed).claim("alpha").value == alpha(GRID)


@pytest.mark.parametrize(
    "content",
    [
        table(
            ["timestamp", "text", *NAMES], [[f"2026-01-{i + 1:02} 10:00", text(i), *GRID[i]] for i in ITEMS]
        ),
        table(["date", "r1", "r2", "r3", "r4"], [[f"2026-01-{i + 1:02}", *GRID[i]] for i in ITEMS]),
        table(["Nr", "Satz", *NAMES], [[i + 1, text(i), *GRID[i]] for i in ITEMS]),
        table(
            ["item", "A3XHI3LY2Q", "A1R2D2X", "AB12CD34", "a.b.c@uni.test"], [[i, *GRID[i]] for i in ITEMS]
        ),
        table(["item", "expert", "judge", "human", "gpt-4"], [[i, *GRID[i]] for i in ITEMS]),
        table(["userId", "movieId", "rating"], [[r, i, GRID[i, r]] for i, r in CELLS]),
        table(["item", "name", "rating"], [[i, NAMES[r], GRID[i, r]] for i, r in CELLS]),
        table(["item", "question", "rater", "rating"], [[i, f"Why {i}?", r, GRID[i, r]] for i, r in CELLS]),
        table(["id", *(f"img_{i}.png" for i in ITEMS)], [[r, *GRID[:, r]] for r in RATERS]),
    ],
    ids=range(9),
)
def test_a_file_with_one_reading_needs_no_option(content, tmp_path):
    (tmp_path / "ratings.csv").write_text(content)
    assert pattern(read_study(tmp_path / "ratings.csv", None, None, Design())) == TRUTH


def test_a_majority_under_an_unknown_name_is_noticed():
    votes = np.random.default_rng(0).integers(2, size=(40, 3))
    frame = pd.DataFrame(votes, columns=NAMES[:3]).assign(Einigung=votes.sum(axis=1) // 2)
    with pytest.raises(InputError, match=r'"Einigung" always sides.*such as "Ana", "Max", "Chen"'):
        raters.analyze(frame.reset_index(names="item"))


def test_raters_files_go_together_and_are_found_again_under_other_names(tmp_path, analyze):
    paths = EXPORTS["doccano"].write(tmp_path)
    run = analyze(*paths)
    assert run.table("raters").rater.tolist() == sorted(NAMES)
    moved = paths[2].rename(tmp_path / "renamed.jsonl")
    assert "ratings-3" in proofglass.verify(run).unchecked[0]
    assert proofglass.verify(run, inputs={"ratings-3": moved}).ok
    paths[1].write_text(paths[1].read_text().replace("rude", "fine"))
    assert proofglass.verify(run, inputs={"ratings-3": moved}).failures


def test_a_zipped_download_is_read_whole(tmp_path, analyze):
    with zipfile.ZipFile(tmp_path / "download.zip", "w") as archive:
        for name, content in EXPORTS["doccano"].files.items():
            archive.writestr(name, content)
        archive.writestr("admin.jsonl", re.sub(r'\["\w+"\]', "[]", content))
    run = analyze(tmp_path / "download.zip")
    assert (run.claim("alpha").value, run.claim("raters_found").value) == (alpha(GRID), 4)


def test_frames_go_together_under_their_raters_names():
    run = raters.analyze({NAMES[r]: pd.DataFrame({"item": ITEMS, "label": answers(r)}) for r in RATERS})
    assert (run.claim("alpha").value, run.table("raters").rater.tolist()) == (alpha(GRID), sorted(NAMES))
    assert proofglass.verify(run).ok


@pytest.mark.parametrize("id", [lambda i, r: (i + r) % 12, lambda i, r: i + 12 * r])
def test_files_whose_ids_mean_other_texts_are_joined_only_by_text(id):
    frames = [
        pd.DataFrame([(id(i, r), text(i), word(i, r)) for i in ITEMS], columns=["id", "text", "label"])
        for r in RATERS
    ]
    with pytest.raises(InputError, match="`item_column`"):
        raters.analyze(frames)
    assert raters.analyze(frames, design=Design(item_column=["text"])).claim("alpha").value == alpha(GRID)


def test_raters_files_with_several_questions_are_not_taken_for_wide_tables(tmp_path):
    frames = [pd.DataFrame({"item": ITEMS, "harm": answers(r), "bias": answers(0)}) for r in RATERS]
    with pytest.raises(InputError, match="`question`"):
        raters.analyze(frames)


def test_two_batches_of_mechanical_turk_meet_on_their_inputs():
    frame = pd.DataFrame(
        {"HITId": f"H{i}-{r // 2}", "WorkerId": r, "Input.text": text(i), "Answer.tone": word(i, r)}
        for i, r in CELLS
    )
    assert raters.analyze([frame[frame.WorkerId < 2], frame[frame.WorkerId >= 2]]).claim(
        "alpha"
    ).value == alpha(GRID)


@pytest.mark.parametrize("name", ["monkey.csv", "monkey-expanded.csv"])
def test_a_surveys_own_questions_make_the_groups(name, tmp_path):
    study = read_study(EXPORTS[name].write(tmp_path), None, None, Design(by=["gender"], min_group=2))
    assert {group: members.tolist() for group, members in study.groups.items()} == {
        "gender=Man": [True, False] * 2,
        "gender=Woman": [False, True] * 2,
    }


@pytest.mark.parametrize(
    "write",
    [
        json.dumps,
        str,
        "|".join,
        ", ".join,
        lambda boxes: ";".join(boxes) + ";",
        lambda boxes: json.dumps({"choices": boxes}),
    ],
)
def test_ticked_boxes_are_a_set(write):
    sets, rng = [["spam"], ["spam", "insult"], ["threat", "spam", "insult"]], random.Random(0)
    frame = long_frame(lambda i, r: write(rng.sample(sets[GRID[i, r]], GRID[i, r] + 1)))
    assert raters.analyze(frame).claim("alpha").value == alpha(GRID)


def test_a_ranking_keeps_its_order():
    frame = long_frame(lambda i, r: ["a;b;c;", "b;a;c;", "c;b;a;"][GRID[i, r]])
    frame.loc[len(frame)] = ["i0", "z", "NaN"]
    assert raters.analyze(frame).claim("alpha").value == alpha(GRID)


def test_a_workers_boxes_are_one_answer_even_if_none_is_ticked():
    frame = pd.DataFrame(
        {"HITId": i, "WorkerId": r, "Answer.harm.spam": GRID[i, r] > 0, "Answer.harm.insult": GRID[i, r] > 1}
        for i, r in CELLS
    )
    assert raters.analyze(frame).claim("alpha").value == alpha(GRID)


@pytest.mark.parametrize(
    "cell", ['[[0, 4, "name"]]', '{"x": 1, "y": 2}', '[{"rating": 1}', '"choices": ["a"]}']
)
def test_json_syntax_is_never_a_rating(cell):
    with pytest.raises(InputError, match=r'row 6, column "rating".*(structure|damaged JSON)'):
        raters.analyze(long_frame(lambda i, r: cell if (i, r) == (1, 1) else word(i, r)))


@pytest.mark.parametrize(
    ("labels", "design"),
    [
        (["None", "Mild", "Severe"], {}),
        (["-", "?", "+"], {}),
        (["NA", "EU", "APAC"], {"missing": [""]}),
        (["-", "Some", "NA"], {"scale": ["-", "Some", "NA"]}),
        (["None", "1", "2"], {"scale": ["None", "1", "2"], "level": "interval"}),
        (["1", "3", "2"], {"scale": ["1", "3", "2"], "level": "ordinal"}),
        (["[skip]", "[1] fine", "{rude}"], {}),
    ],
)
def test_a_label_is_never_a_gap_and_a_scale_keeps_its_order(labels, design):
    run = raters.analyze(long_frame(lambda i, r: labels[GRID[i, r]]), design=Design(**design))
    assert run.claim("alpha").value == alpha(GRID, design.get("level", "nominal"))
    assert proofglass.verify(run).ok


def test_na_among_words_is_asked_about_unless_a_form_wrote_it():
    frame = long_frame(lambda i, r: ["NA", "Yes", "No"][GRID[i, r]])
    with pytest.raises(InputError, match="may be a label"):
        raters.analyze(frame)
    gaps = raters.analyze(frame, design=Design(missing=["NA"]))
    assert gaps.claim("alpha").value == alpha(np.where(GRID == 0, np.nan, GRID))
    chosen = raters.analyze(frame.set_axis(["HITId", "WorkerId", "Answer.harm"], axis=1))
    assert chosen.claim("alpha").value == alpha(GRID)
    assert proofglass.verify(gaps).ok and proofglass.verify(chosen).ok


def test_none_among_numbers_is_not_guessed():
    with pytest.raises(InputError, match='"None" is a word'):
        raters.analyze(long_frame(lambda i, r: ["None", "1", "2"][GRID[i, r]]))


def test_any_name_or_label_can_be_typed(tmp_path, analyze):
    labels, rater = ["No, not at all", "Yes, a bit", "Yes, very"], np.tile(RATERS, 12)
    frame = long_frame(lambda i, r: labels[GRID[i, r]], **{"age>=65": rater % 2, "city, state": "Leeds, AL"})
    unwanted = frame[:2].assign(
        rater=["y", "z"], rating=["No, not sure", labels[2]], **{"city, state": ["Leeds, AL", "Rome"]}
    )
    pd.concat([frame, unwanted]).to_csv(tmp_path / "ratings.csv", index=False)
    run = analyze(
        tmp_path / "ratings.csv",
        *(
            "--scale",
            ",".join(labels),
            "--harmful",
            labels[1],
            "--missing",
            "No, not sure",
            "--by",
            "age>=65",
        ),
        *("--where", "city, state=Leeds, AL", "--level", "ordinal", "--min-group", 2, "--permutations", 100),
    )
    assert run.claim("alpha").value == alpha(GRID, "ordinal")
    assert run.claim("group/age>=65=1/irr").value == alpha(GRID[:, 1::2], "ordinal")


def test_a_missing_answer_that_nobody_gave_takes_no_other_with_it(tmp_path, cli):
    frame = long_frame(lambda i, r: ["No", "Unsure", "Yes"][GRID[i, r]])
    assert raters.analyze(frame, design=Design(missing=["No, not sure"])).claim("alpha").value == alpha(GRID)
    frame.to_csv(tmp_path / "ratings.csv", index=False)
    for typed in ("No, not sure", "Unsur"):
        done = cli(
            "raters", "analyze", tmp_path / "ratings.csv", "--missing", typed, "--out", tmp_path / "run"
        )
        assert (done.status, "no answer is" in done.err) == (2, True)


def test_only_rows_that_lack_the_verdicts_may_be_short(tmp_path):
    path, header = tmp_path / "batch.csv", "a,b,Approve,Reject\n"
    path.write_text(header + '1,"x,\ny"\n2,z,x\n3,w,,no\n')
    read = read_table(path, omissible=["Approve", "Reject"])
    assert (read.texts("b"), read.texts("Approve", allow_missing=True)) == (
        ["x,\ny", "z", "w"],
        ["", "x", ""],
    )
    assert read.place(2) == "line 5"
    for rows, omissible in (
        ("1,x\n2\n", ["Approve", "Reject"]),
        ("1,x,,\n2y,,\n", ["Approve", "Reject"]),
        ("1,x\n", []),
    ):
        path.write_text(header + rows)
        with pytest.raises(InputError, match="but the header"):
            read_table(path, omissible=omissible)
