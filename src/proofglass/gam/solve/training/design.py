"""What the spline and the network fits share: the loss, a validation split, and categories."""

import numpy as np
from scipy import special

from proofglass.gam.inputs.training import TrainingRows
from proofglass.gam.model.background import with_background
from proofglass.gam.model.structure import Floats, Ints, Model, TableTerm, Term, category_cuts


class FittingLoss:
    """The mean loss of `[row, output]` scores. A numeric target is standardised while fitting."""

    def __init__(self, training: TrainingRows) -> None:
        self._training, target, classes = training, training.target, training.classes
        self.link = "identity" if classes is None else "logit" if len(classes) == 2 else "softmax"
        self.centre = float(target.mean()) if classes is None else 0.0
        self.scale = float(target.std() or 1) if classes is None else 1.0
        wanted = (target[:, None] - self.centre) / self.scale
        self._wanted = np.eye(len(classes or ()))[target.astype(int)] if self.link == "softmax" else wanted
        self.outputs = self._wanted.shape[1]

    def __call__(self, scores: Floats, rows: Ints) -> tuple[float, Floats]:
        """Return the loss on some rows, and its gradient."""
        wanted = self._wanted[rows]
        if self.link == "identity":
            total, predicted = np.square(scores - wanted).sum() / 2, scores
        elif self.link == "logit":
            total, predicted = (np.logaddexp(0, scores) - wanted * scores).sum(), special.expit(scores)
        else:
            logs = special.log_softmax(scores, axis=1)
            total, predicted = -(wanted * logs).sum(), np.exp(logs)
        return float(total) / len(rows), (predicted - wanted) / len(rows)

    def model(self, kind: str, terms: list[Term], bias: Floats) -> Model:
        features, columns, _, classes = self._training
        intercept = bias * self.scale + self.centre
        model = Model(
            kind=kind,
            features=features,
            terms=tuple(terms),
            intercept=intercept,
            link=self.link,
            classes=classes,
        )
        return with_background(model, columns)


def validation_split(count: int, seed: int) -> tuple[Ints, Ints]:
    order = np.random.default_rng(seed).permutation(count)
    return order[max(count // 6, 1) :], order[: max(count // 6, 1)]


def category_slots(values: Floats) -> Ints:
    """Return 0 for missing, and one more than the category otherwise."""
    return np.nan_to_num(values, nan=-1).astype(np.intp) + 1


def category_table(i: int, scores: Floats) -> TableTerm:
    """Return the term for scores by slot. An unseen category gets nothing."""
    cuts = category_cuts(len(scores) - 1)
    return TableTerm(features=(i,), cuts=(cuts,), scores=np.vstack([scores, 0 * scores[0]]))
