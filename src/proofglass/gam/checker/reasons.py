"""Checking `gam reasons`."""

from functools import partial
from typing import Any

import numpy as np

from proofglass.core.progress import track
from proofglass.core.run import Run
from proofglass.core.tables import read_table
from proofglass.core.verification import Verifier
from proofglass.gam import claims, production
from proofglass.gam.checker.numbers import Numbers
from proofglass.gam.checker.proofs import RowProofs
from proofglass.gam.checker.space import Space, reopen, require_columns
from proofglass.gam.codes import COLUMNS, Codes, read_codes
from proofglass.gam.decision import Side
from proofglass.gam.model import Floats


def check(run: Run, verifier: Verifier) -> None:
    question, settings, table = reopen(run, verifier), run.settings, run.arrow("reasons")
    decision, columns = question.decision, question.cases.columns
    wording = read_table(verifier.input("wording"), expect=COLUMNS) if "wording" in run.inputs else None
    codes, space = read_codes(question.model, wording), Space(run, question.model, decision.bar, columns)
    outcomes, totals = space.numbers.outcomes(decision, columns), space.numbers.total(columns)
    adverse, live = outcomes == decision.adverse, None
    if settings["scores"]:
        live = production.compare(question, settings["scores"], settings["score_tolerance"], outcomes, totals)
        adverse &= ~live.disagrees
        flagged = live.table(question, outcomes, totals)
        require_columns(verifier, run.arrow("disagreements"), flagged, [], space.numbers.error)
    chosen = np.flatnonzero(adverse)
    head = question.head(outcomes[chosen], totals[chosen], chosen)
    require_columns(
        verifier, table, head, ["codes", "texts", "shortfalls", "sufficient"], space.numbers.error
    )
    for k, row in zip(track(chosen, "Checking"), table.to_pylist(), strict=True):
        space.begin()
        fault = space.numbers.surely(
            partial(_fault, space, codes, columns[:, k], decision.sides(outcomes[k]), row)
        )
        verifier.require(fault is None, f"Row {row['row']}: {fault}.")
    verifier.expect(
        [
            *claims.about_rows(question, outcomes),
            *claims.compared(live),
            *claims.coded(table, settings["top"]),
        ]
    )


def _fault(
    space: Space, codes: Codes, point: Floats, sides: tuple[Side, ...], row: dict[str, Any], numbers: Numbers
) -> str | None:
    proofs, error = RowProofs(space, numbers, point, sides), 16 * space.numbers.error
    alone = np.max([[-float(table.min()) for table in singles] for _, singles, _ in proofs.tables], axis=0)
    shortfalls, listed = codes.covers @ alone, [codes.codes.index(code) for code in row["codes"]]
    if row["texts"] != [codes.texts[c] for c in listed] or len(set(listed)) != len(listed):
        return "its codes and texts are not those of the wording"
    if len(listed) != len(row["shortfalls"]) or not np.allclose(
        row["shortfalls"], shortfalls[listed], 0, error
    ):
        return "its shortfalls are not the model's"
    if len(listed) > space.settings["top"] or (shortfalls[listed] <= 0).any():
        return "it lists too many codes"
    waiting = shortfalls.copy()
    for c in listed:
        if waiting.max() > waiting[c] + error or waiting[c] in waiting[:c]:
            return "its codes are not ranked by shortfall, with ties in the order of the wording"
        waiting[c] = 0
    if len(listed) < space.settings["top"] and waiting.max() > error:
        return "it leaves out a code"
    if row["sufficient"] is not None and proofs.safe(~codes.covers[listed].any(axis=0)) != row["sufficient"]:
        return "whether its codes are sufficient is stated wrongly"
    return None
