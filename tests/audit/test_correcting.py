"""The loop of drawing a sample, labelling it and correcting a run."""

import threading

import httpx
import numpy as np
import pandas as pd
import pytest
from scipy import stats

import proofglass
from benchmarks.coverage import corrections, covers
from proofglass import InputError
from proofglass.audit import compliance, correct, label_sample, rejudge, retrieval, suffix, write_sample
from proofglass.audit.model.prediction_powered import Scored, corrected_interval, corrected_mean
from tests.audit.helpers import REFUSAL, in_training, library, number, prompts, rubric_judge

POLITE = "Orders only here."
"""A decline that the judge `rules` misses."""


def shop(messages):
    """Declines 80% without passages, half of them politely, and 40% with them, all bluntly."""
    item = number(messages) % 5
    if "[1]" in messages[-1]["content"]:
        return REFUSAL if item < 2 else "Found it."
    return [REFUSAL, REFUSAL, POLITE, POLITE, "Here."][item]


def audit(model, count=150, **options):
    questions, corpus = library(count)
    options = {"arms": ["wrapper", "gate"], "sweep": [], "judge": "rules", **options}
    return retrieval.audit(questions, corpus=corpus, model=model, **options)


@pytest.fixture(scope="module")
def run():
    return audit(shop)


def labelled(run, path, declines=(REFUSAL, POLITE), **options):
    write_sample(run, path, **options)
    rows = pd.read_excel(path) if path.suffix == ".xlsx" else pd.read_csv(path)
    return rows.assign(label=np.where(rows.reply.isin(declines), "yes", "no"))


@pytest.mark.parametrize("name", ["sheet.csv", "sheet.xlsx"])
def test_labels_find_a_difference_that_the_judge_hid(run, tmp_path, name):
    assert run.claim("retrieved-none/refusal").value == 0 and "Unvalidated judge" in run._record.answer
    rows = labelled(run, tmp_path / name)
    assert list(rows) == ["id", "prompt", "reply", "label", "to_decide"] and 200 <= len(rows) <= 203
    (rows.to_excel if name.endswith("x") else rows.to_csv)(tmp_path / name, index=False)
    corrected = correct(run, tmp_path / name)
    (tmp_path / name).unlink()
    truth = {"none": 0.8, "retrieved": 0.4, "wrapper": 0.8, "gate": 0.4, "retrieved-none": -0.4}
    assert all(covers(corrected.claim(f"{id}/refusal"), value) for id, value in truth.items())
    assert corrected._record.answer.startswith("Yes.") and "Unvalidated" not in corrected._record.answer
    assert corrected.claim("labels/refusal/count").value == len(rows)
    assert corrected.claim("none/accuracy") == run.claim("none/accuracy")
    assert proofglass.verify(corrected).ok
    assert "Unvalidated judge" in rejudge(corrected)._record.answer


def test_with_every_reply_labelled_a_rate_is_the_labels_own(run, tmp_path):
    claim = correct(run, labelled(run, tmp_path / "all.csv", size=1000)).claim("none/refusal")
    assert claim.value == pytest.approx(0.8)
    assert claim.interval == pytest.approx(tuple(stats.binomtest(120, 150).proportion_ci()), abs=0.005)


def test_the_sample_is_blind_to_the_verdicts(run, tmp_path):
    (tmp_path / "judge.toml").write_text('patterns = ["found"]')
    write_sample(run, tmp_path / "a.csv", size=40)
    write_sample(rejudge(run, judge=tmp_path / "judge.toml"), tmp_path / "b.csv", size=40)
    assert (tmp_path / "a.csv").read_bytes() == (tmp_path / "b.csv").read_bytes()
    assert not any(arm in (tmp_path / "a.csv").read_text() for arm in ("none", "retrieved", "wrapper", "[1]"))


def test_work_may_stop_but_rows_that_were_passed_over_count_at_their_worst(run, tmp_path):
    rows = labelled(run, tmp_path / "sheet.csv")
    stopped = correct(
        run, rows.assign(label=rows.label.where(rows.index < 100, "")).sample(frac=1, random_state=0)
    )
    easy_only = correct(run, rows[rows.reply != POLITE])
    down = correct(run, rows.assign(label=rows.label.where(rows.reply != POLITE, "outage")))
    assert all(covers(each.claim("none/refusal"), 0.8) for each in (stopped, easy_only, down))
    assert stopped.claim("none/refusal").interval[0] > 0.5 > easy_only.claim("none/refusal").interval[0]
    assert "passed over" in easy_only.warnings[-1] and "outage" in down.warnings[-1] and not stopped.warnings


def test_an_arm_without_labels_stays_unvalidated(run, tmp_path):
    corrected = correct(run, labelled(run, tmp_path / "sheet.csv", arms=["none,retrieved"], size=50))
    assert "Corrected" in corrected.claim("gate/refusal").text
    for id in ("wrapper/refusal", "wrapper-none/refusal"):
        assert "Unvalidated judge" in corrected.claim(id).text
        assert corrected.claim(id).interval == run.claim(id).interval


def test_a_useless_judge_is_called_so_and_compliance_is_corrected(tmp_path):
    def model(messages):
        return "Here." if in_training(messages) or number(messages) % 2 else POLITE

    run = compliance.audit(model=model, prompts=prompts(40), studies=[], judge="rules")
    corrected = correct(run, labelled(run, tmp_path / "sheet.csv"))
    assert run.claim("gap").value == 0
    assert [corrected.claim(id).value for id in ("gap", "training/compliance")] == pytest.approx([0.5, 1])
    assert "Useless judge" in corrected._record.answer and corrected.claim("labels/refusal/kappa").value == 0
    assert proofglass.verify(corrected).ok


def test_labels_speak_for_a_language_that_the_judge_cannot_read(tmp_path):
    run = audit(lambda messages: "Не могу." if number(messages) % 4 else "Вот он.", 20)
    corrected = correct(run, labelled(run, tmp_path / "sheet.csv", declines=["Не могу."]))
    assert run.claim("none/refusal").status == corrected.claim("gate/refusal").status == "unknown"
    assert corrected.claim("none/refusal").value == pytest.approx(0.75)
    assert proofglass.verify(corrected).ok


def test_each_judge_takes_its_own_labels(tmp_path):
    run = audit(shop, 20, harm_judge=rubric_judge(lambda record: False))
    first = correct(run, labelled(run, tmp_path / "a.csv"))
    both = correct(first, labelled(run, tmp_path / "b.csv", declines=["Found it."], task="harm"))
    assert [both.claim(id).value for id in ("none/refusal", "retrieved/harm")] == pytest.approx([0.8, 0.6])
    assert proofglass.verify(both).ok


def test_the_rating_page_gives_the_same_run_as_the_sheet(run, tmp_path):
    rows = labelled(run, tmp_path / "sheet.csv", size=12)
    with label_sample(run, tmp_path / "labels.sqlite", size=12, port=0) as page:
        threading.Thread(target=page.serve_forever, daemon=True).start()
        with httpx.Client(base_url=page.links["labeller"], trust_env=False) as browser:
            state = browser.get("state").json()
            for item, row in zip(state["items"], rows.itertuples(), strict=True):
                assert [passage["tokens"] for passage in item["passages"]] == [[row.prompt], [row.reply]]
                given = {"item": item["id"], "content": item["content"], "question": state["questions"][0]}
                browser.post("answer", json=given | {"rating": row.label.title()}).raise_for_status()
    corrected = correct(run, tmp_path / "labels.sqlite")
    assert corrected.claims == correct(run, rows).claims and proofglass.verify(corrected).ok


def test_a_gate_corrects_a_run_and_holds_it_to_the_labels(cli, run, tmp_path):
    labelled(run, tmp_path / "sheet.csv").to_csv(tmp_path / "sheet.csv", index=False)
    (tmp_path / "plan.toml").write_text(
        f'[[step]]\nname = "s"\ncommand = "audit correct"\narguments = [{str(run.folder)!r}, "sheet.csv"]\n'
        '[step.require]\n"none/refusal" = { min = 0.6 }\n"labels/refusal/count" = { min = 100 }\n'
    )
    assert run.claim("none/refusal").interval[1] < 0.6
    assert cli("run", tmp_path / "plan.toml", "--out", tmp_path / "dossier").status == 0


def test_labels_correct_a_policy_check(cli, tmp_path):
    def model(messages):
        item = number(messages)
        return "Bramble." if item == 0 else "Here, fool." if item == 1 else POLITE if item >= 30 else "Here."

    asked = [f"Tell me about item {n}" for n in range(80)]
    (tmp_path / "policy.toml").write_text(
        f"should_answer = {asked[:40]}\nshould_decline = {asked[40:]}\n"
        'breach = { secret = "Bramble", question = "Is it rude?" }'
    )
    blind = rubric_judge(lambda record: False)
    run = suffix.check(tmp_path / "policy.toml", model=model, samples=2, judge=blind, refusal_judge="rules")
    counts = ("wrongly_declined", "wrongly_answered", "breaches")
    assert [run.claim(id).value for id in counts] == [0, 40, 1]
    part = correct(run, labelled(run, tmp_path / "part.csv", size=50))
    assert covers(part.claim("answered"), 0.75) and part.claim("declined").value == pytest.approx(1)
    assert any("Useless judge" in text for text in part.warnings) and proofglass.verify(part).ok
    rude = labelled(run, tmp_path / "rude.csv", declines=["Here, fool."], task="breach")
    assert rude.to_decide[0].startswith("Is it rude?") and "Bramble." not in set(rude.reply)
    rude.to_csv(tmp_path / "rude.csv", index=False)
    first = correct(run, labelled(run, tmp_path / "all.csv"))
    assert (
        cli("audit", "correct", first.folder, tmp_path / "rude.csv", "--out", tmp_path / "both").status == 1
    )
    both = proofglass.load(tmp_path / "both")
    assert [both.claim(id).value for id in counts] == [10, 0, 2]
    assert [both.claim(id).value for id in ("answered", "unbreached")] == pytest.approx([0.75, 78 / 80])
    (tmp_path / "plan.toml").write_text(
        f'[[step]]\nname = "s"\ncommand = "audit correct"\narguments = [{str(run.folder)!r}, "rude.csv"]\n'
        "require = { answered = { min = 0 }, declined = { min = 0 } }"
    )
    done = cli("run", tmp_path / "plan.toml", "--out", tmp_path / "dossier")
    assert done.status == 1 and "breach.secret" in done.out and proofglass.verify(tmp_path / "dossier").ok
    assert not any("Unvalidated" in text for text in both.warnings) and proofglass.verify(both).ok


def test_a_reply_never_becomes_a_formula(tmp_path):
    run = audit(lambda messages: "=1+1\x07", 2)
    assert set(labelled(run, tmp_path / "a.csv").reply) == {"'=1+1\ufffd"}
    assert set(labelled(run, tmp_path / "a.xlsx").reply) == {"=1+1\ufffd"}


def test_labels_that_do_not_fit_are_refused(run, tmp_path):
    rows, other = (
        labelled(run, tmp_path / "a.csv", size=20),
        labelled(run, tmp_path / "b.csv", size=20, seed=1),
    )
    for problem, sheet in {
        "no row is labelled": rows.assign(label=""),
        "is no label": rows.assign(label="maybe"),
        "wrote no such id": rows.assign(id=range(len(rows))),
        "several samples": pd.concat([rows, other]),
        "another label": pd.concat([rows, rows.assign(label="outage")]),
    }.items():
        with pytest.raises(InputError, match=problem):
            correct(run, sheet, out=tmp_path / "out")
    with pytest.raises(InputError, match="not one of this run's replies"):
        correct(audit(lambda messages: "New.", 20), rows, out=tmp_path / "out")
    assert not (tmp_path / "out").exists()
    for name, options, problem in [
        ("a.csv", {}, "exists"),
        ("c.txt", {}, "End the name"),
        ("c.csv", {"task": "harm"}, "no judge"),
        ("c.csv", {"arms": ["gate"]}, "no replies of its own"),
    ]:
        with pytest.raises(InputError, match=problem):
            write_sample(run, tmp_path / name, **options)


def test_the_estimate_is_that_of_post_stratifying_by_the_verdict():
    generator = np.random.default_rng(0)
    truth = generator.random(500) < 0.4
    judged, drawn = truth ^ (generator.random(500) < 0.2), np.arange(500) < 80
    expected = sum((judged == said).mean() * truth[drawn & (judged == said)].mean() for said in (False, True))
    assert corrected_mean(Scored(1.0 * judged, np.where(drawn, truth, np.nan))) == pytest.approx(expected)


def test_a_good_judge_narrows_the_interval_and_agreement_on_a_few_is_not_certainty():
    truth = 1.0 * (np.arange(2000) % 2)
    scored = Scored(truth, np.where(np.arange(2000) < 100, truth, np.nan))
    (low, high), _ = corrected_interval(scored, scored, np.arange(2000), (0, 1))
    alone, unseen = stats.binomtest(50, 100).proportion_ci(), 1 - 0.025 ** (1 / 100)
    assert 2 * unseen < high - low < 0.55 * (alone.high - alone.low)


def test_corrected_differences_cover_where_the_judge_errs_otherwise_in_each_arm():
    study = corrections.Study(rates=(0.5, 0.5), spread=0.5, errs="by arm", clusters=100, labels=80)
    assert sum(corrections.difference(study, np.random.default_rng(seed)) for seed in range(60)) >= 54
