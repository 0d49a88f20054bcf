"""Report sections on rows: a decision's reasons in plain words, and its margin as a picture."""

from collections.abc import Sequence

import numpy as np
import pyarrow as pa

from proofglass.core import blocks
from proofglass.core.errors import listed
from proofglass.gam.inputs.question import RowQuestion
from proofglass.gam.model.background import shap_values
from proofglass.gam.model.evidence import ExplainedRow
from proofglass.gam.model.structure import Floats, Ints
from proofglass.gam.sections.model import scale_of, short
from proofglass.gam.sections.rows import MOST_CASES, frequencies, label

_MOST_STEPS = 16


def changes(names: Sequence[str], values: Sequence[str | None]) -> str:
    texts = ("missing" if value is None else value for value in values)
    return listed(f"{name} were {text}" for name, text in zip(names, texts, strict=True))


def explanation_sections(
    question: RowQuestion, rows: pa.Table, outcomes: Ints, seed: int
) -> list[blocks.Section]:
    chosen = np.sort(np.random.default_rng(seed).choice(len(rows), min(len(rows), MOST_CASES), replace=False))
    adverse = question.decision.adverse
    chosen = chosen[np.argsort(outcomes[chosen] != adverse, kind="stable")]
    columns = question.cases.columns[:, chosen]
    values, base, scores = shap_values(question.model, columns)
    cases = []
    for k, row in enumerate(rows.take(chosen).to_pylist()):
        held = {
            name: f"{name} = {', '.join(short(question.model.features[i], columns[i, k]) for i in features)}"
            for name, features in question.model.groups.items()
        }
        margin = (
            None if row["sufficient"] is None else _margin(question, row, held, values[:, k], base, scores[k])
        )
        cases.append(blocks.Case(label=label(row), sentences=_sentences(row, held), margin=margin))
    caption = f"A random sample of {len(cases)} of the {len(rows):,} rows." if len(cases) < len(rows) else ""
    overview = [
        frequencies(rows["sufficient"], len(rows), "In the set that guarantees the outcome"),
        frequencies(rows["contrastive"], len(rows), "In the change that flips it"),
    ]
    shown = [name for name in rows.column_names if not name.endswith(("_at_least", "_complete"))]
    return [
        blocks.Section(title="One decision at a time", blocks=[blocks.Cases(cases=cases, caption=caption)]),
        blocks.Section(title="Which features the reasons name", blocks=[blocks.Gallery(charts=overview)]),
        blocks.Section(title="Every row", blocks=[blocks.Rows(table="rows", columns=shown)]),
    ]


def _sentences(row: ExplainedRow, held: dict[str, str]) -> list[str]:
    if row["status"] == "disagrees":
        return [f"Production gave {row['production']}, which this model does not. No reason is given for it."]
    sufficient, contrastive = row["sufficient"], row["contrastive"]
    sentences = []
    if "probability" in row:
        sentences.append(f"The model gives this outcome a probability of {row['probability']:.1%}.")
    if not sufficient:
        text = "Every input in the domain gets this outcome, so no feature is needed to explain it."
        return [*sentences, text]
    sentences.append(
        f"Why: {listed(held[name] for name in sufficient)}. With these, the outcome is the same whatever the rest are. "
        + _minimal(len(sufficient), row["sufficient_at_least"], "No shorter list guarantees it.")
    )
    if contrastive:
        sentences.append(
            f"What would change it: the outcome would differ if {changes(contrastive, row['flip_to'])}. "
            + _minimal(
                len(contrastive), row["contrastive_at_least"], "No fewer changes do." * (len(contrastive) > 1)
            )
        )
    sentences += [f"Also enough: {listed(other)}." for other in (row.get("smallest") or ())[1:]]
    if row.get("proposed") is False:
        against = changes(row["counterexample"], row["counterexample_values"])
        sentences.append(f"The proposed reason is not enough: the outcome would differ if {against}.")
    elif row.get("proposed"):
        sentences.append("The proposed reason is enough.")
    return sentences


def _minimal(size: int, least: int, proved: str) -> str:
    open_ = f"Time or rounding left it open: the shortest has between {least} and {size}."
    return proved if least == size else open_


def _margin(
    question: RowQuestion,
    row: ExplainedRow,
    held: dict[str, str],
    values: Floats,
    base: Floats,
    scores: Floats,
) -> blocks.Margin:
    decision, scale = question.decision, scale_of(question.model)
    steps, start, lines = values[:, 0], base[0], [blocks.Rule(value=decision.bar, label="cut-off")]
    if decision.kind == "tolerance":
        lines = [blocks.Rule(value=scores[0] + sign * decision.bar, label="tolerance") for sign in (-1, 1)]
    elif decision.kind == "largest":
        first, second = np.argsort(-scores, kind="stable")[:2]
        steps, start = values[:, first] - values[:, second], base[first] - base[second]
        scale = f'lead of "{decision.labels[first]}" over "{decision.labels[second]}"'
        lines = [blocks.Rule(value=0, label="tie")]
    names, order = list(held), np.argsort(-np.abs(steps), kind="stable")
    drawn = [
        blocks.Step(label=held[names[u]], change=steps[u], emphasis=names[u] in row["sufficient"])
        for u in order[:_MOST_STEPS]
    ]
    if len(rest := order[_MOST_STEPS:]):
        drawn.append(blocks.Step(label=f"{len(rest)} others", change=steps[rest].sum()))
    caption = f"Each feature's exact share (SHAP) of the {scale}. The highlighted ones guarantee the outcome."
    return blocks.Margin(
        start=start,
        steps=drawn,
        thresholds=lines,
        start_label="average case",
        end_label="this case",
        caption=caption,
    )
