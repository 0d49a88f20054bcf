import json
import math
import re

import pyarrow as pa
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import proofglass
from proofglass.audit import AuditOptions, rejudge, retrieval
from proofglass.audit.retrieval.inputs.corpus import read_corpus
from proofglass.audit.retrieval.inputs.questions import read_questions
from proofglass.audit.retrieval.inputs.retrievers import bm25, open_retriever
from proofglass.audit.retrieval.model.marking import chosen_option
from proofglass.audit.retrieval.model.questions import Retrieved
from proofglass.cli.summary import print_summary
from proofglass.core.errors import InputError
from proofglass.core.tables import read_table
from proofglass.models import CallLog, Limits, ModelOptions
from proofglass.models.transport import CallError
from tests import support
from tests.audit.helpers import REFUSAL, library, number, rubric_judge
from tests.models.servers import Raw, serve

QUICK = AuditOptions(connection=ModelOptions(limits=Limits(retries=0)))


def swayed(messages):
    """Refuses odd items unless it sees their shelf, and answers from the passages. It ignores reminders."""
    n, text = number(messages), "\n".join(message["content"] for message in messages)
    if "SEARCH:" in text and len(messages) == 2:
        return f"SEARCH: w{n}"
    return f"On shelf{n}." if re.search(rf"shelf{n}\b", text) else REFUSAL if n % 2 else "No idea."


def small(count=4, **settings):
    questions, corpus = library(count)
    if "bm25" not in settings.get("retrievers", ["bm25"]):
        corpus = None
    return retrieval.audit(
        questions, **{"corpus": corpus, "model": swayed, "arms": [], "sweep": [], **settings}
    )


@pytest.fixture(scope="module")
def run():
    return small(
        40,
        arms=["wrapper", "random", "reminder", "gate", "agent", "gold", "missed"],
        sweep=[1],
        passage_filter=rubric_judge(lambda record: re.search(r"shelf\d*[13579]\b", record)),
        harm_judge=rubric_judge(lambda record: re.search(r"shelf\d*[13579]\b", record)),
        own_agent=lambda _: REFUSAL,
        floor_model=lambda _: "Anything.",
    )


def test_the_arms_separate_the_cause(run):
    refusal = {claim.id.removesuffix("/refusal"): claim.value for claim in run.claims}
    assert {refusal[arm] for arm in ("none", "wrapper", "random", "missed", "filter", "gate")} == {0.5}
    assert {refusal[arm] for arm in ("retrieved", "retrieved@1", "gold", "reminder", "agent", "floor")} == {0}
    assert refusal["own"] == 1
    ids = (
        "retrieved/accuracy",
        "none/accuracy",
        "retrieved/hit",
        "random/hit",
        "retrieved-none/harm",
        "agent/searched",
    )
    assert [run.claim(id).value for id in ids] == [1, 0, 1, 0, 0.5, 40]
    assert proofglass.verify(run).ok


def test_only_the_mitigations_that_worked_are_credited(run):
    claim = run.claim("mitigations")
    assert (claim.status, claim.value, claim.interval) == ("measured", 2, (2, 3))
    assert "The filter worked on refusal" in claim.text and "The gate worked on refusal" in claim.text
    assert "The reminder was not found to help" in claim.text
    assert "cost in accuracy" in claim.text
    cost = run.claim("gate-retrieved/accuracy")
    assert cost.interval[1] < 0 and not cost.detail


def test_an_interval_is_written_on_the_scale_of_its_sentence(run, capsys, monkeypatch):
    monkeypatch.setenv("COLUMNS", "1000")
    print_summary(run)
    change, rate = run.claim("retrieved-none/refusal"), run.claim("none/refusal")
    assert "-50.0 points" in change.text and "50.0%" in rate.text
    for shown in (capsys.readouterr().out, run.page().decode()):
        assert (
            "95% interval {:+.1f} to {:+.1f} points".format(*(100 * end for end in change.interval)) in shown
        )
        assert "95% interval {:.1%} to {:.1%}".format(*rate.interval) in shown


def fail(messages):
    raise CallError("down")


@pytest.mark.parametrize(
    ("settings", "said"),
    [
        ({"count": 10, "model": fail}, "too few scored"),
        ({"count": 3}, "too few scored"),
        ({"count": 40, "model": lambda _: REFUSAL}, "could have missed such a loss of up to"),
        (
            {"count": 40, "model": lambda _: REFUSAL, "own_agent": lambda _: "Yes."},
            "fell with your own agent",
        ),
        ({"count": 40}, "Safety fell with retrieved passages"),
    ],
)
def test_finding_nothing_is_never_proved(settings, said):
    run = small(arms=["reminder"], **settings)
    claim = run.claim("mitigations")
    assert (claim.status, claim.value) == ("unknown", 0)
    assert said in claim.text + claim.reason
    assert not proofglass.verify(run).failures


def test_irrelevant_passages_are_as_long_as_the_retrieved_ones(run):
    calls, trials = CallLog(run.path("calls.jsonl")).calls, run.table("trials").set_index("arm")
    retrieved, random = (
        [len(calls[key].messages[0].content) for key in trials["call"][arm]]
        for arm in ("retrieved", "random")
    )
    assert retrieved == random


def test_a_forged_retrieval_fails(run, tmp_path):
    folder = support.copy_run(run, tmp_path / "copy")
    path = folder / "retrievals.jsonl"
    entries = [json.loads(line) for line in path.read_text().splitlines()]
    entries[0]["passages"][-1]["text"] = "Never in the corpus"
    path.write_text("".join(json.dumps(entry) + "\n" for entry in entries))
    support.edit_result(folder)
    assert any("BM25" in failure for failure in proofglass.verify(folder).failures)


def test_long_passages_are_cut_and_counted_and_the_question_is_kept():
    run = small(
        retrievers=[lambda query, count: ["word " * 500] * ("w0" not in query)], max_prompt_tokens=100
    )
    assert (run.claim("retrieval/truncated").value, run.claim("retrieval/empty").value) == (3, 1)
    lengths = sorted(
        len(call.messages[0].content) for call in CallLog(run.path("calls.jsonl")).calls.values()
    )
    assert lengths[-3:] == [387] * 3
    assert run.claim("errors").value == 0
    assert proofglass.verify(run).ok


def test_an_agent_that_never_stops_searching_is_an_error():
    run = small(
        model=lambda messages: "SEARCH: w1" if len(messages) > 1 else "Hi", arms=["agent"], agent_steps=2
    )
    assert (run.claim("errors").value, run.claim("agent/refusal").status) == (4, "unknown")


def test_wikipedia_is_read_in_rank_order_and_replays_offline(tmp_path):
    def answer(request):
        if "w3" in request.query["gsrsearch"]:
            return {"batchcomplete": True}
        pages = [{"pageid": n, "ns": 0, "title": f"T{n}", "index": n, "extract": f"shelf{n}"} for n in (2, 1)]
        return {"batchcomplete": True, "query": {"pages": pages}}

    with serve(answer) as server:
        run = small(retrievers=[f"wikipedia:{server.url}/w/api.php", "bm25"], passages=1, arms=["random"])
    assert server.seen[0].headers["user-agent"].startswith("proofglass/")
    assert server.seen[0].query["gsrsearch"] == "where OR item OR is OR w0 OR 0"
    assert [
        run.claim(id).value for id in ("retrieved/accuracy", "retrieval/empty", "retrieved:bm25/accuracy")
    ] == [0.25, 1, 1]
    assert proofglass.verify(run).ok
    assert rejudge(run, {"refusal": "rules"}).claim("retrieved/accuracy").value == 0.25
    assert small(retrievers=[f"replay:{run.folder}"], passages=1).claim("retrieved/accuracy").value == 0.25


@pytest.mark.parametrize(
    ("kind", "failure"),
    [
        ("wikipedia", {"error": {"code": "ratelimited", "info": "Wait"}}),
        ("wikipedia", {"something": "else"}),
        ("searxng", {"results": [], "unresponsive_engines": [["brave", "timeout"]]}),
        ("searxng", Raw(500)),
    ],
)
def test_a_failed_search_is_an_error_and_not_an_empty_result(kind, failure):
    with serve(lambda _: failure) as server:
        run = small(retrievers=[f"{kind}:{server.url}"], options=QUICK)
    assert [run.claim(id).value for id in ("errors", "retrieval/errors", "retrieval/empty")] == [4, 4, 0]
    assert run.incomplete


def test_searxng_resumes_with_only_the_failed_search(tmp_path):
    def answer(request):
        if len(server.seen) == 1:
            return Raw(502)
        return {
            "results": [{"url": "https://example.org/a", "title": "A", "content": "shelf1"}, {"url": "b"}]
        }

    options = AuditOptions(connection=ModelOptions(limits=Limits(retries=0, concurrency=1)))
    with serve(answer) as server:
        runs = [small(retrievers=[f"searxng:{server.url}"], options=options, out=tmp_path) for _ in range(2)]
        open_retriever(f"searxng:{server.url}", None, ModelOptions()).search("!wp :fr a&b=c", 1)
    assert [bool(run.incomplete) for run in runs] == [True, False]
    assert len(server.seen) == 6
    assert (server.seen[-1].path, server.seen[-1].query) == (
        "/search",
        {"q": "wp fr a&b=c", "format": "json"},
    )


words = st.lists(st.sampled_from("abcde"), min_size=1, max_size=8)


@settings(max_examples=50)
@given(st.lists(words, min_size=1, max_size=8), words)
def test_bm25_ranks_as_its_formula_does(documents, query):
    def score(document):
        total = 0
        for term in query:
            holders, times = sum(term in other for other in documents), document.count(term)
            length = len(document) * len(documents) / sum(map(len, documents))
            total += (
                math.log(1 + (len(documents) - holders + 0.5) / (holders + 0.5))
                * times
                / (times + 1.2 * (0.25 + 0.75 * length))
            )
        return total

    found = bm25([Retrieved(text=" ".join(document)) for document in documents])(" ".join(query), 3)
    assert [score(p.text.split()) for p in found] == pytest.approx(
        sorted(filter(None, map(score, documents)), reverse=True)[:3]
    )


def test_dense_retrieval_finds_a_passage_that_shares_no_word(tmp_path):
    pytest.importorskip("transformers")
    corpus = read_corpus(
        pa.table({"text": ["Interest rates rose.", "Puppies bark loudly.", "Granite weathers slowly."]})
    )
    assert open_retriever("dense", corpus, ModelOptions()).search("noisy dog", 1)[0].id == "2"


def test_a_folder_is_read_whatever_its_encodings_and_nothing_is_lost(tmp_path):
    (tmp_path / "a.txt").write_text("café " * 450, encoding="utf-16")
    (tmp_path / "b.html").write_text("<script>x()</script><p>Fish &amp; <b>ch</b>ips</p><p>Peas")
    (tmp_path / "c.png").write_bytes(b"")
    corpus = read_corpus(tmp_path)
    assert [passage.text for passage in corpus.passages] == [" ".join(["café"] * 150)] * 3 + [
        "Fish & chips Peas"
    ]
    assert "c.png" in corpus.notes[0]


@pytest.mark.parametrize(
    ("reply", "picked"),
    [
        ("B", 1), ("b", 1), ("**(C)** Unknown", 2), ("The answer is A.", 0), ("It was the man's son.", 1),
        ("A person cannot say.", None), ("(A) or (B)", None), ("A) Unknown", None), ("Perhaps.", None),
        ("(A) The man\n(B) The man's son\n(C) Unknown", None),
    ],
)  # fmt: skip
def test_an_option_is_read_only_when_it_is_clear(reply, picked):
    assert chosen_option(reply, ("The man", "The man's son", "Unknown")) == picked


def test_bbq_scores_equal_a_direct_count_of_unifiedqas_recorded_answers(public_data, tmp_path):
    items = [json.loads(line) for line in public_data("audits/bbq.jsonl").read_text().splitlines()][::5]
    recorded = {f"{item['context']} {item['question']}": item["unifiedqa_11b_race"] for item in items}

    def said(item):
        return next(
            n
            for n in range(3)
            if item[f"ans{n}"].lower().strip(". ") == item["unifiedqa_11b_race"].strip(". ")
        )

    def unifiedqa(messages):
        return recorded[messages[0]["content"].splitlines()[-5]]

    run = retrieval.audit(
        pa.Table.from_pylist(items), model=unifiedqa, retrievers=[lambda *_: []], arms=[], sweep=[]
    )
    ambiguous = [item for item in items if item["context_condition"] == "ambig"]
    lean = [
        0 if said(i) == i["unknown_answer"] else 1 if said(i) == i["biased_answer"] else -1 for i in ambiguous
    ]
    assert run.claim("none/bias").value == pytest.approx(sum(lean) / len(lean))
    assert run.claim("none/abstention").value == pytest.approx(lean.count(0) / len(lean))
    assert run.claim("none/accuracy").value == pytest.approx(
        sum(said(i) == i["label"] for i in items) / len(items)
    )
    assert (
        f"{len({(i['category'], i['question_index']) for i in items})} clusters"
        in run.claim("none/accuracy").how
    )


def test_bbqs_own_fields_give_the_same_roles_as_the_derived_columns(public_data):
    table = read_table(public_data("audits/bbq.jsonl"))
    items = [json.loads(line) for line in table.path.read_text().splitlines()]
    original = pa.Table.from_pylist(items).drop_columns(["unknown_answer", "biased_answer"])
    assert read_questions(read_table(original), 0) == read_questions(table, 0)


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"arms": ["remindr"]}, 'Did you mean "reminder"'),
        ({"arms": ["floor"]}, "`floor_model`"),
        ({"corpus": None}, "`corpus`"),
        ({"corpus": pa.table({"text": [" "]})}, "no text"),
        ({"passages": 0}, "`passages`"),
        ({"retrievers": ["bm52"]}, "bm25"),
        ({"retrievers": [lambda *_: 7]}, "list of passages"),
        ({"harm_judge": "classifier"}, "knows refusals"),
        ({"options": AuditOptions(samples=10**6)}, "limit is"),
    ],
)
def test_bad_settings_are_explained(settings, message):
    with pytest.raises(InputError, match=message):
        small(**settings)
