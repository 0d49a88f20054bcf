"""The plan file, and everything about it that can be checked before any work."""

import re
from collections.abc import Callable, Collection, Mapping
from fnmatch import fnmatchcase
from pathlib import Path
from typing import Annotated, Any, Literal, Self

from pydantic import BaseModel, ConfigDict, Field, model_validator

from proofglass import registry
from proofglass.comparison.releases import NEWLY
from proofglass.core.commands import Command
from proofglass.core.errors import InputError, suggest
from proofglass.core.invoking import Invocation, by_position
from proofglass.core.parameters import REQUIRED, Parameter
from proofglass.core.run import Run
from proofglass.core.secrets import without_secrets
from proofglass.core.text import parse_model, read_toml

PLAN = "plan.json"
Value = bool | int | float | str
REFERENCE = re.compile(r"^\{([\w-]+)\}")
CASE = "case"
"""The option that names applicants. The dossier's copy of the plan keeps only how many."""
_OURS = ("out", "json", "force", "help")
_NONE_ALLOWED = {
    "audit replay": {"breaches": ""},
    "audit check": {
        "breaches": "",
        "wrongly_declined": "answered",
        "wrongly_answered": "declined",
        "outages": "",
        "errors": "",
    },
}
"""The counts on which a command fails. So does its step, unless the plan bounds the count or the rate beside it."""


class _Typed(BaseModel):
    model_config = ConfigDict(extra="forbid", frozen=True, allow_inf_nan=False)


class Requirement(_Typed):
    """With no condition, the claim only has to be proved or measured, and not false."""

    min: float | None = None
    max: float | None = None
    equals: Value | list[Value] | None = None
    status: Literal["proved", "measured"] | None = None
    allow_unknown: bool = False
    no_worse: bool = False
    """Than the same claim of the same step in the last release."""
    margin: Annotated[float, Field(ge=0)] = 0
    better: Literal["higher", "lower"] | None = None
    next_step: str = ""
    """What the dossier advises if this fails."""

    @model_validator(mode="after")
    def _can_hold(self) -> Self:
        if self.min is not None and self.max is not None and self.min > self.max:
            raise ValueError("min is above max")
        if (self.margin or self.better) and not self.no_worse:
            raise ValueError("margin and better have no effect without no_worse = true")
        return self

    @property
    def has_bar(self) -> bool:
        return (self.min, self.max, self.equals, self.status) != (None, None, None, None)


class Step(_Typed):
    name: Annotated[str, Field(pattern=r"^[A-Za-z0-9][A-Za-z0-9_-]{0,59}$")]
    command: str
    arguments: list[str] = []
    options: dict[str, Value | list[Value]] = {}
    patch: str | None = None
    """An earlier step, whose patch is applied to this step's model."""
    require: dict[str, Requirement] = {}
    gate: bool = True
    """Whether a failed requirement fails the plan. An audit before a repair is only recorded."""
    verify: bool = True

    def values(self, without: Collection[str] = ()) -> list[str]:
        """Return the arguments, and every value of every option but these."""
        options = (given for name, given in self.options.items() if name not in without)
        lists = (given if isinstance(given, list) else [given] for given in options)
        return [*self.arguments, *(str(value) for given in lists for value in given)]

    def invocation(self, placed: Callable[[Parameter, str], str]) -> Invocation:
        """Return the call that the step stands for. `placed` says where a text that may hold a path leads."""
        command = self.declared()
        texts = by_position(command, self.arguments)
        options = {name.replace("_", "-"): given for name, given in self.options.items()}
        around = parse_model(
            _Around, {name: options.pop(name) for name in _Around.model_fields if name in options}, ""
        )
        for name, value in options.items():
            parameter, given = _by_flag(command, name, value)
            if given != []:
                texts[parameter.keyword] = given
        for parameter in command.parameters:
            if parameter.holds_path and isinstance(paths := texts.get(parameter.keyword), list):
                texts[parameter.keyword] = [placed(parameter, text) for text in paths]
            if parameter.default is REQUIRED and parameter.keyword not in texts:
                kind = "argument" if parameter.is_positional else "option"
                raise InputError(
                    "", "", f'the {kind} "{parameter.flag[2:]}" is missing', "See the command's --help"
                )
        read = [around.read] if isinstance(around.read, str) else around.read
        return Invocation(command, texts, read, around.workers, around.cluster)

    def direction(self, pattern: str) -> Literal["higher", "lower"] | None:
        """Return which way is better for a required claim: as the plan says, or else as its method does."""
        method = registry.METHODS.get(self.declared().stored_as.split()[0]) or registry.Method("")
        if stated := self.require[pattern].better:
            return stated
        if any(fnmatchcase(pattern, known) for known in method.higher.split()):
            return "higher"
        return "lower" if any(fnmatchcase(pattern, known) for known in method.lower.split()) else None

    def declared(self) -> Command:
        name = " ".join(self.command.split())
        known = {
            name: command for name, command in registry.commands().items() if command.claims and name != "run"
        }
        if name not in known:
            raise InputError("", "", f'"{name}" is not a command that makes a run', suggest(name, known))
        return known[name]


class _Around(_Typed):
    """The options that every command has, and that are no arguments of its function."""

    read: str | list[str] = []
    workers: int | None = None
    cluster: str | None = None


def _by_flag(command: Command, name: str, given: Value | list[Value]) -> tuple[Parameter, bool | list[str]]:
    known = {parameter.flag[2:]: parameter for parameter in command.parameters if not parameter.is_positional}
    if name not in known and name.removeprefix("no-") in known and isinstance(given, bool):
        name, given = name.removeprefix("no-"), not given
    if name not in known:
        raise InputError(
            "", "", f'there is no option "{name}"', suggest(name, [*known, *_Around.model_fields])
        )
    parameter = known[name]
    if parameter.kind is bool and not isinstance(given, bool):
        raise InputError("", "", f'"{name}" is a switch', "Give true or false")
    if parameter.kind is not bool and given is True:
        raise InputError("", "", f'"{name}" is not a switch', "Give it a value, in quotes")
    if isinstance(given, bool):
        return parameter, given if parameter.kind is bool else []
    return parameter, [str(value) for value in (given if isinstance(given, list) else [given])]


class Plan(_Typed):
    format: Literal[1] = 1
    title: str = "Release gate"
    model: str = ""
    purpose: str = ""
    limits: list[str] = []
    """What its authors know that the review does not cover."""
    approver: str = ""
    step: Annotated[list[Step], Field(min_length=1)]

    def storable(self) -> dict[str, Any]:
        """Return the plan as data, without the keys and the applicants' ids that its options may hold."""
        stored = self.model_dump()
        for step in stored["step"]:
            step["arguments"] = _without_secrets(step["arguments"])
            step["options"] = {name: _without_secrets(value) for name, value in step["options"].items()}
            if (ids := step["options"].get(CASE, False)) is not False:
                step["options"][CASE] = ["…"] * len(ids) if isinstance(ids, list) else "…"
        return stored


def _without_secrets(value: Value | list[Value]) -> object:
    if isinstance(value, list):
        return list(map(_without_secrets, value))
    return without_secrets(value) if isinstance(value, str) else value


def as_held(step: Step, run: Run) -> Step:
    """A policy check that `audit correct` made is held to what any other is, which its plan could not know."""
    if (run.method, run.task) != ("suffix", "check"):
        return step
    return step.model_copy(update={"require": step.require | _implied(step, "audit check")})


def _implied(step: Step, command: str) -> dict[str, Requirement]:
    """Return the requirements that go without saying for a run of this command."""
    counts = _NONE_ALLOWED.get(command, {}).items()
    return {id: Requirement(max=0) for id, rate in counts if not {id, rate} & step.require.keys()}


def read_plan(source: Path) -> Plan:
    """Return the plan, once its keys, options, references and claim ids are known to be good."""
    plan, earlier = parse_model(Plan, read_toml(source), source), dict[str, Step]()
    for step in plan.step:
        try:
            for problem, mend in _faults(step, earlier):
                raise InputError("", "", problem, mend)
            _check_values(step.invocation(lambda _, text: text))
        except InputError as error:
            option, place, problem, mend = error.args
            where = ", ".join(filter(None, [f'step "{step.name}"', option.removeprefix("--"), place]))
            raise InputError(source, where, problem, mend) from None
        step.require.update(_implied(step, step.declared().name))
        earlier[step.name] = step
    if not any(step.require and step.gate for step in plan.step):
        raise InputError(
            source, "", "no step requires anything, so it could never fail", "Add a [step.require] table"
        )
    return plan


def _check_values(invocation: Invocation) -> None:
    """A file may be one that an earlier step has yet to write."""
    for parameter in invocation.command.parameters:
        if isinstance(texts := invocation.texts.get(parameter.keyword), list) and not parameter.holds_path:
            parameter.check(parameter.read(texts))


def _faults(step: Step, earlier: Mapping[str, Step]) -> list[tuple[str, str]]:
    command, faults = step.declared(), []
    if step.name.casefold() in map(str.casefold, earlier):
        faults.append(("an earlier step has this name", "Give each step its own"))
    named = [found[1] for value in step.values() if (found := REFERENCE.match(value))]
    named += [step.patch] if step.patch else []
    faults += [
        (f'no earlier step is called "{name}"', suggest(name, earlier))
        for name in named
        if name not in earlier
    ]
    if step.patch in earlier and not (
        earlier[str(step.patch)].command.startswith("repair") and "model" in step.options
    ):
        faults.append(("a patch comes from a repair step, and goes onto the option model", "Give both"))
    faults += [(f'the plan sets "{name}" itself', "Remove it") for name in step.options if name in _OURS]
    for id, requirement in step.require.items():
        if id in NEWLY and command.name == "gam explain":
            faults += [(f'"{id}" is a change already', "Bound it with max")] * requirement.no_worse
        elif not (command.can_claim(id) or command.can_claim(id.partition("/")[0])):
            faults.append((f'{command.name} makes no claim "{id}"', suggest(id, command.claims)))
        elif requirement.no_worse and not step.direction(id):
            faults.append((f'it is not known which way "{id}" is better', 'Add better = "higher" or "lower"'))
    return faults
