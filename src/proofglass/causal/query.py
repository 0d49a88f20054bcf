"""The inputs of `causal ask`, read. The checker reads them the same way."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from proofglass.causal.closed_form import Belief
from proofglass.causal.concepts import read_setting
from proofglass.causal.images import look, read_images
from proofglass.causal.model import Model
from proofglass.core.errors import InputError
from proofglass.core.tables import Table


@dataclass(frozen=True)
class Query:
    setting: dict[str, float]
    label: int
    rows: Any
    belief: Belief


def read_query(
    model: Model,
    table: Table,
    images: Path | None,
    setting: Mapping[str, object],
    label: object,
    rows: Sequence[int] | None,
) -> Query:
    codes = read_setting(model.graph, model.concepts, setting)
    index = len(model.target.levels or ()) - 1 if label is None else int(model.target.code(label, "--label"))
    if rows is not None and (not len(rows) or min(rows) < 0 or max(rows) >= len(table)):
        raise InputError(
            "--rows", "", f"{table.name} has the rows 0 to {len(table) - 1}", "Choose among them"
        )
    chosen = np.arange(len(table)) if rows is None else np.unique(rows)
    if images is not None:
        if model.extractor is None:
            raise InputError(
                "--images", "", "this model has no extractor", "Fit it with --images, or give concepts"
            )
        pictures = read_images(images, table)
        weights = look(model.extractor, [pictures[row] for row in chosen.tolist()])
        return Query(
            codes, index, chosen, Belief(model.names, np.array(model.extractor.combinations), weights)
        )
    # Concepts that the model does not read still narrow the bounds, if the table has them all.
    names = model.names if all(map(table.has, model.names)) else model.classifiers[0].features
    columns = [model.concepts[k].read(table)[chosen] for k in model.positions(names)]
    return Query(
        codes, index, chosen, Belief.observed(names, np.reshape(columns, (len(names), len(chosen))).T)
    )
