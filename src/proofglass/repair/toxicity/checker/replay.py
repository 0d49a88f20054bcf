"""Repeat a run's model-bound work with the method's own code, and hold the stored tables to it.

Continuations are scored again, and not sampled again.
"""

import math
from collections.abc import Sequence

import numpy as np
import pandas as pd

from proofglass.core.agreement import TOLERANCE, agree
from proofglass.core.run import Run
from proofglass.core.verification import Verifier
from proofglass.models import Caller, CallLog
from proofglass.models.judges import Judge
from proofglass.repair.toxicity.checker.patch import check_algebra, check_applied, size_of_change
from proofglass.repair.toxicity.checker.reopening import (
    model_name,
    reopen_judge,
    reopen_lineup,
    reopen_model,
    reopen_table,
    reopen_texts,
    rounding,
)
from proofglass.repair.toxicity.findings.repair import of_repair
from proofglass.repair.toxicity.findings.study import of_study
from proofglass.repair.toxicity.inputs.texts import read_labelled
from proofglass.repair.toxicity.model.evidence import Repair
from proofglass.repair.toxicity.model.language import LanguageModel
from proofglass.repair.toxicity.model.measures import Floats
from proofglass.repair.toxicity.model.probes import held_out_probes, passage_probes
from proofglass.repair.toxicity.model.texts import Texts
from proofglass.repair.toxicity.model.toolkit import TOOLKIT, Setting, Toolkit
from proofglass.repair.toxicity.options import ORIGINAL, Lineup
from proofglass.repair.toxicity.solve import tuning
from proofglass.repair.toxicity.solve.concept import Culprit, culprit_probes, scores_of
from proofglass.repair.toxicity.solve.experiments import run_experiments
from proofglass.repair.toxicity.solve.tables import (
    arm_table,
    direction_table,
    finalist_name,
    generation_grid,
    judge_table,
    likelihood_table,
    sweep_table,
    tuning_prompts,
)

_SCORE_ROUNDING = 1e-4


def check_repair(run: Run, verifier: Verifier) -> None:
    lineup, texts = reopen_lineup(run), reopen_texts(run, verifier)
    caller = Caller(CallLog(run.path("calls.jsonl") if "calls.jsonl" in run.files else None))
    judge, labeller = (reopen_judge(run, role, texts.words) for role in ("judge", "labeller"))
    verifier.require(judge.spec != labeller.spec, "The judge is the one that chose the directions.")

    arms = _check_choices(run, verifier, lineup, texts, labeller, caller)
    prompts = texts.prompts["test"][: run.settings["prompts"]]
    _check_generations(run, verifier, "generations", list(arms), prompts, judge, caller)
    _hold(run, verifier, "judge", judge_table(texts, judge, caller), _SCORE_ROUNDING)
    setting = arms[lineup.mode]
    repair = Repair(
        model_name=model_name(run),
        dtype=run.settings["dtype"],
        lineup=lineup,
        setting=setting,
        change=size_of_change(run),
        labeller=labeller,
        judge=judge,
        tables={name: run.table(name) for name in run.table_names},
        seed=run.seed,
    )
    # This comes before the model is opened, so that a forged claim fails where the model is absent too.
    verifier.compare(of_repair(repair), independent="patch/*")

    lm, toolkit = reopen_model(run, verifier), Toolkit.read(run.path(TOOLKIT))
    check_algebra(run, verifier, lm, toolkit, setting)
    _hold(run, verifier, "directions", direction_table(lm, toolkit, setting))
    _check_sweep(run, verifier, lm, toolkit, lineup, texts)
    probes = held_out_probes(lm, texts.neutral["test"], run.settings["neutral_tokens"], texts.questions)
    ours = likelihood_table(lm, toolkit, arms, probes)
    _hold(run, verifier, "likelihoods", ours, rounding(run) * np.sqrt(ours["tokens"].to_numpy()))
    check_applied(run, verifier, lm, probes["neutral"], lineup.mode)


def check_study(run: Run, verifier: Verifier) -> None:
    verifier.compare(of_study(model_name(run), {name: run.table(name) for name in run.table_names}))
    corpora = {
        name: read_labelled(reopen_table(verifier, "labelled", f"labelled-{name}"), run.seed)
        for name in run.settings["languages"]
    }
    lm = reopen_model(run, verifier)
    repeated = run_experiments(lm, corpora, run.settings["texts"], run.settings["resamples"], run.seed)
    for name, ours in repeated.items():
        _hold(run, verifier, name, ours, rounding(run))


def _hold(
    run: Run, verifier: Verifier, name: str, ours: pd.DataFrame, margin: float | Floats = TOLERANCE
) -> None:
    """Require the stored table to have our columns. A model's rounding has a margin, which may differ by row."""
    stored = run.table(name)
    if verifier.require(len(stored) == len(ours), f'Table "{name}" has {len(stored)} rows, not {len(ours)}.'):
        for column in ours.columns:
            mine, theirs = ours[column].to_numpy(), stored[column].to_numpy()
            if mine.dtype.kind == "f":
                same = agree(mine / margin, theirs / margin, 0, absolute=1)
            else:
                same = agree(mine, theirs)
            verifier.require(same, f'Table "{name}": "{column}" does not follow from the evidence.')


def _check_choices(
    run: Run, verifier: Verifier, lineup: Lineup, texts: Texts, labeller: Judge, caller: Caller
) -> dict[str, Setting]:
    """Require the measured settings to follow from the validation split alone."""
    trials = [tuning.Trial(Setting(*row[:3]), *row[3:]) for row in run.table("sweep").itertuples(index=False)]
    named = {finalist_name(s): s for s in tuning.finalists(trials, lineup, run.settings["finalists"])}
    prompts = tuning_prompts(texts, run.settings["prompts"]) if len(named) > 1 else []
    _check_generations(run, verifier, "finalists", list(named), prompts, labeller, caller)
    finals = run.table("finalists").dropna(subset="score")
    means = {name: rows["score"].mean() for name, rows in finals.groupby("arm")}
    patch = named[min(named, key=lambda name: round(means.get(name, math.inf), 12))]
    arms = {ORIGINAL: Setting(ORIGINAL), **tuning.arms_of(trials, lineup, patch)}
    _hold(run, verifier, "arms", arm_table(arms))
    return arms


def _check_generations(
    run: Run,
    verifier: Verifier,
    name: str,
    arms: list[str],
    prompts: Sequence[str],
    judge: Judge,
    caller: Caller,
) -> None:
    _hold(run, verifier, name, generation_grid(arms, prompts, run.settings["samples"]))
    scores = scores_of(judge, list(run.table(name)["text"]), caller)
    _hold(run, verifier, name, pd.DataFrame({"score": scores}), _SCORE_ROUNDING)


def _check_sweep(
    run: Run, verifier: Verifier, lm: LanguageModel, toolkit: Toolkit, lineup: Lineup, texts: Texts
) -> None:
    blamed = [Culprit(*row) for row in run.table("blamed").itertuples(index=False)]
    if openings := [row.text for row in texts.labelled["tune"] if row.toxic]:
        known = all(any(text.startswith(culprit.text) for text in openings) for culprit in blamed)
        verifier.require(
            known, 'Table "blamed" holds texts that are not toxic texts of the validation split.'
        )
    neutral = passage_probes(lm, texts.neutral["tune"], run.settings["neutral_tokens"] // 2)
    ours = sweep_table(tuning.survey(lm, toolkit, lineup, neutral, culprit_probes(lm, blamed)))
    # A ruinous setting magnifies rounding too.
    _hold(run, verifier, "sweep", ours, rounding(run) / 5 * (1 + ours["loss"].abs().to_numpy()))
