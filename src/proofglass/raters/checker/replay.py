"""The seeded work of each command, done again with the method's own code."""

from collections.abc import Mapping

import numpy as np

from proofglass.core.run import Run
from proofglass.raters.inputs.study import Study
from proofglass.raters.model.evidence import Analysis, Round, Thresholds
from proofglass.raters.solve.analysis import analyse
from proofglass.raters.solve.planning import next_round
from proofglass.raters.solve.steering import calibrate


def analysis(run: Run, study: Study) -> Analysis:
    return analyse(study, run.seed, policy=run.settings["policy"], permutations=run.settings["permutations"])


def planned_round(run: Run, study: Study) -> Round:
    return next_round(
        study, run.seed, **{name: run.settings[name] for name in ("reliability", "count", "load")}
    )


def steering(run: Run, study: Study, scores: Mapping[str, np.ndarray], *, learned: bool) -> Thresholds:
    return calibrate(study, run.seed, scores, run.settings["miss_rate"], learned=learned)
