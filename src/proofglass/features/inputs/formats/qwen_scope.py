"""The layout of Qwen Scope: a top-k autoencoder of the residual stream in one file for each layer."""

import os
import re
from pathlib import Path

from proofglass.core.errors import InputError
from proofglass.features.inputs.formats.hooks import KNOWN
from proofglass.features.inputs.formats.stored import Keys, Weights, checked_k
from proofglass.features.model.coders import Dictionary

WEIGHTS, CONFIG = "layer*.sae.pt", "config.json"


def read(file: Path) -> Dictionary:
    """The settings beside the file give k and the model, and so does the repository's name."""
    layer = re.fullmatch(r"layer(\d+)\.sae\.pt", file.name)
    release = re.match(r".*SAE-Res-([^/\\]+)-W\d+K-L0_(\d+)", os.path.abspath(file))
    config = file.parent / CONFIG
    if not layer or not (release or config.exists()):
        mend = f"Keep the publisher's name, such as layer5.sae.pt, and download {CONFIG} into the same folder"
        raise InputError(file, "", "nothing says which layer it is for, or how many features it keeps", mend)
    keys, weights = Keys.of(config) if config.exists() else Keys(config, {}), Weights.of(file)
    keys.only("model_type", ["topk_sae"], "Qwen Scope has topk_sae alone")
    keys.only("hook_point", ["resid_post"], KNOWN)
    encoder = weights.take("W_enc", keys.get(int, "d_sae"), keys.get(int, "d_model"))
    features, width = encoder.shape
    dictionary = Dictionary(
        encoder=encoder,
        encoder_bias=weights.take("b_enc", features),
        directions=weights.take("W_dec", width, features).T.contiguous(),
        bias=weights.take("b_dec", width),
        reads="hidden",
        site="resid_post",
        k=checked_k(keys, keys.get(int, "k", default=int(release[2]) if release else None), features),
        layer=int(layer[1]),
        model=keys.get(str, "base_model", default=f"Qwen/{release[1]}" if release else None),
    )
    keys.refuse_others(["num_layers", "dtype"])
    weights.refuse_others()
    return dictionary
