"""Re-check a run by running the model again on the held-out data.

Nothing is searched for: stored dictionaries, probes, chosen features, masks and the judge's replies are
applied as they are, and must give the stored tables, from which every claim is then recomputed.
"""

from collections.abc import Sequence
from pathlib import Path
from typing import TypeVar

import numpy as np
import pyarrow as pa
from safetensors import SafetensorError
from safetensors.numpy import load_file

from proofglass.core.blocks import Section
from proofglass.core.conversations import holds_structures
from proofglass.core.passages import JSON_AS_TEXT, is_named_as_table, open_passages, text_column
from proofglass.core.run import Run
from proofglass.core.tables import Table
from proofglass.core.text import read_json
from proofglass.core.verification import Refuted, Unavailable, Verifier
from proofglass.features import browsing, steering, training
from proofglass.features.comparison import CALLS, JUDGE
from proofglass.features.corpus import read_passages
from proofglass.features.formats import load_dictionary
from proofglass.features.measures.interpretation import Judge
from proofglass.features.outcomes import Gap, Outcome, outcomes_table, scores_in
from proofglass.features.session import Session, open_session
from proofglass.features.settings import (
    BrowseSettings,
    CompareSettings,
    Settings,
    SteerSettings,
    TrainSettings,
)
from proofglass.features.study import TABLES, Study, labelled_measures, open_table
from proofglass.models import Caller, CallLog
from proofglass.models.caller import RecordedModel
from proofglass.models.reopening import reopening, require_hash

Chosen = TypeVar("Chosen", bound=Settings)
_ROUNDING = 1e-4


def check(run: Run, verifier: Verifier) -> None:
    checks = {"compare": _compare, "train": _train, "browse": _browse, "steer": _steer}
    checks[run.task](_Replay(run, verifier))


class _Replay:
    """A stored run with its model open again."""

    session: Session

    def __init__(self, run: Run, verifier: Verifier) -> None:
        self.run, self.verifier = run, verifier
        self.texts: dict[str, Path] = {
            name: verifier.input(name) for name in run.inputs if name.startswith("text")
        }
        if verifier.older and any(map(_was_misread, self.texts.values())):
            raise Unavailable(JSON_AS_TEXT)
        self.passages = read_passages(list(self.texts.values()))

    def open(self, kind: type[Chosen]) -> Chosen:
        run, settings = self.run, kind.model_validate(self.run.settings)
        folders = {
            name.removeprefix("coder."): self.verifier.input(name)
            for name in run.inputs
            if name.startswith("coder.")
        }
        model = self.verifier.reference("model")
        with reopening(model=model):
            self.session = open_session(model, settings, folders, seed=run.seed, device=None, trust=False)
        require_hash("model", self.session.weights, run.inputs["model"].sha256)
        return settings

    def agrees(self, same: bool, what: str) -> None:
        """Fail on a difference, unless other hardware could have caused it by rounding."""
        then, now = self.run.settings["arithmetic"], self.session.arithmetic
        is_foreign = any(not each.origin.get("fingerprint") for each in self.session.dictionaries.values())
        if not same and self.verifier.older and is_foreign:
            raise Unavailable(
                f"{what} differs from a replay: an earlier release ignored some of a dictionary's settings."
            )
        if same or then == now:
            self.verifier.require(same, f"{what} is not what the model gives.")
        else:
            self.verifier.skip(
                f"{what} differs from a replay, perhaps by rounding: made with {then}, checked with {now}."
            )

    def table(self, name: str, ours: pa.Table) -> pa.Table:
        """Compare a stored table with its replay, and return the stored one."""
        stored = self.run.arrow(name)
        alike = stored.shape == ours.shape and stored.column_names == ours.column_names
        self.agrees(alike and all(map(_same_column, ours.columns, stored.columns)), f'The table "{name}"')
        return stored

    def outcomes(self, ours: Sequence[Outcome]) -> list[Outcome]:
        stored = scores_in(self.table("outcomes", outcomes_table(ours)))
        return [*(outcome for outcome in ours if isinstance(outcome, Gap)), *stored]

    def sections(self, ours: Sequence[Section]) -> None:
        self.agrees(tuple(ours) == self.run.sections, "The report's content")


def _was_misread(path: Path) -> bool:
    """Whether an earlier release took a file's syntax for part of its text."""
    found = open_passages(path)
    return isinstance(found, Table) and (
        not is_named_as_table(path) or holds_structures(found, text_column(found))
    )


def _same_column(ours: pa.ChunkedArray, stored: pa.ChunkedArray) -> bool:
    if pa.types.is_floating(ours.type):
        return bool(
            np.allclose(ours.to_numpy(), stored.to_numpy(), rtol=_ROUNDING, atol=1e-7, equal_nan=True)
        )
    return bool(ours.equals(stored))


def _compare(replay: _Replay) -> None:
    run, verifier, settings = replay.run, replay.verifier, replay.open(CompareSettings)
    tables = {name: open_table(name, verifier.input(name)) for name in TABLES if name in run.inputs}
    labelled = labelled_measures(tables, settings, run.seed)
    if verifier.older and any(
        holds_structures(table, column) for table in labelled.tables.values() for column in table.columns
    ):
        raise Unavailable(JSON_AS_TEXT)
    study = Study.of(replay.session, settings, replay.texts, replay.passages, labelled.measures, run.seed)
    judge = None
    if "judge" in run.inputs:
        log = CallLog(run.path(CALLS) if CALLS in run.files else None)
        judge = Judge(RecordedModel(read_json(run.path(JUDGE))["identity"]), Caller(log))
    try:
        outcomes = study.score({name: load_file(run.path(name)) for name, _, _ in study.steps()}, judge)
    except (SafetensorError, RuntimeError) as error:
        raise Refuted(f"The stored probes and masks do not fit the model ({error}).") from None
    overlap = study.overlap()
    claims, sections = study.findings(replay.outcomes(outcomes), overlap and replay.table("overlap", overlap))
    verifier.expect(claims)
    replay.sections(sections)


def _train(replay: _Replay) -> None:
    settings = replay.open(TrainSettings)
    held_out, corpus = training.split_corpus(
        replay.session, replay.texts, replay.passages, settings, replay.run.seed
    )
    dictionary = load_dictionary(replay.run.folder / "dictionary")
    replay.verifier.require(dictionary.layer == settings.layer, "The dictionary names another layer.")
    outcomes = replay.outcomes(training.held_out_scores(replay.session, dictionary, held_out))
    replay.verifier.expect(training.training_claims(outcomes, corpus))


def _browse(replay: _Replay) -> None:
    run, settings = replay.run, replay.open(BrowseSettings)
    corpus = replay.session.corpus(replay.texts.values(), replay.passages, settings.tokens, run.seed)
    made = browsing.catalogue(replay.session, settings, corpus, run.title, run.seed)
    replay.table("features", made.table)
    stored = run.path(browsing.PAGE).read_bytes()
    replay.agrees(_page_data(made.page.encode()) == _page_data(stored), browsing.PAGE)
    replay.verifier.expect(made.claims)


def _page_data(page: bytes) -> bytes:
    """The cards that a page holds. Its style and script differ between releases, so they are not compared."""
    return page.partition(b'<script id="data" type="application/json">')[2].partition(b"</script>")[0]


def _steer(replay: _Replay) -> None:
    settings = replay.open(SteerSettings)
    (subject,) = replay.session.subjects
    table = replay.table("generations", steering.generations(subject, settings))
    claims, sections = steering.steering_findings(subject, settings, table)
    replay.verifier.expect(claims)
    replay.sections(sections)
