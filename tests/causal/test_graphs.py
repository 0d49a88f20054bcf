"""The criterion against exhaustive search, the graph readers, and `causal check`."""

import itertools
import json
import random

import networkx as nx
import pytest

import proofglass
from proofglass import InputError, causal
from proofglass.causal.checker.witnesses import disagrees
from proofglass.causal.inputs.formats import from_text, read_graph
from proofglass.causal.model.graph import Graph, to_text
from proofglass.causal.solve.criterion import judge, maximal, supported
from proofglass.causal.solve.witness import witness
from tests import support


def subsets(items):
    return [set(chosen) for size in range(len(items) + 1) for chosen in itertools.combinations(items, size)]


@pytest.mark.parametrize("size", [1, 2, 3, 4, 5])
def test_criterion_and_maximal_set_equal_exhaustive_search_on_every_graph(size):
    """The oracle counts paths by simulation: each node adds up its parents, and the query's nodes are nudged."""
    nodes = tuple("abcde"[:size])
    sets = subsets(nodes)
    for edges in subsets(list(itertools.combinations(nodes, 2))):
        graph, admissible = Graph(nodes, tuple(sorted(edges))), {}
        for query in sets[1:]:
            value = {}
            for node in nodes:
                value[node] = node in query or sum(value[a] for a, b in edges if b == node)
            good = admissible[frozenset(query)] = [t for t in sets if not any(value[n] for n in t - query)]
            assert [t for t in sets if judge(graph, sorted(query), t).interpretable] == good
            assert set(maximal(graph, [sorted(query)])) == good[-1]
        first, second, features = (random.Random(str(edges) + key).choice(sets[1:]) for key in "xyz")
        both = [t for t in admissible[frozenset(first)] if t in admissible[frozenset(second)]]
        assert set(maximal(graph, [sorted(first), sorted(second)])) == both[-1]
        listed, complete = supported(graph, features, 31)
        assert complete
        assert set(map(frozenset, listed)) == {
            query for query, good in admissible.items() if features in good
        }
        assert list(map(len, supported(graph, features, 3)[0])) == list(map(len, listed[:3]))
        verdict = judge(graph, sorted(first), features)
        assert verdict.interpretable or disagrees(
            graph, witness(verdict.query, verdict.path), features, False
        )


SMILE = {
    "g.dot": '/* faces */ digraph "my graph" {\n rankdir=LR; node [shape=box]\n'
    ' S -> {"high cheeks"} [label="a -> b"];\n F -> S [dir=both] // hidden\n}',
    "g.dagitty": 'dag {\nbb="0,0,1,1"\nS [exposure,pos="-1.2,0.5"]\nF\n"high cheeks" <- S\nF <-> S\n}',
    "g.gml": 'graph [ directed 1 node [ id 0 label "S" ] node [ id 1 label "high cheeks" ] \n'
    'node [ id 2 label "F" ] edge [ source 0 target 1 ] edge [ source 2 target 0 bidirected 1 ] ]',
    "g.txt": "# faces\nS --> high cheeks\n\nF <-> S\n",
    "g.csv": "Cause;Effect;arrow\nS;high cheeks;\nF; S ;<->\n",
}  # fmt: skip


@pytest.mark.parametrize("name", SMILE)
@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
def test_every_format_gives_the_same_graph(name, encoding, tmp_path):
    (tmp_path / name).write_text(SMILE[name], encoding, newline="\r\n")
    graph = read_graph(tmp_path / name)
    assert (set(graph.nodes), graph.edges, graph.confounded) == (
        {"S", "F", "high cheeks"},
        (("S", "high cheeks"),),
        (("F", "S"),),
    )
    assert from_text(to_text(graph), "text") == graph


def test_damaged_files_give_a_graph_or_a_clear_error(tmp_path):
    rng, refused = random.Random(0), 0
    bif = "network x {}\nvariable a { }\nvariable b { }\nprobability ( a ) { }\nprobability ( b | a ) { }"
    for _ in range(1500):
        text = list(rng.choice([bif, *list(SMILE.values())[:4]]))
        for _ in range(rng.randint(1, 4)):
            text[rng.randrange(len(text))] = rng.choice(["", *'{}[]"\\<>-;,=:#/*( \n'])
        (tmp_path / "g").write_text("".join(text))
        try:
            assert read_graph(tmp_path / "g").nodes
        except InputError:
            refused += 1
    assert 100 < refused < 1400


def test_the_public_networks(public_data):
    def claim(name, *queries):
        run = causal.check(public_data(f"causal/{name}"), intervene=queries)
        assert proofglass.verify(run).ok
        return set(run.claim("maximal_features").value)

    assert claim("asia.bif", "smoke", "lung") == {"asia", "tub", "smoke"}
    assert claim("sachs.bif", "PKA") == {"PKA", "PKC", "Plcg", "PIP2", "PIP3"}
    alarm = read_graph(public_data("causal/alarm.bif"))
    assert (len(alarm.nodes), len(alarm.edges)) == (37, 46)
    assert set(alarm.nodes) - claim("alarm.bif", "HYPOVOLEMIA") == nx.descendants(
        nx.DiGraph(alarm.edges), "HYPOVOLEMIA"
    )
    assert len(read_graph(public_data("causal/sachs_graph.tetrad.txt")).edges) == 20


def test_the_papers_example_from_the_command_line(tmp_path, cli):
    (tmp_path / "g.dot").write_text("dag { S -> C  F <-> S }")
    done = cli(
        "causal",
        "check",
        tmp_path / "g.dot",
        "--intervene",
        "s",
        "--features",
        "F,S,C",
        "--out",
        tmp_path / "run",
        "--json",
    )
    found = {claim["id"]: claim for claim in json.loads(done.out)["claims"]}
    assert (found["interpretable"]["value"], found["maximal_features"]["value"]) == (False, ["F", "S"])
    assert "S → C" in found["interpretable"]["text"]
    listed = proofglass.load(tmp_path / "run").table("supported")["query"]
    assert {"".join(sorted(query)) for query in listed} == {"F", "C", "CF", "CS", "CFS"}
    assert cli("verify", tmp_path / "run").status == 0


def test_latent_nodes_undirected_edges_and_raw_input():
    graph = nx.DiGraph([("w", "hidden"), ("hidden", "z"), ("u", "w"), ("u", "y")])
    nx.set_node_attributes(graph, {"hidden": True, "u": True}, "latent")
    open_ = from_text("pdag { a -- b  b -> c }", "text")
    runs = [
        causal.check(graph, intervene=["w"], features=["z"]),
        causal.check(graph, intervene=["w", ["w", "z"]], features=["y"]),
        causal.check(graph, intervene=["y"], features=[], raw_input=True),
        causal.check(open_, intervene=["a"], features=["c"]),
    ]
    assert [run.claim("interpretable").value for run in runs] == [False, True, False, None]
    assert runs[3].claim("maximal_features").status == "unknown"
    assert all(proofglass.verify(run).ok for run in runs)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("a -> b\nb -> c\nc -> a", "cycle: . -> . -> . -> ."),
        ("smoke -> lung", 'no node "smoek". Did you mean "smoke"'),
        ("graph { a -- b }", "not causes"),
        ("digraph {\n a -> b\n c -> ; }", "line 3"),
        ("a b c", "line 1"),
        ("digraph {" + "{" * 5000, "nested too deeply"),
    ],
)
def test_bad_graphs_are_named(text, message, tmp_path):
    (tmp_path / "g.txt").write_text(text)
    with pytest.raises(InputError, match=message):
        causal.check(tmp_path / "g.txt", intervene=["smoek"])


def test_forgeries_fail(tmp_path):
    run = causal.check([("a", "b"), ("b", "c")], intervene=["a"], features=["c"])

    def agree(content):
        content["witnesses"][0]["models"][1]["nodes"]["b"] = [1]

    def differ_in_data(content):
        content["witnesses"][0]["models"][1]["nodes"]["b"] = ["a"]

    forgeries = [
        lambda folder: support.edit_claim(folder, "maximal_features", value=["a", "b"]),
        lambda folder: support.edit_table(
            folder, "queries", lambda rows: rows[0].update(interpretable=True, path=[])
        ),
        lambda folder: support.edit_table(folder, "supported", lambda rows: rows[0].update(query=["a"])),
        lambda folder: support.edit_json(folder, "witness.json", agree),
        lambda folder: support.edit_json(folder, "witness.json", differ_in_data),
    ]
    for number, forge in enumerate(forgeries):
        forge(folder := support.copy_run(run, tmp_path / str(number)))
        assert proofglass.verify(folder).failures, number
