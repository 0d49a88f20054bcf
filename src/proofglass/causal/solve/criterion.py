"""The graphical criterion: a model answers "had W been different" iff it reads no descendant of W outside W."""

import heapq
from collections.abc import Collection, Sequence

from proofglass.causal.model.evidence import Answerable, Verdict, Verdicts
from proofglass.causal.model.graph import Graph, reached
from proofglass.causal.solve.witness import witness

_MOST_EDGES = 20


def examine(
    graph: Graph, queries: list[list[str]], features: list[str], raw_input: bool, most: int
) -> Answerable:
    """Return the verdicts, the `most` smallest queries that are supported, and the edges that would overturn a pass."""
    verdicts = decide(graph, queries, features, raw_input=raw_input)
    listed, complete = ([], True) if raw_input else supported(graph, features, most)
    passing = (verdict.query for verdict in verdicts.each if verdict.interpretable)
    return Answerable(
        verdicts=verdicts,
        possibly_allowed=maximal(graph, queries, surely=False),
        supported=listed,
        complete=complete,
        overturning=[edge for query in passing for edge in overturning(graph, query, features, _MOST_EDGES)],
    )


def decide(
    graph: Graph, queries: list[list[str]], features: list[str], *, raw_input: bool = False
) -> Verdicts:
    each = [
        Verdict(query, False, query[:1]) if raw_input else judge(graph, query, features) for query in queries
    ]
    witnesses = [witness(verdict.query, verdict.path) for verdict in each if verdict.interpretable is False]
    return Verdicts(graph, features, each, witnesses, maximal(graph, queries))


def judge(graph: Graph, query: list[str], features: Collection[str]) -> Verdict:
    others = set(features) - set(query)
    for neighbours, answer in ((graph.children, False), (graph.possible_children, None)):
        came_from = reached(neighbours, query)
        node, path = next((node for node in came_from if node in others), None), []
        while node is not None:
            path.append(node)
            node = came_from[node]
        if path:
            return Verdict(query, answer, path[::-1])
    return Verdict(query, True, [])


def maximal(graph: Graph, queries: Sequence[list[str]], *, surely: bool = True) -> list[str]:
    """Return the one largest admissible feature set. Unless `surely`, undirected edges are left out of account."""
    neighbours = graph.possible_children if surely else graph.children
    barred = {
        node for query in queries for node, source in reached(neighbours, query).items() if source is not None
    }
    return [node for node in graph.observed if node not in barred]


def supported(graph: Graph, features: Collection[str], most: int) -> tuple[list[list[str]], bool]:
    """Return the smallest queries that the features support, and whether those are all.

    A node must be set together with the features that descend from it, and the queries are the unions of such sets.
    """
    bit = {node: 1 << k for k, node in enumerate(graph.observed)}
    read, below = sum(bit[node] for node in features), dict.fromkeys(graph.nodes, 0)
    changed = True
    while changed:
        changed = False
        for node in reversed(graph.order):
            mask = below[node]
            for child in graph.possible_children[node]:
                mask |= below[child] | (bit.get(child, 0) & read)
            # With every edge directed, one pass in this order is enough.
            changed |= graph.has_undecided_edges and mask != below[node]
            below[node] = mask
    closures = {bit[node] | below[node] for node in graph.observed}
    heap = heapq.nsmallest(most + 1, ((mask.bit_count(), mask) for mask in closures))
    parts, found = [mask for _, mask in heap], list[int]()
    seen = set(parts)
    while heap and len(found) < most:
        _, mask = heapq.heappop(heap)
        found.append(mask)
        for union in {mask | part for part in parts} - seen:
            seen.add(union)
            heapq.heappush(heap, (union.bit_count(), union))
    return [_names(graph.observed, mask) for mask in found], not heap


def _names(nodes: list[str], mask: int) -> list[str]:
    names = []
    while mask:
        names.append(nodes[(mask & -mask).bit_length() - 1])
        mask &= mask - 1
    return names


def overturning(
    graph: Graph, query: list[str], features: Collection[str], most: int
) -> list[tuple[str, str]]:
    """Return some edges, any one of which would make a passing query fail if the graph lacks it wrongly."""
    upstream, edges = reached(graph.parents, [node for node in features if node not in query]), []
    for start in list(reached(graph.children, query))[:most]:
        ancestors = reached(graph.parents, [start])
        edges += [(start, end) for end in upstream if end not in ancestors][:most]
        if len(edges) >= most:
            break
    return edges[:most]
