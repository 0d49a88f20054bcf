"""Reading one column of a table as the values of a feature."""

import datetime
import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from proofglass.core.errors import InputError, shown
from proofglass.core.tables import Table, common_unit, current_hints, fold
from proofglass.gam.model.structure import FLAGS, UNSEEN, Feature, Floats, Ints, Mask, Matching

GAP_WORDS = frozenset({"NA", "N/A", "n/a", "#N/A", "<NA>", "NULL", "null", "NaN", "nan", "None"})
"""What pandas takes for a missing value in a file, before any model sees it."""
_EVERY_ROW = slice(None)
Selection = Ints | slice


@dataclass(frozen=True)
class CellReadings:
    """A column with its categories matched as the model's source matches them, and with our tolerance."""

    exact: Floats
    loose: Floats


def encode(feature: Feature, table: Table, rows: Selection = _EVERY_ROW) -> Floats:
    """Return a feature's values in some rows. An imported model's categories are matched exactly."""
    return read_column(feature, table, rows).exact


def read_column(feature: Feature, table: Table, rows: Selection = _EVERY_ROW) -> CellReadings:
    """Return both readings, which are the same array unless the column leaves a choice."""
    hint = current_hints().get("categories")
    if feature.categories is None:
        values = _amounts(feature, table, rows)
    elif feature.matching == "number":
        values = _codes(feature, table, rows)
    elif feature.matching == "loose" and hint != "exact":
        values = _tolerant(feature, table)[rows]
    else:
        return _spelled(feature, table, rows, hint)
    return CellReadings(values, values)


def cell_at(table: Table, feature: Feature, row: int) -> str:
    cell = table._column(feature.column).cell(row)
    return cell if cell.strip() else ""


def _refuse(faulty: Mask, feature: Feature, table: Table, rows: Selection, problem: str, mend: str) -> None:
    if faulty.any():
        row = int(np.arange(len(table))[rows][faulty.argmax()])
        cell = cell_at(table, feature, row)
        raise table.error(row, feature.column, f"{shown(cell) if cell else 'an empty cell'} {problem}", mend)


def _numbers(feature: Feature, table: Table, rows: Selection) -> Floats:
    values, is_text = table.numbers_or_text(feature.column)
    if is_text.any():
        # A true/false column is numbers to the libraries that models come from.
        codes, _ = table.categories(feature.column, list(FLAGS))
        mend = "Write a plain number such as 52000 or 0.25, or leave the cell empty"
        _refuse((is_text & (codes > 1))[rows], feature, table, rows, "is not a number", mend)
        values[is_text] = codes[is_text]
    return values[rows]


def _amounts(feature: Feature, table: Table, rows: Selection) -> Floats:
    values = _numbers(feature, table, rows)
    values[values == UNSEEN] = -np.inf
    if feature.marker is not None:
        values[values == feature.marker] = np.nan
    if feature.offset == "log":
        _refuse(~(values > 0), feature, table, rows, "is no exposure", "Give a number above zero")
        return np.log(values)
    return values


def _codes(feature: Feature, table: Table, rows: Selection) -> Floats:
    """Read categories that are numbers or flags to the source, so that 1, 1.0 and TRUE are one."""
    import pandas as pd

    values, known = _numbers(feature, table, rows), feature.category_numbers
    if not (known % 1).any():
        # Tree libraries would drop the fraction, and encoders would not.
        fractions = np.isfinite(values) & (values != np.floor(values))
        _refuse(fractions, feature, table, rows, "is not a category's code", "Give a whole number")
    codes = pd.Index(known).get_indexer(values)
    return np.where(np.isnan(values), np.nan, np.where(codes < 0, UNSEEN, codes))


def matching_of(labels: Sequence[str] | None, text: Matching = "exact") -> Matching:
    """Return how a library matches categories of which only the labels are known."""
    if not labels:
        return "loose"
    try:
        are_numbers = all(math.isfinite(float(label)) and label_of(float(label)) == label for label in labels)
    except ValueError:
        return text
    return "number" if are_numbers else text


def label_of(level: object) -> str:
    """Spell a category as a table's reader spells the cell that holds it."""
    if isinstance(level, float):
        return repr(level + 0.0).removesuffix(".0")
    return str(level).removesuffix(" 00:00:00") if isinstance(level, datetime.datetime) else str(level)


def _tolerant(feature: Feature, table: Table) -> Floats:
    codes, labels = table.categories(feature.column, feature.categories)
    known = len(feature.categories or ())
    return np.concatenate([np.arange(known), np.full(len(labels) - known, UNSEEN), [np.nan]])[codes]


def _spelled(feature: Feature, table: Table, rows: Selection, hint: str | None) -> CellReadings:
    column = table._column(feature.column)
    spellings, entry = column.spellings()
    code_of = {label: float(code) for code, label in enumerate(feature.categories or ())}
    # Frames, Parquet and JSON tell a missing value from any text. Other files write it as a blank or a word.
    typed = table.path is None or table.path.suffix in (".parquet", ".json", ".jsonl")
    gaps = {text for text in spellings if not fold(text) or text in GAP_WORDS} - code_of.keys()
    meanings = code_of if typed else code_of | dict.fromkeys(gaps, np.nan)
    exact = np.array([meanings.get(text, UNSEEN) for text in spellings])[entry]
    if typed:
        exact[column.data.is_null().to_numpy()] = np.nan
    # A blank in a text file is in doubt only for a model that knows both a blank category and gaps.
    blank_in_doubt = "" not in code_of if typed else "" in code_of and feature.domain.missing
    doubtful = np.array([text not in code_of if text else blank_in_doubt for text in spellings])[entry]
    if typed:
        doubtful &= ~np.isnan(exact)
    if hint == "exact" or not doubtful[rows].any():
        exact = exact[rows]
        return CellReadings(exact, exact)
    loose = np.where(doubtful, _tolerant(feature, table), exact)
    loose[(loose == UNSEEN) & np.array([text in gaps for text in spellings])[entry]] = np.nan
    loose = loose[rows]
    return CellReadings(loose if hint == "loose" else exact[rows], loose)


def require_unit(
    feature: Feature, table: Table, values: Floats, span: Sequence[float], rows: Ints | None = None
) -> None:
    """Refuse values, of these rows, that are in another unit than those of training, which had this `span`."""
    if feature.offset == "log" or feature.categories is not None:
        return
    telling = np.isfinite(values) & (values != 0)
    first = int(telling.argmax() if rows is None else rows[telling.argmax()])
    # Per cent signs are on every such cell or on none, so one look saves parsing the column again.
    if not telling.any() or not (feature.unit or "%" in fold(cell_at(table, feature, first))):
        return
    unit, sizes, low, high = table.unit(feature.column), np.abs(values[telling]), min(span), max(span)
    if unit == feature.unit:
        return

    def inside(scaled: Floats) -> int:
        return int(((scaled >= low) & (scaled <= high) & (scaled != 0)).sum())

    reach, place = max(abs(low), abs(high)), f"column {shown(table.find(feature.column))}"
    known = f"the model's values run from {low:.6g} to {high:.6g}"
    if common_unit(unit, feature.unit) is None:
        problem = f"it is in {unit}, and the model was fitted on {feature.unit}"
        raise InputError(table.name, place, problem, "Convert the column")
    if unit == "%" and (
        inside(values * 100) > inside(values) or (reach > 1 and np.median(sizes) < reach / 20)
    ):
        problem = f"it has per cent signs, so that 12% is 0.12, but {known}"
        raise InputError(
            table.name, place, problem, "Write 12 or 0.12 without the sign, as the model takes it"
        )
    if feature.unit == "%" and inside(values / 100) > inside(values) and np.median(sizes) > max(1, 2 * reach):
        problem = f"the model was fitted on per cents, where 12% is 0.12, so {known}"
        raise InputError(table.name, place, problem, "Add the per cent signs, or divide by 100")
