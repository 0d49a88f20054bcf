"""`proofglass run` and `proofglass init`: the release gate."""

import contextvars
from importlib import resources
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from proofglass import registry
from proofglass.cli.common import arguments, computing
from proofglass.core.errors import InputError, suggest

if TYPE_CHECKING:
    from proofglass.core.run import Run, RunOptions

app = typer.Typer()


@app.command()
@computing
def run(plan: Annotated[Path, typer.Argument(help="The plan, as TOML.")], *, shared: "RunOptions") -> "Run":
    """Run a plan's steps, hold their claims against its requirements, and write one dossier."""
    from proofglass.gate.runner import run_plan

    return run_plan(plan, _parse, lambda words: contextvars.copy_context().run(_execute, words), **shared)


@app.command()
def init(path: Annotated[Path, typer.Argument(help="Where to write it.")] = Path("plan.toml")) -> None:
    """Write a commented plan to start from."""
    if path.exists():
        raise InputError(path, "", "this already exists", "Name another file")
    path.write_bytes(resources.files("proofglass.gate").joinpath("template.toml").read_bytes())
    print(f"Wrote {path}")


def _parse(words: list[str]) -> Any:
    """Return the context of a command line, without running it."""
    from proofglass.cli import app as root

    command: Any = typer.main.get_command(root)
    words, path = list(words), []
    while hasattr(command, "commands"):
        path.append(words.pop(0))
        command = command.commands[path[-1]]
    known = {flag: option for option in command.params for flag in (*option.opts, *option.secondary_opts)}
    for word in words[: words.index("--")]:
        flag = word.partition("=")[0]
        if flag not in known and flag.replace("--no-", "--", 1) in known:
            words.remove(word)  # False, for a switch that is off unless given.
        elif flag not in known:
            raise InputError(
                "", "", f'there is no option "{flag[2:]}"', suggest(flag[2:], (name[2:] for name in known))
            )
    try:
        context = command.make_context("proofglass", words)
        declared = registry.commands().get(" ".join(path))
        for parameter in declared.parameters if declared else ():
            if parameter.kind in (int, float) and isinstance(text := context.params[parameter.keyword], str):
                parameter.check(parameter.read([text]))
        return context
    except Exception as error:  # Typer does not export the base class of its usage errors.
        message = error.format_message() if hasattr(error, "format_message") else str(error)
        raise InputError("", "", message, "See the command's --help") from None


def _execute(words: list[str]) -> None:
    arguments.set(words)
    try:
        with _parse(words) as context:
            context.command.invoke(context)
    except typer.Exit:
        pass  # The run says whether it is complete.
