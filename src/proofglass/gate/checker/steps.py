"""Holding a step's run against the plan: its command, and its requirements from their definitions."""

from collections.abc import Iterator

from proofglass import registry
from proofglass.comparison.releases import NEWLY
from proofglass.core.claims import Claim, Measured, Unknown
from proofglass.core.invoking import Invocation
from proofglass.core.mirroring import parts_of
from proofglass.core.names import split_pairs
from proofglass.core.parameters import Parameter
from proofglass.core.run import Run
from proofglass.core.secrets import without_secrets
from proofglass.gate.findings.verdicts import change_since, required_claims
from proofglass.gate.inputs import CASE, REFERENCE, Requirement, Step, as_held
from proofglass.gate.model import NO_WORSE, Releases


def is_as_planned(step: Step, run: Run) -> bool:
    """Whether the run records the step's command and options. Its own verification ties those to its settings."""
    planned = step.invocation(lambda _, text: REFERENCE.sub(r"\1", text))
    made = Invocation.recorded(run.command, registry.commands())
    if made is None or made.command is not planned.command:
        return False
    apart = {"out", "force"} | ({"model"} if step.patch else set()) | ({"seed"} - planned.texts.keys())
    return split_pairs("--read", planned.read).items() <= run._record.reading.items() and all(
        _is_alike(parameter, planned.texts.get(parameter.keyword), made.texts.get(parameter.keyword))
        for parameter in planned.command.parameters
        if parameter.keyword not in apart
    )


def _is_alike(parameter: Parameter, planned: bool | list[str] | None, made: bool | list[str] | None) -> bool:
    if parameter.kind is bool:
        return len({bool(parameter.default) if state is None else state for state in (planned, made)}) == 1
    ours, theirs = (
        list(map(without_secrets, texts)) if isinstance(texts, list) else [] for texts in (planned, made)
    )
    if parameter.keyword == CASE:
        return len(ours) == len(theirs)
    if parameter.holds_path:
        return len(ours) == len(theirs) and all(map(_leads_to, ours, theirs))
    return ours == theirs


def _leads_to(planned: str, made: str) -> bool:
    """The run's path has the plan's own folder in it, before the planned parts or between them."""
    wanted, found = parts_of(planned), parts_of(made)
    rest = iter(found)
    return not wanted or (wanted[-1] == found[-1] and all(part in rest for part in wanted))


def unmet_requirements(step: Step, releases: Releases) -> Iterator[str]:
    """Yield the id of each claim that misses a requirement, and each requirement that finds no claim."""
    step, is_first = as_held(step, releases.run), releases.why_not == "first release"
    for pattern, wanted in step.require.items():
        claims = required_claims(step, pattern, releases)
        if not claims and not (is_first and pattern in NEWLY and releases.run.method == "gam"):
            yield pattern
        yield from (claim.id for claim in claims if not _meets(claim, wanted))
        for claim in claims if wanted.no_worse and not is_first else ():
            if not (isinstance(claim, Unknown) or _is_no_worse(step, pattern, claim, releases)):
                yield claim.id + NO_WORSE


def _is_no_worse(step: Step, pattern: str, claim: Claim, releases: Releases) -> bool:
    if releases.earlier is None:
        return False
    shift, wanted = change_since(releases, claim), step.require[pattern]
    if isinstance(shift, Unknown):
        return wanted.allow_unknown
    ends = shift.interval if isinstance(shift, Measured) else [shift.value]
    losses = ends if step.direction(pattern) == "lower" else [-end for end in ends]
    return max(losses) <= wanted.margin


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
