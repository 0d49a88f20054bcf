"""The layout of sparsify, and of its earlier name, EleutherAI's `sae`."""

import re
from pathlib import Path
from typing import Any

import torch
from torch import Tensor

from proofglass.core.errors import InputError
from proofglass.core.text import read_json
from proofglass.features.inputs.formats.hooks import hook_named, unknown_site, writing
from proofglass.features.inputs.formats.stored import CONFIG, ORIGIN, Keys, Weights, checked_k
from proofglass.features.model.coders import Dictionary

WEIGHTS = "sae.safetensors"
_TRAINING = ("expansion_factor", "normalize_decoder", "multi_topk")
_MODULE = re.compile(
    r"(\w+\.)*(embed_\w+|\w+_emb(ed)?|hook_\w+|wte|wpe|lm_head|ln_f|norm|final_layer_norm|(h|layers|blocks)\.\d+.*)"
)
"""A folder that is named so says what the dictionary reads. Any other name is the user's own."""


def read(file: Path) -> Dictionary:
    # With several seeds, each has a folder below the module's.
    folder = file.parent.resolve()
    hook = folder.parent if re.fullmatch(r"seed\d+", folder.name) else folder
    training = _training_config(hook.parent / "config.json")
    dictionary = _unplaced(Keys.of(file.parent / CONFIG), Weights.of(file), training)
    if not _MODULE.fullmatch(hook.name) and hook.name not in training.get("hookpoints", ()):
        return dictionary
    placed = writing(dictionary, hook_named(hook.name))
    # The library's transcoder reads its module's input, and only that of `mlp` is the layer's.
    if placed and (not placed.transcodes or placed.module == "mlp" or (folder / ORIGIN).exists()):
        return placed
    raise unknown_site(file.parent, hook.name)


def _unplaced(keys: Keys, weights: Weights, training: dict[str, Any]) -> Dictionary:
    keys.only("activation", ("topk", "groupmax"), "Use topk or groupmax")
    rule = keys.get(str, "activation", default="topk")
    if keys.get(bool, "signed"):
        keys.only("activation", ["topk"], "A signed dictionary must be top-k")
        rule = "abstopk"
    skips, transcodes = keys.get(bool, "skip_connection"), keys.get(bool, "transcode")
    if transcodes is None and (skips or training.get("transcode")):
        problem = "it is missing, though this seems to be a transcoder, which the library would not see"
        raise keys.error("transcode", problem, "Add it, as true if the dictionary reads the layer's input")

    encoder = weights.take("encoder.weight", keys.get(int, "num_latents") or None, keys.get(int, "d_in"))
    features, width = encoder.shape
    k = checked_k(keys, keys.get(int, "k"), features, groups=rule == "groupmax")
    keys.refuse_others(_TRAINING)
    bias, model = weights.take("b_dec", width), training.get("model")
    dictionary = Dictionary(
        encoder=encoder,
        encoder_bias=weights.take("encoder.bias", features) - (0 if transcodes else encoder @ bias),
        directions=weights.take("W_dec", features, width),
        bias=bias,
        reads="ff_in" if transcodes else "ff_out",
        rule=rule,
        k=k,
        skip=weights.take("W_skip", width, width) if skips else None,
        # A folder's name says little about the model in it.
        model=model if isinstance(model, str) and re.fullmatch(r"\w[\w.-]*/[\w.-]+", model) else None,
    )
    weights.refuse_others()
    return dictionary


def _training_config(path: Path) -> dict[str, Any]:
    """Return what the trainer saved beside the folders of its modules, if it is there."""
    config = read_json(path) if path.is_file() else None
    return config if isinstance(config, dict) and isinstance(config.get("hookpoints"), list) else {}


def write(dictionary: Dictionary) -> tuple[dict[str, object], dict[str, Tensor | None]]:
    if dictionary.rule not in ("topk", "groupmax"):
        raise InputError("--format", "", f"sparsify has no {dictionary.rule} dictionaries", "Use saelens")
    if dictionary.trained_centred and not dictionary.centres:
        raise InputError("--format", "", "sparsify cannot record a centred model", "Use saelens")
    if dictionary.scaling != "none" or dictionary.reads in ("ff_stream", "ff_unscaled"):
        raise InputError("--format", "", "sparsify cannot record what this dictionary reads", "Use saelens")
    encoder, skip, width = dictionary.encoder, dictionary.skip, len(dictionary.bias)
    if dictionary.centres:
        encoder, skip = encoder - encoder.mean(1, True), torch.full((width, width), 1 / width)
    transcodes = dictionary.transcodes
    config: dict[str, object] = {
        "activation": dictionary.rule,
        "k": dictionary.k,
        "num_latents": len(encoder),
        "transcode": transcodes,
        "skip_connection": skip is not None,
    }
    shift = 0 if transcodes else encoder @ dictionary.bias
    return config, {
        "encoder.weight": encoder,
        "encoder.bias": dictionary.encoder_bias + shift,
        "W_skip": skip,
    }
