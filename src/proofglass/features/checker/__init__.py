"""Re-checking the runs of `features`. Their evidence is the model's output, so all of it is replayed."""

from proofglass.core.run import Run
from proofglass.core.verification import Verifier


def check(run: Run, verifier: Verifier) -> None:
    from proofglass.features.checker.replay import CHECKS, Replay

    CHECKS[run.task](Replay(run, verifier))
