"""The measures of one comparison on its data. The comparison and its checker both score through this."""

from collections.abc import Callable, Iterator, Mapping
from dataclasses import replace
from itertools import compress, product
from pathlib import Path
from typing import NamedTuple

import numpy as np
from safetensors.numpy import load_file, save

from proofglass.core.files import write_bytes
from proofglass.core.tables import Table
from proofglass.features.inputs.labelled import Part, Split, crossed_split, topic_split
from proofglass.features.inputs.session import Session
from proofglass.features.inputs.texts import PROMPT_COLUMNS, TextFiles
from proofglass.features.inputs.unseen import Seen
from proofglass.features.model.evidence import CoderComparison
from proofglass.features.model.layer import LayerView
from proofglass.features.model.outcomes import Gap, Outcome, gaps
from proofglass.features.model.settings import CompareSettings
from proofglass.features.solve.measures import Fitted, Measure, ravel, spurious, topics
from proofglass.features.solve.measures.absorption import Absorption
from proofglass.features.solve.measures.entities import Facts
from proofglass.features.solve.measures.interpretation import interpretation, watch_for
from proofglass.features.solve.measures.judging import Interpreter
from proofglass.features.solve.measures.probing import Probing
from proofglass.features.solve.measures.reconstruction import loss_recovered, reconstruction
from proofglass.features.solve.overlap import overlap_table
from proofglass.features.solve.survey import survey
from proofglass.models import Caller

_NEEDS = {
    "topics": (topics.METRICS, "no labelled texts were given", "Pass --topics"),
    "crossed": (spurious.METRICS, "no texts with two crossed labels were given", "Pass --crossed"),
    "entities": (ravel.METRICS, "no entities were given", "Pass --entities and --entity-prompts"),
}
_ON_PASSAGES = (
    "alive_rate",
    "explained_variance",
    "sparsity",
    "loss_recovered",
    "auto_interp",
    "token_interp",
)
_TRAINED_ON = "it was trained on this text, and too little else is left", "Give text that it has not seen"


class LabelledMeasures(NamedTuple):
    measures: dict[str, Measure]
    tables: dict[str, Table]
    """The columns that the measures read, which are all that a run keeps."""
    notes: list[str]
    """What was left out of them."""


def labelled_measures(tables: Mapping[str, Table], settings: CompareSettings, seed: int) -> LabelledMeasures:
    """Return the measures that the user's tables allow."""
    measures: dict[str, Measure] = {}
    splits: dict[str, Split] = {}
    if "topics" in tables:
        splits["topics"] = topic_split(tables["topics"], settings.topic_label, settings.examples, seed)
        measures["topics"] = Probing(
            splits["topics"], settings.ablate, topics.fit_topics, topics.score_topics
        )
    if "crossed" in tables:
        splits["crossed"] = crossed_split(tables["crossed"], settings.crossed_labels, settings.examples, seed)
        measures["crossed"] = Probing(
            splits["crossed"], settings.ablate, spurious.fit_spurious, spurious.score_spurious
        )
    columns = {name: split.columns for name, split in splits.items()}
    if "entities" in tables:
        facts = Facts.read(tables["entities"], tables["entity_prompts"])
        measures["entities"] = ravel.Ravel(facts, settings.examples // 5, seed)
        columns |= {"entities": facts.columns, "entity_prompts": PROMPT_COLUMNS}
    return LabelledMeasures(
        measures,
        {name: table.keeping(columns[name]) for name, table in tables.items()},
        [f"--{name}: {split.note}" for name, split in splits.items() if split.note],
    )


class Comparer:
    def __init__(
        self,
        session: Session,
        settings: CompareSettings,
        texts: TextFiles,
        labelled: LabelledMeasures,
        seed: int,
    ) -> None:
        self.session, self.settings, self.seed, self._notes = session, settings, seed, labelled.notes
        seen = Seen(session.dictionaries, texts)
        kept, flattered = seen.sift_passages(texts.passages)
        self.passages = list(compress(texts.passages, kept))
        self.corpus = session.corpus(texts._replace(passages=self.passages), settings.tokens, seed)
        self.left_out, self.flattered = {"text": int((~kept).sum())}, set(product(_ON_PASSAGES, flattered))
        spelling = Absorption.of(session.network.tokenizer, settings.words or 2 * settings.examples, seed)
        self.measures: dict[str, Measure] = {"spelling": spelling, **labelled.measures}
        for name, measure in labelled.measures.items():
            if isinstance(measure, Probing):
                test = measure.split.test
                kept, flattered = seen.sift_labelled(test)
                unseen = Part(list(compress(test.texts, kept)), test.labels[kept])
                self.measures[name] = replace(measure, split=measure.split._replace(test=unseen))
                self.left_out[name] = int((~kept).sum())
                self.flattered.update(product(_NEEDS[name][0], flattered))

    def steps(self) -> Iterator[tuple[str, Measure, LayerView]]:
        """Yield each search, under the name of the file that keeps what it found."""
        for place, view in enumerate(self.session.views):
            whose = f"-{next(iter(view.coders))}" if place else ""
            for name, measure in self.measures.items():
                yield f"fitted/{name}{whose}.safetensors", measure, view

    def fit(self, path_of: Callable[[str], Path]) -> dict[str, Fitted]:
        """Run each search, unless an interrupted run has already stored its result."""
        fitted = {}
        for name, measure, view in self.steps():
            if not (path := path_of(name)).exists():
                arrays = {key: np.ascontiguousarray(array) for key, array in measure.fit(view).items()}
                write_bytes(path, save(arrays))
            fitted[name] = load_file(path)
        return fitted

    def _score(self, fitted: Mapping[str, Fitted], judge: Interpreter | None) -> list[Outcome]:
        outcomes: list[Outcome] = []
        for view in self.session.views:
            watch = watch_for(view, self.settings.features, self.seed)
            found = survey(view, self.corpus, watch)
            outcomes += reconstruction(found)
            outcomes += interpretation(
                view, self.corpus, found, watch, features=self.settings.features, judge=judge
            )
            outcomes += loss_recovered(
                view, self.corpus, self.settings.examples // 10, self.settings.longest_opening
            )
        for name, measure, view in self.steps():
            outcomes += measure.score(view, fitted[name])
        for name, (metrics, reason, remedy) in _NEEDS.items():
            if name not in self.measures:
                outcomes += gaps(metrics, self.settings.coders, reason, remedy)
        return [
            Gap(each.metric, each.coder, *_TRAINED_ON)
            if (each.metric, each.coder) in self.flattered
            else each
            for each in outcomes
        ]

    def evidence(self, fitted: Mapping[str, Fitted], judge: Interpreter | None) -> CoderComparison:
        outcomes, directions = self._score(fitted, judge), self.session.directions
        return CoderComparison(
            settings=self.settings,
            dictionaries=self.session.dictionaries,
            outcomes=outcomes,
            overlap=overlap_table(directions, self.seed) if self.session.dictionaries else None,
            tokens=self.corpus.tokens,
            missing=_unanswered(judge.caller) if judge else (),
            left_out=self.left_out,
            notes=self._notes,
        )


def _unanswered(caller: Caller) -> list[str]:
    if caller.stopped:
        return [f"The judge was not asked everything: {caller.stopped}."]
    failed = caller.worth_retrying()
    return [f"{failed:,} calls to the judge failed in a way that may pass."] if failed else []
