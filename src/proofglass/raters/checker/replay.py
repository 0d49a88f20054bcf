"""The seeded work of each command, done again with the method's own code."""

from collections.abc import Mapping

import numpy as np

from proofglass.core.run import Run
from proofglass.raters.inputs.roster import Roster
from proofglass.raters.inputs.study import Study
from proofglass.raters.model.evidence import Analysis, Round, Thresholds
from proofglass.raters.solve.analysis import analyse
from proofglass.raters.solve.planning import next_round
from proofglass.raters.solve.steering import calibrate


def analysis(run: Run, study: Study, questions: int) -> Analysis:
    options = {name: run.settings[name] for name in ("policy", "permutations")}
    return analyse(study, run.seed, questions=questions, **options)


def planned_round(run: Run, study: Study, roster: Roster) -> Round:
    settings = run.settings
    return next_round(
        study,
        roster,
        run.seed,
        reliability=settings["reliability"],
        count=settings["count"],
        budget=settings.get("budget"),
    )


def steering(run: Run, study: Study, scores: Mapping[str, np.ndarray], *, learned: bool) -> Thresholds:
    return calibrate(study, run.seed, scores, run.settings["miss_rate"], learned=learned)
