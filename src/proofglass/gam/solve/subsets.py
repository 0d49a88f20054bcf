"""Listing the subsets of one size on which several quadratic functions all stay above zero."""

import time
from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from proofglass.gam.model.structure import Amount, Amounts, Ints, Mask
from proofglass.gam.solve.energy import OutOfTime


@dataclass(frozen=True)
class Quadratic:
    """A function of a set: `base`, plus `single` for each member, plus `double` for each two."""

    base: Amount
    single: Amounts
    double: Amounts | None
    strict: bool = False
    """Whether zero already rules a set out."""

    def values(self, masks: Mask) -> Amounts:
        """Return twice the value for each row of a boolean matrix, which keeps integers whole."""
        members = masks.astype(np.int64)
        twice = 2 * (members @ self.single + self.base)
        return twice if self.double is None else twice + ((members @ self.double) * members).sum(axis=1)

    def allows(self, values: Amounts) -> Mask:
        return values > 0 if self.strict else values >= 0


class Subsets:
    """Decides members one by one, most harmful first, for many partial sets at once."""

    def __init__(self, functions: list[Quadratic]) -> None:
        single = np.stack([function.single for function in functions])
        self._order = order = np.argsort(single.sum(axis=0), kind="stable")
        self._single = single[:, order]
        self._base = np.array([function.base for function in functions], dtype=single.dtype)
        self._strict = np.array([function.strict for function in functions])
        self._double = None
        if any(function.double is not None for function in functions):
            none = np.zeros((len(order),) * 2, dtype=single.dtype)
            doubles = [none if function.double is None else function.double for function in functions]
            self._double = np.stack(doubles)[:, order][:, :, order]

    def possible(self, size: int) -> bool:
        """Return False if a bound alone rules out every set of this size."""
        return bool(self._promising(0, self._base[None], self._single[None], np.array([size]))[0])

    def of_size(self, size: int, deadline: float) -> Iterator[Mask]:
        """Yield boolean matrices whose rows are all the sets that every function allows."""
        count = len(self._order)
        batch = max(32, (1 << 16) // self._single.size)
        stack = [
            (0, np.zeros((1, count), dtype=bool), self._base[None], self._single[None], np.array([size]))
        ]
        while stack:
            position, masks, values, gains, wanted = stack.pop()
            alive = self._promising(position, values, gains, wanted)
            masks, values, gains, wanted = masks[alive], values[alive], gains[alive], wanted[alive]
            if (whole := wanted == 0).any():
                yield masks[whole][:, np.argsort(self._order)]
                masks, values, gains, wanted = masks[~whole], values[~whole], gains[~whole], wanted[~whole]
            if not len(masks):
                continue
            if time.monotonic() > deadline:
                raise OutOfTime
            taken, rest = masks.copy(), gains[:, :, 1:]
            taken[:, position] = True
            changed = rest if self._double is None else rest + self._double[:, position, position + 1 :]
            masks, values = np.vstack([masks, taken]), np.vstack([values, values + gains[:, :, 0]])
            gains, wanted = np.vstack([rest, changed]), np.append(wanted, wanted - 1)
            for start in reversed(range(0, len(masks), batch)):
                part = slice(start, start + batch)
                stack.append((position + 1, masks[part], values[part], gains[part], wanted[part]))

    def _promising(self, position: int, values: Amounts, gains: Amounts, wanted: Ints) -> Mask:
        left = gains.shape[2]
        fits = wanted <= left
        wanted = np.minimum(wanted, left)
        hopes = 2 * gains
        if self._double is not None and left > 1:
            # A new member can at best join its most helpful partners, and each pair is shared by two.
            others = self._double[:, position:, position:][:, ~np.eye(left, dtype=bool)]
            partners = _best_sums(others.reshape(-1, left, left - 1))
            hopes = hopes + partners[:, :, np.maximum(wanted - 1, 0)].transpose(2, 0, 1)
        best = 2 * values + _best_sums(hopes)[np.arange(len(wanted)), :, wanted]
        return fits & ((best > 0) | ((best == 0) & ~self._strict)).all(axis=1)


def _best_sums(values: Amounts) -> Amounts:
    """Return the sums of the 0, 1, 2... largest entries along the last axis."""
    sums = np.zeros((*values.shape[:-1], values.shape[-1] + 1), dtype=values.dtype)
    np.cumsum(np.sort(values)[..., ::-1], axis=-1, out=sums[..., 1:])
    return sums
