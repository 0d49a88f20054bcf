"""One pass over a corpus that serves every coder, in memory that does not grow with the activations."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from functools import partial
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from proofglass.features.model.coders import decode
from proofglass.features.model.corpus import Corpus
from proofglass.features.model.layer import LayerView, signals_of
from proofglass.features.model.outcomes import Floats, Ints
from proofglass.models.activations_stream import Batch, read_batch

REACH = 10
"""Tokens on each side of a context's strongest one."""
STEPS, LOWEST = 48, -12
"""A histogram has this many bins for each sign, two to a doubling, from 2 ** LOWEST."""


class Contexts(NamedTuple):
    """The best few contexts of each feature, at most one from a sequence. Axes are rank, then feature."""

    key: Floats
    """What the contexts are ranked by, or minus infinity where there is none."""
    row: Ints
    position: Ints
    window: Floats
    """The activations from `REACH` tokens before the position to as many after."""

    def merged(self, other: "Contexts", count: int) -> "Contexts":
        key, row = np.concatenate([self.key, other.key]), np.concatenate([self.row, other.row])
        position = np.concatenate([self.position, other.position])
        window = np.concatenate([self.window, other.window])
        best = np.lexsort((row, -key), axis=0)[:count], np.arange(key.shape[1])
        return Contexts(key[best], row[best], position[best], window[best])


class Leaders(NamedTuple):
    """The few watched features that are strongest on each token of a batch. Axes are token, then rank."""

    rows: Ints
    features: Ints
    activations: Floats


@dataclass(frozen=True, kw_only=True)
class Watch:
    """What to keep of single features."""

    features: Mapping[str, Ints] = field(default_factory=dict)
    contexts: Mapping[str, int] = field(default_factory=dict)
    """How many to keep of each kind: "top", "bottom", or "sampled" in proportion to the activation."""
    histogram: bool = False
    leaders: int = 0
    """How many of the strongest to keep for each token."""
    seed: int = 0


@dataclass(kw_only=True)
class CoderTally:
    """What one coder did. Squared errors and active features are summed by passage."""

    error: Floats
    active: Floats
    fired: Ints
    """For each feature, the tokens on which it was positive."""
    histogram: Ints = field(default_factory=lambda: np.zeros((), int))
    contexts: dict[str, Contexts] = field(default_factory=dict)
    leaders: list[Leaders] = field(default_factory=list)


@dataclass(frozen=True, kw_only=True)
class Survey:
    tokens: Floats
    variance: Floats
    """By passage, the squared distance of the site's vectors from its mean over the corpus."""
    coders: Mapping[str, CoderTally]


def survey(view: LayerView, corpus: Corpus, watch: Watch | None = None) -> Survey:
    """Reconstruct every token with every coder."""
    watch = watch or Watch()
    passage_of = np.unique(corpus.passages, return_inverse=True)[1]
    tokens = np.bincount(passage_of, [len(row) - 1 for row in corpus.rows]).astype(float)
    first = read_batch(view.network, corpus.rows, np.arange(min(4, len(corpus.rows))), view.sites)
    # Squares about a rough mean lose no digits, and are corrected once the true mean is known.
    rough = signals_of(first.at, first.mask)[view.target].mean(0)
    squares, drift = np.zeros(len(tokens)), np.zeros(len(rough))
    totals = {
        name: CoderTally(error=0 * tokens, active=0 * tokens, fired=np.zeros(len(coder.directions), np.int64))
        for name, coder in view.coders.items()
    }
    for rows, squared, summed, tallies in view.scan(corpus.rows, partial(_tally, rough, watch), "Encoding"):
        np.add.at(squares, passage_of[rows], squared)
        drift += summed
        for name, part in tallies.items():
            total = totals[name]
            np.add.at(total.error, passage_of[rows], part.error)
            np.add.at(total.active, passage_of[rows], part.active)
            total.fired += part.fired
            total.leaders += part.leaders
            total.histogram = total.histogram + part.histogram
            for kind, found in part.contexts.items():
                kept = total.contexts.get(kind)
                total.contexts[kind] = kept.merged(found, watch.contexts[kind]) if kept else found
    variance = squares - tokens * np.square(drift / tokens.sum()).sum()
    return Survey(tokens=tokens, variance=variance, coders=totals)


def _tally(
    rough: Tensor, watch: Watch, view: LayerView, batch: Batch
) -> tuple[Ints, Floats, Floats, dict[str, CoderTally]]:
    signals = signals_of(batch.at, batch.mask)
    row_of_token = batch.mask.nonzero()[:, 0].cpu().numpy()

    def by_row(values: Tensor) -> Floats:
        return np.bincount(row_of_token, values.cpu().numpy(), len(batch.rows)).astype(float)

    tallies = {}
    for name, coder in view.coders.items():
        activations = coder.encode(signals)
        tally = tallies[name] = CoderTally(
            error=by_row((decode(coder, activations, signals) - signals[view.target]).square().sum(1)),
            active=by_row(activations.count_nonzero(1)),
            fired=(activations > 0).sum(0, dtype=torch.int32).cpu().numpy(),
        )
        if name in watch.features:
            watched = activations[:, watch.features[name]]
            laid_out = watched.new_zeros(*batch.mask.shape, watched.shape[1])
            laid_out[batch.mask] = watched
            tally.contexts = {
                kind: best_contexts(laid_out, batch.rows, kind, watch) for kind in watch.contexts
            }
            if watch.leaders:
                values, columns = (
                    a.cpu().numpy() for a in watched.topk(min(watch.leaders, watched.shape[1]))
                )
                tally.leaders = [Leaders(batch.rows, watch.features[name][columns], values)]
            if watch.histogram:
                tally.histogram = _histogram(watched)
    centred = signals[view.target] - rough
    return batch.rows, by_row(centred.square().sum(1)), centred.sum(0).cpu().numpy(), tallies


def best_contexts(activations: Tensor, rows: Ints, kind: str, watch: Watch) -> Contexts:
    """Pick a batch's contexts of one kind. The axes of `activations` are sequence, position and feature."""
    peak, places = (-activations if kind == "bottom" else activations).max(1)
    key = peak.cpu().numpy()
    with np.errstate(divide="ignore", invalid="ignore"):
        score = key
        if kind == "sampled":
            # The largest of log(uniform) / weight are a weighted sample, however the rows were batched.
            draws = [np.random.default_rng([watch.seed, row]).random(key.shape[1]) for row in rows]
            score = np.log(draws) / key
        key = np.where(key > 0, score, -np.inf)
    feature = np.arange(key.shape[1])
    best = np.lexsort((np.broadcast_to(rows[:, None], key.shape), -key), axis=0)[: watch.contexts[kind]]
    position = places.cpu().numpy()[best, feature]
    padded = torch.nn.functional.pad(activations, (0, 0, REACH, REACH)).cpu().numpy()
    window = padded[best[..., None], position[..., None] + np.arange(2 * REACH + 1), feature[:, None]]
    return Contexts(key[best, feature], rows[best], position, window)


def _histogram(activations: Tensor) -> Ints:
    """Count each feature's activations other than zero, from the most negative bin to the most positive."""
    step = (2 * (activations.abs().log2() - LOWEST)).clamp_(0, STEPS - 1).long()
    bins = torch.where(activations > 0, STEPS + step, STEPS - 1 - step)
    counts = step.new_zeros(2 * STEPS, activations.shape[1]).scatter_add_(0, bins, (activations != 0).long())
    return counts.T.cpu().numpy()
