"""Testing the independences that the graph implies, on the training rows."""

import itertools
from collections.abc import Collection, Iterable, Iterator

import numpy as np
from scipy import special

from proofglass.causal.model.classifier import design
from proofglass.causal.model.concepts import Concept, Floats
from proofglass.causal.model.counts import RowCounts, distinct
from proofglass.causal.model.graph import Graph, reached
from proofglass.causal.model.stored import Independence
from proofglass.core.intervals import holm

MOST_TESTS = 300
BEYOND_DOUBT = 0.001
"""An answer is withheld only at an adjusted p below this, so that a right graph seldom loses one."""
_MOST_KNOTS = 100
_BENDS = (0.5, 0.16, 0.84, 0.03, 0.97, 0.33, 0.67)


def implied(graph: Graph, names: list[str]) -> list[tuple[str, str, list[str]]]:
    """Return pairs of the named nodes with a least set of the others that separates them, and with their parents."""
    import networkx

    dag = networkx.DiGraph(graph.edges)
    dag.add_nodes_from(graph.nodes)
    dag.add_edges_from((pair, node) for pair in graph.confounded for node in pair)
    pairs = (
        ()
        if graph.has_undecided_edges
        else itertools.islice(itertools.combinations(names, 2), 10 * MOST_TESTS)
    )

    def separators(a: str, b: str) -> Iterator[list[str]]:
        if (least := networkx.find_minimal_d_separator(dag, a, b, restricted=set(names))) is None:
            return
        yield sorted(least)
        # A cause can act only together with another, and then shows only once that one is given.
        parents = {*dag.predecessors(a), *dag.predecessors(b)} & set(names)
        if not parents <= least and networkx.is_d_separator(dag, a, b, parents | least):
            yield sorted(parents | least)

    return list(itertools.islice(((a, b, given) for a, b in pairs for given in separators(a, b)), MOST_TESTS))


def run_tests(graph: Graph, training: RowCounts) -> list[Independence]:
    row, label = np.nonzero(training.tallies)
    rows, weights = np.column_stack([training.rows[row], label]), training.tallies[row, label]
    return tested(graph, [*training.concepts, training.target], rows, weights)


def tested(graph: Graph, concepts: list[Concept], rows: Floats, weights: Floats) -> list[Independence]:
    """Return each test with its p-value, adjusted by Holm's method so that any false alarm has a chance of 5%."""
    position = {concept.name: k for k, concept in enumerate(concepts) if concept.name in graph.observed}
    tests, p_values = implied(graph, list(position)), []
    for first, second, given in tests:
        chosen = [position[name] for name in (first, second, *given)]
        own = [concepts[k] for k in chosen]
        # An empty cell screens nothing off, so a test has the rows that fill all of its columns.
        full = ~np.any([concepts[k].is_empty(rows[:, k]) for k in chosen], axis=0)
        if not full.any():
            p_values.append(1.0)
        elif all(concept.levels for concept in own):
            p_values.append(_by_strata(rows[full][:, chosen], weights[full]))
        else:
            p_values.append(_by_regression(own, rows[full][:, chosen], weights[full]))
    return [
        Independence(first=first, second=second, given=given, p=p, rejected=p < 0.05)
        for (first, second, given), p in zip(tests, holm(p_values).tolist(), strict=True)
    ]


def refuting(
    graph: Graph, tests: Iterable[Independence], query: Collection[str], features: Collection[str]
) -> Independence | None:
    """Return the worst failed test whose missing edge could carry the query to a feature that is held fixed."""
    affected = reached(graph.children, query)
    fixed = reached(graph.parents, [node for node in features if node not in affected])
    for test in sorted((test for test in tests if test.p < BEYOND_DOUBT), key=lambda test: test.p):
        for cause, effect in itertools.permutations((test.first, test.second)):
            if cause in affected and effect in fixed and effect not in reached(graph.parents, [cause]):
                return test
    return None


def _by_strata(rows: Floats, weights: Floats) -> float:
    """Pearson's test summed over the strata, each scaled to its exact mean so that sparse ones raise no alarm."""
    kinds, stratum = distinct(rows[:, 2:])
    first, second = rows[:, :2].astype(int).T
    table = np.zeros((len(kinds), first.max() + 1, second.max() + 1))
    np.add.at(table, (stratum, first, second), weights)
    across, down, size = table.sum(axis=2), table.sum(axis=1), table.sum(axis=(1, 2))
    expected = across[:, :, None] * down[:, None] / size[:, None, None]
    cells = np.divide((table - expected) ** 2, expected, out=np.zeros_like(table), where=expected > 0)
    freedom = ((np.count_nonzero(across, axis=1) - 1) * (np.count_nonzero(down, axis=1) - 1)).sum()
    return float(special.chdtrc(freedom, cells.sum(axis=(1, 2)) @ (1 - 1 / size))) if freedom else 1.0


def knots_of(column: Floats) -> Floats:
    """Return where a given number may bend: at each of a few values, or else at quantiles, as the rows allow."""
    if len(values := np.unique(column)) <= min(_MOST_KNOTS, len(column) / 20):
        return values[1:-1]
    count = min(len(column) // 200, len(_BENDS))
    return np.quantile(column, _BENDS[:count])


def _bends(column: Floats) -> Floats:
    return np.abs(column[:, None] - knots_of(column))


def _by_regression(concepts: list[Concept], rows: Floats, weights: Floats) -> float:
    """Test whether the two columns' residuals, after an additive fit on the rest, have a product of mean zero."""
    rows = rows.repeat(weights.astype(int), axis=0)
    bends = (
        _bends(column) for concept, column in zip(concepts[2:], rows.T[2:], strict=True) if not concept.levels
    )
    given = np.hstack([design(concepts[2:], rows[:, 2:]), *bends])
    ends = [design([concepts[k]], rows[:, [k]])[:, 1 + bool(concepts[k].levels) :] for k in (0, 1)]
    first, second = (end - given @ np.linalg.lstsq(given, end)[0] for end in ends)
    products = (first[:, :, None] * second[:, None]).reshape(len(rows), -1).round(12)
    freedom = np.linalg.matrix_rank(products) if products.any() else 0
    if not freedom:
        return 1.0
    explained = products @ np.linalg.lstsq(products, np.ones(len(rows)))[0]
    return float(special.chdtrc(freedom, explained.sum()))
