import itertools

import numpy as np
from scipy import special

from benchmarks.coverage import Case, covers
from proofglass.causal.model import independence
from proofglass.causal.model.classifier import probabilities, rows_behind, uncertainty
from proofglass.causal.model.closed_form import Belief, answer
from proofglass.causal.model.concepts import Concept
from proofglass.causal.model.counts import RowCounts
from proofglass.causal.model.graph import Graph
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


def what_if(kind, rows, concepts, rate, effect, asked):
    cases = np.array(list(itertools.product((0.0, 1.0), repeat=concepts)))[:asked]

    def trial(generator):
        names, training, chance = cohort(generator, rows, concepts, rate, effect)
        model = train(Graph(tuple(names), (), undirected=(("c0", "c1"),)), training, [names], kind, 0)
        belief = Belief.observed(names, cases)
        changed = belief.values(names, {"c0": 1})
        estimates = probabilities(model, model.classifiers[0], changed)[:, 1]
        columns, interval = answer(
            belief, estimates, rows_behind(model, changed), 20, uncertainty(model, changed, 1)
        )
        known = columns["status"] == "measured"
        return covers(interval, (belief.weights @ chance(changed))[known].mean()) if interval else None

    return trial


def implied(rows, rate, levels):
    def trial(generator):
        names, training, _ = cohort(generator, rows, 4, rate, 1, levels)
        graph = Graph((*names, "y"), (("c0", "y"), ("c2", "y"), ("c0", "c1")))
        return any(test.rejected for test in independence.run_tests(graph, training))

    return trial


CASES = [
    Case("What-if, from a table", "1,000 rows, 3 concepts", what_if("table", 1000, 3, 0.2, 0.7, 8)),
    Case(
        "What-if, from a table",
        "3,000 rows, 6 concepts, an outcome of 1%",
        what_if("table", 3000, 6, 0.01, 0, 64),
    ),
    Case("What-if, from a table", "One case, on about 25 rows, 3%", what_if("table", 200, 3, 0.03, 0, 1)),
    Case("What-if, logistic", "1,000 rows, 3 concepts", what_if("logistic", 1000, 3, 0.2, 0.7, 8)),
    Case(
        "What-if, logistic",
        "400 rows, 4 concepts, an outcome of 1%",
        what_if("logistic", 400, 4, 0.01, 0.3, 16),
    ),
    Case("What-if, logistic", "One case, 400 rows, 1%", what_if("logistic", 400, 4, 0.01, 0.3, 1)),
    Case("A graph's independences", "1,000 rows", implied(1000, 0.2, BINARY), is_test=True),
    Case("A graph's independences", "100 rows, an outcome of 2%", implied(100, 0.02, BINARY), is_test=True),
    Case("A graph's independences", "100 rows of numbers", implied(100, 0.1, None), is_test=True),
]
