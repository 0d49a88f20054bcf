import itertools
from functools import cache, partial

import numpy as np
import pandas as pd
from scipy import special

from benchmarks import cohorts
from benchmarks.coverage import Case, covers
from proofglass import causal
from proofglass.causal.model import closed_form, independence
from proofglass.causal.model.classifier import probabilities
from proofglass.causal.model.closed_form import Belief
from proofglass.causal.model.concepts import Concept
from proofglass.causal.model.counts import RowCounts
from proofglass.causal.model.graph import Graph
from proofglass.causal.model.scores import scores
from proofglass.causal.solve.fitting import train

BINARY = ("0", "1")


def cohort(generator, rows, concepts, rate, effect, levels=BINARY):
    """Independent concepts, and an outcome whose log odds rise by `effect` with every second one."""
    names = [f"c{k}" for k in range(concepts)]
    values = generator.normal(size=(rows, concepts))
    values = values if levels is None else 1.0 * (values > 0)

    def chance(values):
        return special.expit(special.logit(rate) + effect * values[:, ::2].sum(axis=1))

    labels = (generator.random(rows) < chance(values)).astype(int)
    training = RowCounts.of(Concept("y", BINARY), [Concept(name, levels) for name in names], values, labels)
    return names, training, chance


def what_if(kind, rows, concepts, rate, effect, asked, change=False):
    cases = np.array(list(itertools.product((0.0, 1.0), repeat=concepts)))[:asked]

    def trial(generator):
        names, training, chance = cohort(generator, rows, concepts, rate, effect)
        model = train(Graph(tuple(names), (), undirected=(("c0", "c1"),)), training, [names], ["c0"], kind)
        belief = Belief.observed(names, cases)
        predict = partial(probabilities, model.classifiers[0])
        columns, means = closed_form.what_if(model, belief, {"c0": 1}, 1, 20, predict)
        known = columns["status"] == "measured"
        now, then = (belief.weights @ chance(belief.values(names, setting)) for setting in ({}, {"c0": 1}))
        if means is None:
            return None
        return (
            covers(means.change, (then - now)[known].mean())
            if change
            else covers(means.counterfactual, then[known].mean())
        )

    return trial


def implied(rows, rate, levels):
    def trial(generator):
        names, training, _ = cohort(generator, rows, 4, rate, 1, levels)
        graph = Graph((*names, "y"), (("c0", "y"), ("c2", "y"), ("c0", "c1")))
        return any(test.rejected for test in independence.run_tests(graph, training))

    return trial


def behind_a_common_cause(coded):
    """Two concepts follow one number in the same way, along a curve or code by code, and are otherwise independent."""

    def trial(generator):
        cause = generator.integers(12, size=2000) if coded else generator.normal(size=2000)
        shared = generator.normal(size=12)[cause] if coded else 0.5 * cause**2
        age, drug = shared + generator.normal(size=2000), generator.random(2000) < special.expit(shared)
        concepts = [Concept("cause", None), Concept("age", None), Concept("drug", BINARY)]
        graph = Graph(("cause", "age", "drug"), (("cause", "age"), ("cause", "drug")))
        return independence.tested(graph, concepts, np.column_stack([cause, age, drug]), np.ones(2000))[
            0
        ].rejected

    return trial


def on_cohorts(kind, of):
    def trial(generator):
        found = cohorts.drawn(kind, generator)
        return covers(*found[of]) if found else None

    return trial


def own_model(claim, rare):
    """A fixed model, which the drug moves only in a share `rare` of the patients."""

    def risk(rows):
        return 0.05 + 0.6 * rows.drug * rows.frail

    def trial(generator):
        rows = pd.DataFrame({"drug": generator.integers(2, size=200), "frail": generator.random(200) < rare})
        graph = [("drug", "y"), ("frail", "y"), ("frail", "drug")]
        run = causal.ask(risk, rows, graph=graph, features=list(rows), set={"drug": 1}, min_support=1)
        return covers(run.claim(claim), 0.3 * rare if claim == "change" else 0.05 + 0.6 * rare)

    return trial


def two_models(generator, rows, rate):
    """Return the scores of an overconfident model, and of one that lacks a feature."""
    first, second = generator.normal(size=(2, rows))
    labels = 1 * (generator.random(rows) < special.expit(special.logit(rate) + first + 0.5 * second))
    chances = (special.expit(special.logit(rate) + odds) for odds in (1.4 * (first + 0.5 * second), first))
    return [scores(np.column_stack([1 - chance, chance]), labels) for chance in chances]


@cache
def true_scores(rate):
    return [
        {name: score.estimate().value for name, score in each.items()}
        for each in two_models(np.random.default_rng(0), 500_000, rate)
    ]


def price(measure, rows, rate, paired):
    def trial(generator):
        (first, second), (one, other) = two_models(generator, rows, rate), true_scores(rate)
        if measure not in first:
            return None
        if paired:
            return covers(first[measure].minus(second[measure]), one[measure] - other[measure])
        return covers(second[measure].estimate(), other[measure])

    return trial


SMALL = [
    Case("What-if, from a table", "1,000 rows, 3 concepts", what_if("table", 1000, 3, 0.2, 0.7, 8)),
    Case(
        "What-if, from a table",
        "3,000 rows, 6 concepts, an outcome of 1%",
        what_if("table", 3000, 6, 0.01, 0, 64),
    ),
    Case("What-if, from a table", "One case, on about 25 rows, 3%", what_if("table", 200, 3, 0.03, 0, 1)),
    Case(
        "What-if change, from a table", "1,000 rows, 3 concepts", what_if("table", 1000, 3, 0.2, 0.7, 8, True)
    ),
    Case(
        "What-if change, from a table",
        "3,000 rows, 6 concepts, an outcome of 1%",
        what_if("table", 3000, 6, 0.01, 0, 64, True),
    ),
    Case("What-if, table or logistic", "400 rows, 3 concepts", what_if("auto", 400, 3, 0.2, 0.7, 8)),
    Case("What-if, logistic", "1,000 rows, 3 concepts", what_if("logistic", 1000, 3, 0.2, 0.7, 8)),
    Case(
        "What-if, logistic",
        "400 rows, 4 concepts, an outcome of 1%",
        what_if("logistic", 400, 4, 0.01, 0.3, 16),
    ),
    Case("What-if, logistic", "One case, 400 rows, 1%", what_if("logistic", 400, 4, 0.01, 0.3, 1)),
]
COHORTS = [
    Case(what, condition, on_cohorts(kind, of), seed=cohorts.SEED)
    for what, of in (
        ("What-if on a cohort", "mean"),
        ("What-if change on a cohort", "change"),
        ("What-if for one patient", "row"),
    )
    for condition, kind in cohorts.KINDS.items()
]
PRICES = [
    Case(
        name + ", paired" * paired,
        f"{rows} held-out rows, an outcome of {rate:.0%}",
        price(measure, rows, rate, paired),
    )
    for measure, name, paired in (
        ("log_loss", "Log loss", False),
        ("log_loss", "Log loss", True),
        ("auroc", "AUROC", True),
        ("calibration", "Calibration error", False),
        ("calibration", "Calibration error", True),
    )
    for rows, rate in ((600, 0.2), (200, 0.02))
]
CASES = [
    *SMALL,
    *COHORTS,
    Case("What-if, from your own model", "200 rows, of which it moves 3%", own_model("counterfactual", 0.03)),
    Case("What-if change, from your own model", "200 rows, of which it moves 3%", own_model("change", 0.03)),
    *PRICES,
    Case("A graph's independences", "1,000 rows", implied(1000, 0.2, BINARY), is_test=True),
    Case("A graph's independences", "100 rows, an outcome of 2%", implied(100, 0.02, BINARY), is_test=True),
    Case("A graph's independences", "100 rows of numbers", implied(100, 0.1, None), is_test=True),
    Case(
        "A graph's independences",
        "2,000 rows, given a U-shaped cause",
        behind_a_common_cause(False),
        is_test=True,
    ),
    Case(
        "A graph's independences",
        "2,000 rows, given 12 coded sites",
        behind_a_common_cause(True),
        is_test=True,
    ),
]
