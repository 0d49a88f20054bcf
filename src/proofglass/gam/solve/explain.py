"""`gam explain`: minimum reasons and SHAP values for every row."""

import numpy as np
import pyarrow as pa

from proofglass.gam.inputs.cases import CaseRows
from proofglass.gam.inputs.question import RowQuestion
from proofglass.gam.model.background import shap_values
from proofglass.gam.model.evidence import TEXTS, RowReasons
from proofglass.gam.model.structure import Floats
from proofglass.gam.solve.reasons import Picks, Reasoner, Reasons
from proofglass.gam.solve.scores import ScaledScores
from proofglass.gam.solve.shards import Cache, Shard, in_shards, ragged, shard_size

_WITNESSES = pa.list_(pa.struct([("side", pa.int32()), ("input", pa.list_(pa.float64()))]))


class ShardExplainer:
    """Solves one shard. It carries all that a worker process needs."""

    def __init__(
        self, question: RowQuestion, seconds: float, smallest: int, proposed: list[str] | None
    ) -> None:
        self._model, self._smallest, self._proposed = question.model, smallest, proposed
        self.scores = ScaledScores(question.model, question.decision, question.cases.columns)
        self._reasoner, self._units = Reasoner(self.scores, seconds), list(question.model.groups)

    def solve(self, cases: CaseRows, cache: Cache) -> RowReasons:
        model = self._model
        is_sorting = not model.pairs and self._smallest == 1 and self.scores.decision.kind != "tolerance"
        size = shard_size(model, is_sorting)
        solved = in_shards(cache, self, cases.rows, cases.columns, size, "Explaining")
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
        found = self._reasoner.reasons(columns, self._smallest)
        proved = found.sufficient.least == found.sufficient.size
        proved &= found.contrastive.least == found.contrastive.size
        table = {
            "sufficient": self._names(found.sufficient),
            "contrastive": self._names(found.contrastive),
            "flip_to": self._values(found.contrastive),
            "status": pa.array(["unknown", "proved"]).take(proved.view(np.int8)),
            "sufficient_at_least": found.sufficient.least,
            "contrastive_at_least": found.contrastive.least,
            **self._extras(found, columns),
            "outcome": found.outcomes,
        }
        values, _, totals = shap_values(self._model, columns)
        values = values[:, np.arange(len(totals)), found.outcomes] if totals.shape[1] > 1 else values[:, :, 0]
        table |= {f"score {k}": total for k, total in enumerate(totals.T)}
        return pa.table(table | {f"shap {u}": column for u, column in enumerate(values)})

    def _extras(self, found: Reasons, columns: Floats) -> dict[str, pa.Array]:
        extras, count = {}, columns.shape[1]
        if self._smallest > 1:
            names = np.array(self._units)
            lists = [found.smallest[row] for row in range(count)]
            smallest = [[names[mask].tolist() for mask in masks] for masks, _ in lists]
            extras["smallest"] = pa.array(smallest, pa.list_(TEXTS))
            extras["smallest_complete"] = pa.array([complete for _, complete in lists])
        if self._proposed is not None:
            free = np.array([name not in self._proposed for name in self._units])
            verdicts, against = self._reasoner.sufficiency(columns, np.tile(free, (count, 1)))
            extras["proposed"] = pa.array(verdicts == 1, mask=verdicts < 0)
            extras["counterexample"] = self._names(against)
            extras["counterexample_values"] = self._values(against)
        if self._model.pairs:
            witnesses: list[list[tuple[int, Floats]]] = [[] for _ in range(count)]
            for row, side, point in found.witnesses:
                witnesses[row].append((side, point))
            extras["witnesses"] = pa.array(witnesses, _WITNESSES)
        return extras

    def _names(self, picks: Picks) -> pa.Array:
        return ragged(self._units, picks.order, picks.size)

    def _values(self, picks: Picks) -> pa.Array:
        """Spell each point that is used once. The points of all units are numbered in one run."""
        starts = np.cumsum([0, *(unit.size for unit in self.scores.units)])
        order = picks.order[:, : picks.size.max(initial=0)]
        points = starts[order] + np.take_along_axis(picks.points, order, axis=1).clip(0)
        words: list[str | None] = [None] * starts[-1]
        for point in np.flatnonzero(np.bincount(points.ravel())):
            u = int(np.searchsorted(starts, point, side="right")) - 1
            columns = self.scores.units[u].columns.items()
            texts = [self._model.features[i].show(values[point - starts[u]]) for i, values in columns]
            words[point] = texts[0] if len(texts) == 1 else " & ".join(map(str, texts))
        return ragged(words, points, picks.size)
