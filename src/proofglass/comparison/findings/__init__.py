"""The changes between two runs, as claims."""

import math
from dataclasses import replace

import pyarrow as pa
from scipy import special

from proofglass.comparison.findings.pairing import Paired, pair
from proofglass.core import blocks
from proofglass.core.claims import Claim, Measured, Proved, claims_table
from proofglass.core.findings import Findings
from proofglass.core.intervals import holm
from proofglass.core.run import Run

_HEADLINES = 12


def of_runs(first: Run, second: Run) -> Findings:
    before, after = ({claim.id: claim for claim in run.claims} for run in (first, second))
    changes = [found for id in before | after if (found := _claim(id, before.get(id), after.get(id)))]
    # A position means the same item only in the same data. Any other key names its item itself.
    data = [name for name in first.inputs if name in second.inputs and name not in ("model", "graph")]
    same_data = all(first.inputs[name].sha256 == second.inputs[name].sha256 for name in data)
    for name in (name for name in first.table_names if name in second.table_names):
        a, b = first.arrow(name), second.arrow(name)
        if not same_data and "id" in a.column_names and "id" in b.column_names:
            a, b = (t.select(["id", *(c for c in t.column_names if c not in ("id", "row"))]) for t in (a, b))
        if a.num_columns and (same_data or not pa.types.is_integer(a.schema[0].type)):
            changes += [_rows(found) for found in pair(name, a, b) if found.differing]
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
    text = f"{len(changes)} results differ. Of the {len(tested)} that are measured, {len(real)} are more than noise."
    rule = ("Holm's correction holds the chance of any false alarm to 5%.",)
    summary = [
        Proved(id="changes", text=text, value=len(changes), certificate="tables/changes.parquet"),
        Proved(
            id="significant",
            text=f"{len(real)} changes are more than noise.",
            value=len(real),
            certificate="tables/changes.parquet",
            assumptions=rule,
            detail=True,
        ),
        _setup(first, second),
    ]
    return Findings(
        title="What changed between two runs",
        claims=summary + changes,
        tables={"changes": claims_table(summary + changes)},
        sections=_sections(changes),
        prose=["changes.text"],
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
    return Proved(id="setup", text=text, value=differing, certificate="the two runs")


def _claim(id: str, a: Claim | None, b: Claim | None) -> Claim | None:
    if a and b and (a.status, a.value) == (b.status, b.value):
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
    return Proved(
        id=f"claim/{id}",
        text=f"{id} went from {was} to {now}.",
        value=value,
        certificate="the two runs",
        detail=detail,
    )


def _short(claim: Claim | None) -> str:
    if claim is None or claim.status == "unknown":
        return "absent" if claim is None else "unknown"
    text = f"{claim.value:.6g}" if isinstance(claim.value, float) else str(claim.value)
    return text if len(text) <= 80 else f"{text[:77]}..."


def _rows(found: Paired) -> Claim:
    id, text = (
        f"rows/{found.name}",
        f"{found.name} differs in {found.differing:,} of {found.rows:,} paired rows",
    )
    if found.shift is None:
        return Proved(id=id, text=f"{text}.", value=found.differing, certificate="the two runs")
    return Measured(
        id=id,
        text=f"{text}, by {found.shift.value:+.4g} on average.",
        value=found.shift.value,
        interval=found.shift.interval,
        n=found.items,
        unit="items",
        errors=found.errors,
        how="paired, and clustered by item",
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
