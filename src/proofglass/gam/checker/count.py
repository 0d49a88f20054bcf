"""Checking `gam count`: the checker's own bracket must lie inside the stored one."""

import math
from collections.abc import Callable
from functools import partial

import numpy as np
import pyarrow as pa

from proofglass.core.agreement import agree
from proofglass.core.progress import track
from proofglass.core.run import Run
from proofglass.core.verification import Refuted, Verifier
from proofglass.gam.checker.convolution import Convolution
from proofglass.gam.checker.measure import stretches
from proofglass.gam.checker.space import Space
from proofglass.gam.checker.stored import (
    corrected_claims,
    members,
    reopen,
    require_rows,
    rescore,
    stored_columns,
)
from proofglass.gam.findings.count import of_count
from proofglass.gam.inputs.question import RowQuestion, unit_mask
from proofglass.gam.model.decision import Decision
from proofglass.gam.model.evidence import Brackets, Counting
from proofglass.gam.model.sampling import InputSampler
from proofglass.gam.model.structure import Floats, Ints, Mask, Model, differs

_REFINEMENTS = 4


def check(run: Run, verifier: Verifier) -> None:
    question, method = reopen(run, verifier), run.settings["method"]
    asked = Counting(*(run.settings[name] for name in Counting._fields))
    model, rows, units = question.model, question.cases.rows, len(question.model.groups)
    recount = _Recount(run, question, asked)
    shares = stored_columns(run, "rows", ["held", "low", "high", "step"], len(rows))
    held, brackets, steps = members(model, shares["held"]), _brackets(shares), shares["step"].to_numpy()
    require_rows(
        verifier,
        np.where(held.all(axis=1), steps == 0, _are_steps(steps, method, model)),
        rows,
        "its step is not one that the method takes",
    )
    if asked.probability is None:
        is_as_asked = (held == unit_mask(model, asked.hold, "hold")).all(axis=1)
        require_rows(verifier, is_as_asked, rows, "other features are held")
    elif method != "sampling":
        is_likely = brackets[:, 0] >= asked.probability
        require_rows(verifier, is_likely, rows, "its reason falls short of the probability")

    # Rows that hold the same units at the same step share one convolution.
    kinds = np.unique(np.column_stack([held, steps]), axis=0, return_inverse=True)[1].ravel()
    for kind in track(range(kinds.max() + 1), "Checking"):
        cases = np.flatnonzero(kinds == kind)
        right = recount.confirms_shares(cases, held[cases[0]], brackets[cases], steps[cases[0]])
        require_rows(verifier, right, rows[cases], "its share does not lie in the stated bracket")

    shap = stored_columns(run, "shap", ["low", "high", "step"], len(rows) * units) if asked.shap else None
    if shap is not None:
        by_row = shap["step"].to_numpy().reshape(-1, units)
        is_one_step = _are_steps(by_row[:, 0], method, model) & (by_row == by_row[:, :1]).all(axis=1)
        require_rows(
            verifier, is_one_step, rows, "its SHAP values do not have one step that the method takes"
        )
        for k, of_row in enumerate(track(_brackets(shap).reshape(-1, units, 2), "Checking")):
            is_right = recount.confirms_shap(k, of_row, shap["step"][k * units].as_py())
            verifier.require(is_right, f"Row {rows[k]}: a SHAP value does not lie in the stated bracket.")
    found = Brackets(method, recount.outcomes, recount.totals, shares, shap)
    independent = (
        "decision domain outcomes unseen_categories text_in_numbers" if method == "sampling" else "*"
    )
    findings = of_count(question, asked, found)
    verifier.compare(
        findings,
        independent=independent,
        corrected=corrected_claims(question.model),
        rounding={"rows": recount.error},
    )


class _Recount:
    """Counts again by the run's method. Samples are drawn again from the seed, and judged by the checker."""

    def __init__(self, run: Run, question: RowQuestion, asked: Counting) -> None:
        model, decision, method = question.model, question.decision, run.settings["method"]
        self._rows, self._columns = question.cases.rows, question.cases.columns
        background = question.all_columns() if asked.measure == "data" else None
        space, self.outcomes, self.totals = rescore(run, question, background)
        self.error = space.numbers.error
        self._convolution = Convolution(space, decision, background) if method == "convolution" else None
        self._sampler = (
            InputSampler(model, background, asked.samples, run.seed) if method == "sampling" else None
        )
        self._keeps = partial(space.numbers.keeps, decision)
        self._worths = partial(_worths, space, decision, background)

    def confirms_shares(self, cases: Ints, held: Mask, stored: Floats, step: float) -> Mask:
        columns = self._columns[:, cases]
        if self._convolution:
            bracket = partial(self._convolution.share, columns, self.outcomes[cases], held)
            return _inside(bracket, stored, step)
        if self._sampler:
            share = partial(self._sampler.share, self._keeps)
            drawn = np.array([share(self._columns[:, k], held, self._rows[k]) for k in cases])
            return np.array(list(map(agree, drawn, stored)))
        shares = [self._worths(point)[tuple(held.astype(int))] for point in columns.T]
        return _contains(stored, np.array(shares))

    def confirms_shap(self, case: int, stored: Floats, step: float) -> bool:
        point = self._columns[:, case]
        if self._convolution:
            return all(_inside(partial(self._convolution.shap, point, self.outcomes[case]), stored, step))
        if self._sampler:
            return agree(self._sampler.shap(self._keeps, point, self._rows[case]), stored)
        return all(_contains(stored, _shapley(self._worths(point))))


def _are_steps(steps: Floats, method: str, model: Model) -> Mask:
    """Only a convolution rounds, to a power of two. On a scorecard that counts millionths."""
    if method != "convolution":
        return steps == 0
    powers = np.log2(np.where(steps > 0, steps, np.nan) * (1e6 if model.decimal else 1))
    return np.abs(powers - powers.round()) < 1e-12


def _brackets(table: pa.Table) -> Floats:
    return np.column_stack([table["low"].to_numpy(), table["high"].to_numpy()])


def _contains(brackets: Floats, values: Floats) -> Mask:
    return (brackets[:, 0] <= values + 1e-12) & (values - 1e-12 <= brackets[:, 1])


def _inside(bracket: Callable[[float], Floats], stored: Floats, step: float) -> Mask:
    """The checker cuts curves at other places than the solver, so it may need a finer step to get inside."""
    right = np.zeros(len(stored), dtype=bool)
    for halvings in range(_REFINEMENTS):
        low, high = bracket(step / 2**halvings).T
        right |= (stored[:, 0] <= low) & (high <= stored[:, 1])
        if right.all() or ((high < stored[:, 0]) | (low > stored[:, 1])).any():
            break
    return right


def _worths(space: Space, decision: Decision, background: Floats | None, point: Floats) -> Floats:
    """Return the share for every held set, with an axis of free and held for each unit, by listing all inputs."""
    parts = [stretches(space, u, background, math.inf) for u in range(len(space.groups))]
    shape = [len(part.weights) + 1 for part in parts]  # Each unit's first value is the row's own.
    if math.prod(shape) > 10**7 or any(differs(part.first, part.last).any() for part in parts):
        raise Refuted("This model's inputs cannot be listed.")
    columns = np.empty((len(point), math.prod(shape)))
    for group, (values, _, _), index in zip(map(list, space.groups), parts, np.indices(shape), strict=True):
        columns[group] = np.column_stack([point[group], values])[:, index.ravel()]
    worths = space.numbers.keeps(decision, columns, point).reshape(shape).astype(float)
    for _, _, weights in parts:
        # The first axis, of a unit's values, becomes the last, of its mean when free and its value when held.
        worths = np.stack([np.tensordot(weights, worths[1:], 1), worths[0]], axis=-1)
    return worths


def _shapley(worths: Floats) -> Floats:
    """Apply Shapley's definition: what a unit adds to each coalition of the others, weighted by its size."""
    count = worths.ndim
    by_size = np.array([1 / (count * math.comb(count - 1, size)) for size in range(count)])
    weights = by_size[np.indices((2,) * count).sum(axis=0)[0]]
    return np.array([(weights * (worths.take(1, u) - worths.take(0, u))).sum() for u in range(count)])
