"""`gam count`: the share of completions that keep an outcome, by the best method that the model allows."""

from collections.abc import Callable

import numpy as np
import pyarrow as pa

from proofglass.core.intervals import exact_interval
from proofglass.gam.inputs.cases import CaseRows
from proofglass.gam.inputs.question import RowQuestion
from proofglass.gam.model.evidence import TEXTS, Brackets, Counting
from proofglass.gam.model.sampling import InputSampler
from proofglass.gam.model.structure import Floats, Mask
from proofglass.gam.solve.counting import Convolver
from proofglass.gam.solve.enumeration import MOST_INPUTS, Enumerator
from proofglass.gam.solve.scores import ScaledScores
from proofglass.gam.solve.shards import Cache, Shard, in_shards, shard_size


class ShareFinder:
    def __init__(self, question: RowQuestion, asked: Counting, seconds: float, seed: int) -> None:
        model, background = question.model, question.all_columns() if asked.measure == "data" else None
        columns = question.cases.columns if background is None else background
        self._scores = scores = ScaledScores(model, question.decision, columns)
        self._sampler = InputSampler(model, background, asked.samples, seed)
        self._probability, self._with_shap = asked.probability, asked.shap
        self._names = np.array(list(model.groups))
        self._held = np.isin(self._names, asked.hold)
        self._engine: Convolver | Enumerator | None = None
        self.method, listed = "sampling", background is not None
        if (
            not model.interacts
            and model.outputs == 1
            and (listed or not any(u.extremes for u in scores.units))
        ):
            self.method, self._engine = "convolution", Convolver(scores, background, asked.precision, seconds)
        elif listed or all(unit.complete for unit in scores.units):
            enumerator = Enumerator(scores, background)
            if enumerator.inputs <= MOST_INPUTS:
                self.method, self._engine = "enumeration", enumerator

    def solve(self, cases: CaseRows, cache: Cache) -> Brackets:
        model, rows, columns = self._scores.model, cases.rows, cases.columns
        size = shard_size(model, self.method == "convolution" and self._probability is None)
        return Brackets(
            method=self.method,
            outcomes=self._scores.outcomes(columns),
            totals=model.total(columns),
            shares=in_shards(cache, self.shares, rows, columns, size, "Counting"),
            shap=in_shards(cache, self.shap, rows, columns, 4, "Attributing") if self._with_shap else None,
        )

    def shares(self, shard: Shard) -> pa.Table:
        rows, columns = shard
        if self._engine is not None and self._probability is None:
            bounds, step = self._engine.share(columns, self._held)
            found = [(self._held, bracket, step) for bracket in bounds]
        else:
            found = [self._share(int(row), point) for row, point in zip(rows, columns.T, strict=True)]
        masks, brackets, steps = zip(*found, strict=True)
        low, high = np.array(brackets).T
        held = pa.array([self._names[mask].tolist() for mask in masks], TEXTS)
        return pa.table({"held": held, "low": low, "high": high, "step": steps})

    def shap(self, shard: Shard) -> pa.Table:
        parts = []
        for row, point in zip(shard[0], shard[1].T, strict=True):
            if self._engine is None:
                bounds, step = self._sampler.shap(self._scores.keeps, point, int(row)), 0.0
            else:
                bounds, step = self._engine.shap(point)
            parts.append(pa.table({"low": bounds[:, 0], "high": bounds[:, 1], "step": [step] * len(bounds)}))
        return pa.concat_tables(parts)

    def _share(self, row: int, point: Floats) -> tuple[Mask, Floats, float]:
        sampler, engine, wanted, held = self._sampler, self._engine, self._probability, self._held
        if wanted is not None:
            # The reason is chosen on one sample, and then measured on another.
            drawn = sampler.draw(row, 3)

            def suffices(held: Mask) -> bool:
                if engine is not None:
                    return engine.share(point[:, None], held, wanted)[0][0, 0] >= wanted
                hits = sampler.hits(self._scores.keeps, point, held, drawn)
                return exact_interval(hits, sampler.samples, level=0.9999)[0] >= wanted

            held = likely_reason(self._scores, point, drawn[:, :256], suffices)
        if engine is None:
            return held, np.array(sampler.share(self._scores.keeps, point, held, row)), 0.0
        bounds, step = engine.share(point[:, None], held, wanted)
        return held, bounds[0], step


def likely_reason(
    scores: ScaledScores, point: Floats, drawn: Floats, suffices: Callable[[Mask], bool]
) -> Mask:
    """Hold units in order of importance until they suffice, then free each that is not needed.

    The least such set is NP-hard to find even with exact shares, so this one is short but not proved shortest.
    """
    own = point[:, None]
    sides = scores.decision.sides(int(scores.outcomes(own)[0]))
    harm = []
    for unit in scores.units:
        terms = scores.model.terms_of[unit.features[0]]
        columns = np.repeat(own, drawn.shape[1], axis=1)
        columns[list(unit.features)] = drawn[list(unit.features)]
        change = scores.main(terms, columns, drawn.shape[1]) - scores.main(terms, own, 1)
        worst = np.min([side.weigh(change) for side in sides], axis=0).astype(float)
        harm.append(worst.std() - worst.mean())
    held = np.zeros(len(harm), dtype=bool)
    order = np.argsort(-np.array(harm), kind="stable")
    for u in order:
        if suffices(held):
            break
        held[u] = True
    for u in order[held[order]][::-1]:
        held[u] = False
        held[u] = not suffices(held)
    return held
