"""The findings of `gam reasons` and `gam recourse`, which are for the rows that want another outcome."""

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from proofglass.core.claims import Claim, Proved
from proofglass.core.findings import Findings
from proofglass.gam.findings.rows import about_rows, beside, head, row_warnings, unless_open
from proofglass.gam.inputs.production import adverse_cases, read_production
from proofglass.gam.inputs.question import RowQuestion
from proofglass.gam.model.structure import Floats, Ints
from proofglass.gam.sections.model import model_sections
from proofglass.gam.sections.rows import options_section, reasons_section


def of_reasons(question: RowQuestion, outcomes: Ints, totals: Floats, codes: pa.Table, top: int) -> Findings:
    production = read_production(question, outcomes, totals)
    cases = adverse_cases(question, outcomes, totals)
    tables = {"reasons": beside(head(question, outcomes, totals, cases), codes)}
    if production is not None:
        flagged = np.flatnonzero(production.disagrees)
        start = head(question, outcomes, totals, flagged)
        tables["disagreements"] = start.append_column("production", pa.array(production.values[flagged]))
    return Findings(
        title="Reasons for each adverse decision",
        claims=[*about_rows(question, outcomes, totals, production), *_coded(codes, top)],
        tables=tables,
        sections=[reasons_section(tables["reasons"]), *model_sections(question.model)],
        warnings=row_warnings(question, production),
    )


def of_recourse(
    question: RowQuestion, outcomes: Ints, totals: Floats, cases: Ints, options: pa.Table
) -> Findings:
    """Each of the options is for the case at the same place."""
    start = head(question, outcomes, totals, cases)
    table = beside(start.select(["row"]), options.select(["option"]), start, options)
    return Findings(
        title="What would change the decision",
        claims=[*about_rows(question, outcomes, totals), *_offered(table)],
        tables={"options": table},
        sections=[options_section(table), *model_sections(question.model)],
        warnings=question.cases.warnings,
    )


def _coded(reasons: pa.Table, top: int) -> list[Claim]:
    certificate, verdicts = "tables/reasons.parquet", reasons["sufficient"].to_pylist()
    ranked = (
        f"Each of {len(reasons):,} adverse cases has up to {top} reason codes, ranked by what they cost it."
    )
    text = f"For {verdicts.count(True):,} cases the listed codes alone guarantee the outcome."
    text += f" For {verdicts.count(False):,} they are the main reasons, but not sufficient."
    return [
        unless_open("codes", ranked, len(reasons), 0, certificate),
        unless_open("sufficient", text, verdicts.count(True), verdicts.count(None), certificate),
    ]


def _offered(options: pa.Table) -> list[Claim]:
    first = options.filter(pc.equal(options["option"], 1))
    statuses, costs = first["status"].to_pylist(), first["cost"].drop_null().to_numpy()
    text = f"{len(costs):,} of {len(first):,} rows can change their outcome within the rules"
    text += f", at a median least cost of {np.median(costs):.4g}." if len(costs) else "."
    open_ = len(pc.unique(options.filter(pc.equal(options["status"], "unknown"))["row"]))
    actions = "Costs are least over the actions that the rules allow, to one part in a billion."
    certificate, none = "tables/options.parquet", statuses.count("none")
    stuck = f"For {none:,} rows no allowed change is enough."
    return [
        unless_open("recourse", text, len(costs), open_, certificate, actions),
        Proved(id="no_recourse", text=stuck, value=none, certificate=certificate),
    ]
