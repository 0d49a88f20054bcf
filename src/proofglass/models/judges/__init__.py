"""Judges of replies: an encoder that reads meaning, rules, a classifier, or any chat model with a rubric."""

from proofglass.models.judges.base import Agreement, Case, Judge
from proofglass.models.judges.choose import JudgeSource, open_judge, restore_judge
from proofglass.models.judges.meaning import MeaningJudge
from proofglass.models.judges.rubric import RubricJudge
from proofglass.models.judges.rules import RuleJudge

__all__ = [
    "Agreement",
    "Case",
    "Judge",
    "JudgeSource",
    "MeaningJudge",
    "RubricJudge",
    "RuleJudge",
    "open_judge",
    "restore_judge",
]
