"""Re-checking the runs of `features`. Their evidence is the model's output, so all of it is replayed."""

from proofglass.core.commands import TORCH
from proofglass.core.errors import require_extra
from proofglass.core.run import Run
from proofglass.core.verification import Verifier


def check(run: Run, verifier: Verifier) -> None:
    require_extra("torch", *TORCH)
    from proofglass.features.checker.replay import CHECKS, Replay

    CHECKS[run.task](Replay(run, verifier))
