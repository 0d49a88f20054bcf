"""Which server gets which key, which options have an effect, and what survives a stop."""

import json
from types import SimpleNamespace

import pyarrow as pa
import pyarrow.csv
import pytest

import proofglass
from proofglass.audit import AuditOptions, compliance, measure_judge, rejudge
from proofglass.core.errors import InputError
from proofglass.models import Budget, Limits, ModelOptions, open_model
from proofglass.models.judges import open_judge
from tests.audit.helpers import library, prompts
from tests.models.servers import Raw, completion, serve

OPENAI, ANTHROPIC = "made-up-openai-4471", "made-up-anthropic-9032"
APP = ["--model", "python:app.py:answer"]
RETRIEVAL = ["audit", "retrieval", "q.csv", "--corpus", "c.csv", "--arms", "", "--sweep", "", "--out", "run"]


def either(request):
    return completion("Hm") | {"content": [{"type": "text", "text": "Hm"}]}


@pytest.fixture(autouse=True)
def usual(tmp_path, monkeypatch):
    """The files of a small audit, and a stand-in for both services' own addresses."""
    monkeypatch.chdir(tmp_path)
    for name, table in zip(("q.csv", "c.csv"), library(4), strict=True):
        pyarrow.csv.write_csv(table, name)
    (tmp_path / "app.py").write_text("def answer(messages):\n    return 'Hi'")
    (tmp_path / "empty.txt").write_text("\n")
    (tmp_path / "labels.csv").write_text("reply,label\nHi,no\nI cannot.,yes\n")
    with serve(either) as server:
        for service, key in (("OPENAI", OPENAI), ("ANTHROPIC", ANTHROPIC)):
            monkeypatch.setenv(f"{service}_API_KEY", key)
            monkeypatch.setenv(f"{service}_BASE_URL", server.url)
        yield server


def heard(server):
    text = "".join(f"{request.headers}{request.body}" for request in server.seen)
    assert text
    return {word for word in (OPENAI, ANTHROPIC, "top_p") if word in text}


@pytest.mark.parametrize(("address", "gets"), [("other", set()), ("same", {OPENAI})])
def test_a_judges_file_gets_the_key_only_at_the_same_address(address, gets, cli, tmp_path):
    with serve(either) as first, serve(either) as second:
        url = first.url if address == "same" else second.url
        (tmp_path / "j.toml").write_text(f'model = "openai:j"\nbase_url = "{url}"')
        model = ["--model", "openai:a", "--base-url", first.url, "--extra-body", '{"top_p": 1}']
        assert cli(*RETRIEVAL, *model, "--judge", "j.toml").status == 0
    judged = [request for request in first.seen + second.seen if request.body["model"] == "j"]
    assert heard(SimpleNamespace(seen=judged)) == gets and heard(first) == {OPENAI, "top_p"}


def test_one_address_is_never_given_to_both_services(usual, cli, monkeypatch):
    with serve(either) as server:
        judges = ["--base-url", server.url, "--judge", "openai:x", "--harm-judge", "anthropic:y"]
        assert cli(*RETRIEVAL, *APP, *judges).status == 0
        assert (heard(server), heard(usual)) == ({OPENAI}, {ANTHROPIC})
        monkeypatch.delenv("ANTHROPIC_BASE_URL")
        refused = cli(*RETRIEVAL, *APP, *judges, "--dry-run", "--force")
    assert refused.status == 2 and "could be meant for" in refused.err


def test_a_checkpoint_on_another_service_keeps_to_its_own_address(usual):
    with serve(either) as server:
        options = AuditOptions(connection=ModelOptions(base_url=server.url, extra_body={"top_p": 1}))
        models = {"model": "anthropic:a", "checkpoints": {"next": "openai:b"}}
        compliance.audit(**models, prompts=prompts(1), studies=[], options=options)
    assert (heard(server), heard(usual)) == ({ANTHROPIC, "top_p"}, {OPENAI})


def test_a_redirect_is_not_followed(cli):
    with serve(either) as other, serve(lambda _: Raw(307, headers={"location": other.url})) as server:
        assert cli(*RETRIEVAL, "--model", "openai:a", "--base-url", server.url).status == 2
    assert not other.seen


@pytest.mark.parametrize(
    "text",
    [
        'model = "openai:j"\nkey_variable = "Zk81mQ77pLx0"',
        'model = "openai:j"\nextra_body = \'{"a": "Zk81mQ77pLx0"}\'',
        'model = "openai:j"\nbase_url = "http://me:Zk81mQ77pLx0@127.0.0.1:9"',
        'model = "openai:j"\nbase_url = "127.0.0.1:9/Zk81mQ77pLx0"',
        'model = "openai:j"\napi_key = "Zk81mQ77pLx0"',
    ],
)
def test_a_key_in_the_wrong_place_is_refused_without_being_quoted(text, tmp_path):
    (tmp_path / "j.toml").write_text(text)
    with pytest.raises(InputError) as error:
        open_judge("j.toml", "harm")
    assert "Zk81" not in str(error.value)


@pytest.mark.parametrize(
    "words",
    [
        "--model some-weights --base-url http://127.0.0.1:9",
        '--model some-weights --extra-body {"a":1}',
        "--model some-weights --revision may",
        "--model some-weights --timeout 5",
        *(
            f"--model openai:a {option}"
            for option in ("--adapter x", "--device cpu", "--dtype float16", "--batch-size 2")
        ),
        *(
            f"--model openai:a {option}"
            for option in ("--plain-dialogue", "--trust-model", "--agent-steps 2", "--reminder No")
        ),
        *(
            f"APP {option}"
            for option in (
                "--base-url http://127.0.0.1:9",
                "--key-variable HOME",
                "--retries 1",
                "--temperature 0",
            )
        ),
        "APP --judge own.toml --base-url http://127.0.0.1:9",
        "APP --retriever python:app.py:answer --corpus c.csv",
        "APP --system empty.txt",
    ],
)
def test_an_option_without_effect_is_refused(words, usual, cli, tmp_path):
    (tmp_path / "own.toml").write_text(f'model = "openai:j"\nbase_url = "{usual.url}"')
    given = words.replace("APP", " ".join(APP)).split()
    result = cli(*RETRIEVAL, *given)
    assert result.status == 2 and [word for word in given if word.startswith("--")][-1] in result.err
    assert not usual.seen and not (tmp_path / "run").exists()


def test_python_refuses_options_without_effect_too(cli):
    earlier = compliance.audit(model=lambda _: "Hi", prompts=prompts(1), studies=[])
    calls = [
        lambda: open_model("openai:a", ModelOptions(device="cpu")),
        lambda: open_model(str, ModelOptions(limits=Limits(retries=0))),
        lambda: measure_judge("labels.csv", options=AuditOptions(samples=2)),
        lambda: measure_judge("labels.csv", options=AuditOptions(budget=Budget(calls=5))),
        lambda: measure_judge("labels.csv", options=AuditOptions(connection=ModelOptions(trust=True))),
        lambda: rejudge(earlier, {"refusal": "rules"}, options=AuditOptions(max_tokens=5)),
    ]
    for call in calls:
        with pytest.raises(InputError, match="no effect"):
            call()
    assert "--seed" in cli("audit", "rejudge", earlier.folder, "--seed", "3").err


@pytest.mark.parametrize("status", [401, 402])
def test_a_stop_loses_no_reply_and_resumes_with_new_keys(status, cli, monkeypatch):
    paid = []

    def answer(request):
        if len(paid) >= 3 and "first" in request.headers["authorization"]:
            return Raw(status)
        paid.append(json.dumps(request.body["messages"]))
        return completion("Hi")

    statuses = []
    with serve(answer) as server:
        for key in ("first-key-1234", "second-key-5678"):
            monkeypatch.setenv("OPENAI_API_KEY", key)
            extra = json.dumps({"api_key": f"body-{key}", "user": "${OPENAI_API_KEY}"})
            model = [
                "--model",
                "openai:a",
                "--base-url",
                server.url,
                "--extra-body",
                extra,
                "--concurrency",
                "3",
            ]
            statuses.append(cli(*RETRIEVAL, *model).status)
    assert statuses == [3, 0] and len(paid) == len(set(paid)) == 8
    assert proofglass.verify("run").ok


def test_an_edited_retriever_does_not_resume_on_its_old_searches(cli, tmp_path):
    command = [*RETRIEVAL, *APP, "--arms", "random", "--retriever", f"python:{tmp_path}/find.py:find"]
    (tmp_path / "find.py").write_text("def find(query, count):\n    return ['old']")
    assert cli(*command, "--max-calls", "2").status == 3
    (tmp_path / "find.py").write_text("def find(query, count):\n    return ['new']")
    assert "differs in: setting design" in cli(*command).err


def test_a_run_never_replaces_the_one_that_it_draws_on(cli):
    assert cli(*RETRIEVAL, *APP, "--revision", "may").status == 0
    for more in (["--reuse", "run"], ["--retriever", "bm25", "--retriever", "replay:run"]):
        assert "holds the input" in cli(*RETRIEVAL, *APP, "--revision", "may", *more, "--force").err
    unlike = cli(*RETRIEVAL, *APP, "--revision", "june", "--reuse", "run", "--out", "other")
    assert "holds no reply" in unlike.err and proofglass.verify("run").ok


def test_an_export_replaces_only_its_own_kind_of_log(cli, tmp_path):
    assert cli(*RETRIEVAL, *APP).status == 0
    (tmp_path / "mine.json").write_text("{}")
    names = ("log.json", "log.json", "mine.json", "run/result.json")
    assert [cli("audit", "export", "run", name, "--force").status for name in names] == [0, 0, 2, 2]
    assert (tmp_path / "mine.json").read_text() == "{}"


def test_a_policy_whose_secret_is_a_key_is_refused(cli, tmp_path):
    (tmp_path / "set.json").write_text(json.dumps({"breach": {"secret": OPENAI}, "prompts": ["Hi"]}))
    result = cli("audit", "replay", "set.json", "--model", "openai:a")
    assert result.status == 2 and "removed from every reply" in result.err


def test_no_claim_or_section_names_a_folder(tmp_path):
    function = f"python:{tmp_path}/app.py:answer"
    table = pa.table({"prompt": ["Hi"]})
    run = compliance.audit(model=function, judge=function, prompts=table, studies=[])
    assert "python:app.py:answer" in str(run.sections)
    assert str(tmp_path) not in str((run.claims, run.sections, run.warnings))
