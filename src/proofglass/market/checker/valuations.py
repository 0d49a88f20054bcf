"""Re-checking scores and retrainings, by computing them all again with no cache.

Arithmetic differs between machines, so the stored numbers need only be near the new ones. The claims must then
follow from the stored numbers.
"""

import tempfile
from dataclasses import replace
from pathlib import Path

import numpy as np
import pyarrow.parquet as pq

from proofglass.core.run import Run
from proofglass.core.tables import read_table
from proofglass.core.verification import Refuted, Unavailable, Verifier
from proofglass.market.checker.comparing import compare, near
from proofglass.market.valuation import scoring, validating, valuing, verdict
from proofglass.market.valuation.examples import Data, read_data
from proofglass.market.valuation.setup import Setup
from proofglass.models.reopening import reopening, require_hash


def check_value(run: Run, verifier: Verifier) -> None:
    data, learner, share = _reopen(run, verifier, run.seed)
    imported = None
    if "scores" in run.inputs:
        imported = scoring.imported_scores(read_table(verifier.input("scores"), expect=["id", "score"]), data)
    with tempfile.TemporaryDirectory(prefix="proofglass-") as folder:
        scoring.use_cache(learner, Path(folder))
        fresh = scoring.score(data, learner, run.settings["methods"], imported, run.seed)
    stored = {name: run.arrow("examples")[name].to_numpy() for name in fresh.examples}
    for name, scores in fresh.examples.items():
        verifier.require(near(scores, stored[name], share), f"The {name} scores are not what the data gives.")
    by_target = None
    if fresh.by_target is not None:
        by_target = np.load(run.path(valuing.BY_TARGET), allow_pickle=False)
        verifier.require(
            near(fresh.by_target, by_target, share), "The scores by validation example are wrong."
        )
    compare(
        run,
        verifier,
        valuing.describe(data, replace(fresh, examples=stored, by_target=by_target)),
        exact=False,
    )


def check_validate(run: Run, verifier: Verifier) -> None:
    data, learner, share = _reopen(run, verifier, run.settings["valuation_seed"])
    if learner is None:
        raise Refuted("The run names no model to retrain.")
    scores, plan = pq.read_table(verifier.input("scores")), validating.Plan(**run.settings["plan"])
    drawn = plan.draw(validating.sellers_with_data(data, scores), run.seed)
    with tempfile.TemporaryDirectory(prefix="proofglass-") as folder:
        fresh = validating.retrain(data, learner, scores, drawn, plan, run.seed, Path(folder))
    stored = run.arrow("retrainings")["loss"].to_numpy()
    agree = near(fresh[:1], stored[:1], share) and near(fresh[0] - fresh[1:], stored[0] - stored[1:], share)
    verifier.require(agree, "Retraining again does not give the stored test losses.")
    compare(
        run,
        verifier,
        verdict.describe(data, scores, run.settings["methods"], drawn, stored, run.seed),
        exact=False,
    )


def _reopen(run: Run, verifier: Verifier, seed: int) -> tuple[Data, scoring.Learner | None, float]:
    """Return the data, the model, and the share of their scale by which recomputed numbers may differ."""
    moved = {name: verifier.reference(name) for name in ("model", "adapter") if name in run.inputs}
    setup = Setup.stored(run.settings, **moved)
    roles = [role for role in (*validating.ROLES, "test") if role in run.inputs]
    data = read_data({role: verifier.input(role) for role in roles}, setup)
    if verifier.older and (fault := data.misread_earlier(test=True)):
        raise Unavailable(f"The release that made this run {fault}. Value the data again.")
    with reopening(**moved):
        learner = scoring.open_learner(data, setup, seed)
    for name, now in learner.identity.items() if learner else ():
        require_hash(name, now.sha256, run.inputs[name].sha256)
    return data, learner, 1e-4 if not setup.model else 0.05 if setup.dtype == "bfloat16" else 0.005
