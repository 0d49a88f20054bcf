"""Re-checking the runs of `features`. `replay` repeats the measures, and `plain` tests what is proved."""

from proofglass.core.run import Run
from proofglass.core.verification import Verifier


def check(run: Run, verifier: Verifier) -> None:
    from proofglass.features.checker.replay import CHECKS, Replay

    CHECKS[run.task](Replay(run, verifier))
