"""The claims on how far two dictionaries hold the same directions."""

from collections.abc import Iterator, Mapping

import pyarrow as pa

from proofglass.core.claims import Claim, Proved
from proofglass.features.model.coders import Dictionary
from proofglass.features.model.outcomes import figure
from proofglass.features.options import BASELINE

ALIGNED, UNALIGNED = 0.9, 0.3


def overlap_claims(table: pa.Table, dictionaries: Mapping[str, Dictionary]) -> Iterator[Claim]:
    def proved(id: str, text: str, value: float, detail: bool = True) -> Claim:
        return Proved(
            id=id, text=text, value=float(value), certificate="tables/overlap.parquet", detail=detail
        )

    for (coder, other), rows in table.to_pandas().groupby(["coder", "other"], sort=False):
        cosines, id = rows["cosine"].to_numpy(float), f"overlap/{coder}/{other}"
        mean, chance = cosines.mean(), rows["chance"].to_numpy(float).mean()
        text = f"The mean best cosine of {coder} in {other} is {figure(mean)}; chance is {figure(chance)}."
        yield proved(id, text, mean, detail=coder not in dictionaries or other in dictionaries)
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
        if coder == BASELINE and other in dictionaries and dictionaries[other].transcodes:
            text = f"{other} recovers {aligned.sum():,} of the layer's {len(cosines):,} own features."
            yield proved(f"{other}/recovered", text, aligned.mean(), detail=False)
