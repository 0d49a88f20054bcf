"""Re-checking a run. A method's checker makes the findings again, and hands them to a `Verifier`."""

from proofglass.core.verification.tally import Verification
from proofglass.core.verification.verifier import Refuted, Unavailable, Verifier, verify_with

__all__ = ["Refuted", "Unavailable", "Verification", "Verifier", "verify_with"]
