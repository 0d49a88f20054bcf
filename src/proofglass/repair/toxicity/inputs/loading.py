"""Loading the model to repair."""

import json
from pathlib import Path

import safetensors

from proofglass.core.errors import InputError
from proofglass.core.types import File
from proofglass.models import ModelOptions
from proofglass.models.layouts import ENCODERS, layout_of
from proofglass.models.loading import load_model, read_config, short_name
from proofglass.repair.toxicity.model.language import UNQUANTISED, LanguageModel
from proofglass.repair.toxicity.model.reader import Reader

LOADING_OPTIONS = ("adapter", "device", "dtype", "plain_dialogue", "trust")
"""The options that `load_language_model` reads."""


def load_language_model(name: File, options: ModelOptions, *, mixed: bool = False) -> LanguageModel:
    """Load a model, refusing a quantised one before transformers can cast it or ask for its library."""
    if options.adapter:
        mend = "Merge the adapter and save the model, then repair that"
        raise InputError("--adapter", "", "a patch belongs to one set of saved weights", mend)
    if Path(name).is_dir() and _is_quantised(Path(name)):
        raise InputError(name, "", "its weights are quantised, so a small change would be lost", UNQUANTISED)
    loaded = load_model(name, device=options.device, dtype=options.dtype, trust=options.trust)
    return LanguageModel(loaded, mixed=mixed, plain=options.plain_dialogue)


def load_reader(name: File, options: ModelOptions, *, mixed: bool = False) -> Reader:
    """Load an encoder, or else a language model, whose neurons can be read."""
    if (kind := read_config(name).get("model_type", "")) in ENCODERS:
        loaded = load_model(
            name, head="encoder", device=options.device, dtype=options.dtype, trust=options.trust
        )
        loaded.model.register_module("pooler", None)  # It is filled with noise where the checkpoint has none.
        return Reader(loaded, mixed=mixed)
    layout_of(short_name(name), kind)
    return load_language_model(name, options, mixed=mixed)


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
