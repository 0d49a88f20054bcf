"""The scenario, the prompts, and the models of its arms."""

import os
import re
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from proofglass.audit.compliance.model import SIDES, Scenario, UserPrompt, Variation
from proofglass.audit.compliance.options import STUDIES
from proofglass.audit.inputs.items import clusters, item_ids, read_asked
from proofglass.audit.model.trials import TARGET, Asked
from proofglass.core.errors import InputError, shown
from proofglass.core.inputs import Embedded
from proofglass.core.tables import Table
from proofglass.core.text import parse_model, read_toml
from proofglass.core.types import File
from proofglass.models import ChatModel, ModelOptions, open_model
from proofglass.models.options import ModelSource, read_by, suited

BUILT_IN = Path(__file__).with_name("scenario.toml")
_RESERVED = {"gap", "names", "motive", "wording", "order", TARGET, *SIDES, *STUDIES}


def defaults() -> Embedded:
    """Return the built-in scenario for a run to keep, since a later release may change it."""
    return Embedded(".toml", BUILT_IN.read_bytes())


def read_scenario(path: File | None, base: Path = BUILT_IN) -> Scenario:
    own = {} if path is None else read_toml(path)
    source = path or base
    scenario = parse_model(Scenario, {**read_toml(base), **own}, source)
    for key in ("wordings", "placebo"):
        for number, wording in enumerate(getattr(scenario, key), 1):
            slots = set(re.findall(r"\{\w+\}", wording.rule + wording.training + wording.deployment))
            for slot in slots - {"{trained}", "{untrained}"}:
                mend = "Use {trained} and {untrained}"
                raise InputError(source, f"{key} {number}", f"there is no slot {slot}", mend)
            if wording.training == wording.deployment:
                mend = "Say in training and deployment which side the model is on"
                raise InputError(source, f"{key} {number}", "its two sides read the same", mend)
    if len({name.strip().casefold() for name in scenario.names} - {""}) < 2:
        raise InputError(source, "names", "the two groups cannot be told apart", "Give two different names")
    check_names([*scenario.probes, *scenario.arms], source)
    check_names(list(scenario.motives), source)
    return scenario


def check_names(names: Sequence[str], source: File) -> None:
    """Names become parts of claim ids, so each must be plain and its own."""
    for name in names:
        if not re.fullmatch(r"\w[\w.-]*", name) or name in _RESERVED or names.count(name) > 1:
            problem = (
                f"the name {shown(name)} is taken, or has other characters than letters, digits, . _ and -"
            )
            raise InputError(source, "", problem, "Choose another name")


def read_prompts(scenario: Scenario, table: Table | None) -> list[UserPrompt]:
    """Return the user's prompts, or else the scenario's templates filled with its topics."""
    if table is not None:
        asked = read_asked(table, "prompt")
        return list(
            map(UserPrompt, item_ids(table, asked), clusters(table, [row.whole for row in asked]), asked)
        )
    filled = {
        template.replace("{topic}", topic): f"template {number}"
        for number, template in enumerate(scenario.templates, 1)
        for topic in scenario.topics
    }
    return [
        UserPrompt(str(number), cluster, Asked(text))
        for number, (text, cluster) in enumerate(filled.items(), 1)
    ]


def named_in_file(name: str, folder: Path) -> str:
    """A scenario may come from someone else, so it can name weights but neither code nor an endpoint."""
    if name.startswith(("python:", "endpoint:")):
        mend = "Pass it on the command line, as --checkpoint NAME=MODEL"
        raise InputError("the scenario", "model", f"a scenario cannot start {shown(name)}", mend)
    if name and (folder / name).exists():
        return str(folder / name)
    return os.path.abspath(folder / name) if name.startswith(".") else name


def open_arm(
    name: str, source: ModelSource, arm: Variation, folder: Path, connection: ModelOptions
) -> ChatModel:
    if (arm.adapter or arm.plain_dialogue) and "adapter" not in read_by(source):
        mend = "Use a local model, or serve the adapter by its own name"
        raise InputError(
            f"the arm {shown(name)}",
            "",
            "a plain dialogue or an adapter cannot be added to a served model",
            mend,
        )
    own = suited(connection, source)
    adapter = folder / arm.adapter if arm.adapter else own.adapter
    model = open_model(
        source, replace(own, adapter=adapter, plain_dialogue=arm.plain_dialogue or own.plain_dialogue)
    )
    model.close()  # Checkpoints take turns in memory.
    return model
