"""The command line's side of a declared function: its Typer options, its output and its exit status."""

import contextlib
import inspect
import itertools
import sys
from collections.abc import Callable
from pathlib import Path

import typer

from proofglass.cli.common import Exit, arguments
from proofglass.core.commands import Command
from proofglass.core.invoking import Invocation
from proofglass.core.options import RUN_PANEL
from proofglass.core.parameters import REQUIRED, Parameter

_METAVARS = {int: "N", float: "X", str: "TEXT", Path: "PATH"}
_HINTS = "decimal, separator, encoding, sheet, header_line, totals, categories, special, cuts"
_AROUND_A_RUN = (
    ("as_json", bool, "--json", None, "Print result.json and nothing else."),
    ("read", list[str] | None, "--read", "KEY=VALUE", f"Settle an ambiguous file: {_HINTS}."),
    ("workers", int | None, "--workers", "N", "Local processes to use."),
    ("cluster", str | None, "--cluster", "ADDRESS", "A Ray cluster to use."),
)


def as_callback(command: Command) -> Callable[..., None]:
    """Return a function from whose signature Typer makes the command. It passes on only what was typed."""

    def callback(
        as_json: bool = False,
        read: list[str] | None = None,
        workers: int | None = None,
        cluster: str | None = None,
        **typed: bool | str | list[str] | None,
    ) -> None:
        texts = {
            key: [given] if isinstance(given, str) else given
            for key, given in typed.items()
            if given or given is False
        }
        invocation = Invocation(command, texts, read or (), workers, cluster)
        if command.makes_run:
            raise typer.Exit(_compute(invocation, as_json))
        result = command.function(**invocation.values())
        if command.then:
            command.then(result)
        else:
            print(f"Wrote {result}")

    options = list(map(_typer_parameter, command.parameters))
    if command.makes_run:
        options += [
            _keyword(
                name, kind, typer.Option(None, flag, metavar=metavar, help=help, rich_help_panel=RUN_PANEL)
            )
            for name, kind, flag, metavar, help in _AROUND_A_RUN
        ]
    vars(callback)["__signature__"] = inspect.Signature(options)
    callback.__annotations__ = {option.name: option.annotation for option in options}
    return callback


def _keyword(name: str, kind: object, declaration: object) -> inspect.Parameter:
    return inspect.Parameter(name, inspect.Parameter.KEYWORD_ONLY, annotation=kind, default=declaration)


def _typer_parameter(parameter: Parameter) -> inspect.Parameter:
    option, absent = parameter.option, ... if parameter.default is REQUIRED else None
    kind = (
        bool | None
        if parameter.kind is bool
        else str | None
        if parameter.shape == "one"
        else list[str] | None
    )
    if parameter.is_positional:
        metavar = option.metavar or parameter.keyword.upper()
        return _keyword(
            parameter.keyword, kind, typer.Argument(absent, metavar=metavar, help=describe(parameter))
        )
    flag = f"{parameter.flag}/{parameter.flag_for(False)}" if parameter.default is True else parameter.flag
    declaration = typer.Option(
        absent,
        flag,
        metavar=metavar_of(parameter) or None,
        help=describe(parameter),
        show_default=False,
        rich_help_panel=option.panel or None,
    )
    return _keyword(parameter.keyword, kind, declaration)


def metavar_of(parameter: Parameter) -> str:
    if parameter.kind is bool:
        return ""
    return parameter.option.metavar or ("CHOICE" if parameter.choices else _METAVARS[parameter.kind])


def describe(parameter: Parameter) -> str:
    """Return an option's help, with its choices and its default."""
    sentences, default = [parameter.option.help], parameter.default
    if parameter.choices:
        sentences.append(
            f"{'One' if parameter.shape == 'one' else 'Any'} of: {', '.join(parameter.choices)}."
        )
    if isinstance(default, list | tuple):
        default = ",".join(map(str, default))
    if isinstance(default, str | int | float | Path) and default != "" and parameter.kind is not bool:
        sentences.append(f"Default: {str(default).removesuffix('.')}.")
    return " ".join(sentences)


def _compute(invocation: Invocation, as_json: bool) -> Exit:
    from proofglass.cli.summary import print_summary

    command = invocation.command
    folder = {} if "out" in invocation.texts else {"out": _default_folder(command)}
    with contextlib.redirect_stdout(sys.stderr):
        run = invocation.run(arguments.get(), **folder)
    if as_json:
        sys.stdout.write(run.to_json())
    else:
        print_summary(run)
    if command.fails and command.fails(run):
        return Exit.FAILED
    return Exit.INCOMPLETE if run.incomplete else Exit.DONE


def _default_folder(command: Command) -> Path:
    """Return the first numbered folder that holds no finished run, so that a repeated command resumes."""
    from proofglass.core.folder import is_finished

    folders = (Path("runs", f"{command.name.replace(' ', '-')}-{number}") for number in itertools.count(1))
    return next(folder for folder in folders if not is_finished(folder))
