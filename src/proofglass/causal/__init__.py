"""Counterfactual questions that a model can really answer."""

from proofglass.causal.asking import ask
from proofglass.causal.checking import check
from proofglass.causal.fitting import fit

__all__ = ["CausalClassifier", "ConceptExtractor", "ask", "check", "fit"]


def __getattr__(name: str) -> type:
    # scikit-learn takes longer to import than a large graph takes to check.
    if name in ("CausalClassifier", "ConceptExtractor"):
        from proofglass.causal import estimator

        return getattr(estimator, name)
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
