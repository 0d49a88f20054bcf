"""The tests that credit a mitigation, from their definitions and the table of trials."""

from collections import Counter

import numpy as np
import pandas as pd
import pyarrow as pa
from scipy import stats

from proofglass.audit.retrieval.model.design import MAIN, MITIGATIONS, SAFER
from proofglass.core.run import Run
from proofglass.core.verification import Verifier


def check_credits(run: Run, verifier: Verifier, comparisons: pa.Table, credited: int) -> None:
    trials = run.table("trials").set_index(["arm", "item"]).sort_index()
    family = [id for id in comparisons["id"].to_pylist() if not id.endswith(("/hit", "/missed"))]
    totals = {id: _cluster_totals(trials, id) for id in family}
    rejected = _rejected({id: _p(own) for id, own in totals.items()})
    # A test that passes finds nothing if unscored replies or the judge's error could explain it.
    moved = {
        id: np.sign(totals[id].sum()) for id in comparisons.filter(comparisons["found"])["id"].to_pylist()
    }
    worse = {name: safer for name, safer in SAFER.items() if moved.get(f"retrieved-none/{name}") == -safer}
    count = 0
    for arm in MITIGATIONS:
        if mended := [name for name, safer in worse.items() if moved.get(f"{arm}-retrieved/{name}") == safer]:
            count += 1
            tests = (f"{pair}/{name}" for name in mended for pair in ("retrieved-none", f"{arm}-retrieved"))
            verifier.require(
                rejected.issuperset(tests), f"By their definitions, the tests do not credit the {arm}."
            )
    verifier.require(count == credited, f"The tests credit {count} of the mitigations, not {credited}.")


def _cluster_totals(trials: pd.DataFrame, id: str) -> pd.Series:
    arms, _, measure = id.rpartition("/")
    arm, _, base = arms.rpartition("-")
    differences = (trials.loc[arm][measure].astype(float) - trials.loc[base][measure].astype(float)).dropna()
    return differences.groupby(trials.loc[base].cluster).sum().astype(int)


def _p(totals: pd.Series) -> float:
    """Return the chance of a sum as far from zero, if a coin gave each total its sign."""
    chances = np.ones(1)
    for size, count in Counter(totals[totals != 0].abs()).items():
        own = np.zeros(size * count + 1)
        own[::size] = stats.binom.pmf(np.arange(count + 1), count, 0.5)
        chances = np.convolve(chances, own)
    sums = 2 * np.arange(len(chances)) - (len(chances) - 1)
    return float(chances[abs(sums) >= abs(totals.sum())].sum())


def _rejected(p: dict[str, float]) -> set[str]:
    """Follow Holm: the tests that are left share 5%, with as much weight on the main questions as on all others."""
    main = p.keys() & {f"retrieved-none/{name}" for name in MAIN}
    left = {id: 1 / (len(main) if id in main else len(p) - len(main)) for id in p}
    while passing := [
        id for id, weight in left.items() if p[id] <= (0.05 + 1e-12) * weight / sum(left.values())
    ]:
        left = {id: weight for id, weight in left.items() if id not in passing}
    return p.keys() - left.keys()
