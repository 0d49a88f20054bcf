"""A local search for a witness. Branch and bound alone can spend long in a part of the box that has none."""

from numba.cpython.unsafe.numbers import trailing_zeros

from proofglass.gam.model.structure import Ints
from proofglass.gam.solve.compiled import inlined, inner
from proofglass.gam.solve.trees.arrays import BITS, Work
from proofglass.gam.solve.trees.narrowing import OUT_OF_REACH, add_regret, has_point

_SEVERAL = -1


@inlined
def _tabulate(work: Work, links: int) -> int:
    """Return the first goal's sum at the input, and leave in the classes' regrets what moving one variable adds."""
    for k in range(1, links):
        link = work.links[k]
        above = work.links[link.parent].lacking
        if link.mask == OUT_OF_REACH or above == _SEVERAL:
            link.lacking = _SEVERAL
        elif has_point(work, k):
            link.lacking = above
        else:
            link.lacking = _SEVERAL if above and work.links[above].variable != link.variable else k
    total = work.goals[0].settled
    for tree in work.trees[: work.goals[0].end]:
        own = tree.first
        while work.links[work.leaves[own].link].lacking:
            own += 1
        total += work.leaves[own].value
        for leaf in work.leaves[tree.first : tree.end]:
            if work.links[leaf.link].lacking > 0:
                link = work.links[work.links[leaf.link].lacking]
                variable, change = work.variables[link.variable], leaf.value - work.leaves[own].value
                for word in range(variable.first, variable.end):
                    add_regret(work, word, work.masks[link.mask + word - variable.first], change)
    work.state[0].steps += 2 * links
    return total


@inner
def descend(work: Work, links: int, met: int) -> int:
    """Move one variable at a time, in the first box, until the first goal's sum is below `met` or stops falling."""
    while True:
        total, least, mover, target = _tabulate(work, links), 0, 0, 0
        for v in range(len(work.variables)):
            for word in range(work.variables[v].first, work.variables[v].end):
                change = 0
                for bit in range(trailing_zeros(work.boxes[word] + 1) + 1):
                    change, work.classes[64 * word + bit].regret = (
                        change + work.classes[64 * word + bit].regret,
                        0,
                    )
                    if change < least and work.boxes[word] >> bit & 1:
                        least, mover, target = change, v, 64 * word + bit
        if least:
            work.variables[mover].point, work.variables[mover].choice = target, work.classes[target].choice
        if not least or total + least < met:
            return total + least


@inlined
def start_from(work: Work, choices: Ints) -> None:
    """Move the input to these choices, as far as its variables are free."""
    for v in range(len(choices)):
        variable = work.variables[v]
        if variable.end > variable.first:
            place = work.class_of[choices[v]]
            variable.point = 64 * (variable.first + place // BITS) + place % BITS
            variable.choice = work.classes[variable.point].choice
