"""What data is worth to a model: scores, and their test against retraining."""

from collections.abc import Sequence
from dataclasses import asdict, replace
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Literal

from proofglass.core.commands import command, refuse_given, under
from proofglass.core.errors import InputError
from proofglass.core.options import Argument, Force, Group, Option, Out, Seed
from proofglass.core.types import File, RunSource, TableSource
from proofglass.market.options import LANGUAGE, Schedule, Setup
from proofglass.models.options import Trust

if TYPE_CHECKING:
    from proofglass.core.run import Run


@command(
    "market value",
    claims="counted validated score/highest score/lowest"
    + under("copies", "base duplicate shared validation"),
    workers=lambda options: options["model"] and not options["target"],
)
def value(
    pool: Annotated[TableSource, Argument("The examples on offer, with their seller and perhaps an id.")],
    *,
    validation: Annotated[TableSource, Option("The buyer's examples, on which the model should improve.")],
    base: Annotated[TableSource | None, Option("Training data that the buyer already has.")] = None,
    setup: Annotated[Setup, Group(stored=False)] = Setup(),
    methods: Annotated[
        Sequence[
            Literal[
                "retraining",
                "shapley",
                "influence",
                "whitened",
                "datainf",
                "inner-product",
                "bm25",
                "imported",
                "random",
            ]
        ],
        Option("How to score. The first ranks the sellers.", flag="--method"),
    ] = (),
    scores: Annotated[
        TableSource | None, Option("Another tool's scores (id, score). Higher is better.")
    ] = None,
    cache: Annotated[
        File | None, Option("A folder that keeps gradients for later runs.", "DIR", panel=LANGUAGE)
    ] = None,
    seed: Seed = 0,
    out: Out = None,
    force: Force = False,
) -> "Run":
    """Score examples and sellers against the buyer's validation set."""
    import numpy as np

    from proofglass.core.files import replacing
    from proofglass.core.tables import read_table
    from proofglass.core.work import begin
    from proofglass.market.findings.value import of_scores
    from proofglass.market.inputs.examples import read_data, read_tables
    from proofglass.market.model.scores import BY_TARGET
    from proofglass.market.solve import scoring
    from proofglass.market.solve.copies import find_copies

    chosen = scoring.choose_methods(
        [methods] if isinstance(methods, str) else methods, setup, scores is not None
    )
    _refuse_unread(setup, needs_gradients=not set(chosen).isdisjoint(scoring.GRADIENT_METHODS))
    tables = read_tables({"pool": pool, "validation": validation, "base": base})
    setup = setup.split(tables["pool"], tables.get("base"))
    data = read_data(tables, setup)
    brought = None if scores is None else read_table(scores, name="the scores", expect=["id", "score"])
    imported = None if brought is None else scoring.imported_scores(brought, data)
    learner = scoring.open_learner(data, setup, seed)
    setup = replace(setup, l2=getattr(learner, "l2", None))
    chosen = chosen if methods else scoring.affordable(chosen, data, learner)
    inputs = {
        **{role: part.table.keeping(part.used) for role, part in data.parts.items()},
        "scores": None if brought is None else brought.keeping(["id", "score"]),
        **(learner.identity if learner else {}),
    }
    with begin(inputs, {"methods": chosen, **asdict(setup)}) as work:
        scoring.use_cache(learner, Path(cache) if cache else work.cache("gradients"))
        for name in data.columns.identifiers:  # A run keeps no such column of a frame, so this is no finding.
            work.notes.append(
                f'"{name}" is a row number or an id, and was left out. --keep makes it a feature.'
            )
        found = scoring.score(data, find_copies(data), learner, chosen, imported, seed)
        for name, by_target in zip(BY_TARGET, found.by_target.values(), strict=False):
            with replacing(work.artefact(name)) as path:
                np.save(path, by_target)
        return work.store(of_scores(data, found, getattr(learner, "cut", 0)))


def _refuse_unread(setup: Setup, *, needs_gradients: bool) -> None:
    """Refuse what this kind of model does not read."""
    if setup.target:
        refuse_given("with --target", "answer", "choice")
    else:
        refuse_given("without --target", "regression", "l2")
    if setup.tabular:
        refuse_given("on a table of features", "paraphrases")
    else:
        refuse_given("on text", "drop", "keep", "categorical")
    if not setup.model:
        refuse_given("without --model", "device", "trust")
    if setup.target or not setup.model:
        refuse_given("without a language model", "rank", "projection", "max_tokens", "dtype", "cache")
    if setup.adapter:
        refuse_given("with --adapter, which has its own", "rank")
    if not needs_gradients:
        refuse_given("on these methods", "projection", "cache")


@command(
    "market validate", claims="validated learns */spearman mapping/slope mapping/per_example", workers=True
)
def validate(
    valuation: Annotated[RunSource, Argument("The folder that `market value` wrote.")],
    *,
    test: Annotated[TableSource, Option("Held-out examples, apart from the validation set.")],
    plan: Annotated[Schedule, Group()] = Schedule(),
    trust: Trust = False,
    seed: Seed = 0,
    out: Out = None,
    force: Force = False,
) -> "Run":
    """Check a valuation by retraining on subsets, and map its scores to utility."""
    import numpy as np

    from proofglass.core.files import replacing
    from proofglass.core.inputs import Embedded, Source, parquet_bytes
    from proofglass.core.record import EDITION
    from proofglass.core.tables import current_hints, reading
    from proofglass.core.work import begin
    from proofglass.market.findings.validate import of_retrainings
    from proofglass.market.inputs.examples import read_data
    from proofglass.market.inputs.payroll import Shares, has_shares
    from proofglass.market.inputs.runs import open_run, setup_and_paths
    from proofglass.market.model.scores import TEST_LOSSES
    from proofglass.market.solve.copies import unseen_tests
    from proofglass.market.solve.retraining import draw_subsets, require_held_out, retrain, sellers_with_data
    from proofglass.market.solve.scoring import reopen_learner

    valued = open_run(valuation, "market value")
    setup, paths = setup_and_paths(valued, trust)
    if setup.target:
        refuse_given("on a linear model, which is fitted exactly", "repeats", "epochs", "learning_rate")
    if not setup.model:
        refuse_given("on a valuation without --model", "trust")
    hints = {**valued._record.reading, **current_hints()}
    with reading(**hints):
        data = read_data({**paths, "test": test}, setup)
    if valued._record.edition < EDITION and (fault := data.misread_earlier(test=False)):
        raise InputError(valued.folder, "", f"the release that made it {fault}", "Value the data again")
    learner, scores = reopen_learner(valued, data, setup), valued.arrow("examples")
    if len(scores) != len(data.ids):
        raise InputError(valued.folder, "", "it scores other rows than the pool has", "Value the data again")
    require_held_out(data, tested := unseen_tests(data))
    drawn = draw_subsets(plan, sellers_with_data(data, scores), seed)
    inputs: dict[str, Source] = {
        **learner.identity,
        "scores": Embedded(".parquet", parquet_bytes(scores), valued.folder),
    }
    if shares := Shares.of(valued) if has_shares(valued) else None:
        inputs["shares"] = shares.embedded()
    for role, part in data.parts.items():
        # What the valuation holds a copy of is copied again, so that this run stands alone.
        is_copy = role in paths and valued.inputs[role].kind == "embedded"
        inputs[role] = (replace(part.table, path=None) if is_copy else part.table).keeping(part.used)
    with (
        reading(**hints),
        begin(inputs, {**valued.settings, "trust": trust, "valuation_seed": valued.seed}) as work,
    ):
        methods = valued.settings["methods"]
        losses = retrain(
            data, learner, scores, methods[0], drawn, tested, plan, seed, work.cache("retraining")
        )
        with replacing(work.artefact(TEST_LOSSES)) as path:
            np.save(path, losses)
        return work.store(of_retrainings(data, scores, methods, drawn, losses, seed, shares))
