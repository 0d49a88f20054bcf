"""With random settings, an import agrees with its library on every row, or is refused for a true reason."""

import re

import pytest

from tests.gam.random_sources import CASES, compare

pytestmark = pytest.mark.filterwarnings("ignore")
RARE = {"lightgbm": [1111], "sklearn": [254, 1037, 1315]}
"""Ordered categories in a file, mixed precision, a logarithm that no tree reads, and a scaler of sparse data."""


@pytest.mark.parametrize("library", list(CASES))
def test_an_import_agrees_or_is_refused(library, tmp_path):
    pytest.importorskip(library)
    seeds = [*range(40), *RARE.get(library, ())]
    refusals = list(filter(None, (compare(CASES[library](seed, tmp_path), seed) for seed in seeds)))
    assert len(refusals) <= 4
    assert all(
        re.search("a linear tree that reads several|isotonic calibration of these 3", text)
        for text in refusals
    )
