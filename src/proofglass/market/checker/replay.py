"""Re-checking scores and retrainings, by computing them all again with no cache.

Arithmetic differs between machines, so the stored numbers need only be near the new ones. The claims must then
follow from the stored numbers.
"""

import tempfile
from dataclasses import replace
from pathlib import Path

import numpy as np
import pyarrow.parquet as pq

from proofglass.core.agreement import agree
from proofglass.core.findings import Findings
from proofglass.core.run import Run
from proofglass.core.tables import read_table
from proofglass.core.verification import Refuted, Unavailable, Verifier
from proofglass.market.checker import copies
from proofglass.market.findings.validate import of_retrainings
from proofglass.market.findings.value import of_scores
from proofglass.market.inputs.examples import Data, read_data
from proofglass.market.inputs.market import Market
from proofglass.market.inputs.payroll import Shares
from proofglass.market.inputs.runs import ROLES
from proofglass.market.model.outcome import Trail
from proofglass.market.model.scores import BY_TARGET, CONTROLS, TEST_LOSSES, Copies, stored_credit
from proofglass.market.options import Schedule, Setup
from proofglass.market.solve import retraining, scoring
from proofglass.market.solve.copies import find_copies, unseen_tests
from proofglass.market.solve.rounds import settle
from proofglass.models.reopening import reopening, require_hash

_CORRECTED = "The method has been corrected since this run"


def valuation(run: Run, verifier: Verifier) -> Findings:
    data, learner, share = _reopen(run, verifier, run.seed)
    imported = None
    if "scores" in run.inputs:
        imported = scoring.imported_scores(read_table(verifier.input("scores"), expect=["id", "score"]), data)
    with tempfile.TemporaryDirectory(prefix="proofglass-") as folder:
        scoring.use_cache(learner, Path(folder))
        fresh = scoring.score(
            data, _copies(run, verifier, data), learner, run.settings["methods"], imported, run.seed
        )
    stored = {name: run.arrow("examples")[name].to_numpy() for name in fresh.examples}
    for name, scores in fresh.examples.items():
        verifier.require(
            _near(scores, stored[name], share), f"The {name} scores are not what the data gives."
        )
    by_target = dict(fresh.by_target)
    for file, (name, scores) in zip(BY_TARGET, fresh.by_target.items(), strict=False):
        by_target[name] = np.load(run.path(file), allow_pickle=False)
        verifier.require(_near(scores, by_target[name], share), "The scores by validation example are wrong.")
    if not by_target:
        _check_extremes(run, verifier, fresh.copies.credit)
    return of_scores(data, replace(fresh, examples=stored, by_target=by_target), getattr(learner, "cut", 0))


def _copies(run: Run, verifier: Verifier, data: Data) -> Copies:
    found, (flags, credit) = find_copies(data), copies.Search(data).flags_and_credit()
    verifier.require(
        found.flags == flags and agree(found.credit, credit),
        "Other examples are copies than those that are flagged.",
    )
    table = run.arrow("examples")
    stored = Copies(table["flag"].to_pylist(), table["copy_of"].to_pylist(), stored_credit(table))
    if verifier.older and (stored.flags != flags or not agree(stored.credit, credit)):
        counts = [claim.id for claim in run.claims if claim.id.startswith(("counted", "copies/"))]
        verifier.skip(f"{_CORRECTED}, which took other examples for copies.", counts)
        return stored
    return found


def _check_extremes(run: Run, verifier: Verifier, credit: np.ndarray) -> None:
    method, totals = run.settings["methods"][0], dict[str, float]()
    for example, part in zip(
        run.arrow("examples").select(["seller", method]).to_pylist(), credit, strict=True
    ):
        totals[example["seller"]] = totals.get(example["seller"], 0.0) + example[method] * part
    stated = [run.claim(f"score/{end}").value for end in ("lowest", "highest")]
    is_right = agree([min(totals.values()), max(totals.values())], stated)
    verifier.require(is_right, "The sellers' scores add up to other extremes.")


def validation(run: Run, verifier: Verifier) -> Findings:
    data, learner, share = _reopen(run, verifier, run.settings["valuation_seed"])
    if learner is None:
        raise Refuted("The run names no model to retrain.")
    tested, count = unseen_tests(data), len(data.parts["test"])
    search, methods = copies.Search(data), run.settings["methods"]
    left_out = {row for role in data.parts if role != "test" for row in search.copied("test", role)}
    verifier.require(sorted([*tested, *left_out]) == list(range(count)), "Other test examples are copies.")
    if verifier.older and left_out:
        raise Unavailable(
            f"{_CORRECTED}, which was tested on {len(left_out):,} examples"
            " of the validation set, the pool or the base data. Validate again."
        )
    scores, plan = pq.read_table(verifier.input("scores")), Schedule(**run.settings["plan"])
    drawn = retraining.draw_subsets(plan, retraining.sellers_with_data(data, scores), run.seed)
    with tempfile.TemporaryDirectory(prefix="proofglass-") as folder:
        fresh = retraining.retrain(
            data, learner, scores, methods[0], drawn, tested, plan, run.seed, Path(folder)
        )
    if verifier.older:  # It kept only each retraining's mean.
        losses, means = fresh.copy(), run.arrow("retrainings")["loss"].to_numpy()
        losses[CONTROLS:] += (means - fresh[CONTROLS:].mean(axis=1))[:, None]
    else:
        losses = np.load(run.path(TEST_LOSSES), allow_pickle=False)
    before, gains = slice(CONTROLS + 1), [own[CONTROLS] - own[CONTROLS + 1 :] for own in (fresh, losses)]
    verifier.require(
        _near(fresh[before], losses[before], share)
        and _near(gains[0], gains[1], share)
        and _near(gains[0].mean(axis=1), gains[1].mean(axis=1), share),
        "Retraining again does not give the stored test losses.",
    )
    shares = Shares.read(verifier.input("shares")) if "shares" in run.inputs else None
    return of_retrainings(data, scores, methods, drawn, losses, run.seed, shares)


def _near(ours: np.ndarray, theirs: np.ndarray, share: float) -> bool:
    """Whether no entry is off by more than a share of the largest, since scores have no unit."""
    scale = np.abs(ours).max() or 1.0
    return ours.shape == theirs.shape and agree(np.abs(ours - theirs).max() / scale, 0.0, share)


def _reopen(run: Run, verifier: Verifier, seed: int) -> tuple[Data, scoring.Learner | None, float]:
    """Return the data, the model, and the share of their scale by which recomputed numbers may differ."""
    moved = {name: verifier.reference(name) for name in ("model", "adapter") if name in run.inputs}
    setup = Setup.stored(run.settings, **moved)
    roles = [role for role in (*ROLES, "test") if role in run.inputs]
    data = read_data({role: verifier.input(role) for role in roles}, setup)
    if verifier.older and (fault := data.misread_earlier(test=True)):
        raise Unavailable(f"The release that made this run {fault}. Value the data again.")
    if verifier.older and setup.model and not setup.target:
        raise Unavailable(f"{_CORRECTED}, which warmed the model up too little. Value the data again.")
    with reopening(**moved):
        learner = scoring.open_learner(data, setup, seed)
    for name, now in learner.identity.items() if learner else ():
        require_hash(name, now.sha256, run.inputs[name].sha256)
    return data, learner, 1e-4 if not setup.model else 0.05 if setup.dtype == "bfloat16" else 0.005


def search(market: Market, rounds: int) -> Trail:
    return settle(market, rounds).trail
