"""The rows that a user's own model is asked about, and those that say which answers have support."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from proofglass.causal.inputs.concepts import discover, read_setting
from proofglass.causal.inputs.query import choose_rows, gaps_in
from proofglass.causal.inputs.sample import Sample, read_sample
from proofglass.causal.model.closed_form import Belief, answered, unanswered
from proofglass.causal.model.concepts import Concept, Floats, Wholes
from proofglass.causal.model.counts import backings, least_support
from proofglass.causal.model.evidence import Answers, Columns, HeldOut, Means, Verdicts
from proofglass.causal.model.graph import Graph
from proofglass.causal.model.independence import refuting
from proofglass.causal.model.stored import Independence
from proofglass.core.intervals import BOUNDED, mean_interval
from proofglass.core.tables import Table

_HOLDOUT = 0.3


@dataclass(frozen=True)
class Cohort:
    features: list[str]
    concepts: list[Concept]
    """The features, and then what else is set and has a column."""
    values: Floats
    """Of every row."""
    rows: Wholes
    """Those that are asked about."""
    typed: dict[str, str]
    setting: dict[str, float]

    @classmethod
    def read(
        cls,
        graph: Graph,
        table: Table,
        features: list[str],
        setting: Mapping[str, object],
        rows: Sequence[int] | None,
    ) -> "Cohort":
        names = dict.fromkeys([*features, *filter(table.has, graph.find(setting, "--set"))])
        concepts = [discover(table, table.find(name), name) for name in names]
        codes = read_setting(graph, concepts, setting)
        values = np.column_stack([concept.read(table) for concept in concepts])
        typed = dict(zip(codes, map(str, setting.values()), strict=True))
        return cls(features, concepts, values, choose_rows(table, rows), typed, codes)

    def answers(
        self,
        verdicts: Verdicts,
        tests: list[Independence],
        outputs: Columns,
        keys: Columns,
        *,
        target: str | None,
        label: str,
        min_support: int,
        without: HeldOut | None,
    ) -> Answers:
        """`outputs` are the model's, as `factual` and as `counterfactual` if the query has an answer."""
        refuted = refuting(verdicts.graph, tests, self.setting, self.features)
        columns, means = unanswered(len(self.rows)), None
        if verdicts.each[0].interpretable and not refuted:
            columns, means = self._supported(outputs["factual"], outputs["counterfactual"], min_support)
        return Answers(
            verdicts=verdicts,
            target=target,
            setting=self.typed,
            label=label,
            min_support=min_support,
            rows={**keys, "factual": outputs["factual"], **columns},
            gaps=gaps_in(self.concepts, self.values[self.rows].T),
            means=means,
            independences=tests,
            refuted=refuted,
            without=without,
            decides=all(np.isin(column, (0, 1)).all() for column in outputs.values()),
        )

    def _supported(self, now: Floats, then: Floats, least: int) -> tuple[Columns, Means | None]:
        """The model is taken as it is, so a row's answer is exact, and a mean is unsure only of the choice of rows."""
        concepts, values = self.concepts[: len(self.features)], self.values[:, : len(self.features)]
        belief = Belief.observed(self.features, values[self.rows])
        counts, changed = (
            backings(concepts, values, np.ones(len(values))),
            belief.values(self.features, self.setting),
        )
        support = belief.weights @ least_support(counts, concepts, changed, self.setting)
        known = (support >= least) | (belief.weights @ belief.changes(self.features, self.setting) == 0)
        columns = answered(then, then, then, support, known)
        if not known.any():
            return columns, None
        then, change = then[known], (then - now)[known]
        if len(then) == 1:
            exact = "the model's own output, which is exact"
            return columns, Means(
                counterfactual=(then[0],) * 2, change=(change[0],) * 2, n=1, unit="rows", how=exact
            )
        return columns, Means(
            counterfactual=mean_interval(then, within=(0, 1)).interval,
            change=mean_interval(change, within=(-1, 1)).interval,
            n=len(then),
            unit="rows",
            how=f"{BOUNDED}, for rows like these",
            covers_training=False,
        )


def sample_of(
    graph: Graph, table: Table, features: list[str], target: str, seed: int, categorical: list[str]
) -> Sample:
    """Return the rows on which the cost of dropping features is measured."""
    return read_sample(
        graph, table.keeping([*features, target]), categorical, target=target, holdout=_HOLDOUT, seed=seed
    )
