"""`Explainer`: the answers of `gam explain`, `reasons` and `recourse` for one case at a time, without a run."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property, partial
from typing import TYPE_CHECKING, Literal, TypeAlias, TypedDict, Union

import numpy as np

from proofglass.core.errors import InputError, refuse_unused, require_within
from proofglass.core.tables import TableSource, read_table
from proofglass.gam.inputs.applicants import barely_passed
from proofglass.gam.inputs.cases import read_cases
from proofglass.gam.inputs.changes import Changes, read_changes
from proofglass.gam.inputs.codes import read_codes, read_wording
from proofglass.gam.inputs.decision import as_decided, decide, refuse_idle_decision
from proofglass.gam.inputs.domains import read_specification, with_domains
from proofglass.gam.inputs.loading import load_model
from proofglass.gam.inputs.question import unit_names
from proofglass.gam.inputs.single import CaseReader
from proofglass.gam.model.background import has_background, shap_values, with_background
from proofglass.gam.model.links import gives_probabilities, responses
from proofglass.gam.model.spreads import spreads_of
from proofglass.gam.model.structure import Binned, Floats, Model
from proofglass.gam.options import TIES, DecisionOptions, ModelSource, Reference, Specification
from proofglass.gam.solve.advice import Adviser
from proofglass.gam.solve.answers import spelled
from proofglass.gam.solve.monotone import any_input
from proofglass.gam.solve.ranking import CodeRanker
from proofglass.gam.solve.reasoners import AnyReasoner, reasoner_for
from proofglass.gam.solve.scores import ScaledScores
from proofglass.gam.solve.single import Answer, quick_solver

if TYPE_CHECKING:
    import pandas as pd

Case: TypeAlias = Union[Mapping[str, object], "pd.Series"]
_ONE_ROW = np.zeros(1, dtype=np.int64)


@dataclass(frozen=True, kw_only=True)
class Decided:
    """The first columns of every table of rows. One that the model or the decision lacks is None."""

    row: int = 0
    prediction: str | float
    score: float
    probability: float | None
    outcome: str
    adverse: bool | None
    warnings: tuple[str, ...]


@dataclass(frozen=True, kw_only=True)
class Explanation(Decided):
    """A line of the table `rows`."""

    sufficient: list[str]
    contrastive: list[str]
    flip_to: list[str | None]
    status: str
    sufficient_at_least: int
    contrastive_at_least: int


@dataclass(frozen=True, kw_only=True)
class Letter(Decided):
    """A line of the table `reasons`. A case that is not adverse has no codes."""

    codes: list[str]
    texts: list[str]
    shortfalls: list[float]
    sufficient: bool | None
    protected: list[str]


@dataclass(frozen=True, kw_only=True)
class Change(Decided):
    """A line of the table `options`."""

    option: int
    status: str
    features: list[str]
    before: list[str | None]
    after: list[str | None]
    cost: float | None
    cost_at_least: float | None
    is_advice: bool
    """Whether it was found under rules."""


class Explainer:
    """Prepares a model once, and then answers for single cases, from any number of threads. It writes nothing.

    The options are those of `gam.explain`, `gam.reasons` and `gam.recourse`.
    """

    def __init__(
        self,
        model: ModelSource,
        *,
        cutoff: float | None = None,
        threshold: float | None = None,
        tolerance: float | None = None,
        adverse: object = None,
        ties: Literal["below", "above"] = TIES,
        domain: Specification | None = None,
        background: TableSource | None = None,
        wording: TableSource | None = None,
        top: int = 4,
        reference: Reference = "average",
        protected: Sequence[str] = (),
        rules: Specification | None = None,
        options: int = 1,
        target: object = None,
        time_limit: float = 2.0,
    ) -> None:
        for name, value, low, high in (
            ("top", top, 1, 100),
            ("options", options, 1, 20),
            ("time-limit", time_limit, 0, np.inf),
        ):
            require_within(f"--{name}", value, low, high)
        for name, word, words in (
            ("ties", ties, ("below", "above")),
            ("reference", reference, ("average", "passing")),
        ):
            if word not in words:
                raise InputError(f"--{name}", "", f'"{word}" is not allowed', f"Use {' or '.join(words)}")
        refuse_unused(
            "without --adverse",
            wording=adverse is None and wording is not None,
            reference=adverse is None and reference != "average",
        )
        rule, (entries, source) = (
            DecisionOptions(cutoff, threshold, tolerance, adverse, ties),
            read_specification(domain, "the domain"),
        )
        ours = as_decided(with_domains(load_model(model), entries, source), rule)
        self._decision = decision = decide(ours, rule)
        refuse_idle_decision(rule, decision)
        ours, compared = self._with_applicants(ours, background, reference)
        self._model, self._reader = ours, CaseReader(ours, decision, entries)
        self._seconds, self._columns = time_limit, _beside_the_domain(ours)
        self._is_curved = np.array(
            [not all(isinstance(term, Binned) for term in terms) for terms in ours.terms_of]
        )
        self._scores = ScaledScores(compared, decision, self._columns)
        self._reasoner = reasoner_for(self._scores, time_limit)
        self._single = quick_solver(self._scores, time_limit)
        protected = [protected] if isinstance(protected, str) else protected
        self._read_changes, self._options = (
            partial(read_changes, ours, decision, rule, rules, protected, target),
            options,
        )
        # Rules are read now, so that a fault in them shows at once. Without any, recourse may never be asked for.
        is_ruled = rules is not None or target is not None
        marked = unit_names(ours, self._changes.rules.protected if is_ruled else protected, "--protected")
        self._ranker = CodeRanker(self._reasoner, read_codes(ours, read_wording(wording)), top, marked)
        self._warm_up()

    @cached_property
    def _changes(self) -> Changes:
        return self._read_changes()

    @cached_property
    def _adviser(self) -> Adviser:
        return Adviser(self._model, self._changes, self._columns, self._options, self._seconds)

    def _with_applicants(
        self, model: Model, background: TableSource | None, reference: str
    ) -> tuple[Model, Model]:
        """Return the model with all applicants as its background, and with those that codes are ranked against."""
        if background is None:
            if reference == "passing":
                problem = "those who barely passed are found among the applicants"
                raise InputError("--reference", "", problem, "Pass a table of them as --background")
            return model, model
        table = read_table(background, name="the background", expect=model.columns)
        columns = read_cases(model, table).columns
        model = replace(with_background(model, columns), spreads=spreads_of(model, columns))
        return model, model if reference == "average" else barely_passed(
            model, self._decision, columns, table.name
        )

    def explain(self, case: Case) -> Explanation:
        """Return a case's outcome and its minimum reasons."""
        point, warnings = self._reader.read(case)
        found = (self._single and self._single(point)) or self._by_search(point)
        is_proved = (len(found.sufficient), len(found.contrastive)) == found[-2:]
        return Explanation(
            **self._decided(found.outcome, found.totals, warnings),
            sufficient=found.sufficient,
            contrastive=found.contrastive,
            flip_to=found.flip_to,
            status="proved" if is_proved else "unknown",
            sufficient_at_least=found.sufficient_at_least,
            contrastive_at_least=found.contrastive_at_least,
        )

    def shap(self, case: Case) -> dict[str, float]:
        """Return each feature's exact SHAP value, as in the table `shap`."""
        self._require_applicants()
        columns, outcome, _ = self._read(case)
        values = shap_values(self._model, columns)[0][:, 0, outcome if self._model.outputs > 1 else 0]
        return dict(zip(self._model.groups, values.tolist(), strict=True))

    def reasons(self, case: Case) -> Letter:
        """Return a case's ranked reason codes."""
        if self._decision.adverse is None:
            raise InputError("--adverse", "", "reason codes are for the adverse outcome", "Name it")
        self._require_applicants()
        columns, outcome, decided = self._read(case)
        if outcome != self._decision.adverse:
            return Letter(**decided, codes=[], texts=[], shortfalls=[], sufficient=None, protected=[])
        ranker = replace(self._ranker, reasoner=self._reasoner_for(columns))
        found = ranker((_ONE_ROW, columns)).select(
            ["codes", "texts", "shortfalls", "sufficient", "protected"]
        )
        return Letter(**decided, **found.to_pylist()[0])

    def recourse(self, case: Case) -> list[Change]:
        """Return a case's options, the cheapest first. One that has the wanted outcome already has none."""
        (columns, outcome, decided), adviser = self._read(case), self._adviser
        if not len(self._decision.wanting(np.array([outcome]), self._changes.target)):
            return []
        if not self._fits(columns):
            adviser = Adviser(self._model, self._changes, columns, self._options, self._seconds)
        names = ["option", "status", "features", "before", "after", "cost", "cost_at_least"]
        found = adviser((_ONE_ROW, columns)).select(names).to_pylist()
        return [Change(**decided, **line, is_advice=bool(self._changes.typed)) for line in found]

    def _require_applicants(self) -> None:
        if not has_background(self._model):
            problem = "it does not remember the applicants that a case is compared with"
            raise InputError("the model", "", problem, "Pass a table of them as --background")

    def _read(self, case: Case) -> tuple[Floats, int, "_Head"]:
        point, warnings = self._reader.read(case)
        columns = point[:, None]
        outcome = int(self._reasoner_for(columns).scores.outcomes(columns)[0])
        return columns, outcome, self._decided(outcome, self._model.total(columns)[0], warnings)

    def _fits(self, columns: Floats) -> bool:
        """Whether the prepared scale has room for a row. A curve can give any score far outside its domain."""
        is_outside = (columns < self._columns[:, :1]) | (columns > self._columns[:, 1:])
        return not (is_outside[:, 0] & self._is_curved).any()

    def _reasoner_for(self, columns: Floats) -> AnyReasoner:
        if self._fits(columns):
            return self._reasoner
        return reasoner_for(ScaledScores(self._scores.model, self._decision, columns), self._seconds)

    def _by_search(self, point: Floats) -> Answer:
        reasoner, names = self._reasoner_for(point[:, None]), list(self._model.groups)
        found = reasoner.reasons(point[:, None])
        held, flipped = (
            [names[u] for u in picks.order[0, : picks.size[0]]]
            for picks in (found.sufficient, found.contrastive)
        )
        values, totals = (
            spelled(found.contrastive, reasoner.scores)[0].as_py(),
            self._model.total(point[:, None])[0],
        )
        least = (int(picks.least[0]) for picks in (found.sufficient, found.contrastive))
        return Answer(int(found.outcomes[0]), totals, held, flipped, values, *least)

    def _decided(self, outcome: int, totals: Floats, warnings: tuple[str, ...]) -> "_Head":
        model, decision = self._model, self._decision
        linked, label = responses(model, totals[None])[0].tolist(), decision.labels[outcome]
        by_label = model.classes is not None and decision.kind != "tolerance"
        return {
            "prediction": label if by_label else linked[-1],
            "score": float(totals[outcome if len(totals) > 1 else 0]),
            "probability": linked[outcome] if by_label and gives_probabilities(model) else None,
            "outcome": label,
            "adverse": None if decision.adverse is None else outcome == decision.adverse,
            "warnings": warnings,
        }

    def _warm_up(self) -> None:
        """Load the compiled code, so that the first case does not wait for it."""
        point = any_input(self._scores)
        if self._single is not None:
            self._single(point)
        elif self._model.trees is not None:
            reasoner_for(self._scores, 0).reasons(point[:, None])


class _Head(TypedDict):
    prediction: str | float
    score: float
    probability: float | None
    outcome: str
    adverse: bool | None
    warnings: tuple[str, ...]


def _beside_the_domain(model: Model) -> Floats:
    """Return `[feature, 2]`: values as far below and above each domain as it is wide."""
    low, high = np.array([model.span(i) for i in range(len(model.features))]).T
    return np.column_stack([low - (high - low), high + (high - low)])
