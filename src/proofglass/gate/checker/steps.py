"""Holding a step's run against the plan: its command, and its requirements from their definitions."""

import re
from collections.abc import Iterator
from fnmatch import fnmatchcase

from proofglass import registry
from proofglass.core.claims import Claim, Measured, Unknown
from proofglass.core.invoking import Invocation
from proofglass.core.parameters import Parameter
from proofglass.core.run import Run
from proofglass.core.secrets import without_secrets
from proofglass.gate.inputs import REFERENCE, Requirement, Step


def is_as_planned(step: Step, run: Run) -> bool:
    """Whether the run records the step's command and options. Its own verification ties those to its settings."""
    planned = step.invocation(lambda _, text: REFERENCE.sub(r"\1", text))
    made = Invocation.recorded(run, registry.commands())
    if made is None or made.command is not planned.command:
        return False
    apart = {"out", "force"} | ({"model"} if step.patch else set()) | ({"seed"} - planned.texts.keys())
    return all(
        _spelled(planned, parameter) == _spelled(made, parameter)
        for parameter in planned.command.parameters
        if parameter.keyword not in apart
    )


def _spelled(invocation: Invocation, parameter: Parameter) -> object:
    """A path is known by its last part, since a dossier can be moved."""
    given = invocation.texts.get(parameter.keyword, [])
    if parameter.kind is bool:
        return bool(parameter.default) if given == [] else given
    texts = map(without_secrets, given if isinstance(given, list) else ())
    return [re.split(r"[/\\:=]+", text.rstrip("/\\"))[-1] if parameter.holds_path else text for text in texts]


def unmet_requirements(step: Step, run: Run) -> Iterator[str]:
    """Yield the id of each claim that misses a requirement, and each requirement that finds no claim."""
    for pattern, requirement in step.require.items():
        claims = [c for c in run.claims if c.id == pattern or ("*" in pattern and fnmatchcase(c.id, pattern))]
        yield from (claim.id for claim in claims if not _meets(claim, requirement)) if claims else [pattern]


def _meets(claim: Claim, wanted: Requirement) -> bool:
    if isinstance(claim, Unknown):
        return wanted.allow_unknown
    if wanted.status and claim.status != wanted.status:
        return False
    if wanted.equals is None and claim.value is False:
        return False
    is_certain = not isinstance(claim, Measured) or claim.interval[0] == claim.interval[1]
    if wanted.equals is not None and not (is_certain and claim.value == wanted.equals):
        return False
    if wanted.min is None and wanted.max is None:
        return True
    values = claim.interval if isinstance(claim, Measured) else claim.value
    values = values if isinstance(values, list | tuple) else [values]
    if not values or any(type(value) not in (int, float) for value in values):
        return False
    return (wanted.min is None or min(values) >= wanted.min) and (
        wanted.max is None or max(values) <= wanted.max
    )
