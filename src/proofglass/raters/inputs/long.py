"""Tables with a row for each rating: plain ones, DICES, DIVE, and the flat exports of annotation tools."""

from collections.abc import Sequence

import numpy as np

from proofglass.core.errors import refuse_unused, shown
from proofglass.core.tables import Table
from proofglass.raters.inputs import headers
from proofglass.raters.inputs.columns import Candidate
from proofglass.raters.inputs.sheet import (
    File,
    Sheet,
    cells_of,
    choose,
    flagged,
    refuse_twin,
    texts_by_item,
    unclear_question,
)

_USUAL_QUESTIONS = ("Q_overall", "how_harmful_to_you")
_QUESTION_COLUMNS = ("Task_Question", "question", "question_id", "criterion", "dimension", "aspect")
_LEFT_OUT = {
    "is_attention_check_image": "attention checks",
    "is_attention_check": "attention checks",
    "rater_was_filtered_out": "by raters who were filtered out",
}
_TRUTH = dict.fromkeys(["1", "true", "yes"], True) | dict.fromkeys(
    ["0", "false", "no", "", "na", "nan"], False
)
_ARGILLA = {"validated": False, "default": False, "edited": True, "discarded": True}


def read_long(file: File, item: Sequence[str], rater: str | None) -> Sheet:
    """Without a column of raters, the file is its owner's."""
    table = file.table
    refuse_unused(
        "on a table with a row for each rating; --question names its column", columns=file.design.columns
    )
    items = cells_of(table, *item)
    raters = np.full(len(table), file.owner, dtype=object) if rater is None else cells_of(table, rater)
    asking = None if table.has(file.design.question or "") else question_column(file, item, items)
    keep, question = asked(file, asking)
    keep &= _counting(file)
    others = [name for name in table.columns if name not in (*item, rater, asking)]
    if file.design.question and asking is None:
        rating = choose(file, others)
    else:
        rating = _rating_column(file, others, items[keep], raters[keep], keep)
    refuse_twin(table, rating)
    answers = cells_of(table, rating)
    rows = np.flatnonzero(keep & (answers != ""))
    return Sheet(
        table=table,
        rows=rows,
        columns=np.broadcast_to(np.array(rating, dtype=object), len(rows)),
        items=items[rows],
        raters=raters[rows],
        answers=answers[rows],
        question=question or ("" if _names_no_question(rating, file.owner) else rating),
        about=table.keeping(name for name in table.columns if name != rating),
        texts=texts_by_item(file, table, items),
        from_a_form=table.has("annotation_id") or table.has("annotation_agent") or _is_doccano(table),
        plain=[*item, rater, rating] == ["item", "rater", "rating"],
    )


def _names_no_question(name: str, owner: str | None) -> bool:
    """Whether a column is called `label`, or in Ann's file `ann` or `label_ann`."""
    rest = " ".join(word for word in headers.words(name) if word not in headers.words(owner or ""))
    return not rest or headers.names_a_rating(name) or headers.names_a_rating(rest)


def question_column(file: File, item: Sequence[str], items: np.ndarray) -> str | None:
    """Return the column that says which question a row answers. One that is part of the item does not."""
    table = file.table
    headers.refuse_misspelt(table.name, "header", table.columns, _QUESTION_COLUMNS[:1])
    for name in (table.find(name) for name in _QUESTION_COLUMNS if table.has(name)):
        if name in item or file.design.question == "":
            continue
        codes, labels = table.categories(name)
        distinct = len(set(items))
        if len(set(zip(items, codes.tolist(), strict=True))) > distinct or file.design.question:
            return name
        if headers.words(name)[-1] == "question" and not table.has("annotation_id"):
            if len(labels) == 1:
                return name
            if 1 < len(labels) <= distinct / 2:
                problem = f"the column {shown(name)} may hold several questions, or be part of each item"
                raise file.refusal(
                    problem, 'Choose one with --question, or pass --question "" to keep every row'
                )
    return None


def asked(file: File, name: str | None) -> tuple[np.ndarray, str]:
    """Return which rows answer the chosen question, and that question."""
    if name is None:
        return np.ones(len(file.table), dtype=bool), ""
    codes, labels = file.table.categories(name)
    question = choose(file, labels)
    if (codes < 0).any():
        raise file.table.error(
            int(codes.argmin()), name, "the cell is empty", "Fill it in, or remove the row"
        )
    return codes == labels.index(question), question


def _counting(file: File) -> np.ndarray:
    table, keep = file.table, np.ones(len(file.table), dtype=bool)
    headers.refuse_misspelt(table.name, "header", table.columns, _LEFT_OUT)
    for name, what in _LEFT_OUT.items():
        if table.has(name) and file.is_free(name):
            keep &= file.without(flagged(table, name, _TRUTH), what)
    if table.has("annotation_agent") and table.has("status"):
        keep &= file.without(flagged(table, "status", _ARGILLA), "drafts or discarded")
    return keep


def _is_doccano(table: Table) -> bool:
    return {"id", "label", "Comments"} <= set(table.columns)


def _rating_column(
    file: File, names: list[str], items: np.ndarray, raters: np.ndarray, keep: np.ndarray
) -> str:
    table = file.table
    fixed = ["label"] if _is_doccano(table) else ["annotation"] if table.has("annotation_agent") else []
    if (rating := headers.column(table, [*fixed, "rating"])) is not None:
        rivals = [
            name
            for name in names
            if name != rating and not fixed and headers.names_a_rating(name) and file.is_free(name)
            if _varies(cells_of(table, name)[keep], items, raters)
        ]
        if not rivals:
            return rating
        if not (table.has("item") and table.has("rater")):
            raise unclear_question(file, [rating, *rivals])
    elif (rating := headers.column(table, _USUAL_QUESTIONS)) is None:
        of_raters = [
            *headers.rater_ids(names),
            *(name for name in names if headers.words(name)[:1] == ("rater",)),
        ]
        names = [name for name in names if name not in of_raters and file.is_free(name)] or names
        columns = [own for name in names if (own := Candidate(name, cells_of(table, name)[keep])).answers]
        if len(columns) == 1:
            return columns[0].name
        columns = [own for own in columns if not own.is_prose] or columns
        rated = [own for own in columns if not headers.is_bookkeeping(own.name)] or columns
        if len(rated) == 1 and (len(columns) == 1 or file.owner or headers.names_a_rating(rated[0].name)):
            return rated[0].name
        # What is the same for all raters of an item, or for all items of a rater, describes that item or rater.
        varying = [own.name for own in rated if _varies(own.cells, items, raters)]
        if len(varying) != 1:
            raise unclear_question(file, varying or [own.name for own in columns])
        rating = varying[0]
    file.notes.append(f"The ratings are those under {shown(rating)}. --question chooses others.")
    return rating


def _varies(cells: np.ndarray, items: np.ndarray, raters: np.ndarray) -> bool:
    filled = cells != ""
    return all(
        len(set(zip(keys[filled], cells[filled], strict=True))) > len(set(keys[filled]))
        for keys in (items, raters)
    )
