"""Decision trees in one form, whichever library grew them, and their sum where each reads one feature."""

from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import partial

import numpy as np

from proofglass.gam.inputs.sources.additive import Additive, Summand, not_additive, unsupported
from proofglass.gam.inputs.sources.columns import TracedColumn
from proofglass.gam.inputs.sources.data import SourceInput
from proofglass.gam.model.structure import Floats, Ints, Mask


@dataclass(frozen=True, kw_only=True, eq=False)
class Tree:
    """Arrays by node. Node 0 is the root, and a leaf's `left` is negative."""

    columns: Ints
    left: Ints
    right: Ints
    cuts: Floats
    """The least double that goes right."""
    missing_left: Mask
    values: Floats
    """`[node, output]`: what a leaf adds to the scores."""
    listed: Mapping[int, Ints] = field(default_factory=dict)
    """For a split on categories, the codes that go left."""
    lines: Mapping[int, tuple[Floats, Mapping[int, Floats]]] = field(default_factory=dict)
    """For a linear leaf, its constant and a slope for some columns. `values` holds where one is missing."""

    def splits(self) -> list[int]:
        """Return the nodes that split, parents first."""
        found, level = [], [0]
        while level:
            level = [node for node in level if self.left[node] >= 0]
            found += level
            level = [int(child[node]) for node in level for child in (self.left, self.right)]
            if len(found) > len(self.left) or min(level, default=0) < 0:
                raise ValueError("a tree's nodes do not form a tree")
        return found

    def evaluate(self, columns: Mapping[int, Floats], count: int) -> Floats:
        """Return `[row, output]` for so many rows of the columns that it reads."""
        scores, stack = np.empty((count, self.values.shape[1])), [(0, np.arange(count))]
        while stack:
            node, rows = stack.pop()
            if self.left[node] >= 0:
                values = columns[self.columns[node]][rows]
                left = np.isin(values, self.listed[node]) if node in self.listed else values < self.cuts[node]
                left[np.isnan(values)] = self.missing_left[node]
                stack += [(self.left[node], rows[left]), (self.right[node], rows[~left])]
            elif node in self.lines:
                constant, slopes = self.lines[node]
                line = sum((columns[k][rows, None] * slope for k, slope in slopes.items()), constant)
                scores[rows] = np.where(np.isnan(line), self.values[node], line)
            else:
                scores[rows] = self.values[node]
        return scores


def sum_of_trees(trees: Iterable[Tree], columns: Sequence[TracedColumn], outputs: int) -> Additive:
    """Return the trees' sum, or refuse at the first path that reads two features."""
    intercept = np.zeros(outputs)
    groves: dict[SourceInput, list[Tree]] = {column.input: [] for column in columns}
    cuts: dict[SourceInput, dict[int, list[float]]] = defaultdict(lambda: defaultdict(list))
    for number, tree in enumerate(trees):
        reads = [
            (int(tree.columns[node]), [] if node in tree.listed else [tree.cuts[node]])
            for node in tree.splits()
        ]
        reads += [(k, []) for _, slopes in tree.lines.values() for k in slopes]
        if not reads:
            intercept += tree.evaluate({}, 1)[0]
            continue
        # Every path starts at the root, so each other split must read the root's feature.
        first = columns[reads[0][0]].input
        for k, cut in reads:
            if columns[k].input is not first:
                raise not_additive(
                    f'tree {number} splits on "{first.name}" and then on "{columns[k].input.name}"'
                )
            cuts[first][k] += cut
        groves[first].append(tree)
    parts = [_part(grove, columns, cuts[source], outputs) for source, grove in groves.items() if grove]
    # A logarithm that no tree reads still leaves some values without a score.
    parts += [Summand([c], np.zeros((1, outputs)), 0, np.zeros_like) for c in columns if c.degree is None]
    return Additive(intercept=intercept, parts=parts)


def _part(
    trees: Sequence[Tree], columns: Sequence[TracedColumn], cuts: Mapping[int, list[float]], outputs: int
) -> Summand:
    read = [columns[k] for k in cuts]
    name, is_number = read[0].input.name, read[0].input.levels is None
    is_linear = is_number and any(slopes for tree in trees for _, slopes in tree.lines.values())
    for column, own in zip(read, cuts.values(), strict=True):
        if is_number and column.degree != 0 and not column.monotone:
            raise unsupported(
                f'a tree that splits on a spline of "{name}"', "Give the trees the number itself"
            )
        if is_linear and column.degree not in (0, 1):
            raise unsupported(f'a linear tree of a curve of "{name}"', "Give the trees the number itself")
        column.note([cut for cut in own if abs(cut) > 1e-30])
    split = [column.cut(own) for column, own in zip(read, cuts.values(), strict=True)]
    return Summand(split, np.eye(outputs), int(is_linear), partial(_add, trees, list(cuts)))


def _add(trees: Sequence[Tree], places: Sequence[int], values: Floats) -> Floats:
    columns = dict(zip(places, values.T, strict=True))
    return np.asarray(sum(tree.evaluate(columns, len(values)) for tree in trees))


def set_bits(words: Ints) -> Ints:
    """Return the codes in a set that is kept as words of 32 bits."""
    return np.flatnonzero(np.asarray(words, np.int64)[:, None] >> np.arange(32) & 1)
