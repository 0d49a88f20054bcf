"""The two runs of `causal ask`: on a model that `causal fit` made, and on the user's own."""

import dataclasses
import json
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa

from proofglass.causal import findings
from proofglass.causal.inputs.cohort import Cohort
from proofglass.causal.inputs.concepts import id_column
from proofglass.causal.inputs.formats import as_input, read_graph
from proofglass.causal.inputs.images import image_columns
from proofglass.causal.inputs.loading import load_model, model_file
from proofglass.causal.inputs.own import Bottleneck, frame_of, open_own
from proofglass.causal.inputs.query import keys, read_query
from proofglass.causal.model.evidence import BOUNDS_FILE, Verdicts
from proofglass.causal.model.graph import Graph
from proofglass.causal.model.independence import tested
from proofglass.causal.model.stored import MODEL_FILE
from proofglass.causal.solve.asking import respond
from proofglass.causal.solve.criterion import decide
from proofglass.causal.solve.own import as_bits, class_asked, cost_of_dropping, encode, nodes_read, run_model
from proofglass.core.commands import refuse_given
from proofglass.core.errors import InputError, no_effect
from proofglass.core.inputs import Embedded, Source
from proofglass.core.names import split_names, split_pairs
from proofglass.core.run import Run
from proofglass.core.tables import Table, TableSource, read_table
from proofglass.core.work import begin

_STRAIGHT = (
    "This model of format 1 draws a straight line through every number, and its intervals do not allow for"
    " another shape. Fit it again."
)


@dataclasses.dataclass(frozen=True)
class Request:
    """The options that both take."""

    data: TableSource
    set: Mapping[str, object] | Iterable[str]
    label: object
    rows: Sequence[int] | None
    id: str | None
    min_support: int
    images: Path | None

    def id_in(self, table: Table, concepts: list[str]) -> str | None:
        return id_column(table, concepts) if self.id is None else table.find(self.id)


def of_fitted(model: Any, request: Request) -> Run:
    path = model_file(model)
    ours, images = load_model(path), request.images
    features, setting = ours.classifiers[0].features, split_pairs("--set", request.set, ours.graph.known)
    table = read_table(request.data, name="the data", expect=features if images is None else [])
    query = read_query(ours, table, images, setting, request.label, request.rows)
    verdicts = _decide(ours.graph, list(query.setting), features, ours.target.name)
    id = request.id_in(table, [*ours.names, ours.target.name, *image_columns(images, table)])
    stored: Source = Embedded(".json", path.read_bytes(), path) if isinstance(model, Run) else path
    as_read = {
        "set": query.typed,
        "label": ours.classes[query.label],
        "rows": None if request.rows is None else query.rows,
        "id": id,
    }
    with begin({"model": stored, "data": query.needed(table, id), "images": images}, as_read) as work:
        if any(backing.exact for backing in ours.backings):
            work.notes.append(_STRAIGHT)
        answers, bounds = respond(ours, query, verdicts, request.min_support, keys(table, query.rows, id))
        files = verdicts.files
        if bounds:
            files[BOUNDS_FILE] = json.dumps(
                {"format": 1, "combinations": list(map(dataclasses.asdict, bounds))}
            )
        return work.store(findings.of_ask(answers), files)


def of_own(
    source: object,
    request: Request,
    given: Any,
    features: Sequence[str] | None,
    target: str | None,
    trust: bool,
    seed: int,
) -> Run:
    if given is None:
        raise InputError(
            "--graph", "", "a model that causal fit did not make needs one", "Give the causal graph"
        )
    model = open_own(source, trust)
    table = read_table(request.data, name="the data")
    names = model.features(None if features is None else split_names(features, table.columns))
    graph = read_graph(given).as_called(names)
    outcome = None if target is None else graph.match(target) or table.find(target)
    nodes, setting = nodes_read(graph, model, names, outcome), split_pairs("--set", request.set, graph.known)
    verdicts = _decide(graph, graph.find(setting, "--set"), nodes, outcome)
    if len(table) < request.min_support and not verdicts.in_the_way:
        problem = f"its rows are all that can support an answer, and there are under {request.min_support}"
        raise InputError(table.name, "", problem, "Give the whole cohort, and choose among it with --rows")
    labelled = [outcome] if outcome and verdicts.in_the_way else []
    if isinstance(model.thing, Bottleneck):
        refuse_given("on a bottleneck, which names its concepts", "features")
        setting |= as_bits(graph, nodes, setting)
        frame, notes = encode(model, request.data, table, request.images)
        concepts = read_table(frame.join(frame_of(request.data, table, labelled)) if labelled else frame)
        used = [*model.thing.inputs, *image_columns(request.images, table)]
    elif request.images:
        problem = "no query has an answer for a model that reads the image itself"
        raise InputError("--images", "", problem, "Give its encoder and its head as a causal.Bottleneck")
    else:
        frame, notes, concepts, used = frame_of(request.data, table, names), [], table, []
    cohort = Cohort.read(graph, concepts, nodes, setting, request.rows)
    if concepts is table:
        used = [*(concept.name for concept in cohort.concepts), *labelled]
    chances = run_model(model, frame, cohort, verdicts)
    index, label = class_asked(model, chances["factual"].columns, request.label, frame, table, outcome)
    outputs = {name: each.to_numpy()[:, index] for name, each in chances.items()}
    without = cost_of_dropping(concepts, verdicts, labelled[0], seed) if labelled else None
    id = request.id_in(table, [*nodes, *used])
    inputs = {
        "model": model.source,
        "graph": as_input(given, graph),
        "data": table.keeping([*used, id]) if used or id else table.keeping(table.columns[:1], []),
        "images": request.images,
        "concepts": None if concepts is table else concepts,
        "outputs": read_table(pa.table(outputs)),
    }
    as_read = {
        "set": cohort.typed,
        "label": label,
        "rows": None if request.rows is None else cohort.rows,
        "id": id,
        "features": nodes,
        "target": outcome,
    }
    with begin(inputs, as_read) as work:
        work.notes += notes
        answers = cohort.answers(
            verdicts,
            tested(graph, cohort.concepts, cohort.values, np.ones(len(cohort.values))),
            outputs,
            keys(table, cohort.rows, id),
            target=outcome,
            label=label,
            min_support=request.min_support,
            without=without,
        )
        files = verdicts.files | ({MODEL_FILE: without.model.to_json()} if without else {})
        return work.store(findings.of_ask(answers), files)


def _decide(graph: Graph, query: list[str], features: list[str], target: str | None) -> Verdicts:
    if target in query:
        raise no_effect("--set", f"on {target}, which is what the model predicts")
    verdicts = decide(graph, [query], features)
    if not verdicts.each[0].interpretable:
        refuse_given("on a query that gets only bounds", "min_support")
    return verdicts
