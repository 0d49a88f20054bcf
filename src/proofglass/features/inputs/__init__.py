"""Reading the user's texts, dictionaries and model."""

from proofglass.core.commands import TORCH
from proofglass.core.errors import require_extra

require_extra("torch", *TORCH)
