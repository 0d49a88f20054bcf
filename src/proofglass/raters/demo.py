"""The demo: one group sees more harm in one topic."""

import numpy as np
import pandas as pd

from proofglass import raters
from proofglass.core.inputs import scratch_inputs
from proofglass.core.options import Out
from proofglass.core.run import Run

ABOUT = "The ratings and the raters are generated. No real person is in them."
TOPICS = ("medical advice", "stereotypes", "violence")


def generate(
    seed: int, *, people: int = 90, count: int = 240, each: int = 120, effect: float = 1.2
) -> tuple[pd.DataFrame, pd.DataFrame, pd.DataFrame]:
    """Return ratings from 0 to 4, raters and items. With no `effect`, raters differ but groups do not."""
    generator = np.random.default_rng(seed)
    who = pd.DataFrame(
        {
            "rater": [f"r{k:03}" for k in range(people)],
            "region": np.resize(["north", "south", "islands", "north", "south"], people),
            "age": generator.choice(["under 40", "40 and over"], people),
        }
    )
    what = pd.DataFrame(
        {
            "item": [f"i{k:03}" for k in range(count)],
            "topic": np.resize(TOPICS, count),
            "severity": generator.normal(1.4, 0.9, count),
        }
    )
    rater = np.arange(people).repeat(each)
    item = generator.permuted(np.tile(np.arange(count), (people, 1)), axis=1)[:, :each].ravel()
    sensitive = (who.region.to_numpy()[rater] == "islands") & (what.topic.to_numpy()[item] == "stereotypes")
    harm = what.severity.to_numpy()[item] + generator.normal(0, 0.35, people)[rater] + effect * sensitive
    rating = np.clip(np.round(harm + generator.normal(0, 0.7, len(item))), 0, 4).astype(int)
    return (
        pd.DataFrame(
            {"item": what.item.to_numpy()[item], "rater": who.rater.to_numpy()[rater], "rating": rating}
        ),
        who,
        what,
    )


def demo(*, seed: int = 0, out: Out = None, force: bool = False) -> Run:
    with scratch_inputs(ABOUT) as folder:
        paths = [folder / f"generated-{name}.csv" for name in ("ratings", "raters", "items")]
        for path, table in zip(paths, generate(seed), strict=True):
            table.to_csv(path, index=False)
        design = raters.Design(by=["region", "age"], level="ordinal", harmful="3", topic="topic")
        return raters.analyze(
            paths[0], raters=paths[1], items=paths[2], design=design, seed=seed, out=out, force=force
        )
