"""Read the user's labelled texts, and split them for training and testing."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from proofglass.core.conversations import holds_structures, read_texts
from proofglass.core.errors import InputError, shown
from proofglass.core.passages import text_column
from proofglass.core.tables import Table, is_identifier
from proofglass.features.model.outcomes import Ints

_FEWEST, _MOST_CLASSES = 12, 200


class Part(NamedTuple):
    texts: list[str]
    labels: Ints
    """A class for each text. With two crossed labels it is twice the first plus the second."""


class Split(NamedTuple):
    train: Part
    test: Part
    columns: Sequence[str]
    """The columns that it was read from."""
    note: str = ""


def topic_split(table: Table, column: str | None, examples: int, seed: int) -> Split:
    """Split texts that have one label each."""
    column = column or next((name for name in ("label", "topic") if table.has(name)), None)
    (column,) = [column] if column else _other_columns(table, 1, "--topic-label")
    codes, names = _labels(table, column)
    if len(names) > _MOST_CLASSES:
        problem = f"it has {len(names):,} classes, and the limit is {_MOST_CLASSES}"
        raise InputError(table.name, f"column {shown(column)}", problem, "Name the label with --topic-label")
    return _split(table, [column], codes, [shown(name) for name in names], examples, seed)


def crossed_split(table: Table, columns: Sequence[str], examples: int, seed: int) -> Split:
    """Split texts that have two labels each. Of a label with more values, the commonest two count."""
    columns = columns or _other_columns(table, 2, "--crossed-labels")
    if len(columns) != 2 or table.find(columns[0]) == table.find(columns[1]):
        raise InputError(
            "--crossed-labels", "", "two different columns are needed", "Write them as FIRST,SECOND"
        )
    cells, pairs, note = np.zeros(len(table), int), [], ""
    for column in columns:
        codes, names = _labels(table, column)
        kept = np.sort(np.argsort(-np.bincount(codes), kind="stable")[:2])
        cells = np.where(np.isin(codes, kept) & (cells >= 0), 2 * cells + (codes == kept[1]), -1)
        pairs.append([shown(names[code]) for code in kept])
        if len(names) > 2:
            note += f"Of the column {shown(column)}, only {' and '.join(pairs[-1])} were used. "
    names = [f"{first} with {second}" for first in pairs[0] for second in pairs[1]]
    return _split(table, columns, cells, names, examples, seed)._replace(note=note.strip())


def _other_columns(table: Table, count: int, option: str) -> list[str]:
    others = [name for name in table.columns if name != text_column(table)]
    if len(others) > count:
        others = [name for name in others if not is_identifier(table, name)]
    if len(others) != count:
        problem = f"it has {len(others)} columns beside the text, where {count} would be clear"
        raise InputError(table.name, "", problem, f"Give it labels, and name them with {option}")
    return others


def _labels(table: Table, column: str) -> tuple[Ints, list[str]]:
    if holds_structures(table, column):
        problem = "its labels are lists or objects"
        raise InputError(table.name, f"column {shown(column)}", problem, "Give each text one plain label")
    codes, names = table.categories(column)
    if (codes < 0).any():
        raise table.error(int(codes.argmin()), column, "the label is blank", "Fill it in, or remove the row")
    if len(names) < 2:
        raise InputError(table.name, f"column {shown(column)}", "it has only one value", "Add a second class")
    return codes, names


def _split(
    table: Table, labels: Sequence[str], codes: Ints, names: Sequence[str], examples: int, seed: int
) -> Split:
    """Draw as many from each class as there are or fit, and hold out a third."""
    texts = [text.strip() for text in read_texts(table, text_column(table))]
    # A text on both sides of the split would be tested on what was trained on.
    distinct = np.unique(np.array(texts, object), return_index=True)[1]
    order = np.random.default_rng(seed).permutation(distinct)
    train, test = [], []
    for code, name in enumerate(names):
        rows = order[codes[order] == code][: max(_FEWEST, examples // len(names))]
        if len(rows) < _FEWEST:
            problem = f"the class {name} has {len(rows)} distinct texts, and {_FEWEST} are needed"
            raise InputError(table.name, "", problem, "Add texts, or merge or remove the class")
        test += list(rows[: len(rows) // 3])
        train += list(rows[len(rows) // 3 :])
    return Split(
        Part([texts[row] for row in train], codes[train]),
        Part([texts[row] for row in test], codes[test]),
        [text_column(table), *labels],
    )
