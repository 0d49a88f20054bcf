"""The evidence of a valuation."""

from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np

BY_TARGET = "by_validation_example.npy"
SIMILARITY = 0.8
"""Texts are copies when this share of their word pairs is common to both (Jaccard)."""

DUPLICATE, VALIDATION, BASE = "duplicate", "validation copy", "base copy"


@dataclass(frozen=True)
class Scores:
    flags: list[str]
    copy_of: list[str | None]
    examples: Mapping[str, np.ndarray]
    """By method. The first is the one that sellers are ranked by."""
    by_target: np.ndarray | None
    """The first method's score of each seller against each validation example, if it has one."""
