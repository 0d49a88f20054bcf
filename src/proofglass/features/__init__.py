"""Compare sparse autoencoders with the features a model already has."""

from typing import TYPE_CHECKING

from proofglass.core.lazy import lazy_names
from proofglass.features.api import browse, compare, convert, steer, study, train

if TYPE_CHECKING:
    from proofglass.features.inputs.formats import load_dictionary, save_dictionary
else:
    __getattr__ = lazy_names(__name__, {"inputs.formats": "load_dictionary save_dictionary"})

__all__ = ["browse", "compare", "convert", "load_dictionary", "save_dictionary", "steer", "study", "train"]
