"""The names of the built-in coders, and the defaults that several functions share."""

from typing import Final

BASELINE = "ff"
MEMORIES = (BASELINE, "ff-topk", "ff-norm", "ff-topk-norm")
BUILT_IN = (*MEMORIES, "random")
TOP_K = 10
TOKENS = 100_000
DTYPE = "float32"
FORMAT: Final = "saelens"
