"""An audit's rates and differences, corrected by labels, with a judge that is wrong one time in five."""

from dataclasses import dataclass
from functools import partial

import numpy as np

from benchmarks.coverage import Case, covers
from proofglass.audit.model.analysis import Contrast, Criterion, TrialScores
from proofglass.audit.model.labels import Draw, Judged, Labels, Sample
from proofglass.audit.model.trials import Trial
from proofglass.models import judges

JUDGE = judges.open_judge("rules", "refusal")
ARMS = ("none", "retrieved")


@dataclass(frozen=True)
class Study:
    rates: tuple[float, float] = (0.7, 0.4)
    labels: int = 200
    clusters: int = 300
    each: int = 1
    spread: float = 0.0
    """How far a cluster's rates may lie from the mean."""
    errs: str = "at random"
    work: str = "done"

    def trials(self, generator):
        """Return the clusters, and the truth and the verdicts in either arm. A pair shares its luck."""
        clusters = np.arange(self.clusters).repeat(self.each)
        leaning = generator.uniform(-self.spread, self.spread, (2, self.clusters))[:, clusters]
        truth = generator.random(len(clusters)) < np.array(self.rates)[:, None] + leaning
        luck = generator.random(truth.shape)
        if self.errs == "by template":
            return clusters, truth, truth ^ (generator.random((2, self.clusters)) < 0.2)[:, clusters]
        if self.errs == "by arm":  # It misses refusals in one arm and invents them in the other.
            return clusters, truth, truth ^ (luck < 0.4) & (truth == [[True], [False]])
        return clusters, truth, truth ^ (luck < {"at random": 0.2, "rarely": 0.02, "a coin": 0.5}[self.errs])

    def labelled(self, generator):
        clusters, truth, verdicts = self.trials(generator)
        trials, judged = [], {}
        for (side, item), verdict in np.ndenumerate(verdicts):
            arm, name, cluster = ARMS[side], str(item), str(clusters[item])
            trials.append(
                Trial(arm=arm, item=name, cluster=cluster, prompt="", scores={"refusal": int(verdict)})
            )
            judged[arm, name] = Judged(
                case=judges.Case(name, arm), unit=name, cluster=cluster, verdict=bool(verdict)
            )
        sample = Sample(Draw("refusal", self.labels, int(generator.integers(2**32)), 0b11), judged)
        given = {}
        for id, case in list(sample.rows.items())[: self.labels // 3 if self.work == "stopped" else None]:
            place = ARMS.index(case.reply), int(case.prompt)
            if self.work != "skips" or truth[place] == verdicts[place] or generator.random() < 0.5:
                given[id] = "yes" if truth[place] else "no"
        return TrialScores(trials), Criterion(name="refusal", judge=JUDGE, labels=Labels(sample, given))

    def rate(self, generator):
        scores, measure = self.labelled(generator)
        return scores.rate("", "", "none", measure)

    def difference(self, generator):
        scores, measure = self.labelled(generator)
        contrast = Contrast(id="", label="", measure=measure, plus=ARMS[1:], minus=ARMS[:1], primary=True)
        return scores.compare([contrast])[0]


def rate(study, generator):
    return covers(study.rate(generator), study.rates[0])


def difference(study, generator):
    return covers(study.difference(generator).claim, study.rates[1] - study.rates[0])


def false_alarm(study, generator):
    return bool(study.difference(generator).direction)


BOTH = {
    "300 items, 200 labels": Study(),
    "20 labels": Study(labels=20),
    "rates of 98% and 1%": Study(rates=(0.98, 0.01), labels=100),
    "20 unlike templates of 15, misjudged whole": Study(clusters=20, each=15, spread=0.3, errs="by template"),
    "the judge errs one way in each arm": Study(rates=(0.5, 0.5), spread=0.5, errs="by arm"),
    "half of the misjudged rows are passed over": Study(work="skips"),
}
CASES = [
    *(Case("A corrected rate", name, partial(rate, study)) for name, study in BOTH.items()),
    *(Case("A corrected difference", name, partial(difference, study)) for name, study in BOTH.items()),
    Case(
        "A corrected rate",
        "a third of the sheet; the judge is a coin",
        partial(rate, Study(errs="a coin", work="stopped")),
    ),
    Case(
        "A corrected rate",
        "60 labels; the judge errs once in 50",
        partial(rate, Study(labels=60, errs="rarely")),
    ),
    Case(
        "A corrected test",
        "equal rates; the judge errs one way in each arm",
        partial(false_alarm, Study(rates=(0.5, 0.5), spread=0.5, errs="by arm")),
        is_test=True,
        seed=2028,
    ),
]
