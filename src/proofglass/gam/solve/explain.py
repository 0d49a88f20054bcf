"""`gam explain`: minimum reasons and SHAP values for every row."""

from collections.abc import Sequence

import numpy as np
import pyarrow as pa

from proofglass.gam.inputs.question import RowQuestion
from proofglass.gam.model.arrays import Floats
from proofglass.gam.model.evidence import TEXTS, RowReasons
from proofglass.gam.model.shapley import shap_values
from proofglass.gam.model.structure import Model
from proofglass.gam.solve.reasons import Picks, Reasoner, Reasons
from proofglass.gam.solve.scores import ScaledScores
from proofglass.gam.solve.shards import Cache, Shard, in_shards, ragged, shard_size
from proofglass.gam.solve.units import Unit

_WITNESSES = pa.list_(pa.struct([("side", pa.int32()), ("input", pa.list_(pa.float64()))]))


class Speller:
    """Turns picks into lists of names, and of the values that go with them."""

    def __init__(self, model: Model, units: Sequence[Unit]) -> None:
        self._model, self._units = model, units
        self._starts = np.cumsum([0, *(unit.size for unit in units)])

    def names(self, picks: Picks) -> pa.Array:
        return ragged([unit.name for unit in self._units], picks.order, picks.size)

    def values(self, picks: Picks) -> pa.Array:
        order = picks.order[:, : picks.size.max(initial=0)]
        points = self._starts[order] + np.take_along_axis(picks.points, order, axis=1).clip(0)
        words: list[str | None] = [None] * self._starts[-1]
        for point in np.flatnonzero(np.bincount(points.ravel())):
            u = int(np.searchsorted(self._starts, point, side="right")) - 1
            words[point] = spell(
                self._model, self._units[u].features, self._units[u].points[:, point - self._starts[u]]
            )
        return ragged(words, points, picks.size)


def spell(model: Model, features: Sequence[int], values: Floats) -> str | None:
    texts = [model.features[i].show(value) for i, value in zip(features, values, strict=True)]
    return texts[0] if len(texts) == 1 else " & ".join(map(str, texts))


class ShardExplainer:
    """Solves one shard. It carries all that a worker process needs."""

    def __init__(
        self, scores: ScaledScores, seconds: float, smallest: int, proposed: Sequence[str] | None
    ) -> None:
        self.units, self._model, self._smallest, self._proposed = (
            scores.units,
            scores.model,
            smallest,
            proposed,
        )
        self._reasoner, self._speller = Reasoner(scores, seconds), Speller(scores.model, scores.units)

    def solve(self, question: RowQuestion, cache: Cache) -> RowReasons:
        model, cases = self._model, question.cases
        is_sorting = not model.pairs and self._smallest == 1 and question.decision.kind != "tolerance"
        solved = in_shards(
            cache, self, cases.rows, cases.columns, shard_size(model, is_sorting), "Explaining"
        )
        return RowReasons(
            outcomes=solved["outcome"].to_numpy(),
            totals=np.column_stack([solved[f"score {k}"].to_numpy() for k in range(model.outputs)]),
            reasons=solved.select(range(solved.column_names.index("outcome"))),
            shap=[solved[f"shap {u}"] for u in range(len(model.groups))],
            base=shap_values(model, cases.columns[:, :1])[1],
            smallest=self._smallest,
            proposed=self._proposed,
        )

    def __call__(self, shard: Shard) -> pa.Table:
        _, columns = shard
        found, speller = self._reasoner.reasons(columns, self._smallest), self._speller
        proved = (found.sufficient.least == found.sufficient.size) & (
            found.contrastive.least == found.contrastive.size
        )
        table = {
            "sufficient": speller.names(found.sufficient),
            "contrastive": speller.names(found.contrastive),
            "flip_to": speller.values(found.contrastive),
            "status": pa.array(["unknown", "proved"]).take(proved.view(np.int8)),
            "sufficient_at_least": found.sufficient.least,
            "contrastive_at_least": found.contrastive.least,
            **self._extras(found, columns),
            "outcome": found.outcomes,
        }
        values, _, totals = shap_values(self._model, columns)
        values = (
            values[:, np.arange(len(totals)), found.outcomes] if self._model.outputs > 1 else values[:, :, 0]
        )
        table |= {f"score {k}": total for k, total in enumerate(totals.T)}
        return pa.table(table | {f"shap {u}": column for u, column in enumerate(values)})

    def _extras(self, found: Reasons, columns: Floats) -> dict[str, pa.Array]:
        extras, count = {}, columns.shape[1]
        if self._smallest > 1:
            names, lists = (
                np.array([unit.name for unit in self.units]),
                [found.smallest[row] for row in range(count)],
            )
            extras["smallest"] = pa.array(
                [[names[m].tolist() for m in masks] for masks, _ in lists], pa.list_(TEXTS)
            )
            extras["smallest_complete"] = pa.array([complete for _, complete in lists])
        if self._proposed is not None:
            free = np.array([unit.name not in self._proposed for unit in self.units])
            verdicts, against = self._reasoner.sufficiency(columns, np.tile(free, (count, 1)))
            extras["proposed"] = pa.array(verdicts == 1, mask=verdicts < 0)
            extras["counterexample"] = self._speller.names(against)
            extras["counterexample_values"] = self._speller.values(against)
        if self._model.pairs:
            witnesses: list[list[tuple[int, Floats]]] = [[] for _ in range(count)]
            for row, side, point in found.witnesses:
                witnesses[row].append((side, point))
            extras["witnesses"] = pa.array(witnesses, _WITNESSES)
        return extras
