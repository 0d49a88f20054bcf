"""The release gate: a plan of steps with requirements on their claims, and one dossier."""

from proofglass.gate.api import init, run

__all__ = ["init", "run"]
