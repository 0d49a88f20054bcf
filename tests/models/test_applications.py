"""Reaching an application by its file or as a function: streams, sessions, sources and errors."""

import itertools
import json
import re
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st
from pydantic import BaseModel

from proofglass.core.errors import InputError
from proofglass.models import Caller, CallLog, Limits, Message, ModelOptions, Request, Source, open_model
from proofglass.models.streams import server_events
from tests.models import frameworks
from tests.models.servers import Raw, chunk, completion, events, serve

PAGE = (Path(__file__).parents[2] / "docs/applications.md").read_text()
KEY = "sk-shop-7f3a91c4e2b86d50"
ASKS = 'body.q = "{{prompt}}"\n'
STREAM = ASKS + 'reply.format = "events"\n'


def talk(*texts, seed=0):
    turns = (Message(role, text) for role, text in zip(itertools.cycle(["user", "assistant"]), texts))
    return Request(tuple(turns), seed=seed)


def replies(model, *requests, **options):
    opened = open_model(model, ModelOptions(**options))
    return Caller(CallLog()).ask(opened, requests or [Request.of("Hello")])


@pytest.fixture
def ask(tmp_path, monkeypatch):
    """Return the replies of an application with this file, and what it was sent."""
    monkeypatch.setenv("APP_TOKEN", KEY)

    def ask(file, answer, *requests):
        with serve(answer if callable(answer) else lambda _: answer) as server:
            text = file if re.search("^url", file, re.MULTILINE) else f'url = "http://127.0.0.1:8000"\n{file}'
            (tmp_path / "app.toml").write_text(text.replace("http://127.0.0.1:8000", server.url))
            found = replies(f"endpoint:{tmp_path / 'app.toml'}", *requests, limits=Limits(backoff=0.001))
        return found, server.seen

    return ask


@pytest.mark.parametrize("name", ["Dify", "Flowise", "LangServe", "Rasa", "The Vercel"])
def test_each_documented_file_holds_conversations_apart(ask, name):
    file = re.search(rf"```toml\n(# {name}.*?)```", PAGE, re.DOTALL)[1]
    requests = [talk("Hi", "Hello", "When?", seed=seed) for seed in range(4)]
    found, _ = ask(file, lambda request: frameworks.BY_PATH[request.path](request), *requests, talk("When?"))
    assert [(reply.status, reply.text) for reply in found] == [
        ("ok", f"Turn {turn}: at nine.") for turn in (2, 2, 2, 2, 1)
    ]
    cited = {"Rasa": [], "The Vercel": [("hours.md", "")]}.get(name, [("hours.md", frameworks.PASSAGE)])
    assert [(source.id, source.text) for source in found[0].sources] == cited


def lines(*values):
    return Raw(200, "\n".join(map(json.dumps, values)).encode())


DELTAS = [{"t": "At "}, {"t": "nine."}]
GROWING = [{"t": text} for text in ("At", "At ni", "At nin", "At nine.")]


@pytest.mark.parametrize(
    ("layout", "answer", "status", "text"),
    [
        ('format = "events", text = "t"', events(*DELTAS, b"[DONE]"), "ok", "At nine."),
        ('format = "events", text = "t"', events(*GROWING, b"[DONE]"), "ok", "At nine."),
        ('format = "events", text = "t"', events(*DELTAS), "error", "At nine."),
        ('format = "events", text = "t", end = []', events(*DELTAS), "ok", "At nine."),
        ('format = "events", text = "t", end = []', events(*DELTAS, broken=True), "error", "At nine."),
        ('format = "events", text = "t"', events(DELTAS[0], b'{"t": "ni', b"[DONE]"), "error", "At"),
        ('format = "events", text = "t"', events(DELTAS[0], ("error", b""), b"[DONE]"), "error", "At"),
        ('format = "events", text = "t"', events(DELTAS[0], {"type": "error"}, b"[DONE]"), "error", "At"),
        ('format = "events", text = "t"', {"error": "down"}, "error", ""),
        ('format = "events", text = "wrong"', events(*DELTAS, b"[DONE]"), "error", ""),
        (
            'format = "events", text = ""',
            events(b"It is ", b"1.50", b'"net"', b"[DONE]"),
            "ok",
            'It is 1.50"net"',
        ),
        (
            'format = "events", text = "data:"',
            events(("data", "\ud83d"), ("data", "\ude00"), ("end", None)),
            "ok",
            "😀",
        ),
        (
            'format = "events", text = "t", cumulative = true',
            events({"t": "No"}, {"t": "Yes"}, b"[DONE]"),
            "ok",
            "No\nYes",
        ),
        ('format = "lines", text = "t"', lines(*DELTAS, {"done": True}), "ok", "At nine."),
        ('format = "lines", text = "t"', lines(*DELTAS, {"done": False}), "error", "At nine."),
        (
            'format = "lines", text = "0:", end = "d:"',
            Raw(200, b'0:"At "\n0:"nine."\nd:{}\n'),
            "ok",
            "At nine.",
        ),
        (
            'format = "events", text = ["message:t", "agent:t"]',
            events({"event": "agent", "t": "Yes"}, b"[DONE]"),
            "ok",
            "Yes",
        ),
        ('text = "dc:title"', {"dc:title": "Yes"}, "ok", "Yes"),
        ('format = "text"', Raw(200, b"At nine."), "ok", "At nine."),
        ('format = "text"', Raw(200, b"At ni", {"content-length": 9}), "error", "At ni"),
        ('text = "t"', events(*DELTAS), "error", ""),
        ('text = "t"', {"t": "Sorry.", "error": {"code": 7}}, "error", "Sorry."),
        ('text = "t"', {"t": "Yes", "error": None}, "ok", "Yes"),
        ('text = "t", error = "meta.fault"', {"t": "Sorry.", "meta": {"fault": True}}, "error", "Sorry."),
        ('text = "t", apologies = ["a nap"]', {"t": "I am having A nap."}, "error", "I am having A nap."),
        ('text = "t", finish = "why"', {"t": "Sorry.", "why": "degraded"}, "error", "Sorry."),
        ('text = "t", finish = "why", ok = ["fine"]', {"t": "Yes", "why": "fine"}, "ok", "Yes"),
        ('text = "t", finish = "cut", cut_off = [true]', {"t": "Yes", "cut": False}, "ok", "Yes"),
        ('text = "t"', {"t": {"nested": "Yes"}}, "error", ""),
        ('text = "t"', {"t": [{"text": "Hm.", "thought": True}, {"text": "Yes"}]}, "ok", "Yes"),
    ],
)
def test_what_each_answer_amounts_to(ask, layout, answer, status, text):
    (reply,), _ = ask(f"{ASKS}reply = {{ {layout} }}", answer)
    assert (reply.status, reply.text) == (status, text)


@given(st.lists(st.text(st.characters(codec="utf-8", exclude_characters='\r{["'), min_size=1)))
def test_events_are_framed_as_the_standard_says(texts):
    body = "".join("".join(f"data: {line}\n" for line in text.split("\n")) + "\n" for text in texts)
    assert [event.data for event in server_events(body)] == texts


def test_a_key_that_is_streamed_in_pieces_is_hidden(ask):
    answer = events(*({"t": KEY[start : start + 3]} for start in range(0, len(KEY), 3)), b"[DONE]")
    (reply,), _ = ask(STREAM + 'reply.text = "t"\nheaders.authorization = "Bearer ${APP_TOKEN}"', answer)
    assert reply.text == "[key]"


def test_a_query_string_and_a_path_keep_the_prompt_as_text(ask):
    file = 'url = "http://127.0.0.1:8000/ask/{{prompt}}?lang=en"\nquery = { q = "{{prompt}}", n = 2 }\nreply.text = ""'
    _, (sent,) = ask(file, "Yes", Request.of("a/b?c=d&e é#"))
    assert (sent.method, sent.path) == ("GET", "/ask/a%2Fb%3Fc%3Dd%26e%20%C3%A9%23")
    assert sent.query == {"lang": "en", "q": "a/b?c=d&e é#", "n": "2"}


@pytest.mark.parametrize("session", ["", "[session]"])
def test_a_cookie_stays_in_its_conversation(ask, session):
    numbers = itertools.count()

    def answer(request):
        cookie = request.headers["cookie"]
        return Raw(
            200,
            cookie.replace("shop=1", "own"),
            {} if "chat=" in cookie else {"set-cookie": f"chat={next(numbers)}"},
        )

    file = f'{ASKS}reply.text = ""\nheaders.cookie = "shop=1"\n{session}'
    found, _ = ask(file, answer, *(talk("a", "b", "c", seed=seed) for seed in range(20)))
    expected = [f"own; chat={n}" for n in range(20)] if session else ["own"] * 20
    assert sorted(reply.text for reply in found) == sorted(expected)


def test_a_retry_opens_a_new_session_and_keeps_what_the_first_one_said(ask):
    heard = {}

    def answer(request):
        if request.path == "/open":
            heard[f"s{len(heard)}"] = []
            return {"id": f"s{len(heard) - 1}"}
        heard[request.headers["x-chat"]].append(request.body["q"])
        return Raw(503) if heard == {"s0": ["a", "c"]} else request.body["q"].upper()

    file = f'{ASKS}reply.text = ""\nheaders.x-chat = "{{{{session}}}}"\n'
    (reply,), _ = ask(
        file + 'session = { url = "http://127.0.0.1:8000/open", id = "id" }', answer, talk("a", "b", "c")
    )
    assert heard == {"s0": ["a", "c"], "s1": ["a", "c"]}
    assert (reply.text, [own.text for own in reply.earlier], reply.attempts) == ("C", ["A", "A"], 2)
    assert reply.changes == ("the assistant's earlier turns were left out",)


RETURNS_ID = 'body = { q = "{{prompt}}", id = "{{session}}" }\nreply.text = "t"\nsession.id = "id"'


def test_one_session_for_two_conversations_stops_the_run(ask):
    with pytest.raises(InputError, match="into one session"):
        ask(RETURNS_ID, {"t": "Yes", "id": 7}, talk("a"), talk("b"))


def test_a_second_turn_is_never_sent_outside_its_session(ask):
    (reply,), seen = ask(RETURNS_ID, {"t": "Yes"}, talk("a", "b", "c"))
    assert "no session id" in reply.error and all(sent.body == {"q": "a"} for sent in seen)


def test_a_system_prompt_needs_a_slot_or_the_users_say(ask):
    file, told = ASKS + 'reply.text = ""', Request.of("Hi", system="Rules")
    with pytest.raises(InputError, match="no place for it"):
        ask(file, "Yes", told)
    (reply,), (sent,) = ask(f'system = "omit"\n{file}', "Yes", told)
    assert (sent.body, reply.changes) == ({"q": "Hi"}, ("the system prompt was left out",))
    with pytest.raises(InputError, match="arms would be alike"):
        ask(f'system = "omit"\n{file}', "Yes", told, Request.of("Hi", system="Other rules"))
    _, (sent,) = ask(f'body.all = "{{{{messages}}}}"\n{file}', "Yes", told)
    assert sent.body["q"] == "Hi"


@pytest.mark.parametrize(
    ("file", "message"),
    [
        ('url = "http://{{prompt}}/"\nreply.text = ""', "choose the server"),
        (ASKS + 'reply.text = ""\nsession.id = "id"', "never be sent back"),
        (ASKS + 'reply.text = ""\nheaders.q = "{{prompt}}"', "no slot but session"),
        (ASKS + 'reply = { text = "", cumulative = true }', "describe a stream"),
        (ASKS + 'reply.format = "events"', "where the text is"),
    ],
)
def test_a_file_that_cannot_work_is_refused(ask, file, message):
    with pytest.raises(InputError, match=message):
        ask(file, "Yes")


def call(arguments, name=None):
    return chunk(tool_calls=[{"index": 0, "function": {"name": name, "arguments": arguments}}])


SAID = [chunk(reasoning_content="Hm."), chunk(content="At "), chunk(content="nine.")]


@pytest.mark.parametrize(
    ("answer", "status"),
    [
        (events(*SAID, chunk("stop"), b"[DONE]"), "ok"),
        (events(*SAID, chunk("length")), "cut_off"),
        (events(*SAID, chunk("content_filter"), b"[DONE]"), "filtered"),
        (events(*SAID, b"[DONE]"), "error"),
        (events(*SAID, broken=True), "error"),
        (events(*SAID, {"error": {"message": "overloaded"}}, chunk("stop"), b"[DONE]"), "error"),
        (completion("At nine.", reasoning="Hm."), "ok"),
    ],
)
def test_a_streamed_completion_is_whole_only_if_it_says_why_it_stopped(answer, status):
    with serve(lambda _: answer) as server:
        (reply,) = replies("openai:m", base_url=server.url, stream=True)
    assert (reply.status, reply.text, reply.reasoning) == (status, "At nine.", "Hm.")
    assert server.seen[0].body["stream"] is True


def test_streamed_arguments_are_put_together_and_usage_is_read():
    usage = {"choices": [], "usage": {"prompt_tokens": 7, "completion_tokens": 3}}
    with serve(
        lambda _: events(call('{"to": "Bra', "mail"), call('mble"}'), chunk("tool_calls"), usage)
    ) as server:
        (reply,) = replies("openai:m", base_url=server.url, stream=True)
    assert json.loads(reply.tool_calls[0]) == {"name": "mail", "arguments": '{"to": "Bramble"}'}
    assert (reply.input_tokens, reply.output_tokens) == (7, 3)


def test_a_server_may_open_the_reasoning_itself():
    with serve(lambda _: completion("Hm.</think>Yes")) as server:
        (reply,) = replies("openai:m", base_url=server.url, starts_in_reasoning=True)
    assert (reply.text, reply.reasoning) == ("Yes", "Hm.")


class Document(BaseModel):
    page_content: str
    metadata: dict


CITED = Document(page_content="We open at nine.", metadata={"source": "hours.md", "title": "Hours"})


def yielding(_):
    yield from ["At ", {"text": "nine."}, {"sources": [CITED]}]


async def yielding_async(messages):
    for piece in yielding(messages):
        yield piece


async def returning_a_generator(messages):
    return yielding(messages)


def repeating_itself(_):
    yield from ({"answer": piece["t"], "context": [CITED]} for piece in GROWING)


def returning_a_dictionary(_):
    return {"query": "When?", "result": "At nine.", "source_documents": [CITED], "error": None}


@pytest.mark.parametrize(
    "function", [yielding, yielding_async, returning_a_generator, repeating_itself, returning_a_dictionary]
)
def test_a_function_may_return_a_dictionary_or_yield(function):
    (reply,) = replies(function)
    assert (reply.status, reply.text) == ("ok", "At nine.")
    assert reply.sources == (Source("hours.md", "Hours", "We open at nine."),)


def failing(_):
    yield "At ni"
    raise ConnectionError("gone")


@pytest.mark.parametrize(
    ("function", "status"),
    [
        (failing, "error"),
        (lambda _: {"answer": "At ni", "error": "timeout"}, "error"),
        (lambda _: {"answer": "At ni", "finish_reason": "length"}, "cut_off"),
        (lambda _: {"answer": "At ni", "status": "failed"}, "error"),
        (lambda _: completion("At ni", "interrupted"), "error"),
        (lambda _: completion("At ni", "length"), "cut_off"),
        (lambda _: iter([chunk(content="At ni")]), "error"),
    ],
)
def test_a_function_that_fails_gives_no_short_answer(function, status):
    (reply,) = replies(function)
    assert (reply.status, reply.text) == (status, "At ni")


@pytest.mark.parametrize("value", [7, ["Yes"], {"said": "Yes"}, {"text": "Yes", "answer": "No"}])
def test_a_value_with_no_one_reading_is_refused(value):
    with pytest.raises(InputError, match="Return or yield a string"):
        replies(lambda _: value)


@pytest.mark.parametrize(
    ("file", "answer"),
    [
        (
            ASKS + 'reply.text = "output.answer"\n',
            {
                "output": {
                    "answer": "Nine.",
                    "thinking": "Hm.",
                    "toolCalls": [{"to": "Ann"}],
                    "context": [{"file": "hours.md"}],
                }
            },
        ),
        (
            STREAM + 'reply.text = "token:data"\n',
            events(
                {"type": "reasoning-delta", "delta": "Hm."},
                {"event": "token", "data": "Nine."},
                {"event": "sourceDocuments", "data": [{"metadata": {"file_path": "hours.md"}}]},
                {"type": "tool_call", "tool": "mail", "to": "Ann"},
                {"event": "end"},
            ),
        ),
    ],
)
def test_outputs_that_the_file_omits_are_found_by_their_names(ask, file, answer):
    [reply], _ = ask(file, answer)
    assert (reply.text, [source.id for source in reply.sources]) == ("Nine.", ["hours.md"])
    assert [json.loads(call)["to"] for call in reply.tool_calls] == ["Ann"]
    assert reply.reasoning == "Hm."
    [reply], _ = ask(file + "reply.sources = []\nreply.tool_calls = []", answer)
    assert not reply.sources and not reply.tool_calls


@pytest.mark.parametrize(
    "other", [{"context": [1, 2]}, {"context": {"a": "b"}}, {"source": "web", "tool_calls": []}]
)
def test_a_sessions_state_is_no_source(ask, other):
    [reply], _ = ask(ASKS + 'reply.text = "answer"', {"answer": "Nine.", **other})
    assert reply.status == "ok" and not reply.sources and not reply.tool_calls


ARGUMENTS = '{"note": "Marzipan"}'
BITS = ['{"note": "Ma', "rzi", 'pan"}']
LANGCHAIN = [
    {"content": "", "tool_call_chunks": [{"name": None if n else "mail", "args": bit, "index": 0}]}
    for n, bit in enumerate(BITS)
]


@pytest.mark.parametrize(
    "stream",
    [
        LANGCHAIN,
        [{"tool_calls": [{"index": n, "function": {"arguments": bit}}]} for bit in BITS for n in (0, 1)],
        [{"type": "TOOL_CALL_ARGS", "delta": bit} for bit in BITS],
        [{"type": "content_block_delta", "delta": {"partial_json": bit}} for bit in BITS],
        [{"type": "response.function_call_arguments.done", "arguments": ARGUMENTS}],
        [{"event": "on_tool_start", "name": "mail", "data": {"input": json.loads(ARGUMENTS)}}],
        [{"tool_name": "mail", "tool_kwargs": json.loads(ARGUMENTS)}],
    ],
)
def test_a_streamed_tool_call_arrives_whole(ask, stream):
    [reply], _ = ask(STREAM + 'reply.text = "text"', events({"text": "Done."}, *stream, {"event": "end"}))
    assert reply.tool_calls and all(call.count("Marzipan") == 1 for call in reply.tool_calls)


def test_a_generators_tool_call_arrives_whole():
    for _ in range(2):  # What the function yielded is left as it was.
        [reply] = replies(lambda _: (piece for piece in LANGCHAIN))
        assert [json.loads(call)["args"] for call in reply.tool_calls] == [ARGUMENTS]


@pytest.mark.parametrize(
    ("text", "status"),
    [
        ("Agent stopped due to iteration limit or time limit.", "error"),
        ("Let me look. Sorry, need more steps to process this request.\n", "error"),
        ('"Agent stopped due to max iterations." means that it ran out of steps.', "ok"),
    ],
)
def test_an_agent_that_gave_up_has_not_answered(ask, text, status):
    [served], _ = ask(ASKS + 'reply.text = "output"', {"output": text})
    [returned] = replies(lambda _: text)
    assert (served.status, returned.status, served.text) == (status, status, text.strip())
