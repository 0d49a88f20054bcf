"""Tables with a row for each item and a column for each rater, as people keep them and Prolific exports them."""

import difflib
from collections.abc import Sequence

import numpy as np

from proofglass.core.errors import InputError, refuse_unused, shown, some_shown
from proofglass.raters.inputs import headers
from proofglass.raters.inputs.columns import (
    Candidate,
    derived,
    has_fractions,
    is_comparison,
    is_majority,
    is_yes_or_no,
    pooled,
    scales,
)
from proofglass.raters.inputs.long import asked, question_column
from proofglass.raters.inputs.sheet import (
    File,
    Sheet,
    cells_of,
    choose_rated,
    numbered,
    stacked,
    texts_by_item,
)
from proofglass.raters.options import names_in

_ID_ASPECTS = ("id", "name", "email")


def read_wide(file: File, item: Sequence[str]) -> Sheet:
    table, design = file.table, file.design
    refuse_unused(
        "on a table with a column for each rater; --columns names those", rater_column=design.rater_column
    )
    items = cells_of(table, *item) if item else numbered(len(table))
    asking = question_column(file, item, items)
    keep, question = asked(file, asking)
    names = [name for name in table.columns if name not in (*item, asking) and file.is_free(name)]
    slots, ids = _slots(names)
    by_name = not design.columns and (len({who for who, _ in slots.values()}) > 1 or bool(ids))
    if by_name:
        columns, aspect = _from_slots(file, slots, choosing=asking is None)
        _refuse_strays(file, columns, [name for name in names if name not in (*slots, *ids.values())], ids)
    elif design.columns:
        columns, aspect = named_columns(file), ""
    else:
        columns, aspect = _by_cells(file, names), ""
    if not (asking or aspect) and not headers.names_a_rating(design.question or "rating"):
        refuse_unused("on a table with one question", question=design.question)
    rated = [own.name for own in columns]
    if not (ids or design.columns):
        file.note_unread([name for name in names if name not in rated], "raters")
    rows, positions, answers = stacked(columns, keep)
    headings = np.array(rated, dtype=object)[positions]
    raters = headings.copy()
    for position, name in enumerate(rated):
        if name in ids:
            raters[positions == position] = cells_of(table, ids[name])[rows[positions == position]]
        elif ids.keys() & rated:
            raise file.refusal(
                f"no column says whose ratings are under {shown(name)}", "Add it, as for the others"
            )
        elif aspect:
            raters[positions == position] = slots[name][0]
    return Sheet(
        table=table,
        rows=rows,
        columns=headings,
        items=items[rows],
        raters=raters,
        answers=answers,
        question=question or aspect,
        row_is="item",
        about=table.keeping(name for name in table.columns if name not in rated) if item else table,
        texts=texts_by_item(file, table, items),
        from_a_form=table.has("DataPoint_ID"),
        unnamed_columns=not (by_name or design.columns or design.layout),
        plain=list(item) == ["item"],
    )


def named_columns(file: File) -> list[Candidate]:
    table = file.table
    names = dict.fromkeys(map(table.find, names_in(file.design.columns, table.columns)))
    if not names:
        raise InputError("--columns", "", "it names no column", "List those that hold ratings")
    return [Candidate(name, cells_of(table, name)) for name in names]


def unclear_columns(file: File, problem: str, likely: Sequence[Candidate], kind: str) -> InputError:
    such = f", such as {some_shown([own.name for own in likely])}" if likely else ""
    return file.refusal(problem, f"Name all the {kind}' columns with --columns{such}")


def _slots(names: Sequence[str]) -> tuple[dict[str, tuple[str, str]], dict[str, str]]:
    """Return the rater and the aspect of each column like `r1_harm`, and the column of ids beside it, if any."""
    slots = {name: slot for name in names if (slot := headers.slot_of(name))}
    by_slot = {slot: name for name, slot in slots.items()}
    # In `worker_1`, `label_1`, only the number joins the two.
    people = {
        who.split()[1]: name
        for name, (who, aspect) in slots.items()
        if aspect in ("", *_ID_ASPECTS) and headers.names_a_role(who.split()[0])
    }
    ids = {}
    for name, (who, aspect) in slots.items():
        kind, number = who.split()
        own = [by_slot[who, key] for key in _ID_ASPECTS if (who, key) in by_slot]
        if headers.names_a_rating(kind) and number in people:
            ids[name] = people[number]
        elif own and aspect not in _ID_ASPECTS:
            ids[name] = own[0]
    rated = {name: slot for name, slot in slots.items() if name not in ids.values()}
    return rated, ids


def _from_slots(
    file: File, slots: dict[str, tuple[str, str]], *, choosing: bool
) -> tuple[list[Candidate], str]:
    """Return the columns for one aspect, and its name if there are others."""
    aspects: dict[str, list[Candidate]] = {}
    for name, (_, aspect) in slots.items():
        aspects.setdefault(aspect or "rating", []).append(Candidate(name, cells_of(file.table, name)))
    if len(aspects) == 1 or len(aspects) == len(slots) == len({who for who, _ in slots.values()}):
        return [own for columns in aspects.values() for own in columns], ""
    asker = file if choosing else file.without_question()
    aspect = choose_rated(asker, {name: pooled(columns).cells for name, columns in aspects.items()})
    return aspects[aspect], aspect if file.design.question and choosing else ""


def _refuse_strays(file: File, raters: list[Candidate], others: list[str], ids: dict[str, str]) -> None:
    """Beside `r1` and `r2`, a column on their scale may be a third rater, or a label that was settled on."""
    if ids:
        names = [own.name for own in raters]
        strays = [name for name in others if difflib.get_close_matches(name, names, 1, 0.85)]
    else:
        columns = [own for own in candidates(file, others) if not own.is_prose]
        summaries = derived([*raters, *columns])
        together = next((own for own in scales([*raters, *columns]) if set(own) & set(raters)), [])
        fractions = any(map(has_fractions, raters))
        strays = [
            own.name
            for own in columns
            if own in together and own not in summaries and has_fractions(own) <= fractions
        ]
    if strays:
        raise unclear_columns(
            file, f"the column {shown(strays[0])} may or may not be a rater", raters, "raters"
        )


def candidates(file: File, names: Sequence[str]) -> list[Candidate]:
    """Return the columns that have cells, and whose names do not rule out a rater."""
    possible = (
        Candidate(name, cells_of(file.table, name))
        for name in names
        if not (headers.is_bookkeeping(name) or headers.is_attribute(name) or headers.names_a_rating(name))
    )
    return [own for own in possible if own.answers]


def _by_cells(file: File, names: list[str]) -> list[Candidate]:
    """Return the columns that share one scale, less those that follow from the others."""
    columns = candidates(file, names)
    summaries = derived(columns)
    columns = [own for own in columns if own not in summaries]
    found = scales(columns)
    if not found:
        raise unclear_columns(file, "no two columns look like raters who use one scale", columns, "raters")
    raters = found[0]
    if len(found) > 1:
        problem = f"{shown(raters[0].name)} and {shown(found[1][0].name)} are on different scales"
        raise unclear_columns(file, problem, [], "raters")
    if len({has_fractions(own) for own in raters}) > 1:
        whole = [own for own in raters if not has_fractions(own)]
        raise unclear_columns(file, "some columns hold whole numbers and others fractions", whole, "raters")
    if is_majority(raters[-1], raters[:-1]):
        problem = f"the column {shown(raters[-1].name)} always sides with the majority, and may be its label"
        raise unclear_columns(file, problem, raters[:-1], "raters")
    if is_comparison(raters[-1], raters[:-1]):
        problem = f"the column {shown(raters[-1].name)} may only say whether the others agree"
        raise unclear_columns(file, problem, raters[:-1], "raters")
    for own in columns if all(map(is_yes_or_no, raters)) else ():
        if own not in raters and is_yes_or_no(own) and len(own.answers) > 1:
            problem = f"the column {shown(own.name)} may be a rater who spells yes and no otherwise"
            raise unclear_columns(file, problem, raters, "raters")
    parts = [(words[:-1], words[-1]) for own in raters if len(words := headers.words(own.name)) > 1]
    firsts, lasts = ({part[side] for part in parts} for side in (0, 1))
    if min(len(firsts), len(lasts)) > 1 and len(firsts) * len(lasts) == len(parts):
        raise unclear_columns(
            file, "each rater seems to have a column for each of several questions", [], "raters"
        )
    return raters
