"""The commands of `causal`."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, Literal, TypeAlias, Union

from proofglass.core.commands import command, refuse_given
from proofglass.core.errors import InputError, no_effect
from proofglass.core.names import split_names, split_pairs
from proofglass.core.options import Argument, Force, Option, Out, Rows, Seed
from proofglass.core.types import File, RunSource, TableSource
from proofglass.models.devices import preferring
from proofglass.models.options import Device

if TYPE_CHECKING:
    import networkx
    from sklearn.base import BaseEstimator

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
_COSTS = "accuracy_cost log_loss_cost auroc_cost calibration_cost "
_OWN = "Your own model"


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
        return work.store(findings.of_check(reach), reach.verdicts.files)


@command(
    "causal fit",
    claims=_VERDICTS
    + "accuracy accuracy/* log_loss auroc calibration baseline/* "
    + "accuracy_gain log_loss_gain auroc_gain calibration_gain "
    + _COSTS
    + "extractor/error extractor/shift counterfactual_error/* black_box/* independences",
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
    categorical: Annotated[
        Sequence[str], Option("Numbers that are codes, such as a hospital's.", "A,B", panel="The model")
    ] = (),
    classifier: Annotated[
        Literal["auto", "table", "logistic"],
        Option("auto is whichever fits held-out rows better.", panel="The model"),
    ] = "auto",
    images: Images = None,
    backbone: Annotated[
        str | None, Option("A Hugging Face image model to probe.", "MODEL", panel="Images", place=True)
    ] = None,
    device: Device = None,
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
    truth_images: Annotated[
        File | None, Option("The images as they would be then, to judge the black box.", panel="Measuring")
    ] = None,
    set: Annotated[Setting | None, Option("Goes with --truth.", "NAME=VALUE", panel="Measuring")] = None,
    seed: Seed = 0,
    out: Out = None,
    force: Force = False,
) -> "Run":
    """Fit the best model that can answer the queries, and show what that costs."""
    from proofglass.causal import findings
    from proofglass.causal.inputs.concepts import refuse_setting_ids
    from proofglass.causal.inputs.formats import as_input, read_graph
    from proofglass.causal.inputs.images import image_columns, read_images
    from proofglass.causal.inputs.sample import read_sample
    from proofglass.causal.model.graph import names_in
    from proofglass.causal.model.stored import MODEL_FILE
    from proofglass.causal.solve.fitting import feature_sets, measure, train, with_categories
    from proofglass.core.tables import read_table
    from proofglass.core.work import begin

    if backbone and images is None:
        raise InputError("--backbone", "", "there are no images for it to read", "Give --images too")
    if not backbone:
        refuse_given("without --backbone", "device")
    if images is None or truth is None:
        refuse_given("without --images and --truth", "truth_images")
    table = read_table(data, name="the data", expect=[target])
    ours = read_graph(graph).as_called(table.columns)
    queries, setting = ours.queries(intervene), split_pairs("--set", set, ours.known)
    true = None if truth is None else read_table(truth, name="the truth")
    dropped = [table.find(name) for name in split_names(drop, table.columns)]
    if table.find(target) in dropped:
        raise no_effect("--drop", "on the target")
    folder = None if images is None else Path(images)
    declared = ours.find(categorical, "--categorical")
    read = partial(
        read_sample,
        ours,
        table,
        truth=true,
        target=target,
        setting=setting,
        holdout=holdout,
        seed=seed,
        drop=dropped,
        images=folder,
    )
    sample = read(declared)
    refuse_setting_ids(ours, table, sample.ids, queries)
    sets = feature_sets(ours, sample.names, queries, features, compare, table.name)
    pictures = None if folder is None else read_images(folder, table)
    true_pictures = None if truth_images is None else read_images(Path(truth_images), table, sample.held)
    named_files = (
        image_columns(folder, table)
        if any(Path(each).is_dir() for each in filter(None, (images, truth_images)))
        else []
    )
    inputs = {
        "graph": as_input(graph, ours),
        "data": table.keeping([target, *sample.names, *named_files]),
        "truth": None if true is None else true.keeping(sample.names, sample.held.nonzero()[0]),
        "images": images,
        "truth_images": truth_images,
    }
    as_read = {
        "intervene": queries,
        "drop": dropped,
        "categorical": declared,
        "set": setting,
        "features": sets[0],
        "backbone": backbone,
    }
    with begin(inputs, as_read) as work, preferring(device):
        work.notes += sample.notes
        sample = with_categories(read, declared, sample, sets[0])
        model = train(ours, sample.training, sets, names_in(queries), classifier)
        frontier = measure(model, sample, queries, pictures, true_pictures, backbone, seed)
        files = {MODEL_FILE: frontier.held_out.model.to_json(), **frontier.verdicts.files}
        return work.store(findings.of_fit(frontier), files)


@command(
    "causal ask",
    claims="interpretable counterfactual change everyone unsupported in_the_way " + _COSTS + "independences",
)
def ask(
    model: Annotated[
        Union[RunSource, Callable[..., Any], "BaseEstimator"],
        Argument(
            "The run of causal fit or its model.json. Or your own: python:FILE.py:NAME, or a pickle.",
            place=True,
        ),
    ],
    data: Data,
    *,
    set: Annotated[Setting, Option("What would be different.", "NAME=VALUE")],
    label: Annotated[object, Option("Whose probability to give. Default: the last class.", "CLASS")] = None,
    rows: Rows = None,
    id: Annotated[
        str | None, Option("A column to copy into the answers. Default: one that holds ids.", "COL")
    ] = None,
    min_support: Annotated[
        int, Option("A row with fewer training rows behind its answer is unknown.", least=1)
    ] = 20,
    graph: Annotated[GraphSource | None, Option("The causal graph.", panel=_OWN)] = None,
    features: Annotated[
        Sequence[str] | None, Option("The columns that it reads, if it does not say.", "C,D", panel=_OWN)
    ] = None,
    target: Annotated[str | None, Option("The outcome that it predicts.", "COL", panel=_OWN)] = None,
    trust: Annotated[
        bool, Option("Open a pickle, which runs its code.", flag="--trust-model", panel=_OWN, stored=False)
    ] = False,
    images: Images = None,
    device: Device = None,
    seed: Seed = 0,
    out: Out = None,
    force: Force = False,
) -> "Run":
    """Say what a model would have predicted had some concepts been different.

    A query that the model's features do not support gets a witness, and bounds or the cost of dropping some.
    """
    from proofglass.causal.api.asking import Request, of_fitted, of_own
    from proofglass.causal.inputs.own import is_own

    request = Request(data, set, label, rows, id, min_support, None if images is None else Path(images))
    if images is None or is_own(model):
        refuse_given("unless a backbone reads --images", "device")
    if is_own(model):
        return of_own(model, request, graph, features, target, trust, seed)
    refuse_given("on a model that causal fit made", "graph", "features", "target", "trust")
    with preferring(device):
        return of_fitted(model, request)
