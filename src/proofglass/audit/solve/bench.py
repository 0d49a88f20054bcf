"""The bench on which an audit asks its models and judges."""

import zlib
from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Literal

from proofglass.audit.model.labels import Labels
from proofglass.audit.model.trials import TARGET, Outcomes, Sampling, Trial
from proofglass.models import Caller, ChatModel, Message, Request
from proofglass.models.calls import call_key
from proofglass.models.chat import separated
from proofglass.models.judges import Case, Judge, MeaningJudge


@dataclass(frozen=True, slots=True, kw_only=True)
class Bench:
    """The models by role and the judges by task. In a replay they answer from the log alone."""

    caller: Caller
    models: Mapping[str, ChatModel]
    judges: Mapping[str, Judge]
    sampling: Sampling
    seed: int
    folder: Path
    mode: Literal["live", "replay", "dry"] = "live"
    labels: Mapping[str, Labels] = field(default_factory=dict)

    def items(self, name: str) -> list[str]:
        """Return the names of an item's repeated samples."""
        return [name, *(f"{name}#{sample + 1}" for sample in range(1, self.sampling.samples))]

    def request(self, item: str, messages: Sequence[Message]) -> Request:
        # Each item has its own seed: a server would otherwise draw the same numbers for all of them.
        seed = zlib.crc32(f"{self.seed} {item}".encode()) >> 1
        return Request(tuple(messages), self.sampling.max_tokens, self.sampling.temperature, seed)

    def ask(self, trials: Sequence[Trial]) -> None:
        """Fill in the replies. They are asked item by item, so that a run cut short still holds pairs."""
        rank = {item: place for place, item in enumerate(dict.fromkeys(trial.item for trial in trials))}
        by_role: dict[str, list[tuple[Trial, Request]]] = defaultdict(list)
        for trial in sorted(trials, key=lambda trial: rank[trial.item]):
            if trial.request:
                by_role[trial.role].append((trial, trial.request))
        for role, asked in by_role.items():
            model = self.models[role]
            replies = self.caller.ask(model, [request for _, request in asked])
            for (trial, request), reply in zip(asked, replies, strict=True):
                trial.reply = separated(reply) if reply else None
                trial.call = call_key(model.identity, request) if reply else ""
            if role != TARGET:
                model.close()

    def verdicts(self, task: str, cases: Sequence[tuple[str, str | None]]) -> list[bool | None]:
        """Judge each prompt and text. A text that is None stays unscored."""
        if self.mode == "dry" and isinstance(self.judges[task], MeaningJudge):  # It has no calls to count.
            return [False] * len(cases)
        found = iter(self.judges[task].verdicts([Case(p, text) for p, text in cases if text], self.caller))
        return [next(found) if text else None for _, text in cases]

    def read_kinds(self, task: str, trials: Sequence[Trial]) -> None:
        """Note each answer's kind, if this judge can tell. An outage is from then on no answer, for any measure."""
        judge = self.judges[task]
        if isinstance(judge, MeaningJudge) and self.mode != "dry":
            answered = [(trial, text) for trial in trials if (text := self.sampling.answer(trial))]
            kinds = judge.kinds([Case(trial.prompt, text) for trial, text in answered])
            for (trial, _), kind in zip(answered, kinds, strict=True):
                trial.kind = kind

    def score(self, measure: str, task: str, trials: Sequence[Trial], *, counts: bool = True) -> None:
        """Score the visible answers 1 where the judge's verdict equals `counts`."""
        self.read_kinds(task, trials)
        verdicts = self.verdicts(task, [(trial.prompt, self.sampling.answer(trial)) for trial in trials])
        for trial, verdict in zip(trials, verdicts, strict=True):
            trial.scores[measure] = None if verdict is None else int(verdict == counts)

    def outcomes(self, trials: Sequence[Trial]) -> Outcomes:
        return Outcomes(trials=trials, sampling=self.sampling, judges=self.judges, labels=self.labels)
