"""A large graph beside networkx, counterfactuals beside DoWhy, and the coverage of the intervals.

pip install dowhy; python -m benchmarks.causal_questions
"""

import sys
import tempfile
from pathlib import Path

import networkx as nx
import numpy as np

import proofglass
from benchmarks.timing import timed
from proofglass import causal
from proofglass.causal.demo import GRAPH, simulate
from proofglass.causal.inputs.formats import from_text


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


if __name__ == "__main__":
    PARTS = {"graph": large_graph, "counterfactuals": counterfactuals}
    for part in sys.argv[1:] or PARTS:
        PARTS[part]()
