"""Absorption: how often a word's first letter is carried by some other feature than the letter's own."""

import re
from collections.abc import Iterator
from dataclasses import dataclass
from functools import partial

import numpy as np
import torch
from transformers import PreTrainedTokenizerBase

from proofglass.core.executor import map_shards
from proofglass.features.model.coders import amounts
from proofglass.features.model.corpus import first_rows
from proofglass.features.model.layer import LayerView, signals_of
from proofglass.features.model.outcomes import Flags, Floats, Ints, Outcome, UnitScores, gaps
from proofglass.features.solve.measures import Fitted
from proofglass.features.solve.measures.probes import (
    Code,
    Vectors,
    balance,
    fit_probe,
    largest,
    predict,
    vectors_of,
)
from proofglass.models.activations_kernels import fast_products

METRICS = ("absorption", "full_absorption")
_LEAD = " river has the first letter: R\n candle has the first letter: C\n window has the first letter: W\n"
_WORDS_AT_ONCE = 256
_LETTERS, _LETTERS_NEEDED, _GOOD_F1 = 26, 20, 0.6
_MOST_MAIN, _F1_GAIN = 10, 0.03
_ALIGNED, _FULLY_ALIGNED, _SHARE, _ABSORBERS = 0.1, 0.025, 0.4, 3
_TOO_WEAK = "Raise --words, or use a site that spells, as the first layer and the residual stream often do"


@dataclass(frozen=True)
class Absorption:
    """Words of one token, each read where it follows a few examples of spelling."""

    tokens: Ints
    letters: Ints

    @classmethod
    def of(cls, tokenizer: PreTrainedTokenizerBase, words: int, seed: int) -> "Absorption":
        spelled = tokenizer.convert_ids_to_tokens(list(range(len(tokenizer))))
        pairs = [
            (token, ord(text[1].lower()) - ord("a"))
            for token, text in enumerate(spelled)
            if text and re.fullmatch("[Ġ▁][A-Za-z]+", text)
        ]
        chosen = np.random.default_rng(seed).permutation(np.array(pairs, int).reshape(-1, 2))
        # Taking the letters in turn keeps the rare ones in a small sample.
        turn = np.zeros(len(chosen), int)
        for letter in range(_LETTERS):
            turn[chosen[:, 1] == letter] = np.arange((chosen[:, 1] == letter).sum())
        return cls(*chosen[np.sort(np.argsort(turn, kind="stable")[:words])].T)

    def fit(self, view: LayerView) -> Fitted:
        train = self._part(test=False)
        return fit_absorption(self._read(view, train), self.letters[train]) if len(train) > _LETTERS else {}

    def score(self, view: LayerView, fitted: Fitted) -> Iterator[Outcome]:
        if not fitted:
            reason = "the vocabulary has too few whole words in Latin letters"
            return iter(gaps(METRICS, view.coders, reason, "Use a model with such a vocabulary"))
        test = self._part(test=True)
        return score_absorption(self._read(view, test), self.letters[test], fitted)

    def _part(self, *, test: bool) -> Ints:
        return np.flatnonzero((np.arange(len(self.tokens)) % 4 == 0) == test)

    def _read(self, view: LayerView, words: Ints) -> Vectors:
        shards = np.array_split(self.tokens[words], -(-len(words) // _WORDS_AT_ONCE))
        parts = map_shards(partial(_encode_words, view), shards, "Reading words", device=view.network.device)
        return vectors_of(view, [np.concatenate(column) for column in zip(*parts, strict=True)])


def _encode_words(view: LayerView, tokens: Ints) -> list[Floats]:
    (lead,) = first_rows(view.network.tokenizer, [_LEAD], view.context - 1)
    signals = signals_of(view.network.read_endings(lead.tolist(), tokens.tolist(), view.sites))
    with torch.no_grad(), fast_products():
        matrices = [signals[view.target], *(amounts(coder, signals) for coder in view.coders.values())]
    return [matrix.cpu().numpy() for matrix in matrices]


def f1(predicted: Flags, truth: Flags) -> Floats:
    return 2 * (predicted & truth).sum(0) / np.maximum(1, predicted.sum(0) + truth.sum(0))


def fit_absorption(vectors: Vectors, letters: Ints) -> Fitted:
    """Fit a probe for each letter, and find each coder's main features for it. -1 pads their lists."""
    truth = letters[:, None] == np.arange(_LETTERS)
    present = np.flatnonzero(truth.any(0) & ~truth.all(0))
    probes = np.zeros((_LETTERS, vectors.outputs.shape[1] + 1))
    for letter in present:
        probes[letter] = fit_probe(vectors.outputs, truth[:, letter])
    fitted = {"probes": probes}
    for name, code in vectors.codes.items():
        main = fitted[f"{name}/main"] = np.full((_LETTERS, _MOST_MAIN), -1)
        for letter, weights in zip(
            present, _sparse_weights(code.activations, truth[:, present]), strict=True
        ):
            features = _grow(code.activations, largest(weights, _MOST_MAIN), truth[:, letter])
            main[letter, : len(features)] = features
    return fitted


def _sparse_weights(activations: Floats, truth: Flags) -> Floats:
    """Fit L1-penalised probes for all letters at once, whose largest weights nominate the main features."""
    inputs = torch.tensor(activations / max(activations.std(), 1e-9), dtype=torch.float32)
    targets, shares = (
        torch.tensor(truth).float(),
        torch.tensor(np.apply_along_axis(balance, 0, truth)).float(),
    )
    weights, bias = torch.zeros(truth.shape[1], inputs.shape[1]), torch.zeros(truth.shape[1])
    optimiser = torch.optim.Adam([weights, bias], lr=0.01)
    for _ in range(40):
        slopes = ((inputs @ weights.T + bias).sigmoid() - targets) * shares
        weights.grad, bias.grad = slopes.T @ inputs + 0.01 * weights.sign(), slopes.sum(0)
        optimiser.step()
    return weights.numpy()


def _grow(activations: Floats, candidates: Ints, truth: Flags) -> Ints:
    """Take candidates in order for as long as each raises F1 enough."""
    best = -1.0
    for size in range(1, len(candidates) + 1):
        inputs = activations[:, candidates[:size]]
        score = float(f1(predict(fit_probe(inputs, truth), inputs), truth))
        if score <= best + _F1_GAIN:
            return candidates[: size - 1]
        best = score
    return candidates


def absorbed(outputs: Floats, code: Code, probe: Floats, main: Ints) -> tuple[Floats, Floats]:
    """Return, for each word, the absorbed share of its letter and whether one feature absorbed it all."""
    direction = probe[:-1] / np.linalg.norm(probe[:-1])
    along = code.directions @ direction
    cosines = along / np.maximum(np.linalg.norm(code.directions, axis=1), 1e-12)
    parts, total = code.activations * along, outputs @ direction
    own = parts[:, main].sum(1)
    others = (cosines >= _ALIGNED) & ~np.isin(np.arange(len(along)), main)
    taken = -np.sort(-np.maximum(0, parts[:, others]), axis=1)[:, :_ABSORBERS].sum(1)
    usable = np.minimum(taken, total - own)
    with np.errstate(divide="ignore", invalid="ignore"):
        share = np.where(own <= 0, 1, usable / (usable + own))
    share = np.where((own >= total) | (total <= 0) | (taken < _SHARE * total), 0, share)
    silent = (code.activations[:, main] < 1e-8).all(1)
    full = (
        silent & (cosines[parts.argmax(1)] >= _FULLY_ALIGNED) & (total > 0) & (parts.max(1) >= _SHARE * total)
    )
    return share, 1.0 * full


def score_absorption(vectors: Vectors, letters: Ints, fitted: Fitted) -> Iterator[Outcome]:
    truth, predicted = letters[:, None] == np.arange(_LETTERS), predict(fitted["probes"], vectors.outputs)
    good = np.flatnonzero(f1(predicted, truth) > _GOOD_F1)
    if len(good) < _LETTERS_NEEDED:
        reason = (
            f"the layer barely spells: {len(good)} first-letter probes reach an F1 of {_GOOD_F1}, "
            f"and {_LETTERS_NEEDED} are needed"
        )
        yield from gaps(METRICS, vectors.codes, reason, _TOO_WEAK)
        return
    words = [np.flatnonzero(truth[:, letter] & predicted[:, letter]) for letter in good]
    weight = balance(letters[np.concatenate(words)])
    for name, code in vectors.codes.items():
        results = [
            absorbed(
                vectors.outputs[rows], Code(code.activations[rows], code.directions), probe, main[main >= 0]
            )
            for rows, probe, main in zip(
                words, fitted["probes"][good], fitted[f"{name}/main"][good], strict=True
            )
        ]
        for metric, parts in zip(METRICS, zip(*results, strict=True), strict=True):
            yield UnitScores(metric, name, weight * np.concatenate(parts), weight)
