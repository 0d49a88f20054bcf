"""One reader for every table that the product takes. docs/tables.md is the manual."""

from proofglass.core.tables._hints import current_hints, reading
from proofglass.core.tables._names import fold
from proofglass.core.tables._read import TableSource, read_table
from proofglass.core.tables._table import Table

__all__ = ["Table", "TableSource", "current_hints", "fold", "read_table", "reading"]
