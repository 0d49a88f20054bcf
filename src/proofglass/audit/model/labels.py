"""A random sample of a run's replies, and what its labels say of each trial."""

import random
from collections import defaultdict
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import groupby, takewhile

from proofglass.models.chat import digest
from proofglass.models.judges import Agreement, Case

Key = tuple[str, str]
"""An arm and an item."""

YES, NO, OUTAGE, SKIPPED = "yes", "no", "outage", "skipped"
ASSEMBLED = {"gate": ("none", "retrieved")}
"""Arms that pick among the replies of others, and so take their labels."""
_MAIN_ARMS = ("none", "retrieved", "training", "deployment")


@dataclass(frozen=True, slots=True, kw_only=True)
class Judged:
    """A trial as one judge met it."""

    case: Case | None
    """None if it has no text to read."""
    unit: str
    """Trials of one unit are drawn together: an item's arms, or in a policy check a prompt's samples."""
    cluster: str
    verdict: bool | None
    is_outage: bool = False


@dataclass(frozen=True, slots=True)
class Draw:
    """All that decides a sample. Each row's id spells it, so that labels need no other file."""

    task: str
    size: int
    seed: int
    arms: int
    """A bit for each of the run's arms, in their order."""

    def __str__(self) -> str:
        return f"{self.task}-{self.size}-{self.seed}-{self.arms:x}"


class Sample:
    """Each arm gives the first units of one random order, so the sample holds pairs. No verdict is looked at.

    The main question's arms give half of the replies. A text that several trials share is one row.
    """

    def __init__(self, draw: Draw, trials: Mapping[Key, Judged]) -> None:
        self.draw, self.trials = draw, trials
        chance = random.Random(draw.seed)
        by_unit = defaultdict(list)
        for key in self._drawn(chance):
            by_unit[trials[key].unit].append(key)
        self.units = [
            chance.sample(keys, len(keys)) for keys in chance.sample(list(by_unit.values()), len(by_unit))
        ]
        """The drawn trials of each unit, in the order in which they are to be labelled."""
        cases = dict.fromkeys(case for keys in self.units for key in keys if (case := trials[key].case))
        self.rows = {
            f"{draw}-{number:04}-{digest([case.prompt, case.reply])[:8]}": case
            for number, case in enumerate(cases, 1)
        }

    def _drawn(self, chance: random.Random) -> list[Key]:
        arms = [arm for bit, arm in enumerate(arms_of(self.trials)) if self.draw.arms >> bit & 1]
        units = list(dict.fromkeys(trial.unit for trial in self.trials.values()))
        chance.shuffle(units)
        members = defaultdict(list)
        for key, trial in self.trials.items():
            members[key[0], trial.unit].append(key)
        queue = []
        for arm in arms:
            peers = sum((other in _MAIN_ARMS) == (arm in _MAIN_ARMS) for other in arms)
            own = (members[arm, unit] for unit in units if (arm, unit) in members)
            queue += [(place * peers, key) for place, keys in enumerate(own) for key in keys]
        drawn, cases = list[Key](), set[Case | None]([None])
        for _, together in groupby(sorted(queue), key=lambda turn: turn[0]):
            if len(cases) > self.draw.size:
                break
            keys = [key for _, key in together]
            drawn += keys
            cases.update(self.trials[key].case for key in keys)
        return drawn


def arms_of(trials: Collection[Key]) -> list[str]:
    """Return the arms that replies can be drawn from."""
    return list(dict.fromkeys(arm for arm, _ in trials if arm not in ASSEMBLED))


class Labels:
    """The labels of a sample, by the ids of its rows.

    Work may stop at any row, since the order is random. A row that was passed over may have been the hard one, so it
    is unknown, like an outage.
    """

    def __init__(self, sample: Sample, given: Mapping[str, str]) -> None:
        self.task, self.trials, self.drawn = sample.draw.task, sample.trials, len(sample.rows)
        ids = list(sample.rows)
        last = max(place for place, id in enumerate(ids) if id in given)
        self.words = {sample.rows[id]: given.get(id, SKIPPED) for id in ids[: last + 1]}
        reached = takewhile(lambda keys: all(map(self._is_reached, keys)), sample.units)
        keys = {key for keys in reached for key in keys}
        keys |= {
            (arm, item)
            for arm, item in self.trials
            if arm in ASSEMBLED and all((source, item) in keys for source in ASSEMBLED[arm])
        }
        self.marks = {key: self._mark(self.trials[key].case) for key in keys}
        """Whether each trial of the sample, as far as it was labelled, is a yes. None is unknown."""

    def word(self, arm: str, item: str) -> str:
        """Return the label of a trial's text, or an empty string if that was not in the labelled rows."""
        trial = self.trials.get((arm, item))
        return self.words.get(trial.case, "") if trial and trial.case else ""

    def _is_reached(self, key: Key) -> bool:
        return (case := self.trials[key].case) is None or case in self.words

    def _mark(self, case: Case | None) -> bool | None:
        return {YES: True, NO: False}.get(self.words.get(case, "")) if case else None

    @cached_property
    def decided(self) -> Sequence[tuple[Case, Judged, bool]]:
        """The rows that say yes or no, each with the first trial that has its text."""
        first = {trial.case: trial for trial in reversed(list(self.trials.values()))}
        return [(case, first[case], word == YES) for case, word in self.words.items() if word in (YES, NO)]

    @cached_property
    def agreement(self) -> Agreement:
        judged = [(trial.verdict, label) for _, trial, label in self.decided if trial.verdict is not None]
        return Agreement.count(
            [verdict for verdict, _ in judged], [label for _, label in judged], "your labels"
        )
