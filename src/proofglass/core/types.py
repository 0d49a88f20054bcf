"""What callers may pass for a file, a table or a run. Importing this loads no numerical library."""

from os import PathLike
from typing import TYPE_CHECKING, TypeAlias, Union

if TYPE_CHECKING:
    import pandas
    import polars
    import pyarrow

    from proofglass.core.run import Run

File: TypeAlias = str | PathLike[str]
TableSource: TypeAlias = Union[File, "pyarrow.Table", "pandas.DataFrame", "polars.DataFrame"]
RunSource: TypeAlias = Union[File, "Run"]
