"""The record of a judge's agreement with people, and how an audit takes it up."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Literal

from pydantic import BaseModel

from proofglass.core.errors import InputError
from proofglass.core.text import parse_model, read_json
from proofglass.core.types import File
from proofglass.models.judges import Agreement, Judge

VALIDATION = "judge.json"


class Validation(BaseModel):
    format: Literal[1] = 1
    fingerprint: str
    """Of the judge that was measured: its model, rubric, votes and threshold."""
    agreement: Agreement


def apply_validations(judges: Mapping[str, Judge], sources: Sequence[File]) -> dict[str, Path]:
    """Give each judge the agreement measured for it, and return the files as inputs for the run."""
    inputs = {}
    for source in sources:
        path = Path(source) if Path(source).is_file() else Path(source, VALIDATION)
        if not path.is_file():
            raise InputError(source, "", f"there is no {VALIDATION} here", "Name a run of `audit judge`")
        validation = parse_model(Validation, read_json(path), path)
        matching = [task for task, judge in judges.items() if judge.fingerprint == validation.fingerprint]
        if not matching:
            mend = "Run `audit judge` with the same judge, task and address as here"
            raise InputError(source, "", "it measured none of this audit's judges", mend)
        for task in matching:
            if f"validation_{task}" in inputs:
                raise InputError(
                    source, "", f"the judge of {task} has another validation", "Give it only one"
                )
            judges[task].agreement, judges[task].is_validated = validation.agreement, True
            inputs[f"validation_{task}"] = path
    return inputs
