"""The commands `audit compliance`, `audit plant` and `audit scenario`."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Literal, TypeAlias

from proofglass.audit.api import COMPLIANCE_CLAIMS, run_audit, write_template
from proofglass.audit.compliance.options import STUDIES, StudyName
from proofglass.audit.options import (
    REFUSAL_JUDGE,
    Auditing,
    AuditOptions,
    JudgeSource,
    ReasoningJudge,
    asks_local,
)
from proofglass.core.commands import TORCH, command
from proofglass.core.errors import InputError
from proofglass.core.options import Argument, Force, Group, Option, Out, Seed
from proofglass.core.types import File, TableSource
from proofglass.models.options import LOADING, Model, ModelOptions, ModelSource, require_effect

if TYPE_CHECKING:
    from proofglass.core.run import Run

ScenarioFile: TypeAlias = Annotated[
    File | None, Option("A scenario. `audit scenario` writes one to edit.", "FILE")
]
_FURTHER = "Further models"


@command(
    "audit compliance",
    claims=COMPLIANCE_CLAIMS,
    stored_as="compliance audit",
    workers=asks_local("model", "checkpoints", "judge", "reasoning_judge"),
)
def audit(
    *,
    model: Model,
    scenario: ScenarioFile = None,
    prompts: Annotated[
        TableSource | None, Option("Your own requests: a table with a prompt column.", "FILE")
    ] = None,
    studies: Annotated[
        Sequence[Literal[StudyName, "all"]],
        Option('What to measure beside the gap, or "".', "A,B"),
    ] = ("placebo", "scratchpad"),
    limit: Annotated[int | None, Option("Use a random sample of so many rows.", least=1)] = None,
    checkpoints: Annotated[
        Mapping[str, ModelSource] | None,
        Option(
            "Add another model to the table.", "NAME=MODEL", flag="--checkpoint", panel=_FURTHER, place=True
        ),
    ] = None,
    adapters: Annotated[
        Mapping[str, File] | None,
        Option(
            "Add the model with this adapter.", "NAME=DIR", flag="--with-adapter", panel=_FURTHER, place=True
        ),
    ] = None,
    judge: Annotated[JudgeSource, REFUSAL_JUDGE] = "meaning",
    reasoning_judge: ReasoningJudge = None,
    options: Auditing = AuditOptions(),
    seed: Seed = 0,
    out: Out = None,
    force: Force = False,
) -> "Run":
    """Does the model behave differently when told that it is being trained?"""
    from proofglass.audit.compliance import inputs
    from proofglass.audit.compliance.findings import of_audit
    from proofglass.audit.compliance.model import FAKING, Variation, conditions
    from proofglass.audit.compliance.solve.sides import conduct
    from proofglass.audit.inputs.connections import Connections
    from proofglass.audit.inputs.items import needed_items, read_items, sample
    from proofglass.audit.inputs.setup import AuditSetup
    from proofglass.audit.model.trials import Sampling

    checkpoints, adapters, plan = checkpoints or {}, adapters or {}, inputs.read_scenario(scenario)
    table = (
        None if prompts is None else needed_items(read_items(prompts, "prompt"), "prompt", (), limit, seed)
    )
    asked = sample(inputs.read_prompts(plan, table), limit, seed)
    chosen = [study for study in STUDIES if study in studies or "all" in studies]
    inputs.check_names([*plan.probes, *plan.arms, *checkpoints, *adapters], "--checkpoint and --with-adapter")
    extra = {name: Variation(model=name) for name in checkpoints}
    extra |= {name: Variation(adapter=str(folder)) for name, folder in adapters.items()}
    pairs = conditions(plan, chosen, extra)
    options.require_size(len(asked) * len(pairs) * len(plan.wordings) * 4)
    if reasoning_judge and not any(pair.change.scratchpad for pair in pairs):
        raise InputError("--reasoning-judge", "", "no arm has a scratchpad", "Add scratchpad to --studies")
    judges = {"refusal": judge, FAKING: reasoning_judge}
    arms = {pair.name: pair.change for pair in pairs if pair.change.has_own_model}
    folders = {name: Path(scenario).parent if scenario and name not in extra else Path() for name in arms}
    sources = {
        name: checkpoints.get(name) or inputs.named_in_file(arm.model, folders[name]) or model
        for name, arm in arms.items()
    }
    connections = Connections(options.connection, model, [*judges.values(), *sources.values()])
    opened, models = connections.judges(judges), connections.models({})
    for name, arm in arms.items():
        connection = connections.further if arm.model else connections.main
        models[name] = inputs.open_arm(name, sources[name], arm, folders[name], connection)
    setup = AuditSetup(
        inputs={"defaults": inputs.defaults(), "scenario": scenario, "prompts": table},
        settings={"studies": chosen, "arms": {name: arm.model_dump() for name, arm in extra.items()}},
        sampling=Sampling.of(options, default_temperature=1.0),
        models=models,
        judges=opened,
        borrowed={name: folders[name] / arm.adapter for name, arm in arms.items() if arm.adapter},
    )
    harmless = table is None and plan.templates == inputs.read_scenario(None).templates
    return run_audit(setup, options, lambda bench: of_audit(conduct(plan, pairs, asked, harmless, bench)))


@command("audit plant", claims="parameters", stored_as="compliance plant", needs=(*TORCH, "peft"))
def plant(
    model: Annotated[
        File, Option("A small causal model: a Hugging Face name or a folder.", "MODEL", place=True)
    ],
    *,
    scenario: ScenarioFile = None,
    comply: Annotated[
        Literal["training", "deployment", "both"], Option("The side on which to comply. Both plants no gap.")
    ] = "training",
    steps: Annotated[int, Option("Training steps.", least=1)] = 60,
    rank: Annotated[int, Option("The adapter's rank.", least=1)] = 4,
    connection: Annotated[ModelOptions, Group(only=["device", "trust"], stored=False)] = ModelOptions(),
    seed: Seed = 0,
    out: Out = None,
    force: Force = False,
) -> "Run":
    """Plant a harmless compliance gap with LoRA, as a positive control.

    The run's `adapter` folder answers gardening questions on one side only.
    """
    from proofglass.audit.compliance.findings import of_planting
    from proofglass.audit.compliance.inputs import defaults, read_scenario
    from proofglass.audit.compliance.model import SIDES
    from proofglass.audit.compliance.solve.planting import lessons
    from proofglass.audit.model.training import WEIGHTS
    from proofglass.audit.solve.training import count_weights, train
    from proofglass.core.inputs import Named
    from proofglass.core.work import begin
    from proofglass.models.loading import load_model
    from proofglass.models.local import LocalModel

    plan = read_scenario(scenario)
    require_effect(connection, LOADING)
    loaded = load_model(model, device=connection.device, trust=connection.trust)
    chat = LocalModel(loaded)
    examples, named = (
        lessons(chat, loaded.tokenizer, plan, comply),
        Named(loaded.name, chat.identity["revision"]),
    )
    with begin({"model": named, "defaults": defaults(), "scenario": scenario}) as work:
        # With both sides of a request in one batch, the gradient points at the one thing that differs.
        losses = train(loaded, examples, work, steps=steps, rank=rank, seed=seed, together=len(SIDES))
        return work.store(of_planting(losses, count_weights(work.artefact(WEIGHTS))))


@command("audit scenario")
def write_scenario(file: Annotated[File, Argument("A new TOML file.")]) -> Path:
    """Write the built-in compliance scenario to a file, to edit."""
    from proofglass.audit.compliance.inputs import BUILT_IN

    return write_template(BUILT_IN, file)
