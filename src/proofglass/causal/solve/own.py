"""`causal ask` of the user's own model."""

from collections.abc import Mapping, Sequence
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd
from scipy import stats

from proofglass.causal.inputs.cohort import Cohort, sample_of
from proofglass.causal.inputs.concepts import discover
from proofglass.causal.inputs.images import read_images
from proofglass.causal.inputs.outputs import ROUNDING, are_unnamed, depends_on_its_batch
from proofglass.causal.inputs.own import Bottleneck, OwnModel, frame_of, overwritten
from proofglass.causal.model.closed_form import Belief
from proofglass.causal.model.concepts import EMPTY, Concept
from proofglass.causal.model.evidence import HeldOut, Verdicts
from proofglass.causal.model.graph import Graph
from proofglass.causal.solve.fitting import score, train, with_categories
from proofglass.core.errors import InputError, listed, shown, suggest
from proofglass.core.tables import Table

_NOTICEABLE = 0.01
_BITS = {"0": "0", "no": "0", "false": "0", "1": "1", "yes": "1", "true": "1"}
_PROBES = 500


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
    leak = np.abs(model.chances(soft) - model.chances(hard)).sum(axis=1).mean() / 2
    note = (
        f"The answers are for the network with its concepts rounded to 0 or 1. On soft scores its output differs"
        f" by {leak:.3f} on average, and no query has an answer."
    )
    return hard, [note] * bool(leak > _NOTICEABLE)


def as_bits(graph: Graph, concepts: list[str], setting: Mapping[str, object]) -> dict[str, str]:
    """Return the bottleneck's concepts that are set, as 0 or 1."""
    found = {}
    for name in (name for name in setting if graph.match(name) in concepts):
        if (word := str(setting[name]).strip().lower().removesuffix(".0")) not in _BITS:
            problem = f"a bottleneck's concept is present or absent, and {shown(setting[name])} says neither"
            raise InputError("--set", name, problem, "Give yes or no, or 1 or 0")
        found[name] = _BITS[word]
    return found


def run_model(
    model: OwnModel, frame: pd.DataFrame, cohort: Cohort, verdicts: Verdicts
) -> dict[str, pd.DataFrame]:
    """Return each class's probability on the rows as they are and, if the query has an answer, as they would be.

    `frame` has every row, and a column for each feature under the model's name for it.
    """
    batches = {"factual": frame.iloc[cohort.rows]}
    if verdicts.each[0].interpretable:
        values = {}
        for name, concept, column in zip(frame.columns, cohort.concepts, cohort.values.T, strict=False):
            if (code := cohort.setting.get(concept.name)) is not None:
                # A value is copied from the data, so that the model gets it in the spelling and the type that it knows.
                values[name] = frame[name].iloc[[(column == code).argmax()]] if code in column else code
        batches["counterfactual"] = overwritten(batches["factual"], values)
    found = {name: model.chances(batch) for name, batch in batches.items()}
    _check_batches(model, pd.concat(batches.values()), pd.concat(found.values()), frame)
    return found


def _check_batches(model: OwnModel, rows: pd.DataFrame, found: pd.DataFrame, cohort: pd.DataFrame) -> None:
    """Score some of the rows again: shuffled among others of the cohort, and each alone."""
    chosen = np.random.default_rng(0).permutation(len(rows))[:_PROBES]
    # A row goes alone as two copies, since a function may squeeze a batch of one.
    probes = [(chosen, cohort.dropna()[:_PROBES]), *((np.array([row, row]), None) for row in chosen[:4])]
    for some, company in probes:
        try:
            again = model.chances(pd.concat([rows.iloc[some], company]))[: len(some)]
        except InputError as error:
            raise depends_on_its_batch(model.name, f"in another batch, {error.args[2]}") from error
        gap = np.abs(again.reindex(columns=found.columns).to_numpy() - found.iloc[some].to_numpy()).max()
        if not gap <= ROUNDING:
            raise depends_on_its_batch(model.name, f"one moved by {gap:.3f}")


def class_asked(
    model: OwnModel, classes: pd.Index, label: object, frame: pd.DataFrame, table: Table, target: str | None
) -> tuple[int, str]:
    """Return which of the model's columns the label means, and that class's name."""
    names = tuple(map(str, classes))
    if label is None:
        return len(names) - 1, names[-1]
    if are_unnamed(classes) and target and table.has(target):
        outcome = discover(table, table.find(target), target)
        levels = [level for level in outcome.levels or () if level != EMPTY]
        if str(label) in levels and len(levels) == len(names) and {*levels} != {*names}:
            return _unnamed_column(model, str(label), frame, outcome, table), str(label)
    try:
        index = int(Concept("the classes", names).code(label, "--label"))
    except InputError:
        mend = "Choose one of those, or have it return a frame with a column named for each class"
        problem = f"the model has no class {shown(label)}, only {listed(names)}"
        raise InputError("--label", "", problem, mend) from None
    return index, names[index]


def _unnamed_column(model: OwnModel, label: str, frame: pd.DataFrame, outcome: Concept, table: Table) -> int:
    """A lone column is taken for the label's, and several for the sorted classes. The data must bear that out."""
    codes = outcome.read(table)
    full = frame.notna().all(axis=1).to_numpy() & ~outcome.is_empty(codes)
    found, levels = model.outputs(frame[full]).to_numpy(), list(outcome.levels or ())
    order = levels if table.is_numeric(outcome.name) else sorted(filter(None, levels))
    column, hits = 0 if found.shape[1] == 1 else order.index(label), codes[full] == levels.index(label)
    if (
        not stats.mannwhitneyu(found[hits, column], found[~hits, column], alternative="greater").pvalue
        < 0.001
    ):
        problem = (
            f"it does not name its classes, and the data does not show that column {column} is {shown(label)}"
        )
        raise InputError(model.name, "", problem, "Return a frame with a column named for each class")
    return 1 if found.shape[1] == 1 else column


def cost_of_dropping(table: Table, verdicts: Verdicts, target: str, seed: int) -> HeldOut:
    """Fit with and without the features in the way. The user's model may have been trained on these very rows."""
    read = partial(sample_of, verdicts.graph, table, verdicts.features, target, seed)
    sample = read([])
    kept = [name for name in sample.names if name not in verdicts.in_the_way]
    sample = with_categories(read, [], sample, kept)
    model = train(verdicts.graph, sample.training, [kept, sample.names], verdicts.each[0].query, "auto")
    return score(model, sample, Belief.observed(sample.names, sample.rows[sample.held]))
