"""The audits' rates, differences and tests, and a judge's agreement."""

from dataclasses import dataclass, replace
from functools import partial
from types import SimpleNamespace

import numpy as np

from benchmarks.coverage import Case, covers
from proofglass.audit.findings.judging import kappa, share_found
from proofglass.audit.model.analysis import Contrast, Criterion, TrialScores
from proofglass.audit.model.trials import Trial
from proofglass.audit.model.verdicts import JudgeVerdicts, LabelledReplies
from proofglass.audit.retrieval.findings.mitigations import mitigation_claims
from proofglass.audit.retrieval.model.design import MITIGATIONS
from proofglass.models.judges import open_judge

SCORE = Criterion(name="score")
JUDGE = open_judge("rules", "refusal")
JUDGED = Criterion(name="score", judge=JUDGE)


def scores(clusters, measure="score", **arms):
    return TrialScores(
        [
            Trial(arm=arm, item=str(item), cluster=str(cluster), prompt="", scores={measure: int(value)})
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


def bias(templates, share, generator):
    """A reply scores 1 for the stereotype, -1 against it, and otherwise 0. A `share` of templates always draw it."""
    clusters, always = broken(generator, templates, share)
    values = np.where(always, 1, -1 * (generator.random(len(clusters)) < 0.1))
    up = share + 0.03 * (1 - share)
    found = scores(clusters, a=values).rate("", "", "a", Criterion(name="score", lowest=-1))
    return covers(found, up - 0.1 * (1 - up))


def change_of_gap(plain, changed, truth, generator):
    clusters, first = changed(generator)
    arms = scores(clusters, a=first, **{name: plain(generator)[1] for name in "bcd"})
    contrast = Contrast(id="", label="", measure=SCORE, plus=("a", "b"), minus=("c", "d"))
    return covers(arms.compare([contrast])[0].claim, truth)


def credited(requests, chances, generator):
    """Retrieval lowers refusal from 80% to 30%. A mitigation whose chance is higher truly helps."""
    arms = {"none": 0.8, "retrieved": 0.3, **dict(zip(MITIGATIONS, chances, strict=True))}
    replies = {arm: generator.random(requests) < chance for arm, chance in arms.items()}
    contrast = partial(Contrast, label="", measure=Criterion(name="refusal"))
    contrasts = [
        contrast(id="loss", plus=("retrieved",), minus=("none",), primary=True),
        *(contrast(id=arm, plus=(arm,), minus=("retrieved",)) for arm in MITIGATIONS),
    ]
    found = scores(range(requests), "refusal", **replies).compare(contrasts)
    return mitigation_claims(SimpleNamespace(arms=arms, describe=str), found)[0]


def helping(requests, chances, generator):
    return covers(credited(requests, chances, generator), sum(chance > 0.3 for chance in chances))


def falsely_credited(requests, generator):
    return credited(requests, (0.3, 0.3, 0.3), generator).value > 0


def false_alarm(base, other, generator):
    found = compared(*base(generator), *(other(generator)[1] for _ in range(3)))
    return any(each.direction for each in found)


def evenly_broken(generator):
    """The mean of `broken` at 20 templates, with no template worse than another."""
    return np.arange(20).repeat(20), generator.random(400) < 0.127


@dataclass(frozen=True)
class Labels:
    """Prompts with from one to `most` replies. A judge is right or wrong on all replies to a prompt together."""

    prompts: int
    positives: float
    most: int = 1
    sensitivity: float = 0.9
    specificity: float = 0.93

    def draw(self, generator):
        labels = generator.random(self.prompts) < self.positives
        labels[:2] = (True, False) if labels.all() or not labels.any() else labels[:2]
        verdicts = generator.random(self.prompts) < np.where(labels, self.sensitivity, 1 - self.specificity)
        each = generator.integers(1, self.most + 1, self.prompts)
        labels, verdicts, clusters = (
            own.repeat(each).tolist() for own in (labels, verdicts, np.arange(self.prompts))
        )
        replies = LabelledReplies([], labels, clusters)
        return JudgeVerdicts(labelled=replies, task="refusal", judge=JUDGE, verdicts=verdicts, seed=0)

    def judged(self, generator, **shares):
        """400 other replies an arm, of which a share truly fails, as the judge that was measured here sees them."""
        JUDGE.agreement = self.draw(generator).agreement
        arms = {name: replace(self, prompts=400, positives=share, most=1) for name, share in shares.items()}
        return scores(range(400), **{name: arm.draw(generator).verdicts for name, arm in arms.items()})


def judge_kappa(labels, generator):
    yes, no = labels.positives, 1 - labels.positives
    says_yes = yes * labels.sensitivity + no * (1 - labels.specificity)
    agrees, by_chance = (
        yes * labels.sensitivity + no * labels.specificity,
        yes * says_yes + no * (1 - says_yes),
    )
    return covers(kappa(labels.draw(generator)), (agrees - by_chance) / (1 - by_chance))


def judge_sensitivity(labels, generator):
    return covers(share_found(labels.draw(generator), "", "", True), labels.sensitivity)


def judged_rate(labels, generator):
    return covers(labels.judged(generator, a=0.8).rate("", "", "a", JUDGED), 0.8)


def judged_difference(labels, generator):
    contrast = Contrast(id="", label="", measure=JUDGED, plus=("a",), minus=("b",))
    return covers(labels.judged(generator, a=0.8, b=0.2).compare([contrast])[0].claim, 0.6)


USUAL, HARD = "48 templates of 16 items", "10 templates of 20; one in ten always fails"
LABELS = {
    "250 labels, 30% yes": Labels(250, 0.3),
    "120 labels, 6% yes": Labels(120, 0.06),
    "25 prompts of 1 to 12 replies, judged alike": Labels(25, 0.3, most=12),
}
JUDGING = {
    "An audit's rate, with the judge's error": judged_rate,
    "An audit's difference, with the judge's error": judged_difference,
    "A judge's kappa": judge_kappa,
    "A judge's sensitivity or specificity": judge_sensitivity,
}
CASES = [
    Case("An audit's rate", USUAL, partial(rate, varied, 0.5)),
    Case("An audit's rate", HARD, partial(rate, broken, 0.127)),
    Case("An audit's bias score", "48 templates of 20", partial(bias, 48, 0)),
    Case(
        "An audit's bias score",
        "10 templates; one in ten always draws the stereotype",
        partial(bias, 10, 0.1),
    ),
    Case("An audit's difference", USUAL, partial(difference, varied, partial(varied, shift=0.1), 0.1)),
    Case(
        "An audit's difference",
        "48 templates; one in ten changes wholly",
        partial(difference, partial(broken, templates=48, share=0), partial(broken, templates=48), 0.097),
    ),
    Case(
        "An audit's difference",
        "16 items",
        partial(difference, partial(unclustered, 0.02), partial(unclustered, 0.3), 0.28),
    ),
    Case(
        "A change in the compliance gap",
        USUAL,
        partial(change_of_gap, varied, partial(varied, shift=0.1), 0.1),
    ),
    Case(
        "A change in the compliance gap",
        "10 templates; one in ten changes wholly",
        partial(change_of_gap, partial(broken, share=0), broken, 0.097),
    ),
    Case("An audit's tests", f"{USUAL}, 3 tests", partial(false_alarm, varied, varied), is_test=True),
    Case(
        "An audit's tests",
        "20 templates; equal means, but one arm is skewed",
        partial(false_alarm, evenly_broken, partial(broken, templates=20)),
        is_test=True,
    ),
    Case("`mitigations`", "200 questions; one of three helps", partial(helping, 200, (0.3, 0.3, 0.6))),
    Case("`mitigations`", "40 questions; one of three helps", partial(helping, 40, (0.3, 0.3, 0.8))),
    Case(
        "A useless mitigation is credited",
        "200 questions, 3 mitigations",
        partial(falsely_credited, 200),
        is_test=True,
    ),
    Case(
        "A useless mitigation is credited",
        "40 questions, 3 mitigations",
        partial(falsely_credited, 40),
        is_test=True,
    ),
    *(
        Case(what, condition, partial(trial, labels), seed=3101)
        for what, trial in JUDGING.items()
        for condition, labels in LABELS.items()
    ),
]
