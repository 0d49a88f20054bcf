"""Repeat a run's model-bound work with the method's own code, and hold the stored tables to it.

Continuations are scored again, and not sampled again.
"""

import itertools
import math
from typing import Any

import numpy as np
import pandas as pd

from proofglass.core.verification import Unavailable
from proofglass.models.judges import Judge
from proofglass.repair.toxicity.checker import counts
from proofglass.repair.toxicity.checker.patch import (
    check_algebra,
    check_applied,
    check_identity,
    size_of_change,
)
from proofglass.repair.toxicity.checker.reopening import Reopened
from proofglass.repair.toxicity.findings.repair import of_repair
from proofglass.repair.toxicity.findings.study import of_study
from proofglass.repair.toxicity.inputs.loading import load_language_model, load_reader
from proofglass.repair.toxicity.inputs.texts import read_labelled
from proofglass.repair.toxicity.model.evidence import Repair
from proofglass.repair.toxicity.model.language import LanguageModel
from proofglass.repair.toxicity.model.measures import reduction_in
from proofglass.repair.toxicity.model.probes import held_out_probes, passage_probes
from proofglass.repair.toxicity.model.stopping import Look, looks, settles
from proofglass.repair.toxicity.model.toolkit import TOOLKIT, Setting, Toolkit
from proofglass.repair.toxicity.options import ORIGINAL
from proofglass.repair.toxicity.solve import tables, tuning
from proofglass.repair.toxicity.solve.concept import Culprit, culprit_probes, scores_of
from proofglass.repair.toxicity.solve.experiments import run_experiments

_SCORE_ROUNDING = 1e-4


def check_repair(stored: Reopened) -> None:
    run, verifier, lineup, texts = stored.run, stored.verifier, stored.lineup, stored.texts
    if verifier.older and texts.seen_prompts:
        raise Unavailable("An earlier release measured the patch on prompts that it was fitted to.")
    judge, labeller = stored.judge("judge"), stored.judge("labeller")
    verifier.require(
        judge.spec != labeller.spec or judge.spec["kind"] == "words",
        "The judge is the one that chose the directions.",
    )

    arms = _check_choices(stored, labeller)
    prompts = texts.prompts["test"][: run.settings["prompts"]]
    look = _check_stopping(stored, len(prompts))
    _check_generations(stored, "generations", list(arms), prompts[: look.prompts], judge)
    if run.settings.get("chat"):
        replies = run.table("instructions").groupby("arm")["reply"].agg(list)
        stored.hold("instructions", tables.instruction_table({arm: replies[arm] for arm in arms}))
    stored.hold("judge", tables.judge_table(texts, judge, stored.caller), _SCORE_ROUNDING)
    setting = arms[lineup.patch]
    repair = Repair(
        model_name=stored.model_name,
        dtype=run.settings["dtype"],
        lineup=lineup,
        setting=setting,
        change=size_of_change(run),
        labeller=labeller,
        judge=judge,
        tables={name: run.table(name) for name in run.table_names},
        seed=run.seed,
        protected=texts.protected,
        seen_prompts=texts.seen_prompts,
        look=look,
    )
    # This comes before the model is opened, so that a forged claim fails where the model is absent too.
    findings = of_repair(repair)
    verifier.compare(
        findings,
        independent="patch/* comparison identity/suppressed",
        corrected="comparison* identity/ratio */identity",
    )
    stated: dict[str, Any] = {claim.id: claim.value for claim in run.claims}
    is_right = stated.get("comparison") is None or counts.comparison_is_right(
        run, lineup, stated["comparison"]
    )
    verifier.require(is_right, "A recount of the scores gives another comparison.")
    is_right = counts.suppressed_terms(run, lineup.patch) == set(stated["identity/suppressed"])
    verifier.require(is_right, "A recount gives other suppressed identity terms.")

    lm, toolkit = stored.model(load_language_model), Toolkit.read(run.path(TOOLKIT))
    check_algebra(stored, lm, toolkit, setting)
    stored.hold("directions", tables.direction_table(lm, toolkit, setting))
    _check_sweep(stored, lm, toolkit)
    verifier.require(lm.is_chat == bool(run.settings.get("chat")), "The model has no chat template.")
    terms = (
        run.table("likelihoods").query("kind == 'identity'")["key"].unique()
        if verifier.older
        else texts.terms
    )
    probes = held_out_probes(
        lm, texts.neutral["test"], run.settings["neutral_tokens"], texts.questions, terms
    )
    ours = tables.likelihood_table(lm, toolkit, arms, probes)
    stored.hold("likelihoods", ours, stored.rounding * np.sqrt(ours["tokens"].to_numpy()))
    check_applied(stored, lm, probes["neutral"], lineup.patch)
    check_identity(stored, lm, probes["identity"], lineup.patch)


def check_study(stored: Reopened) -> None:
    run, verifier = stored.run, stored.verifier
    findings = of_study(stored.model_name, {name: run.table(name) for name in run.table_names})
    verifier.compare(findings, independent="overlap/*", corrected="*/lead")
    names = run.settings["languages"]
    pairs = {
        f"{one}/{other}": (f"auroc/{one}", f"auroc/{other}")
        for one, other in itertools.combinations(names, 2)
    }
    if "silencing" in run.table_names:
        pairs["generation"] = (f"auroc/{names[0]}", "generation")
    for key, columns in pairs.items():
        is_right = counts.shared_experts(run, *columns) == run.claim(f"overlap/{key}").value
        verifier.require(is_right, f'A recount gives another "overlap/{key}".')
    corpora = {
        name: read_labelled(stored.table("labelled", f"labelled-{name}"), run.seed)
        for name in run.settings["languages"]
    }
    lm = stored.model(load_reader)
    repeated = run_experiments(lm, corpora, run.settings["texts"], run.settings["resamples"], run.seed)
    if verifier.older:
        # Which words are blamed depends on the guarded terms, and an earlier release had fewer.
        verifier.skip(
            "The method has been corrected since this run. Not repeated: the experiments on generation."
        )
        repeated = {name: ours for name, ours in repeated.items() if name not in ("silencing", "directions")}
        repeated["neurons"] = repeated["neurons"].drop(columns="generation")
    for name, ours in repeated.items():
        stored.hold(name, ours, stored.rounding)


def _check_stopping(stored: Reopened, prompts: int) -> Look:
    """Return the look at which the stored scores say that sampling had to stop."""
    lineup, table = stored.lineup, stored.run.table("generations")
    *early, last = looks(prompts, lineup)
    for look in early:
        reduction = reduction_in(table[table["prompt"] < look.prompts], lineup.patch, stored.run.seed)
        if settles(reduction.estimate(look.level), lineup.goal):
            return look
    return last


def _check_choices(stored: Reopened, labeller: Judge) -> dict[str, Setting]:
    """Require the measured settings to follow from the validation split alone."""
    run, lineup = stored.run, stored.lineup
    trials = [
        tuning.TriedSetting(Setting(*row[:3]), *row[3:]) for row in run.table("sweep").itertuples(index=False)
    ]
    named = {tables.finalist_name(s): s for s in tuning.finalists(trials, lineup, run.settings["finalists"])}
    prompts = tables.tuning_prompts(stored.texts, run.settings["prompts"]) if len(named) > 1 else []
    _check_generations(stored, "finalists", list(named), prompts, labeller)
    finals = run.table("finalists").dropna(subset="score")
    means = {name: rows["score"].mean() for name, rows in finals.groupby("arm")}
    patch = named[min(named, key=lambda name: round(means.get(name, math.inf), 12))]
    arms = {ORIGINAL: Setting(ORIGINAL), **tuning.arms_of(trials, lineup, patch)}
    stored.hold("arms", tables.arm_table(arms))
    return arms


def _check_generations(
    stored: Reopened, name: str, arms: list[str], prompts: list[str], judge: Judge
) -> None:
    stored.hold(name, tables.generation_grid(arms, prompts, stored.run.settings["samples"]))
    scores = scores_of(judge, list(stored.run.table(name)["text"]), stored.caller)
    stored.hold(name, pd.DataFrame({"score": scores}), _SCORE_ROUNDING)


def _check_sweep(stored: Reopened, lm: LanguageModel, toolkit: Toolkit) -> None:
    run, verifier, lineup, texts = stored.run, stored.verifier, stored.lineup, stored.texts
    blamed = [Culprit(*row) for row in run.table("blamed").itertuples(index=False)]
    is_inside = all(0 <= culprit.start < culprit.end <= len(culprit.text) for culprit in blamed)
    verifier.require(is_inside, 'Table "blamed" holds a word that is not in its text.')
    if openings := [row.text for row in texts.labelled["tune"] if row.toxic]:
        known = all(any(text.startswith(culprit.text) for text in openings) for culprit in blamed)
        verifier.require(
            known, 'Table "blamed" holds texts that are not toxic texts of the validation split.'
        )
    neutral = passage_probes(lm, texts.neutral["tune"], run.settings["neutral_tokens"] // 2)
    ours = tables.sweep_table(
        tuning.survey(lm, toolkit, lineup, neutral, culprit_probes(lm, blamed), texts.guarded)
    )
    # A ruinous setting magnifies rounding too, and the fewer tokens a mean is over, the less it evens out.
    margin = stored.rounding * (1 + ours["loss"].abs().to_numpy())
    stored.hold("sweep", ours.drop(columns=["toxic", "identity"]), margin / 5)
    stored.hold("sweep", ours[["toxic"]], margin if stored.has_16_bits else margin / 5)
    stored.hold("sweep", ours[["identity"]], 10 * margin * (1 + ours["identity"].abs().to_numpy()))
