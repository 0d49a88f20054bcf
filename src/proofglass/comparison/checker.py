"""Re-checking a comparison from the two runs. Whether those are right is for their own verification."""

from proofglass.comparison.findings import of_runs
from proofglass.core.run import Run, load
from proofglass.core.verification import Verifier


def check(run: Run, verifier: Verifier) -> None:
    verifier.compare(of_runs(load(verifier.input("first")), load(verifier.input("second"))))
