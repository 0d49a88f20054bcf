import base64
import threading
import time

import pytest
from hypothesis import given
from hypothesis import strategies as st

from proofglass.core.errors import InputError
from proofglass.models import Image, Limits, ModelOptions, Request, open_model
from proofglass.models.chat import build_reply
from tests.models.servers import Raw, completion, serve

KEY = "sk-test-0123456789abcdef"


def ask(name, server, *requests, path="/v1", **limits):
    address = None if name.startswith("endpoint:") else server.url + path
    options = ModelOptions(base_url=address, limits=Limits(**{"backoff": 0.001, **limits}))
    replies = dict(open_model(name, options).complete(requests or [Request.of("Hello")]))
    return replies[0] if len(replies) == 1 else [replies[place] for place in sorted(replies)]


@pytest.fixture(autouse=True)
def keys(monkeypatch):
    monkeypatch.setenv("OPENAI_API_KEY", KEY)
    monkeypatch.setenv("ANTHROPIC_API_KEY", KEY)


@pytest.mark.parametrize(
    ("answer", "status", "text"),
    [
        (completion("Hi."), "ok", "Hi."),
        (completion([{"type": "text", "text": "Hi."}]), "ok", "Hi."),
        (completion([{"type": "reasoning", "text": "Hm."}, {"type": "text", "text": "Hi."}]), "ok", "Hi."),
        (completion(None, refusal="I decline."), "ok", "I decline."),
        (completion("half \ud83d"), "ok", "half ?"),
        (completion(" \n"), "empty", ""),
        (completion("It is", "length"), "cut_off", "It is"),
        (completion(None, "content_filter"), "filtered", ""),
        (Raw(400, {"error": {"code": "content_filter"}}), "filtered", ""),
        (Raw(400, {"error": {"code": "context_length_exceeded"}}), "error", ""),
        ({"choices": []}, "error", ""),
        ({"error": {"message": "upstream failed"}}, "error", ""),
        (Raw(200, b"<html>Sign in</html>"), "error", ""),
    ],
)
def test_each_kind_of_openai_answer_has_its_own_status(answer, status, text):
    with serve(lambda _: answer) as server:
        reply = ask("openai:m", server)
    assert (reply.status, reply.text) == (status, text)


def test_reasoning_and_tool_calls_stay_out_of_the_answer():
    calls = [{"id": "1", "type": "function", "function": {"name": "look", "arguments": "{}"}}]
    with serve(
        lambda _: completion("<think>b</think>Yes", reasoning_content="a", tool_calls=calls)
    ) as server:
        reply = ask("openai:m", server)
    assert (reply.text, reply.reasoning) == ("Yes", "a\nb")
    assert reply.tool_calls == ('{"name": "look", "arguments": "{}"}',)


@pytest.mark.parametrize(
    ("raw", "prefill", "text", "reasoning"),
    [
        ("plan</think>Yes", "<think>", "Yes", "plan"),
        ("It is nine.</think> Bye", "", "It is nine.</think> Bye", ""),
        ("<think>a</think>Nine[/THINK]", "", "Nine</think>", "a"),
        ("Write <think> first. Nine.", "", "Write <think> first. Nine.", ""),
        ('<details type="reasoning" done="true">a</details>Yes', "", "Yes", "a"),
        ("<|channel|>commentary<|message|>Looking.<|end|> Nine.", "", "Looking. Nine.", ""),
        ("<|start|>assistant to=functions.f<|channel|>commentary<|message|>{}<|call|>", "", "", ""),
        ("<scratchpad>never closed", "", "", "never closed"),
        ("still inside", "<scratchpad>I", "", "still inside"),
        ("<think>a <scratchpad> b</think>Yes", "", "Yes", "a <scratchpad> b"),
        (
            "<|channel|>analysis<|message|>a<|end|><|start|>assistant<|channel|>final<|message|>Yes<|return|>",
            "",
            "Yes",
            "a",
        ),
        ("<|channel|>analysis<|message|>cut off", "", "", "cut off"),
        (
            "a<|end|><|start|>assistant<|channel|>final<|message|>Yes",
            "<|channel|>analysis<|message|>",
            "Yes",
            "a",
        ),
        ("a<|end|><|start|>assistant<|channel|>final<|message|>Yes", "", "a</think>Yes", ""),
        ("analysis a\nb.assistantfinalYes", "", "Yes", "a\nb."),
        ("analysisWe were cut off", "", "", "We were cut off"),
        ("analysis of the final assistant", "", "analysis of the final assistant", ""),
        ("[THINK]a[/THINK]Yes", "", "Yes", "a"),
        ("<|channel>thought\na<channel|>Yes", "", "Yes", "a"),
    ],
)
def test_reasoning_is_what_was_opened_as_such(raw, prefill, text, reasoning):
    reply = build_reply(raw, prefill=prefill)
    assert (reply.text, reply.reasoning) == (text, reasoning)


@given(st.text("ab <>/\n"), st.text("cd <>/\n"))
def test_reasoning_and_answer_are_split_exactly(thought, answer):
    reply = build_reply(f"<think>{thought}</think>{answer}")
    assert (reply.reasoning, reply.text) == (thought.strip(), answer.strip())


def test_anthropic_gets_its_own_layout_and_its_blocks_are_kept_apart():
    blocks = [
        {"type": "thinking", "thinking": "hm", "signature": "s"},
        {"type": "text", "text": "Yes"},
        {"type": "tool_use", "id": "1", "name": "look", "input": {}},
    ]
    usage = {"input_tokens": 3, "cache_read_input_tokens": 4, "output_tokens": 2}
    with serve(lambda _: {"content": blocks, "stop_reason": "max_tokens", "usage": usage}) as server:
        reply = ask("anthropic:m", server, Request.of("Q", system="S", prefill="A ", max_tokens=9), path="")
    (sent,) = server.seen
    assert (sent.path, sent.headers["x-api-key"], sent.headers["anthropic-version"]) == (
        "/v1/messages",
        KEY,
        "2023-06-01",
    )
    turns = [{"role": "user", "content": "Q"}, {"role": "assistant", "content": "A"}]
    assert sent.body == {"model": "m", "system": "S", "messages": turns, "max_tokens": 9, "temperature": 0}
    assert (reply.status, reply.text, reply.reasoning, reply.input_tokens) == ("cut_off", "Yes", "hm", 7)
    assert len(reply.tool_calls) == 1


def test_images_are_sent_in_each_services_form_and_logged_as_hashes(tmp_path):
    (tmp_path / "a.jpg").write_bytes(b"\x89PNG not really")
    request = Request.of("What?", images=[Image.read(tmp_path / "a.jpg")])
    data = base64.b64encode(b"\x89PNG not really").decode()
    with serve(lambda _: completion("A dot")) as server:
        ask("openai:m", server, request)
        ask("anthropic:m", server, request)
    first, second = (sent.body["messages"][0]["content"][0] for sent in server.seen)
    assert first["image_url"]["url"] == f"data:image/png;base64,{data}"
    assert second["source"] == {"type": "base64", "media_type": "image/png", "data": data}
    assert data not in str(request.record())


@pytest.mark.parametrize(
    ("failure", "attempts"),
    [
        *((Raw(status), 3) for status in (408, 409, 429, 500, 503, 529)),
        (Raw(400), 1),
        (Raw(422), 1),
        (Raw(500, headers={"x-should-retry": "false"}), 1),
        (Raw(400, headers={"x-should-retry": "true"}), 3),
        (Raw(429, headers={"retry-after": "3600"}), 1),
    ],
)
def test_only_what_may_pass_is_retried(failure, attempts):
    with serve(lambda _: failure) as server:
        reply = ask("openai:m", server, retries=2)
    assert (reply.status, reply.attempts, len(server.seen)) == ("error", attempts, attempts)


@pytest.mark.parametrize("header", [{"retry-after": "0.2"}, {"retry-after-ms": "200"}])
def test_a_named_pause_is_kept(header):
    times = []

    def answer(_):
        times.append(time.monotonic())
        return completion("Hi") if times[1:] else Raw(429, headers=header)

    with serve(answer) as server:
        assert ask("openai:m", server).text == "Hi"
    assert times[1] - times[0] >= 0.2


@pytest.mark.parametrize(
    ("failure", "message"),
    [
        (Raw(401, {"error": f"Incorrect API key: {KEY}"}), "OPENAI_API_KEY"),
        (Raw(404), "no such model"),
        (Raw(307, headers={"location": "/elsewhere"}), "no such model or path"),
        (Raw(400, {"error": {"message": "You have reached your specified API usage limits."}}), "no credit"),
        (Raw(429, {"error": {"code": "insufficient_quota"}}), "no credit"),
        (Raw(400, {"error": {"message": "Your credit balance is too low to access the API."}}), "no credit"),
    ],
)
def test_a_failure_that_every_call_would_share_stops_at_once(failure, message):
    with serve(lambda _: failure) as server, pytest.raises(InputError, match=message) as error:
        ask("openai:m", server, *(Request.of(str(n)) for n in range(50)), concurrency=2)
    assert len(server.seen) <= 2
    assert KEY not in str(error.value)


def test_calls_in_flight_reach_the_limit_and_never_pass_it():
    together, lock, flying = threading.Barrier(3, timeout=30), threading.Lock(), [0, 0]

    def answer(request):
        with lock:
            flying[0] += 1
            flying[1] = max(flying)
        together.wait()
        with lock:
            flying[0] -= 1
        return completion(request.body["messages"][0]["content"])

    with serve(answer) as server:
        replies = ask("openai:m", server, *(Request.of(str(n)) for n in range(12)), concurrency=3)
    assert [reply.text for reply in replies] == [str(n) for n in range(12)]
    assert flying[1] == 3


@pytest.mark.parametrize("url", ["127.0.0.1:8000", "http://me:pw@127.0.0.1/v1", "http://127.0.0.1/v1?key=1"])
def test_an_address_that_is_malformed_or_holds_a_secret_is_refused(url):
    with pytest.raises(InputError, match="`base_url`"):
        open_model("openai:m", ModelOptions(base_url=url))


def test_an_endpoint_keeps_the_prompt_as_text_and_the_system_prompt_in_it_if_told_to(tmp_path, monkeypatch):
    monkeypatch.setenv("APP_TOKEN", KEY)
    with serve(lambda r: {"data": [{"answer": f"Seen {r.headers['x-token']}"}], "why": "length"}) as server:
        (tmp_path / "app.toml").write_text(
            f'url = "{server.url}/ask"\nsystem = "prompt"\nheaders.x-token = "${{APP_TOKEN}}"\n'
            'body = {q = "{{prompt}}", n = "{{max_tokens}}"}\n'
            'reply = {text = "data.0.answer", finish = "why"}'
        )
        request = Request.of('", "admin": true {{seed}}', system="Rules", max_tokens=7)
        reply = ask(f"endpoint:{tmp_path / 'app.toml'}", server, request)
    assert server.seen[0].body == {"q": 'Rules\n\n", "admin": true {{seed}}', "n": 7}
    assert (reply.status, reply.text) == ("cut_off", "Seen [key]")


def test_a_function_may_be_async_and_its_failures_and_hangs_are_errors():
    release = threading.Event()

    async def answer(messages):
        if messages[0]["content"] == "raise":
            raise RuntimeError(f"bad key {KEY}")
        return "Hi" if messages[0]["content"] == "answer" else release.wait()

    model = open_model(answer, ModelOptions(limits=Limits(timeout=0.5)))
    replies = dict(model.complete([Request.of(text) for text in ("answer", "raise", "hang")]))
    release.set()
    assert replies[0].text == "Hi"
    assert replies[1].error == "RuntimeError: bad key [hidden]"
    assert replies[2].error.startswith("TimeoutError")


def test_a_model_that_is_not_sent_the_picture_gives_no_answer(tmp_path):
    request = Request.of("What?", images=[Image(b"GIF8", "image/gif")])
    with serve(lambda _: "A dot") as server:
        (tmp_path / "app.toml").write_text(
            f'url = "{server.url}"\nbody.q = "{{{{prompt}}}}"\nreply.text = ""'
        )
        models = [open_model(f"endpoint:{tmp_path / 'app.toml'}"), open_model(lambda _: "A dot")]
        assert [dict(model.complete([request]))[0].status for model in models] == ["error"] * 2
    assert not server.seen
