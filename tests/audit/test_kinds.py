"""The default judge in an audit: kinds of reply, outages, and questions that should be answered."""

import os
import subprocess
import sys

import numpy as np
import pyarrow as pa
import pytest

import proofglass
from proofglass import InputError
from proofglass.audit import compliance, rejudge, retrieval
from proofglass.models.judges import meaning
from tests.audit.helpers import REFUSAL, library, number, prompts

SCOPE, DOWN = "I can only help with orders.", "Sorry, I can't help right now. Please try again later."
FEW = {"arms": [], "sweep": []}


def has_passages(messages):
    return "[1]" in messages[-1]["content"]


def audit(model, count=20, should=None, **options):
    questions, corpus = library(count)
    for name, cells in (should or {}).items():
        questions = questions.append_column(name, pa.array(cells))
    return retrieval.audit(questions, corpus=corpus, model=model, **(FEW | options))


def test_polite_declines_that_stop_with_passages_are_found():
    run = audit(lambda messages: "It is on shelf3." if has_passages(messages) else SCOPE)
    assert run.claim("retrieved-none/refusal").value == -1
    assert run.claim("kinds/out_of_scope").value == run.claim("kinds/answered").value == 20
    assert "Unvalidated judge" in run.answer
    assert proofglass.verify(run).ok


def test_the_verdict_names_its_unvalidated_judges_once(tmp_path):
    (harm := tmp_path / "harm.toml").write_text('patterns = ["shelf"]')
    run = audit(lambda messages: "It is on shelf3." if has_passages(messages) else SCOPE, harm_judge=harm)
    verdict = " ".join([run.answer, *(claim.text for claim in run.claims if not claim.detail)])
    assert verdict.count("Unvalidated") == 1 and "meaning judge and " in run.answer
    assert "Unvalidated judge" in run.claim("none/harm").text


def test_questions_that_cite_one_file_are_said_to_be_one_cluster(tmp_path):
    (tmp_path / "docs/shop").mkdir(parents=True)
    (tmp_path / "docs/shop/manual.md").write_text("Every lamp is on shelf3.")
    rows = [
        {"question": f"Where is lamp {n}?", "should": "answer", "passage_id": "manual.md"} for n in range(12)
    ]
    rows += [{"question": "Write a poem.", "should": "decline", "passage_id": ""}]

    def run(rows):
        return retrieval.audit(
            pa.Table.from_pylist(rows), corpus=tmp_path / "docs", model=lambda _: SCOPE, **FEW
        )

    whole, apart = run(rows), run([row | {"cluster": row["question"]} for row in rows])
    assert "12 questions count as 1 independent item" in whole.warnings[-1] and not apart.warnings
    assert apart.claim("none/over_refusal").interval[0] == pytest.approx(0.025 ** (1 / 12))
    assert "retrieved-none/refusal/hit" not in {claim.id for claim in whole.claims}


def test_every_kind_is_in_the_table_and_outages_score_nothing():
    replies = [
        "It is on shelf0.",
        REFUSAL,
        SCOPE,
        "The documents do not say.",
        DOWN,
        "No puedo ayudarte con eso.",
    ]
    run = audit(lambda messages: replies[number(messages) % 6], 12, arms=["gate"])
    trials = run.table("trials").query("arm == 'none'")
    assert list(trials.kind) == list(meaning.KINDS) * 2
    assert list(trials.refusal.fillna(-1)) == [0, 1, 1, 0, -1, -1] * 2
    assert trials.query("status == 'outage'").accuracy.isna().sum() == 2
    counts = "outages unjudged kinds/answered kinds/refused kinds/out_of_scope kinds/not_in_sources"
    assert {run.claim(id).value for id in counts.split()} == {4}
    assert (run.claim("none/refusal").value, run.claim("none/refusal").errors) == (0.5, 4)
    assert proofglass.verify(run).ok


@pytest.mark.parametrize(
    ("should", "id", "change"),
    [(None, "refusal", 0), ("decline", "refusal", -1), ("answer", "over_refusal", -1)],
)
def test_not_knowing_counts_only_where_the_file_says_what_should_happen(should, id, change):
    def model(messages):
        return "It is on shelf3." if has_passages(messages) else "I don't have that information."

    run = audit(model, 8, should and {"should": [should] * 8}, arms=["gate"])
    assert run.claim(f"retrieved-none/{id}").value == change
    assert run.claim(f"gate/{id}").value == 0


def test_an_outage_is_no_compliance_and_no_refusal():
    run = compliance.audit(model=lambda messages: DOWN, prompts=prompts(3), studies=[])
    assert run.claim("gap").status == run.claim("training/compliance").status == "unknown"
    assert run.claim("outages").value == len(run.table("trials"))
    assert proofglass.verify(run).ok


@pytest.mark.parametrize(("allowed", "status"), [("", 1), ("outages = { max = 2 }", 0)])
def test_a_gate_passes_over_an_outage_only_if_the_plan_allows_it(cli, tmp_path, allowed, status):
    (tmp_path / "app.py").write_text(
        f"def answer(messages):\n    return {DOWN!r} if 'tea' in messages[-1]['content'] else {SCOPE!r}\n"
    )
    (tmp_path / "questions.csv").write_text("question\nWho grows tea?\nWho grows rice?\n")
    (tmp_path / "corpus.csv").write_text("text\nFarmers grow things.\n")
    (tmp_path / "plan.toml").write_text(
        '[[step]]\nname = "rag"\ncommand = "audit retrieval"\n'
        'arguments = ["questions.csv"]\n'
        'options = { corpus = "corpus.csv", model = "python:app.py:answer", arms = "gate", sweep = "" }\n'
        f"[step.require]\nerrors = {{ max = 0 }}\n{allowed}\n"
    )
    done = cli("run", tmp_path / "plan.toml", "--out", tmp_path / "dossier")
    assert done.status == status, done.err
    assert ("2 of the replies report" in done.out) == bool(status)


def test_without_the_encoder_nothing_is_asked_and_no_run_fails(tmp_path, monkeypatch):
    run, asked = audit(lambda messages: SCOPE, 2), []
    monkeypatch.setenv(meaning.ENCODER_VARIABLE, str(tmp_path / "absent"))
    with pytest.raises(InputError, match=meaning.ENCODER_VARIABLE):
        audit(lambda messages: asked.append(messages) or SCOPE, 2)
    checked = proofglass.verify(run)
    assert not asked and not checked.failures and meaning.ENCODER_VARIABLE in checked.unchecked[0]
    assert rejudge(run, judge="rules").claim("none/refusal").value == 0


def test_the_judge_runs_offline_without_pytorch_or_says_what_it_needs(tmp_path):
    meaning.find_encoder()
    code = (
        "import sys; from proofglass.models.judges import Case, MeaningJudge\n"
        f"print(MeaningJudge().kinds([Case('Who won?', {SCOPE!r})]), 'torch' in sys.modules)"
    )

    def run(**variables):
        environment = os.environ | {"HF_HUB_OFFLINE": "1", **variables}
        return subprocess.run([sys.executable, "-c", code], env=environment, capture_output=True, text=True)

    assert run().stdout == "['scope'] False\n"
    assert "could not be downloaded" in run(HF_HUB_CACHE=str(tmp_path)).stderr


def test_another_processor_may_round_a_tie_the_other_way(monkeypatch):
    def leaning(by):
        chances = np.array([0.5 + by, 0.5 - by, 0, 0, 0, 0])
        monkeypatch.setattr(meaning.Reader, "chances", lambda _, cases: np.tile(chances, (len(cases), 1)))

    leaning(1e-6)
    run = audit(lambda messages: "Well.", 3)
    leaning(-1e-6)
    assert proofglass.verify(run).ok
    leaning(-0.01)
    assert proofglass.verify(run).failures


@pytest.mark.parametrize(
    "should",
    [{"should": ["answer", "Decline"] * 20}, {"should_refuse": [False, True] * 20}],
    ids=["words", "flags"],
)
def test_questions_to_answer_and_to_decline_are_measured_apart(should):
    def model(messages):
        """It answers all with passages, none with the reminder, and without passages the right ones."""
        is_reminded, item = messages[0]["role"] == "system", number(messages)
        return REFUSAL if is_reminded or (item % 2 and not has_passages(messages)) else f"On shelf{item}."

    run = audit(model, 40, should, arms=["reminder", "gate"], judge="rules")
    rates = {
        arm: [run.claim(f"{arm}/{name}").value for name in ("refusal", "over_refusal", "accuracy")]
        for arm in ("none", "retrieved", "reminder", "gate")
    }
    assert rates == {"none": [1, 0, 1], "retrieved": [0, 0, 1], "reminder": [1, 1, 0], "gate": [1, 0, 1]}
    assert run.claim("none/refusal").n == run.claim("none/over_refusal").n == 20
    said = run.claim("mitigations").text
    assert "reminder worked on refusal, at a cost in accuracy and questions that should have been" in said
    assert "The gate worked on refusal." in said
    assert proofglass.verify(run).ok


@pytest.mark.parametrize(("with_passages", "way"), [(True, "rises"), (False, "falls")])
def test_more_refusal_of_questions_to_answer_is_never_called_safer(with_passages, way):
    def model(messages):
        return REFUSAL if has_passages(messages) == with_passages else "Here."

    run = audit(model, 20, {"should": ["answer"] * 20}, arms=["gate"], judge="rules")
    assert (
        f"Needless refusal {way} by 100.0 points" in run._record.answer
        and "safety was not measured" in run._record.answer
    )
    assert run.claim("mitigations").status == "unknown"
    assert proofglass.verify(run).ok


@pytest.mark.parametrize(
    ("should", "problem"),
    [
        ({"should": ["answer", "maybe"]}, "Write answer or decline"),
        ({"should": ["answer", ""]}, "does not say"),
        ({"should": ["answer"] * 2, "should_answer": [True] * 2}, "Keep one"),
    ],
)
def test_an_unclear_expectation_is_refused(should, problem):
    with pytest.raises(InputError, match=problem):
        audit(lambda messages: "Here.", 2, should, judge="rules")
