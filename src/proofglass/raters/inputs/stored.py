"""What a run keeps of its inputs: files by their hashes, and of anything else only what was used."""

import hashlib
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import asdict

import numpy as np
import pyarrow as pa

from proofglass.core.commands import refuse_given
from proofglass.core.inputs import Embedded, Named, Source, parquet_bytes
from proofglass.core.tables import Table
from proofglass.core.work import Work, begin
from proofglass.raters.inputs.ratings import EXTRACT_COLUMNS
from proofglass.raters.inputs.roster import Roster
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


@contextmanager
def begin_questions(studies: Mapping[str | None, Study], item_columns: Sequence[str]) -> Iterator[Work]:
    """Open a run of a lone question, which is under None, or of all the questions of a collection."""
    first, settings, inputs = next(iter(studies.values())), dict[str, object](), dict[str, Source | None]()
    if None not in studies:
        settings = {"design": asdict(first.design) | {"question": None}, "questions": list(studies)}
        scales = {
            question: {"scale": own.design.scale, "harmful": own.design.harmful}
            for question, own in studies.items()
            if (own.design.scale, own.design.harmful) != (first.design.scale, first.design.harmful)
        }
        settings |= {"other_scales": scales} if scales else {}
        extracts = {question: _extract(own, item_columns).to_arrow() for question, own in studies.items()}
        ratings = [
            own.append_column("question", pa.repeat(question, len(own))) for question, own in extracts.items()
        ]
        inputs["ratings"] = Embedded(
            ".parquet", parquet_bytes(pa.concat_tables(ratings)), first.ratings.origin
        )
        if (described := first.described) and described.key:
            for own in studies.values():
                own.item_table().check(item_columns)
            rows = [row for own in studies.values() for row in own.item_table().rows.tolist()]
            inputs["items"] = described.table.keeping([*described.key, *item_columns], rows)
    with begin_study(first, item_columns, settings, **inputs) as work:
        work.notes += [note for own in studies.values() for note in own.notes]
        yield work


def roster_inputs(study: Study, roster: Roster) -> dict[str, Source | None]:
    """What people saw without rating it, and the items that nobody rated, are in no extract of the ratings."""
    unrated = pa.table({"item": roster.items[len(study.items) :]})
    passed = pa.table(
        {"rater": [rater for rater, _ in roster.passed], "item": [item for _, item in roster.passed]}
    )
    return {
        "roster": None if roster.table is None else _demographics(roster.table),
        "passed": Embedded(".parquet", parquet_bytes(passed)) if roster.passed else None,
        "unrated": Embedded(".parquet", parquet_bytes(unrated)) if len(unrated) else None,
    }


def _stored(study: Study, item_columns: Sequence[str]) -> tuple[dict[str, Source | None], list[str] | None]:
    """Return the inputs, and the names of the ratings' sources unless the run holds an extract in their place."""
    people, described, sources = study.people, study.described, study.ratings.sources
    inputs: dict[str, Source | None] = {}
    if people and people.key:
        names = [*study.design.by, *study.design.where, *["Participant id", "Status"] * people.has_statuses]
        part = people.table.keeping([people.key, *map(people.column, names)])
        inputs["raters"] = _demographics(part)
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


def _demographics(table: Table) -> Source:
    return table if table.path else _withheld(table)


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
