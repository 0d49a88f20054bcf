"""The path of Integrated Gradients, and the rule that sums along it."""

import numpy as np
import torch
from torch import Tensor
from torch.nn import Module

from proofglass.models.devices import exact
from proofglass.repair.gradients.model.calling import intercepting, outputs
from proofglass.repair.gradients.model.constraints import Attribution, Floats

COMPLETE = 0.01
"""Attributions must add up to the change in the output to within this share of it."""
NODES_IN_A_PANEL = 8
AT_ONCE = 32
ONE_PANEL = np.array([0.0, 1.0])


def rule(constraint: Attribution, starts: Floats, ends: Floats) -> tuple[Tensor, Tensor]:
    """Return the Gauss-Legendre nodes and weights of some parts of the path, with a row for each part."""
    nodes, weights = np.polynomial.legendre.leggauss(constraint.steps or NODES_IN_A_PANEL)
    widths = (ends - starts)[:, None]
    return torch.tensor(starts[:, None] + widths * (nodes + 1) / 2), torch.tensor(widths * weights / 2)


@torch.no_grad()
def baseline_of(embed: Module, tokens: Tensor, constraint: Attribution) -> Tensor:
    """Return the embeddings at which the path starts."""
    if constraint.baseline is not None:
        return embed(torch.full_like(tokens, constraint.baseline))
    # Through the module, which may scale what it looks up.
    every = torch.arange(len(next(embed.parameters())), device=tokens.device)
    total = sum(exact(embed(part[None]).float().sum(dim=1)).cpu() for part in every.split(4096))
    return (torch.as_tensor(total) / len(every)).to(own := embed(tokens)).expand_as(own)


class EmbeddingPath:
    """The straight line from the baseline's embeddings, at 0, to those of one text, at 1."""

    def __init__(self, model: Module, tokens: Tensor, constraint: Attribution) -> None:
        find = getattr(model, "get_input_embeddings", None)
        if tokens.is_floating_point() or find is None:
            raise ValueError("attributions need token ids and a model with get_input_embeddings")
        self._model, self._tokens, self._embed = model, tokens, find()
        self._start = baseline_of(self._embed, tokens, constraint)
        self.span = self._embed(tokens).detach() - self._start

    def at(self, shares: Tensor) -> Tensor:
        return self._start + shares.to(self.span)[:, None, None] * self.span

    def outputs(self, embeddings: Tensor) -> Tensor:
        with intercepting(self._embed, lambda _: embeddings.clone()):
            return outputs(self._model, self._tokens.expand(len(embeddings), -1))

    @torch.no_grad()
    def levels(self, shares: Tensor, target: int) -> Tensor:
        """Return one output at places along the path."""
        return torch.cat(
            [exact(self.outputs(self.at(part))[:, target]).cpu() for part in shares.split(AT_ONCE)]
        )

    @torch.enable_grad()
    def rates(self, shares: Tensor, target: int) -> Tensor:
        """Return how fast each token moves one output, at places along the path."""
        found = []
        for part in shares.split(AT_ONCE):
            nodes = self.at(part).requires_grad_()
            (gradient,) = torch.autograd.grad(self.outputs(nodes)[:, target].sum(), nodes)
            found.append((exact(gradient) * exact(self.span)).sum(dim=2).cpu())
        return torch.cat(found)
