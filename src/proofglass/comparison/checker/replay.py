"""The pairing and its intervals, by the method's own code."""

from proofglass.comparison.solve import differences

__all__ = ["differences"]
