import pytest

from proofglass.core.errors import InputError
from proofglass.models import Budget, Caller, CallLog, ModelOptions, Reply, Request, Source, open_model
from proofglass.models.caller import GIVE_UP_AFTER

REQUESTS = [Request.of(f"é {n}", max_tokens=20) for n in range(6)]


def counting(answer=str.upper, **options):
    asked = []

    def model(messages):
        asked.append(messages[0]["content"])
        return answer(asked[-1])

    return open_model(model, ModelOptions(**options)), asked


def test_a_log_torn_at_any_byte_resumes_with_only_the_lost_calls(tmp_path):
    path = tmp_path / "calls.jsonl"
    expected = Caller(CallLog(path)).ask(counting()[0], REQUESTS)
    whole = path.read_bytes()
    for size in [*range(0, len(whole), 97), len(whole) - 1, len(whole)]:
        path.write_bytes(whole[:size])
        model, asked = counting()
        assert Caller(CallLog(path)).ask(model, REQUESTS) == expected
        assert len(asked) == 6 - whole[:size].count(b"\n")
        assert len(CallLog(path).calls) == 6


def test_a_changed_or_damaged_line_is_named(tmp_path):
    path = tmp_path / "calls.jsonl"
    Caller(CallLog(path)).ask(counting()[0], REQUESTS[:2])
    first, second = path.read_text().splitlines(keepends=True)
    for lines in (first + second.replace("user", "system"), first + "{oops\n" + second):
        path.write_text(lines)
        with pytest.raises(InputError, match="line 2"):
            CallLog(path)


def test_a_budget_of_calls_holds_across_resumes(tmp_path):
    model, asked = counting()
    for _ in range(2):
        caller = Caller(CallLog(tmp_path / "log"), budget=Budget(calls=4))
        assert [reply is None for reply in caller.ask(model, REQUESTS)] == [False] * 4 + [True] * 2
        assert "budget" in caller.stopped
    assert len(asked) == 4


@pytest.mark.parametrize("tokens", [0, 24, 25, 40, 55])
def test_a_budget_of_tokens_is_used_but_never_passed(tokens):
    caller = Caller(CallLog(), budget=Budget(tokens=tokens))
    caller.ask(counting()[0], REQUESTS)
    assert caller.log.tokens <= tokens
    assert not caller.stopped or tokens - caller.log.tokens < 25


@pytest.mark.parametrize(("first", "second", "again"), [(None, None, 6), ("a", "a", 0), ("a", "b", 6)])
def test_replies_are_reused_only_under_the_same_declared_revision(first, second, again):
    earlier = CallLog()
    Caller(earlier).ask(counting(revision=first)[0], REQUESTS)
    model, asked = counting(revision=second)
    caller = Caller(CallLog(), earlier=[earlier])
    assert all(caller.ask(model, REQUESTS))
    assert (len(asked), caller.log.sent, len(caller.log.calls)) == (again, again, 6)


def test_only_errors_that_may_pass_are_asked_again():
    log = CallLog()
    model, asked = counting(lambda text: Reply(status="error", transient=text == "é 1"))
    Caller(log).ask(model, REQUESTS)
    Caller(log).ask(model, REQUESTS)
    assert asked[len(REQUESTS) :] == ["é 1"]


def test_a_dead_service_stops_the_run_but_calls_that_always_fail_do_not_block_it():
    requests, log = [Request.of(str(n)) for n in range(200)], CallLog()
    model, _ = counting(lambda text: Reply(status="error", transient=True) if int(text) < 60 else "Hi")
    first = Caller(log)
    first.ask(model, requests)
    assert len(log.calls) == GIVE_UP_AFTER
    assert "in a row" in first.stopped
    second = Caller(log)
    assert all(second.ask(model, requests))
    assert second.worth_retrying() == 60


def test_cited_sources_are_kept_in_the_log(tmp_path):
    cited = (Source("faq.md#2", "Returns", "Within 30 days."), Source(title="Shipping"))
    model = open_model(lambda messages: Reply(text="Within 30 days.", sources=cited))
    Caller(CallLog(tmp_path / "calls.jsonl")).ask(model, [Request.of("Returns?")])
    (call,) = CallLog(tmp_path / "calls.jsonl").calls.values()
    assert call.reply.sources == cited
