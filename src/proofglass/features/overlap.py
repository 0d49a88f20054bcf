"""How far two dictionaries hold the same directions."""

from collections.abc import Iterator, Mapping
from itertools import permutations

import numpy as np
import pyarrow as pa
import torch
from torch.nn.functional import linear, normalize

from proofglass.core.claims import Claim, Proved
from proofglass.features.claims import figure
from proofglass.features.coders import Dictionary
from proofglass.features.outcomes import Array
from proofglass.features.settings import BASELINE
from proofglass.models.activations import Tensor
from proofglass.models.activations_kernels import fast_products

ALIGNED, UNALIGNED = 0.9, 0.3
_ROWS_AT_ONCE = 1024


def best_matches(ours: Tensor, theirs: Tensor) -> tuple[Array, Array]:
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


def overlap_claims(table: pa.Table, dictionaries: Mapping[str, Dictionary]) -> Iterator[Claim]:
    def proved(id: str, text: str, value: float, detail: bool = True) -> Claim:
        return Proved(
            id=id, text=text, value=float(value), certificate="tables/overlap.parquet", detail=detail
        )

    for (coder, other), rows in table.to_pandas().groupby(["coder", "other"], sort=False):
        cosines, id = rows["cosine"].to_numpy(float), f"overlap/{coder}/{other}"
        mean, chance = cosines.mean(), rows["chance"].to_numpy(float).mean()
        text = f"The mean best cosine of {coder} in {other} is {figure(mean)}; chance is {figure(chance)}."
        yield proved(id, text, mean, detail=other != BASELINE)
        yield proved(
            f"{id}/chance",
            f"In a random dictionary of the size of {other}, it is {figure(chance)} for {coder}.",
            chance,
        )
        apart, aligned = cosines < UNALIGNED, cosines > ALIGNED
        among = f"of the {len(cosines):,} directions of {coder}"
        yield proved(
            f"{id}/unaligned",
            f"{apart.sum():,} {among} have no match above {UNALIGNED} in {other}.",
            apart.mean(),
        )
        yield proved(
            f"{id}/aligned",
            f"{aligned.sum():,} {among} have a match above {ALIGNED} in {other}.",
            aligned.mean(),
        )
        if coder == BASELINE and dictionaries[other].reads == "ff_in":
            text = f"{other} recovers {aligned.sum():,} of the layer's {len(cosines):,} own features."
            yield proved(f"{other}/recovered", text, aligned.mean(), detail=False)
