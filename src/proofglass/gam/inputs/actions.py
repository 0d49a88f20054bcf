"""The changes that the rules allow. "Cheapest" and "no recourse" are proved over exactly these.

A feature read by tables may move to the nearest allowed value of any bin, which loses nothing. A feature read
by a curve or a network, or linked by a ratio, moves to multiples of its step.
"""

import math
from dataclasses import dataclass
from decimal import Decimal
from fractions import Fraction

import numpy as np
from scipy.cluster.hierarchy import DisjointSet

from proofglass.core.errors import InputError
from proofglass.gam.inputs.domains import code_of
from proofglass.gam.inputs.rules import ChangeLimits, ChangeRules
from proofglass.gam.model.segments import segments
from proofglass.gam.model.structure import UNSEEN, Floats, Model, TableTerm, Term, differs

MOST_ACTIONS = 20_000
_STEPS = 200


@dataclass(frozen=True)
class _Mover:
    """One feature's targets as `[target, 2]` stretches: it moves to the nearest value of one."""

    targets: Floats
    limits: ChangeLimits
    numeric: bool

    def options(self, own: Floats) -> tuple[Floats, Floats]:
        start = own[:, None]
        values = np.where(start > self.targets[:, 1], self.targets[:, 1], self.targets[:, 0])
        allowed = ~((start >= self.targets[:, 0]) & (start <= self.targets[:, 1]))
        stuck = np.isin(own, self.limits.never) if self.numeric else np.zeros(len(own), dtype=bool)
        if not self.numeric:
            return values, np.where(allowed, self.limits.cost, np.inf)
        stuck |= ~np.isfinite(own) | (own == UNSEEN)
        change = values - np.where(stuck, 0, own)[:, None]
        allowed &= ~stuck[:, None] & (np.sign(change) * self.limits.sign >= 0)
        return values, np.where(allowed, np.abs(change) * self.limits.cost, np.inf)


class Menu:
    """The actions of one feature, or of several that are linked."""

    def __init__(self, model: Model, rules: ChangeRules, features: tuple[int, ...]) -> None:
        self.features, self._model, self._rules = features, model, rules
        self.terms: list[Term] = list(dict.fromkeys(t for i in features for t in model.terms_of[i]))
        self._ratios = [ratio for ratio in rules.ratios if ratio[0] in features]
        self._is_hot = any(features[0] in group for group in rules.one_hot)
        free = [] if self._is_hot else [i for i in features if i not in {ratio[0] for ratio in self._ratios}]
        steps = min(_STEPS, int((MOST_ACTIONS / 4) ** (1 / max(len(free), 1))))
        self._movers = {i: _mover(model, rules, i, steps, linked=len(features) > 1) for i in free}
        sizes = [len(mover.targets) + (len(features) > 1) for mover in self._movers.values()]
        self.size = len(features) if self._is_hot else math.prod(sizes)
        if self.size > MOST_ACTIONS:
            place = ", ".join(model.names[i] for i in features)
            problem = f"that gives {self.size:,} actions, and the limit is {MOST_ACTIONS:,}"
            raise InputError(rules.source, place, problem, "Use a larger step or narrower limits")

    def options(self, own: Floats) -> tuple[Floats, Floats]:
        """From `[feature, row]` values, return `[feature, row, action]` values and costs, infinite if barred."""
        if self._is_hot:
            return self._one_hot(own)
        if len(self.features) == 1:
            values, costs = self._movers[self.features[0]].options(own[0])
            return values[None], costs
        values, costs = np.empty((*own.shape, self.size)), np.zeros((own.shape[1], self.size))
        place = {i: k for k, i in enumerate(self.features)}
        index = np.unravel_index(np.arange(self.size), [len(m.targets) + 1 for m in self._movers.values()])
        for (i, mover), chosen in zip(self._movers.items(), index, strict=True):
            moved, paid = mover.options(own[place[i]])
            values[place[i]] = np.column_stack([own[place[i]], moved])[:, chosen]
            costs += np.column_stack([np.zeros(len(paid)), paid])[:, chosen]
        costs[:, 0] = np.inf
        for derived, *parts in self._ratios:
            rows = [place[i] for i in parts]
            limits = self._rules.limits[derived]
            before = own[place[derived], :, None]
            follows = differs(values[rows], own[rows, :, None]).any(axis=0)
            with np.errstate(all="ignore"):
                ratio = values[rows[0]] / values[rows[1]]
                fits = (ratio >= limits.low) & (ratio <= limits.high) & ~((ratio - before) * limits.sign < 0)
            fits &= (values[rows] != UNSEEN).all(axis=0) & ~np.isin(ratio, limits.never)
            for term in self._model.terms_of[derived] if self._model.decimal else ():
                fits &= ~np.isnan(term.evaluate({derived: ratio})[..., 0])
            costs[follows & ~fits] = np.inf
            values[place[derived]] = np.where(follows & fits, ratio, before)
        return values, costs

    def _one_hot(self, own: Floats) -> tuple[Floats, Floats]:
        features = [self._model.features[i] for i in self.features]
        limits = [self._rules.limits[i] for i in self.features]
        off, on = (np.array([code_of(f, bit, self._rules.source) for f in features]) for bit in (0.0, 1.0))
        patterns = np.where(np.eye(len(features), dtype=bool), on[:, None], off[:, None])
        values = np.broadcast_to(patterns[:, None], (*own.shape, len(features)))
        changed = differs(values, own[:, :, None])
        barred = ~changed.any(axis=0)
        for k, rule in enumerate(limits):
            backwards = np.where(patterns[k] == on[k], 1, -1) * rule.sign < 0
            barred |= changed[k] & (rule.frozen | backwards | np.isin(patterns[k], rule.never))
        return values, np.where(barred, np.inf, [rule.cost for rule in limits])


def build_menus(model: Model, rules: ChangeRules) -> list[Menu]:
    linked = DisjointSet(range(len(model.features)))
    for first, *rest in (*rules.one_hot, *rules.ratios, *model.groups.values()):
        for other in rest:
            linked.merge(first, other)
    for group in rules.one_hot:
        if linked.subset(group[0]) != set(group):
            problem = "this one-hot group shares a network with other features"
            raise InputError(rules.source, model.names[group[0]], problem, "Freeze the group instead")
    menus = [Menu(model, rules, features) for features in sorted(tuple(sorted(s)) for s in linked.subsets())]
    return [menu for menu in menus if menu.size]


def _mover(model: Model, rules: ChangeRules, i: int, steps: int, *, linked: bool) -> _Mover:
    feature, limits = model.features[i], rules.limits[i]
    domain = feature.domain
    low, high = (np.ceil(limits.low), np.floor(limits.high)) if domain.integer else (limits.low, limits.high)
    if limits.frozen:
        targets = np.empty((0, 2))
    elif domain.values is not None:
        targets = np.repeat(np.array(domain.values, dtype=float)[:, None], 2, axis=1)
    elif model.decimal and not linked:
        # A card gives a special code its own line, so the rest of a band around one stays open.
        targets = segments(model, i, without=limits.never)
        if limits.step:
            targets = _on_steps(targets, low, high, limits.step)
    elif math.isinf(high - low):
        problem = "it is part of a ratio, and the scorecard leaves its range open"
        raise InputError(rules.source, feature.name, problem, "Give it a min and a max, or freeze it")
    elif linked or limits.step or not all(isinstance(term, TableTerm) for term in model.terms_of[i]):
        step = limits.step or max(_round_step((high - low) / steps), float(domain.integer))
        if (high - low) / step > MOST_ACTIONS:
            problem = f"a step of {step:g} gives more than {MOST_ACTIONS:,} actions"
            raise InputError(rules.source, feature.name, problem, "Use a larger step or narrower limits")
        multiples = range(math.floor(low / step), math.ceil(high / step) + 1)
        values = np.array([float(k * Decimal(repr(step))) for k in multiples])
        if not (linked or limits.step):
            # With the curve's own turning points, "no recourse" holds over the whole range.
            values = np.union1d(values, [low, high, *segments(model, i).ravel()])
        targets = np.repeat(values[domain.contains(values), None], 2, axis=1)
    else:
        targets = segments(model, i)
    # A bin that holds a special code has that code's score, so no value in it is proposed.
    special = ((targets[:, :1] <= limits.never) & (targets[:, 1:] >= limits.never)).any(axis=1)
    targets = targets[~special & (targets[:, 1] >= low) & (targets[:, 0] <= high)]
    return _Mover(np.clip(targets, low, high), limits, numeric=feature.categories is None)


def _on_steps(stretches: Floats, low: float, high: float, step: float) -> Floats:
    """Narrow each stretch to its first and last multiple of the step within the limits."""
    exact = Fraction(repr(step))

    def inwards(end: float, sign: int) -> float:
        if math.isinf(end):
            return end
        nearest = round(Fraction(end) / exact)
        return float((nearest + sign * (sign * float(nearest * exact) < sign * end)) * exact)

    ends = [(inwards(max(a, low), 1), inwards(min(b, high), -1)) for a, b in stretches.tolist()]
    return np.array([(first, last) for first, last in ends if first <= last]).reshape(-1, 2)


def _round_step(least: float) -> float:
    if least <= 0:
        return 1.0
    power = math.floor(math.log10(least))
    return next(step for digit in (1, 2, 5, 10) if (step := float(f"{digit}e{power}")) >= least)
