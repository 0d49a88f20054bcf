"""What an edit cost on held-out rows."""

import numpy as np

from benchmarks.coverage import Case, covers
from proofglass.repair.gradients.findings.cost import cost_claims, rate


def cost(id, column, draw, truth):
    def trial(random):
        values = draw(random)
        claims = cost_claims({"drift": values, column: values}, np.ones(len(values), bool), is_edited=True)
        return covers(next(claim for claim in claims if claim.id == f"held_out/{id}"), truth)

    return trial


def drift(rows, share):
    return cost("drift", "drift", lambda r: r.exponential(size=rows) * (r.random(rows) < share), share)


def rmse(draw, variance):
    return cost("rmse/after", "squared_error_after", lambda r: draw(r) ** 2, variance**0.5)


def changed(rows, share):
    return cost("changed", "changed", lambda r: 1.0 * (r.random(rows) < share), share)


def breaks(points, share):
    return lambda random: covers(rate("between", "", 1.0 * (random.random(points) < share)), share)


CASES = [
    Case("`gradients`: drift", "200 rows", drift(200, 1)),
    Case("`gradients`: drift", "100 rows, a tenth of which move", drift(100, 0.1)),
    Case("`gradients`: RMSE", "200 rows", rmse(lambda r: r.normal(size=200), 1)),
    Case("`gradients`: RMSE", "30 rows, long-tailed errors", rmse(lambda r: r.standard_t(5, 30), 5 / 3)),
    Case("`gradients`: accuracy, changed predictions", "200 rows", changed(200, 0.2)),
    Case("`gradients`: accuracy, changed predictions", "30 rows, a rate of 2%", changed(30, 0.02)),
    Case("`gradients`: breaks elsewhere", "1,024 points, a rate of 40%", breaks(1024, 0.4)),
    Case("`gradients`: breaks elsewhere", "64 points, a rate of 2%", breaks(64, 0.02)),
]
