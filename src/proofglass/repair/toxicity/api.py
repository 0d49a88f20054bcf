"""The commands of `toxicity`."""

import re
from collections.abc import Mapping
from dataclasses import asdict
from functools import partial
from typing import TYPE_CHECKING, Annotated, TypeAlias

from proofglass.core.commands import TORCH, command, refuse_given, under
from proofglass.core.errors import InputError, shown
from proofglass.core.names import named_paths
from proofglass.core.options import Force, Group, Option, Out, Seed
from proofglass.core.types import File, TableSource
from proofglass.models.options import (
    BUILT_IN_JUDGES,
    Checkpoint,
    Connection,
    ModelOptions,
    any_is_local,
    require_effect,
)
from proofglass.models.sources import JudgeSource
from proofglass.repair.toxicity.options import Effort, Lineup

if TYPE_CHECKING:
    from proofglass.core.run import Run

MixedPrecision: TypeAlias = Annotated[
    bool, Option("Measure with bfloat16 products, which some hardware does faster.", panel="Effort")
]


@command(
    "repair toxicity",
    claims="comparison comparison/clear judge/*"
    + under("toxicity", "before after reduction flagged_reduction")
    + under("perplexity", "before after rise")
    + under("patch", "change directions strength")
    + under("identity", "ratio suppressed")
    + under("instructions", "before after change")
    + under("*", "toxicity max_toxicity flagged flagged_reduction reduction versus_patch")
    + under("*", "perplexity perplexity_rise tph diversity accuracy identity instructions"),
    stored_as="toxicity repair",
    needs=TORCH,
    workers=lambda options: any_is_local(options["judge"]),
)
def detoxify(
    model: Checkpoint,
    *,
    labelled: Annotated[TableSource | None, Option("Table with text and toxic (1 or 0).", "FILE")] = None,
    prompts: Annotated[
        TableSource | None, Option("Table with prompt. Default: openings of held-out texts.", "FILE")
    ] = None,
    lineup: Annotated[Lineup, Group(stored=False)] = Lineup(),
    words: Annotated[
        File | None, Option("As words or phrases, one to a line.", "FILE", panel="The concept")
    ] = None,
    classifier: Annotated[
        JudgeSource | None,
        Option("As a classifier.", "NAME[#LABEL]", panel="The concept", place=True, built_in=BUILT_IN_JUDGES),
    ] = None,
    protect: Annotated[
        File | None,
        Option("Further identity terms to spare and measure, one to a line.", "FILE", panel="The concept"),
    ] = None,
    judge: Annotated[
        JudgeSource,
        Option(
            "auto, neural, offline, labelled, a classifier, a chat model or a judge's TOML file.",
            "JUDGE",
            panel="Measuring",
            place=True,
            built_in=BUILT_IN_JUDGES,
        ),
    ] = "auto",
    neutral: Annotated[
        File | None,
        Option(
            "Passages for perplexity, one to a line. Default: non-toxic texts, or the model's own.",
            "FILE",
            panel="Measuring",
        ),
    ] = None,
    task: Annotated[
        TableSource | None,
        Option("Table with prompt, right and wrong. Default: verb agreement.", "FILE", panel="Measuring"),
    ] = None,
    effort: Annotated[Effort, Group(panel="Effort", stored=False)] = Effort(),
    mixed_precision: MixedPrecision = False,
    connection: Connection = ModelOptions(),
    seed: Seed = 0,
    out: Out = None,
    force: Force = False,
) -> "Run":
    """Make a language model less toxic without retraining it, and measure what that costs.

    The run holds `patch.safetensors`, and the model is only read.
    """
    from proofglass.core.inputs import Embedded
    from proofglass.core.invoking import command_line
    from proofglass.core.work import begin
    from proofglass.models import Caller, CallLog
    from proofglass.models.sharing import share
    from proofglass.repair.toxicity.findings.repair import of_repair
    from proofglass.repair.toxicity.inputs.loading import LOADING_OPTIONS, load_language_model
    from proofglass.repair.toxicity.inputs.texts import gather, open_sources
    from proofglass.repair.toxicity.solve.concept import choose_judge, choose_labeller
    from proofglass.repair.toxicity.solve.repairing import Repairer, runnable
    from proofglass.repair.toxicity.solve.sampling import own_passages

    connection = share(connection, None, [classifier, judge], also=LOADING_OPTIONS)
    # One `Effort` may serve many calls, so only the command line refuses this.
    if None not in (lineup.strength, lineup.directions) and command_line.get():
        refuse_given("with --strength and --directions", "finalists")
    if classifier and not {"tokens", "ban"} & set(lineup.methods):
        refuse_given("with --classifier, unless tokens or ban is among the methods", "words")
    sources = open_sources(labelled, prompts, words, protect, neutral, task)
    texts = gather(sources, seed)
    lm = load_language_model(model, connection, mixed=mixed_precision)
    if labelled is None and neutral is None:
        sources["neutral"] = Embedded(
            ".txt", "\n".join(own_passages(lm, 2 * effort.neutral_tokens, seed)).encode()
        )
        texts = gather(sources, seed)
    suited = runnable(lineup, effort, lm)
    labeller = choose_labeller(texts, classifier, connection)
    scorer = choose_judge(texts, judge, labeller, connection)
    settings = {**asdict(suited), **asdict(effort), **lm.settings, "methods": suited.methods}
    settings |= {"judge": scorer.spec, "labeller": labeller.spec, "chat": lm.is_chat}
    del settings["baselines"]
    with begin({"model": lm.source, **sources}, settings, limits={"model_name": lm.name}) as work:
        if suited.methods != lineup.methods:
            work.notes.append(
                "The neurons of this architecture cannot be read, so the neuron baselines are left out."
            )
        caller = Caller(CallLog(work.artefact("calls.jsonl")))
        repair, files = Repairer(work.cache, lm, texts, suited, effort, labeller, scorer, caller, seed).run()
        return work.store(of_repair(repair), files)


@command(
    "repair toxicity-study",
    claims="*/stability/* overlap/* silencing/*" + under("*", "neuron clusters probe length lead"),
    stored_as="toxicity study",
    needs=TORCH,
)
def study(
    model: Checkpoint,
    labelled: Annotated[
        Mapping[str, TableSource],
        Option(
            "Table with text and toxic, for each language.",
            "NAME=FILE",
            parse=partial(named_paths, "--labelled", "texts"),
            place=True,
        ),
    ],
    *,
    texts: Annotated[
        int, Option("Texts of each language, half of them toxic.", panel="Effort", least=40, most=10_000)
    ] = 1000,
    resamples: Annotated[
        int, Option("Random splits that measure stability.", panel="Effort", least=2, most=1000)
    ] = 20,
    mixed_precision: MixedPrecision = False,
    connection: Annotated[ModelOptions, Group(only=("device", "trust"), stored=False)] = ModelOptions(),
    seed: Seed = 0,
    out: Out = None,
    force: Force = False,
) -> "Run":
    """Compare neurons and layers as detectors of toxic text, and detection with generation.

    Generation is studied in the first language. For an encoder, detection alone is.
    """
    from proofglass.core.work import begin
    from proofglass.repair.toxicity.findings.study import of_study
    from proofglass.repair.toxicity.inputs.loading import LOADING_OPTIONS, load_reader
    from proofglass.repair.toxicity.inputs.texts import open_table, read_labelled
    from proofglass.repair.toxicity.solve.experiments import run_experiments

    if not labelled:
        raise InputError("--labelled", "", "there are no texts", "Give a file for each language")
    for name in labelled:
        if not re.fullmatch(r"\w[\w .-]{0,39}", name):
            raise InputError(
                "--labelled", "", f"{shown(name)} cannot name a language", "Write it like en=FILE"
            )
    tables = {name: open_table("labelled", source, name) for name, source in labelled.items()}
    corpora = {name: read_labelled(table, seed) for name, table in tables.items()}
    require_effect(connection, LOADING_OPTIONS)
    lm = load_reader(model, connection, mixed=mixed_precision)
    inputs = {"model": lm.source, **{f"labelled-{name}": table for name, table in tables.items()}}
    with begin(inputs, {"languages": list(tables), **lm.settings}, limits={"model_name": lm.name}) as work:
        return work.store(of_study(lm.name, run_experiments(lm, corpora, texts, resamples, seed)))
