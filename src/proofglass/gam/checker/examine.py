"""Checking `gam examine`, in exact arithmetic."""

import itertools
import math
from fractions import Fraction

import numpy as np

from proofglass.core.run import Run
from proofglass.core.verification import Refuted, Verifier
from proofglass.gam.checker.candidates import is_listed
from proofglass.gam.checker.numbers import bins
from proofglass.gam.checker.proofs import RowProofs
from proofglass.gam.checker.setting import check_setting
from proofglass.gam.checker.space import Space
from proofglass.gam.checker.stored import as_first_read, read_value, require_same_card, stored_rule
from proofglass.gam.findings.examine import of_examine
from proofglass.gam.inputs.decision import as_decided, decide_if_given, rising_class, rising_sides
from proofglass.gam.inputs.question import with_user_domains
from proofglass.gam.model.decision import Decision, Side
from proofglass.gam.model.evidence import ROUNDED, ExaminedFeature
from proofglass.gam.model.structure import Floats, differs

_QUESTIONS = ("redundant", "increasing", "decreasing")

Interval = tuple[Fraction, Fraction]


def check(run: Run, verifier: Verifier) -> None:
    settings = run.settings
    model = with_user_domains(verifier.input("model"), settings["domain"]).model
    model = as_decided(model, stored_rule(run))
    if verifier.older:
        model = as_first_read(model)
        require_same_card(run, model)
    decision = decide_if_given(model, stored_rule(run))
    answers: list[ExaminedFeature] = run.arrow("findings").to_pylist()
    asked = [(question, name) for question in _QUESTIONS for name in settings[question]]
    if [(answer["question"], answer["feature"]) for answer in answers] != asked:
        raise Refuted("The table does not answer the questions that were asked.")
    space = Space(run, model, decision.bar if decision else 0, np.empty((len(model.features), 0)))
    for (question, name), answer in zip(asked, answers, strict=True):
        space.begin()
        if verifier.older and not answer["holds"] and _rests_on_rounding(space, decision, answer):
            why = (
                "The method has been corrected since this run, whose witness is within the model's rounding."
            )
            verifier.skip(why, [f"{question}/{name}"])
            continue
        is_right = _is_right(space, decision, answer, model.rounding)
        verifier.require(is_right, f'The evidence on whether "{name}" is {question} does not hold.')
    space.hold_unused(verifier)
    check_setting(run, verifier, model, decision)
    whose = rising_class(model, settings["for_class"])
    verifier.compare(of_examine(model, decision, answers, whose), independent="*")


def _rests_on_rounding(space: Space, decision: Decision | None, answer: ExaminedFeature) -> bool:
    return _is_right(space, decision, answer, 0) and not _is_right(
        space, decision, answer, space.model.rounding
    )


def _is_right(space: Space, decision: Decision | None, answer: ExaminedFeature, rounding: float) -> bool:
    """A witness must hold by more than `rounding`."""
    has_witness = answer["holds"] is False
    if (answer["proof"] is not None) != bool(answer["holds"]) or any(
        (answer.get(end) is not None) != has_witness for end in ("first", "second")
    ):
        return False
    u, exact = list(space.model.groups).index(answer["feature"]), space.numbers.exact
    if answer["holds"] and space.model.trees is not None and u in space.model.trees.features:
        return _holds_of_trees(space, decision, u, answer)
    if answer["holds"] is None or answer.get("certificate"):
        return not answer.get("certificate")
    if answer["question"] == "redundant":
        if answer["holds"]:
            return _is_redundant(space, decision, u, answer["proof"])
        if (pair := _witness(space, u, answer)) is None:
            return False
        if decision is None:
            return bool((np.ptp(exact.total(pair), axis=0) > rounding).any())
        outcomes = exact.outcomes(decision, pair)
        is_clear = all(
            space.numbers.is_clear(decision.sides(outcome), pair, pair)[k]
            for k, outcome in enumerate(outcomes)
        )
        return outcomes[0] != outcomes[1] and (is_clear or not rounding)

    sides = _rising(space, answer)
    if answer["holds"]:
        return _never_falls(
            space, u, sides, {"neighbouring values": 0, ROUNDED: rounding}[answer["proof"] or ""]
        )
    if (pair := _witness(space, u, answer)) is None:
        return False
    i, (first, second) = space.groups[u][0], exact.total(pair)
    rises = pair[i, 1] > pair[i, 0] and not np.isin(pair[i], space.model.features[i].domain.codes).any()
    return bool(rises) and any((first - second).dot(side.weights) > rounding for side in sides)


def _rising(space: Space, answer: ExaminedFeature) -> list[Side]:
    sides = rising_sides(space.model, space.settings["for_class"])
    return [side.opposite() if answer["question"] == "decreasing" else side for side in sides]


def _every_direction(outputs: int) -> list[Side]:
    """Return up and down, or each class against each other."""
    if outputs == 1:
        return [Side((sign,), 0.0, strict=False) for sign in (1, -1)]
    rule = Decision(kind="largest", labels=tuple(map(str, range(outputs))), text="")
    return [side for k in range(outputs) for side in rule.sides(k)]


def _holds_of_trees(space: Space, decision: Decision | None, u: int, answer: ExaminedFeature) -> bool:
    from proofglass.gam.checker.tree_proofs import TreeView
    from proofglass.gam.checker.tree_steps import never_decides, never_falls

    view, proof = TreeView(space), answer["certificate"]
    if answer["question"] != "redundant":
        sides = _rising(space, answer)
        return answer["proof"] == "neighbouring values" and never_falls(
            view, u, sides, proof, with_missing=False
        )
    if decision is None:
        sides = _every_direction(space.model.outputs)
        return answer["proof"] == "constant term" and never_falls(view, u, sides, proof, with_missing=True)
    return answer["proof"] == "no step decides" and never_decides(view, u, decision, proof)


def _witness(space: Space, u: int, answer: ExaminedFeature) -> Floats | None:
    """Return the two inputs as `[feature, 2]`, if they lie in the domain and differ only in this unit."""
    pair = []
    for i, (feature, *texts) in enumerate(
        zip(space.model.features, answer["first"], answer["second"], strict=True)
    ):
        values = np.array([read_value(feature, text) for text in texts])
        if not feature.domain.contains(values).all() or (differs(*values) and i not in space.groups[u]):
            return None
        pair.append(values)
    return np.array(pair)


def _never_falls(
    space: Space, u: int, sides: list[Side], beyond: float, *, with_missing: bool = False
) -> bool:
    """Between neighbouring values the change is a sum with one part for each partner, so its least is too."""
    if u in space.networks:
        return False
    (i,), (values,), exact = space.groups[u], space.points[u], space.numbers.exact
    if not with_missing:
        values = values[~np.isnan(values) & ~np.isin(values, space.model.features[i].domain.codes)]
    if len(values) < 2:
        return True
    for side in sides:
        least_rise = np.diff(space.main(exact, u, values[None], side))
        for v, (j, *_) in enumerate(space.groups):
            pairs = [pair for pair in space.model.pairs if set(pair.features) == {i, j}]
            if not pairs:
                continue
            # A pair adds something only on the steps that cross one of its cuts.
            cells = [bins(pair.cuts[pair.features.index(i)], values) for pair in pairs]
            steps = np.flatnonzero(np.diff(cells).any(axis=0))
            theirs = space.worst(space.numbers, side)[0][v]
            before = sum(exact.term(pair, {i: values[steps, None], j: theirs}) for pair in pairs)
            after = sum(exact.term(pair, {i: values[steps + 1, None], j: theirs}) for pair in pairs)
            least_rise[steps] += np.dot(after - before, side.weights).min(axis=1)
        fallen = 0
        for rise in least_rise:
            if (fallen := max(fallen - rise, 0)) > beyond:
                return False
    return True


def _is_redundant(space: Space, decision: Decision | None, u: int, proof: str | None) -> bool:
    model = space.model
    if proof in ("constant term", ROUNDED):
        sides = _every_direction(model.outputs)
        return _never_falls(space, u, sides, model.rounding * (proof == ROUNDED), with_missing=True)
    if decision is None or model.trees is not None:
        return False
    if proof == "constant outcome":
        return _has_one_outcome(space, decision)
    if proof == "reachable sums":
        is_one_sum = not (space.networks or model.pairs or model.outputs > 1)
        return is_one_sum and _no_sum_in_reach(space, decision, u)
    return proof == "enumeration" and not space.networks and _decides_no_input(space, decision, u)


def _has_one_outcome(space: Space, decision: Decision) -> bool:
    point, everything = np.empty(len(space.model.features)), np.ones(len(space.groups), dtype=bool)
    for group, points in zip(space.groups, space.points, strict=True):
        point[list(group)] = points[:, 0]
    sides = decision.sides(space.numbers.outcomes(decision, point[:, None])[0])
    return space.numbers.surely(lambda numbers: RowProofs(space, numbers, point, sides).safe(everything))


def _decides_no_input(space: Space, decision: Decision, u: int) -> bool:
    shape = [points.size for points in space.points]
    if math.prod(shape) > 10**7 or not all(is_listed(space.model, i) for (i,) in space.groups):
        return False
    every_input = np.stack([grid.ravel() for grid in np.meshgrid(*space.points, indexing="ij")])
    return not np.ptp(space.numbers.outcomes(decision, every_input).reshape(shape), axis=u).any()


def _no_sum_in_reach(space: Space, decision: Decision, u: int) -> bool:
    """Cover the other units' sums with intervals, and find none in which the unit's extremes straddle the bar."""
    exact, upper = space.numbers.exact, decision.sides(1)[0]
    covers = [_cover(space, v, upper) for v in range(len(space.groups))]
    least, most = _hull(covers.pop(u))
    covers.sort(key=lambda cover: _hull(cover)[1] - _hull(cover)[0])
    hulls = [_hull(cover) for cover in covers]
    margin = exact.of(space.model.intercept)[0] - exact.of([upper.bar])[0]
    sums = [(margin, margin)]
    for k in range(len(covers) + 1):
        # Keep the sums from which the units still to come can lead to both outcomes.
        down, up = least + sum(low for low, _ in hulls[k:]), most + sum(high for _, high in hulls[k:])
        sums = [(low, high) for low, high in sums if exact.fails(low + down, upper)]
        sums = [(low, high) for low, high in sums if exact.holds(high + up, upper)]
        if k < len(covers):
            space.tick()
            sums = _merged([(a + c, b + d) for a, b in sums for c, d in covers[k]], most - least)
    return not sums


def _cover(space: Space, v: int, side: Side) -> list[Interval]:
    """Return intervals that hold every score of a unit."""
    (i,), (values,) = space.groups[v], space.points[v]
    scores = space.main(space.numbers.exact, v, values[None], side).tolist()
    cover = [(score, score) for score in scores]
    if is_listed(space.model, i):
        return cover
    # Neighbours one step apart have no value between them, so no score between theirs either.
    following = values + 1 if space.model.features[i].domain.integer else np.nextafter(values, np.inf)
    between = itertools.compress(itertools.pairwise(scores), values[1:] > following[:-1])
    return cover + [(min(ends), max(ends)) for ends in between]


def _hull(intervals: list[Interval]) -> Interval:
    return min(low for low, _ in intervals), max(high for _, high in intervals)


def _merged(intervals: list[Interval], gap: Fraction) -> list[Interval]:
    """Join the intervals that are no more than `gap` apart. That covers more, and so proves nothing false."""
    merged: list[Interval] = []
    for low, high in sorted(intervals):
        if merged and low - merged[-1][1] <= gap:
            merged[-1] = (merged[-1][0], max(high, merged[-1][1]))
        else:
            merged.append((low, high))
    return merged
