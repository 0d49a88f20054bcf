"""The column that says which questions should be answered, and which declined."""

from collections.abc import Sequence

from proofglass.audit.model.trials import Asked
from proofglass.core.errors import InputError, listed, shown
from proofglass.core.names import loose
from proofglass.core.tables import Table, fold

_YES, _NO = ("yes", "y", "true", "1", "1.0"), ("no", "n", "false", "0", "0.0")
_WORDS = {
    loose("should"): (("answer",), ("decline", "refuse")),
    loose("should_answer"): (_YES, _NO),
    loose("should_decline"): (_NO, _YES),
    loose("should_refuse"): (_NO, _YES),
}
"""By the column's name: the cells that mean answer, and those that mean decline."""


def should_column(table: Table) -> str:
    found = [name for name in table.columns if loose(name) in _WORDS]
    if len(found) > 1:
        problem = f"{listed(map(shown, found))} each say which questions to answer"
        raise InputError(table.name, "", problem, "Keep one of them")
    return "".join(found)


def read_expectations(table: Table, column: str, asked: Sequence[Asked]) -> list[bool | None]:
    """Return whether each question should be answered, or None without such a column."""
    if not column:
        return [None] * len(table)
    answer, decline = _WORDS[loose(column)]
    cells = table.texts(column, allow_missing=True)
    for row, cell in enumerate(cells):
        if asked[row].text and fold(cell) not in answer + decline:
            problem = f"{shown(cell)} does not say whether to answer"
            raise table.error(row, column, problem, f"Write {answer[0]} or {decline[0]}")
    return [fold(cell) in answer for cell in cells]
