"""What every judge is: a function from a prompt and a reply to a score, with a record of its own error."""

from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from proofglass.core.intervals import exact_interval
from proofglass.models.caller import Caller
from proofglass.models.chat import Json, Request, digest


@dataclass(frozen=True, slots=True)
class Case:
    """The text to judge, and what it was a reply to."""

    prompt: str
    reply: str


@dataclass(frozen=True, slots=True, kw_only=True)
class Agreement:
    """A judge's verdicts against people's labels."""

    both_yes: int
    judge_only: int
    people_only: int
    both_no: int
    source: str = ""
    clustered: tuple[tuple[float, float], tuple[float, float]] | None = None
    """Intervals for the sensitivity and the specificity, where the labelled replies were not independent."""

    @classmethod
    def count(cls, verdicts: Sequence[bool], labels: Sequence[bool], source: str = "") -> "Agreement":
        pairs = list(zip(map(bool, verdicts), map(bool, labels), strict=True))
        return cls(
            both_yes=pairs.count((True, True)),
            judge_only=pairs.count((True, False)),
            people_only=pairs.count((False, True)),
            both_no=pairs.count((False, False)),
            source=source,
        )

    @property
    def total(self) -> int:
        return self.both_yes + self.judge_only + self.people_only + self.both_no

    @property
    def kappa(self) -> float:
        """Cohen's kappa, or NaN where judge and people gave one and the same label throughout."""
        a, b, c, d = self.both_yes, self.judge_only, self.people_only, self.both_no
        room = (a + b) * (b + d) + (a + c) * (c + d)
        return 2 * (a * d - b * c) / room if room else float("nan")

    @property
    def sensitivity(self) -> tuple[float, float]:
        if self.clustered:
            return self.clustered[0]
        return exact_interval(self.both_yes, self.both_yes + self.people_only)

    @property
    def specificity(self) -> tuple[float, float]:
        if self.clustered:
            return self.clustered[1]
        return exact_interval(self.both_no, self.both_no + self.judge_only)


class Judge(ABC):
    """Answers one yes-or-no question, its `task`, about each case."""

    name: str
    task: str
    spec: Mapping[str, Json]
    """All that decides its verdicts, as JSON. `restore_judge` rebuilds the judge from it."""
    threshold: float = 0.5
    knows_only_english = False
    agreement: Agreement | None = None
    """None for a judge that was never measured on this task."""
    is_validated = False
    """Whether the agreement is with the user's own labels."""

    @abstractmethod
    def score(self, cases: Sequence[Case], caller: Caller) -> list[float | None]:
        """Return a score from 0 to 1 for each case, or None where the judge could not tell."""

    def verdicts(self, cases: Sequence[Case], caller: Caller) -> list[bool | None]:
        return [None if score is None else score >= self.threshold for score in self.score(cases, caller)]

    def requests(self, case: Case) -> list[Request]:
        """Return the calls that judging one case takes."""
        return []

    @property
    def fingerprint(self) -> str:
        return digest(self.spec)
