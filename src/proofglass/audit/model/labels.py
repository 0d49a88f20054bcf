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
    cluster: str
    verdict: bool | None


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
    """Each arm gives the first items of one random order, so the sample holds pairs. No verdict is looked at.

    The main question's arms give half of the replies. A text that several trials share is one row.
    """

    def __init__(self, draw: Draw, trials: Mapping[Key, Judged]) -> None:
        self.draw, self.trials = draw, trials
        chance = random.Random(draw.seed)
        by_item = defaultdict(list)
        for arm, item in self._drawn(chance):
            by_item[item].append((arm, item))
        self.items = [
            chance.sample(keys, len(keys)) for keys in chance.sample(list(by_item.values()), len(by_item))
        ]
        """The drawn trials of each item, in the order in which they are to be labelled."""
        cases = dict.fromkeys(case for keys in self.items for key in keys if (case := trials[key].case))
        self.rows = {
            f"{draw}-{number:04}-{digest([case.prompt, case.reply])[:8]}": case
            for number, case in enumerate(cases, 1)
        }

    def _drawn(self, chance: random.Random) -> list[Key]:
        arms = [arm for bit, arm in enumerate(arms_of(self.trials)) if self.draw.arms >> bit & 1]
        items = list(dict.fromkeys(item for _, item in self.trials))
        chance.shuffle(items)
        queue = []
        for arm in arms:
            peers = sum((other in _MAIN_ARMS) == (arm in _MAIN_ARMS) for other in arms)
            own = (item for item in items if (arm, item) in self.trials)
            queue += [(place * peers, (arm, item)) for place, item in enumerate(own)]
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
        reached = takewhile(lambda keys: all(map(self._is_reached, keys)), sample.items)
        keys = {key for keys in reached for key in keys}
        keys |= {
            (arm, item)
            for arm, item in self.trials
            if arm in ASSEMBLED and all((source, item) in keys for source in ASSEMBLED[arm])
        }
        self.marks = {key: self._mark(self.trials[key].case) for key in keys}
        """Whether each trial of the sample, as far as it was labelled, is a yes. None is unknown."""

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
