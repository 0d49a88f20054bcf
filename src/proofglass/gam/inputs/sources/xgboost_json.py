"""The parts of XGBoost's JSON that are read."""

from typing import TypedDict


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
