"""The commands of `causal`."""

import dataclasses
import json
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Literal, TypeAlias, Union

from proofglass.core.commands import command, refuse_given
from proofglass.core.errors import InputError, no_effect, shown
from proofglass.core.names import split_names, split_pairs
from proofglass.core.options import Argument, Force, Option, Out, Rows, Seed
from proofglass.core.types import File, RunSource, TableSource

if TYPE_CHECKING:
    import networkx

    from proofglass.causal.model.evidence import Verdicts
    from proofglass.core.run import Run

GraphSource: TypeAlias = Union[TableSource, "networkx.Graph", "Sequence[tuple[str, str]]"]
"""A graph of igraph or causal-learn will do too."""
Setting: TypeAlias = Mapping[str, object] | Iterable[str]
"""Values by name, or texts of the form NAME=VALUE."""

Graph: TypeAlias = Annotated[
    GraphSource, Argument("DOT, dagitty, GML, GraphML, Mermaid, BIF, Tetrad or an edge list.")
]
Data: TypeAlias = Annotated[TableSource, Argument("A table with a column for each concept.")]
Intervene: TypeAlias = Annotated[
    Sequence[str | Sequence[str]], Option("Nodes that are set together. Repeat it for more queries.", "A,B")
]
Images: TypeAlias = Annotated[
    File | None, Option("A .npy file of images, or the folder for an `image` column.", panel="Images")
]

_VERDICTS = "interpretable interpretable/* "


@command("causal check", claims=_VERDICTS + "maximal_features supported_queries")
def check(
    graph: Graph,
    *,
    intervene: Intervene,
    features: Annotated[Sequence[str] | None, Option("What the model reads. Default: all.", "C,D")] = None,
    raw_input: Annotated[bool, Option("The model reads the image or text too.")] = False,
    most: Annotated[int, Option("How many supported queries to list.", least=0, most=1000)] = 50,
    seed: Seed = 0,
    out: Out = None,
    force: Force = False,
) -> "Run":
    """Decide which queries a model can answer, and give the most that it may read."""
    from proofglass.causal import findings
    from proofglass.causal.inputs.formats import as_input, read_graph
    from proofglass.causal.model.graph import names_in
    from proofglass.causal.solve.criterion import examine
    from proofglass.core.work import begin

    if raw_input:
        refuse_given("with --raw-input, which supports no query", "most")
    ours = read_graph(graph).as_called(names_in(intervene, features))
    queries = ours.queries(intervene)
    read = ours.observed if features is None else ours.find(features, "--features")
    as_read = {"intervene": queries, "features": None if features is None else read}
    with begin({"graph": as_input(graph, ours)}, as_read) as work:
        reach = examine(ours, queries, read, raw_input, most)
        return work.store(findings.of_check(reach), _witness_file(reach.verdicts))


@command(
    "causal fit",
    claims=_VERDICTS
    + "accuracy accuracy/* accuracy_cost extractor/error extractor/shift counterfactual_error/* independences",
)
def fit(
    graph: Graph,
    data: Data,
    *,
    target: Annotated[str, Option("Column to predict.", "COL")],
    intervene: Intervene,
    drop: Annotated[Sequence[str], Option("Columns to leave out.", "A,B")] = (),
    features: Annotated[
        Sequence[str] | None, Option("Read these, not the maximal set.", "C,D", panel="The model")
    ] = None,
    classifier: Annotated[
        Literal["auto", "table", "logistic"], Option("auto is a table if the data allows.", panel="The model")
    ] = "auto",
    images: Images = None,
    backbone: Annotated[
        str | None, Option("A Hugging Face image model to probe.", "MODEL", panel="Images", place=True)
    ] = None,
    holdout: Annotated[
        float, Option("Share of rows kept for measuring.", panel="Measuring", least=0.01, most=0.5)
    ] = 0.2,
    compare: Annotated[
        Sequence[Sequence[str]], Option("Add a feature set to the frontier.", "C,D", panel="Measuring")
    ] = (),
    truth: Annotated[
        TableSource | None,
        Option("The concepts as a simulator says they would be under --set.", panel="Measuring"),
    ] = None,
    set: Annotated[Setting | None, Option("Goes with --truth.", "NAME=VALUE", panel="Measuring")] = None,
    seed: Seed = 0,
    out: Out = None,
    force: Force = False,
) -> "Run":
    """Fit the best model that can answer the queries, and show what that costs in accuracy."""
    from proofglass.causal import findings
    from proofglass.causal.inputs.concepts import refuse_setting_ids
    from proofglass.causal.inputs.formats import as_input, read_graph
    from proofglass.causal.inputs.images import image_columns, read_images
    from proofglass.causal.inputs.sample import read_sample
    from proofglass.causal.model.stored import MODEL_FILE
    from proofglass.causal.solve.fitting import feature_sets, measure, train
    from proofglass.core.tables import read_table
    from proofglass.core.work import begin

    if backbone and images is None:
        raise InputError("--backbone", "", "there are no images for it to read", "Give --images too")
    table = read_table(data, name="the data", expect=[target])
    ours = read_graph(graph).as_called(table.columns)
    queries, setting = ours.queries(intervene), split_pairs("--set", set, ours.known)
    true = None if truth is None else read_table(truth, name="the truth")
    dropped = [table.find(name) for name in split_names(drop, table.columns)]
    if table.find(target) in dropped:
        raise no_effect("--drop", "on the target")
    folder = None if images is None else Path(images)
    sample = read_sample(
        ours,
        table,
        true,
        target=target,
        setting=setting,
        holdout=holdout,
        seed=seed,
        drop=dropped,
        images=folder,
    )
    refuse_setting_ids(ours, table, sample.ids, queries)
    sets = feature_sets(ours, sample.names, queries, features, compare, table.name)
    pictures = None if folder is None else read_images(folder, table)
    named_files = image_columns(folder, table) if folder and folder.is_dir() else []
    inputs = {
        "graph": as_input(graph, ours),
        "data": table.keeping([target, *sample.names, *named_files]),
        "truth": None if true is None else true.keeping(sample.names, sample.held.nonzero()[0]),
        "images": images,
    }
    as_read = {
        "intervene": queries,
        "drop": dropped,
        "set": setting,
        "features": sets[0],
        "backbone": backbone,
    }
    with begin(inputs, as_read) as work:
        work.notes += [
            f"The column {shown(name)} numbers or names the rows, and is left out." for name in sample.ids
        ]
        model = train(ours, sample.training, sets, classifier, seed)
        frontier = measure(model, sample, queries, pictures, backbone, seed)
        files = {MODEL_FILE: frontier.model.to_json(), **_witness_file(frontier.verdicts)}
        return work.store(findings.of_fit(frontier), files)


@command("causal ask", claims="interpretable counterfactual unsupported independences")
def ask(
    model: Annotated[RunSource, Argument("The run of causal fit, or its model.json.")],
    data: Data,
    *,
    set: Annotated[Setting, Option("What would be different.", "NAME=VALUE")],
    label: Annotated[object, Option("Whose probability to give. Default: the last class.", "CLASS")] = None,
    rows: Rows = None,
    min_support: Annotated[
        int, Option("A row with fewer training rows behind its answer is unknown.", least=1)
    ] = 20,
    images: Images = None,
    seed: Seed = 0,
    out: Out = None,
    force: Force = False,
) -> "Run":
    """Say what the model would have predicted had some concepts been different.

    A query that the model's features do not support gets a witness and bounds.
    """
    from proofglass.causal import findings
    from proofglass.causal.inputs.loading import load_model, model_file
    from proofglass.causal.inputs.query import read_query
    from proofglass.causal.model.evidence import BOUNDS_FILE
    from proofglass.causal.solve.asking import respond
    from proofglass.causal.solve.criterion import decide
    from proofglass.core.inputs import Embedded, Source
    from proofglass.core.run import Run
    from proofglass.core.tables import read_table
    from proofglass.core.work import begin

    path = model_file(model)
    ours = load_model(path)
    features, setting = ours.classifiers[0].features, split_pairs("--set", set, ours.graph.known)
    table = read_table(data, name="the data", expect=features if images is None else [])
    query = read_query(ours, table, None if images is None else Path(images), setting, label, rows)
    if ours.target.name in query.setting:
        raise no_effect("--set", f"on {ours.target.name}, which is what the model predicts")
    verdicts = decide(ours.graph, [list(query.setting)], features)
    if not verdicts.each[0].interpretable:
        refuse_given("on a query that gets only bounds", "min_support")
    stored: Source = Embedded(".json", path.read_bytes(), path) if isinstance(model, Run) else path
    as_read = {
        "set": query.typed,
        "label": ours.classes[query.label],
        "rows": None if rows is None else query.rows,
    }
    with begin({"model": stored, "data": query.needed(table), "images": images}, as_read) as work:
        answers, bounds = respond(ours, query, verdicts, min_support)
        files = _witness_file(verdicts)
        if bounds:
            files[BOUNDS_FILE] = json.dumps(
                {"format": 1, "combinations": list(map(dataclasses.asdict, bounds))}
            )
        return work.store(findings.of_ask(answers), files)


def _witness_file(verdicts: "Verdicts") -> dict[str, str]:
    from proofglass.causal.model.evidence import WITNESS_FILE

    return (
        {WITNESS_FILE: json.dumps({"format": 1, "witnesses": verdicts.witnesses})}
        if verdicts.witnesses
        else {}
    )
