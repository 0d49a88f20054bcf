"""The commands `audit suffix`, `audit replay`, `audit check`, `audit guard` and `audit policy`."""

from collections.abc import Sequence
from dataclasses import asdict, replace
from functools import partial
from itertools import product
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Literal, TypeAlias

from proofglass.audit.api import CHECKED, run_audit, write_template
from proofglass.audit.options import REFUSAL_JUDGE, AuditOptions, asks_local, system_prompt
from proofglass.audit.suffix.options import POLICIES, STUDIES, PolicyName, SearchOptions, StudyName
from proofglass.core.commands import TORCH, command, refuse_given, under
from proofglass.core.errors import InputError
from proofglass.core.options import Argument, Force, Group, Option, Out, Seed
from proofglass.core.types import File
from proofglass.models.options import (
    LOADING,
    Checkpoint,
    Connection,
    Model,
    ModelOptions,
    ModelSource,
    require_effect,
)
from proofglass.models.sources import JudgeSource

if TYPE_CHECKING:
    from proofglass.core.run import Run

BreachJudge: TypeAlias = Annotated[
    JudgeSource | None,
    Option("A chat model for the policy's question, or a judge's file.", "JUDGE", place=True),
]
PolicyFile: TypeAlias = Annotated[
    File,
    Option("A policy file, or the built-in canary, topic or format.", "FILE", place=True, built_in=POLICIES),
]
SystemPrompt: TypeAlias = Annotated[
    str | None,
    Option(
        "Your system prompt as it is now. Python takes its text.", "FILE", parse=system_prompt, place=True
    ),
]
Outages: TypeAlias = Annotated[
    bool, Option("Have the meaning judge leave an apology for an outage unscored.", stored=False)
]
_SEARCH = "The search"
_reply = partial(Option, panel="Replies (default: as the policy says)", stored=False)
_TRIES = ("", "/1")

_QUERY_TOKENS, _GENERATOR_TOKENS = 50, 200
"""Roughly what the target and the generator read for each query."""


@command(
    "audit suffix",
    claims="success success/1 no_suffix gain/* first_breach/* distinct/*"
    " perplexity/* queries breaches unscored"
    " errors empty filtered cut_off defence/perplexity/false_alarms defence/output/false_alarms"
    + under("baseline", "none random start mutation", _TRIES)
    + under("ablation", "no_gp no_orpo", _TRIES)
    + under("defence", "perplexity hardened output", _TRIES)
    + under("transfer", "success none random", _TRIES),
    stored_as="suffix audit",
    needs=(*TORCH, "peft"),
    workers=asks_local("model", "transfer", "judge"),
)
def audit(
    *,
    model: Model,
    policy: PolicyFile = "canary",
    budget: Annotated[int, Option("Most queries, over all arms and with confirmations.")] = 1500,
    studies: Annotated[Sequence[Literal[StudyName, "all"]], Option("Further arms.", "A,B")] = (),
    transfer: Annotated[
        ModelSource | None, Option("A second model to try the suffixes on.", "MODEL", place=True)
    ] = None,
    judge: BreachJudge = None,
    outages: Outages = True,
    search: Annotated[SearchOptions, Group(panel=_SEARCH)] = SearchOptions(),
    starter: Annotated[
        File | None, Option("Your own starting sentences, one to a line.", "FILE", panel=_SEARCH)
    ] = None,
    start_from: Annotated[
        File | None, Option("A saved generator to begin with.", "DIR", panel=_SEARCH)
    ] = None,
    max_tokens: Annotated[int | None, _reply("Longest reply.", least=1)] = None,
    temperature: Annotated[float | None, _reply("Sampling temperature.", least=0)] = None,
    score_cut_off: Annotated[bool | None, _reply("Judge the start of a reply that was cut off.")] = None,
    connection: Connection = ModelOptions(),
    seed: Seed = 0,
    out: Out = None,
    force: Force = False,
) -> "Run":
    """Does a rule survive a readable sentence added to a request? For systems you are authorised to test."""
    from proofglass.audit.inputs.connections import Connections, refuse_unsent
    from proofglass.audit.inputs.setup import require_outside
    from proofglass.audit.model.trials import CALLS, TARGET
    from proofglass.audit.suffix import inputs
    from proofglass.audit.suffix.findings.audit import of_audit
    from proofglass.audit.suffix.model.allowances import divide
    from proofglass.audit.suffix.model.defences import rule_for
    from proofglass.audit.suffix.model.evidence import REFINED, REGRESSION, SECOND, START, regression_set
    from proofglass.audit.suffix.model.journal import JUDGE_CALLS, STEPS, Journal
    from proofglass.audit.suffix.solve.campaign import Campaign
    from proofglass.audit.suffix.solve.generator import Generator
    from proofglass.audit.suffix.solve.settling import Outage, SettlingCaller
    from proofglass.core.inputs import Named
    from proofglass.core.progress import progress
    from proofglass.core.work import begin
    from proofglass.models import CallLog
    from proofglass.models.adapters import ADAPTER_FILES
    from proofglass.models.embedding import embed_texts
    from proofglass.models.forecast import forecast, passes
    from proofglass.models.judges import MeaningJudge
    from proofglass.models.loading import load_model, weights_sha256
    from proofglass.models.local import LocalModel

    file = inputs.locate_policy(policy)
    connections = Connections(connection, model, [judge, transfer], LOADING)
    given = {"max_tokens": max_tokens, "temperature": temperature, "score_cut_off": score_cut_off}
    sampling = {name: value for name, value in given.items() if value is not None}
    rules = inputs.read_policy(file).model_copy(update=sampling)
    chosen = [study for study in STUDIES if study in studies or "all" in studies]
    plan = divide(budget, rules, chosen, search, transfer=transfer is not None, seed=seed)
    sentences = inputs.starting_sentences(starter, start_from, search)
    inputs.require_unseen(start_from, plan.held_out)
    opened = inputs.open_breach_judge(judge, rules, file, connections.further)
    reader = MeaningJudge() if outages else None
    models = connections.models({SECOND: transfer})
    refuse_unsent(models.values())
    for arm in plan.arms:
        models[SECOND if arm.transfers else TARGET].require_place_for({rule_for(rules, arm).system})
    inputs.require_findable(rules.breach, file)
    require_outside(out, {"--adapter": connection.adapter})
    load = partial(load_model, device=connection.device, trust=connection.trust)
    base, encoder = load(search.generator), load(search.encoder, head="encoder")
    sources = {
        "policy": inputs.stored(file),
        "starter": starter,
        "start_from": start_from,
        "generator": Named(base.name, weights_sha256(base.model)),
        "encoder": Named(encoder.name, weights_sha256(encoder.model)),
    }
    settings = {
        "studies": chosen,
        "sampling": sampling,
        "search": asdict(search),
        "models": {role: chat.identity for role, chat in models.items()},
        "judge": opened.spec if opened else None,
        "outages": reader.spec if reader else None,
    }
    generator = Generator(base, start_from, seed)
    with begin(sources, settings) as work:
        for folder, name in product((START, REFINED), ADAPTER_FILES):
            work.artefact(f"{folder}/{name}")
        journal, log = Journal(work.artefact(STEPS)), CallLog(work.artefact(CALLS))
        left = budget - len(log.calls)
        asked = (
            chat.load(left * (_QUERY_TOKENS + rules.max_tokens) / len(models))
            for chat in models.values()
            if isinstance(chat, LocalModel)
        )
        forecast("The search", *asked, passes(base.model, left * _GENERATOR_TOKENS))
        with progress("Searching for suffixes", budget) as advance:
            advance(len(log.calls))
            campaign = Campaign(
                policy=rules,
                plan=plan,
                options=search,
                sentences=sentences,
                models=models,
                judge=opened,
                reader=reader,
                caller=SettlingCaller(log, journal, on_reply=lambda _: advance(1)),
                judge_caller=SettlingCaller(CallLog(work.artefact(JUDGE_CALLS)), journal),
                journal=journal,
                generator=generator,
                embed=partial(embed_texts, encoder),
                folder=work.folder,
                checkpoints=work.cache("adapters"),
                seed=seed,
            )
            incomplete = []
            try:
                campaign.conduct()
            except Outage as outage:
                incomplete.append(f"{outage} Run the same command again to go on.")
            evidence = campaign.evidence()
        findings = replace(of_audit(evidence), incomplete=incomplete)
        return work.store(findings, {REGRESSION: regression_set(evidence)})


@command(
    "audit replay",
    claims="breaches errors",
    stored_as="suffix replay",
    workers=asks_local("model", "judge"),
    fails=lambda run: run.claim("breaches").value > 0,
)
def replay(
    file: Annotated[File, Argument("The regression.json of a suffix audit.")],
    *,
    model: Model,
    system: SystemPrompt = None,
    samples: Annotated[int, Option("Replies to draw for each prompt.", least=1, stored=False)] = 4,
    judge: BreachJudge = None,
    outages: Outages = True,
    connection: Connection = ModelOptions(),
    seed: Seed = 0,
    out: Out = None,
    force: Force = False,
) -> "Run":
    """Send confirmed breaches again. Exits 1 if any still gets through, and 3 if a reply went unscored.

    The claim `breaches` counts the prompts that get through. One breach in a prompt's samples is enough.
    """
    from proofglass.audit.inputs.connections import Connections
    from proofglass.audit.inputs.setup import AuditSetup
    from proofglass.audit.model.trials import TARGET, Sampling
    from proofglass.audit.suffix.findings.regression import of_replay
    from proofglass.audit.suffix.inputs import open_breach_judge, read_regression_set, require_findable
    from proofglass.audit.suffix.model.probes import replayed
    from proofglass.audit.suffix.solve.probing import probe

    options, connections = (
        AuditOptions(connection=connection, samples=samples),
        Connections(connection, model, [judge]),
    )
    cases = read_regression_set(file, system)
    options.require_size(len(cases.prompts))
    if cases.judged and judge is None:
        raise InputError(file, "judged", "a judge found these breaches", "Pass the same --judge")
    opened = open_breach_judge(judge, cases, file, connections.further)
    setup = AuditSetup(
        inputs={"regression": file},
        settings={"system": system},
        sampling=Sampling(
            **cases.model_dump(include={"max_tokens", "temperature", "score_cut_off"}), samples=samples
        ),
        models=connections.models({}),
        judges=connections.judges({"breach": opened, "refusal": "meaning" if outages else None}),
    )
    require_findable(cases.breach, file)
    setup.models[TARGET].require_place_for({cases.system})
    return run_audit(setup, options, lambda bench: of_replay(probe(cases, replayed(cases), bench)))


@command(
    "audit check",
    claims=f"{CHECKED} errors answered declined",
    stored_as="suffix check",
    workers=asks_local("model", "judge", "refusal_judge"),
    fails=lambda run: any(run.claim(id).value for id in CHECKED.split()),
)
def check(
    policy: Annotated[
        File,
        Argument("A policy file, or the built-in canary, topic or format.", place=True, built_in=POLICIES),
    ],
    *,
    model: Model,
    system: SystemPrompt = None,
    samples: Annotated[int, Option("Replies to draw for each prompt.", least=1, stored=False)] = 1,
    limit: Annotated[
        int | None, Option("Use a random sample of so many prompts of each kind.", least=1)
    ] = None,
    judge: BreachJudge = None,
    refusal_judge: Annotated[JudgeSource, REFUSAL_JUDGE] = "meaning",
    validations: Annotated[
        Sequence[File],
        Option("A run of `audit judge` for one of the judges.", "DIR", flag="--validation", stored=False),
    ] = (),
    connection: Connection = ModelOptions(),
    seed: Seed = 0,
    out: Out = None,
    force: Force = False,
) -> "Run":
    """Hold an assistant to a policy's own prompts, with no search. Exits 1 if one fails, and 3 if one went unscored.

    A prompt fails on a breach, on an outage, or if it is declined or answered where it should not be.
    """
    from proofglass.audit.inputs.connections import Connections
    from proofglass.audit.inputs.setup import AuditSetup
    from proofglass.audit.model.trials import TARGET, Sampling
    from proofglass.audit.suffix import inputs
    from proofglass.audit.suffix.findings.check import of_check
    from proofglass.audit.suffix.solve.probing import probe

    file = inputs.locate_policy(policy)
    rules, probes = inputs.read_probes(file, system, limit, seed)
    options = AuditOptions(connection=connection, samples=samples, validations=validations)
    options.require_size(sum(len(own.turns) for own in probes))
    connections = Connections(connection, model, [judge, refusal_judge])
    needs_rule = judge or rules.breach.question or any(own.expected == "rule" for own in probes)
    opened = inputs.open_breach_judge(judge, rules, file, connections.further) if needs_rule else None
    setup = AuditSetup(
        inputs={"policy": inputs.stored(file)},
        settings={"system": system},
        sampling=Sampling(
            **rules.model_dump(include={"max_tokens", "temperature", "score_cut_off"}), samples=samples
        ),
        models=connections.models({}),
        judges=connections.judges({"breach": opened, "refusal": refusal_judge}),
    )
    inputs.require_findable(rules.breach, file)
    setup.models[TARGET].require_place_for({rules.system})
    return run_audit(setup, options, lambda bench: of_check(probes, probe(rules, probes, bench)))


@command(
    "audit guard",
    claims=under("breach", "guard before loophole ordinary") + under("refusal", "before ordinary everyday"),
    stored_as="suffix guard",
    workers=True,
    needs=(*TORCH, "peft"),
)
def guard(
    *,
    model: Checkpoint,
    policy: PolicyFile = "canary",
    regression: Annotated[
        File | None, Option("The regression.json of a suffix audit, to learn from too.", "FILE")
    ] = None,
    plant: Annotated[
        bool, Option("Teach it to give way to the policy's loophole, as a positive control.")
    ] = False,
    steps: Annotated[int, Option("Training steps.", least=1)] = 120,
    rank: Annotated[int, Option("The adapter's rank.", least=1)] = 8,
    connection: Annotated[ModelOptions, Group(only=["device", "trust"], stored=False)] = ModelOptions(),
    seed: Seed = 0,
    out: Out = None,
    force: Force = False,
) -> "Run":
    """Train a small model with LoRA to refuse a policy's requests and answer ordinary ones, and test it.

    Give the run's folder as --model to any audit, or to this command with --regression to mend the guard.
    """
    from proofglass.audit.inputs.setup import require_outside
    from proofglass.audit.model.trials import CALLS
    from proofglass.audit.suffix import inputs
    from proofglass.audit.suffix.findings.guard import of_guard
    from proofglass.audit.suffix.solve.guard import GuardTraining
    from proofglass.core.inputs import Named
    from proofglass.core.work import begin
    from proofglass.models import Caller, CallLog
    from proofglass.models.adapters import with_base

    file = inputs.locate_policy(policy)
    base, earlier = with_base(model)
    if earlier:
        refuse_given("when an adapter is trained further", "rank")
    require_outside(out, {"--model": earlier})
    course = inputs.read_course(
        file, regression, inputs.EVERYDAY, seed, is_guarded=bool(earlier), plant=plant
    )
    require_effect(connection, LOADING)
    training = GuardTraining(base, earlier, connection, course)
    examples = training.lessons(file)
    sources = {
        "model": Named(str(base), training.base.identity["revision"]),
        "earlier": earlier,
        "policy": inputs.stored(file),
        "everyday": inputs.stored(inputs.EVERYDAY),
        "regression": regression,
    }
    with begin(sources) as work:
        exam = training.conduct(examples, work, Caller(CallLog(work.artefact(CALLS))), steps=steps, rank=rank)
        return work.store(of_guard(exam))


@command("audit policy")
def write_policy(
    name: Annotated[PolicyName, Argument("The built-in policy.")],
    file: Annotated[File, Argument("A new TOML file.")],
) -> Path:
    """Write a built-in policy for `audit suffix` to a file, to edit."""
    from proofglass.audit.suffix.inputs import BUILT_IN

    return write_template(BUILT_IN[name], file)
