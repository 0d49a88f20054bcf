"""Ratings as platforms export them, brought to one long form."""

import json
import re
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa

from proofglass.core.errors import InputError, suggest
from proofglass.core.tables import Table, TableSource, fold, read_table
from proofglass.core.text import read_json
from proofglass.raters.collect.store import read_ratings

ITEM = ("item", "item_id", "Input.item", "Input.item_id", "HITId", "DataPoint_ID", "id")
RATER = ("rater", "rater_id", "WorkerId", "annotator", "Participant id", "PROLIFIC_PID")
_DEFAULT_QUESTIONS = ("rating", "Q_overall")
_BOOKKEEPING = ("id", "annotation_id", "created_at", "updated_at", "lead_time")
Record = tuple[Any, Any, str, Any, str]
"""An item, a rater, a question, an answer, and where in the file it is."""


@dataclass(frozen=True)
class Long:
    """One rating to a row. `keep` leaves out other questions and work that was not accepted."""

    table: Table
    item: str
    rater: str
    rating: str
    keep: Any
    source: Table | Path
    place: Callable[[int], str]


def column(table: Table, names: Sequence[str]) -> str | None:
    return next((table.find(name) for name in names if table.has(name)), None)


def read_long(source: TableSource, question: str | None) -> Long:
    suffixes = Path(source).suffixes if isinstance(source, str | Path) else []
    if {".sqlite", ".db"} & set(suffixes):
        return _from_records(read_ratings(Path(str(source))), question, Path(str(source)))
    if ".json" in suffixes:
        path = Path(str(source))
        return _from_records(_label_studio(read_json(path, limit=1 << 30), path), question, path)
    table = read_table(source, name="the ratings")
    item, rater = column(table, ITEM), column(table, RATER)
    if item is None:
        raise InputError(table.name, "", "no column names the item", 'Call it "item"')
    if table.has("WorkerId"):
        return _from_records(_mechanical_turk(table, item), question, table)
    if table.has("Annotator1_Response"):
        return _from_records(_prolific(table, item), question, table)
    if rater is None:
        if table.has("rating"):
            raise InputError(table.name, "", "no column names the rater", 'Call it "rater"')
        return _from_records(_wide(table, item), question, table)
    keep = np.ones(len(table), dtype=bool)
    if table.has("question") and table.has("rating"):
        codes, labels = table.categories("question")
        keep, question = codes == labels.index(_choose(labels, question, table.name)), None
    others = [
        name
        for name in table.columns
        if name not in (item, rater, *_BOOKKEEPING) and not name.startswith("rater_")
    ]
    rating = (
        table.find(question)
        if question
        else column(table, _DEFAULT_QUESTIONS) or _choose(others, None, table.name)
    )
    return Long(table, item, rater, rating, keep, table, lambda row: table.place(row, rating))


def _choose(questions: Sequence[str], wanted: str | None, source: str) -> str:
    matching = [name for name in questions if wanted is None or fold(name) == fold(wanted)]
    if len(matching) != 1:
        problem = (
            f'it has no question "{wanted}"'
            if wanted
            else "it has several questions"
            if questions
            else "it has no ratings"
        )
        raise InputError(source, "", problem, f"Choose with --question. {suggest(wanted or '', questions)}")
    return matching[0]


def _from_records(records: Iterator[Record], question: str | None, source: Table | Path) -> Long:
    name = source.name if isinstance(source, Table) else str(source)
    found = [record for record in records if record[3] not in (None, "")]
    asked = _choose(list(dict.fromkeys(record[2] for record in found)), question, name)
    items, raters, _, answers, places = zip(*(record for record in found if record[2] == asked), strict=True)
    cells = {
        key: list(map(str, values))
        for key, values in (("item", items), ("rater", raters), ("rating", answers))
    }
    table = read_table(pa.table(cells), name=name)
    return Long(table, "item", "rater", "rating", np.ones(len(table), dtype=bool), source, places.__getitem__)


def _questions(table: Table, default: str) -> list[str]:
    return table.texts("question") if table.has("question") else [default] * len(table)


def _wide(table: Table, item: str) -> Iterator[Record]:
    """A row for each item, and a column for each rater."""
    items, questions = table.texts(item), _questions(table, "rating")
    for rater in (name for name in table.columns if name not in (item, column(table, ["question"]))):
        answers = table.texts(rater, allow_missing=True)
        yield from (
            (items[k], rater, questions[k], answer, table.place(k, rater))
            for k, answer in enumerate(answers)
            if answer
        )


def _prolific(table: Table, item: str) -> Iterator[Record]:
    """A row for each item and question, and a pair of columns for each of its annotators."""
    items, questions = table.texts(item), _questions(table, "rating")
    for name in table.columns:
        if match := re.fullmatch(r"(?i)(annotator_?\d+)_response", name):
            both = zip(
                *(table.texts(part, allow_missing=True) for part in (f"{match[1]}_ID", name)), strict=True
            )
            yield from (
                (items[k], rater, questions[k], answer, table.place(k, name))
                for k, (rater, answer) in enumerate(both)
            )


def _mechanical_turk(table: Table, item: str) -> Iterator[Record]:
    items, workers = table.texts(item), table.texts("WorkerId")
    statuses = table.texts("AssignmentStatus") if table.has("AssignmentStatus") else [""] * len(table)
    for name in (name for name in table.columns if name.startswith("Answer.")):
        for k, cell in enumerate(table.texts(name, allow_missing=True)):
            question, _, option = name.removeprefix("Answer.").partition(".")
            answers: dict[str, Any] = {
                question: {option: fold(cell) == "true"}
                if fold(cell) in ("true", "false") and option
                else cell
            }
            if question == "taskAnswers" and cell:
                try:
                    answers = dict(json.loads(cell)[0])
                except (ValueError, LookupError, TypeError, RecursionError):
                    raise table.error(
                        k, name, "this is not a form's answers", "Download the batch again"
                    ) from None
            for question, answer in answers.items() if fold(statuses[k]) != "rejected" else ():
                # Radio buttons come as true or false for each option, and a classifier's choice as a label.
                chosen = (
                    [answer.get("label") if key == "label" else key for key in answer if answer[key]]
                    if isinstance(answer, dict)
                    else [answer]
                )
                yield from ((items[k], workers[k], question, value, table.place(k, name)) for value in chosen)


def _label_studio(tasks: Any, path: Path) -> Iterator[Record]:
    """Only submitted annotations count: not skips, drafts or a model's predictions."""
    for number, task in enumerate(tasks if isinstance(tasks, list) else [tasks], 1):
        try:
            if "annotations" not in task:
                item, rater = (
                    task[next((key for key in keys if key in task), keys[0])] for keys in (ITEM, RATER)
                )
                fields = {
                    key: value for key, value in task.items() if key not in (*ITEM, *RATER, *_BOOKKEEPING)
                }
                yield from (
                    (item, rater, key, _single(value), f"record {number}") for key, value in fields.items()
                )
                continue
            item = task.get("data", {}).get("item", task.get("id", number))
            for annotation in (
                a for a in task["annotations"] if not (a.get("was_cancelled") or a.get("skipped"))
            ):
                rater = annotation["completed_by"]
                for result in annotation["result"]:
                    for kind in {"choices", "rating", "number"} & result.get("value", {}).keys():
                        answer, who = (
                            _single(result["value"][kind]),
                            rater["id"] if isinstance(rater, dict) else rater,
                        )
                        yield item, who, str(result["from_name"]), answer, f"task {number}"
        except (TypeError, LookupError, AttributeError):
            raise InputError(
                path, f"task {number}", "this is not a Label Studio export", "Export the project as JSON"
            ) from None


def _single(value: Any) -> Any:
    if isinstance(value, list):
        value = value[0] if len(value) == 1 else " + ".join(sorted(map(str, value)))
    return value.get("rating", str(value)) if isinstance(value, dict) else value
