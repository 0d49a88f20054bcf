"""Checking a witness by listing every toss of its coins."""

import itertools
from collections import Counter
from collections.abc import Collection, Mapping
from fractions import Fraction

from proofglass.causal.model.evidence import BitModel, Witness
from proofglass.causal.model.graph import Graph

_MOST_COINS = 12
Bits = dict[int | str, int]


def disagrees(graph: Graph, witness: Witness, features: Collection[str], raw: bool) -> bool:
    """Both models must fit the graph, give one distribution, and give the two stated, different answers."""
    first, second = models = witness["models"]
    reads_features = raw or all(part in features for model in models for part in model["prediction"])
    queried = {node for model in models for node in model["nodes"] if node in witness["query"]}
    if not (
        reads_features and all(_fits(graph, model) for model in models) and set(witness["set"]) == queried
    ):
        return False
    answers = [_answer(graph, model, witness) for model in models]
    same_data = _distribution(graph, first) == _distribution(graph, second)
    return same_data and answers == witness["answers"] and answers[0] != answers[1]


def _coins(model: BitModel) -> list[int]:
    return [part for inputs in model["nodes"].values() for part in inputs if isinstance(part, int)]


def _fits(graph: Graph, model: BitModel) -> bool:
    """Each node reads only its parents, and coins that no other node reads."""
    coins, nodes = _coins(model), model["nodes"]
    follows = all(
        isinstance(part, int) or part in graph.parents[node] for node in nodes for part in nodes[node]
    )
    return follows and len(set(coins)) == len(coins) <= _MOST_COINS


def _tosses(model: BitModel) -> list[Bits]:
    coins = _coins(model)
    return [dict(zip(coins, bits, strict=True)) for bits in itertools.product((0, 1), repeat=len(coins))]


def _solve(model: BitModel, toss: Bits, setting: Mapping[str, int]) -> tuple[Bits, int]:
    """Return every node's value, and the prediction."""
    values = dict(toss)
    for node, inputs in model["nodes"].items():
        values[node] = setting.get(node, sum(values[part] for part in inputs) % 2)
    return values, sum(values[part] for part in model["prediction"]) % 2


def _distribution(graph: Graph, model: BitModel) -> dict[object, Fraction]:
    """Return the chance of each joint value of the observed nodes and the prediction."""
    seen: Counter[object] = Counter()
    for toss in _tosses(model):
        values, prediction = _solve(model, toss, {})
        seen[
            frozenset((node, values[node]) for node in model["nodes"] if node not in graph.latent), prediction
        ] += 1
    return {observation: Fraction(count, seen.total()) for observation, count in seen.items()}


def _answer(graph: Graph, model: BitModel, witness: Witness) -> Fraction:
    """Return the mean prediction under the setting, over the tosses that give the evidence."""
    evidence = {node: value for node, value in witness["evidence"].items() if node not in graph.latent}
    alike = [toss for toss in _tosses(model) if evidence.items() <= _solve(model, toss, {})[0].items()]
    return Fraction(sum(_solve(model, toss, witness["set"])[1] for toss in alike), len(alike))
