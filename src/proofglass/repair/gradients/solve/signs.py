"""The signs of weights under which a network is monotone whatever their sizes.

Each hidden unit is given a part: it goes with the output as the constrained inputs move, goes against it, or does not
depend on them. Units of the first two kinds together let convex activations make concave curves too.
"""

from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from proofglass.repair.gradients.model.stages import Affine
from proofglass.repair.gradients.solve.curves import curve_of
from proofglass.repair.gradients.solve.guide import Guide, last_turn

_LATEST_TURN = 1.0


class Ways(NamedTuple):
    """Whether each unit may rise and may fall, with a row for each side that asks for a sign."""

    up: np.ndarray
    down: np.ndarray

    def through(self, positive: np.ndarray, negative: np.ndarray) -> "Ways":
        return Ways(self.up @ positive | self.down @ negative, self.up @ negative | self.down @ positive)

    def times(self, other: "Ways") -> "Ways":
        return Ways(self.up & other.up | self.down & other.down, self.up & other.down | self.down & other.up)

    def either(self, other: "Ways") -> "Ways":
        return Ways(self.up | other.up, self.down | other.down)


class Signs(NamedTuple):
    limits: dict[int, tuple[Tensor, Tensor]]
    """By stage, the least and greatest value of each weight: zero or infinite."""
    turns: dict[int, tuple[float, Tensor]]
    """By stage, where its activation stops dipping, and for each side the units that must stay beyond that."""


def choose_signs(guide: Guide) -> Signs | None:
    """Return None where signs cannot make the network monotone, as after a layer normalisation."""
    asks = guide.sides.floor >= 0
    slopes, turns, limits = _slope_signs(guide, asks), {}, {}
    effects, after_a_layer = _effects(guide, slopes, asks), _after_a_layer(guide)
    ways = [Ways(guide.sides.direction[asks] > 0, guide.sides.direction[asks] < 0)]
    for number, stage in enumerate(guide.stages):
        given = [_sum(each, ways) for each in stage.arguments]
        if number in guide.layers:
            is_last = not any(number in after_a_layer[later] for later in guide.layers)
            ways.append(_parts(guide.sides.output[asks], effects[number + 1], is_last, given[0]))
            # A weight may have a sign if no way of its source is then one that its unit may not go.
            barred = Ways(~ways[-1].up.T, ~ways[-1].down.T).through(*given[0])
            if (barred.up & barred.down).all():
                return None
            ends = np.where(barred.down, 0, -np.inf), np.where(barred.up, 0, np.inf)
            limits[number] = guide.tensor(ends[0]), guide.tensor(ends[1])
            continue
        moves = list(map(Ways.times, given, slopes[number]))
        ways.append(moves[0].either(moves[-1]))
        if after_a_layer[number] and not isinstance(stage.activation, str):
            turn, moving = last_turn(stage.activation), np.zeros((len(asks), ways[-1].up.shape[1]))
            moving[asks] = given[0].up ^ given[0].down
            if turn is not None and moving.any():
                turns[number] = turn, guide.tensor(moving)
    falls = ways[-1].down[range(asks.sum()), guide.sides.output[asks]]
    return (
        None
        if falls.any() or any(turn > _LATEST_TURN for turn, _ in turns.values())
        else Signs(limits, turns)
    )


def _sum(affine: Affine, sources: list[Ways]) -> Ways:
    total = Ways(*np.zeros((2, len(sources[0].up), len(affine.bias)), bool))
    for source, weight in affine.weights.items():
        total = total.either(sources[source].through(weight > 0, weight < 0))
    return total


def _after_a_layer(guide: Guide) -> list[set[int]]:
    """Return for each stage the trained layers that come before it."""
    found: list[set[int]] = []
    for stage in guide.stages:
        earlier = {source - 1 for each in stage.arguments for source in each.weights if source}
        found.append((earlier & guide.layers.keys()).union(*(found[number] for number in earlier)))
    return found


def _slope_signs(guide: Guide, asks: np.ndarray) -> list[list[Ways]]:
    """A transform of the input has the slopes that it has in the box. An activation is taken beyond its last turn."""
    found = []
    for stage, slopes, layers in zip(guide.stages, guide.bounds().slopes, _after_a_layer(guide), strict=True):
        signs = [Ways((high > 0).cpu().numpy()[asks], (low < 0).cpu().numpy()[asks]) for low, high in slopes]
        if layers and signs:
            every = np.ones_like(signs[0].up)
            if isinstance(stage.activation, str):
                signs = [Ways(every, every)] * 2
            else:
                falls = curve_of(stage.activation).slope(np.array([8.0])) < 0
                signs = [Ways(every & ~falls, every & falls)]
        found.append(signs)
    return found


def _effects(guide: Guide, slopes: list[list[Ways]], asks: np.ndarray) -> list[Ways]:
    """Return which ways each source moves each side's output, other than through a trained layer."""
    widths = [len(stage.arguments[0].bias) for stage in guide.stages]
    widths = [len(guide.layers[n].weight) if n in guide.layers else width for n, width in enumerate(widths)]
    effects = [Ways(*np.zeros((2, asks.sum(), width), bool)) for width in (guide.sides.low.shape[1], *widths)]
    effects[-1].up[range(asks.sum()), guide.sides.output[asks]] = True
    for number in reversed(range(len(guide.stages))):
        for argument, slope in zip(guide.stages[number].arguments, slopes[number], strict=False):
            for source, weight in argument.weights.items():
                back = effects[number + 1].times(slope).through(weight.T > 0, weight.T < 0)
                effects[source] = effects[source].either(back)
    return effects


def _parts(outputs: np.ndarray, effect: Ways, is_last: bool, sources: Ways) -> Ways:
    """Hidden units take the parts in turn, and the constrained outputs too. They are free as to the other outputs."""
    allowed = Ways(~effect.down, ~effect.up)
    if is_last or not len(outputs):
        return allowed
    units, served = np.arange(effect.up.shape[1]), np.unique(outputs)
    has_a_still_source = not (sources.up | sources.down).any(axis=0).all()
    parts = np.array([1, -1, 0] if has_a_still_source else [1, -1])
    part, is_free = parts[units % len(parts)], outputs[:, None] != served[units // len(parts) % len(served)]
    return Ways(allowed.up & (is_free | (part > 0)), allowed.down & (is_free | (part < 0)))


@torch.no_grad()
def keep(guide: Guide, signs: Signs, *, by_mirroring: bool = False) -> None:
    """Give every weight its sign. Mirroring keeps a weight's size, where clamping would start it at zero."""
    for number, (least, most) in signs.limits.items():
        weight = guide.layers[number].weight
        if by_mirroring:
            weight.copy_(torch.where((weight < least) | (weight > most), -weight, weight))
        weight.clamp_(least, most)
