"""A layer's own key-value memories beside sparse autoencoders. docs/features.md is the manual."""

from proofglass.core.errors import require_extra

require_extra("torch", "torch", "transformers", "safetensors")

from proofglass.features.browsing import browse  # noqa: E402
from proofglass.features.comparison import compare  # noqa: E402
from proofglass.features.formats import load_dictionary, save_dictionary  # noqa: E402
from proofglass.features.steering import steer  # noqa: E402
from proofglass.features.training import train  # noqa: E402

__all__ = ["browse", "compare", "load_dictionary", "save_dictionary", "steer", "train"]
