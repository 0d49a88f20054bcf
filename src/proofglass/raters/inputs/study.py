"""A study: ratings on a scale, the groups that raters belong to, and what is known of the items."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np

from proofglass.core.errors import InputError, shown
from proofglass.core.names import split_pairs
from proofglass.core.tables import Table, TableSource, read_table
from proofglass.raters.inputs import headers
from proofglass.raters.inputs.content import CONTENT_COLUMNS, images_of, texts_of
from proofglass.raters.inputs.groups import People, Traits, form_groups, group_name, trait_names
from proofglass.raters.inputs.ratings import Ratings, read_ratings
from proofglass.raters.inputs.scale import Scale, read_harm, read_scale, settle_labels
from proofglass.raters.inputs.sheet import cells_of
from proofglass.raters.options import Design, RatingsSource, names_in


@dataclass(frozen=True, kw_only=True)
class Items:
    """A table that describes the items."""

    table: Table
    rows: np.ndarray
    """The first row of each item of the study."""
    all_rows: np.ndarray
    owners: np.ndarray
    """The item of each of `all_rows`."""
    key: Sequence[str] = ()
    """The columns of ids, if the table is not the ratings' own."""

    def listed(self) -> list[str]:
        """Return the id of every item in a table of items, rated or not."""
        return cells_of(self.table, *self.key).tolist() if self.key else []

    def check(self, names: Sequence[str]) -> None:
        """Refuse an item whose rows differ in one of these columns."""
        for name in names:
            codes, _ = self.table.categories(name)
            own = codes[self.all_rows]
            if (conflict := (own >= 0) & (own != codes[self.rows[self.owners]])).any():
                row = int(self.all_rows[conflict.argmax()])
                raise self.table.error(row, name, "an earlier row gives this item another value", "Keep one")


@dataclass(frozen=True, kw_only=True)
class Study:
    """`item`, `rater` and `value` have an entry for each rating. A word's value is its place on the scale."""

    design: Design
    """With every list of names split."""
    item: np.ndarray
    rater: np.ndarray
    value: np.ndarray
    scale: Scale
    harm: np.ndarray | None
    """How harmful each rating says the item is, where the ratings have an order."""
    harmful: np.ndarray | None
    items: list[str]
    raters: list[str]
    groups: dict[str, np.ndarray]
    """The groups that are large enough to be shown, as masks over raters."""
    traits: dict[str, Traits]
    demographics: dict[str, np.ndarray]
    """Each rater's value in each column of `by`, empty where it is not known."""
    described: Items | None
    people: People | None
    ratings: Ratings
    used: np.ndarray
    """The positions in `ratings` of the answers that were read, repeats included."""
    plain: bool
    """Whether the files were tables of plain ratings, from which nothing had to be picked or unwrapped."""
    notes: list[str]
    """What reading skipped or merged, by its place in the files."""
    warnings: list[str]

    @property
    def level(self) -> str:
        return str(self.design.level)

    def item_table(self) -> Items:
        if self.described is None:
            raise InputError(
                "--items", "", "the ratings have no columns on the items", "Give the items' table"
            )
        return self.described

    def about_items(self, name: str) -> list[str]:
        described = self.item_table()
        return np.array(described.table.texts(name, allow_missing=True), dtype=object)[
            described.rows
        ].tolist()

    def content(self) -> tuple[list[str], list[Path | None]]:
        """Return the text and the image of each item."""
        described = self.item_table()
        texts, rows = texts_of(described.table), described.rows.tolist()
        return [texts[row] for row in rows], images_of(described.table, rows)

    def item_columns(self, names: Sequence[str]) -> list[str]:
        """Return those of these columns that describe the items."""
        return [name for name in names if self.described and self.described.table.has(name)]

    def means(self, values: np.ndarray, raters: np.ndarray | None = None) -> tuple[np.ndarray, np.ndarray]:
        """Return each item's mean over some raters, NaN if it has none, and their number."""
        weights = np.ones(len(self.item)) if raters is None else raters[self.rater]
        counts = np.bincount(self.item, weights, len(self.items))
        with np.errstate(invalid="ignore"):
            return np.bincount(self.item, weights * values, len(self.items)) / counts, counts

    def first_groups(self) -> dict[str, np.ndarray]:
        """Return the groups of the first column of `by`, which do not overlap."""
        first = [self.design.by[0]]
        return {
            name: self.groups[name]
            for name, own in self.traits.items()
            if [column for column, _ in own] == first
        }

    def require(self, values: np.ndarray | None, option: str, *, has_roster: bool = False) -> np.ndarray:
        """A roster may bring the groups that the study lacks."""
        if values is None or not (self.groups or self.design.by):
            problem = "this needs groups that are large enough, and to know which ratings mean harm"
            raise InputError(option, "", problem, f"Give --by, and {option}")
        if not (self.groups or has_roster):
            problem = f"no group is large enough, with {self.design.min_group} raters inside and outside it"
            raise InputError(
                "--by", "", problem, "Lower --min-group, or plan a round with more people on --roster"
            )
        return values


def read_study(
    ratings: RatingsSource | Ratings,
    raters: TableSource | None,
    items: TableSource | None,
    design: Design,
    *,
    policy: str | None = None,
) -> Study:
    design = replace(design, level=design.level or "nominal")
    on_items = [name for name in (design.topic, policy) if name]
    found = ratings if isinstance(ratings, Ratings) else read_ratings(ratings, design, on_items)
    table = None if raters is None else read_table(raters, name="the raters")
    known = trait_names((table or found).columns)
    where = split_pairs("--where", design.where, known)
    design = replace(
        settle_labels(design, found),
        by=names_in(design.by, known),
        where=where,
        item_column=names_in(design.item_column, found.columns),
        columns=names_in(design.columns, [name for sheet in found.sheets for name in sheet.table.columns]),
    )
    notes = list(found.notes)
    (item, item_ids), (rater, rater_ids) = _ids(found.items), _ids(found.raters)
    people = _people(found, table, rater, rater_ids, design)
    accepted = people.accepted(where) if people else np.ones(len(rater_ids), dtype=bool)
    if not accepted.all():
        notes.append(
            f"{(~accepted).sum():,} of {len(accepted):,} raters were left out by --where or by their status."
        )
    used = np.flatnonzero(accepted[rater])
    if not len(used):
        raise InputError("--where", "", "no rater is left", "Ask for less")
    scale = read_scale(found, used, design)
    notes += scale.notes
    used, values = used[~np.isnan(scale.values)], scale.values[~np.isnan(scale.values)]
    for ids, kind in ((found.items, "item"), (found.raters, "rater")):
        if (blank := ids[used] == "").any():
            raise found.error(
                int(used[blank.argmax()]), f"this rating has no {kind}", "Fill it in, or remove it"
            )
    once = _without_duplicates(found, used, (item * len(rater_ids) + rater)[used], values, design, notes)
    rows, values = used[once], values[once]
    (rated, item), (rating, rater) = (np.unique(codes[rows], return_inverse=True) for codes in (item, rater))
    if not len(rows) or np.bincount(item).max() < 2:
        mend = "Agreement needs items that several raters rated. --item-column names the column of their ids"
        raise InputError(found.name, "", "no item has two ratings", mend)
    item_names, rater_names = [item_ids[k] for k in rated], [rater_ids[k] for k in rating]
    harm, harmful = read_harm(values, scale, design)
    traits = {name: people.trait(name)[rating] for name in design.by} if people else {}
    groups, warnings = form_groups(traits, rater_names, design.min_group)
    if items is None:
        described = _own_items(found, rows, item, on_items)
    else:
        described = _listed_items(read_table(items, name="the items"), item_names, design)
    return Study(
        design=design,
        item=item,
        rater=rater,
        value=values,
        scale=scale,
        harm=harm,
        harmful=harmful,
        items=item_names,
        raters=rater_names,
        groups={group_name(own): members for own, members in groups.items()},
        traits={group_name(own): own for own in groups},
        demographics=traits,
        described=described,
        people=people,
        ratings=found,
        used=used,
        plain=scale.literal and not found.notes and all(sheet.plain for sheet in found.sheets),
        notes=notes,
        warnings=warnings,
    )


def _ids(texts: np.ndarray) -> tuple[np.ndarray, list[str]]:
    """Ids that differ in case stay apart, since many platforms' do."""
    ids = sorted(set(texts.tolist()))
    index = {id: k for k, id in enumerate(ids)}
    return np.fromiter(map(index.__getitem__, texts.tolist()), np.int64, len(texts)), ids


def _people(
    found: Ratings, table: Table | None, rater: np.ndarray, ids: list[str], design: Design
) -> People | None:
    names = [*design.by, *design.where]
    if table is not None:
        return People.listed_in(table, ids, design.rater_column)
    if any(sheet.row_is == "item" for sheet in found.sheets):
        if names:
            raise InputError(
                "--raters", "", "the ratings have no columns on the raters", "Give the raters' table"
            )
        return None
    own, rows = found.about([*names, *(f"rater_{name}" for name in names), "Participant id", "Status"])
    people = People(own, rows, rater, len(ids))
    return people if names or people.has_statuses else None


def _own_items(found: Ratings, answers: np.ndarray, item: np.ndarray, names: Sequence[str]) -> Items | None:
    if any(sheet.row_is == "rater" for sheet in found.sheets):
        return None
    table, rows = found.about([*names, *CONTENT_COLUMNS])
    first = np.unique(item, return_index=True)[1]
    return Items(table=table, rows=rows[answers][first], all_rows=rows[answers], owners=item)


def _listed_items(table: Table, ids: list[str], design: Design) -> Items:
    key = list(design.item_column)
    if not key or not all(map(table.has, key)):
        name = headers.column(table, [*headers.ITEM, "id", *headers.item_ids(table.columns)])
        if name is None:
            raise InputError(table.name, "", "no column names the item", 'Call it "item"')
        key = [name]
    position = {id: k for k, id in enumerate(ids)}
    owners = np.array([position.get(id, -1) for id in cells_of(table, *key)])
    all_rows = np.flatnonzero(owners >= 0)
    present, first = np.unique(owners[all_rows], return_index=True)
    if lacking := [ids[k] for k in np.setdiff1d(np.arange(len(ids)), present)]:
        problem = f"{len(lacking):,} rated items are not in it, such as {shown(lacking[0])}"
        raise InputError(table.name, "", problem, "Add them")
    return Items(table=table, rows=all_rows[first], all_rows=all_rows, owners=owners[all_rows], key=key)


def _without_duplicates(
    found: Ratings, used: np.ndarray, pairs: np.ndarray, values: np.ndarray, design: Design, notes: list[str]
) -> np.ndarray:
    """Return the positions, among `used`, of one answer for each pair of item and rater."""
    order = np.arange(len(used))[:: -1 if design.duplicates == "last" else 1]
    _, first, kind = np.unique(pairs[order], return_index=True, return_inverse=True)
    if len(first) < len(order):
        original = order[first][kind]
        differs = values[order] != values[original]
        k = int((differs if differs.any() else order != original).argmax())
        if differs.any() and design.duplicates == "refuse":
            problem = (
                f"the same rater gave the same item another rating at {found.place(int(used[original[k]]))}"
            )
            mend = (
                "If it is a repeat, pass --duplicates first or last. If it is another item or rater,"
                " name the right columns with --item-column or --rater-column"
            )
            raise found.error(int(used[order[k]]), problem, mend)
        place = found.place(int(used[order[k]]))
        notes.append(f"{len(order) - len(first):,} duplicate ratings were counted once, such as {place}.")
    return np.sort(order[first])
