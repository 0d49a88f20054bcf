"""GML, as networkx, igraph and yEd write it."""

import html
import itertools
import re
from dataclasses import dataclass, field

from proofglass.causal.inputs.formats.builder import Builder
from proofglass.causal.inputs.formats.declared import Declared
from proofglass.causal.inputs.formats.marks import meant_by
from proofglass.core.errors import InputError, shown

_ITEM = re.compile(
    r"""(?:\s+|\#.*|```.*)*+
    (?:([A-Za-z_]\w*+)\s*+(\[|(?<=\s)"[^"]*+"(?=[\s\]]|\Z)|(?<=\s)(?i:[-+]?(?:[\d.]++(?:e[-+]?\d++)?|inf|nan))(?=[\s\]]|\Z))
    |(\]|\S.*|\Z))""",
    re.VERBOSE,
)
_DEEPEST = 50
_ENDS = ("sourcearrow", "targetarrow")
_ARROW_WORDS = {"last": "forward", "first": "back"}
_MEND = "Export the file again"


@dataclass(slots=True)
class _Section:
    """What stands between two brackets, with keys in lower case."""

    key: str
    values: dict[str, str] = field(default_factory=dict)
    sections: list["_Section"] = field(default_factory=list)


def parse(text: str, builder: Builder) -> None:
    top = _sections(text, builder)
    if [section.key for section in top.sections] != ["graph"]:
        raise builder.error("", "there is more in it than one graph [ ... ]", _MEND)
    graph, declared = top.sections[0], Declared(builder)
    edges = []
    for section in graph.sections:
        if section.key == "node":
            drawn = _drawing(section)
            attributes = {"label": drawn["text"], **section.values} if "text" in drawn else section.values
            declared.node(attributes.get("id"), attributes, is_group=attributes.get("isgroup") == "1")
        elif section.key == "edge":
            edges.append((section.values, _drawing(section)))
        elif section.values.keys() & {"id", "source", "target"}:
            raise builder.error("", f"{shown(section.key)} is neither a node nor an edge", _MEND)
    is_directed = graph.values.get("directed") == "1"
    # In yEd an edge goes the way that its arrowheads point, whichever end was drawn first.
    is_yed = "yfiles" in top.values.get("creator", "").lower() or any(
        drawn.keys() & _ENDS for _, drawn in edges
    )
    for values, drawn in edges:
        marks = {key: value for key, value in drawn.items() if "arrow" in key and "_" not in key}
        if "arrow" in marks:
            marks["dir"] = _ARROW_WORDS.get(marks["arrow"], marks["arrow"])
        written = "->" if is_directed and not (is_yed and drawn) else "--"
        others = {key: value for key, value in values.items() if key not in ("source", "target")}
        declared.edge(values.get("source"), values.get("target"), written, others | marks)
    if not is_directed:
        builder.require_a_direction()


def _drawing(section: _Section) -> dict[str, str]:
    return {key: value for inner in section.sections for key, value in inner.values.items()}


def _sections(text: str, builder: Builder) -> _Section:
    def error(index: int, problem: str) -> InputError:
        found = next(itertools.islice(_ITEM.finditer(text), index, None))
        line = text.count("\n", 0, found.end()) + 1
        return builder.error(f"line {line}", problem, _MEND)

    open_ = [_Section("")]
    for index, (key, value, other) in enumerate(_ITEM.findall(text)):
        if value == "[":
            section = _Section(key.lower())
            if len(open_) > _DEEPEST or (section.key in ("node", "edge") and open_[-1].key != "graph"):
                raise error(index, f"{shown(key)} is inside something that should have ended")
            open_[-1].sections.append(section)
            open_.append(section)
        elif key:
            values, key = open_[-1].values, key.lower()
            if meant := meant_by(key, ("directed", *_ENDS)):
                raise error(index, f'{shown(key)} is not known, and close to "{meant}"')
            if key in values and key in ("id", "source", "target", "directed"):
                raise error(index, f"{shown(key)} is given twice")
            values[key] = html.unescape(value[1:-1]) if value[0] == '"' else value
        elif other == "]" and len(open_) > 1:
            open_.pop()
        elif other:
            raise error(index, f"{shown(other)} is not a key with its value")
    if len(open_) > 1:
        raise builder.error("", f"the bracket after {shown(open_[-1].key)} is never closed", _MEND)
    return open_[0]
