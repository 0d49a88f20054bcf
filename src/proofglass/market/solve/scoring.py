"""Every method's score for each example and each seller. Positive means helpful."""

from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING, TypeAlias, Union

import numpy as np
from scipy import sparse

from proofglass.core.bm25 import BM25
from proofglass.core.commands import refuse_given
from proofglass.core.errors import InputError, require_extra, shown, suggest
from proofglass.core.run import Run
from proofglass.core.tables import Table
from proofglass.market.inputs.examples import Data
from proofglass.market.inputs.names import known_labels, refuse_repeats
from proofglass.market.model.scores import Scores
from proofglass.market.options import Setup
from proofglass.market.solve.copies import find_copies
from proofglass.market.solve.influence import datainf
from proofglass.market.solve.linear import LinearLearner

if TYPE_CHECKING:
    from proofglass.market.solve.language import LanguageLearner

Learner: TypeAlias = Union[LinearLearner, "LanguageLearner"]

_NEEDS = {
    "imported": "--scores",
    "influence": "a linear model (--target)",
    "datainf": "--model or --target",
    "inner-product": "--model or --target",
    "bm25": "text (--prompt)",
    "random": "nothing",
}
GRADIENT_METHODS = ("influence", "datainf", "inner-product")


def choose_methods(asked: Sequence[str], setup: Setup, imported: bool) -> list[str]:
    """Return the methods to run. The random control is always among them."""
    learns = bool(setup.model or setup.target)
    usable = [imported, bool(setup.target), learns, learns, not setup.tabular, True]
    possible = [name for name, can in zip(_NEEDS, usable, strict=True) if can]
    for name in asked:
        if name not in possible:
            raise InputError("--method", "", f"{name} needs {_NEEDS[name]}", suggest("", possible))
    if asked and "imported" not in asked:
        refuse_given('unless --method names "imported"', "scores")
    return list(dict.fromkeys([*(asked or (["imported"] if imported else possible)), "random"]))


def open_learner(data: Data, setup: Setup, seed: int) -> Learner | None:
    if setup.target:
        return LinearLearner(data, setup)
    if not setup.model:
        return None
    require_extra("torch", "torch", "transformers", "peft")
    from proofglass.market.solve.language import LanguageLearner

    return LanguageLearner(data, setup, seed)


def reopen_learner(valued: Run, data: Data, setup: Setup) -> Learner:
    """Return the model of an earlier valuation, to retrain."""
    learner = open_learner(data, setup, valued.seed)
    if learner is None:
        mend = "Value the data again with --model or --target"
        raise InputError(valued.folder, "", "this valuation names no model to retrain", mend)
    for name, now in learner.identity.items():
        if now.sha256 != valued.inputs[name].sha256:
            raise InputError(
                now.name, "", "the weights have changed since the valuation", "Value the data again"
            )
    return learner


def use_cache(learner: Learner | None, folder: Path) -> None:
    if learner is not None and not isinstance(learner, LinearLearner):
        folder.mkdir(parents=True, exist_ok=True)
        learner.cache = folder


def imported_scores(table: Table, data: Data) -> np.ndarray:
    """Return another tool's scores in the order of the pool."""
    rows = known_labels(table, "id", data.ids, data.tables["pool"].name)
    refuse_repeats(table, "id", rows)
    scores = np.full(len(data.ids), np.nan)
    scores[rows] = table.numbers("score")
    if len(missing := np.flatnonzero(np.isnan(scores))):
        problem = f"{len(missing):,} examples have no score, such as {shown(data.ids[missing[0]])}"
        raise InputError(table.name, "", problem, "Score every example of the pool")
    return scores


def score(
    data: Data, learner: Learner | None, methods: Sequence[str], imported: np.ndarray | None, seed: int
) -> Scores:
    flags, copy_of = find_copies(data)
    counted = np.flatnonzero(np.array(flags) == "")
    shape = (len(data.sellers), len(flags))
    members = sparse.csr_array((np.ones(len(counted), np.float32), (data.owner[counted], counted)), shape)
    examples, by_target = {}, {}
    if learner is not None and (wanted := [name for name in methods if name in GRADIENT_METHODS]):
        pool, targets = learner.gradients("pool"), learner.gradients("validation")
        for name in wanted:
            directions = _directions(name, learner, pool, targets).astype(pool.dtype)
            examples[name] = np.asarray(pool @ directions.mean(axis=0), float)
            if name == methods[0]:
                by_target[name] = np.asarray((members @ pool) @ directions.T, float)
    if "bm25" in methods:
        index, queries = BM25(data.parts["pool"].texts), data.parts["validation"].texts
        examples["bm25"], by_target["bm25"] = np.zeros(len(flags)), np.zeros((shape[0], len(queries)))
        for column, query in enumerate(queries):
            matches = index.scores(query)
            examples["bm25"] += matches / len(queries)
            by_target["bm25"][:, column] = members @ matches
    if imported is not None:
        examples["imported"] = imported
    examples["random"] = np.random.default_rng(seed).standard_normal(len(flags))
    return Scores(flags, copy_of, {name: examples[name] for name in methods}, by_target.get(methods[0]))


def _directions(method: str, learner: Learner, pool: np.ndarray, targets: np.ndarray) -> np.ndarray:
    if method == "inner-product":
        return np.asarray(targets)
    if not isinstance(learner, LinearLearner):
        return datainf(targets, pool, learner.widths)
    if method == "influence":
        return learner.solve(targets)
    return datainf(targets, learner.gradients("base"), learner.widths)
