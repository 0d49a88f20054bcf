"""`gam explain`: minimum reasons and SHAP values for every row."""

import numpy as np
import pyarrow as pa

from proofglass.gam.inputs.cases import CaseRows
from proofglass.gam.inputs.question import RowQuestion
from proofglass.gam.model.background import shap_values
from proofglass.gam.model.evidence import PROOF, TEXTS, RowReasons
from proofglass.gam.model.structure import Floats, Ints
from proofglass.gam.solve.answers import Picks, Reasons, spelled
from proofglass.gam.solve.reasoners import reasoner_for
from proofglass.gam.solve.scores import ScaledScores
from proofglass.gam.solve.shards import Cache, Shard, in_shards, ragged, shard_size


class ShardExplainer:
    """Solves one shard. It carries all that a worker process needs."""

    def __init__(
        self, question: RowQuestion, seconds: float, smallest: int, proposed: list[str] | None
    ) -> None:
        self._model, self._smallest, self._proposed = question.model, smallest, proposed
        self.scores = ScaledScores(question.model, question.decision, question.cases.columns)
        self._reasoner, self._units = reasoner_for(self.scores, seconds), list(question.model.groups)

    def solve(self, cases: CaseRows, cache: Cache) -> RowReasons:
        model = self._model
        is_sorting = not model.interacts and self._smallest == 1 and self.scores.decision.kind != "tolerance"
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
            verdicts, against, proofs = self._reasoner.sufficiency(columns, np.tile(free, (count, 1)))
            extras["proposed"] = pa.array(verdicts == 1, mask=verdicts < 0)
            extras["counterexample"] = self._names(against)
            extras["counterexample_values"] = self._values(against)
            if self._model.trees:
                extras["proposed_proof"] = pa.array([proofs.get(row, []) for row in range(count)], PROOF)
        if self._model.interacts:
            none = np.empty(0, int), np.empty((0, len(columns)))
            extras["witnesses"] = _witnesses([found.witnesses.get(row, none) for row in range(count)])
        if self._model.trees:
            extras["proofs"] = pa.array([found.proofs[row] for row in range(count)], pa.list_(PROOF))
        return extras

    def _names(self, picks: Picks) -> pa.Array:
        return ragged(self._units, picks.order, picks.size)

    def _values(self, picks: Picks) -> pa.Array:
        return spelled(picks, self.scores)


def _witnesses(by_row: list[tuple[Ints, Floats]]) -> pa.Array:
    sides, inputs = map(np.concatenate, zip(*by_row, strict=True))
    lists = pa.ListArray.from_arrays(
        np.arange(len(inputs) + 1, dtype=np.int32) * inputs.shape[1], inputs.ravel()
    )
    witnesses = pa.StructArray.from_arrays([sides.astype(np.int32), lists], ["side", "input"])
    return pa.ListArray.from_arrays(
        np.cumsum([0, *(len(own) for own, _ in by_row)], dtype=np.int32), witnesses
    )
