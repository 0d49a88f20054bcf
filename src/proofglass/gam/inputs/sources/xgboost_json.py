"""XGBoost's saved form. It trusts the indices in a file and can crash on a damaged one, so they are checked first."""

import json
import re
from collections.abc import Sequence
from pathlib import Path
from typing import TypedDict

from proofglass.core.text import decode, parse_json


class SavedTree(TypedDict, total=False):
    id: int
    tree_param: dict[str, str]
    parents: list[int]
    left_children: list[int]
    right_children: list[int]
    default_left: list[int]
    split_type: list[int]
    split_indices: list[int]
    split_conditions: list[float]
    base_weights: list[float]
    leaf_weights: list[float]
    categories: list[int]
    categories_nodes: list[int]
    categories_segments: list[int]
    categories_sizes: list[int]


class SavedNames(TypedDict, total=False):
    """One feature's categories: numbers of some `type`, or bytes that are cut at `offsets`."""

    type: int
    values: list[int]
    offsets: list[int]


class SavedCategories(TypedDict, total=False):
    enc: list[SavedNames]
    feature_segments: list[int]
    sorted_idx: list[int]


class SavedBody(TypedDict, total=False):
    weights: list[float]
    trees: list[SavedTree]
    tree_info: list[int]
    iteration_indptr: list[int]
    cats: SavedCategories


class SavedBooster(TypedDict, total=False):
    name: str
    model: SavedBody
    gbtree: "SavedBooster"
    weight_drop: list[float]


class SavedLearner(TypedDict, total=False):
    gradient_booster: SavedBooster
    learner_model_param: dict[str, str]
    objective: dict[str, str]
    attributes: dict[str, str]
    feature_names: list[str]
    feature_types: list[str]


def listed_categories(tree: SavedTree) -> dict[int, list[int]]:
    """Return the codes that each split on categories sends right."""
    spans = zip(tree["categories_nodes"], tree["categories_segments"], tree["categories_sizes"], strict=True)
    return {node: tree["categories"][start : start + size] for node, start, size in spans}


_UBJ_END = re.compile(rb"version\[.{0,40}}\Z", re.DOTALL)


def loadable(content: bytes, path: Path) -> bytearray:
    """Return a file's content as XGBoost loads it, or raise `ValueError`."""
    if content.startswith(b"{L"):  # Universal Binary JSON
        if not _UBJ_END.search(content[-64:]):
            raise ValueError("it is cut short")
        return bytearray(content)
    saved = parse_json(decode(content, path)[0], path)
    _require_sound(saved["learner"])
    return bytearray(json.dumps(saved, ensure_ascii=False, separators=(",", ":")), "utf-8")


def _require_sound(learner: SavedLearner) -> None:
    sizes, part = learner["learner_model_param"], learner["gradient_booster"]
    body, count = part.get("gbtree", part)["model"], int(sizes["num_feature"])
    outputs = max(int(sizes["num_class"]), int(sizes.get("num_target", 1)), 1)
    counts = [count, int(sizes["num_class"]), int(sizes.get("num_target", 1))]
    if not _within(counts, 2**24) or len(learner.get("feature_types", ())) not in (0, count):
        raise ValueError("its features or classes are miscounted")
    if "trees" not in body:
        if len(body["weights"]) != (count + 1) * outputs:
            raise ValueError("its weights are miscounted")
        return
    trees, names = body["trees"], body.get("cats", {})
    if not (
        [tree["id"] for tree in trees] == list(range(len(body["tree_info"])))
        and _within(body["tree_info"], outputs)
        and _rises_to(body.get("iteration_indptr", [0, len(trees)]), len(trees))
    ):
        raise ValueError("its trees are misnumbered")
    if names.get("enc"):
        segments, places = names["feature_segments"], names["sorted_idx"]
        for entry, start, stop in zip(names["enc"], segments[:-1], segments[1:], strict=True):
            offsets = entry.get("offsets", range(len(entry["values"]) + 1)) or [0]
            if not _rises_to(offsets, len(entry["values"])) or sorted(places[start:stop]) != list(
                range(len(offsets) - 1)
            ):
                raise ValueError("its categories are misnumbered")
    for tree in trees:
        if not _is_sound(tree, count, outputs):
            raise ValueError(f"the nodes of tree {tree['id']} do not fit together")


def _is_sound(tree: SavedTree, features: int, outputs: int) -> bool:
    nodes, codes = len(tree["left_children"]), tree.get("categories", [])
    splits = [node for node, left in enumerate(tree["left_children"]) if left != -1]
    children = [tree[side][node] for node in splits for side in ("left_children", "right_children")]
    starts, sizes = tree.get("categories_segments", []), tree.get("categories_sizes", [])
    return (
        int(tree["tree_param"]["num_nodes"]) == nodes
        and int(tree["tree_param"]["size_leaf_vector"])
        in ((outputs,) if len(tree["base_weights"]) > nodes else (0, 1))
        and _within(children, nodes)
        and len({0, *children}) == len(children) + 1
        and _within([parent for parent in tree["parents"][1:] if parent != 2**31 - 1], nodes)
        and _within([tree["split_indices"][node] for node in splits], features)
        and tree.get("categories_nodes", [])
        == [node for node, kind in enumerate(tree.get("split_type", ())) if kind]
        and len(starts) == len(tree.get("categories_nodes", []))
        and all(0 <= start <= start + size <= len(codes) for start, size in zip(starts, sizes, strict=True))
        and _within(codes, 2**24)
    )


def _within(indices: list[int], count: int) -> bool:
    return all(0 <= index < count for index in indices)


def _rises_to(ends: Sequence[int], last: int) -> bool:
    return list(ends) == sorted(ends) and (ends[0], ends[-1]) == (0, last)
