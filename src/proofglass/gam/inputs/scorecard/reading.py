"""From a scorecard's lines to its model."""

import numpy as np

from proofglass.gam.inputs.scorecard import bands, categories
from proofglass.gam.inputs.scorecard.layout import read_card
from proofglass.gam.inputs.scorecard.libraries import as_table
from proofglass.gam.model.structure import Model, TableTerm
from proofglass.gam.model.validation import validate
from proofglass.gam.options import CardSource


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
