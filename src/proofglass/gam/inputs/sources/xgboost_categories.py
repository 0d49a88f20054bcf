"""Which code XGBoost gives each category. Since version 3.1 a model fitted on a frame keeps their names."""

import itertools
from collections import defaultdict
from collections.abc import Sequence

import numpy as np
import pandas as pd

from proofglass.core.errors import InputError, shown
from proofglass.gam.inputs.sources.columns import TracedColumn
from proofglass.gam.inputs.sources.data import SourceInput
from proofglass.gam.inputs.sources.xgboost_json import SavedBody, SavedLearner, SavedNames, listed_categories
from proofglass.gam.options import ImportOptions

_NUMBER_TYPES = dict(enumerate(["f4", "f8", "i1", "u1", "i2", "u2", "i4", "u4", "i8", "u8"], 7))
_SORTED = 'Pass --codes sorted if they were numbered in sorted order, as astype("category") does'
_IN_PYTHON = "Otherwise call gam.import_model with the frame that it was fitted on"


def category_codes(
    learner: SavedLearner,
    body: SavedBody,
    columns: Sequence[TracedColumn],
    options: ImportOptions,
    *,
    saved: bytes,
) -> list[TracedColumn]:
    """Return the columns with each categorical one as its codes."""
    used: dict[int, set[int]] = defaultdict(set)
    for tree in body.get("trees", ()):
        for node, codes in listed_categories(tree).items():
            used[tree["split_indices"][node]].update(codes)
    typed = {k for k, kind in enumerate(learner["feature_types"]) if kind == "c"}
    stored = dict(enumerate(body.get("cats", {}).get("enc", ())))
    coded, in_doubt = list(columns), False
    for k in typed | used.keys():
        column, entry = columns[k], stored.get(k, {})
        if "type" in entry:
            names = pd.Index(np.array(entry["values"]).astype(_NUMBER_TYPES[entry["type"]]))
        elif entry.get("values"):
            names = pd.Index(_stored_names(entry, column.input, options.codes))
            in_doubt |= min(entry["values"]) < 0
        elif column.raw and column.input.own_categories is not None:
            names = column.input.own_categories
        else:
            # A file from before 3.1 does not show whether it was fitted on a frame, which numbers categories anew.
            was_frame = bool(learner["feature_names"]) and bool(saved) and b"feature_segments" not in saved
            names = _unstored_names(column.input, used[k], options.codes, was_frame) if column.raw else None
            in_doubt = True
        column.input.matching = "strict"
        coded[k] = (
            column.own_codes(sorted(used[k])) if names is None else column.named_codes(names, unseen=np.inf)
        )
    if not in_doubt:
        options.refuse("codes", because="the codes of the model's categories are not in doubt")
    return coded


def _unstored_names(
    source: SourceInput, used: set[int], order: str | None, was_frame: bool
) -> pd.Index | None:
    """Return the categories in the order of their codes, or None if the values are the codes."""
    place, values = f"feature {shown(source.name)}", source.values
    are_numbers = not any(isinstance(value, str) for value in values)
    if order == "sorted":
        if max(used, default=0) >= len(values):
            problem = f"it was fitted on more categories than the {len(values)} in the data"
            raise InputError("the model", place, problem, "Give the whole training table")
        return pd.Index([value if isinstance(value, str) else int(value) for value in sorted(values)])
    if are_numbers and (order == "values" or not was_frame or sorted(values) == list(range(len(values)))):
        return None
    mend = _SORTED + (", or --codes values if the numbers are the codes" if are_numbers else "")
    raise InputError(
        "the model", place, "it does not keep the names of its categories", f"{mend}. {_IN_PYTHON}"
    )


def _stored_names(entry: SavedNames, source: SourceInput, order: str | None) -> list[str]:
    content, spans = bytes(byte % 256 for byte in entry["values"]), list(itertools.pairwise(entry["offsets"]))
    names = [content[start:stop].decode(errors="replace") for start, stop in spans]
    own = source.own_categories
    known = list(map(str, sorted(source.values) if own is None else own))
    if all(name.isascii() or name in known for name in names):
        return names
    # From pandas, XGBoost counts letters and then keeps that many bytes, so the last names are cut off.
    text = content.decode(errors="ignore")
    names = [text[start:stop] for start, stop in spans if stop <= len(text)]
    for start, stop in spans[len(names) :]:
        fits = [name for name in known if name not in names and len(name) == stop - start]
        fits = [name for name in fits if name.startswith(text[start:stop])]
        if not fits or (len(fits) > 1 and own is None and order != "sorted"):
            problem = "XGBoost cut short the names of its categories, which have letters outside ASCII"
            mend = f"{_SORTED}. {_IN_PYTHON}" if fits else "Give the whole training table"
            raise InputError("the model", f"feature {shown(source.name)}", problem, mend)
        names.append(fits[0])
    return names
