"""Taking up one command's run in the next."""

import math
from pathlib import Path
from typing import Literal

from pydantic import BaseModel, Field, FiniteFloat

from proofglass.core.claims import Measured
from proofglass.core.errors import InputError
from proofglass.core.files import sha256
from proofglass.core.inputs import Embedded, locate
from proofglass.core.run import Run, load
from proofglass.core.text import parse_model, read_json
from proofglass.core.types import RunSource
from proofglass.market.options import Setup, share_method

ROLES = ("pool", "validation", "base")


def open_run(source: RunSource, *commands: str) -> Run:
    """Open a run of one of these commands, whose tables must be as it wrote them."""
    run = source if isinstance(source, Run) else load(source)
    if f"{run.method} {run.task}" not in commands:
        mend = f"Give the folder that `{'` or `'.join(commands)}` wrote"
        raise InputError(run.folder, "", f"this is a run of `{run.method} {run.task}`", mend)
    for name in run.table_names:
        if sha256(path := run.table_path(name)) != run.files[f"tables/{name}.parquet"]:
            raise InputError(path, "", "the table has changed since the run", "Restore it, or run again")
    return run


class Valuation(BaseModel):
    """What a price takes from a `value` or a `validate` run. The priced run keeps a copy."""

    format: Literal[1] = 1
    method: str
    sellers: list[str]
    utility: list[FiniteFloat]
    low: list[FiniteFloat]
    high: list[FiniteFloat]
    empty: list[bool]
    """Whether all of a seller's examples were copies."""
    agreement: Measured | None = None
    learns: bool = True
    """False if `validate` could not show that the model learns the task."""
    origin: Path | None = Field(default=None, exclude=True)

    @classmethod
    def of(cls, source: RunSource) -> "Valuation":
        run = open_run(source, "market value", "market validate")
        method, validated = run.settings["methods"][0], run.task == "validate"
        rows = run.arrow("utilities" if validated else "sellers").to_pydict()
        if "share" in rows:
            method = share_method(run.settings["methods"])
            utility, low, high = rows["share"], rows["share_low"], rows["share_high"]
        else:
            utility = rows["utility" if validated else "score"]
            low, high = rows.get("low", utility), rows.get("high", utility)
        if validated and "measured" not in rows:  # The first release stored only predictions here.
            subsets = run.arrow("subsets").to_pydict()
            gains = dict(zip(subsets["sellers"], subsets["gain"], strict=True))
            utility = list(map(gains.get, rows["seller"], utility))
        if not all(map(math.isfinite, high)):  # Too few examples give no interval.
            low = high = utility
        agreement = run.claim(f"{method}/spearman") if validated else None
        return cls(
            method=method,
            sellers=rows["seller"],
            utility=utility,
            low=list(map(min, low, utility)),
            high=list(map(max, high, utility)),
            empty=[count == 0 for count in rows["counted"]],
            agreement=agreement if isinstance(agreement, Measured) else None,
            learns=not any(claim.id == "learns" and claim.status == "unknown" for claim in run.claims),
            origin=run.folder,
        )

    def embedded(self) -> Embedded:
        return Embedded(".json", self.model_dump_json().encode(), self.origin)

    @classmethod
    def read(cls, path: Path) -> "Valuation":
        return parse_model(cls, read_json(path, limit=2**28), path)


def setup_and_paths(valued: Run, trust: bool) -> tuple[Setup, dict[str, Path]]:
    """Return what a valuation was made from, which must not have changed."""
    paths = {}
    for role in (role for role in ROLES if role in valued.inputs):
        record = valued.inputs[role]
        path = locate(record, valued.folder, valued._record.origin)
        if path is None or sha256(path) != record.sha256:
            problem = f"the {role} set has {'changed' if path else 'gone'} since the valuation"
            raise InputError(record.path, "", problem, "Restore it, or value the data again")
        paths[role] = path
    return Setup.stored(valued.settings, trust=trust), paths
