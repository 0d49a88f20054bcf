"""What all commands share: exit statuses, and the options of every command that computes."""

import contextlib
import functools
import inspect
import itertools
import re
import sys
from collections.abc import Callable
from contextvars import ContextVar
from enum import IntEnum
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from proofglass.cli.idle import refuse_idle_hints, refuse_idle_workers
from proofglass.core.errors import InputError
from proofglass.core.names import split_names, split_pairs

if TYPE_CHECKING:
    from proofglass.core.run import Run

arguments: ContextVar[list[str]] = ContextVar("arguments")

Rows = Annotated[str | None, typer.Option(help="Only these rows, counted from 0.", metavar="0-99,250")]


class Exit(IntEnum):
    DONE = 0
    FAILED = 1
    BAD_INPUT = 2
    INCOMPLETE = 3
    FAULT = 4


def _run_option(*names: str, help: str, metavar: str | None = None) -> Any:
    return typer.Option(*names, help=help, metavar=metavar, rich_help_panel="Run options")


def _shared_options(
    context: typer.Context,
    out: Annotated[
        Path | None, _run_option("--out", help="Run folder. Default: a new one under runs/.", metavar="DIR")
    ] = None,
    seed: Annotated[int, _run_option("--seed", help="Seed of every random choice.")] = 0,
    as_json: Annotated[bool, _run_option("--json", help="Print result.json and nothing else.")] = False,
    force: Annotated[bool, _run_option("--force", help="Replace the run that --out holds.")] = False,
    read: Annotated[
        list[str] | None,
        _run_option(
            "--read",
            help="Settle an ambiguous file: decimal, separator, encoding, sheet, header_line, totals, categories,"
            " special, cuts.",
            metavar="KEY=VALUE",
        ),
    ] = None,
    workers: Annotated[int | None, _run_option("--workers", help="Local processes to use.")] = None,
    cluster: Annotated[
        str | None, _run_option("--cluster", help="A Ray cluster to use.", metavar="ADDRESS")
    ] = None,
) -> None:
    """Only the signature is used: `computing` appends it to each command's own."""


def computing(command: Callable[..., "Run"]) -> Callable[..., None]:
    """Make a command of a function that takes `shared: RunOptions` and returns a run.

    The command gains the shared options, prints the summary or the JSON, and sets the exit status.
    """

    @functools.wraps(command)
    def wrapper(
        context: typer.Context,
        out: Path | None,
        seed: int,
        as_json: bool,
        force: bool,
        read: list[str] | None,
        workers: int | None,
        cluster: str | None,
        **own: Any,
    ) -> None:
        from proofglass.cli.summary import print_summary
        from proofglass.core.executor import parallel
        from proofglass.core.tables import reading
        from proofglass.core.work import invocation

        name, hints = " ".join(_words(context)), split_pairs("--read", read)
        refuse_idle_workers(name, context.params)
        refuse_idle_hints(name, context.params, hints)
        shared = {"seed": seed, "out": out or _default_folder(context), "force": force}
        invocation.set(arguments.get())
        with (
            reading(**hints),
            parallel(workers=workers, cluster=cluster),
            contextlib.redirect_stdout(sys.stderr),
        ):
            run = command(**own, shared=shared)
        if as_json:
            sys.stdout.write(run.to_json())
        else:
            print_summary(run)
        if run.method == "gate" and run.claim("passed").value is False:
            raise typer.Exit(Exit.FAILED)
        raise typer.Exit(Exit.INCOMPLETE if run.incomplete else Exit.DONE)

    parameters = [
        parameter.replace(kind=inspect.Parameter.KEYWORD_ONLY)
        for function in (command, _shared_options)
        for parameter in inspect.signature(function).parameters.values()
        if parameter.name != "shared"
    ]
    wrapper.__signature__ = inspect.Signature(parameters)  # type: ignore[attr-defined]
    wrapper.__annotations__ = {parameter.name: parameter.annotation for parameter in parameters}
    del wrapper.__wrapped__
    return wrapper


def _words(context: typer.Context) -> list[str]:
    """Return a command's name, without the program's."""
    parent = context.parent
    return [] if parent is None else [*_words(parent), context.info_name or ""]  # type: ignore[arg-type]


def _default_folder(context: typer.Context) -> Path:
    """Return the first numbered folder that holds no finished run, so that a repeated command resumes."""
    from proofglass.core.folder import is_finished

    stem = "-".join(_words(context))
    folders = (Path("runs", f"{stem}-{number}") for number in itertools.count(1))
    return next(folder for folder in folders if not is_finished(folder))


def row_numbers(text: str | None) -> list[int] | None:
    if text is None:
        return None
    spans = [re.fullmatch(r"(\d{1,7})(?:-(\d{1,7}))?", part) for part in split_names(text)]
    if not all(spans):
        raise InputError("--rows", "", f'"{text}" is not a list of rows', "Write it as 0-99,250")
    return [row for span in spans if span for row in range(int(span[1]), int(span[2] or span[1]) + 1)]
