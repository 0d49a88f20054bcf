"""What a run keeps of its inputs: files by their hashes, and of anything else only what was used."""

import hashlib
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import asdict

import numpy as np

from proofglass.core.commands import refuse_given
from proofglass.core.inputs import Embedded, Named, Source, parquet_bytes
from proofglass.core.tables import Table
from proofglass.core.work import Work, begin
from proofglass.raters.inputs.ratings import EXTRACT_COLUMNS
from proofglass.raters.inputs.sheet import cells_of, table_of
from proofglass.raters.inputs.study import Study


def input_name(position: int) -> str:
    return f"ratings-{position + 1}" if position else "ratings"


@contextmanager
def begin_study(
    study: Study,
    item_columns: Sequence[str] = (),
    settings: Mapping[str, object] | None = None,
    **inputs: Source | None,
) -> Iterator[Work]:
    """Open a run that records how the study was read. `item_columns` are those that its claims depend on."""
    if study.people and not (study.design.by or study.design.where or study.people.has_statuses):
        refuse_given("without --by or --where", "raters")
    if item_columns:
        study.item_table().check(item_columns)
    stored, owners = _stored(study, item_columns)
    with begin(
        {**stored, **inputs}, {"design": asdict(study.design), "sources": owners, **(settings or {})}
    ) as work:
        work.notes += study.notes
        yield work


def _stored(study: Study, item_columns: Sequence[str]) -> tuple[dict[str, Source | None], list[str] | None]:
    """Return the inputs, and the names of the ratings' sources unless the run holds an extract in their place."""
    people, described, sources = study.people, study.described, study.ratings.sources
    inputs: dict[str, Source | None] = {}
    if people and people.key:
        names = [*study.design.by, *study.design.where, *["Participant id", "Status"] * people.has_statuses]
        part = people.table.keeping([people.key, *map(people.column, names)])
        inputs["raters"] = part if part.path else _withheld(part)
    if described and described.key:
        inputs["items"] = described.table.keeping([*described.key, *item_columns], described.rows.tolist())
    if all(sources.values()):
        return ({input_name(k): path for k, path in enumerate(sources.values())} | inputs, list(sources))
    if study.design.by and people and not people.key:
        withheld = _withheld(_extract(study, item_columns))
        own = {input_name(k): path or withheld for k, path in enumerate(sources.values())}
        return (own | inputs, list(sources))
    content = parquet_bytes(_extract(study, item_columns).to_arrow())
    return ({"ratings": Embedded(".parquet", content, study.ratings.origin), **inputs}, None)


def _withheld(table: Table) -> Named:
    """Demographics are not copied into a run, where they would show the groups that are hidden."""
    return Named("a data frame", hashlib.sha256(parquet_bytes(table.to_arrow())).hexdigest())


def _extract(study: Study, item_columns: Sequence[str]) -> Table:
    ratings, people, described = study.ratings, study.people, study.described
    arrays = (ratings.items, ratings.raters, ratings.answers)
    columns = {name: cells[study.used] for name, cells in zip(EXTRACT_COLUMNS, arrays, strict=True)}
    if people and not people.key:
        for name in (*study.design.by, *study.design.where):
            columns.setdefault(name, cells_of(people.table, people.column(name))[people.rows[study.used]])
    if described and not described.key:
        position = {item: k for k, item in enumerate(study.items)}
        rows = described.rows[np.array([position[item] for item in columns["item"]])]
        for name in item_columns:
            columns.setdefault(
                name, np.array(described.table.texts(name, allow_missing=True), dtype=object)[rows]
            )
    return table_of(columns, ratings.name)
