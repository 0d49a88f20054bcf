"""Holding a run's tables, claims and report to what the checker found."""

import math
from dataclasses import asdict
from typing import Any

import numpy as np
import pyarrow as pa

from proofglass.core.run import Run
from proofglass.core.verification import Verifier
from proofglass.market.findings import Findings

_ROUNDING = 1e-9


def compare(run: Run, verifier: Verifier, found: Findings, *, exact: bool) -> None:
    """With `exact`, numbers must be equal, so that no cent can hide in a large amount."""
    tolerance = 0 if exact else _ROUNDING
    verifier.require(
        set(run.table_names) == set(found.tables), "The run does not have the tables of its command."
    )
    for name, columns in found.tables.items():
        ours, theirs = pa.table(columns).to_pydict(), run.arrow(name).to_pydict()
        verifier.require(list(ours) == list(theirs), f"Table {name} has the wrong columns.")
        for column, cells in ours.items():
            stored = theirs[column]
            if not verifier.require(len(cells) == len(stored), f"Table {name} has the wrong number of rows."):
                break
            rows = () if cells == stored else range(len(cells))
            row = next((row for row in rows if not _same(cells[row], stored[row], tolerance)), None)
            if row is not None:
                problem = f"has {column} {stored[row]!r}, but the evidence gives {cells[row]!r}"
                verifier.require(False, f"Table {name}, row {row}, {problem}.")
    verifier.expect(found.claims, tolerance=1e-15 if exact else _ROUNDING)
    verifier.require(
        _same(list(map(asdict, found.sections)), list(map(asdict, run.sections)), _ROUNDING),
        "The report's charts or statements do not follow from the evidence.",
    )
    verifier.require(set(found.warnings) <= set(run.warnings), "A warning has been removed from the run.")


def near(ours: np.ndarray, theirs: np.ndarray, share: float) -> bool:
    """Say whether no entry is off by more than a share of the largest."""
    return ours.shape == theirs.shape and bool(np.abs(ours - theirs).max() <= share * np.abs(ours).max())


def _same(ours: Any, theirs: Any, tolerance: float) -> bool:
    if isinstance(ours, float) and isinstance(theirs, float):
        both_undefined = math.isnan(ours) and math.isnan(theirs)
        return both_undefined or math.isclose(ours, theirs, rel_tol=tolerance, abs_tol=tolerance / 1000)
    if isinstance(ours, dict) and isinstance(theirs, dict):
        return _same(list(ours.items()), list(theirs.items()), tolerance)
    if isinstance(ours, list | tuple) and isinstance(theirs, list | tuple):
        return len(ours) == len(theirs) and all(
            _same(a, b, tolerance) for a, b in zip(ours, theirs, strict=True)
        )
    return bool(ours == theirs)
