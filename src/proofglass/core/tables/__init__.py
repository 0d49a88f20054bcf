"""One reader for every table that the product takes. docs/tables.md is the manual."""

from proofglass.core.hints import current_hints, reading
from proofglass.core.names import fold
from proofglass.core.tables._identifiers import is_identifier
from proofglass.core.tables._read import read_table
from proofglass.core.tables._table import Table
from proofglass.core.tables._units import common_unit, unit_name
from proofglass.core.types import TableSource

__all__ = [
    "Table",
    "TableSource",
    "common_unit",
    "current_hints",
    "fold",
    "is_identifier",
    "read_table",
    "reading",
    "unit_name",
]
