import numpy as np
import pytest
from pydantic import TypeAdapter

from proofglass.core import blocks as b
from tests.report import samples

STORED = TypeAdapter(tuple[b.Section, ...])


def test_every_kind_of_block_survives_json():
    scale = b.Scale(low=0, high=1, cut_off=0.4, ends=["0%", "100%"], cut_off_text="40%", sides=["yes", "no"])
    book = b.CaseBook(table="cases", total=3, option="--rows N", scale=scale)
    sections = (*samples.sections(), b.Section(title="Cases", blocks=[book, b.Exchanges(table="exchanges")]))
    assert STORED.validate_json(STORED.dump_json(sections, warnings="error")) == sections
    drawn = {type(block) for section in sections for block in section.blocks}
    assert drawn == set(b.Block.__args__)


def test_arrays_and_numbers_that_are_not_finite_become_plain_values():
    series = b.Series(x=np.arange(3), y=np.array([0.5, np.nan, np.inf], dtype=np.float32))
    assert (series.x, series.y) == ((0.0, 1.0, 2.0), (0.5, None, None))
    table = b.Table(columns=np.array(["a", "b", "c"]), rows=[[np.int64(3), -np.inf, ["x", "y"]]])
    assert table.rows == ((3, "-∞", "x, y"),)
    assert type(table.rows[0][0]) is int


@pytest.mark.parametrize(
    ("block", "fields", "message"),
    [
        (b.Series, {"x": [1, 2], "y": [1]}, "y has 1 entries, x has 2"),
        (b.Table, {"columns": ["a"], "rows": [[1, 2]]}, "needs 1 cells"),
        (b.Histogram, {"edges": [0, 1], "counts": [1, 2]}, "one more edge"),
        (b.HeatMap, {"rows": ["a"], "columns": ["b"], "values": [[1, 2]]}, "1 rows of 1"),
        (b.Graph, {"nodes": [], "edges": [b.Edge(source="a", target="a")]}, "not listed"),
        (b.Image, {"png": "AAAA"}, "not a PNG"),
    ],
)
def test_contradictory_fields_are_refused(block, fields, message):
    with pytest.raises(ValueError, match=message):
        block(**fields)
