"""Make a language model less toxic without training, and show what it cost."""

from proofglass.repair.toxicity.api import detoxify, study
from proofglass.repair.toxicity.options import Effort

__all__ = ["Effort", "detoxify", "study"]
