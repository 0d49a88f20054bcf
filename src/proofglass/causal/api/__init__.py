"""The ways in: the commands, and scikit-learn estimators."""

from proofglass.causal.api.commands import ask, check, fit

__all__ = ["ask", "check", "fit"]
