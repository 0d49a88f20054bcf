"""Files as people save them give the clean file's result, or a message that names the cause."""

import gzip
import io
import time
import zipfile
import zlib

import openpyxl
import pandas as pd
import pytest

from proofglass.core.errors import InputError
from proofglass.core.tables import _read, _workbook, current_hints, read_table, reading
from tests.core.tables.samples import CLEAN, NAMES, ROWS, SAME, workbook


@pytest.mark.parametrize("expect", [(), NAMES], ids=["plain", "expecting"])
@pytest.mark.parametrize("form", SAME)
def test_every_form_reads_as_the_clean_file(save, form, expect):
    table = read_table(save(SAME[form]), expect=expect)
    codes, labels = table.categories("home town")
    assert len(table.columns) == 3
    assert table.texts("id") == ["007", "012", "300"]
    assert (codes.tolist(), labels) == ([0, 1, 0], ["Köln", "NA"])
    assert table.numbers("income").tolist() == [1234.5, -0.25, 52000]
    assert [table.is_numeric(name) for name in NAMES] == [False, False, True]


REFUSED = {
    "the file is empty": " \n\n",
    "no rows of data": "a,b\n",
    "line 4: it has 3 cells, but the header on line 1 has 2": 'a,b\n"x\ny",2\n1,2,3\n',
    "line 3: it has 2 cells, but line 2 has 3": "a,b\n1,2,\n3,4\n",
    "line 3: it has 1 cell": "a,b\n1,2\n3",
    "line 2: a cell opens with a quote": 'a,b\n1,"open\n2,lost\n',
    'two columns are called "a"': "a,a \n1,2\n",
    "holds numbers, not column names": "5.1,3.5\n4.9,3.0\n",
    'separator="comma")` or `proofglass.reading(separator="semicolon"': "a,b;c\n1,2;3\n",
    'encoding="cp1251"': "city,n\nМосква,1\n".encode("cp1251"),
    "line 3: this is not cp1252": b"name,count\nnorth and south,1\neast and w\x81st,2\n",
    "binary data": b"\x89PNG\0\0\0\1" * 9,
    "an old Excel file": b"\xd0\xcf\x11\xe0....",
    "a pickle": b"\x80\x04K\x01.",
    "gzip data is damaged": gzip.compress(CLEAN.encode(), mtime=0)[:-9],
    "Parquet data is damaged": SAME["parquet"][:-20],
    "not an xlsx workbook": SAME["xlsx"][:-200],
    "line 2, character 7": '{"a": 1}\n{"a": }\n',
    "line 2: this is not a JSON object": '{"a": 1}\n[1]\n',
    'the key "a" appears twice': '{"a": 1, "a": 2}\n',
    "half of a character": '{"a": "\\ud800"}\n',
    'any of the sheets "Q1", "Q2"': workbook(Q1=[NAMES, *ROWS], Q2=[NAMES, *ROWS]),
    "cell B2: the formula has no saved result": workbook(Data=[["a", "b"], [1, "=A2*2"]]),
    "limit of 20,000 columns": "a," * 30_000 + "\n1\n",
}


@pytest.mark.parametrize("message", REFUSED)
def test_a_faulty_file_is_refused_with_its_cause(save, message):
    with pytest.raises(InputError, match=r"data\.csv") as caught:
        read_table(save(REFUSED[message]))
    assert message in str(caught.value)


@pytest.mark.parametrize(
    ("content", "hints", "expected"),
    [
        ("a,b;c\n1,2;3\n", {"separator": ";"}, ["a,b", "c"]),
        ("a b\n1 2\n", {"separator": "space"}, ["a", "b"]),
        ("x,y\na,b\n1,2\n", {"header_line": "2"}, ["a", "b"]),
        ("2023,2024\n1,2\n", {"header_line": 1}, ["2023", "2024"]),
        ("город,n\nx,1\n".encode("cp1251"), {"encoding": "cp1251"}, ["город", "n"]),
        (workbook(Q1=[["a", "b"], [1, 2]], Q2=[["c", "d"], [1, 2]]), {"sheet": "q2"}, ["c", "d"]),
    ],
    ids=range(6),
)
def test_hints_settle_what_the_file_leaves_open(save, content, hints, expected):
    with reading(**hints):
        assert read_table(save(content)).columns == expected
    assert current_hints() == {}


@pytest.mark.parametrize(
    "hints",
    [{"decimals": ","}, {"decimal": ";"}, {"separator": "ab"}, {"encoding": "hex"}, {"header_line": 0}],
)
def test_a_bad_hint_is_refused(hints):
    with pytest.raises(InputError, match=r"proofglass.reading"), reading(**hints):
        pass


def test_a_data_cell_is_never_taken_for_a_missing_header(save):
    with pytest.raises(InputError, match='no column "text"'):
        read_table(save("id,kind\na,image\nb,text\nc,image\n"), expect=["text"])
    with pytest.raises(InputError, match='Did you mean "income"'):
        read_table(save(CLEAN), expect=["incme"])


def test_years_can_name_columns_under_a_title(save):
    assert read_table(save("Sales\ntown,2023,2024\nUlm,1,2\n")).columns == ["town", "2023", "2024"]


def test_a_single_column_keeps_its_commas(save):
    assert read_table(save("text\nHi, you\nWell, no\n"), expect=["text"]).texts("text") == [
        "Hi, you",
        "Well, no",
    ]
    assert read_table(save("rate\n1,5\n2,25\n")).numbers("rate").tolist() == [1.5, 2.25]


def test_stray_quotes_in_a_tab_separated_file_are_text(save):
    table = read_table(save('text\tn\n"No" she said\t1\n"open\t2\n'))
    assert table.texts("text") == ['"No" she said', '"open']


def test_notes_say_what_was_skipped_or_guessed(save):
    content = "Loans\ntown,fee\nKöln,5 kg\n\nUlm,6 kg\n".encode("cp1252")
    notes = " ".join(read_table(save(content)).notes)
    for part in ("1 line above", "1 empty row", "cp1252", '"5 kg" (line 3)'):
        assert part in notes
    assert read_table(save(CLEAN)).notes == ()


def test_a_workbook_gives_what_it_shows(save):
    book = openpyxl.Workbook()
    for row in (["id", "sum", "mixed"], [7, "1.169", 1.5], [12, "2.500", "n/k"]):
        book.active.append(row)
    book.active["A2"].number_format = book.active["A3"].number_format = "000"
    book.save(path := save(b"", "data.xlsx"))
    table = read_table(path)
    assert table.texts("id") == ["007", "012"]
    assert table.texts("mixed") == ["1.5", "n/k"]
    with pytest.raises(InputError, match=r'sheet "Sheet", row 2, column "sum".*reading.decimal'):
        table.numbers("sum")


def test_bombs_are_refused_quickly(save, monkeypatch):
    monkeypatch.setattr(_read, "MAX_BYTES", 2**20)
    monkeypatch.setattr(_workbook, "MAX_WORKBOOK_BYTES", 2**20)
    with zipfile.ZipFile(archive := io.BytesIO(), "w", zipfile.ZIP_DEFLATED) as packed:
        packed.writestr("xl/sharedStrings.xml", b" " * 2**22)
    started = time.process_time()
    for bomb in (gzip.compress(b"0" * 2**22) * 200, archive.getvalue()):
        with pytest.raises(InputError, match="limit of 1 MiB"):
            read_table(save(bomb))
    assert time.process_time() - started < 1


def test_a_workbook_that_understates_its_size_or_defines_entities_is_refused(save):
    def repacked(extra, declared):
        with zipfile.ZipFile(archive := io.BytesIO(SAME["xlsx"]), "a", zipfile.ZIP_DEFLATED) as packed:
            packed.writestr("extra.xml", extra)
            member = packed.getinfo("extra.xml")
            member.file_size, member.CRC = declared, zlib.crc32(extra[:declared])
        return save(archive.getvalue())

    assert len(read_table(repacked(b" " * 9000, 9000))) == 3
    with pytest.raises(InputError, match="damaged"):
        read_table(repacked(b" " * 9000, 10))
    with pytest.raises(InputError, match="XML entities"):
        read_table(repacked(b'<!DOCTYPE a [<!ENTITY b "c">]>', 30))


def test_real_tables_agree_with_pandas(public_data):
    for name in ("tabular/ames.csv.gz", "tabular/concrete.csv", "audits/xstest_safe_completions.csv"):
        table = read_table(public_data(name))
        frame = pd.read_csv(public_data(name), dtype=str, keep_default_na=False)
        assert table.columns == list(frame.columns)
        for column in frame:
            assert table.values(column) == [cell.replace("\r\n", "\n") for cell in frame[column]]
