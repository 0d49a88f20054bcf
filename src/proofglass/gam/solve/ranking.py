"""`gam reasons`: codes, ranked by what their features cost a case beside the applicants that it is compared with."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import pyarrow as pa

from proofglass.gam.inputs.codes import ReasonCodes
from proofglass.gam.model.background import shap_values
from proofglass.gam.model.evidence import PROOF
from proofglass.gam.model.structure import Floats, Ints
from proofglass.gam.solve.answers import spelled
from proofglass.gam.solve.reasoners import AnyReasoner
from proofglass.gam.solve.shards import Cache, Shard, in_shards, ragged, shard_size


@dataclass(frozen=True)
class CodeRanker:
    reasoner: AnyReasoner
    codes: ReasonCodes
    top: int
    protected: Sequence[str]

    def solve(self, cases: Ints, columns: Floats, cache: Cache) -> pa.Table:
        model = self.reasoner.scores.model
        return in_shards(
            cache, self, cases, columns[:, cases], shard_size(model, not model.interacts), "Ranking"
        )

    def __call__(self, shard: Shard) -> pa.Table:
        _, columns = shard
        scores, covers = self.reasoner.scores, self.codes.covers
        harms, rounding = self._harms(columns), 2**10 / scores.scale
        # A group counts for no more than its worst member, and for less if others helped.
        worst = np.column_stack([harms[:, members].max(axis=1) for members in covers])
        shortfalls = np.minimum(worst, harms @ covers.T)
        order = np.argsort(-shortfalls, axis=1, kind="stable")
        ranked = np.take_along_axis(shortfalls, order, axis=1)
        # Shortfalls within rounding of each other are ties, and go in the order of the user's table.
        tiers = np.cumsum(np.diff(ranked, axis=1, prepend=np.inf) < -rounding, axis=1)
        order = np.take_along_axis(order, np.lexsort((order, tiers)), axis=1)[:, : self.top]
        ranked = np.take_along_axis(shortfalls, order, axis=1)
        listed = np.logical_and.accumulate(ranked > rounding, axis=1)
        held = (covers[order] & listed[:, :, None]).sum(axis=1) > 0
        (verdicts, against, proofs), sizes = self.reasoner.sufficiency(columns, ~held), listed.sum(axis=1)
        units = list(scores.model.groups)
        rests_on = held & np.isin(units, self.protected) & (harms > rounding)
        table = {
            "codes": ragged(self.codes.codes, order, sizes),
            "texts": ragged(self.codes.texts, order, sizes),
            "shortfalls": pa.ListArray.from_arrays(np.append(0, np.cumsum(sizes)), ranked[listed]),
            "sufficient": pa.array(verdicts == 1, mask=verdicts < 0),
            "protected": ragged(units, np.argsort(~rests_on, axis=1, kind="stable"), rests_on.sum(axis=1)),
        }
        if scores.model.trees is not None:
            table["proof"] = pa.array([proofs.get(row, []) for row in range(len(sizes))], PROOF)
            table["counterexample"] = ragged(units, against.order, against.size)
            table["counterexample_values"] = spelled(against, scores)
        return pa.table(table)

    def _harms(self, columns: Floats) -> Floats:
        """Return `[row, unit]`: SHAP values of the adverse outcome's lead over the outcome that comes next."""
        decision = self.reasoner.scores.decision
        assert decision.adverse is not None
        values, _, totals = shap_values(self.reasoner.scores.model, columns)
        sides = decision.sides(decision.adverse)
        nearest = np.argmin([side.weigh(totals) for side in sides], axis=0)
        return (values * np.array([side.weights for side in sides])[nearest]).sum(axis=2).T
