"""Holding the command that a run shows against the settings that were verified."""

from collections.abc import Mapping

from proofglass.core.agreement import agree
from proofglass.core.claims import plain
from proofglass.core.commands import Command
from proofglass.core.invoking import Invocation
from proofglass.core.run import Run
from proofglass.core.verification.verifier import Verifier


def check_command(run: Run, verifier: Verifier, commands: Mapping[str, Command]) -> None:
    """Numbers, switches and choices are stored as they were given. A name may be stored as the data spells it."""
    typed = Invocation.recorded(run, commands)
    if typed is None or typed.command.name == "demo":
        return
    command = typed.command
    verifier.require(
        all(command.can_claim(claim.id) for claim in run.claims),
        f"`{command.name}` does not make these claims.",
    )
    if command.stored_as != f"{run.method} {run.task}":
        return  # It hands the work on, or takes up another run's settings.
    for parameter in command.parameters:
        is_stored = parameter.option.stored is True or parameter.keyword == "seed"
        is_plain = parameter.shape == "one" and (parameter.choices or parameter.kind in (int, float, bool))
        if is_stored and is_plain:
            given = typed.texts.get(parameter.keyword, parameter.default)
            given = parameter.read(given) if isinstance(given, list) else given
            stored: object = {"seed": run.seed, **run.settings}
            for name in parameter.path:
                stored = stored.get(name, given) if isinstance(stored, Mapping) else given
            # Where the default is None, the run stores what it chose.
            holds = given is None or agree(plain(given), stored)
            verifier.require(holds, f"The run has {parameter.flag} {stored}, and its command gives {given}.")
