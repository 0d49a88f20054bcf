"""Edge lists: `a -> b` on each line, or two names with a separator between them."""

import ast
import re

from proofglass.causal.inputs.formats.builder import Builder, spelling_key
from proofglass.causal.inputs.formats.marks import ARROWS, MarkError, arrow_of, as_attributes
from proofglass.core.errors import shown
from proofglass.core.names import loose

HEADERS = (("source", "target"), ("from", "to"), ("cause", "effect"), ("parent", "child"), ("src", "dst"))


def _arrow_pattern(arrow: str) -> str:
    """The o of a circle stands apart from the name, or "tobacco-> tar" would have one."""
    return r"(?<=\s)" * arrow.startswith("o") + re.escape(arrow) + r"(?=\s)" * arrow.endswith("o")


_ARROW = re.compile(f"({'|'.join(map(_arrow_pattern, sorted(ARROWS, key=len, reverse=True)))})")
_MARK = r"[*?x∘○◦•●#+]"
_STRAY_MARK = re.compile(
    rf"\s(?:{_MARK}[-=–—]+[>o*]?|(?:{_MARK}|o)(?:[→⟶⇒]|[=–—]+>))(?=\s)|\s(?:<?-+{_MARK}|[←⟵](?:{_MARK}|o))(?=\s)"
)
"""An arrow with an end that is not known, which would otherwise become part of a name."""
_ANY_ARROW = re.compile(r"[-=–—]>|<-|--|[→⟶⇒←⟵↔⟷]|\s[o@]-[o@]\s")
_QUOTED = re.compile(r'"[^"]*"|“[^”]*”|\{.*\}')
_COMMENT = re.compile(r"^\s*#|(?:^|\s)(?:#(?!\d)|//|```)")
_BULLET = re.compile(r"^(?:\d+[.)]|[-*•])\s+(?=[\w\"“'])")
_SEMICOLON = re.compile("(;)")
_SEPARATORS = {"\t": re.compile(r"(\t+)"), ";": _SEMICOLON, ",": re.compile("(,)"), " ": re.compile(r"(\s+)")}
_NOT_A_NAME = re.compile(
    r'[{}\[\],;|"“”\t]|^(?![<>]=?\d|-\d)[-<>=~:&|/\\]|[-<>=~:&/\\]$|:\s|\s:|\s\+\s|^\W+$'
)
_FRACTION = re.compile(r"\s*-?\d*\.\d+\s*")
_WORD = re.compile(r"[\w.]+(?:-[\w.]+)*")
_QUOTE = "Write one edge on each line, as a -> b, and put names that hold signs in double quotes"


def parse(text: str, builder: Builder) -> None:
    lines = [(number, line) for number, raw in enumerate(text.split("\n"), 1) if (line := _content(raw))]
    masked = "\n".join(_masked(line) for _, line in lines)
    reader = _Reader(builder)
    # One style holds for the whole file, so that a line that has lost its arrow is not taken for another style.
    separator = None if _ANY_ARROW.search(masked) else next((s for s in _SEPARATORS if s in masked), " ")
    for reader.number, line in lines:
        try:
            if separator is None:
                reader.arrows(line)
            else:
                reader.pair(line, separator)
        except MarkError as error:
            raise builder.error(f"line {reader.number}", *error.args) from None
    reader.refuse_run_together()
    if len(lines) > 1 and not any(builder.links.values()):
        raise builder.error("", "no line is an edge", f"{_QUOTE}. A graph without edges is dag {{ a; b }}")


def _content(raw: str) -> str:
    comment = ("#" in raw or "//" in raw or "`" in raw) and _COMMENT.search(_masked(raw))
    return (raw[: comment.start()] if comment else raw).strip().removesuffix(";").rstrip()


def _masked(line: str) -> str:
    """Return the line with whatever is in quotes or braces blotted out."""
    if '"' not in line and "“" not in line and "{" not in line:
        return line
    return line[:-2] + "__" if line.endswith(" {}") and '"' not in line else _QUOTED.sub(_blot, line)


def _blot(found: re.Match[str]) -> str:
    return "_" * len(found[0])


def _split(line: str, pattern: re.Pattern[str]) -> list[str]:
    """Split at a pattern outside quotes, and keep what it matched between the pieces."""
    if '"' not in line and "“" not in line:
        return pattern.split(line)
    pieces, at = [], 0
    for piece in pattern.split(_masked(line)):
        pieces.append(line[at : at + len(piece)])
        at += len(piece)
    return pieces


class _Reader:
    def __init__(self, builder: Builder) -> None:
        self._builder, self.number = builder, 0
        self._bare: dict[str, int] = {}
        """The line on which each name without quotes first stands."""
        self._alone: set[str] = set()

    def arrows(self, line: str) -> None:
        for statement in _split(_BULLET.sub("", line), _SEMICOLON)[::2]:
            parts = _split(statement, _ARROW)
            if len(parts) == 1:
                self._node(statement.strip())
                continue
            if stray := _STRAY_MARK.search(_masked(statement)):
                raise MarkError(f"{shown(stray[0].strip())} is not an arrow", "Use ->, <->, o-> or --")
            names = [self._name(part) for part in parts[::2]]
            for start, arrow, end in zip(names, parts[1::2], names[1:], strict=False):
                self._builder.link(start, ARROWS[arrow], end)

    def pair(self, line: str, separator: str) -> None:
        attributes: dict[str, str] = {}
        # networkx writes the edge's attributes after it.
        if has_attributes := line.endswith("}") and "{" in line:
            line, _, rest = line.partition("{")
            line, attributes = line.rstrip().removesuffix(separator), _attributes("{" + rest)
        parts = _split(line, _SEPARATORS[separator])[::2]
        if len(parts) == 1 and not has_attributes:
            self._node(line)
        elif len(parts) != 2 or _is_weighted_node(*parts):
            raise MarkError(f"{shown(line)} is not an edge", _QUOTE)
        elif self._builder.nodes or not _is_header(parts):
            self._builder.link(self._name(parts[0]), arrow_of("->", attributes), self._name(parts[1]))

    def _node(self, written: str) -> None:
        name = self._name(written)
        if name == written:
            if not _WORD.fullmatch(name):
                raise MarkError(
                    f"{shown(written)} is not an edge", f"{_QUOTE}, as also a lone node of several words"
                )
            self._alone.add(name)
        self._builder.nodes[name] = None

    def _name(self, written: str) -> str:
        name = written.strip()
        if name in self._bare:
            return name
        if re.fullmatch(r""""[^"]+"|“[^”]+”|'[^']+'""", name):
            return name[1:-1]
        if not name:
            raise MarkError("an edge lacks one of its ends", _QUOTE)
        if _NOT_A_NAME.search(name) or name.count("(") != name.count(")"):
            raise MarkError(f"{shown(name)} is not a name", _QUOTE)
        self._bare[name] = self.number
        return name

    def refuse_run_together(self) -> None:
        """Refuse a name that reads as well as two other nodes, or as another node with a note after it."""
        doubtful = [name for name in self._bare if name in self._alone or re.search(r"[ (<>=&]", name)]
        keys = set(map(spelling_key, self._builder.nodes)) if doubtful else set()
        for name in doubtful:
            if name in self._alone and not name.isdecimal():
                cuts = [(name[:k], name[k:]) for k in range(1, min(len(name), 200))]
            else:
                gaps = re.finditer(r"[ <>=&+-]+(?:and )?|(?=\()", name[:200])
                cuts = [(name[: gap.start()], name[gap.end() :]) for gap in gaps]
            for first, rest in cuts:
                is_note = name not in self._alone and re.fullmatch(r"\(.*\)|\d*\.\d+", rest)
                if spelling_key(first) in keys and (is_note or spelling_key(rest) in keys):
                    problem = (
                        f"{shown(name)} could be one name, or the node {shown(first)} and something more"
                    )
                    raise self._builder.error(
                        f"line {self._bare[name]}", problem, "If it is one name, put it in double quotes"
                    )


def _attributes(text: str) -> dict[str, str]:
    try:
        return {} if text == "{}" else as_attributes(ast.literal_eval(re.sub(r"\bnp\.\w+\(", "(", text)))
    except (ValueError, SyntaxError, TypeError, AttributeError, RecursionError):
        raise MarkError(f"{shown(text)} is not a list of attributes", _QUOTE) from None


def _is_weighted_node(first: str, second: str) -> bool:
    """Adjacency lists such as LGL name the cause once, and then each effect with its weight."""
    return bool(_FRACTION.fullmatch(second)) and not _FRACTION.fullmatch(first)


def _is_header(parts: list[str]) -> bool:
    order = tuple(loose(part.strip().strip('"')) for part in parts)
    if order[::-1] in HEADERS:
        raise MarkError("the header puts the effect first", "Swap the columns")
    return order in HEADERS
