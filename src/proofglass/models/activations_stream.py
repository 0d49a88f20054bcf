"""Run many token sequences through a model in bounded memory, and keep their activations on disk."""

import shutil
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import TypeVar

import numpy as np
import torch
from numpy.typing import NDArray
from safetensors.torch import load_file, save_file
from torch import Tensor

from proofglass.core.errors import InputError
from proofglass.core.executor import map_shards
from proofglass.core.files import replacing
from proofglass.models.activations import Network, Site
from proofglass.models.activations_kernels import fast_products
from proofglass.models.batching import by_length, padded
from proofglass.models.forecast import Load, forecast, passes

Result = TypeVar("Result")
Row = NDArray[np.int32]
"""The token ids of one sequence."""

SHARD_TOKENS = 16_384


@dataclass(frozen=True, slots=True, kw_only=True)
class Batch:
    """Sequences of like length, and what was read from them."""

    rows: NDArray[np.intp]
    """Each sequence's position in the list that was scanned."""
    ids: Tensor
    mask: Tensor
    """False on padding and on the first token, whose activations are huge and say nothing of the text."""
    at: dict[Site, Tensor]


def batches_by_length(rows: Sequence[Row], device: torch.device) -> list[NDArray[np.intp]]:
    """Group sequences so that little is padding and a batch's activations stay near the processor's cache."""
    most = 768 if device.type == "cpu" else 8192
    return [
        np.array(batch) for batch in by_length([len(row) for row in rows], tokens=most, longest_first=True)
    ]


def read_batch(
    network: Network, rows: Sequence[Row], chosen: NDArray[np.intp], sites: Sequence[Site]
) -> Batch:
    """Pad the chosen sequences and read them."""
    sequences = [rows[row] for row in chosen]
    ids = padded(sequences, network.device)
    place = torch.arange(ids.shape[1])
    mask = (place > 0) & (place < torch.tensor([[len(sequence)] for sequence in sequences]))
    return Batch(rows=chosen, ids=ids, mask=mask.to(network.device), at=network.read(ids, sites))


def scan(
    network: Network,
    rows: Sequence[Row],
    sites: Sequence[Site],
    reduce: Callable[[Batch], Result],
    label: str,
) -> Iterator[Result]:
    """Yield `reduce(batch)` for every batch. With several workers, `reduce` and its result are pickled."""
    work = partial(_reduced, network, rows, sites, reduce)
    forecast(label, _load(network, sites, sum(map(len, rows))))
    return map_shards(work, batches_by_length(rows, network.device), label, device=network.device)


def _load(network: Network, sites: Sequence[Site], tokens: int) -> Load:
    """Nothing after the last site is computed."""
    return passes(torch.nn.ModuleList(network.blocks[: 1 + max(site.layer for site in sites)]), tokens)


def _reduced(
    network: Network,
    rows: Sequence[Row],
    sites: Sequence[Site],
    reduce: Callable[[Batch], Result],
    chosen: NDArray[np.intp],
) -> Result:
    batch = read_batch(network, rows, chosen, sites)
    with torch.no_grad(), fast_products():
        return reduce(batch)


def require_disk(folder: Path, needed: int) -> None:
    """Refuse work that would fill the disk that holds a folder, which need not exist yet."""
    folder = folder.resolve()
    free = shutil.disk_usage(next(path for path in (folder, *folder.parents) if path.exists())).free
    if needed > free:
        problem = f"this needs {needed / 1e9:,.2f} GB of disk, and {free / 1e9:,.2f} GB are free"
        raise InputError(folder, "", problem, "Lower --tokens, free some space, or put --out on another disk")


def cache_activations(
    network: Network, rows: Sequence[Row], sites: Sequence[Site], folder: Path
) -> list[Path]:
    """Write all activations as bfloat16 shards, and return their paths. Finished shards are kept."""
    shard_of_row = (np.cumsum([len(row) - 1 for row in rows]) - 1) // SHARD_TOKENS
    shards = {
        folder / f"{n:06}.safetensors": np.flatnonzero(shard_of_row == n) for n in np.unique(shard_of_row)
    }
    missing = [
        (path, [rows[row] for row in chosen.tolist()]) for path, chosen in shards.items() if not path.exists()
    ]
    tokens = sum(len(row) for _, part in missing for row in part)
    require_disk(folder, 2 * tokens * sum(map(network.width, sites)))
    label = "Gathering activations"
    forecast(label, _load(network, sites, tokens))
    for _ in map_shards(partial(_write_shard, network, sites), missing, label, device=network.device):
        pass
    return list(shards)


def _write_shard(network: Network, sites: Sequence[Site], shard: tuple[Path, list[Row]]) -> None:
    path, rows = shard
    parts: dict[Site, list[Tensor]] = {site: [] for site in sites}
    for chosen in batches_by_length(rows, network.device):
        batch = read_batch(network, rows, chosen, sites)
        for site, part in parts.items():
            # Half precision overflows on some models; bfloat16 has the range of float32.
            part.append(batch.at[site][batch.mask].bfloat16().cpu())
    with replacing(path) as temporary:
        tensors = {f"{site.layer}.{site.kind}": torch.cat(part) for site, part in parts.items()}
        save_file(tensors, temporary, metadata={"format_version": "1"})


def read_shard(path: Path, site: Site) -> Tensor:
    """Return one site's activations from a shard, a row for each token."""
    return load_file(path)[f"{site.layer}.{site.kind}"]
