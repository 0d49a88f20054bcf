"""What a method wants drawn in its report, as data.

A method stores `Section`s of blocks in its run and `proofglass.report` draws them. Blocks hold text and
numbers only, never markup, so they are safe to read from anyone's run folder.

Lists, NumPy arrays and pandas series are accepted for any sequence. A number that is not finite is stored
as None: a gap in a chart, or an open end in a `Forest`. Whatever is marked `sensitive` is blurred until
clicked and left out of print.
"""

import base64
import math
from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass, fields
from typing import TYPE_CHECKING, Any, Literal, get_origin

Number = float | None
Cell = bool | int | float | str | None

if TYPE_CHECKING:
    # Arrays are collections but not sequences. At run time these are the tuples that get stored.
    Numbers = Collection[Any]
    Texts = Collection[Any]
    Grid = Collection[Any]
    Cells = Collection[Any]
else:
    Numbers = tuple[Number, ...]
    Texts = tuple[str, ...]
    Grid = tuple[Numbers, ...]
    Cells = tuple[tuple[Cell, ...], ...]


def _number(value: Any) -> Number:
    return float(value) if value is not None and math.isfinite(value) else None


def _cell(value: Any) -> Cell:
    value = value.tolist() if hasattr(value, "tolist") else value
    if isinstance(value, float) and not math.isfinite(value):
        return None if math.isnan(value) else "∞" if value > 0 else "-∞"
    if isinstance(value, list | tuple):
        return ", ".join(map(str, value))
    return value if isinstance(value, Cell) else str(value)


_STORED_FORM: dict[Any, Callable[[Any], Any]] = {
    str: str,
    bool: bool,
    int: int,
    Number: _number,
    Numbers: lambda values: tuple(map(_number, values)),
    Texts: lambda values: (values,) if isinstance(values, str) else tuple(map(str, values)),
    Grid: lambda rows: tuple(tuple(map(_number, row)) for row in rows),
    Cells: lambda rows: tuple(tuple(map(_cell, row)) for row in rows),
}


@dataclass(frozen=True, kw_only=True)
class _Stored:
    """Turns each field into plain immutable values, so that a block equals itself after a trip to JSON."""

    def __post_init__(self) -> None:
        for field in fields(self):
            convert = tuple if get_origin(field.type) is Sequence else _STORED_FORM.get(field.type)
            if convert:
                object.__setattr__(self, field.name, convert(getattr(self, field.name)))
        self._check()

    def _check(self) -> None:
        """Raise ValueError where the fields contradict each other."""

    def _match(self, leader: str, *followers: str) -> None:
        """Require one entry for each of `leader` in every follower that is not empty."""
        wanted = len(getattr(self, leader))
        for name in followers:
            if (found := len(getattr(self, name))) not in (0, wanted):
                raise ValueError(f"{type(self).__name__}: {name} has {found} entries, {leader} has {wanted}")


@dataclass(frozen=True, kw_only=True)
class _Figure(_Stored):
    title: str = ""
    caption: str = ""
    sensitive: bool = False


@dataclass(frozen=True, kw_only=True)
class Paragraph(_Stored):
    """Plain text. A `note` or a `warning` is set apart in a box."""

    kind: Literal["paragraph"] = "paragraph"
    text: str
    tone: Literal["plain", "note", "warning"] = "plain"
    sensitive: bool = False


@dataclass(frozen=True, kw_only=True)
class Table(_Figure):
    """A small table, shown whole. Use `Rows` for a long one."""

    kind: Literal["table"] = "table"
    columns: Texts
    rows: Cells

    def _check(self) -> None:
        if any(len(row) != len(self.columns) for row in self.rows):
            raise ValueError(f"Table: every row needs {len(self.columns)} cells, one for each column")


@dataclass(frozen=True, kw_only=True)
class Rule(_Stored):
    """A labelled reference line, such as a cut-off. `axis` matters only in a `Plot`."""

    value: Number
    label: str = ""
    axis: Literal["x", "y"] = "y"


@dataclass(frozen=True, kw_only=True)
class Series(_Stored):
    """One curve or cloud. A `step` holds each y until the next x, so give it a finite last edge too."""

    name: str = ""
    x: Numbers
    y: Numbers
    style: Literal["line", "step", "points", "line+points"] = "line"
    low: Numbers = ()
    high: Numbers = ()
    """With `low`, a band around a curve or whiskers on points."""
    labels: Texts = ()
    """Text beside each point; "" for none."""

    def _check(self) -> None:
        self._match("x", "y", "low", "high", "labels")


@dataclass(frozen=True, kw_only=True)
class Plot(_Figure):
    """Curves and points on two numeric axes."""

    kind: Literal["plot"] = "plot"
    series: Sequence[Series]
    x_label: str = ""
    y_label: str = ""
    x_log: bool = False
    y_log: bool = False
    y_range: Numbers = ()
    """The least (low, high) that the axis covers, so that the charts of a gallery can share a scale."""
    rules: Sequence[Rule] = ()


@dataclass(frozen=True, kw_only=True)
class Bars(_Figure):
    """Horizontal bars in the order given. Repeat a label under different `groups` to set bars together."""

    kind: Literal["bars"] = "bars"
    labels: Texts
    values: Numbers
    groups: Texts = ()
    value_label: str = ""
    value_range: Numbers = ()
    """The least (low, high) that the axis covers."""
    rules: Sequence[Rule] = ()

    def _check(self) -> None:
        self._match("labels", "values", "groups")


@dataclass(frozen=True, kw_only=True)
class Histogram(_Figure):
    """Counts between edges, as `numpy.histogram` returns them."""

    kind: Literal["histogram"] = "histogram"
    edges: Numbers
    counts: Numbers
    x_label: str = ""
    y_label: str = "count"
    rules: Sequence[Rule] = ()

    def _check(self) -> None:
        if len(self.edges) != len(self.counts) + 1:
            raise ValueError("Histogram: there must be one more edge than counts")


@dataclass(frozen=True, kw_only=True)
class Forest(_Figure):
    """Estimates with their intervals, one to a line. `groups` works as in `Bars`."""

    kind: Literal["forest"] = "forest"
    labels: Texts
    values: Numbers
    low: Numbers
    high: Numbers
    groups: Texts = ()
    value_label: str = ""
    rules: Sequence[Rule] = ()

    def _check(self) -> None:
        self._match("labels", "values", "low", "high", "groups")


@dataclass(frozen=True, kw_only=True)
class HeatMap(_Figure):
    """`values[row][column]`, first row on top. A small map prints its values; a dense one thins labels."""

    kind: Literal["heatmap"] = "heatmap"
    rows: Texts
    columns: Texts
    values: Grid
    x_label: str = ""
    y_label: str = ""
    value_label: str = ""
    diverging: bool = False
    """Whether zero is the neutral middle of the colour scale."""

    def _check(self) -> None:
        if [len(row) for row in self.values] != [len(self.columns)] * len(self.rows):
            raise ValueError(f"HeatMap: values must be {len(self.rows)} rows of {len(self.columns)}")


Chart = Plot | Bars | Histogram | Forest | HeatMap


@dataclass(frozen=True, kw_only=True)
class Gallery(_Figure):
    """A grid of small charts, most important first. Those after the first dozen are folded away."""

    kind: Literal["gallery"] = "gallery"
    charts: Sequence[Chart]


@dataclass(frozen=True, kw_only=True)
class Node(_Stored):
    """`role` is how the node is drawn, and `note` is a word or two under its name that say why."""

    name: str
    role: Literal["plain", "focus", "allowed", "forbidden", "outcome", "hidden"] = "plain"
    note: str = ""


@dataclass(frozen=True, kw_only=True)
class Edge(_Stored):
    """An arrow. A bidirected one is dashed, for a hidden common cause."""

    source: str
    target: str
    bidirected: bool = False
    emphasis: bool = False


@dataclass(frozen=True, kw_only=True)
class Graph(_Figure):
    """A directed graph. The report lays it out."""

    kind: Literal["graph"] = "graph"
    nodes: Sequence[Node]
    edges: Sequence[Edge]

    def _check(self) -> None:
        ends = {name for edge in self.edges for name in (edge.source, edge.target)}
        if strangers := ends - {node.name for node in self.nodes}:
            raise ValueError(f"Graph: edges name nodes that are not listed: {sorted(strangers)}")


@dataclass(frozen=True, kw_only=True)
class Image(_Stored):
    """A picture. `png` is a PNG file in base64; `from_png` takes the file's bytes."""

    png: str
    caption: str = ""
    sensitive: bool = False

    @classmethod
    def from_png(cls, data: bytes, *, caption: str = "", sensitive: bool = False) -> "Image":
        return cls(png=base64.b64encode(data).decode(), caption=caption, sensitive=sensitive)

    def _check(self) -> None:
        if not base64.b64decode(self.png, validate=True).startswith(b"\x89PNG\r\n\x1a\n"):
            raise ValueError("Image: the data is not a PNG file")


@dataclass(frozen=True, kw_only=True)
class Images(_Figure):
    """A grid of pictures, `columns` to a row (0: as many as fit)."""

    kind: Literal["images"] = "images"
    images: Sequence[Image]
    columns: int = 0


@dataclass(frozen=True, kw_only=True)
class Passage(_Stored):
    """Tokens, which carry their own spaces, and a signed weight for each."""

    label: str = ""
    tokens: Texts
    weights: Numbers

    def _check(self) -> None:
        self._match("tokens", "weights")


@dataclass(frozen=True, kw_only=True)
class Tokens(_Figure):
    """Passages highlighted by weight, all on one scale."""

    kind: Literal["tokens"] = "tokens"
    passages: Sequence[Passage]


@dataclass(frozen=True, kw_only=True)
class Turn(_Stored):
    """One message of a conversation."""

    role: str
    text: str
    sensitive: bool = False


@dataclass(frozen=True, kw_only=True)
class Transcript(_Stored):
    """A conversation. `outcome` is a word or two, such as the judge's verdict."""

    label: str
    turns: Sequence[Turn]
    outcome: str = ""


@dataclass(frozen=True, kw_only=True)
class Transcripts(_Figure):
    """Conversations side by side."""

    kind: Literal["transcripts"] = "transcripts"
    transcripts: Sequence[Transcript]


@dataclass(frozen=True, kw_only=True)
class Rows(_Figure):
    """One of the run's tables, searchable and sortable. Past `limit` rows it shows a seeded sample."""

    kind: Literal["rows"] = "rows"
    table: str
    columns: Texts = ()
    """Empty for all of them."""
    blur: Texts = ()
    """The columns whose cells are sensitive."""
    limit: int = 2000


@dataclass(frozen=True, kw_only=True)
class Step(_Stored):
    """One signed move of a waterfall."""

    label: str
    change: Number
    emphasis: bool = False


@dataclass(frozen=True, kw_only=True)
class Margin(_Stored):
    """A waterfall: steps from `start` to their sum, against threshold lines."""

    start: Number
    steps: Sequence[Step]
    thresholds: Sequence[Rule] = ()
    start_label: str = "start"
    end_label: str = "total"
    caption: str = ""


@dataclass(frozen=True, kw_only=True)
class Case(_Stored):
    """One case in plain words. `label` is how it is listed, such as "Row 12: refused"."""

    label: str
    sentences: Texts
    margin: Margin | None = None
    table: Table | None = None


@dataclass(frozen=True, kw_only=True)
class Cases(_Figure):
    """A few hundred cases, one shown at a time. Say in `caption` how they were chosen."""

    kind: Literal["cases"] = "cases"
    cases: Sequence[Case]


@dataclass(frozen=True, kw_only=True)
class Scale(_Stored):
    """The line on which each case of a `CaseBook` is drawn beside the cut-off."""

    low: Number
    high: Number
    cut_off: Number
    ends: Texts
    """What stands at its two ends, such as "0%" and "100%"."""
    cut_off_text: str
    sides: Texts
    """The outcomes below the cut-off and above it."""


@dataclass(frozen=True, kw_only=True)
class CaseBook(_Figure):
    """Every case of a table, one shown at a time and found by its id.

    The table has `row` and `outcome`, and perhaps `id`. Its lists of sentences are `says`, `advice` and `evidence`.
    The lists `features`, `values`, `typical` and `shares` go together, and their first `main` entries are the
    reasons. A waterfall takes the shares from `start`. On the `scale` a case lies at `level`, called `level_text`.
    """

    kind: Literal["casebook"] = "casebook"
    table: str
    total: int
    """How many cases there are, of which the table may hold only the first."""
    option: str
    """What to add to the run's command to get one case that the table lacks."""
    scale: Scale | None = None
    waterfall: Margin | None = None
    """Its labels, thresholds and caption."""
    advice_title: str = ""


@dataclass(frozen=True, kw_only=True)
class Exchanges(_Figure):
    """An audit's questions, one shown at a time with its arms side by side.

    The table has a row for each `item` and `arm`, with an item's rows together. Its texts are `question`, `expected`,
    `differs` and `setting`. Its lists are `verdicts`, and three pairs of labels and texts: `reply_parts` and
    `reply_texts`, `sources` and `passages`, `sent_roles` and `sent_texts`.
    """

    kind: Literal["exchanges"] = "exchanges"
    table: str
    blur: bool = True


@dataclass(frozen=True, kw_only=True)
class Gauge(_Stored):
    """A value and its interval against what is allowed, which lies between `least` and `most`. None is an open end."""

    value: Number
    low: Number
    high: Number
    least: Number = None
    most: Number = None
    found: str
    allowed: str
    """With `found`, the figures in words."""


@dataclass(frozen=True, kw_only=True)
class Mark(_Stored):
    """Something that passed or failed."""

    outcome: Literal["passed", "failed", "unknown", "noted"]
    label: str
    sentences: Texts = ()
    gauge: Gauge | None = None
    next_step: str = ""
    step: str = ""
    """The step of a dossier to whose report it links."""


@dataclass(frozen=True, kw_only=True)
class Marks(_Figure):
    """A list of things that passed or failed."""

    kind: Literal["marks"] = "marks"
    marks: Sequence[Mark]


@dataclass(frozen=True, kw_only=True)
class Facts(_Figure):
    """Short texts, each after its name. An empty one is a line to write on."""

    kind: Literal["facts"] = "facts"
    names: Texts
    texts: Texts

    def _check(self) -> None:
        self._match("names", "texts")


@dataclass(frozen=True, kw_only=True)
class Points(_Figure):
    """A list of sentences."""

    kind: Literal["points"] = "points"
    sentences: Texts


Block = (
    Paragraph
    | Points
    | Facts
    | Marks
    | Table
    | Chart
    | Gallery
    | Graph
    | Images
    | Tokens
    | Transcripts
    | Rows
    | Cases
    | CaseBook
    | Exchanges
)


@dataclass(frozen=True, kw_only=True)
class Section(_Stored):
    """A heading and the blocks under it. A `folded` section starts closed."""

    title: str
    blocks: Sequence[Block]
    folded: bool = False
