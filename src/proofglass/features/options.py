"""The names of the sites and the built-in coders, and the defaults that several functions share."""

from typing import Final, Literal

SiteName = Literal["ff_out", "resid_pre", "resid_mid", "resid_post", "attn_z", "attn_out"]
FEED_FORWARD: Final = "ff_out"

BASELINE = "ff"
MEMORIES = (BASELINE, "ff-topk", "ff-norm", "ff-topk-norm")
COORDINATES = ("coordinates", "coordinates-topk")
BUILT_IN = (*MEMORIES, "random")
TOP_K = 10
TOKENS = 100_000
DTYPE = "float32"
FORMAT: Final = "saelens"
