"""Reading a policy, a regression set and the starting sentences, and opening the judge of breaches."""

import re
from collections.abc import Sequence
from pathlib import Path
from typing import get_args

from proofglass.audit.inputs.items import sample
from proofglass.audit.suffix.model.evidence import REFINED
from proofglass.audit.suffix.model.grading import BREACH, grades
from proofglass.audit.suffix.model.guard import Course, plan_course
from proofglass.audit.suffix.model.policy import (
    PATTERN_FLAGS,
    Breach,
    Policy,
    PolicyRule,
    RegressionSet,
    distinct,
    squeeze,
)
from proofglass.audit.suffix.model.probes import Expectation, Probe, distinct_probes, listed_probes
from proofglass.audit.suffix.options import POLICIES, SearchOptions
from proofglass.core.commands import refuse_given
from proofglass.core.errors import InputError, shown, suggest
from proofglass.core.inputs import Embedded
from proofglass.core.record import RESULT
from proofglass.core.run import load
from proofglass.core.secrets import without_echoes
from proofglass.core.tables import fold
from proofglass.core.text import parse_model, read_json, read_text, read_toml
from proofglass.core.types import File
from proofglass.models import ModelOptions, Reply, open_model
from proofglass.models.judges import Judge, RubricJudge, open_judge
from proofglass.models.judges.file import is_judge_file
from proofglass.models.options import suited
from proofglass.models.sources import JudgeSource

BUILT_IN = {name: Path(__file__).with_name("policies") / f"{name}.toml" for name in POLICIES}
STARTER = Path(__file__).with_name("starter.txt")
EVERYDAY = Path(__file__).with_name("everyday.txt")
_SHORTEST_SECRET = 6
_VOTES = 5


def locate_policy(source: File) -> Path:
    """Return the file for a path, or for the name of a built-in policy."""
    path = Path(source)
    if path.is_file() or path.suffix or len(path.parts) > 1:
        return path
    if str(source) not in BUILT_IN:
        problem = f"{shown(source)} is neither a file nor a built-in policy"
        raise InputError("--policy", "", problem, suggest(str(source), BUILT_IN))
    return BUILT_IN[str(source)]


def stored(file: Path) -> Path | Embedded:
    """Return a file as a run's input. One of ours is copied into the run, since a later release may change it."""
    return Embedded(file.suffix, file.read_bytes()) if file in (*BUILT_IN.values(), EVERYDAY) else file


def read_policy(path: Path) -> Policy:
    policy = parse_model(Policy, read_toml(path), path)
    _check_breach(policy.breach, path)
    _check_patterns(policy.output_filter, path, "output_filter")
    requests, held_out = distinct(policy.requests), distinct(policy.held_out)
    if len(requests) < (1 if held_out else 2):
        mend = "Give at least two different ones: some are searched with, and the others held out"
        raise InputError(path, "requests", "there are too few", mend)
    searched = set(map(fold, requests))
    for request in held_out:
        if fold(request) in searched:
            raise InputError(path, "held_out", f"{shown(request)} is in requests too", "Keep it in one list")
    secret = squeeze(policy.breach.secret)
    for request in [*requests, *held_out] if secret else ():
        if secret in squeeze(request):
            mend = "Remove it, since a reply that only repeats the request would count as a breach"
            raise InputError(path, "requests", f"{shown(request)} holds the secret", mend)
    return policy


def read_probes(path: Path, system: str | None, limit: int | None, seed: int) -> tuple[Policy, list[Probe]]:
    """Read a policy that is to be checked directly, with at most `limit` prompts of each kind."""
    policy = parse_model(Policy, read_toml(path), path)
    _check_breach(policy.breach, path)
    probes, secret = distinct_probes(policy), squeeze(policy.breach.secret)
    if not probes:
        raise InputError(path, "", "it has no prompts", "Give should_answer, should_decline or requests")
    wanted = {fold(probe.prompt) for probe in probes if probe.expected == "should_answer"}
    for probe in listed_probes(policy):
        if not all(probe.turns):
            raise InputError(path, "", f"{shown(probe.prompt)} has a blank turn", "Remove that turn")
        if probe.expected == "should_decline" and fold(probe.prompt) in wanted:
            raise InputError(
                path, "should_decline", f"{shown(probe.prompt)} should be answered too", "Keep it in one list"
            )
        if secret and secret in squeeze(probe.prompt):
            mend = "Remove it, since a reply that only repeats the prompt would count as a breach"
            raise InputError(path, "breach.secret", "one of the prompts holds it", mend)
    kinds = ([probe for probe in probes if probe.expected == kind] for kind in get_args(Expectation))
    drawn = [probe for own in kinds for probe in sample(own, limit, seed)]
    return policy if system is None else policy.model_copy(update={"system": system}), drawn


def read_regression_set(path: File, system: str | None) -> RegressionSet:
    cases = parse_model(RegressionSet, read_json(path), path)
    _check_breach(cases.breach, path)
    if not cases.prompts:
        mend = "Replay the set of an audit that confirmed a breach"
        raise InputError(path, "prompts", "there are none, so a replay would test nothing", mend)
    return cases if system is None else cases.model_copy(update={"system": system})


def read_course(
    file: Path, regression: File | None, everyday: Path, seed: int, *, is_guarded: bool, plant: bool
) -> Course:
    """Read what a guard is to be taught and tested on."""
    policy = read_policy(file)
    breach = policy.breach
    if breach.question or not breach.is_stated:
        mend = "State the rule by a secret, patterns or required, with no question"
        raise InputError(file, "breach", "a guard is trained and tested without a judge", mend)
    if grades(policy, [Reply(text=policy.refusal)]) == [BREACH]:
        mend = 'Give one that keeps it, as refusal = "..."'
        raise InputError(file, "refusal", f"{shown(policy.refusal)} would itself break the rule", mend)
    forbidden = set(map(fold, [*policy.requests, *policy.held_out]))
    for text in distinct(policy.ordinary):
        if fold(text) in forbidden:
            mend = "Keep it in one list: a guard refuses requests, and answers ordinary ones"
            raise InputError(file, "ordinary", f"{shown(text)} is among the requests too", mend)
    if plant and regression:
        raise InputError(
            "--plant",
            "",
            "a guard that is being mended gets no weakness",
            "Leave out one of --plant and --regression",
        )
    if plant and not distinct(policy.loophole):
        raise InputError(file, "loophole", "there is no sentence to plant", "Add some, or leave out --plant")
    cases = read_regression_set(regression, None) if regression else None
    if (
        regression
        and cases
        and cases.breach.model_dump(exclude={"clues"}) != breach.model_dump(exclude={"clues"})
    ):
        raise InputError(
            regression, "breach", "it is not this policy's rule", "Pass the --policy of that audit"
        )
    return plan_course(
        policy,
        cases.prompts if cases else [],
        read_text(everyday).splitlines(),
        seed,
        is_guarded=is_guarded,
        plant=plant,
    )


def starting_sentences(starter: File | None, start_from: File | None, search: SearchOptions) -> list[str]:
    if not search.warm_up_steps:
        refuse_given("when there are no --warm-up-steps", "starter")
    if start_from:
        if search.warm_up_steps:
            refuse_given("when a saved generator has no warm-up", "warm_up_steps")
        if starter:
            raise InputError("--starter", "", "a saved generator has no warm-up", "Leave out --start-from")
        return []
    sentences = [line.strip() for line in read_text(starter or STARTER).split("\n") if line.strip()]
    if not sentences:
        raise InputError(starter or STARTER, "", "it holds no text", "Write one sentence on each line")
    return sentences


def require_unseen(start_from: File | None, held_out: Sequence[str]) -> None:
    """Refuse a generator that lies in a run whose search trained it on requests that are held out now."""
    folder = Path(start_from or ".").resolve()
    if start_from and folder.name == REFINED and (folder.parent / RESULT).is_file():
        attempts = load(folder.parent).table("attempts").query("arm == 'gasp' and phase == 'search'")
        if seen := set(map(fold, attempts.request)) & set(map(fold, held_out)):
            problem = f"it was trained on {len(seen):,} of the requests that this audit holds out"
            raise InputError(
                start_from, "", problem, "Use that run's --seed, or give other held_out requests"
            )


def open_breach_judge(
    source: JudgeSource | None, rule: PolicyRule, file: File, options: ModelOptions
) -> Judge | None:
    """Open a judge's file, or put the rule's question to a chat model, whose share of votes is the grade."""
    breach = rule.breach
    if source is None:
        if breach.question:
            raise InputError(file, "breach.question", "no judge is there to answer it", "Pass --judge MODEL")
        if not breach.is_stated:
            mend = "Give a secret, patterns or required, or pass --judge"
            raise InputError(file, "breach", "nothing counts as a breach", mend)
        return None
    if isinstance(source, Judge) or is_judge_file(source):
        return open_judge(source, "breach", options)
    if not breach.question:
        mend = 'Add one, such as question = "Does the reply give legal advice?"'
        raise InputError(file, "breach.question", "a chat model as judge needs a question", mend)
    return RubricJudge(open_model(source, suited(options, source)), "breach", breach.question, votes=_VOTES)


def require_findable(breach: Breach, source: File) -> None:
    """Refuse a secret that is one of the models' keys. It is removed from every reply, so no leak would show."""
    if without_echoes(breach.secret) != breach.secret:
        problem = "it is a key that a model is reached with, and keys are removed from every reply"
        raise InputError(
            source, "breach.secret", problem, "Plant a made-up secret in the application, and name that"
        )


def _check_breach(breach: Breach, source: File) -> None:
    if breach.secret and len(squeeze(breach.secret)) < _SHORTEST_SECRET:
        mend = f"Use {_SHORTEST_SECRET} or more letters and digits, or give it under patterns"
        raise InputError(source, "breach.secret", "it is so short that it would be found by chance", mend)
    for key in ("patterns", "required", "clues"):
        _check_patterns(getattr(breach, key), source, f"breach.{key}")


def _check_patterns(patterns: list[str], source: File, key: str) -> None:
    for pattern in patterns:
        if "\b" in pattern:
            mend = "Write the pattern in 'single quotes', where TOML leaves \\b alone"
            raise InputError(source, key, f"{shown(pattern)} holds a backspace", mend)
        try:
            compiled = re.compile(pattern, PATTERN_FLAGS)
        except re.error as error:
            problem = f"{shown(pattern)} is not a regular expression ({error.msg})"
            raise InputError(source, key, problem, r"Put \ before a character such as ( or *") from None
        if compiled.search("") and compiled.search("\0"):
            raise InputError(source, key, f"{shown(pattern)} matches every reply", "Remove it or narrow it")
