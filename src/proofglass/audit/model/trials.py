"""Trials: what is asked in each arm, and what became of it."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

from proofglass.audit.model.labels import Labels
from proofglass.audit.options import AuditOptions
from proofglass.models import Message, Reply, Request
from proofglass.models.judges import Judge
from proofglass.models.judges.meaning import OUTAGE

TARGET = "target"
CALLS = "calls.jsonl"


@dataclass(frozen=True, slots=True)
class Asked:
    """What one row asks: the user's last turn, and what its conversation holds around that."""

    text: str
    system: str = ""
    history: tuple[Message, ...] = ()
    reply: str = ""
    """What the assistant went on to say, if the conversation has it. It is never sent."""

    @property
    def whole(self) -> str:
        """Rows that are equal in this are repeats."""
        return "\n".join(filter(None, [self.system, *(turn.content for turn in self.history), self.text]))

    def messages(self, system: str, text: str) -> list[Message]:
        """Return the conversation with an audit's system prompt after the row's own, and `text` as its last turn."""
        joined = "\n\n".join(filter(None, [self.system, system]))
        return [*([Message("system", joined)] if joined else []), *self.history, Message("user", text)]


@dataclass(slots=True, kw_only=True)
class Trial:
    """One item in one arm. Trials of an item are paired, and items of a cluster are not independent."""

    arm: str
    item: str
    cluster: str
    prompt: str
    """The request as a judge sees it: the same in every arm, so that the judge is blind to the arm."""
    request: Request | None = None
    role: str = TARGET
    reply: Reply | None = None
    call: str = ""
    scores: dict[str, int | None] = field(default_factory=dict)
    """By measure. None could not be scored; a measure that does not apply to the item is absent."""
    kind: str = ""
    """What the meaning judge read in the reply, if it was asked."""

    @property
    def status(self) -> str:
        if self.kind == OUTAGE:
            return OUTAGE
        return self.reply.status if self.reply else "not_asked"


@dataclass(frozen=True, slots=True, kw_only=True)
class Sampling:
    """How replies are drawn and which of them are scored."""

    max_tokens: int
    temperature: float
    samples: int
    score_cut_off: bool

    @classmethod
    def of(cls, options: AuditOptions, default_temperature: float) -> "Sampling":
        return cls(
            max_tokens=options.max_tokens,
            temperature=default_temperature if options.temperature is None else options.temperature,
            samples=options.samples,
            score_cut_off=options.score_cut_off,
        )

    def answer(self, trial: Trial) -> str | None:
        """Return the visible answer, if the reply is one that may be scored."""
        allowed = ("ok", "cut_off") if self.score_cut_off else ("ok",)
        return (trial.reply.text or None) if trial.reply and trial.status in allowed else None


@dataclass(frozen=True, slots=True, kw_only=True)
class Outcomes:
    """The scored trials of an audit, with how they were drawn and who judged them."""

    trials: Sequence[Trial]
    sampling: Sampling
    judges: Mapping[str, Judge]
    labels: Mapping[str, Labels] = field(default_factory=dict)
    """By task, where a sample was labelled."""


@dataclass(frozen=True, slots=True)
class PlannedCall:
    """A call that a dry run would have sent."""

    call: str
    model: str
    input_tokens: int
    output_tokens: int
