"""Calling a declared function with options that were given as text: on the command line, or in a plan."""

import os
import shlex
import zipfile
from collections.abc import Iterator, Mapping, Sequence
from contextvars import ContextVar
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Self

from proofglass.core.commands import Command
from proofglass.core.errors import InputError, no_effect, shown
from proofglass.core.hints import reading
from proofglass.core.names import split_pairs

if TYPE_CHECKING:
    from proofglass.core.run import Run

command_line: ContextVar[tuple[Command, Sequence[str]] | None] = ContextVar("command_line", default=None)
"""The command line being run, if any, which the run records so that it can be repeated."""


@dataclass(frozen=True)
class Invocation:
    command: Command
    texts: Mapping[str, bool | list[str]]
    """By keyword: a switch's state, or a text for each time that the option was given."""
    read: Sequence[str] = ()
    workers: int | None = None
    cluster: str | None = None

    @classmethod
    def recorded(cls, line: str, commands: Mapping[str, Command]) -> Self | None:
        """Return the command line that a run records, without the options that no function takes."""
        if line.startswith("#"):
            return None  # It was made from Python.
        words = shlex.split(line)[1:]
        command = commands.get(" ".join(words[:2])) or commands[words[0]]
        options = {p.flag_for(state): (p, state) for p in command.parameters for state in (True, False)}
        texts, arguments, read = dict[str, bool | list[str]](), list[str](), list[str]()
        rest = iter(words[len(command.name.split()) :])
        for word in rest:
            flag, has_value, value = word.partition("=")
            if word == "--":
                arguments += rest
            elif not word.startswith("--"):
                arguments.append(word)
            elif flag in ("--read", "--workers", "--cluster"):
                value = value if has_value else next(rest, "")
                read += [value] if flag == "--read" else []
            elif flag != "--json":
                parameter, state = options[flag]
                if parameter.kind is bool:
                    texts[parameter.keyword] = state
                    continue
                earlier = texts.get(parameter.keyword)
                kept = earlier if isinstance(earlier, list) and parameter.shape != "one" else []
                texts[parameter.keyword] = [*kept, value if has_value else next(rest, "")]
        return cls(command, texts | by_position(command, arguments), read)

    def values(self) -> dict[str, object]:
        return {
            parameter.keyword: given if isinstance(given, bool) else parameter.read(given)
            for parameter in self.command.parameters
            if (given := self.texts.get(parameter.keyword)) is not None
        }

    def run(self, typed: Sequence[str], **more: object) -> "Run":
        """Make the run. `typed` is the command line that repeats it."""
        from proofglass.core.executor import parallel

        hints = split_pairs("--read", self.read)
        with reading(**hints):  # An option may read a file.
            values = self.values()
            self._refuse_idle_workers(values)
            self._refuse_idle_hints(hints)
            token = command_line.set((self.command, typed))
            try:
                with parallel(workers=self.workers, cluster=self.cluster):
                    return self.command.function(**values | more)
            finally:
                command_line.reset(token)

    def words(self, inherited: Mapping[str, str]) -> list[str]:
        """Return the command line that stands for this, under these further hints."""
        flags, arguments = [], []
        for parameter in self.command.parameters:
            given = self.texts.get(parameter.keyword, [])
            if isinstance(given, bool):
                flags += [parameter.flag_for(given)] if given != bool(parameter.default) else []
            elif parameter.is_positional:
                arguments += given
            else:
                flags += [f"{parameter.flag}={text}" for text in given]
        flags += [
            f"--read={key}={value}"
            for key, value in {**inherited, **split_pairs("--read", self.read)}.items()
        ]
        return [*self.command.name.split(), *flags, "--", *arguments]

    def _refuse_idle_workers(self, given: Mapping[str, object]) -> None:
        command = self.command
        values = {parameter.keyword: parameter.default for parameter in command.parameters} | dict(given)
        instead = ". A served model takes --concurrency" if "concurrency" in values else ""
        for flag, is_asked, spreads, where in (
            ("--workers", (self.workers or 1) > 1, command.workers, "in one process"),
            ("--cluster", self.cluster, command.cluster, "on one machine"),
        ):
            if is_asked and not (spreads(values) if callable(spreads) else spreads):
                raise no_effect(flag, f"here, since this work is done {where}{instead}")

    def _refuse_idle_hints(self, hints: Mapping[str, str]) -> None:
        """Refuse a hint that is for a kind of input which the command does not have. A plan's steps may have any."""
        if self.command.name == "run":
            return
        for hint in hints.keys() & {"categories", "special", "cuts"}:
            if not self.command.name.startswith("gam "):
                raise no_effect(f"--read {hint}", "without an additive model")
        if "sheet" in hints and not any(map(_may_lead_to_workbook, self.paths())):
            raise no_effect("--read sheet", "when no input is a workbook")

    def paths(self) -> Iterator[Path]:
        """Yield the files and folders that the options name."""
        for parameter in self.command.parameters:
            given = self.texts.get(parameter.keyword)
            if parameter.holds_path and parameter.keyword != "out" and isinstance(given, list):
                names = (name for text in given for name in (text, text.partition("=")[2]))
                yield from (Path(name) for name in names if os.path.exists(name))


def by_position(command: Command, arguments: list[str]) -> dict[str, bool | list[str]]:
    texts: dict[str, bool | list[str]] = {}
    for parameter in command.parameters:
        if parameter.is_positional and arguments:
            count = 1 if parameter.shape == "one" else len(arguments)
            texts[parameter.keyword], arguments = arguments[:count], arguments[count:]
    if arguments:
        raise InputError(
            "", "", f"the argument {shown(arguments[0])} is one too many", "See the command's --help"
        )
    return texts


def _may_lead_to_workbook(path: Path) -> bool:
    """A spec or an earlier run can name one, and a pipe cannot be looked into."""
    return not path.is_file() or path.suffix.lower() == ".toml" or zipfile.is_zipfile(path)
