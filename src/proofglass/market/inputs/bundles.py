"""Reading the values of bundles that do not add up. A bundle is a number whose bit j says that it holds dataset j."""

from collections.abc import Collection, Sequence

import numpy as np

from proofglass.core.errors import InputError, shown, suggest
from proofglass.core.tables import Table, fold
from proofglass.market.inputs.money import Till, to_cents
from proofglass.market.inputs.names import known_labels, refuse_repeats

MOST_DATASETS = 16
_MOST_BUNDLES = 2**22


def read_bundles(
    table: Table, buyers: list[str], datasets: list[str], values: np.ndarray, till: Till
) -> np.ndarray:
    """Return each buyer's value of every bundle.

    What a listed bundle is worth beyond its parts, or short of them, carries over to all that contain it.
    """
    if len(datasets) > MOST_DATASETS or len(buyers) << len(datasets) > _MOST_BUNDLES:
        problem = f"{len(buyers):,} buyers and {len(datasets):,} datasets have too many bundles to try"
        mend = f"Use at most {MOST_DATASETS} datasets, and {_MOST_BUNDLES >> MOST_DATASETS} buyers with that many"
        raise InputError(table.name, "", problem, mend)
    bits = {fold(name): 1 << place for place, name in enumerate(datasets)}
    masks = []
    for row, cell in enumerate(table.texts("datasets")):
        parts = _parts(cell, bits)
        for part in (part for part in parts if fold(part) not in bits):
            raise table.error(row, "datasets", f"{shown(part)} is not in the values", suggest(part, datasets))
        masks.append(sum({bits[fold(part)] for part in parts}))
        if masks[-1].bit_count() < 2:
            raise table.error(row, "datasets", "a bundle needs two datasets or more", "Write it as A + B")
    owners, worth = (
        known_labels(table, "buyer", buyers, "the buyers"),
        to_cents(till.amounts(table, "value", estimate=True)),
    )
    refuse_repeats(table, "datasets", (owners << len(datasets)) + masks)
    utilities, every = np.array([bundle_sums(row) for row in values]), np.arange(1 << len(datasets))
    for row in np.argsort(masks):
        own, mask = utilities[owners[row]], masks[row]
        own[every & mask == mask] += worth[row] - own[mask]
    return utilities


def _parts(cell: str, known: Collection[str]) -> list[str]:
    """Split a bundle at each plus sign that is not part of a name such as "C++ code"."""
    pieces, parts = cell.split("+"), []
    longest = 1 + max(name.count("+") for name in known)
    while pieces:
        count = next((n for n in range(longest, 1, -1) if fold("+".join(pieces[:n])) in known), 1)
        parts.append("+".join(pieces[:count]).strip())
        del pieces[:count]
    return parts


def bundle_sums(amounts: Sequence[int] | np.ndarray) -> np.ndarray:
    sums = np.zeros(1, np.int64)
    for amount in amounts:
        sums = np.concatenate([sums, sums + amount])
    return sums
