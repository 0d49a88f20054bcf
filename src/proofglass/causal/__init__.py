"""Counterfactual questions that a model can really answer."""

from typing import TYPE_CHECKING

from proofglass.causal.api import ask, check, fit
from proofglass.core.lazy import lazy_names

if TYPE_CHECKING:
    from proofglass.causal.api.estimator import CausalClassifier, ConceptExtractor
else:
    __getattr__ = lazy_names(__name__, {"api.estimator": "CausalClassifier ConceptExtractor"})

__all__ = ["CausalClassifier", "ConceptExtractor", "ask", "check", "fit"]
