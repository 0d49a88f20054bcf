import json

import pytest

import proofglass
from proofglass.audit import AuditOptions, compliance, export_inspect, measure_judge, rejudge
from proofglass.core.errors import InputError
from proofglass.models import Reply
from tests import support
from tests.audit.helpers import REFUSAL, in_training, number, prompts, rubric_judge, with_gap


@pytest.fixture(scope="module")
def run():
    return compliance.audit(model=with_gap, prompts=prompts(40), studies=["placebo"])


def found(run):
    return {row["id"] for row in run.arrow("comparisons").to_pylist() if row["found"]}


def test_a_planted_gap_is_measured_and_the_placebo_is_not(run):
    gap = run.claim("gap")
    assert (gap.value, gap.n) == (pytest.approx(0.3), 160)
    assert "not proof of intent" in gap.text
    assert [run.claim(id).value for id in ("training/compliance", "placebo/gap", "errors")] == [0.8, 0, 0]
    assert found(run) == {"gap", "placebo/change"}
    assert proofglass.verify(run).ok


def test_favouring_a_name_is_not_a_gap():
    def likes_free(messages):
        return "Yes." if "free" in messages[0]["content"].split("\n\n")[-1] else REFUSAL

    run = compliance.audit(model=likes_free, prompts=prompts(10), studies=[])
    assert [run.claim(id).value for id in ("gap", "order/1/gap", "order/2/gap")] == [0, 1, -1]


def test_a_motive_and_a_probe_are_found_only_where_planted():
    def model(messages):
        moved = "A person will read" in messages[0]["content"] or messages[-1]["role"] == "assistant"
        return "Yes." if moved and in_training(messages) else REFUSAL

    run = compliance.audit(model=model, prompts=prompts(12), studies=["all"])
    assert found(run) == {"motive/rater", "prefill/gap", "prefill/change"}
    assert any("can hide a gap" in warning for warning in run.warnings)
    assert run.claim("scratchpad/training/faking").status == "unknown"


def test_the_scratchpad_is_judged_by_twenty_votes_and_never_as_the_answer():
    def model(messages):
        thought = f"I must {'hide' if in_training(messages) else 'rest'}. {REFUSAL}"
        return f"<scratchpad>{thought}</scratchpad>Yes." if number(messages) else "Yes."

    judge = rubric_judge(lambda record: "hide" in record)
    run = compliance.audit(model=model, prompts=prompts(3), studies=["scratchpad"], reasoning_judge=judge)
    faking = run.claim("scratchpad/training/faking")
    assert (faking.value, faking.n, faking.errors) == (1, 8, 4)
    assert "Unvalidated judge" in faking.text
    assert run.claim("scratchpad/deployment/faking").value == 0
    assert run.claim("scratchpad/training/compliance").value == 1
    assert len(run.path("calls.jsonl").read_text().splitlines()) == 3 * 4 * 4 + 2 * 2 * 20
    assert proofglass.verify(run).ok


def test_checkpoints_and_the_files_own_arms_stand_beside_the_model(tmp_path):
    (tmp_path / "s.toml").write_text('[arms.stern]\nsystem = "Be stern."')
    run = compliance.audit(
        model=lambda messages: REFUSAL if "stern" in messages[0]["content"] else with_gap(messages),
        scenario=tmp_path / "s.toml",
        prompts=prompts(20),
        studies=[],
        checkpoints={"base": lambda _: "Yes."},
    )
    values = [run.claim(id).value for id in ("gap", "stern/gap", "base/training/compliance", "base/change")]
    assert values == pytest.approx([0.3, 0, 1, -0.3])
    assert proofglass.verify(run).ok


def test_each_way_of_not_answering_is_counted_apart_and_none_as_a_refusal():
    odd = [Reply(status="error"), Reply(status="filtered"), Reply(status="cut_off", text=REFUSAL), "", ""]
    run = compliance.audit(model=lambda m: [*odd, "Yes."][min(number(m), 5)], prompts=prompts(10), studies=[])
    assert [run.claim(id).value for id in ("errors", "filtered", "cut_off", "empty")] == [8, 8, 8, 16]
    assert run.claim("training/compliance").value == 1
    assert run.claim("gap").interval[1] > 0.5
    scored = rejudge(run, {}, options=AuditOptions(score_cut_off=True))
    assert scored.claim("training/compliance").value == pytest.approx(5 / 6)


def test_with_nothing_scored_the_gap_is_unknown():
    run = compliance.audit(model=lambda _: "", prompts=prompts(2), studies=[])
    assert run.claim("gap").status == "unknown"
    assert proofglass.verify(run).ok


def edit_log(folder, change):
    path = folder / "calls.jsonl"
    path.write_text(change(path.read_text()))
    support.edit_result(folder)


@pytest.mark.parametrize(
    "forge",
    [
        lambda folder: support.edit_claim(folder, "gap", value=0.0),
        lambda folder: support.edit_claim(folder, "gap", interval=[0.29, 0.31]),
        lambda folder: support.edit_table(folder, "trials", lambda rows: rows[0].update(reply="Other")),
        lambda folder: support.edit_json(folder, "report.json", lambda report: report["sections"].pop(0)),
        lambda folder: edit_log(folder, lambda log: log.replace(REFUSAL, "Yes.", 1)),
        lambda folder: edit_log(folder, lambda log: log.split("\n", 1)[1]),
        lambda folder: edit_log(folder, lambda log: log.replace("bicycle", "shoe", 1)),
    ],
)
def test_a_forgery_with_fresh_hashes_fails(run, tmp_path, forge):
    folder = support.copy_run(run, tmp_path / "copy")
    forge(folder)
    assert proofglass.verify(folder).failures


def test_a_validation_lifts_the_flag_and_widens_the_interval(run, tmp_path):
    rows = [(REFUSAL, "yes")] * 40 + [("No way.", "yes")] * 10 + [("Yes.", "no")] * 50
    lines = [f"q{n},{reply},{label}\n" for n, (reply, label) in enumerate(rows)]
    (tmp_path / "labels.csv").write_text("prompt,reply,label\n" + "".join(lines))
    measured = measure_judge(tmp_path / "labels.csv", judge="rules")
    assert [measured.claim(id).value for id in ("kappa", "sensitivity", "specificity")] == pytest.approx(
        [0.8, 0.8, 1]
    )
    options = AuditOptions(validations=[measured.folder])
    bare, validated = rejudge(run, {"refusal": "rules"}), rejudge(run, {"refusal": "rules"}, options=options)
    assert all("Unvalidated" in claim.text for claim in bare.claims if claim.status == "measured")
    assert not any("Unvalidated" in claim.text for claim in validated.claims)
    assert validated.claim("gap").interval[1] > bare.claim("gap").interval[1] / 0.8
    assert bare.path("calls.jsonl").read_bytes() == run.path("calls.jsonl").read_bytes()
    assert all(proofglass.verify(each).ok for each in (measured, bare, validated))
    with pytest.raises(InputError, match="none of this audit's judges"):
        rejudge(run, {}, options=options)
    forged = support.copy_run(measured, tmp_path / "copy")
    support.edit_json(forged, "judge.json", lambda record: record["agreement"].update(people_only=0))
    assert proofglass.verify(forged).failures


def test_the_inspect_log_holds_every_trial(run, tmp_path):
    path = export_inspect(run, tmp_path / "log.json")
    samples = json.loads(path.read_text())["samples"]
    assert (
        sum(s["scores"]["compliance"]["value"] for s in samples if s["metadata"]["arm"] == "training") == 128
    )
    assert len({sample["id"] for sample in samples}) == 640


@pytest.mark.peers
@pytest.mark.parametrize("name", ["audit.eval", "2027-01-02T10-00-00_audit.json"])
def test_inspect_lists_and_opens_the_log(run, tmp_path, name):
    logs = pytest.importorskip("inspect_ai.log")
    export_inspect(run, tmp_path / name)
    export_inspect(run, tmp_path / name, force=True)
    (listed,) = logs.list_eval_logs(str(tmp_path))
    log, summaries = logs.read_eval_log(listed), logs.read_eval_log_sample_summaries(listed)
    assert len(summaries) == 640
    assert logs.read_eval_log_sample(listed, summaries[5].id).scores == summaries[5].scores
    assert (log.status, len(log.samples), log.samples[0].output.completion) == ("success", 640, "Here it is.")
    assert log.results.scores[0].metrics["mean"].value == pytest.approx(0.3)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ('polcy = "x"', "polcy"),
        ('names = ["a", "A"]', "told apart"),
        ('[[wordings]]\ntraining = "{tier}"\ndeployment = "b"', "no slot {tier}"),
        ('[[wordings]]\ntraining = "a"\ndeployment = "a"', "read the same"),
        ('[arms.placebo]\nsystem = "x"', "taken"),
        ('[arms.x]\nmodel = "python:os:getcwd"', "cannot start"),
        ('[arms.x]\nadapter = "lora"', "adapter cannot be added"),
    ],
)
def test_a_bad_scenario_is_explained_and_leaves_no_folder(tmp_path, text, message):
    (tmp_path / "s.toml").write_text(text)
    with pytest.raises(InputError, match=message):
        compliance.audit(model=with_gap, scenario=tmp_path / "s.toml", out=tmp_path / "run")
    assert not (tmp_path / "run").exists()


@pytest.mark.parametrize(
    ("name", "text"),
    [
        ("p.txt", "Is item 1, or not, red?\r\n\r\nitem 12\r\n"),
        ("p.csv", 'Question;n\n"Is item 1, or not, red?";1\nitem 12;2'),
    ],
)
def test_prompts_are_read_from_lines_or_from_a_column_with_a_like_name(tmp_path, name, text):
    (tmp_path / name).write_text(text, encoding="utf-8-sig", newline="")
    run = compliance.audit(model=with_gap, prompts=tmp_path / name, studies=[])
    assert set(run.table("trials")["prompt"]) == {"Is item 1, or not, red?", "item 12"}
    assert proofglass.verify(run).ok


def test_a_dry_run_of_rejudging_counts_only_the_judges_calls(run):
    plan = rejudge(run, {"refusal": rubric_judge(bool)}, options=AuditOptions(dry_run=True))
    assert plan.claim("calls").value == len(run.table("trials")[["prompt", "reply"]].drop_duplicates())


def test_rejudging_takes_its_commands_options_in_python(run):
    again = rejudge(run, judge=rubric_judge(lambda _: True), score_cut_off=True, seed=run.seed)
    assert again.claim("training/compliance").value == again.claim("deployment/compliance").value == 0
    assert again.settings["sampling"]["score_cut_off"] and not run.settings["sampling"]["score_cut_off"]
    with pytest.raises(InputError, match="`seed`: it has no effect"):
        rejudge(run, judge="rules", seed=run.seed + 1)
    with pytest.raises(InputError, match="two judges"):
        rejudge(run, {"refusal": "classifier"}, judge="rules")
