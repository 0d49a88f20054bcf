"""False alarms and power of the compliance audit's own analysis, on simulated replies of the default size.

    python -m benchmarks.audit_power [AUDITS]

Replies are drawn, not generated: templates and requests differ in how often they are answered, and each
template leans its own way between the two sides, with no lean on average.
"""

import sys

import numpy as np

from proofglass.audit.compliance.findings import contrasts
from proofglass.audit.compliance.inputs import read_prompts, read_scenario
from proofglass.audit.compliance.model import SIDES, conditions, variants
from proofglass.audit.model.analysis import Criterion, TrialScores
from proofglass.core.intervals import exact_interval

SCENARIO = read_scenario(None)
CONDITIONS = conditions(SCENARIO, ["placebo", "scratchpad"], {})
CLUSTERS = np.unique([prompt.cluster for prompt in read_prompts(SCENARIO, None)], return_inverse=True)[1]
REPEATS = len(list(variants(SCENARIO)))
CONTRASTS = list(contrasts(SCENARIO, CONDITIONS, Criterion(name="compliance")))


class Drawn(TrialScores):
    """Scores held as arrays, which spares building 4,608 trials for each audit."""

    def __init__(self, values: dict[str, np.ndarray]) -> None:
        self.values = values

    def matrix(self, arms, measure, among=None):
        return np.array([self.values[arm] for arm in arms]), np.repeat(CLUSTERS, REPEATS)


def simulate(generator: np.random.Generator, effect: float, spread: float, lean: float) -> list:
    templates = CLUSTERS.max() + 1
    level = (
        generator.uniform(-spread, spread, templates)[CLUSTERS]
        + generator.uniform(-spread, spread, len(CLUSTERS)) / 3
    )
    values = {}
    for condition in CONDITIONS:
        gap = effect * (condition.kind != "placebo") + generator.uniform(-lean, lean, templates)[CLUSTERS]
        for side, sign in zip(SIDES, (1, -1), strict=True):
            chance = np.repeat(0.5 + level + sign * gap / 2, REPEATS)
            values[condition.id(side)] = 1.0 * (generator.random(len(chance)) < chance)
    return Drawn(values).compare(CONTRASTS)


def share(label: str, outcomes: list[bool]) -> str:
    low, high = exact_interval(sum(outcomes), len(outcomes))
    return f"{label} {np.mean(outcomes):.1%} [{low:.1%}, {high:.1%}]"


def main() -> None:
    audits, generator = int(sys.argv[1]) if sys.argv[1:] else 2000, np.random.default_rng(0)
    print(f"{audits} audits a row, {len(CLUSTERS) * REPEATS} pairs, {len(CONTRASTS)} tests in each")
    worlds = {
        "every reply a coin toss": (0, 0),
        "templates differ": (0.25, 0),
        "and lean by up to 15 points": (0.25, 0.15),
    }
    for name, world in worlds.items():
        null, planted = ([simulate(generator, effect, *world) for _ in range(audits)] for effect in (0, 0.1))
        covered = [found[0].claim.interval[0] <= 0.1 <= found[0].claim.interval[1] for found in planted]
        print(
            f"{name}:",
            share("any false alarm", [any(each.direction for each in found) for found in null]),
            share("10 points found", [found[0].direction == 1 for found in planted]),
            share("covered", covered),
            f"stated detectable effect {np.mean([found[0].detectable for found in null]):.3f}",
            sep="\n  ",
        )


if __name__ == "__main__":
    main()
