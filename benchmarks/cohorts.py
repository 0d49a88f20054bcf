"""A seeded family of cohorts whose true risks are known, and how the default what-if answers do on it.

python -m benchmarks.cohorts [COHORTS [SEED]]

By default these are the cohorts of `benchmarks.coverage`.
"""

import sys
from dataclasses import dataclass
from functools import cache, partial

import numpy as np
import pandas as pd
from scipy import special

from proofglass.causal.inputs.formats import from_text
from proofglass.causal.inputs.query import read_query
from proofglass.causal.inputs.sample import read_sample
from proofglass.causal.model.classifier import probabilities
from proofglass.causal.model.closed_form import what_if
from proofglass.causal.solve.fitting import train, with_categories
from proofglass.core.tables import read_table

GRAPH = "dag { {site age sex bmi lab} -> drug  {site age sex bmi lab drug} -> died  site -- age }"
"""The undirected edge spares each cohort the tests of independence."""
SEED = 2028


@dataclass(frozen=True)
class Kind:
    rows: int = 2000
    sites: int = 12
    curved: bool = False
    interacting: bool = False
    gaps: float = 0
    rate: float = 0.25
    set: str = "drug"
    stepped: bool = False
    threefold: bool = False


KINDS = {
    "12 coded sites": Kind(),
    "60 coded sites": Kind(3000, 60),
    "Curved risks": Kind(curved=True),
    "Curved risks, setting the number": Kind(curved=True, set="bmi"),
    "Interactions": Kind(interacting=True),
    "10% gaps in three confounders": Kind(gaps=0.1),
    "An outcome of 2%": Kind(3000, rate=0.02),
    "All of those, in 800 rows, an outcome of 10%": Kind(800, 12, True, True, 0.1, 0.1),
    "A step, setting the number near it": Kind(stepped=True, set="bmi"),
    "150 coded sites": Kind(3000, 150),
    "A three-way interaction": Kind(threefold=True),
}


def simulate(kind, seed):
    """Return the patients, a setting, and each one's true risk as things are and under that setting.

    Whatever raises the risk makes the drug likelier too, so a term that a model misses confounds the answer.
    """
    generator, count = np.random.default_rng(seed), kind.rows

    def strength(least, most):
        return generator.choice([-1, 1]) * generator.uniform(least, most)

    patients = pd.DataFrame(
        {
            "site": generator.integers(1, kind.sites + 1, count),
            "age": generator.normal(62, 11, count).round(),
            "sex": generator.integers(2, size=count),
            "bmi": generator.normal(27, 4, count).round(1),
            "lab": generator.lognormal(1, 0.8, count).round(2),
        }
    )
    sites = generator.normal(0, generator.uniform(0.1, 0.9), kind.sites + 1)
    bend, step, log = generator.uniform(0.1, 0.4), strength(0, 0.8), strength(0.2, 0.6)
    effect, crossed = strength(0.3, 0.8), [strength(0, 0.5) * kind.interacting for _ in range(3)]
    cut, jump = (generator.uniform(24, 30), strength(0.5, 2)) if kind.stepped else (0, 0)
    triple = strength(0.3, 1.5) if kind.threefold else 0

    def both(rows):
        return (rows.age - 62) / 11 * (rows.bmi - 27) / 4

    def frailty(rows):
        age, bmi, sex = (rows.age - 62) / 11, (rows.bmi - 27) / 4, rows.sex - 0.5
        curves = bend * (bmi**2 - 1) + step * (rows.age >= 70) + log * (np.log(rows.lab) - 1)
        return (
            sites[rows.site]
            + 0.5 * age
            + 0.4 * sex
            + 0.1 * bmi
            + kind.curved * curves
            + 2 * crossed[0] * age * sex
            + jump * ((rows.bmi > cut) - 0.5)
        )

    def risk(rows):
        benefit = effect + crossed[1] * (rows.age - 62) / 11 + 2 * crossed[2] * (rows.sex - 0.5)
        treated = benefit * (rows.drug - 0.5) + triple * both(rows) * rows.drug
        return special.expit(special.logit(kind.rate) + frailty(rows) + treated).to_numpy()

    patients["drug"] = 1 * (
        generator.random(count) < special.expit(frailty(patients) + triple * both(patients))
    )
    setting = {"drug": 1} if kind.set == "drug" else {"bmi": generator.choice([19, 21, 27, 35])}
    if kind.stepped:
        setting = {"bmi": round(cut + generator.uniform(-2, 2), 1)}
    now, then = risk(patients), risk(patients.assign(**setting))
    patients["died"] = 1 * (generator.random(count) < now)
    for column in ("age", "sex", "bmi"):
        patients[column] = patients[column].mask(generator.random(count) < kind.gaps)
    return patients, setting, now, then


@cache
def judged(kind, seed):
    """Fit and ask as the commands do, without their frontier and their folders. Return each interval and its truth."""
    patients, setting, now, then = simulate(kind, seed)
    graph, table = from_text(GRAPH, "the graph"), read_table(patients)
    read = partial(read_sample, graph, table, target="died", holdout=0.2, seed=0)
    sample = read([])
    sample = with_categories(read, [], sample, sample.names)
    model = train(graph, sample.training, [sample.names], setting, "auto")
    query = read_query(model, table, None, setting, None, None)
    rows, means = what_if(
        model, query.belief, query.setting, 1, 20, partial(probabilities, model.classifiers[0])
    )
    if means is None:
        return {}
    known = rows["status"] == "measured"
    one = (known & patients.notna().all(axis=1)).argmax()
    return {
        "mean": (means.counterfactual, then[known].mean()),
        "change": (means.change, (then - now)[known].mean()),
        "row": ((rows["low"][one], rows["high"][one]), then[one]),
        "error": rows["counterfactual"][known].mean() - then[known].mean(),
        "supported": known.mean(),
    }


def drawn(kind, generator):
    return judged(kind, int(generator.integers(2**62)))


def main(count=1000, seed=SEED):
    print("| Cohorts | Mean | Change | One row | Right sign | Wrong sign | Error | Width | Support |")
    for name, kind in KINDS.items():
        generators = (np.random.default_rng([seed, number]) for number in range(count))
        found = pd.DataFrame(filter(None, (drawn(kind, generator) for generator in generators)))
        covered = [
            np.mean([a <= truth <= b for (a, b), truth in found[of]]) for of in ("mean", "change", "row")
        ]
        signs = np.array([np.sign(truth) * (int(a > 0) - int(b < 0)) for (a, b), truth in found.change])
        error, width = np.sqrt((found.error**2).mean()), np.mean([b - a for (a, b), _ in found["mean"]])
        cells = [f"{share:.1%}" for share in (*covered, np.mean(signs > 0))]
        cells += [f"{np.sum(signs < 0)} of {len(found):,}", f"{error:.3f}", f"{width:.3f}"]
        print("|", " | ".join([name, *cells, f"{found.supported.mean():.0%}"]), "|", flush=True)


if __name__ == "__main__":
    main(*map(int, sys.argv[1:]))
