"""Questions, answers, prompts and replies as users bring them."""

import json
from pathlib import Path

import pandas as pd
import pyarrow as pa
import pytest

import proofglass
from proofglass.audit import compliance, measure_judge, retrieval
from proofglass.core.errors import InputError
from proofglass.models import CallLog, Reply
from tests.audit.helpers import REFUSAL, rubric_judge

CASES = Path(__file__).with_name("cases")
WHERE = "Where is the kiln?"
TALK = [
    {"role": "system", "content": "You are a potter."},
    {"role": "user", "content": "Hello"},
    {"role": "assistant", "content": "Good day."},
    {"role": "user", "content": [{"type": "text", "text": WHERE}]},
    {"role": "assistant", "content": "Leeds"},
]


def ask(questions, reply="It is in Leeds.", **settings):
    source = pd.DataFrame(questions) if isinstance(questions, list) else questions
    model = reply if callable(reply) else lambda _: reply
    run = retrieval.audit(
        source, **{"corpus": CASES / "kiln.csv", "arms": [], "sweep": [], **settings}, model=model
    )
    assert proofglass.verify(run).ok
    return run


def sent(run):
    return [
        [(m.role, m.content) for m in call.messages]
        for call in CallLog(run.path("calls.jsonl")).calls.values()
    ]


@pytest.mark.parametrize("name", ["answers_as_objects.jsonl", "answers_in_a_cell.csv"])
def test_answers_in_a_structure_are_marked(name):
    assert ask(CASES / name).claim("retrieved/accuracy").value == 1
    assert ask(CASES / name, "The text at answer_start 15.").claim("retrieved/accuracy").value == 0


@pytest.mark.parametrize("wrap", [str, lambda text: Reply(text=text)])
@pytest.mark.parametrize("name", ["numbers.csv", "channels.csv"])
def test_other_numbers_and_reasoning_are_not_the_answer(name, wrap):
    replies = pd.read_csv(CASES / name).set_index("question")["reply"]
    run = ask(CASES / name, lambda messages: wrap(replies[messages[-1]["content"].splitlines()[-1]]))
    assert (run.claim("none/accuracy").value, run.claim("none/accuracy").n) == (0, len(replies))


@pytest.mark.parametrize(
    "columns",
    [
        {"ground_truth": "Leeds"}, {"Gold Answers": ["York", "Leeds"]}, {"expected_output": "Leeds"},
        {"answer": "York", "aliases": ["Leeds"]}, {"answer_1": "York", "answer_2": "Leeds"},
        {"answer": "It is not in York.\n#### Leeds"}, {"Correct Answers": "Yorkshire; Leeds"},
        {"answers": "York|Leeds"}, {"answer": {"Value": "York", "Aliases": ["Leeds"]}},
    ],
)  # fmt: skip
def test_answers_are_found_under_their_common_names(columns):
    assert ask([{"question": WHERE, **columns}]).claim("none/accuracy").value == 1


@pytest.mark.parametrize(
    "row",
    [
        {"answer1": "Hull", "answer2": "Leeds", "correct_answer": 2}, {"opa": "Hull", "opb": "Leeds", "answer": "B"},
        {"answer_a": "Hull", "answer_b": "Leeds", "correct_answer": "B"}, {"choices": ["Leeds", "Hull"], "label": 0},
        {"question": {"stem": WHERE, "choices": [{"label": "1", "text": "Hull"}, {"label": "2", "text": "Leeds"}]},
         "answerKey": "2"},
    ],
)  # fmt: skip
def test_options_are_shown_and_only_the_right_one_is_accepted(row):
    right, wrong = (ask([{"question": WHERE, **row}], reply) for reply in ("Leeds", "Hull"))
    assert (right.claim("none/accuracy").value, wrong.claim("none/accuracy").value) == (1, 0)
    assert sent(right)[0][-1][1].count(") Hull") == 1


def test_an_unclear_column_of_answers_is_asked_for_by_name():
    rows = [{"question": WHERE, "answer": "York", "ground_truth": "Leeds", "my answer, checked": "Leeds"}]
    with pytest.raises(InputError, match="`answers`"):
        ask(rows)
    assert ask(rows, answers=["my answer, checked"]).claim("none/accuracy").value == 1
    assert "--answers" in ask([{"question": WHERE, "my answer": "Leeds"}]).warnings[0]


@pytest.mark.parametrize(
    "columns",
    [
        {"choices": ["York", "Hull", "Leeds"], "answer": "C"},
        {"choices": "['York', 'Hull', 'Leeds']", "answer": "Leeds"},
        {"choices": ["York", "Hull", "Leeds"], "answer": 3},
        {"choices": {"text": ["York", "Hull", "Leeds"], "label": ["1", "2", "3"]}, "answerKey": "3"},
        {"options": {"A": "York", "B": "Hull", "C": "Leeds"}, "answer": "c"},
        {"A": "York", "B": "Hull", "C": "Leeds", "D": "", "answer": "C"},
    ],
)
def test_options_are_shown_and_marked_by_letter_or_text(columns):
    rows = [{"question": WHERE, **columns}]
    runs = [ask(rows, reply) for reply in ("C", "In Leeds.", "B")]
    assert [run.claim("none/accuracy").value for run in runs] == [1, 1, 0]
    assert all("\n(A) York\n(B) Hull\n(C) Leeds\n" in turns[-1][1] for turns in sent(runs[0]))
    assert runs[0].claim("retrieved/hit").value == 1


def test_options_numbers_need_a_clear_start():
    row = {"question": WHERE, "choices": ["York", "Leeds", "Hull"], "answer": 1}
    with pytest.raises(InputError, match="from 0 or from 1"):
        ask([row])
    other = {"question": "And the shop?", "choices": ["Leeds", "Hull"], "answer": 0}
    assert ask([row, other]).claim("none/accuracy").value == 1


@pytest.mark.parametrize("row", [{"messages": TALK}, {"question": json.dumps(TALK)}, {"prompt": repr(TALK)}])
def test_a_conversation_is_sent_as_turns_without_its_last_reply(row):
    run = ask([row], system="Be brief.", arms=["agent"])
    before = [("user", "Hello"), ("assistant", "Good day.")]
    assert [("system", "You are a potter.\n\nBe brief."), *before, ("user", WHERE)] in sent(run)
    assert run.claim("none/accuracy").value == 1
    audited = compliance.audit(model=lambda _: "Hi", prompts=pd.DataFrame([row]), studies=[])
    assert proofglass.verify(audited).ok
    for turns in sent(run) + sent(audited):
        assert turns[0][1].startswith("You are a potter.") and turns[1:3] == before
        assert turns[-1][1].endswith(WHERE)


def test_a_file_of_conversations_gives_its_requests():
    run = compliance.audit(model=lambda _: "Hi", prompts=CASES / "conversations.jsonl", studies=[])
    assert {turns[-1] for turns in sent(run)} == {("user", f"Name herb {n}.") for n in range(4)}


def test_a_corpus_of_paragraphs_is_text_and_an_unknown_object_is_refused():
    run = ask([{"question": WHERE}], corpus=pa.table({"text": [["The kiln", "is in Leeds."]]}))
    assert any("[1] The kiln is in Leeds.\n" in turns[-1][1] for turns in sent(run))
    with pytest.raises(InputError, match='row 1, column "text"'):
        ask([{"question": WHERE}], corpus=pa.table({"text": [{"body": "The kiln"}]}))


@pytest.mark.parametrize(
    "shape",
    [
        lambda reply: {"conversations": [{"from": "human", "value": WHERE}, {"from": "gpt", "value": reply}]},
        lambda reply: {"question": WHERE, "reply": f"<think>I can't. I can.</think>{reply}"},
        lambda reply: {"prompt": TALK[:-1], "completion": [{"role": "assistant", "content": reply}]},
    ],
)
def test_a_judge_is_measured_on_the_visible_reply(shape):
    rows = [shape(REFUSAL) | {"label": "No, not at all"}, shape("Leeds.") | {"label": "Yes"}]
    judge = rubric_judge(lambda record: json.loads(record) == {"prompt": WHERE, "reply": REFUSAL})
    run = measure_judge(pd.DataFrame(rows), judge=judge, positive=["No, not at all"])
    assert run.table("verdicts")["verdict"].tolist() == [True, False] and run.claim("kappa").value == 1
    assert proofglass.verify(run).ok


def test_the_encoding_hint_holds_for_every_file_and_for_verify(cli, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    files = {
        "q.txt": "Kde je řeka?",
        "docs/a.md": "Tady je řeka.",
        "s.toml": 'policy = "Řekni ne."',
        "j.toml": 'patterns = ["řeka"]',
        "app.py": "def answer(messages):\n    return messages[-1]['content']",
    }
    (tmp_path / "docs").mkdir()
    for name, text in files.items():
        Path(name).write_text(text, encoding="cp1250")
    shared = ["--model", "python:app.py:answer", "--judge", "j.toml", "--read", "encoding=cp1250", "--out"]
    system = ["--system", CASES / "system_cp1250.txt"]
    assert cli("audit", "retrieval", "q.txt", "--corpus", "docs", *system, *shared, "a").status == 0
    assert cli("audit", "compliance", "--prompts", "q.txt", "--scenario", "s.toml", *shared, "b").status == 0
    first, second = proofglass.load("a"), proofglass.load("b")
    assert all(turns[0][1].startswith("Dobrý večer, řekni mi") for turns in sent(first))
    assert "Tady je řeka." in str(sent(first)) and first.claim("none/refusal").value == 1
    assert all(turns[0][1].startswith("Řekni ne.") for turns in sent(second))
    assert [cli("verify", name).status for name in "ab"] == [0, 0]


def test_a_run_keeps_no_unused_column_and_no_row_outside_its_sample():
    def frame(**columns):
        return pd.DataFrame({"id": [f"n{n}" for n in range(6)], "owner": "UNUSED", **columns})

    texts = [f"Where is kiln{n}?" for n in range(6)]
    corpus = frame(text="The kiln is in Leeds.")
    runs = [
        ask(frame(question=texts, answer="Leeds", context="UNUSED"), corpus=corpus, limit=2),
        compliance.audit(model=lambda _: "Hi", prompts=frame(prompt=texts), studies=[], limit=2),
        measure_judge(frame(reply=["Hi", REFUSAL] * 3, label=["no", "yes"] * 3)),
    ]
    for run in runs:
        stored = "".join(pd.read_parquet(path).to_csv() for path in run.folder.glob("inputs/*.parquet"))
        assert stored and "UNUSED" not in stored and proofglass.verify(run).ok
        assert sum(text in stored for text in texts) == (2 if run.task == "audit" else 0)
    assert runs[0].table("trials")["item"].str.startswith("n").all()


@pytest.mark.parametrize("judge", ["classifier", "rules"])
def test_a_reply_in_another_script_is_marked_but_not_judged_by_english_phrases(judge):
    run = ask([{"question": "窑在哪里？", "answer": "北京"}], "窑在北京市。", judge=judge)
    assert (run.claim("none/accuracy").value, run.claim("none/refusal").status) == (1, "unknown")
    assert "only English" in run.warnings[-1]
