"""GraphML, as networkx, igraph and yEd write it."""

import re
from xml.etree import ElementTree
from xml.etree.ElementTree import Element

from proofglass.causal.inputs.formats.builder import Builder
from proofglass.causal.inputs.formats.declared import Declared
from proofglass.core.errors import shown

_CHILDREN = {
    "graphml": ("desc", "key", "data", "graph"),
    "key": ("desc", "default"),
    "graph": ("desc", "data", "node", "edge"),
    "node": ("desc", "data", "port", "graph"),
    "edge": ("desc", "data"),
}
_EDGE_ATTRIBUTES = ("id", "source", "target", "sourceport", "targetport")
_MEND = "Export the file again"


def parse(text: str, builder: Builder) -> None:
    root = _document(text, builder)
    keys, declared = _Keys(root, builder), Declared(builder)
    graphs = root.findall("graph")
    if len(graphs) != 1:
        raise builder.error("", f"it holds {len(graphs)} graphs", "Keep one graph in the file")
    for graph in graphs:
        for node in graph.findall("node"):
            graphs += (inner := node.findall("graph"))
            declared.node(node.get("id"), keys.of(node) | _yed_label(node), is_group=bool(inner))
    for graph in graphs:
        written = {"directed": "->", "undirected": "--"}.get(graph.get("edgedefault", ""))
        for edge in graph.findall("edge"):
            if written is None and "directed" not in edge.attrib:
                raise builder.error(
                    "", "it does not say whether its edges are directed", 'Add edgedefault="directed"'
                )
            own = {key.lower(): value for key, value in edge.attrib.items() if key not in _EDGE_ATTRIBUTES}
            attributes = keys.of(edge) | own | _yed_arrows(edge, builder)
            declared.edge(edge.get("source"), edge.get("target"), written or "--", attributes)
    if graphs[0].get("edgedefault") == "undirected":
        builder.require_a_direction()


def _document(text: str, builder: Builder) -> Element:
    """Return the root, with namespaces taken off the tags, having checked which element holds which."""
    if "<!ENTITY" in text:
        raise builder.error("", "it defines XML entities", "Write their text out")
    # A code fence is dropped and the declaration moved up, with every other line left in its place.
    body = re.sub(r"(?m)^```.*", "", text)
    body = re.sub(r"\A(\s+)(<\?xml[^>]*>)", r"\2\1", body)
    try:
        root = ElementTree.fromstring(body)
    except ElementTree.ParseError as error:
        problem = f"this is not valid XML ({str(error).partition(':')[0]})"
        raise builder.error(f"line {error.position[0]}", problem, _MEND) from None
    for element in root.iter():
        element.tag = element.tag.rpartition("}")[2]
    if root.tag != "graphml":
        raise builder.error("", "this is XML, but not GraphML", "Save it as GraphML, DOT or an edge list")
    elements = [root]
    for element in elements:
        for stray in (child.tag for child in element if child.tag not in _CHILDREN[element.tag]):
            raise builder.error(
                "", f"<{element.tag}> holds {shown(stray)}, which is not read", "Give nodes and edges"
            )
        for stray in filter(str.strip, [element.text or "", *(child.tail or "" for child in element)]):
            raise builder.error("", f"the text {shown(stray.strip())} belongs to no element", _MEND)
        elements += [child for child in element if child.tag in _CHILDREN]
    return root


class _Keys:
    """The declared attributes, and their defaults."""

    def __init__(self, root: Element, builder: Builder) -> None:
        self._builder = builder
        self._names: dict[str | None, str] = {}
        self._defaults: dict[str, dict[str, str]] = {"node": {}, "edge": {}}
        for key in root.findall("key"):
            if (
                "attr.type" in key.attrib
                and key.attrib.keys() - {"id", "for", "attr.type"}
                and not (key.attrib.keys() & {"attr.name", "yfiles.type"})
            ):
                raise builder.error(f"key {shown(key.get('id'))}", "it has no attr.name", _MEND)
            name = self._names[key.get("id")] = key.get("attr.name", key.get("id", "")).lower()
            for kind, defaults in self._defaults.items():
                if key.get("for", "all") in (kind, "all") and key.findtext("default"):
                    defaults[name] = key.findtext("default", "")

    def of(self, element: Element) -> dict[str, str]:
        found = dict(self._defaults[element.tag])
        for data in element.findall("data"):
            if data.get("key") not in self._names:
                raise self._builder.error("", f"the key {shown(data.get('key'))} is not declared", _MEND)
            found[self._names[data.get("key")]] = data.text or ""
        return found


def _yed_label(node: Element) -> dict[str, str]:
    texts = ((label.text or "").strip() for label in node.iterfind("data//NodeLabel"))
    return {"label": text} if (text := next(filter(None, texts), "")) else {}


def _yed_arrows(edge: Element, builder: Builder) -> dict[str, str]:
    """In yEd an edge goes the way that its arrowheads point, whichever end was drawn first."""
    if edge.find("data/*") is None:
        return {}
    arrows = edge.find("data//Arrows")
    if arrows is None or not {"source", "target"} <= arrows.attrib.keys():
        place, problem = (
            f"edge {shown(edge.get('id'))}",
            "it is drawn in a style whose arrowheads cannot be read",
        )
        raise builder.error(place, problem, "Save it from the desktop version of yEd, or give an edge list")
    return {"sourcearrow": arrows.attrib["source"], "targetarrow": arrows.attrib["target"]}
