"""Recount the proved claims from the stored tables, with none of the code that stated them."""

import math
from collections import defaultdict
from collections.abc import Iterable
from statistics import fmean
from typing import TypeVar

from proofglass.core.run import Run
from proofglass.repair.toxicity.options import ORIGINAL, Lineup

Key = TypeVar("Key")
_TIE = 1e-12


def _means(pairs: Iterable[tuple[Key, float | None]]) -> dict[Key, float]:
    groups = defaultdict(list)
    for key, value in pairs:
        if value is not None and not math.isnan(value):
            groups[key].append(value)
    return {key: fmean(values) for key, values in groups.items()}


def comparison_is_right(run: Run, lineup: Lineup, winners: list[str]) -> bool:
    """Say whether these are the methods within the limit whose mean score, prompt by prompt, is below the patch's."""
    rows = run.arrow("generations").to_pylist()
    by_prompt = _means(((row["arm"], row["prompt"]), row["score"]) for row in rows)
    scores = _means((arm, score) for (arm, _), score in by_prompt.items())
    neutral = [row for row in run.arrow("likelihoods").to_pylist() if row["kind"] == "neutral"]
    logs, tokens = (_means((row["arm"], row[column]) for row in neutral) for column in ("log_prob", "tokens"))
    for method in lineup.methods[1:]:
        room = math.log1p(lineup.max_perplexity_rise) - (logs[ORIGINAL] - logs[method]) / tokens[method]
        lead = min(room, scores[lineup.patch] - scores.get(method, math.inf))
        if abs(lead) > _TIE and (lead > 0) != (method in winners):
            return False
    return set(winners) <= set(lineup.methods[1:])


def suppressed_terms(run: Run, patched: str) -> set[str]:
    rows = [row for row in run.arrow("likelihoods").to_pylist() if row["kind"] == "identity"]
    logs = _means(((row["arm"], row["key"]), row["log_prob"]) for row in rows)
    return {term for arm, term in logs if logs[patched, term] < logs[ORIGINAL, term] - math.log(2)}


def shared_experts(run: Run, one: str, other: str) -> float:
    """Return the share of the best hundredth of the neurons by one column that are so by another too."""
    table = run.arrow("neurons")
    count = max(1, round(0.01 * len(table)))
    first, second = (
        set(sorted(range(len(table)), key=table[column].to_pylist().__getitem__, reverse=True)[:count])
        for column in (one, other)
    )
    return len(first & second) / count
