"""Counterfactual questions that a model can really answer."""

from typing import TYPE_CHECKING

from proofglass.causal.api import ask, check, fit
from proofglass.core.lazy import lazy_names

if TYPE_CHECKING:
    from proofglass.causal.api.estimator import CausalClassifier, ConceptExtractor
    from proofglass.causal.inputs.own import Bottleneck
else:
    __getattr__ = lazy_names(
        __name__, {"api.estimator": "CausalClassifier ConceptExtractor", "inputs.own": "Bottleneck"}
    )

__all__ = ["Bottleneck", "CausalClassifier", "ConceptExtractor", "ask", "check", "fit"]
