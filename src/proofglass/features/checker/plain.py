"""What `features` calls proved, worked out again from the definitions with none of the method's code."""

import json
from collections.abc import Mapping, Sequence
from contextlib import AbstractContextManager, nullcontext

import numpy as np
import pandas as pd
import torch
from torch import Tensor
from transformers import PreTrainedTokenizerBase

from proofglass.core.agreement import agree
from proofglass.features.model.coders import Coder
from proofglass.features.model.settings import SteerSettings
from proofglass.features.model.sites import SITES
from proofglass.models.activations import Network, Site

DOING_NOTHING = {
    # No feature fires, so none is alive, active or absorbing.
    **dict.fromkeys(("alive_rate", "sparsity", "absorption", "full_absorption"), 0),
    # Each of these is measured from what doing nothing gives.
    **dict.fromkeys(("explained_variance", "loss_recovered", "scr", "tpp"), 0),
    # One answer for all is right on all of one class, and on none of the other.
    **dict.fromkeys(
        ("sparse_probing", "sparse_probing_2", "sparse_probing_5", "auto_interp", "token_interp"), 0.5
    ),
    # Every answer stays, and the source's always differs from it.
    "ravel_isolation": 1,
    "ravel_causality": 0,
}
_COSINE_ROUNDING = 1e-4
_AT_ONCE = 1024


def _ids(tokenizer: PreTrainedTokenizerBase, texts: Sequence[str]) -> list[list[int]]:
    return tokenizer(list(texts), add_special_tokens=False, split_special_tokens=True, verbose=False)[
        "input_ids"
    ]


def tokens_by_passage(
    tokenizer: PreTrainedTokenizerBase, passages: Sequence[str], most: int, seed: int
) -> np.ndarray:
    """Return how many tokens each passage gives, in the seed's order, until there are `most`."""
    order, lengths = np.random.default_rng(seed).permutation(len(passages)), list[int]()
    while len(lengths) < len(order) and sum(lengths) < most:
        lengths += map(len, _ids(tokenizer, [passages[n] for n in order[len(lengths) :][:256]]))
    given = np.diff(np.cumsum([0, *lengths]).clip(max=most))
    return given[given > 0]


def training_tokens(lengths: np.ndarray) -> int:
    """The first passages are held out: three at least, and enough for 2% of the tokens or 50,000."""
    so_far = np.cumsum(lengths)[2:]
    return int(so_far[-1] - so_far[so_far >= min(so_far[-1] // 50, 50_000)][0])


def overlap_is_right(table: pd.DataFrame, directions: Mapping[str, Tensor], seed: int) -> bool:
    def unit(rows: np.ndarray) -> np.ndarray:
        return rows / np.linalg.norm(rows, axis=1, keepdims=True).clip(1e-12)

    units = {name: unit(rows.cpu().numpy()) for name, rows in directions.items()}
    for coder, other in ((one, two) for one in units for two in units if one != two):
        rows, ours = table[(table["coder"] == coder) & (table["other"] == other)], units[coder]
        noise = unit(np.random.default_rng(seed).standard_normal(units[other].shape, np.float32))
        for column, theirs in (("cosine", units[other]), ("chance", noise)):
            parts = [(ours[n : n + _AT_ONCE] @ theirs.T).max(axis=1) for n in range(0, len(ours), _AT_ONCE)]
            if not agree(rows[column].to_numpy(), np.hstack(parts), 0, absolute=_COSINE_ROUNDING):
                return False
    return True


def cards_shown(page_data: str, key: pd.DataFrame) -> dict[str, int]:
    """Count the cards on the page by coder. The table of features says whose each one is."""
    owners = dict(zip(key["item"], key["coder"], strict=True))
    found = [owners[card["item"]] for card in json.loads(page_data)["cards"]]
    return {coder: found.count(coder) for coder in set(found)}


@torch.no_grad()
def is_greedy(
    network: Network, coder: Coder | None, settings: SteerSettings, prompt: str, written: Sequence[int]
) -> bool:
    """Say whether one plain pass makes each written token the likeliest. With a coder, its feature is held."""
    tokenizer = network.tokenizer
    start = next(id for id in (tokenizer.bos_token_id, tokenizer.eos_token_id, 0) if id is not None)
    ids = torch.tensor([[start, *_ids(tokenizer, [prompt])[0], *written[:-1]]], device=network.device)
    holding: AbstractContextManager[None] = nullcontext()
    if coder is not None:
        # The layer's own signals do not depend on what is added to its output.
        read = network.read(ids, [Site(settings.layer, coder.reads)])
        seen = {site.kind: signal.float() for site, signal in read.items()}
        missing = settings.strength - coder.encode(seen)[:, :, settings.feature]
        missing[:, 0] = 0
        push = missing[:, :, None] * coder.gain(seen) * coder.directions[settings.feature]
        target = Site(settings.layer, SITES[settings.site].kind)
        holding = network.editing({target: lambda output: output + push.to(output)})
    with holding:
        logits = network.model(input_ids=ids).logits[0, -len(written) :]
    # A pass without the cache sums in another order, which can swap a near tie.
    rounding = max(1e-4, 8 * torch.finfo(logits.dtype).eps) * logits.abs().amax(dim=1)
    stops = np.isin(written, np.ravel(network.model.generation_config.eos_token_id))
    ends_rightly = not stops[:-1].any() and (stops[-1] or len(written) == settings.max_tokens)
    return bool(
        ends_rightly and (logits[range(len(written)), written] >= logits.amax(dim=1) - rounding).all()
    )
