"""Short reasons that keep the outcome with a given probability."""

from collections.abc import Callable

import numpy as np

from proofglass.gam.model.arrays import Floats, Mask
from proofglass.gam.solve.scores import ScaledScores


def likely_reason(
    scores: ScaledScores, point: Floats, drawn: Floats, suffices: Callable[[Mask], bool]
) -> Mask:
    """Hold units in order of importance until they suffice, then free each that is not needed.

    The least such set is NP-hard to find even with exact shares, so this one is short but not proved shortest.
    """
    own = point[:, None]
    sides = scores.decision.sides(int(scores.outcomes(own)[0]))
    harm = []
    for unit in scores.units:
        terms = scores.model.terms_of[unit.features[0]]
        columns = np.repeat(own, drawn.shape[1], axis=1)
        columns[list(unit.features)] = drawn[list(unit.features)]
        change = scores.main(terms, columns, drawn.shape[1]) - scores.main(terms, own, 1)
        worst = np.min([side.weigh(change) for side in sides], axis=0).astype(float)
        harm.append(worst.std() - worst.mean())
    held = np.zeros(len(harm), dtype=bool)
    order = np.argsort(-np.array(harm), kind="stable")
    for u in order:
        if suffices(held):
            break
        held[u] = True
    for u in order[held[order]][::-1]:
        held[u] = False
        held[u] = not suffices(held)
    return held
