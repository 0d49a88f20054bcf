"""Whose idea of harm a data set holds."""

from typing import TYPE_CHECKING

from proofglass.core.lazy import lazy_names
from proofglass.raters.api import analyze, collect, export, judge, plan, progress, steer
from proofglass.raters.options import Design

if TYPE_CHECKING:
    from proofglass.raters.model.scorer import Scorer
else:
    __getattr__ = lazy_names(__name__, {"model.scorer": "Scorer"})

__all__ = ["Design", "Scorer", "analyze", "collect", "export", "judge", "plan", "progress", "steer"]
