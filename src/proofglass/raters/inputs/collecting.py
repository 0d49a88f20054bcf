"""What `raters collect` shows to whom."""

from collections.abc import Sequence
from functools import cache
from pathlib import Path

from proofglass.core.errors import InputError
from proofglass.core.tables import Table, TableSource, read_table
from proofglass.labelling.form import Item
from proofglass.labelling.pictures import Picture
from proofglass.raters.inputs.content import images_of, texts_of


def read_work(
    source: TableSource, raters: Sequence[str], assignment: TableSource | None
) -> tuple[list[Item], dict[str, list[Item]]]:
    """Return the items, and each rater's among them, in the order of the table."""
    if bool(raters) == (assignment is not None):
        raise InputError("--rater and --assignment", "", "one of them says who rates", "Give exactly one")
    table = read_table(source, name="the items", expect=["item"])
    items = _items(table)
    if assignment is None:
        return items, dict.fromkeys(raters, items)
    row_of, rows = {item.id: row for row, item in enumerate(items)}, dict[str, set[int]]()
    given = read_table(assignment, name="the assignment", expect=["rater", "item"])
    for row, (rater, id) in enumerate(zip(given.texts("rater"), given.texts("item"), strict=True)):
        if id.strip() not in row_of:
            raise given.error(row, "item", f"{table.name} has no such item", "Use its ids")
        rows.setdefault(rater.strip(), set()).add(row_of[id.strip()])
    if not rows:
        raise InputError(given.name, "", "it assigns nothing", "Plan the round with a --roster")
    return items, {rater: [items[row] for row in sorted(own)] for rater, own in rows.items()}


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
