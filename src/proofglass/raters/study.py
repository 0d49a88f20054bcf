"""A study: ratings on a scale, the groups that raters belong to, and what is known of the items."""

import hashlib
from dataclasses import dataclass
from typing import Any

import numpy as np

from proofglass.core.errors import InputError, suggest
from proofglass.core.inputs import Named, Source, parquet_bytes
from proofglass.core.tables import Table, TableSource, read_table
from proofglass.raters.design import LEVELS, Array, Design
from proofglass.raters.exports import ITEM, Long, read_long
from proofglass.raters.groups import form_groups, read_traits, rows_of
from proofglass.raters.scale import read_harm, read_values


@dataclass(frozen=True, kw_only=True)
class Study:
    """`item`, `rater` and `value` have an entry for each rating. A word's value is its place on the scale."""

    design: Design
    item: Array
    rater: Array
    value: Array
    harm: Array | None
    """How harmful each rating says the item is, where the ratings have an order."""
    harmful: Array | None
    items: list[str]
    raters: list[str]
    groups: dict[str, Array]
    """The groups that are large enough to be shown, as masks over raters."""
    item_table: Table | None
    item_rows: Array
    inputs: dict[str, Source | None]
    warnings: list[str]

    def about_items(self, name: str) -> list[str]:
        if self.item_table is None:
            raise InputError(
                "--items", "", f'there is no table with the column "{name}"', "Give the items' table"
            )
        return np.array(self.item_table.texts(name, allow_missing=True), dtype=object)[
            self.item_rows
        ].tolist()

    def means(self, values: Array, raters: Array | None = None) -> tuple[Array, Array]:
        """Return each item's mean over some raters, NaN if it has none, and their number."""
        weights = np.ones(len(self.item)) if raters is None else raters[self.rater]
        counts = np.bincount(self.item, weights, len(self.items))
        with np.errstate(invalid="ignore"):
            return np.bincount(self.item, weights * values, len(self.items)) / counts, counts

    def require(self, values: Array | None, option: str) -> Array:
        if values is None or not self.groups:
            problem = "this needs groups that are large enough, and to know which ratings mean harm"
            raise InputError(option, "", problem, f"Give --by, and {option}")
        return values


def read_study(
    ratings: TableSource, raters: TableSource | None, items: TableSource | None, design: Design
) -> Study:
    for option, value, choices in (
        ("--level", design.level, LEVELS),
        ("--duplicates", design.duplicates, ("refuse", "first", "last")),
    ):
        if value not in choices:
            raise InputError(option, "", f'"{value}" is not known', suggest(value, choices))
    if design.min_group < 2:
        raise InputError("--min-group", "", "a group of one is a person", "Give 2 or more")
    long, warnings = read_long(ratings, design.question), list[str]()
    table = long.table
    people = table if raters is None else read_table(raters, name="the raters")
    things = None if items is None else read_table(items, name="the items")
    values, labels = read_values(long, design)
    (item, item_ids), (rater, rater_ids) = (
        _ids(table, name, long.keep & ~np.isnan(values)) for name in (long.item, long.rater)
    )
    traits, accepted = read_traits(people, rater_ids, design, warnings)
    rows = np.flatnonzero(long.keep & ~np.isnan(values) & accepted[rater])
    rows = _without_duplicates(long, rows, item * len(rater_ids) + rater, values, design.duplicates, warnings)
    (used_items, item), (used_raters, rater) = (
        np.unique(codes[rows], return_inverse=True) for codes in (item, rater)
    )
    if not len(rows) or np.bincount(item).max() < 2:
        raise InputError(
            table.name, "", "no item has two ratings", "Agreement needs items that several raters rated"
        )
    names, rater_names = [item_ids[k] for k in used_items], [rater_ids[k] for k in used_raters]
    harm, harmful = read_harm(values[rows], labels, design)
    described = things or table
    inputs = {
        "ratings": _private(long.source, raters is None and bool(design.by)),
        "raters": None if raters is None else _private(people, True),
        "items": things,
    }
    return Study(
        design=design,
        item=item,
        rater=rater,
        value=values[rows],
        harm=harm,
        harmful=harmful,
        items=names,
        raters=rater_names,
        groups=form_groups(
            {name: own[used_raters] for name, own in traits.items()}, rater_names, design.min_group, warnings
        ),
        item_table=described,
        item_rows=rows_of(described, ITEM, names, required=True),
        inputs=inputs,
        warnings=warnings,
    )


def _private(source: Any, has_traits: bool) -> Source:
    """A frame of demographics is not copied into the run, where it would show the groups that are hidden."""
    if has_traits and isinstance(source, Table) and source.path is None:
        return Named("a data frame", hashlib.sha256(parquet_bytes(source.to_arrow())).hexdigest())
    return source


def _ids(table: Table, name: str, used: Array) -> tuple[Array, list[str]]:
    """Ids that differ in case stay apart, since many platforms' do."""
    texts = np.array([text.strip() for text in table.texts(name, allow_missing=True)], dtype=object)
    if (blank := used & (texts == "")).any():
        raise table.error(int(blank.argmax()), name, "the cell is empty", "Fill it in, or remove the row")
    ids = sorted(set(texts))
    index = {id: k for k, id in enumerate(ids)}
    return np.fromiter(map(index.__getitem__, texts), np.int64, len(texts)), ids


def _without_duplicates(
    long: Long, rows: Array, pairs: Array, values: Array, keep: str, warnings: list[str]
) -> Array:
    rows = rows[::-1] if keep == "last" else rows
    _, first, kind = np.unique(pairs[rows], return_index=True, return_inverse=True)
    if len(first) < len(rows):
        original = rows[first][kind]
        differs = values[rows] != values[original]
        k = int((differs if differs.any() else rows != original).argmax())
        if differs.any() and keep == "refuse":
            problem = f"the same rater gave the same item another rating at {long.place(int(original[k]))}"
            raise InputError(
                long.table.name, long.place(int(rows[k])), problem, "Pass --duplicates first or last"
            )
        warnings.append(
            f"{len(rows) - len(first):,} duplicate ratings were counted once, such as {long.place(int(rows[k]))}."
        )
    return np.sort(rows[first])
