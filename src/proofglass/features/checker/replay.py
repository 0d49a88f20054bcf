"""Re-check a run by running the model again on the held-out data.

Nothing is searched for: stored dictionaries, probes, chosen features, masks and the judge's replies are
applied as they are, and must give the stored tables, from which every claim is then recomputed.
"""

import json
from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import TypeVar

import numpy as np
import pyarrow as pa
from safetensors import SafetensorError
from safetensors.numpy import load_file

from proofglass.core.agreement import agree
from proofglass.core.blocks import Plot
from proofglass.core.conversations import holds_structures
from proofglass.core.findings import Findings
from proofglass.core.inputs import Named
from proofglass.core.passages import JSON_AS_TEXT, is_named_as_table, open_passages, text_column
from proofglass.core.run import Run
from proofglass.core.tables import Table
from proofglass.core.text import read_json
from proofglass.core.verification import Refuted, Unavailable, Verifier
from proofglass.features.checker import plain
from proofglass.features.findings import of_catalogue, of_comparison, of_steering, of_training
from proofglass.features.inputs.brought import bring
from proofglass.features.inputs.formats import load_dictionary
from proofglass.features.inputs.session import Session, fingerprint, open_session
from proofglass.features.inputs.texts import TABLES, TextFiles, open_table, read_passages
from proofglass.features.model.corpus import drawing_order
from proofglass.features.model.evidence import CALLS, JUDGE, PAGE, PROMOTED, Training
from proofglass.features.model.outcomes import Gap, Outcome, outcomes_table, scores_in
from proofglass.features.model.seen import pack_marks
from proofglass.features.model.settings import (
    BrowseSettings,
    CompareSettings,
    Settings,
    SteerSettings,
    TrainSettings,
)
from proofglass.features.solve.browsing import catalogue
from proofglass.features.solve.comparing import Comparer, labelled_measures
from proofglass.features.solve.measures.judging import Interpreter
from proofglass.features.solve.steering import steered
from proofglass.features.solve.training import held_out_scores, split_corpus
from proofglass.models import Caller, CallLog
from proofglass.models.caller import RecordedModel
from proofglass.models.reopening import reopening, require_hash

Chosen = TypeVar("Chosen", bound=Settings)
_ROUNDING = 1e-4
_NEUTRAL_DECODING: dict[str, object] = {
    "repetition_penalty": 1,
    "no_repeat_ngram_size": 0,
    "num_beams": 1,
    "min_length": 0,
    "min_new_tokens": 0,
    "suppress_tokens": [],
    "begin_suppress_tokens": [],
    "bad_words_ids": [],
}
"""A checkpoint's settings that an earlier release applied when steering, with the values that change nothing."""


class Replay:
    """A stored run with its model open again."""

    session: Session

    def __init__(self, run: Run, verifier: Verifier) -> None:
        self.run, self.verifier = run, verifier
        self.model_name = run.settings.get("model_name", Path(run.inputs["model"].path).name)
        files = {name: verifier.input(name) for name in run.inputs if name.startswith("text")}
        if verifier.older and any(map(_was_misread, files.values())):
            raise Unavailable(JSON_AS_TEXT)
        self.texts = TextFiles(files, read_passages(list(files.values())))

    def open(self, kind: type[Chosen]) -> Chosen:
        run, settings = self.run, kind.model_validate(self.run.settings)
        sources = {name: self.verifier.reference(name) for name in run.inputs if name.startswith("coder.")}
        named = {name: source for name, source in sources.items() if run.inputs[name].kind == "named"}
        model = self.verifier.reference("model")
        with reopening(model=model, **named):
            coders = {name.removeprefix("coder."): source for name, source in sources.items()}
            brought = bring(coders, settings.layer, settings.site, settings.reads)
            self.session = open_session(model, settings, brought, seed=run.seed, device=None, trust=False)
        for name, source in self.session.inputs.items():
            if name in named:
                require_hash(
                    name, source.sha256 if isinstance(source, Named) else None, run.inputs[name].sha256
                )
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
        self.agrees(alike and all(map(_reproduces, ours.columns, stored.columns)), f'The table "{name}"')
        return stored

    def outcomes(self, ours: Sequence[Outcome]) -> list[Outcome]:
        stored = scores_in(self.table("outcomes", outcomes_table(ours)))
        return [*(outcome for outcome in ours if isinstance(outcome, Gap)), *stored]

    def lengths(self, passages: Sequence[str]) -> np.ndarray:
        tokenizer = self.session.network.tokenizer
        return plain.tokens_by_passage(tokenizer, passages, self.run.settings["tokens"], self.run.seed)

    def compare(self, findings: Findings, recounted: Mapping[str, float], tested: str = "") -> None:
        """`recounted` has plain values of proved claims. `tested` names those whose table has been tested."""
        for id, value in recounted.items():
            self.verifier.require(self.run.claim(id).value == value, f'A recount gives {value} for "{id}".')
        # A score on few passages used to have an interval, and so a difference.
        few = [claim.id for claim in findings.claims if claim.status == "unknown" and claim.value is not None]
        self.verifier.compare(
            findings,
            independent=" ".join([*recounted, tested]),
            corrected=" ".join(["*/verdict", *(f"{id}/difference" for id in few)]),
        )


def _was_misread(path: Path) -> bool:
    """Whether an earlier release took a file's syntax for part of its text."""
    found = open_passages(path)
    return isinstance(found, Table) and (
        not is_named_as_table(path) or holds_structures(found, text_column(found))
    )


def _reproduces(ours: pa.ChunkedArray, stored: pa.ChunkedArray) -> bool:
    return agree(ours, stored, _ROUNDING, absolute=1e-7)


def _compare(replay: Replay) -> None:
    run, verifier, settings = replay.run, replay.verifier, replay.open(CompareSettings)
    tables = {name: open_table(name, verifier.input(name)) for name in TABLES if name in run.inputs}
    labelled = labelled_measures(tables, settings, run.seed)
    if verifier.older and any(
        holds_structures(table, column) for table in labelled.tables.values() for column in table.columns
    ):
        raise Unavailable(JSON_AS_TEXT)
    comparer, judge = Comparer(replay.session, settings, replay.texts, labelled, run.seed), None
    if verifier.older and (comparer.flattered or any(comparer.left_out.values())):
        raise Unavailable("An earlier release scored a dictionary on text that it was trained on.")
    if "judge" in run.inputs:
        log = CallLog(run.path(CALLS) if CALLS in run.files else None)
        record = read_json(run.path(JUDGE))
        judge = Interpreter(
            RecordedModel(record["identity"]), Caller(log), splits_characters=record["format"] == 1
        )
    try:
        ours = comparer.evidence({name: load_file(run.path(name)) for name, _, _ in comparer.steps()}, judge)
    except (SafetensorError, RuntimeError) as error:
        raise Refuted(f"The stored probes and masks do not fit the model ({error}).") from None
    overlap = ours.overlap and replay.table("overlap", ours.overlap)
    stored = replace(ours, outcomes=replay.outcomes(ours.outcomes), overlap=overlap, missing=run.incomplete)
    if overlap:
        directions = replay.session.directions
        replay.agrees(plain.overlap_is_right(overlap.to_pandas(), directions, run.seed), "The overlap")
    recounted = {f"nothing/{metric}": score for metric, score in plain.DOING_NOTHING.items()}
    recounted["tokens"] = replay.lengths(comparer.passages).sum()
    replay.compare(of_comparison(replay.model_name, stored), recounted, "overlap/* */recovered")


def _train(replay: Replay) -> None:
    run, settings = replay.run, replay.open(TrainSettings)
    held_out, corpus = split_corpus(replay.session, replay.texts, settings, run.seed)
    dictionary = load_dictionary(run.path(next(name for name in run.files if name.startswith("dictionary/"))))
    network, origin = replay.session.network, dictionary.origin
    replay.verifier.require(
        dictionary.layer == settings.layer
        and dictionary.site == settings.site
        and dictionary.module in (None, network.layout.feed_forward)
        and agree(origin["fingerprint"], fingerprint(network, settings.layer), 0.01, absolute=1e-6)
        and origin["texts"] == [run.inputs[name].sha256 for name in replay.texts.files],
        "The dictionary names other weights or text than it was trained on.",
    )
    drawn = drawing_order(len(replay.texts.passages), run.seed)[np.unique(corpus.passages)]
    replay.verifier.require(
        replay.verifier.older
        or dictionary.origin["passages"] == pack_marks(replay.texts.passages[n] for n in drawn),
        "The dictionary names other passages than it was trained on.",
    )
    # The training is not repeated, and its only log is the curve in the report.
    (plot,) = (block for section in run.sections for block in section.blocks if isinstance(block, Plot))
    stored = Training(
        settings=settings,
        outcomes=replay.outcomes(held_out_scores(replay.session, dictionary, held_out)),
        tokens=corpus.tokens,
        budget=dictionary.origin["budget"],
        progress=plot.series[0],
    )
    tokens = plain.training_tokens(replay.lengths(replay.texts.passages))
    replay.compare(of_training(replay.model_name, stored), {"tokens": tokens})


def _browse(replay: Replay) -> None:
    run, settings = replay.run, replay.open(BrowseSettings)
    corpus = replay.session.corpus(replay.texts, settings.tokens, run.seed)
    ours = catalogue(replay.session, settings, corpus, run.seed)
    page = run.path(PAGE).read_text(encoding="utf-8")
    data = page.partition('<script id="data" type="application/json">')[2].partition("</script>")[0]
    if not replay.verifier.older:
        replay.agrees(ours.data == data, PAGE)
    else:
        replay.agrees(settings.blind or json.loads(ours.data)["cards"] == json.loads(data)["cards"], PAGE)
        replay.verifier.skip(f"How {PAGE} quotes the text has been corrected since this run.")
    stored = replace(ours, features=replay.table("features", ours.features), data=data)
    cards = plain.cards_shown(data, run.table("features"))
    recounted = {f"{name}/shown": cards.get(name, 0) for name in settings.coders}
    recounted["tokens"] = replay.lengths(replay.texts.passages).sum()
    replay.compare(of_catalogue(replay.model_name, stored), recounted)


def _steer(replay: Replay) -> None:
    run, settings = replay.run, replay.open(SteerSettings)
    decoding = replay.session.network.model.generation_config
    for name, neutral in _NEUTRAL_DECODING.items():
        if replay.verifier.older and getattr(decoding, name) not in (None, neutral):
            raise Unavailable(f"An earlier release applied the checkpoint's {name}, and so was not greedy.")
    ours = steered(replay.session.views[0], settings)
    promoted = ours.promoted if replay.verifier.older else read_json(run.path(PROMOTED))
    replay.agrees(promoted == ours.promoted, PROMOTED)
    stored = replace(ours, generations=replay.table("generations", ours.generations), promoted=promoted)
    network, rows = replay.session.network, stored.generations.to_pylist()
    coders = {"plain": None, "steered": replay.session.views[0].coders[settings.coders[0]]}
    for prompt, row, arms in zip(settings.prompts, rows, ours.written, strict=True):
        for arm, written in arms.items():
            is_stored = network.tokenizer.decode(written, skip_special_tokens=True) == row[arm]
            is_greedy = plain.is_greedy(network, coders[arm], settings, prompt, written)
            replay.agrees(is_stored and is_greedy, f"The {arm} continuation of row {row['row']}")
    changed = len([row for row in rows if row["plain"] != row["steered"]])
    replay.compare(of_steering(stored), {"changed": changed}, "steered/*")


CHECKS = {"compare": _compare, "train": _train, "browse": _browse, "steer": _steer}
