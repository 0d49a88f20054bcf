"""Listing the sets of units, of one size, that several functions all allow."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import NamedTuple

import numpy as np

from proofglass.gam.model.structure import Amount, Amounts, Ints, Mask


class SetFunction(NamedTuple):
    """A constant, plus `linear` for each member, plus `pairwise` for each two. A value below zero bars a set."""

    constant: Amount
    linear: Amounts
    pairwise: Amounts | None = None
    strict: bool = False
    """Whether zero bars a set too."""

    @staticmethod
    def of(
        constant: Amount, linear: Amounts, pairs: Mapping[tuple[int, int], Amount], *, strict: bool
    ) -> "SetFunction":
        if not pairs:
            return SetFunction(constant, linear, None, strict)
        pairwise = np.outer(0 * linear, linear)  # Zeros of the same kind of number.
        for (g, h), value in pairs.items():
            pairwise[g, h] = pairwise[h, g] = value
        return SetFunction(constant, linear, pairwise, strict)

    @staticmethod
    def sum(functions: Sequence["SetFunction"]) -> "SetFunction":
        pairwise = [each.pairwise for each in functions if each.pairwise is not None]
        return SetFunction(
            sum(each.constant for each in functions),
            np.sum([each.linear for each in functions], axis=0),
            np.sum(pairwise, axis=0) if pairwise else None,
        )

    def allows(self, sets: Mask) -> Mask:
        members = sets.astype(int)
        values = self.constant + members.dot(self.linear)
        if self.pairwise is not None:
            values = values + (members.dot(self.pairwise) * members).sum(axis=1) / 2
        return values > 0 if self.strict else values >= 0


def allowed_sets(functions: Sequence[SetFunction], size: int, tick: Callable[[], None]) -> Iterator[Mask]:
    """Yield, as rows of boolean matrices, every set of this size that all the functions allow.

    Units are decided one by one, for many partial sets at once. Each has its `members` so far, each function's
    `values` for those, and the `gains` that each undecided unit would add to each function.
    """
    order = np.argsort(sum(each.linear for each in functions), kind="stable")
    linear = np.array([each.linear[order] for each in functions])
    strict, pairwise = np.array([each.strict for each in functions]), None
    if any(each.pairwise is not None for each in functions):
        zeros = np.zeros((len(order), len(order)), dtype=linear.dtype)
        squares = np.array([zeros if each.pairwise is None else each.pairwise for each in functions])
        pairwise = squares[:, order][:, :, order]
    batch = 32 + 50_000 // linear.size
    stack = [(np.zeros((1, 0), dtype=bool), np.array([[each.constant for each in functions]]), linear[None])]
    while stack:
        tick()
        members, values, gains = stack.pop()
        decided, undecided = members.shape[1], gains.shape[2]
        wanted = size - members.sum(axis=1)
        among_undecided = None if pairwise is None else pairwise[:, decided:, decided:]
        best = values + _most_gain(gains, among_undecided, wanted)
        alive = (wanted <= undecided) & np.where(strict, best > 0, best >= 0).all(axis=1)
        whole, growing = alive & (wanted == 0), alive & (wanted > 0)
        if whole.any():
            yield np.pad(members[whole], ((0, 0), (0, undecided)))[:, np.argsort(order)]
        if not growing.any():
            continue

        # Each partial set goes on without the next unit, and with it.
        members, values, gains = members[growing], values[growing], gains[growing]
        joins, later = np.repeat([False, True], len(members)), gains[:, :, 1:]
        members = np.column_stack([np.vstack([members, members]), joins])
        values = np.vstack([values, values + gains[:, :, 0]])
        gains = np.vstack([later, later if pairwise is None else later + pairwise[:, decided, decided + 1 :]])
        for first in range(0, len(members), batch):
            part = slice(first, first + batch)
            stack.append((members[part], values[part], gains[part]))


def _most_gain(gains: Amounts, pairwise: Amounts | None, wanted: Ints) -> Amounts:
    """Bound from above what so many of the undecided units can add, as `[partial set, function]`."""
    count = gains.shape[2]
    if pairwise is not None and count > 1:
        # A new member at best meets its most helpful partners, and each pair is shared by two.
        with_others = pairwise[:, ~np.eye(count, dtype=bool)].reshape(-1, count, count - 1)
        partners = _largest_sums(with_others)[:, :, (wanted - 1).clip(0, count - 1)]
        gains = gains + np.moveaxis(partners, 2, 0) / 2
    return _largest_sums(gains)[np.arange(len(wanted)), :, wanted.clip(0, count)]


def _largest_sums(values: Amounts) -> Amounts:
    """Return the sums of the 0, 1, 2... largest entries along the last axis."""
    zeros = np.zeros((*values.shape[:-1], 1), dtype=values.dtype)
    return np.concatenate([zeros, -np.sort(-values).cumsum(axis=-1)], axis=-1)
