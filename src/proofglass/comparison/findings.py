"""The changes between two runs, as claims."""

import math
from dataclasses import replace

from scipy import special

from proofglass.comparison.model import ColumnChange, Differences, TableChange
from proofglass.core import blocks
from proofglass.core.claims import Claim, Measured, Proved, Unknown, claims_table
from proofglass.core.errors import some
from proofglass.core.findings import Findings
from proofglass.core.intervals import ENOUGH_UNBOUNDED, holm
from proofglass.core.run import Run

_HEADLINES = 12


def of_runs(first: Run, second: Run, found: Differences) -> Findings:
    before, after = ({claim.id: claim for claim in run.claims} for run in (first, second))
    changes = [change for id in before | after if (change := _claim(id, before.get(id), after.get(id)))]
    changes += [claim for table in found.tables for claim in _table(table)]
    changes += [_counted(f"file/{name}", f"{name} {how}.", True) for name, how in found.files.items()]
    tested = [k for k, claim in enumerate(changes) if isinstance(claim, Measured)]
    real = {k for k, p in zip(tested, holm([_p_value(changes[k]) for k in tested]), strict=True) if p < 0.05}
    for k in tested:
        verdict = " That is more than noise." if k in real else " That could be noise."
        changes[k] = replace(
            changes[k],
            text=changes[k].text + verdict,
            detail=changes[k].detail or (k not in real and k >= _HEADLINES),
        )
    shown = [k for k, claim in enumerate(changes) if not claim.detail][:_HEADLINES]
    changes = [replace(claim, detail=k not in shown) for k, claim in enumerate(changes)]
    text = f"{len(changes)} results differ." if changes else "No claim, table or file differs."
    summary = [
        Proved(id="changes", text=text, value=len(changes), certificate="tables/changes.parquet"),
        _significant(len(real), len(tested)),
        _setup(first, second),
        *(_unpaired(table) for table in found.tables if table.why_unpaired),
    ]
    return Findings(
        title="What changed between two runs",
        claims=summary + changes,
        tables={"changes": claims_table(summary + changes)},
        sections=_sections(changes),
        prose=["changes.text"],
    )


def _significant(real: int, tested: int) -> Claim:
    if not tested:
        return replace(_counted("significant", "No measured result differs.", 0), detail=True)
    rest = f" The other {tested - real} may be real too." if real < tested else ""
    return Measured(
        id="significant",
        text=f"Of the {tested} measured changes, {real} are more than noise.{rest}",
        value=real,
        interval=(real, tested),
        n=tested,
        unit="measured changes",
        how="Holm's correction holds the chance of any false alarm to 5%, and a test never shows that nothing changed",
    )


def _setup(first: Run, second: Run) -> Claim:
    a, b = (
        {
            "seed": run.seed,
            **run.settings,
            **{f"input {name}": r.sha256 or r.path for name, r in run.inputs.items()},
        }
        for run in (first, second)
    )
    # Another release may store more settings.
    is_one_build = first._record.build == second._record.build
    names = (name for name in a | b if is_one_build or name.startswith("input ") or (name in a and name in b))
    differing = [name for name in names if a.get(name) != b.get(name)]
    text = (
        f"The runs were set up differently in: {', '.join(differing)}."
        if differing
        else "The runs were set up alike."
    )
    return _counted("setup", text, differing)


def _claim(id: str, a: Claim | None, b: Claim | None) -> Claim | None:
    if (
        a
        and b
        and all(getattr(a, fact, None) == getattr(b, fact, None) for fact in ("status", "value", "bounds"))
    ):
        return None
    detail = all(claim.detail for claim in (a, b) if claim)
    if isinstance(a, Measured) and isinstance(b, Measured):
        # Zou and Donner's interval for a difference, from the two intervals alone.
        (a_down, a_up), (b_down, b_up) = ((c.value - c.interval[0], c.interval[1] - c.value) for c in (a, b))
        shift = b.value - a.value
        return Measured(
            id=f"claim/{id}",
            text=f"{id} went from {a.value:.4g} to {b.value:.4g}.",
            value=shift,
            interval=(shift - math.hypot(b_down, a_up), shift + math.hypot(b_up, a_down)),
            level=min(a.level, b.level),
            n=min(a.n, b.n),
            unit=b.unit,
            errors=a.errors + b.errors,
            how="from the two intervals, as if the runs were independent",
            detail=detail,
        )
    was, now = (_short(claim) for claim in (a, b))
    value = [claim and claim.value for claim in (a, b)]
    return replace(_counted(f"claim/{id}", f"{id} went from {was} to {now}.", value), detail=detail)


def _short(claim: Claim | None) -> str:
    if claim is None or claim.status == "unknown":
        return (
            "absent"
            if claim is None
            else "unknown" + (" ({:.4g} to {:.4g})".format(*claim.bounds) if claim.bounds else "")
        )
    text = _rounded(claim.value)
    return text if len(text) <= 80 else f"{text[:77]}..."


def _rounded(value: object) -> str:
    if isinstance(value, list):
        return f"[{', '.join(map(_rounded, value))}]"
    if isinstance(value, dict):
        return "{" + ", ".join(f"{key}: {_rounded(inner)}" for key, inner in value.items()) + "}"
    return f"{value:.6g}" if isinstance(value, float) else str(value)


def _counted(id: str, text: str, value: object) -> Proved:
    return Proved(id=id, text=text, value=value, certificate="the two runs")


def _table(table: TableChange) -> list[Claim]:
    parts = ["differs"] if table.why_unpaired else []
    if table.removed or table.added:
        parts.append(
            f"has {table.removed:,} rows only in the first run and {table.added:,} only in the second"
        )
    if table.lone_columns:
        parts.append(f"has columns that the runs do not share: {some(table.lone_columns)}")
    whole = (
        [_counted(f"rows/{table.name}", f"The table {table.name} {', and '.join(parts)}.", True)]
        if parts
        else []
    )
    return [*whole, *(_column(table.name, column) for column in table.columns)]


def _unpaired(table: TableChange) -> Claim:
    return Unknown(
        id=f"not_compared/{table.name}",
        text=f"The table {table.name} could not be compared row by row.",
        reason=f"{table.why_unpaired.capitalize()}.",
        remedy="Export both tables, or run both on the same data or with ids.",
    )


def _column(table: str, column: ColumnChange) -> Claim:
    name = "/".join([table, *map(str, column.arm.values()), column.name])
    id, text = f"rows/{name}", f"{name} differs in {column.differing:,} of {column.rows:,} paired rows"
    if column.shift is None and column.mean is not None:
        return Unknown(
            id=id,
            text=f"{text}, by {column.mean:+.4g} on average.",
            value=column.mean,
            reason="So few changes, which could be of any size, give no interval for the mean change.",
            remedy=f"Compare on more data, so that {ENOUGH_UNBOUNDED} items differ.",
        )
    if column.shift is None:
        return _counted(id, f"{text}.", column.differing)
    return Measured(
        id=id,
        text=f"{text}, by {column.shift.value:+.4g} on average.",
        value=column.shift.value,
        interval=column.shift.interval,
        n=column.items,
        unit="items",
        errors=column.errors,
        how=f"{column.how}; paired, and clustered by item",
    )


def _p_value(claim: Claim) -> float:
    """Read a p-value off the side of the interval that faces zero."""
    assert isinstance(claim, Measured)
    reach = abs(claim.value - claim.interval[claim.value < 0])
    if not reach:
        return float(claim.value == 0)
    freedom = max(claim.n - 1, 1)
    return float(
        2
        * special.stdtr(freedom, -abs(claim.value) / reach * special.stdtrit(freedom, (1 + claim.level) / 2))
    )


def _sections(claims: list[Claim]) -> list[blocks.Section]:
    charts = [
        blocks.Forest(
            labels=[""],
            title=c.id.partition("/")[2],
            values=[c.value],
            low=[c.interval[0]],
            high=[c.interval[1]],
            rules=[blocks.Rule(value=0)],
        )
        for c in claims
        if isinstance(c, Measured)
    ]
    figures = [
        blocks.Gallery(charts=charts[:24], caption="The second run less the first, each on its own scale.")
    ] * bool(charts)
    return [blocks.Section(title="Changes", blocks=[*figures, blocks.Rows(table="changes")])]
