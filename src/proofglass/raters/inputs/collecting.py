"""What `raters collect` asks, and what it shows to whom."""

import csv
import re
from collections.abc import Sequence
from functools import cache
from pathlib import Path

from proofglass.core.errors import InputError
from proofglass.core.export import undefused
from proofglass.core.tables import Table, TableSource, read_table
from proofglass.labelling.form import Form, Item, Scales
from proofglass.labelling.pictures import Picture
from proofglass.labelling.store import asked_in
from proofglass.raters.inputs.content import images_of, texts_of
from proofglass.raters.inputs.groups import People
from proofglass.raters.inputs.roster import names_on
from proofglass.raters.options import QUESTIONS, SCALE, Unsplit

_LISTING = re.compile(r"(?<!\d),(?! )|,(?! |\d{3}\b)|\", *\"")
"""A comma between ratings, unlike those of "No, not at all" and "1,000"."""


def read_form(database: Path, questions: Sequence[str], scale: Scales, warning: str) -> Form:
    """What is not given is as the database was started, so that a later round need not repeat it."""
    asked = {"questions": QUESTIONS, "scale": SCALE} | asked_in(database)
    questions = list(questions or asked["questions"])
    if isinstance(scale, str):
        scale = Unsplit([scale])
    if isinstance(scale, Unsplit):
        scale = _typed_scales(scale, len(questions))
    return Form(questions=questions, scale=scale or asked["scale"], warning=warning)


def _typed_scales(texts: Sequence[str], questions: int) -> Scales:
    """A repeated `--scale` gives each question's scale, or else single ratings, which keep their commas."""
    lists = [list(filter(None, map(str.strip, row))) for row in csv.reader(texts, skipinitialspace=True)]
    if len(texts) == 1:
        return lists[0]
    if any(map(_LISTING.search, texts)):
        return lists
    if len(texts) == questions and all("," in text for text in texts):
        mend = """For scales, write no space after a comma. For ratings, write '"No, never","Yes, often"'"""
        raise InputError("--scale", "", "each could be one rating, or one question's scale", mend)
    return list(texts)


def read_work(
    source: TableSource, raters: Sequence[str], roster: TableSource | None, assignment: TableSource | None
) -> tuple[list[Item], dict[str, list[Item]]]:
    """Return the items, and each rater's among them, in the order of the table."""
    if bool(raters) + (roster is not None) + (assignment is not None) != 1:
        options = "--rater, --roster and --assignment"
        raise InputError(options, "", "one of them says who rates", "Give exactly one")
    table = read_table(source, name="the items", expect=["item"])
    items = _items(table)
    if assignment is None:
        return items, dict.fromkeys(raters if roster is None else _names(roster), items)
    row_of, rows = {item.id: row for row, item in enumerate(items)}, dict[str, set[int]]()
    given = read_table(assignment, name="the assignment", expect=["rater"])
    if not given.has("item"):
        mend = "Add it, or give this table as --roster for everyone to rate everything"
        raise InputError(given.name, "", 'there is no column "item"', mend)
    # A plan's export guards ids such as "-x" and "@ann" against a spreadsheet.
    for row, (rater, id) in enumerate(zip(given.texts("rater"), given.texts("item"), strict=True)):
        if (place := row_of.get(id.strip(), row_of.get(undefused(id.strip())))) is None:
            raise given.error(row, "item", f"{table.name} has no such item", "Use its ids")
        rows.setdefault(undefused(rater.strip()), set()).add(place)
    if not rows:
        raise InputError(given.name, "", "it assigns nothing", "Plan the round with a --roster")
    return items, {rater: [items[row] for row in sorted(own)] for rater, own in rows.items()}


def _names(roster: TableSource) -> list[str]:
    table = read_table(roster, name="the roster")
    return names_on(table, People.key_of(table, None))


def _items(table: Table) -> list[Item]:
    checked, items = cache(Picture.checked), dict[str, Item]()
    rows = zip(table.texts("item"), texts_of(table), images_of(table, range(len(table))), strict=True)
    for row, (id, text, image) in enumerate(rows):
        if id.strip() in items:
            raise table.error(row, "item", "this id is used twice", "Give each item its own")
        if not (text or image):
            raise table.error(
                row, None, "this item has nothing to show", "Give it a text, a prompt or an image"
            )
        try:
            items[id.strip()] = Item(id=id.strip(), text=text, picture=checked(image) if image else None)
        except InputError as error:
            file, _, problem, mend = error.args
            raise table.error(row, "image", f"{Path(file).name}: {problem}", mend) from None
    return list(items.values())
