"""`@command`: a typed function as the one declaration of a command, its settings and its claims."""

import dataclasses
import functools
import inspect
from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from contextvars import ContextVar
from dataclasses import dataclass
from fnmatch import fnmatchcase
from pathlib import Path
from typing import Any, ParamSpec, TypeVar

from proofglass.core.errors import InputError, naming_flags, no_effect, require_extra
from proofglass.core.hints import noting
from proofglass.core.parameters import REQUIRED, Parameter, parameters_of

Arguments = ParamSpec("Arguments")
Result = TypeVar("Result")
When = bool | Callable[[Mapping[str, Any]], object]
"""Always, never, or as a function of every option's value, by its keyword."""

TORCH = ("torch", "transformers")


@dataclass(frozen=True, kw_only=True)
class Command:
    """What `@command` knows of a function. Its docstring's first paragraph is the command's help."""

    name: str
    function: Callable[..., Any]
    parameters: tuple[Parameter, ...]
    makes_run: bool
    claims: tuple[str, ...]
    stored_as: str
    workers: When
    cluster: When
    fails: Callable[[Any], bool] | None
    then: Callable[[Any], None] | None

    @property
    def help(self) -> str:
        return " ".join((inspect.getdoc(self.function) or "").partition("\n\n")[0].split())

    def can_claim(self, id: str) -> bool:
        """Whether it can make a claim with this id, which may have stars of its own."""
        return any(fnmatchcase(id, known) or ("*" in id and fnmatchcase(known, id)) for known in self.claims)


@dataclass(frozen=True)
class RunningCommand:
    """A command that is running, with all its arguments."""

    command: Command
    arguments: Mapping[str, Any]
    notes: Sequence[tuple[Path, str]]
    """What reading its files has skipped or guessed so far."""

    def settings(self) -> dict[str, Any]:
        """Return the options that a run stores. Those of a group go under its name."""
        found: dict[str, Any] = {}
        for parameter in self.command.parameters:
            if parameter.option.stored is True and not parameter.holds_path:
                level = found
                for name in parameter.path[:-1]:
                    level = level.setdefault(name, {})
                level[parameter.path[-1]] = parameter.value_in(self.arguments)
        return found

    def limits(self) -> dict[str, object]:
        """Return the options that may change when a run resumes."""
        return {
            p.keyword: p.value_in(self.arguments)
            for p in self.command.parameters
            if p.option.stored == "limit"
        }


running: ContextVar[RunningCommand] = ContextVar("running")


def command(
    name: str,
    *,
    claims: str = "",
    stored_as: str = "",
    needs: Iterable[str] = (),
    workers: When = False,
    cluster: When | None = None,
    fails: Callable[[Any], bool] | None = None,
    then: Callable[[Any], None] | None = None,
) -> Callable[[Callable[Arguments, Result]], Callable[Arguments, Result]]:
    """Declare a function as the command `name`. It returns a "Run", or the path of what it wrote.

    With an empty name, it is a function for Python alone.

    claims: the ids that it can make, with spaces between them. A star stands for a part of the user's data.
    stored_as: the run's method and task, where they are not the words of the name.
    needs: the modules of the torch extra that it cannot do without.
    workers, cluster: when it spreads its work. By default a cluster goes with workers.
    fails: whether a finished run ends the command with status 1.
    then: what the command line does with a result that is neither a run nor a path.
    """

    def decorate(function: Callable[Arguments, Result]) -> Callable[Arguments, Result]:
        signature = inspect.signature(function)
        body: Callable[..., Result] = function

        @functools.wraps(function)
        def checked(*positional: Any, **keywords: Any) -> Result:
            try:
                with naming_flags(), noting() as notes:
                    call = RunningCommand(declared, _bind(declared, signature, positional, keywords), notes)
                    require_extra("torch", *needs)
                    token = running.set(call)
                    try:
                        return body(**call.arguments)
                    finally:
                        running.reset(token)
            except InputError as error:
                error.keywords = _keywords(declared.parameters)
                raise

        declared = Command(
            name=name,
            function=checked,
            parameters=parameters_of(function),
            makes_run=signature.return_annotation == "Run",
            claims=tuple(claims.split()),
            stored_as=stored_as or name,
            workers=workers,
            cluster=workers if cluster is None else cluster,
            fails=fails,
            then=then,
        )
        vars(checked).update(command=declared, __signature__=_with_members(signature, declared.parameters))
        return checked

    return decorate


def _keywords(parameters: Iterable[Parameter]) -> dict[str, str]:
    found: dict[str, str] = {}
    for parameter in parameters:
        found |= {parameter.flag: parameter.keyword, parameter.flag_for(False): f"{parameter.keyword}=False"}
    return found


def _with_members(signature: inspect.Signature, parameters: Iterable[Parameter]) -> inspect.Signature:
    members = (
        inspect.Parameter(p.keyword, inspect.Parameter.KEYWORD_ONLY, default=p.default)
        for p in parameters
        if len(p.path) > 1
    )
    return signature.replace(parameters=[*signature.parameters.values(), *members])


def _bind(
    declared: Command, signature: inspect.Signature, positional: tuple[Any, ...], keywords: Mapping[str, Any]
) -> dict[str, Any]:
    """Put the keywords of groups into their dataclasses, and check every value. None stands for the default."""
    members = {p.keyword: p.path for p in declared.parameters if len(p.path) > 1}
    readers = {p.keyword: p.from_python for p in declared.parameters}
    bound = signature.bind(
        *positional, **{key: value for key, value in keywords.items() if key not in members}
    )
    passed = {key for key, value in {**bound.arguments, **keywords}.items() if value is not None}
    for name in bound.arguments.keys() - passed:
        if signature.parameters[name].default is not REQUIRED:
            del bound.arguments[name]
    bound.apply_defaults()
    changes = {members[key]: readers[key](keywords[key]) for key in passed & members.keys() & keywords.keys()}
    changes |= {
        (key,): readers[key](bound.arguments[key]) for key in passed & readers.keys() - members.keys()
    }
    arguments = bound.arguments | _changed(bound.arguments.__getitem__, changes)
    for parameter in declared.parameters:
        parameter.check(parameter.value_in(arguments))
    return arguments


def _changed(current: Callable[[str], Any], changes: Mapping[tuple[str, ...], object]) -> dict[str, Any]:
    """Return the fields that these paths lead through. Each group is rebuilt once, so it never sees half a change."""
    fields = {path[0]: value for path, value in changes.items() if len(path) == 1}
    for name in dict.fromkeys(path[0] for path in changes if len(path) > 1):
        inner = {path[1:]: value for path, value in changes.items() if path[0] == name}
        group = current(name)
        fields[name] = dataclasses.replace(group, **_changed(functools.partial(getattr, group), inner))
    return fields


def is_given(keyword: str) -> bool:
    """Whether this option of the running command differs from its default."""
    call = running.get()
    (parameter,) = (p for p in call.command.parameters if p.keyword == keyword)
    value, default = parameter.value_in(call.arguments), parameter.default
    if default is None:
        return value is not None
    if isinstance(value, list | tuple) and isinstance(default, list | tuple):
        return list(value) != list(default)
    return value != default


def refuse_given(why: str, *keywords: str) -> None:
    """Refuse the first of these options that was given. `why` goes on from "it has no effect"."""
    for parameter in running.get().command.parameters:
        if parameter.keyword in keywords and is_given(parameter.keyword):
            raise no_effect(parameter.flag_for(parameter.default is not True), why)


def under(prefix: str, names: str, suffixes: Collection[str] = ("",)) -> str:
    """Return claim ids that share a prefix, to add to `claims`."""
    return "".join(f" {prefix}/{name}{suffix}" for name in names.split() for suffix in suffixes) + " "
