"""Arrays and sparse matrices, whose columns have places and no names."""

from collections.abc import Sequence
from typing import TYPE_CHECKING

import numpy as np
from scipy import sparse

from proofglass.core.errors import InputError

if TYPE_CHECKING:
    import pandas as pd

ASK_FOR_ORDER = "List its columns in the order of fitting with --features"
_MOST_CELLS = 250_000_000


def is_array(data: object) -> bool:
    return isinstance(data, np.ndarray | list | tuple) or sparse.issparse(data)


def place_names(count: int) -> list[str]:
    return [f"x{k}" for k in range(count)]


def are_made_up(names: Sequence[str]) -> bool:
    """Whether these are the names that an array's columns get, from us or from interpret."""
    return list(names) in (place_names(len(names)), [f"feature_{k:04}" for k in range(len(names))])


def array_frame(data: object, names: Sequence[str] | None = None) -> "pd.DataFrame":
    """Return an array as a frame. What a sparse matrix leaves out is zero."""
    import pandas as pd

    if sparse.issparse(data):
        matrix = sparse.csr_array(data)
        if matrix.shape[0] * matrix.shape[1] > _MOST_CELLS:
            problem = (
                f"its {matrix.shape[0]:,} rows of {matrix.shape[1]:,} columns pass {_MOST_CELLS:,} cells"
            )
            raise InputError("the data", "", problem, "Pass a sample of the rows")
        data = matrix.toarray()
    frame = pd.DataFrame(data).infer_objects()
    if names is not None and len(names) != frame.shape[1]:
        problem = f"it has {frame.shape[1]} columns, and the model reads {len(names)}"
        raise InputError("the data", "", problem, "Pass the features that the model was fitted on")
    return frame.set_axis(names or place_names(frame.shape[1]), axis=1)
