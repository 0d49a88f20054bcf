"""What an item shows: its text and its image."""

from collections.abc import Iterable
from pathlib import Path

from proofglass.core.errors import shown
from proofglass.core.tables import Table

TEXTS = ("prompt", "text_prompt", "context", "text", "response")
CONTENT_COLUMNS = (*TEXTS, "image")


def texts_of(table: Table) -> list[str]:
    columns = [table.texts(name, allow_missing=True) for name in TEXTS if table.has(name)]
    return ["\n\n".join(filter(None, parts)) for parts in zip(*columns, strict=True)] or [""] * len(table)


def images_of(table: Table, rows: Iterable[int]) -> list[Path | None]:
    """Return these rows' images. They lie in the table's folder, so that a table cannot expose other files."""
    folder = (table.path.parent if table.path else Path()).resolve()
    names = table.texts("image", allow_missing=True) if table.has("image") else [""] * len(table)
    # A table that was made on Windows has backslashes between its folders.
    files = {
        row: (folder / names[row].strip().replace("\\", "/")).resolve() if names[row] else None
        for row in rows
    }
    for row, file in files.items():
        if file is not None and not (file.is_file() and (table.path is None or file.is_relative_to(folder))):
            problem = f"there is no such file in the table's folder: {shown(names[row])}"
            raise table.error(row, "image", problem, "Give a path below it")
    return list(files.values())
