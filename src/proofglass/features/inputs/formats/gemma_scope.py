"""The two layouts of Gemma Scope. Both are JumpReLU, and neither subtracts a bias from its input."""

import os
import re
from dataclasses import replace
from pathlib import Path

from proofglass.core.errors import InputError
from proofglass.features.inputs.formats.hooks import KNOWN, hook_named, reading, unknown_site, writing
from proofglass.features.inputs.formats.stored import Keys, Weights
from proofglass.features.model.coders import Dictionary, Stated
from proofglass.features.model.sites import SITES
from proofglass.features.options import SiteName

ARRAYS, TENSORS, CONFIG = "params.npz", "params.safetensors", "config.json"
_SKIP = "affine_skip_connection"
_FIRST_SITES: dict[str, SiteName] = {"res": "resid_post", "mlp": "ff_out", "att": "attn_z"}
_SECOND_SITES: dict[str, SiteName] = {"resid_post": "resid_post", "mlp_out": "ff_out", "attn_out": "attn_z"}


def read_first(file: Path) -> Dictionary:
    """Read Gemma Scope for Gemma 2, where only the path says what a dictionary is for."""
    dictionary, path = _jumprelu(Weights.of(file)), Path(os.path.abspath(file)).as_posix()
    if re.search(r"/embedding/width_", path):
        raise unknown_site(file.parent, "embedding")
    layer = _last(r"[/_]layer_(\d+)[/_]", path)
    active = _last(r"/average_l0_(\d+)/", path)
    dictionary = replace(
        dictionary,
        layer=int(layer[1]) if layer else None,
        stated=Stated(active=int(active[1]) if active else None),
    )
    if not (release := _last(r"gemma-scope-(\d+b)-(pt|it)-(res|mlp|att|transcoders)\b", path)):
        return dictionary
    dictionary = replace(
        dictionary, model=f"google/gemma-2-{release[1]}{'-it' if release[2] == 'it' else ''}"
    )
    if release[3] == "transcoders":
        # The publisher folded the norm's gain into the feed-forward layer before training.
        return replace(dictionary, reads="ff_unscaled", site="ff_out")
    return _at(dictionary, _FIRST_SITES[release[3]])


def read_second(file: Path) -> Dictionary:
    """Read Gemma Scope 2, for Gemma 3. A few of its folders lack their settings, and then the path must say."""
    weights = Weights.of(file)
    if not (file.parent / CONFIG).exists():
        return _by_path(file, weights)
    keys = Keys.of(file.parent / CONFIG)
    keys.only("architecture", ["jump_relu"], "Gemma Scope 2 has jump_relu alone")
    keys.only("type", ["sae", "transcoder"], "Use a dictionary that reads and writes one layer")
    source = keys.need(str, "hf_hook_point_in")
    target = keys.get(str, "hf_hook_point_out", default=source)
    transcodes, skips = source != target, keys.get(bool, "affine_connection", default=weights.has(_SKIP))
    keys.only("type", ["transcoder" if transcodes else "sae"], "It contradicts the hook points")
    if skips and not transcodes:
        raise keys.unsupported("affine_connection", "Only a transcoder has it")
    dictionary = _jumprelu(weights, keys.get(int, "width"), skips=skips)
    if transcodes:
        if not (transcoder := reading(dictionary, hook_named(source))):
            raise keys.unsupported("hf_hook_point_in", KNOWN)
        dictionary = transcoder
    placed = writing(dictionary, hook_named(target))
    if placed is None or dictionary.layer not in (None, placed.layer):
        raise keys.unsupported("hf_hook_point_out" if transcodes else "hf_hook_point_in", KNOWN)
    placed = replace(placed, model=keys.get(str, "model_name"), stated=Stated(active=keys.number("l0")))
    keys.refuse_others()
    return placed


def _by_path(file: Path, weights: Weights) -> Dictionary:
    path = Path(os.path.abspath(file)).as_posix()
    place = _last(r"/(resid_post|mlp_out|attn_out|transcoder)(?:_all)?/layer_(\d+)_[^/]*/[^/]*$", path)
    if not place:
        mend = f"Download {CONFIG} too, or keep the publisher's folders, such as resid_post/layer_12_width_16k_l0_big"
        raise InputError(file.parent, "", "nothing says what this dictionary reads", mend)
    transcodes, release = place[1] == "transcoder", _last(r"gemma-scope-2-(\d+[bm]-(?:pt|it))\b", path)
    dictionary = replace(
        _jumprelu(weights, skips=transcodes and weights.has(_SKIP)),
        layer=int(place[2]),
        model=f"google/gemma-3-{release[1]}" if release else None,
    )
    if transcodes:
        return replace(dictionary, reads="ff_in", site="ff_out")
    return _at(dictionary, _SECOND_SITES[place[1]])


def _jumprelu(weights: Weights, features: int | None = None, *, skips: bool = False) -> Dictionary:
    encoder = weights.take(weights.spelled("W_enc", "w_enc"), None, features).T.contiguous()
    features, width = encoder.shape
    dictionary = Dictionary(
        encoder=encoder,
        encoder_bias=weights.take("b_enc", features),
        directions=weights.take(weights.spelled("W_dec", "w_dec"), features, width),
        bias=weights.take("b_dec", width),
        rule="jumprelu",
        threshold=weights.take("threshold", features),
        skip=weights.take(_SKIP, width, width).T.contiguous() if skips else None,
    )
    weights.refuse_others()
    return dictionary


def _at(dictionary: Dictionary, site: SiteName) -> Dictionary:
    return replace(dictionary, site=site, reads=SITES[site].kind)


def _last(pattern: str, path: str) -> re.Match[str] | None:
    """The publisher's folders come after the user's own."""
    return re.match(f".*{pattern}", path)
