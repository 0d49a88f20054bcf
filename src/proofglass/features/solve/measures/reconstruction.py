"""How much of the layer a coder keeps: of its variance, and of the model's skill at predicting text."""

from collections.abc import Iterator

import numpy as np
import torch
from torch import Tensor
from torch.nn.functional import cross_entropy

from proofglass.features.model.coders import decode
from proofglass.features.model.corpus import Corpus
from proofglass.features.model.layer import LayerView, signals_of
from proofglass.features.model.outcomes import Floats, Ints, Outcome, UnitScores, gaps, is_clearly_positive
from proofglass.features.solve.survey import Survey
from proofglass.models.activations_stream import Batch

UNTRAINED = "a model with random weights predicts nothing", "Compare the other coders with doing nothing"
_OPENING = 32
"""Loss needs a whole pass for each coder. Short openings give more independent passages for that price."""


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


def loss_recovered(view: LayerView, corpus: Corpus, passages: int) -> list[Outcome]:
    """Score `(zeroed - coded) / (zeroed - clean)` in next-token loss, on the opening of some passages."""
    if not view.trained:
        return gaps(["loss_recovered"], view.coders, *UNTRAINED)
    firsts = np.unique(corpus.passages, return_index=True)[1][:passages]
    rows = [corpus.rows[row][: _OPENING + 1] for row in firsts]
    losses = np.zeros((2 + len(view.coders), len(rows)))
    for chosen, part in view.scan(rows, _losses, "Measuring the loss"):
        losses[:, chosen] = part
    clean, zeroed, *coded = losses
    if not is_clearly_positive(zeroed - clean):
        reason = "zeroing this layer does not measurably raise the loss, so there is nothing to recover"
        return gaps(["loss_recovered"], view.coders, reason, "Raise --examples, or use another layer")
    return [
        UnitScores("loss_recovered", name, zeroed - loss, zeroed - clean)
        for name, loss in zip(view.coders, coded, strict=True)
    ]


def _losses(view: LayerView, batch: Batch) -> tuple[Ints, Floats]:
    signals = signals_of(batch.at)
    predicts = batch.mask & batch.mask.roll(-1, 1)
    targets, row_of_token = batch.ids.roll(-1, 1)[predicts], predicts.nonzero()[:, 0].cpu().numpy()

    def loss_with(output: Tensor) -> Floats:
        hidden = signals["hidden"] + (output - signals["ff_out"]) * batch.mask[..., None]
        losses = cross_entropy(
            view.network.logits_from(view.layer, hidden, predicts), targets, reduction="none"
        )
        return np.bincount(row_of_token, losses.cpu().numpy(), len(batch.rows)).astype(float)

    outputs = [signals["ff_out"], torch.zeros_like(signals["ff_out"])]
    outputs += [decode(coder, coder.encode(signals), signals) for coder in view.coders.values()]
    return batch.rows, np.array([loss_with(output) for output in outputs])
