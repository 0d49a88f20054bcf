"""Boosted trees in which every path reads one feature: XGBoost, LightGBM and scikit-learn."""

import json
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import Any

import numpy as np

from proofglass.core.errors import InputError
from proofglass.gam.sources.probing import Shape, Source, not_additive

Split = tuple[int, float | None, Sequence[Any]]
"""A node's column, the least value that goes right (None for a split on categories), and its children."""

_XGBOOST_LINKS = {"binary:logistic": "logit", "binary:logitraw": "logit", "reg:logistic": "logit"}
_LOG_LINKS = ("count:poisson", "reg:gamma", "reg:tweedie", "poisson", "gamma", "tweedie")


def _walk(
    roots: Iterable[Any], split: Callable[[Any], Split | None], features: Sequence[int], names: Sequence[Any]
) -> Iterator[tuple[int, float | None]]:
    """Yield every split, after making sure that no path reads two features."""
    for number, root in enumerate(roots):
        stack = [(root, -1)]
        while stack:
            node, above = stack.pop()
            if (found := split(node)) is None:
                continue
            column, cut, children = found
            if above not in (-1, features[column]):
                raise not_additive(
                    f'tree {number} splits on "{names[above]}" and then on "{names[features[column]]}"'
                )
            yield column, cut
            stack += [(child, features[column]) for child in children]


def _shapes(
    splits: Iterable[tuple[int, float | None]], features: Sequence[int], shapes: list[Shape]
) -> list[Shape]:
    for column, cut in splits:
        shape = shapes[features[column]]
        if cut is None:
            shape.listed = True
        elif abs(cut) < 1e100:
            shape.knots.add(cut)
    return shapes


def _rounds_to(least: Any) -> float:
    """Return the least double that single precision rounds to `least` or more."""
    least = np.float32(least)
    halfway = (float(np.nextafter(least, np.float32(-np.inf))) + float(least)) / 2
    return halfway if np.float32(halfway) >= least else float(np.nextafter(halfway, np.inf))


def _above(threshold: float, *, single: bool) -> float:
    """Return the least double that fails `value <= threshold`."""
    if not single:
        return float(np.nextafter(threshold, np.inf))
    rounded = np.float32(threshold)
    return _rounds_to(rounded if float(rounded) > threshold else np.nextafter(rounded, np.float32(np.inf)))


def _classes(model: Any, link: str, count: int) -> Sequence[Any] | None:
    if link not in ("logit", "softmax"):
        return None
    return list(getattr(model, "classes_", range(max(count, 2))))


def from_xgboost(model: Any, names: Sequence[Any]) -> Source:
    import xgboost

    booster = model.get_booster() if hasattr(model, "get_booster") else model
    learner = json.loads(bytes(booster.save_raw("json")))["learner"]
    if learner["gradient_booster"]["name"] != "gbtree":
        raise InputError(
            "the model", "", "only XGBoost's gbtree booster is supported", "Fit with booster='gbtree'"
        )

    def split(node: tuple[dict[str, Any], int]) -> Split | None:
        tree, k = node
        if tree["left_children"][k] < 0:
            return None
        cut = None if tree["split_type"][k] else _rounds_to(tree["split_conditions"][k])
        return (
            tree["split_indices"][k],
            cut,
            [(tree, tree[f"{side}_children"][k]) for side in ("left", "right")],
        )

    def score(frame: Any) -> Any:
        if model is not booster:
            return model.predict(frame, output_margin=True, validate_features=False)
        return booster.predict(
            xgboost.DMatrix(frame, enable_categorical=True), output_margin=True, validate_features=False
        )

    objective, count = learner["objective"]["name"], int(learner["learner_model_param"]["num_class"])
    link = (
        "softmax"
        if count > 1
        else _XGBOOST_LINKS.get(objective, "log" if objective in _LOG_LINKS else "identity")
    )
    features = range(len(names))
    splits = _walk(
        ((tree, 0) for tree in learner["gradient_booster"]["model"]["trees"]), split, features, names
    )
    shapes = _shapes(splits, features, [Shape() for _ in names])
    # XGBoost adds its trees in single precision.
    return Source(
        kind="xgboost",
        score=score,
        shapes=shapes,
        link=link,
        classes=_classes(model, link, count),
        tolerance=1e-4,
    )


def from_lightgbm(model: Any, names: Sequence[Any]) -> Source:
    booster = getattr(model, "booster_", model)
    dump = booster.dump_model()

    def split(node: dict[str, Any]) -> Split | None:
        if "leaf_coeff" in node or node.get("missing_type") == "Zero":
            problem = "linear trees and zero_as_missing are not supported"
            raise InputError("the model", "", problem, "Fit LightGBM without them")
        if "split_feature" not in node:
            return None
        cut = _above(node["threshold"], single=False) if node["decision_type"] == "<=" else None
        return node["split_feature"], cut, (node["left_child"], node["right_child"])

    objective, count = dump.get("objective", "regression").split(), dump["num_class"]
    is_logit = objective in (["binary", "sigmoid:1"], ["cross_entropy"])
    if objective[0] == "binary" and not is_logit:
        raise InputError("the model", "", "its sigmoid is rescaled", "Fit LightGBM with sigmoid=1")
    link = (
        "softmax"
        if count > 1
        else "logit"
        if is_logit
        else "log"
        if objective[0] in _LOG_LINKS
        else "identity"
    )
    features = range(len(names))
    splits = _walk((tree["tree_structure"] for tree in dump["tree_info"]), split, features, names)
    return Source(
        kind="lightgbm",
        score=lambda frame: booster.predict(frame, raw_score=True),
        shapes=_shapes(splits, features, [Shape() for _ in names]),
        link=link,
        classes=_classes(model, link, count),
    )


def add_sklearn_splits(
    model: Any, features: Sequence[int], names: Sequence[Any], shapes: list[Shape]
) -> None:
    """Add the cuts of a scikit-learn ensemble, whose columns come from `features`."""
    if hasattr(model, "_predictors"):
        if model.is_categorical_ is not None:
            # It moves its categorical columns to the front before it fits.
            features = [features[k] for k in np.argsort(~model.is_categorical_, kind="stable")]
        roots: Iterable[Any] = ((tree.nodes, 0) for trees in model._predictors for tree in trees)
        splits = _walk(roots, _histogram_split, features, names)
    else:
        roots = ((tree.tree_, 0) for tree in np.ravel(getattr(model, "estimators_", [model])))
        splits = _walk(roots, _exact_split, features, names)
    _shapes(splits, features, shapes)


def _histogram_split(node: tuple[Any, int]) -> Split | None:
    nodes, k = node
    if nodes[k]["is_leaf"]:
        return None
    cut = None if nodes[k]["is_categorical"] else _above(nodes[k]["num_threshold"], single=False)
    return int(nodes[k]["feature_idx"]), cut, [(nodes, nodes[k]["left"]), (nodes, nodes[k]["right"])]


def _exact_split(node: tuple[Any, int]) -> Split | None:
    tree, k = node
    if tree.children_left[k] < 0:
        return None
    children = [(tree, tree.children_left[k]), (tree, tree.children_right[k])]
    return int(tree.feature[k]), _above(tree.threshold[k], single=True), children
