"""What the marks at an edge's ends, and the attributes of nodes and edges, say about causes."""

import re
from collections.abc import Iterable, Mapping
from functools import lru_cache

from proofglass.core.errors import shown, suggest

TAIL, HEAD, CIRCLE = "-", ">", "o"
"""A circle says that the mark at this end is not known."""

ARROWS = {
    **dict.fromkeys(("->", "-->", "--->", "=>", "==>", "→", "⟶", "⇒", "–>", "—>"), "->"),
    **dict.fromkeys(("<-", "<--", "←", "⟵"), "<-"),
    **dict.fromkeys(("<->", "<-->", "<=>", "↔", "⟷"), "<->"),
    **dict.fromkeys(("--", "---", "o-o", "o--o", "o--", "--o", "@-@", "@--", "--@"), "--"),
    **dict.fromkeys(("o->", "o-->", "@->"), "o->"),
    **dict.fromkeys(("<-o", "<--o", "<-@"), "<-o"),
}
"""Each way to type an arrow, and the arrow that it is."""

KINDS = {
    **ARROWS,
    "directed": "->",
    **dict.fromkeys(("bidirected", "bi-directed", "bidirectional"), "<->"),
    **dict.fromkeys(("undirected", "unoriented", "nondirected"), "--"),
}
"""What says which arrow an edge is, under whatever name it stands."""

_OF_DIRECTION = re.compile(r"(?:is.?|edge.?|arc.?)?(?:direction|directed|orient\w+|arrows?|arrow.?mode)")
_WAYS = {
    **KINDS,
    **dict.fromkeys(("forward", "to", "known", "true", "yes", "1", "1.0"), "->"),
    **dict.fromkeys(("back", "backward", "backwards", "reverse", "reversed", "from"), "<-"),
    **dict.fromkeys(("unknown", "undecided", "?", "none", "false", "no"), "--"),
}
_ENDS = {"tail": TAIL, "arrow": HEAD, "circle": CIRCLE}
_BETWEEN = {
    (TAIL, HEAD): "->",
    (HEAD, TAIL): "<-",
    (HEAD, HEAD): "<->",
    (CIRCLE, HEAD): "o->",
    (HEAD, CIRCLE): "<-o",
}
_FLAGS = {
    **dict.fromkeys(("true", "yes", "1", "1.0"), True),
    **dict.fromkeys(("false", "no", "0", "0.0"), False),
}
_UNSET = ("", "nan", "na", "none")
_DIRECTIONS = {"forward": (False, True), "back": (True, False), "both": (True, True), "none": (False, False)}
_GRAPHVIZ_SHAPE = re.compile(
    r"(o?[lr]?(box|crow|i?curve|diamond|dot|inv|none|normal|tee|vee)){1,4}|ediamond|(half)?open|(inv)?empty"
)
_YED_SHAPES = {
    "none": TAIL,
    **dict.fromkeys(
        ("standard", "delta", "white_delta", "plain", "short", "concave", "convex", "t_shape"), HEAD
    ),
    **dict.fromkeys(("circle", "transparent_circle"), CIRCLE),
}
_NODE_KEYS = ("latent", "unobserved", "observed")
EDGE_KEYS = (
    "dir",
    "arrowhead",
    "arrowtail",
    "bidirected",
    "undirected",
    "directed",
    "sourcearrow",
    "targetarrow",
)


class MarkError(Exception):
    """A mark that is not known. The arguments are the problem and the mend; the reader adds the place."""


def arrow_between(first: str, second: str) -> str:
    return _BETWEEN.get((first, second), "--")


def as_attributes(given: Mapping[object, object]) -> dict[str, str]:
    return {str(key).lower(): str(value) for key, value in given.items()}


def is_latent(attributes: Mapping[str, str]) -> bool:
    _refuse_slips(attributes, _NODE_KEYS)
    latent, unobserved, observed = (flag(attributes, key) for key in _NODE_KEYS)
    return bool(latent or unobserved or observed is False)


def arrow_of(written: str, attributes: Mapping[str, str]) -> str:
    """Return the arrow that an edge is, given how it is written and its attributes, with keys in lower case."""
    if not attributes:
        return written
    _refuse_slips(attributes, EDGE_KEYS)
    drawn = _drawn_arrow(written, attributes)
    said = {_said_arrow(key, value) for key, value in attributes.items() if key not in EDGE_KEYS}
    if "endpoint1" in attributes or "endpoint2" in attributes:
        said.add(arrow_between(_end(attributes, "endpoint1"), _end(attributes, "endpoint2")))
    # A plain arrow is what a file has by default, so anything else overrules it.
    arrows = {arrow for arrow in (drawn, *said) if arrow and arrow != "->"}
    if len(arrows) > 1:
        raise MarkError("the edge is marked as two kinds of arrow", "Keep one mark")
    return arrows.pop() if arrows else drawn


def _said_arrow(key: str, value: str) -> str | None:
    """Return the arrow that an attribute of the user's own naming stands for, if any."""
    word = value.strip().lower().removeprefix("'")
    if word.startswith("confound") and key not in ("label", "name"):
        raise MarkError(f"{key} is {shown(value)}", "Write a hidden common cause as an edge <-> of its own")
    if not _OF_DIRECTION.fullmatch(key) or word in ("", "nan", "na"):
        return None if "style" in key else KINDS.get(word)  # Matplotlib's dashed line is "--".
    if word not in _WAYS:
        raise MarkError(
            f"{key} is {shown(value)}", f"Use ->, <-, <-> or --, or give {shown(key)} another name"
        )
    return _WAYS[word]


def _end(attributes: Mapping[str, str], key: str) -> str:
    if (mark := attributes.get(key, "").lower().removeprefix("endpoint.")) not in _ENDS:
        raise MarkError(f"{key} is {shown(mark)}", "Use tail, arrow or circle")
    return _ENDS[mark]


def _drawn_arrow(written: str, attributes: Mapping[str, str]) -> str:
    if flag(attributes, "bidirected"):
        return "<->"
    directed = flag(attributes, "directed")
    if flag(attributes, "undirected") or directed is False:
        return "--"
    if "sourcearrow" in attributes or "targetarrow" in attributes:
        return arrow_between(_yed_mark(attributes, "sourcearrow"), _yed_mark(attributes, "targetarrow"))
    if any(attributes.get(key) for key in ("dir", "arrowhead", "arrowtail")):
        return _graphviz_arrow(written, attributes)
    return "->" if directed and written == "--" else written


def flag(attributes: Mapping[str, str], key: str) -> bool | None:
    """Return a yes or no, or None where the attribute is not set."""
    if key not in attributes or (value := attributes[key].strip().lower()) in _UNSET:
        return None
    if value not in _FLAGS:
        raise MarkError(f"{key} is {shown(attributes[key])}", "Write true or false")
    return _FLAGS[value]


def _graphviz_arrow(written: str, attributes: Mapping[str, str]) -> str:
    """`dir` says which ends are drawn, and `arrowtail` and `arrowhead` how."""
    usual = {"->": "forward", "<-": "back", "<->": "both", "--": "none"}.get(written)
    direction = attributes.get("dir", "").lower() or usual
    if usual is None or direction not in _DIRECTIONS:
        raise MarkError(
            f"dir={shown(direction or '')} does not fit this edge", suggest(direction or "", _DIRECTIONS)
        )
    marks = []
    for key, drawn in zip(("arrowtail", "arrowhead"), _DIRECTIONS[direction], strict=True):
        shape = attributes.get(key, "").lower() or "normal"
        if not _GRAPHVIZ_SHAPE.fullmatch(shape):
            raise MarkError(f"{shown(shape)} is not a shape for {key}", "Use normal, none or odot")
        # A circle is a doubt, even where Graphviz does not draw it for lack of dir=both.
        marks.append(CIRCLE if shape in ("odot", "dot") else HEAD if drawn and shape != "none" else TAIL)
    return arrow_between(*marks)


def _yed_mark(attributes: Mapping[str, str], key: str) -> str:
    shape = attributes.get(key, "none").lower()
    if shape not in _YED_SHAPES:
        raise MarkError(f"an end is drawn as {shown(shape)}", "Draw an arrowhead, a circle or nothing")
    return _YED_SHAPES[shape]


def _refuse_slips(keys: Iterable[str], meaningful: tuple[str, ...]) -> None:
    """Files may carry any attribute, so one that matters would be lost by a slip in its spelling."""
    for key in keys:
        if meant := meant_by(key, meaningful):
            raise MarkError(
                f"the attribute {shown(key)} is not known", f'Did you mean "{meant}"? If not, rename it'
            )


@lru_cache(maxsize=1024)
def meant_by(key: str, meaningful: tuple[str, ...]) -> str | None:
    """Return the meaningful word that a key misses by one letter."""

    def shortened(word: str) -> set[str]:
        return {word[:k] + word[k + 1 :] for k in range(len(word) + 1)}

    if key in meaningful or len(key) > 20:
        return None
    return next((word for word in meaningful if shortened(word) & shortened(key)), None)
