"""The sizes past which a table is refused."""

from proofglass.core.errors import InputError
from proofglass.core.text import MIB

MAX_BYTES = 1024 * MIB
MAX_WORKBOOK_BYTES = 256 * MIB
MAX_ROWS = 20_000_000
MAX_COLUMNS = 20_000
MAX_CELLS = 200_000_000
MAX_OBJECT_CELLS = 30_000_000
"""For xlsx and JSON, whose cells pass through Python objects."""


def check_shape(source: str, rows: int, columns: int, *, max_cells: int = MAX_CELLS) -> None:
    """Refuse a table with too many rows, columns or cells."""
    sizes = (
        ("columns", columns, MAX_COLUMNS),
        ("rows", rows, MAX_ROWS),
        ("cells", rows * columns, max_cells),
    )
    for unit, count, limit in sizes:
        if count > limit:
            problem = f"it has more than the limit of {limit:,} {unit}"
            raise InputError(source, "", problem, "Split it, or keep only the rows and columns you need")
