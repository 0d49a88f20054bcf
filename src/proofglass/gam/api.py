"""The commands of `gam`."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import partial
from os import PathLike
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Literal, TypeAlias

from proofglass.core.commands import command, refuse_given, under
from proofglass.core.errors import InputError
from proofglass.core.names import split_names
from proofglass.core.options import Argument, Force, Group, Option, Out, Rows, Seed
from proofglass.core.types import File, TableSource
from proofglass.gam.options import (
    SCORE_TOLERANCE,
    TIES,
    DecisionOptions,
    ImportOptions,
    ModelSource,
    Reference,
    Specification,
)

if TYPE_CHECKING:
    from proofglass.core.run import Run

_decision = partial(Option, panel="The decision")
_cases = partial(Option, panel="The cases and the search")
_columns = partial(Option, panel="The columns")

AnyModel: TypeAlias = Annotated[
    ModelSource, Argument("A model.json or its run, an EBM's to_json file, or a scorecard.")
]
Data: TypeAlias = Annotated[TableSource, Argument("A table with a column for each feature.")]
Cutoff: TypeAlias = Annotated[
    float | None, _decision("Probability of the adverse class above which it is chosen. Default: 0.5.")
]
Threshold: TypeAlias = Annotated[float | None, _decision("Score or prediction that divides the outcomes.")]
Tolerance: TypeAlias = Annotated[
    float | None, _decision("How far the score may move and still count as the same.")
]
Adverse: TypeAlias = Annotated[
    object, _decision('The unwanted outcome: a class, "below" or "above".', "OUTCOME")
]
Ties: TypeAlias = Annotated[
    Literal["below", "above"], _decision("Where a score exactly on the threshold goes.")
]
Domains: TypeAlias = Annotated[
    Specification | None, _cases("TOML file of the values that each feature may take.")
]
Applicants: TypeAlias = Annotated[
    TableSource | None,
    Option("Table of all applicants. Default: those that the model remembers, or the data."),
]
Id: TypeAlias = Annotated[str | None, _cases("Column that names each case.", "COL")]
Case: TypeAlias = Annotated[
    Sequence[str], _cases("Only the case with this id. Repeatable.", "ID", stored=False)
]
Units: TypeAlias = Annotated[
    Mapping[str, str] | None,
    _cases("A feature's unit, for the report. Repeatable.", "NAME=UNIT", flag="--unit"),
]
Scores: TypeAlias = Annotated[str | None, _cases("Column of production scores to compare with.", "COL")]
ScoreTolerance: TypeAlias = Annotated[
    float, _cases("How far a production score may be from the model's.", least=0, most=1)
]
TimeLimit: TypeAlias = Annotated[
    float, _cases("Seconds for each search. Past them, bounds are given.", least=0, most=math.inf)
]

_ON_ROWS = "decision domain outcomes unseen_categories text_in_numbers "
_PLANNED = "check sufficient contrastive smallest shap share decision_shap redundant monotone recourse"


@command(
    "gam fit",
    claims="training_rows accuracy auroc log_loss rmse r2",
    workers=lambda options: options["kind"] == "ebm",
    cluster=False,
)
def fit(
    data: Annotated[TableSource, Argument("The training table.")],
    *,
    target: Annotated[str, Option("Column to predict.", "COL")],
    kind: Annotated[Literal["ebm", "spline", "nam"], Option("The kind of model.")] = "ebm",
    interactions: Annotated[
        int | None, Option("Pairs in an EBM. Default: interpret's.", least=0, most=10_000)
    ] = None,
    task: Annotated[
        Literal["classification", "regression"] | None, _columns("Where the target leaves it open.")
    ] = None,
    drop: Annotated[Sequence[str], _columns("Columns to leave out.", "A,B")] = (),
    categorical: Annotated[Sequence[str], _columns("Numeric columns that are categories.", "A,B")] = (),
    keep: Annotated[
        Sequence[str], _columns("Columns that are features, though they look like ids.", "A,B")
    ] = (),
    holdout: Annotated[float, Option("Share of rows kept for measuring.", least=0.01, most=0.5)] = 0.2,
    bags: Annotated[int, Option("EBMs to average.", least=1, most=100)] = 4,
    seed: Seed = 0,
    out: Out = None,
    force: Force = False,
) -> "Run":
    """Fit an additive model, and measure it on held-out rows.

    The run can be passed wherever a model is wanted.
    """
    from proofglass.core.progress import progress
    from proofglass.core.work import begin
    from proofglass.gam.findings.models import of_fit
    from proofglass.gam.inputs import training
    from proofglass.gam.inputs.loading import MODEL_FILE
    from proofglass.gam.inputs.storage import to_json
    from proofglass.gam.model.spreads import spreads_of
    from proofglass.gam.model.validation import validate
    from proofglass.gam.solve.training import ebm, nam, spline

    if kind != "ebm":
        refuse_given("unless the kind is ebm", "interactions", "bags")
    table = training.read_training(data, target)
    truth, classes = training.read_target(table, target, task)
    named = {"drop": drop, "categorical": categorical, "keep": keep}
    named = {
        option: list(map(table.find, split_names(names, table.columns))) for option, names in named.items()
    }
    features, notes = training.discover(table, table.find(target), **named)
    held = training.held_out(truth, classes is not None, holdout, seed)
    seen = training.TrainingRows(features, training.encoded(features, table, ~held), truth[~held], classes)
    used = table.keeping([target, *(each.name for each in features)])
    with begin({"data": used}, named) as work:
        work.notes += notes
        with progress("Fitting"):
            if kind == "ebm":
                model = ebm.fit_ebm(seen, interactions, bags, seed)
            else:
                model = (spline.fit_spline if kind == "spline" else nam.fit_nam)(seen, seed)
        model = validate(replace(model, target=table.find(target)), table.name, "Rescale the data")
        model = replace(model, spreads=spreads_of(model, seen.columns))
        scores = model.total(training.encoded(model.features, table, held))
        return work.store(of_fit(model, scores, truth, held), {MODEL_FILE: to_json(model)})


@command("gam import", claims="features import_error")
def import_(
    model: Annotated[File, Argument("A file of XGBoost, LightGBM or an EBM, or a scorecard.")],
    data: Annotated[TableSource | None, Option("The training table, for the domain and background.")] = None,
    *,
    options: Annotated[ImportOptions, Group(stored=False)] = ImportOptions(),
    seed: Seed = 0,
    out: Out = None,
    force: Force = False,
) -> "Run":
    """Convert another library's model, and check it against that library's predictions.

    The run can be passed wherever a model is wanted. `import_model` takes a model in memory too.
    """
    from proofglass.core.tables import read_table
    from proofglass.core.work import begin
    from proofglass.gam.findings.models import of_import
    from proofglass.gam.inputs.foreign import import_file, used_data
    from proofglass.gam.inputs.loading import MODEL_FILE, model_path
    from proofglass.gam.inputs.storage import to_json

    if data is not None and not isinstance(data, str | PathLike):
        data = read_table(data, name="the data")  # The checker has the run's copy, and not the frame's types.
    imported = import_file(Path(model), data, options, seed)
    with begin({"model": model_path(model), "data": used_data(imported)}, options.given()) as work:
        return work.store(of_import(imported), {MODEL_FILE: to_json(imported.model)})


@command("gam measure", claims="rows accuracy auroc log_loss rmse r2")
def measure(
    model: AnyModel,
    data: Annotated[
        TableSource, Argument("Rows that the model was not trained on, with their true outcome.")
    ],
    *,
    target: Annotated[str, Option("Column of the true outcome.", "COL")],
    seed: Seed = 0,
    out: Out = None,
    force: Force = False,
) -> "Run":
    """Measure a model, such as an imported one, on held-out rows."""
    from proofglass.core.work import begin
    from proofglass.gam.findings.models import of_measure
    from proofglass.gam.inputs.labelled import read_labelled
    from proofglass.gam.inputs.question import with_user_domains

    opened = with_user_domains(model, None)
    rows = read_labelled(opened.model, data, target)
    inputs = {**opened.inputs, "data": rows.table.keeping([*opened.model.columns, rows.target])}
    with begin(inputs, {"classes": opened.model.classes}) as work:
        return work.store(of_measure(opened.model, opened.model.total(rows.cases.columns), rows))


@command("gam plan", claims="cells" + under("complexity", _PLANNED))
def plan(
    model: AnyModel,
    *,
    two_sided: Annotated[bool, Option("Plan for --tolerance.")] = False,
    domain: Domains = None,
    seed: Seed = 0,
    out: Out = None,
    force: Force = False,
) -> "Run":
    """Say how hard each question is for this model, before any work."""
    from proofglass.core.work import begin
    from proofglass.gam.findings.models import of_plan
    from proofglass.gam.inputs.question import with_user_domains

    opened = with_user_domains(model, domain)
    with begin(opened.inputs, {"domain": opened.domain}) as work:
        return work.store(of_plan(opened.model, two_sided))


@command(
    "gam explain",
    claims=_ON_ROWS + "disagreements sufficient contrastive smallest proposed shap",
    workers=True,
)
def explain(
    model: AnyModel,
    data: Data,
    *,
    cutoff: Cutoff = None,
    threshold: Threshold = None,
    tolerance: Tolerance = None,
    adverse: Adverse = None,
    ties: Ties = TIES,
    domain: Domains = None,
    rows: Rows = None,
    id: Id = None,
    case: Case = (),
    units: Units = None,
    check: Annotated[
        Sequence[str] | None, Option("Test whether holding these features is sufficient.", "A,B")
    ] = None,
    smallest: Annotated[int, Option("List this many smallest sufficient reasons.", least=1, most=1000)] = 1,
    scores: Scores = None,
    score_tolerance: ScoreTolerance = SCORE_TOLERANCE,
    background: Annotated[TableSource | None, Option("Table that SHAP values start from.")] = None,
    time_limit: TimeLimit = 2.0,
    seed: Seed = 0,
    out: Out = None,
    force: Force = False,
) -> "Run":
    """Give each row its minimum reasons and exact SHAP values."""
    from proofglass.core.work import begin
    from proofglass.gam.findings.explain import of_explain
    from proofglass.gam.inputs.loading import model_path
    from proofglass.gam.inputs.question import pose, unit_names
    from proofglass.gam.solve.explain import ShardExplainer
    from proofglass.gam.solve.units import components

    rule = DecisionOptions(cutoff, threshold, tolerance, adverse, ties)
    question = pose(model, data, rule, domain, rows, id, scores, score_tolerance, case=case, units=units)
    proposed = None if check is None else unit_names(question.model, check, "--check")
    question = question.against(background, model_path(model))
    solver = ShardExplainer(question, time_limit, smallest, proposed)
    as_read = {**question.as_read, "check": proposed, "scores": scores and question.table.find(scores)}
    with begin(question.inputs, as_read) as work:
        found = solver.solve(question.cases, work.cache)
        return work.store(of_explain(question, found), components(solver.scores.units))


@command(
    "gam reasons", claims=_ON_ROWS + "disagreements codes without_codes protected sufficient", workers=True
)
def reasons(
    model: AnyModel,
    data: Data,
    *,
    adverse: Adverse,
    wording: Annotated[
        TableSource | None, Option("Table of feature, code and text. Features may share a code.")
    ] = None,
    top: Annotated[int, Option("Most codes for one case.", least=1, most=100)] = 4,
    reference: Annotated[
        Reference, Option("Rank against the average applicant, or those who barely passed.")
    ] = "average",
    protected: Annotated[Sequence[str], Option("Count the letters that would rest on these.", "A,B")] = (),
    background: Applicants = None,
    cutoff: Cutoff = None,
    threshold: Threshold = None,
    ties: Ties = TIES,
    domain: Domains = None,
    rows: Rows = None,
    id: Id = None,
    case: Case = (),
    units: Units = None,
    scores: Scores = None,
    score_tolerance: ScoreTolerance = SCORE_TOLERANCE,
    time_limit: TimeLimit = 2.0,
    seed: Seed = 0,
    out: Out = None,
    force: Force = False,
) -> "Run":
    """Give each adverse case ranked reason codes in your own wording."""
    from proofglass.core.work import begin
    from proofglass.gam.findings.reasons import of_reasons
    from proofglass.gam.inputs.applicants import knows_applicants, with_reference
    from proofglass.gam.inputs.codes import read_codes, read_wording
    from proofglass.gam.inputs.loading import model_path
    from proofglass.gam.inputs.production import adverse_cases
    from proofglass.gam.inputs.question import pose, unit_names
    from proofglass.gam.model.evidence import Ranking
    from proofglass.gam.solve.ranking import CodeRanker
    from proofglass.gam.solve.reasoners import reasoner_for
    from proofglass.gam.solve.scores import ScaledScores
    from proofglass.gam.solve.units import components

    if adverse is None:
        raise InputError("--adverse", "", "reason codes are for the adverse outcome", "Name it")
    rule = DecisionOptions(cutoff, threshold, None, adverse, ties)
    question = pose(model, data, rule, domain, rows, id, scores, score_tolerance, case=case, units=units)
    marked = unit_names(question.model, protected, "--protected")
    asked = Ranking(top, reference, marked, knows_applicants(question, reference, background))
    question = with_reference(question, reference, background, model_path(model), asked.knows_applicants)
    words, columns = read_wording(wording), question.cases.columns
    scaled = ScaledScores(question.model, question.decision, columns)
    known = read_codes(question.model, words)
    solver = CodeRanker(reasoner_for(scaled, time_limit), known, top, marked)
    outcomes, totals = scaled.outcomes(columns), question.model.total(columns)
    cases = adverse_cases(question, outcomes, totals)
    with begin({**question.inputs, "wording": words}, {**question.as_read, **asked._asdict()}) as work:
        codes = solver.solve(cases, columns, work.cache)
        return work.store(
            of_reasons(question, outcomes, totals, codes, known, asked), components(scaled.units)
        )


@command("gam recourse", claims=_ON_ROWS + "recourse no_recourse", workers=True)
def recourse(
    model: AnyModel,
    data: Data,
    *,
    rules: Annotated[
        Specification | None,
        Option("TOML file of costs, limits and links. Without it, the run writes one to edit."),
    ] = None,
    protected: Annotated[Sequence[str], Option("Features that never change.", "A,B")] = (),
    options: Annotated[int, Option("Different options for each row.", least=1, most=20)] = 1,
    background: Applicants = None,
    target: Annotated[object, _decision("The outcome to reach. Default: any other.", "OUTCOME")] = None,
    cutoff: Cutoff = None,
    threshold: Threshold = None,
    tolerance: Tolerance = None,
    adverse: Adverse = None,
    ties: Ties = TIES,
    domain: Domains = None,
    rows: Rows = None,
    id: Id = None,
    case: Case = (),
    units: Units = None,
    time_limit: TimeLimit = 5.0,
    seed: Seed = 0,
    out: Out = None,
    force: Force = False,
) -> "Run":
    """Find the cheapest allowed change of each decision, or prove that there is none.

    Without `adverse`, every row is changed. Each further option avoids making all the changes of an earlier one.
    """
    from proofglass.core.work import begin
    from proofglass.gam.findings.recourse import of_recourse
    from proofglass.gam.inputs.applicants import needs_the_table, with_spreads
    from proofglass.gam.inputs.changes import read_changes
    from proofglass.gam.inputs.loading import model_path
    from proofglass.gam.inputs.question import pose
    from proofglass.gam.solve.advice import Adviser

    rule = DecisionOptions(cutoff, threshold, tolerance, adverse, ties)
    question = pose(model, data, rule, domain, rows, id, case=case, units=units)
    from_table = needs_the_table(question, background)
    question = with_spreads(question, background, model_path(model), from_table)
    ours, decision, columns = question.model, question.decision, question.cases.columns
    changes = read_changes(ours, decision, rule, rules, protected, target, columns)
    solver = Adviser(ours, changes, columns, options, time_limit)
    outcomes = solver.scores.outcomes(columns)
    as_read = {
        "rules": changes.typed,
        "protected": changes.protected,
        "target": None if changes.target is None else decision.labels[changes.target],
        "spreads_of_the_table": from_table,
    }
    with begin(question.inputs, {**question.as_read, **as_read}) as work:
        cases, found = solver.solve(decision.wanting(outcomes, changes.target), columns, work.cache)
        return work.store(of_recourse(question, changes, outcomes, ours.total(columns), cases, found))


@command("gam count", claims=_ON_ROWS + "share decision_shap", workers=True)
def count(
    model: AnyModel,
    data: Data,
    *,
    cutoff: Cutoff = None,
    threshold: Threshold = None,
    tolerance: Tolerance = None,
    adverse: Adverse = None,
    ties: Ties = TIES,
    domain: Domains = None,
    rows: Rows = None,
    id: Id = None,
    hold: Annotated[Sequence[str], Option("Features held at the row's values.", "A,B")] = (),
    probability: Annotated[float | None, Option("Find a reason that suffices this often.")] = None,
    shap: Annotated[bool, Option("Bound the SHAP values of the decision too.")] = False,
    measure: Annotated[Literal["uniform", "data"], Option("How free features are drawn.")] = "uniform",
    precision: Annotated[float, _cases("Widest acceptable bracket.", least=1e-8, most=1)] = 1e-3,
    samples: Annotated[
        int, _cases("Draws per row, where counting is out of reach.", least=100, most=10_000_000)
    ] = 10_000,
    time_limit: TimeLimit = 10.0,
    seed: Seed = 0,
    out: Out = None,
    force: Force = False,
) -> "Run":
    """Bound the share of completions that keep each outcome."""
    from proofglass.core.work import begin
    from proofglass.gam.findings.count import of_count
    from proofglass.gam.inputs.question import pose, unit_names
    from proofglass.gam.model.evidence import Counting
    from proofglass.gam.solve.shares import ShareFinder

    if probability is not None and (hold or not 0 < probability < 1):
        problem = "it chooses what to hold, and lies between 0 and 1"
        raise InputError("--probability", "", problem, "Leave out --hold; for certainty, use gam explain")
    rule = DecisionOptions(cutoff, threshold, tolerance, adverse, ties)
    question = pose(model, data, rule, domain, rows, id)
    if measure == "data":
        question = question.with_all_rows()
    held = unit_names(question.model, hold, "--hold")
    asked = Counting(held, probability, shap, measure, precision, samples)
    solver = ShareFinder(question, asked, time_limit, seed)
    with begin(question.inputs, {**question.as_read, "hold": held, "method": solver.method}) as work:
        return work.store(of_count(question, asked, solver.solve(question.cases, work.cache)))


@command("gam examine", claims="decision domain redundant/* increasing/* decreasing/*")
def examine(
    model: AnyModel,
    *,
    features: Annotated[
        Sequence[str],
        Option("Can these ever decide an outcome? Default: all.", "A,B", flag="--feature", stored=False),
    ] = (),
    increasing: Annotated[Sequence[str], Option("Does the score never fall as these rise?", "A,B")] = (),
    decreasing: Annotated[Sequence[str], Option("Does the score never rise as these rise?", "A,B")] = (),
    for_class: Annotated[object, Option("Whose score is meant, against each other class.", "CLASS")] = None,
    cutoff: Cutoff = None,
    threshold: Threshold = None,
    adverse: Adverse = None,
    ties: Ties = TIES,
    domain: Domains = None,
    time_limit: TimeLimit = 10.0,
    seed: Seed = 0,
    out: Out = None,
    force: Force = False,
) -> "Run":
    """Decide whether features are redundant, and whether the model is monotone in them."""
    from proofglass.core.progress import track
    from proofglass.core.work import begin
    from proofglass.gam.findings.examine import of_examine
    from proofglass.gam.inputs.decision import (
        as_decided,
        decide_if_given,
        refuse_idle_decision,
        rising_class,
        rising_sides,
    )
    from proofglass.gam.inputs.question import label_or_none, ordered_units, unit_names, with_user_domains
    from proofglass.gam.solve.examine import Examiner
    from proofglass.gam.solve.units import components

    opened, rule = with_user_domains(model, domain), DecisionOptions(cutoff, threshold, None, adverse, ties)
    ours = as_decided(opened.model, rule)
    decision = decide_if_given(ours, rule)
    asks_order = bool(increasing or decreasing)
    asked = {
        "redundant": unit_names(ours, features if features or asks_order else ours.names, "--feature"),
        "increasing": ordered_units(ours, increasing, "--increasing"),
        "decreasing": ordered_units(ours, decreasing, "--decreasing"),
    }
    refuse_idle_decision(rule, decision, is_asked=bool(asked["redundant"]))
    if not asks_order:
        refuse_given("without --increasing or --decreasing", "for_class")
    solver = Examiner(ours, decision, rising_sides(ours, for_class) if asks_order else (), time_limit, seed)
    labels = {"adverse": label_or_none(adverse), "for_class": label_or_none(for_class)}
    with begin(opened.inputs, {**asked, **labels, "domain": opened.domain, "tolerance": None}) as work:
        questions = [(kind, name) for kind, names in asked.items() for name in names]
        answers = [solver.answer(kind, name) for kind, name in track(questions, "Examining")]
        findings = of_examine(ours, decision, answers, rising_class(ours, for_class))
        return work.store(findings, components(solver.scores.units))
