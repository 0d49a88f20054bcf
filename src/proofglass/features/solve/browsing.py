"""The data of the page of features, open or blind."""

import json
from collections.abc import Mapping, Sequence

import numpy as np
import pyarrow as pa

from proofglass.core.errors import InputError
from proofglass.features.inputs.session import Session
from proofglass.features.model.corpus import Corpus, running_texts
from proofglass.features.model.evidence import Catalogue
from proofglass.features.model.settings import BrowseSettings
from proofglass.features.model.study import RATINGS, study_name
from proofglass.features.solve.cards import FeatureCard, feature_cards
from proofglass.features.solve.survey import LOWEST, STEPS, Leaders
from proofglass.features.solve.words import word_index

_COLUMNS = pa.schema(
    {"item": "string", "coder": "string", "feature": "int64", "density": "double", "peak": "double"}
)
Pieces = Sequence[Sequence[str]]
"""The text of each token of each sequence."""


def catalogue(session: Session, settings: BrowseSettings, corpus: Corpus, seed: int) -> Catalogue:
    cards, leaders = feature_cards(session, settings, corpus, seed)
    if not cards:
        raise InputError(
            "--text", "", "no feature fires often enough to be shown", "Add text, or raise --tokens"
        )
    if settings.blind:
        cards = [cards[place] for place in np.random.default_rng(seed).permutation(len(cards))]
    for number, card in enumerate(cards, 1):
        card["item"] = f"item-{number}" if settings.blind else f"{card['coder']} {card['feature']}"
    table = pa.Table.from_pylist(cards, _COLUMNS)
    pieces = [
        ["", *texts] for texts in running_texts(session.network.tokenizer, [r[1:] for r in corpus.rows])
    ]
    data: dict[str, object] = {"coders": sorted(settings.coders)}
    if settings.blind:
        data |= {
            "study": study_name(table),
            "ratings": RATINGS,
            "cards": [_anonymous(c, pieces) for c in cards],
        }
    else:
        data |= _in_the_open(cards, pieces, leaders)
    # With no "<" in it, no text of the corpus can end the element that holds the data.
    content = json.dumps(data, separators=(",", ":")).replace("<", "\\u003c")
    widths = {name: len(coder.directions) for view in session.views for name, coder in view.coders.items()}
    return Catalogue(settings=settings, features=table, data=content, tokens=corpus.tokens, widths=widths)


def _in_the_open(
    cards: Sequence[FeatureCard], pieces: Pieces, leaders: Mapping[str, Sequence[Leaders]]
) -> dict[str, object]:
    """Each sequence that some card quotes is stored once, and so is each token's text."""
    quoted = sorted({window[0] for card in cards for window in (*card["top"], *card["bottom"])})
    tokens: dict[str, int] = {}
    rows = {row: [tokens.setdefault(piece, len(tokens)) for piece in pieces[row]] for row in quoted}
    places: dict[str, dict[int, tuple[int, float]]] = {}
    for place, card in enumerate(cards):
        places.setdefault(card["coder"], {})[card["feature"]] = place, card["peak"]
    words = word_index(pieces, [(leaders[coder], own) for coder, own in places.items()])
    return {"bins": [STEPS, LOWEST], "cards": cards, "rows": rows, "tokens": list(tokens), "words": words}


def _anonymous(card: FeatureCard, pieces: Pieces) -> dict[str, object]:
    """Keep each context as the text before its strongest token, that token, and the text after.

    How many tokens are active, how strongly, and whether any is negative would each give the coder away.
    """
    contexts = []
    for row, first, shares in card["top"]:
        texts, peak = pieces[row], first + int(np.argmax(shares))
        while peak > 1 and not texts[peak]:
            peak -= 1
        contexts.append(
            ["".join(texts[first:peak]), texts[peak], "".join(texts[peak + 1 : first + len(shares)])]
        )
    return {"item": card["item"], "contexts": contexts}
