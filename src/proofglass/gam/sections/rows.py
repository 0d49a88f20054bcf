"""Report sections on reason codes, recourse and shares, and what all sections on rows have in common."""

import itertools
from collections import Counter

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from proofglass.core import blocks
from proofglass.core.errors import listed
from proofglass.gam.model.evidence import OfferedChange, RowHead

MOST_CASES = 200


def label(row: RowHead) -> str:
    prediction = row["prediction"]
    name = f"Case {row['id']}" if "id" in row else f"Row {row['row']}"
    return f"{name}: {prediction}" if isinstance(prediction, str) else f"{name}: {prediction:,.6g}"


def frequencies(lists: pa.ChunkedArray, rows: int, title: str) -> blocks.Bars:
    counts = pc.value_counts(pc.list_flatten(lists)).to_pylist()
    common = Counter({item["values"]: item["counts"] for item in counts}).most_common(20)
    values = [round(100 * count / max(rows, 1), 1) for _, count in common]
    return blocks.Bars(
        title=title,
        labels=[name for name, _ in common],
        values=values,
        value_label="% of rows",
        value_range=(0, 100),
    )


def reasons_section(table: pa.Table) -> blocks.Section:
    verdicts = {
        True: "These reasons alone guarantee the outcome, whatever the other features are.",
        False: "These are the main reasons. Alone they do not guarantee the outcome.",
        None: "These are the main reasons. Whether they alone guarantee the outcome is not known.",
    }
    cases = [
        blocks.Case(
            label=label(row),
            sentences=[
                verdicts[row["sufficient"]]
                if row["codes"]
                else "No feature is worse than the applicants' average.",
                *(
                    f"This letter would rest on {name}, which is protected."
                    for name in row.get("protected", ())
                ),
            ],
            table=blocks.Table(
                columns=("code", "reason", "cost to the score"),
                rows=list(zip(row["codes"], row["texts"], row["shortfalls"], strict=True)),
            ),
        )
        for row in table.slice(0, MOST_CASES).to_pylist()
    ]
    caption = f"The first {len(cases)} cases." if len(cases) < len(table) else ""
    chart = frequencies(table["texts"], len(table), "How often each reason is given")
    figures = (blocks.Cases(cases=cases, caption=caption), chart) if cases else ()
    return blocks.Section(title="Reasons", blocks=[*figures, blocks.Rows(table="letters")])


def options_section(table: pa.Table, is_advice: bool) -> blocks.Section:
    grouped = itertools.groupby(table.slice(0, 20 * MOST_CASES).to_pylist(), lambda option: option["row"])
    by_row = [list(options) for _, options in itertools.islice(grouped, MOST_CASES)]
    cases = [
        blocks.Case(label=label(each[0]), sentences=[_sentence(one, is_advice) for one in each])
        for each in by_row
    ]
    first = table.filter(table["option"].to_numpy() == 1)
    caption = f"The first {len(cases)} rows." if len(cases) < len(first) else ""
    chart = frequencies(first["features"], len(first), "In the cheapest change")
    figures = (blocks.Cases(cases=cases, caption=caption), chart) if cases else ()
    return blocks.Section(
        title="Options" if is_advice else "Nearest inputs", blocks=[*figures, blocks.Rows(table="options")]
    )


def _sentence(option: OfferedChange, is_advice: bool) -> str:
    if option["status"] == "none":
        return "No allowed change is enough. This is proved."
    least = f"{option['cost_at_least']:.4g}"
    if option["cost"] is None:
        return f"Time or rounding left it open. Any further change costs at least {least}."
    moves = zip(option["features"], option["before"], option["after"], strict=True)
    proof = "proved cheapest" if option["status"] == "proved" else f"none costs under {least}"
    if option["option"] > 1:
        proof += ", of those that do not repeat an earlier option"
    cost = f"Cost {option['cost']:.4g} ({proof})."
    if not is_advice:
        text = listed(f"{name} were {after} and not {before or 'missing'}" for name, before, after in moves)
        return f"The model's outcome would differ if {text}. {cost}"
    text = listed(f"{name} from {before or 'missing'} to {after}" for name, before, after in moves)
    return f"Option {option['option']}: change {text}. {cost}"


def share_sections(tables: dict[str, pa.Table], probability: float | None) -> list[blocks.Section]:
    rows = tables["rows"]
    counts, edges = np.histogram(rows["low"].to_numpy(), bins=20, range=(0, 1))
    share = "share of completions that keep the outcome (lower bound)"
    figures: list[blocks.Block] = [
        blocks.Histogram(edges=edges, counts=counts, x_label=share, y_label="rows")
    ]
    if probability is not None:
        figures.append(frequencies(rows["held"], len(rows), "In the reason"))
    sections = [blocks.Section(title="Shares", blocks=[*figures, blocks.Rows(table="rows")])]
    if "shap" in tables:
        charts = []
        shap = tables["shap"].to_pandas()
        for row, part in list(shap.groupby("row"))[:12]:
            part = part.loc[part.low.abs().nlargest(15).index]
            middle, zero = (part.low + part.high) / 2, [blocks.Rule(value=0)]
            charts.append(
                blocks.Forest(
                    title=f"Row {row}",
                    labels=part.feature,
                    values=middle,
                    low=part.low,
                    high=part.high,
                    rules=zero,
                )
            )
        caption = "What each feature adds to the chance of the row's own outcome, for the first rows."
        gallery = blocks.Gallery(charts=charts, caption=caption)
        sections.append(
            blocks.Section(title="SHAP of the decision", blocks=[gallery, blocks.Rows(table="shap")])
        )
    return sections
