"""The tables of a run. `cells`, `counterexamples` and `panels` are certificates, which the checker reads back."""

from collections.abc import Iterable, Mapping, Sequence
from typing import Any

import numpy as np
import pyarrow as pa

from proofglass.core.findings import Columns
from proofglass.repair.gradients.model.constraints import Attribution, Floats
from proofglass.repair.gradients.model.evidence import Evidence, main_axis
from proofglass.repair.gradients.model.problem import boxes_of


def tables_of(evidence: Evidence) -> dict[str, Columns]:
    problem, outcome = evidence.problem, evidence.outcome
    readings = list(enumerate(zip(problem.constraints, outcome.before, outcome.after, strict=True), 1))

    def slacks(before: Floats, after: Floats) -> dict[str, pa.Array]:
        named = (
            {"slack": after} if evidence.task == "check" else {"slack_before": before, "slack_after": after}
        )
        return {name: pa.array(slack, mask=~np.isfinite(slack)) for name, slack in named.items()}

    parts: dict[str, Iterable[Mapping[str, Any]]] = {
        "points": (
            {"constraint": number, "row": problem.rows(each), **slacks(old.slack.numpy(), new.slack.numpy())}
            for number, (each, old, new) in readings
        ),
        "held_out": [{"row": range(len(evidence.held_out["drift"])), **evidence.held_out}]
        if evidence.held_out
        else [],
        "cells": (
            {"constraint": number, "cell": np.arange(len(axes)), "axis": axes.astype(np.int64)}
            for number, axes in outcome.trees.items()
        ),
        "counterexamples": (_counterexample(evidence, number) for number in outcome.counterexamples),
        "panels": (
            {"constraint": number, "row": row, "start": edges[:-1], "end": edges[1:]}
            for number, (each, _, new) in readings
            if isinstance(each, Attribution) and each.steps is None
            for row, edges in enumerate(new.panels)
        ),
        "elsewhere": (
            {"constraint": number, "place": place, "point": range(len(found.after)), **slacks(*found)}
            for (number, place), found in evidence.elsewhere.items()
        ),
    }
    tables = {name: list(map(_table, pieces)) for name, pieces in parts.items()}
    return {name: pa.concat_tables(pieces) for name, pieces in tables.items() if pieces}


def _table(columns: Mapping[str, Any]) -> pa.Table:
    """A number or a text stands for a whole column."""
    rows = next(len(column) for column in columns.values() if not isinstance(column, int | str))
    return pa.table(
        {name: pa.repeat(c, rows) if isinstance(c, int | str) else c for name, c in columns.items()}
    )


def _counterexample(evidence: Evidence, number: int) -> dict[str, Any]:
    names, found = evidence.problem.names, evidence.outcome.counterexamples[number]
    axis = main_axis(boxes_of(evidence.problem)[number], names)
    ends: Sequence[Any] = list(found.ends(axis)) if found.span else [pa.nulls(len(names), pa.float64())] * 2
    return {"constraint": number, "input": list(names), "value": found.point, "from": ends[0], "to": ends[1]}
