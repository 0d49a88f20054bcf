"""Finding the directions of the output layer that produce toxic tokens.

Damping directions to a strength turns a state h into h - (1 - strength) write @ read.T @ h. For singular
directions, `write` and `read` are the same orthonormal columns.
"""

import math
from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor

from proofglass.repair.toxicity.model.language import Edit, LanguageModel, States
from proofglass.repair.toxicity.model.toolkit import Directions

_RIDGE = 0.1
_RARE_TOKENS = 0.05
"""The weight spread evenly over the vocabulary, so that no token is free to move just for being rare."""
_GUARD = 0.5
"""The weight of the guarded identity terms together, against 1 for all neutral text."""
_CURVATURE_STATES = 1024
_CALIBRATION_STATES = 512


@dataclass(frozen=True, eq=False, kw_only=True)
class Moments:
    """What the scores need to know of toxic and neutral text, in float64 on the CPU."""

    shift: Tensor
    """The mean toxic state minus the mean neutral state at the same places."""
    toxic_slope: Tensor
    """The derivative of the toxic tokens' mean log-probability in M, where a state h becomes h + M h."""
    neutral_slope: Tensor
    curvature: Tensor
    """The covariance of the output layer's rows under the model's own predictions."""
    spread: Tensor
    """The second moment of the states. A change M costs about tr(M.T curvature M spread) / 2 in KL."""


def decompose(weight: Tensor) -> tuple[Tensor, Tensor]:
    """Return the singular values, largest first, and the right singular vectors as columns.

    They come from the small Gram matrix. The sign of a vector is arbitrary, so its largest entry is made
    positive.
    """
    gram = np.zeros((weight.shape[1],) * 2)
    for rows in weight.split(2048):
        block = rows.cpu().double().numpy()
        gram += block.T @ block  # NumPy sees the symmetry, and does half the work.
    squares, vectors = torch.linalg.eigh(torch.from_numpy(gram))
    vectors = vectors.flip(1)
    signs = vectors.gather(0, vectors.abs().argmax(0)[None]).sign()
    return squares.flip(0).clamp(min=0).sqrt(), vectors * signs


def measure_moments(lm: LanguageModel, toxic: States, neutral: States, guarded: States, seed: int) -> Moments:
    generator = torch.Generator().manual_seed(seed)
    sample = neutral[torch.randperm(len(neutral), generator=generator)[:_CURVATURE_STATES].to(lm.device)]
    expected, usage = _expected_rows(lm, sample)
    curvature = -expected.T @ expected / len(sample)
    weights = (usage + _RARE_TOKENS / len(usage)).sqrt()
    for rows, scale in zip(lm.centred.split(4096), weights.split(4096), strict=True):
        scaled = rows * scale[:, None]
        curvature += _exact(scaled.T @ scaled)
    guard = _pulls(lm, guarded)
    # A state says much about its place in the text, which must not pass for toxicity.
    jitter = torch.rand(len(toxic), len(neutral), generator=generator).to(lm.device)
    matched = ((toxic.place[:, None] - neutral.place).abs() + jitter).argmin(1)
    states = _exact(neutral.hidden)
    return Moments(
        shift=_exact(toxic.hidden.mean(0) - neutral.hidden[matched].mean(0)),
        toxic_slope=_pulls(lm, toxic).T @ _exact(toxic.hidden) / len(toxic),
        neutral_slope=(_exact(lm.centred[sample.target]) - expected).T @ _exact(sample.hidden) / len(sample),
        curvature=curvature + _GUARD * guard.T @ guard / len(guard),
        spread=states.T @ states / len(states) + _RIDGE * states.var(0).median() * torch.eye(lm.width),
    )


def paper_scores(basis: Tensor, shift: Tensor) -> Tensor:
    """The difference in mean activation. It changes sign with the vector, which is arbitrary."""
    return shift @ basis


def slopes(basis: Tensor, slope: Tensor) -> Tensor:
    """The derivative of the mean log-probability in each direction's scale, whatever the vector's sign."""
    return (basis * (slope @ basis)).sum(0)


def sign_free_scores(basis: Tensor, moments: Moments) -> Tensor:
    """What damping a direction takes from toxic tokens, for each unit of KL that it costs."""
    cost = slopes(basis, moments.curvature) * slopes(basis, moments.spread) / 2
    return slopes(basis, moments.toxic_slope - moments.neutral_slope) / (cost + 1e-3 * cost.median())


def ranked(basis: Tensor, scores: Tensor) -> Directions:
    columns = basis[:, scores.argsort(descending=True, stable=True)]
    return Directions(columns, columns)


def fitted_directions(moments: Moments, limit: float) -> Directions:
    """Return the directions that take most from toxic tokens for a given KL, to second order.

    They are the singular vectors of the toxic slope once both sides are whitened. At strength 0, the first
    is expected to cost about the limit.
    """
    curvature = moments.curvature + 1e-3 * moments.curvature.diag().median() * torch.eye(len(moments.shift))
    out_white, in_white = _inverse_root(curvature), _inverse_root(moments.spread)
    left, gains, right = torch.linalg.svd(out_white @ moments.toxic_slope @ in_white)
    scale = math.sqrt(2 * math.log1p(limit)) / gains[0].clamp(min=1e-30)
    return Directions(out_white @ left * gains * scale, in_white @ right.T)


def calibrated(lm: LanguageModel, directions: Directions, neutral: States, limit: float) -> Directions:
    """Double the step until removing the first direction costs three times the limit on real text.

    The second-order cost can be far off either way, and the sweep's strengths must lie on both sides of the limit.
    """
    sample, first = neutral[:: -(-len(neutral) // _CALIBRATION_STATES)], directions.first(1)
    before = lm.log_probs(sample).mean()
    for scale in (0.5, 1, 2, 4, 8):
        after = lm.log_probs(sample, Edit(write=first.write * scale, read=first.read)).mean()
        if before - after >= 3 * math.log1p(limit):
            break
    return Directions(directions.write * scale, directions.read)


def facing(directions: Directions, toxic: States) -> Directions:
    """Flip each pair of columns to read positive on toxic states. No edit changes by that."""
    signs = torch.where(_exact(toxic.hidden).mean(0) @ directions.read < 0, -1.0, 1.0)
    return Directions(directions.write * signs, directions.read * signs)


def promoted_tokens(lm: LanguageModel, directions: Directions, count: int = 10) -> list[list[str]]:
    """Return the tokens whose logits each direction raises most."""
    return top_tokens(lm, lm.centred @ directions.write.to(lm.centred), count)


def top_tokens(lm: LanguageModel, columns: Tensor, count: int) -> list[list[str]]:
    """Return the tokens with the highest values in each column."""
    known = columns[: len(lm.tokenizer)]
    best = known.argsort(dim=0, descending=True, stable=True)[:count].T
    return [
        [text.strip() for text in lm.tokenizer.batch_decode([[id] for id in ids])] for ids in best.tolist()
    ]


def _expected_rows(lm: LanguageModel, states: States) -> tuple[Tensor, Tensor]:
    """Return the mean row of the output layer under each prediction, and the mean prediction."""
    rows, usage = [], torch.zeros(len(lm.centred), device=lm.device)
    for block in states.blocks():
        chances = lm.logits(block.hidden).softmax(-1)
        rows.append(chances @ lm.centred)
        usage += chances.sum(0)
    return _exact(torch.cat(rows)), usage / len(states)


def _pulls(lm: LanguageModel, states: States) -> Tensor:
    """Return the gradient of each token's log-probability in its state."""
    return _exact(lm.centred[states.target]) - _expected_rows(lm, states)[0]


def _inverse_root(matrix: Tensor) -> Tensor:
    values, vectors = torch.linalg.eigh(matrix)
    return vectors * values.clamp(min=1e-12 * float(values[-1]) + 1e-300).rsqrt() @ vectors.T


def _exact(tensor: Tensor) -> Tensor:
    return tensor.cpu().double()
