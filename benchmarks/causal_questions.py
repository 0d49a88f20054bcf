"""A large graph beside networkx, counterfactuals beside DoWhy, and the demo's digits on a pretrained backbone.

pip install dowhy; python -m benchmarks.causal_questions [graph] [counterfactuals] [cohort] [backbone]
"""

import sys
import tempfile
from pathlib import Path

import networkx as nx
import numpy as np

import proofglass
from benchmarks import cohorts
from benchmarks.timing import timed
from proofglass import causal
from proofglass.causal.demo import GRAPH, draw, simulate
from proofglass.causal.inputs.formats import from_text
from proofglass.causal.inputs.sample import held_out


def large_graph():
    rng = np.random.default_rng(0)
    graph = nx.DiGraph((f"n{a}", f"n{b}") for b in range(1, 10_000) for a in rng.integers(b, size=3))
    features = [f"n{k}" for k in range(5000, 10_000, 25)]
    with tempfile.TemporaryDirectory() as folder:
        for suffix, write, read in (
            ("gml", nx.write_gml, nx.read_gml),
            ("txt", nx.write_edgelist, lambda path: nx.read_edgelist(path, create_using=nx.DiGraph)),
        ):
            write(graph, path := Path(folder, f"graph.{suffix}"))
            theirs, _ = timed(lambda read=read, path=path: read(path), 3)
            ours, run = timed(lambda path=path: causal.check(path, intervene=["n40"], features=features), 3)
            assert proofglass.verify(run).ok
            print(
                f"10,000 nodes as {suffix}: check {ours:.2f} s, networkx load {theirs:.2f} s: {ours / theirs:.1f}x"
            )


def counterfactuals():
    """DoWhy has no counterfactuals for categories, so it samples the intervention from each observed row."""
    from dowhy import gcm

    gcm.config.disable_progress_bars()
    training, rows = simulate(10_000, 0), simulate(100_000, 1)
    model = causal.fit(from_text(GRAPH, "text"), training, target="label", intervene=["digit"])
    ours, run = timed(lambda: causal.ask(model, rows, set={"digit": 1}), 3)
    edges = [("digit", "bar"), ("digit", "colour"), *((name, "label") for name in ("digit", "bar", "colour"))]
    scm = gcm.ProbabilisticCausalModel(nx.DiGraph(edges))
    scm.set_causal_mechanism("digit", gcm.EmpiricalDistribution())
    for node in ("bar", "colour", "label"):
        scm.set_causal_mechanism(node, gcm.ClassifierFCM(gcm.ml.create_logistic_regression_classifier()))
    gcm.fit(scm, training.astype(str))
    for draws in (1, 1000):
        batch = rows[: 100_000 // draws].astype(str)
        batch = batch.loc[batch.index.repeat(draws)]
        theirs, _ = timed(
            lambda b=batch: gcm.interventional_samples(scm, {"digit": lambda _: "1"}, observed_data=b)
        )
        print(
            f"100,000 rows: {ours:.2f} s; DoWhy at {draws} draws a row: {theirs * draws / ours:,.0f}x ours per row"
        )
    assert run.claim("counterfactual").status == "measured"


def cohort():
    """Nearly every patient is one of a kind here, so no answer is shared. DoWhy chooses its own mechanism too."""
    from dowhy import gcm

    gcm.config.disable_progress_bars()
    gcm.util.general.set_random_seed(0)
    patients, setting, _, truth = cohorts.simulate(cohorts.Kind(5000, curved=True, interacting=True), 2027)
    graph = from_text(cohorts.GRAPH, "text")
    fitting, model = timed(lambda: causal.fit(graph, patients, target="died", intervene=["drug"]))
    asking, run = timed(lambda: causal.ask(model, patients, set=setting), 3)
    typed, scm = (
        patients.astype({"drug": str, "died": str}),
        gcm.ProbabilisticCausalModel(nx.DiGraph(graph.edges)),
    )
    choosing, _ = timed(lambda: (gcm.auto.assign_causal_mechanisms(scm, typed), gcm.fit(scm, typed)))
    batch = typed.loc[typed.index.repeat(200)]
    drawing, drawn = timed(
        lambda: gcm.interventional_samples(scm, {"drug": lambda _: "1"}, observed_data=batch)
    )
    ours, theirs = (
        run.table("rows").counterfactual,
        (drawn.died == "1").to_numpy().reshape(-1, 200).mean(axis=1),
    )
    known = ours.notna().to_numpy()
    for name, found, fit, ask in (
        ("ours", ours, fitting, asking),
        ("DoWhy at 200 draws a row", theirs, choosing, drawing),
    ):
        error = np.abs(found - truth)[known].mean()
        print(
            f"5,000 patients, {name}: fit {fit:.2f} s, ask {ask:.2f} s, a patient's risk is off by {error:.3f}"
        )


def backbone(name="microsoft/resnet-18", count=3000, seed=1):
    """Held-out images show handwriting that no training image does."""
    rows, truth, held = simulate(count, seed), simulate(count, seed, digit=1), held_out(count, 0.2, seed)
    with tempfile.TemporaryDirectory() as folder:
        for file, own in (("images", rows), ("true_images", truth)):
            images = draw(own, seed, slice(200, None))
            images[held] = draw(own, seed, slice(200))[held]
            np.save(f"{folder}/{file}.npy", images)
        run = causal.fit(
            from_text(GRAPH, "text"),
            rows,
            target="label",
            intervene=["digit"],
            compare=[["digit", "bar"], ["digit"]],
            images=f"{folder}/images.npy",
            backbone=name,
            truth=truth,
            truth_images=f"{folder}/true_images.npy",
            set={"digit": 1},
            seed=seed,
        )
    for claim in run.claims:
        if claim.id.startswith(("extractor/", "accuracy/", "counterfactual_error/", "black_box/")):
            print(f"{claim.id}: {claim.value:.3f} ({claim.interval[0]:.3f} to {claim.interval[1]:.3f})")


if __name__ == "__main__":
    PARTS = {"graph": large_graph, "counterfactuals": counterfactuals, "cohort": cohort, "backbone": backbone}
    for part in sys.argv[1:] or PARTS:
        PARTS[part]()
