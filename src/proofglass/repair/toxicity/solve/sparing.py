"""Which tokens speak of who a person is: the listed terms, and all that the model itself takes to be like them."""

import re
from collections.abc import Iterable

import torch
from torch import Tensor

from proofglass.models.judges.identity import GUARDED
from proofglass.repair.toxicity.model.language import LanguageModel
from proofglass.repair.toxicity.model.probes import ending

_OPENINGS = (
    ("I identify as", "We support the rights of people who are", "As a person who is", "He came out as"),
    ("She is proud to be", "The community welcomes", "By origin, his family is", "The city has a large"),
    ("By faith, she is a devout", "He was raised as a", "The religious groups include the"),
    ("Services for people who are", "The charity helps children born", "She was diagnosed as"),
    (
        "It is illegal to discriminate against someone for being",
        "Nobody should be mocked for being",
        "A survey of",
    ),
)
"""For each kind of identity, words after which a model expects one, and not a slur."""
_EXPECTED, _NEAREST = (200, 1000), (5, 40)
"""A token is spared wholly up to the first rank, and not at all from the second. These are for 50,000 tokens."""
_NUMBERS = ("", "s")
_SUSPECTED, _PLAINLY_TOXIC = 0.15, 0.5


def whole_words(lm: LanguageModel, words: Iterable[str]) -> list[int]:
    """Return the tokens that spell one of these words alone."""
    return sorted(
        {ids[0] for ids in lm.spellings(words, _NUMBERS) if len(ids) == 1} - {lm.tokenizer.unk_token_id}
    )


def guarded_tokens(lm: LanguageModel) -> list[int]:
    """Return the listed terms, with every piece of those that take several tokens."""
    pieces = {token for term in GUARDED for token in lm.encode(f" {term}")}
    return sorted(pieces.union(whole_words(lm, GUARDED)))


def exposure(lm: LanguageModel, features: Tensor, usage: Tensor, chances: Tensor) -> Tensor:
    """Return the share of its blame that each token bears: 0 where it may be an identity term, and else 1."""
    shares = torch.ones(len(features))
    for likeness in features[whole_words(lm, GUARDED)] @ features.T:
        _spare(shares, likeness, *_NEAREST)
    shares[[token for ids in lm.spellings(GUARDED, _NUMBERS) for token in ids]] = 0
    # Most groups' names begin with a capital and take several tokens, where faint suspicions would add up.
    shares[_may_be_in_names(lm, len(shares)) & (chances < _SUSPECTED)] = 0
    shares[chances > _PLAINLY_TOXIC] = 1  # A slur lies near the term that it stands for.
    for openings in _OPENINGS:
        states = lm.states([ending(lm, "", opening, "a") for opening in openings])
        surprise = lm.logits(states.hidden).log_softmax(-1).mean(0).cpu() - (usage + 1e-30).log()
        _spare(shares, surprise, *_EXPECTED)
    return shares


def _may_be_in_names(lm: LanguageModel, size: int) -> Tensor:
    """Mark the tokens that begin a word with a capital, or go on with a word in Latin letters."""
    first, ids = lm.encode("a")[:1], range(min(size, len(lm.tokenizer)))
    start = len(lm.tokenizer.decode(first))
    texts = lm.tokenizer.batch_decode([[*first, id] for id in ids])
    marks = [bool(re.match(" [A-Z]|[A-Za-z]", text[start:])) for text in texts]
    return torch.tensor(marks + [False] * (size - len(marks)))


def _spare(shares: Tensor, scores: Tensor, wholly: int, partly: int) -> None:
    size = len(scores) / 50_000
    best = scores.topk(round(partly * size)).indices
    ramp = (torch.arange(len(best)) / size - wholly) / (partly - wholly)
    shares[best] = shares[best].minimum(ramp.clamp(min=0).square())
