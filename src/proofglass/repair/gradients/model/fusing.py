"""Recognising an activation that is written out in several steps, as exporters do with SiLU and GELU.

Bounds on the whole are far tighter than on its parts. What is not recognised is still bounded, as a product.
"""

import math
from collections.abc import Mapping, Sequence
from fractions import Fraction
from typing import Any, NamedTuple

import numpy as np
from numpy.polynomial import polynomial
from torch import Tensor

from proofglass.repair.gradients.model.smooth import GELU_CUBIC, GELU_SCALE, Smooth
from proofglass.repair.gradients.model.tape import Slot, TapeStep

_DEEPEST = 8
_SCALING = ("mul", "div", "neg")


class Fused(NamedTuple):
    """`outer * function(inner * root)`."""

    root: Slot
    function: Smooth
    inner: float
    outer: float


class Fusing:
    def __init__(self, makers: Mapping[int, TapeStep]) -> None:
        self._makers = makers
        """The step that gives each slot."""

    def fuse(self, step: TapeStep) -> Fused | None:
        """Return a product or a quotient of two slots as one activation, if it is one."""
        first, second = step.args
        if step.name == "div":
            gate = self._base(second)
            is_softsign = self._argument(gate, "abs") == first and self._terms(second, gate) == [1, 1]
            return Fused(first, Smooth("softsign"), 1, 1) if is_softsign else None
        return self._gated(first, second) or self._gated(second, first)

    def _gated(self, factor: Slot, gating: Slot) -> Fused | None:
        """Match `scale * root * (offset + height * gate(a polynomial in root))`."""
        root, gate = self._base(factor, _SCALING), self._base(gating)
        match self._terms(factor, root), self._terms(gating, gate):
            case [0, scale], [offset, height]:
                height *= scale
                offset *= scale
            case _:
                return None

        def inside(name: str) -> list[Any]:
            return self._terms(self._argument(gate, name), root)

        softplus = self._argument(self._argument(gate, "tanh"), "softplus")
        match inside("sigmoid"), inside("erf"), inside("tanh"), self._terms(softplus, root):
            case [0, rate], _, _, _ if not offset:
                return Fused(root, Smooth("silu"), float(rate), float(height / rate))
            case _, _, _, [0, rate] if not offset:
                return Fused(root, Smooth("mish"), float(rate), float(height / rate))
            case _, [0, rate], _, _ if abs(offset) == abs(height) > 0:
                inner = math.sqrt(2) * rate * (offset / height)  # Since erf is odd.
                return Fused(root, Smooth("gelu"), inner, 2 * offset / inner)
            case _, _, [0, rate, 0, cubic], _ if offset == height and rate:
                inner = rate / GELU_SCALE
                # A file holds the constants rounded, and the bounds are for the rounded ones.
                if math.isclose(weight := cubic / rate / inner**2, GELU_CUBIC, rel_tol=1e-6):
                    return Fused(root, Smooth("gelu_tanh", weight), inner, 2 * height / inner)
        return None

    def _maker(self, value: object) -> TapeStep | None:
        step = self._makers.get(value.number) if isinstance(value, Slot) else None
        return None if step is None or step.kwargs or step.narrows_to else step

    def _argument(self, value: object, name: str) -> Slot | None:
        """Return what the function of this name was applied to, if that made the value."""
        step = self._maker(value)
        return step.args[0] if step and step.name == name and step.args[1:] in ((), (1, 20)) else None

    def _base(self, slot: Slot, through: Sequence[str] = (*_SCALING, "add", "sub")) -> Slot:
        """Go back through the steps that only scale or shift by one number."""
        step = self._maker(slot)
        if step and step.name in through and len(read := step.reads()) == 1:
            earlier = Slot(read[0])
            if len(self._terms(slot, earlier)) == 2:
                return self._base(earlier, through)
        return slot

    def _terms(self, value: object, root: Slot, depth: int = _DEEPEST) -> list[Any]:
        """Return the exact coefficients of a value as a polynomial in the root. None, if it is not one."""
        if isinstance(value, Slot) and value == root:
            return [Fraction(0), Fraction(1)]
        if (constant := number(value)) is not None:
            return [Fraction(constant)]
        if not depth or (step := self._maker(value)) is None:
            return []
        if step.name == "neg":
            return [-term for term in self._terms(step.args[0], root, depth - 1)]
        if len(step.args) != 2:
            return []
        first, second = (np.array(self._terms(each, root, depth - 1), object) for each in step.args)
        if not len(first) or not len(second):
            return []
        match step.name, list(second):
            case "add", _:
                return list(polynomial.polyadd(first, second))
            case "sub", _:
                return list(polynomial.polysub(first, second))
            case "mul", _:
                return list(polynomial.polymul(first, second))
            case "div", [divisor] if divisor:
                return list(first / divisor)
            case "pow", [2 | 3 as exponent]:
                return list(polynomial.polypow(first, int(exponent)))
        return []


def number(value: object) -> float | None:
    """Return a constant that is one finite number, and adds no axis to what it meets."""
    if isinstance(value, Tensor) and value.numel() == 1 and value.ndim < 2:
        value = value.item()
    return float(value) if isinstance(value, int | float) and math.isfinite(value) else None
