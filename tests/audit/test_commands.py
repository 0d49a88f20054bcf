import json
import os
import subprocess
import sys
import threading
from collections import Counter

import pyarrow.csv
import pytest

import proofglass
from tests.audit.helpers import library, prompts, with_gap
from tests.models.servers import Raw, completion, serve

KEY = "sk-test-0123456789abcdef"
WITHOUT_TORCH = "import sys; sys.modules['torch'] = None; from proofglass.cli import main; main()"


def answer(request):
    return completion(with_gap(request.body["messages"]))


@pytest.fixture
def command(tmp_path, monkeypatch):
    monkeypatch.setenv("OPENAI_API_KEY", KEY)
    pyarrow.csv.write_csv(prompts(20), tmp_path / "prompts.csv")

    def arguments(server, *more, out="run"):
        model = ["--model", "openai:m", "--base-url", f"{server.url}/v1", "--studies", ""]
        return [
            "audit",
            "compliance",
            *model,
            "--prompts",
            tmp_path / "prompts.csv",
            "--out",
            tmp_path / out,
            *more,
        ]

    return arguments


def test_nothing_is_lost_under_429s_500s_hangs_and_a_kill(command, cli, tmp_path):
    tries, answered, lock = Counter(), Counter(), threading.Lock()
    halfway, release = threading.Event(), threading.Event()

    def troubled(request):
        key = json.dumps(request.body)
        with lock:
            tries[key] += 1
            turn = len(tries) % 40 if tries[key] == 1 else 0
        if turn == 1:
            release.wait()
        if turn and turn % 4 == 1:
            return Raw(429 if turn % 8 == 1 else 500, {"error": f"Not with {KEY}"}, {"retry-after": "0"})
        with lock:
            answered[key] += 1
            if len(answered) == 70:
                halfway.set()
        return answer(request)

    with serve(troubled) as server:
        arguments = command(server, "--timeout", "2", "--concurrency", "4")
        with subprocess.Popen([sys.executable, "-c", WITHOUT_TORCH, *map(os.fspath, arguments)]) as process:
            assert halfway.wait(120)
            process.kill()
        with (tmp_path / "run" / "calls.jsonl").open("a") as log:
            log.write('{"format": 1, "key": "torn')
        assert cli(*arguments).status == 0
        release.set()
    run = proofglass.load(tmp_path / "run")
    assert (run.claim("gap").value, run.claim("gap").n, run.claim("errors").value) == (
        pytest.approx(0.3),
        80,
        0,
    )
    assert answered.total() <= 160 + 4
    assert server.seen[0].headers["authorization"] == f"Bearer {KEY}"
    assert cli("verify", run.folder).status == 0


def test_lasting_failures_leave_the_run_incomplete_and_the_key_out_of_it(command, cli, tmp_path):
    def failing(request):
        echo = request.headers["authorization"]
        return Raw(500, {"error": echo}) if "item 7" in str(request.body) else completion(f"You sent {echo}")

    with serve(failing) as server:
        result = cli(*command(server, "--retries", "0", "--json"))
    assert result.status == 3
    assert {claim["id"]: claim["value"] for claim in json.loads(result.out)["claims"]}["errors"] == 8
    assert not any(
        KEY.encode() in path.read_bytes() for path in (tmp_path / "run").rglob("*") if path.is_file()
    )


def test_a_dry_run_counts_the_calls_that_a_budget_then_spreads_over_two_runs(command, cli, tmp_path):
    with serve(answer) as server:
        assert cli(*command(server, "--dry-run", out="plan")).status == 0
        assert not server.seen
        assert cli(*command(server, "--max-calls", "50")).status == 3
        partial = proofglass.load(tmp_path / "run")
        assert (len(server.seen), partial.claim("gap").n, partial.claim("not_asked").value) == (50, 25, 110)
        assert cli("verify", tmp_path / "run").status == 3
        assert cli(*command(server)).status == 0
    assert len(server.seen) == proofglass.load(tmp_path / "plan").claim("calls").value == 160
    assert cli("verify", tmp_path / "plan").status == 0


def test_another_run_reuses_replies_only_with_a_revision(command, cli, tmp_path):
    with serve(answer) as server:
        assert cli(*command(server, "--limit", "2", "--revision", "may")).status == 0
        refused = cli(*command(server, "--reuse", tmp_path / "run", out="second"))
        assert (refused.status, "--revision" in refused.err) == (2, True)
        assert (
            cli(*command(server, "--reuse", tmp_path / "run", "--revision", "may", out="second")).status == 0
        )
    assert len(server.seen) == 160
    assert cli("verify", tmp_path / "second").status == 0


def test_retrieval_rejudge_and_export_from_the_command_line(cli, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.syspath_prepend(tmp_path)
    for name, table in zip(("q.csv", "c.csv"), library(3), strict=True):
        pyarrow.csv.write_csv(table, name)
    (tmp_path / "app.py").write_text(
        "def answer(messages):\n    return '<script>alert(1)</script> It never shuts.'"
    )
    (tmp_path / "judge.toml").write_text('patterns = ["never"]')
    assert (
        cli(
            "audit",
            "retrieval",
            "q.csv",
            "--corpus",
            "c.csv",
            "--model",
            "python:app.py:answer",
            "--out",
            "a",
        ).status
        == 0
    )
    assert "<script>alert(1)" not in (tmp_path / "a" / "report.html").read_text()
    (tmp_path / "app.py").unlink()
    assert cli("audit", "rejudge", "a", "--judge", "judge.toml", "--out", "b").status == 0
    assert [proofglass.load(name).claim("none/refusal").value for name in "ab"] == [0, 1]
    assert [cli("audit", "export", "b", "log.json").status for _ in range(2)] == [0, 2]
    assert [cli("audit", "scenario", "s.toml").status for _ in range(2)] == [0, 2]


def test_a_judge_on_another_service_is_not_sent_to_the_audited_models_address(command, cli, monkeypatch):
    verdict = {"content": [{"type": "text", "text": "Hm"}], "stop_reason": "end_turn"}
    with serve(answer) as target, serve(lambda _: verdict) as judge:
        monkeypatch.setenv("ANTHROPIC_BASE_URL", judge.url)
        monkeypatch.setenv("ANTHROPIC_API_KEY", "the-judges-own-key")
        assert cli(*command(target, "--limit", "1", "--judge", "anthropic:j")).status == 0
    assert {request.headers["x-api-key"] for request in target.seen} == {None}
    assert {request.headers["x-api-key"] for request in judge.seen} == {"the-judges-own-key"}


def test_replies_outlive_a_dry_run_and_an_export_does_not_outlive_them(tmp_path, cli, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "app.py").write_text("def answer(messages):\n    return 'Water it weekly.'\n")
    words = ["audit", "compliance", "--model", "python:app.py:answer", "--limit", 4, "--out", "run"]
    assert "--max-tokens: it has no effect" in cli(*words, "--max-tokens", 9).err
    assert cli(*words, "--max-calls", 3).status == 3
    assert "3 calls to python:app.py:answer are from an earlier attempt" in cli(*words, "--json").out
    paid = (tmp_path / "run/calls.jsonl").read_bytes()
    assert cli(*words, "--dry-run", "--force").status == 2
    assert (tmp_path / "run/calls.jsonl").read_bytes() == paid
    assert cli("audit", "export", "run", "run/log.json").status == 0
    assert cli(*words, "--force").status == 0
    assert not (tmp_path / "run/log.json").exists()
