"""Which column is which input of a network. Inputs go by name, and an order is never guessed."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from os import PathLike
from typing import Any

import numpy as np
from numpy.typing import NDArray

from proofglass.core.errors import InputError, shown, some_shown
from proofglass.core.names import matches
from proofglass.core.tables import Table, is_identifier, read_table

Place = str | PathLike[str]


@dataclass(frozen=True)
class RowNaming:
    """How the data that is given in Python becomes rows in the network's order."""

    saved: Sequence[str]
    names: Sequence[str]
    reordered: bool
    """Whether the user has the inputs in another order, which leaves a bare position with two readings."""

    @classmethod
    def of(
        cls, saved: Sequence[str], features: Sequence[str], inputs: object, constraints: Iterable[Any]
    ) -> "RowNaming":
        given, table = checked_names(features, "features"), as_table(inputs, "inputs")
        names = in_model_order(saved, given, "features")
        reordered = bool(given) and given != names
        if table is not None and not given:
            names = names or only_input(table)
            places = [table.columns.index(table.find(name)) for name in names]
            reordered = places != sorted(places)
        for number, constraint in enumerate(constraints, 1):
            if reordered and goes_by_position(getattr(constraint, "__dict__", {})):
                raise two_orders(f"constraint {number}", names)
        return cls(saved, names, reordered)

    def read(self, data: object, name: str) -> object:
        if (table := as_table(data, name)) is not None:
            return numbers_by_name(table, self.saved, self.names or only_input(table))
        if self.reordered:
            raise two_orders(name, self.names)
        return data


def checked_names(features: Iterable[str], source: Place) -> list[str]:
    if isinstance(features, str):
        raise InputError(source, "", "`features` is one text", "Give a list with a name for each input")
    names = [str(name) for name in features]
    for name in names:
        if names.count(name) > 1:
            raise InputError(source, "", f"`features` has {shown(name)} twice", "Name each input once")
    return names


def in_model_order(saved: Sequence[str], given: Sequence[str], source: Place) -> list[str]:
    """Return the user's names in the order of the names that the network was saved with.

    Other names than those rename the inputs one by one, as long as no saved name changes its place.
    """
    if not saved or not given:
        return list(given or saved)
    found = [next(iter(matches(name, given)), "") for name in saved]
    if sorted(found) == sorted(given):
        return found
    if len(saved) != len(given) or any(own not in ("", name) for own, name in zip(found, given, strict=True)):
        problem = f"`features` lists {some_shown(given)}, but the network takes {some_shown(saved)}"
        raise InputError(source, "", problem, "Use the network's names, or leave out `features`")
    return list(given)


def is_misnamed(saved: Sequence[str], used: Sequence[str]) -> bool:
    """Say whether any name stands for another input than the one that was saved under it."""
    return any(
        (found := matches(name, saved)) and own not in found for own, name in zip(saved, used, strict=False)
    )


def goes_by_position(constraint: Mapping[str, Any]) -> bool:
    """Say whether a constraint's fields count on an order of the inputs."""
    over, direction = constraint.get("over"), constraint.get("direction")
    names_its_box = over is None or (isinstance(over, dict) and over.keys() != {"low", "high"})
    return (
        isinstance(constraint.get("feature"), int)
        or "matrix" in constraint
        or not names_its_box
        or not (direction is None or isinstance(direction, dict))
    )


def two_orders(source: Place, names: Sequence[str]) -> InputError:
    problem = "it goes by position, and your order of the inputs is not the network's"
    return InputError(source, "", problem, f"Give the inputs in the order {some_shown(names)} everywhere")


def only_input(table: Table, targets: Sequence[str] = ()) -> list[str]:
    """Return the one column that could be an input, for a model without names. Several have no known order."""
    taken = {table.find(target) for target in targets if table.has(target)}
    columns = [name for name in table.columns if name not in taken]
    if len(columns) > 1:
        columns = [name for name in columns if not is_identifier(table, name)] or columns
    if len(columns) != 1:
        problem = (
            f"the network keeps no names, so the order of its inputs among {some_shown(columns)} is not known"
        )
        raise InputError(table.name, "", problem, "List its inputs in `features`, in the network's order")
    return columns


def numbers_by_name(table: Table, saved: Sequence[str], names: Sequence[str]) -> NDArray[np.float64]:
    """Return a table's rows as the network takes them."""
    for own, name in zip(saved, names, strict=False):
        if table.has(own) and table.find(own) != table.find(name):
            problem = f"`features` puts {shown(name)} where the network takes the column {shown(own)}"
            raise InputError(table.name, "", problem, "Use the network's names, or leave out `features`")
    checked_names(map(table.find, names), table.name)
    return np.column_stack([table.numbers(name) for name in names])


def column_names(data: object) -> Iterable[object]:
    return getattr(data, "column_names", getattr(data, "columns", ()))


def as_table(data: object, name: str) -> Table | None:
    """Return a frame as a table, and None for rows whose columns have no names."""
    return (
        read_table(data, name=name) if any(isinstance(column, str) for column in column_names(data)) else None
    )
