"""The layout of SAELens, as its old and its new versions write it."""

import re
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple, get_args

from torch import Tensor

from proofglass.core.errors import InputError, shown, suggest
from proofglass.features.inputs.formats.hooks import KNOWN, hook_named, reading, writing
from proofglass.features.inputs.formats.saelens_settings import MODEL_LOADING, TRAINING
from proofglass.features.inputs.formats.stored import CONFIG, Keys, Weights, checked_k
from proofglass.features.model.coders import Dictionary, Rule, Scaling, Stated
from proofglass.features.model.sites import INPUTS, SITES

WEIGHTS, DENSITIES = "sae_weights.safetensors", "sparsity.safetensors"


class _Form(NamedTuple):
    rule: Rule
    transcodes: bool = False
    skips: bool = False


_WRITTEN = {
    "standard": _Form("relu"),
    "topk": _Form("topk"),
    "abstopk": _Form("abstopk"),
    "jumprelu": _Form("jumprelu"),
    "transcoder": _Form("relu", True),
    "skip_transcoder": _Form("relu", True, True),
    "jumprelu_transcoder": _Form("jumprelu", True),
    "jumprelu_skip_transcoder": _Form("jumprelu", True, True),
}
_BATCHED = ("batchtopk", "matryoshka_batchtopk")
"""Training checkpoints. Outside a batch they use the threshold that they learned, as the library exports them."""
_FORMS = {
    **_WRITTEN,
    **dict.fromkeys(("gated", *_BATCHED), _Form("jumprelu")),
    "topk_transcoder": _Form("topk", True),
    "topk_skip_transcoder": _Form("topk", True, True),
}
_FIRST_UNCENTRED = (3, 19, 4)
"""Earlier versions let TransformerLens centre what each layer writes, and did not record it."""


def read(file: Path) -> Dictionary:
    keys, weights = Keys.of(file.parent / CONFIG), Weights.of(file)
    kind, k = _architecture(keys)
    form = _FORMS[kind]
    fold = "Its factor is not in the files: fold that into the weights in SAELens, and save again"
    keys.only("normalize_activations", (False, *get_args(Scaling)), fold)
    if form.transcodes:
        keys.only("apply_b_dec_to_input", [False], "SAELens allows it in no transcoder")
    dictionary = replace(
        _from_weights(keys, weights, kind),
        scaling=keys.get(object, "normalize_activations") or "none",
        stated=_stated(keys.inner("metadata"), file.parent / DENSITIES),
    )
    weights.refuse_others()
    if form.rule in ("topk", "abstopk"):
        dictionary = replace(dictionary, k=checked_k(keys, k, len(dictionary.encoder)))
    if keys.get(bool, "apply_b_dec_to_input", default=not form.transcodes):
        shift = dictionary.encoder @ dictionary.bias
        dictionary = replace(dictionary, encoder_bias=dictionary.encoder_bias - shift)
    # Version 6 moved what describes the model into the metadata. The rest of that is free for users' notes.
    for about in (keys, keys.inner("metadata")):
        dictionary = _with_model(about, _with_hook(about, dictionary))
    shapes = ["none", "hook_z"] if dictionary.site == "attn_z" else ["none"]
    keys.only("reshape_activations", shapes, "Only a dictionary of attn.hook_z joins heads")
    keys.refuse_others(TRAINING)
    return dictionary


def _stated(metadata: Keys, densities: Path) -> Stated:
    active = metadata.number("l0")
    if active is None and densities.exists():
        weights = Weights.of(densities)
        # Each feature's share of the tokens, as a logarithm. Converted dictionaries hold a constant in its place.
        for logarithms in weights.discard("sparsity"):
            active = float((10 ** logarithms.double()).sum()) if len(logarithms.unique()) > 1 else None
    return Stated(metadata.number("explained_variance", "variance_explained"), active)


def _architecture(keys: Keys) -> tuple[str, int | None]:
    """Return the architecture and its k. Before version 6, top-k was an activation function."""
    kind = keys.get(str, "architecture", default="standard")
    if kind not in _FORMS:
        raise keys.unsupported("architecture", suggest(kind, _FORMS))
    for spelling in (spellings := ("activation_fn", "activation_fn_str")):
        allowed = {"standard": ["relu", "topk"], "topk": ["topk"], "abstopk": ["topk"]}.get(kind, ["relu"])
        keys.only(spelling, allowed, f"With the architecture {shown(kind)}, use {' or '.join(allowed)}")
    arguments = keys.inner("activation_fn_kwargs")
    signed, old_k = arguments.get(bool, "signed"), arguments.get(int, "k")
    arguments.refuse_others()
    if keys.get(str, *spellings) == "topk" and kind == "standard":
        kind = "topk"
    k = keys.get(object if kind in _BATCHED else int, "k", default=old_k)
    if old_k not in (None, k):
        raise keys.error("k", 'it contradicts "activation_fn_kwargs"', "Keep the one that is right")
    return "abstopk" if signed and kind == "topk" else kind, k


def _from_weights(keys: Keys, weights: Weights, kind: str) -> Dictionary:
    form = _FORMS[kind]
    encoder = weights.take("W_enc", keys.get(int, "d_in"), keys.get(int, "d_sae")).T.contiguous()
    features, width = encoder.shape
    out = keys.get(int, "d_out", default=width)
    directions, threshold = weights.take("W_dec", features, out), None
    encoder_bias = weights.take("b_mag" if kind == "gated" else "b_enc", features)
    if kind == "gated":
        # The gate and the magnitude share a direction, so the gate is a threshold on the magnitude.
        scale = weights.take("r_mag", features).exp()
        encoder, threshold = encoder * scale[:, None], encoder_bias - scale * weights.take("b_gate", features)
    elif kind in _BATCHED:
        threshold = weights.take("topk_threshold").repeat(features)
    elif form.rule == "jumprelu" and weights.has("log_threshold"):
        threshold = weights.take("log_threshold", features).exp()
    elif form.rule == "jumprelu":
        threshold = weights.take("threshold", features)
    if keys.get(bool, "rescale_acts_by_decoder_norm"):
        if form.rule not in ("topk", "abstopk") and kind not in _BATCHED:
            raise keys.unsupported("rescale_acts_by_decoder_norm", "Only top-k architectures have it")
        lengths = directions.norm(dim=1, keepdim=True).clamp(min=1e-12)
        encoder, encoder_bias, directions = (
            encoder * lengths,
            encoder_bias * lengths[:, 0],
            directions / lengths,
        )
    return Dictionary(
        encoder=encoder,
        encoder_bias=encoder_bias,
        directions=_finetuned(keys, weights, directions),
        bias=weights.take("b_dec", out),
        reads="ff_in" if form.transcodes else "ff_out",
        rule=form.rule,
        threshold=threshold,
        skip=weights.take("W_skip", out, width) if form.skips else None,
    )


def _finetuned(keys: Keys, weights: Weights, directions: Tensor) -> Tensor:
    """Apply the factor for each feature that old versions learned in a second stage of training."""
    wanted = keys.get(bool, "finetuning_scaling_factor")
    name = next(filter(weights.has, ("scaling_factor", "finetuning_scaling_factor")), None)
    if name is None:
        if wanted:
            raise keys.error("finetuning_scaling_factor", "the weights hold no such factor", "Save it again")
        return directions
    factors = weights.take(name, len(directions))
    if wanted is False and (factors != 1).any():
        problem = f"it is false, but the tensor {shown(name)} is not all ones"
        raise keys.error("finetuning_scaling_factor", problem, "Set it to true, or save the dictionary again")
    return directions * factors[:, None]


def _with_hook(keys: Keys, dictionary: Dictionary) -> Dictionary:
    """Add the layer and the site that the settings name, and refuse any other place in the model."""
    for key in ("hook_head_index", "hook_point_head_index", "hook_head_index_out"):
        keys.only(key, (), "Use a dictionary of all the heads together")
    layers = {dictionary.layer, keys.get(int, "hook_layer", "hook_point_layer")}
    # The module's name goes last and so decides: some versions call the norm's output `hook_mlp_in`.
    for key in ("hook_name", "hook_point", "hf_hook_name", "hook_name_out", "hf_hook_name_out"):
        if name := keys.get(str, key):
            place = reading if dictionary.transcodes and not key.endswith("_out") else writing
            placed = place(dictionary, hook_named(name))
            if placed is None:
                raise keys.unsupported(key, KNOWN)
            if dictionary.site not in (None, placed.site):
                raise keys.error(key, "it contradicts another hook", "Keep the one that is right")
            dictionary = placed
            layers.add(placed.layer)
    if len(named := sorted(layer for layer in layers if layer is not None)) > 1:
        problem = f"the settings name the layers {' and '.join(map(str, named))}"
        raise keys.error("hook_name", problem, "Use a dictionary that reads and writes one layer")
    return replace(dictionary, layer=next(iter(named), None))


def _with_model(keys: Keys, dictionary: Dictionary) -> Dictionary:
    """Add the model's name, and what TransformerLens did to its activations."""
    keys.inner("model_kwargs").refuse_others()
    loading = keys.inner("model_from_pretrained_kwargs")
    loading.only("revision", ["main"], "Save that revision of the model to a folder, and delete this key")
    unprocessed = "Use a dictionary that was trained on the unprocessed model"
    if dictionary.transcodes:
        loading.only("center_writing_weights", [False], unprocessed)
    if dictionary.reads == "ff_in":
        loading.only("fold_ln", [False], unprocessed)
    if dictionary.reads == "attn_z":
        loading.only("fold_value_biases", [False], unprocessed)
    centres = loading.get(bool, "center_writing_weights")
    loading.refuse_others({*MODEL_LOADING, "fold_ln"})
    version = tuple(map(int, re.findall(r"\d+", keys.get(str, "sae_lens_training_version", default=""))))
    is_hooked = keys.get(str, "model_class_name") in (None, "HookedTransformer")
    is_early = () < version < _FIRST_UNCENTRED or bool(keys.get(str, "hook_point"))
    unrecorded = centres is None and is_hooked and is_early
    if dictionary.transcodes or dictionary.reads == "attn_z":  # Neither reads what is written to the stream.
        centres = unrecorded = False
    return replace(
        dictionary,
        model=keys.get(str, "model_name", default=dictionary.model),
        centres=dictionary.centres or bool(centres),
        trained_centred=dictionary.trained_centred or bool(centres) or unrecorded,
    )


def write(dictionary: Dictionary) -> tuple[dict[str, object], dict[str, Tensor | None]]:
    form = _Form(dictionary.rule, dictionary.transcodes, dictionary.skip is not None)
    kind = next((kind for kind, known in _WRITTEN.items() if known == form), None)
    if kind is None:
        raise InputError("--format", "", "this kind of dictionary is not written for SAELens", "Use sparsify")
    about: dict[str, object] = {
        "model_name": dictionary.model,
        "sae_lens_version": "6.0.0",
        "prepend_bos": True,
    }
    if dictionary.layer is not None:
        block = f"blocks.{dictionary.layer}"
        if form.transcodes:
            about["hook_name"] = f"{block}.{INPUTS[dictionary.reads].hook}"
            about["hook_name_out"] = f"{block}.hook_mlp_out"
        elif dictionary.site:
            about["hook_name"] = f"{block}.{SITES[dictionary.site].hook}"
    elif dictionary.reads in ("ff_stream", "ff_unscaled"):
        raise InputError(
            "--format", "", "its input cannot be named without a layer", "Keep the publisher's folders"
        )
    if dictionary.trained_centred:
        about["model_from_pretrained_kwargs"] = {"center_writing_weights": True}
    config = {
        "architecture": kind,
        "d_sae": len(dictionary.encoder),
        "dtype": "float32",
        "apply_b_dec_to_input": False,
        "normalize_activations": dictionary.scaling,
        **({"reshape_activations": "hook_z"} if "hook_z" in str(about.get("hook_name")) else {}),
        "metadata": about,
        **({"k": dictionary.k} if form.rule in ("topk", "abstopk") else {}),
        **({"d_out": len(dictionary.bias)} if form.transcodes else {}),
    }
    return config, {
        "W_enc": dictionary.encoder.T,
        "b_enc": dictionary.encoder_bias,
        "threshold": dictionary.threshold,
        "W_skip": dictionary.skip,
    }
