"""Who can rate in the next round: their group, how much they can take, and what they have seen."""

from collections import Counter
from collections.abc import Collection, Iterable
from dataclasses import dataclass

import numpy as np
from scipy import sparse

from proofglass.core.errors import InputError, counted, shown
from proofglass.core.tables import Table, TableSource, fold, read_table
from proofglass.raters.inputs import headers
from proofglass.raters.inputs.groups import People, group_name
from proofglass.raters.inputs.sheet import cells_of
from proofglass.raters.inputs.study import Study

Pair = tuple[str, str]
"""A rater and an item."""


@dataclass(frozen=True, kw_only=True)
class Roster:
    """`names`, `group` and `loads` have an entry for each person."""

    groups: dict[str, np.ndarray]
    """The groups to plan for, as masks over the study's raters. With the roster's people each is large enough."""
    names: list[str]
    group: np.ndarray
    """A place among `groups`, or -1."""
    loads: np.ndarray
    usual_load: int
    items: list[str]
    """What they can rate: the study's items, and then those that have no rating yet."""
    seen: sparse.csr_array
    """`[person, item]`"""
    passed: list[Pair]
    """What is among `seen` but is no rating of the study, such as a skip."""
    table: Table | None
    """The columns that were read, unless the people are simply the study's raters."""
    warnings: list[str]

    @property
    def is_given(self) -> bool:
        return self.table is not None


def read_roster(
    study: Study,
    source: TableSource | None,
    load: int,
    shown_before: Iterable[Pair],
    offered: Iterable[str] = (),
) -> Roster:
    column = study.design.by[0]
    value_of = dict(zip(study.raters, study.demographics[column], strict=True))
    table, names, loads = None, study.raters, np.full(len(study.raters), load)
    groups, warnings = study.first_groups(), []
    if source is not None:
        table, listed, loads = _listed(read_table(source, name="the roster"), study, value_of, load)
        names, value_of = list(listed), value_of | listed
        sizes = Counter(filter(None, value_of.values()))
        large = [value for value in sorted(sizes) if sizes[value] >= study.design.min_group]
        if not large:
            problem = f"even with the study's raters, no group has {study.design.min_group} people"
            raise InputError(table.name, "", problem, "Add people, or lower --min-group")
        groups = {group_name(((column, value),)): study.demographics[column] == value for value in large}
    places = {name: place for place, name in enumerate(groups)}
    group = np.array([places.get(group_name(((column, value_of[name]),)), -1) for name in names], dtype=int)
    if source is not None and (left_out := int((group < 0).sum())):
        warnings.append(
            f"The roster has {counted(left_out, 'rater')} in groups of fewer than {study.design.min_group}, whose view "
            "could not be shown. They are assigned nothing."
        )
    items = [*study.items, *sorted(set(offered) - {"", *study.items})]
    seen, passed = _seen(study, names, items, shown_before)
    return Roster(
        groups=groups,
        names=names,
        group=group,
        loads=loads,
        usual_load=load,
        items=items,
        seen=seen,
        passed=passed,
        table=table,
        warnings=warnings,
    )


def names_on(roster: Table, key: str) -> list[str]:
    names: list[str] = cells_of(roster, key).tolist()
    if not names:
        raise InputError(roster.name, "", "it lists nobody", "Add the people who can rate")
    first: dict[str, int] = {}
    for row in (row for row, name in enumerate(names) if not name or first.setdefault(name, row) != row):
        raise roster.error(row, key, "this name is empty, or is listed twice", "List each person once")
    return names


def _listed(
    table: Table, study: Study, known: dict[str, str], load: int
) -> tuple[Table, dict[str, str], np.ndarray]:
    """Return the columns that were read, each person's value in the column of groups, and their loads."""
    column, key = study.design.by[0], People.key_of(table, study.design.rater_column)
    names = names_on(table, key)
    own, rows = headers.column(table, [column, f"rater_{column}"]), np.arange(len(names))
    stated = People(table, rows, rows, len(names)).trait(column) if own else [""] * len(names)
    spellings = {fold(value): value for value in known.values()}
    known, values = _in_raters_table(study, names) | known, {}
    for row, name in enumerate(names):
        earlier = known.get(name, "")
        if not (value := stated[row] or earlier):
            problem = f"it is not known which {shown(column)} {shown(name)} has"
            raise table.error(row, own, problem, f"Give it in a column {shown(column)}")
        if earlier and fold(earlier) != fold(value):
            raise table.error(row, own, f"the study has {shown(earlier)} for this rater", "Keep one")
        values[name] = spellings.setdefault(fold(value), value)
    limit = headers.column(table, ["load", "capacity"])
    loads = _loads(table, limit, load) if limit else np.full(len(names), load)
    return table.keeping([key, own, limit]), values, loads


def _in_raters_table(study: Study, names: list[str]) -> dict[str, str]:
    """The table of raters may describe people who have not rated yet."""
    people = study.people
    if people is None or people.key is None or set(names).isdisjoint(cells_of(people.table, people.key)):
        return {}
    values = People.listed_in(people.table, names, people.key).trait(study.design.by[0])
    return dict(zip(names, values, strict=True))


def _loads(table: Table, column: str, usual: int) -> np.ndarray:
    numbers, is_text = table.numbers_or_text(column)
    loads = np.where(np.isnan(numbers), usual, numbers)
    for row in np.flatnonzero(is_text | ~np.isfinite(loads) | (loads < 0) | (loads != loads.round())):
        raise table.error(
            int(row), column, "this is not a number of items", "Give a whole number, or leave it empty"
        )
    return loads.clip(max=2**31).astype(int)


def _seen(
    study: Study, names: Collection[str], items: Collection[str], shown_before: Iterable[Pair]
) -> tuple[sparse.csr_array, list[Pair]]:
    person, place = ({name: k for k, name in enumerate(own)} for own in (names, items))
    rated = {
        (study.raters[rater], study.items[item]) for rater, item in zip(study.rater, study.item, strict=True)
    }
    pairs = {(rater, item) for rater, item in (*rated, *shown_before) if rater in person and item in place}
    index = ([person[rater] for rater, _ in pairs], [place[item] for _, item in pairs])
    seen = sparse.csr_array((np.ones(len(pairs), dtype=bool), index), (len(person), len(place)))
    return seen, sorted(pairs - rated)
