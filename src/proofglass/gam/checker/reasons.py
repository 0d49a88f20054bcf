"""Checking `gam reasons`."""

from functools import partial

import numpy as np

from proofglass.core.agreement import agree
from proofglass.core.progress import track
from proofglass.core.run import Run
from proofglass.core.verification import Verifier
from proofglass.gam.checker.numbers import Arithmetic
from proofglass.gam.checker.proofs import RowProofs
from proofglass.gam.checker.space import Space
from proofglass.gam.checker.stored import agreeing_rows, corrected_claims, reopen, rescore, stored_columns
from proofglass.gam.findings.adverse import of_reasons
from proofglass.gam.inputs.codes import ReasonCodes, read_codes, read_wording
from proofglass.gam.model.decision import Side
from proofglass.gam.model.evidence import CodedRow
from proofglass.gam.model.structure import Floats


def check(run: Run, verifier: Verifier) -> None:
    question = reopen(run, verifier)
    model, decision, columns = question.model, question.decision, question.cases.columns
    codes = read_codes(model, read_wording(verifier.input("wording") if "wording" in run.inputs else None))
    space, outcomes, totals = rescore(run, question)
    cases = np.flatnonzero(
        agreeing_rows(verifier, question, outcomes, totals) & (outcomes == decision.adverse)
    )
    table = stored_columns(run, "reasons", ["codes", "texts", "shortfalls", "sufficient"], len(cases))
    for k, row in zip(track(cases, "Checking"), table.to_pylist(), strict=True):
        space.begin()
        fault = space.numbers.surely(
            partial(_fault, space, codes, columns[:, k], decision.sides(outcomes[k]), row)
        )
        verifier.require(fault is None, f"Row {question.cases.rows[k]}: {fault}.")
    space.hold_unused(verifier)
    findings = of_reasons(question, outcomes, totals, table, run.settings["top"])
    rounding = dict.fromkeys(findings.tables, space.numbers.error)
    verifier.compare(findings, independent="*", corrected=corrected_claims(question.model), rounding=rounding)


def _fault(
    space: Space,
    codes: ReasonCodes,
    point: Floats,
    sides: tuple[Side, ...],
    row: CodedRow,
    numbers: Arithmetic,
) -> str | None:
    proofs = RowProofs(space, numbers, point, sides)
    error = 16 * space.numbers.error
    top = space.settings["top"]
    by_side = [[-float(table.min()) for table in margins.singles] for margins in proofs.margins]
    shortfalls = codes.covers @ np.max(by_side, axis=0)
    listed = [codes.codes.index(code) for code in row["codes"]]
    if row["texts"] != [codes.texts[c] for c in listed] or len(set(listed)) != len(listed):
        return "its codes and texts are not those of the wording"
    if not agree(shortfalls[listed], np.array(row["shortfalls"], dtype=float), 0, absolute=error):
        return "its shortfalls are not the model's"
    if len(listed) > top or (shortfalls[listed] <= 0).any():
        return "it lists too many codes"
    waiting = shortfalls.copy()
    for c in listed:
        if waiting.max() > waiting[c] + error or waiting[c] in waiting[:c]:
            return "its codes are not ranked by shortfall, with ties in the order of the wording"
        waiting[c] = 0
    if len(listed) < top and waiting.max() > error:
        return "it leaves out a code"
    free = codes.covers[listed].sum(axis=0) == 0
    if row["sufficient"] is not None and proofs.safe(free) != row["sufficient"]:
        return "whether its codes are sufficient is stated wrongly"
    return None
