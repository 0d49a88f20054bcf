"""Batch results of Mechanical Turk and Toloka."""

import itertools
from collections.abc import Iterator, Sequence

import numpy as np

from proofglass.core.errors import shown
from proofglass.core.names import fold, loose
from proofglass.core.tables import Table
from proofglass.raters.inputs import headers
from proofglass.raters.inputs.cells import NotARatingError, parse
from proofglass.raters.inputs.sheet import Answer, File, Sheet, cells_of, flagged, gather, is_slip
from proofglass.raters.options import names_in

VERDICTS = ("Approve", "Reject")
"""Mechanical Turk ends its header with these, for the requester to fill in, and writes no cells for them."""
NOTHING_TICKED = "nothing ticked"
_TURK_STATUS = {"submitted": False, "approved": False, "rejected": True}
_TOLOKA_STATUS = _TURK_STATUS | {"accepted": False, "skipped": True, "expired": True, "active": True}
_BOX = {"true": True, "false": False, "": False}
_MARKS = {"": False} | dict.fromkeys(["x", "yes", "1", "true"], True)


def is_mechanical_turk(table: Table) -> bool:
    return bool(headers.column(table, ["WorkerId"]) and _fields(table, "Answer."))


def is_toloka(table: Table) -> bool:
    return bool(_fields(table, "OUTPUT:")) or table.has("ASSIGNMENT:worker_id")


def _fields(table: Table, prefix: str) -> dict[str, str]:
    """Return the columns with a prefix, by what follows it."""
    return {name[len(prefix) :]: name for name in table.columns if fold(name).startswith(fold(prefix))}


def _refuse_damaged_prefixes(table: Table, prefixes: Sequence[str]) -> None:
    for name in table.columns:
        if not fold(name).startswith(tuple(map(fold, prefixes))):
            for prefix in prefixes:
                starts = [name[: len(prefix) + more] for more in (-1, 0, 1)]
                headers.refuse_misspelt(table.name, "header", starts, [prefix])


def _items(file: File, prefix: str, fallback: str, *, by_content: bool) -> np.ndarray:
    """The platform's own id differs from batch to batch, and then only its input says what an item is."""
    table, inputs = file.table, _fields(file.table, prefix)
    if file.design.item_column:
        known = [*table.columns, *inputs]
        return cells_of(table, *(inputs.get(name, name) for name in names_in(file.design.item_column, known)))
    names = ["item", "item_id", f"{prefix}item", f"{prefix}item_id"]
    if name := headers.column(table, [*names, *[f"{prefix}id"] * by_content]):
        return cells_of(table, name)
    if not inputs or not by_content:
        return cells_of(table, headers.column(table, [fallback, "id"]) or fallback)
    content = cells_of(table, *inputs.values())
    for name in headers.item_ids(inputs):
        if len(set(ids := cells_of(table, inputs[name]))) == len(set(content)):
            return ids
    return content


def read_mechanical_turk(file: File) -> Sheet:
    table = file.table
    _refuse_damaged_prefixes(table, ["Answer."])
    headers.refuse_misspelt(table.name, "header", table.columns, ["Input.item_id"])
    rejected = np.zeros(len(table), dtype=bool)
    if status := headers.column(table, ["AssignmentStatus"]):
        rejected |= flagged(table, status, _TURK_STATUS)
    else:
        headers.refuse_misspelt(table.name, "header", table.columns, ["AssignmentStatus"])
    if table.has("Approve"):
        flagged(table, "Approve", _MARKS)  # Anything else there has slipped in from the left.
    if table.has("Reject"):
        rejected |= cells_of(table, "Reject") != ""
    rows, workers = (
        np.flatnonzero(file.without(rejected, "rejected work")).tolist(),
        cells_of(table, str(headers.column(table, ["WorkerId"]))),
    )
    found = [Answer(row, name, workers[row], *answer) for row, name, answer in _turk_answers(table, rows)]
    _refuse_misspelt_options(table, found)
    items = _items(file, "Input.", "HITId", by_content=file.owner is not None)
    return gather(file, items, _with_empty_sets(found))


def _turk_answers(table: Table, rows: list[int]) -> Iterator[tuple[int, str, tuple[str, object]]]:
    """Yield each row's answer to each question. Boxes and radio buttons come as true or false for each option."""
    boxes: dict[str, dict[str, np.ndarray]] = {}
    fields = _fields(table, "Answer.")
    for field, name in fields.items():
        question, _, option = field.partition(".")
        cells = cells_of(table, name)
        if loose(field) == "taskanswers":
            yield from (
                (row, name, answer) for row in rows for answer in _task_answers(table, row, name, cells[row])
            )
        elif option and option != "label" and set(map(fold, cells)) & {"true", "false"}:
            boxes.setdefault(question, {})[option] = flagged(table, name, _BOX)
        else:
            question = question if option in ("", "label", "labels") else field
            yield from ((row, name, (question, cells[row])) for row in rows)
    for question, options in boxes.items():
        names = [fields[f"{question}.{option}"] for option in options]
        shown_to = cells_of(table, *names) != ""
        for row in (row for row in rows if shown_to[row]):
            yield row, names[0], (question, {option: bool(own[row]) for option, own in options.items()})


def _task_answers(table: Table, row: int, name: str, cell: str) -> list[tuple[str, object]]:
    try:
        match parse(cell):
            case "":
                return []
            case [dict() as answers]:
                return list(answers.items())
    except NotARatingError:
        pass
    raise table.error(row, name, f"{shown(cell)} is not a form's answers", "Download the batch again")


def _refuse_misspelt_options(table: Table, answers: list[Answer]) -> None:
    """Every form has the same options, so one whose name is a letter short of the usual has been damaged."""
    first: dict[tuple[str, frozenset[str]], Answer] = {}
    for answer in answers:
        if isinstance(answer.value, dict):
            first.setdefault((answer.question, frozenset(answer.value)), answer)
    for (question, options), (other, theirs) in itertools.combinations(list(first)[:100], 2):
        pairs = itertools.product(options - theirs, theirs - options)
        if question == other and (slip := next((pair for pair in pairs if is_slip(*pair)), None)):
            answer = first[other, theirs]
            problem = f"the option {shown(slip[1])} is {shown(slip[0])} in an earlier row"
            raise table.error(answer.row, answer.column, problem, "Spell them alike")


def _with_empty_sets(answers: list[Answer]) -> Iterator[Answer]:
    """No radio button is no answer, but no box is one. Boxes are known by a lone one, or two ticked at once."""
    states = [list(answer.value.values()) if isinstance(answer.value, dict) else [] for answer in answers]
    are_boxes = {
        answer.question
        for answer, own in zip(answers, states, strict=True)
        if own == [False] or sum(state is True for state in own) > 1
    }
    for answer, own in zip(answers, states, strict=True):
        is_empty = own and all(state is False for state in own) and answer.question in are_boxes
        yield answer._replace(value=NOTHING_TICKED) if is_empty else answer


def read_toloka(file: File) -> Sheet:
    table = file.table
    headers.refuse_misspelt(table.name, "header", table.columns, ["ASSIGNMENT:status"])
    _refuse_damaged_prefixes(table, ["INPUT:", "OUTPUT:", "GOLDEN:"])
    workers = cells_of(table, "ASSIGNMENT:worker_id")
    keep = cells_of(table, "ASSIGNMENT:worker_id", *_fields(table, "OUTPUT:").values()) != ""
    if table.has("ASSIGNMENT:status"):
        keep &= file.without(
            flagged(table, "ASSIGNMENT:status", _TOLOKA_STATUS, keep), "rejected or unfinished work"
        )
    if golden := _fields(table, "GOLDEN:"):
        controls = ~np.isin(cells_of(table, *golden.values()), ["", "NA", "nan"])
        if not controls[keep].all():
            keep &= file.without(controls, "control tasks")
    answers = (
        Answer(row, name, workers[row], question, cell)
        for question, name in _fields(table, "OUTPUT:").items()
        for row, cell in enumerate(cells_of(table, name))
        if keep[row]
    )
    return gather(file, _items(file, "INPUT:", "ASSIGNMENT:task_id", by_content=True), answers)
