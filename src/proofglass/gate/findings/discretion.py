"""A dossier is passed on. What it repeats of a step holds no key, no folder of this machine and no cell of the data."""

import os
import re
from collections.abc import Collection
from pathlib import Path

from proofglass.core.errors import InputError, MissingExtraError
from proofglass.core.paths import hide_folders
from proofglass.core.run import Run
from proofglass.core.secrets import without_secrets
from proofglass.gate.inputs import CASE, Step
from proofglass.gate.model import Review

_QUOTED = re.compile(r"""(\b(?:[Cc]olumn|feature|key|option) )?(?<!\w)"([^"]*)"(?=[\s.,;:)?]|$)""")
_ON_A_JUDGE = re.compile(r"(?:Unvalidated|Useless) judge: .*?\.(?= |$)")


def step_warnings(review: Review) -> list[tuple[str, str]]:
    """Return each warning, and each doubt that a verdict has of its judge, after the name of its step."""
    return [
        (name, hide_folders(run, text if review.show_cases else _without_cells(text, _names(run, text))))
        for name, run in review.runs.items()
        for text in (*run.warnings, *_ON_A_JUDGE.findall(run.answer))
    ]


def what_is_missing(run: Run) -> str:
    """Say why a step is incomplete, without what a server or an application said."""
    return " ".join(_without_cells(text, ()) for text in run.incomplete)


def _names(run: Run, warning: str) -> set[str]:
    """Return the features and outcomes that the claims name. A warning that opens with a name is about a column."""
    keys = {key for claim in run.claims if isinstance(claim.value, dict) for key in claim.value}
    return keys | set(re.findall(r'^"([^"]*)"', warning))


def _without_cells(text: str, names: Collection[str]) -> str:
    def is_name(found: re.Match[str]) -> bool:
        return bool(found[1]) or found[2] in names

    if '"' not in _QUOTED.sub("", text):
        return _QUOTED.sub(lambda found: found[0] if is_name(found) else '"…"', text)
    # A cell has quotes of its own, so where it ends is not known. All from its start to the last quote goes.
    start = 0
    while (
        (found := _QUOTED.search(text, start)) and is_name(found) and '"' not in text[start : found.start()]
    ):
        start = found.end()
    before, _, rest = text[start:].partition('"')
    return f"""{text[:start]}{before}"…"{rest.rpartition('"')[2] if '"' in rest else ""}"""


def stated_reason(error: Exception, step: Step, show_cases: bool, *folders: Path) -> str:
    text = (
        str(error)
        if isinstance(error, InputError | MissingExtraError)
        else f"{type(error).__name__}: {error}"
    )
    if not show_cases and isinstance(error, InputError) and re.match(r"(line|row|record) \d", error.args[1]):
        text = f"{error.args[0]}, {error.args[1]}: this could not be used. The command's own output says why."
    elif not show_cases and isinstance(error, InputError):
        text = _without_cells(text, step.values(without=[CASE]))
        text = re.sub(r'(Use one of|Did you mean) "…".*', "The command's own output says more.", text)
    elif not show_cases and not isinstance(error, MissingExtraError):
        text = f"{type(error).__name__}. The command's own output says more."
    for folder in folders:
        text = text.replace(f"{folder}{os.sep}", "") if folder.name else text
    return without_secrets(text)
