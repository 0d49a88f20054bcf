"""What can be required. The same classes are the Python interface, the spec's tables and the stored form."""

import math
from collections.abc import Sequence
from typing import Annotated, Any, Literal, Self

import numpy as np
from numpy.typing import NDArray
from pydantic import BaseModel, ConfigDict, Field, PlainSerializer, PlainValidator, model_validator

from proofglass.core.claims import plain
from proofglass.core.errors import suggest
from proofglass.core.names import matches

Floats = NDArray[np.float64]
_MOST_NAMED = 12


def _array(value: Any) -> Floats:
    try:
        array = np.array(value.tolist() if hasattr(value, "detach") else value, dtype=float)
    except (TypeError, ValueError):
        raise ValueError("it should be a number, or lists of numbers of equal length") from None
    if np.isnan(array).any() or not array.size:
        raise ValueError("it is empty or holds a NaN")
    return array


Numbers = Annotated[Any, PlainValidator(_array), PlainSerializer(plain)]
"""A field that takes a number, lists, an array or a tensor, and holds an array."""
Tolerance = Annotated[float, Field(gt=0, allow_inf_nan=False)]
Index = Annotated[int, Field(ge=0)]


class _Frozen(BaseModel):
    model_config = ConfigDict(frozen=True, extra="forbid")


class Box(_Frozen):
    """Every input from `low` to `high`. An input whose two ends are equal is held at that value."""

    low: Numbers
    high: Numbers

    @model_validator(mode="after")
    def _is_bounded(self) -> Self:
        if self.low.shape != self.high.shape or not np.isfinite([self.low, self.high]).all():
            raise ValueError("low and high need one finite number for each input")
        if (self.low > self.high).any():
            raise ValueError("low is above high")
        return self

    @classmethod
    def around(cls, rows: Any) -> Self:
        """Return the smallest box that holds some inputs, whose columns are in the model's order."""
        array = _array(rows)
        return cls(low=array.min(axis=0), high=array.max(axis=0))

    def words(self, features: Sequence[str]) -> str:
        ends = list(zip(features, self.low.flat, self.high.flat, strict=True))
        ranges = [f"{name} from {low:g} to {high:g}" for name, low, high in ends if low < high]
        held = [f"{name} at {low:g}" for name, low, high in ends if low == high]
        if len(ranges) > _MOST_NAMED:
            ranges[_MOST_NAMED - 2 :] = [f"{len(ranges) - _MOST_NAMED + 2:,} more inputs in their ranges"]
        if len(held) > _MOST_NAMED:
            held[_MOST_NAMED - 2 :] = [f"{len(held) - _MOST_NAMED + 2:,} more inputs held fixed"]
        return ", ".join(ranges + held)


class _Constraint(_Frozen):
    at: Annotated[tuple[Index, ...], Field(min_length=1)] | None = None
    """The rows of the inputs at which it must hold, from 0. Default: all."""


class _Between(_Frozen):
    low: Numbers = np.array(-math.inf)
    high: Numbers = np.array(math.inf)

    @model_validator(mode="after")
    def _leaves_room(self) -> Self:
        if not (np.isfinite(self.low).any() or np.isfinite(self.high).any()):
            raise ValueError("it needs low, high or both")
        if (self.low >= self.high).any():
            raise ValueError("low must be below high, since rounded weights cannot meet an equality")
        return self

    def _range(self) -> str:
        if self.low.size > 1 or self.high.size > 1:
            return "within its bounds"
        low, high = self.low.item(), self.high.item()
        if math.isinf(low) or math.isinf(high):
            return f"at most {high:g}" if math.isinf(low) else f"at least {low:g}"
        return f"between {low:g} and {high:g}"


class Derivative(_Constraint):
    """Bounds on derivatives of one output along some directions in the input."""

    output: Index = 0
    over: Box | None = None
    """A box over the whole of which it must hold, in place of the inputs."""

    @model_validator(mode="after")
    def _has_one_scope(self) -> Self:
        if self.over is not None and self.at is not None:
            raise ValueError("give `at` or `over`, not both")
        return self

    def system(self, features: Sequence[str]) -> tuple[Floats, Floats, Floats]:
        """Return the directions as rows, and the low and high bounds along them."""
        raise NotImplementedError


def axis_of(feature: int | str, features: Sequence[str]) -> int:
    if isinstance(feature, int):
        if not 0 <= feature < len(features):
            raise ValueError(f"there is no input {feature}. They count from 0 to {len(features) - 1}")
        return feature
    if len(found := matches(feature, features)) != 1:
        raise ValueError(f'there is no input "{feature}". {suggest(feature, features)}')
    return features.index(found[0])


def _unit(feature: int | str, features: Sequence[str]) -> Floats:
    return np.eye(1, len(features), axis_of(feature, features))


class Bounds(Derivative, _Between):
    """The derivative with respect to one input lies between `low` and `high`."""

    kind: Literal["bounds"] = "bounds"
    feature: int | str

    def system(self, features: Sequence[str]) -> tuple[Floats, Floats, Floats]:
        low, high = (end[:, None] if end.ndim == 1 else end for end in (self.low, self.high))
        return _unit(self.feature, features), low, high

    def words(self, features: Sequence[str]) -> str:
        name = features[axis_of(self.feature, features)]
        return f"the derivative of output {self.output} with respect to {name} is {self._range()}"


class Monotone(Derivative):
    """The output does not fall, or does not rise, as one input grows."""

    kind: Literal["monotone"] = "monotone"
    feature: int | str
    increasing: bool = True

    def system(self, features: Sequence[str]) -> tuple[Floats, Floats, Floats]:
        low, high = (0.0, math.inf) if self.increasing else (-math.inf, 0.0)
        return _unit(self.feature, features), np.array(low), np.array(high)

    def words(self, features: Sequence[str]) -> str:
        name = features[axis_of(self.feature, features)]
        return f"output {self.output} does not {'fall' if self.increasing else 'rise'} as {name} grows"


class Invariant(Derivative):
    """The derivative along a direction, shaped like one input, is zero to within `tolerance`."""

    kind: Literal["invariant"] = "invariant"
    direction: Numbers
    tolerance: Tolerance = 1e-3

    def system(self, features: Sequence[str]) -> tuple[Floats, Floats, Floats]:
        return self.direction.reshape(1, -1), np.array(-self.tolerance), np.array(self.tolerance)

    def words(self, features: Sequence[str]) -> str:
        return f"the slope of output {self.output} along the direction is within {self.tolerance:g} of 0"


class Linear(Derivative, _Between):
    """`low <= matrix @ gradient <= high`, row by row."""

    kind: Literal["linear"] = "linear"
    matrix: Numbers

    def system(self, features: Sequence[str]) -> tuple[Floats, Floats, Floats]:
        matrix = np.atleast_2d(self.matrix)
        return matrix.reshape(len(matrix), -1), self.low, self.high

    def words(self, features: Sequence[str]) -> str:
        return f"the matrix times the gradient of output {self.output} is {self._range()}"


class KeepOutputs(_Constraint):
    """Every output stays within `tolerance` of what it was, or of `values`."""

    kind: Literal["keep_outputs"] = "keep_outputs"
    tolerance: Tolerance
    values: Numbers | None = None

    def words(self, features: Sequence[str]) -> str:
        anchor = "what it was" if self.values is None else "its given value"
        return f"every output is within {self.tolerance:g} of {anchor}"


class IgnoresMark(_Constraint):
    """Stamping a mark on an input moves no output by more than `tolerance`: invariance along the mark's whole way."""

    kind: Literal["ignores_mark"] = "ignores_mark"
    mark: Numbers
    """The mark's values, as the model takes them, shaped like one input."""
    mask: Numbers
    """How much of each value the mark replaces, from 0 to 1."""
    tolerance: Tolerance = 0.5

    @model_validator(mode="after")
    def _can_be_stamped(self) -> Self:
        if self.mask.min() < 0 or not 0 < self.mask.max() <= 1 or not np.isfinite(self.mark).all():
            raise ValueError("it needs a finite mark, and a mask from 0 to 1 that is not all 0")
        return self

    def words(self, features: Sequence[str]) -> str:
        return f"stamping the mark moves no output by more than {self.tolerance:g}"


class _Classed(_Constraint):
    target: Index | tuple[Index, ...] | None = None
    """The class, or one for each input. Default: what the model predicted before the edit."""


class KeepLabels(_Classed):
    """The largest output is still the same one, or is `target`."""

    kind: Literal["keep_labels"] = "keep_labels"

    def words(self, features: Sequence[str]) -> str:
        return f"the predicted class is {'what it was' if self.target is None else 'the given one'}"


class Cam(_Classed):
    """A band on the Grad-CAM map, which is rectified and divided by its peak."""

    layer: str
    """The module whose output is the feature map."""


class CamMatches(Cam):
    """Every cell of the map is within `tolerance` of `map`: one for all inputs or one each, with peak 1."""

    kind: Literal["cam_matches"] = "cam_matches"
    map: Numbers
    tolerance: Tolerance = 0.1

    def words(self, features: Sequence[str]) -> str:
        return f"the Grad-CAM map of {self.layer} is within {self.tolerance:g} of the given map"


class CamInside(Cam):
    """Outside `mask`, the map is at most `limit` of its peak. A cell is inside if half of it is."""

    kind: Literal["cam_inside"] = "cam_inside"
    mask: Numbers
    limit: Annotated[float, Field(ge=0, lt=1)] = 0.1

    def words(self, features: Sequence[str]) -> str:
        return f"outside the mask, the Grad-CAM map of {self.layer} is at most {self.limit:g} of its peak"


class Attribution(_Classed, _Between):
    """The Integrated Gradients attribution of each token that is one of `tokens` lies within the bounds."""

    kind: Literal["attribution"] = "attribution"
    tokens: Annotated[tuple[Index, ...], Field(min_length=1)]
    baseline: Index | None = None
    """The token whose embedding the path starts from, at every position. Default: the mean of all embeddings."""
    steps: Annotated[int, Field(ge=2, le=1024)] | None = None
    """Nodes of one Gauss-Legendre rule. Default: as many as completeness takes, where it takes them."""

    def words(self, features: Sequence[str]) -> str:
        rule = "Integrated Gradients" + (f", {self.steps} Gauss-Legendre nodes" if self.steps else "")
        return f"the attribution of each chosen token ({rule}) is {self._range()}"


Constraint = (
    Bounds
    | Monotone
    | Invariant
    | Linear
    | KeepOutputs
    | KeepLabels
    | IgnoresMark
    | CamMatches
    | CamInside
    | Attribution
)
StoredConstraint = Annotated[Constraint, Field(discriminator="kind")]


def box_of(constraint: Constraint | Derivative) -> Box | None:
    return constraint.over if isinstance(constraint, Derivative) else None
