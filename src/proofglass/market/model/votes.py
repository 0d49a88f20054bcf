"""The credit of raters who give one item different labels."""

import numpy as np

from proofglass.market.inputs.examples import Data
from proofglass.market.inputs.likeness import LONGEST_LABEL


def as_votes(data: Data, credit: np.ndarray) -> np.ndarray:
    """Give every label of an item the credit of one vote for its commonest label.

    Otherwise three who agree would share one credit, and one who differs would weigh as much as they do.
    """
    pool = data.parts["pool"]
    is_label = [bool(data.setup.target) or len(answer.split()) <= LONGEST_LABEL for answer in pool.answers]
    votes = np.flatnonzero((credit > 0) & is_label).tolist()
    prompts = [prompt for prompt, _ in pool.items]
    least: dict[str, float] = {}
    for row in votes:
        least[prompts[row]] = min(credit[row], least.get(prompts[row], 1))
    weighed = credit.copy()
    weighed[votes] = [least[prompts[row]] for row in votes]
    return weighed
