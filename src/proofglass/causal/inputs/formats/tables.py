"""A table with a row for each edge."""

from pathlib import Path

from proofglass.causal.inputs.formats import lists
from proofglass.causal.inputs.formats.builder import Builder
from proofglass.causal.inputs.formats.marks import KINDS, MarkError, arrow_of
from proofglass.core.errors import shown
from proofglass.core.names import fold, tidy
from proofglass.core.tables import Table, TableSource, read_table
from proofglass.core.text import read_text

_DAGITTY = ("v", "w", "e")


def parse(source: TableSource, builder: Builder) -> None:
    table = read_table(source)
    header = next((names[:2] for names in (*lists.HEADERS, _DAGITTY) if all(map(table.has, names))), None)
    if header is None:
        if not (
            isinstance(source, Path) and source.suffix.lower() in (".csv", ".tsv") and _is_headless(table)
        ):
            raise builder.error(
                "", "its columns do not say which end is the cause", 'Name them "source" and "target"'
            )
        lists.parse(read_text(source), builder)
        return
    ends = list(map(table.find, header))
    others = {name: table.texts(name, allow_missing=True) for name in table.columns if name not in ends}
    _require_arrows(table, others)
    for row, (start, end) in enumerate(zip(*map(table.texts, ends), strict=True)):
        try:
            arrow = arrow_of("->", {fold(name): fold(cells[row]) for name, cells in others.items()})
        except MarkError as error:
            raise table.error(row, None, *error.args) from None
        builder.link(tidy(start), arrow, tidy(end))


def _require_arrows(table: Table, columns: dict[str, list[str]]) -> None:
    """A column that holds some arrows, or is named for them, holds nothing else."""
    for name, cells in columns.items():
        # A spreadsheet needs an apostrophe before a cell that starts with a minus sign.
        words = [fold(cell).removeprefix("'") for cell in cells]
        if fold(name) == "type" or not KINDS.keys().isdisjoint(words):
            for row in (row for row, word in enumerate(words) if word and word not in KINDS):
                raise table.error(row, name, f"{shown(cells[row])} is not an arrow", "Use ->, <-> or --")


def _is_headless(table: Table) -> bool:
    """A first line is an edge if one of its names comes again as a node."""
    if len(table.columns) != 2 or table.notes:
        return False
    cells = {cell.strip() for name in table.columns for cell in table.texts(name, allow_missing=True)}
    return bool(cells & set(table.columns))
