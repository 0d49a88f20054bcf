"""From the raters' table to the groups that are large enough to be shown."""

import itertools
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from proofglass.core.errors import InputError, counted, shown, suggest
from proofglass.core.tables import Table, fold
from proofglass.raters.inputs import headers
from proofglass.raters.inputs.sheet import cells_of

MOST_GROUPS = 500
_WITHHELD = ("consent_revoked", "data_expired")
_NOT_ACCEPTED = ("returned", "rejected", "timed-out")
Traits = tuple[tuple[str, str], ...]
"""The columns and values that make a group."""


@dataclass(frozen=True)
class People:
    """A table that describes raters. Row `rows[k]` is about rater `owners[k]`, of `count`."""

    table: Table
    rows: np.ndarray
    owners: np.ndarray
    count: int
    key: str | None = None

    @staticmethod
    def key_of(table: Table, own_name: str | None) -> str:
        names = [*headers.RATER, *filter(None, [own_name]), *headers.rater_ids(table.columns), "id"]
        if (key := headers.column(table, names)) is None:
            raise InputError(table.name, "", "no column names the rater", 'Call it "rater"')
        return key

    @classmethod
    def listed_in(cls, table: Table, ids: list[str], own_name: str | None) -> "People":
        key = cls.key_of(table, own_name)
        position = {id: k for k, id in enumerate(ids)}
        owners = np.array([position.get(id, -1) for id in cells_of(table, key)])
        if (owners < 0).all():
            mend = "Use the ratings' ids, or name the ratings' column of these with --rater-column"
            raise InputError(table.name, "", f"it has none of the raters, such as {shown(ids[0])}", mend)
        return cls(table, np.flatnonzero(owners >= 0), owners[owners >= 0], len(ids), key)

    @property
    def has_statuses(self) -> bool:
        """Whether this is Prolific's list of participants, which says whose work was accepted."""
        return self.table.has("Participant id") and self.table.has("Status")

    def column(self, name: str) -> str:
        return headers.column(self.table, [name, f"rater_{name}"]) or self.table.find(name)

    def trait(self, name: str) -> np.ndarray:
        """Return each rater's value in a column, or "" if it is not known."""
        codes, labels = self.table.categories(self.column(name))
        own = np.full(self.count, -1)
        own[self.owners[::-1]] = codes[self.rows[::-1]]
        if (conflict := own[self.owners] != codes[self.rows]).any():
            row = int(self.rows[conflict.argmax()])
            raise self.table.error(row, None, f'this rater has two values of "{name}"', "Keep one")
        known = [label.strip() * (fold(label) not in _WITHHELD) for label in labels]
        return np.array([*known, ""], dtype=object)[own]

    def accepted(self, where: Mapping[str, str]) -> np.ndarray:
        keep = np.ones(self.count, dtype=bool)
        if self.has_statuses:
            keep &= np.array([fold(status) not in _NOT_ACCEPTED for status in self.trait("Status")])
        for name, wanted in where.items():
            values = self.trait(name)
            fitting = np.array([fold(value) == fold(str(wanted)) for value in values])
            if not fitting.any():
                problem = f"no rater has {shown(wanted)} under {shown(name)}"
                raise InputError("--where", "", problem, suggest(str(wanted), sorted(set(values) - {""})))
            keep &= fitting
        return keep


def trait_names(columns: Sequence[str]) -> list[str]:
    """Return the names by which options may call these columns."""
    return [*columns, *(name.removeprefix("rater_") for name in columns)]


def group_name(traits: Traits) -> str:
    return "&".join(f"{name}={value}" for name, value in traits)


def form_groups(
    traits: dict[str, np.ndarray], ids: list[str], least: int
) -> tuple[dict[Traits, np.ndarray], list[str]]:
    """Return the groups, and warnings on who is in none."""
    groups, hidden, warnings = {}, 0, []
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
                groups[tuple(zip(names, cell, strict=True))] = codes == index[cell]
            else:
                hidden += all(cell)
    if len(groups) > MOST_GROUPS:
        raise InputError(
            "--by", "", f"that makes {len(groups):,} groups", f"Use fewer columns, for {MOST_GROUPS} at most"
        )
    if hidden:
        warnings.append(
            f"The report hides {counted(hidden, 'group')} with fewer than {least} raters inside or outside."
        )
    if lacking := [id for k, id in enumerate(ids) if not all(values[k] for values in traits.values())]:
        warnings.append(
            f"{len(lacking):,} raters lack demographics and count as outside those groups: {', '.join(lacking[:10])}."
        )
    return groups, warnings
