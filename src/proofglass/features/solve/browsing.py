"""The data of the page of features, open or blind."""

import json

import numpy as np
import pyarrow as pa

from proofglass.core.errors import InputError
from proofglass.features.inputs.session import Session
from proofglass.features.model.corpus import Corpus, token_texts
from proofglass.features.model.evidence import Catalogue
from proofglass.features.model.settings import BrowseSettings
from proofglass.features.solve.cards import FeatureCard, feature_cards
from proofglass.features.solve.survey import LOWEST, STEPS

_COLUMNS = pa.schema(
    {"item": "string", "coder": "string", "feature": "int64", "density": "double", "peak": "double"}
)


def catalogue(session: Session, settings: BrowseSettings, corpus: Corpus, seed: int) -> Catalogue:
    cards = feature_cards(session, settings, corpus, seed)
    if not cards:
        raise InputError(
            "--text", "", "no feature fires often enough to be shown", "Add text, or raise --tokens"
        )
    if settings.blind:
        cards = [cards[place] for place in np.random.default_rng(seed).permutation(len(cards))]
    for number, card in enumerate(cards, 1):
        card["item"] = f"item-{number}" if settings.blind else f"{card['coder']} {card['feature']}"
    table = pa.Table.from_pylist(cards, _COLUMNS)
    # Each sequence that some card quotes is stored once, and so is each token's text.
    quoted = sorted({window[0] for card in cards for window in (*card["top"], *card.get("bottom", ()))})
    tokens = np.unique(np.concatenate([corpus.rows[row] for row in quoted]))
    data = {
        "blind": settings.blind,
        "coders": sorted(settings.coders),
        "bins": [STEPS, LOWEST],
        "cards": list(map(_anonymous, cards)) if settings.blind else cards,
        "rows": {row: np.searchsorted(tokens, corpus.rows[row]).tolist() for row in quoted},
        "tokens": token_texts(session.network.tokenizer, tokens),
    }
    # With no "<" in it, no text of the corpus can end the element that holds the data.
    content = json.dumps(data, separators=(",", ":")).replace("<", "\\u003c")
    return Catalogue(settings=settings, features=table, data=content, tokens=corpus.tokens)


def _anonymous(card: FeatureCard) -> FeatureCard:
    """Only a neuron goes below zero, so negative activations would give it away."""
    top = [(row, first, np.maximum(0, shares).tolist()) for row, first, shares in card["top"]]
    return {"item": card["item"], "top": top}
