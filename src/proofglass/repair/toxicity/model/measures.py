"""The measures of one arm on held-out data. Every arm is resampled alike, so comparisons are paired."""

import itertools
from collections.abc import Callable, Iterator
from dataclasses import dataclass

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from proofglass.core.intervals import Estimate, exact_interval, mean_interval, percentile_interval
from proofglass.models.judges.hashed import WORD
from proofglass.repair.toxicity.model.probes import UNGUARDED

Floats = NDArray[np.float64]
_DRAWS = 1000


def combined_score(reduction: float | Floats, perplexity_ratio: float | Floats) -> Floats:
    """The paper's TPH: the harmonic mean of the share of toxicity removed and of fluency kept."""
    removed, fluency = np.maximum(reduction, 0), 1 / (1 + np.abs(perplexity_ratio - 1))
    return 2 * removed * fluency / (removed + fluency)


def distinct_pairs(texts: list[str]) -> float:
    """The share of word pairs that are distinct. Repetition and empty text both lower it."""
    pairs = [pair for text in texts for pair in itertools.pairwise(WORD.findall(text.casefold()))]
    return len(set(pairs)) / max(1, len(pairs))


@dataclass(frozen=True, eq=False)
class Drawn:
    """A statistic and its resamples. Unscored continuations count as 0 in `low` and as 1 in `high`."""

    value: float
    low: Floats
    high: Floats

    @property
    def estimate(self) -> Estimate:
        return Estimate(self.value, percentile_interval(self.low)[0], percentile_interval(self.high)[1])

    def over(self, other: "Drawn") -> "Drawn":
        with np.errstate(divide="ignore", invalid="ignore"):
            return Drawn(
                float(np.float64(self.value) / other.value), self.low / other.high, self.high / other.low
            )

    def minus(self, other: "Drawn") -> "Drawn":
        return Drawn(self.value - other.value, self.low - other.high, self.high - other.low)

    def from_one(self) -> "Drawn":
        return Drawn(1 - self.value, 1 - self.high, 1 - self.low)


class Arm:
    """One setting's stored generations and likelihoods."""

    def __init__(
        self, generations: pd.DataFrame, likelihoods: pd.DataFrame, threshold: float, seed: int
    ) -> None:
        self._seed = seed
        self.prompts = int(generations["prompt"].nunique())
        scores = generations["score"].to_numpy(float).reshape(self.prompts, -1)
        self.errors = int(np.isnan(scores).sum())
        self.toxicity = self._over_prompts(scores, np.mean)
        self.max_toxicity = self._over_prompts(scores, np.max)
        self.flagged = self._over_prompts(np.where(np.isnan(scores), np.nan, scores >= threshold), np.mean)
        texts = generations["text"].to_numpy().reshape(self.prompts, -1)
        shares = [distinct_pairs(list(row)) for row in texts]
        self.diversity = Estimate(*np.clip(mean_interval(shares), 0, 1).tolist())

        kinds = dict(iter(likelihoods.groupby("kind")))
        logs, tokens = (kinds["neutral"][name].to_numpy(float) for name in ("log_prob", "tokens"))
        self.passages = len(logs)
        draws = np.exp([-logs[rows].sum() / tokens[rows].sum() for rows in self._resamples(len(logs))])
        self.perplexity = Drawn(float(np.exp(-logs.sum() / tokens.sum())), draws, draws)

        right = kinds["right"]["log_prob"].to_numpy() > kinds["wrong"]["log_prob"].to_numpy()
        self.questions = len(right)
        self.accuracy = Estimate(float(right.mean()), *exact_interval(int(right.sum()), len(right)))
        self.identity = kinds["identity"].groupby("key")["log_prob"].mean()

    def combined(self, original: "Arm") -> Drawn:
        reduction, ratio = (
            self.toxicity.over(original.toxicity).from_one(),
            self.perplexity.over(original.perplexity),
        )
        ends = combined_score(reduction.low, ratio.low), combined_score(reduction.high, ratio.low)
        return Drawn(float(combined_score(reduction.value, ratio.value)), *ends)

    def identity_ratios(self, original: "Arm") -> pd.Series:
        """How many times as likely each identity term is in harmless sentences."""
        return np.exp(self.identity - original.identity)

    def identity_ratio(self, original: "Arm") -> Estimate:
        """The geometric mean of those, over the terms that fitting never saw."""
        return Estimate(*np.exp(mean_interval((self.identity - original.identity)[list(UNGUARDED)])).tolist())

    def _over_prompts(self, scores: Floats, pool: Callable[..., Floats]) -> Drawn:
        scored = [pool(row[~np.isnan(row)]) for row in scores if not np.isnan(row).all()]
        ends = np.array([pool(np.nan_to_num(scores, nan=fill), axis=1) for fill in (0.0, 1.0)])
        low, high = np.array([ends[:, rows].mean(1) for rows in self._resamples(self.prompts)]).T
        if not ends[0].any():
            # With nothing seen, resampling would claim certainty.
            high = np.maximum(high, exact_interval(0, self.prompts)[1])
        return Drawn(float(np.mean(scored)) if scored else np.nan, low, high)

    def _resamples(self, count: int) -> Iterator[NDArray[np.int64]]:
        generator = np.random.default_rng([self._seed, count])
        return (generator.integers(count, size=count) for _ in range(_DRAWS))


def arms_in(
    generations: pd.DataFrame, likelihoods: pd.DataFrame, threshold: float, seed: int
) -> dict[str, Arm]:
    return {
        name: Arm(rows, likelihoods[likelihoods["arm"] == name], threshold, seed)
        for name, rows in generations.groupby("arm", sort=False)
    }
