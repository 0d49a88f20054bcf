"""Reading a table's lists of feature names and values, and checking them many rows at a time."""

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from proofglass.core.verification import Refuted
from proofglass.gam.checker.stored import read_value
from proofglass.gam.model.arrays import Floats, Ints, Mask
from proofglass.gam.model.structure import Model


def _entries(model: Model, lists: pa.ChunkedArray) -> tuple[Ints, Ints]:
    """Return the row and the unit of every entry."""
    whole = lists.combine_chunks()
    units = pc.index_in(pc.list_flatten(whole), pa.array(list(model.groups)))
    if units.null_count:
        raise Refuted("A reason names something that is not a feature of the model.")
    return pc.list_parent_indices(whole).to_numpy(), units.to_numpy()


def members(model: Model, lists: pa.ChunkedArray) -> Mask:
    """Return `[row, unit]`: which units each list names."""
    rows, units = _entries(model, lists)
    mask = np.zeros((len(lists), len(model.groups)), dtype=bool)
    mask[rows, units] = True
    if mask.sum() != len(rows):
        raise Refuted("A reason names a feature twice.")
    return mask


def changed(model: Model, columns: Floats, names: pa.ChunkedArray, values: pa.ChunkedArray) -> Floats:
    """Return the columns with the named units set to the values, read from the text that the user sees."""
    if not pc.list_value_length(names).equals(pc.list_value_length(values)):
        raise Refuted("A list of values does not match its list of features.")
    (rows, units), result = _entries(model, names), columns.copy()
    texts = pc.list_flatten(values.combine_chunks())
    for u, group in enumerate(model.groups.values()):
        encoded = pc.dictionary_encode(texts.filter(units == u), null_encoding="encode")
        parts = [text.split(" & ") if len(group) > 1 else [text] for text in encoded.dictionary.to_pylist()]
        for k, i in enumerate(group):
            numbers = np.array([read_value(model.features[i], part[k]) for part in parts])
            result[i, rows[units == u]] = numbers[encoded.indices.to_numpy()]
    return result
