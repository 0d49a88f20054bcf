"""What a smaller or less diverse pool of raters would have missed, and flagged for nothing."""

import numpy as np
from scipy import sparse

from proofglass.core.intervals import percentile_interval
from proofglass.raters.inputs.study import Study
from proofglass.raters.model.evidence import Pool

_DRAWS = 100
KINDS = ("balanced", "as recruited", "largest group only")


def pool_curve(study: Study, harmful: np.ndarray, seed: int) -> list[Pool]:
    """Return what each kind and size of pool misses of the worst-served group, and flags of what harms no group.

    Half of each group says what is harmful to it, and pools are drawn from the other half, so that nobody agrees
    with themselves. A pool flags an item when most of its raters from any one group do.
    """
    groups, generator = (
        [np.flatnonzero(members) for members in study.first_groups().values()],
        np.random.default_rng(seed),
    )
    if len(groups) < 2:
        return []
    votes = sparse.csr_array(
        (2.0 * harmful - 1, (study.rater, study.item)), (len(study.raters), len(study.items))
    )

    def flags(pools: list[np.ndarray]) -> np.ndarray:
        index = (np.repeat(np.arange(len(pools)), list(map(len, pools))), np.concatenate(pools))
        return (
            sparse.csr_array((np.ones(len(index[0])), index), (len(pools), votes.shape[0])) @ votes
        ).toarray() > 0

    spare = np.array([len(members) // 2 for members in groups])
    sizes = np.unique(np.geomspace(len(groups), spare.sum(), 7).round().astype(int))
    missed: dict[tuple[str, int], list[np.ndarray]] = {}
    alarms: dict[tuple[str, int], list[float]] = {}
    for _ in range(_DRAWS):
        shuffled = [generator.permutation(members) for members in groups]
        truth = flags([members[count:] for members, count in zip(shuffled, spare, strict=True)])
        harmless = ~truth.any(axis=0)
        owner = np.repeat(np.arange(len(groups)), spare)
        turn = np.concatenate([np.arange(count) for count in spare]) + generator.random(len(owner))
        orders = (owner[np.argsort(turn)], generator.permutation(owner), owner[owner == spare.argmax()])
        pools = {
            (kind, size): np.bincount(order[:size], minlength=len(groups))
            for kind, order in zip(KINDS, orders, strict=True)
            for size in sizes[sizes <= len(order)].tolist()
        }
        parts = [
            members[:count]
            for taken in pools.values()
            for members, count in zip(shuffled, taken, strict=True)
        ]
        for pool, by_group in zip(pools, np.split(flags(parts), len(pools)), strict=True):
            flagged = by_group.any(axis=0)
            missed.setdefault(pool, []).append(
                (truth & ~flagged).sum(axis=1) / np.maximum(truth.sum(axis=1), 1)
            )
            alarms.setdefault(pool, []).append((flagged & harmless).sum() / max(harmless.sum(), 1))
    rows: list[Pool] = []
    for (kind, size), draws in missed.items():
        worst = np.array(draws)[:, np.mean(draws, axis=0).argmax()]
        (low, high), (fewest, most) = percentile_interval(worst), percentile_interval(alarms[kind, size])
        rows.append(
            Pool(
                pool=kind,
                raters=size,
                missed=float(worst.mean()),
                low=low,
                high=high,
                false_alarms=float(np.mean(alarms[kind, size])),
                false_alarms_low=fewest,
                false_alarms_high=most,
            )
        )
    return rows
