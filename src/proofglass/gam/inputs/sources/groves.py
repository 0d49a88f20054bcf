"""From a library's trees to terms: a table for each feature where every tree reads one, and otherwise our own trees."""

import math
from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import partial

import numpy as np

from proofglass.core.errors import InputError
from proofglass.gam.inputs.sources.additive import Additive, Summand, breaks_of, unsupported
from proofglass.gam.inputs.sources.columns import TracedColumn
from proofglass.gam.inputs.sources.data import SourceInput
from proofglass.gam.inputs.sources.trees import Grove, Tree
from proofglass.gam.model.structure import LEAF_BITS, Floats, Ints, TreesTerm, category_cuts

MOST_NODES = 5_000_000
Cuts = dict[int, list[float]]
"""The thresholds on each column that is read."""


def with_parts(scores: Additive) -> Additive:
    """Return the trees as parts if each reads one input. Otherwise they stay, and parts mark what has no score."""
    if (nodes := sum(len(tree.left) for grove in scores.groves for tree in grove.trees)) > MOST_NODES:
        problem = f"its trees have {nodes:,} nodes, and the limit is {MOST_NODES:,}"
        raise InputError("the model", "", problem, "Fit it with fewer or shallower trees")
    reads = [list(map(_cuts, grove.trees)) for grove in scores.groves]
    interact = any(
        len({grove.columns[k].input for k in cuts}) > 1
        for grove, by_tree in zip(scores.groves, reads, strict=True)
        for cuts in by_tree
    )
    if interact and any(part.weights.any() for part in scores.parts):
        raise unsupported(
            "a sum of a linear model and trees that read several features", "Import each by itself"
        )
    intercept, parts, blank = scores.intercept, list(scores.parts), np.zeros((1, len(scores.intercept)))
    for grove, by_tree in zip(scores.groves, reads, strict=True):
        trees: dict[SourceInput, list[Tree]] = defaultdict(list)
        thresholds: dict[SourceInput, Cuts] = defaultdict(lambda: defaultdict(list))
        for tree, cuts in zip(grove.trees, by_tree, strict=True):
            if interact and any(slopes for _, slopes in tree.lines.values()):
                raise unsupported("a linear tree that reads several features", "Fit it without linear_tree")
            if cuts:
                trees[grove.columns[next(iter(cuts))].input].append(tree)
            elif not interact:
                intercept = intercept + tree.evaluate({}, 1)[0] @ grove.weights
            for k, own in cuts.items():
                thresholds[grove.columns[k].input][k] += own
        for source, cuts in thresholds.items():
            split = _split_columns(grove, cuts)
            if interact:
                parts += [Summand([grove.columns[k]], blank, 0, np.zeros_like) for k in cuts]
            else:
                parts.append(_part(trees[source], list(cuts), split, grove.weights))
        # A logarithm that no tree reads still leaves some values without a score.
        parts += [Summand([c], blank, 0, np.zeros_like) for c in grove.columns if c.degree is None]
    return replace(scores, intercept=intercept, parts=parts, groves=scores.groves if interact else ())


def _cuts(tree: Tree) -> Cuts:
    found: Cuts = defaultdict(list)
    columns, cuts = tree.columns.tolist(), tree.cuts.tolist()
    for node in tree.splits():
        found[columns[node]] += [] if node in tree.listed else [cuts[node]]
    return {k: [] for _, slopes in tree.lines.values() for k in slopes} | found


def _split_columns(grove: Grove, cuts: Cuts) -> list[TracedColumn]:
    for k, own in cuts.items():
        column = grove.columns[k]
        if column.input.levels is None and column.degree != 0 and not column.monotone:
            what = f'a tree that splits on a spline of "{column.input.name}"'
            raise unsupported(what, "Give the trees the number itself")
        column.note([cut for cut in own if abs(cut) > 1e-30])
    return [grove.columns[k].cut(own) for k, own in cuts.items()]


def _part(trees: Sequence[Tree], places: list[int], split: list[TracedColumn], weights: Floats) -> Summand:
    source = split[0].input
    is_linear = source.levels is None and any(slopes for tree in trees for _, slopes in tree.lines.values())
    if is_linear and any(column.degree not in (0, 1) for column in split):
        raise unsupported(f'a linear tree of a curve of "{source.name}"', "Give the trees the number itself")
    return Summand(split, weights, int(is_linear), partial(_add, trees, places))


def _add(trees: Sequence[Tree], places: Sequence[int], values: Floats) -> Floats:
    columns = dict(zip(places, values.T, strict=True))
    return np.asarray(sum(tree.evaluate(columns, len(values)) for tree in trees))


Split = tuple[int, int, bool, float | tuple[int, ...]]
"""A grove, its column, whether a missing value goes left, and the threshold or the codes that go left."""


def to_trees(groves: Sequence[Grove], place: Mapping[SourceInput, int]) -> TreesTerm:
    """Return the trees with each split as a test on the bins of one feature. `place` numbers the features."""
    splits: dict[Split, int] = {}
    nodes, leaves = [], []
    for g, grove in enumerate(groves):
        for tree in grove.trees:
            order = tree.in_order()
            inner = order[is_split := tree.left[order] >= 0]
            rules = (
                tuple(tree.listed[n].tolist()) if n in tree.listed else tree.cuts[n] for n in inner.tolist()
            )
            own = zip(tree.columns[inner].tolist(), tree.missing_left[inner].tolist(), rules, strict=True)
            nodes.append(np.full(len(order), -1))
            nodes[-1][is_split] = [splits.setdefault((g, *split), len(splits)) for split in own]
            values = [
                tree.lines[n][0] if n in tree.lines else tree.values[n] for n in order[~is_split].tolist()
            ]
            leaves.append(np.array(values) @ grove.weights)
    by_input: dict[SourceInput, list[Split]] = defaultdict(list)
    for split in splits:
        by_input[groves[split[0]].columns[split[1]].input].append(split)
    tests: dict[tuple[int, ...], int] = {}
    test_of, cuts = np.full(len(splits) + 1, -1), {}
    for source in sorted(by_input, key=place.__getitem__):
        cuts[place[source]], edges = _tests(groves, source, by_input[source])
        for split, own_edges in edges.items():
            test_of[splits[split]] = tests.setdefault((place[source], *own_edges), len(tests))
    size = np.sum([np.abs(values).max(axis=0) for values in leaves], axis=0).max()
    if not size < 1e100:
        raise unsupported("a tree with a leaf that is not a finite number", "Fit the model again")
    step = 2.0 ** (math.ceil(math.log2(max(size * 1.001, 1e-100))) - LEAF_BITS)
    return TreesTerm(
        features=tuple(cuts),
        cuts=tuple(cuts.values()),
        reads=np.array([test[0] for test in tests]),
        edges=np.array([edge for test in tests for edge in test[1:]], dtype=np.int64),
        starts=np.cumsum([0, *(len(test) - 1 for test in tests)]),
        nodes=test_of[np.concatenate(nodes)],
        leaves=np.rint(np.concatenate(leaves) / step).astype(np.int64),
        step=step,
    )


def _tests(
    groves: Sequence[Grove], source: SourceInput, splits: Sequence[Split]
) -> tuple[Floats, dict[Split, list[int]]]:
    """Return the cuts of one input, and the bins at which each of its splits changes sides."""
    thresholds: dict[tuple[int, int, bool], list[float]] = defaultdict(list)
    for g, k, missing_left, rule in splits:
        thresholds[g, k, missing_left] += [] if isinstance(rule, tuple) else [rule]
    if source.levels is not None:
        cuts, cells = category_cuts(len(source.levels)), source.slots()
    else:
        cuts = breaks_of([groves[g].columns[k].cut(own) for (g, k, _), own in thresholds.items()])
        cells = np.array([np.nan, np.nextafter(cuts[0], -np.inf) if len(cuts) else 0.0, *cuts])
    values = {(g, k): groves[g].columns[k].values(cells).astype(float) for g, k, _ in thresholds}
    edges: dict[Split, list[int]] = {split: [] for split in splits}
    for (g, k, missing_left), own in thresholds.items():
        # A bin goes right at so many of the thresholds. Those between two neighbours' numbers change sides there.
        own, column = sorted(own), values[g, k]
        passed = np.where(
            np.isnan(column), 0 if missing_left else len(own), np.searchsorted(own, column, "right")
        )
        for bin_, ends in enumerate(zip([0, *passed[:-1].tolist()], passed.tolist(), strict=True)):
            for threshold in own[min(ends) : max(ends)]:
                edges[g, k, missing_left, threshold].append(bin_)
    for g, k, missing_left, rule in splits:
        if isinstance(rule, tuple):
            left: Ints = np.where(np.isnan(values[g, k]), missing_left, np.isin(values[g, k], rule))
            edges[g, k, missing_left, rule] = np.flatnonzero(np.diff(left, prepend=True)).tolist()
    return cuts, edges
