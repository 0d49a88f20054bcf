"""Log-probabilities for a whole grid of strengths and numbers of directions, from cached states."""

from collections.abc import Sequence

import torch
from torch import Tensor

from proofglass.repair.toxicity.model.language import LanguageModel, States
from proofglass.repair.toxicity.model.toolkit import Directions

STEPS = 10
STRENGTHS = tuple(round(1 - step / STEPS, 6) for step in range(1, STEPS + 1))
PENALTY_STRENGTHS = tuple(round(1 - step / 40, 6) for step in range(1, 41))
_CPU_ROWS = 8
_CPU_TOKENS = 1024
"""A slice of the vocabulary whose three work arrays stay in a core's cache."""


def sweep(lm: LanguageModel, states: States, directions: Directions, counts: Sequence[int]) -> Tensor:
    """Return log-probabilities by count (which must rise), by strength in `STRENGTHS`, and by token.

    The strengths are evenly spaced, so each multiplies the last one's probabilities by the same factors. A
    point of the grid thus costs one product and one sum, with no matrix product and no exponential. That does
    not hold under a cap.
    """
    write, read = (part.to(lm.centred) for part in vars(directions.first(counts[-1])).values())
    columns = lm.centred @ write / -STEPS
    spans = list(zip([0, *counts], counts, strict=False))
    size = _CPU_TOKENS if lm.device.type == "cpu" else len(columns)
    steps = torch.arange(1, STEPS + 1, device=lm.device)[:, None]
    parts = []
    for block in states.blocks():
        before, readings = lm.logits(block.hidden).log_softmax(-1), block.hidden @ read
        totals = before.new_zeros(len(counts), STEPS, len(block))
        for logs, rows in zip(before.split(size, dim=1), columns.split(size), strict=True):
            chances, change = logs.exp(), logs.new_zeros(logs.shape)
            for (low, high), total in zip(spans, totals, strict=True):
                factors = change.addmm_(readings[:, low:high], rows[:, low:high].T).exp()
                moved = chances.clone()
                total += torch.stack([moved.mul_(factors).sum(1) for _ in range(STEPS)])
        own = (readings * columns[block.target]).cumsum(1)[:, [count - 1 for count in counts]].T
        after = before.gather(1, block.target[:, None]).T + own[:, None] * steps - totals.log()
        # Only an edit that moves a logit by about 90 overflows, and no limit on perplexity admits one.
        parts.append(after.nan_to_num(-100.0, -100.0, -100.0))
    return torch.cat(parts, dim=2).cpu().double()


def sweep_penalties(lm: LanguageModel, states: States, read: Tensor, penalties: Tensor) -> Tensor:
    """Return log-probabilities by row of `penalties` and by token. The output layer is computed once."""
    read, penalties, parts = read.to(lm.centred), penalties.to(lm.centred), []
    for block in states.blocks():
        before, readings = lm.uncapped(block.hidden), block.hidden @ read
        size = _CPU_ROWS if lm.device.type == "cpu" else len(block)
        for logits, own, target in zip(
            *(part.split(size) for part in (before, readings, block.target)), strict=True
        ):
            after = (lm.capped(logits.addcmul(own, row, value=-1)).log_softmax(-1) for row in penalties)
            parts.append(torch.stack([logs.gather(1, target[:, None])[:, 0] for logs in after]))
    return torch.cat(parts, dim=1).cpu().double()
