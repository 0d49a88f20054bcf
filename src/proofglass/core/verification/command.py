"""Holding the command that a run shows against the settings and inputs that were verified."""

from collections.abc import Mapping

from proofglass.core.commands import Command
from proofglass.core.errors import some
from proofglass.core.invoking import Invocation
from proofglass.core.mirroring import unmirrored
from proofglass.core.run import Run
from proofglass.core.verification.verifier import Verifier


def check_command(run: Run, verifier: Verifier, commands: Mapping[str, Command]) -> None:
    typed = Invocation.recorded(run.command, commands)
    if typed is None:
        return
    command, excused = typed.command, run._record.unmirrored
    verifier.require(
        command.name == "demo" or all(command.can_claim(claim.id) for claim in run.claims),
        f"`{command.name}` does not make these claims.",
    )
    differing = set(unmirrored(typed, run._record)) ^ set(excused)
    verifier.require(
        not differing, f"The run and the command that it shows differ in: {some(sorted(differing))}."
    )
    given = (p for p in command.parameters if p.flag in excused and p.keyword in typed.texts)
    if names := [p.keyword.upper() if p.is_positional else p.flag for p in given]:
        verifier.note(f"This is taken on trust: what the report's command gives for {some(names)}.")
