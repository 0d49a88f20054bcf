"""Reading a graph from a file or from memory. What a reader does not recognise is an error, never a node."""

import re
from collections.abc import Collection
from os import PathLike
from pathlib import Path
from typing import TYPE_CHECKING, Any

from proofglass.causal.inputs.formats import bif, dot, gml, graphml, lists, mermaid, tables, tetrad
from proofglass.causal.inputs.formats.builder import Builder
from proofglass.causal.inputs.formats.marks import MarkError, arrow_of, as_attributes
from proofglass.causal.model.graph import Graph, to_text
from proofglass.core.errors import shown
from proofglass.core.inputs import Embedded, Source
from proofglass.core.text import read_text

if TYPE_CHECKING:
    import networkx

_LIMIT = 64 << 20
_TABLES = {".csv", ".tsv", ".xlsx", ".parquet", ".jsonl"}
_COMMENTS = re.compile(r"(?:\s+|#.*|//.*|/\*[\s\S]*?\*/|```.*)*+")
_OPENINGS = (
    (
        r'(?i)(strict\s+)?(digraph\s[^-<,;]*?|(di)?graph|p?dag|[mp]ag)\s*("[^"]*"|[\w.-]+)?\s*(\[[^\]\n]*\]\s*)?\{',
        dot,
    ),
    (r"(?i)((creator|version)\b[^\n]*?\s+)*graph\s*\[", gml),
    (r"<[?!a-zA-Z]", graphml),
    (r"(network|variable|probability)\b[^{>]*\{", bif),
)


def read_graph(source: object) -> Graph:
    """Read a file, a graph of networkx, igraph or causal-learn, a frame of edges, or (cause, effect) pairs."""
    if isinstance(source, Graph):
        return source
    if not isinstance(source, str | PathLike):
        return _from_memory(source)
    path, builder = Path(source), Builder(str(source))
    if _TABLES & {suffix.lower() for suffix in path.suffixes}:
        tables.parse(path, builder)
    else:
        _parse(read_text(path, limit=_LIMIT), builder)
    return builder.build()


def _parse(text: str, builder: Builder) -> None:
    if chart := mermaid.chart_in(text):
        return mermaid.parse(chart, builder)
    start = _COMMENTS.sub("", text, count=1)[:2000]
    reader = next((reader for opening, reader in _OPENINGS if re.match(opening, start)), None)
    return (reader or (tetrad if tetrad.START.search(text) else lists)).parse(text, builder)


def as_input(source: object, graph: Graph) -> Source:
    """Return the file, or for a graph in memory its text in dagitty's form."""
    return source if isinstance(source, str | PathLike) else Embedded(".dagitty", to_text(graph).encode())


def from_text(text: str, source: str) -> Graph:
    """Return the graph that `to_text` wrote, with its names exactly as they were."""
    dot.parse(text, builder := Builder(source))
    graph = builder.as_written()
    _ = graph.order
    return graph


def _from_memory(given: object) -> Graph:
    builder = Builder("the graph")
    source = _searched_graph(given)
    if hasattr(source, "columns"):
        tables.parse(source, builder)
    elif hasattr(source, "get_graph_edges"):
        tetrad.parse(str(source), builder)
        builder.latent = {
            n.get_name(): None for n in source.get_nodes() if n.get_node_type().name == "LATENT"
        }
    elif hasattr(source, "get_edge_list"):  # pydot
        dot.parse(source.to_string(), builder)
    elif hasattr(source, "to_networkx"):
        _from_networkx(source.to_networkx(), builder, named_by="name")
    elif hasattr(source, "is_directed"):
        _from_networkx(source, builder)
    else:
        for edge in source if isinstance(source, Collection) else [source]:
            if not isinstance(edge, list | tuple) or len(edge) != 2:
                raise builder.error(
                    "", f"{shown(edge)} is not an edge", "Give a file, networkx graph or pairs"
                )
            builder.link(str(edge[0]), "->", str(edge[1]))
    return builder.build()


def _searched_graph(source: object) -> Any:
    """Return the graph in what a search of causal-learn gives: PC an object, GES a dict and FCI a pair."""
    if isinstance(source, dict | tuple) and source:
        inner = source.get("G") if isinstance(source, dict) else source[0]
        return inner if hasattr(inner, "get_graph_edges") else source
    return source if hasattr(source, "columns") else getattr(source, "G", source)


def _from_networkx(graph: "networkx.Graph", builder: Builder, named_by: str | None = None) -> None:
    if len(set(map(str, graph))) < len(graph):
        raise builder.error("", "two nodes have the same name", "Give each node its own")
    try:
        for node, data in graph.nodes(data=True):
            builder.describe(
                str(node), as_attributes(data) | {"label": str(data.get(named_by) or ""), "name": ""}
            )
        for first, second, data in graph.edges(data=True):
            # networkx keeps the quotes of a DOT file, and yEd's arrowheads under "graphics".
            drawn = data["graphics"] if isinstance(data.get("graphics"), dict) else {}
            attributes = {key: value.strip('"') for key, value in as_attributes(data | drawn).items()}
            builder.link(str(first), arrow_of("->" if graph.is_directed() else "--", attributes), str(second))
    except MarkError as error:
        raise builder.error("", *error.args) from None
    if not graph.is_directed():
        builder.require_a_direction()
