"""What changed between two runs, and whether it is more than noise."""

from proofglass.comparison.api import diff

__all__ = ["diff"]
