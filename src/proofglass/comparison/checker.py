"""Re-checking a comparison from the two runs. Whether those are right is for their own verification."""

from proofglass.comparison.changes import compare
from proofglass.core.run import Run, load
from proofglass.core.verification import Verifier


def check(run: Run, verifier: Verifier) -> None:
    claims, table = compare(load(verifier.input("first")), load(verifier.input("second")))
    verifier.require(run.arrow("changes").equals(table), "The table of changes is not that of the two runs.")
    verifier.expect(claims)
