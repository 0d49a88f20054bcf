"""How far two dictionaries hold the same directions."""

from collections.abc import Mapping
from itertools import permutations

import numpy as np
import pyarrow as pa
import torch
from torch import Tensor
from torch.nn.functional import linear, normalize

from proofglass.features.model.outcomes import Floats, Ints
from proofglass.models.activations_kernels import fast_products

_ROWS_AT_ONCE = 1024


def best_matches(ours: Tensor, theirs: Tensor) -> tuple[Floats, Ints]:
    """Return, for each of our directions, the highest cosine with one of theirs, and which that is."""
    theirs = normalize(theirs)
    with torch.no_grad(), fast_products():
        best = [linear(normalize(rows), theirs).max(1) for rows in ours.split(_ROWS_AT_ONCE)]
    cosines, matches = (torch.cat(part).cpu().numpy() for part in zip(*best, strict=True))
    return cosines, matches


def overlap_table(directions: Mapping[str, Tensor], seed: int) -> pa.Table:
    """Match every direction of each dictionary in each other one, and in a random one of that size."""
    parts = []
    for coder, other in permutations(directions, 2):
        ours, theirs = directions[coder], directions[other]
        noise = np.random.default_rng(seed).standard_normal(theirs.shape, np.float32)
        cosines, matches = best_matches(ours, theirs)
        keys = {"coder": [coder] * len(ours), "other": [other] * len(ours), "feature": np.arange(len(ours))}
        chance = best_matches(ours, theirs.new_tensor(noise))[0]
        parts.append(pa.table(keys | {"match": matches, "cosine": cosines, "chance": chance}))
    return pa.concat_tables(parts)
