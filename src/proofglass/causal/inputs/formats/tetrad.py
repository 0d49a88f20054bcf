"""The text that Tetrad and causal-learn print: a list of nodes, then numbered edges."""

import re

from proofglass.causal.inputs.formats.builder import Builder
from proofglass.causal.inputs.formats.marks import ARROWS
from proofglass.core.errors import shown, suggest
from proofglass.core.names import tidy

START = re.compile(r"^[ \t]*Graph (?:Nodes|Edges):", re.MULTILINE | re.IGNORECASE)
_HEADING = re.compile(
    r"graph (nodes|edges|(?:node |edge )?attributes):(.*)|(?:ambiguous|underline|dotted underline) triples.*",
    re.IGNORECASE,
)
_ARROW = re.compile(r" (<->|[<o-]-[>o-]) ")
_NUMBER = re.compile(r"\d+\. ?")
_NOTES = re.compile(r"(?: (?:dd|nl|pd|pl)\b| ?\[[^\[\]]*\](?::[\d.]+)?;?)+$")
"""What a search adds after an edge: whether it is direct or confounded, and its shares in a bootstrap."""
_MEND = "Write each edge as 1. a --> b, under Graph Edges:"


def parse(text: str, builder: Builder) -> None:
    """The log that comes before the graph and the scores that follow it are passed over, unless they hold an edge."""
    section, seen = "", set[str]()
    for number, raw in enumerate(text.split("\n"), 1):
        line, place = tidy(raw), f"line {number}"
        if heading := _HEADING.fullmatch(line):
            section, line = (heading[1] or "triples").lower(), (heading[2] or "").strip()
            if section in seen & {"nodes", "edges"}:
                raise builder.error(place, "a second graph starts here", "Keep one graph in the file")
            seen.add(section)
        if not line or line.startswith(("#", "```")):
            continue
        if section == "edges":
            _read_edge(line, builder, place, is_listed="nodes" in seen)
        elif _ARROW.search(line) and (section or _NUMBER.match(line)):
            raise builder.error(place, f"{shown(line)} is outside the list of edges", _MEND)
        elif section == "nodes":
            _read_nodes(line, builder)
        elif not section and "nodes" in line.lower() and len(line) < 15:
            raise builder.error(place, f"{shown(line)} is not a heading", "Write Graph Nodes:")
    if "edges" not in seen:
        raise builder.error("", "it has no list of edges", _MEND)


def _read_nodes(line: str, builder: Builder) -> None:
    for written in filter(None, map(str.strip, line.split(";" if ";" in line else ","))):
        name = _unbracketed(written)
        builder.describe(name, {"latent": str(name != written)})


def _read_edge(line: str, builder: Builder, place: str, *, is_listed: bool) -> None:
    numbered = _NUMBER.match(line)
    parts = _ARROW.split(line[numbered.end() :] if numbered else line, maxsplit=1)
    if len(parts) != 3 or parts[1] not in ARROWS:
        raise builder.error(place, f"{shown(line)} is not an edge", _MEND)
    start, arrow, end = parts
    ends = [_unbracketed(name) for name in (start, end if end in builder.nodes else _NOTES.sub("", end))]
    for name in ends:
        if is_listed and name not in builder.nodes:
            raise builder.error(place, f"{shown(name)} is not among the nodes", suggest(name, builder.nodes))
        if not is_listed and not (numbered and re.fullmatch(r"[^\s;,]+", name)):
            raise builder.error(
                place, f"{shown(line)} may hold more than an edge", "List the names under Graph Nodes:"
            )
    builder.link(ends[0], ARROWS[arrow], ends[1])


def _unbracketed(name: str) -> str:
    """Tetrad puts a latent node in brackets."""
    return name[1:-1].strip() if re.fullmatch(r"\([^()]+\)", name) else name
