"""Checking `gam count`: the checker's own bracket must lie inside the stored one."""

import math
from collections.abc import Callable
from functools import partial

import numpy as np
import pyarrow as pa

from proofglass.core.progress import track
from proofglass.core.run import Run
from proofglass.core.verification import Refuted, Verifier
from proofglass.gam import claims
from proofglass.gam.checker.convolution import Convolution
from proofglass.gam.checker.lists import members
from proofglass.gam.checker.measure import stretches
from proofglass.gam.checker.space import Space, reopen, require_columns, require_rows
from proofglass.gam.decision import Decision
from proofglass.gam.model import Array, Floats
from proofglass.gam.question import unit_mask
from proofglass.gam.sampling import Sampler

_REFINEMENTS = 4


def check(run: Run, verifier: Verifier) -> None:
    question, settings, table = reopen(run, verifier), run.settings, run.arrow("rows")
    model, decision, columns, rows = (
        question.model,
        question.decision,
        question.cases.columns,
        question.cases.rows,
    )
    background = question.all_columns() if settings["measure"] == "data" else None
    space = Space(run, model, decision.bar, columns if background is None else background)
    outcomes = space.numbers.outcomes(decision, columns)
    head = question.head(outcomes, space.numbers.total(columns))
    require_columns(verifier, table, head, ["held", "low", "high", "step"], space.numbers.error)
    held, stored, steps = members(model, table["held"]), _brackets(table), table["step"].to_numpy()
    if settings["probability"] is None:
        require_rows(
            verifier,
            (held == unit_mask(model, settings["hold"], "hold")).all(axis=1),
            rows,
            "other features are held",
        )
    elif settings["method"] != "sampling":
        require_rows(
            verifier,
            stored[:, 0] >= settings["probability"],
            rows,
            "its reason falls short of the probability",
        )
    sampler, keeps = (
        Sampler(model, background, settings["samples"], run.seed),
        partial(space.numbers.keeps, decision),
    )
    convolution = Convolution(space, decision, background) if settings["method"] == "convolution" else None
    kinds = np.unique(np.column_stack([held, steps]), axis=0, return_inverse=True)[1].ravel()
    for kind in track(range(kinds.max() + 1), "Checking"):
        group = np.flatnonzero(kinds == kind)
        if convolution is not None:
            bracket = partial(convolution.share, columns[:, group], outcomes[group], held[group[0]])
            right = _inside(bracket, stored[group], steps[group[0]])
        elif settings["method"] == "sampling":
            right = [
                np.allclose(sampler.share(keeps, columns[:, k], held[k], rows[k]), stored[k]) for k in group
            ]
        else:
            shares = np.array(
                [_worths(space, decision, background, columns[:, k])[tuple(held[k] * 1)] for k in group]
            )
            right = _contains(stored[group], shares)
        require_rows(verifier, np.array(right), rows[group], "its share does not lie in the stated bracket")
    shap = run.arrow("shap") if settings["shap"] else None
    if shap is not None:
        count = len(model.groups)
        key = {"row": rows.repeat(count), "feature": np.tile(list(model.groups), len(rows))}
        require_columns(verifier, shap, key, ["low", "high", "step"], 0)
        for k, brackets in enumerate(track(_brackets(shap).reshape(-1, count, 2), "Checking")):
            if convolution is not None:
                right = _inside(
                    partial(convolution.shap, columns[:, k], outcomes[k]),
                    brackets,
                    shap["step"][k * count].as_py(),
                )
            elif settings["method"] == "sampling":
                right = np.isclose(sampler.shap(keeps, columns[:, k], rows[k]), brackets)
            else:
                right = _contains(brackets, _shapley(_worths(space, decision, background, columns[:, k])))
            verifier.require(
                np.all(right), f"Row {rows[k]}: a SHAP value does not lie in the stated bracket."
            )
    verifier.expect(
        [*claims.about_rows(question, outcomes), *claims.counted(question, table, shap, settings["method"])]
    )


def _brackets(table: pa.Table) -> Floats:
    return np.column_stack([table["low"].to_numpy(), table["high"].to_numpy()])


def _contains(brackets: Floats, values: Floats) -> Array:
    return (brackets[:, 0] <= values + 1e-12) & (values - 1e-12 <= brackets[:, 1])


def _inside(bracket: Callable[[float], Floats], stored: Floats, step: float) -> Array:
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
    shape = [len(weights) + 1 for *_, weights in parts]
    if math.prod(shape) > 10**7 or any(
        not np.array_equal(first, last, equal_nan=True) for first, last, _ in parts
    ):
        raise Refuted("This model's inputs cannot be listed.")
    columns = np.empty((len(point), math.prod(shape)))
    for group, (values, _, _), index in zip(map(list, space.groups), parts, np.indices(shape), strict=True):
        columns[group] = np.column_stack([point[group], values])[:, index.ravel()]
    worths = space.numbers.keeps(decision, columns, point).reshape(shape).astype(float)
    for *_, weights in parts:
        worths = np.stack([np.tensordot(weights, worths[1:], 1), worths[0]], axis=-1)
    return worths


def _shapley(worths: Floats) -> Floats:
    count = worths.ndim
    weights = np.array([1 / (count * math.comb(count - 1, size)) for size in range(count)])
    by_coalition = weights[np.indices((2,) * count).sum(axis=0)[0]]
    return np.array([(by_coalition * (worths.take(1, u) - worths.take(0, u))).sum() for u in range(count)])
