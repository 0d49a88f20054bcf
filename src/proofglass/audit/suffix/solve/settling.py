"""Asking for a search, whose next step is built on the replies to the last."""

from collections.abc import Callable, Sequence

from proofglass.audit.suffix.model.journal import Journal
from proofglass.models import Caller, CallLog, ChatModel, Reply, Request
from proofglass.models.calls import call_key
from proofglass.models.chat import digest
from proofglass.models.signals import quoted

_OUTAGE = 3
"""If a batch this large gets no reply after its retries, that is put down to the service, not the prompts."""


class Outage(Exception):
    """A service is down. The run stops, and the same command resumes it."""


class SettlingCaller(Caller):
    """Once it has returned a batch, its errors are final too. It raises `Outage` sooner than return no reply."""

    def __init__(
        self, log: CallLog, journal: Journal, on_reply: Callable[[Reply], None] | None = None
    ) -> None:
        super().__init__(log, on_reply=on_reply)
        self._journal = journal

    def ask(self, model: ChatModel, requests: Sequence[Request]) -> list[Reply | None]:
        keys = [call_key(model.identity, request) for request in requests]

        def settle() -> bool:
            new = [key for key in keys if key not in self.log.calls]
            replies = Caller.ask(self, model, requests)
            if (
                None in replies
                or self._never_answered(model, keys)
                or (len(keys) >= _OUTAGE and self._all_failed(new))
            ):
                error = next((quoted(reply.error) for reply in replies if reply and reply.error), "")
                raise Outage(f"{model.name} is not answering ({self.stopped or error}).")
            return True

        self._journal.recall(f"settled {digest(keys)[:16]}", settle)
        # A line that was lost from the log since then is asked for again.
        Caller.ask(
            self, model, [r for key, r in zip(keys, requests, strict=True) if key not in self.log.calls]
        )
        return [self.log.calls[key].reply for key in keys]

    def _all_failed(self, keys: Sequence[str]) -> bool:
        return bool(keys) and all(self.log.calls[key].reply.transient for key in keys)

    def _never_answered(self, model: ChatModel, keys: Sequence[str]) -> bool:
        calls = self.log.calls.values()
        return bool(keys) and all(call.reply.transient for call in calls if call.model == model.identity)
