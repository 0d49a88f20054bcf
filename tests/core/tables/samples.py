"""One small table, saved in many ways."""

import gzip
import io
import json

import openpyxl
import pyarrow as pa
import pyarrow.parquet as pq

CLEAN = "id,home town,income\n007,Köln,1234.5\n012,NA,-0.25\n300,Köln,52000\n"
EUROPEAN = "id;home town;income\n007;Köln;1.234,5\n012;NA;-0,25\n300;Köln;52.000\n"
ROWS = [["007", "Köln", 1234.5], ["012", "NA", -0.25], ["300", "Köln", 52000]]
NAMES = ["id", "home town", "income"]
RECORDS = [dict(zip(NAMES, row, strict=True)) for row in ROWS]
JSONL = "".join(json.dumps(record) + "\n" for record in RECORDS)


def workbook(**sheets):
    book = openpyxl.Workbook()
    book.remove(book.active)
    for title, rows in sheets.items():
        sheet = book.create_sheet(title)
        for row in rows:
            sheet.append(row)
    book.save(buffer := io.BytesIO())
    return buffer.getvalue()


def parquet(table):
    pq.write_table(table, buffer := io.BytesIO())
    return buffer.getvalue()


SAME = {
    "clean": CLEAN,
    "no final newline": CLEAN.rstrip(),
    "tabs": CLEAN.replace(",", "\t"),
    "pipes": CLEAN.replace(",", "|"),
    "decimal commas": EUROPEAN,
    "declared separator": "sep=;\n" + EUROPEAN,
    "byte-order mark": CLEAN.encode("utf-8-sig"),
    "windows": CLEAN.replace("\n", "\r\n").encode("cp1252"),
    "old mac": CLEAN.replace("\n", "\r"),
    "utf-16": CLEAN.encode("utf-16"),
    "utf-16 unmarked": CLEAN.encode("utf-16-be"),
    "decomposed": CLEAN.replace("ö", "o\u0308", 1),
    "gzip": gzip.compress(CLEAN.encode(), mtime=0),
    "title": "Loans\n" + CLEAN,
    "title with a comma": "Loans, by town\n\n" + CLEAN,
    "padded title": "Loans;;\n;;\n" + EUROPEAN,
    "comments": "# made by hand\n# on Monday\n" + CLEAN,
    "empty rows": "\n" + CLEAN.replace("\n", "\n\n,,\n  \n"),
    "trailing separators": CLEAN.replace("\n", ",\n"),
    "trailing separators on rows": CLEAN.replace("\n", ",\n").replace(",\n", "\n", 1),
    "repeated header": CLEAN.replace("300", "id,home town,income\n300"),
    "totals": CLEAN + "Total,,53234.25\n",
    "saved index": ",id,home town,income\n0,007,Köln,1234.5\n1,012,NA,-0.25\n2,300,Köln,52000\n",
    "reordered": "income,id,home town\n1234.5,007,Köln\n-0.25,012,NA\n52000,300,Köln\n",
    "stray case": " ID ,Home_Town,INCOME \n007,Köln , 1234.5\n012,NA,−0.25\n300,köln,５２０００\n",
    "spaced quotes": 'id, "home town", income\n007, "Köln", "1,234.5"\n012, "NA", -0.25\n300,Köln,52000\n',
    "code fence": f"```csv\n{CLEAN}```\n",
    "json lines": JSONL,
    "json lines, stray keys": JSONL.replace('"id": "012"', '"ID": "012"') + "\n",
    "json list": json.dumps(RECORDS, indent=1),
    "parquet": parquet(pa.Table.from_pylist(RECORDS)),
    "xlsx": workbook(Data=[NAMES, *ROWS]),
    "xlsx, titled": workbook(
        Notes=[["Read me"]], Data=[["Loans"], [], *([None, *r] for r in [NAMES, *ROWS])]
    ),
}
