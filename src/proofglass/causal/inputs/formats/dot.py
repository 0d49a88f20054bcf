"""DOT and dagitty, which differ in little but their arrows."""

import html
import itertools
import json
import re
from collections import Counter, defaultdict

from proofglass.causal.inputs.formats.builder import MOST_EDGES, Builder
from proofglass.causal.inputs.formats.marks import ARROWS, EDGE_KEYS, MarkError, arrow_of
from proofglass.core.errors import InputError, shown

Attributes = dict[str, str]
Defaults = dict[str, Attributes]

_TOKEN = re.compile(
    r"""(?P<gap>(?:\s+|//.*|(?<!\w)\#.*|```.*|/\*[\s\S]*?\*/)*+)
    (?:(?P<arrow><->|<-@|@->|@-@|@--|--@|->|<-|--)|(?P<mark>[{}\[\];,=:+])|(?P<quoted>"(?:[^"\\]|\\[\s\S])*+")
    |(?P<word>-?(?:[\w.]|[^\x00-\xbf\u2000-\u2bff\s])++(?:-[\w.]++)*+)
    |(?P<html><(?:[^<>]|<[^<>]*>)*+>)|(?P<end>\Z)|(?P<stray>[\s\S]))""",
    re.VERBOSE,
)
_TWO_NAMES = re.compile(r'(?im)(?!subgraph\b)(?:(?:"[^"\n]*"|[\w.]++)[ \t]*){2}(?:\[[^\]\n]*\])?[ \t;]*$')
_GRAPHVIZ = ("digraph", "graph")
_ANCESTRAL = ("mag", "pag")
_KINDS = (*_GRAPHVIZ, "dag", "pdag", *_ANCESTRAL)
_DAGITTY_FLAGS = {
    **dict.fromkeys(("latent", "unobserved", "l", "u"), "latent"),
    **{flag: flag for flag in ("exposure", "source", "outcome", "target", "adjusted", "selected", *"eoas")},
    "bidirected": "bidirected",
}
_DEEPEST = 50
_QUOTE = "Put names with spaces or signs in straight double quotes"


def parse(text: str, builder: Builder) -> None:
    parser = _Parser(text, builder)
    try:
        parser.graph()
    except MarkError as error:
        problem, mend = error.args
        raise parser.error(problem, mend, parser.statement_start) from None


class _Parser:
    def __init__(self, text: str, builder: Builder) -> None:
        self._text, self._builder, self._tokens = text, builder, _TOKEN.finditer(text)
        self._kind = self._value = self._previous_kind = self._graph_kind = ""
        self._is_strict = False
        self._settings: Attributes = {}
        self._nodes: dict[str, Attributes] = {}
        self._edges: dict[tuple[str, str, object], tuple[Attributes, str]] = {}
        self._adjacent: Counter[tuple[str, str]] = Counter()
        self._loose_words: dict[tuple[str, str], int] = {}
        self._subgraphs: defaultdict[str, list[str]] = defaultdict(list)
        self.statement_start = 0
        self._next()

    def graph(self) -> None:
        self._is_strict = self._accept_word("strict")
        self._graph_kind = self._value.lower()
        if self._graph_kind not in _KINDS:
            raise self._unexpected('"digraph" or "dag"')
        self._next()
        if self._kind in ("word", "quoted"):
            self._value_text()
        self._attributes()
        self._block(0, {"node": {}, "edge": {}})
        self._accept(";")
        if self._kind != "end":
            raise self.error("there is text after the graph", "Keep one graph in the file")
        for pair, at in self._loose_words.items():
            if self._adjacent[pair] > 1:
                raise self.error(
                    f"{shown(' '.join(pair))} could be one node or two", f"{_QUOTE}, or part them by ;", at
                )
        self._hand_over()

    def _hand_over(self) -> None:
        builder = self._builder
        # causal-learn numbers its nodes, sets these two, and draws a latent node as a square.
        is_causal_learn = {"dpi", "fontsize"} <= self._settings.keys() and all(
            map(str.isdecimal, self._nodes)
        )
        for node, attributes in self._nodes.items():
            hidden = {"latent": "true"} if is_causal_learn and attributes.get("shape") == "square" else {}
            label = re.sub(r"\\[nlr]", " ", attributes.get("label", "").replace("\\N", node))
            builder.describe(
                node, attributes | hidden | {"label": "" if label == node and "name" in attributes else label}
            )
        for (start, end, _), (attributes, arrow) in self._edges.items():
            if "invis" not in attributes.get("style", ""):  # Such an edge only arranges the picture.
                builder.link(start, arrow, end)
        if self._graph_kind == "graph":
            builder.require_a_direction()
        if self._graph_kind in _ANCESTRAL and not (builder.links["--"] or builder.links["o->"]):
            # An arrow of an ancestral graph does not rule out a hidden common cause of its ends.
            for start, end in builder.links["->"]:
                builder.link(start, "<->", end)

    def _block(self, depth: int, inherited: Defaults) -> list[str]:
        """Read statements up to the closing brace, and return the nodes that they name."""
        if depth > _DEEPEST:
            raise self.error("the braces are nested too deeply", "Flatten them")
        if not self._accept("{"):
            raise self._unexpected('"{"')
        defaults = {kind: dict(attributes) for kind, attributes in inherited.items()}
        named: list[str] = []
        before: list[str] = []
        while not self._accept("}"):
            if self._accept(";") or self._accept(","):
                continue
            at = self.statement_start = self._match.end("gap")
            runs_on = self._kind == self._previous_kind == "word" and "\n" not in self._match["gap"]
            nodes = self._statement(depth, defaults)
            if depth == 0 and len(nodes) == 1:
                self._refuse_lost_arrow(at)
            if runs_on and before and nodes:
                # "rain -> soil water" is valid, and means an edge to "soil" and a node "water".
                self._adjacent[before[-1], nodes[0]] += 1
                if (len(before) == 1) != (len(nodes) == 1) and before[-1] != nodes[0]:
                    self._loose_words.setdefault((before[-1], nodes[0]), at)
            named += nodes
            before = nodes
        return list(dict.fromkeys(named))

    def _refuse_lost_arrow(self, at: int) -> None:
        """A line of just two names is valid, and far more often an edge without its arrow, or one name."""
        if (
            _TWO_NAMES.match(self._text, at)
            and not self._text[max(at - 80, 0) : at].rpartition("\n")[2].strip()
        ):
            raise self.error(
                "two names stand with nothing between them", f"Write an arrow or a ;. {_QUOTE}", at
            )

    def _statement(self, depth: int, defaults: Defaults) -> list[str]:
        keyword = self._value.lower() if self._kind == "word" else ""
        if self._value == "{" or keyword == "subgraph":
            return self._chain(self._group(depth, defaults), depth, defaults)
        name = self._name()
        if self._accept("="):
            self._settings[name] = value = self._value_text()
            if name in self._nodes and value in self._nodes:
                raise self.error(
                    'two nodes are joined by "="', "Write an arrow, such as ->", self.statement_start
                )
        elif keyword in ("node", "edge", "graph") and self._value == "[":
            defaults.get(keyword, self._settings).update(self._attributes())
        else:
            return self._chain(self._node_list(name, defaults), depth, defaults)
        return []

    def _chain(self, first: list[str], depth: int, defaults: Defaults) -> list[str]:
        groups, arrows = [first], []
        while self._kind == "arrow":
            arrows.append(ARROWS[self._next()])
            groups.append(self._group(depth, defaults))
        attributes = self._attributes()
        if not arrows:
            if stray := next((key for key in attributes if key in EDGE_KEYS), None):
                raise MarkError(f"{shown(stray)} is set on a node", "Set it on an edge")
            for node in first:
                self._nodes[node] |= attributes
                self._builder.describe(
                    node, {key: attributes[key] for key in attributes.keys() - {"label", "name"}}
                )
        for starts, arrow, ends in zip(groups, arrows, groups[1:], strict=False):
            if len(self._edges) + len(starts) * len(ends) > MOST_EDGES:
                raise self.error(f"there are more than {MOST_EDGES:,} edges", "Use a smaller graph")
            for start, end in itertools.product(starts, ends):
                self._edge(start, arrow, end, defaults["edge"], attributes)
        return [node for group in groups for node in group]

    def _edge(self, start: str, arrow: str, end: str, defaults: Attributes, own: Attributes) -> None:
        # In a strict graph, a repeated edge adds its attributes to the first.
        key = (start, end, arrow if self._is_strict else len(self._edges))
        attributes = (
            self._edges[key][0] | own if key in self._edges else defaults | own if own else dict(defaults)
        )
        if attributes.get("lhead") or attributes.get("ltail"):
            raise MarkError("an edge is drawn to a whole cluster", "Draw one to each node that it means")
        self._edges[key] = attributes, arrow_of(arrow, attributes)

    def _group(self, depth: int, defaults: Defaults) -> list[str]:
        name = ""
        if self._accept_word("subgraph"):
            name = "" if self._value == "{" else self._value_text()
        elif self._value != "{":
            return self._node_list(self._name(), defaults)
        nodes = self._block(depth + 1, defaults)
        if name:
            self._subgraphs[name] += nodes
        return list(self._subgraphs[name]) if name else nodes

    def _node_list(self, name: str, defaults: Defaults) -> list[str]:
        names = [self._node(name, defaults)]
        while self._accept(",") and self._kind in ("word", "quoted"):
            names.append(self._node(self._name(), defaults))
            if self._kind == "arrow" and self._graph_kind not in _GRAPHVIZ:
                raise self.error(
                    "a comma could part two nodes or two edges", "Write { a b } for nodes, or ; for edges"
                )
        return names

    def _node(self, name: str, defaults: Defaults) -> str:
        while self._graph_kind in _GRAPHVIZ and self._accept(":"):
            self._name()  # A port, which says where on the node the edge is drawn.
        if name not in self._nodes:
            self._nodes[name] = dict(defaults["node"])
            self._builder.nodes[name] = None
        return name

    def _attributes(self) -> Attributes:
        found = {}
        while self._accept("["):
            while not self._accept("]"):
                if self._accept(",") or self._accept(";"):
                    continue
                key = self._value_text().lower()
                if self._accept("="):
                    found[key] = self._value_text()
                elif key in _DAGITTY_FLAGS:
                    found[_DAGITTY_FLAGS[key]] = "true"
                else:
                    raise MarkError(
                        f"the attribute {shown(key)} has no value",
                        "Write it as name=value, and close every [",
                    )
        return found

    def _name(self) -> str:
        if self._kind == "word" and "-" in self._value[0 if self._previous_kind == "word" else 1 :]:
            raise self.error(
                f"the hyphen in {shown(self._value)} could be part of a name or of an arrow", _QUOTE
            )
        if self._kind == "html":
            raise self._unexpected("a name")
        if self._kind != "quoted" or "\\" not in self._value:
            return self._value_text()
        try:
            # This is how `to_text` escapes any name.
            name = json.loads(self._value).encode().decode()
        except ValueError:
            return self._value_text()
        self._next()
        return name

    def _value_text(self) -> str:
        if self._kind == "word":
            return self._next()
        if self._kind == "html":
            return html.unescape(
                re.sub(r"<[^<>]*>", "", re.sub(r"(?i)<br\b[^<>]*>", " ", self._next()[1:-1]))
            )
        text = ""
        while self._kind == "quoted":
            text += self._next()[1:-1].replace("\\\n", "").replace('\\"', '"')
            if not self._accept("+"):
                return text
        raise self._unexpected("a name")

    def _next(self) -> str:
        previous, self._previous_kind = self._value, self._kind
        if self._kind != "end":
            self._match = next(self._tokens)
            self._kind = self._match.lastgroup or "end"
            self._value = self._match[self._kind]
        return previous

    def _accept(self, mark: str) -> bool:
        return self._value == mark and bool(self._next())

    def _accept_word(self, keyword: str) -> bool:
        return self._value.lower() == keyword and bool(self._next())

    def _unexpected(self, wanted: str) -> InputError:
        if self._kind == "end":
            return self.error("the file ends too soon", "Close every brace and bracket")
        return self.error(f"{wanted} was expected, and {shown(self._value)} found", _QUOTE)

    def error(self, problem: str, mend: str, at: int | None = None) -> InputError:
        line = self._text.count("\n", 0, self._match.end("gap") if at is None else at) + 1
        return self._builder.error(f"line {line}", problem, mend)
