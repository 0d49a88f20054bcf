"""A scorecard's model, from its table or from what a library holds in memory."""

import itertools
from collections.abc import Mapping
from typing import TYPE_CHECKING

import numpy as np
import pandas as pd

from proofglass.core.tables import TableSource
from proofglass.gam.inputs.scorecard import bands, categories
from proofglass.gam.inputs.scorecard.layout import read_card
from proofglass.gam.model.structure import Model, TableTerm
from proofglass.gam.model.validation import validate
from proofglass.gam.options import CardSource

if TYPE_CHECKING:
    import optbinning


def is_card(source: object) -> bool:
    frames = isinstance(source, Mapping) and all(isinstance(part, pd.DataFrame) for part in source.values())
    return (frames and bool(source)) or hasattr(source, "binning_process_") or hasattr(source, "columns")


def as_table(source: CardSource) -> TableSource:
    if hasattr(source, "binning_process_"):
        source = _from_optbinning(source)
    elif isinstance(source, Mapping):
        source = pd.concat(source.values())
    # optbinning keeps a bin's categories in an array, whose printed form may leave some out.
    return source.map(_plain) if isinstance(source, pd.DataFrame) else source


def _plain(cell: object) -> object:
    return cell.tolist() if hasattr(cell, "tolist") else cell


def _from_optbinning(fitted: "optbinning.Scorecard") -> pd.DataFrame:
    """Add what its own table leaves out: the intercept, the special codes and every digit of the cuts."""
    lines: list[tuple[str, object, float]] = [("base", "", float(np.ravel(fitted.intercept_)[0]))]
    for name, part in fitted.table().groupby("Variable", sort=False):
        binning = fitted.binning_process_.get_binned_variable(name)
        given = binning.special_codes
        groups = list(given.values()) if isinstance(given, dict) else [[] if given is None else given]
        cells: list[object] = list(part.Bin)[: -len(groups) - 1]
        if binning.dtype == "numerical":
            cuts = [-np.inf, *map(float, binning.splits), np.inf]
            cells = [f"[{low:.17e}, {high:.17e})" for low, high in itertools.pairwise(cuts)]
        cells += [f"special: {np.ravel(codes).tolist()}" if np.size(codes) else None for codes in groups]
        cells.append("missing")
        lines += [(name, cell, p) for cell, p in zip(cells, part.Points, strict=True) if cell is not None]
    return pd.DataFrame(lines, columns=["variable", "bin", "points"])


def read_scorecard(source: CardSource) -> Model:
    """Return the model of a table, of scorecardpy's card or of optbinning's fitted `Scorecard`."""
    card = read_card(as_table(source))
    features, terms = [], []
    for i, name in enumerate(card.lines):
        feature, cuts, scores = (bands.read if bands.is_numeric(card, name) else categories.read)(card, name)
        features.append(feature)
        terms.append(TableTerm(features=(i,), cuts=(cuts,), scores=scores))
    model = Model(
        kind="scorecard",
        features=tuple(features),
        terms=tuple(terms),
        intercept=np.array([card.base], float),
        link="identity",
        decimal=True,
    )
    return validate(model, card.table.name, "Mend the scorecard")
