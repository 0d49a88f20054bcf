"""Whose idea of harm a data set holds: plan, collect, analyse, test a judge, and steer."""

from proofglass.raters.analysis import analyze
from proofglass.raters.collect.server import collect
from proofglass.raters.design import Design
from proofglass.raters.judging import judge
from proofglass.raters.planning import plan
from proofglass.raters.scorer import Scorer
from proofglass.raters.steering import steer

__all__ = ["Design", "Scorer", "analyze", "collect", "judge", "plan", "steer"]
