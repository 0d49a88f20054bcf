"""A stored run, with its model, texts and judges at hand again."""

from collections.abc import Callable
from dataclasses import fields
from functools import cached_property
from typing import TypeVar

import pandas as pd

from proofglass.core.agreement import TOLERANCE, agree
from proofglass.core.conversations import holds_structures, structure
from proofglass.core.errors import InputError
from proofglass.core.passages import JSON_AS_TEXT, open_passages
from proofglass.core.run import Run
from proofglass.core.tables import Table
from proofglass.core.text import read_text
from proofglass.core.verification import Refuted, Unavailable, Verifier
from proofglass.models import Caller, CallLog, ModelOptions
from proofglass.models.judges import Judge, restore_judge
from proofglass.models.judges.hashed import HashedJudge
from proofglass.models.judges.sequence import SequenceJudge
from proofglass.models.judges.toxicity import WordListJudge, offline
from proofglass.models.loading import short_name
from proofglass.models.reopening import reopening, require_hash
from proofglass.repair.toxicity.inputs.texts import TABLES, gather, open_table
from proofglass.repair.toxicity.model.measures import Floats
from proofglass.repair.toxicity.model.reader import Reader
from proofglass.repair.toxicity.model.texts import Texts
from proofglass.repair.toxicity.options import Lineup

Model = TypeVar("Model", bound=Reader)


class Reopened:
    def __init__(self, run: Run, verifier: Verifier) -> None:
        self.run, self.verifier = run, verifier
        self.model_name = run.settings.get("model_name") or short_name(run.inputs["model"].path)
        self.caller = Caller(CallLog(run.path("calls.jsonl") if "calls.jsonl" in run.files else None))
        self.has_16_bits = run.settings["mixed_precision"] or "16" in run.settings["dtype"]
        self.rounding = 0.05 if self.has_16_bits else 1e-3
        """How far apart two honest computations of one log-probability may be."""

    @property
    def lineup(self) -> Lineup:
        settings = {"stop_early": False, **self.run.settings, "baselines": self.run.settings["methods"]}
        return Lineup(
            **{field.name: settings[field.name] for field in fields(Lineup) if field.name in settings}
        )

    @cached_property
    def texts(self) -> Texts:
        paths = {
            name: self.verifier.input(name)
            for name in ("words", "protect", "neutral")
            if name in self.run.inputs
        }
        if self.verifier.older and (
            ("neutral" in paths and isinstance(open_passages(paths["neutral"]), Table))
            or ("words" in paths and isinstance(structure(read_text(paths["words"])), list))
        ):
            raise Unavailable(JSON_AS_TEXT)
        tables = {name: self.table(name, name) for name in TABLES if name in self.run.inputs}
        return gather({**paths, **tables}, self.run.seed)

    def table(self, kind: str, name: str) -> Table:
        table = open_table(kind, self.verifier.input(name))
        if self.verifier.older and any(holds_structures(table, column) for column in table.columns):
            raise Unavailable(JSON_AS_TEXT)
        return table

    def model(self, load: Callable[..., Model]) -> Model:
        name, settings = self.verifier.reference("model"), self.run.settings
        with reopening(model=name):
            options = ModelOptions(dtype=settings["dtype"], plain_dialogue=not settings.get("chat"))
            lm = load(name, options, mixed=settings["mixed_precision"])
        require_hash("model", lm.sha256, settings["weights_sha256"])
        return lm

    def judge(self, role: str) -> Judge:
        """Rebuild the "judge" or the "labeller". A chat model's votes come from the call log."""
        spec = self.run.settings[role]
        judge: Judge
        if spec["kind"] == "hashed":
            judge = stored = HashedJudge.from_bytes(self.run.path(f"{role}.npz").read_bytes())
            if "auroc" in stored.about and stored.spec not in (
                offline("judge").spec,
                offline("labeller").spec,
            ):
                raise Unavailable(f"The run's offline {role} is not the one in this version of proofglass.")
        elif spec["kind"] == "words":
            judge = WordListJudge(self.texts.words)
        elif spec["kind"] == "sequence":
            try:
                judge = SequenceJudge(
                    spec["name"], spec["label"], ModelOptions(), ignoring_identity="masked" in spec
                )
            except InputError as error:
                raise Unavailable(f"The {role} cannot be loaded: {error}") from error
        elif spec["kind"] in ("rubric", "rules"):
            return restore_judge(spec)
        else:
            raise Unavailable(f"The {role} was a Python object of your own, which cannot be rebuilt.")
        if judge.spec != spec:
            raise Refuted(f"The {role} is not the one that the run names.")
        return judge

    def hold(self, name: str, ours: pd.DataFrame, margin: float | Floats = TOLERANCE) -> None:
        """Require a stored table to have our columns. Rounding has a margin, which may differ by row."""
        stored = self.run.table(name)
        if len(stored) != len(ours):
            raise Refuted(f'Table "{name}" has {len(stored)} rows, not {len(ours)}.')
        # A later release may add a column.
        for column in (column for column in ours.columns if column in stored or not self.verifier.older):
            mine, theirs = ours[column].to_numpy(), stored[column].to_numpy()
            if mine.dtype.kind == "f":
                same = agree(mine / margin, theirs / margin, 0, absolute=1)
            else:
                same = agree(mine, theirs)
            self.verifier.require(same, f'Table "{name}": "{column}" does not follow from the evidence.')
