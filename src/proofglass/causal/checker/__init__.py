"""Re-checking the runs of `causal`, with the checker's own graph search, enumeration and arithmetic."""

from proofglass.causal.checker import answers, graphs, models, own
from proofglass.core.run import Run
from proofglass.core.verification import Verifier


def check(run: Run, verifier: Verifier) -> None:
    ask = own.check if "outputs" in run.inputs else answers.check
    {"check": graphs.check, "fit": models.check, "ask": ask}[run.task](run, verifier)
