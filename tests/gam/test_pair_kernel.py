"""The compiled search over pairs, where every two units interact and the bounds alone settle little."""

import itertools

import numpy as np

from proofglass.gam.solve.pairs import Pairwise, pair_reasons

UNITS, CELLS = 7, 4


def test_both_reasons_and_the_witnesses_agree_with_trying_every_input():
    owner, starts = np.repeat(np.arange(UNITS), CELLS), np.arange(UNITS + 1) * CELLS
    edges = np.array(list(itertools.combinations(range(UNITS), 2)))
    inputs = np.array(list(itertools.product(range(CELLS), repeat=UNITS))) + starts[:-1]
    sets = np.array(list(itertools.product([False, True], repeat=UNITS)))
    for seed in range(150):
        random = np.random.default_rng(seed)
        single = random.integers(-500, 500, len(owner))
        double = random.integers(-1000, 1000, (len(owner),) * 2) * (owner[:, None] < owner)
        double += double.T

        def score(cells, single=single, double=double):
            return single[cells].sum(-1) + double[cells[..., edges[:, 0]], cells[..., edges[:, 1]]].sum(-1)

        scores, own = score(inputs), inputs[random.integers(len(inputs))]
        margin = int(random.uniform(0.05, 0.99) * (score(own) - scores.min()))
        bar = score(own) - margin
        flips = np.unique(inputs[scores < bar] != own, axis=0)
        is_safe = ~(flips[None] <= sets[:, None]).all(axis=2).any(axis=1)

        side = Pairwise(single, double, starts, edges, 0, 0)
        witnesses, safe, flipped, choice, _ = pair_reasons(side, own, single[own], margin)
        assert safe.sum() == sets[is_safe].sum(axis=1).max() and not (flips <= safe).all(axis=1).any()
        assert flipped.sum() == flips.sum(axis=1).min() and score(np.where(flipped, choice, own)) < bar
        larger = sets[sets.sum(axis=1) == safe.sum() + 1]
        assert (score(np.where(larger[:, None], witnesses, own)) < bar).any(axis=1).all()
