"""Checking the tests of a graph's independences, row by row."""

import networkx
import numpy as np
import pandas as pd
from scipy import stats

from proofglass.causal.model.concepts import Concept, Floats
from proofglass.causal.model.graph import Graph
from proofglass.causal.model.independence import knots_of
from proofglass.causal.model.stored import Independence
from proofglass.core.agreement import agree
from proofglass.core.verification import Verifier


def check_tests(
    verifier: Verifier, graph: Graph, tests: list[Independence], concepts: list[Concept], values: Floats
) -> None:
    levels = {concept.name: concept.levels for concept in concepts}
    rows = pd.DataFrame(
        {
            c.name: np.where(c.is_empty(column), np.nan, column)
            for c, column in zip(concepts, values.T, strict=True)
        }
    )

    def p_value(names: list[str]) -> float:
        if (full := rows[names].dropna()).empty:
            return 1.0
        return _by_strata(full, names) if all(map(levels.get, names)) else _by_regression(full, names, levels)

    raw = [p_value([test.first, test.second, *test.given]) for test in tests]
    for test, p in zip(tests, raw, strict=True):
        # Holm's rule: the k-th least of n counts n - k + 1 times, and never less than those before it.
        adjusted = min(max(other * sum(later >= other for later in raw) for other in raw if other <= p), 1)
        verifier.require(
            agree(adjusted, test.p, 1e-6), f"The test of {test.first} and {test.second} is wrong."
        )
    check_decisions(verifier, graph, tests)


def check_decisions(verifier: Verifier, graph: Graph, tests: list[Independence]) -> None:
    """Each test must be of an independence that the graph implies, and be decided at 5%."""
    dag = networkx.DiGraph(graph.edges)
    dag.add_nodes_from(graph.nodes)
    dag.add_edges_from((pair, node) for pair in graph.confounded for node in pair)
    for test in tests:
        is_implied = networkx.is_d_separator(dag, test.first, test.second, set(test.given))
        holds = is_implied and test.rejected == (test.p < 0.05)
        verifier.require(holds, f"The test of {test.first} and {test.second} is misjudged.")


def _by_strata(rows: pd.DataFrame, names: list[str]) -> float:
    first, second, *given = names
    statistic = freedom = 0.0
    for _, stratum in rows.groupby(given) if given else [((), rows)]:
        a, b = (np.unique(stratum[name], return_inverse=True)[1] for name in (first, second))
        found = stats.chi2_contingency(stats.contingency.crosstab(a, b).count, correction=False)
        statistic += found.statistic * (len(stratum) - 1) / len(stratum)
        freedom += found.dof
    return float(stats.chi2.sf(statistic, freedom)) if freedom else 1.0


def _by_regression(rows: pd.DataFrame, names: list[str], levels: dict[str, tuple[str, ...] | None]) -> float:
    """The score test that the products of the two columns' residuals have mean zero."""

    def columns(name: str) -> np.ndarray:
        own = levels[name]
        return (
            rows[[name]].to_numpy()
            if own is None
            else 1.0 * (rows[[name]].to_numpy() == np.arange(1, len(own)))
        )

    numbers = (rows[name].to_numpy() for name in names[2:] if levels[name] is None)
    hinges = [(number - knot).clip(0) for number in numbers for knot in knots_of(number)]
    given = np.column_stack([np.ones(len(rows)), *map(columns, names[2:]), *hinges])
    first, second = (own - given @ np.linalg.lstsq(given, own)[0] for own in map(columns, names[:2]))
    products = np.einsum("ri,rj->rij", first, second).reshape(len(rows), -1).round(12)
    if not products.any():
        return 1.0
    statistic = (products @ np.linalg.lstsq(products, np.ones(len(rows)))[0]).sum()
    return float(stats.chi2.sf(statistic, np.linalg.matrix_rank(products)))
