"""The names that libraries give to places in a model."""

import re
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

from proofglass.core.errors import InputError, shown
from proofglass.features.model.coders import Dictionary
from proofglass.features.model.sites import INPUTS, SITES
from proofglass.features.options import FEED_FORWARD
from proofglass.models.activations import Kind

KNOWN = "Use a dictionary of a block's residual stream, attention or feed-forward layer"
_LENS: dict[str, Kind] = {
    **{place.hook: place.kind for place in (*SITES.values(), *INPUTS.values())},
    "hook_in": "resid_pre",
    "hook_out": "hidden",
}
_MODULES: dict[str, Kind] = {
    "": "hidden",
    "self_attn.o_proj.input": "attn_z",
    "pre_feedforward_layernorm": "ff_in",
    "post_feedforward_layernorm": "ff_out",
}
_BARE: dict[str, Kind] = {"mlp": "ff_out", **dict.fromkeys(("attn", "self_attn", "attention"), "attn_out")}
"""A module's own output. Some models pass that through a norm before they add it to the stream."""


class Hook(NamedTuple):
    layer: int
    kind: Kind
    module: str | None = None


def hook_named(name: str) -> Hook | None:
    """Read a name of TransformerLens, such as `blocks.6.hook_mlp_out`, or a module's, such as `h.6.mlp`."""
    if match := re.fullmatch(r"blocks\.(\d+)\.(.+)", name):
        known, part = _LENS, match[2] if match[2] in _LENS else match[2].removesuffix(".hook_out")
    elif match := re.fullmatch(r"(?:\w+\.)*(?:h|layers)\.(\d+)(?:\.(.+))?", name.removesuffix(".output")):
        known, part = _MODULES, match[2] or ""
    else:
        return None
    if part in _BARE:
        return Hook(int(match[1]), _BARE[part], part)
    return Hook(int(match[1]), known[part]) if part in known else None


def unknown_site(place: Path, name: str) -> InputError:
    return InputError(
        place, "", f"it was trained on {shown(name)}, which is no site that can be compared", KNOWN
    )


def writing(dictionary: Dictionary, hook: Hook | None) -> Dictionary | None:
    """Return the dictionary as one that reconstructs this place, or None if it cannot be that."""
    if hook is None:
        return None
    kind = "resid_mid" if hook.kind == "ff_stream" else hook.kind
    site = next((name for name, place in SITES.items() if place.kind == kind), None)
    if site is None or (dictionary.transcodes and site != FEED_FORWARD):
        return None
    reads = dictionary.reads if dictionary.transcodes else kind
    return replace(dictionary, reads=reads, site=site, layer=hook.layer, module=hook.module)


def reading(transcoder: Dictionary, hook: Hook | None) -> Dictionary | None:
    """Return the transcoder as one that reads this place, or None if that is no feed-forward layer's input."""
    if hook is None or (kind := "ff_stream" if hook.kind == "resid_mid" else hook.kind) not in INPUTS:
        return None
    return replace(transcoder, reads=kind, site=FEED_FORWARD, layer=hook.layer)
