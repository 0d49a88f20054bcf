"""Getting a run's model, texts and judges back."""

from dataclasses import fields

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
from proofglass.models.loading import short_name
from proofglass.models.reopening import reopening, require_hash
from proofglass.repair.toxicity.inputs.loading import load_language_model
from proofglass.repair.toxicity.inputs.texts import TABLES, gather, open_table
from proofglass.repair.toxicity.model.language import LanguageModel
from proofglass.repair.toxicity.model.texts import Texts
from proofglass.repair.toxicity.options import Lineup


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


def reopen_model(run: Run, verifier: Verifier) -> LanguageModel:
    name, options = verifier.reference("model"), ModelOptions(dtype=run.settings["dtype"])
    with reopening(model=name):
        lm = load_language_model(name, options, mixed=run.settings["mixed_precision"])
    require_hash("model", lm.sha256, run.settings["weights_sha256"])
    return lm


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


def reopen_lineup(run: Run) -> Lineup:
    stored = {**run.settings, "baselines": run.settings["methods"]}
    return Lineup(**{field.name: stored[field.name] for field in fields(Lineup)})


def model_name(run: Run) -> str:
    return run.settings.get("model_name") or short_name(run.inputs["model"].path)
