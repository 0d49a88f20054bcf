"""Reading one case from a mapping, without the cost of a table where its cells leave no doubt."""

import math
from collections.abc import Callable, Collection, Mapping

import numpy as np
import pandas as pd

from proofglass.core.errors import InputError
from proofglass.core.tables import current_hints, read_table, reading
from proofglass.gam.inputs.cases import read_cases
from proofglass.gam.inputs.domains import find_name
from proofglass.gam.model.decision import Decision
from proofglass.gam.model.structure import Floats, Model

_NUMBERS = frozenset({int, float, np.int8, np.int16, np.int32, np.int64, np.uint8, np.float32, np.float64})
_FLAGS = frozenset({bool, np.bool_})
_LARGEST = 2.0**53
CellReader = Callable[[object], float | None]
"""Gives a cell's value, or None if it takes the reader of tables to say."""


class CaseReader:
    def __init__(self, model: Model, decision: Decision, bounded: Collection[str]) -> None:
        self._model, self._decision, self._bounded, self._hints = model, decision, bounded, current_hints()
        narrowed = {find_name(name, model.names, "--domain") for name in bounded}
        self._cells = [
            (f.column, _cell_reader(model, i, i in narrowed)) for i, f in enumerate(model.features)
        ]

    def read(self, case: "Mapping[str, object] | pd.Series") -> tuple[Floats, tuple[str, ...]]:
        """Return the case's values, as `read_cases` gives them, and its warnings."""
        if isinstance(case, pd.Series):
            case = dict(zip(case.index.tolist(), case.tolist(), strict=True))
        elif not isinstance(case, Mapping):
            problem = f"a {type(case).__name__} is not one case"
            raise InputError(
                "the case", "", problem, "Pass a dict or a Series, with a value for each feature"
            )
        values = [read(case[column]) if column in case else None for column, read in self._cells]
        if None not in values:
            return np.array(values), ()
        frame = pd.DataFrame([{str(name): value for name, value in case.items()}])
        with reading(**self._hints | {"totals": "keep"}):
            table = read_table(frame, name="the case", expect=self._model.columns)
            found = read_cases(self._model, table, bounded=self._bounded, decision=self._decision)
        return found.columns[:, 0], found.warnings


def _cell_reader(model: Model, i: int, is_narrowed: bool) -> CellReader:
    feature, domain = model.features[i], model.features[i].domain
    gap = math.nan if domain.missing and not np.isnan(model.alone(i, np.array([np.nan]))[0]) else None
    if feature.categories is not None:
        codes = np.arange(len(feature.categories), dtype=float)
        is_plain = ~np.isnan(model.alone(i, codes)) & (domain.contains(codes) | (not is_narrowed))
        labels = feature.category_numbers.tolist() if feature.matching == "number" else feature.categories
        # A blank is a category to some readers and a gap to others.
        known = {
            label: code
            for label, code, ok in zip(labels, codes.tolist(), is_plain, strict=True)
            if ok and label != ""
        }

        def category(cell: object) -> float | None:
            kind = type(cell)
            if cell is None or (kind in _NUMBERS and cell != cell):
                return gap
            if kind in _NUMBERS and feature.matching != "number":
                return known.get(str(cell)) if kind is int else None
            return known.get(cell) if isinstance(cell, str) or kind in _NUMBERS or kind in _FLAGS else None

        return category

    low, high = _plain_range(model, i, is_narrowed)
    needs_whole, marker = is_narrowed and domain.integer, feature.marker

    def number(cell: object) -> float | None:
        if cell is None or type(cell) not in _NUMBERS:
            return (
                gap
                if cell is None
                else float(bool(cell))
                if type(cell) in _FLAGS and low <= 0 and high >= 1
                else None
            )
        value = float(cell)  # type: ignore[arg-type]
        if value != value or value == marker:
            return gap
        return value if low <= value <= high and not (needs_whole and value % 1) else None

    return number


def _plain_range(model: Model, i: int, is_narrowed: bool) -> tuple[float, float]:
    """Return the numbers that all have a score and raise no doubt: the domain, and as far again beside it."""
    feature, domain = model.features[i], model.features[i].domain
    if feature.offset == "log" or feature.unnamed or feature.rounding or domain.gaps:
        return math.inf, -math.inf
    low, high = (domain.low, domain.high) if domain.values is None else model.span(i)
    if is_narrowed or model.decimal:
        is_whole = domain.values is None
        low, high = (max(low, -_LARGEST), min(high, _LARGEST)) if is_whole else (math.inf, -math.inf)
    else:
        low, high = low - (high - low), high + (high - low)
        marks = [
            cuts
            for term in model.terms_of[i]
            for cuts in getattr(term, "cuts", ())
            if len(term.features) == 1
        ]
        tried = np.concatenate([[low, high], *marks]).clip(low, high)
        if np.isnan(model.alone(i, tried)).any():
            return _plain_range(model, i, is_narrowed=True)
    return (max(low, -1), min(high, 1)) if feature.unit == "%" else (low, high)
