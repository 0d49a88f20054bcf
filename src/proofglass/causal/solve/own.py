"""`causal ask` of the user's own model."""

from collections.abc import Sequence
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd

from proofglass.causal.inputs.cohort import Cohort, sample_of
from proofglass.causal.inputs.images import read_images
from proofglass.causal.inputs.own import Bottleneck, OwnModel, frame_of, overwritten
from proofglass.causal.model.closed_form import Belief
from proofglass.causal.model.concepts import Concept
from proofglass.causal.model.evidence import Columns, HeldOut, Verdicts
from proofglass.causal.model.graph import Graph
from proofglass.causal.solve.fitting import score, train, with_categories
from proofglass.core.errors import InputError, shown, suggest
from proofglass.core.tables import Table

_NOTICEABLE = 0.01


def nodes_read(graph: Graph, model: OwnModel, names: Sequence[str], target: str | None) -> list[str]:
    """Return the node of each of the model's features."""
    if not names:
        raise InputError(
            model.name, "", "it does not say which columns it reads", "List them with --features"
        )
    nodes: list[str] = []
    for name in names:
        node = graph.match(name)
        if node is None or node in graph.latent:
            problem = f"it reads {shown(name)}, and {graph.source} has no observed node of this name"
            mend = f"{suggest(name, graph.observed).rstrip('.?')}? Otherwise add it to the graph, or give --features"
            raise InputError(model.name, "", problem, mend)
        if node in (*nodes, target):
            problem = f"it reads {shown(node)} twice, or that is the target"
            raise InputError(model.name, "", problem, "List each of its features once with --features")
        nodes.append(node)
    return nodes


def encode(
    model: OwnModel, data: object, table: Table, images: Path | None
) -> tuple[pd.DataFrame, list[str]]:
    """Return the concepts that a bottleneck's encoder finds, and a note if its head gets more than those from it."""
    network: Bottleneck = model.thing
    if bool(network.inputs) == (images is not None):
        raise InputError(
            model.name, "", "its encoder needs one kind of input", "Give --images, or its inputs"
        )
    soft = network.read(
        frame_of(data, table, network.inputs) if images is None else read_images(images, table)
    )
    hard = (soft > 0.5).astype(int)
    leak = np.abs(model.chances(soft)[0] - model.chances(hard)[0]).sum(axis=1).mean() / 2
    note = (
        f"The answers are for the network with its concepts rounded to 0 or 1. On soft scores its output differs"
        f" by {leak:.3f} on average, and no query has an answer."
    )
    return hard, [note] * bool(leak > _NOTICEABLE)


def run_model(
    model: OwnModel, frame: pd.DataFrame, cohort: Cohort, label: object, verdicts: Verdicts
) -> tuple[str, Columns]:
    """Return the class, and its probability on the rows as they are and, if the query has an answer, as they would be.

    `frame` has every row, and a column for each feature under the model's name for it.
    """
    asked = frame.iloc[cohort.rows]
    now, classes = model.chances(asked)
    index = len(classes) - 1 if label is None else int(Concept("the classes", classes).code(label, "--label"))
    columns = {"factual": now[:, index]}
    if verdicts.each[0].interpretable:
        values = {}
        for name, concept, column in zip(frame.columns, cohort.concepts, cohort.values.T, strict=False):
            if (code := cohort.setting.get(concept.name)) is not None:
                # A level is copied from the data, so that the model gets it in the spelling and the type that it knows.
                values[name] = frame[name].iloc[[(column == code).argmax()]] if concept.levels else code
        columns["counterfactual"] = model.chances(overwritten(asked, values))[0][:, index]
    return classes[index], columns


def cost_of_dropping(table: Table, verdicts: Verdicts, target: str, seed: int) -> HeldOut:
    """Fit with and without the features in the way. The user's model may have been trained on these very rows."""
    read = partial(sample_of, verdicts.graph, table, verdicts.features, target, seed)
    sample = read([])
    kept = [name for name in sample.names if name not in verdicts.in_the_way]
    sample = with_categories(read, [], sample, kept)
    model = train(verdicts.graph, sample.training, [kept, sample.names], verdicts.each[0].query, "auto")
    return score(model, sample, Belief.observed(sample.names, sample.rows[sample.held]))
