"""Exports of annotation tools that nest the answers in each item: Label Studio, Argilla and early doccano."""

import json
import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace

import numpy as np

from proofglass.core.errors import InputError, shown, suggest
from proofglass.core.names import fold
from proofglass.core.tables import Table
from proofglass.raters.inputs import headers
from proofglass.raters.inputs.cells import NotARatingError, parse
from proofglass.raters.inputs.sheet import (
    Answer,
    File,
    Sheet,
    cells_of,
    gather,
    numbered,
    refuse_twin,
    table_of,
)
from proofglass.raters.options import names_in

_RATED = ("choices", "rating", "number", "taxonomy", "selected")
_SUBMITTED = {"submitted": True, "draft": False, "discarded": False}
_FLAT = ".responses"
_RESPONSES = re.compile(r"""(?s)[\[{](?=.*["']values?["']:)(?=.*["']user_id["']:)""")


def _nested(table: Table, name: str) -> list[object]:
    """Return a column's lists and objects, which a CSV file holds as text."""
    refuse_twin(table, name)
    cells = table.values(name)
    for row, cell in enumerate(cells):
        try:
            cells[row] = parse(cell) or None
        except NotARatingError as error:
            raise table.error(row, name, f"{shown(cell)} {error}", "Export it again") from None
    return cells


def _id(value: object) -> str:
    if isinstance(value, float) and value.is_integer():
        return str(int(value))
    return str(value).strip() if isinstance(value, str | int) else ""


def _with_fields(table: Table, nests: Sequence[str], without: Sequence[str]) -> Table:
    """Return the table with a column for each key of the objects in `nests`, which describe the item."""
    columns = {name: cells_of(table, name) for name in table.columns if name not in (*nests, *without)}
    fields: dict[str, list[str]] = {}
    for nest in filter(table.has, nests):
        for row, cell in enumerate(_nested(table, nest)):
            for key, value in cell.items() if isinstance(cell, dict) else ():
                text = (
                    value
                    if isinstance(value, str)
                    else ""
                    if value is None
                    else json.dumps(value, default=str)
                )
                fields.setdefault(fold(key), [""] * len(table))[row] = text
    taken = set(map(fold, columns))
    own = {key: cells for key, cells in fields.items() if key and key not in taken}
    return replace(table_of({**columns, **own} or {"id": numbered(len(table))}, table.name), path=table.path)


def _items(file: File, about: Table, names: Sequence[str]) -> np.ndarray:
    if file.design.item_column:
        return cells_of(about, *names_in(file.design.item_column, about.columns))
    ids = (cells_of(about, name) for name in names if about.has(name))
    return next((own for own in ids if any(own)), numbered(len(about)))


def annotations_column(table: Table) -> str | None:
    name = headers.column(table, ["annotations", "completions"])
    return name if name and any(cell.startswith("[{") for cell in cells_of(table, name)) else None


def read_annotations(file: File, name: str) -> Sheet:
    """Only submitted annotations count: not skips, drafts or a model's predictions."""
    table = file.table
    answers = [
        Answer(row, None, *answer)
        for row, annotations in enumerate(_nested(table, name))
        for annotation in _list(table, row, annotations)
        for answer in _annotation(table, row, annotation)
    ]
    about = _with_fields(table, ["data", "meta"], [name, "predictions", "drafts"])
    return gather(file, _items(file, about, ["item", "id"]), answers, about=about)


def _not_an_export(table: Table, row: int) -> InputError:
    return table.error(row, None, "the answers are not laid out as the tool writes them", "Export them again")


def _list(table: Table, row: int, value: object) -> list[object]:
    if not isinstance(value, list | None):
        raise _not_an_export(table, row)
    return value or []


def _annotation(table: Table, row: int, annotation: object) -> Iterator[tuple[str, str, object]]:
    if not isinstance(annotation, dict):
        raise _not_an_export(table, row)
    match annotation:
        case {"was_cancelled": True} | {"skipped": True} | {"last_action": "rejected"}:
            return
        case {"completed_by": who, "result": results}:
            if "was_cancelled" not in annotation:
                headers.refuse_misspelt(table.name, table.place(row), annotation, ["was_cancelled"])
            rater = _id(who.get("id") if isinstance(who, dict) else who)
            for result in _list(table, row, results):
                yield from ((rater, question, value) for question, value in _result(table, row, result))
        case {"user": who, "label": label} if "start_offset" not in annotation:
            yield _id(who), "label", label
        case _:
            raise _not_an_export(table, row)


def _result(table: Table, row: int, result: object) -> Iterator[tuple[str, object]]:
    if not isinstance(result, dict):
        raise _not_an_export(table, row)
    match result:
        case {"from_name": question, "value": dict() as value}:
            if kind := next((kind for kind in _RATED if kind in value), None):
                yield str(question), {kind: value[kind]}
            elif result.get("type") in _RATED:
                raise _not_an_export(table, row)
        case {"type": "relation"}:
            return
        case _:
            raise _not_an_export(table, row)


def argilla_columns(table: Table) -> list[str]:
    """Return the columns that hold Argilla's responses, if any do."""
    flat = [name for name in table.columns if _FLAT in fold(name)]
    if flat or headers.column(table, headers.RATER) or headers.rater_ids(table.columns):
        return flat
    texts = (name for name in table.columns if not table.looks_numeric(name))
    return [name for name in texts if any(map(_RESPONSES.match, set(cells_of(table, name))))]


def read_argilla(file: File, names: Sequence[str]) -> Sheet:
    table = file.table
    responses = _flat_responses(table, names) if _FLAT in fold(names[0]) else _nested_responses(table, names)
    answers, unsubmitted = [], 0
    for row, name, question, response in responses:
        status = fold(str(response.get("status") or "submitted"))
        if "status" not in response:
            headers.refuse_misspelt(table.name, table.place(row, name), response, ["status"])
        if status not in _SUBMITTED:
            raise table.error(row, name, f"{shown(status)} is not a status", suggest(status, _SUBMITTED))
        if "value" not in response:
            raise _not_an_export(table, row)
        if _SUBMITTED[status]:
            answers.append(Answer(row, name, _id(response.get("user_id")), question, response["value"]))
        unsubmitted += not _SUBMITTED[status]
    if unsubmitted:
        file.notes.append(f"Responses that are drafts or discarded were left out ({unsubmitted:,}).")
    about = _with_fields(table, ["fields", "metadata"], names)
    return gather(file, _items(file, about, ["item", "external_id", "id"]), answers, about=about)


Response = tuple[int, str, str, Mapping[str, object]]
"""A row, a column, a question, and the `user_id`, `value` and perhaps `status` of one response."""


def _flat_responses(table: Table, names: Sequence[str]) -> Iterator[Response]:
    """Version 2 has three columns of lists for each question."""
    for question in dict.fromkeys(name[: name.lower().rindex(_FLAT)] for name in names):
        name = question + _FLAT
        keys = {"value": name, "user_id": f"{name}.users"}
        headers.refuse_misspelt(table.name, "header", table.columns, [f"{name}.status"])
        if table.has(f"{name}.status"):
            keys["status"] = f"{name}.status"
        for row, cells in enumerate(zip(*(_nested(table, own) for own in keys.values()), strict=True)):
            lists = [_list(table, row, cell) for cell in cells]
            if len(set(map(len, lists))) > 1:
                raise table.error(
                    row, name, "the responses and their users differ in number", "Export it again"
                )
            yield from (
                (row, name, question, dict(zip(keys, own, strict=True))) for own in zip(*lists, strict=True)
            )


def _nested_responses(table: Table, names: Sequence[str]) -> Iterator[Response]:
    for name in names:
        for row, cell in enumerate(_nested(table, name)):
            # Version 2 lists the responses under each question. Version 1 has a column for each.
            for question, responses in cell.items() if isinstance(cell, dict) else [(name, cell)]:
                for response in _list(table, row, responses):
                    if not isinstance(response, dict):
                        raise _not_an_export(table, row)
                    if isinstance(values := response.get("values"), dict):
                        yield from (
                            (row, name, key, {**response, "value": own}) for key, own in values.items()
                        )
                    else:
                        yield row, name, question, response
