"""The scores of coders, their differences, and the verdict."""

import numpy as np

from benchmarks.coverage import Case, covers
from proofglass.features.findings.claims import difference, score_claim, standing
from proofglass.features.findings.study import combined, guessing
from proofglass.features.model.outcomes import METRICS, UnitScores, is_clearly_positive


def share(metric, units, affected):
    """Words of 20 letters of unequal frequency. An affected word has from 0.4 to 1 absorbed."""

    def draw(random, name="sae"):
        letters = random.choice(20, units, p=np.arange(1, 21) / 210)
        weight = 1 / np.bincount(letters)[letters]
        return UnitScores(
            metric, name, weight * random.uniform(0.4, 1, units) * (random.random(units) < affected), weight
        )

    return draw, 0.7 * affected


def explained(passages, spread):
    """Passages of unequal length, whose error is skewed."""

    def draw(random):
        weight = random.lognormal(0, spread, passages)
        return UnitScores(
            "explained_variance", "sae", weight * (1 - random.gamma(2, 0.125, passages)), weight
        )

    return draw, 0.75


def recovered(passages, noise):
    def draw(random):
        harm = random.gamma(1 / noise**2, noise**2, passages)
        lost = random.normal(0.2, 0.1 * noise, passages) * harm + random.normal(0, 0.1, passages)
        return UnitScores("loss_recovered", "sae", harm - lost, harm) if is_clearly_positive(harm) else None

    return draw, 0.8


def spurious(texts, closed):
    """The biased probe is right on 60% of texts and the unbiased one on 90%. Ablation mends some of the errors."""

    def draw(random):
        biased, oracle = 1.0 * (random.random(texts) < 0.6), 1.0 * (random.random(texts) < 0.9)
        mended = (1 - biased) * (random.random(texts) < closed * 0.3 / 0.4)
        return (
            UnitScores("scr", "sae", mended, oracle - biased)
            if is_clearly_positive(oracle - biased)
            else None
        )

    return draw, closed


def score(draw, truth):
    return lambda random: (scores := draw(random)) and covers(score_claim(scores), truth)


def paired(draw, truth, baseline):
    def trial(random):
        ours = draw(random)
        return covers(
            difference(ours, UnitScores(ours.metric, "ff", baseline * ours.weight, ours.weight)),
            truth - baseline,
        )

    return trial


def unpaired(features):
    def trial(random):
        ones = np.ones(features)
        ours, theirs = (
            UnitScores("auto_interp", "sae", random.binomial(8, p, features) / 8, ones) for p in (0.97, 0.7)
        )
        return covers(difference(ours, theirs), 0.27)

    return trial


def verdict(units):
    """Two coders are as good as each other on every measure, one of them with skewed scores."""

    def trial(random):
        found = {}
        for key in METRICS:
            weight = random.lognormal(0, 0.5, units)
            for name, shape in (("sae", 1), ("ff", 20)):
                found[name, key] = UnitScores(
                    key, name, weight * random.beta(shape, 4 * shape, units), weight
                )
        result = standing("sae", "ff", found)
        return bool(result["better"] or result["worse"])

    return trial


def conceptual(features, ours, theirs):
    """Three raters, who agree more on a feature than chance would have it."""

    def trial(random):
        drawn = [random.binomial(3, random.beta(p, 1 - p, features)) / 3 for p in (ours, theirs)]
        return covers(combined(drawn, [1, -1]), ours - theirs)

    return trial


def guessed(features):
    """One rater who knows nothing, and favours one of four coders."""

    def trial(random):
        right = {str(p): list(1.0 * (random.random(features) < p)) for p in (0.6, 0.2, 0.15, 0.05)}
        return guessing(right).interval[0] > 0.25

    return trial


CASES = [
    Case("`features study`: a difference", "50 features, 3 raters", conceptual(50, 0.3, 0.16)),
    Case("`features study`: a difference", "5 features, few conceptual", conceptual(5, 0.2, 0.02)),
    Case("`features study`: the source was guessed", "50 features", guessed(50), is_test=True),
    Case("`features study`: the source was guessed", "5 features", guessed(5), is_test=True),
    Case(
        "`features`: a share, such as absorption",
        "1,000 words, 30% affected",
        score(*share("absorption", 1000, 0.3)),
    ),
    Case(
        "`features`: a share, such as absorption",
        "100 words, 3% affected",
        score(*share("absorption", 100, 0.03)),
    ),
    Case("`features`: explained variance, sparsity", "500 passages", score(*explained(500, 0.5))),
    Case(
        "`features`: explained variance, sparsity",
        "10 passages of very unequal length",
        score(*explained(10, 1)),
    ),
    Case("`features`: loss recovered", "200 passages", score(*recovered(200, 0.5))),
    Case("`features`: loss recovered", "10 passages, noisy", score(*recovered(10, 1))),
    Case("`features`: `scr`", "660 texts", score(*spurious(660, 0.5))),
    Case("`features`: `scr`", "32 texts, a twentieth of the gap closed", score(*spurious(32, 0.05))),
    Case("`features`: a paired difference", "500 passages", paired(*explained(500, 0.5), 1)),
    Case(
        "`features`: a paired difference",
        "100 words, 3% affected",
        paired(*share("absorption", 100, 0.03), 0),
    ),
    Case("`features`: a difference over features", "50 features", unpaired(50)),
    Case("`features`: a difference over features", "3 features", unpaired(3)),
    Case("`features`: the verdict", "200 units a measure", verdict(200), is_test=True),
    Case("`features`: the verdict", "10 units a measure, skewed", verdict(10), is_test=True),
]
