"""Make a language model less toxic without training, and show what it cost. docs/toxicity.md is the manual."""

from proofglass.core.errors import require_extra

require_extra("torch", "torch", "transformers", "safetensors")

from proofglass.repair.toxicity.options import Effort  # noqa: E402
from proofglass.repair.toxicity.pipeline import detoxify  # noqa: E402
from proofglass.repair.toxicity.study_run import study  # noqa: E402

__all__ = ["Effort", "detoxify", "study"]
