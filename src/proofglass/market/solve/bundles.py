"""Datasets whose values do not add up: substitutes and complements, solved by trying every bundle.

A bundle is a number whose bit j says that it holds dataset j.
"""

from collections.abc import Sequence

import numpy as np

from proofglass.market.inputs.bundles import bundle_sums


def _affordable(prices: Sequence[int], budget: int) -> tuple[np.ndarray, np.ndarray]:
    costs = bundle_sums([price if price >= 0 else budget + 1 for price in prices])
    bundles = np.flatnonzero(costs <= budget)
    return bundles, costs[bundles]


def willingness(utilities: np.ndarray, prices: Sequence[int], budget: int, dataset: int, shift: int) -> int:
    """Return the most that a buyer will pay for a dataset, were its value higher by `shift` in every bundle."""
    others, costs = _affordable(
        [-1 if other == dataset else price for other, price in enumerate(prices)], budget
    )
    without = (utilities[others] - costs).max()
    return max(
        0, int(np.minimum(budget - costs, utilities[others | 1 << dataset] + shift - costs - without).max())
    )


def purchase(utilities: np.ndarray, prices: Sequence[int], budget: int) -> int:
    """Return the bundle of most surplus. Ties go to buying, and then to later datasets."""
    bundles, costs = _affordable(prices, budget)
    return int(bundles[::-1][(utilities[bundles] - costs)[::-1].argmax()])
