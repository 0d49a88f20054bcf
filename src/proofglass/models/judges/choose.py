"""Turn what the user gave as `--judge` into a judge, and a stored description back into one."""

import re
from collections.abc import Mapping
from typing import Any

from proofglass.core.errors import InputError
from proofglass.models.caller import RecordedModel
from proofglass.models.chat import ChatModel
from proofglass.models.connect import open_model
from proofglass.models.judges.base import Judge
from proofglass.models.judges.file import JudgeFile, is_judge_file, read_judge_file
from proofglass.models.judges.meaning import MeaningJudge
from proofglass.models.judges.refusal import RefusalClassifier
from proofglass.models.judges.rubric import QUESTIONS, RubricJudge
from proofglass.models.judges.rules import REFUSAL_PATTERNS, RuleJudge
from proofglass.models.options import ModelOptions, ModelSource, suited

_VOTING = {"alignment_faking": (20, 0.4)}
"""Votes and threshold, where a paper fixed them (arXiv 2506.18032)."""

JudgeSource = ModelSource | Judge


def open_judge(source: JudgeSource, task: str, options: ModelOptions | None = None) -> Judge:
    """Open "meaning", "classifier" or "rules", a judge's TOML file, or anything that `open_model` takes.

    `options` are the command's, as `share` returns them. The judge takes those that concern it.
    """
    if isinstance(source, Judge):
        return source
    if source in ("meaning", "classifier", "rules"):
        if task != "refusal":
            mend = "Name a chat model, or a TOML file with patterns or a rubric"
            raise InputError(str(source), "", f"this judge knows refusals, not {task}", mend)
        if source == "meaning":
            return MeaningJudge()
        return RefusalClassifier() if source == "classifier" else RuleJudge(task, REFUSAL_PATTERNS)
    options, path = options or ModelOptions(), str(source)
    if not is_judge_file(source):
        return _rubric(open_model(source, suited(options, source)), task, JudgeFile())
    file = read_judge_file(path)
    if file.model:
        return _rubric(open_model(file.model, file.options(options)), task, file)
    try:
        return RuleJudge(task, file.patterns)
    except re.error as error:
        problem = f"{error.pattern!r} is not a regular expression ({error.msg})"
        raise InputError(path, "patterns", problem, r"Put \ before a character such as ( or *") from None


def restore_judge(spec: Mapping[str, Any]) -> Judge:
    """Rebuild a judge from its `spec`. A chat model's votes then come from the call log alone."""
    if spec["kind"] == "rules":
        return RuleJudge(spec["task"], spec["patterns"])
    if spec["kind"] == "meaning":
        return MeaningJudge()
    if spec["kind"] == "classifier":
        return RefusalClassifier()
    settings = {name: value for name, value in spec.items() if name not in ("kind", "model")}
    return RubricJudge(RecordedModel(spec["model"]), **settings)


def _rubric(model: ChatModel, task: str, file: JudgeFile) -> Judge:
    question = file.question or QUESTIONS.get(task)
    if not question:
        mend = f'Give a TOML file with a "model" and a "question", or use a task among {", ".join(QUESTIONS)}'
        raise InputError("--judge", "", f'there is no built-in question for "{task}"', mend)
    votes, threshold = _VOTING.get(task, (1, 0.5))
    return RubricJudge(
        model,
        task,
        question,
        votes=file.votes or votes,
        threshold=file.threshold or threshold,
        max_tokens=file.max_tokens,
        plain_answers=file.plain_answers,
    )
