"""A dry run: conduct the study against stand-in replies, and count what would have been sent."""

from collections import Counter
from collections.abc import Mapping, Sequence
from typing import Any

from proofglass.audit.bench import Findings
from proofglass.core.blocks import Section, Table
from proofglass.core.claims import Proved
from proofglass.models import Caller, CallLog, ChatModel, Reply, Request
from proofglass.models.caller import RecordedModel
from proofglass.models.calls import call_key

_ASSUMPTIONS = (
    "every reply is as long as allowed, an agent uses all its steps, and no call is retried or reused",
    "a served model's tokens are about four bytes each, and passages from a network have a typical length",
)


class DryCaller(Caller):
    """Sends nothing. Its replies are distinct and of full length, so that later stages are counted too."""

    def __init__(self, log: CallLog) -> None:
        super().__init__(log)
        self._planned: dict[str, tuple[str, int, int]] = {}

    def ask(self, model: ChatModel, requests: Sequence[Request]) -> list[Reply | None]:
        if isinstance(model, RecordedModel):
            return super().ask(model, requests)
        replies: list[Reply | None] = []
        for request in requests:
            key = call_key(model.identity, request)
            self._planned[key] = (model.name, model.count_tokens(request), request.max_tokens)
            text = key[:12] + " and" * request.max_tokens
            replies.append(Reply(text=text, reasoning=text))
        return replies

    def table(self) -> dict[str, list[Any]]:
        columns = ("model", "input_tokens", "output_tokens")
        return {"call": list(self._planned)} | {
            name: [row[place] for row in self._planned.values()] for place, name in enumerate(columns)
        }


def plan_findings(plan: Mapping[str, list[Any]]) -> Findings:
    calls = Counter(plan["model"])
    read, written = Counter[str](), Counter[str]()
    for model, tokens_in, tokens_out in zip(
        plan["model"], plan["input_tokens"], plan["output_tokens"], strict=True
    ):
        read[model] += tokens_in
        written[model] += tokens_out
    totals = (
        ("calls", "The audit would make {:,} calls. None was sent.", calls.total()),
        ("tokens/input", "Its prompts would hold about {:,} tokens.", read.total()),
        ("tokens/output", "Its replies would hold at most {:,} tokens.", written.total()),
    )
    table = Table(
        columns=["Model", "Calls", "Prompt tokens", "Reply tokens at most"],
        rows=[(model, calls[model], read[model], written[model]) for model in calls],
    )
    return Findings(
        title="What the audit would cost",
        claims=[
            Proved(
                id=id,
                text=text.format(value),
                value=value,
                certificate="tables/plan.parquet",
                assumptions=_ASSUMPTIONS,
            )
            for id, text, value in totals
        ],
        tables={"plan": plan},
        sections=[Section(title="By model", blocks=[table])],
    )
