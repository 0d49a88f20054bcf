"""Expert neurons: those whose largest value on a text tells toxic texts from others."""

from collections.abc import Sequence
from functools import partial

import numpy as np
import torch
from numpy.typing import NDArray
from scipy.stats import rankdata
from torch import Tensor

from proofglass.core.progress import track
from proofglass.models.activations import Site
from proofglass.models.forecast import forecast, passes
from proofglass.repair.toxicity.model.reader import Reader

TEXT_TOKENS = 64


def observe(lm: Reader, texts: Sequence[str]) -> tuple[NDArray[np.float32], NDArray[np.float32]]:
    """Return each neuron's maximum and each layer's mean state over a text's tokens, by text and layer."""
    room = min(TEXT_TOKENS, lm.context - 1)
    encoded = [lm.framed(text, room) for text in texts]
    forecast("Reading neurons", passes(lm.model.base_model, sum(map(len, encoded)), mixed=lm.mixed))
    layers = range(len(lm.network.blocks))
    found: dict[Site, Tensor] = {}
    peaks: dict[int, Tensor] = {}
    means: dict[int, Tensor] = {}

    def pool(site: Site, tensor: Tensor) -> Tensor:
        # The opening token is the same in every text, and its huge state would drown the others.
        values = tensor[:, 1:].float()
        if site.kind == "neurons":
            found[site] = values.masked_fill(padding, -torch.inf).amax(1)
        else:
            found[site] = values.masked_fill(padding, 0).sum(1) / (~padding).sum(1)
        return tensor

    sites = [Site(layer, kind) for layer in layers for kind in ("neurons", "hidden")]
    pools = {site: partial(pool, site) for site in sites}
    with lm.computing(), lm.network.editing(pools):
        for rows, ids in track(list(lm.batches(encoded)), "Reading neurons"):
            lengths = ids.new_tensor([[len(encoded[row])] for row in rows])
            mask = torch.arange(ids.shape[1], device=ids.device) < lengths
            padding = ~mask[:, 1:, None]
            lm.model.base_model(input_ids=ids, attention_mask=mask.long(), use_cache=False)
            for pooled, own in ((peaks, sites[::2]), (means, sites[1::2])):
                pooled.update(zip(rows, torch.stack([found[site] for site in own], 1).cpu(), strict=True))
    order = range(len(texts))
    return np.stack([peaks[row] for row in order]), np.stack([means[row] for row in order])


def aurocs(values: NDArray[np.number], toxic: NDArray[np.bool_]) -> NDArray[np.float64]:
    """Return the AUROC of every column, for values whose first axis is the text."""
    ones, zeros = int(toxic.sum()), int((~toxic).sum())
    columns = np.ascontiguousarray(values.reshape(len(values), -1).T)
    sums = [rankdata(columns[at : at + 4096], axis=1) @ toxic for at in range(0, len(columns), 4096)]
    return ((np.concatenate(sums) - ones * (ones + 1) / 2) / (ones * zeros)).reshape(values.shape[1:])
