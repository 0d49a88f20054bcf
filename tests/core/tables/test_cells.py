"""Cells as numbers, text and categories, from files and from frames."""

import datetime
import decimal

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from proofglass.core.errors import InputError
from proofglass.core.tables import fold, read_table, reading


def column(*cells):
    return read_table(pa.table({"x": cells}))


def test_a_bad_number_is_named_with_its_line_and_column(save):
    table = read_table(save('Loans\n\nnote,income\n"two\nlines",1\n\nb,52k\nc,NA\nd,inf\n'))
    with pytest.raises(InputError, match=r'data.csv, line 7, column "income": "52k" is not a number'):
        table.numbers("Income")
    values, is_text = table.numbers_or_text("income")
    np.testing.assert_array_equal(values, [1, np.nan, np.nan, np.inf])
    assert is_text.tolist() == [False, True, False, False]


def test_missing_and_infinite_numbers_need_permission():
    table = column("1", "N/A", "-inf")
    with pytest.raises(InputError, match=r'row 2.*"N/A" marks a missing value'):
        table.numbers("x")
    with pytest.raises(InputError, match=r"row 3.*infinite"):
        table.numbers("x", allow_missing=True)
    assert table.numbers("x", allow_missing=True, allow_infinite=True)[2] == -np.inf
    assert table.texts("x") == ["1", "N/A", "-inf"]


@pytest.mark.parametrize(
    ("content", "point", "comma"),
    [('x,y\n"1,234",a\n', 1234, 1.234), ("x;y\n1.234;a\n", 1.234, 1234), ("x;y\n1,234;a\n", 1234, 1.234)],
)
def test_an_ambiguous_number_needs_a_hint_which_a_snapshot_keeps(save, content, point, comma):
    for table in (read_table(save(content)), read_table(read_table(save(content)).to_arrow())):
        with pytest.raises(InputError, match=r'decimal=",".* or .*decimal="."'):
            table.numbers("x")
    for mark, expected in ((".", point), (",", comma)):
        with reading(decimal=mark):
            table = read_table(save(content))
        assert table.numbers("x")[0] == read_table(table.to_arrow()).numbers("x")[0] == expected


@pytest.mark.parametrize(
    ("content", "expected"),
    [
        ("x;y\n1.234;0,5\n", 1234),
        ("x;y\n1.234;0.5\n", 1.234),
        ('x,y\n"1,234",0.5\n', 1234),
        ("x,y\n1.234,a\n", 1.234),
    ],
)
def test_other_columns_settle_the_decimal_mark(save, content, expected):
    assert read_table(save(content)).numbers("x")[0] == expected


@pytest.mark.parametrize(
    "cell",
    ["1_000", "0x10", "1,2,3", "10²", "5 kg", "$", "$5%", "(5", "-(5)", "SKU 12", "1 2", "e5", "2024-01-02"],
)
def test_near_numbers_are_text(cell):
    assert column("1.5", cell).numbers_or_text("x")[1].tolist() == [False, True]


def test_true_and_false_are_categories_that_can_be_read_as_numbers():
    for table in (column(True, False), column("TRUE", "false")):
        assert not table.is_numeric("x")
        assert table.numbers("x").tolist() == [1, 0]
        assert table.categories("x", ["False", "True"])[0].tolist() == [1, 0]


def test_spellings_merge_into_the_commonest():
    codes, labels = column("own ", "Rent", "OWN", "own", " ", None, "NA").categories("x")
    assert (codes.tolist(), labels) == ([1, 2, 1, 1, -1, -1, 0], ["NA", "own", "Rent"])


def test_known_labels_come_first_and_match_from_strict_to_loose():
    codes, labels = column("a", "A", "1.0", "007", " B", "new").categories("x", ["A", "a", "1", "7", "b"])
    assert (codes.tolist(), labels) == ([1, 0, 2, 5, 4, 6], ["A", "a", "1", "7", "b", "007", "new"])
    with pytest.raises(InputError, match=r'row 2.*"Us" could mean "US" or "us"'):
        column("US", "Us").categories("x", ["US", "us"])


def test_names_that_differ_in_case_alone_must_be_given_exactly():
    table = read_table(pa.table({"Age": [1], "AGE": [2]}))
    assert table.numbers("AGE")[0] == 2
    with pytest.raises(InputError, match="could mean"):
        table.find("age")


def test_fold_ignores_typing_but_not_meaning():
    assert fold(" STRASSE\u00a0 Ａ’s ") == fold("Straße a's")
    assert fold("10²") != fold("102")
    assert fold("é") != fold("e")


def awkward_frame():
    return pd.DataFrame(
        {
            "floats": [0.1 + 0.2, np.nan, -0.0],
            "single": np.array([0.1, 2, 3], "float32"),
            "half": np.array([0.5, 2, 3], "float16"),
            "nullable": pd.array([1, None, 3], "Int64"),
            "mixed": [1.5, "2,5", None],
            "flags": [True, 1.0, "x"],
            "nested": [[1, "a"], {"k": [None]}, np.array([1, 2])],
            "huge": [2**70, 1, 2],
            "kinds": pd.Categorical(["b", None, "a"], ["unused", "a", "b"]),
            "levels": pd.Categorical([3, 1, None]),
            "bins": pd.cut([1, 5, 9], [0, 4, 10]),
            "days": pd.to_datetime(["2024-01-02", None, "2024-01-03"]),
            "dates": [datetime.date(2024, 1, 2)] * 3,
            "money": [decimal.Decimal("1.25"), None, decimal.Decimal(2)],
            "nothing": [None] * 3,
            7: ["007", "NA", ""],
        },
        index=pd.Index(["p", "q", "r"], name="key"),
    )


def test_a_frame_keeps_its_values():
    frame = awkward_frame()
    table = read_table(frame)
    frame.loc["p", "floats"] = 9
    assert table.numbers("floats", allow_missing=True)[::2].tobytes() == np.array([0.1 + 0.2, -0.0]).tobytes()
    assert table.numbers("single")[0] == float(np.float32(0.1))
    assert table.numbers("mixed", allow_missing=True)[:2].tolist() == [1.5, 2.5]
    assert table.values("nested") == [[1, "a"], {"k": [None]}, [1, 2]]
    assert table.values("huge")[0] == 2**70
    assert table.texts("flags") == ["True", "1", "x"]
    assert table.texts("days", allow_missing=True) == ["2024-01-02", "", "2024-01-03"]
    assert table.texts("bins") == ["(0, 4]", "(4, 10]", "(4, 10]"]
    assert table.texts("key") == ["p", "q", "r"]
    assert [table.categories(name)[1] for name in ("kinds", "levels")] == [["a", "b"], ["1", "3"]]


def assert_survives_parquet(table, path):
    pq.write_table(table.to_arrow(), path)
    again = read_table(path)
    assert again.columns == table.columns
    for name in table.columns:
        assert again.values(name) == table.values(name)
        assert again.is_numeric(name) == table.is_numeric(name)
        np.testing.assert_equal(again.categories(name), table.categories(name))
        np.testing.assert_equal(again.numbers_or_text(name), table.numbers_or_text(name))


def test_a_pandas_snapshot_reads_back_the_same(tmp_path):
    assert_survives_parquet(read_table(awkward_frame()), tmp_path / "t.parquet")


def test_a_polars_frame_and_its_snapshot(tmp_path):
    pl = pytest.importorskip("polars")
    frame = pl.DataFrame({"n": [1.5, None], "s": ["007", "NA"], "l": [["a"], []], "o": [{"k": 1}, {"k": 2}]})
    table = read_table(frame.with_columns(c=pl.col("s").cast(pl.Categorical)))
    assert table.texts("c") == table.texts("s") == ["007", "NA"]
    assert table.values("l") == [["a"], []]
    assert_survives_parquet(table, tmp_path / "t.parquet")


def test_something_that_is_not_a_table_is_refused():
    with pytest.raises(InputError, match="the ratings: a list is not a table"):
        read_table([1, 2], name="the ratings")
