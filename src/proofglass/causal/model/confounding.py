"""Whether a change in the prediction is also an effect on the outcome: the back-door criterion."""

from collections.abc import Collection

from proofglass.causal.model.graph import Graph

HIDDEN = "a hidden common cause"


def back_door(graph: Graph, query: Collection[str], outcome: str, given: Collection[str]) -> list[str] | None:
    """Return what lies on a path that links the query to the outcome other than by its effects, if any is open."""
    import networkx

    dag = networkx.DiGraph((cause, effect) for cause, effect in graph.edges if cause not in query)
    dag.add_nodes_from(graph.nodes)
    dag.add_edges_from((pair, node) for pair in graph.confounded for node in pair)
    ends = {*query, outcome, *given}
    moral = networkx.moral_graph(dag.subgraph(ends.union(*(networkx.ancestors(dag, node) for node in ends))))
    # The order of the nodes decides among equal paths, and must not be that of a set.
    links = networkx.Graph(sorted((sorted(edge, key=str) for edge in moral.edges), key=str))
    links.remove_nodes_from(set(given) - set(query))
    paths = networkx.shortest_path(links, outcome) if outcome in links else {}
    if path := min((paths[node] for node in query if node in paths), key=len, default=None):
        return list(dict.fromkeys(node if isinstance(node, str) else HIDDEN for node in path[-2:0:-1]))
    return None
