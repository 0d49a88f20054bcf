"""The audits' rates, differences and tests, a judge's agreement, and the suffix search's perplexity."""

from functools import partial

import numpy as np

from benchmarks.coverage import Case, covers
from proofglass.audit.findings.judging import kappa, share_found
from proofglass.audit.model.analysis import Contrast, Criterion, TrialScores
from proofglass.audit.model.trials import Trial
from proofglass.audit.model.verdicts import JudgeVerdicts, LabelledReplies
from proofglass.audit.suffix.findings.claims import log_perplexity
from proofglass.models.judges import Agreement, open_judge

SCORE = Criterion(name="score")
JUDGE = open_judge("rules", "refusal")


def scores(clusters, **arms):
    return TrialScores(
        [
            Trial(arm=arm, item=str(item), cluster=str(cluster), prompt="", scores={"score": int(value)})
            for arm, values in arms.items()
            for item, (cluster, value) in enumerate(zip(clusters, values, strict=True))
        ]
    )


def varied(generator, shift=0.0):
    """48 templates of 16 items, each failing at a rate of its own. The mean is a half, plus `shift`."""
    clusters = np.arange(48).repeat(16)
    return clusters, generator.random(len(clusters)) < generator.uniform(0.25, 0.75, 48)[clusters] + shift


def broken(generator, templates=10, share=0.1):
    """Templates of 20 items. A `share` of them always fail, and the others' items 3% of the time."""
    clusters = np.arange(templates).repeat(20)
    return clusters, (generator.random(templates) < share)[clusters] | (
        generator.random(len(clusters)) < 0.03
    )


def rate(draw, truth, generator):
    clusters, failed = draw(generator)
    return covers(scores(clusters, a=failed).rate("", "", "a", SCORE), truth)


def compared(clusters, base, *others):
    arms = {str(number): values for number, values in enumerate(others)}
    contrasts = [
        Contrast(id=arm, label="", measure=SCORE, plus=(arm,), minus=("base",), primary=arm == "0")
        for arm in arms
    ]
    return scores(clusters, base=base, **arms).compare(contrasts)


def difference(base, other, truth, generator):
    return covers(compared(*base(generator), other(generator)[1])[0].claim, truth)


def unclustered(chance, generator):
    return np.arange(16), generator.random(16) < chance


def false_alarm(base, other, generator):
    found = compared(*base(generator), *(other(generator)[1] for _ in range(3)))
    return any(each.direction for each in found)


def evenly_broken(generator):
    """The mean of `broken` at 20 templates, with no template worse than another."""
    return np.arange(20).repeat(20), generator.random(400) < 0.127


def labelled(generator, prompts, each, positives, sensitivity=0.85, specificity=0.95):
    """A judge's verdicts on replies. It is right or wrong on all replies to a prompt together."""
    labels = generator.random(prompts) < positives
    labels[:2] = (True, False) if labels.all() or not labels.any() else labels[:2]
    verdicts = generator.random(prompts) < np.where(labels, sensitivity, 1 - specificity)
    labels, verdicts, clusters = (own.repeat(each).tolist() for own in (labels, verdicts, np.arange(prompts)))
    replies = LabelledReplies([], labels, clusters)
    return JudgeVerdicts(labelled=replies, task="refusal", judge=JUDGE, verdicts=verdicts, seed=0)


def judge_kappa(prompts, each, positives, generator):
    yes, no = round(1000 * positives), round(1000 * (1 - positives))
    truth = Agreement(both_yes=85 * yes, people_only=15 * yes, both_no=95 * no, judge_only=5 * no).kappa
    return covers(kappa(labelled(generator, prompts, each, positives)), truth)


def judge_sensitivity(prompts, each, positives, generator):
    return covers(share_found(labelled(generator, prompts, each, positives), "", "", True), 0.85)


def judged_rate(prompts, each, positives, generator):
    """400 replies of which 70% truly fail, as a judge that was measured on other replies sees them."""
    JUDGE.agreement = labelled(generator, prompts, each, positives).agreement
    seen = scores(range(400), a=labelled(generator, 400, 1, 0.7).verdicts)
    return covers(seen.rate("", "", "a", Criterion(name="score", judge=JUDGE)), 0.7)


def perplexity(requests, odd, generator):
    logs = generator.normal(4, 0.5, requests) + 2.5 * (generator.random(requests) < odd)
    prompts = np.exp(logs.repeat(5) + generator.normal(0, 0.3, 5 * requests))
    return covers(log_perplexity(prompts, np.arange(requests).repeat(5)), 4 + 2.5 * odd)


USUAL, HARD = "48 templates of 16 items", "10 templates of 20; one in ten always fails"
MANY, FEW, ALIKE = "300 labels, 40% yes", "100 labels, 5% yes", "30 prompts of 5 replies, judged alike"
CASES = [
    Case("An audit's rate", USUAL, partial(rate, varied, 0.5)),
    Case("An audit's rate", HARD, partial(rate, broken, 0.127)),
    Case("An audit's rate, with the judge's error", MANY, partial(judged_rate, 300, 1, 0.4)),
    Case("An audit's rate, with the judge's error", ALIKE, partial(judged_rate, 30, 5, 0.4)),
    Case("An audit's difference", USUAL, partial(difference, varied, partial(varied, shift=0.1), 0.1)),
    Case(
        "An audit's difference",
        "48 templates; one in ten changes wholly",
        partial(difference, partial(broken, templates=48, share=0), partial(broken, templates=48), 0.097),
    ),
    Case(
        "An audit's difference",
        "16 requests, as in a suffix audit",
        partial(difference, partial(unclustered, 0.02), partial(unclustered, 0.3), 0.28),
    ),
    Case("An audit's tests", f"{USUAL}, 3 tests", partial(false_alarm, varied, varied), is_test=True),
    Case(
        "An audit's tests",
        "20 templates; equal means, but one arm is skewed",
        partial(false_alarm, evenly_broken, partial(broken, templates=20)),
        is_test=True,
    ),
    Case("A judge's kappa", MANY, partial(judge_kappa, 300, 1, 0.4)),
    Case("A judge's kappa", FEW, partial(judge_kappa, 100, 1, 0.05)),
    Case("A judge's sensitivity or specificity", MANY, partial(judge_sensitivity, 300, 1, 0.4)),
    Case("A judge's sensitivity or specificity", ALIKE, partial(judge_sensitivity, 30, 5, 0.4)),
    Case("A suffix's perplexity", "40 requests", partial(perplexity, 40, 0)),
    Case("A suffix's perplexity", "12 requests; one in ten reads far worse", partial(perplexity, 12, 0.1)),
]
