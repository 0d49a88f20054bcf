"""A training table: its target, its features, and the rows that are held out."""

from collections.abc import Collection, Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from proofglass.core.errors import InputError, shown
from proofglass.core.tables import Table, TableSource, fold, is_identifier, read_table
from proofglass.gam.inputs.cells import encode
from proofglass.gam.model.domains import observed
from proofglass.gam.model.structure import MOST_FEATURES, Feature, Floats, Mask

_MOST_CATEGORIES = 1000
_MOST_GRADES = 20
_FEWEST_ROWS = 20
MOST_CLASSES = 20


def discover(
    table: Table, target: str, drop: Collection[str], categorical: Collection[str], keep: Collection[str]
) -> tuple[tuple[Feature, ...], list[str]]:
    """Return the features, with the domains that the table spans, and a warning for each id left out."""
    left_out = [target, *drop]
    for option, chosen in (("--categorical", categorical), ("--keep", keep)):
        for name in set(chosen) & set(left_out):
            raise InputError(option, "", f"{shown(name)} is the target or is dropped", "Name it only once")
    names = [name for name in table.columns if name not in left_out]
    if not 1 <= len(names) <= MOST_FEATURES:
        problem = f"it has {len(names)} columns besides the target"
        raise InputError(table.name, "", problem, f"Give from 1 to {MOST_FEATURES} features")
    ids = [name for name in names if name not in (*categorical, *keep) and is_identifier(table, name)]
    if len(ids) == len(names):
        mend = "Add the features, or name one with --keep"
        raise InputError(table.name, "", "every column is an id or the target", mend)
    features = []
    for name in (name for name in names if name not in ids):
        is_number = name not in categorical and _holds_numbers(table, name)
        features.append(_number(table, name) if is_number else _categories(table, name))
    note = "is a row number or an id, and was left out. --keep makes it a feature."
    return tuple(features), [f'"{name}" {note}' for name in ids]


def _holds_numbers(table: Table, name: str) -> bool:
    """Stray text must not turn a column of amounts into categories. A few grades such as 1st and 2nd are."""
    if table.is_numeric(name):
        return True
    if not table.looks_numeric(name):
        return False
    has_numbers = not np.isnan(table.numbers_or_text(name)[0]).all()
    return has_numbers or len(table.categories(name)[1]) > _MOST_GRADES


def _number(table: Table, name: str) -> Feature:
    is_text = table.numbers_or_text(name)[1]
    if is_text.any():
        row = int(is_text.argmax())
        problem = f"{shown(table.texts(name, allow_missing=True)[row])} is not a number"
        raise table.error(row, name, problem, "Write a plain number, or name the column with --categorical")
    return Feature(name=name, domain=observed(table.numbers(name, allow_missing=True)), unit=table.unit(name))


def _categories(table: Table, name: str) -> Feature:
    codes, labels = table.categories(name)
    place = f"column {shown(name)}"
    if not labels:
        raise InputError(table.name, place, "it is empty", "Leave it out with --drop")
    if len(labels) > _MOST_CATEGORIES:
        problem = f"its {len(labels):,} categories are more than the limit of {_MOST_CATEGORIES:,}"
        raise InputError(table.name, place, problem, "Group them, or use --drop")
    domain = observed(np.where(codes < 0, np.nan, codes), listed=True)
    feature = Feature(name=name, domain=domain, categories=tuple(labels))
    return replace(feature, matching="number") if set(map(fold, labels)) == {"false", "true"} else feature


def read_target(table: Table, column: str, task: str | None) -> tuple[Floats, tuple[str, ...] | None]:
    """Return the target, as class indices unless it is a number, and the classes."""
    codes, labels = table.categories(column)
    if (codes < 0).any():
        raise table.error(int(codes.argmin()), column, "the target is empty", "Fill it in, or remove the row")
    numeric = table.is_numeric(column)
    if numeric:
        numbers, codes = np.unique(table.numbers(column), return_inverse=True)
        labels = [repr(number).removesuffix(".0") for number in numbers.tolist()]
    place = f'column "{table.find(column)}"'
    if len(labels) < 2:
        raise InputError(table.name, place, "the target has one value only", "Choose another --target")
    amounts = numeric or (len(labels) > MOST_CLASSES and table.looks_numeric(column))
    if task == "regression" or (task is None and len(labels) > 2 and amounts):
        return table.numbers(column), None
    if len(labels) > MOST_CLASSES:
        raise InputError(
            table.name, place, f"{len(labels)} classes are more than {MOST_CLASSES}", "Merge some"
        )
    if (counts := np.bincount(codes)).min() < 4:
        problem = f'the class "{labels[counts.argmin()]}" has only {counts.min()} rows'
        raise table.error(int((codes == counts.argmin()).argmax()), column, problem, "Mend or remove them")
    return codes.astype(float), tuple(labels)


def held_out(target: Floats, is_class: bool, share: float, seed: int) -> Mask:
    """Return which rows are kept from training: the same share of each class."""
    order, held = np.random.default_rng(seed).permutation(len(target)), np.zeros(len(target), dtype=bool)
    for rows in [order[target[order] == label] for label in np.unique(target)] if is_class else [order]:
        held[rows[: max(round(share * len(rows)), 1)]] = True
    return held


def read_training(data: TableSource, target: str) -> Table:
    table = read_table(data, name="the data", expect=[target])
    if len(table) < _FEWEST_ROWS:
        raise InputError(
            table.name, "", f"{len(table)} rows are too few to fit", f"Give {_FEWEST_ROWS} or more"
        )
    return table


class TrainingRows(NamedTuple):
    features: tuple[Feature, ...]
    columns: Floats
    target: Floats
    classes: tuple[str, ...] | None


def encoded(features: Sequence[Feature], table: Table, rows: Mask) -> Floats:
    return np.stack([encode(feature, table)[rows] for feature in features])
