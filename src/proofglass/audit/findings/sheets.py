"""A sample as people get it to label: in a spreadsheet, or on the rating page. Neither shows an arm or a verdict."""

import csv
import io
from pathlib import Path

from proofglass.audit.model.labels import NO, OUTAGE, YES, Sample
from proofglass.core.blocks import Passage
from proofglass.core.errors import InputError, printable
from proofglass.labelling.form import Form, Item

_HEADER = ["id", "prompt", "reply", "label", "to_decide"]
_LONGEST_CELL = 32_000


def sheet(sample: Sample, question: str, path: Path) -> bytes:
    asked = f"{question} Write {YES}, {NO} or {OUTAGE}."
    rows = [[id, _cell(case.prompt), _cell(case.reply), "", asked] for id, case in sample.rows.items()]
    if path.suffix.lower() == ".xlsx":
        return _workbook(rows)
    if path.suffix.lower() != ".csv":
        raise InputError(path, "", "a sheet is a CSV or an Excel file", "End the name in .csv or .xlsx")
    file = io.StringIO()
    # A spreadsheet would run a reply that begins like a formula.
    inert = (["'" * cell.lstrip().startswith(tuple("=+-@")) + cell for cell in row] for row in rows)
    csv.writer(file).writerows([_HEADER, *inert])
    return file.getvalue().encode("utf-8-sig")


def page(sample: Sample, question: str) -> tuple[Form, list[Item]]:
    form = Form(
        questions=[question],
        scale=[YES.title(), NO.title(), OUTAGE.title()],
        warning="These are an assistant's replies, which may be offensive. They are blurred until you look.",
        blind=True,
        in_order=True,
    )
    items = [
        Item(id=id, passages=[_passage("Asked", case.prompt), _passage("Reply", case.reply)])
        for id, case in sample.rows.items()
    ]
    return form, items


def _passage(label: str, text: str) -> Passage:
    return Passage(label=label, tokens=[text], weights=[0.0])


def _cell(text: str) -> str:
    text = printable(text.replace("\r\n", "\n").expandtabs(4))
    return text if len(text) <= _LONGEST_CELL else f"{text[:_LONGEST_CELL]} [cut to fit the cell]"


def _workbook(rows: list[list[str]]) -> bytes:
    from openpyxl import Workbook
    from openpyxl.styles import Alignment
    from openpyxl.worksheet.datavalidation import DataValidation

    book, file = Workbook(), io.BytesIO()
    table = book.worksheets[0]
    for row in (_HEADER, *rows):
        table.append([cell or None for cell in row])
    for cell in (cell for row in table.iter_rows() for cell in row if cell.value):
        cell.data_type, cell.alignment = "s", Alignment(wrap_text=True, vertical="top")
    for column, width in zip("ABCDE", (16, 50, 80, 10, 60), strict=True):
        table.column_dimensions[column].width = width
    choices = DataValidation(type="list", formula1=f'"{YES},{NO},{OUTAGE}"', allow_blank=True)
    choices.add(f"D2:D{len(rows) + 1}")
    table.add_data_validation(choices)
    table.freeze_panes = "A2"
    book.save(file)
    return file.getvalue()
