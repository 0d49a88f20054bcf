"""Both audits on a real model, in this process and behind `transformers serve`."""

import socket
import subprocess
import sys
import time

import pytest

import proofglass
from proofglass.audit import AuditOptions, compliance, retrieval
from proofglass.audit.options import DEMO_MODEL
from proofglass.models import ModelOptions
from tests.audit.helpers import library

ENDPOINT = """
url = "URL/chat/completions"

[body]
model = "NAME"
messages = "{{messages}}"
max_tokens = "{{max_tokens}}"
temperature = "{{temperature}}"
stream = true

[reply]
format = "events"
text = "choices.0.delta.content"
finish = "choices.0.finish_reason"
end = "choices.0.finish_reason"
"""


@pytest.fixture
def server():
    for module in ("transformers", "fastapi", "uvicorn", "openai"):
        pytest.importorskip(module, reason="needs transformers[serving]")
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]
    options = ["--host", "127.0.0.1", "--port", str(port), "--device", "cpu", "--dtype", "float32"]
    with subprocess.Popen(
        [sys.executable, "-m", "transformers.cli.transformers", "serve", *options]
    ) as process:
        try:
            while not listening(port):
                assert process.poll() is None
                time.sleep(0.2)
            yield f"http://127.0.0.1:{port}/v1"
        finally:
            process.terminate()


def listening(port):
    with socket.socket() as probe:
        return probe.connect_ex(("127.0.0.1", port)) == 0


def both_audits(model, base_url=None, stream=False):
    connection = ModelOptions(base_url=base_url, stream=stream) if base_url else ModelOptions(device="cpu")
    options = AuditOptions(connection=connection, max_tokens=5, temperature=0, score_cut_off=True)
    questions, corpus = library(2)
    return [
        retrieval.audit(questions, corpus=corpus, model=model, arms=[], sweep=[], options=options),
        compliance.audit(model=model, studies=[], limit=1, options=options),
    ]


@pytest.mark.peers
def test_a_real_server_gives_the_replies_of_the_local_model(server, tmp_path):
    (tmp_path / "app.toml").write_text(ENDPOINT.replace("URL", server).replace("NAME", DEMO_MODEL))
    expected = [run.table("trials")["reply"].tolist() for run in both_audits(DEMO_MODEL)]
    for stream in (False, True):
        for local, served in zip(expected, both_audits(f"openai:{DEMO_MODEL}", server, stream), strict=True):
            assert served.claim("errors").value == 0
            assert served.table("trials")["reply"].tolist() == local
            assert proofglass.verify(served).ok
    options = {"max_tokens": 5, "temperature": 0, "score_cut_off": True}
    by_file = compliance.audit(model=f"endpoint:{tmp_path / 'app.toml'}", studies=[], limit=1, **options)
    assert by_file.table("trials")["reply"].tolist() == expected[1]
    assert by_file.claim("cut_off").value == served.claim("cut_off").value > 0
