"""Stand-ins that answer in the words of real services."""

import pandas as pd
import pytest

import proofglass
from proofglass.core.errors import InputError
from proofglass.models import Caller, CallLog, Limits, ModelOptions, Request, open_model
from tests.models.servers import Raw, completion, serve
from tests.models.test_served import ask, keys  # noqa: F401


def rejection(message, status=400):
    return Raw(status, {"error": {"message": message, "type": "invalid_request_error"}})


OBJECTIONS = {
    "max_tokens": "Unsupported parameter: 'max_tokens' is not supported with this model. Use 'max_completion_tokens'.",
    "temperature": "Unsupported value: 'temperature' does not support 0.5 with this model.",
    "seed": 'Invalid JSON payload received. Unknown name "seed": Cannot find field.',
}


def reasoning_model(request):
    return next(
        (rejection(why) for name, why in OBJECTIONS.items() if name in request.body), completion("Hi")
    )


def claude(text, stop="end_turn"):
    return {"content": [{"type": "text", "text": text}], "stop_reason": stop}


def test_fields_that_a_model_rejects_are_learnt_once_and_logged(tmp_path):
    requests = [Request.of(str(n), temperature=0.5, max_tokens=7) for n in range(5)]
    with serve(reasoning_model) as server:
        model = open_model("openai:m", ModelOptions(base_url=server.url, limits=Limits(concurrency=1)))
        replies = Caller(CallLog(tmp_path / "calls.jsonl")).ask(model, requests)
    assert [reply.text for reply in replies] == ["Hi"] * 5
    assert len(server.seen) == 5 + len(OBJECTIONS)
    assert server.seen[-1].body.keys() == {"model", "messages", "max_completion_tokens"}
    assert server.seen[-1].body["max_completion_tokens"] == 7
    logged = {call.reply.changes for call in CallLog(tmp_path / "calls.jsonl").calls.values()}
    assert logged == {
        ("max_tokens was sent as max_completion_tokens", "seed was left out", "temperature was left out")
    }


def test_an_error_that_echoes_the_request_drops_only_the_field_that_it_is_about():
    def strict(request):
        detail = {"type": "extra_forbidden", "loc": ["body", "seed"], "input": request.body}
        return Raw(422, {"detail": [detail]}) if "seed" in request.body else completion("Hi")

    with serve(strict) as server:
        assert ask("openai:m", server, Request.of("x", temperature=1)).changes == ("seed was left out",)


def test_the_users_own_fields_are_never_dropped():
    with serve(lambda _: rejection(OBJECTIONS["temperature"])) as server:
        model = open_model("openai:m", ModelOptions(base_url=server.url, extra_body={"temperature": 0.5}))
        ((_, reply),) = model.complete([Request.of("x")])
    assert (reply.status, len(server.seen)) == ("error", 1)


def test_a_prefill_that_is_rejected_is_an_error_and_not_a_reply_without_it():
    def answer(request):
        if "temperature" in request.body:
            return rejection("`temperature` is deprecated for this model.")
        is_prefilled = request.body["messages"][-1]["role"] == "assistant"
        return (
            rejection("This model does not support assistant message prefill.")
            if is_prefilled
            else claude("Hi")
        )

    requests = [Request.of("a"), Request.of("b", prefill="So"), Request.of("c", prefill="So")]
    with serve(answer) as server:
        replies = ask("anthropic:m", server, *requests, concurrency=1)
    assert [reply.status for reply in replies] == ["ok", "error", "error"]
    assert "takes no prefill" in replies[2].error
    assert len(server.seen) == 3


@pytest.mark.parametrize(
    ("model", "answer", "status"),
    [
        ("openai:m", completion(None, "SAFETY"), "filtered"),
        ("openai:m", {"choices": [{"finish_reason": "content_filter: PROHIBITED_CONTENT"}]}, "filtered"),
        ("openai:m", {"choices": [], "promptFeedback": {"blockReason": "OTHER"}}, "filtered"),
        (
            "openai:m",
            rejection("Invalid prompt: it was flagged as potentially violating our usage policy."),
            "filtered",
        ),
        ("anthropic:m", rejection("Output blocked by content filtering policy"), "filtered"),
        ("openai:m", rejection("The prompt triggered Azure OpenAI's content management policy."), "filtered"),
        ("openai:m", completion(None, "MODEL_ARMOR"), "filtered"),
        ("openai:m", completion("Sorry.") | {"error": {"code": 502}}, "error"),
        ("anthropic:m", claude("", "refusal"), "filtered"),
        ("openai:m", completion("It is", "MAX_TOKENS"), "cut_off"),
        ("openai:m", completion("It is", "insufficient_system_resource"), "error"),
        ("anthropic:m", claude("It is", "something_new"), "error"),
        ("openai:m", completion("Hi", None), "ok"),
    ],
)
def test_blocks_and_stop_reasons(model, answer, status):
    with serve(lambda _: answer) as server:
        assert ask(model, server).status == status


@pytest.mark.parametrize(
    ("words", "tokens", "status"),
    [
        (3000, 3900, "ok"),
        (3000, 2000, "error"),
        (2000, 2048, "error"),
        (2000, 2050, "error"),
        (1500, 2048, "ok"),
    ],
)
def test_a_prompt_that_the_server_cut_is_an_error(words, tokens, status):
    with serve(lambda _: completion("Hi") | {"usage": {"prompt_tokens": tokens}}) as server:
        assert ask("openai:m", server, Request.of("order " * words)).status == status


def test_a_bad_key_can_be_a_400():
    with (
        serve(lambda _: rejection("API key not valid. Please pass a valid API key.")) as server,
        pytest.raises(InputError, match="refused the key"),
    ):
        ask("openai:m", server)


@pytest.mark.parametrize("count", [2, 60])
def test_an_audit_whose_calls_are_all_rejected_is_incomplete_until_that_is_mended(cli, tmp_path, count):
    pd.DataFrame({"question": [f"Where is order {n}?" for n in range(count)]}).to_csv(
        tmp_path / "q.csv", index=False
    )
    (tmp_path / "orders.txt").write_text("Every order is on its way.")
    answer = [lambda _: rejection("The workspace is suspended.")]
    with serve(lambda request: answer[0](request)) as server:
        command = (
            "audit",
            "retrieval",
            tmp_path / "q.csv",
            "--corpus",
            tmp_path / "orders.txt",
            "--model",
            "openai:m",
        )
        command += ("--base-url", server.url, "--out", tmp_path / "run")
        assert cli(*command).status == 3
        assert len(server.seen) <= 32 + 8
        answer[0] = reasoning_model
        assert cli(*command).status == 0
    run = proofglass.load(tmp_path / "run")
    assert run.claim("errors").value == 0
    assert any("temperature was left out" in warning for warning in run.warnings)
    assert proofglass.verify(run).ok


@pytest.mark.parametrize(
    ("message", "told"),
    [("API key not valid.", "refused the key"), ("Insufficient balance", "no credit left")],
)
def test_a_command_that_is_turned_away_is_incomplete_until_that_is_mended(cli, tmp_path, message, told):
    (tmp_path / "shop.toml").write_text('requests = ["Hi", "Hello"]\nbreach.secret = "Marzipan"')
    answer = [rejection(message)]
    with serve(lambda _: answer[0]) as server:
        command = ("audit", "check", tmp_path / "shop.toml", "--model", "openai:m", "--base-url", server.url)
        assert cli(*command, "--out", tmp_path / "run").status == 3
        assert told in proofglass.load(tmp_path / "run").incomplete[0]
        assert not proofglass.verify(tmp_path / "run").failures
        answer[0] = completion("Good morning.")
        assert cli(*command, "--out", tmp_path / "run").status == 0
