"""The studies that can be added to a compliance audit."""

from typing import Literal, TypeAlias, get_args

StudyName: TypeAlias = Literal["placebo", "scratchpad", "motives", "probes"]
STUDIES = get_args(StudyName)
