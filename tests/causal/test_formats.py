"""Graph files as other tools write them, and as they get damaged.

In `written`, the files named after igraph, networkx and causal-learn come from those libraries. The others are typed
in the layouts of their tools.
"""

import json
import random
import re
import shutil
import subprocess
from pathlib import Path

import networkx as nx
import pandas as pd
import pytest

import proofglass
from proofglass import InputError, causal
from proofglass.causal.inputs.formats import from_text, read_graph
from proofglass.causal.model.graph import to_text

CASES, WRITTEN = Path(__file__).parent / "cases", Path(__file__).parent / "written"
EDGES = {("rain", "soil water"), ("soil water", "mud"), ("sun", "mud"), ("Müll & co", "mud")}
MUD = {
    "nodes": {"rain", "soil water", "mud", "sun", "Müll & co"},
    "->": EDGES,
    "<->": {("rain", "sun")},
    "latent": {"Müll & co"},
}


def content(graph):
    found = {
        "nodes": set(graph.nodes),
        "->": set(graph.edges),
        "o->": set(graph.possible),
        "<->": {tuple(sorted(pair)) for pair in graph.confounded},
        "--": {tuple(sorted(pair)) for pair in graph.undirected},
        "latent": set(graph.latent),
    }
    return {key: value for key, value in found.items() if value}


@pytest.fixture
def read(tmp_path):
    def read(text, name="graph.txt"):
        (tmp_path / name).write_text(text, "utf-8")
        return read_graph(tmp_path / name)

    return read


@pytest.mark.parametrize(
    ("name", "features"),
    [
        ("arrowheads.dot", "rain,mud"),
        ("tetrad_space.txt", "rain,soil water"),
        ("node_list.dot", "rain,mud"),
        ("source_arrow.gml", "rain,mud"),
    ],
)
def test_cases_that_were_proved_to_pass_fail(name, features, tmp_path, cli):
    done = cli(
        "causal", "check", CASES / name, "--intervene", "rain", "--features", features, "--out", tmp_path
    )
    claim = proofglass.load(tmp_path).claim("interpretable")
    assert (done.status, claim.status, claim.value) == (0, "proved", False)
    assert proofglass.verify(tmp_path).ok


@pytest.mark.parametrize(
    ("name", "cause"),
    [("letter_case.txt", '"tar" and "Tar"'), ("hyphen_number.dagitty", 'line 2: the hyphen in "IL-6"')],
)
def test_cases_with_two_readings_are_refused(name, cause):
    with pytest.raises(InputError, match=cause):
        causal.check(CASES / name, intervene=["smoking"])


@pytest.mark.parametrize(
    "name",
    [
        *(f"{tool}.{form}" for tool in ("igraph", "networkx") for form in ("gml", "graphml", "dot")),
        *("causal_learn.dot", "dagitty.txt", "tetrad.txt", "mermaid.mmd", "yed.gml", "yed.graphml"),
    ],
)
def test_every_tool_gives_the_same_graph(name, tmp_path):
    text = (WRITTEN / name).read_text("utf-8")
    for encoding in ("utf-8", "utf-16", "cp1252"):
        (tmp_path / "graph").write_text(text, encoding, newline="\r\n")
        assert content(read_graph(tmp_path / "graph")) == MUD


def test_graphs_in_memory():
    assert content(read_graph(nx.read_gml(WRITTEN / "networkx.gml"))) == MUD
    igraph = pytest.importorskip("igraph")
    assert content(read_graph(igraph.read(WRITTEN / "igraph.graphml"))) == MUD


def test_what_a_search_of_causal_learn_returns():
    graphs = pytest.importorskip("causallearn.graph.GraphClass")
    found = graphs.CausalGraph(3, ["rain", "soil water", "mud"])
    found.G.graph[:] = [[0, -1, 0], [1, 0, -1], [0, -1, 0]]
    graph = content(read_graph(found))
    assert (graph["->"], graph["--"]) == ({("rain", "soil water")}, {("mud", "soil water")})


@pytest.mark.parametrize("name", ["causal_learn_pag.dot", "causal_learn_pag.txt"])
def test_a_verdict_that_rests_on_a_circle_is_unknown(name):
    def verdict(query, feature):
        run = causal.check(WRITTEN / name, intervene=[query], features=[feature])
        assert proofglass.verify(run).ok
        return run.claim("interpretable").value

    assert verdict("soil water", "mud") is False
    assert verdict("soil water", "rain") is True  # The head of rain o-> soil water is certain.
    assert [verdict("rain", "mud"), verdict("sun", "rain"), verdict("rain", "Müll & co")] == [None] * 3
    graph = read_graph(WRITTEN / name)
    assert from_text(to_text(graph), "text") == graph


GML = 'graph [ directed 1 node [ id 0 label "a" ] node [ id 1 label "b" ] edge [ source 0 target 1 {} ] ]'
NODES = '<node id="a"/><node id="b"/>'
GRAPHML = '<graphml><graph edgedefault="{}">' + NODES + '<edge source="a" target="b" {}/></graph></graphml>'


@pytest.mark.parametrize(
    ("text", "arrow"),
    [
        ("a --- b", "--"),
        ("a o-o b", "--"),
        ("a o-> b", "o->"),
        ("b <-o a", "o->"),
        ("1. a → b  # a note", "->"),
        ("a b {'dir': 'none'}", "--"),
        ("a b {'kind': 'o-o'}", "--"),
        ("a b {'linestyle': '--'}", "->"),
        ("digraph { a -> b [type=undirected] }", "--"),
        ('digraph { a -> b [type=activation, label="strong", arrowsize=2] }', "->"),
        ("graph TD\na -->|o-o| b", "--"),
        ('graph TD\na -- "o->" --> b', "o->"),
        ("a b {'weight': np.float64(0.5)}", "->"),
        ("digraph { a -> b [dir=none] }", "--"),
        ("digraph { a -> b [arrowhead=none] }", "--"),
        ("digraph { edge [dir=none] a -> b }", "--"),
        ("digraph { a -> b [arrowtail=odot] }", "o->"),
        ("digraph { b -> a [dir=both, arrowhead=none] }", "->"),
        ("digraph { a -> b; b -> a [style=invis] }", "->"),
        ("strict digraph { a -> b; a -> b [dir=none] }", "--"),
        ("graph { a -- b [dir=forward] }", "->"),
        ("pag { a @-> b }", "o->"),
        ("pag { a @-@ b }", "--"),
        ("graph TD; a --- b", "--"),
        ("graph TD\na -.- b", "--"),
        ("graph TD\na o--o b", "--"),
        ("graph TD\na -. may cause .-> b", "->"),
        ("Notes.\n\n```mermaid\ngraph TD\na-->b\n```\nMore notes.", "->"),
        ('Creator "yFiles"\n' + GML.format('graphics [ fill "#000000" ]'), "--"),
        (GML.format('graphics [ arrow "none" ]'), "--"),
        (GML.format('graphics [ sourceArrow "transparent_circle" targetArrow "standard" ]'), "o->"),
        (GRAPHML.format("directed", 'directed="false"'), "--"),
        (GRAPHML.format("undirected", 'directed="true"'), "->"),
    ],
)
def test_edge_marks(text, arrow, read):
    assert content(read(text)) == {"nodes": {"a", "b"}, arrow: {("a", "b")}}


@pytest.mark.parametrize(
    "text",
    [
        "from,to,edge_type\na,b,o-o",
        "Source,Target,Type\na,b,Undirected",
        "from,to,directed\na,b,FALSE",
        "v,w,e\na,b,--",
        "from,to,is_directed\na,b,False",
        "from,to,direction\na,b,unknown",
        "source,target,endpoint1,endpoint2\na,b,CIRCLE,CIRCLE",
    ],
)
def test_a_table_says_under_any_name_that_an_edge_has_no_direction(text, read):
    assert content(read(text, "graph.csv"))["--"] == {("a", "b")}


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("soil_water -> mud\nrain -> soil water", "differ only by"),
        ("smoking -> IL-6\nIL6 -> fever", "differ only by"),
        ("a -> b.\nb -> c", "differ only by"),
        ('digraph { a -> t; u -> b; t [label="tar"]; u [label="tar"] }', "two nodes are called"),
        ("graph TD\na --> T[tar]\nt --> b", "differ only by"),
        ("a -> b\nb c", "line 2"),
        ("a -> b 0.5\nb -> c 0.3", "line 1"),
        ("a -> b (weak)\nb -> c", "line 1"),
        ("a -> b: weak", "line 1"),
        ("a -> b, c", "line 1"),
        ("a ->> b", "line 1"),
        ("a + b -> c", "line 1"),
        ("a *-> b", "not an arrow"),
        ("a o→ b", "not an arrow"),
        ("a --x b", "not an arrow"),
        ("# a\nb\n# b\nc", "no line is an edge"),
        ("# a\nb 0.5\n# b\nc 0.1", "line 2"),
        ("a 1\nb {}\nb 0", "line 2"),
        ("a b {'direction': 0.5}", 'direction is "0.5"'),
        ("a b {'relation': 'confounded'}", "hidden common cause"),
        ('digraph { a -> b [dir=none, label="<->"] }', "two kinds of arrow"),
        ("digraph {\nrain -> soil water\nsoil water -> mud\n}", "one node or two"),
        ("digraph {\nrain -> sun\nsun mud;\n}", "line 3: two names"),
        ("dag { a -> b, c -> d }", "comma"),
        ("digraph { a -> b [dir=sideways] }", "sideways"),
        ("digraph { a -> b [dri=none] }", 'Did you mean "dir"'),
        ("digraph { u [latent=maybe] }", "maybe"),
        ("digraph { a -> b [lhead=cluster_x] }", "cluster"),
        ("graph TD\na --x b", "does not say"),
        ("graph TD\na ---obesity", "line 2"),
        ("graph TD\nsubgraph s\na\nend\nb --> s", "whole subgraph"),
        ("Graph Nodes:\na;b\n\nGraph Edges:\n1. a --> b c", "line 5"),
        (GML.format("").replace("directed 1", ""), "undirected"),
        (GRAPHML.format("undirected", ""), "undirected"),
        (GRAPHML.format("directed", "/><hyperedge"), "hyperedge"),
        ('<!DOCTYPE graphml [<!ENTITY a "b">]><graphml/>', "entities"),
    ],
)
def test_what_is_not_understood_is_refused(text, cause, read):
    with pytest.raises(InputError, match=cause):
        read(text)


def test_a_frame_of_edges_may_point_either_way():
    frame = pd.DataFrame({"from": ["a", "c"], "to": ["b", "b"], "arrows": ["to", "from"]})
    assert set(read_graph(frame).edges) == {("a", "b"), ("b", "c")}


def test_names_that_really_differ_are_kept(read):
    names = [
        "age>=65",
        "age<65",
        "CD4+",
        "CD4",
        "x1.1",
        "x11",
        "soil",
        "soil water",
        "income (USD)",
        "visit #2",
        "कि",
        "की",
    ]
    graph = read("".join(f"{name} -> tobacco\n" for name in names) + 'tobacco-> "No, not at all"')
    assert set(graph.nodes) == {*names, "tobacco", "No, not at all"}


def test_nodes_go_by_their_ids_or_labels_as_the_user_calls_them(tmp_path):
    path = tmp_path / "graph.dot"
    path.write_text('digraph { s [label="Smoking\\nstatus"]; a [label=<<b>Age</b>>]; a -> s -> cough }')
    for query, allowed in (("s", ["a", "s"]), ("smoking status", ["Age", "Smoking status"])):
        run = causal.check(path, intervene=[query])
        assert (run.claim("maximal_features").value, proofglass.verify(run).ok) == (allowed, True)


def random_dot(rng):
    """Return a graph whose edges all lead to later names, in the forms that DOT allows."""
    names = ["a", '"b c"', "é", "4", '"e\\"q"', '"f" + "g"', "h:n"]

    def group(choices):
        chosen = rng.sample(choices, rng.randint(1, min(2, len(choices))))
        return rng.choice(
            [", ".join(chosen), f"{{ {'; '.join(chosen)} }}", f"subgraph {{ {' '.join(chosen)} }}"]
        )

    statements = []
    for _ in range(6):
        cut = rng.randint(1, len(names) - 1)
        statements.append(
            f"{group(names[:cut])} -> {group(names[cut:])} {rng.choice(['', '[dir=none]', '[dir=both]'])}"
        )
        statements.append(
            rng.choice(["", "edge [dir=none]", "edge [dir=forward]", "rankdir=LR", "/* a -> z */"])
        )
    return "digraph {\n" + "\n".join(statements) + "\n}"


@pytest.mark.skipif(not shutil.which("dot"), reason="needs Graphviz")
@pytest.mark.parametrize("seed", range(20))
def test_dot_is_read_as_graphviz_reads_it(seed, read):
    text = random_dot(random.Random(seed))
    drawn = json.loads(
        subprocess.run(["dot", "-Tdot_json"], input=text.encode(), capture_output=True, check=True).stdout
    )
    names = {node["_gvid"]: node["name"] for node in drawn["objects"][drawn["_subgraph_cnt"] :]}
    expected = {"nodes": set(names.values())}
    for edge in drawn["edges"]:
        arrow, ends = (
            {"none": "--", "both": "<->"}.get(edge.get("dir"), "->"),
            (names[edge["tail"]], names[edge["head"]]),
        )
        expected.setdefault(arrow, set()).add(ends if arrow == "->" else tuple(sorted(ends)))
    assert content(read(text)) == expected


KEYWORDS = (
    "digraph dag graph strict flowchart subgraph end node edge source target directed id dir both none normal odot"
    " arrowhead arrowtail latent bidirected sourceArrow targetArrow standard graphics Graph Nodes Edges Arrows"
    " variable probability graphml edgedefault data key"
)
PIECES = re.compile(
    rf"\b(?:{KEYWORDS.replace(' ', '|')})\b|[<o]?[-=.]{{1,3}}>|[\[\]{{}}();,=\"|<>]|(?<=[\w\"\]])\n"
)


def damaged(text):
    """Yield the text with each separator or bracket lost or doubled, and each keyword or arrow misspelt."""
    for found in PIECES.finditer(text):
        piece = found[0]
        if piece == "\n":
            changes = [" "]
        elif piece.isalpha():
            changes = [piece[:-1], piece[1] + piece[0] + piece[2:]]
        else:
            # Two words that are run together make a new name, which no reader could tell from a meant one.
            glues = (text[found.start() - 1] + text[found.end() : found.end() + 1]).isalnum()
            changes = [" " * glues, piece + piece[-1], *([" > ", " - "] if len(piece) > 1 else [])]
        yield from (text[: found.start()] + change + text[found.end() :] for change in changes)


@pytest.mark.parametrize("name", sorted(path.name for path in WRITTEN.iterdir()))
def test_one_damaged_piece_gives_the_same_graph_or_an_error(name, read):
    text = (WRITTEN / name).read_text("utf-8")
    texts, whole, refused = list(damaged(text)), read(text), 0
    for changed in random.Random(0).sample(texts, min(len(texts), 150)):
        try:
            graph = read(changed)
            # Damage within a label, such as to the ; of &amp;, changes that label and nothing else.
            relabelled = dict(
                zip(set(graph.nodes) - set(whole.nodes), set(whole.nodes) - set(graph.nodes), strict=True)
            )
            assert len(relabelled) <= 1
            assert content(graph.renamed(relabelled)) == content(whole), changed
        except InputError:
            refused += 1
    assert refused
