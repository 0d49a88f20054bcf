"""Two causal models that agree on all data and disagree on the counterfactual.

Every variable is a bit: the exclusive or of the listed parents and coins. Coins are fair and are named by numbers.
Nodes that are not listed are coins of their own in both models.
"""

import itertools
from typing import Any


def witness(query: list[str], path: list[str]) -> dict[str, Any]:
    """Return the pair for an offending path. A path of one node stands for a model that reads the raw input."""
    first, *rest = path
    if not rest:
        # The input shows both the concept and the noise behind it, and no data tells which one is read.
        models = [{"nodes": {first: [0]}, "prediction": [reads]} for reads in (0, first)]
    else:
        copies = {node: [before] for before, node in itertools.pairwise(rest)}
        models = [
            {"nodes": {first: [0], rest[0]: inputs, **copies}, "prediction": [rest[-1]]}
            for inputs in ([1], [1, first])
        ]
    return {
        "query": query,
        "evidence": dict.fromkeys(path, 0),
        "set": {first: 1},
        "models": models,
        "answers": [0, 1],
    }
