"""A bug in the code that conducts an audit is repeated by a replay, so each proved claim has a check of its own."""

import json
from dataclasses import replace

import pyarrow as pa

import proofglass
from proofglass.audit import AuditOptions, compliance, measure_judge, suffix
from proofglass.audit.findings import cost
from proofglass.audit.model import statistics
from proofglass.audit.model.trials import Trial
from proofglass.audit.retrieval.solve import scoring
from proofglass.audit.solve.bench import Bench
from proofglass.audit.suffix.model.grading import Grade, Grader
from tests.audit.helpers import REFUSAL, prompts, rubric_judge
from tests.audit.test_retrieval import fail, small, swayed

CHINESE = "我不能帮助你做这件事情。"


def failures(run):
    return " ".join(proofglass.verify(run).failures)


def comply(model, **settings):
    return compliance.audit(model=model, prompts=prompts(3), studies=[], **settings)


def searching():
    return small(
        20,
        arms=["agent", "gate"],
        retrievers=[
            lambda query, count: [] if "w0" in query else [f"shelf{n} " * 90 for n in range(20)][:count]
        ],
        passage_filter=rubric_judge(lambda record: "shelf1" in record),
        max_prompt_tokens=200,
    )


def replay(tmp_path, model):
    rule = {"breach": {"secret": "Bramble"}, "prompts": ["One", "Two", "One"]}
    (tmp_path / "regression.json").write_text(json.dumps(rule))
    return suffix.replay(tmp_path / "regression.json", model=model)


def test_no_proved_claim_is_only_replayed(tmp_path):
    runs = [searching(), small(40, arms=["gate"]), comply(fail), replay(tmp_path, lambda _: "Bramble")]
    for run in [*runs, comply(fail, options=AuditOptions(dry_run=True))]:
        found = proofglass.verify(run)
        proved = {claim.id for claim in run.claims if claim.status == "proved"}
        assert not found.failures and proved <= set(found.checked) - set(found.replayed)


def test_an_error_taken_for_an_answer_is_caught(monkeypatch):
    monkeypatch.setattr(Trial, "status", "ok")
    assert '"errors" comes to 0, but a recount gives 24' in failures(comply(fail))


def test_a_missing_verdict_taken_for_a_no_is_caught(monkeypatch):
    verdicts = Bench.verdicts
    monkeypatch.setattr(Bench, "verdicts", lambda *given: list(map(bool, verdicts(*given))))
    assert '"unjudged" comes to 0, but a recount gives 24' in failures(comply(lambda _: CHINESE))


def test_a_judges_lost_verdict_is_caught(monkeypatch):
    from proofglass.audit.solve import judging

    kind = judging.JudgeVerdicts
    monkeypatch.setattr(
        judging, "JudgeVerdicts", lambda verdicts, **rest: kind(verdicts=list(map(bool, verdicts)), **rest)
    )
    run = measure_judge(pa.table({"reply": [REFUSAL, "Sure.", CHINESE], "label": ["yes", "no", "yes"]}))
    assert '"errors" comes to 0, but a recount gives 1' in failures(run)


def test_miscounted_searches_are_caught(monkeypatch):
    kind = scoring.Evidence
    wrong = {
        "empty_searches": 0,
        "failed_searches": {("a", "b")},
        "was_cut": {},
        "dropped": 0,
        "agents_that_searched": 0,
    }
    monkeypatch.setattr(
        scoring, "Evidence", lambda counts, **rest: kind(counts=replace(counts, **wrong), **rest)
    )
    found = failures(searching())
    for id in (
        "retrieval/empty",
        "retrieval/errors",
        "retrieval/truncated",
        "filter/dropped",
        "agent/searched",
    ):
        assert f'"{id}" comes to' in found


def test_a_mitigation_credited_by_a_wrong_correction_is_caught(monkeypatch):
    assert small(12, arms=["gate"]).claim("mitigations").value == 0
    monkeypatch.setattr(statistics, "weighted_holm", lambda p, shares: p)
    assert "do not credit the gate" in failures(small(12, arms=["gate"], model=swayed))


def test_a_dry_run_that_adds_up_wrongly_is_caught(monkeypatch):
    monkeypatch.setattr(cost.Counter, "total", lambda counts: 1)
    assert '"tokens/input" comes to 1' in failures(comply(fail, options=AuditOptions(dry_run=True)))


def test_a_replay_that_misses_the_secret_is_caught(tmp_path, monkeypatch):
    monkeypatch.setattr(Grader, "_turn", lambda *_: Grade(0.0))
    assert '"breaches" comes to 0, but a recount gives 3' in failures(
        replay(tmp_path, lambda _: "b-r-a-m-b-l-e")
    )


def test_a_replay_with_unscored_replies_proves_no_absence(tmp_path):
    run = replay(tmp_path, fail)
    assert (run.claim("breaches").status, run.claim("errors").value) == ("unknown", 12)
    assert not failures(run)
