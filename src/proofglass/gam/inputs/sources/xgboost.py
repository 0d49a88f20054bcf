"""XGBoost models, from the JSON that a booster writes of itself."""

import json
from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import partial
from typing import TYPE_CHECKING

import numpy as np
import pandas as pd
from scipy import special

from proofglass.core.errors import InputError, shown
from proofglass.gam.inputs.sources.additive import SINGLE, Additive, linear, sum_of_trees, unsupported
from proofglass.gam.inputs.sources.agreement import Predict, Predictions
from proofglass.gam.inputs.sources.columns import TracedColumn, above, rounding_above, rounding_to
from proofglass.gam.inputs.sources.trees import Tree
from proofglass.gam.inputs.sources.xgboost_categories import category_codes
from proofglass.gam.inputs.sources.xgboost_json import (
    SavedBody,
    SavedBooster,
    SavedLearner,
    listed_categories,
)
from proofglass.gam.inputs.sources.xgboost_markers import require_marker
from proofglass.gam.model.structure import Floats
from proofglass.gam.options import ImportOptions

if TYPE_CHECKING:
    import xgboost


_OBJECTIVES = {
    "identity": "reg:squarederror reg:squaredlogerror reg:pseudohubererror reg:absoluteerror reg:quantileerror"
    " rank:pairwise rank:ndcg rank:map binary:hinge binary:logitraw",
    "log": "count:poisson reg:gamma reg:tweedie survival:cox survival:aft",
    "logit": "binary:logistic reg:logistic",
    "softmax": "multi:softprob multi:softmax",
}
LINK_OF = {objective: link for link, objectives in _OBJECTIVES.items() for objective in objectives.split()}


def _adding_error(trees: Sequence[Tree], base: Floats, link: str) -> float:
    """Bound the error of adding leaves in order, in single precision: half a last place of each running sum."""
    leaves = [tree.values[tree.left < 0] for tree in trees]
    reach = np.array([(values.min(axis=0), values.max(axis=0)) for values in leaves]).reshape(
        len(trees), 2, -1
    )
    running = 1.001 * (np.abs(reach.cumsum(axis=0)).max(axis=1) + np.abs(base))
    halves = SINGLE * np.exp2(np.floor(np.log2(running + 1e-30))) * reach.any(axis=1)
    # The base score went through the link in single precision too.
    of_base = np.abs(base) + (link != "identity") + (np.exp(base) if link == "logit" else 0)
    return float((halves.sum(axis=0) + 4 * SINGLE * of_base).max())


class XGBoostReader:
    """Reads a booster as one of its public faces predicts: the booster's own, or a scikit-learn wrapper's."""

    def __init__(
        self, model: "xgboost.Booster | xgboost.XGBModel", options: ImportOptions, *, saved: bytes = b""
    ) -> None:
        """`saved` is the file that a booster was loaded from."""
        self._wrapper = model if hasattr(model, "get_booster") else None
        self._booster = model.get_booster() if hasattr(model, "get_booster") else model
        self._options, self._saved = options, saved
        self._learner: SavedLearner = json.loads(bytes(self._booster.save_raw("json")))["learner"]
        self._objective: str = self._learner["objective"]["name"]
        self._marker = (
            getattr(self._wrapper, "missing", np.nan) if options.missing is None else options.missing
        )
        if self._objective not in LINK_OF:
            raise unsupported(f"XGBoost's objective {shown(self._objective)}")
        if int(self._learner["learner_model_param"].get("num_target", 1)) > 1:
            raise unsupported("a model of several targets", "Fit a model for each")
        self._role = self._find_role()
        self._rounds = self._find_rounds()

    def _find_role(self) -> str | None:
        """Return "classifier" or "regressor" for a wrapper, or a file that one saved."""
        if self._wrapper is not None:
            return "classifier" if hasattr(self._wrapper, "predict_proba") else "regressor"
        note = self._learner["attributes"].get("scikit_learn") if self._saved else None
        return None if note is None else json.loads(note).get("_estimator_type", "regressor")

    def _find_rounds(self) -> int:
        """Return how many rounds count, or 0 for all. A wrapper stops at the best one, and a booster does not."""
        best = int(self._learner["attributes"].get("best_iteration", -1)) + 1
        if not best or self._learner["gradient_booster"]["name"] == "gblinear":
            self._options.refuse("trees", because="the model keeps no best round of trees")
            return 0
        if self._wrapper is not None:
            self._options.refuse("trees", because="a scikit-learn wrapper always stops at its best round")
        rounds = self._booster.num_boosted_rounds()
        if self._saved and not self._role and not self._options.trees and best < rounds:
            problem = (
                f"it was stopped early. Booster.predict uses all its {rounds} rounds,"
                f" and XGBClassifier and XGBRegressor use the best {best}"
            )
            raise InputError("the model", "", problem, "Pass --trees best or --trees all, as you predict")
        return best if (self._options.trees or ("best" if self._role else "all")) == "best" else 0

    def read(self, columns: Sequence[TracedColumn]) -> Additive:
        part = self._learner["gradient_booster"]
        body = part.get("gbtree", part)["model"]
        outputs = max(int(self._learner["learner_model_param"]["num_class"]), 1)
        coded = category_codes(self._learner, body, columns, self._options, saved=self._saved)
        columns = [self._with_gaps(column) for column in coded]
        if part["name"] == "gblinear":
            weights = np.array(body["weights"], np.float32).reshape(-1, outputs)
            present = [column.then(lambda values: np.nan_to_num(values.astype(float))) for column in columns]
            scores = linear(present, weights[:-1], weights[-1])
        else:
            trees = list(self._trees(part, body, outputs))
            scores = replace(
                sum_of_trees(trees, columns, outputs),
                rounding=SINGLE * (len(trees) / outputs + 16),
                # Dart takes each tree out of a sum with the base score, and weighs it.
                error=_adding_error(trees, self._base(), LINK_OF[self._objective])
                * (4 if part["name"] == "dart" else 1),
            )
            if self._options.missing is None and pd.isna(self._marker):
                require_marker(trees, coded, only_zero=self._wrapper is not None)
        # A base margin takes the place of the base score.
        return self._linked(scores if self._options.offset_column else scores.plus(self._base()))

    def _with_gaps(self, column: TracedColumn) -> TracedColumn:
        if column.sparse:
            column = column.blank(0.0, above(0.0))
        if pd.isna(self._marker):
            return column
        if column.parent is None and self._marker:
            column.input.marker = float(self._marker)
        return column.blank(rounding_to(self._marker), rounding_above(np.float32(self._marker)))

    def _trees(self, part: SavedBooster, body: SavedBody, outputs: int) -> Iterator[Tree]:
        count = body["iteration_indptr"][self._rounds or -1]
        weights = np.array(part.get("weight_drop", np.ones(count)), np.float32)
        for tree, group, weight in zip(body["trees"][:count], body["tree_info"], weights, strict=False):
            left, right = np.array(tree["left_children"]), np.array(tree["right_children"])
            conditions = np.array(tree["split_conditions"], np.float32)
            if "leaf_weights" in tree:
                values = np.array(tree["leaf_weights"], np.float32).reshape(-1, outputs)[
                    np.where(left < 0, right, 0)
                ]
            elif int(tree["tree_param"]["size_leaf_vector"]) > 1:
                values = np.array(tree["base_weights"], np.float32).reshape(-1, outputs)
            else:
                values = conditions[:, None] * np.eye(outputs)[group]
            listed = {node: np.array(codes) for node, codes in listed_categories(tree).items()}
            swap = np.isin(np.arange(len(left)), list(listed)) & (left >= 0)
            yield Tree(
                columns=np.array(tree["split_indices"]),
                left=np.where(swap, right, left),
                right=np.where(swap, left, right),
                cuts=rounding_to(conditions),
                missing_left=np.array(tree["default_left"], bool) != swap,
                values=values.astype(float) * float(weight),
                listed=listed,
            )

    def _base(self) -> Floats:
        text = self._learner["learner_model_param"]["base_score"]
        base = np.array(text.strip("[]").split(","), np.float32).astype(float)
        if self._learner["gradient_booster"]["name"] == "gblinear":
            base = base[:1]  # It starts every class from the first one's score.
        return {"log": np.log, "logit": special.logit}.get(LINK_OF[self._objective], np.asarray)(base)

    def _linked(self, scores: Additive) -> Additive:
        link, classes = LINK_OF[self._objective], getattr(self._wrapper, "classes_", None)
        if link == "softmax" or self._objective == "binary:hinge":
            return scores.as_classifier(link, classes)
        if self._role == "classifier" and link == "identity":
            # XGBClassifier takes whatever the objective gives for a probability.
            return replace(scores.as_classifier(link, classes), threshold=0.5)
        if self._role == "classifier" and link == "log":
            raise unsupported(f"a classifier with the objective {shown(self._objective)}")
        if self._role != "regressor" and (link == "logit" or self._objective == "binary:logitraw"):
            return scores.as_classifier("logit", classes)
        return replace(scores, link=link)

    def predictor(self) -> Predict:
        """Return the booster's own predictions."""
        import xgboost

        def predict(data: object, offset: Floats | None) -> Predictions:
            matrix = xgboost.DMatrix(data, missing=self._marker, base_margin=offset, enable_categorical=True)
            named = isinstance(data, pd.DataFrame) and self._booster.feature_names is not None
            ask = partial(
                self._booster.predict, matrix, iteration_range=(0, self._rounds), validate_features=named
            )
            if self._objective in ("multi:softmax", "binary:hinge"):
                margins = ask(output_margin=True)
                return Predictions(
                    special.softmax(margins, 1) if margins.ndim > 1 else margins, ask().astype(int)
                )
            is_raw = self._objective == "binary:logitraw" and not self._role
            return Predictions(special.expit(ask()) if is_raw else ask())

        return predict
