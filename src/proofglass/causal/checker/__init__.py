"""Re-checking the runs of `causal`, with the checker's own graph search, enumeration and arithmetic."""

from proofglass.causal.checker import answers, graphs, models
from proofglass.core.run import Run
from proofglass.core.verification import Verifier


def check(run: Run, verifier: Verifier) -> None:
    {"check": graphs.check, "fit": models.check, "ask": answers.check}[run.task](run, verifier)
