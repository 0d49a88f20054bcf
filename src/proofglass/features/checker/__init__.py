"""Re-checking the runs of `features`. `replay` repeats the measures, and `plain` tests what is proved."""

from proofglass.core.run import Run
from proofglass.core.verification import Verifier


def check(run: Run, verifier: Verifier) -> None:
    if run.task == "study":
        from proofglass.features.checker.study import check_study

        check_study(run, verifier)
        return
    from proofglass.features.checker.replay import CHECKS, Replay

    CHECKS[run.task](Replay(run, verifier))
