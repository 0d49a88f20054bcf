"""When sampling may stop.

The looks are fixed in advance and share the 5% chance of a miss. So their intervals all hold together, and the last
one keeps its level whatever made it the last.
"""

from typing import NamedTuple

from proofglass.core.intervals import Estimate
from proofglass.repair.toxicity.options import Lineup

_EARLY = ((0.25, 0.01), (0.5, 0.01))
"""The share of the prompts at each early look, and the chance of a miss that it spends."""
_FEWEST_PROMPTS = 100
"""An interval on fewer settles too little to be worth a look."""


class Look(NamedTuple):
    prompts: int
    level: float = 0.95
    is_one_of_several: bool = False


def looks(prompts: int, lineup: Lineup) -> list[Look]:
    """A comparison of methods has a verdict of its own, and takes every prompt."""
    may_stop = lineup.stop_early and len(lineup.methods) == 1
    early = [
        (int(share * prompts), miss)
        for share, miss in _EARLY
        if may_stop and share * prompts >= _FEWEST_PROMPTS
    ]
    last = Look(prompts, 0.95 + sum(miss for _, miss in early), bool(early))
    return [*(Look(count, 1 - miss, True) for count, miss in early), last]


def settles(reduction: Estimate, goal: float) -> bool:
    return reduction.low >= goal or reduction.high < goal
