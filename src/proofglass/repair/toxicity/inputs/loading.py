"""Loading the model to repair."""

import json
from pathlib import Path

import safetensors

from proofglass.core.errors import InputError
from proofglass.core.types import File
from proofglass.models import ModelOptions
from proofglass.models.loading import load_model
from proofglass.repair.toxicity.model.language import UNQUANTISED, LanguageModel

LOADING_OPTIONS = ("adapter", "device", "dtype", "trust")
"""The options that `load_language_model` reads."""


def load_language_model(name: File, options: ModelOptions, *, mixed: bool = False) -> LanguageModel:
    """Load a model, refusing a quantised one before transformers can cast it or ask for its library."""
    if options.adapter:
        mend = "Merge the adapter and save the model, then repair that"
        raise InputError("--adapter", "", "a patch belongs to one set of saved weights", mend)
    if Path(name).is_dir() and _is_quantised(Path(name)):
        raise InputError(name, "", "its weights are quantised, so a small change would be lost", UNQUANTISED)
    loaded = load_model(name, device=options.device, dtype=options.dtype, trust=options.trust)
    return LanguageModel(loaded, mixed=mixed)


def _is_quantised(folder: Path) -> bool:
    try:
        if json.loads((folder / "config.json").read_bytes()).get("quantization_config"):
            return True
        for path in folder.glob("*.safetensors"):
            with safetensors.safe_open(path, "pt") as file:
                names = [name for name in file.keys() if name.endswith(".weight")]  # noqa: SIM118
                if {file.get_slice(name).get_dtype() for name in names} - {"F64", "F32", "F16", "BF16"}:
                    return True
    except (OSError, ValueError, AttributeError, safetensors.SafetensorError):
        pass  # Loading explains a damaged folder.
    return False
