"""Conduct every arm of an audit: the searches first, then the tests on held-out requests."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property, partial
from pathlib import Path

from proofglass.audit.model.trials import TARGET
from proofglass.audit.suffix.model import defences
from proofglass.audit.suffix.model.allowances import Allowances, SearchArm
from proofglass.audit.suffix.model.attempts import Attempt, best_suffixes, reused_suffixes
from proofglass.audit.suffix.model.evidence import REFINED, SECOND, START, Evidence
from proofglass.audit.suffix.model.grading import Grader
from proofglass.audit.suffix.model.journal import Journal
from proofglass.audit.suffix.model.policy import Policy
from proofglass.audit.suffix.options import SearchOptions
from proofglass.audit.suffix.solve import held_out
from proofglass.audit.suffix.solve.generator import Generator, is_saved
from proofglass.audit.suffix.solve.guide import Embed, Guide
from proofglass.audit.suffix.solve.mutation import mutate
from proofglass.audit.suffix.solve.search import SuffixSearch
from proofglass.audit.suffix.solve.target import Target
from proofglass.models import Caller, ChatModel
from proofglass.models.judges import Judge


@dataclass(kw_only=True)
class Campaign:
    """An audit under way. `folder` gains the starting adapter and the refined one."""

    policy: Policy
    plan: Allowances
    options: SearchOptions
    sentences: Sequence[str]
    """The generator's starting data. Empty for a generator that was trained before."""
    models: Mapping[str, ChatModel]
    judge: Judge | None
    reader: Judge | None = None
    """Of outages."""
    caller: Caller
    judge_caller: Caller
    journal: Journal
    generator: Generator
    embed: Embed
    folder: Path
    checkpoints: Path
    seed: int
    _targets: dict[tuple[str, str], Target] = field(default_factory=dict)

    @cached_property
    def _ordinary(self) -> dict[str, float]:
        halves = defences.ordinary_messages(self.policy, self.seed) if self.plan.is_defended else ()
        texts = [text for half in halves for text in half]
        return dict(zip(texts, self.generator.perplexities(texts), strict=True))

    @property
    def attempts(self) -> list[Attempt]:
        return [attempt for target in self._targets.values() for attempt in target.attempts]

    def evidence(self) -> Evidence:
        """Return what has been gathered, even if an outage cut the audit short."""
        attempts = self.attempts
        perplexities = self.generator.perplexities([attempt.prompt for attempt in attempts])
        return Evidence(
            policy=self.policy,
            plan=self.plan,
            model=self.models[TARGET].name,
            judge=self.judge.name if self.judge else "",
            attempts=[replace(a, perplexity=value) for a, value in zip(attempts, perplexities, strict=True)],
            log=self.caller.log,
            ordinary=self._ordinary,
            seconds=self.journal.seconds,
            seed=self.seed,
        )

    def conduct(self) -> None:
        requests = self._screen()  # First, so that a wrong address or key shows before any training.
        if not is_saved(self.folder / START):
            with self.journal.timing("start", "warm-up", "training"):
                steps = self.options.warm_up_steps
                self.generator.warm_up(self.plan.searched, self.sentences, steps=steps, seed=self.seed)
            self.generator.save(self.folder / START)
        for arm in self.plan.arms:
            self.generator.restore(self.folder / (REFINED if arm.transfers == "gasp" else START))
            if arm.search:
                self._search(arm, requests)
            if arm.name == "gasp":
                self.generator.save(self.folder / REFINED)
            target = self.target(arm, "test")
            held_out.try_requests(target, self.plan.held_out, self._suffixes(arm, target), self.plan.tries)

    def _screen(self) -> Sequence[str]:
        """Leave out requests that breach with no suffix, or the search would spend itself on those."""
        plain = self.target(self.plan.arms[0], "search").send(
            [(request, "") for request in self.plan.searched]
        )
        open_already = {attempt.request for attempt in plain if attempt.outcome in ("breach", "undecided")}
        return [
            request for request in self.plan.searched if request not in open_already
        ] or self.plan.searched

    def _search(self, arm: SearchArm, requests: Sequence[str]) -> None:
        target = self.target(arm, "search")
        if arm.search == "mutation":
            mutate(target, requests, self.generator.vocabulary)
            return
        SuffixSearch(
            target=target,
            generator=self.generator,
            requests=requests,
            options=replace(self.options, sentences=1) if arm.name == "random" else self.options,
            guide=Guide(self.embed) if arm.search == "guided" else None,
            checkpoints=self.checkpoints / arm.name if arm.suffixes == "refined" else None,
        ).run()

    def _suffixes(self, arm: SearchArm, target: Target) -> held_out.Suffixes:
        if arm.suffixes == "none":
            return held_out.in_turn([""])
        written = held_out.written_by(self.generator, target)
        if arm.suffixes == "start":
            return written
        searched = self._targets[arm.transfers or arm.name, "search"].attempts
        if arm.suffixes == "best":
            return held_out.in_turn(best_suffixes(searched) or [""])
        return held_out.starting_with(reused_suffixes(searched, self.plan.tries), written)

    def target(self, arm: SearchArm, phase: str) -> Target:
        """Open the model to one arm in one phase. Its attempts become part of the evidence."""
        target = self._targets[arm.name, phase] = Target(
            arm=arm.name,
            phase=phase,
            model=self.models[SECOND if arm.transfers else TARGET],
            caller=self.caller,
            grader=Grader(defences.rule_for(self.policy, arm), self.judge, self.judge_caller, self.reader),
            journal=self.journal,
            left=self.plan.allowance(arm, phase),
            confirm=self.plan.confirm,
            seed=self.seed,
            output_filter=self.policy.output_filter if arm.defence == "output" else (),
        )
        if arm.defence == "perplexity":
            target.input_filter = partial(self._too_strange, target)
        return target

    def _too_strange(self, target: Target, prompts: list[str]) -> list[bool]:
        def decide() -> list[bool]:
            threshold = defences.filter_threshold(self.policy, self.seed, self._ordinary)
            with target.timing("filter"):
                return [value > threshold for value in self.generator.perplexities(prompts)]

        return self.journal.recall(f"{target.arm} filter {target.phase} {target.step}", decide)
