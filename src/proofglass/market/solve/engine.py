"""The solver's searches. The checker brings its own of each."""

from collections.abc import Iterator, Sequence

import numpy as np

from proofglass.market.model.engine import Engine, Turn
from proofglass.market.solve.knapsack import Frontier, purchase


def turns(
    values: np.ndarray, budgets: Sequence[int], prices: list[int], movers: Sequence[int]
) -> Iterator[Turn]:
    """Yield each mover's thresholds at its rivals' prices. The caller may then change that mover's price.

    `values` is (versions, buyers, datasets): rivals are valued by the first version. Halving the movers gives
    each one the frontier of all the others in n log n steps, and in n while the later ones are not on sale.
    """
    own = values[0].tolist()

    def adding(frontiers: list[Frontier], datasets: Sequence[int]) -> list[Frontier]:
        offered = [dataset for dataset in datasets if prices[dataset] >= 0]
        return [
            f.adding([(row[d], prices[d]) for d in offered]) for f, row in zip(frontiers, own, strict=True)
        ]

    def visit(first: int, end: int, held: list[Frontier], keep: bool) -> Iterator[Turn]:
        """Leave in `held` the frontiers with these movers added, if `keep`."""
        if end - first == 1:
            dataset = movers[first]
            asked = values[:, :, dataset].tolist()
            yield dataset, np.array([list(map(Frontier.willingness, held, version)) for version in asked])
            if keep:
                held[:] = adding(held, [dataset])
            return
        middle = (first + end) // 2
        if all(prices[dataset] < 0 for dataset in movers[middle:end]):
            yield from visit(first, middle, held, True)
        else:
            yield from visit(first, middle, adding(held, movers[middle:end]), False)
            held[:] = adding(held, movers[first:middle])
        yield from visit(middle, end, held, keep)

    if movers:
        totals = values.max(axis=0).clip(0).sum(axis=1).tolist()
        fixed = sorted(set(range(len(prices))) - set(movers))
        yield from visit(0, len(movers), adding(list(map(Frontier.empty, budgets, totals)), fixed), False)


def best_price(thresholds: np.ndarray, floor: int) -> tuple[int, int]:
    """Return the lowest price of most revenue that is at least the floor, and that revenue; or two zeros.

    Revenue rises between thresholds and drops just after each, so the best price is one of them.
    """
    candidates = np.sort(thresholds[thresholds >= max(floor, 1)])
    if not len(candidates):
        return 0, 0
    revenues = candidates * np.arange(len(candidates), 0, -1)
    best = revenues.argmax()
    return int(candidates[best]), int(revenues[best])


SOLVER = Engine(turns, best_price, purchase)
