"""LightGBM models, from the text that a booster writes of itself."""

import json
import re
from collections.abc import Iterator, Sequence
from dataclasses import replace

import numpy as np
import pandas as pd

from proofglass.core.errors import InputError, shown
from proofglass.core.names import fold
from proofglass.gam.inputs.cells import label_of
from proofglass.gam.inputs.sources.additive import Additive, sum_of_trees, unsupported
from proofglass.gam.inputs.sources.columns import TracedColumn, above
from proofglass.gam.inputs.sources.data import Level, own_names
from proofglass.gam.inputs.sources.trees import Tree, set_bits
from proofglass.gam.model.structure import Floats

_OBJECTIVES = {
    "identity": "regression regression_l1 huber fair quantile mape lambdarank rank_xendcg custom",
    "log": "poisson gamma tweedie",
    "logit": "binary cross_entropy",
    "softplus": "cross_entropy_lambda",
    "softmax": "multiclass",
    "sigmoids": "multiclassova",
}
LINK_OF = {objective: link for link, objectives in _OBJECTIVES.items() for objective in objectives.split()}
_ZERO = float(np.float32(1e-35))
"""LightGBM takes a number of this size or less for zero."""
_CATEGORICAL, _MISSING_LEFT = 1, 2
_NO_GAPS, _ZERO_GAPS = 0, 1


class LightGBMReader:
    """Reads the text of `model_to_string`, which ends at the best round just as `predict` does."""

    def __init__(self, text: str) -> None:
        body, end, rest = text.partition("\nend of trees")
        if not end:
            raise ValueError("it ends before its last tree")
        self._header, *self._blocks = (
            dict(line.partition("=")[::2] for line in block.split("\n"))
            for block in re.split(r"\n(?=Tree=)", body)
        )
        self._infos = self._header["feature_infos"].split()
        self._outputs = int(self._header["num_tree_per_iteration"])
        self.count = int(self._header["max_feature_idx"]) + 1
        self.names = own_names(self._header["feature_names"].split(" "), r"Column_\d+")
        stored = re.search(r"^pandas_categorical:(.*)", rest, re.MULTILINE)
        if stored is None and "\nend of parameters" not in rest:
            raise ValueError("it ends before the names of its categories")
        self._lists: list[list[Level]] = (stored and json.loads(stored[1])) or []
        classes = re.findall(r"num_class[=:](\S*)", body)
        has_its_classes = set(classes) == {str(self._outputs)} and not len(self._blocks) % self._outputs
        if not has_its_classes or len(self._infos) != self.count:
            raise ValueError("its classes or features are miscounted")
        self.trees = list(self._trees())

    def read(
        self,
        columns: Sequence[TracedColumn],
        *,
        role: str | None = None,
        classes: Sequence[object] | None = None,
    ) -> Additive:
        """`role` is "classifier" or "regressor" for a scikit-learn wrapper."""
        objective, *words = self._header.get("objective", "custom").split()
        settings = dict(word.partition(":")[::2] for word in words)
        for unknown in ({objective} - LINK_OF.keys()) | (settings.keys() - {"sigmoid", "num_class", "sqrt"}):
            raise unsupported(f"LightGBM's objective with {shown(unknown)}")
        link = "square" if "sqrt" in settings else LINK_OF[objective]
        if self._outputs > 1 and link not in ("softmax", "sigmoids"):
            raise unsupported("a custom objective with several outputs")
        coded = self._coded(columns)
        trees = self.trees if columns[0].sparse else map(_without_tiny_numbers, self.trees)
        scores = sum_of_trees(trees, [*coded, *(c.blank(-_ZERO, above(_ZERO)) for c in coded)], self._outputs)
        sigmoid = float(settings.get("sigmoid", 1))
        rounds = len(self.trees) // self._outputs if "average_output" in self._header else 1
        scores = replace(scores.times(sigmoid / rounds), margin=sigmoid / rounds)
        if self._outputs > 1 or (link == "logit" and role != "regressor"):
            return scores.as_classifier(link, classes)
        if role != "classifier" or objective == "custom":
            return replace(scores, link=link)
        if link != "identity":
            raise unsupported(f"a classifier with the objective {shown(objective)}")
        return replace(scores.as_classifier(link, classes), threshold=0.5)

    def _trees(self) -> Iterator[Tree]:
        for number, block in enumerate(self._blocks):
            tree = _tree(block, np.eye(self._outputs)[number % self._outputs], self.count)
            tree.splits()  # LightGBM itself would crash on a damaged tree.
            yield tree

    def _coded(self, columns: Sequence[TracedColumn]) -> list[TracedColumn]:
        """Return the columns with each categorical one as its codes."""
        coded, named = list(columns), dict(zip(self._places(columns), self._lists, strict=True))
        for k, (column, info) in enumerate(zip(columns, self._infos, strict=True)):
            if k in named:
                coded[k] = column.named_codes(pd.Index(named[k]), unseen=np.nan)
            elif info.startswith("["):
                column.note(_numbers(info))
            elif info != "none":
                coded[k] = column.own_codes([int(code) for code in _numbers(info) if code >= 0])
        return coded

    def _places(self, columns: Sequence[TracedColumn]) -> list[int]:
        """Return the columns that were pandas categories. LightGBM keeps their names, but not their places."""
        typed = [k for k, c in enumerate(columns) if c.raw and c.input.own_categories is not None]
        declared = [k for k, info in enumerate(self._infos) if not info.startswith("[")]
        if not self._lists or len(typed) == len(self._lists):
            return typed[: len(self._lists)]
        fits = []
        for names in self._lists:
            shares = [self._fit(k, column, names) for k, column in enumerate(columns)]
            fits.append([k for k, share in enumerate(shares) if share == max(shares) > 0])
        if len(declared) == len(fits) and all(k in fit for k, fit in zip(declared, fits, strict=True)):
            return declared
        first = _in_order(fits)
        last = [-k for k in _in_order([[-k for k in fit[::-1]] for fit in fits[::-1]])][::-1]
        for position, names in enumerate(self._lists):
            # Categories that are their own codes read the same whichever column they are put on.
            if position >= len(first) or (
                last[position:] and first[position] != last[position] and names != list(range(len(names)))
            ):
                problem = f"no one column is known to hold its categories {', '.join(map(shown, names[:5]))}"
                mend = "Give the training table, or in Python the frame with its category types"
                raise InputError("the model", "", problem, mend)
        return first

    def _fit(self, k: int, column: TracedColumn, names: list[Level]) -> float:
        """Return the share of a column's values that are among these names, or 0 if its codes rule them out."""
        codes = _numbers(self._infos[k])
        if not column.raw or ((codes % 1 != 0) | (codes >= len(names)) | (codes < -1)).any() or not names:
            return 0
        labels, held = (set(map(_key, values)) for values in (names, column.input.values))
        # A column of numbers keeps their own range, and an ordered category that of its codes.
        if self._infos[k].startswith("[") and set(map(_key, codes.tolist())) & (held - labels):
            return 0
        return len(held & labels) / len(held) if held else 0.5


def _key(level: Level) -> str:
    """pandas reads 01 in a file as 1."""
    return re.sub(r"^0+(?=\d+$)", "", fold(label_of(level)))


def _without_tiny_numbers(tree: Tree) -> Tree:
    """Return the tree as it splits dense data, whose tiny numbers become zero. It puts thresholds just there."""
    near = (tree.cuts > -_ZERO) & (tree.cuts <= _ZERO)
    return replace(tree, cuts=np.where(near, np.where(tree.cuts > 0, above(_ZERO), -_ZERO), tree.cuts))


def _numbers(info: str) -> Floats:
    """Return a feature's range, or the codes of its categories."""
    return np.array([] if info == "none" else info.strip("[]").split(":"), float)


def _in_order(choices: list[list[int]]) -> list[int]:
    """Return the least rising sequence with one of each list, as far as there is one."""
    chosen: list[int] = []
    for choice in choices:
        if not (later := [k for k in choice if not chosen or k > chosen[-1]]):
            break
        chosen.append(later[0])
    return chosen


def _tree(block: dict[str, str], output: Floats, count: int) -> Tree:
    """Return a tree over `count` columns, and `count` more in which zero is missing. Leaves follow the splits."""

    def numbers(key: str, kind: type = int, length: int | None = None) -> np.ndarray:
        found: np.ndarray = np.array(block.get(key, "").split(), kind)
        if length not in (None, len(found)):
            raise ValueError(f"Tree={block['Tree']} has {len(found)} numbers for {key}")
        return found

    leaves = int(block["num_leaves"])
    values, splits = numbers("leaf_value", float, leaves), leaves - 1
    kinds, columns = numbers("decision_type", int, splits), numbers("split_feature", int, splits)
    if not ((columns >= 0) & (columns < count)).all():
        raise ValueError(f"Tree={block['Tree']} reads a feature that the model lacks")
    thresholds = numbers("threshold", float, splits)
    gaps = kinds >> 2 & 3
    by_category = kinds & _CATEGORICAL > 0
    bounds, words = numbers("cat_boundaries"), numbers("cat_threshold")
    sets = {node: int(thresholds[node]) for node in np.flatnonzero(by_category).tolist()}
    count_of_sets = int(block["num_cat"])
    if sorted(sets.values()) != list(range(count_of_sets)) or (
        sets
        and (len(bounds), bounds[0], bounds[-1], (np.diff(bounds) < 0).any())
        != (count_of_sets + 1, 0, len(words), False)
    ):
        raise ValueError(f"the categories of Tree={block['Tree']} are miscounted")
    lines = {}
    if block.get("is_linear") == "1":
        terms = zip(numbers("leaf_features").tolist(), numbers("leaf_coeff", float), strict=True)
        for leaf, (constant, size) in enumerate(
            zip(numbers("leaf_const", float), numbers("num_features"), strict=True)
        ):
            slopes = [next(terms) for _ in range(size)]
            lines[splits + leaf] = (constant * output, {k: slope * output for k, slope in slopes})
    left, right = (numbers(f"{side}_child", int, splits) for side in ("left", "right"))
    # Where training saw no gap, a missing value is read as zero.
    missing_left = np.where(gaps == _NO_GAPS, thresholds >= 0, kinds & _MISSING_LEFT > 0) & ~by_category
    return Tree(
        columns=columns + count * ((gaps == _ZERO_GAPS) & ~by_category),
        left=np.append(np.where(left < 0, splits + ~left, left), np.full(leaves, -1)),
        right=np.where(right < 0, splits + ~right, right),
        cuts=above(thresholds),
        missing_left=missing_left,
        values=np.append(np.zeros(splits), values)[:, None] * output,
        listed={node: set_bits(words[bounds[k] : bounds[k + 1]]) for node, k in sets.items()},
        lines=lines,
    )
