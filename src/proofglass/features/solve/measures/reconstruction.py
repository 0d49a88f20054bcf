"""How much of the layer a coder keeps: of its variance, and of the model's skill at predicting text."""

from collections.abc import Callable, Iterator
from functools import partial

import numpy as np
import torch
from scipy import stats
from torch import Tensor
from torch.nn.functional import cross_entropy

from proofglass.features.model.coders import Signals, decode
from proofglass.features.model.corpus import Corpus
from proofglass.features.model.layer import LayerView, signals_of
from proofglass.features.model.outcomes import Floats, Ints, Outcome, UnitScores, gaps, is_clearly_positive
from proofglass.features.solve.survey import Survey
from proofglass.models.activations_stream import Batch

StandIns = Callable[[LayerView, Signals], list[Tensor]]
UNTRAINED = "a model with random weights predicts nothing", "Compare the other coders with doing nothing"
_OPENINGS = (32, 128, 512)
"""Loss needs a whole pass for each coder. Short openings give more independent passages for that price."""
LONGEST_OPENING = _OPENINGS[-1]
_CLEAR = 5
"""Openings grow until the harm of zeroing is this many standard errors, since every score is a share of it."""


def reconstruction(found: Survey) -> Iterator[Outcome]:
    """Yield each coder's alive rate, explained variance and sparsity."""
    for name, tally in found.coders.items():
        yield UnitScores("alive_rate", name, 1.0 * (tally.fired > 0), np.ones(len(tally.fired)))
        yield UnitScores("sparsity", name, tally.active, found.tokens)
        if found.variance.sum() > 0:
            yield UnitScores("explained_variance", name, found.variance - tally.error, found.variance)
        else:
            yield from gaps(
                ["explained_variance"], [name], "the layer's output never varies", "Use another layer"
            )


def loss_recovered(
    view: LayerView, corpus: Corpus, passages: int, longest: int = LONGEST_OPENING
) -> list[Outcome]:
    """Score `(zeroed - coded) / (zeroed - clean)` in next-token loss, on the opening of some passages."""
    if not view.trained:
        return gaps(["loss_recovered"], view.coders, *UNTRAINED)
    for opening in (each for each in _OPENINGS if each <= longest):
        text = corpus.openings(passages, opening)
        clean, zeroed = _by_passage(view, text, _bounds)
        if (zeroed - clean).mean() >= _CLEAR * stats.sem(zeroed - clean):
            break
    if not is_clearly_positive(zeroed - clean):
        reason = "zeroing this layer does not measurably raise the loss, so there is nothing to recover"
        return gaps(
            ["loss_recovered"], view.coders, reason, "Raise --examples and --tokens, or use another layer"
        )
    return [
        UnitScores("loss_recovered", name, zeroed - loss, zeroed - clean)
        for name, loss in zip(view.coders, _by_passage(view, text, _reconstructions), strict=True)
    ]


def _bounds(view: LayerView, signals: Signals) -> list[Tensor]:
    return [signals[view.target], torch.zeros_like(signals[view.target])]


def _reconstructions(view: LayerView, signals: Signals) -> list[Tensor]:
    return [decode(coder, coder.encode(signals), signals) for coder in view.coders.values()]


def _by_passage(view: LayerView, text: Corpus, stand_ins: StandIns) -> Floats:
    """Return the loss on each passage, in a row for each thing that is put in the site's place."""
    rows, parts = zip(*view.scan(text.rows, partial(_losses, stand_ins), "Measuring the loss"), strict=True)
    passage_of = np.unique(text.passages, return_inverse=True)[1][np.concatenate(rows)]
    return np.array([np.bincount(passage_of, losses) for losses in np.hstack(parts)])


def _losses(stand_ins: StandIns, view: LayerView, batch: Batch) -> tuple[Ints, Floats]:
    signals = signals_of(batch.at)
    predicts = batch.mask & batch.mask.roll(-1, 1)
    targets, row_of_token = batch.ids.roll(-1, 1)[predicts], predicts.nonzero()[:, 0].cpu().numpy()

    def loss_with(output: Tensor) -> Floats:
        change = (output - signals[view.target]) * batch.mask[..., None]
        logits = view.logits(signals[view.resumes_from], predicts, change)
        losses = cross_entropy(logits, targets, reduction="none")
        return np.bincount(row_of_token, losses.cpu().numpy(), len(batch.rows)).astype(float)

    return batch.rows, np.array([loss_with(output) for output in stand_ins(view, signals)])
