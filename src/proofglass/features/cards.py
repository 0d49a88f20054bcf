"""What the browser shows of each feature."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import torch

from proofglass.features.corpus import Corpus, token_texts
from proofglass.features.outcomes import Array
from proofglass.features.overlap import best_matches
from proofglass.features.session import Session
from proofglass.features.settings import BASELINE, BUILT_IN, BrowseSettings
from proofglass.features.subject import Subject
from proofglass.features.survey import REACH, Contexts, Watch, survey
from proofglass.models.activations import Network, Tensor
from proofglass.models.activations_kernels import fast_products

Card = dict[str, Any]
_CONTEXTS, _LOWEST, _PROMOTED, _FEATURES_AT_ONCE = 10, 3, 8, 512
_SPARES = 8
"""A blind study draws this many times its sample, since some features fire too seldom to be shown."""


def feature_cards(session: Session, settings: BrowseSettings, corpus: Corpus, seed: int) -> list[Card]:
    """Return a card for each live feature in a random sample from every coder."""
    cards = []
    directions = {name: coder.directions for name, coder in session.subjects[0].coders.items()}
    for subject in session.subjects:
        random, count = np.random.default_rng(seed), settings.features * (_SPARES if settings.blind else 1)
        sample = {
            name: random.permutation(len(coder.directions))[:count] for name, coder in subject.coders.items()
        }
        kinds = {"top": _CONTEXTS} | ({} if settings.blind else {"bottom": _LOWEST})
        found = survey(subject, corpus, Watch(features=sample, contexts=kinds, histogram=not settings.blind))
        for name, tally in found.coders.items():
            contexts = np.isfinite(tally.contexts["top"].key).sum(0)
            # In a blind study, fewer contexts than usual would give a sparse coder away.
            columns = np.flatnonzero(contexts >= (_CONTEXTS if settings.blind else 1))[: settings.features]
            columns = columns[np.argsort(sample[name][columns])]
            features = sample[name][columns]
            own = [
                {
                    "coder": name,
                    "feature": int(feature),
                    "density": float(tally.fired[feature] / corpus.tokens),
                    "peak": float(tally.contexts["top"].key[0, column]),
                    **{kind: _windows(corpus, kept, column) for kind, kept in tally.contexts.items()},
                    **({} if settings.blind else _trimmed(tally.histogram[column])),
                }
                for column, feature in zip(columns, features, strict=True)
            ]
            if own and not settings.blind:
                _add_relations(own, subject, name, features, directions)
            cards += own
    return cards


def _windows(corpus: Corpus, contexts: Contexts, column: int) -> list[tuple[int, int, list[int]]]:
    """Return each context's sequence, first position and activations in hundredths of the strongest."""
    key, rows, positions, windows = (part[:, column] for part in contexts)
    kept = int(np.isfinite(key).sum())
    shares = np.rint(100 * windows[:kept] / key[0]).clip(-100, 100).astype(int).tolist()
    result = []
    for row, position, share in zip(rows.tolist(), positions.tolist(), shares, strict=False):
        first, end = max(1, position - REACH), min(len(corpus.rows[row]), position + REACH + 1)
        result.append((row, first, share[first - position + REACH : end - position + REACH]))
    return result


def _trimmed(counts: Array) -> Card:
    used = np.flatnonzero(counts)
    return {"firstBin": int(used[0]), "counts": counts[used[0] : used[-1] + 1].tolist()}


def _add_relations(
    cards: list[Card], subject: Subject, name: str, features: Array, directions: Mapping[str, Tensor]
) -> None:
    ours = subject.coders[name].directions[features]
    for card, tokens in zip(cards, promoted_tokens(subject.network, ours), strict=True):
        card |= {"promotes": token_texts(subject.network.tokenizer, tokens), "nearest": []}
    for other, theirs in directions.items():
        is_dictionary = other not in BUILT_IN or (other == BASELINE and name not in BUILT_IN)
        if subject.trained and other != name and is_dictionary:
            for card, cosine, match in zip(cards, *best_matches(ours, theirs), strict=True):
                card["nearest"].append((other, int(match), round(float(cosine), 3)))


def promoted_tokens(network: Network, directions: Tensor) -> Array:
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
