"""A study: ratings on a scale, the groups that raters belong to, and what is known of the items."""

import hashlib
import itertools
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np
from numpy.typing import NDArray

from proofglass.core.errors import InputError, suggest
from proofglass.core.inputs import Named, Source, parquet_bytes
from proofglass.core.tables import Table, TableSource, fold, read_table
from proofglass.core.text import shown
from proofglass.raters.exports import ITEM, RATER, Long, column, read_long

Array = NDArray[Any]
LEVELS = ("nominal", "ordinal", "interval")
MOST_CATEGORIES = 50
MOST_GROUPS = 500
_WITHHELD = ("consent_revoked", "data_expired")
_NOT_ACCEPTED = ("returned", "rejected", "timed-out")


@dataclass(frozen=True, kw_only=True)
class Design:
    """How to read the ratings and group the raters."""

    by: Sequence[str] = ()
    """Columns of the raters' table. With several, each two are also crossed, and all of them."""
    level: str = "nominal"
    scale: Sequence[str] = ()
    """The possible ratings, from least to most harmful."""
    harmful: str | None = None
    """The least rating that counts as harmful. For words without a scale, the one word that does."""
    question: str | None = None
    missing: Sequence[str] = ()
    """Answers that are not ratings."""
    where: Mapping[str, str] = field(default_factory=dict)
    """Keep only the raters with these values."""
    duplicates: str = "refuse"
    """Which of a rater's differing ratings of one item to keep: "first" or "last"."""
    topic: str | None = None
    min_group: int = 5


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
    values, labels = _values(long, design)
    (item, item_ids), (rater, rater_ids) = (
        _ids(table, name, long.keep & ~np.isnan(values)) for name in (long.item, long.rater)
    )
    traits, accepted = _traits(people, rater_ids, design, warnings)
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
    harm, harmful = _harm(values[rows], labels, design)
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
        groups=_groups(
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


def rows_of(table: Table, keys: Sequence[str], ids: list[str], *, required: bool = False) -> Array:
    """Return each id's first row in a table, or -1."""
    if (key := column(table, keys)) is None:
        raise InputError(table.name, "", f"no column names the {keys[0]}", f'Call it "{keys[0]}"')
    texts = table.texts(key, allow_missing=True)
    first = {text.strip(): row for row, text in reversed(list(enumerate(texts)))}
    if required and (lacking := [id for id in ids if id not in first]):
        raise InputError(
            table.name,
            "",
            f"{len(lacking):,} rated items are not in it, such as {shown(lacking[0])}",
            "Add them",
        )
    return np.array([first.get(id, -1) for id in ids], dtype=np.intp)


def _values(long: Long, design: Design) -> tuple[Array, list[str] | None]:
    """Return each row's value, NaN where it has no rating, and the words if the values stand for words."""
    table, scale = long.table, list(design.scale)
    numbers, is_text = table.numbers_or_text(long.rating)
    absent = ~long.keep
    if design.missing:
        codes, _ = table.categories(long.rating, design.missing)
        absent |= codes < len(design.missing)

    def refuse(faulty: Array, problem: str, mend: str) -> None:
        if (faulty := faulty & ~absent).any():
            row = int(faulty.argmax())
            cell = shown(table.texts(long.rating, allow_missing=True)[row])
            raise InputError(
                table.name, long.place(row), f"{cell} {problem} ({faulty.sum():,} such ratings)", mend
            )

    skip = "name it under --missing if it is not a rating"
    if len(set(map(fold, scale))) < len(scale) or len(scale) == 1:
        raise InputError(
            "--scale", "", "it needs two or more different ratings", "List each once, least harmful first"
        )
    if scale:
        codes, _ = table.categories(long.rating, scale)
        refuse(
            (codes >= len(scale)) & (is_text | ~np.isnan(numbers)),
            "is not on the scale",
            f"Mend it, or {skip}",
        )
        absent |= (codes < 0) | (codes >= len(scale))
        if not (is_text & ~absent).any():
            return np.where(absent, np.nan, numbers), None
        return np.where(absent, np.nan, codes), scale
    if design.level != "nominal" or is_text[~absent].mean() < 0.2:
        refuse(
            is_text,
            "is a word, and its order is never guessed",
            f"List the ratings in order with --scale, or {skip}",
        )
        refuse(np.isinf(numbers), "is not finite", "Mend it")
        values, labels = np.where(absent, np.nan, numbers), None
    else:
        codes, labels = table.categories(long.rating)
        # NA and its like mark a missing rating, but None can be a degree of harm.
        marker = (
            ~is_text
            & np.isnan(numbers)
            & ~np.isin(codes, [k for k, label in enumerate(labels) if fold(label) == "none"])
        )
        values = np.where(absent | marker | (codes < 0), np.nan, codes)
    if design.level == "nominal" and (count := len(np.unique(values[~np.isnan(values)]))) > MOST_CATEGORIES:
        raise InputError(
            table.name, "", f"{count:,} different ratings are too many for categories", "Use --level interval"
        )
    return values, labels


def _harm(values: Array, labels: list[str] | None, design: Design) -> tuple[Array | None, Array | None]:
    ordered = labels is None or bool(design.scale)
    if design.harmful is None:
        return values if ordered else None, None
    try:
        least = (
            float(design.harmful)
            if labels is None
            else [fold(label) for label in labels].index(fold(design.harmful))
        )
    except ValueError:
        mend = suggest(design.harmful, labels) if labels else "Give a number"
        raise InputError("--harmful", "", f'"{design.harmful}" is not a rating', mend) from None
    return (values, values >= least) if ordered else ((values == least) * 1.0, values == least)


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


def _traits(
    people: Table, ids: list[str], design: Design, warnings: list[str]
) -> tuple[dict[str, Array], Array]:
    """Return each rater's value in each column of `by` ("" if not known), and whether the rater is kept."""
    rows, accepted = rows_of(people, RATER, ids), np.ones(len(ids), dtype=bool)
    listed = [text.strip() for text in people.texts(str(column(people, RATER)), allow_missing=True)]
    position = {id: k for k, id in enumerate(ids)}
    owner = np.array([position.get(id, -1) for id in listed])

    def trait(name: str) -> Array:
        codes, labels = people.categories(column(people, [name, f"rater_{name}"]) or people.find(name))
        if (conflict := (owner >= 0) & (codes != codes[rows[owner]])).any():
            raise people.error(
                int(conflict.argmax()), None, f'this rater has two values of "{name}"', "Keep one"
            )
        known = [label.strip() * (fold(label) not in _WITHHELD) for label in labels]
        return np.array([*known, ""], dtype=object)[np.where(rows < 0, -1, codes[rows])]

    if people.has("Participant id") and people.has("Status"):
        accepted &= np.array([fold(status) not in _NOT_ACCEPTED for status in trait("Status")])
    for name, wanted in design.where.items():
        accepted &= np.array([fold(value) == fold(str(wanted)) for value in trait(name)])
    if not accepted.all():
        warnings.append(
            f"{(~accepted).sum():,} of {len(ids):,} raters were left out by --where or by their status."
        )
    return {name: trait(name) for name in design.by}, accepted


def _groups(traits: dict[str, Array], ids: list[str], least: int, warnings: list[str]) -> dict[str, Array]:
    groups, hidden = {}, 0
    crossings = (
        names for size in sorted({1, 2, len(traits)} - {0}) for names in itertools.combinations(traits, size)
    )
    for names in crossings:
        cells = list(zip(*(traits[name] for name in names), strict=True))
        index = {cell: k for k, cell in enumerate(sorted(set(cells)))}
        codes = np.array([index[cell] for cell in cells])
        for cell, size in zip(index, np.bincount(codes), strict=True):
            # A group that is nearly everyone would show the few who are outside it.
            if all(cell) and min(size, len(ids) - size) >= least:
                groups["&".join(f"{name}={value}" for name, value in zip(names, cell, strict=True))] = (
                    codes == index[cell]
                )
            else:
                hidden += all(cell)
    if len(groups) > MOST_GROUPS:
        raise InputError(
            "--by", "", f"that makes {len(groups):,} groups", f"Use fewer columns, for {MOST_GROUPS} at most"
        )
    if hidden:
        warnings.append(
            f"{hidden:,} groups are hidden, having fewer than {least} raters inside or outside them."
        )
    if lacking := [id for k, id in enumerate(ids) if not all(values[k] for values in traits.values())]:
        warnings.append(
            f"{len(lacking):,} raters lack demographics and count as outside those groups: {', '.join(lacking[:10])}."
        )
    return groups
