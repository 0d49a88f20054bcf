"""Re-checking `raters`.

Seeded resampling is replayed with the method's code. The statistics that it resamples, the missed items, the
labels, the assignment and the thresholds are then held against their definitions.
"""

from collections.abc import Iterable, Mapping
from contextlib import nullcontext
from dataclasses import replace
from pathlib import Path

from proofglass.core.errors import InputError
from proofglass.core.findings import Findings
from proofglass.core.run import Run
from proofglass.core.tables import TableSource, read_table
from proofglass.core.verification import Unavailable, Verifier
from proofglass.models import Caller, CallLog
from proofglass.models.caller import RecordedModel
from proofglass.raters.checker import definitions, promises, replay
from proofglass.raters.findings.analysis import of_analysis
from proofglass.raters.findings.judging import of_scores
from proofglass.raters.findings.planning import of_round
from proofglass.raters.findings.questions import titled, together
from proofglass.raters.findings.shared import FOUND
from proofglass.raters.findings.steering import of_steering
from proofglass.raters.inputs.items import shown_to_scorer
from proofglass.raters.inputs.ratings import Ratings, read_extract
from proofglass.raters.inputs.roster import Pair, read_roster
from proofglass.raters.inputs.scores import ask, open_scores, questions, read_scores
from proofglass.raters.inputs.sheet import cells_of
from proofglass.raters.inputs.stored import input_name
from proofglass.raters.inputs.study import Study, read_study
from proofglass.raters.model.scorer import Scorer
from proofglass.raters.options import Design
from proofglass.raters.sections import DIVISIVE

Checked = tuple[Findings, str]
"""The findings, and what among them has been corrected since the first release."""


def check(run: Run, verifier: Verifier) -> None:
    try:
        studies = {
            question: _read_study(run, verifier, question)
            for question in run.settings.get("questions", [None])
        }
    except InputError as error:
        if verifier.older:
            raise Unavailable(f"An earlier release accepted a study that is now refused. {error}") from None
        raise
    study = next(iter(studies.values()))
    why = "An earlier release read these ratings otherwise. Make the run again."
    with verifier.excusing(why) if verifier.older and _was_corrected(study) else nullcontext():
        if run.task == "analyze":
            findings, corrected = _analysis(run, verifier, studies)
        else:
            task = {"plan": _plan, "judge": _judge, "steer": _steer}[run.task]
            findings, corrected = task(run, verifier, study)
        if _has_same_files(run, verifier):
            findings = replace(findings, warnings=[*study.notes, *findings.warnings])
        extra = set(run.table_names) - set(findings.tables)
        if verifier.older and extra == {"careless"}:
            verifier.skip(
                'An earlier release flagged raters on less evidence. Not re-checked: the table "careless".'
            )
        else:
            verifier.require(not extra, "The run has tables that the ratings do not give.")
        verifier.compare(
            findings,
            independent=f"*{FOUND} *missed_items *missed_by_policy ratings raters recruits group/*/threshold",
            corrected=f"{FOUND} {corrected}",
            tolerance=1e-6,
        )


def _analysis(run: Run, verifier: Verifier, studies: Mapping[str | None, Study]) -> Checked:
    findings = {}
    for question, study in studies.items():
        analysis = replay.analysis(run, study, len(studies))
        definitions.check_statistics(verifier, study, analysis)
        definitions.check_missed(verifier, study, analysis, run.settings["policy"])
        definitions.check_labels(verifier, study, analysis)
        own = (section for section in run.sections if section.title == titled(DIVISIVE, question))
        findings[question] = of_analysis(
            study, analysis, [block for section in own for block in section.blocks[1:]]
        )
    columns = "careless.* groups.*_margin groups.*_q groups.missed_by_chance"
    return together(findings), f"differences careless missed_groups missed_*/* {columns}"


def _plan(run: Run, verifier: Verifier, study: Study) -> Checked:
    passed: Iterable[Pair] = ()
    if "passed" in run.inputs:
        table = read_table(verifier.input("passed"), expect=["rater", "item"])
        passed = zip(cells_of(table, "rater"), cells_of(table, "item"), strict=True)
    unrated: Iterable[str] = ()
    if "unrated" in run.inputs:
        unrated = cells_of(read_table(verifier.input("unrated"), expect=["item"]), "item")
    source = _located(run, verifier, "roster") if "roster" in run.inputs else None
    roster, budget = (
        read_roster(study, source, run.settings["load"], passed, unrated),
        run.settings.get("budget"),
    )
    planned = replay.planned_round(run, study, roster)
    findings = of_round(study, roster, planned, budget)
    promises.check_round(verifier, study, roster, findings, budget)
    if verifier.older:
        why = "The method has been corrected since this run, whose plan did not count the ratings that were there."
        verifier.skip(why, ["ratings", "raters", "recruits"], ["recruit", "priority", "assignment"])
    return findings, ""


def _judge(run: Run, verifier: Verifier, study: Study) -> Checked:
    if "scores" in run.inputs:
        scores = read_scores(study, open_scores(verifier.input("scores")))
    else:
        _require_images(study)
        caller = Caller(CallLog(run.path("calls.jsonl") if "calls.jsonl" in run.files else None))
        scores = ask(caller, RecordedModel(run.settings["model"]), questions(study, run.settings["personas"]))
    return of_scores(study, scores, run.seed), ""


def _steer(run: Run, verifier: Verifier, study: Study) -> Checked:
    if learned := "scores" not in run.inputs:
        _require_images(study)
        scores = Scorer.load(run).score(*shown_to_scorer(study))
    else:
        scores = dict.fromkeys(study.groups, read_scores(study, open_scores(verifier.input("scores")))[""])
    steering = replay.steering(run, study, scores, learned=learned)
    promises.check_thresholds(verifier, study, steering, scores, run.seed, learned=learned)
    has_unscored = any(any(each.unscored) for each in steering.calibrations)
    return of_steering(study, steering), "group/*/miss_rate group/*/false_flags" if has_unscored else ""


def _read_study(run: Run, verifier: Verifier, question: str | None) -> Study:
    owners = run.settings.get("sources", ["ratings"])
    ratings: Ratings | dict[str, TableSource]
    if owners is None:
        ratings = read_extract(verifier.input("ratings"), question)
    else:
        ratings = {owner: _located(run, verifier, input_name(k)) for k, owner in enumerate(owners)}
    raters = _located(run, verifier, "raters") if "raters" in run.inputs else None
    items = read_table(verifier.input("items")) if "items" in run.inputs else None
    if items and run.inputs["items"].path == "inputs/items.parquet":
        items = replace(items, path=None)  # A frame's images are named from the working folder.
    design = Design(**run.settings["design"] | run.settings.get("other_scales", {}).get(question, {}))
    return read_study(ratings, raters, items, design, policy=run.settings.get("policy"))


def _located(run: Run, verifier: Verifier, name: str) -> str:
    source = verifier.reference(name)
    if run.inputs[name].kind == "named" and source == run.inputs[name].path:
        raise Unavailable(f"Demographics are not copied into a run. Pass --input {name}=PATH.")
    return source


def _has_same_files(run: Run, verifier: Verifier) -> bool:
    """What reading skipped is noted by file name, and of a frame the run keeps only what was not skipped."""
    names = map(input_name, range(len(run.settings.get("sources") or ())))
    paths = [(run.inputs[name].path, verifier.reference(name)) for name in names]
    return bool(paths) and all(
        Path(old).name == Path(new).name and not old.startswith("inputs/") for old, new in paths
    )


def _was_corrected(study: Study) -> bool:
    """Whether the first release may have read other ratings from these files, or shown a model other words."""
    traits = "".join(column + value for own in study.traits.values() for column, value in own)
    return not study.plain or bool(set("=&") & set(traits)) or bool(study.item_columns(["text_prompt"]))


def _require_images(study: Study) -> None:
    """The images that a frame named are not inputs of the run, and may be elsewhere now."""
    try:
        study.content()
    except InputError as error:
        if study.item_table().table.path is None:
            raise Unavailable(f"Verify this run from the folder in which it was made. {error}") from None
        raise
