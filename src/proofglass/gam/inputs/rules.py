"""The user's rules for recourse: what may change, which way, and at what cost."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Annotated, Literal

import numpy as np
from pydantic import BaseModel, Field

from proofglass.core.errors import InputError, shown
from proofglass.core.text import parse_model
from proofglass.gam.inputs.domains import code_of, find_name
from proofglass.gam.model.domains import describe
from proofglass.gam.model.precision import precision_of
from proofglass.gam.model.spreads import from_bins, ranks
from proofglass.gam.model.structure import Feature, Floats, Model, Spread

Positive = Annotated[float, Field(gt=0, lt=1e100)]
Amount = Annotated[float, Field(ge=0, lt=1e100)]


class _FeatureRules(BaseModel, extra="forbid", allow_inf_nan=False):
    frozen: bool = False
    cost: Positive | None = None
    direction: Literal["up", "down"] | None = None
    min: float | None = None
    max: float | None = None
    max_rise: Amount | str | None = None
    max_fall: Amount | str | None = None
    step: Positive | None = None
    never: list[float | str] = []
    order: Annotated[list[float | str], Field(min_length=2)] | None = None


class _Ratio(BaseModel, extra="forbid", allow_inf_nan=False):
    feature: str
    numerator: str
    denominator: str


class _RulesFile(BaseModel, extra="forbid", allow_inf_nan=False):
    protected: list[str] = []
    frozen: list[str] = []
    margin: Amount = 0.0
    max_changes: Annotated[int, Field(ge=1)] | None = None
    one_hot: list[Annotated[list[str], Field(min_length=2)]] = []
    ratios: list[_Ratio] = []
    features: dict[str, _FeatureRules] = {}


@dataclass(frozen=True)
class Reach:
    """How far a value may move one way: by an amount, or by a share of its own size."""

    limit: float = np.inf
    is_share: bool = False

    def allows(self, own: Floats, distance: Floats) -> np.ndarray:
        # A move of exactly the limit must not fail on the rounding of a decimal.
        return distance <= self.limit * (np.abs(own) if self.is_share else 1) + 1e-12 * np.abs(own) * (
            self.limit > 0
        )


@dataclass(frozen=True, kw_only=True)
class ChangeLimits:
    """How one feature may change."""

    frozen: bool
    cost: float
    """Of one unit of a number, of one place in an order, or of any change of a category."""
    by_rank: bool
    """Whether the cost is instead how far a move is among the applicants."""
    spread: Spread | None
    rise: Reach
    fall: Reach
    low: float
    high: float
    step: float | None
    precision: float
    values: tuple[float, ...] | None
    """All that it may take, where those are listed."""
    never: tuple[float, ...]
    order: tuple[float, ...] | None
    """Its categories, lowest first."""

    def allows(self, own: Floats, new: Floats) -> np.ndarray:
        """Whether numbers, or places in the order, may move so."""
        return self.rise.allows(own, new - own) & self.fall.allows(own, own - new)

    def price(self, own: Floats, new: Floats) -> Floats:
        """Return the cost of moving between numbers, or between places in the order."""
        if not self.by_rank or self.spread is None:
            return np.abs(new - own) * self.cost
        if self.order is None:
            return np.maximum(np.abs(ranks(self.spread, new) - ranks(self.spread, own)), 1e-12)
        shares = self.shares(np.array(self.order))
        standing = (shares.cumsum() - shares / 2) / (shares.sum() or 1)
        first, second = (np.interp(place, np.arange(len(shares)), standing) for place in (own, new))
        return np.maximum(np.abs(second - first), 1e-12)

    def shares(self, categories: Floats) -> Floats:
        """Return the share of applicants that have each of these."""
        assert self.spread is not None
        known = dict(zip(self.spread.values, self.spread.shares, strict=True))
        return np.array([known.get(code, 0.0) for code in categories.tolist()])


@dataclass(frozen=True, kw_only=True)
class ChangeRules:
    limits: tuple[ChangeLimits, ...]
    one_hot: tuple[tuple[int, ...], ...]
    ratios: tuple[tuple[int, int, int], ...]
    """A feature, its numerator and its denominator."""
    protected: tuple[str, ...]
    margin: float
    max_changes: int | None
    source: str


def read_rules(
    model: Model, settings: Mapping[str, object], source: str, protected: Sequence[str], cases: Floats | None
) -> ChangeRules:
    """The `cases` show a column's precision where the model does not."""
    typed = parse_model(_RulesFile, settings, source)

    def find(name: str, place: str) -> int:
        return find_name(name, model.names, source, place)

    entries = {find(name, "features"): entry for name, entry in typed.features.items()}
    frozen = {find(name, "frozen") for name in typed.frozen}
    untouchable = {find(name, "protected") for name in typed.protected}
    untouchable |= {i for name in protected for i in model.groups[name]}
    one_hot = tuple(tuple(find(name, "one_hot") for name in group) for group in typed.one_hot)
    ratios = tuple(
        (find(ratio.feature, "ratios"), find(ratio.numerator, "ratios"), find(ratio.denominator, "ratios"))
        for ratio in typed.ratios
    )
    hot = [i for group in one_hot for i in group]
    derived = [ratio[0] for ratio in ratios]
    parts = {i for ratio in ratios for i in ratio[1:]}
    for i in (*hot, *derived):
        if [*hot, *derived, *parts].count(i) > 1:
            problem = "it is set by one link and used in another"
            raise InputError(source, model.names[i], problem, "Keep it in one link")
    for i in (*derived, *parts):
        if model.features[i].categories is not None:
            raise InputError(source, model.names[i], "a ratio needs numbers", "Name a numeric feature")
    for i in derived:
        if i in frozen | untouchable or (i in entries and entries[i].frozen):
            mend = "Freeze its numerator and denominator instead"
            raise InputError(source, model.names[i], "it may not change, but follows from a ratio", mend)
    limits = []
    for i, feature in enumerate(model.features):
        # An offset is given with the case, so it stays unless the rules say how it may move.
        entry = entries.get(i, _FeatureRules(frozen=bool(feature.offset)))
        entry = _FeatureRules(frozen=True) if i in untouchable else entry
        entry = entry.model_copy(update={"frozen": entry.frozen or i in frozen})
        if model.trees is not None and feature.offset and (not entry.frozen or i in (*hot, *parts)):
            raise InputError(
                source, feature.name, "the offset of a model of trees cannot move", "Leave it out"
            )
        _refuse_contradictions(feature, entry, source)
        limits.append(_limits(model, i, entry, i in hot, None if cases is None else cases[i], source))
    return ChangeRules(
        limits=tuple(limits),
        one_hot=one_hot,
        ratios=ratios,
        protected=tuple(model.names[i] for i in sorted(untouchable)),
        margin=typed.margin,
        max_changes=typed.max_changes,
        source=source,
    )


def _refuse_contradictions(feature: Feature, entry: _FeatureRules, source: str) -> None:
    def refuse(problem: str, mend: str) -> InputError:
        return InputError(source, feature.name, problem, mend)

    is_ranged = (entry.min, entry.max, entry.step) != (None,) * 3
    is_directed = (entry.direction, entry.max_rise, entry.max_fall) != (None,) * 3
    if entry.frozen and (is_ranged or is_directed):
        raise refuse("it is frozen, and yet has a direction, limit or step", "Remove one or the other")
    if feature.categories is None and entry.order is not None:
        raise refuse("numbers have their own order", "Leave order out")
    if feature.categories is not None and (is_ranged or str in (type(entry.max_rise), type(entry.max_fall))):
        raise refuse("a category has no min, max, step or per cents", "List the forbidden ones under never")
    if feature.categories is not None and is_directed and entry.order is None:
        raise refuse(
            "a category has no direction without an order", "List its categories under order, lowest first"
        )
    if (entry.direction == "up" and entry.max_fall) or (entry.direction == "down" and entry.max_rise):
        raise refuse("its direction forbids the move that it has a limit for", "Remove one or the other")
    if feature.domain.integer and entry.step and entry.step % 1:
        raise refuse(f"its values are whole, but its step is {entry.step}", "Use a whole step")


def _limits(
    model: Model, i: int, entry: _FeatureRules, is_hot: bool, cases: Floats | None, source: str
) -> ChangeLimits:
    feature, domain = model.features[i], model.features[i].domain
    spread = model.spreads[i] if model.spreads else from_bins(model, i)
    ends = (domain.low, domain.high) if domain.values is None else domain.values or (0.0,)
    low = min(ends) if entry.min is None else max(entry.min, min(ends))
    high = max(ends) if entry.max is None else min(entry.max, max(ends))
    if low > high:
        raise InputError(
            source,
            feature.name,
            f"min and max leave nothing of its domain ({describe(feature)})",
            "Widen them",
        )
    values = domain.values
    if spread is not None and feature.categories is not None:
        values = tuple(value for value in values or () if value in spread.values)
    elif spread is not None:
        # The data's own ends hold unless the rules set others.
        first, last = spread.values[0], spread.values[-1]
        low = max(low, first) if entry.min is None and first <= high else low
        high = min(high, last) if entry.max is None and last >= low else high
        if spread.listed and entry.step is None and first <= low and high <= last:
            values = tuple(np.array(spread.values)[domain.contains(np.array(spread.values))].tolist())
    order = entry.order and tuple(code_of(feature, value, source) for value in entry.order)
    if order and len(set(order)) < len(order):
        raise InputError(source, feature.name, "its order lists a category twice", "List each once")
    return ChangeLimits(
        frozen=entry.frozen,
        cost=entry.cost
        or 1 / (len(order) - 1 if order else 1 if feature.categories or is_hot else _size(model, i)),
        by_rank=entry.cost is None and spread is not None,
        spread=spread,
        rise=Reach(0.0) if entry.direction == "down" else _reach(entry.max_rise, feature, source),
        fall=Reach(0.0) if entry.direction == "up" else _reach(entry.max_fall, feature, source),
        low=low,
        high=high,
        step=entry.step,
        precision=1.0 if domain.values is not None else precision_of(model, i, spread, cases),
        values=values,
        never=(*(code_of(feature, value, source) for value in entry.never), *domain.codes),
        order=order or None,
    )


def _size(model: Model, i: int) -> float:
    first, last = model.span(i)
    # A card's single cut has no range to measure by, and so is measured from zero.
    is_wide = last - first > 1e-9 * abs(last) or not model.features[i].domain.is_open
    return (last - first if is_wide else abs(round(last, 12))) or 1.0


def _reach(limit: float | str | None, feature: Feature, source: str) -> Reach:
    if not isinstance(limit, str):
        return Reach(np.inf if limit is None else limit)
    if not (share := re.fullmatch(r"\s*(\d{1,9}(?:\.\d+)?)\s*%\s*", limit)):
        raise InputError(
            source, feature.name, f"{shown(limit)} is no limit", 'Write a number, or a share such as "20%"'
        )
    return Reach(float(share[1]) / 100, is_share=True)
