"""The changes that the rules allow. "Cheapest" and "no recourse" are proved over exactly these.

A feature read by tables or trees may move to the nearest value of its precision in any bin, which loses nothing. A
feature read by a curve or a network, or linked by a ratio, moves to multiples of its step.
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
from proofglass.gam.model.structure import UNSEEN, Binned, Feature, Floats, Model, Term, differs

MOST_ACTIONS = 20_000
_STEPS = 200


@dataclass(frozen=True)
class _Mover:
    """One feature's targets as `[target, 2]` stretches: it moves to the nearest value of one."""

    targets: Floats
    limits: ChangeLimits
    numeric: bool

    def options(self, own: Floats) -> tuple[Floats, Floats]:
        start, limits = own[:, None], self.limits
        values = np.where(start > self.targets[:, 1], self.targets[:, 1], self.targets[:, 0])
        allowed = ~((start >= self.targets[:, 0]) & (start <= self.targets[:, 1]))
        if self.numeric:
            stuck = np.isin(start, limits.never) | ~np.isfinite(start) | (start == UNSEEN)
            before, after = np.where(stuck, 0, start), values
        elif limits.order is not None:
            place = np.vectorize({code: k for k, code in enumerate(limits.order)}.get, otypes=[float])
            before, after = place(start, -1), place(values, -1)
            stuck = (before < 0) | (after < 0)
        else:
            return values, np.where(allowed, _category_costs(limits, self.targets[:, 0]), np.inf)
        allowed &= ~stuck & limits.allows(before, after)
        return values, np.where(allowed, limits.price(before, after), np.inf)


def _category_costs(limits: ChangeLimits, categories: Floats) -> Floats:
    """A change of category passes half the applicants at least, as that of a flag does, and more for a rarer one."""
    return 1 - limits.shares(categories) / 2 if limits.by_rank else np.full(len(categories), limits.cost)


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
        if self.size > MOST_ACTIONS and len(features) > 1:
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
                if limits.spread is not None and limits.spread.precision:
                    ratio = np.round(
                        np.round(ratio / limits.precision) * limits.precision, _places(limits.precision)
                    )
                fits = (ratio >= limits.low) & (ratio <= limits.high)
                fits &= np.isnan(before) | limits.allows(before, ratio)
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
            backwards = np.where(patterns[k] == on[k], rule.rise.limit, rule.fall.limit) == 0
            barred |= changed[k] & (rule.frozen | backwards | np.isin(patterns[k], rule.never))
        return values, np.where(
            barred, np.inf, [_one_hot_cost(*each) for each in zip(limits, on, features, strict=True)]
        )


def _one_hot_cost(limits: ChangeLimits, on: float, feature: Feature) -> float:
    if not limits.by_rank or limits.spread is None:
        return limits.cost
    if feature.categories is not None:
        return float(_category_costs(limits, np.array([on]))[0])
    # The applicants at the top value are twice those above its middle.
    return limits.spread.shares[-1] if limits.spread.values[-1] == on else 1.0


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
    low, high, step = limits.low, limits.high, limits.step or limits.precision
    if limits.frozen:
        targets = np.empty((0, 2))
    elif limits.values is not None:
        targets = np.repeat(np.array(limits.values, dtype=float)[:, None], 2, axis=1)
    elif not linked and all(isinstance(term, Binned) for term in model.terms_of[i]):
        # A card gives a special code its own line, so the rest of a band around one stays open.
        targets = segments(model, i, without=limits.never if model.decimal else ())
        targets = _on_steps(_without_codes(targets, limits), low, high, step)
    elif math.isinf(high - low):
        problem = "it is part of a ratio, and the scorecard leaves its range open"
        raise InputError(rules.source, feature.name, problem, "Give it a min and a max, or freeze it")
    else:
        step = limits.step or _round_step((high - low) / steps, limits.precision)
        if (high - low) / step > MOST_ACTIONS:
            problem = f"a step of {step:g} gives more than {MOST_ACTIONS:,} actions"
            raise InputError(rules.source, feature.name, problem, "Use a larger step or narrower limits")
        multiples = range(math.floor(low / step), math.ceil(high / step) + 1)
        values = np.array([float(k * Decimal(repr(step))) for k in multiples])
        if not (linked or limits.step):
            # With the values beside the curve's own turning points, "no recourse" holds over the whole range.
            values = np.union1d(values, _on_steps(segments(model, i), low, high, limits.precision))
        targets = np.repeat(values[feature.domain.contains(values), None], 2, axis=1)
    targets = _without_codes(targets, limits)
    if feature.categories is None:
        targets = targets[(targets[:, 0] >= low) & (targets[:, 1] <= high)]
    return _Mover(targets, limits, numeric=feature.categories is None)


def _without_codes(targets: Floats, limits: ChangeLimits) -> Floats:
    """A bin that holds a special code has that code's score, so no value in it is proposed."""
    return targets[~((targets[:, :1] <= limits.never) & (targets[:, 1:] >= limits.never)).any(axis=1)]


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


def _round_step(least: float, precision: float) -> float:
    """Return 1, 2 or 5 times a power of ten times the precision."""
    power = math.floor(math.log10(max(least / precision, 1)))
    steps = (float(Decimal(repr(precision)) * digit * 10**power) for digit in (1, 2, 5, 10, 20))
    return next(step for step in steps if step >= least)


def _places(precision: float) -> int:
    return max(-int(Decimal(repr(precision)).normalize().as_tuple().exponent), 0)
