"""Minimum reasons and SHAP on Adult, beside MILPs, shap and the EBM's own predict.

pip install shap; python -m benchmarks.gam_reasons
"""

import os
import subprocess
import sys
import tempfile
from pathlib import Path

import numpy as np
import pandas as pd
from scipy import optimize, sparse

import proofglass
from benchmarks.gam_common import adult, adult_ebm, arguments
from benchmarks.timing import wall_timed
from proofglass import gam
from proofglass.gam.inputs.question import pose
from proofglass.gam.options import DecisionOptions
from proofglass.gam.solve.explain import ShardExplainer
from proofglass.gam.solve.landscape import CellGrid
from proofglass.gam.solve.scores import ScaledScores


def solve(model, frame):
    """From the data frame to both reasons, flip values and SHAP values as Arrow columns."""
    question = pose(model, frame, DecisionOptions())
    explainer, columns = ShardExplainer(question, 2.0, 1, None), question.cases.columns
    return [explainer((None, columns[:, k : k + 8192])) for k in range(0, len(frame), 8192)]


def milp_reasons(ebm, terms):
    """One integer program for each of a row's two reasons."""
    score = terms.sum() + ebm.intercept_[0]
    sign = 1 if score > 0 else -1
    worst = [
        (sign * table[weights > 0]).min()
        for table, weights in zip(ebm.term_scores_, ebm.bin_weights_, strict=True)
    ]
    drops, ones = sign * terms - worst, np.ones(len(terms))
    needs = (drops.sum() - abs(score), abs(score))
    binary = {"integrality": ones, "bounds": optimize.Bounds(0, 1)}
    return [
        optimize.milp(ones, constraints=optimize.LinearConstraint(drops, need), **binary).fun
        for need in needs
    ]


def main_effects(cache):
    import shap

    ebm, model = adult_ebm(False, cache)
    frame = pd.concat([adult("train")[0], adult("test")[0]], ignore_index=True)
    predict, _ = wall_timed(lambda: ebm.predict(frame), 7)
    ours, tables = wall_timed(lambda: solve(model, frame), 7)
    whole, _ = wall_timed(lambda: gam.explain(model, frame), 2)
    terms = ebm.eval_terms(frame[:200])
    milp, sizes = wall_timed(lambda: [milp_reasons(ebm, row) for row in terms])
    assert [round(size) for size, _ in sizes] == [
        len(reason) for reason in tables[0]["sufficient"][:200].to_pylist()
    ]
    rows = frame.to_numpy()
    explainer = shap.KernelExplainer(lambda values: ebm.decision_function(values), rows[:50])
    kernel, _ = wall_timed(lambda: explainer.shap_values(rows[100:105], silent=True))
    each = ours / len(frame)
    print(
        f"main effects, {len(frame):,} rows: {ours * 1e3:.0f} ms ({each * 1e6:.2f} µs a row),"
        f" {whole:.2f} s as a stored run"
    )
    print(
        f"  predict {predict * 1e3:.0f} ms: ours takes {ours / predict:.1f}x, the stored run {whole / predict:.1f}x"
    )
    print(f"  MILP {milp / 200 * 1e3:.1f} ms a row: {milp / 200 / each:,.0f}x ours")
    print(f"  shap KernelExplainer {kernel / 5 * 1e3:.0f} ms a row: {kernel / 5 / each:,.0f}x ours")


def milp_is_safe(grid, land, own, margin, free):
    """Minimise the margin over one-hot cells, with a variable for each two cells of a pair."""
    cells = {u: np.flatnonzero((grid.owner == u) & (land.point >= 0)) for u in free}
    held = [own[u] for u in range(len(own)) if u not in free]
    costs = [land.single[cells[u]] + land.double[held][:, cells[u]].sum(axis=0) for u in free]
    edges = [(i, j) for i, j in grid.edges if i in free and j in free]
    blocks = [[None] * (len(free) + len(edges)) for _ in range(len(free) + 2 * len(edges))]
    for k, u in enumerate(free):
        blocks[k][k] = np.ones((1, len(cells[u])))
    for e, (i, j) in enumerate(edges):
        costs.append(land.double[np.ix_(cells[i], cells[j])].ravel())
        a, b, row = len(cells[i]), len(cells[j]), len(free) + 2 * e
        blocks[row][free.index(i)], blocks[row + 1][free.index(j)] = -sparse.eye(a), -sparse.eye(b)
        blocks[row][len(free) + e] = sparse.kron(sparse.eye(a), np.ones((1, b)))
        blocks[row + 1][len(free) + e] = sparse.kron(np.ones((1, a)), sparse.eye(b))
    matrix = sparse.bmat(
        [[None if block is None else sparse.coo_array(block) for block in row] for row in blocks]
    )
    equal = np.arange(matrix.shape[0]) < len(free)
    whole = np.arange(matrix.shape[1]) < sum(map(len, cells.values()))
    cost = np.concatenate(costs) / grid.scores.scale
    least = optimize.milp(
        cost, constraints=optimize.LinearConstraint(matrix, equal, equal), integrality=whole
    ).fun
    return margin(held) + least > 0


def milp_search(grid, point):
    """Free each feature in turn if a MILP allows it. That is one check a feature, and finds no minimum."""
    scores = grid.scores
    (side,) = scores.decision.sides(int(scores.outcomes(point[:, None])[0]))
    land, free = grid.landscape(side), []
    own = np.array([grid.cells_of(u, point[[u]])[0] for u in range(len(point))])
    mains = np.array([side.weigh(scores.main(unit.terms, point[:, None], 1))[0] for unit in scores.units])

    def margin(held):
        fixed = mains[grid.owner[held]].sum() + land.double[np.ix_(held, held)].sum() / 2
        return fixed / scores.scale + side.weigh(scores.model.intercept)

    for u in np.argsort(mains - np.minimum.reduceat(land.single, grid.starts)).tolist():
        if milp_is_safe(grid, land, own, margin, [*free, u]):
            free.append(u)
    return len(point) - len(free)


def pairs(cache):
    _, model = adult_ebm(True, cache)
    frame = adult("test")[0][:1000]
    ours, run = wall_timed(lambda: gam.explain(model, frame))
    checking, found = wall_timed(lambda: proofglass.verify(run))
    rows = run.table("rows")
    question = pose(model, frame[:20], DecisionOptions())
    grid = CellGrid(ScaledScores(model, question.decision, question.cases.columns))
    milp, sizes = wall_timed(lambda: [milp_search(grid, point) for point in question.cases.columns.T])
    smallest = rows.sufficient[:20].map(len)
    assert found.ok and (smallest <= sizes).all()
    print(
        f"{len(model.pairs)} pairs, 1,000 rows: {ours:.1f} s,"
        f" {(rows.status == 'proved').mean():.1%} proved minimal; verify {checking:.1f} s"
    )
    print(
        f"  MILP for each check, 20 rows: {milp / 20:.2f} s a row, {milp / 20 / ours * 1000:.0f}x"
        f" ours; minimum in {(smallest == sizes).sum()}"
    )


def million(cache):
    _, model = adult_ebm(False, cache)
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        gam.save_model(model, folder / "model.json")
        header, body = adult("train")[0][:25_000].to_csv(index=False).split("\n", 1)
        for count in (250_000, 500_000, 1_000_000):
            with (folder / "rows.csv").open("w") as file:
                file.writelines([header + "\n", *[body] * (count // 25_000)])
            commands = [["gam", "explain", "model.json", "rows.csv", "--out", "run", "--force"]]
            for command in commands + [["verify", "run"]] * (count == 1_000_000):
                child = subprocess.Popen(
                    [sys.executable, "-m", "proofglass", *command], cwd=folder, stdout=subprocess.DEVNULL
                )
                seconds, (_, status, usage) = wall_timed(lambda pid=child.pid: os.wait4(pid, 0))
                assert status == 0
                print(f"{command[0]}, {count:,} rows: {seconds:.1f} s, {usage.ru_maxrss / 2**20:.2f} GB")


if __name__ == "__main__":
    PARTS = {"main": main_effects, "pairs": pairs, "million": million}
    options = arguments(__doc__, PARTS)
    for part in options.parts:
        PARTS[part](options.cache)
