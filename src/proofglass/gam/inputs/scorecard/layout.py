"""A scorecard's table: its columns, its base points, each feature's lines, and what wrote it."""

import json
import re
from dataclasses import dataclass

import numpy as np

from proofglass.core.errors import InputError, shown
from proofglass.core.names import fold, loose, tidy
from proofglass.core.tables import Table, TableSource, read_table, reading
from proofglass.gam.model.structure import Floats

JOINER = "%,%"
"""What scorecardpy puts between the parts of a bin."""

_HEADERS = (
    ("feature", "variable", "characteristic", "predictor", "factor", "variable name", "feature name"),
    ("value", "bin", "attribute", "range", "band", "bins", "bucket", "interval", "condition", "category"),
    ("points", "score", "point", "pts", "score points", "scorecard points", "partial score"),
)
_BASE = re.compile(
    r"\(?(?:base(?:line)?(?: ?(?:points?|score))?|(?:starting|initial) (?:points|score)|intercept|constant)\)?"
)
_WEIGHT = re.compile(r"(?:\w+ )?(?:weight(?:ing|age)?|multiplier)(?: ?\(?%\)?)?|weighted .*")
_TOTALS = ("total", "totals")
_NOTHING = ("", "nan", "na", "n/a", "<na>", "null", "none", "-")


@dataclass(frozen=True)
class CardLine:
    row: int
    cell: str
    points: float
    count: float = np.nan
    """How many training rows it had, if the table says."""

    @property
    def key(self) -> str:
        return fold(self.cell)


@dataclass(frozen=True)
class Card:
    table: Table
    column: str
    """The one that holds ranges and categories."""
    base: float
    lines: dict[str, list[CardLine]]
    has_library_header: bool
    has_basepoints: bool

    def error(self, line: CardLine, problem: str, mend: str) -> InputError:
        return self.table.error(line.row, self.column, problem, mend)

    @property
    def is_scorecardpy(self) -> bool:
        """Whether whatever is not written as `[1,2)` is a category, however it looks."""
        keys = [line.key for lines in self.lines.values() for line in lines]
        has_range = any(re.match(r"\[-inf,\S", key) for key in keys)
        return any(JOINER in key for key in keys) or (self.has_basepoints and has_range)

    def is_optbinning(self, name: str) -> bool:
        """Whether a feature's lines are arrays or ranges, then named special codes, and last "Missing"."""
        keys = [line.key for line in self.lines[name]]
        if len(keys) < 3 or keys[-1] != "missing" or keys[-2].startswith(("[", "<", ">")):
            return False
        starts_so = bool(re.match(r"\(-inf|<\w+>|\[(?!-inf)", keys[0]))
        return starts_so and (self.has_library_header or keys[-2].startswith("special"))


def scores_of(lines: list[CardLine | None]) -> Floats:
    return np.array([[np.nan if line is None else line.points] for line in lines])


def read_card(source: TableSource) -> Card:
    # A feature may be called "total debt", so totals are recognised here and not by what they add up to.
    with reading(totals="keep"):
        table = _open(source)
    feature, value, points = (next(filter(table.has, names)) for names in _HEADERS)
    _refuse_weights(table, points)
    names = [tidy(name) for name in table.texts(feature, allow_missing=True)]
    cells = [
        _text(cell, text)
        for cell, text in zip(table.values(value), table.texts(value, allow_missing=True), strict=True)
    ]
    scores = table.numbers(points, allow_missing=True)
    counts = table.numbers_or_text("count")[0] if table.has("count") else np.full(len(table), np.nan)
    lines: dict[str, list[CardLine]] = {}
    base, spellings, name = [], dict[str, str](), ""
    is_merged = len(set(filter(None, names))) == len(list(filter(None, names)))
    for row, written in enumerate(names):
        line = CardLine(row, cells[row].strip(), float(scores[row]), float(counts[row]))
        if _is_totals(table, line, written, lines.get(name, [])):
            continue
        has_lines_below = names[row + 1 : row + 2] in ([""], [written])
        if np.isnan(line.points) and written and not line.cell and has_lines_below:
            name = spellings.setdefault(fold(written), written)  # A heading over the feature's lines.
            continue
        if np.isnan(line.points):
            raise table.error(row, points, "the line has no points", "Give a number, which may be 0")
        if _BASE.fullmatch(loose(written)) and line.key in _NOTHING and names.count(written) == 1:
            base.append(line)
            name = ""
        elif written or (name and is_merged):
            name = spellings.setdefault(fold(written), written) if written else name
            lines.setdefault(name, []).append(line)
        else:
            raise table.error(row, feature, "the cell is empty", "Name the feature on every line")
    if len(base) > 1:
        raise table.error(base[1].row, feature, "the base points are given twice", "Keep one line")
    has_library_header = (feature, value) == ("variable", "bin")
    has_basepoints = "basepoints" in map(fold, names)
    card = Card(table, value, sum(line.points for line in base), lines, has_library_header, has_basepoints)
    if not base:
        _refuse_base_in_titles(table)
        _require_intercept(card)
    return card


def _open(source: TableSource) -> Table:
    table = read_table(source, name="the scorecard")
    if all(any(map(table.has, names)) for names in _HEADERS):
        return table
    if table.has("bin") and (table.has("woe") or table.has("mean")):
        problem = "this is a table of bins, and a scorecard also names each bin's variable and points"
        raise InputError(
            table.name, "", problem, "Write optbinning's Scorecard.table(), or scorecardpy's card"
        )
    # These names help to find the header below a wide title, and the error says which is absent.
    return read_table(
        source, name="the scorecard", expect=[next(filter(table.has, n), n[0]) for n in _HEADERS]
    )


def _refuse_weights(table: Table, points: str) -> None:
    for name in table.columns:
        if _WEIGHT.fullmatch(loose(name)):
            problem = f"the column {shown(name)} may or may not be counted in {shown(table.find(points))}"
            raise InputError(table.name, "header", problem, "Give each line's final points, and remove it")


def _refuse_base_in_titles(table: Table) -> None:
    for title in table.titles:
        if re.search(rf"\b{_BASE.pattern}\b\D{{0,12}}\d", loose(title)):
            problem = f"{shown(tidy(title))} may be points to add, or may be in the lines' points already"
            raise InputError(
                table.name, "above the header", problem, 'Add a line "base" with them, or with 0'
            )


def _text(cell: object, text: str) -> str:
    """Quote the members of a typed list, so that a list of two numbers is not taken for a range."""
    if not isinstance(cell, list):
        return text
    return json.dumps(
        [str(int(x) if isinstance(x, float) and x.is_integer() else x) for x in cell], ensure_ascii=False
    )


def _is_totals(table: Table, line: CardLine, name: str, above: list[CardLine]) -> bool:
    """Recognise the last row of one of optbinning's binning tables, or a sum that a spreadsheet adds."""
    if line.key in _TOTALS:
        return not name or line.count == sum(other.count for other in above)
    if line.key:
        return False
    index = fold(table.texts(table.columns[0], allow_missing=True)[line.row])
    return fold(name) in _TOTALS or index in _TOTALS or 0 < line.count == sum(other.count for other in above)


def _require_intercept(card: Card) -> None:
    """With intercept_based=True, optbinning moves each feature's least points to a number that it does not print."""
    features = card.lines.values()
    if (
        all(map(card.is_optbinning, card.lines))
        and all(min(line.points for line in lines) == 0 for lines in features)
        and any(lines[-2].points for lines in features)
    ):
        problem = (
            "every feature's least points are 0, as when optbinning keeps the intercept out of its table"
        )
        raise InputError(
            card.table.name, "", problem, 'Add a line "base" with Scorecard.intercept_, or with 0'
        )
