"""Reading a graph from DOT, dagitty, GML, BIF, Tetrad, an edge list or networkx."""

import json
import re
from os import PathLike
from pathlib import Path
from typing import Any

from proofglass.causal.formats import dot, lists
from proofglass.causal.graph import Builder, Graph
from proofglass.core.errors import InputError
from proofglass.core.inputs import Embedded, Source
from proofglass.core.text import read_text

GraphSource = Any
"""A file, a networkx graph, or a list of (cause, effect) pairs."""

_LIMIT = 64 << 20
_COMMENTS = re.compile(r"\A(?:\s+|#.*|//.*|/\*[\s\S]*?\*/|```.*)*+")


def read_graph(source: GraphSource) -> Graph:
    if isinstance(source, Graph):
        return source
    if not isinstance(source, str | PathLike):
        return _from_memory(source)
    path, builder = Path(source), Builder(str(source))
    if {".csv", ".tsv", ".xlsx", ".parquet", ".jsonl"} & {suffix.lower() for suffix in path.suffixes}:
        return lists.from_table(path, builder).build()
    text = read_text(path, limit=_LIMIT)
    start = _COMMENTS.sub("", text)[:2000]
    if re.match(
        r"(?i)(strict\s+)?(digraph|graph|dag|pdag|mag|pag)\b[^\n{\[]*\s*(\{|\[[^\]\n]*\]\s*\{)", start
    ):
        dot.parse(text, builder)
    elif re.match(r"(?is)((creator|version)\b[^\n]*\n\s*)*graph\s*\[", start):
        _from_gml(text, builder)
    elif re.match(r"(network|variable|probability)\b[^{]*\{", start):
        lists.from_bif(text, builder)
    else:
        lists.from_lines(text, builder)
    return builder.build()


def as_input(source: GraphSource, graph: Graph) -> Source:
    """Return the file, or for a graph in memory its text in dagitty's form."""
    return source if isinstance(source, str | PathLike) else Embedded(".dagitty", to_text(graph).encode())


def to_text(graph: Graph) -> str:
    def quoted(name: str) -> str:
        return json.dumps(name, ensure_ascii=False)

    latent = set(graph.latent)
    lines = [quoted(node) + " [latent]" * (node in latent) for node in graph.nodes]
    for arrow, edges in (("->", graph.edges), ("<->", graph.confounded), ("--", graph.undirected)):
        lines += [f"{quoted(a)} {arrow} {quoted(b)}" for a, b in edges]
    return "\n".join(["dag {", *lines, "}\n"])


def from_text(text: str, source: str) -> Graph:
    return dot.parse(text, Builder(source)).build()


def _from_gml(text: str, builder: Builder) -> None:
    import networkx

    try:
        graph = networkx.parse_gml(text, label=None)
    except (
        networkx.NetworkXError,
        RecursionError,
        TypeError,
        ValueError,
        AttributeError,
        LookupError,
    ) as error:
        raise InputError(builder.source, "", f"this is not valid GML ({error})", "Export it again") from None
    _from_networkx(
        graph, builder, {node: str(data.get("label", node)) for node, data in graph.nodes(data=True)}
    )


def _from_networkx(graph: Any, builder: Builder, names: dict[Any, str]) -> None:
    if not graph.is_directed():
        raise InputError(builder.source, "", "its edges have no direction", "Give a directed graph")
    if len(set(names.values())) < len(names):
        raise InputError(builder.source, "", "two nodes have the same name", "Give each node its own label")
    for node, data in graph.nodes(data=True):
        builder.nodes[names[node]] = None
        if dot.is_latent(data):
            builder.latent[names[node]] = None
    for first, second, data in graph.edges(data=True):
        builder.link(names[first], dot.arrow_of("->", data), names[second])


def _from_memory(source: Any) -> Graph:
    builder = Builder("the graph")
    if hasattr(source, "is_directed"):
        _from_networkx(source, builder, {node: str(node) for node in source})
        return builder.build()
    for edge in source if isinstance(source, list | tuple) else [None]:
        if not isinstance(edge, list | tuple) or len(edge) != 2:
            raise InputError(
                "the graph", "", f"{edge!r} is not an edge", "Give a file, networkx graph or pairs"
            )
        builder.link(str(edge[0]), "->", str(edge[1]))
    return builder.build()
