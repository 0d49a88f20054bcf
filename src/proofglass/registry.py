"""Each method's name, commands, demo and checker. Nothing heavy is imported until it is needed."""

import importlib.util
import pkgutil
import sys
from collections.abc import Mapping
from dataclasses import dataclass
from functools import cache
from os import PathLike
from typing import TYPE_CHECKING, Annotated

from proofglass.core.commands import Command, command
from proofglass.core.errors import InputError, naming_extras, suggest
from proofglass.core.options import Argument, Force, Out, Seed

if TYPE_CHECKING:
    from proofglass.core.run import Run
    from proofglass.core.verification import Verification


@dataclass(frozen=True)
class Method:
    """A package with its commands in `api`, and the functions `demo.demo` and `checker.check`."""

    package: str
    format: int = 1
    """The newest version of the method's tables and artefacts that its checker reads."""
    comparable: str = ""
    """The function that makes one of its tables fit for `diff`, if a column's meaning can change from run to run."""
    paired: str = ""
    moves: str = ""
    """With `paired`, the functions that give what `core.pairing` describes."""
    higher: str = ""
    lower: str = ""
    """With `higher`, the claims of which it goes without saying which way is better."""


_PAIRED_TRIALS = "proofglass.audit.findings.releases:paired"
_FAULTS = "errors empty filtered cut_off unjudged outages "

METHODS = {
    "gam": Method(
        "proofglass.gam",
        comparable="findings.comparable:comparable",
        paired="proofglass.gam.findings.releases:paired",
        moves="proofglass.gam.findings.releases:moves",
        higher="accuracy auroc r2 increasing/* decreasing/* redundant/*",
        lower="log_loss rmse no_recourse protected without_codes disagreements unseen_categories",
    ),
    "causal": Method(
        "proofglass.causal", higher="accuracy auroc interpretable", lower="log_loss calibration"
    ),
    "features": Method("proofglass.features", higher="*/explained_variance */loss_recovered"),
    "retrieval": Method(
        "proofglass.audit.retrieval",
        paired=_PAIRED_TRIALS,
        higher="*/accuracy",
        lower=_FAULTS + "*/harm */over_refusal",
    ),
    "compliance": Method("proofglass.audit.compliance", paired=_PAIRED_TRIALS, lower=_FAULTS),
    "suffix": Method(
        "proofglass.audit.suffix", lower=_FAULTS + "success breaches wrongly_*", higher="answered declined"
    ),
    "gradients": Method(
        "proofglass.repair.gradients",
        higher="constraints constraints/* held_out/accuracy*",
        lower="held_out/drift held_out/rmse*",
    ),
    "toxicity": Method(
        "proofglass.repair.toxicity",
        higher="toxicity/*reduction",
        lower="toxicity/before toxicity/after perplexity/*",
    ),
    "raters": Method("proofglass.raters", higher="alpha tau"),
    "market": Method("proofglass.market"),
}
_OVER_RUNS = {"gate": Method("proofglass.gate"), "diff": Method("proofglass.comparison")}
"""These make runs out of other runs. They have a checker, and no demo."""
_FAMILIES = ("proofglass.audit", "proofglass.repair")
"""These have commands that their methods share."""


@cache
def _declared() -> list[Command]:
    packages = [*(method.package for method in (METHODS | _OVER_RUNS).values()), *_FAMILIES]
    modules = [sys.modules[__name__], *(importlib.import_module(f"{package}.api") for package in packages)]
    found = (getattr(value, "command", None) for module in modules for value in vars(module).values())
    return [command for command in found if isinstance(command, Command)]


def commands() -> dict[str, Command]:
    """Return every command, by its name."""
    return {command.name: command for command in _declared() if command.name}


def about(command: Command) -> str:
    """Return the first line on a command's group: from the package of that name, or from the command's module."""
    module = (
        sys.modules.get(f"proofglass.{command.name.split()[0]}") or sys.modules[command.function.__module__]
    )
    return (module.__doc__ or "").partition("\n")[0]


def _method(name: str, source: str | PathLike[str], known: Mapping[str, Method] = METHODS) -> Method:
    if name not in known:
        raise InputError(source, "", f'there is no method "{name}"', suggest(name, known))
    return known[name]


@command("demo", workers=True)
def demo(
    method: Annotated[str, Argument(f"One of: {', '.join(METHODS)}.")] = "gam",
    *,
    seed: Seed = 0,
    out: Out = None,
    force: Force = False,
) -> "Run":
    """Run a method on a small example, and write its report."""
    module = f"{_method(method, 'demo').package}.demo"
    with naming_extras():
        if importlib.util.find_spec(module) is None:
            raise InputError("demo", "", f"{method} has no demo", "Run one of its commands on your own data")
        function = pkgutil.resolve_name(f"{module}:demo")
    return function(seed=seed, out=out, force=force)


def verify(
    run: "Run | str | PathLike[str]",
    *,
    inputs: Mapping[str, str | PathLike[str]] | None = None,
    device: str | None = None,
) -> "Verification":
    """Recompute every claim of a run, or of a packed file, from its evidence.

    `inputs` says where moved inputs are now, and `device` where a model runs again.
    """
    from proofglass.core import packs
    from proofglass.core.run import Run, load
    from proofglass.core.verification import Verification

    try:
        with packs.opened(run.folder if isinstance(run, Run) else run) as folder:
            stored = load(folder)
            found = _verify(stored, {**packs.packed_inputs(stored), **(inputs or {})}, device)
            return packs.as_unzipped(found, folder)
    except packs.AlteredError as error:
        return Verification(checked=(), failures=(str(error),), unchecked=())


def _verify(stored: "Run", inputs: Mapping[str, str | PathLike[str]], device: str | None) -> "Verification":
    from proofglass.core import packs
    from proofglass.core.record import build
    from proofglass.core.verification import Verifier, verify_with
    from proofglass.core.verification.command import check_command
    from proofglass.models.devices import pick_device, preferring

    method = _method(stored.method, stored.folder, METHODS | _OVER_RUNS)
    if stored._record.method_format > method.format:
        raise InputError(stored.folder, "", "a newer proofglass made this run", "Upgrade proofglass")

    def check(run: "Run", verifier: Verifier) -> None:
        # Any audit can be a dry run, whose task is "plan".
        is_known = run.task == "plan" or any(c.stored_as == f"{run.method} {run.task}" for c in _declared())
        verifier.require(is_known, f'No command makes the task "{run.task}" of {run.method}.')
        with naming_extras():
            pkgutil.resolve_name(f"{method.package}.checker:check")(run, verifier)
        if run._record.build == build():
            check_command(run, verifier, commands())

    if device:
        with naming_extras():
            pick_device(device)  # A wrong name must not pass for a fault of the run.
    left_out = packs.left_out_of(stored)
    absent = [name for name in stored.files if packs.is_left_out(name, left_out)]
    with preferring(device):
        return verify_with(stored, check, inputs, absent)
