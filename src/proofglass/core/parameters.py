"""What follows from an option's declaration: reading it from text, and checking its value."""

import dataclasses
import inspect
import math
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import cache, reduce
from numbers import Real
from os import PathLike
from pathlib import Path
from types import NoneType, UnionType
from typing import Annotated, Literal, Union, get_args, get_origin

from proofglass.core.errors import InputError, shown, suggest
from proofglass.core.names import split_names, split_pairs
from proofglass.core.options import Argument, Group, Option

REQUIRED = inspect.Parameter.empty


@dataclass(frozen=True, kw_only=True)
class Parameter:
    """One option of a function."""

    keyword: str
    path: tuple[str, ...]
    """The function's argument, and then the fields that lead to the option if it is in a group."""
    flag: str
    option: Option
    default: object
    kind: type[bool | int | float | str | Path]
    shape: Literal["one", "list", "pairs"]
    choices: tuple[str, ...]

    @property
    def is_positional(self) -> bool:
        return isinstance(self.option, Argument)

    @property
    def holds_path(self) -> bool:
        return self.kind is Path or self.option.place

    def flag_for(self, state: bool) -> str:
        return self.flag if state else f"--no-{self.flag[2:]}"

    def value_in(self, arguments: Mapping[str, object]) -> object:
        return reduce(getattr, self.path[1:], arguments[self.path[0]])

    def read(self, texts: list[str]) -> object:
        """Return the value that these texts stand for: one for each time that the option was given."""
        if self.option.parse:
            return self.option.parse(texts)
        if self.shape == "pairs":
            return {name: self._item(text) for name, text in split_pairs(self.flag, texts).items()}
        if self.shape == "list":
            has_no_commas = self.choices or self.kind in (int, float)
            return [self._item(text) for text in (split_names(texts) if has_no_commas else texts)]
        if len(texts) != 1:
            raise InputError(self.flag, "", f"it has {len(texts)} values", "Give one")
        return self._item(texts[0])

    def from_python(self, value: object) -> object:
        """Read a text as the command line would, where numbers or a list are wanted."""
        wants_no_text = self.kind in (int, float) or (
            self.shape == "list" and (self.choices or self.kind is Path)
        )
        return self.read([value]) if isinstance(value, str) and wants_no_text else value

    def _item(self, text: str) -> object:
        try:
            return self.kind(text)
        except ValueError:
            wanted = "a whole number" if self.kind is int else "a number"
            raise InputError(self.flag, "", f"{shown(text)} is not {wanted}", f"Give {wanted}") from None

    def check(self, value: object) -> None:
        """Refuse a value that is not among the declared choices, or not within the declared range."""
        option = self.option
        is_bounded = (option.least, option.above, option.most) != (None, None, None)
        if value is None or not (self.choices or is_bounded):
            return
        items = [value]
        if self.shape == "list" and isinstance(value, Collection) and not isinstance(value, str):
            items = list(value)
        for item in items:
            if self.choices and item not in self.choices:
                raise InputError(
                    self.flag, "", f"{shown(item)} is not known", suggest(str(item), self.choices)
                )
            if is_bounded and not _is_within(item, option):
                raise InputError(self.flag, "", f"{item} is out of range", f"Give a number {_range(option)}")


def _is_within(number: object, option: Option) -> bool:
    return (
        isinstance(number, Real)
        and (math.isfinite(value := float(number)) or value == option.most)
        and (option.least is None or value >= option.least)
        and (option.above is None or value > option.above)
        and (option.most is None or value <= option.most)
    )


def _range(option: Option) -> str:
    if option.least is not None and option.most is not None:
        return f"from {option.least:.10g} to {option.most:.10g}"
    bounds = {"of at least": option.least, "above": option.above, "of at most": option.most}
    return " and ".join(f"{words} {bound:.10g}" for words, bound in bounds.items() if bound is not None)


@cache
def parameters_of(declared: Callable[..., object]) -> tuple[Parameter, ...]:
    """Return the options of a function or a dataclass. An argument without a declaration is for Python alone."""
    found: list[Parameter] = []
    for name, argument in inspect.signature(declared).parameters.items():
        if get_origin(argument.annotation) is not Annotated:
            continue
        annotation, *_, declaration = get_args(argument.annotation)
        if isinstance(declaration, Group):
            found += _members(name, annotation, argument.default, declaration)
        else:
            found.append(_parameter(name, annotation, argument.default, declaration))
    return tuple(found)


def check_options(group: object) -> None:
    """Check a dataclass's declared fields, for one that is used outside commands too."""
    kind: Callable[..., object] = type(group)
    for parameter in parameters_of(kind):
        parameter.check(reduce(getattr, parameter.path, group))


def _members(name: str, kind: type, default: object, group: Group) -> Iterator[Parameter]:
    for member in parameters_of(kind):
        keyword = member.option.keyword or member.flag.removeprefix("--").replace("-", "_")
        if keyword in group.without or (group.only and keyword not in group.only):
            continue
        option = dataclasses.replace(
            member.option,
            panel=member.option.panel or group.panel,
            stored=group.stored and member.option.stored,
        )
        member = dataclasses.replace(member, keyword=keyword, path=(name, *member.path), option=option)
        yield dataclasses.replace(member, default=member.value_in({name: default}))


def _parameter(name: str, annotation: object, default: object, option: Option) -> Parameter:
    shape, members = _shape(_alternatives(annotation))
    origins = {get_origin(member) or member for member in members}
    choices = [choice for member in members if get_origin(member) is Literal for choice in get_args(member)]
    kinds: Sequence[type[bool | int | float | str]] = (str, float, int, bool)
    is_file = PathLike in origins and not option.place
    return Parameter(
        keyword=name,
        path=(name,),
        flag=option.flag or f"--{name.replace('_', '-')}",
        option=option,
        default=default,
        kind=Path if is_file else next((kind for kind in kinds if kind in origins), str),
        shape=shape,
        choices=tuple(choices) if origins == {Literal} else (),
    )


def _alternatives(annotation: object) -> list[object]:
    if get_origin(annotation) in (Union, UnionType):
        return [found for member in get_args(annotation) for found in _alternatives(member)]
    return [] if annotation is NoneType else [annotation]


def _shape(members: list[object]) -> tuple[Literal["one", "list", "pairs"], list[object]]:
    """Return how many values a type takes, and the types that each of them may have."""
    for member in members:
        if get_origin(member) in (Sequence, Iterable, list, tuple):
            return "list", _alternatives(get_args(member)[0])
    for member in members:
        if get_origin(member) is Mapping:
            return "pairs", _alternatives(get_args(member)[1])
    return "one", members
