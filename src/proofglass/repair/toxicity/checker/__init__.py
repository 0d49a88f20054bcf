"""Re-checking a repair or a study. `patch` and `counts` are independent of the method, and `replay` repeats it."""

from proofglass.core.run import Run
from proofglass.core.verification import Verifier


def check(run: Run, verifier: Verifier) -> None:
    from proofglass.repair.toxicity.checker import reopening, replay

    {"repair": replay.check_repair, "study": replay.check_study}[run.task](reopening.Reopened(run, verifier))
