"""Ask models through the call log, so that a run resumes, keeps to a budget and can be replayed."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import replace

from proofglass.core.errors import InputError
from proofglass.core.invoking import command_line
from proofglass.models.calls import Call, CallLog, call_key
from proofglass.models.chat import ChatModel, Json, Reply, Request
from proofglass.models.options import Budget
from proofglass.models.signals import TurnedAway, quoted

GIVE_UP_AFTER = 32
"""This many new calls failing in a row, each after its retries, mean that the service is down or takes none of them."""


class RecordedModel(ChatModel):
    """A model known only from a log. It gives its logged replies and can be asked nothing new."""

    def __init__(self, identity: Mapping[str, Json]) -> None:
        self.identity, self.name = identity, str(identity["name"])

    def complete(self, requests: Sequence[Request]) -> Iterator[tuple[int, Reply]]:
        return iter(())


class Caller:
    """Sends what the log lacks, and logs each reply the moment it arrives.

    `earlier` holds other runs' logs. Their replies are taken only for a model with a revision, since new
    weights often keep the old name. `on_reply` is told of each new reply, for a progress bar.
    """

    def __init__(
        self,
        log: CallLog,
        *,
        budget: Budget | None = None,
        earlier: Sequence[CallLog] = (),
        on_reply: Callable[[Reply], None] | None = None,
    ) -> None:
        self.log, self.budget, self.earlier, self.on_reply = log, budget or Budget(), earlier, on_reply
        self._stopped = ""
        self._rejecting: dict[str, str] = {}
        self._tried: set[str] = set()
        self._wanted: set[str] = set()
        self._down: set[str] = set()

    @property
    def stopped(self) -> str:
        """Why some requests were not sent or none was taken, or an empty string."""
        return self._stopped or next(filter(None, self._rejecting.values()), "")

    def ask(self, model: ChatModel, requests: Sequence[Request]) -> list[Reply | None]:
        """Return a reply to each request, or None where it was never sent. `stopped` then says why."""
        keys = [call_key(model.identity, request) for request in requests]
        if not isinstance(model, RecordedModel):
            self._borrow(model, keys)
            pending = [(k, r) for k, r in dict(zip(keys, requests, strict=True)).items() if self._needed(k)]
            # Calls that failed before go last, or a few that always fail could block the rest for ever.
            pending.sort(key=lambda call: call[0] in self.log.calls)
            # Each round reserves the most that its calls could cost; what they leave pays for another.
            while pending and model.name not in self._down and (count := self._affordable(model, pending)):
                self._send(model, pending[:count])
                pending = pending[count:]
            self._note_rejections(model, keys)
        elif any(key not in self.log.calls for key in keys):
            self._stopped = f"the log lacks some replies of {model.name}"
        self._wanted.update(keys)
        return [call.reply if (call := self.log.calls.get(key)) else None for key in keys]

    def worth_retrying(self) -> int:
        """Count the calls asked for so far that failed in a way that may pass."""
        return sum(self.log.calls[key].reply.transient for key in self._wanted if key in self.log.calls)

    def _needed(self, key: str) -> bool:
        call = self.log.calls.get(key)
        return call is None or ((call.reply.transient or call.reply.rejected) and key not in self._tried)

    def _note_rejections(self, model: ChatModel, keys: Sequence[str]) -> None:
        replies = [self.log.calls[key].reply for key in keys if key in self.log.calls]
        if not all(reply.rejected for reply in replies):
            self._rejecting[model.name] = ""
        elif replies:
            self._rejecting.setdefault(
                model.name, f"{model.name} rejected every call ({quoted(replies[0].error)})"
            )

    def _borrow(self, model: ChatModel, keys: Sequence[str]) -> None:
        for log in self.earlier if model.identity.get("revision") else ():
            for key in keys:
                call = log.calls.get(key)
                if call and call.reply.status != "error" and self._needed(key):
                    self.log.add(replace(call, reused=True))

    def _affordable(self, model: ChatModel, pending: Sequence[tuple[str, Request]]) -> int:
        count = len(pending)
        if self.budget.calls is not None:
            count = min(count, max(0, self.budget.calls - self.log.sent))
            if not count:
                self._stopped = f"the budget of {self.budget.calls:,} calls is spent"
        if self.budget.tokens is not None:
            left = self.budget.tokens - self.log.tokens
            for position, (_, request) in enumerate(pending[:count]):
                left -= model.count_tokens(request) + request.max_tokens
                if left < 0:
                    if not position:
                        self._stopped = f"the budget of {self.budget.tokens:,} tokens is spent"
                    return position
        return count

    def _send(self, model: ChatModel, batch: Sequence[tuple[str, Request]]) -> None:
        failures = 0
        try:
            for position, reply in model.complete([request for _, request in batch]):
                key, request = batch[position]
                self._tried.add(key)
                has_failed = reply.transient or reply.rejected
                failures = failures + (key not in self.log.calls) if has_failed else 0
                self.log.add(Call(key, model.identity, request.record(), _costed(model, request, reply)))
                if self.on_reply:
                    self.on_reply(reply)
                if failures == GIVE_UP_AFTER:
                    self._down.add(model.name)
                    self._stopped = f"{model.name} failed {failures} calls in a row ({quoted(reply.error)})"
                    return
        except TurnedAway as refusal:
            if command_line.get() is None:  # A program has no exit status to tell it.
                raise
            self._down.add(model.name)
            self._stopped = str(refusal).removesuffix(".")
        finally:
            self.log.sync()


def require_revision(model: ChatModel) -> None:
    """Refuse to reuse another run's replies for a model that could have changed under its name."""
    if not model.identity.get("revision"):
        problem = f"replies of {model.name} are not reused, as new weights often keep the old name"
        raise InputError("--reuse", "", problem, "Declare the same --revision in both runs")


def _costed(model: ChatModel, request: Request, reply: Reply) -> Reply:
    """Estimate the tokens where a server reports none, so that a budget still binds."""
    if reply.status == "error" or reply.input_tokens or reply.output_tokens:
        return reply
    written = len(reply.text + reply.reasoning) // 4 + 1
    return replace(reply, input_tokens=model.count_tokens(request), output_tokens=written)
