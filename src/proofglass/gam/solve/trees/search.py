"""Branch and bound for an input at which several sums of trees all fall below their bars.

A node of the search is a *box*: the choices that each variable has left. No input in it beats the sum of each tree's
lowest leaf that the box can still reach and pay for. The same bound is taken for each single choice, and a choice that
it rules out leaves the box. Then the node tries one input, and splits on a literal that the lowest leaves want and that
input lacks.

The *proof* lists the nodes in order. 0 is a node that the bounds close. `1 + literal` splits on a test, with that side
first. `-1 - variable` splits on whether a variable leaves the row's own choice, with leaving first.
"""

import numpy as np
from numba.cpython.unsafe.numbers import trailing_zeros

from proofglass.gam.model.structure import Ints, Mask
from proofglass.gam.solve.compiled import ZERO, inlined, inner, kernel, now
from proofglass.gam.solve.trees.arrays import BITS, MET, MISSED, Case, Forest, Work, goes_right
from proofglass.gam.solve.trees.descent import descend, start_from
from proofglass.gam.solve.trees.narrowing import (
    add_regret,
    can_pay,
    find_classes,
    has_point,
    list_leaves,
    literal_word,
    mark_paths,
    new_mark,
    sort_leaves,
)

NONE, FOUND, DOUBT, STOPPED = range(4)
"""How a search ends: with a proof, with a witness, with an input that only rounding decides, or early."""
PRECISION = 1e-9
"""An input counts as cheaper only if it is so by this share of the cost."""
UNLIMITED = 1 << 60
Limits = tuple[float, int, bool]
"""A cost to stay under, the most variables to change, and whether to go on to the cheapest input."""

_CLOSED, _SHRUNK, _STEADY = range(3)
_GENEROUS = 1 + 1e-12
"""A leaf is given up for its cost only by more than the rounding of that."""
_STEPS_BETWEEN_LOOKS = 1 << 20


@inlined
def is_late(work: Work) -> bool:
    state = work.state[0]
    if state.steps < state.next_look:
        return False
    if now() >= state.deadline:
        return True
    state.next_look = state.steps + _STEPS_BETWEEN_LOOKS
    return False


@inlined
def _in_reach(work: Work, box: Ints, link: int) -> bool:
    while link:
        step = work.links[link]
        variable, shared = work.variables[step.variable], 0
        for word in range(variable.first, variable.end):
            shared |= box[word] & work.masks[step.mask + word - variable.first]
        if not shared:
            return False
        link = step.parent
    return True


@inlined
def _spent(case: Case, work: Work, box: Ints) -> tuple[float, int]:
    """Return the box's least cost, infinite if it changes a barred set, and how many variables it changes."""
    cost, changes = 0.0, 0
    for variable in work.variables:
        variable.floor = np.inf if variable.end > variable.first else 0
        for word in range(variable.first, variable.end):
            bits = box[word]
            while bits:
                variable.floor = min(variable.floor, work.classes[64 * word + trailing_zeros(bits)].cost)
                bits &= bits - 1
        cost, changes = cost + variable.floor, changes + (variable.floor > 0)
    for barred in case.barred:
        is_whole = True
        for v in range(len(barred)):
            is_whole &= work.variables[v].floor > 0 or not barred[v]
        cost = np.inf if is_whole else cost
    return cost, changes


@inlined
def _add_regrets(case: Case, work: Work, box: Ints, t: int, slack: int, room: float, spare: int) -> None:
    """Add to each class how much more than its lowest leaf a tree gives with it.

    Only the variables on that leaf's path matter. Leaves are taken in order until each of their classes has met one.
    """
    tree, unmet, mark, waiting = work.trees[t], work.scratch, new_mark(work), 0
    lowest = work.leaves[tree.lowest]
    link = lowest.link
    while link:
        step = work.links[link]
        variable, outside = work.variables[step.variable], 0
        if variable.mark != mark:
            for word in range(variable.first, variable.end):
                unmet[word] = ~work.masks[step.mask + word - variable.first] & work.boxes[word]
                outside |= unmet[word] & box[word]
            variable.mark, variable.link = mark, 0
            work.variables[waiting].open, waiting = step.variable, waiting + (outside != 0)
        link = step.parent
    k = tree.lowest
    while waiting:
        k += 1
        is_last = k == tree.end or work.leaves[k].value - lowest.value >= slack
        path, regret = (0, slack) if is_last else (work.leaves[k].link, work.leaves[k].value - lowest.value)
        if not _in_reach(work, box, path) or (room < np.inf and not can_pay(case, work, path, room, spare)):
            continue
        place = 0
        while place < waiting:
            v, link, left = work.variables[place].open, path, 0
            variable = work.variables[v]
            while link and work.links[link].variable != v:
                link = work.links[link].parent
            for word in range(variable.first, variable.end):
                met = (
                    unmet[word] & work.masks[work.links[link].mask + word - variable.first]
                    if link
                    else unmet[word]
                )
                unmet[word] ^= met
                left |= unmet[word] & box[word]
                add_regret(work, word, met, regret)
            if left:
                place += 1
            else:
                waiting -= 1
                work.variables[place].open = work.variables[waiting].open
    work.state[0].steps += 12 * (1 + k - tree.lowest)


@inlined
def _tighten(case: Case, work: Work, box: Ints, goals: Ints, g: int, room: float, spare: int) -> int:
    """Bound a goal's sum, and take from the box each class with which the goal is missed or the cost too high."""
    goal, state = work.goals[g], work.state[0]
    goal.bound = goal.settled
    for t in range(goal.first, goal.end):
        tree, before = work.trees[t], work.trees[t].lowest
        # The box's cheapest input reaches some leaf, so this ends.
        while not _in_reach(work, box, work.leaves[tree.lowest].link) or (
            room < np.inf and not can_pay(case, work, work.leaves[tree.lowest].link, room, spare)
        ):
            tree.lowest += 1
        if tree.lowest != before:
            work.trail[state.trail, 0], work.trail[state.trail, 1] = t, before
            state.trail += 1
        goal.bound += work.leaves[tree.lowest].value
        state.steps += 4 * (1 + tree.lowest - before)
    if goal.bound >= goals[g, MISSED]:
        return _CLOSED
    slack, outcome = min(goals[g, MISSED] - goal.bound, 1 << 56), _STEADY
    for t in range(goal.first, goal.end):
        _add_regrets(case, work, box, t, slack, room, spare)
    share = 1 / slack
    for variable in work.variables:
        left = variable.end == variable.first
        for word in range(variable.first, variable.end):
            regret, before = 0, box[word]
            for bit in range(trailing_zeros(work.boxes[word] + 1) + 1):
                one = work.classes[64 * word + bit]
                regret, one.regret = regret + one.regret, 0
                one.worth = (one.worth if g else 0) + regret * share
                if regret >= slack or one.cost - variable.floor >= room:
                    box[word] &= ~(1 << bit)
            left |= box[word] != 0
            outcome = min(outcome, _STEADY if box[word] == before else _SHRUNK)
        outcome = outcome if left else _CLOSED
    state.steps += 12 * state.words
    return outcome


@inlined
def _choose_point(work: Work, box: Ints, wants_cheapest: bool, keeps_own: bool) -> None:
    """Take each variable's cheapest class, or the one that lifts the bounds least."""
    for variable in work.variables:
        least, by_cost = np.inf, wants_cheapest or (keeps_own and variable.floor == 0)
        for word in range(variable.first, variable.end):
            bits = box[word]
            while bits:
                number, bits = 64 * word + trailing_zeros(bits), bits & (bits - 1)
                one = work.classes[number]
                rank = one.cost if by_cost else one.worth + 1e-9 * one.cost
                if rank < least:
                    least, variable.point, variable.choice = rank, number, one.choice


@inlined
def _try_point(work: Work, g: int) -> None:
    """Raise a goal's bound to its sum at the input."""
    goal = work.goals[g]
    for tree in work.trees[goal.first : goal.end]:
        k = tree.lowest
        link = work.leaves[k].link
        while link:
            k, link = (
                (k, work.links[link].parent) if has_point(work, link) else (k + 1, work.leaves[k + 1].link)
            )
        tree.gap = work.leaves[k].value - work.leaves[tree.lowest].value
        goal.bound += tree.gap
        work.state[0].steps += 4 * (1 + k - tree.lowest)


@inlined
def _best_split(forest: Forest, work: Work, goals: Ints, trees: int) -> int:
    """Return the literal whose lack costs the unmet goals most, among those of the variable that does, or -1."""
    worst, best, most = 0, -1, 0
    for variable in work.variables:
        variable.harm = 0
    for turn in range(2):
        for tree in work.trees[:trees]:
            link = work.leaves[tree.lowest].link
            while link and tree.gap and work.goals[tree.goal].bound >= goals[tree.goal, MET]:
                literal, v = work.links[link].literal, work.links[link].variable
                if turn:
                    if work.scores[literal] > most and v == worst:
                        best, most = literal, work.scores[literal]
                    work.scores[literal] = 0
                elif (
                    not has_point(work, link)
                    and goes_right(forest, literal >> 1, work.variables[v].choice) != literal & 1
                ):
                    work.scores[literal] += (tree.gap >> 4) + 1
                    work.variables[v].harm += (tree.gap >> 4) + 1
                    worst = v if work.variables[v].harm > work.variables[worst].harm else worst
                link = work.links[link].parent
    return best


@inlined
def _split(forest: Forest, case: Case, work: Work, depth: int) -> None:
    """Make the box at this depth from the one above it."""
    frame, words = work.frames[depth], work.state[0].words
    box = work.boxes[(depth + 1) * words :]
    for word in range(words):
        box[word] = work.boxes[depth * words + word]
    v = forest.variables[(frame.code - 1) >> 1] if frame.code > 0 else -1 - frame.code
    variable, own = work.variables[v], work.class_of[case.own[v]]
    for word in range(variable.end - variable.first):
        if frame.code > 0:
            kept = literal_word(forest, work, frame.code - 1, word)
        else:
            kept = ~((own // BITS == word) << own % BITS)
        box[variable.first + word] &= ~kept if frame.is_second else kept


@inner
def search(
    forest: Forest,
    case: Case,
    work: Work,
    goals: Ints,
    free: Mask,
    limits: Limits,
    hints: Ints,
    effort: int,
    written: int,
) -> tuple[int, int]:
    """Look for an input that meets all the goals and changes only free variables, in `effort` steps at most.

    A local search starts from the `hints`, last first. The proof goes on from the `written` entries.
    Return how the search ended, and the proof's new length.
    """
    (budget, cap, wants_cheapest), state, depth = limits, work.state[0], ZERO
    is_capped, last_step = cap < len(free), state.steps + effort
    is_limited = is_capped or wants_cheapest or budget < np.inf
    state.best_cost, state.doubtful_cost, state.trail = np.inf, np.inf, 0
    if is_late(work):
        return STOPPED, written
    links = list_leaves(forest, case, work, goals, free, budget * _GENEROUS, cap)
    find_classes(forest, case, work, free, links, budget * _GENEROUS)
    if not mark_paths(forest, work, links):
        return STOPPED, written
    trees = work.goals[len(goals) - 1].end
    sort_leaves(work, trees)
    # The first box stays as it is, for the local search.
    for word in range(state.words):
        work.boxes[state.words + word] = work.boxes[word]
    next_descent, descents = state.steps + 4 * links if len(goals) == 1 and not is_limited else 1 << 62, 0
    while True:
        is_full = written == len(work.proof) or (depth + 3) * state.words > len(work.boxes)
        if is_full or state.steps > last_step or is_late(work):
            return STOPPED, written
        box, outcome, code, cost, changes = work.boxes[(depth + 1) * state.words :], _SHRUNK, 0, 0.0, 0
        while outcome == _SHRUNK:
            outcome = _STEADY
            for g in range(len(goals)):
                if is_limited:
                    cost, changes = _spent(case, work, box)
                room = min(budget * _GENEROUS, 1e300) - cost if is_limited else np.inf
                if cost >= budget or changes > cap:
                    outcome = _CLOSED
                if outcome != _CLOSED:
                    outcome = min(outcome, _tighten(case, work, box, goals, g, room, cap - changes))
        if outcome == _STEADY:
            _choose_point(work, box, wants_cheapest, is_capped)
            is_met = True
            for g in range(len(goals)):
                _try_point(work, g)
                is_met &= work.goals[g].bound < goals[g, MET]
            literal = -1 if is_met else _best_split(forest, work, goals, trees)
            if not is_met and state.steps >= next_descent:
                before, descents = state.steps, descents + 1
                if descents % 4 and descents <= len(hints):
                    start_from(work, hints[len(hints) - descents])
                is_met = descend(work, links, goals[0, MET]) < goals[0, MET]
                # It gets half the time at first, and ever less.
                next_descent = state.steps + (state.steps - before) * (1 + descents // 20)
            if is_met:
                for v in range(len(free)):
                    work.best[v] = work.variables[v].choice
                state.best_cost, budget = cost, cost * (1 - PRECISION / 2)
                if not wants_cheapest:
                    return FOUND, written
            elif literal < 0:
                state.doubtful_cost = min(state.doubtful_cost, cost)
            else:
                v, depth = forest.variables[literal >> 1], depth + 1
                code = 1 + (literal if wants_cheapest else literal ^ 1)
                code = -1 - v if is_capped and work.variables[v].floor == 0 else code
                frame = work.frames[depth]
                frame.code, frame.trail, frame.is_second = code, state.trail, 0
        work.proof[written], written = code, written + 1
        if not code:
            while depth and work.frames[depth].is_second:
                depth -= 1
            if not depth:
                return (
                    FOUND if state.best_cost < np.inf else DOUBT if state.doubtful_cost < np.inf else NONE,
                    written,
                )
            while state.trail > work.frames[depth].trail:
                state.trail -= 1
                work.trees[work.trail[state.trail, 0]].lowest = work.trail[state.trail, 1]
            work.frames[depth].is_second = 1
        _split(forest, case, work, depth)


@kernel
def find_input(
    forest: Forest, case: Case, work: Work, goals: Ints, limits: Limits, effort: int, written: int
) -> tuple[int, int]:
    """Search with every variable free."""
    return search(
        forest, case, work, goals, np.ones(len(case.own), np.bool_), limits, goals[:0], effort, written
    )


@kernel
def harm_alone(forest: Forest, case: Case, work: Work, goals: Ints, free: Mask, harms: Ints) -> None:
    """Bound how far below a goal's bar each variable alone can take its sum. None is `free` at first."""
    for v in range(len(free)):
        free[v] = True
        for g in range(len(goals)):
            list_leaves(forest, case, work, goals[g : g + 1], free, np.inf, len(free))
            harm = goals[g, MISSED] - work.goals[0].settled
            for tree in work.trees[: work.goals[0].end]:
                lowest = work.leaves[tree.lowest].value
                for leaf in work.leaves[tree.lowest : tree.end]:
                    lowest = min(lowest, leaf.value)
                harm -= lowest
            harms[v] = max(harms[v], harm) if g else harm
        free[v] = False
