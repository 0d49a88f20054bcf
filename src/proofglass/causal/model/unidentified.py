"""What the data does say about a query that is not identified: the problem that bounds are solutions of.

The training frequencies are taken as the true distribution, and the input as saying nothing beyond its concepts.
"""

import itertools
import math
from collections.abc import Collection, Mapping
from dataclasses import dataclass
from fractions import Fraction
from functools import cached_property

import numpy as np

from proofglass.causal.model.classifier import probabilities
from proofglass.causal.model.counts import Counts, RowCounts
from proofglass.causal.model.graph import Graph, reached
from proofglass.causal.model.stored import CausalModel

MOST_WORLDS = 4096
MOST_TYPES = 5000
World = dict[str, float]


@dataclass(frozen=True)
class ResponseProgram:
    """A linear programme over the joint response types of one confounded block."""

    produces: np.ndarray
    """`[observation, type]`: whether the type gives the observation."""
    chances: list[Fraction]
    payoffs: list[Fraction]


def noise_block(graph: Graph, start: str, discrete: Collection[str]) -> list[str]:
    """Return the nodes that share their noise with this one, if all are discrete and share it with each other."""
    links = {frozenset(pair) for pair in graph.confounded}
    links |= {
        frozenset(pair) for node in graph.latent for pair in itertools.combinations(graph.children[node], 2)
    }
    neighbours = graph.adjacency(edge for link in links for edge in itertools.permutations(link, 2))
    members = reached(neighbours, [start])
    block = [node for node in graph.order if node in members]
    inputs = {parent for node in block for parent in graph.parents[node]}
    pooled = len(block) > 1 and all(frozenset(pair) in links for pair in itertools.combinations(block, 2))
    # A latent with causes of its own would pass on more than noise.
    plain = all(name in discrete or (name in graph.latent and not graph.parents[name]) for name in inputs)
    return block if pooled and plain and all(node in discrete for node in block) else []


def families(graph: Graph, training: RowCounts, features: list[str]) -> list[Counts]:
    """Return the counts that bounds can need: of each node that leads to a feature, or its block, with their parents.

    Counts with fewer than two rows to a cell would be the rows themselves. Without them, bounds are wider.
    """
    discrete = {concept.name for concept in training.concepts if concept.levels}
    wanted = set()
    for node in discrete.intersection(reached(graph.parents, features)):
        if graph.parents[node] and not graph.has_undecided_edges:
            for group in filter(None, ([node], noise_block(graph, node, discrete))):
                family = {*group, *(parent for member in group for parent in graph.parents[member])}
                wanted.add(tuple(sorted(family & discrete)))
    found = (training.counts(list(names)) for names in sorted(wanted))
    return [counts for counts in found if 2 * len(counts.cells) <= training.tallies.sum()]


class OpenQuery:
    def __init__(self, model: CausalModel, setting: Mapping[str, float], label: int) -> None:
        self.model, self.setting, self._label = model, dict(setting), label
        graph, self.features = model.graph, model.classifiers[0].features
        below = reached(graph.possible_children, setting)
        above = reached({**graph.parents, **{node: [] for node in setting}}, self.features)
        self.affected = [
            node for node in graph.order if node in below and node in above and node not in setting
        ]
        self.levels = {c.name: len(c.levels) for c in model.concepts if c.levels}
        needed = {
            *self.affected,
            *(p for node in self.affected for p in graph.parents[node] if p not in graph.latent),
        }
        self._is_small = not graph.has_undecided_edges and needed <= self.levels.keys()
        self._is_small &= math.prod(self.levels.get(node, 1) for node in self.affected) <= MOST_WORLDS

    def covers(self, actual: World) -> bool:
        """Whether the case is small and discrete, with every concept given at a level that training saw."""
        given = len(actual) == len(self.model.names)
        return self._is_small and given and all(actual[name] < count for name, count in self.levels.items())

    def parents(self, node: str) -> list[str]:
        return [parent for parent in self.model.graph.parents[node] if parent in self.levels]

    def is_confounded(self, node: str) -> bool:
        graph = self.model.graph
        return any(node in pair for pair in graph.confounded) or len(self.parents(node)) < len(
            graph.parents[node]
        )

    def chance(self, node: str, world: Mapping[str, float], given: list[str]) -> Fraction | None:
        """Return the frequency of the node's value among rows that match `given`, or None if none are counted."""
        counts = next((counts for counts in self.model.families if {node, *given} <= set(counts.names)), None)
        if counts is None:
            return None
        *others, own = (counts.rows[:, counts.names.index(name)] == world[name] for name in (*given, node))
        matches = np.all([np.ones_like(own), *others], axis=0)
        total, hits = int(counts.totals[matches].sum()), int(counts.totals[matches & own].sum())
        return Fraction(hits, total) if total else None

    def caps(self, node: str, actual: World, other: World) -> tuple[list[Fraction], bool]:
        """Return the most probability that each value can have in the other world, and whether that is tight.

        Only the node's two marginals tie its value in one world to its value in the other.
        """
        parents, values = self.parents(node), range(self.levels[node])
        if all(actual[parent] == other[parent] for parent in parents):
            return [Fraction(value == actual[node]) for value in values], True
        seen, chances = (
            self.chance(node, actual, parents),
            [self.chance(node, {**other, node: v}, parents) for v in values],
        )
        if self.is_confounded(node) or not seen:
            return [Fraction(1)] * len(values), False
        return [Fraction(1) if chance is None else chance / seen for chance in chances], True

    def payoffs(self, actual: World) -> dict[tuple[int, ...], Fraction]:
        """Return the model's output for each joint value of the affected nodes."""
        worlds = list(itertools.product(*(range(self.levels[node]) for node in self.affected)))
        full = (
            {**actual, **self.setting, **dict(zip(self.affected, world, strict=True))} for world in worlds
        )
        rows = np.array([[world[name] for name in self.features] for world in full], dtype=float)
        outputs = probabilities(self.model.classifiers[0], rows)[:, self._label]
        return dict(zip(worlds, map(Fraction, outputs), strict=True))

    @cached_property
    def block(self) -> list[str]:
        """The block of shared noise that holds every affected node, if there is one."""
        block = noise_block(self.model.graph, self.affected[0], self.levels) if self.affected else []
        return block if set(self.affected) <= set(block) else []

    def program(self, actual: World) -> ResponseProgram | None:
        """Return the linear programme, where one confounded block holds every affected node and is small."""
        block, levels = self.block, self.levels
        shapes = [[levels[parent] for parent in self.parents(node)] for node in block]
        size = sum(
            math.prod(shape) * math.log(levels[node]) for node, shape in zip(block, shapes, strict=True)
        )
        if not block or size > math.log(MOST_TYPES):
            return None
        functions = [
            itertools.product(range(levels[n]), repeat=math.prod(s))
            for n, s in zip(block, shapes, strict=True)
        ]
        types = dict(zip(block, map(np.array, zip(*itertools.product(*functions), strict=True)), strict=True))
        count = len(types[block[0]])

        def response(node: str, world: Mapping[str, object]) -> np.ndarray:
            cell = np.zeros((), dtype=int)
            for parent in self.parents(node):
                cell = cell * levels[parent] + np.asarray(world[parent], dtype=int)
            return types[node][np.arange(count), cell]

        def observation(world: Mapping[str, float]) -> tuple[np.ndarray, Fraction | None]:
            """The block's factor of the joint distribution (Tian and Pearl, 2002)."""
            chance: Fraction | None = Fraction(1)
            for k, node in enumerate(block):
                given = sorted(
                    {*block[:k], *(p for earlier in block[: k + 1] for p in self.parents(earlier))}
                )
                if chance:
                    factor = self.chance(node, world, given)
                    chance = None if factor is None else chance * factor
            return np.all([response(node, world) == world[node] for node in block], axis=0), chance

        names = sorted({*block, *(parent for node in block for parent in self.parents(node))})
        worlds = (
            dict(zip(names, values, strict=True))
            for values in itertools.product(*(range(levels[n]) for n in names))
        )
        known = [(row, chance) for row, chance in map(observation, worlds) if chance is not None]
        fits, chance = observation(actual)
        if not chance:
            return None
        other: dict[str, object] = {**actual, **self.setting}
        for node in self.affected:
            other[node] = response(node, other)
        payoffs, outcomes = (
            self.payoffs(actual),
            zip(*(np.asarray(other[node]).tolist() for node in self.affected), strict=True),
        )
        values = [payoffs[outcome] * bool(fit) / chance for outcome, fit in zip(outcomes, fits, strict=True)]
        return ResponseProgram(np.array([row for row, _ in known]), [chance for _, chance in known], values)
