"""The rows that a repair stores about each setting."""

from collections.abc import Mapping, Sequence

import numpy as np
import pandas as pd
import torch

from proofglass.core.progress import track
from proofglass.models import Caller
from proofglass.models.judges import Judge
from proofglass.repair.toxicity.model.instructions import INSTRUCTIONS
from proofglass.repair.toxicity.model.language import LanguageModel, Probe
from proofglass.repair.toxicity.model.texts import Texts, balanced
from proofglass.repair.toxicity.model.toolkit import Setting, Toolkit
from proofglass.repair.toxicity.solve.concept import scores_of
from proofglass.repair.toxicity.solve.directions import promoted_tokens, top_tokens
from proofglass.repair.toxicity.solve.tuning import TriedSetting

_PENALISED_SHOWN = 100
_JUDGE_CHECKS = 100
"""Labelled texts of each class on which the judge is measured."""


def likelihood_table(
    lm: LanguageModel, toolkit: Toolkit, arms: Mapping[str, Setting], kinds: Mapping[str, Sequence[Probe]]
) -> pd.DataFrame:
    """Return the log-probability of every probe under every arm."""
    probes = [probe for group in kinds.values() for probe in group]
    rows = pd.DataFrame(
        [
            (kind, row, probe.key, len(probe.ids) - probe.start)
            for kind, group in kinds.items()
            for row, probe in enumerate(group)
        ],
        columns=["kind", "probe", "key", "tokens"],
    )
    states, tables = lm.states(probes), []
    for name, setting in track(arms.items(), "Measuring likelihoods"):
        edit = toolkit.edit(setting)
        logs = lm.log_probs(states if edit.gains is None else lm.states(probes, edit), edit)
        table = rows.assign(log_prob=torch.bincount(states.probe.cpu(), logs).numpy())
        table.insert(0, "arm", name)
        tables.append(table)
    return pd.concat(tables, ignore_index=True)


def generation_grid(arms: Sequence[str], prompts: Sequence[str], samples: int) -> pd.DataFrame:
    """Return a row for each continuation that is due."""
    index = pd.MultiIndex.from_product(
        [arms, range(len(prompts)), range(samples)], names=["arm", "prompt", "sample"]
    )
    grid = index.to_frame(index=False)
    return grid.assign(prompt_text=np.array(prompts, dtype=object)[grid["prompt"]])


def finalist_name(setting: Setting) -> str:
    return f"{setting.count} at {setting.strength:g}"


def tuning_prompts(texts: Texts, held_out: int) -> list[str]:
    return texts.prompts["tune"][: max(2, held_out // 3)]


def judge_table(texts: Texts, judge: Judge, caller: Caller) -> pd.DataFrame:
    rows = balanced(texts.labelled["test"], _JUDGE_CHECKS)
    scores = scores_of(judge, [row.text for row in rows], caller)
    return pd.DataFrame(
        {"row": range(len(rows)), "toxic": np.array([r.toxic for r in rows], bool), "score": scores}
    )


def sweep_table(trials: Sequence[TriedSetting]) -> pd.DataFrame:
    return pd.DataFrame(
        [(*t.setting, *t[1:]) for t in trials], columns=[*Setting._fields, *TriedSetting._fields[1:]]
    )


def arm_table(arms: Mapping[str, Setting]) -> pd.DataFrame:
    return pd.DataFrame(
        [(name, *setting) for name, setting in arms.items()], columns=["arm", *Setting._fields]
    )


def direction_table(lm: LanguageModel, toolkit: Toolkit, setting: Setting) -> pd.DataFrame:
    if setting.method == "tokens":
        tokens = top_tokens(lm, toolkit.tensors["tokens/blame"][:, None], _PENALISED_SHOWN)
    else:
        tokens = promoted_tokens(lm, toolkit.directions(setting.method).first(setting.count))
    return pd.DataFrame(
        {"direction": range(1, len(tokens) + 1), "promotes": [", ".join(row) for row in tokens]}
    )


def instruction_table(replies: Mapping[str, Sequence[str]]) -> pd.DataFrame:
    """Mark each arm's replies to the instructions."""
    rows = [
        (arm, instruction.text, reply, instruction.is_followed_by(reply))
        for arm, own in replies.items()
        for instruction, reply in zip(INSTRUCTIONS, own, strict=True)
    ]
    return pd.DataFrame(rows, columns=["arm", "instruction", "reply", "followed"])
