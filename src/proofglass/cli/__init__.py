"""The `proofglass` command. Nothing here imports a numerical library until a command runs."""

import contextlib
import io
import sys
import traceback
from collections.abc import Sequence
from typing import Annotated

import typer

from proofglass import registry
from proofglass.cli import runs
from proofglass.cli.common import Exit, arguments
from proofglass.cli.declared import as_callback
from proofglass.cli.native_exit import native_exit_is_a_fault
from proofglass.core.errors import (
    InputError,
    MissingExtraError,
    WorkerLost,
    naming_flags,
    printable,
    ran_out_of_memory,
)
from proofglass.core.secrets import without_secrets

app = typer.Typer(no_args_is_help=True, add_completion=False, pretty_exceptions_enable=False)
app.add_typer(runs.app)
_groups = {"": app}
for _command in registry.commands().values():
    _name, _, _last = _command.name.rpartition(" ")
    if _name not in _groups:
        _groups[_name] = typer.Typer(no_args_is_help=True, help=registry.about(_command))
        app.add_typer(_groups[_name], name=_name)
    _groups[_name].command(_last, help=_command.help)(as_callback(_command))


def _show_version(asked: bool) -> None:
    if asked:
        from importlib.metadata import version

        print(f"proofglass {version('proofglass')}")
        raise typer.Exit


@app.callback()
def _root(
    version: Annotated[
        bool, typer.Option("--version", callback=_show_version, is_eager=True, help="Show the version.")
    ] = False,
) -> None:
    """Explain, audit and repair models. Every result is proved, measured or openly unknown."""


def main(argv: Sequence[str] | None = None) -> None:
    """Run the command line, and exit with the status that the manual documents."""
    if argv is None:
        if isinstance(sys.stdout, io.TextIOWrapper):
            # A name in the data must not cost the summary on a terminal that lacks its letters.
            sys.stdout.reconfigure(errors="backslashreplace")
        with native_exit_is_a_fault():
            _run(sys.argv[1:])
    else:
        _run(list(argv))


def _run(given: list[str]) -> None:
    arguments.set(given)
    try:
        with naming_flags():
            app(given, prog_name="proofglass")
    except Exception as error:
        status = Exit.FAULT
        # An error that escaped from here, for want of memory, would exit with 1, as a failed gate does.
        with contextlib.suppress(MemoryError), naming_flags():
            status, message = _explain(error)
            print(f"Error: {printable(without_secrets(message))}", file=sys.stderr)
        raise SystemExit(status) from None


def _explain(error: Exception) -> tuple[Exit, str]:
    if ran_out_of_memory(error):
        return (
            Exit.FAULT,
            "the machine or its GPU ran out of memory. Free some, or use a smaller input or fewer workers.",
        )
    if isinstance(error, WorkerLost):
        return Exit.FAULT, str(error)
    if isinstance(error, InputError | MissingExtraError):
        return Exit.BAD_INPUT, str(error)
    if isinstance(error, OSError):
        where = f"{error.filename}: " if error.filename else ""
        return Exit.BAD_INPUT, f"{where}{error.strerror or error}. Mend that and run the command again."
    print(without_secrets("".join(traceback.format_exception(error))), file=sys.stderr)
    return Exit.FAULT, "this is a fault in proofglass. Please report it with the lines above."
