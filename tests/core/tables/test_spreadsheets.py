"""What spreadsheets add to a table: signs on numbers, rows of totals, and columns that number the rows."""

import numpy as np
import openpyxl
import pandas as pd
import pyarrow as pa
import pytest
from hypothesis import given
from hypothesis import strategies as st

from proofglass.core.errors import InputError
from proofglass.core.inputs import parquet_bytes
from proofglass.core.tables import is_identifier, read_table, reading


def column(*cells):
    return read_table(pa.table({"x": cells}))


@pytest.mark.parametrize(
    ("cells", "values", "unit"),
    [
        (["$110,000", "52000"], [110000, 52000], "$"),
        (["£1,250", "-£3", "£-4.50", "(£5)", "£ (6.25)", "£ -"], [1250, -3, -4.5, -5, -6.25, 0], "GBP"),
        (["1.500,00 €", "2.000 €", "−3\u00a0€", "(4,5 €)"], [1500, 2000, -3, -4.5], "EUR"),
        (["$5", "USD 6", "7 usd", "US$8"], [5, 6, 7, 8], "USD"),
        (["CHF 1'250.50"], [1250.5], "CHF"),
        (["CHF 20’400.–", "CHF 3.50"], [20400, 3.5], "CHF"),
        (["Rs. 20,400", "Rs.5"], [20400, 5], "Rs."),
        (["₹1,23,456"], [123456], "INR"),
        (["1.1%", "100 %", "(5%)", "0", "-0.07%"], [0.011, 1, -0.05, 0, -0.0007], "%"),
        (["12,5 %"], [0.125], "%"),
        (["(1,200.50)", "3", "50.75-"], [-1200.5, 3, -50.75], ""),
    ],
)
def test_numbers_as_spreadsheets_show_them(cells, values, unit):
    table = column(*cells)
    assert (table.numbers("x").tolist(), table.unit("x"), table.is_numeric("x")) == (values, unit, True)


FORMATS = ["${:,.2f}", "{:,.2f} €", "EUR {:,.2f}", "£ {:.2f}", "{:,.2f}"]


@given(
    st.lists(st.integers(-(10**12), 10**12), min_size=1, max_size=6),
    st.sampled_from(FORMATS),
    st.sampled_from(["-{}", "({})"]),
    st.sampled_from([",.", ".,", "\u202f,"]),
)
def test_any_amount_in_any_format_reads_back(cents, form, loss, marks):
    shown = (form.format(abs(amount) / 100).translate(str.maketrans(",.", marks)) for amount in cents)
    cells = [loss.format(text) if amount < 0 else text for amount, text in zip(cents, shown, strict=True)]
    assert column(*cells).numbers("x").tolist() == [amount / 100 for amount in cents]


@pytest.mark.parametrize(
    ("cells", "message"),
    [
        (["1.500 €", "4.500 €"], "reading.decimal"),
        (["€1,500"], "reading.decimal"),
        (["$1.500"], "reading.decimal"),
        (["$5", "€5"], 'row 2.*currencies are mixed: "€5"'),
        (["5%", "7"], 'row 2.*units are mixed: "7"'),
    ],
)
def test_an_amount_with_two_readings_is_refused(cells, message):
    with pytest.raises(InputError, match=message):
        column(*cells).numbers("x")


def test_other_columns_never_give_money_a_third_decimal(save):
    with pytest.raises(InputError, match=r"reading.decimal"):
        read_table(save("price,score\n€1.500,0.5\n")).numbers("price")
    assert read_table(save("price;score\n1.500 €;0,5\n")).numbers("price")[0] == 1500
    with reading(decimal="."):
        assert read_table(save("price,score\n$3.499,1\n")).numbers("price")[0] == 3.499


RECORDS = "photos,$100,$300\nmaps,$200,$500\naudio,$50,$90\n"


@pytest.mark.parametrize(
    "body",
    [
        RECORDS + "Total,$350,$890\n",
        RECORDS + "\nGrand Total:,$350,\n",
        RECORDS + "Total (3 items),$351,$889\n",
        RECORDS + "All datasets,$350,$890\n",
        RECORDS + "Overall,$350,\n",
        RECORDS + "Summe,$350,$890\n",
        RECORDS + ",$350,$890\n",
        RECORDS + "Total,$350,$890\nAverage,$116.67,$296.67\nCount,3,3\n",
        RECORDS + "Total,,\n",
        RECORDS + "Average,$117,$297\n",
        "TOTAL,$350,$890\n" + RECORDS,
        "photos,100,300\nmaps,200,500\nImages Total,300,800\naudio,50,90\nSound Total,50,90\nTotal,350,890\n",
    ],
)
def test_totals_are_not_records(save, body):
    path = save("dataset,price,value\n" + body)
    for table in (read_table(path), read_table(pd.read_csv(path, dtype=str).dropna(how="all"))):
        assert table.texts("dataset") == ["photos", "maps", "audio"]
        assert table.numbers("price").tolist() == [100, 200, 50]
        assert "Skipped the totals" in " ".join(table.notes)


def test_a_total_may_be_labelled_in_any_column(save):
    text = "id,a,b,c,price\n1,x,x,x,10\n2,y,y,y,20\n3,z,z,z,45\n4,,,Total,75\n"
    assert read_table(save(text)).numbers("price").tolist() == [10, 20, 45]


def test_a_row_for_all_with_a_price_of_its_own_may_be_an_offer(save):
    with pytest.raises(InputError, match=r"reading.totals=.skip"):
        read_table(save(f"dataset,price,value\n{RECORDS}All,$300,$890\n"))


@pytest.mark.parametrize(
    ("formats", "is_mixed"),
    [
        (['"$"#,##0.00', "#,##0.00 [$€-407]"], True),
        (["[$£-809]0", '0 "CHF"'], True),
        (["[$$-409]#,##0", "[$USD] 0"], False),
        (["[$-409]0", "[$€-407]0"], False),
    ],
)
def test_currencies_that_only_the_cell_formats_show(formats, is_mixed, tmp_path):
    book = openpyxl.Workbook()
    book.active.append(["price"])
    for row, number_format in enumerate(formats, 2):
        book.active.cell(row, 1, 1.234).number_format = number_format
    book.save(tmp_path / "prices.xlsx")
    table = read_table(tmp_path / "prices.xlsx")
    if is_mixed:
        with pytest.raises(InputError, match="currencies are mixed"):
            table.numbers("price")
    else:
        assert table.numbers("price").tolist() == [1.234, 1.234]


def test_a_total_that_does_not_add_up_needs_a_hint_which_a_snapshot_keeps(save):
    path = save(f"dataset,price,value\n{RECORDS}Total,$999,$999\n")
    with pytest.raises(InputError, match=r"line 5.*reading.totals=.skip"):
        read_table(path)
    for choice, rows in (("skip", 3), ("keep", 4)):
        with reading(totals=choice):
            table = read_table(path)
        assert len(table) == len(read_table(table.to_arrow())) == rows


@pytest.mark.parametrize(
    "body",
    [
        "Shell,UK,300\nBP,UK,200\nTotal,France,180\n",
        "total,a,1\npartial,b,2\ntotal,c,7\ntotal,d,2\npartial,e,1\ntotal,f,3\n",
        "a,x,10\nb,x,20\nc,total,30\n",
        "1,1,Kind\n1,3,Mean\n2,2,Kind\n2,2,Mean\n",
        "Alien,1,5\nHeat,2,6\nTotal Recall,90,2\n",
        "good,1,5\nbad,2,6\naverage,,\n",
        "a,x,1\nb,y,2\n,z,3\n",
    ],
)
def test_the_word_total_can_be_data(save, body):
    assert len(read_table(save("name,place,size\n" + body))) == body.count("\n")


@pytest.mark.parametrize("word", ["total", "average", "Mean", "sum", "max"])
def test_no_record_is_lost_for_holding_such_a_word(word):
    random, refused = np.random.default_rng(0), 0
    for _ in range(150):
        size = random.integers(12, 60)
        columns = {
            "answer": random.choice([word, "some", "none"], size, p=[0.1, 0.6, 0.3]),
            "id": np.arange(size),
            "score": random.integers(1, 6, size),
        }
        order = random.permutation(list(columns))
        try:
            assert len(read_table(pa.table({name: columns[name] for name in order}))) == size
        except InputError:
            refused += 1
    assert refused < 8


RNG = np.random.default_rng(0)
SPARSE = RNG.choice(10**6, 200, replace=False)


@pytest.mark.parametrize(
    ("name", "values", "expected"),
    [
        ("id", SPARSE, True),
        ("CustomerID", SPARSE // 10**4 + 1, True),
        ("Loan Number", SPARSE, True),
        ("anything", np.arange(1, 201), True),
        ("anything", RNG.permutation(200) + 5000, True),
        ("anything", np.sort(RNG.choice(230, 200, replace=False)), True),
        ("anything", [f"A-{k}" for k in SPARSE], True),
        ("income", SPARSE, False),
        ("income", np.sort(SPARSE), False),
        ("income", [f"${k:,}" for k in SPARSE], False),
        ("income", ["unknown", *map(str, SPARSE)], False),
        ("income", [f"RM{k:,}" for k in SPARSE], False),
        ("income", [f"${k / 1000}K" for k in SPARSE], False),
        ("anything", [f"C{k}" for k in SPARSE], True),
        ("amount paid", SPARSE, False),
        ("site_id", SPARSE % 12, False),
        ("year", np.arange(1900, 2020), False),
        ("heat index", RNG.normal(size=200), False),
    ],
)
def test_identifiers(name, values, expected):
    assert is_identifier(read_table(pd.DataFrame({name: values})), name) is expected


def test_a_part_of_a_frame_holds_nothing_else_and_reads_the_same(save):
    frame = pd.DataFrame(
        {"who": ["Ann", "Bo"], "town": pd.Categorical(["Ulm", "Aue"]), "x": ["1.234", "0,5"]}
    )
    part = read_table(save(parquet_bytes(read_table(frame).keeping(["town", "X"], rows=[0]).to_arrow())))
    assert (part.columns, part.values("town")) == (["town", "x"], ["Ulm", None])
    assert "Aue" not in str(part.to_arrow())
    np.testing.assert_array_equal(part.numbers("x", allow_missing=True), [1234, np.nan])
