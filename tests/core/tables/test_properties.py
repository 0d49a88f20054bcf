"""Seeded random files, checked against the standard library, and damaged ones that must not crash."""

import csv
import io
import random
import time

import numpy as np
import pytest

from proofglass.core.errors import InputError
from proofglass.core.tables import read_table, reading
from tests.core.tables.samples import SAME

PIECES = ["a", "Zoë", "NA", "007", "1.5", " ", ",", ";", "\t", "|", '"', "\n", "#", "\\", "'", "字"]


def test_what_the_csv_module_writes_is_read_back_with_true_line_numbers(save):
    rng = random.Random(0)
    for _ in range(400):
        names = [f"c{n}" for n in range(rng.randint(2, 5))]
        text = io.StringIO()
        text.write(rng.choice(["", "Report\n", "Report\n\n"]))
        writer = csv.writer(
            text,
            delimiter=rng.choice(",;\t|"),
            quoting=rng.choice([csv.QUOTE_MINIMAL, csv.QUOTE_ALL]),
            lineterminator=rng.choice(["\n", "\r\n"]),
        )
        writer.writerow(names)
        rows, places = [], []
        for _ in range(rng.randint(1, 8)):
            text.write(rng.choice(["", "", "\n", " \n"]))
            places.append("line " + str(text.getvalue().count("\n") + 1))
            rows.append(["".join(rng.choices(PIECES, k=rng.randint(0, 4))) for _ in names])
            rows[-1][rng.randrange(len(names))] += "x"
            writer.writerow(rows[-1])
        table = read_table(save(text.getvalue()), expect=rng.choice([(), names]))
        assert table.columns == names, text.getvalue()
        assert [list(row) for row in zip(*map(table.values, names), strict=True)] == rows, text.getvalue()
        assert [table.place(row) for row in range(len(rows))] == places, text.getvalue()


@pytest.mark.parametrize("mark", [".", ","])
def test_floats_are_rounded_as_python_rounds_them(save, mark):
    rng = random.Random(1)
    cells = [f"{rng.randrange(10**9)}.{rng.randrange(10**25)}e{rng.randint(-330, 290)}" for _ in range(3000)]
    cells += ["9007199254740993", "2.2250738585072011e-308", "4.9e-324", "-0.0", "+1.5", ".5", "5."]
    table = read_table(save("x;y\n" + "".join(f"{cell.replace('.', mark)};a\n" for cell in cells)))
    assert table.numbers("x").tobytes() == np.array([float(cell) for cell in cells]).tobytes()


def test_grouped_numbers_are_read_correctly_or_refused(save):
    rng = random.Random(2)
    read = 0
    for _ in range(300):
        mark, group = rng.choice([".,", ",.", ", ", ".'", ",\u202f"])
        digits = rng.randint(0, 4)
        written = [
            f"{rng.uniform(-1, 1) * 10 ** rng.randint(0, 7):,.{digits}f}" for _ in range(rng.randint(1, 3))
        ]
        expected = [float(cell.replace(",", "")) for cell in written]
        path = save("x;y\n" + "".join(f"{cell.translate({44: group, 46: mark})};a\n" for cell in written))
        with reading(decimal=mark):
            assert read_table(path).numbers("x").tolist() == expected
        try:
            assert read_table(path).numbers("x").tolist() == expected
            read += 1
        except InputError as error:
            assert "reading(decimal" in str(error)
    assert 240 < read < 300


def damaged(rng, content):
    data = bytearray(content if isinstance(content, bytes) else content.encode())
    for _ in range(rng.randint(1, 4)):
        at = rng.randrange(len(data) + 1)
        patch = rng.choice(
            [b"", rng.randbytes(1), rng.choice(PIECES).encode(), data[rng.randint(0, at) : at][:40]]
        )
        data[at : at + rng.choice([0, 1, len(patch), 9])] = patch
    return bytes(data)


def use_every_column(path):
    table = read_table(path)
    assert all(note.endswith(".") for note in table.notes)
    for name in table.columns:
        sizes = {
            len(table.categories(name)[0]),
            len(table.texts(name, allow_missing=True)),
            len(table.values(name)),
        }
        assert sizes == {len(table), len(table.numbers_or_text(name)[0])}
    assert table.place(len(table) - 1)


def test_damaged_files_give_a_table_or_an_input_error(save):
    rng = random.Random(3)
    refused = 0
    for content in list(SAME.values()) * 25:
        try:
            use_every_column(save(damaged(rng, content)))
        except InputError:
            refused += 1
    assert 0.1 < refused / (25 * len(SAME)) < 0.9


@pytest.mark.parametrize("piece", ['"', '""', '",', ' "', " ", "\n", ",", "1,", '{"a":', "[", ",\n"])
@pytest.mark.parametrize("head", ["", "a,b\n"])
def test_repetitive_input_takes_linear_time(save, head, piece):
    started = time.process_time()
    try:
        use_every_column(save(head + piece * 100_001 + "x"))
    except InputError as error:
        assert len(str(error)) < 600
    assert time.process_time() - started < 3
