"""`gam reasons`: codes, ranked by what their features cost a case."""

from dataclasses import dataclass

import numpy as np
import pyarrow as pa

from proofglass.gam.inputs.codes import ReasonCodes
from proofglass.gam.model.structure import Floats, Ints
from proofglass.gam.solve.reasons import Reasoner
from proofglass.gam.solve.shards import Cache, Shard, in_shards, ragged, shard_size


@dataclass(frozen=True)
class CodeRanker:
    reasoner: Reasoner
    codes: ReasonCodes
    top: int

    def solve(self, cases: Ints, columns: Floats, cache: Cache) -> pa.Table:
        model = self.reasoner.scores.model
        return in_shards(cache, self, cases, columns[:, cases], shard_size(model, not model.pairs), "Ranking")

    def __call__(self, shard: Shard) -> pa.Table:
        _, columns = shard
        scores = self.reasoner.scores
        shortfalls = self.reasoner.shortfalls(columns) @ self.codes.covers.T
        order = np.argsort(-shortfalls, axis=1, kind="stable")
        ranked = np.take_along_axis(shortfalls, order, axis=1)
        # Shortfalls within rounding of each other are ties, and go in the order of the user's table.
        rounding = 4 * (scores.slack + 1) / scores.scale
        tiers = np.cumsum(np.diff(ranked, axis=1, prepend=np.inf) < -rounding, axis=1)
        order = np.take_along_axis(order, np.lexsort((order, tiers)), axis=1)[:, : self.top]
        ranked = np.take_along_axis(shortfalls, order, axis=1)
        listed = ranked > rounding
        held = (self.codes.covers[order] & listed[:, :, None]).sum(axis=1) > 0
        verdicts, sizes = self.reasoner.sufficiency(columns, ~held)[0], listed.sum(axis=1)
        return pa.table(
            {
                "codes": ragged(self.codes.codes, order, sizes),
                "texts": ragged(self.codes.texts, order, sizes),
                "shortfalls": pa.ListArray.from_arrays(np.append(0, np.cumsum(sizes)), ranked[listed]),
                "sufficient": pa.array(verdicts == 1, mask=verdicts < 0),
            }
        )
