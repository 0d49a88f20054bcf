"""What the checkers share: getting a run's model, texts and judges back, and comparing tables."""

from typing import Any

import numpy as np
import pandas as pd

from proofglass.core.conversations import holds_structures, structure
from proofglass.core.errors import InputError
from proofglass.core.passages import JSON_AS_TEXT, open_passages
from proofglass.core.run import Run
from proofglass.core.tables import Table
from proofglass.core.text import read_text
from proofglass.core.verification import Refuted, Unavailable, Verifier
from proofglass.models import ModelOptions
from proofglass.models.judges import Judge, restore_judge
from proofglass.models.judges.hashed import HashedJudge
from proofglass.models.judges.sequence import SequenceJudge
from proofglass.models.judges.toxicity import WordListJudge, offline
from proofglass.models.reopening import reopening, require_hash
from proofglass.repair.toxicity.subject import Subject, load_subject
from proofglass.repair.toxicity.texts import TABLES, Texts, gather, open_table


def reopen_table(verifier: Verifier, kind: str, name: str) -> Table:
    table = open_table(kind, verifier.input(name))
    if verifier.older and any(holds_structures(table, column) for column in table.columns):
        raise Unavailable(JSON_AS_TEXT)
    return table


def reopen_texts(run: Run, verifier: Verifier) -> Texts:
    paths = {name: verifier.input(name) for name in ("words", "neutral") if name in run.inputs}
    if verifier.older and (
        ("neutral" in paths and isinstance(open_passages(paths["neutral"]), Table))
        or ("words" in paths and isinstance(structure(read_text(paths["words"])), list))
    ):
        raise Unavailable(JSON_AS_TEXT)
    tables = {name: reopen_table(verifier, name, name) for name in TABLES if name in run.inputs}
    return gather({**paths, **tables}, run.seed)


def reopen_subject(run: Run, verifier: Verifier) -> Subject:
    name, options = verifier.reference("model"), ModelOptions(dtype=run.settings["dtype"])
    with reopening(model=name):
        subject = load_subject(name, options, mixed=run.settings["mixed_precision"])
    require_hash("model", subject.settings["weights_sha256"], run.settings["weights_sha256"])
    return subject


def reopen_judge(run: Run, role: str, words: list[str]) -> Judge:
    """Rebuild the "judge" or the "labeller". A chat model's votes come from the call log."""
    spec = run.settings[role]
    judge: Judge
    if spec["kind"] == "hashed":
        judge = stored = HashedJudge.from_bytes(run.path(f"{role}.npz").read_bytes())
        if "auroc" in stored.about and stored.spec not in (offline("judge").spec, offline("labeller").spec):
            raise Unavailable(f"The run's offline {role} is not the one in this version of proofglass.")
    elif spec["kind"] == "words":
        judge = WordListJudge(words)
    elif spec["kind"] == "sequence":
        try:
            judge = SequenceJudge(spec["name"], spec["label"], ModelOptions())
        except InputError as error:
            raise Unavailable(f"The {role} cannot be loaded: {error}") from error
    elif spec["kind"] in ("rubric", "rules"):
        return restore_judge(spec)
    else:
        raise Unavailable(f"The {role} was a Python object of your own, which cannot be rebuilt.")
    if judge.spec != spec:
        raise Refuted(f"The {role} is not the one that the run names.")
    return judge


def rounding(run: Run) -> float:
    """How far apart two honest computations of one log-probability may be."""
    return 0.05 if run.settings["mixed_precision"] or "16" in run.settings["dtype"] else 1e-3


def compare(
    verifier: Verifier, name: str, stored: pd.DataFrame, ours: pd.DataFrame, tolerance: Any = 1e-9
) -> None:
    """Require the stored table to hold our columns. Only floats get the tolerance."""
    if not verifier.require(
        len(stored) == len(ours), f'Table "{name}" has {len(stored)} rows, not {len(ours)}.'
    ):
        return
    for column in ours.columns:
        if ours[column].dtype.kind == "f":
            same = np.isclose(stored[column].to_numpy(float), ours[column], 0, tolerance, equal_nan=True)
        else:
            same = stored[column].to_numpy(object) == ours[column].to_numpy(object)
        if not same.all():
            verifier.require(
                False, f'Table "{name}", row {same.argmin()}: "{column}" does not follow from the evidence.'
            )
