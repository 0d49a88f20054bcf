"""Tell which layout a table has, and which columns name its items and its raters."""

from collections.abc import Callable, Sequence

from proofglass.core.errors import InputError, refuse_unused, shown, some_shown
from proofglass.core.tables import Table
from proofglass.raters.inputs import crowd, headers, tools
from proofglass.raters.inputs.forms import plain_form, read_form
from proofglass.raters.inputs.long import read_long
from proofglass.raters.inputs.sheet import File, Sheet, cells_of
from proofglass.raters.inputs.surveys import read_survey
from proofglass.raters.inputs.wide import candidates, read_wide
from proofglass.raters.options import names_in

_WHICH_WAY = "Pass --layout wide if each row is an item, or --layout survey if each row is a rater"


def read_sheet(file: File) -> Sheet:
    if (sheet := _read_export(file)) is not None:
        return sheet
    table, design = file.table, file.design
    rater = _rater_column(file)
    item = _item_columns(file, rater)
    names_item = bool(design.item_column or headers.column(table, headers.ITEM))
    form = None if names_item and design.layout != "survey" else read_form(file)
    layout = design.layout or (
        "survey" if form and not _is_long(file, item, rater) else _layout(file, item, rater)
    )
    if layout == "survey":
        return read_survey(file, form or plain_form(table), rater or _first_column(table, form is None))
    if layout == "wide":
        return read_wide(file, item or list(filter(None, [_first_column(table, True)])))
    if not item:
        raise file.refusal("no column names the item", "Name it with --item-column")
    if rater is None and file.owner is None:
        raise _no_rater(file, item)
    return read_long(file, item, rater)


def _read_export(file: File) -> Sheet | None:
    table, design = file.table, file.design
    if crowd.is_mechanical_turk(table):
        sheet = crowd.read_mechanical_turk(file)
    elif crowd.is_toloka(table):
        sheet = crowd.read_toloka(file)
    elif name := tools.annotations_column(table):
        sheet = tools.read_annotations(file, name)
    elif names := tools.argilla_columns(table):
        sheet = tools.read_argilla(file, names)
    else:
        return None
    refuse_unused(
        "on a platform's export",
        layout=design.layout,
        rater_column=design.rater_column,
        columns=design.columns,
    )
    return sheet


def _distinct(table: Table, *names: str) -> int:
    return len(set(cells_of(table, *names)))


def _repeats(table: Table, *names: str) -> bool:
    return _distinct(table, *names) < len(table)


def _first_column(table: Table, wanted: bool) -> str | None:
    """Return the first column if its cells name the rows."""
    name = table.columns[0]
    is_id = not table.looks_numeric(name) or headers.is_bookkeeping(name) or name == "column 1"
    return name if wanted and is_id and not headers.slot_of(name) and not _repeats(table, name) else None


def _finest(file: File, names: list[str], option: str) -> str:
    """Of several columns of ids, return the first that settles all the others."""
    together = _distinct(file.table, *names) if len(names) > 1 else None
    for name in names:
        if together is None or _distinct(file.table, name) == together:
            return name
    kind = option.removeprefix("--").removesuffix("-column")
    raise file.refusal(f"any of {some_shown(names)} may name the {kind}", f"Say which with {option}")


def _rater_column(file: File) -> str | None:
    table = file.table
    if file.design.rater_column:
        return table.find(file.design.rater_column)
    if file.design.layout == "wide":
        return None
    if name := headers.column(table, headers.RATER):
        return name
    names = [name for name in headers.rater_ids(table.columns) if file.is_free(name)]
    names = [name for name in names if not headers.names_a_role(name)] or names
    if len(names) > 1 and _distinct(table, *names) > min(_distinct(table, name) for name in names):
        if headers.names_a_role(names[0]) and not any(map(headers.names_a_rating, table.columns)):
            return None  # Such as the ratings of an expert and of a judge.
        raise file.refusal(f"any of {some_shown(names)} may name the rater", "Say which with --rater-column")
    if not names and (item := headers.column(table, headers.ITEM)) and _repeats(table, item):
        names = [table.find(name) for name in ("name", "email") if table.has(name)]
        names = [name for name in names if not _repeats(table, item, name)]
    return names[0] if names else None


def _item_columns(file: File, rater: str | None) -> list[str]:
    table = file.table
    if file.design.item_column:
        return [table.find(name) for name in names_in(file.design.item_column, table.columns)]
    if name := headers.column(table, headers.ITEM):
        return [name]
    named = [name for name in headers.item_ids(table.columns) if name != rater]
    plain = [table.find("id")] if table.has("id") else []
    content = [table.find(name) for name in headers.CONTENT if table.has(name) and name != rater]
    # Where several raters have rows, an id that never repeats is the row's own.
    several = rater is not None and 1 < _distinct(table, rater) < len(table)
    for names in (plain, named, content) if several else (named, plain, content):
        if fitting := [name for name in names if _repeats(table, name) == several]:
            if names is content and file.owner and (named or plain):
                break
            return [
                fitting[0] if names is content and not several else _finest(file, fitting, "--item-column")
            ]
    return [*named, *plain, *content][:1] or _only_other(file, rater)


def _only_other(file: File, rater: str | None) -> list[str]:
    """Beside a rater and a rating, the one column that is left, or the one id, names the item."""
    names = [name for name in file.table.columns if name != rater and file.is_free(name)]
    others = [name for name in names if not headers.names_a_rating(name)]
    if len(others) == len(names) or not (rater or file.owner):
        return []
    ids = [name for name in others if headers.words(name)[-1:] == ("id",)]
    others = ids or [name for name in others if not headers.is_bookkeeping(name)]
    return others if len(others) == 1 else []


def _is_long(file: File, item: Sequence[str], rater: str | None) -> bool:
    """Whether a form was filled in once for each rating."""
    table = file.table
    return (
        bool(item and rater)
        and item[0] not in headers.CONTENT
        and _distinct(table, *item) < len(table) * 2 / 3
    )


def _layout(file: File, item: Sequence[str], rater: str | None) -> str:
    table, design = file.table, file.design
    others = [name for name in table.columns if name not in (*item, rater)]
    has_raters = len({slot[0] for name in others if (slot := headers.slot_of(name))}) > 1
    has_raters |= table.has("Annotator1_Response")
    has_rating = any(map(headers.names_a_rating, others)) or table.has(design.question or "")
    is_sure = bool(design.item_column or headers.column(table, headers.ITEM))
    if rater is not None and (design.rater_column or not has_raters):
        is_named = bool(design.rater_column or headers.column(table, headers.RATER))
        is_named |= not headers.names_a_role(rater)
        raters = _distinct(table, rater)
        if item and (has_rating or raters == 1 or _repeats(table, *item)):
            return "long"
        if item and is_named and (is_sure or raters < len(table)):
            return "long"
        if not item and (is_named or raters > len(table) * 2 / 3):
            return "long" if has_rating and raters < len(table) else "survey"
        names_rows = raters == len(table) and not table.is_numeric(rater)
        if names_rows and not is_sure and (is_named or not table.has("text")):
            return "survey"
        others.append(rater)
    if has_raters or (design.columns and is_sure):
        return "wide"
    return _without_rater_column(file, item, others, has_rating=has_rating, is_sure=is_sure)


def _without_rater_column(
    file: File, item: Sequence[str], others: list[str], *, has_rating: bool, is_sure: bool
) -> str:
    table, design = file.table, file.design
    columns = [
        own for own in candidates(file, others) if own.numbers is not None or not own.is_prose or not item
    ]
    if item and file.owner and (has_rating or len(columns) < 2):
        return "long"
    keys = [*item, *["question"] * table.has("question")]
    has_several_rows = (
        item and _repeats(table, *keys) and _distinct(table, *keys) < _distinct(table, *table.columns)
    )
    if has_several_rows and (has_rating or design.duplicates == "refuse"):
        raise _no_rater(file, item)
    if item and has_rating and len(columns) < 2:
        raise _no_rater(file, item)

    def most(test: Callable[[str], bool]) -> bool:
        return sum(test(own.name) for own in columns) > len(columns) / 2

    names_items = is_sure or (bool(item) and item[0] != headers.column(table, ["id"])) or table.has("text")
    if most(headers.names_an_item) and not names_items:
        return "survey"
    if most(headers.names_an_item) or most(headers.asks_a_question):
        if not names_items:
            raise file.refusal("its columns may be items, raters or questions", _WHICH_WAY)
        mend = "Give each rater's file together, and choose with --question. If they are raters, pass --layout wide"
        raise file.refusal("its columns look like questions, and none names the rater", mend)
    if not (item or _has_sentences(table)) or (most(str.isdigit) and not names_items):
        raise file.refusal("nothing says whether its rows are items or raters", _WHICH_WAY)
    return "wide"


def _has_sentences(table: Table) -> bool:
    """Whether one of the first columns holds a text for each row, as it does where the rows are items."""
    return any(
        not _repeats(table, name) and min(len(cell.split()) for cell in cells_of(table, name)) > 3
        for name in table.columns[:3]
    )


def _no_rater(file: File, item: Sequence[str]) -> InputError:
    """Name the columns that tell an item's rows apart."""
    table = file.table
    others = [name for name in table.columns if name not in item and not headers.names_a_rating(name)]
    if not _repeats(table, *item):
        mend = "Give the other raters' files with it, or name the column with --rater-column"
        return file.refusal("no column names the rater", mend)
    fitting = [name for name in others if _repeats(table, name) and not _repeats(table, *item, name)]
    such = f", such as {some_shown(fitting)}" if fitting else ""
    problem = f"the items under {shown(item[0])} have several rows, but no column is named as the rater's"
    mend = f"Name it with --rater-column{such}. If instead each column is a rater, pass --layout wide"
    return file.refusal(problem, mend)
