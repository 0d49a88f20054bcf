"""The layout of dictionary_learning, in which SAEBench's dictionaries are published."""

import os
import re
from dataclasses import replace
from pathlib import Path

from proofglass.core.errors import suggest
from proofglass.features.inputs.formats.hooks import KNOWN, Hook, hook_named, writing
from proofglass.features.inputs.formats.stored import Keys, Weights, checked_k
from proofglass.features.model.coders import Dictionary, Rule, Stated

WEIGHTS, CONFIG, SCORES = "ae.pt", "config.json", "eval_results.json"
_BATCHED = ("BatchTopKSAE", "MatryoshkaBatchTopKSAE")
"""Outside a batch, these use the one threshold that they learned."""
_RULES: dict[str, Rule] = {
    "AutoEncoder": "relu",
    "AutoEncoderNew": "relu",
    "AutoEncoderTopK": "topk",
    **dict.fromkeys(("GatedAutoEncoder", "JumpReluAutoEncoder", *_BATCHED), "jumprelu"),
}
_UNSHIFTED = ("AutoEncoderNew", "JumpReluAutoEncoder")
_SUBMODULE = re.compile(r"(resid(?:_post)?|mlp(?:_out)?|attn(?:_out)?)(?:_layer)?_(\d+)")


def read(file: Path) -> Dictionary:
    """The class and the tensors decide the arithmetic. The trainer's other settings are only its record."""
    keys = Keys.of(file.parent / CONFIG)
    trainer = keys.inner("trainer")
    keys.inner("buffer").only("io", ["out"], "Use a dictionary of a module's output")
    keys.refuse_others()
    if (kind := trainer.need(str, "dict_class")) not in _RULES:
        raise trainer.unsupported("dict_class", suggest(kind, _RULES))
    dictionary = _from_weights(trainer, Weights.of(file), kind)
    scores = Keys.of(file.parent / SCORES) if (file.parent / SCORES).exists() else Keys(file, {})
    active = scores.number("l0") or (trainer.number("k") if kind in _BATCHED else None)
    return replace(
        _placed(trainer, dictionary, file),
        model=trainer.get(str, "lm_name"),
        stated=Stated(scores.number("frac_variance_explained"), active),
    )


def _from_weights(trainer: Keys, weights: Weights, kind: str) -> Dictionary:
    features, width = trainer.get(int, "dict_size"), trainer.get(int, "activation_dim")
    if weights.has("W_enc"):
        encoder = weights.take("W_enc", width, features).T.contiguous()
        directions = weights.take("W_dec", *encoder.shape)
    else:
        encoder = weights.take("encoder.weight", features, width)
        directions = weights.take("decoder.weight", *encoder.T.shape).T.contiguous()
    features, width = encoder.shape
    bias = weights.take(weights.spelled("b_dec", "bias", "decoder_bias", "decoder.bias"), width)
    encoder_bias = weights.take(weights.spelled("encoder.bias", "b_enc", "mag_bias"), features)
    threshold, k = None, 0
    if kind == "GatedAutoEncoder":
        # The gate and the magnitude share a direction, so the gate is a threshold on the magnitude.
        scale = weights.take("r_mag", features).exp()
        encoder, threshold = (
            encoder * scale[:, None],
            encoder_bias - scale * weights.take("gate_bias", features),
        )
    elif kind == "JumpReluAutoEncoder":
        threshold = weights.take("threshold", features)
    elif kind in _BATCHED:
        threshold = weights.take("threshold").repeat(features)
        weights.discard("k", "group_sizes")
    elif kind == "AutoEncoderTopK":
        k = checked_k(trainer, trainer.get(int, "k"), features)
        if any(stored.tolist() != k for stored in weights.discard("k")):
            raise trainer.error("k", f"it contradicts {WEIGHTS}", "Use the files of one training run")
        weights.discard("threshold")
    weights.refuse_others()
    return Dictionary(
        encoder=encoder,
        encoder_bias=encoder_bias - (0 if kind in _UNSHIFTED else encoder @ bias),
        directions=directions,
        bias=bias,
        rule=_RULES[kind],
        k=k,
        threshold=threshold,
    )


def _placed(trainer: Keys, dictionary: Dictionary, file: Path) -> Dictionary:
    """Early versions record no submodule, and their publishers name it in the folder above the trainer's."""
    layer, above = trainer.get(int, "layer"), Path(os.path.abspath(file)).parents[1].name
    name = trainer.get(str, "submodule_name", default=above if _SUBMODULE.fullmatch(above) else None)
    if name is None:
        return replace(dictionary, layer=layer)
    hook = hook_named(name)
    if match := _SUBMODULE.fullmatch(name):
        module = match[1].partition("_")[0]
        hook = (
            Hook(int(match[2]), "hidden") if module == "resid" else hook_named(f"layers.{match[2]}.{module}")
        )
    if not (placed := writing(dictionary, hook)):
        raise trainer.unsupported("submodule_name", KNOWN)
    if layer not in (None, placed.layer):
        raise trainer.error("layer", f"it contradicts {name}", "Keep the one that is right")
    return placed
