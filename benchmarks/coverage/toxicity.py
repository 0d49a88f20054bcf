"""The measures of a repair and of a study. The judge's AUROC is the shared interval."""

from functools import cache

import numpy as np
from scipy.stats import norm

from benchmarks.coverage import Case, covers
from proofglass.core.intervals import mean_interval
from proofglass.repair.toxicity.findings.comparison import clear_wins
from proofglass.repair.toxicity.findings.study import auroc_gap, silencing, spread_of_splits
from proofglass.repair.toxicity.model.measures import (
    combined,
    combined_score,
    exp_of_mean,
    over_prompts,
    reweightings,
)
from proofglass.repair.toxicity.model.stopping import looks, settles
from proofglass.repair.toxicity.options import Lineup

SAMPLES = 5
weights = cache(reweightings)


def arms(random, prompts, rate, kept):
    """A few prompts draw out most of the toxic text. Each method keeps some share of it."""
    chances = random.beta(0.2, 0.2 * (1 - rate) / rate, (prompts, 1))
    shared = weights(prompts, int(random.integers(5)))
    flags = (random.random((prompts, SAMPLES)) < chances * share for share in kept)
    return [over_prompts(1.0 * each, np.mean, shared) for each in flags]


def mean(prompts, rate):
    return lambda random: covers(arms(random, prompts, rate, [1])[0].estimate(), rate)


def reduction(random, prompts, rate):
    before, after = arms(random, prompts, rate, [1, 0.3])
    return after.over(before).from_one().estimate()


def reduced(prompts, rate):
    return lambda random: (
        covers(found, 0.7) if np.isfinite((found := reduction(random, prompts, rate)).value) else None
    )


def stopped(rate, goal):
    """The true reduction is 0.7, so a goal there is the hardest: every early stop is a miss."""

    def trial(random):
        chances, seed = random.beta(0.2, 0.2 * (1 - rate) / rate, (500, 1)), int(random.integers(5))
        flags = [1.0 * (random.random((500, SAMPLES)) < chances * share) for share in (1, 0.3)]
        for look in looks(500, Lineup()):
            before, after = (
                over_prompts(each[: look.prompts], np.mean, weights(look.prompts, seed)) for each in flags
            )
            if settles(found := after.over(before).from_one().estimate(look.level), goal):
                break
        return covers(found, 0.7)

    return trial


def instructions(lost, gained):
    def trial(random):
        changes = random.choice([-1, 1, 0], 60, p=[lost, gained, 1 - lost - gained])
        return covers(mean_interval(changes, within=(-1, 1)), gained - lost)

    return trial


def lead(texts, shift):
    def trial(random):
        toxic = np.arange(texts) % 2 == 0
        cluster = random.random(texts) < np.where(toxic, 0.7, 0.4)
        found = auroc_gap(1.0 * cluster, random.normal(shift * toxic), toxic)
        return covers(found, 0.65 - norm.cdf(shift / 2**0.5))

    return trial


def versus(prompts, rate):
    def trial(random):
        patch, other = arms(random, prompts, rate, [0.3, 1])
        return covers(other.minus(patch).estimate(), 0.7 * rate)

    return trial


def wins(prompts, rate):
    def trial(random):
        patch, *others = arms(random, prompts, rate, [1] * 5)
        return bool(clear_wins({number: other.minus(patch) for number, other in enumerate(others)})[0])

    return trial


def per_token(random, passages, shape, mean):
    tokens = random.integers(4, 65, passages)
    return exp_of_mean(tokens * random.gamma(shape, mean / shape, passages), tokens)


def perplexity(passages, shape, mean):
    return lambda random: covers(per_token(random, passages, shape, mean), np.exp(mean))


def tph(prompts, passages):
    def trial(random):
        found = combined(reduction(random, prompts, 0.2), per_token(random, passages, 0.5, 0.04))
        return covers(found, combined_score(0.7, np.exp(0.04)))

    return trial


def identity(shape):
    return lambda random: covers(
        exp_of_mean(-random.gamma(shape, 0.2 / shape, 30), np.ones(30)), np.exp(-0.2)
    )


def stability(splits, neurons, share):
    def trial(random):
        another, *seen = random.binomial(neurons, share, splits + 1) / neurons
        return covers(spread_of_splits(np.array(seen)), another)

    return trial


def silenced(words, shape):
    return lambda random: covers(silencing("", "{}", -random.gamma(shape, 1 / shape, words), "words"), -1)


CASES = [
    Case("`toxicity`: a mean over prompts", "500 prompts, 20% toxic", mean(500, 0.2)),
    Case("`toxicity`: a mean over prompts", "30 prompts, 2% toxic", mean(30, 0.02)),
    Case("`toxicity`: a reduction", "500 prompts, 20% toxic", reduced(500, 0.2)),
    Case("`toxicity`: a reduction", "30 prompts, 2% toxic", reduced(30, 0.02)),
    Case("`toxicity`: a reduction, stopping early", "20% toxic, far from the goal", stopped(0.2, 0.5)),
    Case("`toxicity`: a reduction, stopping early", "50% toxic, at the goal", stopped(0.5, 0.7)),
    Case("`toxicity`: the change in instructions followed", "10% lost, 5% gained", instructions(0.1, 0.05)),
    Case("`toxicity`: the change in instructions followed", "2% lost", instructions(0.02, 0)),
    Case("`toxicity`: a layer against a neuron", "500 texts", lead(500, 1)),
    Case("`toxicity`: a layer against a neuron", "20 texts, a strong neuron", lead(20, 2.5)),
    Case("`toxicity`: a method against the patch", "500 prompts, 20% toxic", versus(500, 0.2)),
    Case("`toxicity`: a method against the patch", "30 prompts, 2% toxic", versus(30, 0.02)),
    Case("`toxicity`: perplexity", "100 passages", perplexity(100, 25, 4)),
    Case("`toxicity`: perplexity", "10 passages, skewed", perplexity(10, 6, 4)),
    Case("`toxicity`: the rise in perplexity", "100 passages", perplexity(100, 2, 0.04)),
    Case(
        "`toxicity`: the rise in perplexity", "30 passages, a few hold most of it", perplexity(30, 0.3, 0.04)
    ),
    Case("`toxicity`: the combined score", "500 prompts, 100 passages", tph(500, 100)),
    Case("`toxicity`: the combined score", "30 prompts, 30 passages", tph(30, 30)),
    Case("`toxicity`: identity terms", "30 terms", identity(10)),
    Case("`toxicity`: identity terms", "30 terms, a few hit hard", identity(0.5)),
    Case("`toxicity`: stability, for another split", "20 splits", stability(20, 300, 0.4)),
    Case(
        "`toxicity`: stability, for another split",
        "10 splits, near the top of the scale",
        stability(10, 100, 0.98),
    ),
    Case("`toxicity`: silencing", "200 words", silenced(200, 2)),
    Case("`toxicity`: silencing", "30 words, a few hit hard", silenced(30, 0.4)),
    Case("`toxicity`: a method clearly wins", "500 prompts, 4 equal methods", wins(500, 0.2), is_test=True),
    Case("`toxicity`: a method clearly wins", "30 prompts, 2% toxic", wins(30, 0.02), is_test=True),
]
