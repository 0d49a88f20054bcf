"""Repeat the solver's own bounds, for a box that the run left unknown."""

from collections.abc import Sequence

import numpy as np

from proofglass.repair.gradients.model.constraints import Derivative, Floats
from proofglass.repair.gradients.model.stages import Staged
from proofglass.repair.gradients.solve.cells import box_system, settled
from proofglass.repair.gradients.solve.enclosure import Enclosure


def settled_again(
    network: Staged, low: Floats, high: Floats, constraint: Derivative, names: Sequence[str]
) -> np.ndarray:
    return settled(Enclosure(network), low, high, box_system(constraint, names), constraint.output)
