"""What each command computes, before it is stored or compared with what was stored."""

from collections.abc import Mapping, Sequence
from contextlib import AbstractContextManager
from dataclasses import asdict, dataclass, field
from typing import Any

import pyarrow as pa

from proofglass.core.claims import Claim
from proofglass.core.inputs import Source
from proofglass.core.run import RunOptions
from proofglass.core.work import Work, start
from proofglass.raters.study import Study


@dataclass
class Result:
    claims: list[Claim] = field(default_factory=list)
    tables: dict[str, pa.Table] = field(default_factory=dict)

    def add_rows(self, name: str, rows: Sequence[Mapping[str, Any]]) -> None:
        if rows:
            self.tables[name] = pa.Table.from_pylist(list(rows))


def begin(
    task: str,
    study: Study,
    settings: Mapping[str, Any],
    options: RunOptions,
    *,
    limits: Mapping[str, Any] | None = None,
    **inputs: Source | None,
) -> AbstractContextManager[Work]:
    """Open a run that records how the study was read."""
    return start(
        "raters",
        task,
        inputs={**study.inputs, **inputs},
        settings={"design": asdict(study.design), **settings},
        limits=limits,
        **options,
    )
