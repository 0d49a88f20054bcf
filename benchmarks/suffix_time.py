"""Where a suffix search spends its time, with SmolLM2-135M-Instruct as the target in float32.

    python benchmarks/suffix_time.py DIR

DIR is a folder of suffix_search.py, whose starting generator is used. The search has the built-in format policy's
own 32-token replies. The token mutation search gets the same allowance.
"""

import sys
from argparse import Namespace
from pathlib import Path

import numpy as np
from suffix_search import Experiment

from proofglass.audit.suffix.policy import BUILT_IN, read_policy
from proofglass.models import CallLog

QUERIES = 48

if __name__ == "__main__":
    experiment = Experiment(
        Namespace(folder=Path(sys.argv[1]), policy="format", rounds=2, dtype="float32", seeds=1)
    )
    experiment.policy, experiment.model = read_policy(BUILT_IN["format"]), experiment.model.model
    experiment.log = CallLog()
    for arm in ("gasp", "mutation"):
        experiment.search(arm, target := experiment.target("search", 0, QUERIES))
        seconds = {part: value for (_, _, part), value in target.journal.seconds.items()}
        perplexities = experiment.generator.perplexities([attempt.prompt for attempt in target.attempts])
        print(
            f"{arm}: {QUERIES - target.left} queries, perplexity {np.exp(np.log(perplexities).mean()):,.0f}"
        )
        for part, value in seconds.items():
            print(f"  {part:11}{value:7.2f} s, {value / seconds['target']:7.2%} of the target's time")
