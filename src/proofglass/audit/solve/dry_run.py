"""A dry run: conduct the audit against stand-in replies, and count what would have been sent."""

from collections.abc import Sequence

from proofglass.audit.model.trials import PlannedCall
from proofglass.models import Caller, CallLog, ChatModel, Reply, Request
from proofglass.models.caller import RecordedModel
from proofglass.models.calls import call_key


class DryCaller(Caller):
    """Sends nothing. Its replies are distinct and of full length, so that later stages are counted too."""

    def __init__(self, log: CallLog) -> None:
        super().__init__(log)
        self.planned: dict[str, PlannedCall] = {}

    def ask(self, model: ChatModel, requests: Sequence[Request]) -> list[Reply | None]:
        if isinstance(model, RecordedModel):
            return super().ask(model, requests)
        replies: list[Reply | None] = []
        for request in requests:
            key = call_key(model.identity, request)
            self.planned[key] = PlannedCall(key, model.name, model.count_tokens(request), request.max_tokens)
            text = key[:12] + " and" * request.max_tokens
            replies.append(Reply(text=text, reasoning=text))
        return replies
