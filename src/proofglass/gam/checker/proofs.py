"""Proofs about one row: that a set is safe to free, that no larger one is, and that no smaller one flips it."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from proofglass.gam.checker.numbers import Numbers, TooClose
from proofglass.gam.checker.space import Space
from proofglass.gam.decision import Side
from proofglass.gam.model import Array, Floats

Joint = dict[tuple[int, int], Array]
Form = tuple[Any, Array, Array, bool]
"""A quadratic function of a set: constant, linear and pairwise parts, and whether zero excludes the set."""


def always_holds(
    numbers: Numbers, side: Side, start: Any, singles: Sequence[Array], joint: Joint, tick: Callable[[], None]
) -> bool:
    """Return whether the side holds for every choice of one entry from each table."""
    singles, joint, last = list(singles), dict(joint), None
    for _ in range(30 if numbers.error else 6):
        tick()
        for (g, h), table in joint.items():
            both = singles[g][:, None] + table + singles[h]
            singles[g], singles[h] = both.min(axis=1) / 2, both.min(axis=0) / 2
            joint[g, h] = both - singles[g][:, None] - singles[h]
        numbers = replace(numbers, error=numbers.error * 1.02)  # Each pass rounds a little more.
        floor = start + sum(table.min() for table in singles)
        if numbers.holds(floor, side):
            return True
        value = floor + sum(
            table[singles[g].argmin(), singles[h].argmin()] for (g, h), table in joint.items()
        )
        if numbers.fails(value, side):
            return False
        if not numbers.holds(value, side):
            raise TooClose
        doubtful = [
            ~numbers.holds(floor - table.min() + table, side) | (table == table.min()) for table in singles
        ]
        singles, joint = _only(singles, joint, doubtful)
        sizes = np.zeros(len(singles))
        for edge, table in joint.items():
            sizes[list(edge)] += np.array(table.shape) // 2 * table.size
        if not sizes.any():
            return True
        if last is not None and 10 * (floor - last) <= numbers.error - floor:
            break
        last = floor
    widest = int(sizes.argmax())
    better = np.argsort(np.argsort(singles[widest])) < len(singles[widest]) // 2
    halves = (
        [half if g == widest else slice(None) for g in range(len(singles))] for half in (better, ~better)
    )
    return all(always_holds(numbers, side, start, *_only(singles, joint, half), tick) for half in halves)


def _only(singles: list[Array], joint: Joint, kept: Sequence[Any]) -> tuple[list[Array], Joint]:
    narrowed = {(g, h): table[kept[g]][:, kept[h]] for (g, h), table in joint.items()}
    return [table[part] for table, part in zip(singles, kept, strict=True)], narrowed


def allowed_sets(forms: Sequence[Form], size: int, tick: Callable[[], None]) -> Iterator[Array]:
    """Yield, as rows of boolean matrices, every set of this size on which no form is below zero."""
    order = np.argsort(sum(form[1] for form in forms), kind="stable")
    count, strict = len(order), np.array([form[3] for form in forms])
    linear = np.array([form[1][order] for form in forms])
    paired = any(form[2] is not None for form in forms)
    none = np.zeros((count, count) if paired else (count, 0), dtype=linear.dtype)
    pairwise = np.array([none if form[2] is None else form[2][np.ix_(order, order)] for form in forms])
    stack = [(np.zeros((1, 0), dtype=bool), np.array([[form[0] for form in forms]]), linear[None])]
    while stack:
        tick()
        members, values, gains = stack.pop()
        decided = members.shape[1]
        wanted, left = size - members.sum(axis=1), count - decided
        hopes = gains
        if paired and left > 1:
            block = pairwise[:, decided:, decided:][:, ~np.eye(left, dtype=bool)].reshape(
                len(forms), left, left - 1
            )
            hopes = gains + np.moveaxis(_largest_sums(block)[:, :, (wanted - 1).clip(0, left - 1)], 2, 0) / 2
        best = values + _largest_sums(hopes)[np.arange(len(wanted)), :, wanted.clip(0, left)]
        alive = (wanted <= left) & np.where(strict, best > 0, best >= 0).all(axis=1)
        if (full := alive & (wanted == 0)).any():
            yield np.pad(members[full], ((0, 0), (0, left)))[:, np.argsort(order)]
        members, values, gains = (part[alive & ~full] for part in (members, values, gains))
        if len(members):
            members = np.column_stack([np.tile(members, (2, 1)), np.arange(2 * len(members)) >= len(members)])
            values, later = np.vstack([values, values + gains[:, :, 0]]), gains[:, :, 1:]
            gains = np.vstack([later, later + pairwise[:, decided, decided + 1 :] if paired else later])
            step = 32 + 50_000 // linear.size
            stack += [
                (members[k : k + step], values[k : k + step], gains[k : k + step])
                for k in range(0, len(members), step)
            ]


def _largest_sums(values: Array) -> Array:
    ranked = -np.sort(-values)
    return np.concatenate(
        [np.zeros((*values.shape[:-1], 1), dtype=values.dtype), ranked.cumsum(axis=-1)], axis=-1
    )


def _square(count: int, entries: dict[tuple[int, int], Any], like: Array) -> Array | None:
    if not entries:
        return None
    matrix = like[0] * np.zeros((count, count), dtype=like.dtype)
    for (g, h), value in entries.items():
        matrix[g, h] = matrix[h, g] = value
    return matrix


class RowProofs:
    """Each method returns whether its statement is true, or raises `TooClose`."""

    def __init__(self, space: Space, numbers: Numbers, point: Floats, sides: Sequence[Side]) -> None:
        self._space, self._numbers, self._point, self._sides = space, numbers, point, sides
        self._gaps = [space.worst(numbers, side)[1] for side in sides]
        self.tables = [
            numbers.tabulate(side, point, space.groups, space.worst(numbers, side)[0]) for side in sides
        ]

    def safe(self, free: Array, only: int | None = None) -> bool:
        """The outcome stands for every value of the free units."""
        units = np.flatnonzero(free).tolist()
        for s in range(len(self._sides)) if only is None else [only]:
            margin, singles, joint = self.tables[s]
            inner = {
                (units.index(g), units.index(h)): t for (g, h), t in joint.items() if free[g] and free[h]
            }
            start, chosen = margin - self._gaps[s][free].sum(), [singles[u] for u in units]
            if not always_holds(self._numbers, self._sides[s], start, chosen, inner, self._space.tick):
                return False
        return True

    def none_flips(self, size: int) -> bool:
        """Every set of this size is safe."""
        for s, (margin, singles, joint) in enumerate(self.tables):
            least = np.array([table.min() for table in singles])
            excess = [(table - table.min()) / max(size - 1, 1) for table in singles]
            worst = {
                (g, h): -(t + excess[g][:, None] + excess[h]).min() for (g, h), t in joint.items() if size > 1
            }
            strict = not (self._numbers.error or self._sides[s].strict)
            threat = (
                self._numbers.error - margin,
                self._gaps[s] - least,
                _square(len(least), worst, least),
                strict,
            )
            if not all(
                self.safe(free, s) for sets in allowed_sets([threat], size, self._space.tick) for free in sets
            ):
                return False
        return True

    def none_safe(
        self, size: int, witnesses: Sequence[tuple[int, Floats]], unless: Sequence[Array] = ()
    ) -> bool:
        """Every set of this size is refuted by mixing the row with a witness, or lies inside one of `unless`."""
        forms = self._mixtures(witnesses)
        leading = forms[: len(self._sides)]
        if len(leading) > 1:
            pairwise: Array = None if leading[0][2] is None else sum(form[2] for form in leading)
            leading.append(
                (sum(form[0] for form in leading), sum(form[1] for form in leading), pairwise, False)
            )
        leading += [(-1, self._numbers.of(~free), None, False) for free in unless]
        for sets in allowed_sets(leading, size, self._space.tick):
            members = sets.astype(int)
            for constant, linear, pairwise, strict in forms:
                values = constant + members.dot(linear)
                values = (
                    values if pairwise is None else values + (members.dot(pairwise) * members).sum(axis=1) / 2
                )
                members = members[values > 0 if strict else values >= 0]
            if len(members) and self._numbers.error:
                raise TooClose
            if len(members):
                return False
        return True

    def _mixtures(self, witnesses: Sequence[tuple[int, Floats]]) -> list[Form]:
        """Without pairs each unit's worst value is known, and is the only witness that a side needs."""
        numbers, groups, forms = self._numbers, self._space.groups, []
        for s, witness in witnesses or [(s, None) for s in range(len(self._sides))]:  # type: ignore[misc]
            margin, singles, joint = self.tables[s]
            linear, pairwise = np.array([table.min() for table in singles]), {}
            if witness is not None:
                choices = [witness[list(group), None] for group in groups]
                _, singles, joint = numbers.tabulate(self._sides[s], self._point, groups, choices)
                linear, pairwise = (
                    np.array([t[1] for t in singles]),
                    {edge: t[1, 1] for edge, t in joint.items()},
                )
            elif joint:
                raise ValueError("a row of a model with pairs has no witness")
            strict = self._sides[s].strict and not numbers.error
            forms.append((margin + numbers.error, linear, _square(len(groups), pairwise, linear), strict))
        return forms
