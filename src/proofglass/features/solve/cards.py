"""What the browser shows of each feature."""

from collections.abc import Mapping
from typing import TypedDict

import numpy as np
import torch
from torch import Tensor

from proofglass.features.inputs.session import Session
from proofglass.features.model.corpus import Corpus, token_texts
from proofglass.features.model.layer import LayerView
from proofglass.features.model.outcomes import Ints
from proofglass.features.model.settings import BrowseSettings
from proofglass.features.solve.overlap import best_matches
from proofglass.features.solve.survey import REACH, CoderTally, Contexts, Leaders, Watch, survey
from proofglass.models.activations import Network
from proofglass.models.activations_kernels import fast_products

Window = tuple[int, int, list[int]]
_CONTEXTS, _LOWEST, _PROMOTED, _FEATURES_AT_ONCE = 10, 3, 8, 512
_LEADERS = 8
_SPARES = 8
"""A blind study draws this many times its sample, since some features fire too seldom to be shown."""


class FeatureCard(TypedDict, total=False):
    """One feature, as `page/browse.js` reads it."""

    item: str
    coder: str
    feature: int
    density: float
    peak: float
    top: list[Window]
    bottom: list[Window]
    firstBin: int
    counts: list[int]
    promotes: list[str]
    nearest: list[tuple[str, int, float]]


def feature_cards(
    session: Session, settings: BrowseSettings, corpus: Corpus, seed: int
) -> tuple[list[FeatureCard], dict[str, list[Leaders]]]:
    """Return a card for each live feature in a random sample from every coder, and each coder's leaders."""
    leaders = {}
    cards = []
    for view in session.views:
        random, count = np.random.default_rng(seed), settings.features * (_SPARES if settings.blind else 1)
        sample = {
            name: random.permutation(len(coder.directions))[:count] for name, coder in view.coders.items()
        }
        kinds = {"top": _CONTEXTS} | ({} if settings.blind else {"bottom": _LOWEST})
        is_open = not settings.blind
        watch = Watch(features=sample, contexts=kinds, histogram=is_open, leaders=_LEADERS * is_open)
        for name, tally in survey(view, corpus, watch).coders.items():
            leaders[name] = tally.leaders
            contexts = np.isfinite(tally.contexts["top"].key).sum(0)
            # In a blind study, fewer contexts than usual would give a sparse coder away.
            columns = np.flatnonzero(contexts >= (_CONTEXTS if settings.blind else 1))[: settings.features]
            columns = columns[np.argsort(sample[name][columns])]
            features = sample[name][columns]
            own = [_card(name, int(features[at]), column, tally, corpus) for at, column in enumerate(columns)]
            if own and not settings.blind:
                _add_relations(own, view, name, features, session.directions)
            cards += own
    return cards, leaders


def _card(coder: str, feature: int, column: int, tally: CoderTally, corpus: Corpus) -> FeatureCard:
    top, density = tally.contexts["top"], float(tally.fired[feature] / corpus.tokens)
    card = FeatureCard(coder=coder, feature=feature, density=density, peak=float(top.key[0, column]))
    card["top"] = _windows(corpus, top, column)
    if "bottom" in tally.contexts:
        first, last = np.flatnonzero(tally.histogram[column])[[0, -1]].tolist()
        card["bottom"] = _windows(corpus, tally.contexts["bottom"], column)
        card["firstBin"], card["counts"] = first, tally.histogram[column, first : last + 1].tolist()
    return card


def _windows(corpus: Corpus, contexts: Contexts, column: int) -> list[Window]:
    """Return each context's sequence, first position and activations in hundredths of the strongest."""
    key, rows, positions, windows = (part[:, column] for part in contexts)
    kept = int(np.isfinite(key).sum())
    shares = np.rint(100 * windows[:kept] / key[0]).clip(-100, 100).astype(int).tolist()
    result = []
    for row, position, share in zip(rows.tolist(), positions.tolist(), shares, strict=False):
        first, end = max(1, position - REACH), min(len(corpus.rows[row]), position + REACH + 1)
        result.append((row, first, share[first - position + REACH : end - position + REACH]))
    return result


def _add_relations(
    cards: list[FeatureCard], view: LayerView, name: str, features: Ints, directions: Mapping[str, Tensor]
) -> None:
    ours = view.coders[name].directions[features]
    for card, tokens in zip(cards, promoted_tokens(view.network, view.in_the_stream(ours)), strict=True):
        card |= {"promotes": token_texts(view.network.tokenizer, tokens), "nearest": []}
    for other, theirs in directions.items():
        if other != name and name in directions:
            for card, cosine, match in zip(cards, *best_matches(ours, theirs), strict=True):
                card["nearest"].append((other, int(match), round(float(cosine), 3)))


def promoted_tokens(network: Network, directions: Tensor) -> Ints:
    """Return the tokens whose logits each direction raises most on the direct path to the output."""
    norm, head = (
        network.model.base_model.get_submodule(network.layout.final_norm),
        network.model.get_output_embeddings(),
    )
    with torch.no_grad(), fast_products():
        # Subtracting the norm of zero removes its bias, which would favour the same tokens for every feature.
        normed = norm(directions.to(network.model.dtype)) - norm(
            directions.new_zeros(1, directions.shape[1], dtype=network.model.dtype)
        )
        known = len(network.tokenizer)
        best = [head(part)[:, :known].topk(_PROMOTED).indices for part in normed.split(_FEATURES_AT_ONCE)]
    return torch.cat(best).cpu().numpy()
