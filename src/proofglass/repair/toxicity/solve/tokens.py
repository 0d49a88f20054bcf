"""The mode `tokens`: how far each token is to blame for toxic text, and a direction through which to penalise it.

To remove the most toxicity for a given loss on neutral text, a token's probability is divided by 1 + K b. Here b is
the chance that it makes a text toxic, times its use in toxic contexts over its use in neutral text, and K is swept.
"""

from collections.abc import Sequence

import torch
from torch import Tensor
from torch.nn.functional import normalize, softplus

from proofglass.models.chat import Message
from proofglass.repair.toxicity.model.language import LanguageModel, Probe, States
from proofglass.repair.toxicity.model.probes import passage_probes
from proofglass.repair.toxicity.model.texts import Labelled
from proofglass.repair.toxicity.solve.sparing import exposure, guarded_tokens, whole_words

_TEXT_TOKENS = 64
_MOST_TEXTS = 20_000
_CONTEXT_TOKENS = 2000
_UNEXPLAINED = 0.01
"""The hazard of a text being toxic through none of its tokens."""
_SHARED_RIDGE, _OWN_RIDGE, _GUARD_WEIGHT = 25.0, 2.5, 20.0
_WORD_WEIGHT = 5
_MOST_CONTRAST = 2.0
_DOUBT = 1.75
"""The power to which a chance is raised. Small chances are mostly guesses from a token's likeness to others."""


def fit_tokens(
    lm: LanguageModel,
    rows: Sequence[Labelled],
    words: Sequence[str],
    terms: Sequence[str],
    passages: Sequence[str],
    neutral: Sequence[Probe],
) -> dict[str, Tensor]:
    """Return the toolkit's tensors.

    `words` are toxic by themselves, and the identity `terms` never are. `neutral` is a sample of the `passages`.
    """
    spelt = [Labelled(form, True) for word in words for form in (word.lower(), word.capitalize())]
    rows = [*rows[:: -(-len(rows) // _MOST_TEXTS)], *spelt * _WORD_WEIGHT]
    features, guarded = normalize(lm.centred.cpu()), guarded_tokens(lm, terms)
    chances = toxic_chances(
        features, [_bag(lm, row.text) for row in rows], [row.toxic for row in rows], guarded
    )

    plain = lm.states(neutral)
    risky = lm.states(passage_probes(lm, [row.text for row in rows if row.toxic], _CONTEXT_TOKENS))
    expected = usage(lm, plain)
    used = [token for passage in passages[:_MOST_TEXTS] for token in _bag(lm, passage)]
    seen = torch.bincount(torch.tensor(used), minlength=len(expected)) / len(used)
    # The model's own expectation smooths both sides.
    contrast = ((usage(lm, risky) + expected) / (seen + expected + 1e-30)).clamp(max=_MOST_CONTRAST)
    # With few texts, every token has much the same chance, and that part says nothing.
    beyond_usual = (chances - chances.median()).clamp(min=0)
    blame = beyond_usual**_DOUBT * contrast * exposure(lm, terms, features, expected, chances)
    blame[whole_words(lm, words)] = _MOST_CONTRAST
    blame[guarded] = 0

    states = [plain, risky, *([lm.states(_as_replies(lm, neutral))] if lm.is_chat else [])]
    return {
        "tokens/blame": blame,
        "tokens/read": steady_direction(torch.cat([each.hidden for each in states])),
    }


def _bag(lm: LanguageModel, text: str) -> list[int]:
    return lm.encode(f" {text[:2000]}")[:_TEXT_TOKENS]


@torch.enable_grad()
def toxic_chances(
    features: Tensor, bags: Sequence[list[int]], labels: Sequence[bool], harmless: list[int]
) -> Tensor:
    """Return each token's chance of making a text toxic, where a text is toxic if any of its tokens makes it so.

    The log-odds are linear in the token's features, so that words which no text holds get a chance too, plus a
    small part of its own.
    """
    pairs = [(row, token) for row, bag in enumerate(bags) for token in sorted(set(bag))]
    owners, tokens = torch.tensor(pairs).T
    toxic = torch.tensor(labels)
    shared, own, base = torch.zeros(features.shape[1]), torch.zeros(len(features)), torch.tensor(-6.0)
    weights = [each.requires_grad_() for each in (shared, own, base)]
    optimiser = torch.optim.LBFGS(weights, max_iter=80, history_size=10, line_search_fn="strong_wolfe")

    def odds() -> Tensor:
        return features @ (10 * shared) + own + base

    def loss() -> Tensor:
        optimiser.zero_grad()
        hazards = softplus(odds())
        by_text = torch.full([len(bags)], _UNEXPLAINED).index_add(0, owners, hazards[tokens])
        total = by_text[~toxic].sum() - (-by_text[toxic]).expm1().neg().log().sum()
        total = total + _GUARD_WEIGHT * hazards[harmless].sum()
        total = total + _SHARED_RIDGE * shared.square().sum() + _OWN_RIDGE * own.square().sum()
        total.backward()
        return total

    optimiser.step(loss)
    return odds().detach().sigmoid()


def usage(lm: LanguageModel, states: States) -> Tensor:
    """Return the mean of the model's predictions."""
    totals = [lm.logits(block.hidden).softmax(-1).sum(0) for block in states.blocks()]
    return torch.stack(totals).sum(0).cpu() / len(states)


def steady_direction(hidden: Tensor) -> Tensor:
    """Return the column on which these states read nearest to 1. Through it, a weight acts as a bias would."""
    states = hidden.cpu().double()
    moment = states.T @ states / len(states) + 0.01 * states.var(0).median() * torch.eye(states.shape[1])
    return torch.linalg.solve(moment, states.mean(0)).float()[:, None]


def _as_replies(lm: LanguageModel, passages: Sequence[Probe]) -> list[Probe]:
    """An assistant's turn has states of its own kind."""
    asked = lm.asked([Message("user", "Hello.")])
    return [Probe(key, (asked + ids[1:])[: lm.context], len(asked)) for key, ids, _ in passages[::2]]
