"""Checking verdicts on a graph, and the lists of `causal check`."""

import itertools
from collections.abc import Collection, Iterable, Mapping

from proofglass.causal import findings
from proofglass.causal.checker.witnesses import disagrees
from proofglass.causal.inputs.formats import read_graph
from proofglass.causal.model.evidence import WITNESS_FILE, Answerable, Verdict, Verdicts
from proofglass.causal.model.graph import Graph, names_in
from proofglass.core.names import tidy
from proofglass.core.run import Run
from proofglass.core.text import read_json
from proofglass.core.verification import Refuted, Verifier


def effects(children: Mapping[str, list[str]], query: Iterable[str]) -> set[str]:
    """Return what descends from the query, outside it."""
    closed = set(query)
    fresh = set(closed)
    while fresh := {child for node in fresh for child in children[node]} - closed:
        closed |= fresh
    return closed - set(query)


def passes(graph: Graph, query: Iterable[str], features: Collection[str]) -> bool:
    return effects(graph.possible_children, query).isdisjoint(features)


def input_graph(verifier: Verifier, used: Collection[str]) -> Graph:
    """Return the run's graph under the names that the run uses. An earlier release kept their stray spaces."""
    graph = read_graph(verifier.input("graph")).as_called(used)
    untidy = {
        tidy(name): name for name in used if name not in graph.children and tidy(name) in graph.children
    }
    return graph.renamed(untidy) if untidy and verifier.older else graph


def check(run: Run, verifier: Verifier) -> None:
    settings, stored = run.settings, run.arrow("supported")["query"].to_pylist()
    paths = run.arrow("queries")["path"].to_pylist()
    edges = [(row["cause"], row["effect"]) for row in run.arrow("overturning").to_pylist()]
    used = names_in(
        settings["intervene"], settings["features"], run.claim("maximal_features").value, stored, paths, edges
    )
    graph, raw = input_graph(verifier, used), settings["raw_input"]
    queries = graph.queries(settings["intervene"])
    features = (
        graph.observed if settings["features"] is None else graph.find(settings["features"], "features")
    )
    verdicts = check_verdicts(run, verifier, graph, queries, features, raw=raw)

    listed = {frozenset(graph.find(query, "supported")) for query in stored}
    admissible = all(query and not raw and passes(graph, query, features) for query in listed)
    verifier.require(admissible and len(listed) == len(stored), "A listed query is not supported.")
    complete = raw or _holds_every_query(graph, listed, set(features))
    verifier.require(
        complete or len(listed) == settings["most"], "The list of supported queries stops early."
    )

    for cause, effect in edges:
        wider = {**graph.children, cause: [*graph.children[cause], effect]}
        overturns = any(
            v.interpretable and not effects(wider, v.query).isdisjoint(features) for v in verdicts.each
        )
        verifier.require(overturns, f"The edge {cause} -> {effect} would overturn nothing.")
    possibly = _unaffected(graph, graph.children, queries)
    reach = Answerable(
        verdicts=verdicts, possibly_allowed=possibly, supported=stored, complete=complete, overturning=edges
    )
    verifier.compare(findings.of_check(reach), independent="*")


def _holds_every_query(graph: Graph, listed: set[frozenset[str]], features: set[str]) -> bool:
    """The supported queries are each node with the features below it, and the unions of those."""
    closures = (
        frozenset({node} | (effects(graph.possible_children, [node]) & features)) for node in graph.observed
    )
    unions = (a | b for a, b in itertools.combinations(listed, 2))
    return all(query in listed for query in itertools.chain(closures, unions))


def _unaffected(graph: Graph, children: Mapping[str, list[str]], queries: list[list[str]]) -> list[str]:
    barred = {node for query in queries for node in effects(children, query)}
    return [node for node in graph.observed if node not in barred]


def check_verdicts(
    run: Run,
    verifier: Verifier,
    graph: Graph,
    queries: list[list[str]],
    features: list[str],
    *,
    raw: bool = False,
) -> Verdicts:
    each = [Verdict(**row) for row in run.arrow("queries").to_pylist()]
    if [verdict.query for verdict in each] != queries:
        raise Refuted("The verdicts are not those of the queries asked.")
    for verdict in each:
        verifier.require(
            _is_right(graph, verdict, features, raw), f"The verdict on {verdict.query} is wrong."
        )
    failing = [verdict.query for verdict in each if verdict.interpretable is False]
    stored = read_json(run.path(WITNESS_FILE)) if failing else None
    witnesses = stored["witnesses"] if stored and stored["format"] == 1 else []
    verifier.require([found["query"] for found in witnesses] == failing, "A failing query has no witness.")
    for found in witnesses:
        verifier.require(
            disagrees(graph, found, features, raw), f"The witness for {found['query']} does not hold."
        )
    return Verdicts(graph, features, each, witnesses, _unaffected(graph, graph.possible_children, queries))


def _is_right(graph: Graph, verdict: Verdict, features: list[str], raw: bool) -> bool:
    """A verdict that is not a pass must come with a path from the query to a feature outside it."""
    query, path = verdict.query, verdict.path
    if not raw and passes(graph, query, features):
        return verdict.interpretable is True and not path
    surely_fails = raw or not effects(graph.children, query).isdisjoint(features)
    if verdict.interpretable is not (False if surely_fails else None) or not path:
        return False
    children = graph.children if surely_fails else graph.possible_children
    walks = all(b in children[a] for a, b in itertools.pairwise(path))
    return walks and path[0] in query and (raw or (path[-1] in features and path[-1] not in query))
