"""The user's reason codes: which features each covers, and in what words."""

from dataclasses import dataclass

import numpy as np

from proofglass.core.errors import InputError, suggest
from proofglass.core.tables import Table, TableSource, fold, read_table
from proofglass.gam.model.structure import Mask, Model

COLUMNS = ("feature", "code", "text")


@dataclass(frozen=True)
class ReasonCodes:
    """In the order of the user's table, which settles ties."""

    codes: list[str]
    texts: list[str]
    covers: Mask
    """`[code, unit]`."""


def read_wording(source: TableSource | None) -> Table | None:
    return None if source is None else read_table(source, name="the wording", expect=COLUMNS).keeping(COLUMNS)


def read_codes(model: Model, wording: Table | None) -> ReasonCodes:
    units = list(model.groups)
    if wording is None:
        return ReasonCodes(units, units, np.eye(len(units), dtype=bool))
    unit_of = {fold(model.names[i]): u for u, features in enumerate(model.groups.values()) for i in features}
    texts: dict[str, str] = {}
    code_of: dict[int, str] = {}
    features, codes = ([cell.strip() for cell in wording.texts(column)] for column in COLUMNS[:2])
    for row, (feature, code, text) in enumerate(
        zip(features, codes, wording.texts("text", allow_missing=True), strict=True)
    ):
        if fold(feature) not in unit_of:
            raise wording.error(
                row, "feature", f'the model has no feature "{feature}"', suggest(feature, model.names)
            )
        if code_of.setdefault(unit_of[fold(feature)], code) != code:
            raise wording.error(
                row, "code", f'"{feature}" already has another code', "Give each feature one code"
            )
        known = texts.setdefault(code, text.strip())
        if not known or text.strip() not in ("", known):
            raise wording.error(
                row, "text", f'the code "{code}" needs one text', "Give it on the code's first line"
            )
    if lacking := [name for u, name in enumerate(units) if u not in code_of]:
        problem = f"no code covers {', '.join(lacking)}, so a main reason could go unreported"
        raise InputError(wording.name, "", problem, "Add a line for each")
    covers = np.array([[code_of[u] == code for u in range(len(units))] for code in texts])
    return ReasonCodes(list(texts), list(texts.values()), covers)
