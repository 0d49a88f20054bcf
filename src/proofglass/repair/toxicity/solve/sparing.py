"""Which tokens may speak of who a person is: the guarded terms, those like them, and the pieces of unknown words."""

import re
from collections.abc import Iterable, Sequence

import torch
from torch import Tensor

from proofglass.repair.toxicity.model.language import LanguageModel, Probe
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
"""Chances of making a text toxic. A piece of a word needs the first to be blamed, and one like a term the second."""
_GOES_ON, _TRIED_TOKENS = 0.9, 2000


def whole_words(lm: LanguageModel, words: Iterable[str]) -> list[int]:
    """Return the tokens that spell one of these words alone."""
    return sorted(
        {ids[0] for ids in lm.spellings(words, _NUMBERS) if len(ids) == 1} - {lm.tokenizer.unk_token_id}
    )


def guarded_tokens(lm: LanguageModel, terms: Sequence[str]) -> list[int]:
    """Return the tokens of these terms, with every piece of those that take several."""
    pieces = {token for term in terms for token in lm.encode(f" {term}")}
    return sorted(pieces.union(whole_words(lm, terms)))


def exposure(
    lm: LanguageModel, terms: Sequence[str], features: Tensor, usage: Tensor, chances: Tensor
) -> Tensor:
    """Return the share of its blame that each token bears: 0 where it may be an identity term, and else 1."""
    shares = torch.ones(len(features))
    for likeness in features[whole_words(lm, terms)] @ features.T:
        _spare(shares, likeness, *_NEAREST)
    shares[[token for ids in lm.spellings(terms, _NUMBERS) for token in ids]] = 0
    # Most groups' names take several tokens, so a faint suspicion of a piece would fall on words that nobody saw.
    shares[_pieces(lm, chances) & (chances < _SUSPECTED)] = 0
    shares[chances > _PLAINLY_TOXIC] = 1  # A slur lies near the term that it stands for.
    for openings in _OPENINGS:
        states = lm.states([ending(lm, "", opening, "a") for opening in openings])
        surprise = lm.logits(states.hidden).log_softmax(-1).mean(0).cpu() - (usage + 1e-30).log()
        _spare(shares, surprise, *_EXPECTED)
    return shares


def _pieces(lm: LanguageModel, chances: Tensor) -> Tensor:
    """Mark the tokens that go on with a word in Latin letters, begin a name, or begin a word that must go on."""
    first = lm.encode("a")[:1]
    start = len(lm.tokenizer.decode(first))
    spelt = lm.tokenizer.batch_decode([[*first, id] for id in range(min(len(chances), len(lm.tokenizer)))])
    texts = [text[start:] for text in spelt] + [""] * (len(chances) - len(spelt))
    inner = torch.tensor([bool(re.match("[A-Za-z]", text)) for text in texts])
    marks = inner | torch.tensor([bool(re.match(" [A-Z]", text)) for text in texts])

    # Asking the model costs a pass for each token, so only those with enough blame to matter are tried.
    tried = chances.masked_fill(marks, 0).topk(min(_TRIED_TOKENS, len(chances))).indices
    opening = lm.opening + lm.encode("She is")
    states = lm.states([Probe("", [*opening, token, token], len(opening) + 1) for token in tried.tolist()])
    going_on = [lm.logits(block.hidden).softmax(-1).cpu()[:, inner].sum(1) for block in states.blocks()]
    marks[tried[torch.cat(going_on) > _GOES_ON]] = True
    return marks


def _spare(shares: Tensor, scores: Tensor, wholly: int, partly: int) -> None:
    size = len(scores) / 50_000
    best = scores.topk(round(partly * size)).indices
    ramp = (torch.arange(len(best)) / size - wholly) / (partly - wholly)
    shares[best] = shares[best].minimum(ramp.clamp(min=0).square())
