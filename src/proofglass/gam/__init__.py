"""Exact explanations of additive models."""

from proofglass.gam.loading import import_model, load_model, save_model
from proofglass.gam.model import Model
from proofglass.gam.tasks.count import count
from proofglass.gam.tasks.examine import examine
from proofglass.gam.tasks.explain import explain
from proofglass.gam.tasks.fit import fit
from proofglass.gam.tasks.plan import plan
from proofglass.gam.tasks.reasons import reasons
from proofglass.gam.tasks.recourse import recourse

__all__ = [
    "Model",
    "count",
    "examine",
    "explain",
    "fit",
    "import_model",
    "load_model",
    "plan",
    "reasons",
    "recourse",
    "save_model",
]
