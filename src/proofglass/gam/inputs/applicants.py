"""The applicants that a case is compared with: for its reason codes, and for how far a change is."""

from dataclasses import replace
from pathlib import Path

import numpy as np

from proofglass.core.errors import InputError
from proofglass.core.tables import TableSource, read_table
from proofglass.gam.inputs.cases import read_cases
from proofglass.gam.inputs.question import RowQuestion, embedded
from proofglass.gam.model.background import has_background, with_background
from proofglass.gam.model.decision import Decision
from proofglass.gam.model.segments import bands, roundest, segments
from proofglass.gam.model.spreads import spreads_of
from proofglass.gam.model.structure import Binned, Floats, Model

BARELY = 0.1
"""The share of those who passed, nearest to the cut-off, that count as having barely passed."""
FEWEST_FOR_SPREADS = 30
_EVEN_ROWS = 2520


def is_population(question: RowQuestion, fewest: int = 1) -> bool:
    """Whether the table can stand for all applicants. One that holds a single outcome was picked by that."""
    if len(question.table) < fewest:
        return False
    decision = question.decision
    outcomes = decision.outcomes(question.model.total(question.all_columns()), decision.bar)
    if decision.adverse is not None:
        return bool((outcomes != decision.adverse).any())
    return decision.kind == "tolerance" or bool(np.ptp(outcomes))


def with_reference(
    question: RowQuestion, reference: str, background: TableSource | None, origin: Path | None, is_known: bool
) -> RowQuestion:
    """Return the question with the applicants that codes are ranked against as its model's background."""
    if reference == "average":
        return (
            question.against(background, origin)
            if is_known
            else replace(question, model=evenly(question.model))
        )
    if background is None:
        question, columns, name = question.with_all_rows(), question.all_columns(), question.table.name
    else:
        table = read_table(background, name="the background", expect=question.model.columns)
        question = replace(
            question, inputs={**question.inputs, "background": table.keeping(question.model.columns)}
        )
        columns, name = read_cases(question.model, table).columns, table.name
    return replace(question, model=barely_passed(question.model, question.decision, columns, name))


def knows_applicants(question: RowQuestion, reference: str, background: TableSource | None) -> bool:
    return (
        background is not None
        or reference != "average"
        or has_background(question.model)
        or is_population(question)
    )


def barely_passed(model: Model, decision: Decision, columns: Floats, name: str) -> Model:
    """Return the model with the rows that passed by the least as its background, and all that tie with the last."""
    assert decision.adverse is not None
    totals = model.total(columns)
    passed = np.flatnonzero(decision.outcomes(totals, decision.bar) != decision.adverse)
    if not len(passed):
        mend = "Pass a table of all applicants as --background, or use --reference average"
        raise InputError(name, "", "no row of it passes, so there is none to compare with", mend)
    leads = -np.min([side.weigh(totals[passed]) for side in decision.sides(decision.adverse)], axis=0)
    last = np.sort(leads)[int(np.ceil(BARELY * len(passed) - 1e-9)) - 1]
    return with_background(model, columns[:, passed[leads <= last + 1e-12 * np.abs(leads).max()]])


def evenly(model: Model) -> Model:
    """Return the model with a background in which each feature's values, or bands, are about equally common."""
    generator, columns = np.random.default_rng(0), []
    for i, feature in enumerate(model.features):
        domain = feature.domain
        if domain.values is not None:
            values = np.array(domain.values or domain.extras, dtype=float)
        elif all(isinstance(term, Binned) for term in model.terms_of[i]):
            values = bands(model, i) if domain.is_open else roundest(segments(model, i))
        else:
            values = np.linspace(domain.low, domain.high, _EVEN_ROWS)
        columns.append(generator.permutation(values[np.arange(_EVEN_ROWS) * len(values) // _EVEN_ROWS]))
    return with_background(model, np.array(columns))


def with_spreads(
    question: RowQuestion, background: TableSource | None, origin: Path | None, from_table: bool
) -> RowQuestion:
    """Return the question with the spreads of this table, or of its own. Of a frame, only they are stored."""
    model, inputs = question.model, dict(question.inputs)
    if background is not None:
        table = read_table(background, name="the background", expect=model.columns)
        model = replace(model, spreads=spreads_of(model, read_cases(model, table).columns))
    elif from_table and model.spreads is None:
        table, model = question.table, replace(model, spreads=spreads_of(model, question.all_columns()))
    else:
        return question
    if background is not None and table.path is not None:
        inputs["background"] = table.keeping(model.columns)
    elif table.path is None and (background is not None or question.as_read["rows"] is not None):
        inputs["model"] = embedded(model, origin)
    return replace(question, model=model, inputs=inputs)


def needs_the_table(question: RowQuestion, background: TableSource | None) -> bool:
    """Whether the spreads must come from the table, since nothing else tells of the applicants."""
    is_known = background is not None or question.model.spreads is not None or has_background(question.model)
    return not is_known and is_population(question, FEWEST_FOR_SPREADS)
