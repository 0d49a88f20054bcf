"""Report sections on the model itself: its shape functions, its domain, and inputs that witness what it can do."""

from collections.abc import Sequence
from typing import Literal

import numpy as np

from proofglass.core import blocks
from proofglass.gam.model.domains import describe
from proofglass.gam.model.evidence import ExaminedFeature
from proofglass.gam.model.links import LINKS
from proofglass.gam.model.segments import segments
from proofglass.gam.model.structure import (
    CurveTerm,
    Feature,
    Floats,
    Model,
    NetworkTerm,
    TableTerm,
    Term,
    TreesTerm,
)

_MOST_SHAPES = 100
_MOST_PAIRS = 6
_MOST_CATEGORIES = 15
_MOST_SPLIT_FEATURES = 20


def scale_of(model: Model) -> str:
    scale = "points" if model.decimal else LINKS[model.link].scale
    if model.classes and model.outputs == 1 and model.link != "identity":
        return f'{scale} of "{model.classes[1]}"'
    return scale


def model_sections(model: Model) -> list[blocks.Section]:
    rows = [(feature.name, describe(feature)) for feature in model.features]
    text = "A feature that is not held may take any of these values, or keep the row's own."
    domain = (blocks.Paragraph(text=text), blocks.Table(columns=("feature", "values"), rows=rows))
    return [
        blocks.Section(
            title="The model", blocks=_splits(model, model.trees) if model.trees else _shapes(model)
        ),
        blocks.Section(title="Domain", blocks=domain, folded=True),
    ]


def _splits(model: Model, trees: TreesTerm) -> list[blocks.Block]:
    counts = np.bincount(trees.reads[trees.nodes[trees.nodes >= 0]])
    shown = np.argsort(-counts, kind="stable")[:_MOST_SPLIT_FEATURES]
    text = f"It has {model.shape}, with {len(trees.leaves):,} leaves."
    text += " What a feature adds depends on the others, so it has no shape of its own."
    if model.band:
        text += f" Its library's rounding moves a difference of scores by {model.band:.1g} at most,"
        text += " and every proof holds by more."
    labels, values = [model.names[i] for i in shown], counts[shown].astype(float)
    return [
        blocks.Paragraph(text=text),
        blocks.Bars(title="Splits on each feature", labels=labels, values=values),
    ]


def _shapes(model: Model) -> list[blocks.Block]:
    ranked = sorted(model.terms, key=lambda term: -_importance(model, term))
    singles = [_shape(model, term) for term in ranked if len(term.features) == 1][:_MOST_SHAPES]
    joint = [term for term in ranked if len(term.features) == 2]
    caption = (
        f"What each feature adds to the {scale_of(model)}, strongest first. Each chart has its own scale."
    )
    figures: list[blocks.Block] = [blocks.Gallery(charts=singles, caption=caption)] if singles else []
    if joint:
        maps = [_surface(model, term) for term in joint[:_MOST_PAIRS]]
        caption = f"The {len(maps)} strongest of {len(joint)} terms over two features. The proofs cover all of them."
        figures.append(blocks.Gallery(title="Pairs", charts=maps, caption=caption))
    return figures


def _importance(model: Model, term: Term) -> float:
    if isinstance(term, TableTerm):
        return float(np.average(np.nan_to_num(np.abs(term.scores)).max(axis=-1), weights=term.weights))
    columns = {i: np.resize(_spread(model.features[i], 50), 50) for i in term.features}
    return float(term.evaluate(columns).std(axis=0).max())


def _spread(feature: Feature, count: int) -> Floats:
    domain = feature.domain
    if domain.values is not None:
        return np.array(domain.values[:count] or [np.nan], dtype=float)
    values = np.linspace(domain.low, domain.high, count)
    return np.unique(np.round(values) if domain.integer else values)


def _shape(model: Model, term: Term) -> blocks.Chart:
    (i,) = term.features
    feature, domain = model.features[i], model.features[i].domain
    outputs = model.classes if model.classes and model.outputs > 1 else ("",)
    if feature.categories is not None or domain.values == ():
        values = np.array([*(domain.values or ()), *domain.extras], dtype=float)
        scores = term.evaluate({i: values})
        shown = np.argsort(-np.abs(scores).max(axis=1), kind="stable")[:_MOST_CATEGORIES]
        shown = shown[np.argsort(-scores[shown, 0], kind="stable")]
        return blocks.Bars(
            title=feature.name,
            labels=np.repeat([_label(feature, value, "(missing)") for value in values[shown]], len(outputs)),
            values=scores[shown].ravel(),
            groups=list(outputs) * len(shown) if len(outputs) > 1 else (),
            caption=f"The {len(shown)} strongest of {len(values)} categories."
            if len(shown) < len(values)
            else "",
        )
    x = _spread(feature, 120) if domain.values is not None or not model.decimal else _band_edges(model, i)
    if domain.values is None and not model.decimal and not isinstance(term, NetworkTerm):
        cuts = term.breaks if isinstance(term, CurveTerm) else term.cuts[0]
        inside = cuts[(cuts > domain.low) & (cuts < domain.high)]
        x = np.union1d(x if isinstance(term, CurveTerm) else x[[0, -1]], inside[:: len(inside) // 300 + 1])
    scores = term.evaluate({i: x})
    style: Literal["points", "step", "line"] = (
        "points" if domain.values is not None else "step" if isinstance(term, TableTerm) else "line"
    )
    series = [blocks.Series(name=name, x=x, y=scores[:, k], style=style) for k, name in enumerate(outputs)]
    extras = (
        f"{_label(feature, value, 'Missing')}: {', '.join(f'{score:+.3g}' for score in row)}."
        for value, row in zip(domain.extras, term.evaluate({i: np.array(domain.extras)}), strict=True)
    )
    return blocks.Plot(title=feature.name, series=series, caption=" ".join(extras))


def _band_edges(model: Model, i: int) -> Floats:
    """Return where a scorecard's bands start, and where the last ends. An open band is drawn only in part."""
    spans, (first, last) = segments(model, i), model.span(i)
    reach = (last - first) / 4 or abs(last) / 4 or 1
    spans = spans[(spans[:, 1] >= first - reach) & (spans[:, 0] <= last + reach)]
    return np.unique(np.append(spans[:, 0], spans[-1:, 1]).clip(first - reach, last + reach))


def _surface(model: Model, term: Term) -> blocks.Chart:
    first, second = (model.features[i] for i in term.features)
    y, x = _spread(first, 24)[::-1], _spread(second, 24)
    columns = dict(zip(term.features, np.meshgrid(y, x, indexing="ij"), strict=True))
    return blocks.HeatMap(
        title=f"{first.name} × {second.name}",
        rows=[short(first, value) for value in y],
        columns=[short(second, value) for value in x],
        values=term.evaluate(columns)[..., -1],
        y_label=first.name,
        x_label=second.name,
        caption=f'For "{model.classes[-1]}".' if model.classes and model.outputs > 1 else "",
        diverging=True,
    )


def _label(feature: Feature, value: float, missing: str) -> str:
    text = feature.show(value)
    return missing if text is None else text or "(blank)"


def short(feature: Feature, value: float) -> str:
    """Return a value for reading, with no more than six digits."""
    text = _label(feature, value, "missing")
    return f"{value:.6g}" if feature.categories is None and len(text) > 9 and text[-1].isdigit() else text


def witness_sections(model: Model, findings: Sequence[ExaminedFeature]) -> list[blocks.Section]:
    cases = []
    for finding in (finding for finding in findings if finding["holds"] is False):
        rows = [
            (name, a or "missing", (b or "missing") if a != b else "the same")
            for name, a, b in zip(model.names, finding["first"], finding["second"], strict=True)
        ]
        rows.sort(key=lambda row: row[2] == "the same")
        effect = (
            "get different results" if finding["question"] == "redundant" else "move the score the wrong way"
        )
        cases.append(
            blocks.Case(
                label=f"{finding['feature']} is not {finding['question']}",
                sentences=[f"These two inputs differ only in {finding['feature']}, and {effect}."],
                table=blocks.Table(columns=("feature", "first input", "second input"), rows=rows),
            )
        )
    return [blocks.Section(title="Witnesses", blocks=[blocks.Cases(cases=cases[:200])])] if cases else []
