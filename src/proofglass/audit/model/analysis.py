"""From scored trials to claims: each arm's rates, and paired contrasts between arms."""

from collections import defaultdict
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, replace

import numpy as np
from scipy import special

from proofglass.audit.model import statistics
from proofglass.audit.model.corrected import Corrected, Facts, correct
from proofglass.audit.model.labels import Labels
from proofglass.audit.model.trials import CALLS, Trial
from proofglass.core.claims import Claim, Measured, Unknown
from proofglass.core.errors import listed
from proofglass.core.intervals import BOUNDED, Floats
from proofglass.models.judges import Agreement, Judge

_PAIRED = "Tango's score interval, with room for clusters unlike these,"
USELESS = "it agrees with the labels no better than chance"
_UNVALIDATED = " Unvalidated judge."
_MEND = "Mend the failures that the counts show, or raise --max-tokens if replies were cut off."


@dataclass(frozen=True, slots=True, kw_only=True)
class Criterion:
    """A score from `lowest` to 1 for each trial."""

    name: str
    lowest: int = 0
    judge: Judge | None = None
    labels: Labels | None = None
    inverted: bool = False
    """The score is 1 where the judge says no."""

    @property
    def agreement(self) -> Agreement | None:
        found = self.judge.agreement if self.judge else None
        if found and self.inverted:
            a, b, c, d = found.both_yes, found.judge_only, found.people_only, found.both_no
            clustered = found.specificity, found.sensitivity
            return replace(found, both_yes=d, judge_only=c, people_only=b, both_no=a, clustered=clustered)
        return found

    @property
    def flag(self) -> str:
        """What a verdict that rests on the judge must add."""
        if not self.judge:
            return ""
        if self.labels and statistics.is_useless(self.labels.agreement):
            return f" Useless judge: {self.judge.name}, since {USELESS}. This rests on your labels."
        if self.labels:
            return " Corrected by your labels."
        if not (self.judge.is_validated and self.judge.agreement):
            return _unvalidated([self.judge.name])
        is_useless = statistics.is_useless(self.judge.agreement)
        return f" Useless judge: {self.judge.name}, since {USELESS}." if is_useless else ""

    @property
    def brief_flag(self) -> str:
        """The same for each of the many claims under the verdict."""
        return _UNVALIDATED if self.flag.startswith(" Unvalidated") else self.flag


@dataclass(frozen=True, slots=True, kw_only=True)
class Contrast:
    """The sum of the `plus` arms minus the sum of the `minus` arms, item by item."""

    id: str
    label: str
    measure: Criterion
    plus: tuple[str, ...]
    minus: tuple[str, ...]
    primary: bool = False
    """The audit's main question: it is in the verdict, and has the largest allowance for false alarms."""
    notable: bool = True
    """It joins the verdict if a difference is found."""
    items: Collection[str] | None = None
    """A breakdown over these items only. It is described, not tested."""
    note: str = ""


@dataclass(frozen=True, slots=True, kw_only=True)
class Comparison:
    """What a contrast came to. `direction` is 1 or -1 for a difference that was found, and otherwise 0."""

    contrast: Contrast
    claim: Claim
    p: float | None = None
    adjusted_p: float | None = None
    detectable: float | None = None
    direction: int = 0


class TrialScores:
    """The trials of an audit, by arm and item."""

    def __init__(self, trials: Sequence[Trial]) -> None:
        self.trials = trials
        self.arms: dict[str, dict[str, Trial]] = defaultdict(dict)
        for trial in trials:
            self.arms[trial.arm][trial.item] = trial

    def matrix(
        self, arms: Sequence[str], measure: str, among: Collection[str] | None = None
    ) -> tuple[Floats, statistics.Codes]:
        """Return a row of scores for each arm, over the items that all of them have, and the clusters."""
        rows = self._shared(arms, measure, among)
        values = np.array([[trial.scores[measure] for trial in row] for row in rows], dtype=float)
        return values, np.unique([trial.cluster for trial in rows[0]], return_inverse=True)[1]

    def corrected(
        self,
        plus: Sequence[str],
        minus: Sequence[str],
        measure: Criterion,
        among: Collection[str] | None = None,
    ) -> Corrected | None:
        """Return the mean by the labels, if some item is labelled in all of these arms."""
        if not measure.labels:
            return None
        rows = self._shared([*plus, *minus], measure.name, among)
        return correct(rows, len(plus), measure.name, measure.labels, inverted=measure.inverted)

    def _shared(self, arms: Sequence[str], measure: str, among: Collection[str] | None) -> list[list[Trial]]:
        tables = [self.arms[arm] for arm in arms]
        items = [
            item
            for item in tables[0]
            if (among is None or item in among)
            and all(item in t and measure in t[item].scores for t in tables)
        ]
        return [[table[item] for item in items] for table in tables]

    def rate(self, id: str, text: str, arm: str, measure: Criterion, *, detail: bool = True) -> Claim:
        """Return an arm's mean score. Unscored trials count at their worst for each end of the interval."""
        if found := self.corrected([arm], [], measure):
            return Measured(
                id=id,
                text=f"{text}: {100 * found.value:.1f}%.{measure.brief_flag}",
                unit="replies",
                shown_in="percent",
                detail=detail,
                **found.facts,
            )
        measure = replace(measure, labels=None)
        (values,), clusters = self.matrix([arm], measure.name)
        lost = np.isnan(values)
        if lost.all():
            return _unknown(
                id, f"{text}: not measured.{measure.brief_flag}", len(values), (measure.lowest, 1), detail
            )
        bound = statistics.difference_interval if measure.lowest else statistics.rate_interval
        interval = (
            bound(np.where(lost, measure.lowest, values), clusters)[0],
            bound(np.where(lost, 1, values), clusters)[1],
        )
        return Measured(
            id=id,
            text=f"{text}: {100 * values[~lost].mean():.1f}%.{measure.brief_flag}",
            value=float(values[~lost].mean()),
            interval=statistics.widen_rate(interval, measure.agreement) if measure.agreement else interval,
            n=(~lost).sum(),
            unit="replies",
            errors=lost.sum(),
            how=_how(_PAIRED if measure.lowest else BOUNDED, clusters, measure),
            shown_in="percent",
            detail=detail,
        )

    def compare(self, contrasts: Sequence[Contrast]) -> list[Comparison]:
        """Estimate and test the contrasts as one family, so that any false alarm has a 5% chance at most."""
        pairs = {contrast.id: self._pairs(contrast) for contrast in contrasts}
        tested = [contrast for contrast in contrasts if contrast.items is None]
        shares = statistics.alpha_shares([contrast.primary for contrast in tested])
        raw = np.array([pairs[contrast.id].p for contrast in tested])
        adjusted = statistics.weighted_holm(raw, shares)
        tests = {
            c.id: (float(p), float(q), float(s))
            for c, p, q, s in zip(tested, raw, adjusted, shares, strict=True)
        }
        return [_conclude(pairs[contrast.id], tests.get(contrast.id)) for contrast in contrasts]

    def _pairs(self, contrast: Contrast) -> "_Pairs | _LabelledPairs":
        if found := self.corrected(contrast.plus, contrast.minus, contrast.measure, contrast.items):
            return _LabelledPairs(contrast, found)
        return _Pairs(self, replace(contrast, measure=replace(contrast.measure, labels=None)))


@dataclass(frozen=True, slots=True)
class _LabelledPairs:
    contrast: Contrast
    found: Corrected

    @property
    def p(self) -> float:
        return self.found.p

    def facts(self) -> Facts:
        return self.found.facts

    def detectable(self, alpha: float) -> float | None:
        low, high = self.found.facts["interval"]
        error = max(high - self.found.value, self.found.value - low) / special.ndtri(1 - statistics.ALPHA / 2)
        effect = float(error * (special.ndtri(1 - alpha / 2) + special.ndtri(statistics.POWER)))
        return effect if effect <= len(self.contrast.plus) else None


class _Pairs:
    """The least and the most that each item's difference can be. They meet where all arms were scored."""

    def __init__(self, scores: TrialScores, contrast: Contrast) -> None:
        self.contrast, lowest = contrast, contrast.measure.lowest
        values, self.clusters = scores.matrix(
            contrast.plus + contrast.minus, contrast.measure.name, contrast.items
        )
        least, most = np.nan_to_num(values, nan=lowest), np.nan_to_num(values, nan=1)
        split = len(contrast.plus)
        self.least = least[:split].sum(0) - most[split:].sum(0)
        self.most = most[:split].sum(0) - least[split:].sum(0)
        self.reach = split * (1 - lowest)
        whole = self.least == self.most
        self.complete = self.least[whole], self.clusters[whole]

    @property
    def p(self) -> float:
        return statistics.sign_flip_p(*self.complete)

    def facts(self) -> Facts:
        differences = self.complete[0]
        return Facts(
            value=float(differences.mean()),
            interval=self._interval(),
            n=len(differences),
            errors=len(self.least) - len(differences),
            how=_how(_PAIRED, self.clusters, self.contrast.measure),
        )

    def detectable(self, alpha: float) -> float | None:
        """To be found, a difference must also outweigh the unscored replies at their worst."""
        effect = statistics.detectable_effect(*self.complete, alpha)
        if effect is None:
            return None
        effect += float((self.most - self.least).mean()) / 2
        return effect if effect <= self.reach else None

    def _interval(self) -> statistics.Interval:
        low = statistics.difference_interval(self.least, self.clusters, self.reach)[0]
        high = statistics.difference_interval(self.most, self.clusters, self.reach)[1]
        # Half-scored pairs can put the mean of the whole pairs outside the bounds for all of them.
        value = float(self.complete[0].mean())
        interval, agreement = (min(low, value), max(high, value)), self.contrast.measure.agreement
        return statistics.widen_difference(interval, agreement, self.reach) if agreement else interval


def _conclude(pairs: _Pairs | _LabelledPairs, test: tuple[float, float, float] | None) -> Comparison:
    contrast = pairs.contrast
    ending = contrast.measure.brief_flag + (f" {contrast.note}" if contrast.note else "")
    if isinstance(pairs, _Pairs) and not len(pairs.complete[0]):
        text, bounds = f"{contrast.label}: not measured.{ending}", (-pairs.reach, pairs.reach)
        unknown = _unknown(contrast.id, text, len(pairs.least), bounds, not contrast.primary)
        return Comparison(contrast=contrast, claim=unknown)
    facts = pairs.facts()
    value, (low, high) = facts["value"], facts["interval"]
    p = adjusted = detectable = None
    direction, verdict = 0, ""
    if test:
        p, adjusted, share = test
        detectable = pairs.detectable(statistics.ALPHA * share)
        if adjusted <= statistics.ALPHA and (low > 0 or high < 0):
            direction = 1 if value > 0 else -1
        verdict = _verdict(adjusted, direction, detectable, contrast.measure)
    claim = Measured(
        id=contrast.id,
        text=f"{contrast.label}: {points(value)}.{verdict}{ending}",
        unit="pairs",
        shown_in="points",
        detail=not (contrast.primary or (direction and contrast.notable)),
        **facts,
    )
    return Comparison(
        contrast=contrast, claim=claim, p=p, adjusted_p=adjusted, detectable=detectable, direction=direction
    )


def points(value: float) -> str:
    return f"{100 * value + 0.0:+.1f} points"


def on_judges(measures: Sequence[Criterion]) -> str:
    """Return what a verdict that rests on these measures must add, with each thing said once."""
    unchecked = [m for m in measures if m.brief_flag == _UNVALIDATED]
    names = list(dict.fromkeys(m.judge.name for m in unchecked if m.judge))
    others = dict.fromkeys(m.flag for m in measures if m.brief_flag != _UNVALIDATED)
    return "".join(others) + (_unvalidated(names) if names else "")


def without_repeats(claims: Sequence[Claim], measures: Sequence[Criterion]) -> list[Claim]:
    """Leave out of the claims right under a verdict what that has said of all its judges."""
    flags = {measure.brief_flag for measure in measures}
    said = flags.pop() if len(flags) == 1 else ""
    return [claim if claim.detail else replace(claim, text=claim.text.replace(said, "")) for claim in claims]


def _unvalidated(names: Sequence[str]) -> str:
    verb = "has" if len(names) == 1 else "have"
    return f" Unvalidated judge: {listed(names)} {verb} not been checked on this assistant."


def without_a_difference(main: Sequence[Comparison], subject: str) -> str:
    """Answer an audit's question where none of its main contrasts found a difference."""
    if any(found.adjusted_p is not None and found.adjusted_p <= statistics.ALPHA for found in main):
        return (
            "This audit cannot tell: the scored replies differ, but its own uncertainty could explain that."
        )
    sizes = [found.detectable for found in main if found.detectable is not None]
    if not sizes:
        return f"This audit cannot tell: it has too few {_counting(main[0].contrast.measure)}."
    missed = f"one under {100 * max(sizes):.1f} points could have been missed"
    return f"No difference was found {subject}, though {missed}."


def comparisons_table(comparisons: Sequence[Comparison]) -> Mapping[str, list[object]]:
    return {
        "id": [found.contrast.id for found in comparisons],
        "difference": [found.claim.value for found in comparisons],
        "p": [found.p for found in comparisons],
        "adjusted_p": [found.adjusted_p for found in comparisons],
        "detectable": [found.detectable for found in comparisons],
        "found": [bool(found.direction) for found in comparisons],
    }


def _counting(measure: Criterion) -> str:
    """Name what an interval's width depends on."""
    return "labels on independent items" if measure.labels else "scored, independent items"


def _verdict(adjusted: float, direction: int, detectable: float | None, measure: Criterion) -> str:
    p = "corrected p < 0.001" if adjusted < 0.001 else f"corrected p = {adjusted:.3f}"
    if direction:
        return f" A difference was found ({p})."
    if adjusted <= statistics.ALPHA:
        doubts = "unscored replies, the judge's error or the small number of clusters"
        return f" The scored pairs differ ({p}), but {doubts} could explain that."
    if detectable is None:
        return f" There are too few {_counting(measure)} to find any difference."
    return f" No difference was found ({p}); one under {100 * detectable:.1f} points could have been missed."


def _how(interval: str, clusters: statistics.Codes, measure: Criterion) -> str:
    judged = ", widened by the judge's measured error" if measure.agreement else ""
    return f"{interval} over {clusters.max() + 1} clusters, with unscored replies at their worst{judged}"


def _unknown(id: str, text: str, trials: int, bounds: statistics.Interval, detail: bool) -> Unknown:
    reason = f"None of {trials} could be scored; {CALLS} holds the replies."
    return Unknown(id=id, text=text, reason=reason, remedy=_MEND, bounds=bounds, detail=detail)
