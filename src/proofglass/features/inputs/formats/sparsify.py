"""The layout of sparsify, and of its earlier name, EleutherAI's `sae`."""

import re
from pathlib import Path

import torch
from torch import Tensor

from proofglass.core.errors import InputError
from proofglass.core.text import read_json
from proofglass.features.inputs.formats.stored import (
    ORIGIN,
    Keys,
    Weights,
    checked_k,
    module_of,
    not_feed_forward,
)
from proofglass.features.model.coders import Dictionary

WEIGHTS = "sae.safetensors"
_TRAINING = ("expansion_factor", "normalize_decoder", "multi_topk")
_OUTSIDE_THE_BLOCKS = re.compile(
    r"(\w+\.)*(embed_(tokens|in|out)|wte|wpe|lm_head|ln_f|norm|final_layer_norm)"
)


def read(keys: Keys, weights: Weights) -> Dictionary:
    # With several seeds, each has a folder below the module's.
    folder = keys.folder.resolve()
    hook = folder.parent if re.fullmatch(r"seed\d+", folder.name) else folder
    training = _training_config(hook.parent / "config.json")
    if _OUTSIDE_THE_BLOCKS.fullmatch(hook.name):
        raise not_feed_forward(keys.folder, hook.name)
    layer, module = module_of(keys.folder, hook.name) or (None, None)

    keys.only("activation", ("topk", "groupmax"), "Use topk or groupmax")
    rule = keys.get(str, "activation", default="topk")
    if keys.get(bool, "signed"):
        keys.only("activation", ["topk"], "A signed dictionary must be top-k")
        rule = "abstopk"
    skips, transcodes = keys.get(bool, "skip_connection"), keys.get(bool, "transcode")
    if transcodes is None and (skips or training.get("transcode")):
        problem = "it is missing, though this seems to be a transcoder, which the library would not see"
        raise keys.error("transcode", problem, "Add it, as true if the dictionary reads the layer's input")
    if transcodes and module not in (None, "mlp") and not (folder / ORIGIN).exists():
        raise not_feed_forward(keys.folder, hook.name)

    encoder = weights.take("encoder.weight", keys.get(int, "num_latents") or None, keys.get(int, "d_in"))
    features, width = encoder.shape
    k = checked_k(keys, keys.get(int, "k"), features, groups=rule == "groupmax")
    keys.refuse_others(_TRAINING)
    bias, model = weights.take("b_dec", width), training.get("model")
    return Dictionary(
        encoder=encoder,
        encoder_bias=weights.take("encoder.bias", features) - (0 if transcodes else encoder @ bias),
        directions=weights.take("W_dec", features, width),
        bias=bias,
        reads="ff_in" if transcodes else "ff_out",
        rule=rule,
        k=k,
        skip=weights.take("W_skip", width, width) if skips else None,
        layer=layer,
        module=module,
        # A folder's name says little about the model in it.
        model=model if isinstance(model, str) and re.fullmatch(r"\w[\w.-]*/[\w.-]+", model) else None,
    )


def _training_config(path: Path) -> dict[str, object]:
    """Return what the trainer saved beside the folders of its modules, if it is there."""
    config = read_json(path) if path.is_file() else None
    return config if isinstance(config, dict) and "hookpoints" in config else {}


def write(dictionary: Dictionary) -> tuple[dict[str, object], dict[str, Tensor | None]]:
    if dictionary.rule not in ("topk", "groupmax"):
        raise InputError("--format", "", f"sparsify has no {dictionary.rule} dictionaries", "Use saelens")
    if dictionary.trained_centred and not dictionary.centres:
        raise InputError("--format", "", "sparsify cannot record a centred model", "Use saelens")
    encoder, skip, width = dictionary.encoder, dictionary.skip, len(dictionary.bias)
    if dictionary.centres:
        encoder, skip = encoder - encoder.mean(1, True), torch.full((width, width), 1 / width)
    transcodes = dictionary.reads == "ff_in"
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
