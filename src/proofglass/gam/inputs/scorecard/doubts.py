"""Cases that a scorecard's table leaves in doubt. The user is asked, and nothing is guessed."""

import re

import numpy as np

from proofglass.core.errors import shown
from proofglass.core.tables import Table, fold
from proofglass.gam.inputs.cells import GAP_WORDS, cell_at
from proofglass.gam.inputs.scorecard.spellings import Spellings
from proofglass.gam.model.decision import Decision
from proofglass.gam.model.structure import UNSEEN, Floats, Ints, Model

_GAPS = {"missing", "(blank)", *map(fold, GAP_WORDS)} - {"none"}
_LIST_MARKS = re.compile(r"[,;/|&+\n]| (?:or|and) ")
_USUAL_CODES = [
    *range(-9, 0),
    *(sign * (10**n - k) for n in range(2, 11) for k in range(1, 10) for sign in (-1, 1)),
]


def settle(model: Model, table: Table, rows: Ints, columns: Floats, decision: Decision | None) -> Floats:
    """Return the cases' columns with words for a missing value read as that, or stop at the first doubt."""
    for i, feature in enumerate(model.features):
        if feature.categories is not None:
            columns[i] = _without_strangers(model, i, table, rows, columns[i])
        elif feature.unnamed:
            _refuse_likely_codes(model, i, table, rows, columns[i])
    if decision is not None and decision.kind == "threshold":
        _refuse_rounded_cuts(model, table, rows, columns, decision)
    return columns


def _without_strangers(model: Model, i: int, table: Table, rows: Ints, values: Floats) -> Floats:
    """A value that the card does not list may still be meant by one of its lines, and then is no "other"."""
    feature = model.features[i]
    if not (values == UNSEEN).any():
        return values
    codes, labels = table.categories(feature.column)
    codes, values = codes[rows], values.copy()
    missing, other = model.alone(i, np.array([np.nan, UNSEEN]))
    listed = feature.categories or ()
    lines = {fold(part): line for line in listed for part in _LIST_MARKS.split(line)}
    spellings = Spellings(listed)
    for code in np.unique(codes[values == UNSEEN]).tolist():
        cases, key = (codes == code) & (values == UNSEEN), fold(labels[code])
        row, cell = int(rows[cases.argmax()]), shown(labels[code])
        if key in _GAPS and not np.isnan(missing):
            if key != "missing" and not np.isnan(other) and other != missing:
                problem = f'{cell} may be a missing value, or one of those that the card scores as "other"'
                raise table.error(
                    row, feature.column, problem, "Leave the cell empty, or give it a line in the card"
                )
            values[cases] = np.nan
        elif key in lines:
            problem = f"{cell} is not in the card, but may be meant by its line {shown(lines[key])}"
            raise table.error(
                row, feature.column, problem, "Give it a line, or write a list as ['rent', 'own']"
            )
        elif (line := spellings.surely(key)) is not None:
            values[cases] = line
        elif not np.isnan(other) and (like := spellings.perhaps(key)) is not None:
            problem = f"{cell} is not in the card, but may be meant by a line such as {shown(listed[like])}"
            raise table.error(row, feature.column, problem, "Write the card and the cases in the same way")
    return values


def _refuse_likely_codes(model: Model, i: int, table: Table, rows: Ints, values: Floats) -> None:
    """A value such as -9 or 9999 beyond all the cuts is as likely a special code as an amount."""
    feature, (first, last) = model.features[i], model.span(i)
    below = (values < min(first, 0)) & ((values < -9) | (first >= 0))
    likely = np.isin(values, _USUAL_CODES) & (below | (values > max(last, 990)))
    likely &= ~np.isin(values, feature.domain.codes)
    special = model.alone(i, np.array(list(feature.unnamed_codes)))
    if (likely := likely & (model.alone(i, values)[:, None] != special).any(axis=1)).any():
        row, line = int(rows[likely.argmax()]), feature.unnamed[0]
        cell = cell_at(table, feature, row)
        problem = f"{shown(cell)} may be a special code, and the card's line {shown(line)} does not list them"
        mend = (
            f"Write them in the card, as in {shown(f'{line}: {cell}')}, or pass --read special=CODES or none"
        )
        raise table.error(row, feature.column, problem, mend)


def _refuse_rounded_cuts(model: Model, table: Table, rows: Ints, columns: Floats, decision: Decision) -> None:
    """optbinning prints its cuts rounded, so that a value beside one may belong on its other side."""
    changes = np.zeros((2, *columns.shape))
    for i, feature in enumerate(model.features):
        # A cut between whole numbers is a whole number or a half, and is printed exactly.
        near = np.isfinite(columns[i]) & ~np.isin(columns[i], feature.domain.codes)
        if feature.rounding and (near := near & (2 * columns[i] != np.floor(2 * columns[i]))).any():
            values, reach = columns[i, near], feature.rounding
            points = np.array([model.alone(i, values + shift) for shift in (0, -reach, reach)])
            changes[:, i, near] = points.min(axis=0) - points[0], points.max(axis=0) - points[0]
    if not changes.any():
        return
    low, high = (
        decision.outcomes(model.total(columns) + end.sum(axis=0)[:, None], decision.bar) for end in changes
    )
    if (doubtful := low != high).any():
        case = int(doubtful.argmax())
        feature, row = model.features[int(np.ptp(changes[:, :, case], axis=0).argmax())], int(rows[case])
        problem = (
            f"{shown(cell_at(table, feature, row))} lies within the rounding of a cut that optbinning printed."
            f" The digits left out decide {doubtful.sum():,} of {len(rows):,} rows"
        )
        mend = (
            "Pass the fitted Scorecard in Python, or print its table with more digits."
            " If the table is what scores people, pass --read cuts=exact"
        )
        raise table.error(row, feature.column, problem, mend)
