"""The user's rules for recourse: what may change, which way, and at what cost."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Annotated, Literal

from pydantic import BaseModel, Field

from proofglass.core.errors import InputError
from proofglass.core.text import parse_model
from proofglass.gam.inputs.domains import code_of, find_name
from proofglass.gam.model.domains import describe
from proofglass.gam.model.structure import Model

Positive = Annotated[float, Field(gt=0, lt=1e100)]


class _FeatureRules(BaseModel, extra="forbid", allow_inf_nan=False):
    frozen: bool = False
    cost: Positive | None = None
    direction: Literal["up", "down"] | None = None
    min: float | None = None
    max: float | None = None
    step: Positive | None = None
    never: list[float | str] = []


class _Ratio(BaseModel, extra="forbid", allow_inf_nan=False):
    feature: str
    numerator: str
    denominator: str


class _RulesFile(BaseModel, extra="forbid", allow_inf_nan=False):
    frozen: list[str] = []
    one_hot: list[Annotated[list[str], Field(min_length=2)]] = []
    ratios: list[_Ratio] = []
    features: dict[str, _FeatureRules] = {}


@dataclass(frozen=True, kw_only=True)
class ChangeLimits:
    """How one feature may change."""

    frozen: bool
    cost: float
    """Of one unit of a number, or of any change of a category."""
    sign: int
    low: float
    high: float
    step: float | None
    never: tuple[float, ...]


@dataclass(frozen=True)
class ChangeRules:
    limits: tuple[ChangeLimits, ...]
    one_hot: tuple[tuple[int, ...], ...]
    ratios: tuple[tuple[int, int, int], ...]
    """A feature, its numerator and its denominator."""
    source: str


def read_rules(model: Model, settings: Mapping[str, object], source: str) -> ChangeRules:
    typed = parse_model(_RulesFile, settings, source)

    def find(name: str, place: str) -> int:
        return find_name(name, model.names, source, place)

    entries = {find(name, "features"): entry for name, entry in typed.features.items()}
    frozen = {find(name, "frozen") for name in typed.frozen}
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
        if i in frozen or (i in entries and entries[i].frozen):
            mend = "Freeze its numerator and denominator instead"
            raise InputError(source, model.names[i], "it is frozen, but follows from a ratio", mend)
    limits = []
    for i, feature in enumerate(model.features):
        # An offset is given with the case, so it stays unless the rules say how it may move.
        entry = entries.get(i, _FeatureRules(frozen=bool(feature.offset)))
        limits.append(_limits(model, i, entry, i in frozen, i in hot, source))
    return ChangeRules(tuple(limits), one_hot, ratios, source)


def _limits(
    model: Model, i: int, entry: _FeatureRules, frozen: bool, is_hot: bool, source: str
) -> ChangeLimits:
    feature = model.features[i]

    def refuse(problem: str, mend: str) -> InputError:
        return InputError(source, feature.name, problem, mend)

    frozen |= entry.frozen
    ranged = (entry.direction, entry.min, entry.max, entry.step) != (None,) * 4
    if frozen and ranged:
        raise refuse("it is frozen, and yet has a direction, limit or step", "Remove one or the other")
    if feature.categories is not None and ranged:
        raise refuse("a category has no direction, limit or step", "List the forbidden ones under never")
    domain = feature.domain
    ends = (domain.low, domain.high) if domain.values is None else domain.values or (0.0,)
    low = min(ends) if entry.min is None else max(entry.min, min(ends))
    high = max(ends) if entry.max is None else min(entry.max, max(ends))
    if low > high:
        raise refuse(f"min and max leave nothing of its domain ({describe(feature)})", "Widen them")
    if domain.integer and entry.step and entry.step % 1:
        raise refuse(f"its values are whole, but its step is {entry.step}", "Use a whole step")
    by_change = feature.categories is not None or is_hot
    first, last = model.span(i)
    # A card's single cut has no range to measure by, and so is measured from zero.
    size = last - first if last - first > 1e-9 * abs(last) or not domain.is_open else abs(round(last, 12))
    return ChangeLimits(
        frozen=frozen,
        cost=entry.cost or (1.0 if by_change else 1 / (size or 1.0)),
        sign={"up": 1, "down": -1, None: 0}[entry.direction],
        low=low,
        high=high,
        step=entry.step,
        never=(*(code_of(feature, value, source) for value in entry.never), *domain.codes),
    )
