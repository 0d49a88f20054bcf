"""From a user's table to the columns that a model reads."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass, replace

import numpy as np

from proofglass.core.errors import InputError, shown
from proofglass.core.tables import Table
from proofglass.gam.inputs.cells import cell_at, read_column, require_unit
from proofglass.gam.inputs.domains import find_name
from proofglass.gam.inputs.scorecard.doubts import settle
from proofglass.gam.model.decision import Decision
from proofglass.gam.model.domains import describe
from proofglass.gam.model.structure import (
    LARGEST_WEIGHT,
    UNSEEN,
    Feature,
    Floats,
    Ints,
    Model,
    NetworkTerm,
    TableTerm,
    differs,
)


@dataclass(frozen=True, kw_only=True)
class CaseRows:
    """The rows that a question is asked of."""

    columns: Floats
    rows: Ints
    """Their positions in the table, from 0."""
    warnings: tuple[str, ...]


def read_cases(
    model: Model,
    table: Table,
    *,
    rows: Sequence[int] | None = None,
    bounded: Collection[str] = (),
    decision: Decision | None = None,
) -> CaseRows:
    """Encode a table for a model. The features named in `bounded` must lie in their domains.

    Where the `decision`, or without one any score, hangs on how strictly categories are matched, the user must choose.
    """
    positions = _positions(table, rows)
    columns = np.empty((len(model.features), len(positions)))
    tolerant: dict[int, Floats] = {}
    for i, feature in enumerate(model.features):
        read = read_column(feature, table, slice(None) if rows is None else positions)
        columns[i] = read.exact
        if read.loose is not read.exact:
            # A cell that the source would refuse has only the tolerant reading.
            refused, hopeless = np.isnan(model.alone(i, read.exact)), np.isnan(model.alone(i, read.loose))
            if feature.matching == "strict" and (misread := refused & ~hopeless).any():
                case = int(misread.argmax())
                readings = (read.exact[case], read.loose[case])
                raise _two_readings(feature, table, int(positions[case]), readings, "The first has no score")
            columns[i] = np.where(refused, read.loose, read.exact)
            tolerant[i] = np.where(hopeless, columns[i], read.loose)
        ends = model.span(i)
        if feature.domain.is_open:
            ends = (min(ends[0], 0), max(ends[1], 1 if feature.unit == "%" else 0))
        require_unit(feature, table, columns[i], ends, positions)
    for name in bounded:
        i = find_name(name, model.names, "--domain")
        feature = model.features[i]
        if (outside := ~feature.domain.contains(columns[i])).any():
            row = int(positions[outside.argmax()])
            problem = f"{shown(cell_at(table, feature, row))} is outside the domain ({describe(feature)})"
            raise table.error(row, feature.column, problem, "Widen the domain, or leave the row out")
    if model.kind == "scorecard":
        columns = settle(model, table, positions, columns, decision)
    _require_scores(model, table, columns, positions)
    if tolerant:
        _require_one_decision(model, decision, table, positions, columns, tolerant)
    warnings = []
    for feature, values in zip(model.features, columns, strict=True):
        warnings += _warnings(feature, values, table, positions)
    return CaseRows(columns=columns, rows=positions, warnings=tuple(warnings))


def _warnings(feature: Feature, values: Floats, table: Table, positions: Ints) -> list[str]:
    warnings = []
    if count := int((strange := values == UNSEEN).sum()):
        row = int(positions[strange.argmax()])
        warnings.append(
            f'"{feature.name}" has a category that the model lacks in {count:,} of {len(positions):,} rows, first'
            f" {shown(cell_at(table, feature, row))} at {table.place(row)}. The model scores it as unseen."
        )
    if not feature.domain.missing and (count := int((absent := np.isnan(values)).sum())):
        place = table.place(int(positions[absent.argmax()]))
        warnings.append(
            f'"{feature.name}" is missing in {count:,} rows, first at {place}, but not in its domain.'
        )
    return warnings


def _positions(table: Table, rows: Sequence[int] | None) -> Ints:
    if not len(table):
        raise InputError(table.name, "", "it has no rows", "Add the cases under the header")
    if rows is None:
        return np.arange(len(table))
    if not len(rows) or min(rows) < 0 or max(rows) >= len(table):
        raise InputError(
            "--rows", "", f"{table.name} has the rows 0 to {len(table) - 1}", "Choose among them"
        )
    return np.unique(np.asarray(rows, dtype=np.int64))


def _require_scores(model: Model, table: Table, columns: Floats, positions: Ints) -> None:
    """Refuse a value that the model cannot score, such as a missing one for most splines."""
    for term in model.terms:
        if term is model.trees or (isinstance(term, TableTerm) and not np.isnan(term.scores).any()):
            continue
        with np.errstate(all="ignore"):
            undefined = ~(np.abs(term.evaluate(columns)) < LARGEST_WEIGHT).all(axis=1)
        if undefined.any():
            case = int(undefined.argmax())
            culprit = term.features[0]
            if isinstance(term, NetworkTerm):
                culprit = term.features[int(np.abs(columns[list(term.features), case]).argmax())]
            feature, row = model.features[culprit], int(positions[case])
            cell = cell_at(table, feature, row)
            problem = f"the model has no score for {shown(cell) if cell else 'a missing value'}"
            if np.isnan(columns[culprit, case]):
                # An import takes its domain from the very rows that it is reading.
                feature = replace(feature, domain=replace(feature.domain, missing=False))
            raise table.error(row, feature.column, problem, f"Use {describe(feature)}, or leave the row out")


def _require_one_decision(
    model: Model,
    decision: Decision | None,
    table: Table,
    positions: Ints,
    exact: Floats,
    tolerant: dict[int, Floats],
) -> None:
    moved = {i: differs(values, exact[i]) for i, values in tolerant.items()}
    cases = np.flatnonzero(np.any(list(moved.values()), axis=0))
    loose = np.stack([tolerant.get(i, values)[cases] for i, values in enumerate(exact)])
    first, second = model.total(exact[:, cases]), model.total(loose)
    if decision is None or decision.kind == "tolerance":
        at_odds = np.abs(first - second).max(axis=1) > (decision.bar if decision else 0)
    else:
        at_odds = decision.outcomes(first, decision.bar) != decision.outcomes(second, decision.bar)
    if not at_odds.any():
        return
    case = cases[at_odds.argmax()]
    i = next(i for i in moved if moved[i][case])
    verb = "decide" if decision else "score"
    effect = f"The two readings {verb} {at_odds.sum():,} of {len(positions):,} rows differently"
    raise _two_readings(
        model.features[i], table, int(positions[case]), (exact[i, case], tolerant[i][case]), effect
    )


def _two_readings(
    feature: Feature, table: Table, row: int, values: tuple[float, float], effect: str
) -> InputError:
    exact, loose = (_meaning(feature, value) for value in values)
    cell = shown(cell_at(table, feature, row))
    problem = f"{cell} is {exact} to the library that the model comes from, but may mean {loose}. {effect}"
    mend = "Pass --read categories=exact for the first, or --read categories=loose for the second"
    return table.error(row, feature.column, problem, mend)


def _meaning(feature: Feature, value: float) -> str:
    if np.isnan(value):
        return "a missing value"
    return "an unseen category" if value == UNSEEN else f"the category {shown(feature.show(value))}"
