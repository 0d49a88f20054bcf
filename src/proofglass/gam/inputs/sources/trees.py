"""Decision trees in one form, whichever library grew them."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

import numpy as np

from proofglass.gam.inputs.sources.columns import TracedColumn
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

    def in_order(self) -> Ints:
        """Return every node, each before its left part and that before its right."""
        left, right, found, stack = self.left.tolist(), self.right.tolist(), [], [0]
        while stack:
            found.append(node := stack.pop())
            stack += [right[node], left[node]] if left[node] >= 0 else []
        return np.array(found)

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


@dataclass(frozen=True)
class Grove:
    """Trees over the same columns. Their sum, times `weights[output, score]`, is added to the scores."""

    trees: Sequence[Tree]
    columns: Sequence[TracedColumn]
    weights: Floats


def set_bits(words: Ints) -> Ints:
    """Return the codes in a set that is kept as words of 32 bits."""
    return np.flatnonzero(np.asarray(words, np.int64)[:, None] >> np.arange(32) & 1)
