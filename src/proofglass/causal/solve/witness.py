"""Two causal models that agree on all data and disagree on the counterfactual.

Nodes that are not listed are coins of their own in both models.
"""

import itertools

from proofglass.causal.model.evidence import BitModel, Witness


def witness(query: list[str], path: list[str]) -> Witness:
    """Return the pair for an offending path. A path of one node stands for a model that reads the raw input."""
    first, *rest = path
    if not rest:
        # The input shows both the concept and the noise behind it, and no data tells which one is read.
        models = [
            BitModel(nodes={first: [0]}, prediction=[0]),
            BitModel(nodes={first: [0]}, prediction=[first]),
        ]
    else:
        copies: dict[str, list[int | str]] = {node: [before] for before, node in itertools.pairwise(rest)}
        models = [
            BitModel(nodes={first: [0], rest[0]: [1], **copies}, prediction=[rest[-1]]),
            BitModel(nodes={first: [0], rest[0]: [1, first], **copies}, prediction=[rest[-1]]),
        ]
    return {
        "query": query,
        "evidence": dict.fromkeys(path, 0),
        "set": {first: 1},
        "models": models,
        "answers": [0, 1],
    }
