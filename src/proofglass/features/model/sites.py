"""The places in a block that a dictionary can describe, and the model's own features at each."""

from typing import NamedTuple

from proofglass.features.options import COORDINATES, FEED_FORWARD, MEMORIES, SiteName
from proofglass.models.activations import Kind


class Place(NamedTuple):
    kind: Kind
    hook: str
    """Its name within a block of TransformerLens."""
    about: str
    follows_memories: bool = False
    """Whether the block's own feed-forward layer has already written when the model gets here."""


SITES: dict[SiteName, Place] = {
    "resid_pre": Place("resid_pre", "hook_resid_pre", "the residual stream before layer {}"),
    "attn_z": Place("attn_z", "attn.hook_z", "the attention heads of layer {}"),
    "attn_out": Place("attn_out", "hook_attn_out", "the attention output of layer {}"),
    "resid_mid": Place("resid_mid", "hook_resid_mid", "the residual stream within layer {}"),
    "ff_out": Place("ff_out", "hook_mlp_out", "the feed-forward output of layer {}", True),
    "resid_post": Place("hidden", "hook_resid_post", "the residual stream after layer {}", True),
}
INPUTS: dict[Kind, Place] = {
    "ff_stream": Place("ff_stream", "hook_mlp_in", "the stream before the norm"),
    "ff_unscaled": Place("ff_unscaled", "ln2.hook_normalized", "the normalised stream, without the gain"),
    "ff_in": Place("ff_in", "mlp.hook_in", "the norm's output"),
}
"""What a transcoder may take for the feed-forward layer's input."""


def memories_before(site: SiteName, layer: int) -> int:
    """Return the last feed-forward layer to have written by the time of a site, or -1."""
    return layer if SITES[site].follows_memories else layer - 1


def baselines_at(site: SiteName, layer: int) -> tuple[str, ...]:
    """Return the coders that need no training. Differences are from the first."""
    if site == FEED_FORWARD:
        return MEMORIES
    return (*COORDINATES, *(MEMORIES[:2] if memories_before(site, layer) >= 0 else ()))
