"""Report sections: the graph with what may be read, the witness, and the frontier."""

from collections.abc import Sequence
from itertools import pairwise

import pyarrow as pa

from proofglass.causal.model.evidence import Answerable, Answers, Verdicts
from proofglass.core import blocks, errors

_MOST_NODES = 60
INDEPENDENCES = blocks.Section(
    title="Independences that the graph implies", blocks=[blocks.Rows(table="independences")], folded=True
)


def some(names: Sequence[str]) -> str:
    return errors.some(names, 12) or "nothing"


def graph(verdicts: Verdicts, target: str = "") -> blocks.Section:
    graph, allowed, read = verdicts.graph, set(verdicts.allowed), set(verdicts.features)
    asked = {node for verdict in verdicts.each for node in verdict.query}
    offending = {edge for verdict in verdicts.each for edge in pairwise(verdict.path)}
    on_paths = (node for verdict in verdicts.each for node in verdict.path)
    shown = set(
        list(dict.fromkeys([*on_paths, *sorted(asked), *verdicts.features, *graph.nodes]))[:_MOST_NODES]
    )

    def node(name: str) -> blocks.Node:
        if name in graph.latent or name == target:
            return blocks.Node(
                name=name,
                role="outcome" if name == target else "hidden",
                note="target" if name == target else "latent",
            )
        notes = (
            ["set"] * (name in asked)
            + ["allowed" if name in allowed else "forbidden"]
            + ["read"] * (name in read)
        )
        if name not in allowed:
            return blocks.Node(name=name, role="forbidden", note=", ".join(notes))
        return blocks.Node(name=name, role="focus" if name in asked else "allowed", note=", ".join(notes))

    edges = [
        blocks.Edge(source=a, target=b, emphasis=(a, b) in offending)
        for a, b in graph.edges
        if {a, b} <= shown
    ]
    edges += [
        blocks.Edge(source=a, target=b, bidirected=True)
        for a, b in (*graph.confounded, *graph.undirected, *graph.possible)
        if {a, b} <= shown
    ]
    caption = (
        "A forbidden feature is affected by what is set."
        + " A dashed link is a hidden common cause." * bool(graph.confounded)
    )
    caption += (
        " Edges of unknown direction are dashed." * graph.has_undecided_edges
        + " The heavy path offends." * bool(offending)
    )
    caption += f" {len(shown)} of {len(graph.nodes):,} nodes are shown." * (len(shown) < len(graph.nodes))
    figure = blocks.Graph(
        nodes=[node(name) for name in graph.nodes if name in shown], edges=edges, caption=caption
    )
    return blocks.Section(title="What a model may read", blocks=[figure])


def witnesses(verdicts: Verdicts) -> list[blocks.Section]:
    def formula(inputs: Sequence[int | str]) -> str:
        return " xor ".join(part if isinstance(part, str) else f"coin {part + 1}" for part in inputs)

    tables = []
    for found in verdicts.witnesses[:3]:
        (changed,), models = found["set"], found["models"]
        rows = [
            (name, *(formula(model["nodes"][name]) for model in models))
            for name in list(models[0]["nodes"])[:20]
        ]
        rows.append(("the prediction", *(formula(model["prediction"]) for model in models)))
        rows.append((f"prediction for an all-zero case, had {changed} been 1", *map(str, found["answers"])))
        caption = "Both worlds fit the graph and give exactly the same data."
        tables.append(
            blocks.Table(
                title=f"Had {some(found['query'])} been different",
                columns=("", "world 1", "world 2"),
                rows=rows,
                caption=caption,
            )
        )
    return [blocks.Section(title="Two worlds that no data tells apart", blocks=tables)] if tables else []


def frontier(table: pa.Table, queries: int) -> blocks.Section:
    frontier = table.to_pylist()
    counts = [len(row["supports"]) for row in frontier]
    best = {
        count: max(row["accuracy"] for row, n in zip(frontier, counts, strict=True) if n >= count)
        for count in sorted(counts)
    }
    points = blocks.Series(
        name="feature sets",
        x=counts,
        y=[row["accuracy"] for row in frontier],
        low=[row["low"] for row in frontier],
        high=[row["high"] for row in frontier],
        labels=[
            "this model",
            *(", ".join(row["features"]) if len(frontier) <= 6 else "" for row in frontier[1:]),
        ],
        style="points",
    )
    line = blocks.Series(name="frontier", x=list(best), y=list(best.values()))
    caption = "Each query that a model must answer can only take features away."
    plot = blocks.Plot(
        series=[points, line],
        x_label=f"queries supported, of {queries}",
        y_label="held-out accuracy",
        caption=caption,
    )
    return blocks.Section(
        title="Accuracy against the questions answered", blocks=[plot, blocks.Rows(table="frontier")]
    )


def queries(reach: Answerable) -> blocks.Section:
    lists = [blocks.Rows(title="Queries that these features support", table="supported")]
    if reach.overturning:
        caption = (
            "The verdict holds given the graph. Any one of these edges, if it were real, would overturn it."
        )
        lists.append(blocks.Rows(title="Edges to be sure of", table="overturning", caption=caption))
    return blocks.Section(title="Queries", blocks=lists)


def images(examples: Sequence[tuple[bytes, str]]) -> list[blocks.Section]:
    grid = blocks.Images(
        images=[blocks.Image.from_png(png, caption=caption) for png, caption in examples], columns=8
    )
    return [blocks.Section(title="Some held-out images", blocks=[grid])] if examples else []


def rows(answers: Answers) -> blocks.Section:
    first = {name: column[:15] for name, column in answers.rows.items()}
    forest = blocks.Forest(
        labels=[
            f"row {row} (now {now:.2f})" for row, now in zip(first["row"], first["factual"], strict=True)
        ],
        values=first["counterfactual"],
        low=first["low"],
        high=first["high"],
        value_label=f'probability of "{answers.label}"',
        caption="The first rows.",
    )
    return blocks.Section(title="Answers", blocks=[forest, blocks.Rows(table="rows")])
