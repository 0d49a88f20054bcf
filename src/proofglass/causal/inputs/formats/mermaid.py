"""Mermaid's flowcharts."""

import html
import re

from proofglass.causal.inputs.formats.builder import MOST_EDGES, Builder
from proofglass.causal.inputs.formats.marks import (
    CIRCLE,
    HEAD,
    TAIL,
    MarkError,
    arrow_between,
    arrow_of,
    meant_by,
)
from proofglass.core.errors import InputError, shown

HEADER = re.compile(
    r"(?:\s+|%%\{[\s\S]*?\}%%|%%.*|```.*|---\n[\s\S]*?\n---)*+"
    r"(?:(?:flowchart(?:-elk)?|graph)[ \t]+(?:TB|TD|BT|RL|LR)\b(?!\s*\{)|flowchart|graph(?!\s*[\[{]))"
    r"(?=[ \t]*(?:[;\n]|%%))"
)
_FENCED = re.compile(r"^```mermaid\b.*\n([\s\S]*?)^```", re.MULTILINE)
_ID = r"\w++(?:[-.]\w++)*+"
_SHAPES = (
    ("(((", ")))"), ("((", "))"), ("([", "])"), ("[[", "]]"), ("[(", ")]"), ("{{", "}}"), ("[/", "/]"),
    ("[/", "\\]"), ("[\\", "\\]"), ("[\\", "/]"), ("[", "]"), ("(", ")"), ("{", "}"), (">", "]"),
)  # fmt: skip
_TEXT = r'("[^"]*+"|[^"\[\](){}|\n]+?)'
_SHAPE = re.compile(
    "|".join(rf"{re.escape(opening)}{_TEXT}{re.escape(closing)}" for opening, closing in _SHAPES)
    + r'|@\{(?:[^{}"]*?\blabel:\s*("[^"]*"|[^,{}"]+))?[^{}"]*\}'
)
_NODE = re.compile(rf"[ \t]*({_ID})")
_CLASS = re.compile(rf":::({_ID})")
_AND = re.compile(r"[ \t]*&")
_END = r"(?:>|[ox](?!\w))"
_WORDS = r'(?:[ \t]*"[^"\n]*"|[^"<>\n;|=-](?:[^"<>\n;|=-]|-(?!-)|=(?!=))*?)'
_LINK = re.compile(
    rf"""\s*(?:(?<=\s)\w+@)?(?P<link>~~~+|(?:<|(?<=\s)[ox])?
    (?:--+{_END}|---+(?![ox])|==+{_END}|===+(?![ox])|-\.+-(?:{_END}|(?![ox]))
    |--{_WORDS}\s*(?:--+{_END}|---+(?![ox]))|=={_WORDS}\s*(?:==+{_END}|===+(?![ox]))|-\.{_WORDS}\s*\.+-(?:{_END}|(?![ox]))))
    (?:[ \t]*\|(?P<label>"[^"\n]*"|[^|\n]*)\|)?\s*""",
    re.VERBOSE,
)
_GAP = re.compile(r"(?:[\s;]+|%%.*|```.*)*+")
_STOP = re.compile(r"[ \t]*(?=[;\n]|%%|\Z)")
_STYLING = re.compile(
    r"direction[ \t]+(?:TB|TD|BT|RL|LR)|acc(?:Title|Descr)[ \t]*:.*|accDescr\s*\{[^}]*\}"
    r"|(?:classDef|style|linkStyle|click)[ \t]+\w(?:\"[^\"\n]*\"|(?!--|==|-\.)[^;\n\"])*+"
)
_CLASSES = re.compile(rf"class[ \t]+({_ID}(?:[ \t]*,[ \t]*{_ID})*)[ \t]+({_ID})")
_SUBGRAPH = re.compile(r'subgraph\b[ \t]*("[^"\n]*"|(?:(?!--|==)[^\[;\n"])*)(?:\[[^\]\n]*\])?')
_CLOSE = re.compile(r"end\b")
_MARKS = {"<": HEAD, ">": HEAD, "o": CIRCLE}
_HIDDEN = ("latent", "unobserved")


def chart_in(text: str) -> str | None:
    """Return the flowchart that a text is, or the only one in a Markdown page, on the lines that it had."""
    fenced = list(_FENCED.finditer(text))
    if len(fenced) == 1:
        text = "\n" * text.count("\n", 0, fenced[0].start(1)) + fenced[0][1]
    return text if HEADER.match(text) else None


def parse(text: str, builder: Builder) -> None:
    _Parser(text, builder).chart()


class _Parser:
    def __init__(self, text: str, builder: Builder) -> None:
        self._text, self._builder, self._at = text, builder, 0
        self._groups: set[str] = set()
        self._depth = self._edges = 0
        self._hidden: list[str] = []

    def chart(self) -> None:
        self._take(HEADER)
        while self._take(_GAP) and self._at < len(self._text):
            self._statement()
            if not self._take(_STOP):
                raise self._unexpected()
        if self._depth:
            raise self._error("a subgraph has no end", 'Close it with a line that says "end"')
        linked = {node for links in self._builder.links.values() for edge in links for node in edge}
        for group in self._groups & self._builder.nodes.keys():
            if group in linked:
                problem = f"an edge is drawn to the whole subgraph {shown(group)}"
                raise self._builder.error("", problem, "Draw one to each node that it means")
            del self._builder.nodes[group]
        for node in self._hidden:
            if node not in self._builder.nodes:
                raise self._builder.error(
                    "", f"{shown(node)} is marked as latent, and is no node", "Check its name"
                )
            self._builder.latent[node] = None

    def _statement(self) -> None:
        if found := self._take(_CLASSES):
            self._hidden += re.split(r"[ \t,]+", found[1]) if self._means_hidden(found[2]) else []
        elif found := self._take(_SUBGRAPH):
            self._groups.add(found[1].strip('" \t'))
            self._depth += 1
        elif self._depth and self._take(_CLOSE):
            self._depth -= 1
        elif not self._take(_STYLING):
            self._chain()

    def _chain(self) -> None:
        starts = self._nodes()
        while found := self._take(_LINK):
            link, ends = found["link"], self._nodes()
            if "x" in (link[0], link[-1]) or (link[0] == "<" and link[-1] not in ">o"):
                raise self._error(f"{shown(link)} does not say what causes what", "Use -->, <--> or ---")
            self._edges += len(starts) * len(ends)
            if self._edges > MOST_EDGES:
                raise self._error(f"there are more than {MOST_EDGES:,} edges", "Use a smaller graph")
            arrow = arrow_between(_MARKS.get(link[0], TAIL), _MARKS.get(link[-1], TAIL))
            label = found["label"] or "".join(link.split('"')[1:2])
            try:
                arrow = arrow_of(arrow, {"label": label.strip('" ')})
            except MarkError as error:
                raise self._error(*error.args) from None
            for start in starts if link[0] != "~" else ():  # An invisible link only arranges the picture.
                for end in ends:
                    self._builder.link(start, arrow, end)
            starts = ends

    def _nodes(self) -> list[str]:
        nodes = [self._node()]
        while self._take(_AND):
            nodes.append(self._node())
        return nodes

    def _node(self) -> str:
        if _CLOSE.match(self._text, self._at) or not (found := self._take(_NODE)):
            raise self._unexpected()
        shape = self._take(_SHAPE)
        self._builder.describe(
            found[1], {"label": _plain(shape[shape.lastindex])} if shape and shape.lastindex else {}
        )
        if (named := self._take(_CLASS)) and self._means_hidden(named[1]):
            self._hidden.append(found[1])
        return found[1]

    def _means_hidden(self, class_name: str) -> bool:
        if meant := meant_by(class_name.lower(), _HIDDEN):
            raise self._error(
                f"the class {shown(class_name)} is not known", f'Did you mean "{meant}"? If not, rename it'
            )
        return class_name.lower() in _HIDDEN

    def _take(self, pattern: re.Pattern[str]) -> re.Match[str] | None:
        if found := pattern.match(self._text, self._at):
            self._at = found.end()
        return found

    def _unexpected(self) -> InputError:
        rest = self._text[self._at :].partition("\n")[0].strip()
        problem = f"{shown(rest)} is not part of a flowchart" if rest else "an edge lacks its end"
        return self._error(problem, 'Write edges as a --> b, and other names as c["soil water"]')

    def _error(self, problem: str, mend: str) -> InputError:
        line = self._text.count("\n", 0, self._at) + 1
        return self._builder.error(f"line {line}", problem, mend)


def _plain(label: str) -> str:
    """Take off quotes, Markdown's emphasis, tags and Mermaid's escapes such as #quot;."""
    text = label.strip().strip('"')
    if text.startswith("`"):
        text = text.strip("`").replace("*", "")
    text = re.sub(r"(?i)</?(?:b|i|u|em|strong|sub|sup)>", "", re.sub(r"(?i)<br\s*/?>|\\n", " ", text))
    return html.unescape(
        re.sub(r"(?<!&)#(\d+|[a-z]+);", lambda code: f"&{'#' * code[1].isdigit()}{code[1]};", text)
    )
