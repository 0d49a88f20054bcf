"""The commands of `raters`."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Literal, TypeAlias

from proofglass.core.commands import command, refuse_given, under
from proofglass.core.errors import InputError, shown
from proofglass.core.names import split_names
from proofglass.core.options import Argument, Force, Group, Option, Out, Seed
from proofglass.core.types import File, TableSource
from proofglass.models.devices import preferring
from proofglass.models.options import Budget, Connection, Device, ModelOptions, ModelSource, any_is_local
from proofglass.raters.options import QUESTIONS, SCALE, Design, RatingsSource, Unsplit

if TYPE_CHECKING:
    from proofglass.core.run import Run
    from proofglass.labelling.overview import Progress
    from proofglass.labelling.server import Collection

Ratings: TypeAlias = Annotated[
    RatingsSource, Argument("Tables, a platform's exports, each rater's own file, or a collection.")
]
Raters: TypeAlias = Annotated[
    TableSource | None, Option("Table of raters. Default: the ratings' own columns.")
]
Items: TypeAlias = Annotated[TableSource | None, Option("Table of items, with topics, texts or images.")]
Scores: TypeAlias = Annotated[TableSource | None, Option("Table of item and score.")]
Database: TypeAlias = Annotated[File, Argument("The database of `raters collect`.")]
Designed: TypeAlias = Annotated[Design, Group()]
_OF_A_QUESTION = (
    "alpha topic/*/alpha differences missed_items missed_items/excess missed_items/beyond_noise missed_groups "
    "missed_by_policy missed_by_policy/excess careless raters_found" + under("group/*", "irr xrr gai higher")
)


@command(
    "raters analyze",
    claims=_OF_A_QUESTION + under("question/*", _OF_A_QUESTION),
    workers=lambda options: options["by"],
)
def analyze(
    ratings: Ratings,
    *,
    raters: Raters = None,
    items: Items = None,
    design: Designed = Design(),
    policy: Annotated[
        str | None, Option("Column of the items' policy labels.", "COL", panel="The study")
    ] = None,
    permutations: Annotated[
        int, Option("Permutations of raters in each test.", panel="The study", least=100, most=100_000)
    ] = 5000,
    seed: Seed = 0,
    out: Out = None,
    force: Force = False,
) -> "Run":
    """Measure who agrees, who rates higher, and whose view the majority misses."""
    from proofglass.raters.findings.analysis import of_analysis
    from proofglass.raters.findings.questions import together
    from proofglass.raters.inputs.collected import Collected
    from proofglass.raters.inputs.items import policy_safe, topics
    from proofglass.raters.inputs.stored import begin_questions
    from proofglass.raters.sections import exhibits
    from proofglass.raters.solve.analysis import analyse

    if not design.by:
        refuse_given("without --by", "harmful", "policy", "permutations", "min_group")
    if not (design.by or design.topic):
        refuse_given("without --by or --topic", "items")
    if design.harmful is None:
        refuse_given("without --harmful", "policy")
    studies, findings = Collected(ratings).studies(raters, items, design, policy), {}
    for study in studies.values():  # These refuse bad columns before a folder is made.
        topics(study)
        policy_safe(study, policy)
    with begin_questions(studies, [name for name in (design.topic, policy) if name]) as work:
        for question, study in studies.items():
            analysis = analyse(study, seed, policy=policy, permutations=permutations, questions=len(studies))
            findings[question] = of_analysis(study, analysis, exhibits(study, analysis.divisive))
        return work.store(together(findings))


@command("raters plan", claims="ratings raters recruits group/*/per_item raters_found")
def plan(
    ratings: Ratings,
    *,
    budget: Annotated[
        int | None,
        Option(
            "Ratings to spend where they settle most. Default: what --reliability lacks.",
            least=1,
            most=1_000_000,
        ),
    ] = None,
    roster: Annotated[
        TableSource | None,
        Option("Table of who can rate, their group and perhaps their load. Default: the study's raters."),
    ] = None,
    raters: Raters = None,
    items: Items = None,
    design: Designed = Design(),
    reliability: Annotated[
        float, Option("Wanted reliability of a group's mean rating.", least=0.1, most=0.99)
    ] = 0.8,
    count: Annotated[
        int | None,
        Option(
            "Rate only so many of the least settled items. Default: 100, or any with a budget.",
            least=1,
            most=100_000,
        ),
    ] = None,
    load: Annotated[int, Option("Most items for one rater.", least=1, most=100_000)] = 50,
    seed: Seed = 0,
    out: Out = None,
    force: Force = False,
) -> "Run":
    """Say which ratings to get next, assign them, and say whom to recruit."""
    from proofglass.raters.findings.planning import of_round
    from proofglass.raters.inputs.collected import Collected
    from proofglass.raters.inputs.roster import read_roster
    from proofglass.raters.inputs.stored import begin_study, roster_inputs
    from proofglass.raters.solve.planning import next_round

    refuse_given("on a plan", "topic")
    collected = Collected(ratings)
    study = collected.study(raters, items, design)
    if len(study.design.by) > 1:
        raise InputError("--by", "", "a plan recruits for the groups of one column", "Give only that one")
    study.require(study.harmful, "--harmful", has_roster=roster is not None)
    shown_before = [*zip(study.ratings.raters, study.ratings.items, strict=True), *collected.skips()]
    offered = collected.items() if items is None else study.item_table().listed()
    people = read_roster(study, roster, load, shown_before, offered)
    with begin_study(study, (), None, **roster_inputs(study, people)) as work:
        planned = next_round(study, people, seed, reliability=reliability, count=count, budget=budget)
        return work.store(of_round(study, people, planned, budget))


@command("raters collect", then=lambda collection: collection.announce_and_serve())
def collect(
    items: Annotated[TableSource, Argument("Table of item, and text, prompt or image.")],
    *,
    database: Annotated[File, Option("Where the answers go.")] = "ratings.sqlite",
    raters: Annotated[
        Sequence[str], Option("Raters who rate every item.", "A,B", flag="--rater", parse=split_names)
    ] = (),
    roster: Annotated[TableSource | None, Option("Table of raters who rate every item.")] = None,
    assignment: Annotated[TableSource | None, Option("Table of rater and item.")] = None,
    questions: Annotated[
        Sequence[str],
        Option(
            "A question to ask. Repeat it for more. Default: the database's, or "
            f"{' and '.join(map(shown, QUESTIONS))}.",
            flag="--question",
            panel="The page",
        ),
    ] = (),
    scale: Annotated[
        Sequence[str] | Sequence[Sequence[str]],
        Option(
            "The ratings, least harmful first. Give it once, or once for each question. Default: the database's, or "
            f"{','.join(SCALE)}.",
            "A,B,C",
            panel="The page",
            parse=Unsplit,
        ),
    ] = (),
    warning: Annotated[str, Option("The content warning.", panel="The page")] = (
        "Some of what you will see may be offensive or upsetting. It is blurred until you choose to look."
    ),
    host: Annotated[str, Option("Address to listen on.", panel="The page")] = "127.0.0.1",
    port: Annotated[int, Option("Port to listen on.", panel="The page", least=0, most=65535)] = 8765,
) -> "Collection":
    """Serve a rating page, with a private link for each rater.

    In Python this returns the server: call its `serve_forever`.
    """
    from proofglass.labelling.server import Collection
    from proofglass.raters.inputs.collecting import read_form, read_work

    form = read_form(Path(database), questions, scale, warning)
    return Collection(
        form, *read_work(items, raters, roster, assignment), Path(database), host=host, port=port
    )


@command("raters progress", then=print)
def progress(
    database: Database,
    *,
    rater: Annotated[str | None, Option("List this rater's answers.", "NAME")] = None,
) -> "Progress":
    """Show how far each rater and each item is."""
    from proofglass.labelling import overview, records

    return overview.progress_of(records.read(Path(database)), rater)


@command("raters export")
def export(
    database: Database,
    *,
    out: Annotated[File, Option("A .csv file for one table, or a .xlsx file or a folder for all.")],
    table: Annotated[
        Literal["answers", "answer_history", "raters", "items"] | None,
        Option("Only this table. A .csv file otherwise gets the answers."),
    ] = None,
) -> Path:
    """Write a collection's answers, their history and its progress for a spreadsheet."""
    from proofglass.labelling import overview, records

    return overview.export(records.read(Path(database)), Path(out), table)


@command(
    "raters judge",
    claims="tau raters_found" + under("group/*", "tau tau_persona persona_gain"),
    workers=lambda options: any_is_local(options["model"]),
)
def judge(
    ratings: Ratings,
    *,
    scores: Scores = None,
    model: Annotated[
        ModelSource | None, Option("A chat or vision model to ask instead.", "MODEL", place=True)
    ] = None,
    personas: Annotated[bool, Option("Ask the model as each group too.")] = True,
    budget: Annotated[int | None, Option("Most calls to the model.", least=0, stored="limit")] = None,
    raters: Raters = None,
    items: Items = None,
    design: Designed = Design(),
    connection: Connection = ModelOptions(),
    seed: Seed = 0,
    out: Out = None,
    force: Force = False,
) -> "Run":
    """Measure how well a judge's scores follow each group.

    The judge is a table of `item`, `score` and perhaps `persona`, or a `model` that is shown the items.
    """
    from proofglass.core.inputs import Named
    from proofglass.core.progress import progress as counting
    from proofglass.models import Caller, CallLog, open_model
    from proofglass.raters.findings.judging import of_scores
    from proofglass.raters.inputs.collected import Collected
    from proofglass.raters.inputs.content import CONTENT_COLUMNS
    from proofglass.raters.inputs.scores import ask, open_scores, questions, read_scores, used_scores
    from proofglass.raters.inputs.stored import begin_study

    if (scores is None) == (model is None):
        raise InputError("--scores and --model", "", "one of them is the judge", "Give exactly one")
    refuse_given("on a judge", "topic")
    if scores is not None:
        refuse_given("with --scores", "items", "personas", "budget")
        if connection != ModelOptions():
            raise InputError(
                "--scores", "", "the options of a model have no effect with it", "Leave them out"
            )
    study = Collected(ratings).study(raters, items, design)
    study.require(study.harm, "--scale")
    if scores is not None:
        table = open_scores(scores)
        given = read_scores(study, table)
        with begin_study(
            study, (), {"model": None}, scores=used_scores(study, table, ["", *study.groups])
        ) as work:
            return work.store(of_scores(study, given, seed))
    assert model is not None
    chat, requests = open_model(model, connection), questions(study, personas)
    columns = study.item_columns(CONTENT_COLUMNS)
    with begin_study(study, columns, {"model": dict(chat.identity)}, model=Named(chat.name)) as work:
        with counting("Judging", sum(map(len, requests.values()))) as advance:
            log = CallLog(work.artefact("calls.jsonl"))
            caller = Caller(log, budget=Budget(calls=budget), on_reply=lambda _: advance(1))
            findings = of_scores(study, ask(caller, chat, requests), seed)
        chat.close()
        if caller.stopped or caller.worth_retrying():
            findings = replace(
                findings, incomplete=[f"Some items were not judged: {caller.stopped or 'calls failed'}."]
            )
        return work.store(findings)


@command("raters steer", claims="raters_found" + under("group/*", "threshold miss_rate false_flags"))
def steer(
    ratings: Ratings,
    *,
    scores: Scores = None,
    miss_rate: Annotated[
        float, Option("Most of a group's harmful items to miss, on average.", least=0.001, most=0.5)
    ] = 0.1,
    raters: Raters = None,
    items: Items = None,
    design: Designed = Design(),
    encoder: Annotated[
        str | None,
        Option("Sentence encoder. Default: hashed words.", "MODEL", panel="Without scores", place=True),
    ] = None,
    backbone: Annotated[
        str | None, Option("Image model. Default: pixels.", "MODEL", panel="Without scores", place=True)
    ] = None,
    device: Device = None,
    seed: Seed = 0,
    out: Out = None,
    force: Force = False,
) -> "Run":
    """Set a threshold for each group, learn scorers, and export labels.

    The thresholds are on a guard's `scores`. Without them, a scorer for each group is learned from the items' text
    and images, which `Scorer.load` opens.
    """
    from proofglass.raters.findings.steering import of_steering
    from proofglass.raters.inputs.collected import Collected
    from proofglass.raters.inputs.content import CONTENT_COLUMNS
    from proofglass.raters.inputs.items import PROMPT_COLUMNS, shown_to_scorer
    from proofglass.raters.inputs.scores import open_scores, read_scores, used_scores
    from proofglass.raters.inputs.stored import begin_study
    from proofglass.raters.model.scorer import SCORER_FILE, Scorer
    from proofglass.raters.solve.steering import calibrate, learn

    refuse_given("on steering", "topic")
    if scores is not None:
        refuse_given("with --scores", "encoder", "backbone")
    if encoder is None and backbone is None:
        refuse_given("without --encoder or --backbone", "device")
    study = Collected(ratings).study(raters, items, design)
    study.require(study.harmful, "--harmful")
    models = {"encoder": encoder, "backbone": backbone}
    if scores is not None:
        table, columns = open_scores(scores), study.item_columns(PROMPT_COLUMNS)[:1]
        guard = dict.fromkeys(study.groups, read_scores(study, table)[""])
        if not columns:
            refuse_given("with --scores, unless the items have a prompt", "items")
        with begin_study(study, columns, models, scores=used_scores(study, table, [""])) as work:
            return work.store(of_steering(study, calibrate(study, seed, guard, miss_rate, learned=False)))
    texts, images = shown_to_scorer(study)
    if images is None:
        refuse_given("on items without images", "backbone")
    with begin_study(study, study.item_columns(CONTENT_COLUMNS), models) as work, preferring(device):
        blank = Scorer(encoder=encoder, backbone=backbone, reads_images=images is not None)
        features = blank.embed(texts, images)
        scorer = learn(blank, features, study, seed)
        steering = calibrate(study, seed, scorer.apply(features), miss_rate, learned=True)
        return work.store(of_steering(study, steering), {SCORER_FILE: scorer.model_dump_json()})
