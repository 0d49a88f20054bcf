"""The black box beside the concept models: a network that goes from the image straight to the class."""

from collections.abc import Mapping
from dataclasses import replace

import numpy as np

from proofglass.causal.model.closed_form import Belief
from proofglass.causal.model.concepts import Floats
from proofglass.causal.model.counts import class_counts
from proofglass.causal.model.evidence import HeldOut

ERROR = "error of the black box"


def added(
    held_out: HeldOut, belief: Belief, setting: Mapping[str, float], outputs: Floats, real: Floats | None
) -> HeldOut:
    """Add its `outputs`, and its error if its outputs on the true counterfactual images are known.

    It has no concept to overwrite. What the data offers is to move its output by how much that differs, on
    average, between training images with the row's concepts and with the changed ones.
    """
    assert held_out.model.black_box is not None
    columns = held_out.columns
    if real is not None:
        means = np.array(held_out.model.black_box.means)
        changed = class_counts(belief.combinations, means, belief.values(belief.names, setting))
        moves = np.where(changed.any(axis=1, keepdims=True), changed - means, 0)
        answers = (outputs + belief.weights @ moves).clip(0)
        answers /= answers.sum(axis=1, keepdims=True)
        columns = {**columns, ERROR: np.abs(answers - real).sum(axis=1) / 2}
    return replace(held_out, columns=columns, chances=[*held_out.chances, outputs])
