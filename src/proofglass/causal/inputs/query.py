"""The inputs of `causal ask`, read."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from proofglass.causal.inputs.concepts import read_setting
from proofglass.causal.inputs.images import image_columns, look, read_images
from proofglass.causal.model.closed_form import Belief
from proofglass.causal.model.concepts import Concept, Floats, Wholes
from proofglass.causal.model.evidence import Columns
from proofglass.causal.model.graph import reached
from proofglass.causal.model.stored import CausalModel
from proofglass.core.errors import InputError
from proofglass.core.tables import Table

_ANSWERS = ("row", "factual", "counterfactual", "low", "high", "support", "status")


@dataclass(frozen=True)
class Query:
    typed: dict[str, str]
    setting: dict[str, float]
    """The code of each value that was typed."""
    label: int
    rows: Wholes
    belief: Belief
    columns: list[str]
    """Those of the table that were read."""
    gaps: list[str]
    """The concepts that some of the rows leave empty."""

    def needed(self, table: Table, id: str | None) -> Table:
        """Return what a run keeps of the table. Where no column is read, a blank one still counts the rows."""
        if self.columns or id:
            return table.keeping([*self.columns, id], self.rows)
        return table.keeping(table.columns[:1], [])


def choose_rows(table: Table, rows: Sequence[int] | None) -> Wholes:
    if rows is not None and (not len(rows) or min(rows) < 0 or max(rows) >= len(table)):
        raise InputError(
            "--rows", "", f"{table.name} has the rows 0 to {len(table) - 1}", "Choose among them"
        )
    return np.arange(len(table)) if rows is None else np.unique(rows)


def keys(table: Table, rows: Wholes, id: str | None) -> Columns:
    """Return the first columns of the answers: the rows' numbers, and their ids as they were written."""
    if id is None:
        return {"row": rows}
    ids = np.array(table.texts(id, allow_missing=True), dtype=object)[rows]
    return {"row": rows, "id" if id in _ANSWERS else id: ids}


def read_query(
    model: CausalModel,
    table: Table,
    images: Path | None,
    setting: Mapping[str, object],
    label: object,
    rows: Sequence[int] | None,
) -> Query:
    codes = read_setting(model.graph, model.concepts, setting)
    typed = dict(zip(codes, map(str, setting.values()), strict=True))
    index = len(model.classes) - 1 if label is None else int(model.target.code(label, "--label"))
    chosen = choose_rows(table, rows)
    if images is not None:
        if model.extractor is None:
            raise InputError(
                "--images", "", "this model has no extractor", "Fit it with --images, or give concepts"
            )
        weights = look(model.extractor, read_images(images, table, chosen))
        belief = Belief(model.names, np.array(model.extractor.combinations), weights)
        return Query(
            typed, codes, index, chosen, belief, image_columns(images, table) if images.is_dir() else [], []
        )
    names = model.classifiers[0].features
    # Concepts that the model does not read still narrow the bounds, if the table has them all.
    affected = reached(model.graph.possible_children, codes).keys() - codes.keys()
    if not affected.isdisjoint(names) and all(map(table.has, model.names)):
        names = model.names
    columns = [concept.read(table, chosen) for concept in model.named(names)]
    belief = Belief.observed(names, np.reshape(columns, (len(names), len(chosen))).T)
    return Query(typed, codes, index, chosen, belief, names, gaps_in(model.named(names), columns))


def gaps_in(concepts: Iterable[Concept], columns: Iterable[Floats]) -> list[str]:
    return [c.name for c, column in zip(concepts, columns, strict=True) if c.is_empty(column).any()]
